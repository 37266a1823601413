"""A release decision needs an accepted judge, by its present record."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, calibrate, gate, score
from calibrant._results.run import heading_of, run_of
from tests.lenient import PEOPLE, labels_of
from tests.loopback import Reply, scored
from tests.runs import QUALITY, RECORD, accept, codes, make_run

GOOD = [3] * 60
SAME = {"name": "same", "metric": "exact_match"}


def reject():
    run = make_run([3, 1] * 40)
    assert calibrate(run.rubric, run, labels=labels_of([1, 3] * 40)).decision == "rejected"


def leave_open():
    run = make_run([3, 1] * 6)
    assert calibrate(run.rubric, run, labels=labels_of([3, 1] * 6)).decision == "inconclusive"


STANDINGS = {
    "judge_not_calibrated": lambda: None,
    "judge_rejected": reject,
    "judge_inconclusive": leave_open,
    "record_stale": lambda: accept(model="other"),
}


@pytest.mark.parametrize("code", STANDINGS)
def test_no_minimum_passes_on_a_judge_that_is_not_accepted(workdir, code):
    """The run says that its judge was accepted, as it may have been when it was scored."""
    STANDINGS[code]()
    run = make_run(GOOD, acceptance="accepted")
    for minimum in ({"min_pass_rate": 0.8}, {"min_mean": {"quality": 2}}):
        held = gate(run, **minimum)
        assert (held.decision, codes(held)) == ("inconclusive", [code])
        assert held.requirements[0].decision == "inconclusive"
        assert held.answer.next.command.startswith(("calibrant label", "calibrant calibrate"))
        assert gate(run, require_accepted=True, **minimum).decision == "fail"
        trusted = gate(run, trust_judge=True, **minimum)
        assert trusted
        assert [one.values["waived"] for one in trusted.findings if one.code == "judge_trusted"] == [[code]]
    assert gate(make_run([1] * 60), min_pass_rate=0.8).decision == "fail"


def test_the_present_record_decides_and_not_the_status_stored_with_the_run(cli):
    make_run(GOOD, acceptance="none").save("run.jsonl")

    def answer():
        done = cli("gate", "run.jsonl", "--min-pass-rate", 0.8, "--require-accepted", "--json")
        return done.exit_code, json.loads(done.stdout)["acceptance"]

    accept()
    assert answer() == (0, "accepted")
    reject()
    assert answer() == (1, "rejected")
    RECORD.unlink()
    assert answer() == (1, "none")


def test_a_named_record_must_exist_and_be_of_this_judge(workdir):
    accept(record="ours.json")
    assert gate(make_run(GOOD), min_pass_rate=0.8, record="ours.json").record == "ours.json"
    assert codes(gate(make_run(GOOD, model="other"), min_pass_rate=0.8, record="ours.json")) == [
        "record_stale"
    ]
    with pytest.raises(CalibrantError, match="no record at"):
        gate(make_run(GOOD), min_pass_rate=0.8, record="our.json")


def test_a_judge_that_changed_during_the_run_is_not_vouched_for(workdir):
    accept(versions=("v1",))
    held = gate(make_run(GOOD, versions=("v1", "v2")), min_pass_rate=0.8)
    assert codes(held) == ["judge_changed"]
    assert "--cache" in shlex.split(held.answer.next.command)


def test_a_record_from_another_endpoint_accepts_nothing(workdir):
    accept()
    run = make_run(GOOD)
    signature = heading_of(run).signature
    judgment = replace(signature.judgment, judges=(replace(signature.judgment.judges[0], endpoint="abc"),))
    moved = run_of(replace(heading_of(run), signature=replace(signature, judgment=judgment)), run)
    held = gate(moved, min_pass_rate=0.8)
    assert codes(held) == ["other_endpoint"]
    assert gate(moved, min_pass_rate=0.8, trust_judge=True)


def test_a_mean_needs_labels_of_its_own_criterion(workdir):
    criteria = [QUALITY, {**QUALITY, "name": "tone", "weight": 0}]
    labelled = make_run([{"quality": level, "tone": 3} for level in PEOPLE], criteria)
    assert calibrate(labelled.rubric, labelled, labels=labels_of(PEOPLE))
    run = make_run([{"quality": 3, "tone": 3}] * 60, criteria)
    assert gate(run, min_pass_rate=0.8, min_mean={"quality": 2})
    held = gate(run, min_mean={"quality": 2, "tone": 2})
    assert codes(held) == ["criterion_not_calibrated"]
    assert [one.decision for one in held.requirements] == ["pass", "inconclusive"]
    # Labels that are all alike do not show that the judge would notice a poor tone.
    assert calibrate(run.rubric, labelled, labels=[{**row, "tone": 3} for row in labels_of(PEOPLE)])
    assert codes(gate(run, min_mean={"tone": 2})) == ["criterion_not_calibrated"]


@pytest.mark.parametrize("rule", ["bound", "observed"])
def test_a_mean_needs_agreement_even_on_a_criterion_that_acceptance_did_not_rule_on(workdir, rule):
    criteria = [QUALITY, {**QUALITY, "name": "tone", "weight": 0}]
    run = make_run([{"quality": 3, "tone": 3}] * 60, criteria)
    labels = [{**row, "tone": row["quality"]} for row in labels_of(PEOPLE)]
    for tones, expected in ((PEOPLE, []), ([2, 3] * 150, ["criterion_not_calibrated"])):
        rows = [{"quality": level, "tone": tone} for level, tone in zip(PEOPLE, tones, strict=True)]
        assert calibrate(run.rubric, make_run(rows, criteria), labels=labels)
        assert codes(gate(run, min_mean={"tone": 2}, rule=rule)) == expected


def test_labels_that_are_only_verdicts_vouch_for_the_pass_rate_and_for_no_mean(workdir):
    labels = labels_of(["pass" if level == 3 else "fail" for level in PEOPLE], "verdict")
    assert calibrate(make_run([]).rubric, make_run(PEOPLE), labels=labels)
    assert gate(make_run(GOOD), min_pass_rate=0.8)
    assert codes(gate(make_run(GOOD), min_mean={"quality": 2})) == ["criterion_not_calibrated"]


def test_metrics_and_labels_need_no_record(workdir):
    assert gate(
        make_run([1.0] * 50, [SAME]), min_pass_rate=0.8, min_mean={"same": 0.8}, require_accepted=True
    )
    mixed = make_run([{"quality": 3, "same": 1.0}] * 50, [QUALITY, SAME])
    assert gate(mixed, min_mean={"same": 0.8})
    assert not gate(mixed, min_pass_rate=0.8)
    assert gate(make_run(PEOPLE), min_pass_rate=0.4, labels=labels_of(PEOPLE)[:100])


def test_the_verdicts_of_metrics_that_were_rejected_pass_nothing(workdir):
    same = {**SAME, "accept": {"spearman": 0.4}}
    labelled = make_run([1.0, 0.0] * 40, [same])
    assert calibrate(labelled.rubric, labelled, labels=labels_of([0, 1] * 40, "same")).decision == "rejected"
    run = make_run([1.0] * 50, [same])
    assert codes(gate(run, min_pass_rate=0.8)) == ["judge_rejected"]
    assert gate(run, min_mean={"same": 0.8})


def test_an_alignment_that_was_learnt_after_the_run_corrects_it(workdir):
    run = make_run([min(3, level + 1) for level in [1, 1, 2, 3] * 50], threshold=0.5)
    assert calibrate(run.rubric, run, labels=labels_of([1, 1, 2, 3] * 50), align=True)
    held = gate(run, min_pass_rate=0.9)
    assert (held.decision, held.requirements[0].figure.value) == ("fail", 0.5)
    assert "scores_corrected" in [one.code for one in held.findings]


def test_an_aligned_judge_whose_version_changes_does_not_pass_on_its_raw_scores(server, cli, write):
    people = [1, 1, 2, 3] * 15
    write("team.yaml", {"name": "team", "criteria": [QUALITY], "pass": {"threshold": 0.5}})
    write(
        "items.jsonl", [{"output": f"{n} earns {level}", "quality": level} for n, level in enumerate(people)]
    )
    given = "team.yaml", "items.jsonl", "--judge", "openai/kind", "--api-base", server.url

    def kind(call):
        return scored(min(3, int(call.field("output")[-1]) + 1))

    server.answer = kind
    assert cli("calibrate", *given, "--align").exit_code == 0
    assert cli("score", *given, "--min-pass-rate", 0.8).exit_code == 1
    server.answer = lambda call: Reply(kind(call), model="kind-2")
    done = cli("score", *given, "--min-pass-rate", 0.8, "--no-cache", "--out", "new.jsonl", "--json")
    assert done.exit_code == 3, done.output
    step = json.loads(done.stdout)["next"]
    assert cli("gate", "new.jsonl", "--min-pass-rate", 0.8).exit_code == 3
    # The step leads on: it calibrates the new version on the old labels, and not the cached old one.
    step = step.replace("LABELLED_DATA", "items.jsonl").replace("LABELS", "items.jsonl")
    assert cli(*shlex.split(step)[1:]).exit_code == 0
    assert cli("gate", "new.jsonl", "--min-pass-rate", 0.8).exit_code == 1


def test_a_run_that_is_older_than_its_rubric_is_scored_again(server, write):
    server.answer = lambda call: scored(int(call.field("output")[-1]))
    items = [{"output": f"{n} earns {level}", "quality": level} for n, level in enumerate([1, 3, 3] * 14)]
    rubric = {"name": "team", "criteria": [QUALITY]}
    judge = Judge("openai/fair", api_base=server.url)
    score(write("team.yaml", rubric), items, judge=judge, out="run.jsonl")
    assert calibrate(write("team.yaml", {**rubric, "pass": {"threshold": 0.9}}), data=items, judge=judge)
    held = gate("run.jsonl", min_pass_rate=0.2)
    assert codes(held) == ["record_stale"]
    assert shlex.split(held.answer.next.command)[:3] == ["calibrant", "score", "team.yaml"]


@pytest.fixture
def scored_and_accepted(server, write):
    """Gives the rubric, whose file is team.yaml. The results are in run.jsonl."""
    server.answer = lambda call: scored(int(call.field("output")[-1]))
    items = [{"output": f"{n} earns {level}", "quality": level} for n, level in enumerate([1, 2, 3] * 14)]
    rubric = {"name": "team", "criteria": [QUALITY], "pass": {"threshold": 0.5}}
    judge = Judge("openai/fair", api_base=server.url)
    assert calibrate(write("team.yaml", rubric), data=items, judge=judge)
    score("team.yaml", items, judge=judge, out="run.jsonl")
    return rubric


def test_a_run_does_not_pass_under_a_rubric_that_has_been_edited_since(scored_and_accepted, write):
    edits = [
        {"pass": {"threshold": 0.9}},
        {"accept": {"spearman": 0.99}},
        {"criteria": [{**QUALITY, "floor": 3}]},
        {"criteria": [{**QUALITY, "question": "Is it kind?"}]},
    ]
    for edit in edits:
        write("team.yaml", {**scored_and_accepted, **edit})
        for trust_judge in (False, True):
            held = gate("run.jsonl", min_pass_rate=0.2, trust_judge=trust_judge)
            assert codes(held) == ["rubric_changed"]
            assert shlex.split(held.answer.next.command)[:3] == ["calibrant", "score", "team.yaml"]
    write("team.yaml", {**scored_and_accepted, "description": "It decides nothing."})
    assert gate("run.jsonl", min_pass_rate=0.2)


def test_results_far_from_their_project_are_held_until_the_record_is_named(
    scored_and_accepted, tmp_path_factory, monkeypatch
):
    record = Path("calibration/team.json").resolve()
    moved = Path("run.jsonl").rename(tmp_path_factory.mktemp("ci") / "run.jsonl")
    assert gate(moved, min_pass_rate=0.2)
    monkeypatch.chdir(moved.parent)
    assert codes(gate(moved, min_pass_rate=0.2)) == ["judge_not_calibrated"]
    assert gate(moved, min_pass_rate=0.2, record=record)


def test_a_new_dated_version_leads_to_judging_the_labels_again(workdir):
    def served_by(version, levels):
        run = make_run(levels, versions=("judge",))
        heading, judgment = heading_of(run), heading_of(run).signature.judgment
        judges = (replace(judgment.judges[0], dated_versions=(version,)),)
        signature = replace(heading.signature, judgment=replace(judgment, judges=judges))
        return run_of(replace(heading, signature=signature), run)

    old = served_by("judge-2026-01-01", [3, 1] * 40)
    assert calibrate(old.rubric, old, labels=labels_of([3, 1] * 40))
    held = gate(served_by("judge-2026-06-01", GOOD), min_pass_rate=0.5)
    assert codes(held) == ["record_stale"]
    assert "NEW_CACHE" in shlex.split(held.answer.next.command)
