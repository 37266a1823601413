import datetime
import json
import os
import subprocess
import sys
import threading

import pytest

from calibrant._data.decoding import read_text
from calibrant._data.items import read_items
from calibrant._data.tables.rows import MAX_ROW_CHARACTERS, Vocabulary
from calibrant._data.tables.table import open_table
from calibrant._errors import CalibrantError

EXPECTED = Vocabulary({"output"}, {"id"})
CLEAN = 'id,output\n007,"Café, 5 €"\nNA,"two\nlines"\n'
ROWS = [{"id": "007", "output": "Café, 5 €"}, {"id": "NA", "output": "two\nlines"}]
LINES = [json.dumps(row) for row in ROWS]


def cells(source, **options):
    return [row.cells for row in open_table(source, EXPECTED, **options).rows()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(write, encoding):
    path = write(CLEAN.replace("\n", "\r\n").encode(encoding))
    assert cells(path) == ROWS
    assert read_text(path) == CLEAN


@pytest.mark.parametrize(
    "output", ["\x1b[31mred\x1b[0m", "x\u200b\xa0y", "cafÃ© â€™", "<meta charset=windows-1252> é", "返金 😀"]
)
@pytest.mark.parametrize("padding", ["", " "])  # only an even number of bytes could be UTF-16
def test_odd_text_in_utf8_is_still_utf8(write, caplog, output, padding):
    text = f"id,input,output\n1,a{padding},{output}\n"
    assert read_text(write(text.encode())) == text
    assert not caplog.text


@pytest.mark.parametrize(
    "output", ["Café", "„groß“", "«\xa0été\xa0»", "don’t", "Åsa Öberg", "Søren Novotný 5 m³"]
)
def test_windows_1252_is_named_once(write, warned, output):
    items = read_items(write(f"id,input,output\n1,Where is it?,{output}\n".encode("cp1252")))
    assert [item.get("output") for item in items] == [output]
    assert warned() == ["not_utf8"]


@pytest.mark.parametrize(
    "content",
    [
        "id,output\n1,Возврат придёт завтра\n".encode("cp1251"),
        "id,output\n1,退款明天到账\n".encode("gbk"),
        "id,output\n1,Zwrot pieniędzy został wysłany i może przyjść jutro\n".encode("cp1250"),
        "id,output\n1,café\n".encode() + "2,café\n".encode("cp1252"),
    ],
    ids=["Cyrillic", "Chinese", "Polish", "mixed"],
)
def test_another_encoding_is_refused_and_not_given_wrong_letters(write, content):
    with pytest.raises(CalibrantError, match="save it as UTF-8"):
        read_items(write(content))


@pytest.mark.parametrize(
    "text",
    [
        'id;output\n007;Café, 5 €\nNA;"two\nlines"',
        'id\toutput\n007\tCafé, 5 €\nNA\t"two\nlines"\n',
        'sep=|\nid|output\n007|Café, 5 €\nNA|"two\nlines"\n',
        'id, output\n007, "Café, 5 €"\nNA, "two\nlines"\n',
        'id,output\n007,"Café, 5 €",\nNA,"two\nlines",\n',
        "Output,\n\n" + CLEAN,
        "Replies, March, second batch\n" + CLEAN,
        "# exported, by hand\n" + CLEAN,
        CLEAN.replace("\nNA", "\n\n,\nid,output\nNA"),
        CLEAN.replace("\n", "\r"),
        f"```csv\n{CLEAN}```\n",
        CLEAN + "\nTotal,2\nExported on 3 March\n",
    ],
)
def test_csv_as_people_save_it(write, text):
    assert cells(write(text)) == ROWS


def test_only_the_end_of_a_table_can_be_a_total(write, caplog):
    assert [row["id"] for row in cells(write("id,output\na,1\ntotal,2\nb,3\nAverage,2\n"))] == [
        "a",
        "total",
        "b",
    ]
    assert "row 5: `Average 2` was taken for a total" in caplog.text


def test_a_fence_inside_a_cell_is_text(write):
    assert cells(write('id,output\n1,"```python\n```\nx\n```"\n'))[0]["output"] == "```python\n```\nx\n```"


@pytest.mark.parametrize("outputs", [['"Yes" he said', "no"], ['"opens', 'closes"']])
def test_tsv_without_quoting(write, outputs):
    text = "id\toutput\n" + "".join(f"{n}\t{output}\n" for n, output in enumerate(outputs))
    assert [row["output"] for row in cells(write(text, "t.tsv"))] == outputs


def test_a_quoted_empty_cell_in_one_column_is_a_row(write):
    assert cells(write('output\na\n""\n\nb\n')) == [{"output": "a"}, {"output": ""}, {"output": "b"}]


def test_rows_whose_last_cells_were_left_off_are_read(write, warned):
    table = open_table(write("id,output,topic\n1,a,t\n2,one line\n3,another line\n"), EXPECTED)
    assert len(list(table.rows())) == len(list(table.rows())) == 3
    assert warned() == ["uneven_row"]


@pytest.mark.parametrize(
    "text",
    [
        "id,output,topic\n1,first line\nsecond line,t\n2,a,t\n",
        "id,topic,output\n1,t,first line\nsecond line, and more\n2,t,a\n",
        "input,output\nWhy so?,first line\nsecond line\nAnd why?,a\n",
    ],
)
def test_a_line_break_outside_quotes_does_not_split_an_item(write, text):
    with pytest.raises(CalibrantError, match=r"row 3 .* the rest of the row above"):
        cells(write(text))


@pytest.mark.parametrize(
    "text",
    [
        "\n\n".join(LINES),
        f"// exported\n{LINES[0]},\n# more\n\ufeff{LINES[1]}",
        f"```json\n{json.dumps(ROWS, indent=2)}\n```",
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps({"version": 2, "data": ROWS}),
        json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
        json.dumps({key: {n: row[key] for n, row in enumerate(ROWS)} for key in ROWS[0]}),
        json.dumps({"columns": list(ROWS[0]), "data": [list(row.values()) for row in ROWS]}),
        json.dumps({row["id"]: {"output": row["output"]} for row in ROWS}),
    ],
)
def test_json_layouts(write, text):
    assert cells(write(text, "t.json")) == ROWS


def test_json_values_that_cannot_be_stored_are_mended(write):
    assert cells(write('{"output": "cut \\ud83d", "a": NaN, "b": 1e999}', "no-suffix")) == [
        {"output": "cut \ufffd", "a": None, "b": "inf"}
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "id,output\n1,a\n2,b, c\n", "row 3 has 3 cells.*`c` has no column"),
        ("t.csv", 'id,output\n1,"a\nb"\n2,"open\n3,c\n', r"row 3 \(line 4\): a cell opens with a quote"),
        ("t.csv", "id,output,output\n1,a,b\n", "columns 2 and 3 are both named `output`"),
        ("t.jsonl", '{"output": "a"}\n{"output": "b\n{"output": "c"}', "line 2: not valid JSON"),
        ("t.jsonl", '{"output": "a", "output": "b"}', "line 1: the key `output` has two values"),
        ("t.jsonl", '{"output": "a"}\n"b"', "line 2: found `b` where a row should be"),
        ("t.json", '[{"output": "a"},\n', "never closed"),
        ("t.json", json.dumps({"train": ROWS, "test": ROWS}), r"several lists \(train, test\)"),
        ("t.jsonl", '{"a":' + "[" * 200 + "]" * 200 + "}", "nested more than 100 deep"),
        ("t.jsonl", '{"a":' + "[" * 9000 + "]" * 9000 + "}", "nested more than 100 deep"),
        ("t.jsonl", '{"a":' + "9" * 9000 + "}", "a number is too long"),
        ("t.xlsx", b"PK\x03\x04 cut short", "not a readable XLSX workbook"),
        ("t.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as XLSX or CSV"),
        ("t.csv", bytes(range(256)), "is not text in UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_gets_its_place_and_cause(write, name, content, message):
    with pytest.raises(CalibrantError, match=message):
        cells(write(content, name))


def test_a_missing_file_suggests_its_neighbour(write):
    with pytest.raises(CalibrantError, match=r"Did you mean `table\.csv`"):
        cells(write(CLEAN).with_name("tabel.csv"))


@pytest.mark.parametrize("layout", ['id,output\n1,"%s"\n', '{"id": "1", "output": "%s"}', None])
def test_row_size_limit(write, layout):
    def source(size):
        return write(layout % ("x" * size)) if layout else [{"output": "x" * size}]

    assert len(cells(source(2_000_000))[0]["output"]) == 2_000_000
    with pytest.raises(CalibrantError, match="over the limit of 20,000,000 characters"):
        cells(source(MAX_ROW_CHARACTERS + 1))


def test_a_file_that_changes_is_refused(write):
    table = open_table(write(CLEAN), EXPECTED)
    write(CLEAN + "3,more\n")
    with pytest.raises(CalibrantError, match="changed while it was in use"):
        list(table.rows())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_can_be_read_twice(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(CLEAN.encode(),), daemon=True).start()
    table = open_table(pipe, EXPECTED)
    assert [row.cells for row in table.rows()] == [row.cells for row in table.rows()] == ROWS


def test_workbook_cells(workbook):
    def edit(sheet):
        sheet["B4"].number_format = "000"
        sheet.merge_cells("B1:D1")
        sheet.merge_cells("D4:D5")

    day = datetime.datetime(2025, 3, 1)
    rows = [[None, "Replies"], [], [None, "id", "output", "day"], [None, 7, "a_x000D_\nb", day], [None, 8]]
    found = cells(workbook(edit, Sheet=rows))
    assert [(row["id"], row["output"], row["day"]) for row in found] == [
        ("007", "a\nb", "2025-03-01"),
        (8, "", "2025-03-01"),
    ]


def test_a_formula_with_no_result_is_not_an_empty_cell(workbook):
    with pytest.raises(CalibrantError, match=r"cell B2: the formula `=1\+1` has no stored result"):
        cells(workbook(Sheet=[["id", "output"], [1, "=1+1"]]))


def test_choice_of_sheet(workbook):
    march, april = [["id", "output"], [1, "a"]], [["id", "output"], [2, "b"]]
    assert cells(workbook(Notes=[["Read me"]], March=march)) == [{"id": 1, "output": "a"}]
    path = workbook(March=march, April=april)
    assert cells(path, sheet="april") == [{"id": 2, "output": "b"}]
    with pytest.raises(CalibrantError, match=r"March, April\. Add `sheet="):
        cells(path)
    with pytest.raises(CalibrantError, match="Did you mean `April`"):
        cells(path, sheet="Apirl")


def test_parquet(tmp_path, write):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = [{**row, "context": ["a", "b"]} for row in ROWS]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "t.parquet")
    assert cells(tmp_path / "t.parquet") == rows
    with pytest.raises(CalibrantError, match="not a readable Parquet file"):
        cells(write((tmp_path / "t.parquet").read_bytes()[:-20]))


def test_data_frame_values_become_plain():
    import numpy as np
    import pandas as pd

    frame = pd.DataFrame(
        {
            "id": [7, 8],
            "output": ["a", None],
            "context": [np.array(["x", "y"]), np.nan],
            "words": pd.array([3, None], dtype="Int64"),
            "day": pd.to_datetime(["2025-03-01", None]),
        }
    ).set_index("id")
    assert json.loads(json.dumps(cells(frame), allow_nan=False)) == [
        {"id": 7, "output": "a", "context": ["x", "y"], "words": 3, "day": "2025-03-01"},
        {"id": 8, "output": None, "context": None, "words": None, "day": None},
    ]


def test_text_formats_load_nothing_heavy(write):
    program = (
        "import sys; from calibrant._data import items, labels\n"
        "for path in sys.argv[1:]: list(items.read_items(path))\n"
        "print({'pandas', 'numpy', 'openpyxl', 'pyarrow'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program, write(CLEAN), write(ROWS)], capture_output=True)
    assert done.stdout.strip() == b"set()"
