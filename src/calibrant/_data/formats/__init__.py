"""Other tools' exports, each read as a table with one row for each trace."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from calibrant._commands import option
from calibrant._data.cells import is_blank, reach, spelled
from calibrant._data.conversation import NotAConversation
from calibrant._data.formats.evals import ANTHROPIC_BATCH, DEEPEVAL, INSPECT, OPENAI_BATCH, PROMPTFOO
from calibrant._data.formats.opentelemetry import JAEGER, MLFLOW, OTLP, PHOENIX
from calibrant._data.formats.platforms import LANGFUSE, LANGSMITH, SCORE_LIST
from calibrant._data.formats.spans import SPAN_ORIGINS, assembling
from calibrant._data.formats.trace import Cells, Format, Trace, respelled
from calibrant._data.tables.plugins import installed_readers
from calibrant._data.tables.rows import Row
from calibrant._data.tables.table import Table
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed

PLAIN = "table"
FORMATS = (
    *(LANGFUSE, LANGSMITH, MLFLOW, PHOENIX, OTLP, JAEGER),
    *(INSPECT, PROMPTFOO, DEEPEVAL, OPENAI_BATCH, ANTHROPIC_BATCH),
)
BUILT_IN = {reader.name: reader for reader in FORMATS} | {PLAIN: None}
_OTHER_NAMES = {"openinference": "phoenix", "otel": "otlp", "opentelemetry": "otlp"}


def is_export(format: str | None, cells: Cells) -> bool:
    """Whether an object belongs to an export, and so must reach its reader whole."""
    reader = _reader(format, cells)
    return reader is not None and reader.accepts(respelled(cells, reader.keys))


def read_export(table: Table, format: str | None, mapping: Mapping[str, str]) -> Table:
    """The traces of an export as rows. Any other table is returned as it is."""
    opening = list(islice(_filled_rows(table), 2))
    reader = _reader(format, opening[0].cells if opening else {})
    if reader is None:
        return table

    def entries() -> Iterator[tuple[str, Any]]:
        # An export that is one large object is parsed once.
        for row in opening if len(opening) < 2 else _filled_rows(table):
            yield from _entries(reader, row, table.name)

    traces = assembling(entries, table.name, reader) if reader.origins is None else entries
    is_table = format is None and _is_mapped_table(traces(), mapping)

    def rows() -> Iterator[Row]:
        groups: dict[str, object] = {}
        for place, trace in traces():
            if "input" in mapping:
                trace.problems.pop("input", None)
            if trace.test:
                trace.group = groups.setdefault(trace.test, trace.group)
            cells = {**trace.record, **trace.score_cells()} if is_table else trace.cells()
            for target in mapping.values():  # the map reaches into the export's own record too
                if reach(cells, target) is None and (value := reach(trace.record, target)) is not None:
                    cells[target] = value
            yield Row(place, cells)

    origins = {} if is_table else reader.origins or SPAN_ORIGINS
    return Table(table.name, rows, export=reader.name, origins=origins)


def usual_name(format: str) -> str:
    name = format.strip().lower().replace("_", "-")
    return _OTHER_NAMES.get(name, name)


def _reader(format: str | None, first_row: Cells) -> Format | None:
    """The format that was named, or else the one that the row shows. None for a plain table."""
    if format is None:
        # Only Langfuse has a column `output`. Beside another tool's columns, someone has chosen the reply.
        readers = (LANGFUSE,) if spelled("output", first_row) else (*FORMATS, SCORE_LIST)
        return next((one for one in readers if one.recognises(respelled(first_row, one.keys))), None)
    name = usual_name(format)
    if name not in BUILT_IN:
        names = [*BUILT_IN, *installed_readers()]
        hint = f"{did_you_mean(name, names)} Formats: {listed(names)}."
        raise CalibrantError(f"There is no format `{excerpt(format, 40)}`.{hint}")
    return BUILT_IN[name]


def _filled_rows(table: Table) -> Iterator[Row]:
    return (row for row in table.rows() if not all(map(is_blank, row.cells.values())))


def _entries(reader: Format, row: Row, name: str) -> Iterator[tuple[str, Any]]:
    """The traces or spans in a row, each with its place."""
    cells = respelled(row.cells, reader.keys)
    if not reader.accepts(cells):
        raise CalibrantError(
            f"{name}, {row.place}: a row in the format `{reader.name}` has other keys than this one, which "
            f"has {listed(excerpt(column, 40) for column in cells)}. Remove it, or name the file's format "
            f"with {option('format')}. `{PLAIN}` reads rows as they are."
        )
    place = row.place
    try:
        for number, entry in enumerate(reader.read(cells), 1):
            yield place, entry
            place = f"{row.place}, entry {number + 1}"
    except NotAConversation as error:
        raise CalibrantError(f"{name}, {place}: {error}. Export it again.") from None


def _is_mapped_table(traces: Iterator[tuple[str, Trace]], mapping: Mapping[str, str]) -> bool:
    """Whether the map finds the reply in an export that has one record for each item."""
    target = mapping.get("output") or mapping.get("messages")
    if target is None:
        return False
    is_found = False
    for _, trace in traces:
        if not trace.is_one_record:
            return False
        is_found = is_found or reach(trace.record, target) is not None
    return is_found
