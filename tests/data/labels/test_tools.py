import json

import pytest

from calibrant import calibrate
from calibrant._answer import collecting
from calibrant._data.items import read_items
from calibrant._data.labels.reading import read_labels
from calibrant._data.reading import Reading
from calibrant._errors import CalibrantError
from calibrant._scale import Scale
from tests.data import exports, shapes

SCALES = {"quality": Scale((1, 2, 3))}
RUBRIC = "name: r\ncriteria:\n  - {name: quality, question: 'Good?', levels: {1: Bad., 2: Fair., 3: Good.}}"


def labels_in(source, map=None, **options):
    return [
        (one.id, one.rater, one.score) for one in read_labels(source, SCALES, Reading(map), **options).labels
    ]


def response(user, value, status="submitted"):
    return {"user_id": user, "value": value, "status": status}


def test_argilla_1():
    cells = [
        [response("u1", 2), response("u2", 3)],
        [response("u1", 1, "discarded")],
        json.dumps([response("u1", 1, "draft"), response("u2", 1)]),
        {"user_id": ["u1", "u2"], "value": [3, 1], "status": ["submitted", "discarded"]},
    ]
    rows = [{"id": id, "quality": cell, "quality-suggestion": 1} for id, cell in enumerate(cells)]
    assert labels_in(rows) == [("0", "u1", 2), ("0", "u2", 3), ("2", "u2", 1), ("3", "u1", 3)]
    answers = [{"user_id": "u1", "status": "submitted", "values": {"quality": {"value": 2}}}]
    assert labels_in([{"id": 1, "fields": {}, "responses": answers}]) == [("1", "u1", 2)]


def test_work_that_does_not_stand_is_no_label():
    fates = [
        {"last_action": "accepted"},
        {"last_action": "rejected"},
        {"reviews": [{"accepted": False}]},
        {"reviews": [{"accepted": False}], "last_action": "updated"},
    ]
    result = [{"from_name": "quality", "value": {"rating": 2}}]
    annotations = [{"completed_by": rater, "result": result, **fate} for rater, fate in enumerate(fates)]
    task = {"data": {"id": "a"}, "annotations": annotations, "drafts": [{"result": result}]}
    assert labels_in([task]) == [("a", "0", 2), ("a", "3", 2)]
    flat = [{"id": 1, "quality": 2, "status": "submitted"}, {"id": 2, "quality": 2, "status": "draft"}]
    assert labels_in(flat) == [("1", "rater", 2)]
    assert labels_in(flat[1:]) == [("2", "rater", 2)]  # this `status` may be the item's


def flat_export(first_id, column="output", raters=(1,)):
    rows = []
    for number in range(6):
        for rater in raters:
            task = {"annotation_id": len(rows), "annotator": rater, "id": first_id + number}
            rows.append({**task, column: f"Reply {number}", "quality": [{"rating": number % 3 + 1}]})
    return rows


ITEMS = [{"output": f"Reply {number}"} for number in range(9)]
SCORES = [{"id": number + 1, "quality": number % 3 + 1} for number in range(9)]


@pytest.mark.parametrize("column", ["output", "text"])
def test_task_numbers_are_not_matched_to_other_items(load, caplog, column):
    rubric = load(RUBRIC)
    with pytest.raises(CalibrantError, match="row 1: its text, `Reply 0`, is not that of item `4`"):
        calibrate(rubric, SCORES, data=ITEMS, labels=flat_export(4, column), record=False)
    result = [{"from_name": "quality", "value": {"rating": 2}}]
    task = {"id": 4, "data": {column: "Reply 0"}, "annotations": [{"result": result}]}
    with pytest.raises(CalibrantError, match="task numbers"):
        calibrate(rubric, SCORES, data=ITEMS, labels=[task], record=False)


def test_one_row_for_each_rater(load, caplog):
    rows = flat_export(1, raters=(1, 2))
    assert [item.id for item in read_items(rows)] == list("123456")
    found = calibrate(load(RUBRIC), SCORES[:6], data=rows, record=False).to_dict()
    assert found["criteria"]["quality"]["n"] == 6
    assert {rater for _, rater, _ in labels_in(rows)} == {"1", "2"}
    assert "task numbers" not in caplog.text
    rows[1]["output"] = "Another"
    with pytest.raises(CalibrantError, match="row 1 and row 2 have the same id"):
        read_items(rows)
    with pytest.raises(CalibrantError, match="the same id"):  # no output shows that these are one item
        read_items(flat_export(1, "text", raters=(1, 2)))


def test_the_hint_names_the_column_that_holds_levels():
    rows = [{"id": 1, "diet_type": "vegan", "judge_says": "pass", "label": "PASS"}]
    with pytest.raises(CalibrantError, match=r"map={'diet': 'label'}"):
        read_labels(rows, {"diet": Scale(("fail", "pass"))})


def langfuse_score(source, value, **more):
    return {"traceId": "t1", "name": "quality", "source": source, "value": value, "authorUserId": "u", **more}


LANGFUSE = [
    langfuse_score("EVAL", 1),
    langfuse_score("API", 1),
    langfuse_score("ANNOTATION", 1, observationId="o1"),
    langfuse_score("ANNOTATION", 3),
]
FEEDBACK = [
    {"run_id": "t1", "key": "quality", "score": score, "feedback_source": {"type": source, "user_id": "u"}}
    for source, score in (("model", 1), ("api", 1), ("app", 3))
]
PHOENIX = [
    {"trace_id": "t1", "name": "quality", "annotator_kind": kind, "user_id": "u", "result": {"score": score}}
    for kind, score in (("LLM", 1), ("HUMAN", 3))
]
EDITED = {"quality": {"value": 3, "history": [{"value": 1}, {"value": 3, "provenance": {"author": "u"}}]}}


@pytest.mark.parametrize(
    "rows",
    [
        LANGFUSE,
        FEEDBACK,
        PHOENIX,
        [exports.langfuse_download(scores=LANGFUSE)],
        [{**exports.langsmith_runs()[-1], "feedback": FEEDBACK}],
        [{**exports.phoenix_spans()[0], "annotations": PHOENIX}],
        [exports.inspect_log(exports.inspect_sample("t1", scores=EDITED), exports.inspect_sample("t2"))],
    ],
)
def test_only_peoples_scores_are_labels(rows):
    assert labels_in(rows) == [("t1", "u", 3)]


@pytest.mark.parametrize(
    "row",
    [
        exports.langfuse_download(scores=[langfuse_score("EVAL", 3)]),
        exports.langfuse_trace(quality=[3]),
        {**exports.langsmith_runs()[-1], "feedback_stats": {"quality": {"n": 1, "avg": 3}}},
        exports.inspect_log(exports.inspect_sample("t1")),
        exports.promptfoo(exports.promptfoo_result("t1", namedScores={"quality": 3})),
    ],
)
def test_other_scores_are_only_recorded_scores(row):
    for mapping in (None, {"quality": "scores.quality"}):
        with pytest.raises(CalibrantError, match="no scores that it marks as people's"):
            labels_in([row], map=mapping)
    assert labels_in([row], what="scores") == [("t1", "rater", 3)]


def test_a_column_added_to_an_export_and_a_thumb_in_promptfoo():
    assert labels_in([exports.langfuse_trace(quality="2")]) == [("t1", "rater", 2)]
    grading = {"pass": True, "componentResults": [{"pass": False, "assertion": {"type": "human"}}]}
    labels = read_labels([exports.promptfoo(exports.promptfoo_result(gradingResult=grading))], SCALES)
    assert [verdict.passed for verdict in labels.verdicts] == [False]


def of_subject(kind, value, source="ANNOTATION"):
    subject = {"kind": kind, "id": "t1" if kind == "trace" else "x"}
    return {"id": f"{kind}-{source}", "name": "quality", "source": source, "value": value, "subject": subject}


def argilla_record(id, status):
    return {
        "id": id,
        "fields": {},
        "responses": {"quality": [{"value": 3, "user_id": "u"}]},
        "status": status,
    }


def assessment(source, value, **more):
    by = {"source_type": source, "source_id": "u"}
    return {"assessment_name": "quality", "source": by, "feedback": {"value": value}, **more}


RATING = [{"from_name": "quality", "value": {"rating": 3}}]
LEFT_OUT = {
    "mturk": [
        {"id": "t1", "WorkerId": worker, "AssignmentStatus": status, "quality": value}
        for worker, status, value in (("u", "Approved", 3), ("v", "Rejected", "asdf"))
    ],
    "argilla": [argilla_record("t1", "completed"), argilla_record("t2", "pending")],
    "label-studio": [
        {"data": {"id": "t1"}, "annotations": [{"result": RATING}], "drafts": [{"result": RATING}]}
    ],
    "langfuse": LANGFUSE,
    "langfuse-download": [exports.langfuse_download(scores=LANGFUSE)],
    "langfuse-subjects": [
        of_subject("trace", 3),
        of_subject("trace", 1, "EVAL"),
        of_subject("observation", 1),
    ],
    "langsmith": [FEEDBACK[-1], {**FEEDBACK[-1], "run_id": "inner", "trace_id": "t1", "score": 1}],
    "phoenix": [
        {**span, "annotations": [{**PHOENIX[1], "result": {"score": 3 - n}}]}
        for n, span in enumerate(exports.phoenix_spans()[:2])
    ],
    "mlflow": [
        shapes.mlflow(
            trace_id="t1",
            assessments=[
                assessment("HUMAN", 3),
                assessment("LLM_JUDGE", 1),
                assessment("HUMAN", 1, span_id="x"),
            ],
        )
    ],
}


@pytest.mark.parametrize("tool", LEFT_OUT)
def test_labels_that_are_left_out_are_counted(tool):
    with collecting() as warnings:
        assert [(id, score) for id, _, score in labels_in(LEFT_OUT[tool])] == [("t1", 3)]
    assert [(one.code, one.values) for one in warnings.given] == [("labels_left_out", {"count": 1})]


def test_langfuses_scores_without_their_subject_are_refused():
    with pytest.raises(CalibrantError, match="Export their `subject` too"):
        labels_in([{"id": "s", "projectId": "p", "name": "quality", "source": "EVAL", "value": 1}])
