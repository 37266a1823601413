"""Finding a rubric, and turning its mistakes into messages with file, line, cause and fix."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from calibrant._bundled import CRITERIA, RUBRICS
from calibrant._data.decoding import read_text
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._files import StrPath
from calibrant._rubric.blocks import Accept, JudgeBlock, PassBlock, Price
from calibrant._rubric.criterion import Criterion, Example
from calibrant._rubric.schema import Origin, Rubric
from calibrant._rubric.values import Mistake

MOST_BYTES = 1_000_000
TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2")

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
}


def built_in(folder: Path = RUBRICS) -> dict[str, Path]:
    """The built-in rubrics, or the reusable criteria, by name."""
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_rubric(source: StrPath) -> Path:
    if Path(source).is_file():
        return Path(source)
    if str(source) in (names := built_in()):
        return names[str(source)]
    nearby = [str(path) for path in Path(source).parent.glob("*.y*ml")]
    raise CalibrantError(
        f"There is no rubric file or built-in rubric named {source}."
        f"{did_you_mean(str(source), [*names, *nearby])} The built-in ones are {listed(names)}."
    )


def read_yaml(path: Path) -> tuple[Any, Origin]:
    from calibrant._rubric.yaml_tree import parse_yaml

    tree = parse_yaml(_read_small(path), str(path))
    return tree.data, Origin(path, tree.lines)


def load_rubric(source: StrPath | Mapping[str, Any]) -> Rubric:
    data, origin = (source, Origin()) if isinstance(source, Mapping) else read_yaml(find_rubric(source))
    if not isinstance(data, Mapping):
        raise CalibrantError(
            f"{origin.where()}: a rubric has the keys `name` and `criteria`. `calibrant init` writes one."
        )
    data = dict(data)
    if isinstance(criteria := data.get("criteria"), list | tuple):
        data["criteria"] = [_inherit(entry, index, origin) for index, entry in enumerate(criteria)]
    if isinstance(prompt := data.get("prompt"), str) and not any(mark in prompt for mark in ("{{", "{%")):
        origin = replace(origin, template=(template := _find_template(prompt, origin)))
        data["prompt"] = _read_small(template)
        if "{{" not in data["prompt"]:
            raise CalibrantError(f"{template} shows the judge nothing of the item. Add `{{{{ item }}}}`.")
    try:
        rubric = Rubric.model_validate(data)
    except ValidationError as invalid:
        raise CalibrantError(_explain(invalid, origin)) from None
    rubric._origin = origin
    return rubric


def _read_small(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise CalibrantError(f"{path} is past the limit of {MOST_BYTES:,} bytes for a rubric or a template.")
    return read_text(path).replace("\r\n", "\n").replace("\r", "\n")


def _inherit(entry: Any, index: int, origin: Origin) -> Any:
    """A criterion with `from`, laid over the reusable criterion that it names."""
    if not isinstance(entry, Mapping) or "from" not in entry:
        return entry
    own = dict(entry)
    name, library = str(own.pop("from")), built_in(CRITERIA)
    if name not in library:
        raise CalibrantError(
            f"{origin.where('criteria', index, 'from')}: there is no reusable criterion `{name}`."
            f"{did_you_mean(name, library)} `calibrant list` shows them."
        )
    base, _ = read_yaml(library[name])
    if "levels" in own:
        # These speak of the scale that is being replaced.
        base = {key: value for key, value in base.items() if key not in ("floor", "examples")}
        if isinstance(own["levels"], Mapping) and set(map(str, own["levels"])) != set(base.get("levels", ())):
            base.pop("best", None)
    return {"name": name, **base, **own}


def _find_template(prompt: str, origin: Origin) -> Path:
    path = origin.folder / prompt.strip()
    if "\n" in prompt.strip() or not prompt.strip().endswith(TEMPLATE_SUFFIXES):
        problem = f"`prompt` is a template that shows `{{{{ item }}}}`, or a {listed(TEMPLATE_SUFFIXES)} file"
    elif not path.is_file() or path.resolve().suffix not in TEMPLATE_SUFFIXES:
        problem = f"there is no template file {path}. The path is relative to the rubric"
    else:
        return path
    raise CalibrantError(f"{origin.where('prompt')}: {problem}.")


def _explain(invalid: ValidationError, origin: Origin) -> str:
    errors = invalid.errors()
    # A misspelt key also shows as a missing one, and the misspelling is the news.
    unknown_in = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
    messages: dict[str, str] = {}
    for error in errors:
        if error["type"] != "missing" or error["loc"][:-1] not in unknown_in:
            cause = error.get("ctx", {}).get("error")
            where = origin.where(*error["loc"], *(cause.at if isinstance(cause, Mistake) else ()))
            text = str(cause) if isinstance(cause, ValueError) else _describe(error)
            messages.setdefault(where, f"{where}: {text}{'' if text.endswith(('.', '?')) else '.'}")
    return "\n".join(list(messages.values())[:_MOST_MISTAKES])


def _describe(error: ErrorDetails) -> str:
    keys = [part for part in error["loc"] if isinstance(part, str)] or ["the rubric"]
    if error["type"] == "extra_forbidden":
        return _unknown_key(keys[-1], _BLOCKS.get(keys[-2], Rubric) if len(keys) > 1 else Rubric)
    if error["type"] == "missing":
        return f"`{keys[-1]}` is missing"
    found = "nothing" if error["input"] is None else f"`{excerpt(error['input'], 50)}`"
    if "when" in keys:
        return f"`when` is a field's name, or `{{field: value}}`; found {found}"
    if keys[-1] == "criteria" and error["type"] == "model_type":
        return f"a criterion has keys such as `name`, `question` and `levels`, or `from`; found {found}"
    if error["type"] in _EXPECTED:
        return f"`{keys[-1]}` takes {_EXPECTED[error['type']]}; found {found}"
    return f"`{keys[-1]}` {error['msg'].removeprefix('Input ').removeprefix('String ')}; found {found}"


def _unknown_key(key: str, block: type[BaseModel]) -> str:
    known = _keys(block) + (["from"] if block is Criterion else [])
    if key.lower().replace("-", "_") in ("api_key", "api_base", "base_url", "endpoint"):
        return f"a rubric cannot set `{key}`. Keys and endpoints come from flags or the environment"
    homes = [name for name, other in _BLOCKS.items() if other is not block and key in _keys(other)]
    if block is not Rubric and key in _keys(Rubric):
        return f"`{key}` belongs at the top level. Remove its indentation"
    if homes:
        return f"unknown key `{key}` here. It belongs under `{homes[0]}`"
    return f"unknown key `{key}`." + (did_you_mean(key, known) or f" The keys here are {listed(known, 30)}")


def _keys(block: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in block.model_fields.items()]
