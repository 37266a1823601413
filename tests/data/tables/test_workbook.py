import pytest
from openpyxl import Workbook

from calibrant import CalibrantError
from calibrant._data.items import read_items
from calibrant._data.reading import Reading


def save(rows, **strays):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in strays.items():
        book.active[place] = value
    book.save("items.xlsx")
    return "items.xlsx"


def test_a_stray_cell_adds_one_column(workdir):
    rows = [["id", "output"], *([n, "Yes."] for n in range(20))]
    items = list(read_items(save(rows, XFD7="x")))
    assert len(items) == 20 and items[5].row == {"id": 5, "output": "Yes.", "column 16384": "x"}


def test_an_unnamed_column_keeps_its_number_in_the_sheet(workdir):
    header = [None, "id", None, None, "input"]
    rows = [header, [None, "a", None, "Yes.", "Q"], header, [None, "b", None, "No.", "Q"]]
    items = read_items(save(rows), Reading(map={"output": "column 4"}))
    assert [item.fields["output"] for item in items] == ["Yes.", "No."]


def test_a_sheet_that_is_nearly_all_empty_is_refused(workdir, monkeypatch):
    monkeypatch.setattr("calibrant._data.tables.workbook.MAX_EMPTY_CELLS", 1000)
    rows = [["id", "output"], *([n, "Yes."] for n in range(20)), ["x"] * 100]
    with pytest.raises(CalibrantError, match="over 1,000 empty cells"):
        list(read_items(save(rows)))
