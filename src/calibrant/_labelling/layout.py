"""Which column of a labels file holds what."""

from collections.abc import Sequence

from calibrant._data.cells import as_id
from calibrant._data.labels.label import PLAN_COLUMN
from calibrant._data.labels.shapes import LABEL_NAMES
from calibrant._data.labels.sheet import Sheet, SheetRow
from calibrant._data.labels.values import unwrapped
from calibrant._data.names import fold
from calibrant._data.tables.formulas import escape_formula
from calibrant._rubric.label_hashes import anchors_hash
from calibrant._rubric.schema import Criterion

# The columns that the page adds to a file of either shape.
_ADDED = ("step", "group", "note", "met", "item_hash", "anchors_hash", PLAN_COLUMN)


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

    def clashes(self) -> list[str]:
        """The added columns that a wide file needs for criteria of the same name."""
        if self.long:
            return []
        return [name for name in _ADDED if fold(name) in self._criteria]

    def text(self, row: SheetRow, name: str) -> str | None:
        """A row's `id`, `rater`, `note` and so on; None where the cell is blank."""
        return as_id(row.get(self[name]))

    def label_column(self, criterion: str) -> str:
        if self.long:
            return self["label"]
        return self._header.get(fold(criterion), escape_formula(criterion))

    def label(self, row: SheetRow, criterion: str) -> str | None:
        return _unwrapped_cell(row, self.label_column(criterion))

    def criteria_of(self, row: SheetRow) -> list[str]:
        """The criteria that a row speaks of. In a wide row that holds only a note, the hash tells."""
        if self.long:
            written = _unwrapped_cell(row, self["criterion"]) or ""
            criterion = self._criteria.get(fold(written))
        else:
            labelled = [name for name in self._criteria.values() if self.label(row, name)]
            if labelled:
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
