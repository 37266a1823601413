"""The results of judging pairs, and their figures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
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
        return None if not self.orders else self.orders[0] if len(set(self.orders)) == 1 else "tie"


@dataclass(frozen=True)
class Pair:
    id: str
    criteria: Mapping[str, Choice]
    label: Winner | None = None
    group: str | None = None

    def to_dict(self) -> dict[str, Any]:
        choices = {name: {"winner": one.winner, **asdict(one)} for name, one in self.criteria.items()}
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
        rows = [(pair, one) for pair in pairs if (one := pair.criteria[name]).status != "not_applicable"]
        won = Counter(one.winner for _, one in rows)
        labelled = [(pair, one) for pair, one in rows if pair.label]
        in_two_orders = any(len(one.orders) == 2 for _, one in rows)
        ordered = [(pair, one) for pair, one in rows if in_two_orders and len(one.orders) != 1]
        return cls(
            a=won["A"],
            b=won["B"],
            tie=won["tie"],
            order_ties=sum(len(set(one.orders)) > 1 for _, one in rows),
            errors=won[None],
            not_applicable=len(pairs) - len(rows),
            labelled=len(labelled),
            win_rate=_share(
                [(p, one.winner and _POINTS_FOR_A[one.winner]) for p, one in rows], "No pair applies."
            ),
            order_agreement=_share(
                [(p, one.winner and len(set(one.orders)) == 1) for p, one in ordered],
                "No pair was judged in two orders.",
            ),
            accuracy=_share(
                [
                    (p, one.winner and fmean(chosen == p.label for chosen in one.orders))
                    for p, one in labelled
                ],
                "No pair has a `winner` label.",
            ),
            winner_accuracy=_share(
                [(p, one.winner and one.winner == p.label) for p, one in labelled],
                "No pair has a `winner` label.",
            ),
        )


def _share(rows: Sequence[tuple[Pair, float | None]], if_empty: str) -> Figure:
    """None is a pair in error."""
    mean = SpanMean()
    for pair, value in rows:
        mean.add(Span.of(value), pair.group)
    return mean.over_known(if_empty, "Every pair is in error.")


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
        criteria = {
            name: {
                key: part.to_dict() if isinstance(part, Figure) else part for key, part in vars(own).items()
            }
            for name, own in self.criteria.items()
        }
        head = {"rubric": self.rubric, "judge": self.judge, "items": len(self)}
        return {**head, "criteria": criteria, **asdict(self.usage)}
