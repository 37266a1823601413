"""The one table reader: any supported file, a DataFrame or dicts, as rows that can be read again."""

import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, Union

from calibrant._data.cells import plain
from calibrant._data.decoding import find_encoding, reading, telling_part
from calibrant._data.tables.delimited import delimited_lines, find_dialect
from calibrant._data.tables.eval_archive import archive_rows, is_eval_archive
from calibrant._data.tables.grid import grid_rows
from calibrant._data.tables.json_rows import json_rows, rows_inside
from calibrant._data.tables.rows import MAX_ROW_CHARACTERS, Row, Vocabulary, too_deep, too_large
from calibrant._data.tables.workbook import sheet_lines
from calibrant._errors import CalibrantError, excerpt
from calibrant._extras import require_extra
from calibrant._files import StrPath
from calibrant._notices import warn

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = Union[StrPath, Iterable[Mapping[str, Any]], "DataFrame"]

_JSON_START = re.compile(r'(?:```\w*\s+)?(?:\[\s*)?\{\s*"|\[\s*\]\s*$')
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook. Save it as XLSX or CSV",
    b"\x1f\x8b": "compressed. Unpack it first",
    b"%PDF-": "a PDF. Export the table as CSV, XLSX or JSONL",
}


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    rows: Callable[[], Iterator[Row]]  # each call starts from the top
    header: list[str] = field(default_factory=list)  # where the format has one; known once rows were read
    export: str | None = None  # the tool's format, where the rows were made from its export
    origins: dict[str, list[str]] = field(default_factory=dict)  # field -> its places in that export


def open_table(
    source: Source, expected: Vocabulary, *, sheet: str | None = None, what: str = "rows"
) -> Table:
    """A file is known by its content. `sheet` matters only to a workbook; `what` names data in memory."""
    if isinstance(source, str | os.PathLike):
        return _open_file(_File(source), expected, sheet)
    name = f"the table of {what}"
    rows = list(_checked(_objects(source, name, expected), name))
    return Table(name, lambda: iter(rows))


class _File:
    """A file that is opened more than once, and must be the same each time."""

    def __init__(self, path: StrPath) -> None:
        self.name = os.fspath(path)
        if "://" in self.name[:12]:
            raise CalibrantError(f"{self.name} is an address. Download the file and give its path.")
        self._path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  Path's raises on ~typo
        with reading(path):
            self._piped = None if self._path.is_file() else self._path.read_bytes()
            self._stamp = self._current_stamp()

    def open(self) -> BinaryIO:
        self.check()
        if self._piped is not None:
            return io.BytesIO(self._piped)
        return self._path.open("rb")

    def check(self) -> None:
        if self._current_stamp() != self._stamp:
            raise CalibrantError(f"{self.name} changed while it was in use. Run the command again.")

    def _current_stamp(self) -> tuple[int, int] | None:
        if self._piped is not None:
            return None
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns


def _open_file(file: _File, expected: Vocabulary, sheet: str | None) -> Table:
    name = file.name
    header: list[str] = []
    warn_once = cache(warn)  # the file is read several times
    with reading(name), file.open() as stream:
        magic = stream.read(8)
        stream.seek(0)
        for start, advice in _UNSUPPORTED.items():
            if magic.startswith(start):
                raise CalibrantError(f"{name} is {advice}.")
        if magic.startswith(b"PK\x03\x04"):
            if name.lower().endswith(".eval") or is_eval_archive(stream):
                return _streamed(file, lambda stream: archive_rows(stream, name), header)
            lines = sheet_lines(stream, name, sheet, expected)
            rows = list(grid_rows(lines, name, expected, header, warn_once))
            return Table(name, lambda: iter(rows), header)
        if magic.startswith(b"PAR1"):
            return _streamed(file, lambda stream: _checked(_parquet_objects(stream, name), name), header)
        encoding = find_encoding(telling_part(stream), name)
        text = io.TextIOWrapper(stream, encoding)
        opening = text.read(4096).lstrip("\ufeff \t\n")
        if _is_json(opening, Path(name).suffix.lower()):

            def read_json(stream: BinaryIO) -> Iterator[Row]:
                return json_rows(io.TextIOWrapper(stream, encoding), name, expected)

            return _streamed(file, read_json, header)
        text.seek(0)
        dialect = find_dialect(text, name, expected)

    def read_delimited(stream: BinaryIO) -> Iterator[Row]:
        lines = delimited_lines(io.TextIOWrapper(stream, encoding), name, dialect)
        return grid_rows(lines, name, expected, header, warn_once)

    return _streamed(file, read_delimited, header)


def _is_json(start: str, suffix: str) -> bool:
    if suffix in (".json", ".jsonl", ".ndjson"):
        return True
    return _JSON_START.match(start) is not None


def _streamed(file: _File, read: Callable[[BinaryIO], Iterator[Row]], header: list[str]) -> Table:
    def rows() -> Iterator[Row]:
        with reading(file.name), file.open() as stream:
            try:
                yield from read(stream)
            except (CalibrantError, UnicodeError):
                file.check()  # the likelier cause, in a file that was read once already
                raise
            file.check()

    return Table(file.name, rows, header)


def _parquet_objects(stream: BinaryIO, name: str) -> Iterator[object]:
    require_extra("parquet", f"Reading {name}", "pyarrow")
    from pyarrow import ArrowException, parquet

    try:
        table = parquet.ParquetFile(stream)
        _check_distinct(table.schema_arrow.names, name)
        for batch in table.iter_batches(batch_size=512):
            yield from batch.to_pylist()
    except (ArrowException, OSError, ValueError) as error:
        raise CalibrantError(f"{name} is not a readable Parquet file: {excerpt(error)}") from error


def _objects(source: Any, name: str, expected: Vocabulary) -> Iterable[object]:
    if hasattr(source, "itertuples"):  # pandas
        return _pandas_objects(source, name)
    for method in ("to_dicts", "to_pylist"):  # polars, pyarrow
        if hasattr(source, method):
            return list(getattr(source, method)())
    if isinstance(source, Mapping):
        whole = next(_checked([source], name, limited=False)).cells
        return rows_inside(whole, name, expected) or [whole]
    if isinstance(source, Iterable) and not isinstance(source, bytes | io.IOBase):
        return source
    raise CalibrantError(f"Expected a path, a DataFrame or a list of dicts, and got {type(source).__name__}.")


def _pandas_objects(frame: Any, name: str) -> Iterator[object]:
    """A DataFrame's rows, in which a named index is a column like any other."""
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    _check_distinct(frame.columns, name)
    for row in frame.itertuples(index=False, name=None):
        yield dict(zip(frame.columns, row, strict=True))


def _check_distinct(columns: Iterable[object], name: str) -> None:
    for column, count in Counter(map(str, columns)).items():
        if count > 1:
            raise CalibrantError(f"{name}: {count} columns are named `{column}`. Rename all but one.")


def _checked(objects: Iterable[object], name: str, *, limited: bool = True) -> Iterator[Row]:
    for number, value in enumerate(objects, 1):
        place = f"row {number}"
        try:
            cells = plain(value)
        except RecursionError:
            raise too_deep(f"{name}, {place}") from None
        if not isinstance(cells, dict):
            raise CalibrantError(
                f"{name}, {place}: found `{excerpt(value, 40)}` where a row should be. "
                'Each row is a dict, such as {"id": "a1", "output": "..."}.'
            )
        if limited and _size(cells) > MAX_ROW_CHARACTERS:
            raise too_large(f"{name}, {place}")
        yield Row(place, cells)


def _size(value: object) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, list):
        return sum(map(_size, value))
    return 1
