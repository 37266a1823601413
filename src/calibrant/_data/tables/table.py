"""The one table reader: any supported file, a DataFrame or dicts, as rows that can be read again."""

import io
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, Union

from calibrant._data.cells import as_object, plain
from calibrant._data.decoding import encoding_sample, explaining_errors, find_encoding
from calibrant._data.tables.grid import delimited_lines, find_dialect, grid_rows
from calibrant._data.tables.json_rows import json_rows, rows_inside
from calibrant._data.tables.plugins import read_with
from calibrant._data.tables.rows import MAX_EXPORT_CHARACTERS, Row, Vocabulary, as_row, check_size, too_deep
from calibrant._data.tables.workbook import sheet_lines
from calibrant._errors import CalibrantError, excerpt
from calibrant._extras import require_extra
from calibrant._files import StrPath

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = Union[StrPath, Iterable[Mapping[str, Any]], "DataFrame"]

_STAMP = attrgetter("st_size", "st_mtime_ns")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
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
    header: Sequence[str] = ()  # where the format has one; known once rows were read
    export: str | None = None  # the tool's format, where the rows were made from its export
    origins: Mapping[str, str] = field(default_factory=dict)  # field -> its place in that export


def open_table(
    source: Source,
    expected: Vocabulary,
    *,
    sheet: str | None = None,
    what: str = "rows",
    plugin: EntryPoint | None = None,
) -> Table:
    """`sheet` matters only to a workbook, and `what` names data in memory."""
    if isinstance(source, str | os.PathLike):
        file = _File(source)
        if plugin:
            return file.table(lambda _: _checked(read_with(plugin, file.path), file.name))
        return _open_file(file, expected, sheet)
    name = f"the table of {what}"
    rows = list(_checked(_objects(source, name, expected), name))
    return Table(name, lambda: iter(rows))


class _File:
    """A file that is opened more than once, and must be the same each time."""

    def __init__(self, path: StrPath) -> None:
        self.name = os.fspath(path)
        if "://" in self.name[:12]:
            raise CalibrantError(f"{self.name} is an address. Download the file and give its path.")
        self.path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  Path's raises on ~typo
        with explaining_errors(path):
            self._piped = None if self.path.is_file() else self.path.read_bytes()
            self._first = self.path.stat()

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with explaining_errors(self.name):
            self._check_unchanged()
            try:
                with self.path.open("rb") if self._piped is None else io.BytesIO(self._piped) as stream:
                    yield stream
            except (CalibrantError, UnicodeError):
                self._check_unchanged()  # the likelier cause, in a file that was read once already
                raise
            self._check_unchanged()

    def table(self, read: Callable[[BinaryIO], Iterator[Row]], header: Sequence[str] = ()) -> Table:
        def rows() -> Iterator[Row]:
            with self.open() as stream:
                yield from read(stream)

        return Table(self.name, rows, header)

    def _check_unchanged(self) -> None:
        if self._piped is None and _STAMP(self.path.stat()) != _STAMP(self._first):
            raise CalibrantError(f"{self.name} changed while it was in use. Run the command again.")


def _open_file(file: _File, expected: Vocabulary, sheet: str | None) -> Table:
    name = file.name
    header: list[str] = []
    with file.open() as stream:
        magic = stream.read(8)
        stream.seek(0)
        for start, advice in _UNSUPPORTED.items():
            if magic.startswith(start):
                raise CalibrantError(f"{name} is {advice}.")
        if magic.startswith(b"PK\x03\x04"):
            if name.lower().endswith(".eval"):
                return file.table(lambda stream: _archive_rows(stream, name))
            rows = list(grid_rows(sheet_lines(stream, name, sheet, expected), name, expected, header))
            return Table(name, lambda: iter(rows), header)
        if magic.startswith(b"PAR1"):
            return file.table(lambda stream: _checked(_parquet_objects(stream, name), name))
        encoding = find_encoding(encoding_sample(stream), name)
        text = io.TextIOWrapper(stream, encoding)
        opening = text.read(4096).lstrip("\ufeff \t\n")
        if name.lower().endswith(_JSON_SUFFIXES) or _JSON_START.match(opening):
            return file.table(lambda stream: json_rows(io.TextIOWrapper(stream, encoding), name, expected))
        text.seek(0)
        dialect = find_dialect(text, name, expected)

    def read_delimited(stream: BinaryIO) -> Iterator[Row]:
        lines = delimited_lines(io.TextIOWrapper(stream, encoding), name, dialect)
        return grid_rows(lines, name, expected, header)

    return file.table(read_delimited, header)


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
        whole = _plain(source, name)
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


def _checked(objects: Iterable[object], name: str) -> Iterator[Row]:
    for number, value in enumerate(objects, 1):
        row = as_row(_plain(value, f"{name}, row {number}"), name, f"row {number}")
        check_size(str(row.cells), f"{name}, row {number}")
        yield row


def _plain(value: object, where: str) -> Any:
    try:
        return plain(value)
    except RecursionError:
        raise too_deep(where) from None


# Inspect's `.eval` log is a ZIP of JSON files. Each row has the shape of a JSON log with one sample,
# and the last says how the run ended.


_JOURNAL = "_journal/start.json"  # the header of a run that was stopped


def _archive_rows(file: BinaryIO, name: str) -> Iterator[Row]:
    # Inspect compresses with Zstandard, which `zipfile` reads from Python 3.14.
    if sys.version_info >= (3, 14):
        from zipfile import ZipFile
    else:
        from backports.zstd.zipfile import ZipFile

    try:
        with ZipFile(file) as archive:
            members = sorted(set(archive.namelist()), key=_in_number_order)
            header = _load(archive, "header.json" if "header.json" in members else _JOURNAL, name)
            log = {"eval": header.get("eval"), "status": header.get("status", "started")}
            reached = []
            for member in members:
                if member.startswith("samples/") and member.endswith(".json"):
                    sample = _load(archive, member, name)
                    reached.append({"id": sample.get("id"), "epoch": sample.get("epoch", 1)})
                    yield Row(member, {**log, "status": "success", "samples": [sample]})
            yield Row("its header", {**log, "earlier_samples": reached})
    except CalibrantError:
        raise
    except Exception as error:  # a damaged log fails in zipfile, in a decompressor or in json
        raise CalibrantError(f"{name} is not a readable Inspect log: {excerpt(error)}") from error


def _load(archive: Any, member: str, name: str) -> dict[str, Any]:
    if archive.getinfo(member).file_size > MAX_EXPORT_CHARACTERS:
        raise CalibrantError(
            f"{name}: {member} unpacks to over the limit of {MAX_EXPORT_CHARACTERS:,} bytes. "
            "Run the task with --no-log-images, or without that sample."
        )
    content = as_object(json.loads(archive.read(member)))
    # Most of a sample is the record of its events, which is not read.
    return dict(plain({key: value for key, value in content.items() if not key.startswith("events")}))


def _in_number_order(member: str) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), member)
