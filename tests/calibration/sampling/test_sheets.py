"""What a rater can do to a round's sheet."""

from pathlib import Path

import pandas as pd
import pytest

from calibrant import CalibrantError, estimate, sample, score
from tests.calibration.samples import EVEN, QUALITY, items_of, rubric_of, table

TRUTH = EVEN * 20


def test_a_row_says_which_criteria_it_asks_for_and_its_texts_are_no_labels(workdir):
    refund = {**QUALITY, "name": "refund", "when": {"topic": "refund"}, "uses": ["output", "reviewer"]}
    items = [
        {**item, "topic": ("refund", "other")[n % 2], "reviewer": "A"}
        for n, item in enumerate(items_of(TRUTH))
    ]
    sample(rubric_of(QUALITY, refund), table(TRUTH, refund=3), data=items, labels="t.csv", out="t.csv")
    sheet = pd.read_csv("t.csv")
    assert list(sheet.to_label) == [("quality, refund", "quality")[int(id[1:]) % 2] for id in sheet.id]
    assert {"reviewer", "item.reviewer"} & set(sheet) == {"item.reviewer"}


def test_a_rubric_of_metrics_waits_for_each_verdict(workdir, caplog):
    rubric = rubric_of({"name": "same", "metric": "exact_match"})
    run = score(rubric, [{**item, "reference": "No."} for item in items_of(TRUTH)])
    first = sample(rubric, run, labels="t.csv", out="t.csv")
    pd.read_csv("t.csv").assign(verdict=["pass"] * 20 + ["n/a"] * 20).to_csv("t.csv", index=False)
    assert sample(rubric, run, labels="t.csv").ids == first.ids[20:]
    assert "Give each a `verdict`" in caplog.text


def test_an_item_that_could_not_be_judged_is_no_fail(workdir):
    ids = sample(rubric_of(), table(TRUTH), labels="t.csv", n=50).ids
    labels = [TRUTH[int(id[1:])] for id in ids]
    pd.DataFrame({"id": ids, "quality": ["n/a"] * 10 + labels[10:]}).to_csv("t.csv", index=False)
    found = estimate(rubric_of(), table(TRUTH), labels="t.csv")
    assert (found.unsettled, found.pass_rate.value) == (10, None)
    assert found.pass_rate.low < 0.4 < found.pass_rate.high


@pytest.mark.parametrize(
    ("name", "size", "message"), [("t.xlsx", 5, "cannot be added"), ("t.csv", 100, "its whole pool")]
)
def test_a_round_that_cannot_follow_says_why(workdir, name, size, message):
    ids = sample(rubric_of(), table(TRUTH), labels=name, n=size).ids
    filled = pd.DataFrame({"id": ids, "quality": 3})
    (filled.to_excel if name.endswith("xlsx") else filled.to_csv)(name, index=False)
    with pytest.raises(CalibrantError, match=message):
        sample(rubric_of(), table(TRUTH), labels=name, out=name)


@pytest.mark.parametrize(
    "content",
    [
        "id,output,quality\ni1,My own items,\n",
        "id,quality,note,sampling_plan\ni1,,ask Ben about this one,t.plan.json\n",
        "id,rater,criterion,label,anchors_hash,sampling_plan\ni1,ana,quality,,q1,t.plan.json\n",
        "id,quality,comment,sampling_plan\ni1,,ask Ben about this one,t.plan.json\n",
        "id,quality,tone,sampling_plan\ni1,,4,t.plan.json\n",
        "Not a table at all.",
    ],
    ids=["items", "a note", "the page's labels", "an added column", "an earlier criterion", "prose"],
)
def test_a_sheet_replaces_no_other_file_and_no_work(workdir, content):
    Path("sheet.csv").write_text(content)
    with pytest.raises(CalibrantError, match=r"sheet\.csv"):
        sample(rubric_of(), table(TRUTH), labels="t.csv", out="sheet.csv")
    assert (Path("sheet.csv").read_text(), Path("t.plan.json").exists()) == (content, False)


def test_a_sheet_is_replaced_once_the_labels_file_has_all_that_was_typed(workdir):
    sample(rubric_of(), table(TRUTH), labels="t.csv", out="sheet.csv")
    filled = pd.read_csv("sheet.csv").assign(quality=3, comment="odd")
    filled.to_csv("sheet.csv", index=False)
    filled.drop(columns="comment").to_csv("t.csv", index=False)
    with pytest.raises(CalibrantError, match="40 labels or notes"):
        sample(rubric_of(), table(TRUTH), labels="t.csv", out="sheet.csv")
    filled.to_csv("t.csv", index=False)
    assert sample(rubric_of(), table(TRUTH), labels="t.csv", out="sheet.csv").round == 2


def test_a_workbook_is_written_again_until_a_worksheet_is_added(workdir):
    for _ in range(2):
        sample(rubric_of(), table(TRUTH), labels="t.csv", out="sheet.xlsx")
    with pd.ExcelWriter("sheet.xlsx", mode="a") as book:
        pd.DataFrame({"plans": ["lunch"]}).to_excel(book, sheet_name="mine")
    with pytest.raises(CalibrantError, match="left alone"):
        sample(rubric_of(), table(TRUTH), labels="t.csv", out="sheet.xlsx")


def test_a_file_with_the_plans_name_is_left_alone(workdir):
    Path("t.plan.json").write_text('{"quarter": 3}')
    with pytest.raises(CalibrantError, match="did not write it"):
        sample(rubric_of(), table(TRUTH), labels="t.csv")
    assert Path("t.plan.json").read_text() == '{"quarter": 3}'
