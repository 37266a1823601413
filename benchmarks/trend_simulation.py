"""How often `trend` raises a false alarm, finds a fall, and places its start. Run it from the checkout.

A false alarm is a fall in any of the six figures, even one that is later taken to have ended. That is the
chance that a job which tests the growing series after every period ever exits 1. A fall counts as found only
if it is found in the pass rate itself, and still stands at the end. `traffic.py` describes the items.
"""

import argparse
import re
import zlib
from dataclasses import dataclass, replace

import numpy as np
from traffic import RUBRIC, mean_for, qualities, table, values_at

from calibrant import score
from calibrant._release.trend import doubts
from calibrant._release.trend_lines import lines_of
from calibrant._release.trend_periods import Batch
from calibrant._results.run import heading_of

# Any heading serves, as long as every period has the same.
_METRIC = {"name": RUBRIC.name, "criteria": [{"name": "short", "metric": "length", "with": {"max": 9}}]}
HEADING = heading_of(score(_METRIC, [{"output": "Yes."}]))


@dataclass(frozen=True)
class Design:
    rate: float = 0.8
    periods: int = 30
    items: int = 300
    uneven: bool = False  # periods of 10 to 1,000 items
    size: int = 1  # of a group
    pool: int = 0  # each period draws its items from this many fixed ones
    errors: float = 0.0
    wobble: float = 0.0  # the standard deviation of each period's true pass rate
    memory: float = 0.0  # the correlation of that wobble between one period and the next
    min_fall: float = 0.0
    fall: float = 0.15
    start: int = 16  # the first period that is lower, counted from 1
    gradual: bool = False  # the whole fall is reached only in the last period
    lasts: int | None = None  # periods, after which the pass rate is back


STEADY = {
    "80% pass": Design(),
    "wobble of 2 points": Design(wobble=0.02),
    "wobble of 4 points": Design(wobble=0.04),
    "wobble of 2 points, 1,500 items": Design(wobble=0.02, items=1500),
    "wobble of 2 points that lingers": Design(wobble=0.02, memory=0.5),
    "wobble of 8 points": Design(wobble=0.08),
    "99% pass": Design(rate=0.99),
    "20 items a period": Design(items=20),
    "10 to 1,000 items": Design(uneven=True),
    "groups of 10": Design(size=10),
    "the same 100 items": Design(items=100, pool=100),
    "1% errors": Design(errors=0.01),
    "3% errors": Design(errors=0.03),
    "3% errors, --min-fall 0.03": Design(errors=0.03, min_fall=0.03),
}
FALLING = {
    "from period 16": Design(),
    "from period 16, wobble of 2 points": Design(wobble=0.02),
    "from period 16, wobble of 4 points": Design(wobble=0.04),
    "from period 16, wobble of 8 points": Design(wobble=0.08),
    "in period 30 only": Design(start=30),
    "in period 30 only, wobble of 2 points": Design(start=30, wobble=0.02),
    "from period 2": Design(start=2),
    "in period 2 of 2": Design(periods=2, start=2),
    "the same 300 items, in period 30 only": Design(pool=300, start=30),
    "groups of 10, from period 16": Design(size=10),
    "groups of 10, in period 30 only": Design(size=10, start=30),
    "20 items a period, from period 16": Design(items=20),
    "gradual, from period 2": Design(gradual=True, start=2),
    "5 points, from period 16": Design(fall=0.05),
    "periods 16 to 18, then back": Design(lasts=3),
}


def true_rates(rng, design):
    since = np.arange(1, design.periods + 1) - design.start + 1
    fallen = (since > 0) & (since <= (design.lasts or design.periods))
    share = since / since[-1] if design.gradual else 1
    wobble = rng.normal(0, design.wobble, design.periods)
    for period in range(1, design.periods):
        wobble[period] = design.memory * wobble[period - 1] + np.sqrt(1 - design.memory**2) * wobble[period]
    return design.rate - design.fall * fallen * share + wobble


def series(rng, design):
    pool = qualities(rng, design.pool)
    batches = []
    for period, rate in enumerate(true_rates(rng, design), 1):
        count = int(10 ** rng.uniform(1, 3)) if design.uneven else design.items
        rows = items = period * 100_000 + np.arange(count)
        if design.pool:
            items = rng.permutation(design.pool)[:count]
        quality = pool[items] if design.pool else qualities(rng, count, design.size)
        scores = table(
            values_at(rng, quality, mean_for(rate)), items, design.size, rng.random(count) < design.errors
        )
        unused = dict.fromkeys(("origins", "outputs", "times"), rows)
        batches.append(Batch(**vars(scores), name=str(period), heading=HEADING, **unused))
    return batches


def steady(rng, design):
    """Whether it ever raised an alarm, and whether the last period is held with none."""
    lines = list(lines_of(series(rng, replace(design, fall=0)), design.min_fall))
    alarmed = any(line.test.drops for line in lines)
    return alarmed, all(line.steady for line in lines) and bool(doubts(lines))


def falling(rng, design):
    """Whether it stands, is held or has ended; if found, its start's error, and if the range holds it."""
    line = next(lines_of(series(rng, design), design.min_fall))
    held = line.steady and bool(doubts([line]))
    falls = list(line.falls())
    if not falls:
        return False, held, False, np.nan, np.nan
    fall = falls[-1]
    earliest, latest = map(int, fall.began_between)
    miss = abs(int(fall.began) - design.start)
    return not fall.ended, held, bool(fall.ended), miss, earliest <= design.start <= latest


def outcomes(designs, trial, options):
    for name, design in designs.items():
        if re.search(options.match, name):
            rng = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
            yield name, np.array([trial(rng, design) for _ in range(options.trials)], dtype=float).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--only", choices=["falls", "alarms"], help="Print one of the two tables.")
    parser.add_argument("--match", default="", help="A pattern for the names of the designs to run.")
    options = parser.parse_args()

    if options.only != "alarms":
        print("a fall of 15 points | found | held | ended | start within 1 | range holds it")
        for name, (stands, held, ended, misses, within) in outcomes(FALLING, falling, options):
            found = ~np.isnan(misses)
            shares = (stands, held, ended, misses[found] <= 1, within[found])
            print(name, *(f"{own.mean():.1%}" if len(own) else "-" for own in shares), sep=" | ", flush=True)
    if options.only != "falls":
        print("no fall | false alarm | exit 3")
        for name, shares in outcomes(STEADY, steady, options):
            print(name, *(f"{own.mean():.1%}" for own in shares), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
