"""Counting the failures in a mode: its share, its examples, and its change between two runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrant._authoring.clusters import Kind
from calibrant._authoring.failures import Failures, examples_of
from calibrant._authoring.themes import Theme
from calibrant._json import Model, Omittable
from calibrant._release.comparison import Tables
from calibrant._results.table import PASS_RATE, Scores, ScoreTable
from calibrant._stats.figure import TAIL, Figure


@dataclass(frozen=True, kw_only=True)
class Change(Figure):
    """New minus base, in a mode's rate among all items. The intervals of all the modes hold together."""

    base: float
    new: float
    finding: str | None  # `grew` or `shrank`

    def __str__(self) -> str:
        found = f"It {self.finding}" if self.finding else "No change is shown"
        bounds = f"a change of {self.low:+.1%} to {self.high:+.1%}"
        return f"{found}: it was {self.base:.1%} of the items compared, and is {self.new:.1%} ({bounds})."


@dataclass(frozen=True)
class Part(Model):
    """A mode's part in the failures of a run, or of one slice."""

    count: int
    failures: int
    share: Figure  # of the failures
    rate: Figure  # among all items


@dataclass(frozen=True)
class Mode(Part):
    name: str
    description: str
    ids: list[str]
    examples: dict[str, str]  # by id, the start of the output
    slices: Omittable[dict[str, dict[str, Part]]]  # by column and value
    change: Omittable[Change | None]


def count_mode(
    theme: Theme, kind: Kind, failures: Failures, table: ScoreTable, change: Change | None
) -> Mode:
    table = replace(table, figures={**table.figures, "mode": _is_in_mode(theme.name, failures, table)})
    members = [failure for failure in failures.values() if failure.mode == theme.name]
    examples = examples_of([member for member in kind.members if member in members] or members)
    slices = {}
    for column in table.slices:
        slices[column] = {value: _part(table.at(rows)) for value, rows in table.rows_by(column).items()}
    return Mode(
        **vars(_part(table)),
        name=theme.name,
        description=theme.sentences[0],
        ids=[member.item.id for member in members],
        examples={example.item.id: example.start(300) for example in examples},
        slices=slices,
        change=change,
    )


def change_in(mode: str, runs: Sequence[Failures], tables: Tables, tests: int) -> Change:
    """Each bound takes what is unknown at its least favourable. The tests share the 5% (Bonferroni)."""
    before, after = _is_in_mode(mode, runs[0], tables.base), _is_in_mode(mode, runs[1], tables.new)
    low = float(tables.change(before.best, after.worst).low(TAIL / tests))
    high = float(tables.change(before.worst, after.best).high(TAIL / tests))
    base, new = float(before.worst.mean()), float(after.worst.mean())
    finding = "grew" if low > 0 else "shrank" if high < 0 else None
    return Change(new - base, low, high, base=base, new=new, finding=finding)


def _is_in_mode(mode: str, failures: Failures, table: ScoreTable) -> Scores:
    """1 or 0 for each item. One with no verdict, or a failure that was not sorted, may be either."""
    modes = [failures[id].mode if id in failures else None for id in table.ids]
    surely = np.array([name == mode for name in modes], dtype=bool)
    is_unsorted = np.array([name is None for name in modes], dtype=bool)
    perhaps = surely | (is_unsorted & (table.figures[PASS_RATE].worst == 0))
    return Scores(surely.astype(float), perhaps.astype(float), errors_fail=True)


def _part(table: ScoreTable) -> Part:
    """From a table that has the figure `mode`."""
    failed = table.at(table.figures[PASS_RATE].best == 0)
    count = int(failed.figures["mode"].worst.sum())
    return Part(count, len(failed), failed.figure("mode"), table.figure("mode"))
