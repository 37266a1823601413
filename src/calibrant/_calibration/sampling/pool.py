"""A scored pool as arrays: what the judge says of each item, for drawing rounds and predicting verdicts."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrant._calibration.consensus import AS_NUMBER
from calibrant._calibration.rated import Rated, known_items, reported, with_judgments
from calibrant._calibration.scores import MISSING, ScoreSource, check_rubric, read_scores
from calibrant._data.fields import restore_item
from calibrant._data.item import Item
from calibrant._data.reading import Reading
from calibrant._results.file import is_results_file
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import Run, as_run
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Rubric
from calibrant._scoring.combining import combine, raw
from calibrant._stats.design import Floats, Ints, number_units
from calibrant._stats.strata import NOT_APPLICABLE, UNKNOWN

_BANDS = 4  # a score with no levels is cut into this many and one
_NO_VALUE = -1.0  # of a criterion that does not apply


class Predictors:
    """The numbers from which the raters' verdict is predicted, with a row for each item that is added."""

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
        applies = values != _NO_VALUE
        means = (values * applies).sum(axis=0) / np.maximum(1, applies.sum(axis=0))
        overall = lowest + errors_at * (highest - lowest)
        return np.column_stack([overall, verdict, np.where(applies, values, means)])


def _value(judgment: Judgment) -> float:
    if judgment.value is not None:
        return judgment.value
    return np.nan if judgment.status == "error" else _NO_VALUE


@dataclass(frozen=True)
class Pool:
    ids: Sequence[str]
    unit: Ints
    levels: Ints  # a column for each criterion that can move the verdict
    predictors: Predictors
    fetch: Callable[[Collection[int]], list[Rated]]  # by row, with items and judgments, and no labels


def run_in(scores: ScoreSource) -> Run | None:
    """None for a table of recorded scores."""
    if isinstance(scores, str | os.PathLike) and is_results_file(scores):
        return as_run(scores)
    return scores if isinstance(scores, Run) else None


def read_pool(rubric: Rubric, scores: ScoreSource, data: Iterable[Item] | None, reading: Reading) -> Pool:
    """A run holds its items, of which only the drawn ones are loaded. Beside a table, `data` has them."""
    run = run_in(scores)
    if run is None:
        table = read_scores(scores, rubric, reading)
        every = with_judgments(rubric, known_items(data, [table]), [table])
        scored = ((rated, reported(rubric, rated)) for rated in every)
        return _pool_of(rubric, scored, lambda rows: [every[row] for row in rows])

    check_rubric(run, rubric, "the run" if run is scores else str(scores))

    def unaligned(result: Result) -> dict[str, Judgment]:
        return {c.name: combine(c, raw(result.criteria.get(c.name, MISSING)), None) for c in rubric.criteria}

    def fetch(rows: Collection[int]) -> list[Rated]:
        fetched = []
        for result in (run[row] for row in rows):
            item = restore_item(result.id, result.item, result.columns, result.group)
            judgments = {name: (own,) for name, own in unaligned(result).items()}
            fetched.append(Rated(result.id, result.group, item, judgments=judgments))
        return fetched

    return _pool_of(rubric, ((Rated(result.id, result.group), unaligned(result)) for result in run), fetch)


def _pool_of(
    rubric: Rubric,
    scored: Iterable[tuple[Rated, Mapping[str, Judgment]]],
    fetch: Callable[[Collection[int]], list[Rated]],
) -> Pool:
    names = [criterion.name for criterion in rubric.criteria if criterion.moves_verdict]
    codes: dict[object, int] = {}

    def code(judgment: Judgment) -> int:
        if judgment.value is None:
            return UNKNOWN if judgment.status == "error" else NOT_APPLICABLE
        level = round(judgment.value * _BANDS) if judgment.level is None else judgment.level
        return codes.setdefault(level, len(codes))

    ids, units, rows, predictors = [], [], [], Predictors(rubric)
    for rated, judgments in scored:
        ids.append(rated.id)
        units.append(rated.unit)
        predictors.add(judgments, rated.recorded_verdict)
        if rated.recorded_verdict is None:
            rows.append([code(judgments[name]) for name in names])
        else:
            rows.append([code(Judgment.share(rated.recorded_verdict))] * len(names))
    levels = np.array(rows, dtype=np.intp)
    if codes:  # in the order of the levels themselves, so that sorting the file changes no round
        levels = np.where(levels >= 0, number_units(codes)[np.maximum(levels, 0)], levels)
    return Pool(ids, number_units(units), levels, predictors, fetch)
