import csv

import pytest
from openpyxl import load_workbook

from calibrant._report.ci_files import export
from tests.runs import ERROR, make_run

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1"]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_holds_results_and_items(tmp_path):
    item = {"output": 'Größe, "so"\nnext', "context": ["a", "b"], "delta": -1.5, "written": "-2"}
    export(make_run([{"quality": 3, **item}, {"quality": ERROR, "late": "x"}]), tmp_path / "out.csv")
    first, second = read_csv(tmp_path / "out.csv")
    assert (first["verdict"], first["quality"], first["quality.reason"]) == ("pass", "3.0", "It earns 3.")
    assert [first[f"item.{key}"] for key in item] == [item["output"], '["a", "b"]', "-1.5", "-2"]
    assert (second["overall"], second["quality"], second["quality.error"]) == ("", "", "timed out")
    assert second["item.late"] == "x"


@pytest.mark.parametrize("text", FORMULAS)
def test_csv_text_is_never_a_formula(tmp_path, text):
    export(make_run([{"id": text, "quality": 3, "output": text}]), tmp_path / "out.csv")
    (row,) = read_csv(tmp_path / "out.csv")
    assert row["id"] == row["item.output"] == f"'{text}"


def test_workbook_text_stays_text(tmp_path, caplog):
    texts = ["=1+1", "#N/A", "007", "bell\x07", "x" * 40_000, 12345678901234567]
    export(make_run({"quality": 2, "output": text} for text in texts), tmp_path / "out.xlsx")
    columns = {header.value: cells for header, *cells in load_workbook(tmp_path / "out.xlsx").active.columns}
    expected = ["=1+1", "#N/A", "007", "bell\\x07", "x" * 32_767, "12345678901234567"]
    assert [(cell.value, cell.data_type) for cell in columns["item.output"]] == [
        (text, "s") for text in expected
    ]
    assert columns["overall"][0].value == 0.5
    assert "cuts 1 cell" in caplog.text
