"""One criterion's outcome on one item, and one item's result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from calibrant._data.fields import restore_item
from calibrant._data.item import Item
from calibrant._errors import excerpt
from calibrant._scale import Level, Scale, Share

Status = Literal["ok", "not_applicable", "error"]

# The `method` of a criterion that was skipped because its `when` did not hold.
SKIPPED = "when"
# That of a score which a head read from a hidden state, and which is therefore no raw score.
HEAD = "head"

_SHARE = Share()


@dataclass(frozen=True, slots=True)
class Quote:
    text: str
    found: bool  # whether the item really holds it


@dataclass(frozen=True, slots=True)
class Statement:
    """A claim that is supported or not, or a checklist entry that is met or not."""

    text: str
    holds: bool | None  # None where it could not be judged
    reason: str | None = None
    probability: float | None = None  # of holding, where the judge gives one
    points: float | None = None  # checklist entries only


@dataclass(frozen=True, slots=True)
class Judgment:
    """One criterion on one item. `score` is on the criterion's scale, and `value` from 0 to 1 (the best)."""

    status: Status
    level: Level | None = None
    score: float | None = None
    value: float | None = None
    reason: str | None = None
    method: str | None = None
    error: str | None = None
    reply: str | None = None  # the raw reply behind an error
    raw_level: Level | None = None  # before alignment
    raw_score: float | None = None
    panel: tuple["Judgment", ...] = ()  # each judge's own, in the signature's order
    evidence: tuple[Quote, ...] = ()
    claims: tuple[Statement, ...] = ()
    checklist: tuple[Statement, ...] = ()
    steps: tuple["Judgment", ...] = ()  # with these, `level` is the worst step's
    first_under_floor: int | None = None  # counted from 1
    trend: float | None = None  # least-squares change in value from one step to the next
    detail: Mapping[str, Any] | None = None  # what a kind adds, such as counts for a corpus figure
    # Only a cascade's results keep these three.
    confidence: float | None = None  # the probability of the likeliest answer, where the judge gives one
    judge: str | None = None  # the one that gave it
    first: "Judgment | None" = None  # the first judge's, where it was sent on to the second

    @property
    def from_states(self) -> bool:
        return any(part.method == HEAD for part in (self, *self.steps))

    @property
    def expected(self) -> Level | None:
        """The item's own right class, where the criterion has `expect`."""
        return (self.detail or {}).get("expected")

    def __repr__(self) -> str:
        if self.status == "error":
            return f"<Judgment error: {excerpt(self.error)}>"
        return (
            f"<Judgment {self.shown}: {excerpt(self.reason)}>" if self.reason else f"<Judgment {self.shown}>"
        )

    @property
    def shown(self) -> str:
        """In a word: the level, or else the score, or why there is neither."""
        if self.score is None:
            return "error" if self.status == "error" else "n/a"
        return f"{self.score:.2f}" if self.level is None else str(self.level)

    @classmethod
    def on_scale(cls, scale: Scale, score: float, level: Level | None = None, **rest: Any) -> "Judgment":
        """A score with its value and, unless a level was written, the nearest level."""
        if scale.expected is not None:
            rest["detail"] = {"expected": scale.expected}
        return cls("ok", *scale.grade(score, level), **rest)

    @classmethod
    def of_chances(cls, scale: Scale, chances: Mapping[Level, float], **rest: Any) -> "Judgment":
        """The probability-weighted score of levels, or the likeliest of classes. Bad ones give an error."""
        are_numbers = all(0 <= chance < math.inf for chance in chances.values()) and any(chances.values())
        if not (are_numbers and chances.keys() <= set(scale.levels)):
            return cls.failed(f"these are no probabilities of the levels {scale}: {excerpt(chances)}")
        rest.setdefault("confidence", max(chances.values()) / sum(chances.values()))
        return cls.on_scale(scale, scale.weigh(chances), **rest)

    @classmethod
    def share(cls, score: float, **rest: Any) -> "Judgment":
        """The score of a criterion that has no levels."""
        return cls.on_scale(_SHARE, score, **rest)

    @classmethod
    def failed(cls, error: str, **rest: Any) -> "Judgment":
        return cls("error", error=error, **rest)


NOT_ASKED = Judgment("not_applicable", method=SKIPPED)


@dataclass(frozen=True, slots=True)
class Result:
    """One item's verdict, and its judgment on each criterion. It is true only when the verdict is `pass`."""

    id: str
    verdict: Literal["pass", "fail", "undetermined"]
    overall: float | None
    criteria: Mapping[str, Judgment]
    item: Mapping[str, Any] = field(default_factory=dict)  # the row as read
    group: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # as `Item.columns`

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        overall = "" if self.overall is None else f", overall {self.overall:.2f}"
        judgments = ", ".join(f"{name} {judgment.shown}" for name, judgment in self.criteria.items())
        return f"<Result {self.id!r}: {self.verdict}{overall} ({judgments})>"


def item_of(result: Result) -> Item:
    return restore_item(result.id, result.item, result.columns, result.group)
