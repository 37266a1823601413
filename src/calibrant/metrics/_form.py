"""Metrics for the form of a text: a pattern, its length, and JSON with or without a schema."""

import json
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NoReturn

import regex
from pydantic import Field

from calibrant._data.decoding import read_text
from calibrant._data.item import Item
from calibrant._digest import digest
from calibrant._errors import CalibrantError, excerpt
from calibrant.metrics._fields import UNSPACED, UnmeasurableError, text_of, unfenced
from calibrant.metrics._metric import BuiltIn, Measurement, OptionText

SECONDS = 1.0
MOST_CHARACTERS = 20_000
MOST_UNROLLED = 200_000

_COUNTED_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")
_PIECE = regex.compile(r"(?s)\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]\\])*+\]|\{\s*(\d+)\s*(?:,[\s\d]*)?\}|\S")


def _unrolled_size(pattern: str) -> int:
    """About how long the pattern is with its counted repeats written out, as the compiler writes them."""
    sizes = [0]  # of the pattern, and of each group that is still open
    last = 0  # the size of what a repeat here would apply to
    for piece in _PIECE.finditer(pattern):
        if piece[1]:
            times = max(1, int(piece[1][:12]))
            sizes[-1] += last * (times - 1)
            last *= times
        elif piece[0] == "(":
            sizes.append(0)
        else:
            last = 1
            if piece[0] == ")" and len(sizes) > 1:
                last += sizes.pop()
            sizes[-1] += last
    return sum(sizes)


@lru_cache(maxsize=256)
def _compiled(pattern: str, flags: int = 0) -> Any:
    if len(pattern) > MOST_CHARACTERS or _unrolled_size(pattern) > MOST_UNROLLED:
        raise CalibrantError(
            f"The pattern `{excerpt(pattern)}` is too large: the limit is {MOST_CHARACTERS:,} characters, "
            f"and {MOST_UNROLLED:,} with its counted repeats written out. Use `+` or `*` for long repeats."
        )
    try:
        return regex.compile(pattern, flags)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise CalibrantError(f"`{excerpt(pattern)}` is not a valid regular expression: {error}.") from None


def _find(pattern: str, text: str, *, flags: int = 0, full: bool = False) -> str | None:
    """The first match, or None. Running out of time is an error, since the text may yet have matched."""
    expression = _compiled(pattern, flags)
    matcher = expression.fullmatch if full else expression.search
    try:
        match = matcher(text, timeout=SECONDS)
    except TimeoutError:
        raise UnmeasurableError(
            f"the pattern `{excerpt(pattern)}` ran past its limit of {SECONDS:g} s; "
            "look for nested or overlapping repeats in it"
        ) from None
    return None if match is None else str(match[0])


class Regex(BuiltIn, name="regex"):
    """The output matches a regular expression."""

    positional = ("output", "pattern")

    pattern: OptionText
    full: bool = False
    ignore_case: bool = False
    absent: bool = False

    def prepare(self, folder: Path) -> None:
        _compiled(self.pattern)

    def run(self, item: Item) -> Measurement:
        flags = regex.IGNORECASE if self.ignore_case else 0
        match = _find(self.pattern, text_of(item, self.field), flags=flags, full=self.full)
        if match is None:
            return Measurement(float(self.absent), "no match")
        return Measurement(float(not self.absent), f"matched {excerpt(match)!r}")


def _count(text: str, unit: str) -> int:
    """Words are what stands between spaces and holds a letter or digit. Blank lines are not lines."""
    if unit == "characters":
        return len(unicodedata.normalize("NFC", text))
    if unit == "lines":
        return sum(bool(line.strip()) for line in text.splitlines())
    return sum(any(map(str.isalnum, word)) for word in _COUNTED_WORD.findall(text))


class Length(BuiltIn, name="length"):
    """The output's length in words, characters or lines is within limits."""

    min: int | None = Field(None, ge=0)
    max: int | None = Field(None, ge=0)
    unit: Literal["words", "characters", "lines"] = "words"

    def prepare(self, folder: Path) -> None:
        if self.min is None and self.max is None:
            raise CalibrantError("`length` needs `min`, `max` or both, such as `with: {max: 120}`.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise CalibrantError(f"`length`: `min` ({self.min}) is above `max` ({self.max}). Swap them.")

    def run(self, item: Item) -> Measurement:
        length = _count(text_of(item, self.field), self.unit)
        within = length >= (self.min or 0) and (self.max is None or length <= self.max)
        return Measurement(float(within), f"{self.unit}: {length:,}")


# JSON


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


class JsonValid(BuiltIn, name="json_valid"):
    """The output is one JSON value and nothing else."""

    fenced: bool = False

    def run(self, item: Item) -> Measurement:
        text = text_of(item, self.field)
        if self.fenced:
            text = unfenced(text)
        try:
            value = json.loads(text, parse_constant=_refuse)
        except ValueError as error:
            if not self.fenced and unfenced(text) != text:
                return Measurement(0.0, "in a code block, which `fenced: true` allows")
            return Measurement(0.0, f"not JSON: {error}")
        except RecursionError:
            raise UnmeasurableError("the JSON is nested too deeply to read") from None
        return self.inspect(value)

    def inspect(self, value: object) -> Measurement:
        return Measurement(1.0)


class JsonSchema(JsonValid, name="json_schema"):
    """The output is JSON that fits a JSON Schema."""

    positional = ("output", "schema")

    given: Mapping[Any, Any] | Path = Field(alias="schema")  # the schema, or the path of its file

    _text: str = ""

    def prepare(self, folder: Path) -> None:
        schema = self.given
        if isinstance(schema, Path):
            try:
                schema = json.loads(read_text(folder / schema))
            except ValueError as error:
                raise CalibrantError(f"The schema {schema} is not JSON: {error}.") from None
        self._text = json.dumps(schema, default=str)
        _validator(self._text)

    @property
    def variant(self) -> str:
        return f"schema {digest(json.loads(self._text), 12)}" if isinstance(self.given, Path) else ""

    def inspect(self, value: object) -> Measurement:
        from jsonschema.exceptions import best_match

        error = best_match(_validator(self._text).iter_errors(value))
        if error is None:
            return Measurement(1.0)
        return Measurement(0.0, f"{error.json_path}: {excerpt(error.message, 200)}")


@lru_cache(maxsize=32)
def _validator(text: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = json.loads(text)
    if not isinstance(schema, dict):
        raise CalibrantError(f"A JSON Schema is an object, not {excerpt(text)}.")
    draft = validators.validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        problem = excerpt(error.message, 200)
        raise CalibrantError(f"The schema is not valid at {error.json_path}: {problem}.") from None
    if schema and schema.keys().isdisjoint(draft.VALIDATORS):
        raise CalibrantError(
            f"The schema has no JSON Schema keyword at its top, so anything would fit it: {excerpt(text)}. "
            "Give the schema itself, which starts with `type` or `properties`."
        )
    _check_parts(schema, draft)
    timed = {"pattern": _pattern, "patternProperties": _by_pattern, "additionalProperties": _additional}
    # An empty registry, since the default one fetches a `$ref` from the network.
    return validators.extend(draft, timed)(schema, registry=Registry())


def _check_parts(schema: dict[str, Any], draft: Any) -> None:
    """Compile each pattern and follow each `$ref` now, so that neither fails on the first row to reach it."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    specification = specification_with(draft.ID_OF(draft.META_SCHEMA))
    root = specification.create_resource(schema)
    pending = [(root, Registry().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        part = resource.contents
        if not isinstance(part, dict):
            continue
        # jsonschema goes back to its own validator, with no time limit, wherever it meets this key.
        part.pop("$schema", None)
        for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
            _compiled(pattern)
        try:
            resolver.lookup(part.get("$ref", "#"))
        except Unresolvable:
            raise CalibrantError(
                f"The schema's `$ref: {excerpt(part['$ref'])}` points to nothing inside it. "
                "Other files and URLs are not read: copy that part under `$defs`."
            ) from None
        for inner in resource.subresources():
            pending.append((inner, resolver.in_subresource(inner)))


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    if isinstance(value, str) and _find(pattern, value) is None:
        yield ValidationError(f"{excerpt(value)!r} does not match {pattern!r}")


def _by_pattern(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
    for key in value if isinstance(value, dict) else ():
        for pattern, inner in patterns.items():
            if _find(pattern, key) is not None:
                yield from validator.descend(value[key], inner, path=key, schema_path=pattern)


def _additional(validator: Any, inner: Any, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for key in value if isinstance(value, dict) else ():
        if key in named or any(_find(pattern, key) is not None for pattern in patterns):
            continue
        if inner is False:
            yield ValidationError(f"{key!r} is not an allowed property")
        else:
            yield from validator.descend(value[key], inner, path=key)
