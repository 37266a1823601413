"""The metric for an output that is one class out of several."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from calibrant._data.item import Item
from calibrant._errors import CalibrantError, excerpt, listed
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds
from calibrant.metrics._check import (
    Details,
    Groups,
    Measurement,
    OptionTexts,
    ReferenceCheck,
    UnmeasurableError,
)
from calibrant.metrics._corpus import corpus_figures
from calibrant.metrics._fields import references_of, text_of
from calibrant.metrics._words import normalised

MOST_CLASSES_LISTED = 200


class Classification(ReferenceCheck):
    name = "classification"
    description = "The output is the right class; the summary has precision, recall and F1 by class."

    classes: OptionTexts | None = None
    normalise: bool = True

    def prepare(self, folder: Path) -> None:
        if self.classes and len(set(map(self._key, self.classes))) < len(self.classes):
            raise CalibrantError(
                f"`classification`: `classes` names one class twice: {listed(self.classes)}."
            )

    def _key(self, text: str) -> str:
        return normalised(text) if self.normalise else text

    def run(self, item: Item) -> Measurement:
        output = text_of(item, self.field)
        references = references_of(item, self.against)
        if len(references) > 1:
            raise UnmeasurableError(
                f"`{self.against}` holds {len(references)} classes; for several, use set_f"
            )
        given, expected = self._key(output), self._key(references[0])
        names = {self._key(name): name for name in self.classes or ()}
        if names and expected not in names:
            raise UnmeasurableError(
                f"`{self.against}` is {excerpt(references[0])!r}, which is not in `classes`"
            )
        if names:
            predicted = names.get(given)
        elif given:
            # A wrong answer may be a whole paragraph, and its start is enough to tell it from every class.
            predicted = given[: max(200, len(expected) + 1)]
        else:
            predicted = None
        detail = {"predicted": predicted, "expected": names.get(expected, expected)}
        if given == expected:
            return Measurement(1.0, detail=detail)
        return Measurement(0.0, f"expected {excerpt(references[0])!r}", detail)

    @classmethod
    def summarise(cls, options: Mapping[str, Any], details: Details, groups: Groups) -> dict[str, Any]:
        """As scikit-learn's, with 0 for an undefined ratio, over the classes that were expected or given."""
        answers = [_Answer(detail["expected"], detail["predicted"]) for detail in details]
        names = {answer.expected for answer in answers}
        names.update(answer.given for answer in answers if answer.given is not None)
        classes = sorted(names)
        by_class = {}
        if len(classes) <= MOST_CLASSES_LISTED:
            by_class = {name: _class_figures(name, answers, groups) for name in classes}
        return {
            "accuracy": _proportion([float(answer.right) for answer in answers], groups),
            **corpus_figures(_class_counts(answers, classes), groups, _macro_figures),
            "classes": by_class,
        }


class _Answer(NamedTuple):
    expected: str
    given: str | None

    @property
    def right(self) -> bool:
        return self.given == self.expected


def _class_counts(answers: Sequence[_Answer], classes: Sequence[str]) -> Any:
    """A row for each answer, and three columns for each class: it was expected, given, and given rightly."""
    import numpy as np
    from scipy.sparse import coo_array

    first_column = {name: 3 * number for number, name in enumerate(classes)}
    cells = []
    for row, answer in enumerate(answers):
        cells.append((row, first_column[answer.expected]))
        if answer.given is not None:
            cells.append((row, first_column[answer.given] + 1))
        if answer.right:
            cells.append((row, first_column[answer.expected] + 2))
    shape = (len(answers), 3 * len(classes))
    return coo_array((np.ones(len(cells)), np.array(cells).T), shape=shape).tocsr()


def _macro_figures(sums: Sequence[float]) -> dict[str, float]:
    """From the column sums of `_class_counts`."""
    import numpy as np

    expected, given, right = np.reshape(sums, (-1, 3)).T
    ratios = {
        "precision": right / np.maximum(given, 1),
        "recall": right / np.maximum(expected, 1),
        "f1": 2 * right / np.maximum(expected + given, 1),
    }
    seen = expected + given > 0
    return {f"macro_{name}": fmean(ratio[seen].tolist()) for name, ratio in ratios.items()}


def _proportion(values: Sequence[float], groups: Groups, undefined: str = "") -> dict[str, Any]:
    if not values:
        return Figure.undefined(undefined).to_dict()
    low, high = mean_bounds(values, groups=groups)
    return Figure(fmean(values), low, high).to_dict()


def _class_figures(name: str, answers: Sequence[_Answer], groups: Groups) -> dict[str, Any]:
    def share_right(rows: list[int], undefined: str) -> dict[str, Any]:
        right = [float(answers[row].right) for row in rows]
        row_groups = None
        if groups:
            row_groups = [groups[row] for row in rows]
        return _proportion(right, row_groups, undefined)

    either = [row for row, answer in enumerate(answers) if name in (answer.expected, answer.given)]
    expected = [row for row in either if answers[row].expected == name]
    given = [row for row in either if answers[row].given == name]
    # F1 is 2J / (1 + J), where J is the share of right answers among the rows that touch the class.
    jaccard = share_right(either, "")
    return {
        "precision": share_right(given, "the class was never given"),
        "recall": share_right(expected, "the class was never expected"),
        "f1": {key: 2 * share / (1 + share) for key, share in jaccard.items()},
        "support": len(expected),
    }
