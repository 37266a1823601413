"""Labelling in rounds on simulated pools: false accepts, labels needed, bias and coverage.

The judges are those of gate_simulation.py, and each trial draws a new pool of 2,000 items, in 20 groups
where there are groups. There is one criterion, so that no other can hold a weak judge back. The checks on
the verdict are included.

    python benchmarks/rounds_simulation.py [PART...] [--trials 1000] [--seed 2]
"""

import argparse
import itertools
import time

import numpy as np
import pandas as pd
from gate_simulation import SHARES, World, world_of
from rounds import Look, Pool, Rounds, check_against_files, ever_accepted, print_row, until_decided
from scipy.special import ndtri

from calibrant._acceptance.decision import VERDICT
from calibrant._stats.agreement import STATISTICS
from calibrant._stats.design import Design
from calibrant._stats.resampling import Crosstab, observed, weighted_kappa

ITEMS = 2000
GROUP = 100
JUST_UNDER = 0.395


def pools(random, shares, quality, grouped=False, criteria=1):
    worlds = [world_of(shares, quality), *[world_of(shares, 0.85)] * (criteria - 1)]
    unit = np.arange(ITEMS) // (GROUP if grouped else 1)
    while True:
        judge, raters = np.array(
            [[side[0] for side in world.draw(random, 1, unit)] for world in worlds]
        ).transpose(1, 2, 0)
        yield Pool(len(shares), judge, raters, raters, unit, grouped)


def trials_of(random, trials, *setting):
    for pool in itertools.islice(pools(random, *setting), trials):
        yield Rounds(pool, random.permutation(ITEMS))


def by_check(statistic):
    """One of the verdict's checks, as if it alone decided."""

    def decide(look):
        outcome = look.ruling(VERDICT).checks[statistic].outcome
        return {"met": "accepted", "open": "inconclusive", "missed": "rejected"}[outcome]

    return decide


def errors(random, trials):
    """False accepts over all looks, %"""
    for grouped, ((labels, levels), shares) in itertools.product((True, False), SHARES.items()):
        each = trials_of(random, trials, shares, JUST_UNDER, grouped)
        accepted = 100 * np.mean([ever_accepted(rounds) for rounds in each])
        yield {"labels": labels, "levels": levels, "grouped": grouped, "accepted": accepted}


def blind(random, trials):
    """False accepts, %, of a good judge that is blind to a fault which fills 14% of the groups"""
    unit, accepted, pairs = np.arange(ITEMS) // GROUP, [], []
    for _ in range(trials):
        raters = (random.random((ITEMS, 1)) > 0.05).astype(float)
        judge = np.where(random.random((ITEMS, 1)) < 0.01, 1 - raters, raters)
        raters[(random.random(ITEMS // GROUP) < 0.14)[unit] & (random.random(ITEMS) < 0.9)] = 0
        accepted.append(
            ever_accepted(Rounds(Pool(2, judge, raters, raters, unit, True), random.permutation(ITEMS)))
        )
        pairs.append(np.hstack([judge, raters]))
    table = Crosstab(*np.concatenate(pairs).T, Design.random(np.arange(trials * ITEMS)))
    yield {"kappa": observed(table, weighted_kappa), "accepted": 100 * np.mean(accepted)}


def gaps(random, trials):
    """False passes of the pass-rate check over all looks, %, at a true gap of 20.1 points"""
    for correlation, sign, grouped in itertools.product((0.75, 0.95), (1, -1), (False, True)):
        unit, passes = np.arange(ITEMS) // (GROUP if grouped else 1), []
        cuts = ndtri(np.arange(1, 5) / 5)
        shifted = cuts + ndtri(0.6 - sign * 0.201) - cuts[2]
        for _ in range(trials):
            state = random.integers(2**32)
            judge, _ = World(shifted, correlation).draw(np.random.default_rng(state), 1, unit)
            _, raters = World(cuts, correlation).draw(np.random.default_rng(state), 1, unit)
            rounds = Rounds(Pool(5, judge.T, raters.T, raters.T, unit, grouped), random.permutation(ITEMS))
            passes.append(until_decided(rounds, by_check("gap"))[0] == "accepted")
        yield {"correlation": correlation, "sign": sign, "grouped": grouped, "passed": 100 * np.mean(passes)}


def labels(random, trials):
    """Labels used, and decisions in %"""
    for ((labels, levels), shares), quality in itertools.product(SHARES.items(), (0.75, 0.6, 0.2)):
        decisions, used = np.array(
            [until_decided(rounds) for rounds in trials_of(random, trials, shares, quality)]
        ).T
        row = {"labels": labels, "levels": levels, "judge": quality, "mean labels": used.astype(int).mean()}
        yield row | {word: 100 * np.mean(decisions == word) for word in ("accepted", "rejected")}


def failures(random, trials):
    """Judges that catch a share of the failures and fail 1% of the rest: accepted in %, and labels used"""
    for failing, caught in itertools.product((0.03, 0.1, 0.3), (0.0, 0.24, 0.8)):
        rows = []
        for _ in range(trials):
            raters = (random.random((ITEMS, 1)) >= failing).astype(float)
            judge = (random.random((ITEMS, 1)) >= np.where(raters, 0.01, caught)).astype(float)
            pool = Pool(2, judge, raters, raters, np.arange(ITEMS), False)
            rounds = Rounds(pool, random.permutation(ITEMS))
            (whole, used), (floor, for_floor) = until_decided(rounds), until_decided(rounds, by_check("tnr"))
            at_random = by_check("tnr")(Look.at_random(pool, random.choice(ITEMS, 100, replace=False)))
            rows.append(
                {
                    "accepted": 100 * (whole == "accepted"),
                    "labels": used,
                    "floor met": 100 * (floor == "accepted"),
                    "labels for it": for_floor,
                    "met by 100 at random": 100 * (at_random == "accepted"),
                }
            )
        yield {"failing": failing, "caught": caught} | pd.DataFrame(rows).mean().to_dict()


def figures(random, trials):
    """After three rounds, with a judge at 0.6: the largest bias and the least coverage among the figures"""
    for ((labels, levels), shares), grouped in itertools.product(SHARES.items(), (False, True)):
        truth, rows = world_of(shares, 0.6).truth() | {"gap": 0.0}, []
        for rounds in trials_of(random, trials, shares, 0.6, grouped):
            look = rounds.look(3)
            rows += errors_of(look.figures(0, STATISTICS) | {"gap": look.gap().figure()}, truth)
        yield {"labels": labels, "levels": levels, "grouped": grouped} | worst_of(rows)


def errors_of(found, truth):
    return [
        {
            "figure": name,
            "error": one.value - truth[name],
            "covers": one.low - 1e-9 <= truth[name] <= one.high + 1e-9,
        }
        for name, one in found.items()
        if one.value is not None
    ]


def worst_of(rows):
    means = pd.DataFrame(rows).groupby("figure").mean()
    biased, narrow = means.error.abs().idxmax(), means.covers.idxmin()
    return {"bias": means.error[biased], "of": biased, "coverage": 100 * means.covers[narrow], "for": narrow}


def main():
    parts = {part.__name__: part for part in (errors, blind, gaps, labels, failures, figures)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--trials", type=int, default=1000, help="for each setting")
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    for setting in ((SHARES["90% at one", 5], 0.6, True, 4), (SHARES["balanced", 2], 0.75)):
        check_against_files(next(pools(np.random.default_rng(arguments.seed), *setting)), arguments.seed)
    for name in arguments.parts:
        print(f"\n{parts[name].__doc__}")
        for row in parts[name](np.random.default_rng(arguments.seed), arguments.trials):
            print_row(row)
    print(f"\n{time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
