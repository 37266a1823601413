"""Labels that no hash ties to their text: how often honest ones are held, and how often old ones are caught.

People pass 91% of version 1, on which the judge was calibrated with 150 labels. Version 2 answers the same
inputs, and its quality correlates at 0.3 with version 1's. Both sides give five levels, and pass from the
third. Each cell is the share of trials that are held: with no record, one from other labels, or from these.

    python benchmarks/estimate_old_labels.py [--trials 1000] [--seed 2]
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from scipy.special import ndtri

from calibrant._calibration.provenance import Verdicts
from calibrant._stats.agreement import share
from calibrant._stats.design import Design
from calibrant._stats.figure import Figure

CUTS = ndtri([0.03, 0.09, 0.3, 0.6])
# The correlation of each judge's reading with people's, and how much stricter it is, in standard deviations.
JUDGES = {"good": (0.9, 0.0), "fair": (0.75, 0.0), "strict": (0.75, 1.3), "strict, no signal": (0.0, 1.3)}


def version(random, difficulty, rate, judge):
    """People's levels and the judge's."""
    correlation, strictness = JUDGES[judge]
    quality = np.sqrt(0.3) * difficulty + np.sqrt(0.7) * random.normal(size=len(difficulty))
    seen = correlation * quality + np.sqrt(1 - correlation**2) * random.normal(size=len(difficulty))
    shift = ndtri(rate) - ndtri(0.91)
    return np.searchsorted(CUTS, quality + shift), np.searchsorted(CUTS, seen + shift - strictness)


def rates(people, judge):
    said, judged = people >= 2, judge >= 2
    figures = {}
    for name, verdict in (("tpr", True), ("tnr", False)):
        hits = judged[said == verdict] == verdict
        figures[name] = (
            share(hits, Design.random(np.arange(len(hits)))) if len(hits) else Figure.undefined("none")
        )
    return figures, said.mean()


def held(random, labels, judge, rate, are_old):
    difficulty = random.normal(size=labels)
    first, second = version(random, difficulty, 0.91, judge), version(random, difficulty, rate, judge)
    people, scores = (first if are_old else second)[0], second[1]
    design = Design.random(np.arange(labels))
    verdicts = Verdicts(1.0 * (people >= 2), 1.0 * (scores >= 2), people, scores, design)
    unrelated = verdicts.kinder_and_unrelated()
    record = rates(*version(random, random.normal(size=150), 0.91, judge))
    row = {"no record": unrelated, "record": unrelated or bool(verdicts.fall_from(*record, same_items=False))}
    if are_old:
        row["record of these"] = unrelated or bool(verdicts.fall_from(*rates(*first), same_items=True))
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    random, rows = np.random.default_rng(arguments.seed), []
    honest = [*itertools.product(("good", "fair"), (0.95, 0.91, 0.75), [False])]
    honest += [("strict", 0.91, False), ("strict, no signal", 0.91, False)]
    old = itertools.product(("good", "fair"), (0.75, 0.5, 0.16), [True])
    for (judge, rate, are_old), labels in itertools.product([*honest, *old], (60, 150)):
        trials = pd.DataFrame(held(random, labels, judge, rate, are_old) for _ in range(arguments.trials))
        setting = {"labels": f"{labels} {'old' if are_old else 'honest'}", "judge": judge, "version 2": rate}
        rows.append(setting | trials.mean().to_dict())
    print(pd.DataFrame(rows).round(3).to_string(index=False, na_rep=""))


if __name__ == "__main__":
    main()
