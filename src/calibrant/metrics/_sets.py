"""Metrics for outputs that are a set of things."""

from pydantic import Field

from calibrant._data.item import Item
from calibrant._data.text import as_text
from calibrant._errors import excerpt, listed
from calibrant.metrics._check import Measurement, OptionText, ReferenceCheck
from calibrant.metrics._fields import list_of
from calibrant.metrics._words import normalised


def _some(members: set[str]) -> str:
    return listed(map(excerpt, sorted(members)), 5)


class _Sets(ReferenceCheck):
    normalise: bool = True
    separator: OptionText | None = None  # for text that is not a list

    def run(self, item: Item) -> Measurement:
        given = self._members(item, self.field)
        expected = self._members(item, self.against)
        score = self.share(len(given & expected), len(given), len(expected))
        if score is None:
            return Measurement(None, f"`{self.against}` is empty")
        faults = []
        if missing := expected - given:
            faults.append(f"missing: {_some(missing)}")
        if extra := given - expected:
            faults.append(f"extra: {_some(extra)}")
        return Measurement(score, "; ".join(faults) or None)

    def _members(self, item: Item, name: str) -> set[str]:
        members = {as_text(member) for member in list_of(item, name, self.separator)}
        if self.normalise:
            return set(map(normalised, members))
        return members

    def share(self, shared: int, given: int, expected: int) -> float | None:
        raise NotImplementedError


class SetPrecision(_Sets):
    name = "set_precision"
    description = "Share of the things listed in the output that are in the reference."

    def share(self, shared: int, given: int, expected: int) -> float:
        if given:
            return shared / given
        return 0.0 if expected else 1.0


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
