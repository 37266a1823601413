"""Results that were cut short, and criteria that stopped applying."""

import json
from functools import partial
from pathlib import Path

import pytest

import calibrant
from calibrant import Run, calibrate
from tests.calibration.samples import QUALITY as FIVE_LEVELS
from tests.calibration.samples import rubric_of
from tests.lenient import labels_of
from tests.runs import NA, QUALITY, codes, make_run

gate = partial(calibrant.gate, trust_judge=True)

GROUNDED = {**QUALITY, "name": "grounded", "question": "Is it in the context?", "when": "context", "floor": 2}
ROWS = [{"id": f"i{n}", "quality": 3 if n < 170 else 1} for n in range(250)]


def lines_of(rows):
    make_run(rows).save("part.jsonl")
    return Path("part.jsonl").read_text().splitlines(keepends=True)


def exits(cli, *command):
    return [cli(*command, "--trust-judge", *flags).exit_code for flags in ((), ("--allow-partial",))]


@pytest.mark.parametrize("torn", [0, 40], ids=["at a line's end", "in mid-line"])
def test_a_file_that_was_cut_short_passes_only_when_a_part_is_asked_for(cli, torn):
    lines = lines_of(ROWS)
    Path("cut.jsonl").write_text("".join(lines[:175]) + lines[175][:torn])
    assert exits(cli, "gate", "cut.jsonl", "--min-pass-rate", 0.85) == [3, 0]
    done = cli("gate", "cut.jsonl", "--min-pass-rate", 0.85, "--junit", "junit.xml", "--markdown", "pr.md")
    for text in (done.stdout, Path("junit.xml").read_text(), Path("pr.md").read_text()):
        assert "only 175 of its 250 results" in text
    Run.load("cut.jsonl").save("again.jsonl")
    assert gate("again.jsonl", min_pass_rate=0.85).decision == "inconclusive"
    assert gate("again.jsonl", min_pass_rate=0.999).decision == "fail"


def test_shards_are_whole_when_each_of_them_is(workdir):
    first, second = lines_of(ROWS[:100]), lines_of(ROWS[:99:-1])
    joined = {
        "whole": first + second,
        "sorted": sorted(first + second),
        "first cut": first[:90] + second,
        "second cut": first + second[:90],
        "passes alone": [line for line in first + second if json.loads(line)["verdict"] == "pass"],
        "second torn in its first line": [*first, second[0][:40]],
    }
    passing = []
    for name, lines in joined.items():
        Path("joined.jsonl").write_text("".join(lines))
        Run.load("joined.jsonl").save("again.jsonl")
        held = [gate(path, min_pass_rate=0.5) for path in ("joined.jsonl", "again.jsonl")]
        assert held[0].decision == held[1].decision
        if held[0]:
            passing.append(name)
    assert passing == ["whole", "sorted"]


def test_a_criterion_that_lost_its_context_is_named_and_is_no_pass(reader, cli, write):
    def items(with_context):
        rows = []
        for n in range(150):
            row = {"id": n, "output": f"Reply {n} earns {1 if n % 5 == 0 else 5}.", "input": "Why?"}
            rows.append(row | {"context": "Because."} if n < with_context else row)
        return write("items.jsonl", rows)

    long_enough = {"name": "long_enough", "metric": "length", "with": {"min": 1}}
    write("team.yaml", rubric_of(long_enough, {**FIVE_LEVELS, "when": "context", "floor": 3}))
    judge = "--judge", "openai/fair", "--api-base", reader.url
    cli("score", "team.yaml", items(20), *judge, "--out", "new.jsonl")
    held = gate("new.jsonl", min_pass_rate=0.9)
    assert (codes(held), held.coverage) == (["criterion_seldom_applied"], {"long_enough": 150, "quality": 20})
    assert exits(cli, "gate", "new.jsonl", "--min-pass-rate", 0.9) == [3, 0]


def run_judging(count, grounded=GROUNDED, **columns):
    """`grounded` judges the first `count` of 300 items, and fails one in four."""
    rows = []
    for n in range(300):
        level = 3 if n % 4 else 1
        rows.append({"quality": 3, "grounded": level if n < count else NA, **columns})
    return make_run(rows, [QUALITY, grounded])


def calibrate_on(run):
    labels = labels_of([3 if n % 4 else 1 for n in range(300)], "grounded")
    calibrate(run.rubric, run, labels=labels)


def test_so_is_one_that_the_judge_says_does_not_apply(workdir):
    optional = {**QUALITY, "name": "grounded", "optional": True, "floor": 2}
    assert codes(gate(run_judging(40, optional), min_pass_rate=0.9)) == ["criterion_seldom_applied"]


def test_the_record_says_how_many_items_a_criterion_should_judge(workdir):
    assert gate(run_judging(160), min_pass_rate=0.8)
    calibrate_on(run_judging(300, context="Some."))
    assert "against 100% in calibration" in gate(run_judging(160), min_pass_rate=0.8).requirements[0].note
    assert gate(run_judging(160), min_pass_rate=0.7)
    assert not gate(run_judging(100), min_pass_rate=0.7)
    assert not gate(run_judging(100), min_mean={"grounded": 2})


def test_a_criterion_that_always_applied_to_few_holds_nothing(workdir):
    run = run_judging(40, context="Some.")
    assert not gate(run, min_pass_rate=0.9)
    calibrate_on(run)
    assert gate(run, min_pass_rate=0.9)


def test_a_condition_on_a_value_picks_its_items_unless_the_column_is_gone(workdir):
    billing = {**GROUNDED, "when": {"topic": "billing"}}
    assert gate(run_judging(0, billing, topic="shipping"), min_pass_rate=0.9)
    assert "its floor held nothing" in gate(run_judging(0, billing), min_pass_rate=0.9).requirements[0].note


def test_the_record_holds_a_run_in_which_every_item_lost_the_field(reader, cli, write):
    long_enough = {"name": "long_enough", "metric": "length", "with": {"min": 1}}
    write("team.yaml", rubric_of(long_enough, {**FIVE_LEVELS, "when": "context"}))
    items = [{"output": f"Reply {n} earns {n % 5 + 1}.", "quality": n % 5 + 1} for n in range(30)]
    judge = "--judge", "openai/fair", "--api-base", reader.url
    cli("calibrate", "team.yaml", write("old.jsonl", [{**item, "context": "So."} for item in items]), *judge)
    done = cli("score", "team.yaml", write("new.jsonl", items), *judge, "--out", "run.jsonl")
    assert done.exit_code == 0
    assert codes(gate("run.jsonl", min_pass_rate=0.8)) == ["criterion_seldom_applied"]
