"""Opening a table of labels or scores, and refusing one that is something else."""

import shlex
from collections.abc import Collection, Sequence

from calibrant._data.labels.shapes import LABEL_NAMES, IsLabel, Shape, find_shape
from calibrant._data.names import fold
from calibrant._data.reading import Reading
from calibrant._data.tables.columns import ITEM_NAMES, Columns, folded_names
from calibrant._data.tables.records import Records, open_records
from calibrant._data.tables.rows import Vocabulary
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError

_OUTPUTS = folded_names({name: ITEM_NAMES[name] for name in ("output", "output_a", "messages", "steps")})


def open_labels(
    source: Source,
    wanted: Sequence[str],
    reading: Reading,
    what: str,
    is_label: IsLabel,
) -> tuple[Records, Shape]:
    mapping = reading.map
    telling = set()
    for name in (*wanted, "criterion"):
        telling.add(fold(name))
        if mapping and name in mapping:
            telling.add(fold(mapping[name]))
    records = open_records(source, Vocabulary(telling, folded_names(LABEL_NAMES)), reading, what)
    columns = records.columns
    if not columns.names:
        raise CalibrantError(f"{records.name} holds no {what}.")
    if {"format", "signature", "criteria"} <= set(columns.names):
        raise CalibrantError(
            f"{records.name} holds a judge's results, not {what} in a table. Give it as --scores."
        )
    if what != "scores" and _is_export(columns.names, wanted):
        raise CalibrantError(
            f"{records.name} holds the judge's own scores, as --export writes them, "
            "and not labels. Give it as "
            "--scores. Labels must come from people who have not seen the scores: run `calibrant label`."
        )
    shape = find_shape(columns, wanted, is_label, of_people=what != "scores")
    # The map may be meant for the labels, and a judge's scores need no rater.
    if what != "scores" and "rater" in columns.unmet and not columns.find("rater", LABEL_NAMES["rater"]):
        raise columns.missing("rater")
    # Away from its item a row number proves nothing: one blank or sorted row would shift every label.
    if records.id_column is None and _OUTPUTS.isdisjoint(map(fold, (*columns.names, *columns.mapped))):
        raise _no_id_column(columns)
    return records, shape


def _is_export(names: Collection[str], wanted: Collection[str]) -> bool:
    """Whether it has the columns that Calibrant writes for a result, even with some of them removed."""
    of_items = any(name.startswith("item.") for name in names)
    for name in names:
        criterion, _, key = name.rpartition(".")
        if criterion.endswith(".responses"):  # Argilla's
            continue
        if key in ("level", "status") and (criterion in names or f"{criterion}.error" in names or of_items):
            return True
        if key in ("reason", "error") and criterion in names and of_items:
            return True
    if "overall" in wanted or not {"verdict", "overall"} <= set(names):
        return False
    # People may give these two as well, but beside columns of their own, such as a name or a note.
    return all(name in ("id", "overall", *wanted) or "." in name for name in names)


def _no_id_column(columns: Columns) -> CalibrantError:
    likely = [column for column in columns.names if fold(column).endswith("id")]
    column = likely[0] if likely else "COLUMN"
    return CalibrantError(
        f"{columns.table.name} has no `id` column. {columns} "
        f"Name it with --map {shlex.quote(f'id={column}')}. "
        "Where the items have no ids, add a column with their row numbers, from 1."
    )
