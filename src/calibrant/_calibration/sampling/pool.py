"""A scored pool as arrays: what the judge says of each item, for drawing rounds and predicting verdicts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from calibrant._acceptance.decision import VERDICT
from calibrant._calibration.consensus import AS_NUMBER
from calibrant._calibration.rated import Rated, has_text, known_items, reported, with_judgments
from calibrant._calibration.scores import Scores
from calibrant._data.item import Item
from calibrant._results.judgment import Judgment
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Rubric
from calibrant._stats.design import Floats, Ints, number_units
from calibrant._stats.strata import NOT_APPLICABLE, UNKNOWN

_BANDS = 4  # a score with no levels is cut into this many and one
_NO_VALUE = -1.0  # of a criterion that does not apply


class Pool:
    """Each array has a row for each of `items`, and holds raw judgments, with no alignment."""

    def __init__(self, rubric: Rubric, items: Sequence[Rated]) -> None:
        self.items = items
        self.ids = [rated.id for rated in items]
        self.unit = number_units(rated.unit for rated in items)
        self._rubric = rubric
        self._judgments = [reported(rubric, rated) for rated in items]
        self._table = np.array(list(map(self._row, items, self._judgments)))
        self.verdicts = self._table[:, 0]  # NaN where it is undetermined
        self.has_errors = bool(np.isnan(self._table).any())

    @classmethod
    def of(cls, rubric: Rubric, scores: Scores, data: Iterable[Item] | None) -> "Pool":
        """A run holds its items. Beside a table of scores, `data` has them."""
        items = known_items(None if scores.items else data, [scores])
        return cls(rubric, with_judgments(rubric, items, [scores]))

    def _row(self, rated: Rated, judgments: Mapping[str, Judgment]) -> list[float]:
        """The verdict, the lowest and the highest that the overall can be, and each criterion's value."""
        if rated.recorded_verdict is not None:
            return [float(rated.recorded_verdict)] * (3 + len(judgments))
        decided = outcome(self._rubric, judgments)
        verdict, lowest, highest = AS_NUMBER[decided.verdict], decided.lowest, decided.highest
        if lowest is None or highest is None:  # nothing has a weight, so floors alone decide
            lowest, highest = float(verdict == 1), float(verdict != 0)
        return [verdict, lowest, highest, *map(_value, judgments.values())]

    def errors(self, name: str) -> Counter[str]:
        """By cause, a criterion's or those that leave the verdict open, on items that raters can label."""
        causes: Counter[str] = Counter()
        for rated, own, verdict in zip(self.items, self._judgments, self.verdicts, strict=True):
            can_be_labelled = rated.item is None or (has_text(rated.item) and not rated.item.problems)
            may_lack = np.isnan(verdict) if name == VERDICT else rated.recorded_verdict is None
            failed = [one for key, one in own.items() if one.status == "error" and name in (key, VERDICT)]
            if can_be_labelled and may_lack and failed:
                causes[failed[0].error or ""] += 1
        return causes

    def features(self, errors_at: float = 0.5) -> Floats:
        """The overall first, then the verdict and each criterion's value. An error is from 0 to 1."""
        table = np.nan_to_num(self._table, nan=errors_at)
        verdict, lowest, highest = table[:, :3].T
        values = table[:, 3:]
        applies = values != _NO_VALUE
        means = (values * applies).sum(axis=0) / np.maximum(1, applies.sum(axis=0))
        overall = lowest + errors_at * (highest - lowest)
        return np.column_stack([overall, verdict, np.where(applies, values, means)])

    def levels(self, names: Sequence[str]) -> Ints:
        """A number for each level, in a column for each of these criteria."""
        scales = self._rubric.scales

        def code(rated: Rated, judgment: Judgment, name: str) -> int:
            if rated.recorded_verdict is not None:
                return int(rated.recorded_verdict)
            if judgment.value is None:
                return UNKNOWN if judgment.status == "error" else NOT_APPLICABLE
            if judgment.level is None:
                return round(judgment.value * _BANDS)
            return scales[name].rank(judgment.level)

        scored = zip(self.items, self._judgments, strict=True)
        return np.array(
            [[code(rated, own[name], name) for name in names] for rated, own in scored], dtype=np.intp
        )


def _value(judgment: Judgment) -> float:
    if judgment.value is not None:
        return judgment.value
    return np.nan if judgment.status == "error" else _NO_VALUE
