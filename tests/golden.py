"""The commands whose output the first release left in fixtures/golden, with the cache that answers them."""

import math
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

GOLDEN = Path(__file__).parent / "fixtures" / "golden"

# The endpoint is part of a cache key. With nothing to spend, a miss is an error and no call is made.
HOSTED = "--api-base http://127.0.0.1:18642/v1 --max-cost 0"
ONE = f"--judge openai/one {HOSTED}"
PANEL = f"--judge openai/one --judge openai/two {HOSTED}"
LABELLED = "team.yaml items.jsonl --labels labels.csv"

# In order, since some read what others wrote.
COMMANDS = {
    "list": "list",
    "init": "init fresh",
    "check": f"check kinds.yaml kinds.jsonl {ONE} --show-prompt",
    "draft": f"draft sketch.yaml {ONE} --out drafted.yaml",
    "score": f"score team.yaml items.jsonl {ONE} --by topic --min-pass-rate 0.2 --out results.jsonl",
    "score-kinds": f"score kinds.yaml kinds.jsonl {ONE} --out results-kinds.jsonl",
    "score-per-item": f"score team.yaml items.jsonl {ONE} --calls per-item --out results-per-item.jsonl",
    "calibrate": f"calibrate {LABELLED} {ONE} --baselines --record plain.json",
    "calibrate-aligned": f"calibrate {LABELLED} {ONE} --align --record aligned.json",
    "calibrate-panel": f"calibrate {LABELLED} {PANEL} --align --record panel.json",
    "calibrate-dev": f"calibrate {LABELLED} {ONE} --split dev",
    "calibrate-kinds": "calibrate kinds.yaml --scores results-kinds.jsonl --labels kinds-labels.csv",
    "score-panel": f"score team.yaml items.jsonl {PANEL} --record panel.json --out results-panel.jsonl",
    "estimate": "estimate team.yaml --scores results.jsonl --labels labels.csv",
    "gate": "gate results.jsonl --min-pass-rate 0.2 --min-mean accuracy=1.5 --by topic --every-slice",
    "compare": "compare results.jsonl results-per-item.jsonl --by topic --allow-judge-change",
    "pairwise": f"pairwise team.yaml pairs.jsonl {ONE} --out choices.jsonl",
    "probe": f"probe team.yaml items.jsonl {ONE} --sample 3",
}
EMBEDDED = "score kinds.yaml kinds.jsonl --judge local/google/flan-t5-small --param dtype=float32"
WRITTEN = (
    *("results.jsonl", "results-kinds.jsonl", "results-panel.jsonl", "choices.jsonl"),
    *("plain.json", "aligned.json", "panel.json", "drafted.yaml"),
)


def lay_out(folder):
    """The inputs and the cache, as a user of the first release would have them."""
    shutil.copytree(GOLDEN / "inputs", folder, dirs_exist_ok=True)
    (folder / ".calibrant").mkdir()
    with closing(sqlite3.connect(folder / ".calibrant" / "cache.sqlite")) as cache:
        cache.executescript((GOLDEN / "cache.sql").read_text(encoding="utf-8"))


def arguments(command):
    return [*shlex.split(command), "--json"]


def differences(old, new, path=""):
    """Where `new` lacks or changes anything of `old`. Keys that were gained are none."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = []
        for key, value in old.items():
            found += (
                differences(value, new[key], f"{path}.{key}") if key in new else [f"{path}.{key} is gone"]
            )
        return found
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [where for pair in zip(old, new, strict=True) for where in differences(*pair, path)]
    # The last digits of a figure vary with the processor and with numpy's release.
    same = math.isclose(old, new, abs_tol=1e-7) if {type(old), type(new)} == {float} else old == new
    return [] if same else [path]
