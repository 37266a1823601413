"""A criterion: one question with anchored levels, or a metric, a claim check or a checklist."""

import re
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from calibrant._data.conversation import NotAConversation
from calibrant._data.fields import restore_item
from calibrant._errors import did_you_mean, listed
from calibrant._rubric.blocks import Accept
from calibrant._rubric.values import (
    WORD_PAIRS,
    Amount,
    Mistake,
    Names,
    RubricBlock,
    Text,
    Texts,
    WrittenLevel,
    as_level,
    as_number,
)
from calibrant._scale import Level, Scale

Condition = str | int | float | bool

MOST_LEVELS = 101
# The key that gives a criterion its kind -> that kind, as `_scoring.kinds` registers it.
KIND_KEYS = {
    "levels": "levels",
    "metric": "metric",
    "python": "metric",
    "claims": "claims",
    "checklist": "checklist",
}
# The keys that only some kinds take.
_KINDS_OF_KEY: dict[str, tuple[str, ...]] = {
    "best": ("levels",),
    "optional": ("levels",),
    "examples": ("levels",),
    "evidence": ("levels",),
    "evaluation_steps": ("levels",),
    "uses": ("levels", "checklist"),
    "options": ("metric",),
}
_LABEL_COLUMNS = ("id", "rater", "verdict", "group")
_EXAMPLE_FIELDS = ("input", "messages", "context", "reference", "output")


class Example(RubricBlock):
    """An item's fields with the level that it deserves."""

    model_config = ConfigDict(extra="allow")

    score: WrittenLevel
    reason: Text | None = None
    id: Text | None = Field(None, description="The item that this was taken from, if any.")

    @property
    def shown(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _readable(self) -> Self:
        for key, value in self.shown.items():
            # By now YAML has turned 1.50 into 1.5.
            if value is None or isinstance(value, float):
                raise Mistake(f"`{key}` takes text. Put it in quotes", key)
        try:
            problems = restore_item("example", self.shown, {}, None).problems
        except NotAConversation as error:
            raise Mistake(f"{error}. Write turns as `- {{role: user, content: Hi}}`", "messages") from None
        for key in problems.keys() & self.shown.keys():
            raise Mistake(problems[key], key)
        return self


class Criterion(RubricBlock):
    name: Text
    question: Text | None = Field(None, description="What the judge is asked.")
    uses: Names | None = Field(None, description="The fields that the judge sees.")
    weight: Amount = Field(1.0, description="0 reports the criterion without counting it.")
    floor: int | float | str | None = Field(None, description="A worse level fails the item.")
    levels: dict[int | str, Text] | None = Field(None, description="Each level with its anchor.")
    best: WrittenLevel | None = Field(None, description="The better end. Default: highest, yes or pass.")
    optional: bool = Field(False, description='The judge may answer "n/a".')
    when: Text | dict[str, Condition | tuple[Condition, ...]] | None = Field(
        None, description="A field that must be present, or fields with the values that they must have."
    )
    on_na: Literal["skip", "fail"] = Field("skip", description="Whether n/a is skipped or fails the item.")
    evaluation_steps: Texts = ()
    examples: tuple[Example, ...] = ()
    evidence: bool = Field(False, description="Ask for short quotes, and check them against the item.")
    metric: Text | None = Field(None, description="A metric's name; `calibrant list` shows them.")
    python: Text | None = Field(None, description="Your own check, as module:function.")
    options: dict[str, Any] = Field({}, alias="with", description="The metric's options.")
    claims: Text | None = Field(None, description="The field that must support the output's claims.")
    checklist: Text | None = Field(None, description="The field that holds the item's own checklist.")
    each: Literal["steps"] | None = Field(None, description="Score every step of a trajectory.")
    aggregate: Literal["mean", "min", "last"] = "mean"
    accept: Accept | None = None

    @cached_property
    def kind(self) -> str:
        return next(kind for key, kind in KIND_KEYS.items() if getattr(self, key) is not None)

    @property
    def judged(self) -> bool:
        """Whether a judge scores it. A metric is computed, and so is the same for every judge."""
        return self.kind != "metric"

    @property
    def named_fields(self) -> tuple[str, ...]:
        """The fields of an item that its keys name."""
        named = (*(self.uses or ()), self.claims, self.checklist)
        return tuple(name for name in named if name)

    @property
    def ends(self) -> tuple[float, float]:
        """The worst score and the best."""
        if self.scale is None:
            return 0.0, 1.0
        return self.scale.scores[0], self.scale.scores[-1]

    @property
    def anchors(self) -> dict[Level, str]:
        return self.levels or {}

    @cached_property
    def scale(self) -> Scale | None:
        """None for a criterion that has no levels and scores from 0 to 1."""
        if self.levels is None:
            return None
        order = _natural_order(list(self.levels)) or list(self.levels)
        return Scale(tuple(reversed(order) if self.best == order[0] else order))

    @property
    def can_fail_alone(self) -> bool:
        """Whether some outcome of this criterion fails an item, whatever the overall."""
        worst = self.scale.worst if self.scale else 0
        may_abstain = self.optional or self.kind != "levels"
        return (self.floor is not None and self.floor != worst) or (self.on_na == "fail" and may_abstain)

    @property
    def moves_verdict(self) -> bool:
        return self.weight > 0 or self.can_fail_alone

    @field_validator("name")
    @classmethod
    def _free_name(cls, name: str) -> str:
        if name.casefold() in _LABEL_COLUMNS:
            raise ValueError(
                f"`{name}` has a meaning of its own in a labels file. Give the criterion another name"
            )
        if not name.isprintable() or len(name) > 64:
            raise ValueError("a name is one line of up to 64 characters. Put longer text under `question`")
        return name

    @field_validator("levels", mode="before")
    @classmethod
    def _anchored_levels(cls, written: Any) -> Any:
        if written is None:
            return None
        if not isinstance(written, dict):
            raise ValueError(
                "write each level with its anchor, as in `1: It is wrong`, or run `calibrant draft`"
            )
        levels: dict[Level, Any] = {}
        for key, anchor in written.items():
            try:
                level = as_level(key)
            except ValueError as error:
                raise Mistake(str(error), key) from None
            if key in cls.model_fields and not (isinstance(anchor, str) and " " in anchor):
                raise Mistake(f"`{key}` is indented as if it were a level. Line it up with `levels`", key)
            if anchor is None or not str(anchor).strip():
                raise Mistake(f"level {level} has no anchor. Say what an output at this level is like", key)
            if not isinstance(anchor, str | int | float):
                raise Mistake(f"the anchor of level {level} is not text. Put it in quotes", key)
            if str(level).casefold() in (str(other).casefold() for other in levels):
                raise Mistake(f"level {level} is given twice", key)
            if str(level).casefold() in ("n/a", "na"):
                raise Mistake("n/a is not a level. Remove it and set `optional: true`", key)
            if twin := [other for other, text in levels.items() if text == str(anchor).strip()]:
                raise Mistake(f"levels {twin[0]} and {level} have the same anchor. Each needs its own", key)
            levels[level] = str(anchor).strip()
        if not 2 <= len(levels) <= MOST_LEVELS:
            raise ValueError(f"a scale has 2 to {MOST_LEVELS} levels, and this has {len(levels)}")
        if len({type(level) for level in levels}) > 1:
            raise ValueError(f"levels are all numbers or all names, and these are mixed: {listed(levels)}")
        return levels

    @field_validator("when")
    @classmethod
    def _can_hold(cls, when: Any) -> Any:
        if isinstance(when, str) and re.search(r"[=<>]", when):
            raise ValueError("`when` takes no expression. Write a field's name, or `{field: value}`")
        if isinstance(when, dict) and (not when or () in when.values()):
            raise ValueError("`when` needs a field and at least one value, as in `{topic: billing}`")
        return when

    @model_validator(mode="before")
    @classmethod
    def _read_floor(cls, written: Any) -> Any:
        if not isinstance(written, dict) or (floor := written.get("floor")) is None:
            return written
        levelled = written.get("levels") is not None
        try:
            return {**written, "floor": as_level(floor) if levelled else float(as_number(floor))}
        except (ValueError, TypeError):
            wanted = "one of the levels" if levelled else "a number from 0 to 1"
            raise Mistake(f"the floor must be {wanted}, not `{floor}`", "floor") from None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self._check_kind()
        if self.levels is not None:
            self._check_levels(list(self.levels))
        elif self.floor is not None and not 0 <= float(self.floor) <= 1:
            raise Mistake(f"the floor must be from 0 to 1, not {self.floor}", "floor")
        if self.claims == "output":
            raise Mistake("`claims` names what must support the output, such as `context`", "claims")
        if self.uses is not None and not 0 < len(self.uses) == len(set(self.uses)):
            raise Mistake("`uses` must name at least one field, and each only once", "uses")
        if self.aggregate != "mean" and self.each is None:
            raise Mistake("`aggregate` needs `each: steps`", "aggregate")
        if self.accept and {"tpr", "tnr"} & self.accept.minimums().keys():
            raise Mistake("`tpr` and `tnr` concern the verdict. Move them to the rubric's `accept`", "accept")
        return self

    def _check_kind(self) -> None:
        given = [key for key in KIND_KEYS if getattr(self, key) is not None]
        if not given:
            others = listed(f"`{key}`" for key in KIND_KEYS if key != "levels")
            raise Mistake(
                f"criterion `{self.name}` needs `levels` with anchors, or else one of {others} and `from`"
            )
        if len(given) > 1:
            raise Mistake(f"`{given[0]}` and `{given[1]}` cannot be in one criterion. Split it", given[1])
        for field, kinds in _KINDS_OF_KEY.items():
            declared = type(self).model_fields[field]
            if self.kind not in kinds and getattr(self, field) != declared.default:
                key = declared.alias or field
                raise Mistake(f"`{key}` does nothing in a criterion with `{given[0]}`. Remove it", key)

    def _check_levels(self, levels: list[Level]) -> None:
        if self.question is None:
            raise Mistake(f"criterion `{self.name}` needs a `question` for the judge")
        order = _natural_order(levels)
        if order is None and self.best is None:
            raise Mistake(
                f"named levels need `best` to say which end is better: {levels[0]} or {levels[-1]}", "levels"
            )
        ends = (order or levels)[0], (order or levels)[-1]
        if self.best is not None and self.best not in ends:
            raise Mistake(
                f"`best` must be an end of the scale, {ends[0]} or {ends[1]}, not `{self.best}`", "best"
            )
        if self.floor is not None:
            _check_level(self.floor, levels, "floor")
        fields = self.uses or _EXAMPLE_FIELDS
        for index, example in enumerate(self.examples):
            _check_level(example.score, levels, "examples", index, "score")
            if not example.shown:
                raise Mistake("an example needs text to show, such as `output`", "examples", index)
            if unseen := [key for key in example.shown if key not in fields]:
                raise Mistake(
                    f"`{unseen[0]}` is not a field that this criterion uses ({listed(fields)})."
                    + did_you_mean(unseen[0], [*fields, "reason"]),
                    *("examples", index, unseen[0]),
                )


def _natural_order(levels: list[Level]) -> list[Level] | None:
    """Worst to best, for the scales that have a usual direction."""
    if all(isinstance(level, int) for level in levels):
        return sorted(levels)
    return next((list(pair) for pair in WORD_PAIRS if set(pair) == set(levels)), None)


def _check_level(level: object, levels: list[Level], *at: str | int) -> None:
    if level not in levels:
        hint = did_you_mean(str(level), map(str, levels))
        raise Mistake(f"`{level}` is not one of the levels ({listed(levels)}).{hint}", *at)
