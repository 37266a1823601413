"""A scored pool as arrays, with the items themselves fetched only where they are drawn."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrant._calibration.rated import Rated, known_items, reported, with_judgments
from calibrant._calibration.scores import MISSING, ScoreSource, check_rubric, read_scores
from calibrant._data.item import Item
from calibrant._data.items import restore_item
from calibrant._results.file import is_results_file
from calibrant._results.judgment import Judgment
from calibrant._results.run import Run, as_run, results_at
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Rubric
from calibrant._scoring.panel import combine, raw
from calibrant._stats.design import Floats, Ints, number_units
from calibrant._stats.strata import NOT_APPLICABLE, UNKNOWN

_BANDS = 4  # a score with no levels is cut into this many and one

AS_NUMBER = {"pass": 1.0, "fail": 0.0, "undetermined": np.nan}

_NOT_APPLICABLE = -1.0


class Predictors:
    """A row for each item that is added."""

    def __init__(self, rubric: Rubric) -> None:
        self._rubric = rubric
        self._rows: list[list[float]] = []

    def add(self, judgments: Mapping[str, Judgment], recorded_verdict: bool | None) -> None:
        if recorded_verdict is not None:
            self._rows.append([float(recorded_verdict)] * (3 + len(self._rubric.criteria)))
            return
        decided = outcome(self._rubric, judgments)
        verdict = AS_NUMBER[decided.verdict]
        if decided.lowest is None or decided.highest is None:  # nothing has a weight, so floors alone decide
            row = [verdict, float(verdict == 1), float(verdict != 0)]
        else:
            row = [verdict, decided.lowest, decided.highest]
        for criterion in self._rubric.criteria:
            row.append(_value(judgments[criterion.name]))
        self._rows.append(row)

    @property
    def verdicts(self) -> Floats:
        """NaN where it is undetermined."""
        return np.array([row[0] for row in self._rows])

    @property
    def has_errors(self) -> bool:
        return bool(np.isnan(self._rows).any())

    def features(self, errors_at: float = 0.5) -> Floats:
        """The overall first, then the verdict and each criterion's value. An error is from 0 to 1."""
        table = np.nan_to_num(self._rows, nan=errors_at)
        verdict, lowest, highest = table[:, :3].T
        values = table[:, 3:]
        applies = values != _NOT_APPLICABLE
        means = (values * applies).sum(axis=0) / np.maximum(1, applies.sum(axis=0))
        overall = lowest + errors_at * (highest - lowest)
        return np.column_stack([overall, verdict, np.where(applies, values, means)])


@dataclass(frozen=True)
class Pool:
    ids: Sequence[str]
    unit: Ints
    levels: Ints  # a column for each criterion that can move the verdict
    predictors: Predictors
    fetch: Callable[[Collection[int]], list[Rated]]  # by row, with items and judgments, and no labels


class _Rows:
    def __init__(self, rubric: Rubric) -> None:
        self._names = [c.name for c in rubric.criteria if c.moves_verdict]
        self._codes: dict[object, int] = {}
        self._ids: list[str] = []
        self._units: list[tuple[str, str]] = []
        self._levels: list[list[int]] = []
        self._predictors = Predictors(rubric)

    def add(self, rated: Rated, judgments: Mapping[str, Judgment]) -> None:
        self._ids.append(rated.id)
        self._units.append(rated.unit)
        self._predictors.add(judgments, rated.recorded_verdict)
        if rated.recorded_verdict is None:
            self._levels.append([self._code(judgments[name]) for name in self._names])
        else:
            self._levels.append([self._code(Judgment.share(rated.recorded_verdict))] * len(self._names))

    def pool(self, fetch: Callable[[Collection[int]], list[Rated]]) -> Pool:
        levels = np.array(self._levels, dtype=np.intp)
        # Codes in the order of the levels themselves, so that sorting the file changes no round.
        ranks = number_units(self._codes)
        if len(ranks):
            levels = np.where(levels >= 0, ranks[np.maximum(levels, 0)], levels)
        return Pool(self._ids, number_units(self._units), levels, self._predictors, fetch)

    def _code(self, judgment: Judgment) -> int:
        if judgment.value is None:
            return UNKNOWN if judgment.status == "error" else NOT_APPLICABLE
        level = round(judgment.value * _BANDS) if judgment.level is None else judgment.level
        return self._codes.setdefault(level, len(self._codes))


def read_pool(
    rubric: Rubric,
    scores: ScoreSource,
    map: Mapping[str, str] | None,
    sheet: str | None,
    data: Iterable[Item] | None,
) -> Pool:
    """A run holds its items. Beside a table of scores, `data` gives their texts and groups."""
    if isinstance(scores, Run):
        return _of_run(rubric, scores, "the run")
    if isinstance(scores, str | os.PathLike) and is_results_file(os.fspath(scores)):
        return _of_run(rubric, as_run(scores, rubric), os.fspath(scores))
    table = read_scores(scores, rubric, map, sheet)
    every = with_judgments(rubric, known_items(data, [table]), [table])
    rows = _Rows(rubric)
    for rated in every:
        rows.add(rated, reported(rubric, rated))
    return rows.pool(lambda wanted: [every[row] for row in sorted(wanted)])


def _of_run(rubric: Rubric, run: Run, name: str) -> Pool:
    check_rubric(run, rubric, name)
    rows = _Rows(rubric)
    for result in run:
        rows.add(Rated(result.id, result.group), _unaligned(rubric, result.criteria))

    def fetch(wanted: Collection[int]) -> list[Rated]:
        fetched = []
        for result in results_at(run, wanted):
            item = restore_item(result.id, result.item, result.columns, result.group)
            judgments = {name: (own,) for name, own in _unaligned(rubric, result.criteria).items()}
            fetched.append(Rated(result.id, result.group, item, judgments=judgments))
        return fetched

    return rows.pool(fetch)


def _unaligned(rubric: Rubric, judgments: Mapping[str, Judgment]) -> dict[str, Judgment]:
    return {c.name: combine(c, raw(judgments.get(c.name, MISSING)), None) for c in rubric.criteria}


def _value(judgment: Judgment) -> float:
    if judgment.value is not None:
        return judgment.value
    return np.nan if judgment.status == "error" else _NOT_APPLICABLE
