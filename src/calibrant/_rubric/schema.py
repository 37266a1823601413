"""The rubric as a whole, and its mistakes as messages with file, line, cause and fix."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, Field, PrivateAttr, ValidationError, model_validator
from pydantic_core import ErrorDetails

from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._files import StrPath
from calibrant._rubric import blocks
from calibrant._rubric.blocks import JudgeBlock, Mistake, PassBlock, RubricAccept, RubricBlock, Text, Texts
from calibrant._rubric.criterion import Criterion
from calibrant._rubric.loading import Origin, find_rubric, read_yaml, with_references
from calibrant._scale import Scale

__all__ = ["Criterion", "Rubric"]

MOST_CRITERIA = 200


class Rubric(RubricBlock):
    """Criteria with anchored levels, and the rule that turns their scores into a pass or a fail."""

    name: Text
    description: str | None = None
    criteria: tuple[Criterion, ...]
    judge: JudgeBlock | None = None
    prompt: Text | None = Field(None, description="Your own Jinja template: its text, or a file's path.")
    passing: PassBlock = Field(PassBlock(), alias="pass")
    accept: RubricAccept | None = None
    tuned_on: Texts = Field((), description="The ids of items that shaped it, and so are no test of it.")

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @classmethod
    def load(cls, source: "RubricSource") -> "Rubric":
        """Read a YAML file, a built-in rubric by its name, or a mapping with the keys of the YAML form."""
        if isinstance(source, Rubric):
            return source
        if isinstance(source, Mapping):
            return validated(source, Origin())
        return validated(*read_yaml(find_rubric(source)))

    @property
    def threshold(self) -> float:
        return self.passing.threshold

    @property
    def scales(self) -> dict[str, Scale]:
        return {criterion.name: criterion.scale for criterion in self.criteria}

    @property
    def unordered(self) -> list[str]:
        """The names of the criteria with classes, which whatever needs an order leaves out."""
        return [name for name, scale in self.scales.items() if not scale.ordered]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        # The name becomes the acceptance record's file name.
        if not self.name.isprintable() or not re.fullmatch(r'(?!\.)[^/\\:*?"<>|]{1,64}', self.name):
            raise Mistake("the name must be a file name of up to 64 characters, such as `billing`", "name")
        if not 0 < len(self.criteria) <= MOST_CRITERIA:
            raise Mistake(f"a rubric has 1 to {MOST_CRITERIA} criteria, not {len(self.criteria)}", "criteria")
        names = [criterion.name.casefold() for criterion in self.criteria]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise Mistake(f"two criteria are named `{name}`. Rename one", "criteria", index, "name")
        return self


RubricSource = Rubric | StrPath | Mapping[str, Any]


def validated(data: Any, origin: Origin) -> Rubric:
    """The rubric that a file's data describes."""
    data, origin = with_references(data, origin)
    try:
        rubric = Rubric.model_validate(data)
    except ValidationError as invalid:
        raise CalibrantError(_explain(invalid, origin)) from None
    rubric._origin = origin
    return rubric


def needs_judge(rubric: Rubric) -> bool:
    return any(criterion.judged for criterion in rubric.criteria)


def origin(rubric: Rubric) -> Origin:
    return rubric._origin


def locate(rubric: Rubric, criterion: Criterion, *keys: object) -> str:
    """The file and line of a criterion, or of one of its keys."""
    return origin(rubric).where("criteria", rubric.criteria.index(criterion), *keys)


def rubric_data(rubric: Rubric) -> dict[str, Any]:
    """The rubric as plain data that `Rubric.load` reads back."""
    return rubric.model_dump(mode="json", by_alias=True, exclude_defaults=True)


# pydantic's findings, in a user's words.


_MOST_MISTAKES = 10
_BLOCKS: dict[str, type[BaseModel]] = {
    "criteria": Criterion,
    "judge": JudgeBlock,
    "price": blocks.Price,
    "pass": PassBlock,
    "accept": blocks.Accept,
}
_EXPECTED = {  # by the first word of pydantic's type of error
    "dict": "keys with values",
    "tuple": "a list, each entry starting with `- `",
    "string": "some text (in double quotes, if it holds a colon or starts with a bracket)",
    "float": "a number such as 0.7",
    "bool": "true or false",
}
_ADVICE: dict[object, str] = {
    Criterion: " A level goes under `levels`, and a metric's options go under `with`.",
    JudgeBlock: " A parameter goes under `params`. Keys and endpoints come from flags or the environment.",
}
_OTHER_WORDS = {  # what other tools call a criterion's keys
    "question": ("description", "prompt", "instruction", "instructions", "criterion"),
    "levels": ("scale", "anchors", "scores", "rubric", "choices"),
    "classes": ("categories", "labels"),
    "floor": ("threshold", "min", "minimum", "min_score"),
    "uses": ("fields", "inputs", "evaluation_params"),
}


def _explain(invalid: ValidationError, origin: Origin) -> str:
    errors = invalid.errors()
    # A misspelt key also shows as a missing one, and the misspelling is the news.
    unknown_in = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
    messages: dict[str, str] = {}
    for error in errors:
        if error["type"] == "missing" and error["loc"][:-1] in unknown_in:
            continue
        cause = error.get("ctx", {}).get("error")
        where = origin.where(*error["loc"], *(cause.at if isinstance(cause, Mistake) else ()))
        text = str(cause) if isinstance(cause, ValueError) else _describe(error)
        messages.setdefault(where, f"{where}: {text}" if text.endswith((".", "?")) else f"{where}: {text}.")
    return "\n".join(list(messages.values())[:_MOST_MISTAKES])


def _describe(error: ErrorDetails) -> str:
    keys = [part for part in error["loc"] if isinstance(part, str)] or ["the rubric"]
    key, kind = keys[-1], error["type"].partition("_")[0]
    if kind == "extra":
        return _unknown_key(key, _BLOCKS[keys[-2]] if len(keys) > 1 else Rubric)
    if kind == "missing":
        return f"`{key}` is missing. Add it"
    found = "nothing" if error["input"] is None else f"`{excerpt(error['input'], 50)}`"
    if "when" in keys:
        return f"`when` is a field's name, or `{{field: value}}`; found {found}"
    if kind == "model" and key in _BLOCKS:
        return f"`{key}` takes keys with values ({listed(_keys(_BLOCKS[key]), 8)}); found {found}"
    if kind in _EXPECTED:
        return f"`{key}` takes {_EXPECTED[kind]}; found {found}"
    if error.get("ctx") == {"le": 1}:
        return f"`{key}` runs from 0 to 1, so write 70% as 0.7; found {found}"
    return f"`{key}` {error['msg'].removeprefix('Input ')}; found {found}"


def _unknown_key(key: str, block: type[BaseModel]) -> str:
    unknown = f"unknown key `{excerpt(key, 40)}`."
    for meant, other_words in _OTHER_WORDS.items():
        if block is Criterion and key in other_words:
            return f"{unknown} Did you mean `{meant}`?"
    homes = [f"under `{name}`" for name, other in _BLOCKS.items() if key in _keys(other) and other != block]
    if key in _keys(Rubric):
        homes.append("at the top level")
    if not homes and (hint := did_you_mean(key, _keys(block))):
        return unknown + hint
    advice = f" There is such a key {homes[0]}." if homes else _ADVICE.get(block, "")
    return f"{unknown} The keys here are {listed(_keys(block), 30)}.{advice}"


def _keys(block: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in block.model_fields.items()]
