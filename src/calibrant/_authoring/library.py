"""What comes built in: `list` names it, and `init` writes the example with the rubric's JSON Schema."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant._answer import Answer, Finding, step
from calibrant._bundled import CRITERIA, EXAMPLE, RUBRICS
from calibrant._errors import CalibrantError, listed
from calibrant._files import NEW_FILE, check_destination, write_text
from calibrant._json import Answered, Hidden
from calibrant._rubric.blocks import RUBRIC_PARAMS
from calibrant._rubric.loading import built_in
from calibrant._rubric.schema import Rubric

_YES_OR_NO = {"enum": [True, False, "yes", "no"]}


@dataclass(frozen=True)
class Library(Answered):
    """Each name, with one line about it."""

    rubrics: dict[str, str]
    criteria: dict[str, str]
    metrics: dict[str, str]
    answer: Hidden[Answer]


@dataclass(frozen=True)
class Project(Answered):
    files: list[Path]
    answer: Hidden[Answer]


def library() -> Library:
    # These are slow to import, and `init` does without.
    from calibrant._scoring.kinds import kind_of
    from calibrant.metrics._metric import BUILT_IN

    reusable = Rubric.load({"name": "library", "criteria": [{"from": name} for name in built_in(CRITERIA)]})
    return Library(
        rubrics={name: Rubric.load(path).description or "" for name, path in built_in().items()},
        criteria={criterion.name: kind_of(criterion).describe(criterion) for criterion in reusable.criteria},
        metrics={name: (metric.__doc__ or "").partition("\n")[0] for name, metric in BUILT_IN.items()},
        answer=Answer.of(then=step("See what a rubric asks the judge.", "check", show_prompt=True)),
    )


def init(folder: Path) -> Project:
    """Write the starter files, or none of them if any is already there."""
    rubric, items, labels = folder / "support-reply.yaml", folder / "items.jsonl", folder / "labels.csv"
    schema = folder / "rubric.schema.json"
    texts = {
        rubric: f"# yaml-language-server: $schema={schema.name}\n"
        + (RUBRICS / rubric.name).read_text("utf-8"),
        items: (EXAMPLE / items.name).read_text("utf-8"),
        labels: (EXAMPLE / labels.name).read_text("utf-8"),
        schema: schema_text(),
    }
    if taken := [path for path in texts if os.path.lexists(path)]:
        raise CalibrantError(
            f"Nothing was written, because that would overwrite {listed(taken)}. "
            "Name another folder: calibrant init DIR"
        )
    for path in texts:
        check_destination(path, kind=NEW_FILE)
    for path, text in texts.items():
        write_text(path, text)
    note = "The sample is model-labelled. It shows the commands, and says nothing of agreement with people."
    then = step("See what scoring the items would take.", "check", rubric=rubric, data=items)
    answer = Answer.of([Finding("model_labelled", note)], headline=f"Wrote {listed(texts)}.", then=then)
    return Project(list(texts), answer)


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
