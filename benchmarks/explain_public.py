"""`explain` on 150 tutors' replies that people failed, with its modes set against their labels.

    python benchmarks/explain_public.py MRBENCH_FOLDER OUT_FOLDER --judge openai/MODEL --api-base URL

People's labels make the run, so it has no reasons, and they decide which modes are open to a reply.
The failures are drawn at random. With `--trial`, they come from the 128 dialogues on which prompts are tried,
and otherwise from the other 172.
"""

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from statistics import fmean

import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from calibrant import Judge, explain, score

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--judge", required=True)
parser.add_argument("--api-base")
parser.add_argument("--trial", action="store_true")
parser.add_argument("--draw", type=int, choices=range(3), default=0, help="draws share no reply")
args = parser.parse_args()

rubric, table = args.data / "rubric.yaml", args.data / "labels.csv"
whole = score(rubric, args.data / "items.jsonl", scores=table, judge_name="people")
dialogues = sorted({result.group for result in whole})
random.Random(0).shuffle(dialogues)
failures_in = Counter(result.group for result in whole if result.verdict == "fail")
for_trials = {*dialogues[-100:], *[group for group in dialogues if failures_in[group] >= 5][:28]}
failed = [one.item for one in whole.filter(verdict="fail") if (one.group in for_trials) == args.trial]
items = random.Random(0).sample(failed, 450)[150 * args.draw :][:150]

labels = pd.read_csv(table, index_col="id").loc[[item["id"] for item in items]]
run = score(rubric, items, scores=labels.reset_index(), judge_name="people", out=args.out / "results.jsonl")
judge = Judge(args.judge, api_base=args.api_base, method="direct", concurrency=4, params={"timeout": 1800})
found = explain(run, judge=judge, by="model", cache=args.out / "cache.sqlite")
(args.out / "explained.json").write_text(json.dumps(found.to_dict(), indent=1))

print(found.answer.headline, f"{len(found.errors)} errors.", found.usage)
for mode in found.shown:
    print(f"{mode.name} ({mode.count}): {mode.description}")
modes = pd.Series({id: mode.name for mode in found.shown for id in mode.ids})
worst = labels.loc[modes.index] == 1
print("\nThe share of each mode's failures to which people gave the lowest level:")
print(pd.concat([worst.groupby(modes).mean(), worst.mean().to_frame("all").T]).round(2).to_string())

faults = {
    mode.name: (criterion.name, level)
    for mode in found.modes
    for criterion in run.rubric.criteria
    for level, anchor in criterion.anchors.items()
    if anchor.rstrip(".") in mode.description
}
open_to = [
    ["other", *(mode for mode, (name, level) in faults.items() if labels.at[id, name] <= level)]
    for id in modes.index
]
by_lot = [[*map(random.Random(seed).choice, open_to)] for seed in range(100)]
print("\nAdjusted mutual information with the modes (0 is chance), and with an open mode drawn by lot:")
for name in worst:
    lots = fmean(adjusted_mutual_info_score(worst[name], drawn) for drawn in by_lot)
    print(f"  {name}: {adjusted_mutual_info_score(worst[name], modes):.2f}, {lots:.2f}")
