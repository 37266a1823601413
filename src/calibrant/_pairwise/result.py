"""The results of judging pairs, and their figures."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from calibrant._data.labels.values import Winner
from calibrant._results.usage import Usage
from calibrant._stats.figure import Figure
from calibrant._stats.spans import Span, SpanMean

FORMAT = 1
_POINTS_FOR_A = {"A": 1.0, "tie": 0.5, "B": 0.0}


@dataclass(frozen=True)
class Choice:
    """One criterion on one pair. `A` is always `output_a`, in whichever place it was shown."""

    status: Literal["ok", "not_applicable", "error"]
    orders: tuple[Winner, ...] = ()  # with A shown first, then with B; one entry where no order is involved
    reasons: tuple[str | None, ...] = ()
    error: str | None = None

    @property
    def winner(self) -> Winner | None:
        if not self.orders:
            return None
        if len(set(self.orders)) > 1:
            return "tie"
        return self.orders[0]

    def to_dict(self) -> dict[str, Any]:
        return {
            "winner": self.winner,
            "status": self.status,
            "orders": self.orders,
            "reasons": self.reasons,
            "error": self.error,
        }


@dataclass(frozen=True)
class Pair:
    id: str
    criteria: Mapping[str, Choice]
    label: Winner | None = None
    group: str | None = None

    def to_dict(self) -> dict[str, Any]:
        choices = {name: choice.to_dict() for name, choice in self.criteria.items()}
        return {"id": self.id, "label": self.label, "criteria": choices}


@dataclass(frozen=True)
class PairFigures:
    a: int
    b: int
    tie: int
    order_ties: int  # of the ties, those where the two orders disagreed
    errors: int
    not_applicable: int
    labelled: int
    win_rate: Figure  # of A, a tie counting half
    order_agreement: Figure
    accuracy: Figure  # of each order's choice, averaged over the two, as LLMBar reports it
    winner_accuracy: Figure  # of the winner that both orders give together

    @classmethod
    def of(cls, name: str, pairs: Sequence[Pair]) -> "PairFigures":
        applicable = [pair for pair in pairs if pair.criteria[name].status != "not_applicable"]
        choices = [pair.criteria[name] for pair in applicable]
        winners = Counter(choice.winner for choice in choices)
        labelled = [pair for pair in applicable if pair.label]
        in_two_orders = []
        if any(len(choice.orders) == 2 for choice in choices):
            # A pair in error has no orders, and may have been meant for two.
            in_two_orders = [pair for pair in applicable if len(pair.criteria[name].orders) != 1]
        return cls(
            a=winners["A"],
            b=winners["B"],
            tie=winners["tie"],
            order_ties=sum(len(set(choice.orders)) > 1 for choice in choices),
            errors=winners[None],
            not_applicable=len(pairs) - len(applicable),
            labelled=len(labelled),
            win_rate=_mean(name, applicable, _points_for_a, "No pair applies."),
            order_agreement=_mean(name, in_two_orders, _orders_agree, "No pair was judged in two orders."),
            accuracy=_mean(name, labelled, _share_of_orders_right, "No pair has a `winner` label."),
            winner_accuracy=_mean(name, labelled, _winner_is_right, "No pair has a `winner` label."),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "a": self.a,
            "b": self.b,
            "tie": self.tie,
            "order_ties": self.order_ties,
            "errors": self.errors,
            "not_applicable": self.not_applicable,
            "labelled": self.labelled,
            "win_rate": self.win_rate.to_dict(),
            "order_agreement": self.order_agreement.to_dict(),
            "accuracy": self.accuracy.to_dict(),
            "winner_accuracy": self.winner_accuracy.to_dict(),
        }


def _mean(
    name: str, pairs: Sequence[Pair], measure: Callable[[Choice, Winner | None], float], if_empty: str
) -> Figure:
    """The mean of a measure of each pair's choice and label. A pair in error could have any value."""
    mean = SpanMean()
    for pair in pairs:
        choice = pair.criteria[name]
        value = None if choice.winner is None else measure(choice, pair.label)
        mean.add(Span.of(value), pair.group)
    return mean.over_known(if_empty, "Every pair is in error.")


def _points_for_a(choice: Choice, label: Winner | None) -> float:
    assert choice.winner is not None
    return _POINTS_FOR_A[choice.winner]


def _orders_agree(choice: Choice, label: Winner | None) -> bool:
    return len(set(choice.orders)) == 1


def _share_of_orders_right(choice: Choice, label: Winner | None) -> float:
    return choice.orders.count(label) / len(choice.orders)


def _winner_is_right(choice: Choice, label: Winner | None) -> bool:
    return choice.winner == label


@dataclass(frozen=True)
class Pairwise:
    """Iterate over it for each pair's choices."""

    rubric: str
    judge: str | None
    criteria: Mapping[str, PairFigures]
    usage: Usage
    _pairs: tuple[Pair, ...]

    def __len__(self) -> int:
        return len(self._pairs)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._pairs)

    def __repr__(self) -> str:
        return f"<Pairwise of {self.rubric}: {len(self)} pairs>"

    def to_dict(self) -> dict[str, Any]:
        """The figures, as `calibrant pairwise --json` prints them."""
        return {
            "rubric": self.rubric,
            "judge": self.judge,
            "items": len(self),
            "criteria": {name: figures.to_dict() for name, figures in self.criteria.items()},
            **self.usage.to_dict(),
        }
