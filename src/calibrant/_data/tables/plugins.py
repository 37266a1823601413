"""Readers that other packages add, through the entry point group `calibrant.readers`.

A reader is a function from a file's `Path` to its rows, each a dict. The entry point's name is both its
format and the suffix of its files. A package is imported only when its reader is used.
"""

from collections.abc import Iterator
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from calibrant._answer import warn
from calibrant._commands import option
from calibrant._errors import CalibrantError, listed, raised

GROUP = "calibrant.readers"

_BUILT_IN_SUFFIXES = ("", "csv", "tsv", "txt", "json", "jsonl", "ndjson", "xlsx", "xlsm", "parquet", "eval")


def installed_readers() -> list[str]:
    return sorted({entry.name.lower() for entry in entry_points(group=GROUP)})


def reader_named(name: str) -> EntryPoint | None:
    found = [entry for entry in entry_points(group=GROUP) if entry.name.lower() == name.strip().lower()]
    if len({entry.value for entry in found}) > 1:
        functions = listed(entry.value for entry in found)
        raise CalibrantError(f"Several packages add a reader named `{name}`: {functions}. Uninstall one.")
    return found[0] if found else None


def reader_by_suffix(path: Path) -> EntryPoint | None:
    """A built-in reader goes by content and might know the file too, so the user is told of the choice."""
    suffix = path.suffix.lower().removeprefix(".")
    entry = None if suffix in _BUILT_IN_SUFFIXES else reader_named(suffix)
    if entry:
        message = (
            f"{path} is read by {entry.value}, which a package added for its suffix. To choose for items, "
            f"give {option('format', entry.name)} or {option('format', 'table')}."
        )
        warn("added_reader", message, path, reader=entry.name)
    return entry


def read_with(entry: EntryPoint, path: Path) -> Iterator[object]:
    reader = f"The reader `{entry.name}` ({entry.value})"
    try:
        read = entry.load()
    except Exception as error:
        raise CalibrantError(f"{reader} cannot be loaded: it {raised(error)}. Mend its package.") from error
    try:
        yield from read(path)
    except CalibrantError:
        raise
    except Exception as error:
        raise CalibrantError(f"{reader} cannot read {path}: it {raised(error)}.") from error
