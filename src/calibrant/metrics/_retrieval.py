"""Ranked retrieval, with trec_eval's definitions: recall, success, P, recip_rank and ndcg_cut."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pydantic import Field

from calibrant._data.cells import as_id
from calibrant._data.item import Item
from calibrant._errors import excerpt
from calibrant.metrics._fields import UnmeasurableError, list_of, structure_of
from calibrant.metrics._metric import Comparison, Measurement, OptionText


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


def _discounted(gains: Sequence[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


class _Retrieval(Comparison):
    positional = ("retrieved_ids", "relevant_ids", "k")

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
        ideal = sorted(relevant.values(), reverse=True)[: self.k]
        scores = {
            "recall_at_k": hits / len(relevant),
            "hit_at_k": float(hits > 0),
            "precision_at_k": hits / (self.k or len(ranking) or 1),
            "mrr": next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0),
            "ndcg": min(1.0, _discounted(gains) / _discounted(ideal)),
        }
        reason = f"{hits} of {len(relevant)} relevant in the top {self.k or len(ranking)}"
        return Measurement(scores[self.name], reason)

    def _grades(self, item: Item) -> dict[str, float]:
        name = self.against
        judged = structure_of(item, name)
        if isinstance(judged, Mapping):
            # Parquet pads each row's mapping with the other rows' keys, as nulls.
            return {_id(key, name): _grade(grade, name) for key, grade in judged.items() if grade is not None}
        grades = {}
        for entry in list_of(item, name):
            if isinstance(entry, Mapping) and len(entry) > 1 and "grade" not in entry:
                raise UnmeasurableError(f"`{name}` holds {excerpt(repr(entry))}; give each `id` a `grade`")
            grade = entry.get("grade", 1) if isinstance(entry, Mapping) else 1
            grades[_id(entry, name)] = _grade(grade, name)
        return grades


class RecallAtK(_Retrieval, name="recall_at_k"):
    """Share of the relevant documents that are in the top k."""


class HitAtK(_Retrieval, name="hit_at_k"):
    """Any relevant document is in the top k."""


class PrecisionAtK(_Retrieval, name="precision_at_k"):
    """Share of the top k that is relevant."""


class Mrr(_Retrieval, name="mrr"):
    """One over the rank of the first relevant document."""


class Ndcg(_Retrieval, name="ndcg"):
    """Graded relevance, discounted by rank, as a share of the best ranking's."""
