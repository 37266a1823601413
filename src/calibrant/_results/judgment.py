"""One criterion's outcome on one item, and one item's result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from calibrant._scale import Classes, Level, Scale

Status = Literal["ok", "not_applicable", "error"]

# The `method` of a criterion that was skipped because its `when` did not hold.
SKIPPED = "when"
# That of a score which a head read from a hidden state, and which is therefore no raw score.
HEAD = "head"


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
    unlike: bool | None = None  # where a head gave it: whether the item is unlike those that it was fitted on

    @property
    def from_states(self) -> bool:
        return any(part.method == HEAD for part in (self, *self.steps))

    @property
    def expected(self) -> Level | None:
        """The item's own right class, where the criterion has `expect`."""
        return (self.detail or {}).get("expected")

    @classmethod
    def on_scale(cls, scale: Scale, score: float, level: Level | None = None, **rest: Any) -> "Judgment":
        """A score with its value and, unless a level was written, the nearest level."""
        level = scale.nearest(score) if level is None else level
        if isinstance(scale, Classes):
            return cls.of_class(scale, level, **rest)
        return cls("ok", level=level, score=score, value=scale.value(score), **rest)

    @classmethod
    def of_chances(cls, scale: Scale, chances: Mapping[Level, float], **rest: Any) -> "Judgment":
        """The probability-weighted score of levels, or the likeliest of classes. Any total is taken for 1."""
        if isinstance(scale, Classes):
            return cls.of_class(scale, scale.likeliest(chances), **rest)
        weighted = sum(scale.score(level) * chances.get(level, 0.0) for level in scale.levels)
        low, high = scale.bounds  # only rounding could pass them
        return cls.on_scale(scale, min(high, max(low, weighted / sum(chances.values()))), **rest)

    @classmethod
    def of_class(cls, classes: Classes, name: Level, **rest: Any) -> "Judgment":
        """A class is stored as the level, and its score is its value."""
        value = float(classes.is_good(name))
        detail = None if classes.expected is None else {"expected": classes.expected}
        return cls("ok", level=name, score=value, value=value, detail=detail, **rest)

    @classmethod
    def share(cls, score: float, **rest: Any) -> "Judgment":
        """The score of a criterion that has no levels. Only a checklist's can be under 0."""
        return cls("ok", score=score, value=min(1.0, max(0.0, score)), **rest)

    @classmethod
    def failed(cls, error: str, **rest: Any) -> "Judgment":
        return cls("error", error=error, **rest)


NOT_ASKED = Judgment("not_applicable", method=SKIPPED)


@dataclass(frozen=True, slots=True)
class Result:
    id: str
    verdict: Literal["pass", "fail", "undetermined"]
    overall: float | None
    criteria: Mapping[str, Judgment]
    item: Mapping[str, Any] = field(default_factory=dict)  # the row as read
    group: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # as `Item.columns`
