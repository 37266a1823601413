"""Metrics for outputs that are a set of things, or one class out of several."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field

from calibrant._data.item import Item
from calibrant._data.text import as_text
from calibrant._errors import CalibrantError, excerpt, listed
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds
from calibrant.metrics._check import (
    Details,
    Groups,
    Measurement,
    OptionText,
    OptionTexts,
    ReferenceCheck,
    UnmeasurableError,
)
from calibrant.metrics._corpus import corpus_figures
from calibrant.metrics._fields import list_of, references_of, text_of
from calibrant.metrics._words import normalised

MOST_CLASSES_LISTED = 200


class _Sets(ReferenceCheck):
    normalise: bool = True
    separator: OptionText | None = None  # for text that is not a list

    def run(self, item: Item) -> Measurement:
        given, expected = self._members(item, self.field), self._members(item, self.against)
        differences = {"missing": expected - given, "extra": given - expected}
        reason = "; ".join(
            f"{word}: {listed(map(excerpt, sorted(members)), 5)}"
            for word, members in differences.items()
            if members
        )
        score = self.share(len(given & expected), len(given), len(expected))
        return Measurement(score, f"`{self.against}` is empty" if score is None else reason or None)

    def _members(self, item: Item, name: str) -> set[str]:
        members = map(as_text, list_of(item, name, self.separator))
        return {normalised(member) if self.normalise else member for member in members}

    def share(self, shared: int, given: int, expected: int) -> float | None:
        raise NotImplementedError


class SetPrecision(_Sets):
    name = "set_precision"
    description = "Share of the things listed in the output that are in the reference."

    def share(self, shared: int, given: int, expected: int) -> float:
        return shared / given if given else float(not expected)


class SetRecall(_Sets):
    name = "set_recall"
    description = "Share of the things listed in the reference that are in the output."

    def share(self, shared: int, given: int, expected: int) -> float | None:
        return shared / expected if expected else None


class SetF(_Sets):
    name = "set_f"
    description = "F-score of set precision and recall; `beta` above 1 favours recall."

    beta: float = Field(1.0, gt=0, le=1000)

    def share(self, shared: int, given: int, expected: int) -> float:
        if shared == given == expected:
            return 1.0
        return (1 + self.beta**2) * shared / (self.beta**2 * expected + given)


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
        output, references = text_of(item, self.field), references_of(item, self.against)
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
        # A wrong answer may be a whole paragraph, and its start is enough to tell it from every class.
        predicted = names.get(given) if names else given[: max(200, len(expected) + 1)] or None
        return Measurement(
            float(given == expected),
            None if given == expected else f"expected {excerpt(references[0])!r}",
            {"predicted": predicted, "expected": names.get(expected, expected)},
        )

    @classmethod
    def summarise(cls, options: Mapping[str, Any], details: Details, groups: Groups) -> dict[str, Any]:
        """As scikit-learn's, with 0 for an undefined ratio, over the classes that were expected or given."""
        import numpy as np
        from scipy.sparse import coo_array

        pairs = [(detail["expected"], detail["predicted"]) for detail in details]
        classes = sorted({name for pair in pairs for name in pair if name is not None})
        # Three columns for each class: how often it was expected, given, and given rightly.
        first = {name: 3 * number for number, name in enumerate(classes)}
        cells = [(row, first[expected]) for row, (expected, _) in enumerate(pairs)]
        cells += [(row, first[given] + 1) for row, (_, given) in enumerate(pairs) if given is not None]
        cells += [(row, first[given] + 2) for row, (expected, given) in enumerate(pairs) if given == expected]
        counts = coo_array(
            (np.ones(len(cells)), np.array(cells).T), shape=(len(pairs), 3 * len(classes))
        ).tocsr()
        shown = classes if len(classes) <= MOST_CLASSES_LISTED else []

        def figures(sums: Sequence[float]) -> dict[str, float]:
            expected, given, right = np.reshape(sums, (-1, 3)).T
            ratios = {
                "precision": right / np.maximum(given, 1),
                "recall": right / np.maximum(expected, 1),
                "f1": 2 * right / np.maximum(expected + given, 1),
            }
            seen = expected + given > 0
            return {f"macro_{name}": fmean(ratio[seen].tolist()) for name, ratio in ratios.items()}

        right = [float(expected == given) for expected, given in pairs]
        return {
            "accuracy": _proportion(right, groups),
            **corpus_figures(counts, groups, figures),
            "classes": {name: _class_figures(name, pairs, groups) for name in shown},
        }


def _proportion(values: Sequence[float], groups: Groups, undefined: str = "") -> dict[str, Any]:
    if not values:
        return Figure.undefined(undefined).to_dict()
    return Figure(fmean(values), *mean_bounds(values, groups=groups)).to_dict()


def _class_figures(name: str, pairs: Sequence[tuple[str, str | None]], groups: Groups) -> dict[str, Any]:
    def share_right(rows: list[int], undefined: str) -> dict[str, Any]:
        right = [float(pairs[row][0] == pairs[row][1]) for row in rows]
        return _proportion(right, [groups[row] for row in rows] if groups else None, undefined)

    either = [row for row, pair in enumerate(pairs) if name in pair]
    expected = [row for row in either if pairs[row][0] == name]
    given = [row for row in either if pairs[row][1] == name]
    # F1 is 2J / (1 + J), where J is the share of right answers among the rows that touch the class.
    jaccard = share_right(either, "")
    return {
        "precision": share_right(given, "the class was never given"),
        "recall": share_right(expected, "the class was never expected"),
        "f1": {key: 2 * share / (1 + share) for key, share in jaccard.items()},
        "support": len(expected),
    }
