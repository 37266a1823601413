"""The gate allows for what calibration found, and decides on labels where it has them."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from calibrant import Rubric, calibrate, gate
from calibrant._results.run import with_heading
from calibrant._stats.design import Design
from calibrant._stats.leniency import borderline_misses
from tests.lenient import JUDGED, PEOPLE, calibrate_lenient, labels_of, lenient_run
from tests.loopback import scored
from tests.runs import ERROR, QUALITY, RECORD, SEVERITY, codes, make_run


def to_format(format, path=RECORD):
    """Take from a record all that later formats added."""
    record = json.loads(path.read_text())
    added = ["splits", "failures", "borderline_misses"] if format < 3 else []
    if format == 1:
        del (
            record["pass_rate_gap"],
            record["sampling"],
            record["labels"]["absent"],
            record["labels"]["copies"],
        )
        del record["figures"]["verdict"]["decision"]
        added += ["bounds", "coverage", "gap", "allowed_gap"]
    for part in (*record["figures"]["criteria"].values(), record["figures"]["verdict"]):
        for key in added:
            part.pop(key, None)
    path.write_text(json.dumps({**record, "format": format}))


@pytest.mark.parametrize("format", [1, 2, 3])
def test_leniency_holds_only_the_passes_that_it_could_turn(workdir, format):
    run = lenient_run()
    assert calibrate_lenient()
    to_format(format)
    held = [gate(run, min_pass_rate=minimum) for minimum in (0.04 if format == 3 else 0.45, 0.65, 0.9)]
    assert [one.decision for one in held] == ["pass", "inconclusive", "fail"]
    assert (codes(held[1]), held[1].record) == (["judge_lenient"], str(RECORD))
    assert gate(run, min_pass_rate=0.65, trust_judge=True)
    # It misses 30% of all failures, and 60% of the borderline ones, which only format 3 records.
    (plain,) = gate(run, min_pass_rate=0.65, rule="observed").requirements
    assert plain.people_at_worst == pytest.approx(0.3 if format == 3 else 0.6, abs=1e-3)
    assert gate(run, min_mean={"quality": 1.8})
    assert codes(gate(run, min_mean={"quality": 2.41})) == ["judge_lenient"]


def test_the_allowance_grows_with_the_runs_failures(workdir):
    """The judge misses 45% of people's failures. With 12% failing, that is a gap of only 5 points."""
    labelled = make_run([1] * 33 + [3] * 467)
    assert calibrate(labelled.rubric, labelled, labels=labels_of([1] * 60 + [3] * 440))
    half_fail = make_run([1] * 275 + [3] * 725)
    held = gate(half_fail, min_pass_rate=0.6)
    assert codes(held) == ["judge_lenient"]
    assert held.requirements[0].people_at_worst < 0.5
    plain = gate(half_fail, min_pass_rate=0.4, rule="observed")
    assert plain.requirements[0].people_at_worst == pytest.approx(0.5, abs=1e-3)  # Rogan and Gladen's
    assert gate(make_run([1] * 20 + [3] * 980), min_pass_rate=0.9)


@pytest.mark.parametrize("format", [2, 3])
def test_so_does_a_means_though_the_judge_had_no_bias_in_calibration(workdir, format):
    people = [1] * 40 + [3] * 260
    labelled = make_run([1] * 20 + [2] * 20 + [2] * 20 + [3] * 240, threshold=0.7)
    found = calibrate(labelled.rubric, labelled, labels=labels_of(people))
    assert found and found.to_dict()["criteria"]["quality"]["bias"]["value"] == pytest.approx(0)
    to_format(format)
    # People would give four in five a 1, which is a mean of 1.4. The judge's is 1.78.
    poor = make_run([1] * 400 + [2] * 415 + [3] * 185)
    assert codes(gate(poor, min_mean={"quality": 1.5})) == ["judge_lenient"]
    assert gate(labelled, min_mean={"quality": 2.5})


FIVE = {**QUALITY, "levels": {level: f"At {level}." for level in range(1, 6)}}


def test_a_run_that_is_poorer_than_any_label_is_allowed_a_larger_bias_than_theirs(workdir):
    people = [3] * 60 + [4] * 60 + [5] * 120
    labelled = make_run([3, 4] * 30 + people[60:], [FIVE])
    assert calibrate(labelled.rubric, labelled, labels=labels_of(people))
    assert codes(gate(make_run([3] * 1000, [FIVE]), min_mean={"quality": 2.2})) == ["judge_lenient"]


def test_the_bias_on_a_few_poor_labels_is_not_lost_among_the_rest(workdir):
    people = [1] * 18 + [4] * 100 + [5] * 100
    labelled = make_run([1, 4] * 9 + people[18:], [FIVE])
    assert calibrate(labelled.rubric, labelled, labels=labels_of(people))
    # People would give three in five a 1 and the rest a 5, which is a mean of 2.6. The judge's is 3.5.
    poor = make_run([1, 4] * 300 + [5] * 400, [FIVE])
    assert codes(gate(poor, min_mean={"quality": 2.65})) == ["judge_lenient"]
    assert gate(labelled, min_mean={"quality": 3.3})


@pytest.mark.parametrize("format", [2, 3])
def test_false_alarms_offset_no_misses_when_the_mix_has_moved(workdir, format):
    """The judge errs at each level as in calibration. People pass 80% of the release, with a mean of 3.54."""
    four = {**QUALITY, "levels": {level: f"At {level}." for level in range(1, 5)}}

    def run_and_labels(counts):
        people, judged = zip(*(pair for pair, count in counts.items() for _ in range(count)), strict=True)
        return make_run(judged, [four], threshold=0.6), labels_of(people)

    labelled, labels = run_and_labels({(1, 1): 10, (2, 2): 8, (2, 3): 12, (3, 3): 55, (3, 2): 15, (4, 4): 60})
    assert calibrate(labelled.rubric, labelled, labels=labels)
    to_format(format)
    release, _ = run_and_labels({(2, 3): 30, (2, 2): 20, (3, 3): 11, (3, 2): 3, (4, 4): 186})
    assert codes(gate(release, min_pass_rate=0.81)) == ["judge_lenient"]
    assert codes(gate(release, min_mean={"quality": 3.55})) == ["judge_lenient"]
    assert not gate(release, min_mean={"quality": 3.56}, rule="observed")
    if format == 3:  # only that has the miss rate of borderline failures
        assert not gate(release, min_pass_rate=0.81, rule="observed")
    assert gate(release, min_pass_rate=0.5, min_mean={"quality": 3})


def test_the_plain_failures_that_a_plan_seeks_out_do_not_dilute_the_borderline_ones():
    """The judge passes four borderline failures, which stand for as many items as twenty plain ones do."""
    overall, judged = np.array([0.5] * 4 + [0.0] * 20), np.array([1.0] * 4 + [0.0] * 20)
    design = replace(Design.random(np.arange(24)), weight=np.array([3.0] * 4 + [0.6] * 20))
    assert borderline_misses(np.ones(24, dtype=bool), judged, overall, design) == 1


def test_the_judges_errors_in_calibration_do_not_offset_its_misses(workdir):
    labelled = make_run([1] * 60 + [3] * 40 + [ERROR] * 20 + [3] * 380)
    assert calibrate(labelled.rubric, labelled, labels=labels_of([1] * 100 + [3] * 400))
    held = gate(make_run([1] * 12 + [3] * 88), min_pass_rate=0.82, rule="observed")
    assert codes(held) == ["judge_lenient"]
    assert held.requirements[0].people_at_worst == pytest.approx(0.8, abs=1e-3)


def test_a_judge_that_was_excused_from_catching_failures_shows_no_pass_rate(workdir):
    people = [2] * 20 + [3] * 130 + [4] * 150
    four = {**QUALITY, "levels": {level: f"At {level}." for level in range(1, 5)}}
    run = make_run([max(3, level) for level in people], [four], threshold=0.6)
    rubric = Rubric.load(
        {"name": "sample", "criteria": [four], "pass": {"threshold": 0.6}, "accept": {"tnr": 0}}
    )
    run = with_heading(run, rubric=rubric)
    assert calibrate(rubric, run, labels=labels_of(people))
    assert codes(gate(run, min_pass_rate=0.8, rule="observed")) == ["judge_lenient"]


def test_an_older_record_allows_for_its_groups_and_vouches_for_no_mean_from_rounds(workdir):
    def at_worst():
        return gate(lenient_run(), min_mean={"quality": 2}).requirements[0].people_at_worst

    calibrate_lenient()
    to_format(2)
    ungrouped, record = at_worst(), json.loads(RECORD.read_text())
    record["figures"]["criteria"]["quality"]["groups"] = 30
    RECORD.write_text(json.dumps(record))
    assert at_worst() < ungrouped - 0.03
    RECORD.write_text(json.dumps({**record, "sampling": {"plan": "labels.plan.json"}}))
    assert gate(lenient_run(), min_pass_rate=0.4)
    assert codes(gate(lenient_run(), min_mean={"quality": 2})) == ["criterion_not_calibrated"]


def test_it_holds_slices_too_and_leads_to_labels_or_a_new_calibration(workdir):
    calibrate_lenient()
    lenient_run().save("run.jsonl")
    sliced = gate("run.jsonl", min_pass_rate=0.04, by="topic")
    assert [one.decision for one in sliced.requirements] == ["pass", "inconclusive", "inconclusive"]
    assert {"sample", "run-labels.csv", "estimate"} <= set(sliced.answer.next.command.split())
    assert "--anew" in gate("run.jsonl", min_mean={"quality": 2.41}).answer.next.command


@pytest.mark.parametrize("format", [2, 3])
def test_a_lower_score_is_the_lenient_one_where_low_is_best(workdir, format):
    run = make_run([4 - level for level in JUDGED], [SEVERITY])
    calibrate(run.rubric, run, labels=labels_of([4 - level for level in PEOPLE], "severity"))
    to_format(format)
    assert codes(gate(run, min_mean={"severity": 1.59})) == ["judge_lenient"]
    assert gate(run, min_mean={"severity": 2.2})


def test_a_strict_judge_holds_nothing_and_earns_no_credit(workdir):
    run = make_run(PEOPLE)
    assert calibrate(run.rubric, run, labels=labels_of(JUDGED))
    assert gate(run, min_pass_rate=0.53, min_mean={"quality": 2.3})
    assert not gate(run, min_pass_rate=0.6)


def test_labels_decide_in_place_of_the_judge(workdir):
    calibrate_lenient()
    labels = labels_of(PEOPLE)[:200]
    held = [gate(lenient_run(), min_pass_rate=least, labels=labels) for least in (0.52, 0.6, 0.7)]
    assert [one.decision for one in held] == ["pass", "inconclusive", "fail"]
    assert held[0].to_dict()["requirements"][0]["basis"] == "labels"
    assert held[0].requirements[0].figure.value == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(
    ("labels", "code"),
    [
        (labels_of(PEOPLE)[:10], "too_few_labels"),
        ([row for row in labels_of(PEOPLE)[:150] if row["quality"] == 3], "labels_not_random"),
        (labels_of(PEOPLE * 2)[200:], "labelled_items_absent"),
    ],
)
def test_labels_that_cannot_speak_for_the_run_pass_nothing(workdir, labels, code):
    assert codes(gate(lenient_run(), min_pass_rate=0.2, labels=labels)) == [code]


def test_a_slice_rests_on_its_own_labels(workdir):
    held = gate(lenient_run(), min_pass_rate=0.3, by="topic", labels=labels_of(PEOPLE)[::2])
    assert [one.decision for one in held.requirements] == ["pass", "pass", "inconclusive"]


def test_the_labels_columns_can_be_mapped(cli, write):
    lenient_run().save("run.jsonl")
    write("labels.jsonl", [{"ticket": row["id"], "grade": row["quality"]} for row in labels_of(PEOPLE)])
    command = "gate", "run.jsonl", "--min-pass-rate", 0.5, "--map", "id=ticket", "--map", "quality=grade"
    assert cli(*command, "--labels", "labels.jsonl").exit_code == 0
    assert "Add --labels" in cli(*command).stderr


def test_results_that_stored_their_allowances_open_and_go_by_the_present_record(workdir):
    lenient_run().save("run.jsonl")
    first, *rest = Path("run.jsonl").read_text().splitlines(keepends=True)
    line, gap = json.loads(first), {"value": 0.12, "low": 0.08, "high": 0.16}
    allowances = {"gap": gap, "biases": {"quality": gap}, "coverage": {"quality": 1.0}}
    line["run"]["acceptance"] |= {"status": "accepted", "allowances": allowances}
    Path("run.jsonl").write_text("".join([json.dumps(line) + "\n", *rest]))
    assert codes(gate("run.jsonl", min_pass_rate=0.4)) == ["judge_not_calibrated"]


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
    assert exits("gate", "before.jsonl", "--trust-judge") == [0, 0]
    found = json.loads(cli("calibrate", *given, "--labels", "labels.jsonl", "--json").stdout)
    assert found["decision"] == "accepted"
    assert found["verdict"]["gap"]["value"] == pytest.approx(0.84 - 0.704)
    assert exits("gate", "before.jsonl", "--labels", "labels.jsonl") == [3, 0]
    for format in (3, 1):
        to_format(format, Path("calibration/safe.json"))
        assert exits("score", *given, "--require-accepted", "--out", "after.jsonl") == [3, 0]
        assert exits("gate", "before.jsonl") == [3, 0]
    Path("calibration/safe.json").unlink()
    assert exits("gate", "after.jsonl") == [3, 3]
    assert len(server.calls) == 250
