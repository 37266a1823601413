import csv
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import pytest

from calibrant import CalibrantError
from calibrant._data.labels.reading import read_labels, respelled


@pytest.mark.parametrize("name", ["labels.csv", "labels.tsv", "new/labels.jsonl"])
def test_a_second_label_replaces_the_first(desk, name):
    page = desk(labels=name)
    page.label("a0", "1", "yes")
    page.send("a0", 0, answer="3", note='東京, "quoted"\r\nand a second line')
    assert page.scores() == {("a0", "ana", "accuracy"): 3, ("a0", "ana", "rude"): 0}
    assert page.read()[0].note == '東京, "quoted"\nand a second line'
    page.send("a0", 1, answer=None)
    assert desk(labels=name).labels("a0") == ["3", None]


@pytest.mark.parametrize("start", ["", "id,rater,accuracy,rude\n"])
def test_a_note_on_a_skipped_question_is_kept_and_is_no_label(desk, start):
    Path("labels.csv").write_text(start)
    desk().send("a0", 1, note="unsure")
    page = desk()
    page.send("a0", 1, note="cannot tell")
    assert [question["note"] for question in page.view("a0")["questions"]] == ["", "cannot tell"]
    assert page.read() == ()
    assert len(page.path.read_text().splitlines()) == 2


def test_raters_at_once_lose_nothing(desk):
    pages = [desk(name) for name in ("ana", "ben", "eva", "tom")]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda page: [page.label(id, "2", "no") for id in page.ids], pages))
    assert len(pages[0].scores()) == 4 * 5 * 2


def formulas_in(path):
    with path.open(encoding="utf-8", newline="") as file:
        cells = chain.from_iterable(csv.reader(file))
        return [cell for cell in cells if cell.startswith(tuple("=+-@＝\t"))]


@pytest.mark.parametrize("start", ["", "id,rater,verdict\n"], ids=["long", "wide"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "＝1", "'=1+1", "'tis"])
def test_no_cell_is_a_formula_and_each_reads_back(desk, start, text):
    Path("labels.csv").write_text(start)
    criteria = [
        {"name": text, "question": "Right?", "best": text, "levels": {"no": "Wrong.", text: "Right."}}
    ]
    options = {"criteria": criteria, "rows": [{"id": text, "group": text, "output": "A"}]}
    page = desk(**options)
    page.label(text, text)
    page.send(text, 0, note=text)
    assert formulas_in(page.path) == []

    (question,) = desk(**options).view(text)["questions"]
    assert (question["label"], question["note"]) == (text, text)
    labels = respelled(read_labels(page.path, page.rubric.scales), [text])
    (label,) = labels.labels
    assert (label.id, label.criterion, label.score, label.note) == (text, text, 1, text)
    assert labels.groups == {text: text}


def test_a_negative_level_stays_a_number_and_a_signed_id_stays_text(desk):
    criteria = [{"name": "mood", "question": "How is it?", "levels": {-1: "Sour.", 1: "Warm."}}]
    page = desk(criteria=criteria, rows=[{"id": "+007", "output": "A"}])
    page.label("+007", "-1")
    (row,) = csv.DictReader(page.path.read_text().splitlines())
    assert (row["id"], row["label"]) == ("'+007", "-1")


@pytest.mark.parametrize("rater", ["=ana", "＝ana"])
def test_a_raters_name_is_no_formula(desk, rater):
    with pytest.raises(CalibrantError, match="plain name"):
        desk(rater)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheets_long_file_keeps_its_form_and_columns(desk, encoding):
    before = "ID;Annotator;Criterion;Score;Batch\r\na0;Ana;Accuracy;2,0;é1\r\na1;ben;accuracy;3;é2\r\n"
    Path("labels.csv").write_bytes(before.encode(encoding))
    page = desk()
    assert page.labels("a0") == ["2", None]
    page.label("a0", "1")
    header, *rows, end = page.path.read_bytes().decode(encoding).split("\r\n")
    assert header.startswith("ID;Annotator;Criterion;Score;Batch;") and end == ""
    assert [row.split(";")[:5] for row in rows] == [
        ["a0", "Ana", "Accuracy", "1", "é1"],
        ["a1", "ben", "accuracy", "3", "é2"],
    ]


def test_a_wide_file_stays_wide_and_loses_no_other_cell(desk):
    Path("labels.csv").write_text(
        "id,rater,accuracy,rude,verdict,why\na0,ana,2,no,pass,fine\na0,ben,3,,fail,hm\n"
    )
    page = desk()
    assert page.labels("a0") == ["2", "no"]
    page.label("a0", "1")
    page.label("a0", "3")
    rows = [row[:6] for row in csv.reader(page.path.read_text().splitlines())]
    assert rows[1:] == [
        ["a0", "ana", "", "no", "pass", "fine"],
        ["a0", "ben", "3", "", "fail", "hm"],
        ["a0", "ana", "3", "", "", ""],
    ]
    assert {label.criterion: bool(label.item_hash) for label in page.read() if label.rater == "ana"} == {
        "accuracy": True,
        "rude": False,
    }


def test_labels_with_no_rater_stay_one_raters(desk):
    Path("labels.csv").write_text("id,accuracy\na0,2\n")
    page = desk()
    page.label("a0", "3", "no")
    assert page.scores() == {
        ("a0", "rater", "accuracy"): 2,
        ("a0", "ana", "accuracy"): 3,
        ("a0", "ana", "rude"): 1,
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.xlsx", "PK", "only .csv"),
        ("l.json", '[{"id": "a0", "annotations": []}]', "only .csv"),
        ("l.jsonl", '{"id": "a0", "accuracy.responses": [2]}', "criteria's own names"),
        ("l.csv", "Round one\nid,accuracy\na0,2\n", "a name of its own"),
        ("l.csv", "accuracy\n2\n", "no `id` column"),
        ("l.csv", "id,output,accuracy\na0,Answer,2\n", "holds items too"),
        ("l.csv", "id,accuracy (1-3)\na0,2\n", "criteria's own names"),
        ("l.csv", "id,accuracy\na0,7\n", "outside the scale"),
    ],
)
def test_a_file_that_cannot_be_added_to_is_refused_untouched(desk, name, content, message):
    Path(name).write_text(content)
    with pytest.raises(CalibrantError, match=message):
        desk(labels=name)
    assert Path(name).read_text() == content


def test_a_failed_write_is_reported_to_the_page(desk):
    page = desk()
    ticket = page.view("a0")["questions"][0]["ticket"]
    page.path.mkdir()
    reply = page.client.post("/api/answers", json={"ticket": ticket, "answer": "3"})
    assert (reply.status_code, "labels.csv" in reply.json["error"]) == (422, True)
