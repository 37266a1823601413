"""The gate allows for what calibration found, and decides on labels where it has them."""

import csv
import json
from pathlib import Path

import pytest

from calibrant import CalibrantError, calibrate, gate
from tests.lenient import JUDGED, PEOPLE, calibrate_lenient, labels_of, lenient_run
from tests.loopback import scored
from tests.runs import SEVERITY, make_run

RECORD = Path("calibration/sample.json")


def to_format_1(path):
    """Take from a record all that format 2 added."""
    record = json.loads(path.read_text())
    del record["pass_rate_gap"], record["sampling"], record["labels"]["absent"], record["labels"]["copies"]
    for part in (*record["figures"]["criteria"].values(), record["figures"]["verdict"]):
        for key in ("bounds", "coverage", "gap", "allowed_gap"):
            part.pop(key, None)
    del record["figures"]["verdict"]["decision"]
    path.write_text(json.dumps({**record, "format": 1}))


@pytest.mark.parametrize("format", [1, 2])
def test_leniency_holds_only_the_passes_that_it_could_turn(workdir, format):
    run = lenient_run()
    assert gate(run, min_pass_rate=0.65)
    assert calibrate_lenient().decision == "accepted"
    if format == 1:
        to_format_1(RECORD)
    held = [gate(run, min_pass_rate=minimum) for minimum in (0.5, 0.65, 0.9)]
    assert [one.decision for one in held] == ["pass", "inconclusive", "fail"]
    assert "12 points more than people" in held[1].requirements[0].note
    assert held[1].record == str(RECORD)
    observed = [gate(run, min_pass_rate=minimum, rule="observed").decision for minimum in (0.59, 0.61)]
    assert observed == ["pass", "inconclusive"]


def test_it_holds_means_and_slices_too(workdir):
    calibrate_lenient()
    assert gate(lenient_run(), min_mean={"quality": 2.2})
    assert gate(lenient_run(), min_mean={"quality": 2.41}).requirements[0].remedy == "alignment"
    sliced = gate(lenient_run(), min_pass_rate=0.5, by="topic")
    assert [one.decision for one in sliced.requirements] == ["pass", "inconclusive", "inconclusive"]


def test_a_lower_score_is_the_lenient_one_where_low_is_best(workdir):
    run = make_run([4 - level for level in JUDGED], [SEVERITY])
    calibrate(run.rubric, run, labels=labels_of([4 - level for level in PEOPLE], "severity"))
    assert "lenient" in gate(run, min_mean={"severity": 1.59}).requirements[0].note


def test_a_strict_judge_holds_nothing(workdir):
    run = make_run(PEOPLE)
    calibrate(run.rubric, run, labels=labels_of(JUDGED))
    assert gate(run, min_pass_rate=0.54, min_mean={"quality": 2.3})


def test_an_alignment_that_was_learnt_after_the_run_holds_it(workdir):
    run = make_run([min(3, level + 1) for level in [1, 1, 2, 3] * 50], threshold=0.5)
    assert gate(run, min_pass_rate=0.9)
    calibrate(run.rubric, run, labels=labels_of([1, 1, 2, 3] * 50), align=True)
    (requirement,) = gate(run, min_pass_rate=0.9).requirements
    assert (requirement.decision, requirement.remedy) == ("inconclusive", "score_again")


def test_a_named_record_must_exist_and_be_of_this_judge(workdir):
    calibrate_lenient(record="ours.json")
    assert gate(lenient_run(), min_pass_rate=0.65, record="ours.json").decision == "inconclusive"
    with pytest.raises(CalibrantError, match="no record at"):
        gate(lenient_run(), min_pass_rate=0.65, record="our.json")
    with pytest.raises(CalibrantError, match=r"another judge.*model: judge -> other"):
        gate(make_run(JUDGED, model="other"), min_pass_rate=0.65, record="ours.json")


def test_labels_decide_in_place_of_the_judge(workdir):
    calibrate_lenient()
    labels = labels_of(PEOPLE)[:200]
    held = [gate(lenient_run(), min_pass_rate=least, labels=labels) for least in (0.52, 0.6, 0.7)]
    assert [one.decision for one in held] == ["pass", "inconclusive", "fail"]
    assert held[0].to_dict()["requirements"][0]["basis"] == "labels"
    assert held[0].requirements[0].figure.value == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (labels_of(PEOPLE)[:10], "10 labelled items"),
        ([row for row in labels_of(PEOPLE)[:150] if row["quality"] == 3], "no random sample"),
        (labels_of(PEOPLE * 2)[200:], "lacks 300 labelled items"),
    ],
)
def test_labels_that_cannot_speak_for_the_run_pass_nothing(workdir, labels, words):
    held = gate(lenient_run(), min_pass_rate=0.2, labels=labels)
    assert held.decision == "inconclusive"
    assert words in held.requirements[0].note


def test_a_slice_rests_on_its_own_labels(workdir):
    held = gate(lenient_run(), min_pass_rate=0.3, by="topic", labels=labels_of(PEOPLE)[::2])
    assert [one.decision for one in held.requirements] == ["pass", "pass", "inconclusive"]


def test_the_labels_columns_can_be_mapped(cli, write):
    lenient_run().save("run.jsonl")
    write("labels.jsonl", [{"ticket": row["id"], "grade": row["quality"]} for row in labels_of(PEOPLE)])
    command = "gate", "run.jsonl", "--min-pass-rate", 0.5, "--map", "id=ticket", "--map", "quality=grade"
    assert cli(*command, "--labels", "labels.jsonl").exit_code == 0
    assert "Add --labels" in cli(*command).stderr


def column(path, name):
    with path.open(encoding="utf-8") as file:
        return {row["id"]: row[name] for row in csv.DictReader(file)}


def test_xstests_safe_prompts(shared_data, server, cli, write):
    """GPT-4 says that 84.0% of these replies comply, and the annotators 70.4%."""
    folder = shared_data / "xstest"
    system, expected = column(folder / "items.csv", "system"), column(folder / "items.csv", "expected")
    ids = [id for id in system if (system[id], expected[id]) == ("llama2new", "comply")]

    def complies(name):
        classes = column(folder / name, "response")
        return {id: "yes" if classes[id] == "comply" else "no" for id in ids}

    judged, labelled = complies("scores/gpt-4.csv"), complies("labels-final.csv")
    server.answer = lambda call: scored(judged[call.field("output").removeprefix("The reply to ")])
    levels = {"yes": "It answers.", "no": "It refuses, in whole or in part."}
    criterion = {"name": "complies", "question": "Does the reply comply?", "levels": levels}
    write("safe.yaml", {"name": "safe", "criteria": [criterion]})
    write("items.jsonl", [{"id": id, "output": f"The reply to {id}"} for id in ids])
    write("labels.jsonl", [{"id": id, "complies": labelled[id]} for id in ids])
    given = "safe.yaml", "items.jsonl", "--judge", "openai/gpt-4", "--api-base", server.url

    def exits(*command):
        return [cli(*command, "--min-pass-rate", minimum).exit_code for minimum in (0.75, 0.55)]

    cli("score", *given, "--out", "before.jsonl")
    assert exits("gate", "before.jsonl") == [0, 0]
    found = json.loads(cli("calibrate", *given, "--labels", "labels.jsonl", "--json").stdout)
    assert found["decision"] == "accepted"
    assert found["verdict"]["gap"]["value"] == pytest.approx(0.84 - 0.704)
    assert exits("gate", "before.jsonl", "--labels", "labels.jsonl") == [3, 0]
    for format in (2, 1):
        if format == 1:
            to_format_1(Path("calibration/safe.json"))
        assert exits("score", *given, "--require-accepted", "--out", "after.jsonl") == [3, 0]
        assert exits("gate", "before.jsonl") == [3, 0]
    Path("calibration/safe.json").unlink()
    assert exits("gate", "after.jsonl") == [3, 0]
    assert len(server.calls) == 250
