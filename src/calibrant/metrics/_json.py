"""Whether an output is JSON, and whether it fits a JSON Schema."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from pydantic import Field

from calibrant._data.item import Item
from calibrant._digest import digest
from calibrant._errors import CalibrantError, excerpt
from calibrant.metrics._check import Check, Measurement, UnmeasurableError
from calibrant.metrics._fields import text_of
from calibrant.metrics._patterns import compiled, find
from calibrant.metrics._words import unfenced


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


class JsonValid(Check):
    name = "json_valid"
    description = "The output is one JSON value and nothing else."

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


class JsonSchema(JsonValid):
    name = "json_schema"
    description = "The output is JSON that fits a JSON Schema."

    source: Any = Field(alias="schema")  # the schema, or the path of its file

    _text: str = ""

    def prepare(self, folder: Path) -> None:
        if isinstance(self.source, Mapping):
            self._text = json.dumps(self.source, default=str)
        elif isinstance(self.source, str | Path):
            path = folder / self.source
            try:
                self._text = json.dumps(json.loads(path.read_bytes()))
            except OSError as error:
                raise CalibrantError(
                    f"Cannot read the schema {excerpt(path, 200)}: {error.strerror}."
                ) from None
            except ValueError as error:
                raise CalibrantError(f"The schema {path} is not JSON: {error}.") from None
        else:
            raise CalibrantError(
                "`json_schema`: `schema` must be a schema, or the path of a JSON file with one."
            )
        _validator(self._text)

    @property
    def variant(self) -> str:
        if isinstance(self.source, Mapping):
            return ""
        return f"schema {digest(json.loads(self._text), 12)}"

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
        raise CalibrantError(
            f"The schema is not valid at {error.json_path}: {excerpt(error.message, 200)}."
        ) from None
    if schema and schema.keys().isdisjoint(draft.VALIDATORS):
        raise CalibrantError(
            f"The schema has no JSON Schema keyword at its top, so anything would fit it: {excerpt(text)}. "
            "Give the schema itself, which starts with `type` or `properties`."
        )
    _check_parts(schema, draft)
    timed = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional,
    }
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
            compiled(pattern)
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

    if isinstance(value, str) and find(pattern, value) is None:
        yield ValidationError(f"{excerpt(value)!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
    if not isinstance(value, dict):
        return
    for key in value:
        for pattern, inner in patterns.items():
            if find(pattern, key) is not None:
                yield from validator.descend(value[key], inner, path=key, schema_path=pattern)


def _additional(validator: Any, inner: Any, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    if not isinstance(value, dict):
        return
    patterns = schema.get("patternProperties", ())
    for key in value:
        if key in schema.get("properties", ()) or any(find(pattern, key) is not None for pattern in patterns):
            continue
        if inner is False:
            yield ValidationError(f"{key!r} is not an allowed property")
        else:
            yield from validator.descend(value[key], inner, path=key)
