"""How often outputs are found to have moved, on public sets in which several systems answer the same inputs.

    python benchmarks/shift_public.py FOLDER [--trials 10]

FOLDER holds `summeval`, `topical-chat`, `mtrag` and `mrbench`, each with items.jsonl. The check was tuned on
SummEval alone. Sets are split by group, so two halves are about different articles or conversations.
"""

import argparse
import random
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pandas as pd

from calibrant import Rubric
from calibrant._data.items import read_items
from calibrant._results.profile import profile_of, shift_from

RUBRIC = Rubric.load("summeval")  # any rubric with a judge gives the same profile
SETS = {"summeval": "system", "topical-chat": "system", "mtrag": "model", "mrbench": "model"}
SIGN_OFFS = ("Hope this helps!", "Let me know if you need more.", "Is there anything else I can do?")
PLAINLY_NEW = {
    "empty": "",
    "one error message": "Error: the upstream service returned status 503. Please try again later.",
    "one Spanish reply": "Las obras del puente comenzarán en marzo. Los vecinos piden más información.",
}


def profile(items):
    return profile_of(RUBRIC, items)


def halves(items, draw):
    groups = sorted({item.group for item in items})
    first = set(draw.sample(groups, len(groups) // 2))
    return [item for item in items if item.group in first], [
        item for item in items if item.group not in first
    ]


def with_a_tenth_of(other, items, draw):
    count = round(len(items) / 10)
    return draw.sample(items, len(items) - count) + draw.sample(other, count)


def polite(item, draw):
    output = f"Thanks for asking! {item.fields['output']}\n\n{draw.choice(SIGN_OFFS)}"
    return replace(item, fields={**item.fields, "output": output})


def a_third_as(output, items, draw):
    chosen = set(draw.sample(range(len(items)), round(len(items) / 3)))
    for place, item in enumerate(items):
        yield replace(item, fields={**item.fields, "output": output}) if place in chosen else item


def cases(systems, trials, draw):
    """Each is its name, and the two profiles."""
    whole = {name: profile(items) for name, items in systems.items()}
    for name, items in systems.items():
        others = [own for own in systems.values() if own is not items]
        for _ in range(trials):
            yield "two halves of one system", *map(profile, halves(items, draw))
            mixed = with_a_tenth_of(draw.choice(others), items, draw)
            yield "a tenth are another system's", whole[name], profile(mixed)
        yield "a greeting and a sign-off added", whole[name], profile(polite(item, draw) for item in items)
        for kind, output in PLAINLY_NEW.items():
            yield f"a third are {kind}", whole[name], profile(a_third_as(output, items, draw))
        rest = [item for own in others for item in own]
        yield "all systems, then one of them", profile(rest + items), whole[name]
        yield "all other systems, then this one", profile(rest), whole[name]
    for one, other in combinations(systems, 2):
        yield "another system", whole[one], whole[other]
        yield "another system, against 40 items", profile(draw.sample(systems[one], 40)), whole[other]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=10, help="for each system")
    arguments = parser.parse_args()
    columns = {}
    for name, column in SETS.items():
        systems, held = defaultdict(list), defaultdict(list)
        for item in read_items(arguments.folder / name / "items.jsonl"):
            systems[item.get(column)].append(item)
        for case, old, new in cases(systems, arguments.trials, random.Random(1)):
            held[case].append(shift_from([old], new).moved)
        columns[name] = {case: f"{sum(moved)} of {len(moved)}" for case, moved in held.items()}
    print(pd.DataFrame(columns).to_string())


if __name__ == "__main__":
    main()
