"""How often `compare` raises a false alarm, holds mere noise, and finds a real drop.

A false alarm is a regression in any of six figures, in the whole run or in one of five slices. A drop is
one of 15 points of pass rate, looked for without slices. `traffic.py` describes the items. Between two paired
runs, each group's quality also moves, and each item's. In a `rare` drop, 5% of the items or groups are ruined
and the others are judged as before; with no drop, either run has as many ruined.

The second table is for `--tolerance 0.05`. The true drop is 5.1 points, and a wrong pass is counted on the
pass rate alone, though every other figure must pass too.
"""

import argparse
import zlib
from dataclasses import dataclass, replace

import numpy as np
from traffic import mean_for, qualities, table, values_at

from calibrant._release.comparison import FAILING, HOLDING, Tables

DROP, RARE, TOLERANCE, PAST = 0.15, 0.05, 0.05, 0.051


@dataclass(frozen=True)
class Design:
    items: int
    size: int = 1  # of a group
    rate: float = 0.8
    paired: bool = True
    rare: bool = False
    kept: float = 0.7  # the correlation of a pair's two qualities
    base_items: int | None = None


DESIGNS = {
    "30 pairs": Design(30),
    "100 pairs": Design(100),
    "300 pairs": Design(300),
    "300 pairs, 50% pass": Design(300, rate=0.5),
    "300 pairs in 60 groups": Design(300, 5),
    "160 pairs in 20 groups": Design(160, 8),
    "120 pairs in 6 groups": Design(120, 20),
    "300 pairs, rare faults": Design(300, rate=0.99, rare=True),
    "300 pairs in 30 groups, rare faults": Design(300, 10, rate=0.99, rare=True),
    "unpaired, 300 items": Design(300, paired=False),
    "unpaired, 300 items in 30 groups": Design(300, 10, paired=False),
    "unpaired, 1,000 against 50": Design(50, paired=False, base_items=1000),
}
TOLERATED = {
    "300 pairs": Design(300, kept=1),
    "300 pairs in 30 groups": Design(300, 10, kept=1),
    "100 pairs, rare faults": Design(100, rate=0.99, rare=True),
    "1,000 pairs in 100 groups, rare faults": Design(1000, 10, rate=0.99, rare=True),
    "unpaired, 2,000 items": Design(2000, paired=False),
}


def runs(rng, design, drop):
    items, size = design.items, design.size
    before = qualities(rng, design.base_items or items, size)
    after = qualities(rng, items, size)
    if design.paired:
        after = design.kept * before + np.sqrt(1 - design.kept**2) * after
    base = values_at(rng, before, mean_for(design.rate))
    new = values_at(rng, after, mean_for(design.rate - drop))
    if design.rare:
        spared = (rng.random((2, items // size, 1)) >= (drop or RARE) / design.rate).repeat(size, axis=1)
        base, new = base if drop else base * spared[0], base * spared[1]
    return Tables(table(base, np.arange(len(base)), size), table(new, np.arange(items), size), design.paired)


def decided(rng, design):
    tables = runs(rng, design, 0)
    same = [tables.differences(), *tables.slice_differences()["slice"].values()]
    alarm = any(part.shows(*FAILING) for part in same)
    drop = RARE if design.rare else DROP
    tables = runs(rng, design, drop)
    worse = tables.differences()
    found = worse.shows(*FAILING)
    covered = worse.pass_rate.low <= -drop <= worse.pass_rate.high
    base, new = (own.figures["pass_rate"].worst for own in (tables.base, tables.new))
    bounded = tables.change(base, new).cautious_low() <= -drop  # the most that a pass says it may have missed
    noise_held = not alarm and any(part.shows(*HOLDING) for part in same)
    held = not found and worse.shows(*HOLDING)
    return alarm, noise_held, found, held, covered, bounded


def tolerated(rng, design):
    worse, same = (replace(runs(rng, design, drop), tolerance=TOLERANCE).differences() for drop in (PAST, 0))
    return worse.pass_rate.finding not in (*FAILING, *HOLDING), not same.shows(*FAILING, *HOLDING)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--match", default="", help="Run only the designs whose names hold this.")
    options = parser.parse_args()
    for heading, trial, designs in (
        ("design | false alarm | noise held | drop found | drop held | covered | bounded", decided, DESIGNS),
        ("with a tolerance | wrong pass | pass with no drop", tolerated, TOLERATED),
    ):
        print(heading)
        for name, design in designs.items():
            if options.match not in name:
                continue
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            shares = np.mean([trial(rng, design) for _ in range(options.trials)], axis=0)
            print(name, *(f"{share:.1%}" for share in shares), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
