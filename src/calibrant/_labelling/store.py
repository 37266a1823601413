"""One rater's labels in a file that other raters may be writing too."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from calibrant._data.cells import as_id
from calibrant._data.labels.reading import read_labels, spell_ids
from calibrant._data.labels.shapes import LABEL_NAMES, UNNAMED_RATER
from calibrant._data.labels.sheet import Sheet, SheetRow, read_sheet, unwritable, write_sheet
from calibrant._data.labels.values import unwrapped
from calibrant._data.names import fold
from calibrant._data.tables.columns import ITEM_NAMES, folded_names
from calibrant._errors import CalibrantError
from calibrant._rubric.label_hashes import anchors_hash
from calibrant._rubric.schema import Criterion, Rubric

_LOCK_SECONDS = 20
_FORMULA = re.compile(r"^(?='*[=+\-@])")
_ESCAPED = re.compile(r"^'(?='*[=+\-@])")


class Key(NamedTuple):
    id: str
    criterion: str
    step: int | None = None


@dataclass(frozen=True)
class RaterAnswer:
    label: str | None  # None for a note on a question that was skipped
    note: str | None = None
    met: str | None = None  # the checklist entries behind the label, by number
    item_hash: str | None = None
    anchors_hash: str | None = None


_BESIDE = ("note", "met", "item_hash", "anchors_hash")  # the fields of an Answer beside its label
_ADDED = ("step", "group", *_BESIDE)


class _Layout:
    """Which column holds what. A new file is long; a wide one stays wide, and gains a row for each label."""

    def __init__(self, sheet: Sheet, criteria: Sequence[Criterion]) -> None:
        self._columns = {fold(column): column for column in sheet.header}
        self._criteria = {fold(criterion.name): criterion.name for criterion in criteria}
        self._by_anchors = {anchors_hash(criterion): criterion.name for criterion in criteria}
        self.long = "criterion" in self._columns or not {*self._criteria, "verdict"} & self._columns.keys()
        self._own = {name: self._find(name) for name in ("id", "rater", "criterion", "label", *_ADDED)}
        self.clashes = [] if self.long else [name for name in _ADDED if fold(name) in self._criteria]

    def _find(self, name: str) -> str:
        spellings = map(fold, " ".join(LABEL_NAMES.get(name, (name,))).split())
        free = (word for word in spellings if self.long or word not in self._criteria)
        return next((self._columns[word] for word in free if word in self._columns), name)

    def __getitem__(self, name: str) -> str:
        return self._own[name]

    def label_column(self, criterion: str) -> str:
        return self["label"] if self.long else self._columns.get(fold(criterion), criterion)

    def criteria_of(self, row: SheetRow) -> list[str]:
        """The criteria that a row speaks of. In a wide row that holds only a note, the hash tells."""
        if self.long:
            named = self._criteria.get(fold(_cell(row, self["criterion"]) or ""))
        elif filled := [name for name in self._criteria.values() if _cell(row, self.label_column(name))]:
            return filled
        else:
            named = self._by_anchors.get(_cell(row, self["anchors_hash"]) or "")
        return [named] if named else []


def _cell(row: SheetRow, column: str) -> str | None:
    return as_id(unwrapped(row.get(column)))


class LabelStore:
    def __init__(self, path: Path, rubric: Rubric, rater: str, ids: Iterable[str]) -> None:
        self.path, self.rater = path, rater
        self._rubric, self._ids = rubric, frozenset(ids)
        self._check()

    def answers(self) -> dict[Key, RaterAnswer]:
        """This rater's own, read afresh."""
        with self._locked():
            sheet, layout = self._read()
        found: dict[Key, RaterAnswer] = {}
        for key, row in self._own_rows(sheet, layout):
            beside = {name: as_id(row.get(layout[name])) for name in _BESIDE}
            beside["note"] = _ESCAPED.sub("", beside["note"] or "") or None
            if (label := _cell(row, layout.label_column(key.criterion))) or key not in found:
                found[key] = RaterAnswer(label, **beside)
        return found

    def raters(self) -> list[str]:
        """Everyone who has a row in the file."""
        with self._locked():
            sheet, layout = self._read()
        return list(filter(None, dict.fromkeys(as_id(row.get(layout["rater"])) for row in sheet.rows)))

    def save(self, key: Key, answer: RaterAnswer, group: str | None = None) -> None:
        """Replace this rater's answer to one question. Every other cell stays as it is."""
        with self._locked():
            sheet, layout = self._read()
            self._name_earlier_rater(sheet, layout)
            column = layout.label_column(key.criterion)
            earlier = [row for found, row in self._own_rows(sheet, layout) if found == key]
            alone = [row for row in earlier if layout.criteria_of(row) == [key.criterion]]
            for row in earlier:
                row[column] = None
            if not alone:
                alone.append({layout["id"]: _inert(key.id), layout["rater"]: self.rater})
                alone[0] |= {layout["criterion"]: key.criterion} if layout.long else {}
                sheet.rows.append(alone[0])
            row = alone[0]
            row[column] = answer.label
            row[layout["note"]] = answer.note and _inert(answer.note)
            rest = {"step": key.step, "met": answer.met, "group": group}
            rest |= {"item_hash": answer.item_hash, "anchors_hash": answer.anchors_hash}
            row |= {layout[name]: cell for name, cell in rest.items() if cell or row.get(layout[name])}
            write_sheet(self.path, sheet)

    def _read(self) -> tuple[Sheet, _Layout]:
        sheet = read_sheet(self.path)
        return sheet, _Layout(sheet, self._rubric.criteria)

    def _own_rows(self, sheet: Sheet, layout: _Layout) -> Iterator[tuple[Key, SheetRow]]:
        rater = self.rater.casefold()
        rows = [r for r in sheet.rows if (as_id(r.get(layout["rater"])) or UNNAMED_RATER).casefold() == rater]
        written = [as_id(row.get(layout["id"])) or "" for row in rows]
        ids = spell_ids(written, self._ids)
        for id, row in zip(written, rows, strict=True):
            step = re.match(r"[0-9]{1,9}", as_id(row.get(layout["step"])) or "")
            for criterion in layout.criteria_of(row) if id in ids else ():
                yield Key(ids[id], criterion, int(step[0]) if step else None), row

    @staticmethod
    def _name_earlier_rater(sheet: Sheet, layout: _Layout) -> None:
        """Once one row has a rater, all need one. This is the name by which they were read until now."""
        if not any(as_id(row.get(layout["rater"])) for row in sheet.rows):
            for row in sheet.rows:
                if as_id(row.get(layout["id"])):
                    row[layout["rater"]] = UNNAMED_RATER

    @contextmanager
    def _locked(self) -> Iterator[None]:
        target = self.path.resolve()
        try:
            with FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_SECONDS):
                yield
        except Timeout:
            raise CalibrantError(f"Another program is holding {self.path}. Try again.") from None
        except OSError as error:
            raise CalibrantError(f"Cannot write {self.path}: {error.strerror or error}.") from error

    def _check(self) -> None:
        """Refuse a file in which this class would see other labels than `calibrate` does."""
        read_sheet(self.path)  # so that a file of the wrong kind gets no lock file
        with self._locked():
            sheet, layout = self._read()
            if not sheet.header:
                return
            texts = folded_names({name: ITEM_NAMES[name] for name in ("output", "messages", "steps")})
            if texts & {fold(column) for column in sheet.header}:
                raise unwritable(self.path, "it holds items too")
            if layout["id"] not in sheet.header:
                raise unwritable(self.path, "its first row has no `id` column")
            if layout.clashes:
                raise unwritable(
                    self.path, f"the criterion `{layout.clashes[0]}` has a reserved column's name"
                )
            if not sheet.rows:
                return
            scales = {criterion.name: criterion.scale for criterion in self._rubric.criteria}
            read = {label.criterion for label in read_labels(self.path, scales).labels}
        cells = ((name, row) for row in sheet.rows for name in layout.criteria_of(row))
        if read != {name for name, row in cells if _cell(row, layout.label_column(name))}:
            raise unwritable(self.path, "its labels are not under the criteria's own names")


def _inert(text: str) -> str:
    """With the apostrophe that keeps a spreadsheet from running the text as a formula."""
    return _FORMULA.sub("'", text)
