"""A round as a table to fill in: the texts that the criteria show, an empty column for each, and no score."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from calibrant._calibration.rated import Rated
from calibrant._calibration.sampling.progress import criteria_to_ask
from calibrant._calibration.scores import scales_of
from calibrant._data.labels.ids import bare_id
from calibrant._data.labels.label import PLAN_COLUMN, Labels
from calibrant._data.labels.reading import read_labels
from calibrant._data.labels.sheet import SheetRow, read_sheet, unwritable, write_sheet
from calibrant._data.tables.formulas import guard_formula
from calibrant._data.tables.writing import write_table
from calibrant._data.text import as_text
from calibrant._errors import CalibrantError, counted
from calibrant._notices import quietly
from calibrant._rubric.schema import Rubric
from calibrant._rubric.steps import subjects_of
from calibrant._rubric.views import partial_view_of

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")


def write_round(path: Path, rubric: Rubric, items: Sequence[Rated], plan: Path) -> None:
    header, rows = _table(rubric, items, plan)
    write_table(path, header, ([row.get(column) for column in header] for row in rows), sheet="labels")


def append_round(path: Path, rubric: Rubric, items: Sequence[Rated], plan: Path) -> None:
    """To the labels file itself, where it has no row for an item yet."""
    if not path.exists():
        write_round(path, rubric, items, plan)
        return
    sheet = read_sheet(path)
    if sheet.header and ("id" not in sheet.header or "criterion" in sheet.header):
        raise unwritable(path, "it does not have `id` and a column for each criterion")
    present = {bare_id(str(row.get("id"))) for row in sheet.rows}
    header, rows = _table(rubric, [rated for rated in items if bare_id(rated.id) not in present], plan)
    for row in rows:
        cells = {column: row.get(column) for column in header}
        if sheet.separator:
            cells |= {column: guard_formula(cell) for column, cell in row.items() if isinstance(cell, str)}
        sheet.rows.append(cells)
    write_sheet(path, sheet)


def check_overwrite(path: Path, rubric: Rubric, kept: Labels | None, labels: Path) -> None:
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


def _table(rubric: Rubric, items: Sequence[Rated], plan: Path) -> tuple[list[str], list[SheetRow]]:
    names = [criterion.name for criterion in criteria_to_ask(rubric)] or ["verdict"]
    own = [*names, "note", PLAN_COLUMN]
    rows = []
    for rated in items:
        for step, texts in _subjects(rubric, rated):
            row: SheetRow = {"id": rated.id} if step is None else {"id": rated.id, "step": step}
            for field, text in texts.items():
                row[f"item.{field}" if field in (*own, "id", "step", "verdict") else field] = text
            rows.append(row | {PLAN_COLUMN: plan.name})
    shown = dict.fromkeys(column for row in rows for column in row if column != PLAN_COLUMN)
    ordered = sorted(
        shown or ["id"], key=lambda column: (column != "id", column != "step", column == "output")
    )
    return [*ordered, *own], rows


def _subjects(rubric: Rubric, rated: Rated) -> Iterator[tuple[int | None, dict[str, str]]]:
    """The item, and each of its steps that a criterion is asked of, with what a rater must read."""
    subjects = subjects_of(rated.item, criteria_to_ask(rubric) or rubric.criteria) if rated.item else []
    asked = [subject for subject in subjects if subject.criteria]
    if not asked:
        yield None, {}
    for subject in asked:
        texts: dict[str, str] = {}
        for criterion in subject.criteria:
            texts |= partial_view_of(subject.item, criterion)
            if criterion.checklist and (entries := subject.item.get(criterion.checklist)):
                texts[criterion.checklist] = as_text(entries)
        yield subject.step, texts
