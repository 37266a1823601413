"""What raters wrote in their own words: in a column beside the label, or under a tool's text question."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from calibrant._data.cells import as_id, first_of, fold, reach, unescape_formula
from calibrant._data.labels.reading import Labels, read_labels
from calibrant._data.labels.shapes import UNNAMED_RATER, LabelTable, open_labels
from calibrant._data.labels.tools import cell_entries
from calibrant._data.reading import Reading
from calibrant._data.tables.columns import map_option
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError
from calibrant._scale import Scale


@dataclass(frozen=True, slots=True)
class Note:
    id: str
    rater: str
    text: str
    item_hash: str | None = None  # of the text that the rater saw, where the note is on the verdict


def read_notes(
    source: Source, reading: Reading, *, in_items: bool = False, scales: Mapping[str, Scale] | None = None
) -> tuple[Labels, list[Note]]:
    """The verdicts, and every note, also of a row with no verdict. Raises where there is no note."""
    labels = read_labels(source, scales or {}, reading, in_items=in_items)
    table = open_labels(source, [*(scales or ()), "verdict"], reading, in_items=in_items)
    records = table.records
    if notes := list(_notes(table)):
        return labels, notes
    if "note" in records.columns.unmet:
        raise records.columns.missing("note")
    raise CalibrantError(
        f"{records.name} holds no notes. Say why each item fails in a `note` column, or name the column "
        f"that does with {map_option('note')}. {records.columns}"
    )


def _notes(table: LabelTable) -> Iterator[Note]:
    found = table.records.columns
    columns = [column for column in found.unmapped if fold(column) in table.note_names]
    if "note" in found.mapped:
        columns = [found.mapped["note"]]
    for id, _, _, cells in table.records:
        entries = [entry for entry in table.entries(cells) if not entry.left_out]
        if not entries:
            continue  # work that was withdrawn, or never done
        written = [entry for entry in entries if fold(entry.name) in table.note_names]
        only_rater = entries[0].rater if len({entry.rater for entry in entries}) == 1 else None
        for column in columns:
            written += cell_entries(only_rater, column, reach(cells, column))

        has_verdict = any(fold(entry.name) == "verdict" for entry in entries)
        item_hash = table.details(cells).get("item_hash") if has_verdict else None
        for rater, _, value, left_out in written:
            if not left_out and (text := _text(value)):
                yield Note(id, rater or UNNAMED_RATER, text, item_hash)


def _text(value: object) -> str:
    """Label Studio gives `{"text": [...]}`, and Argilla `{"value": ...}`."""
    if isinstance(value, dict) and not value.keys().isdisjoint(("text", "value")):
        return _text(first_of(value, "text", "value"))
    if isinstance(value, list):
        return "\n".join(_text(part) for part in value).strip()
    return unescape_formula(as_id(value) or "")
