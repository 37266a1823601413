import json
import re

import pytest
from jsonschema import Draft202012Validator

from calibrant import metrics
from calibrant._errors import CalibrantError
from calibrant.metrics import _form
from tests.metrics.binding import bind

SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"$ref": "#/$defs/id"}, "parent": {"$ref": "#"}, "pattern": {"type": "integer"}},
    "patternProperties": {"^x-": {"type": "string"}},
    "additionalProperties": False,
    "$defs": {"id": {"type": "string", "pattern": "^T-[0-9]+$"}},
}


@pytest.mark.parametrize("text", ['{"a": [1, null]}', " 3\n", '"東京"', "null"])
def test_valid_json(text):
    assert metrics.json_valid(text) == 1


@pytest.mark.parametrize("text", ["", "{'a': 1}", '{"a": 1,}', '{"a": NaN}', "{} {}", 'Sure! {"a": 1}'])
def test_invalid_json(text):
    assert metrics.json_valid(text, fenced=True) == 0


def test_a_code_block_counts_only_when_allowed(measure):
    block = '```json\n{"a": 1}\n```\n'
    assert metrics.json_valid(block, fenced=True) == 1
    judgment = measure("json_valid", output=block)
    assert judgment.score == 0
    assert "fenced: true" in judgment.reason


@pytest.mark.parametrize(
    "value",
    [
        {"id": "T-1", "x-note": "a", "parent": {"id": "T-2"}},
        {"id": "U-1"},
        {"id": 1},
        {"id": "T-1", "x-note": 1},
        {"id": "T-1", "other": 1},
        {"id": "T-1", "parent": {"id": "no"}},
        {},
        [],
    ],
)
def test_schema_agrees_with_jsonschema(value):
    assert metrics.json_schema(json.dumps(value), SCHEMA) == Draft202012Validator(SCHEMA).is_valid(value)


def test_an_older_draft_is_read_as_that_draft():
    schema = {"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": True}
    assert [metrics.json_schema(text, schema) for text in ("1", "2")] == [0, 1]


def test_a_schema_file_travels_with_the_metric_and_marks_its_variant(tmp_path, measure):
    path = tmp_path / "reply.json"
    path.write_text(json.dumps(SCHEMA), encoding="utf-16")
    judgment = measure("json_schema", {"schema": "reply.json"}, tmp_path, output={"id": 5})
    assert (judgment.score, judgment.reason) == (0, "$.id: 5 is not of type 'string'")
    before = bind("json_schema", {"schema": "reply.json"}, folder=tmp_path)
    path.write_text('{"type": "array"}')
    assert bind("json_schema", {"schema": "reply.json"}, folder=tmp_path).variant != before.variant


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("missing.json", "does not exist"),
        ({"type": "text"}, "not valid at $.type"),
        ({"name": "reply", "schema": {"type": "object"}}, "anything would fit"),
        ({"items": {"pattern": "("}}, "not a valid regular expression"),
        ({"items": {"$ref": "#/$defs/none"}}, "points to nothing"),
        ({"$ref": "other.json"}, "Other files and URLs are not read"),
    ],
)
def test_a_bad_schema_is_refused_when_bound(tmp_path, schema, message):
    with pytest.raises(CalibrantError, match=re.escape(message)):
        bind("json_schema", {"schema": schema}, folder=tmp_path)


def test_a_schemas_pattern_has_the_time_limit_too(measure, monkeypatch):
    monkeypatch.setattr(_form, "SECONDS", 0.02)
    schema = {"$schema": SCHEMA["$schema"], "items": {"$ref": "#"}, "pattern": "^(a|aa)+$"}
    assert "ran past its limit" in measure("json_schema", {"schema": schema}, output=["a" * 80 + "!"]).error
