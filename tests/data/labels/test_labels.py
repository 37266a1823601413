import json
from pathlib import Path

import pytest

from calibrant._data.items import read_items
from calibrant._data.labels.reading import match_ids, read_labels, read_votes, respelled, winners_of
from calibrant._data.labels.texts import other_outputs
from calibrant._data.reading import Reading
from calibrant._errors import CalibrantError
from calibrant._scale import Scale, Share

FIXTURES = Path(__file__).parents[2] / "fixtures"
FIVE, YES, BEST_NO = Scale((1, 2, 3, 4, 5)), Scale(("no", "yes")), Scale(("yes", "no"))
NAMED = Scale(("poor", "good", "very good"))
SCALES = {"accuracy": FIVE, "promises_refund": BEST_NO}


def score(value, scale, map=None, **options):
    (label,) = read_labels([{"id": 1, "c": value}], {"c": scale}, Reading(map), **options).labels
    return label.score


def brief(labels):
    return [(label.id, label.rater, label.criterion, label.score) for label in labels.labels]


@pytest.mark.parametrize(
    ("scale", "spellings", "expected"),
    [
        (FIVE, [4, 4.0, "4", "4.0", "4,0", " 4 ", "4/5", "4 - mostly right", "4 (good)", "4 stars", "４"], 4),
        (FIVE, ["4 out of 5", "4: fine", "4.", "4/5 - good", [4], '[{"rating": 4}]'], 4),
        (FIVE, ["2.33", "2,33"], 2.33),
        (FIVE, ["n/a", "N/A", "na", "not applicable", "n/a - no claim"], None),
        (Scale((-1, 0, 1)), ["-1", "−1", "'-1", "-1 - worse"], -1),
        (YES, ["Yes", "y", "TRUE", True, "1", 1.0, "Pass", "yes, clearly"], 1),
        (YES, ["No", "n", False, "0", "FAIL"], 0),
        (BEST_NO, ["no", "false", "Pass"], 1),
        (BEST_NO, ["yes", True, "Fail"], 0),
        (Scale(("fail", "pass")), ["Passed", "yes", 1], 1),
        (Scale(("pass", "fail")), ["pass"], 0),
        (Scale((1, 0)), ["Pass", 0], 0),
        (Scale(("rude", "polite")), ["Pass", "Polite"], 1),
        (Scale(("na", "y", "n")), ["n", "N"], 2),
        (NAMED, ["Very Good", "very_good", "very good - clear"], 2),
        (Share(), ["0.75", "0,75", "3/4", "75%"], 0.75),
        (Share(), ["yes", "pass", True], 1),
    ],
)
def test_spellings(scale, spellings, expected):
    assert [score(value, scale) for value in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("scale", "spellings", "message"),
    [
        (FIVE, [6, "0", "5.5"], r"row 1: .* outside the scale \(1 to 5\)"),
        (
            FIVE,
            ["3-4", "3 or 4", "3, maybe 4", "?", "-", True, "pass", "#N/A", [3, 4], "3½"],
            "not on the scale",
        ),
        (FIVE, ["4/10", "4%"], "is out of"),
        (FIVE, ["2025-04-05"], "is a date"),
        (BEST_NO, [0, "1", 0.5], "ambiguous where the best level is `no`"),
        (YES, ["no-one knows", "yes/no", "yes - no"], "not on the scale"),
        (NAMED, [1], "the levels have names"),
        (NAMED, ["godo", "good - very good"], "not on the scale"),
        (Scale((0, 1000, 2000)), ["1,000"], "thousands separator"),
        (Share(), [4, "1/0", "-0.1"], "outside the scale"),
    ],
)
def test_labels_that_are_refused(scale, spellings, message):
    for value in spellings:
        with pytest.raises(CalibrantError, match=message):
            score(value, scale)


def test_a_recorded_score_may_be_a_rank():
    assert score(1.4, NAMED, what="scores", map={"rater": "annotator"}) == 1.4


def test_the_wide_sample():
    labels = read_labels(FIXTURES / "labels-wide.csv", SCALES)
    assert brief(labels) == [
        ("a1", "model:one", "accuracy", 4),
        ("a1", "model:one", "promises_refund", 1),
        ("a1", "model:two", "accuracy", 5),
        ("a2", "model:one", "accuracy", 2),
        ("a2", "model:one", "promises_refund", None),
    ]
    assert [(one.id, one.passed) for one in labels.verdicts] == [("a1", True), ("a1", True), ("a2", False)]
    assert (labels.ids, labels.groups) == (("a1", "a2", "a3"), {"a1": "t1", "a2": "t2", "a3": "t2"})


def test_the_long_sample():
    labels = read_labels(FIXTURES / "labels-long.csv", SCALES)
    assert [(label.score, label.step) for label in labels.labels] == [
        (4, None),
        (1, None),
        (2, 1),
        (5, 2),
        (None, None),
    ]
    first = labels.labels[0]
    assert (first.item_hash, first.anchors_hash) == ("3f1c9a7be0d24c55", "91b7c0de5a6f2e13")
    assert first.note == "One figure has no source, the rest do."
    assert first.where.endswith("labels-long.csv, row 2")
    assert [one.passed for one in labels.verdicts] == [True]


def test_a_european_spreadsheet(write):
    text = "Bewertung März;;\n\nID;Annotator;Accuracy (1-5)\n7,0;Zoë;2,5\n8;zoë ;4\nAverage;;3,25\n"
    labels = respelled(read_labels(write(text.encode("cp1252")), SCALES), ["7", "8"])
    assert brief(labels) == [("7", "Zoë", "accuracy", 2.5), ("8", "Zoë", "accuracy", 4)]


@pytest.mark.parametrize("text", ["key,who,Q1\na,r1,4\n", "key,who,criterion,label\na,r1,Q1,4\n"])
def test_map(write, text):
    map = {"id": "key", "rater": "who", "accuracy": "Q1", "output": "reply"}
    assert brief(read_labels(write(text), SCALES, Reading(map=map))) == [("a", "r1", "accuracy", 4)]


@pytest.mark.parametrize(
    "text",
    [
        "output,accuracy\na,\n\nb,4\n",
        "id,output,accuracy\n,a,\n,b,4\n",
        "conversation,role,text,accuracy\nc1,assistant,a,\nc2,user,q,\nc2,assistant,b,4\n",
    ],
)
def test_labels_in_the_items_file_get_the_items_ids(write, text):
    labels, ids = read_labels(write(text), SCALES), tuple(item.id for item in read_items(write(text)))
    assert (labels.ids, [label.id for label in labels.labels]) == (ids, [ids[1]])


def test_one_workbook_with_a_sheet_for_each(workbook):
    path = workbook(Replies=[["id", "output"], [7, "a"]], Ratings=[["id", "accuracy"], [7.0, 4]])
    assert (
        [item.id for item in read_items(path)]
        == [label.id for label in read_labels(path, SCALES).labels]
        == ["7"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,rater,accuracy\na,r1,4\nb,r1,4\na,R1,5\n", "row 2 and row 4: item `a` has two different labels"),
        ("id,accuracy\na,4\na,5\n", "add a `rater` column"),
        ("id,rater,accuracy\na,r1,4\nb,,4\n", "row 3: the label for `accuracy` has no rater"),
        ("id,acuracy\na,4\n", "map={'accuracy': 'acuracy'}"),
        ("id,Accuracy,accuracy\na,4,5\n", "could each be the accuracy"),
        ("text_id,accuracy\na,4\n", "map={'id': 'text_id'}"),
        ("id,criterion,label\na,tone,4\n", "has labels for tone, and none for accuracy"),
        ("id,criterion,label\na,,4\n", "row 2: the label has no criterion"),
        ("id,step,accuracy\na,0,4\n", "Number steps from 1"),
        ("id,verdict\na,maybe\n", "is not a verdict"),
        ("id,group,accuracy\na,g1,4\na,g2,4\n", "belongs to one group"),
        ('{"id": "a", "format": 1, "signature": {}, "criteria": {}, "verdict": "pass"}', "a judge's results"),
        ("", "holds no labels"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(CalibrantError, match=message):
        read_labels(write(text), SCALES)


def test_a_repeated_row_counts_once(write):
    assert len(read_labels(write("id,accuracy\na,4\na,4.0\n"), SCALES).labels) == 1


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("id,accuracy,promise_refund\na,4,no\n", "unread_column"),
        ("id,accuracy,accuracy 2\na,4,5\n", "unread_column"),
        ("id,criterion,label\na,accuracy,4\nb,acuracy,4\n", "unknown_criterion"),
    ],
)
def test_warnings(write, warned, text, warning):
    assert len(read_labels(write(text), SCALES).labels) == 1
    assert warned() == [warning]


def test_rs_missing_value_is_no_label_unless_the_criterion_may_not_apply(write, warned):
    path = write("id,accuracy\na,NA\nb,4\n")
    assert [label.score for label in read_labels(path, SCALES).labels] == [4]
    optional = {"accuracy": Scale((1, 2, 3, 4), optional=True)}
    assert [label.score for label in read_labels(path, optional).labels] == [None, 4]
    assert warned() == ["na_is_missing", "na_is_not_applicable"]


def test_a_mapped_step_column_must_be_there(write):
    with pytest.raises(CalibrantError, match="no column `turn`"):
        read_labels(write("id,trn,accuracy\na,1,4\n"), SCALES, Reading(map={"step": "turn"}))


def test_unreadable_labels_can_be_set_aside(write):
    path = write("id,accuracy,anchors_hash\na,4,\nb,9,q1\nc,?,\n")
    labels = read_labels(path, SCALES, keep_unreadable=True)
    assert [[label.id for label in part] for part in (labels.labels, labels.unreadable)] == [
        ["a"],
        ["b", "c"],
    ]
    with pytest.raises(CalibrantError, match=r"^[^\n]*row 4[^\n]*$"):
        read_labels(path, SCALES, set_aside_off_scale=True)


def test_labels_that_stand_beside_another_output(write):
    outputs = ["Same  text.", "=1+1", "<think>Hm.</think>Yes.", "New.", "New.", "New."]
    items = list(read_items([{"id": id, "output": output} for id, output in enumerate(outputs)]))
    rows = ["0,Same text.,4,", "1,'=1+1,4,", "2,Yes.,4,", "3.0,Old.,4,", "4,A step.,4,1", "5,Old.,,"]
    labels = read_labels(write("\n".join(["id,output,accuracy,step", *rows])), SCALES)
    assert other_outputs(respelled(labels, [item.id for item in items]).texts, items) == ["3"]


def test_match_ids():
    def matched(found, ids):
        labels = read_labels([{"id": id, "accuracy": 4} for id in found], SCALES)
        spellings = match_ids(labels.name, labels.ids, ids)
        unmatched = tuple(id for id in labels.ids if id not in spellings)
        return [label.id for label in respelled(labels, ids).labels], unmatched

    assert matched(["7.0", 8, "9", "'=a"], ["7", "8", "9.0", "=a"]) == (["7", "8", "9.0", "=a"], ())
    assert matched(["007", "1e3", "1.10", 8], ["7", "1000", "1.1", "8"]) == (["8"], ("007", "1e3", "1.10"))
    assert matched(["7", "7.0"], ["7.0", "7"]) == (["7", "7.0"], ())
    with pytest.raises(CalibrantError, match="It has a; the items have b"):
        matched(["a"], ["b"])
    with pytest.raises(CalibrantError, match="two different labels"):
        respelled(read_labels([{"id": "7", "accuracy": 4}, {"id": "7.0", "accuracy": 5}], SCALES), ["7"])


def test_label_studio(write):
    def rated(rating):
        return {"from_name": "accuracy", "value": {"rating": rating}}

    refund = {"from_name": "promises_refund", "value": {"choices": ["No"]}}
    task = {
        "id": 901,
        "data": {"id": "a1", "output": "Hello"},
        "annotations": [
            {"completed_by": 1, "result": [rated(4), refund]},
            {"completed_by": {"id": 2, "email": "r2@example.com"}, "result": [rated(5)]},
            {"completed_by": 3, "result": [rated(1)], "was_cancelled": True},
        ],
        "predictions": [{"result": [rated(2)]}],
    }
    path = write(json.dumps([task]), "export.json")
    assert brief(read_labels(path, SCALES)) == [
        ("a1", "1", "accuracy", 4),
        ("a1", "1", "promises_refund", 1),
        ("a1", "r2@example.com", "accuracy", 5),
    ]
    assert [(item.id, item.get("output")) for item in read_items(path)] == [("a1", "Hello")]
    assert read_labels(path, SCALES, Reading(map={"id": "data.output"})).ids == ("Hello",)


@pytest.mark.parametrize("spell", [list, repr])
def test_argilla(spell):
    record = {
        "id": "a1",
        "accuracy.responses": spell([4, 5, 1]),
        "accuracy.responses.users": spell(["u1", "u2", "u3"]),
        "accuracy.responses.status": spell(["submitted", "submitted", "discarded"]),
        "accuracy.suggestion": 2,
    }
    answers = [{"value": 4, "user_id": "u1"}, {"value": 5, "user_id": "u2"}]
    nested = {
        "id": "a1",
        "fields": {},
        "responses": {"accuracy": answers},
        "suggestions": {"accuracy": {"value": 2}},
    }
    expected = [("a1", "u1", "accuracy", 4), ("a1", "u2", "accuracy", 5)]
    assert brief(read_labels([record, {"id": "a2", "accuracy.suggestion": 3}], SCALES)) == expected
    assert brief(read_labels([nested], SCALES)) == expected


def test_winners(write):
    text = "id,rater,Winner\n1,r1,a\n1,r2,output_a\n1,r3,B\n2,r1,A\n2,r2,B\n3,r1,Tie\n4,r1,\n5,r1,model_b\n"
    assert winners_of(read_votes(write(text))) == {"1": "A", "2": "tie", "3": "tie", "5": "B"}
    with pytest.raises(CalibrantError, match="row 2: `1` for `winner` is not a winner"):
        read_votes(write("id,winner\na,1\n"))


def test_real_labels(shared_data):
    path = shared_data / "upstream/LLM-Rubric/human_judges_real_convs_FIXED_ANON.tsv"
    labels = read_labels(
        path, {"overall": Scale((1, 2, 3, 4))}, Reading(map={"id": "text_id", "overall": "Q0"})
    )
    assert (len(labels.labels), len({label.rater for label in labels.labels})) == (223, 13)


def test_every_labelled_row_is_held_to_its_items_output(write):
    items = list(read_items([{"id": id, "output": "New."} for id in "ab"]))
    text = "id,rater,output,accuracy\na,r1,New.,4\na,r2,Old.,4\nb,r1,Old.,\nb,r2,New.,4\n"
    assert other_outputs(read_labels(write(text), SCALES).texts, items) == ["a"]


def test_na_in_recorded_scores_is_a_missing_score(write):
    assert not read_labels(write("id,faithful\na,NA\n"), {"faithful": Share()}, what="scores").labels
