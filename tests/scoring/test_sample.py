import pytest

from calibrant import CalibrantError, Run, calibrate, estimate, sample, score
from tests.calibration import samples
from tests.judging import items_of, judge_at, rubric_of

SHORT = rubric_of({"name": "short", "metric": "length", "with": {"max": 50}})


def ids(items, **options):
    return [result.id for result in score(SHORT, items, sample=20, **options)]


def test_a_sample_is_seeded_in_file_order_and_blind_to_that_order(workdir):
    items = items_of(400)
    drawn = ids(items)
    numbers = [int(id[1:]) for id in drawn]
    assert numbers == sorted(set(numbers))
    assert numbers[0] < 100 < 300 < numbers[-1]
    assert ids(items[::-1]) == drawn[::-1]
    assert ids(items, seed=1) != drawn


def test_only_the_sample_is_judged_and_the_run_says_so(server, cli, write):
    flags = ["--judge", "openai/judge", "--api-base", server.url, "--out", "run.jsonl", "--seed", 7]
    done = cli("score", write("r.yaml", rubric_of()), write("i.jsonl", items_of(1200)), "--sample", 5, *flags)
    assert "5 items, drawn at random from 1,200 (seed 7)" in done.stdout
    assert len(server.calls) == 5
    assert Run.load("run.jsonl").to_dict()["sample"] == {"of": 1200, "seed": 7}


def test_a_sample_of_everything_is_a_whole_run_and_of_nothing_is_refused(server):
    assert score(rubric_of(), items_of(2), judge=judge_at(server), sample=2).to_dict()["sample"] is None
    with pytest.raises(CalibrantError, match="1 or more"):
        score(SHORT, items_of(2), sample=0)


def test_an_open_gate_asks_for_a_larger_sample(cli, write):
    files = write("r.yaml", SHORT), write("i.jsonl", items_of(400))
    done = cli("score", *files, "--sample", 20, "--min-pass-rate", 0.95)
    assert done.exit_code == 3
    assert "i.jsonl --sample 40 --min-pass-rate 0.95" in done.stdout


def test_items_that_were_not_drawn_are_no_errors_of_the_judge(reader, write):
    rubric, items = samples.rubric_of(), samples.items_of(samples.EVEN * 20)
    run = score(rubric, items, judge=samples.judge_at(reader), sample=40)
    found = calibrate(rubric, run, data=items, record=False)
    assert (found.decision, found.labels.items) == ("accepted", 40)
    assert any("Left out 60" in finding.message for finding in found.findings)

    drawn = sample(rubric, run, labels="labels.jsonl").ids
    write(
        "labels.jsonl", [{"id": row["id"], "quality": row["quality"]} for row in items if row["id"] in drawn]
    )
    alone = estimate(rubric, run, labels="labels.jsonl")
    assert estimate(rubric, run, labels="labels.jsonl", data=items).pass_rate == alone.pass_rate
    assert (alone.items, alone.undetermined) == (40, 0)


def test_a_sample_of_the_items_that_shaped_the_rubric_says_so(workdir, caplog):
    items = items_of(400)
    drafted = SHORT | {"tuned_on": ids(items)}
    score(drafted, items, sample=20, seed=1)
    assert "tuned_on" not in caplog.text
    score(drafted, items, sample=20)
    assert "20 of the 20 items drawn are in the rubric's `tuned_on`" in caplog.text
