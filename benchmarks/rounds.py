"""Labelling a pool in rounds until there is a decision, on arrays, with the functions that the product uses.

`sample` and `calibrate` add the reading of files, and every figure that decides nothing.
`check_against_files` shows that both ways give the same rounds, figures and decisions.
"""

import logging
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant import calibrate, sample
from calibrant._acceptance.decision import (
    LEAST_TNR,
    MIN_GROUPS,
    PASS_RATE_GAP,
    VERDICT,
    AcceptanceRule,
    Part,
    rule_on,
    together,
)
from calibrant._calibration.forecast import forecast
from calibrant._calibration.sampling.plan import MOST_ROUNDS, ROUND_SIZE
from calibrant._calibration.selection import Sampling
from calibrant._digest import digest
from calibrant._stats.agreement import Pairs, PassRateGap, agreement, recall, why_uncorrelated
from calibrant._stats.design import Design, Strata, number_units
from calibrant._stats.looks import look_tails
from calibrant._stats.resampling import Crosstab, observed, spearman, weighted_kappa
from calibrant._stats.strata import drawing_order, drawing_rates, effective_pool, stratified_weights, stratify

GATE = AcceptanceRule({"spearman": 0.4, "weighted_kappa": 0.4}, min_items=30)
OF_VERDICT = AcceptanceRule({"tnr": LEAST_TNR}, GATE.min_items)
THRESHOLD = 0.7 - 1e-9
MOST = MOST_ROUNDS * ROUND_SIZE


@dataclass(frozen=True)
class Pool:
    """Levels from 0, with a row for each item and a column for each criterion."""

    levels: int
    judge: np.ndarray
    mean: np.ndarray  # of the raters
    median: np.ndarray
    unit: np.ndarray
    grouped: bool

    def overall(self, scores):
        return scores.mean(axis=1) / (self.levels - 1)

    def passed(self, scores):
        return (self.overall(scores) >= THRESHOLD).astype(float)


class Rounds:
    def __init__(self, pool, random):
        """`random` is two numbers from 0 to 1 for each item, or a permutation to seed them."""
        if random.ndim == 1:
            random = np.random.default_rng(random[:8]).random((len(random), 2))
        self.pool = pool
        levels = pool.judge.astype(np.intp)
        rates = drawing_rates(levels)
        passed, overall = pool.passed(pool.judge) == 1, pool.overall(pool.judge)
        self.stratum = stratify(levels, passed, overall, rates, ROUND_SIZE)
        self.order, self.due = drawing_order(self.stratum, rates, pool.unit, random, ROUND_SIZE, MIN_GROUPS)
        self.sizes = np.bincount(self.stratum).astype(float)
        self.effective = round(effective_pool(self.stratum, pool.unit), 1)

    def look(self, rounds):
        rows = self.order[: rounds * ROUND_SIZE]
        tails = look_tails([ROUND_SIZE] * rounds, MOST_ROUNDS)
        unit, stratum = np.unique(self.pool.unit[rows], return_inverse=True)[1], self.stratum[rows]
        weight = stratified_weights(self.sizes, stratum, self.due[: len(rows)])
        weight /= weight.mean()
        strata = Strata(self.sizes / self.sizes.sum(), self.effective, unit, stratum, weight)
        sampling = Sampling(
            "stratified", rounds, MOST_ROUNDS, tails, Path(), None, ROUND_SIZE, MOST - len(rows)
        )
        return Look(self.pool, rows, Design(unit, weight, stratum, strata, tails), sampling)


class Look:
    def __init__(self, pool, rows, design, sampling):
        self.pool, self.rows, self.design, self.sampling = pool, rows, design, sampling
        self.judged, self.said = (pool.passed(side[rows]) for side in (pool.judge, pool.mean))
        self.part = cache(self._part)

    @classmethod
    def at_random(cls, pool, rows):
        return cls(pool, rows, Design.random(pool.unit[rows]).renumbered(), Sampling())

    def figures(self, criterion, wanted):
        pool, levels = self.pool, tuple(range(self.pool.levels))
        judge, mean, median = (side[self.rows, criterion] for side in (pool.judge, pool.mean, pool.median))
        return agreement(Pairs(judge, mean, self.design, (0, levels[-1]), levels, judge, median), wanted)

    def weakest(self):
        """The least of the criteria's gated figures, and 0 where one is undefined."""
        judge, mean, median = (
            side[self.rows].T for side in (self.pool.judge, self.pool.mean, self.pool.median)
        )
        return min(
            0.0 if why_uncorrelated(x, y) else observed(Crosstab(x, y, self.design), statistic)
            for labels, statistic in ((mean, spearman), (median, weighted_kappa))
            for x, y in zip(judge, labels, strict=True)
        )

    def gap(self):
        return PassRateGap(self.judged, self.said, self.design)

    def tnr(self):
        return recall(self.judged, self.said, 0, self.design, "none")

    def _part(self, name):
        """Of a criterion, by its column, or of the verdict."""
        if name == VERDICT:
            figures = {"gap": self.gap().figure(), "tnr": self.tnr()}
            own = {"failures": int((self.said == 0).sum())}
        else:
            figures = self.figures(name, list(GATE.minimums))
            own = {
                "constant": why_uncorrelated(
                    self.pool.judge[self.rows, name], self.pool.mean[self.rows, name]
                )
            }
        unit = self.design.unit
        groups = len(set(unit)) if self.pool.grouped else None
        return Part(
            figures=figures,
            n=len(unit),
            items=len(unit),
            groups=groups,
            effective_groups=self.design.groups,
            **own,
        )

    def ruling(self, name):
        return rule_on(name, self.part(name), OF_VERDICT if name == VERDICT else GATE, PASS_RATE_GAP)

    @property
    def names(self):
        return [*range(self.pool.judge.shape[1]), VERDICT]

    def decision(self):
        return together(self.ruling(name).decision for name in self.names)

    def forecast(self):
        parts, rulings = ({name: of(name) for name in self.names} for of in (self.part, self.ruling))
        return forecast(parts, rulings, self.sampling, len(self.rows))


def looks_of(rounds, decide=Look.decision):
    """Each look with its decision, until there is one."""
    for number in range(1, MOST_ROUNDS + 1):
        look = rounds.look(number)
        yield look, (decision := decide(look))
        if decision != "inconclusive":
            return


def until_decided(rounds, decide=Look.decision):
    """The decision, and the labels that it took."""
    *_, (look, decision) = looks_of(rounds, decide)
    return decision, len(look.rows)


def ever_accepted(rounds, names=None):
    """At any look, even after a rejection. A bound is never within 0.05 of its figure."""
    for look in map(rounds.look, range(1, MOST_ROUNDS + 1)):
        if look.weakest() - 0.05 >= min(GATE.minimums.values()) and all(
            look.ruling(name).decision == "accepted" for name in names or look.names
        ):
            return True
    return False


def trial_of(rounds):
    """The decision and its labels, whether and when a user is told to stop, and each forecast that held."""
    *earlier, (last, decision) = looks_of(rounds)
    used, held, stops = len(last.rows), [], []
    for look, _ in earlier:
        if expected := look.forecast():
            more = np.inf if decision == "inconclusive" else used - len(look.rows)
            held.append((expected.low or expected.most) <= more <= (expected.high or np.inf))
            stops += [len(look.rows)] * expected.too_close
    return {"decision": decision, "labels": used, "stop": min(stops, default=np.nan), "held": held}


def print_row(row):
    rounded = pd.DataFrame([row]).round(3).iloc[0]
    print("; ".join(f"{key} {value}" for key, value in rounded.items()), flush=True)


def check_against_files(pool, seed, looks=3):
    names = [f"c{number}" for number in range(pool.judge.shape[1])]
    anchors = {level: f"{level} of its parts are right." for level in range(pool.levels)}
    rubric = {
        "name": "simulated",
        "criteria": [{"name": n, "question": "Right?", "levels": anchors} for n in names],
    }
    ids = pd.Series([f"i{row:05}" for row in range(len(pool.unit))], name="id")
    scores = pd.DataFrame(pool.judge, columns=names).assign(id=ids)
    if pool.grouped:
        scores["group"] = [f"g{unit:05}" for unit in pool.unit]
    labels = pd.DataFrame(pool.mean, columns=names).assign(id=ids)
    rounds = Rounds(
        replace(pool, unit=number_units(scores.get("group", ids))),
        np.array([divmod(int(digest([seed, id]), 16), 2**32) for id in ids]) / 2**32,
    )
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        path, drawn = Path(folder, "labels.csv"), []
        for number in range(1, looks + 1):
            drawn += sample(rubric, scores, labels=path, seed=seed).ids
            labels[labels.id.isin(drawn)].to_csv(path, index=False)
            whole, look = calibrate(rubric, scores, labels=path, raw=True, record=False), rounds.look(number)
            assert set(drawn) == set(ids[look.rows])
            assert whole.decision == look.decision()
            for name, figure in look.figures(0, list(GATE.minimums)).items():
                assert np.allclose(figure.bounds, whole.criteria["c0"].figures[name].bounds), name
            assert np.allclose(look.gap().figure().bounds, whole.verdict.figures["gap"].bounds)
            assert np.allclose(look.tnr().bounds, whole.verdict.figures["tnr"].bounds)
