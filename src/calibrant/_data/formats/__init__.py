"""Other tools' exports, each read as a table with one row for each trace."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from calibrant._commands import option
from calibrant._data.cells import is_blank, reach, spelled
from calibrant._data.conversation import NotAConversation
from calibrant._data.formats.evals import ANTHROPIC_BATCH, INSPECT, OPENAI_BATCH, PROMPTFOO
from calibrant._data.formats.opentelemetry import OTLP, PHOENIX
from calibrant._data.formats.platforms import LANGFUSE, LANGSMITH, SCORE_LIST
from calibrant._data.formats.trace import Cells, Format, Trace, Traces, respelled
from calibrant._data.tables.plugins import installed_readers
from calibrant._data.tables.rows import Row, too_deep
from calibrant._data.tables.table import Table
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed

PLAIN = "table"
FORMATS = (LANGFUSE, LANGSMITH, PHOENIX, OTLP, INSPECT, PROMPTFOO, OPENAI_BATCH, ANTHROPIC_BATCH)
_OTHER_NAMES = {"openinference": "phoenix", "otel": "otlp", "opentelemetry": "otlp"}


def export_test(format: str | None) -> Callable[[Cells], bool]:
    """Whether an object belongs to an export, and so must reach its reader whole."""
    if format is None:
        return lambda cells: _recognised(cells) is not None
    named = _named(format)
    return named.accepts if named else lambda _: False


def read_export(table: Table, format: str | None, mapping: Mapping[str, str]) -> Table:
    """The traces of an export as rows. Any other table is returned as it is."""
    opening = list(islice(_filled_rows(table), 2))
    if format is not None:
        reader = _named(format)
    else:
        reader = _recognised(opening[0].cells) if opening else None
    if reader is None:
        return table

    def rows() -> Iterator[Row]:
        # An export that is one large object is parsed once.
        for place, cells in opening if len(opening) < 2 else _filled_rows(table):
            row = Row(place, respelled(cells, reader.keys))
            if not reader.accepts(row.cells):
                raise _not_of_format(table.name, row, reader)
            yield row

    traces = reader.read(rows, table.name)
    if format is None and _is_mapped_table(_explained(traces, table.name), mapping):
        return _as_table(table.name, reader, traces, lambda trace: {**trace.record, **trace.score_cells()})
    return _as_table(table.name, reader, traces, lambda trace: _with_mapped_cells(trace, mapping))


def is_built_in(format: str) -> bool:
    return _usual_name(format) in (PLAIN, *(reader.name for reader in FORMATS))


def _usual_name(format: str) -> str:
    name = format.strip().lower().replace("_", "-")
    return _OTHER_NAMES.get(name, name)


def _named(format: str) -> Format | None:
    """None for a plain table."""
    name = _usual_name(format)
    by_name = {reader.name: reader for reader in FORMATS}
    if name not in (*by_name, PLAIN):
        names = [*by_name, PLAIN, *installed_readers()]
        raise CalibrantError(
            f"There is no format `{excerpt(format, 40)}`.{did_you_mean(name, names)} "
            f"Formats: {listed(names)}."
        )
    return by_name.get(name)


def _recognised(cells: Cells) -> Format | None:
    # Only Langfuse has a column `output`. Beside another tool's columns, someone has chosen the reply.
    readers = (LANGFUSE,) if spelled("output", cells) else (*FORMATS, SCORE_LIST)
    for reader in readers:
        if reader.recognises(respelled(cells, reader.keys)):
            return reader
    return None


def _filled_rows(table: Table) -> Iterator[Row]:
    for row in table.rows():
        if not all(map(is_blank, row.cells.values())):
            yield row


def _not_of_format(name: str, row: Row, reader: Format) -> CalibrantError:
    columns = listed([excerpt(column, 40) for column in row.cells])
    return CalibrantError(
        f"{name}, {row.place}: a row in the format `{reader.name}` has {reader.needs}, and this one has "
        f"{columns}. Remove it, or name the file's format with {option('format')}. `{PLAIN}` reads rows as "
        "they are."
    )


def _explained(traces: Traces, name: str) -> Iterator[tuple[str, Trace]]:
    place = None
    try:
        for place, trace in traces():
            yield place, trace
    except NotAConversation as error:
        where = f"after {place}" if place else "in its first entry"
        raise CalibrantError(f"{name}, {where}: {error}. Export it again.") from None
    except RecursionError:
        raise too_deep(name) from None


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


def _with_mapped_cells(trace: Trace, mapping: Mapping[str, str]) -> dict[str, object]:
    """The map reaches into the export's own record too."""
    cells = trace.cells()
    for target in mapping.values():
        if reach(cells, target) is None and (value := reach(trace.record, target)) is not None:
            cells[target] = value
    return cells


def _as_table(
    name: str, reader: Format, traces: Traces, cells_of: Callable[[Trace], dict[str, object]]
) -> Table:
    origins: dict[str, list[str]] = {}

    def rows() -> Iterator[Row]:
        for place, trace in _explained(traces, name):
            cells = cells_of(trace)
            for field, origin in trace.origins.items():
                if cells.get(field) is trace.fields[field] and origin not in origins.setdefault(field, []):
                    origins[field].append(origin)
            yield Row(place, cells)

    return Table(name, rows, export=reader.name, origins=origins)
