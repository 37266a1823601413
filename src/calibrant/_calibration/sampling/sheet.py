"""A round as a table to fill in: the texts that the criteria show, an empty column for each, and no score."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from calibrant._calibration.copies import has_text
from calibrant._calibration.rated import Rated
from calibrant._calibration.sampling.plan import plan_path
from calibrant._calibration.sampling.progress import criteria_to_ask
from calibrant._calibration.scores import scales_of
from calibrant._data.cells import as_id
from calibrant._data.labels.ids import bare_id
from calibrant._data.labels.label import PLAN_COLUMN, Labels
from calibrant._data.labels.reading import read_labels
from calibrant._data.labels.shapes import LABEL_NAMES, UNNAMED_RATER
from calibrant._data.labels.sheet import SheetRow, read_sheet, unwritable, write_sheet
from calibrant._data.names import fold
from calibrant._data.tables.columns import folded_names
from calibrant._data.tables.formulas import guard_formula
from calibrant._data.tables.writing import write_table
from calibrant._data.text import as_text
from calibrant._errors import CalibrantError, counted
from calibrant._files import same_file
from calibrant._notices import quietly
from calibrant._rubric.schema import Rubric
from calibrant._rubric.steps import subjects_of
from calibrant._rubric.views import partial_view_of

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")

_TO_LABEL = "to_label"  # the criteria that a row asks for, where the rows differ
# A text under one of these names would be read back as part of a label.
_RESERVED = folded_names(LABEL_NAMES) | {fold(name) for name in ("id", "group", "verdict", "met", _TO_LABEL)}


def write_round(
    path: Path, rubric: Rubric, items: Sequence[Rated], labels: Path, kept: Labels | None
) -> None:
    """`kept` is what the file `labels` holds. The rows take its shape, so that they can be added to it."""
    into_labels = same_file(path, labels)
    if not into_labels:
        _check_overwrite(path, rubric, kept, labels)
    long = kept is not None and kept.long
    header, rows = _table(rubric, items, plan_path(labels), long=long)
    if into_labels and kept is not None:
        _append(path, header, rows, long=long)
    else:
        write_table(path, header, ([row.get(column) for column in header] for row in rows), sheet="labels")


def _append(path: Path, header: Sequence[str], rows: Sequence[SheetRow], *, long: bool) -> None:
    """Those rows that the labels file does not have yet."""
    if path.suffix.lower() == ".xlsx":
        raise CalibrantError(
            f"Rows cannot be added to the workbook {path}. Name another --out, and copy its rows over."
        )
    sheet = read_sheet(path)
    if "id" not in sheet.header or (long and not {"criterion", "label"} <= set(sheet.header)):
        raise unwritable(path, "its columns do not have Calibrant's own names")
    # The page's rows have a hash, and hold one label and no text, so there is no filling them in.
    present = {_place(row) for row in sheet.rows if not row.get("anchors_hash")}
    has_raters = any(row.get("rater") for row in sheet.rows)
    for row in rows:
        if _place(row) in present:
            continue
        cells = {column: row.get(column) for column in header}
        if sheet.separator:
            cells |= {column: guard_formula(cell) for column, cell in row.items() if isinstance(cell, str)}
        if has_raters:
            cells["rater"] = UNNAMED_RATER  # once one row has a rater, all need one
        sheet.rows.append(cells)
    write_sheet(path, sheet)


def _place(row: SheetRow) -> tuple[str, ...]:
    return tuple(bare_id(as_id(row.get(column)) or "") for column in ("id", "step", "criterion"))


def _check_overwrite(path: Path, rubric: Rubric, kept: Labels | None, labels: Path) -> None:
    """A sheet may be written over only if that loses nobody's work."""
    if not path.exists() or not path.stat().st_size:
        return
    try:
        with quietly():
            filled = read_labels(path, scales_of(rubric))
    except CalibrantError as error:
        raise CalibrantError(
            f"{path} exists, and would be overwritten. As labels it does not read: {error}"
        ) from None
    if lost := _entries(filled) - _entries(kept):
        raise CalibrantError(
            f"{path} holds {counted(len(lost), 'label')} that {labels} lacks. Add its "
            f"rows to {labels}, or name "
            "another --out."
        )


def _entries(labels: Labels | None) -> set[tuple[object, ...]]:
    if labels is None:
        return set()
    entries: set[tuple[object, ...]] = {(bare_id(one.id), one.passed) for one in labels.verdicts}
    return entries | {(bare_id(one.id), one.criterion, one.step, one.score) for one in labels.labels}


def _table(
    rubric: Rubric, items: Sequence[Rated], plan: Path, *, long: bool
) -> tuple[list[str], list[SheetRow]]:
    names = [criterion.name for criterion in criteria_to_ask(rubric)] or ["verdict"]
    taken = {fold(name) for name in names} | _RESERVED
    rows = []
    for rated in items:
        for step, asked, texts in _subjects(rubric, rated, names):
            row: SheetRow = {"id": rated.id, PLAN_COLUMN: plan.name}
            if step is not None:
                row["step"] = step
            for field, text in texts.items():
                row[f"item.{field}" if fold(field) in taken else field] = text
            if long:
                rows += [row | {"criterion": name} for name in asked]
            else:
                rows.append(row if asked == names else row | {_TO_LABEL: ", ".join(asked) or "nothing"})
    to_fill = ["rater", "criterion", "label"] if long else names
    own = [*to_fill, "note", PLAN_COLUMN]
    if any(_TO_LABEL in row for row in rows):
        own.insert(0, _TO_LABEL)
        rows = [{_TO_LABEL: ", ".join(names)} | row for row in rows]
    shown = dict.fromkeys(column for row in rows for column in row if column not in own)
    ordered = sorted(
        shown or ["id"], key=lambda column: (column != "id", column != "step", column == "output")
    )
    return list(dict.fromkeys([*ordered, *own])), rows


def _subjects(
    rubric: Rubric, rated: Rated, names: list[str]
) -> Iterator[tuple[int | None, list[str], dict[str, str]]]:
    """The item, and each of its steps that a criterion is asked of: which are, and what a rater must read."""
    if rated.item is None or not has_text(rated.item):
        yield None, names, {}
        return
    criteria = criteria_to_ask(rubric)
    subjects = [one for one in subjects_of(rated.item, criteria or rubric.criteria) if one.criteria]
    if not subjects:
        yield None, [] if criteria else names, {}
    for subject in subjects:
        texts: dict[str, str] = {}
        for criterion in subject.criteria:
            texts |= partial_view_of(subject.item, criterion)
            if criterion.checklist and (entries := subject.item.get(criterion.checklist)):
                texts[criterion.checklist] = as_text(entries)
        asked = [criterion.name for criterion in subject.criteria]
        yield subject.step, asked if criteria else names, texts
