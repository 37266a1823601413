import csv
import json

import pytest
from openpyxl import load_workbook

from calibrant import CalibrantError
from calibrant._data.items import read_items
from calibrant._data.tables import writing
from calibrant._data.tables.writing import write_table

SUFFIXES = [".csv", ".tsv", ".xlsx", ".jsonl"]


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".CSV"])
def test_a_table_reads_back(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    rows = [["007", 'Größe,\t"so"\nnext'], ["a2", "東京"]]
    write_table(path, ["id", "output"], iter(rows))
    assert [[item.id, item.get("output")] for item in read_items(path)] == rows


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_delimited_text_is_never_a_formula(tmp_path, suffix, separator):
    path = tmp_path / f"table{suffix}"
    write_table(path, ["=a", "b", "c", "d"], [["@SUM(A1)", "-2", None, ["x"]]])
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(csv.reader(file, delimiter=separator))
    assert lines == [["'=a", "b", "c", "d"], ["'@SUM(A1)", "-2", "", '["x"]']]


def test_a_workbook_and_json_lines_need_no_apostrophe(tmp_path):
    for name in ("table.xlsx", "table.jsonl"):
        write_table(tmp_path / name, ["text", "list"], [["=1+1", ["x"]]], sheet="sample")
    cell = load_workbook(tmp_path / "table.xlsx")["sample"]["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert json.loads((tmp_path / "table.jsonl").read_bytes()) == {"text": "=1+1", "list": ["x"]}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_earlier_file(tmp_path, suffix):
    def rows():
        yield ["a1"]
        raise CalibrantError("The items changed.")

    path = tmp_path / "out" / f"table{suffix}"
    write_table(path, ["id"], [["a0"]])
    before = path.read_bytes()
    with pytest.raises(CalibrantError, match="items changed"):
        write_table(path, ["id"], rows())
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_more_rows_than_a_worksheet_holds_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MOST_WORKSHEET_ROWS", 3)
    write_table(tmp_path / "full.xlsx", ["id"], [[1], [2]])
    with pytest.raises(CalibrantError, match="3 rows at most"):
        write_table(tmp_path / "over.xlsx", ["id"], [[1], [2], [3]])


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(CalibrantError, match=r"Name a \.csv, \.tsv, \.xlsx or \.jsonl file"):
        write_table(tmp_path / "table.ods", ["id"], [])


def test_a_full_disk_is_a_message(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(CalibrantError, match=r"Cannot write .*table\.xlsx"):
            write_table(tmp_path / "table.xlsx", ["output"], [["text " * 200]] * 500)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not (tmp_path / "table.xlsx").exists()
