"""One rater's labels in a file that other raters may be writing too, and which of its columns holds what."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from calibrant._data.cells import as_id, escape_formula, fold, guard_formula, unescape_formula
from calibrant._data.labels.reading import PLAN_COLUMN, Labels, read_labels, spell_ids
from calibrant._data.labels.shapes import LABEL_NAMES, UNNAMED_RATER
from calibrant._data.labels.sheet import Sheet, SheetRow, locked, read_sheet, unwritable, write_sheet
from calibrant._data.labels.values import unwrapped
from calibrant._data.tables.columns import ITEM_NAMES, folded_names
from calibrant._rubric.label_hashes import anchors_hash
from calibrant._rubric.schema import Criterion, Rubric

# The columns that the page adds to a file of either shape.
_ADDED = ("step", "group", "note", "met", "item_hash", "anchors_hash", PLAN_COLUMN)


class Key(NamedTuple):
    id: str
    criterion: str
    step: int | None = None

    @property
    def name(self) -> str:
        return f"{self.criterion} · step {self.step}" if self.step else self.criterion


@dataclass(frozen=True)
class RaterAnswer:
    label: str | None = None  # None for a note on a question that was skipped
    note: str | None = None
    met: str | None = None  # the checklist entries behind the label, by number
    item_hash: str | None = None
    anchors_hash: str | None = None


class Layout:
    """A new file is long; a wide one stays wide, and gains a row for each label."""

    def __init__(self, sheet: Sheet, criteria: Sequence[Criterion]) -> None:
        self._header = {fold(column): column for column in sheet.header}
        self._criteria = {fold(criterion.name): criterion.name for criterion in criteria}
        self._by_anchors = {anchors_hash(criterion): criterion.name for criterion in criteria}
        has_label_columns = any(name in self._header for name in (*self._criteria, "verdict"))
        self.long = "criterion" in self._header or not has_label_columns
        self._columns = {name: self._find(name) for name in ("id", "rater", "criterion", "label", *_ADDED)}

    def __getitem__(self, name: str) -> str:
        """The column for `id`, `rater`, `note` and so on, as the file spells it."""
        return self._columns[name]

    def text(self, row: SheetRow, name: str) -> str | None:
        """A row's `id`, `rater`, `note` and so on; None where the cell is blank."""
        return as_id(row.get(self[name]))

    def label_column(self, criterion: str) -> str:
        if self.long:
            return self["label"]
        return self._header.get(fold(criterion), escape_formula(criterion))

    def label(self, row: SheetRow, criterion: str) -> str | None:
        return _unwrapped_cell(row, self.label_column(criterion))

    def answer(self, row: SheetRow, criterion: str) -> RaterAnswer:
        note = self.text(row, "note")
        details = (self.text(row, name) for name in ("met", "item_hash", "anchors_hash"))
        return RaterAnswer(self.label(row, criterion), note and unescape_formula(note), *details)

    def rater(self, row: SheetRow) -> str:
        return (self.text(row, "rater") or UNNAMED_RATER).casefold()

    def step(self, row: SheetRow) -> int | None:
        digits = re.match(r"[0-9]{1,9}", self.text(row, "step") or "")
        return int(digits[0]) if digits else None

    def criteria_of(self, row: SheetRow) -> list[str]:
        """The criteria that a row speaks of. In a wide row that holds only a note, the hash tells."""
        if self.long:
            written = _unwrapped_cell(row, self["criterion"]) or ""
            criterion = self._criteria.get(fold(written))
        else:
            if labelled := [name for name in self._criteria.values() if self.label(row, name)]:
                return labelled
            written = _unwrapped_cell(row, self["anchors_hash"]) or ""
            criterion = self._by_anchors.get(written)
        return [criterion] if criterion else []

    def _find(self, name: str) -> str:
        aliases = " ".join(LABEL_NAMES.get(name, (name,))).split()
        for alias in map(fold, aliases):
            holds_a_criterion = not self.long and alias in self._criteria
            if alias in self._header and not holds_a_criterion:
                return self._header[alias]
        return name


def _unwrapped_cell(row: SheetRow, column: str) -> str | None:
    return as_id(unwrapped(row.get(column)))


class LabelStore:
    def __init__(self, path: Path, rubric: Rubric, rater: str, ids: Iterable[str]) -> None:
        self.path = path
        self.rater = rater
        self.plan: str | None = None  # the name of the sampling plan that drew the items
        self._rubric = rubric
        self._ids = frozenset(ids)
        self.earlier = self._checked()  # everyone's labels, when the file was opened

    def answers(self) -> dict[Key, RaterAnswer]:
        """This rater's own, read afresh. A question with no row has an empty answer."""
        with locked(self.path):
            return self._answers_in(*self._read())

    def labelled_by_others(self) -> set[Key]:
        with locked(self.path):
            sheet, layout = self._read()
        return {key for key, row in self._rows(sheet, layout, own=False) if layout.label(row, key.criterion)}

    def update(
        self, key: Key, change: Callable[[RaterAnswer], RaterAnswer], group: str | None = None
    ) -> tuple[RaterAnswer, RaterAnswer]:
        """Change this rater's answer to one question, and return it as it was and as it is.

        One lock covers the reading and the writing, and every other cell stays as it is.
        """
        with locked(self.path):
            sheet, layout = self._read()
            before = self._answers_in(sheet, layout)[key]
            answer = change(before)
            _name_earlier_rater(sheet, layout)
            row = self._make_room(key, sheet, layout)
            row[layout.label_column(key.criterion)] = answer.label and guard_formula(answer.label)
            row[layout["note"]] = answer.note and escape_formula(answer.note)
            optional_cells = {
                "step": key.step,
                "met": answer.met,
                "group": group and escape_formula(group),
                "item_hash": answer.item_hash,
                "anchors_hash": answer.anchors_hash,
                PLAN_COLUMN: self.plan and escape_formula(self.plan),
            }
            for name, cell in optional_cells.items():
                # The file gains a column only once there is something to put in it.
                if cell or row.get(layout[name]):
                    row[layout[name]] = cell
            write_sheet(self.path, sheet)
        return before, answer

    def _answers_in(self, sheet: Sheet, layout: Layout) -> dict[Key, RaterAnswer]:
        answers: dict[Key, RaterAnswer] = defaultdict(RaterAnswer)
        for key, row in self._rows(sheet, layout):
            answer = layout.answer(row, key.criterion)
            if answer.label or key not in answers:
                answers[key] = answer
        return answers

    def _make_room(self, key: Key, sheet: Sheet, layout: Layout) -> SheetRow:
        """Clear this rater's earlier labels for a question, and return a row that is for it alone."""
        earlier = [row for row_key, row in self._rows(sheet, layout) if row_key == key]
        reusable = [row for row in earlier if layout.criteria_of(row) == [key.criterion]]
        for row in earlier:
            row[layout.label_column(key.criterion)] = None
        if reusable:
            return reusable[0]
        row = {layout["id"]: escape_formula(key.id), layout["rater"]: self.rater}
        if layout.long:
            row[layout["criterion"]] = escape_formula(key.criterion)
        sheet.rows.append(row)
        return row

    def _read(self) -> tuple[Sheet, Layout]:
        sheet = read_sheet(self.path)
        return sheet, Layout(sheet, self._rubric.criteria)

    def _rows(self, sheet: Sheet, layout: Layout, *, own: bool = True) -> Iterator[tuple[Key, SheetRow]]:
        """This rater's rows on these items, or everyone else's. A wide row comes once for each criterion."""
        rows = [row for row in sheet.rows if (layout.rater(row) == self.rater.casefold()) == own]
        item_ids = spell_ids([layout.text(row, "id") or "" for row in rows], self._ids)
        for row in rows:
            if id := item_ids.get(layout.text(row, "id") or ""):
                for criterion in layout.criteria_of(row):
                    yield Key(id, criterion, layout.step(row)), row

    def _checked(self) -> Labels | None:
        """Refuse a file in which this class would see other labels than `calibrate` does."""
        read_sheet(self.path)  # so that a file of the wrong kind gets no lock file
        with locked(self.path):
            sheet, layout = self._read()
            if not sheet.header:
                return None
            self._check_header(sheet, layout)
            if not sheet.rows:
                return None
            given = read_labels(self.path, self._rubric.scales, set_aside_off_scale=True)
        found = {label.criterion for label in (*given.labels, *given.unreadable)}
        seen = {name for row in sheet.rows for name in layout.criteria_of(row) if layout.label(row, name)}
        if found != seen:
            raise unwritable(self.path, "its labels are not under the criteria's own names")
        return given

    def _check_header(self, sheet: Sheet, layout: Layout) -> None:
        item_columns = folded_names({name: ITEM_NAMES[name] for name in ("output", "messages", "steps")})
        # The texts in a round's sheet are copies.
        if PLAN_COLUMN not in sheet.header and any(fold(column) in item_columns for column in sheet.header):
            raise unwritable(self.path, "it holds items too")
        if layout["id"] not in sheet.header:
            raise unwritable(self.path, "its first row has no `id` column")
        for name in () if layout.long else self._rubric.scales:
            if fold(name) in map(fold, _ADDED):
                raise unwritable(self.path, f"the criterion `{name}` has a reserved column's name")


def _name_earlier_rater(sheet: Sheet, layout: Layout) -> None:
    """Once one row has a rater, all need one. This is the name by which rows with none are read."""
    if any(layout.text(row, "rater") for row in sheet.rows):
        return
    for row in sheet.rows:
        if layout.text(row, "id"):
            row[layout["rater"]] = UNNAMED_RATER
