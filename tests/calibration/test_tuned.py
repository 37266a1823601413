import pytest

from calibrant import CalibrantError, calibrate, estimate, gate, score
from tests.calibration.samples import finding
from tests.judging import items_of, judge_at, number_of, rubric_of
from tests.loopback import scored

ITEMS = items_of(40)
LABELS = [{"id": item["id"], "quality": 1 + number % 5} for number, item in enumerate(ITEMS)]


def test_groups_and_copies_are_left_out_too():
    rubric = rubric_of({**rubric_of()["criteria"][0], "uses": ["output"]}, tuned_on=["i0", "gone"])
    items = [{**item, "group": f"g{number // 2}"} for number, item in enumerate(ITEMS)]
    items[10]["output"] = items[0]["output"]
    scores = [{**label, "quality": min(5, label["quality"] + 1)} for label in LABELS]
    found = calibrate(rubric, scores, labels=LABELS, data=items, record=False)
    assert found.labels.items == 36 and "i0, i1, i10" in finding(found, "tuned_left_out").message


def test_the_record_and_the_estimates_follow_the_list(server):
    server.answer = lambda call: scored(1 + number_of(call) % 5)
    tuned, judge = rubric_of(tuned_on=["i0", "i1", "i2"]), judge_at(server)
    assert calibrate(tuned, data=ITEMS, labels=LABELS, judge=judge).decision == "accepted"
    run = score(tuned, ITEMS, judge=judge)
    assert run.acceptance == "accepted"
    for ids in (["i0"], ["i0", "i1", "i2", "i3"]):
        assert score(rubric_of(tuned_on=ids), ITEMS, judge=judge).acceptance == "stale"
    assert len(server.calls) == 40
    with pytest.raises(CalibrantError, match="`tuned_on` lacks: i0"):
        calibrate(rubric_of(), run, labels=LABELS)

    found = estimate(tuned, run, labels=LABELS)
    assert (found.items, found.labelled) == (40, 37)
    assert found.pass_rate == estimate(rubric_of(), run, labels=LABELS[3:]).pass_rate
    assert gate(run, min_pass_rate=0.1, labels=LABELS).requirements[0].figure == found.pass_rate
    for job in (calibrate, estimate):
        with pytest.raises(CalibrantError, match="tuned on every labelled item"):
            job(tuned, run, labels=LABELS[:3])
