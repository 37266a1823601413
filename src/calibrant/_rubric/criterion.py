"""A criterion: one question with anchored levels or classes, or a metric, a claim check or a checklist."""

import re
from collections.abc import Callable, Collection
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from calibrant._data.conversation import NotAConversation
from calibrant._data.fields import restore_item
from calibrant._data.item import TEXT_FIELDS
from calibrant._errors import did_you_mean, listed
from calibrant._rubric import blocks
from calibrant._rubric.blocks import Accept, Amount, Mistake, Names, RubricBlock, Text, Texts, WrittenLevel
from calibrant._scale import Classes, Level, Scale, Share

Condition = str | int | float | bool

MOST_LEVELS = 101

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
_ANCHORED_KEYS = ("optional", "examples", "wordings", "evidence", "evaluation_steps", "uses")
_KEYS_OF_KIND = {
    "levels": ("best", *_ANCHORED_KEYS),
    "classes": ("good", "expect", *_ANCHORED_KEYS),
    "checklist": ("uses",),
    "metric": ("options",),
}
# Keys that are also names a level may have, as in `good: Fine.`
_ALSO_LEVELS = {"good", "expect", "classes", "wordings"}
# What a level or class is called, what its text is called, and an example.
_WORDS = {
    "levels": ("level", "anchor", "`1: It is wrong`, or run `calibrant draft`"),
    "classes": ("class", "description", "`refuse: It declines to answer`"),
}
_LABEL_COLUMNS = ("id", "rater", "verdict", "group")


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
    wordings: Texts = Field((), description="Hashes of earlier anchors whose labels still hold.")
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
        """The fields of an item that its keys name for showing."""
        return tuple(name for name in (*(self.uses or ()), self.claims, self.checklist) if name)

    @property
    def function(self) -> Callable[..., Any] | None:
        """The user's own check, where `python` was given as a function and not by its name."""
        return self.python.function if isinstance(self.python, NamedFunction) else None

    @property
    def anchors(self) -> dict[Level, str]:
        """Each level's anchor, or each class's description."""
        return dict((self.levels or self.classes or {}).items())

    @cached_property
    def scale(self) -> Scale:
        """With `expect`, no class is good until `scale_for` is given an item."""
        if self.classes is not None:
            return Classes(tuple(self.classes), frozenset(self.good or ()), optional=self.optional)
        if self.levels is None:
            return Share()
        order = _natural_order(list(self.levels)) or list(self.levels)
        if self.best == order[0]:
            order.reverse()
        return Scale(tuple(order), optional=self.optional)

    @property
    def may_abstain(self) -> bool:
        """Whether n/a is an answer to it."""
        return self.scale.optional

    @property
    def can_fail_alone(self) -> bool:
        """Whether some outcome of this criterion fails an item, whatever the overall."""
        if self.floor is not None and self.scale.height(self.floor) > 0:
            return True
        return self.on_na == "fail" and self.may_abstain

    @property
    def moves_verdict(self) -> bool:
        return self.weight > 0 or self.can_fail_alone

    @field_validator("name")
    @classmethod
    def _free_name(cls, name: str) -> str:
        if name.casefold() in _LABEL_COLUMNS:
            raise ValueError(f"`{name}` has a meaning of its own in a labels file. Choose another name")
        if not name.isprintable() or len(name) > 64:
            raise ValueError("a name is one line of up to 64 characters. Put longer text under `question`")
        return name

    @field_validator("levels", "classes", mode="before")
    @classmethod
    def _read_anchors(cls, written: Any, info: ValidationInfo) -> dict[Level, str] | None:
        if written is None:
            return None
        kind = str(info.field_name)
        noun, text_noun, example = _WORDS[kind]
        if not isinstance(written, dict):
            raise ValueError(f"write each {noun} with its {text_noun}, as in {example}")
        anchors: dict[Level, str] = {}
        for key, text in written.items():
            level, anchor = _name(key, kind, key), str(text).strip()
            is_own_key = key in cls.model_fields and not (kind == "levels" and key in _ALSO_LEVELS)
            if is_own_key and not (isinstance(text, str) and " " in text):
                raise Mistake(f"`{key}` is indented as if it were a {noun}. Line it up with `{kind}`", key)
            if text is None or not anchor:
                raise Mistake(f"{noun} {level} has no {text_noun}. Say what such an output is like", key)
            if not isinstance(text, str | int | float):
                raise Mistake(f"the {text_noun} of {noun} {level} is not text. Put it in quotes", key)
            if str(level).casefold() in ("n/a", "na"):
                raise Mistake(f"n/a is not a {noun}. Remove it and set `optional: true`", key)
            if any(str(other).casefold() == str(level).casefold() for other in anchors):
                raise Mistake(f"{noun} {level} is given twice", key)
            if anchor in anchors.values():
                raise Mistake(f"{level} has the same {text_noun} as another {noun}. Each needs its own", key)
            anchors[level] = anchor
        if not 2 <= len(anchors) <= MOST_LEVELS:
            raise ValueError(f"a criterion has 2 to {MOST_LEVELS} {kind}, and this has {len(anchors)}")
        if len({type(level) for level in anchors}) > 1:
            raise ValueError(f"levels are all numbers or all names, and these are mixed: {listed(anchors)}")
        if kind == "classes":  # by name, so that the file's order reaches no prompt and no hash
            return dict(sorted(anchors.items(), key=lambda entry: str(entry[0]).casefold()))
        return anchors

    @field_validator("good", mode="before")
    @classmethod
    def _read_good(cls, written: Any) -> list[Level] | None:
        """A list of classes, or one alone."""
        names = written if isinstance(written, list | tuple) else [written]
        if not names:
            raise ValueError("`good` names at least one class, as in `good: [comply]`")
        return None if written is None else sorted({_name(name, "classes") for name in names})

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
        floor, has_levels = written["floor"], written.get("levels") is not None
        try:
            number = blocks.as_level(floor) if has_levels else float(blocks.as_number(floor))
        except (ValueError, TypeError):
            wanted = "one of the levels" if has_levels else "a value from 0 to 1 (a good class has 1)"
            raise Mistake(f"the floor must be {wanted}, not `{floor}`", "floor") from None
        return {**written, "floor": number}

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self._check_kind()
        if self.levels is not None:
            self._check_levels(list(self.levels))
        elif self.floor is not None and not 0 <= float(self.floor) <= 1:
            raise Mistake(f"the floor must be from 0 to 1, not {self.floor}", "floor")
        if self.classes is not None:
            self._check_classes()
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
        given = [key for key in KIND_KEYS if getattr(self, key) is not None]
        if not given:
            others = listed(f"`{key}`" for key in KIND_KEYS if key != "levels")
            raise Mistake(f"`{self.name}` needs `levels` with anchors, or else one of {others} and `from`")
        if len(given) > 1:
            raise Mistake(f"`{given[0]}` and `{given[1]}` cannot be in one criterion. Split it", given[1])
        if self.classes is not None and self.best is not None:
            raise Mistake("classes have no order, and so no `best`. List those that pass in `good`", "best")
        for field in chain(*_KEYS_OF_KIND.values()):
            declared = type(self).model_fields[field]
            if field not in _KEYS_OF_KIND.get(self.kind, ()) and getattr(self, field) != declared.default:
                key = declared.alias or field
                raise Mistake(f"`{key}` does nothing in a criterion with `{given[0]}`. Remove it", key)

    def _check_levels(self, levels: list[Level]) -> None:
        order = _natural_order(levels)
        if order is None and self.best is None:
            ask = f"named levels need `best` to say which end is better: {levels[0]} or {levels[-1]}"
            raise Mistake(f"{ask}. If they are categories with no order, write them as `classes`", "levels")
        order = order or levels
        first, last = order[0], order[-1]
        if self.best is not None and self.best not in (first, last):
            raise Mistake(f"`best` must be an end of the scale, {first} or {last}, not `{self.best}`", "best")
        if self.floor is not None:
            _check_level(self.floor, levels, "levels", "floor")

    def _check_classes(self) -> None:
        if self.good is None and self.expect is None:
            expect = "`expect`, the column that holds each item's own right class"
            raise Mistake(f"classes need `good`, a list of those that pass, or {expect}", "classes")
        if self.good is not None and self.expect is not None:
            raise Mistake("`good` and `expect` each say which class passes. Keep one", "expect")
        for name in self.good or ():
            _check_level(name, self.anchors, "classes", "good")
        if self.expect in (self.uses or ()):
            raise Mistake(f"`{self.expect}` holds the right answers. Remove it from `uses`", "uses")
        for statistic in self.accept.minimums() if self.accept else ():
            if statistic not in (*Classes.statistics, "tpr", "tnr"):
                message = f"`{statistic}` assumes an order, and classes have none. Ask for `kappa` or `exact`"
                raise Mistake(message, "accept", statistic)

    def _check_question(self) -> None:
        if self.question is None:
            raise Mistake(f"criterion `{self.name}` needs a `question` for the judge")
        fields = self.uses or TEXT_FIELDS
        for index, example in enumerate(self.examples):
            _check_level(example.score, self.anchors, self.kind, "examples", index, "score")
            if not example.shown:
                raise Mistake("an example needs text to show, such as `output`", "examples", index)
            for key in example.shown:
                if key not in fields:
                    hint = did_you_mean(key, [*fields, "reason"])
                    message = f"`{key}` is not a field that this criterion uses ({listed(fields)}).{hint}"
                    raise Mistake(message, "examples", index, key)


def _name(written: object, kind: str, *at: str | int) -> Level:
    """A level or a class as it was written. For a class, a number is a name like any other."""
    try:
        level = blocks.as_level(written)
    except ValueError as error:
        why = str(error) if kind == "levels" else f"a class has a name, such as `refuse`; found `{written}`"
        raise Mistake(why, *at) from None
    return level if kind == "levels" else str(level)


def _natural_order(levels: list[Level]) -> list[Level] | None:
    """Worst to best, for the scales that have a usual direction."""
    if all(isinstance(level, int) for level in levels):
        return sorted(levels)
    for worst, best in blocks.WORD_PAIRS:
        for order in (levels, levels[::-1]):
            # `yes, no, partly` is not in order, and guessing at one would score `partly` as the worst.
            if order[-1] == best and worst not in order[1:]:
                return order
    return None


def _check_level(level: object, levels: Collection[Level], kind: str, *at: str | int) -> None:
    if str(level) not in map(str, levels):
        hint = did_you_mean(str(level), map(str, levels))
        if at == ("good",) and "," in str(level):
            hint = f" Write several in brackets: [{level}]."
        raise Mistake(f"`{level}` is not one of the {kind} ({listed(levels)}).{hint}", *at)
