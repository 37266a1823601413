"""pydantic's findings on a rubric, as messages with file, line, cause and fix."""

import re

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from calibrant._errors import did_you_mean, excerpt, listed
from calibrant._rubric.blocks import RUBRIC_PARAMS, Accept, JudgeBlock, Mistake, PassBlock, Price
from calibrant._rubric.criterion import Criterion, Example
from calibrant._rubric.loading import Origin

_MOST_MISTAKES = 10
_BLOCKS: dict[str, type[BaseModel]] = {
    "criteria": Criterion,
    "examples": Example,
    "judge": JudgeBlock,
    "price": Price,
    "pass": PassBlock,
    "accept": Accept,
}
_EXPECTED = {
    "model_type": "keys with values",
    "dict_type": "keys with values",
    "tuple_type": "a list, each entry starting with `- `",
    "string_type": "text (in double quotes, if it holds a colon or starts with a bracket)",
    "string_too_short": "some text",
    "float_parsing": "a number such as 0.7",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}
_SAMPLES = {
    "judge": "judge: {model: openai/MODEL}",
    "price": "price: {input: 1.25, output: 10}",
    "pass": "pass: {threshold: 0.7}",
    "accept": "accept: {spearman: 0.4}",
    "with": "with: {against: context}",
    "params": "params: {temperature: 0}",
}
# What other tools, and people, call a criterion's keys.
_OTHER_WORDS = {
    "question": ("description", "prompt", "instruction", "instructions", "criterion"),
    "levels": ("scale", "anchors", "scores", "rubric", "choices"),
    "classes": ("categories", "labels"),
    "expect": ("expected",),
    "evaluation_steps": ("steps",),
    "floor": ("min", "minimum", "min_score"),
    "uses": ("fields", "inputs", "evaluation_params"),
}
_KEY_OR_ENDPOINT = re.compile(r"(api.?)?(key|token)|api.?base|base.?url|url|endpoint", re.IGNORECASE)


def explain(invalid: ValidationError, origin: Origin, top: type[BaseModel]) -> str:
    """`top` is the model of the whole rubric."""
    errors = invalid.errors()
    # A misspelt key also shows as a missing one, and the misspelling is the news.
    unknown_in = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
    messages: dict[str, str] = {}
    for error in errors:
        if error["type"] == "missing" and error["loc"][:-1] in unknown_in:
            continue
        cause = error.get("ctx", {}).get("error")
        where = origin.where(*error["loc"], *(cause.at if isinstance(cause, Mistake) else ()))
        text = str(cause) if isinstance(cause, ValueError) else _describe(error, top)
        if not text.endswith((".", "?")):
            text += "."
        messages.setdefault(where, f"{where}: {text}")
    return "\n".join(list(messages.values())[:_MOST_MISTAKES])


def _describe(error: ErrorDetails, top: type[BaseModel]) -> str:
    keys = [part for part in error["loc"] if isinstance(part, str)] or ["the rubric"]
    key, kind = keys[-1], error["type"]
    if kind == "extra_forbidden":
        return _unknown_key(key, _BLOCKS.get(keys[-2], top) if len(keys) > 1 else top, top)
    if kind == "missing":
        return f"`{key}` is missing. Add it"
    found = "nothing" if error["input"] is None else f"`{excerpt(error['input'], 50)}`"
    if "when" in keys:
        return f"`when` is a field's name, or `{{field: value}}`; found {found}"
    if key == "criteria" and kind == "model_type":
        return f"a criterion has keys such as `name`, `question` and `levels`, or `from`; found {found}"
    if key in _SAMPLES and kind in ("model_type", "dict_type"):
        return f"`{key}` takes keys with values, as in `{_SAMPLES[key]}`; found {found}"
    if kind in _EXPECTED:
        return f"`{key}` takes {_EXPECTED[kind]}; found {found}"
    if kind == "less_than_equal" and error["ctx"]["le"] == 1:
        return f"`{key}` runs from 0 to 1, so write 70% as 0.7; found {found}"
    return f"`{key}` {error['msg'].removeprefix('Input ').removeprefix('String ')}; found {found}"


def _unknown_key(key: str, block: type[BaseModel], top: type[BaseModel]) -> str:
    unknown = f"unknown key `{excerpt(key, 40)}`"
    if _KEY_OR_ENDPOINT.fullmatch(key):
        return f"a rubric cannot set `{key}`. Keys and endpoints come from flags or the environment"
    if block is Criterion:
        for meant, other_words in _OTHER_WORDS.items():
            if key in other_words:
                return f"{unknown} in a criterion. Did you mean `{meant}`?"
        if re.fullmatch(r"-?\d+|yes|no|fail", key):
            return f"{unknown}. Indent a level further than the `levels` above it"
        if key == "threshold":
            return f"{unknown} in a criterion. Give it a `floor`, or put the threshold under `pass`"
    if block is JudgeBlock and key in RUBRIC_PARAMS:
        return f"{unknown} here. It belongs under `params`"
    if block is not top and key in _keys(top):
        return f"`{key}` belongs at the top level. Remove its indentation"
    for name, other_block in _BLOCKS.items():
        if other_block is not block and key in _keys(other_block):
            return f"{unknown} here. It belongs under `{name}`"
    known = _keys(block)
    advice = ""
    if block is Criterion:
        known.append("from")
        advice = ". A metric's options go under `with`"
    if hint := did_you_mean(key, known):
        return f"{unknown}.{hint}"
    return f"{unknown}. The keys here are {listed(known, 30)}{advice}"


def _keys(block: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in block.model_fields.items()]
