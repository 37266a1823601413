"""Finding and reading a rubric, with the criteria and the template that it refers to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os.path import isfile
from pathlib import Path
from typing import Any

from calibrant._bundled import CRITERIA, RUBRICS
from calibrant._data.decoding import read_text
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._files import StrPath

MOST_BYTES = 1_000_000
TABLE_SUFFIXES = (".jsonl", ".csv", ".tsv", ".xlsx", ".parquet")
TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2")

_SHOWS_ITEM = re.compile(r"\{[{%][^{}]*?(?<![\w.])(item|fields)\b")


@dataclass(frozen=True)
class Origin:
    """Where a rubric was read from, for a message's file and line. It takes no part in comparing rubrics."""

    path: Path | None = field(default=None, compare=False)
    lines: Mapping[tuple[str, ...], int] = field(default_factory=dict, compare=False)
    template: Path | None = field(default=None, compare=False)

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()

    @property
    def project_file(self) -> Path | None:
        """The rubric's file, unless it is a built-in one, which lies outside the user's project."""
        if self.path is None or self.path.resolve().is_relative_to(RUBRICS.resolve()):
            return None
        return self.path

    def where(self, *keys: object) -> str:
        """The file and line of the deepest of these keys that the file has."""
        path = tuple(map(str, keys))
        while path and path not in self.lines:
            path = path[:-1]
        name = str(self.path or "the rubric")
        return f"{name}, line {self.lines[path]}" if path in self.lines else name


def built_in(folder: Path = RUBRICS) -> dict[str, Path]:
    """The built-in rubrics, or the reusable criteria, by name."""
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_rubric(source: StrPath) -> Path:
    if isfile(source):  # noqa: PTH113  Path's raises on a name that is too long
        return Path(source)
    names = built_in()
    if str(source) in names:
        return names[str(source)]
    nearby = map(str, Path(source).parent.glob("*.y*ml")) if len(str(source)) < 200 else ()
    raise CalibrantError(
        f"There is no rubric file or built-in rubric named {source}."
        f"{did_you_mean(str(source), [*names, *nearby])} The built-in ones are {listed(names)}."
    )


def read_yaml(path: Path) -> tuple[Any, Origin]:
    from calibrant._rubric.yaml_tree import parse_yaml

    if path.suffix.lower() in TABLE_SUFFIXES:
        raise CalibrantError(f"{path} is a table, not a rubric. The rubric comes first, and then the items.")
    data, lines = parse_yaml(_read_small(path), str(path))
    return data, Origin(path, lines)


def with_references(data: Any, origin: Origin) -> tuple[dict[str, Any], Origin]:
    """The data with its reusable criteria and its template read in."""
    if not isinstance(data, Mapping):
        raise CalibrantError(
            f"{origin.where()}: a rubric has the keys `name` and `criteria`. `calibrant init` writes one."
        )
    data = dict(data)
    criteria = data.get("criteria")
    if isinstance(criteria, list | tuple):
        data["criteria"] = [_inherit(entry, index, origin) for index, entry in enumerate(criteria)]
    prompt = data.get("prompt")
    if isinstance(prompt, str):
        data["prompt"], template = _template(prompt, origin)
        origin = replace(origin, template=template)
    return data, origin


def _read_small(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise CalibrantError(f"{path} is past the limit of {MOST_BYTES:,} bytes for a rubric or a template.")
    return read_text(path)


def _inherit(entry: Any, index: int, origin: Origin) -> Any:
    """A criterion with `from`, laid over the reusable criterion that it names."""
    if not isinstance(entry, Mapping) or "from" not in entry:
        return entry
    overrides = dict(entry)
    name = str(overrides.pop("from") or "")
    library = built_in(CRITERIA)
    if name not in library:
        raise CalibrantError(
            f"{origin.where('criteria', index, 'from')}: there is no reusable criterion `{excerpt(name)}`."
            f"{did_you_mean(name, library)} `calibrant list` shows them."
        )
    base, _ = read_yaml(library[name])
    levels = overrides.get("levels")
    if isinstance(levels, Mapping) and {str(key).lower() for key in levels} != set(base.get("levels", ())):
        # Dropping these with the old scale would turn a harm into a merit, or stop it from failing an item.
        for key in ("best", "floor"):
            if key in base and key not in overrides:
                raise CalibrantError(
                    f"{origin.where('criteria', index, 'levels')}: these levels replace the scale of "
                    f"`{name}`, which has `{key}: {base[key]}`. Give `{key}` for the new scale."
                )
    return {"name": name, **base, **overrides}


def _template(prompt: str, origin: Origin) -> tuple[str, Path | None]:
    """The text of the rubric's `prompt`, and its file where it names one."""
    name = prompt.strip()
    where = origin.where("prompt")
    path = None
    if "\n" not in name and name.endswith(TEMPLATE_SUFFIXES):
        path = origin.folder / name
        # The suffix of a link's target too, so that a rubric cannot show the judge some other file.
        if not isfile(path) or path.resolve().suffix not in TEMPLATE_SUFFIXES:  # noqa: PTH113
            raise CalibrantError(f"{where}: there is no template {path}. The path is relative to the rubric.")
        prompt = _read_small(path)
    if not _SHOWS_ITEM.search(prompt):
        raise CalibrantError(
            f"{where}: the template shows the judge nothing of the item. `prompt` is a template with "
            f"`{{{{ item }}}}` in it, or the name of a file ({listed(TEMPLATE_SUFFIXES)}) that holds one."
        )
    return prompt, path
