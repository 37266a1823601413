"""The rubric's JSON Schema, for editors."""

import json
from typing import Any

from calibrant._rubric.blocks import RUBRIC_PARAMS
from calibrant._rubric.schema import Rubric

_YES_OR_NO = {"enum": [True, False, "yes", "no"]}


def schema_text() -> str:
    """The models' own schema, widened to the forms that the loader accepts before they are validated."""
    schema = Rubric.model_json_schema()
    criterion = schema["$defs"]["Criterion"]
    keys: dict[str, Any] = criterion["properties"]
    keys["from"] = {
        "type": "string",
        "description": "A reusable criterion to start from; see `calibrant list`.",
    }
    del criterion["required"]
    criterion["anyOf"] = [{"required": ["name"]}, {"required": ["from"]}]
    # An editor that follows YAML 1.1 reads `yes` and `no` as booleans.
    for level in (keys["best"], keys["floor"], schema["$defs"]["Example"]["properties"]["score"]):
        level["anyOf"].append({"type": "boolean"})
    name = {"type": ["string", "integer", "boolean"]}
    keys["good"]["anyOf"] = [name, {"type": "array", "items": name, "minItems": 1}, {"type": "null"}]
    for flag in ("optional", "evidence"):
        keys[flag] = {**_YES_OR_NO, "description": keys[flag]["description"]}
    schema["$defs"]["JudgeBlock"]["properties"]["params"]["propertyNames"] = {"enum": sorted(RUBRIC_PARAMS)}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2) + "\n"
