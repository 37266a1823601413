"""On one random sample: how often a judge of known quality is accepted, and each interval covers the truth.

Raters and judge each cut a normal variable into levels, and the two variables are correlated, so every true
figure can be computed exactly. In grouped samples, 30% of the variance of both an item's quality and the
judge's error belongs to its group. Each trial goes through the product's own intervals and gate.

    python benchmarks/gate_simulation.py [--trials 250] [--seed 2] [--quick]
"""

import argparse
import itertools
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from calibrant._acceptance.decision import AcceptanceRule, Part, rule_on
from calibrant._stats import resampling
from calibrant._stats.agreement import STATISTICS, Pairs, agreement, why_uncorrelated
from calibrant._stats.design import Design, effective_units

GATE = AcceptanceRule({"spearman": 0.4, "weighted_kappa": 0.4}, min_items=30)
JUDGES = {"under": 0.395, "above": 0.6, "strong": 0.85}  # the lesser of the two gated figures
DESIGNS = ((30, 0), (30, 20), (100, 0), (100, 20), (100, 50), (300, 0), (300, 20), (300, 100))
SHARES = {
    ("balanced", 5): [0.2] * 5,
    ("balanced", 2): [0.5] * 2,
    ("90% at one", 5): [0.025] * 4 + [0.9],
    ("90% at one", 2): [0.1, 0.9],
}
IN_GROUP = 0.3


@dataclass(frozen=True)
class World:
    cuts: np.ndarray
    correlation: float

    def truth(self):
        slices = 20_000
        quality = ndtri((np.arange(slices) + 0.5) / slices)
        edges = np.concatenate(([-np.inf], self.cuts, [np.inf]))
        under = ndtr((edges[:, None] - self.correlation * quality) / np.sqrt(1 - self.correlation**2))
        labels = np.searchsorted(self.cuts, quality)
        mass = np.array([np.bincount(labels, chances) for chances in np.diff(under, axis=0)]).ravel() / slices
        judge, raters = np.indices((len(edges) - 1,) * 2, dtype=float).reshape(2, -1)
        table = resampling.Crosstab(judge, raters, Design.random(np.arange(len(mass))), mass=mass)
        apart = np.abs(judge - raters)
        shares = {"exact": mass[apart == 0].sum(), "adjacent": min(1, mass[apart <= 1].sum())}
        return {
            name: shares.get(name) or resampling.observed(table, getattr(resampling, name))
            for name in STATISTICS
        }

    def draw(self, random, trials, unit):
        def normal():
            shared = random.standard_normal((trials, unit.max() + 1))[:, unit]
            return np.sqrt(IN_GROUP) * shared + np.sqrt(1 - IN_GROUP) * random.standard_normal(shared.shape)

        quality = normal()
        judged = self.correlation * quality + np.sqrt(1 - self.correlation**2) * normal()
        return (np.searchsorted(self.cuts, side).astype(float) for side in (judged, quality))


def world_of(shares, gated):
    cuts = ndtri(np.cumsum(shares)[:-1])

    def excess(correlation):
        truth = World(cuts, correlation).truth()
        return min(truth[name] for name in GATE.minimums) - gated

    return World(cuts, brentq(excess, 0.1, 0.9995, xtol=1e-5))


def trials_of(world, items, groups, trials, random, wanted=STATISTICS):
    """A row for each interval of each trial."""
    truth, levels = world.truth(), tuple(range(len(world.cuts) + 1))
    unit = np.arange(items) % (groups or items)
    for judge, raters in zip(*world.draw(random, trials, unit), strict=True):
        figures = agreement(
            Pairs(judge, raters, Design.random(unit), (0, levels[-1]), levels, judge, raters), wanted
        )
        constant = why_uncorrelated(judge, raters)
        evidence = {"groups": groups or None, "effective_groups": effective_units(unit), "constant": constant}
        ruling = rule_on("simulated", Part(figures=figures, n=items, items=items, **evidence), GATE)
        for name, figure in figures.items():
            if figure.value is not None and not (name == "adjacent" and len(levels) == 2):
                yield {
                    "statistic": name,
                    "accepted": ruling.decision == "accepted",
                    "covers": figure.low - 1e-9 <= truth[name] <= figure.high + 1e-9,
                    # A gate on this statistic alone would accept, with its minimum just above the truth.
                    "overstates": figure.bounds.low > truth[name] and not constant,
                }


def simulate(trials, seed, wanted):
    random, frames = np.random.default_rng(seed), []
    for ((labels, levels), shares), (judge, gated) in itertools.product(SHARES.items(), JUDGES.items()):
        world = world_of(shares, gated)
        for items, groups in DESIGNS:
            setting = {"labels": labels, "levels": levels, "judge": judge, "items": items, "groups": groups}
            frames.append(
                pd.DataFrame(trials_of(world, items, groups, trials, random, wanted)).assign(**setting)
            )
    return pd.concat(frames)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=250, help="for each of the 96 settings")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="only the figures that decide")
    arguments = parser.parse_args()
    wanted = [*GATE.minimums, "exact"] if arguments.quick else list(STATISTICS)
    rows, design = simulate(arguments.trials, arguments.seed, wanted), ["labels", "items", "groups"]

    def show(title, shares):
        print(f"\n{title}\n{(100 * shares).round(1).to_string()}")

    each_trial = rows[rows.statistic == "exact"]
    show("Accepted, %", each_trial.pivot_table("accepted", design, ["judge", "levels"])[list(JUDGES)])
    show("Coverage, %", rows.pivot_table("covers", design, "statistic")[wanted])
    gated = rows[~rows.statistic.isin(["mae", "bias"])]
    show("Lower bound above the truth, %", gated.pivot_table("overstates", design, "statistic"))
    cells = rows.groupby([*design, "levels", "judge", "statistic"]).covers.mean()
    show(f"The lowest of the {len(cells)} coverages of single settings, %", cells.nsmallest(8))
    print(f"\n{(cells < 0.93).sum()} are under 93%. {time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
