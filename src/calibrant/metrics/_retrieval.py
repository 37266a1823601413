"""Ranked retrieval, with trec_eval's definitions: recall, success, P, recip_rank and ndcg_cut."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pydantic import Field

from calibrant._data.cells import as_id
from calibrant._data.item import Item
from calibrant._errors import excerpt
from calibrant.metrics._check import Measurement, OptionText, ReferenceCheck, UnmeasurableError
from calibrant.metrics._fields import list_of, structure_of


def _id(value: object, name: str) -> str:
    if isinstance(value, Mapping) and "id" in value:
        value = value["id"]
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UnmeasurableError(f"`{name}` holds {excerpt(repr(value))}, which is not an id")
    return as_id(value) or ""


def _grade(value: object, name: str) -> float:
    with suppress(TypeError, ValueError):
        grade = float(value)  # type: ignore[arg-type]
        if math.isfinite(grade):
            return grade
    raise UnmeasurableError(f"`{name}` holds the grade {excerpt(repr(value))}, which is not a number")


class _Retrieval(ReferenceCheck):
    field: OptionText = "retrieved_ids"
    against: OptionText = "relevant_ids"
    k: int | None = Field(None, ge=1)  # by default, all that were retrieved

    def run(self, item: Item) -> Measurement:
        if isinstance(structure_of(item, self.field), Mapping | set | frozenset):
            raise UnmeasurableError(f"`{self.field}` has no order; give a list of ids, best first")
        ranking = [_id(value, self.field) for value in list_of(item, self.field)][: self.k]
        relevant = {name: grade for name, grade in self._grades(item).items() if grade > 0}
        if not relevant:
            return Measurement(None, "no document is relevant")
        # A document that comes again takes up its rank and gains nothing.
        unseen = dict(relevant)
        gains = [unseen.pop(name, 0.0) for name in ranking]
        hits = len(relevant) - len(unseen)
        reason = f"{hits} of {len(relevant)} relevant in the top {self.k or len(ranking)}"
        ideal = sorted(relevant.values(), reverse=True)
        return Measurement(self.score(gains, ideal), reason)

    def _grades(self, item: Item) -> dict[str, float]:
        name = self.against
        judged = structure_of(item, name)
        if isinstance(judged, Mapping):
            # Parquet pads each row's mapping with the other rows' keys, as nulls.
            return {_id(key, name): _grade(grade, name) for key, grade in judged.items() if grade is not None}
        entries = list_of(item, name)
        for entry in entries:
            if isinstance(entry, Mapping) and len(entry) > 1 and "grade" not in entry:
                raise UnmeasurableError(f"`{name}` holds {excerpt(repr(entry))}; give each `id` a `grade`")
        grades = {}
        for entry in entries:
            document = _id(entry, name)
            if isinstance(entry, Mapping):
                grades[document] = _grade(entry.get("grade", 1), name)
            else:
                grades[document] = 1.0
        return grades

    def score(self, gains: Sequence[float], ideal: Sequence[float]) -> float:
        """From the grade at each rank, and the grades of all relevant documents, highest first."""
        raise NotImplementedError


def _hits(gains: Sequence[float]) -> int:
    return sum(gain > 0 for gain in gains)


class RecallAtK(_Retrieval):
    name = "recall_at_k"
    description = "Share of the relevant documents that are in the top k."

    def score(self, gains: Sequence[float], ideal: Sequence[float]) -> float:
        return _hits(gains) / len(ideal)


class HitAtK(_Retrieval):
    name = "hit_at_k"
    description = "Any relevant document is in the top k."

    def score(self, gains: Sequence[float], ideal: Sequence[float]) -> float:
        return float(any(gains))


class PrecisionAtK(_Retrieval):
    name = "precision_at_k"
    description = "Share of the top k that is relevant."

    def score(self, gains: Sequence[float], ideal: Sequence[float]) -> float:
        return _hits(gains) / (self.k or len(gains) or 1)


class Mrr(_Retrieval):
    name = "mrr"
    description = "One over the rank of the first relevant document."

    def score(self, gains: Sequence[float], ideal: Sequence[float]) -> float:
        for rank, gain in enumerate(gains, 1):
            if gain:
                return 1 / rank
        return 0.0


def _discounted(gains: Sequence[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


class Ndcg(_Retrieval):
    name = "ndcg"
    description = "Graded relevance, discounted by rank, as a share of the best ranking's."

    def score(self, gains: Sequence[float], ideal: Sequence[float]) -> float:
        return min(1.0, _discounted(gains) / _discounted(ideal[: self.k]))
