"""What the judge says of each item, as the numbers from which the raters' verdict is predicted."""

from collections.abc import Mapping

import numpy as np

from calibrant._results.judgment import Judgment
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Rubric
from calibrant._stats.design import Floats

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


def _value(judgment: Judgment) -> float:
    if judgment.value is not None:
        return judgment.value
    return np.nan if judgment.status == "error" else _NOT_APPLICABLE
