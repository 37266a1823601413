"""What a rater can do to a round's sheet."""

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
    pd.read_csv("t.csv").assign(verdict=["pass"] * 20 + ["n/a"] * 5).to_csv("t.csv", index=False)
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
