"""A criterion: one question with anchored levels or classes, or a metric, a claim check or a checklist."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from calibrant._data.conversation import NotAConversation
from calibrant._data.fields import restore_item
from calibrant._errors import did_you_mean, listed
from calibrant._rubric.blocks import Accept
from calibrant._rubric.classes import CLASS_STATISTICS, check_class, read_classes, read_good
from calibrant._rubric.levels import check_level, natural_order, read_floor, read_levels
from calibrant._rubric.values import Amount, Mistake, Names, RubricBlock, Text, Texts, WrittenLevel
from calibrant._scale import Classes, Level, Scale, Share

Condition = str | int | float | bool

# The key that gives a criterion its kind -> that kind, as `_scoring.kinds` registers it.
KIND_KEYS = {
    "levels": "levels",
    "classes": "classes",
    "metric": "metric",
    "python": "metric",
    "claims": "claims",
    "checklist": "checklist",
}
# The keys that only some kinds take.
_KINDS_OF_KEY: dict[str, tuple[str, ...]] = {
    "best": ("levels",),
    "good": ("classes",),
    "expect": ("classes",),
    "optional": ("levels", "classes"),
    "examples": ("levels", "classes"),
    "wordings": ("levels", "classes"),
    "evidence": ("levels", "classes"),
    "evaluation_steps": ("levels", "classes"),
    "uses": ("levels", "classes", "checklist"),
    "options": ("metric",),
}
# Keys that are also names a level may have, as in `good: Fine.`
_ALSO_LEVELS = {"good", "expect", "classes", "wordings"}
_LABEL_COLUMNS = ("id", "rater", "verdict", "group")
_EXAMPLE_FIELDS = ("input", "messages", "context", "reference", "output")


class NamedFunction(str):
    """A function that was given as an object. It is stored, hashed and pickled as its name alone."""

    function: Callable[..., Any]

    def __new__(cls, function: Callable[..., Any]) -> Self:
        named = function.func if isinstance(function, partial) else function
        self = super().__new__(cls, f"<function {getattr(named, '__name__', type(named).__name__)}>")
        self.function = function
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)

    def __deepcopy__(self, memo: object) -> Self:
        return self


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
    classes: dict[str, Text] | None = Field(None, description="Unordered classes, each with its description.")
    good: tuple[str, ...] | None = Field(None, description="The classes that have value 1. Others have 0.")
    expect: Text | None = Field(None, description="The column that holds each item's own right class.")
    optional: bool = Field(False, description='The judge may answer "n/a".')
    when: Text | dict[str, Condition | tuple[Condition, ...]] | None = Field(
        None, description="A field that must be present, or fields with the values that they must have."
    )
    on_na: Literal["skip", "fail"] = Field("skip", description="Whether n/a is skipped or fails the item.")
    evaluation_steps: Texts = ()
    examples: tuple[Example, ...] = ()
    wordings: Texts = Field((), description="Written by `improve`: hashes of anchors that share labels.")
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
        return KIND_KEYS[self._kind_keys()[0]]

    def _kind_keys(self) -> list[str]:
        return [key for key in KIND_KEYS if getattr(self, key) is not None]

    @property
    def judged(self) -> bool:
        """Whether a judge scores it. A metric is computed, and so is the same for every judge."""
        return self.kind != "metric"

    @property
    def named_fields(self) -> tuple[str, ...]:
        """The fields of an item that its keys name for showing."""
        names = list(self.uses or ())
        if self.claims:
            names.append(self.claims)
        if self.checklist:
            names.append(self.checklist)
        return tuple(names)

    @property
    def function(self) -> Callable[..., Any] | None:
        """The user's own check, where `python` was given as a function and not by its name."""
        return self.python.function if isinstance(self.python, NamedFunction) else None

    @property
    def anchors(self) -> dict[Level, str]:
        """Each level's anchor, or each class's description."""
        return dict((self.levels or self.classes or {}).items())

    @cached_property
    def new_scale(self) -> Scale:
        """With `expect`, no class is good until `scale_for` is given an item."""
        if self.classes is not None:
            return Classes(tuple(self.classes), frozenset(self.good or ()), optional=self.optional)
        if self.levels is None:
            return Share()
        order = natural_order(list(self.levels)) or list(self.levels)
        if self.best == order[0]:
            order.reverse()
        return Scale(tuple(order), optional=self.optional)

    # BRIDGE: these four go, and `new_scale` is then named `scale`.
    @cached_property
    def scale(self) -> Scale | None:
        return self.new_scale if self.new_scale.ordinal else None

    @cached_property
    def class_set(self) -> Classes | None:
        return self.new_scale if isinstance(self.new_scale, Classes) else None

    @property
    def choices(self) -> Scale | None:
        return self.new_scale if self.new_scale.levels else None

    @property
    def ends(self) -> tuple[float, float]:
        return self.new_scale.ends

    # END OF BRIDGE

    @property
    def may_abstain(self) -> bool:
        """Whether n/a is an answer to it."""
        return self.new_scale.optional

    @property
    def can_fail_alone(self) -> bool:
        """Whether some outcome of this criterion fails an item, whatever the overall."""
        if self.floor is not None and self.new_scale.height(self.floor) > 0:
            return True
        return self.on_na == "fail" and self.may_abstain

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
        return read_levels(written, criterion_keys=cls.model_fields.keys() - _ALSO_LEVELS)

    @field_validator("classes", mode="before")
    @classmethod
    def _described_classes(cls, written: Any) -> Any:
        if written is None:
            return None
        return read_classes(written, criterion_keys=cls.model_fields)

    @field_validator("good", mode="before")
    @classmethod
    def _class_names(cls, written: Any) -> Any:
        if written is None:
            return None
        return read_good(written)

    @field_validator("python", mode="wrap")
    @classmethod
    def _name_or_function(cls, written: Any, as_text: Callable[[Any], Any]) -> Any:
        return NamedFunction(written) if callable(written) else as_text(written)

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
        if not isinstance(written, dict) or written.get("floor") is None:
            return written
        floor = read_floor(
            written["floor"],
            has_levels=written.get("levels") is not None,
            has_classes=written.get("classes") is not None,
        )
        return {**written, "floor": floor}

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self._check_kind()
        if self.levels is not None:
            self._check_levels(list(self.levels))
        elif self.floor is not None and not 0 <= float(self.floor) <= 1:
            raise Mistake(f"the floor must be from 0 to 1, not {self.floor}", "floor")
        if self.classes is not None:
            self._check_classes(self.classes)
        if self.anchors:
            self._check_question()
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
        given = self._kind_keys()
        if not given:
            others = listed(f"`{key}`" for key in KIND_KEYS if key != "levels")
            raise Mistake(
                f"criterion `{self.name}` needs `levels` with anchors, or else one of {others} and `from`"
            )
        if len(given) > 1:
            raise Mistake(f"`{given[0]}` and `{given[1]}` cannot be in one criterion. Split it", given[1])
        if self.classes is not None and self.best is not None:
            raise Mistake("classes have no order, and so no `best`. List those that pass in `good`", "best")
        for field, kinds in _KINDS_OF_KEY.items():
            declared = type(self).model_fields[field]
            if self.kind not in kinds and getattr(self, field) != declared.default:
                key = declared.alias or field
                raise Mistake(f"`{key}` does nothing in a criterion with `{given[0]}`. Remove it", key)

    def _check_levels(self, levels: list[Level]) -> None:
        order = natural_order(levels)
        if order is None and self.best is None:
            raise Mistake(
                f"named levels need `best` to say which end is better: {levels[0]} or {levels[-1]}. If they "
                "are categories with no order, write them as `classes`",
                "levels",
            )
        order = order or levels
        first, last = order[0], order[-1]
        if self.best is not None and self.best not in (first, last):
            raise Mistake(f"`best` must be an end of the scale, {first} or {last}, not `{self.best}`", "best")
        if self.floor is not None:
            check_level(self.floor, levels, "floor")
        for index, example in enumerate(self.examples):
            check_level(example.score, levels, "examples", index, "score")

    def _check_classes(self, classes: dict[str, str]) -> None:
        if self.good is None and self.expect is None:
            raise Mistake(
                "classes need `good`, a list of those that pass, or `expect`, the column that holds each "
                "item's own right class",
                "classes",
            )
        if self.good is not None and self.expect is not None:
            raise Mistake("`good` and `expect` each say which class passes. Keep one", "expect")
        for name in self.good or ():
            check_class(name, classes, "good")
        if self.expect in (self.uses or ()):
            raise Mistake(f"`{self.expect}` holds the right answers. Remove it from `uses`", "uses")
        for index, example in enumerate(self.examples):
            check_class(str(example.score), classes, "examples", index, "score")
        for statistic in self.accept.minimums() if self.accept else ():
            if statistic not in (*CLASS_STATISTICS, "tpr", "tnr"):
                raise Mistake(
                    f"`{statistic}` assumes an order, and classes have none. Ask for `kappa` or `exact`",
                    "accept",
                    statistic,
                )

    def _check_question(self) -> None:
        if self.question is None:
            raise Mistake(f"criterion `{self.name}` needs a `question` for the judge")
        fields = self.uses or _EXAMPLE_FIELDS
        for index, example in enumerate(self.examples):
            if not example.shown:
                raise Mistake("an example needs text to show, such as `output`", "examples", index)
            for key in example.shown:
                if key not in fields:
                    hint = did_you_mean(key, [*fields, "reason"])
                    message = f"`{key}` is not a field that this criterion uses ({listed(fields)}).{hint}"
                    raise Mistake(message, "examples", index, key)
