"""A round to label, and its sheet: the texts, empty labels and no score."""

import zipfile
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from calibrant._answer import Answer, Finding
from calibrant._calibration.rated import Rated, has_text
from calibrant._calibration.sampling.plan import broke_off, criteria_to_ask, readable
from calibrant._commands import option
from calibrant._data.cells import as_id, fold, guard_formula
from calibrant._data.images import FOLDER, images_in, save_images
from calibrant._data.item import as_text
from calibrant._data.labels.reading import PLAN_COLUMN, Labels, bare_id
from calibrant._data.labels.shapes import LABEL_NAMES, UNNAMED_RATER
from calibrant._data.labels.sheet import SheetRow, read_sheet, unwritable, write_sheet
from calibrant._data.tables.columns import folded_names
from calibrant._data.tables.rows import Vocabulary
from calibrant._data.tables.table import open_table
from calibrant._data.tables.writing import write_table
from calibrant._errors import CalibrantError, counted
from calibrant._files import FileKind, StrPath, check_destination, has_content, same_file
from calibrant._json import Answered, Hidden
from calibrant._rubric.schema import Rubric, origin
from calibrant._rubric.views import partial_view_of, subjects_of

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")

# Rows are only added to it, and what adds them first makes sure that it reads as labels.
LABELS_FILE = FileKind("a labels file", lambda _: True)

_TO_LABEL = "to_label"  # the criteria that a row asks for, where the rows differ
_TO_VIEW = "files_to_view"  # the images that a row's texts name
# A text under one of these names would be read back as part of a label.
_RESERVED = folded_names(LABEL_NAMES) | {fold(name) for name in ("id", "group", "verdict", "met", _TO_LABEL)}


@dataclass(frozen=True, repr=False)
class Round(Answered):
    """The items to label next."""

    ids: tuple[str, ...]
    round: int  # from 1
    rounds: int  # the most that the plan has
    new: bool  # false where the round was drawn before, and `ids` are those that still lack labels
    design: str
    pool: int
    plan: Path
    sheet: Path | None
    answer: Hidden[Answer]

    def __repr__(self) -> str:
        return f"<{self.answer.headline.removesuffix('.')}>"


def plan_note(path: Path) -> Finding:
    message = f"Commit {path} with the labels, which do not count without it."
    return Finding("plan_kept", message, subject=str(path))


def sheet_path(out: StrPath | bool | None, labels: Path, number: int) -> Path | None:
    if out is None or out is False:
        return None
    if out is True:
        return labels.with_name(f"{labels.stem}.round-{number}.csv")
    if Path(out).suffix.lower() not in _SUFFIXES:
        raise CalibrantError(f"Cannot write a sheet to {out}. Name a {', '.join(_SUFFIXES)} file.")
    return Path(out)


def round_notes(sheet: Path | None, labels: Path, plan: Path) -> list[Finding]:
    if sheet is None:
        return [plan_note(plan)]
    merge = "" if same_file(sheet, labels) else f", and add its rows to {labels} under the same column names"
    message = f"Fill in {sheet}{merge}."
    if sheet.with_name(FOLDER).is_dir():
        message += f" Send the folder {FOLDER} with it: `{_TO_VIEW}` names the images of a row."
    return [Finding("sheet_written", message, subject=str(sheet)), plan_note(plan)]


def write_round(
    path: Path,
    rubric: Rubric,
    items: Sequence[Rated],
    labels: Path,
    kept: Labels | None,
    plan: Path,
    inputs: Sequence[object],
) -> None:
    """`kept` is what the file `labels` holds. The rows take its shape, so that they can be added to it."""
    kind = LABELS_FILE if same_file(path, labels) else FileKind("a sheet of `sample`", _is_sheet)
    check_destination(path, [*inputs, origin(rubric).path, plan], kind)
    long = kept is not None and kept.long
    header, rows = _table(rubric, items, plan, long=long)
    save_images(images_in(" ".join(str(cell) for row in rows for cell in row.values())), beside=path)
    if same_file(path, labels) and kept is not None:
        append_rows(path, header, rows, long=long)
        return
    # Whatever else an earlier sheet holds was typed by a rater, in whichever column.
    typed = _cells(path, but={"step", _TO_LABEL, *chain(*rows)})
    if typed and (lost := typed - _cells(labels)):
        raise CalibrantError(
            f"{path} holds {counted(len(lost), 'label or note', 'labels or notes')} that {labels} lacks. "
            f"Add its rows to {labels}, or name another {option('out')}."
        )
    write_table(path, header, ([row.get(column) for column in header] for row in rows), sheet="labels")


def append_rows(path: Path, header: Sequence[str], rows: Sequence[SheetRow], *, long: bool) -> None:
    """Those rows that the labels file does not have yet."""
    if path.suffix.lower() == ".xlsx":
        raise CalibrantError(
            f"Rows cannot be added to the workbook {path}. Name another {option('out')}, and copy from it."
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


def _cells(path: Path, but: Container[str] = ()) -> set[tuple[str, ...]]:
    """Each text in a file, with its place and its column."""
    cells = set()
    for row in _rows_in(path):
        for column, cell in row.items():
            if column not in but and (text := as_id(cell)):
                cells.add((*_place(row), column, text))
    return cells


def _rows_in(path: Path) -> list[SheetRow]:
    if not has_content(path):
        return []
    return [dict(row.cells) for row in open_table(path, Vocabulary({fold(PLAN_COLUMN)})).rows()]


def _is_sheet(path: Path) -> bool:
    """Its rows name their plan. So do those of the page's labels, which also have hashes."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as workbook:
            if "xl/worksheets/sheet2.xml" in workbook.namelist():
                return False
    try:
        rows = _rows_in(path)
    except CalibrantError:
        return False
    return bool(rows) and all(row.get(PLAN_COLUMN) and not row.get("anchors_hash") for row in rows)


def _table(
    rubric: Rubric, items: Sequence[Rated], plan: Path, *, long: bool
) -> tuple[list[str], list[SheetRow]]:
    names = [criterion.name for criterion in criteria_to_ask(rubric)] or ["verdict"]
    taken = {fold(name) for name in names} | _RESERVED
    rows = []
    for rated in (rated for rated in items if not broke_off(rated.item)):
        for step, asked, texts in _subjects(rubric, rated, names):
            row: SheetRow = {"id": rated.id, PLAN_COLUMN: plan.name}
            if step is not None:
                row["step"] = step
            for field, text in texts.items():
                row[f"item.{field}" if fold(field) in taken else field] = text
            if images := images_in(" ".join(texts.values())):
                row[_TO_VIEW] = "\n".join(f"{FOLDER}/{image.name}" for image in images)
            if long:
                rows += [row | {"criterion": name} for name in asked]
            else:
                rows.append(row if asked == names else row | {_TO_LABEL: ", ".join(asked) or "nothing"})
    to_fill = ["rater", "criterion", "label"] if long else ["rater", *names]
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
    subjects = subjects_of(rated.item, criteria or rubric.criteria)
    subjects = [replace(one, criteria=readable(one)) for one in subjects if readable(one)]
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
