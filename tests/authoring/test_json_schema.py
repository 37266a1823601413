import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from calibrant._authoring.library import schema_text
from calibrant._rubric.loading import built_in
from tests.rubric.samples import BASE, EVERY_KEY

PUBLISHED = Path(__file__).parents[2] / "docs" / "rubric.schema.json"


def as_an_editor_reads(text, version="1.2"):
    return json.loads(json.dumps(YAML(typ="safe", pure=True).load(f"%YAML {version}\n---\n{text}")))


@pytest.fixture(scope="module")
def schema():
    return json.loads(PUBLISHED.read_text(encoding="utf-8"))


def test_the_published_schema_is_current(schema):
    Draft202012Validator.check_schema(schema)
    assert schema == json.loads(schema_text()), "Run `make docs`."


@pytest.mark.parametrize("version", ["1.1", "1.2"])
@pytest.mark.parametrize("path", [*built_in().values(), EVERY_KEY], ids=lambda path: path.stem)
def test_it_accepts_every_built_in_rubric(schema, path, version):
    Draft202012Validator(schema).validate(as_an_editor_reads(path.read_text(encoding="utf-8"), version))


@pytest.mark.parametrize(
    "added",
    [
        "    weigth: 2",
        "    weight: -1",
        "    on_na: pass",
        "  - {question: Who?}",
        "pass: {threshold: 70}",
        "judge: {params: {api_key: x}}",
    ],
)
def test_it_marks_a_mistake(schema, added):
    validator = Draft202012Validator(schema)
    assert validator.is_valid(as_an_editor_reads(BASE))
    assert not validator.is_valid(as_an_editor_reads(BASE + added))


def keys_in(data):
    if isinstance(data, dict):
        return set(data) | keys_in(list(data.values()))
    return set().union(*map(keys_in, data)) if isinstance(data, list) else set()


def test_the_samples_and_the_docs_have_every_key(schema):
    keys = {key for block in (schema, *schema["$defs"].values()) for key in block["properties"]}
    samples = (EVERY_KEY, EVERY_KEY.with_name("cascade.yaml"))
    assert keys.difference(*(keys_in(as_an_editor_reads(one.read_text("utf-8"))) for one in samples)) == set()
    page = "".join(PUBLISHED.with_name(name).read_text("utf-8") for name in ("rubrics.md", "criteria.md"))
    params = schema["$defs"]["JudgeBlock"]["properties"]["params"]["propertyNames"]["enum"]
    assert [key for key in (*keys, *params) if not re.search(rf"[`.]{key}[`:]|\b{key}:\s", page)] == []
