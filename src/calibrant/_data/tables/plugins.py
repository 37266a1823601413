"""Readers that other packages add, through the entry point group `calibrant.readers`.

A reader is a function from a file's `Path` to its rows, each a dict. The entry point's name is both its
format and the suffix of its files. A package is imported only when its reader is used.
"""

from collections.abc import Iterator
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from calibrant._errors import CalibrantError, listed, raised

GROUP = "calibrant.readers"

_BUILT_IN_SUFFIXES = ("", "csv", "tsv", "txt", "json", "jsonl", "ndjson", "xlsx", "xlsm", "parquet", "eval")


def installed_readers() -> list[str]:
    return sorted({entry.name.lower() for entry in entry_points(group=GROUP)})


def find_reader(path: Path, format: str | None) -> EntryPoint | None:
    """The reader that `format` names or, without one, the reader for the file's suffix."""
    name = path.suffix.lower().removeprefix(".") if format is None else format.strip().lower()
    if format is None and name in _BUILT_IN_SUFFIXES:
        return None
    found = {entry.value: entry for entry in entry_points(group=GROUP) if entry.name.lower() == name}
    if len(found) > 1:
        raise CalibrantError(f"Several packages add a reader named `{name}`: {listed(found)}. Uninstall one.")
    return next(iter(found.values()), None)


def read_with(entry: EntryPoint, path: Path) -> Iterator[object]:
    try:
        yield from entry.load()(path)
    except CalibrantError:
        raise
    except Exception as error:
        message = f"The reader `{entry.name}` ({entry.value}) cannot read {path}: it {raised(error)}."
        raise CalibrantError(message) from error
