"""`calibrant calibrate`, as a user runs it."""

import json
from pathlib import Path

import pytest

from calibrant import Rubric
from calibrant._data.items import read_items
from calibrant._rubric.label_hashes import anchors_hash, item_hash
from tests.calibration.samples import EVEN, QUALITY, items_of, rubric_of, table

RECORD = Path("calibration/sample.json")
ITEMS = items_of(EVEN * 7)


@pytest.fixture
def run(cli, write, reader):
    def calibrated(*flags, rubric=None, items=ITEMS, model="fair"):
        files = write("rubric.yaml", rubric or rubric_of()), write("items.jsonl", items)
        return cli("calibrate", *files, "--judge", f"openai/{model}", "--api-base", reader.url, *flags)

    return calibrated


def found_by(done):
    return json.loads(done.stdout)


def test_the_starter_project_is_shown_as_model_labelled(cli, server):
    cli("init")
    judge = ("--judge", "openai/kind", "--api-base", server.url)
    cli("score", "support-reply.yaml", "items.jsonl", *judge, "--out", "results.jsonl")
    both = ("support-reply.yaml", "--scores", "results.jsonl", "--labels", "labels.csv")
    done = cli("calibrate", *both, "--baselines", "--html", "report.html")
    assert done.exit_code == 1
    assert "model-labelled items" in done.stdout
    assert "every item the same score" in cli("calibrate", *both, "--json").stdout
    assert "model-labelled" in Path("report.html").read_text()
    assert "model-labelled" in cli("estimate", *both).stdout
    assert "model-labelled" in cli("score", "support-reply.yaml", "items.jsonl", *judge).stderr


def test_each_decision_has_its_exit_code_and_its_next_step(run):
    noted = [
        {**ITEMS[0], "rater": "ann", "note": "All wrong."},
        *({**own, "rater": "ann"} for own in ITEMS[1:]),
    ]
    rejected, unsettled = run("--verbose", model="contrary", items=noted), run(items=ITEMS[:20])
    accepted = run()
    assert [done.exit_code for done in (accepted, rejected, unsettled)] == [0, 1, 3]
    assert f"Record: {RECORD}" in accepted.stdout
    for words in (
        "the other way round",
        "i0: judge 5, labels 1",
        "reason: It shows 5.",
        "ann noted: All wrong.",
        "label \\ judge",
    ):
        assert words in rejected.stdout
    assert "Label about 10 more items" in unsettled.stdout


def test_json_has_the_documented_keys_and_only_labelled_items_are_judged(run, write, reader):
    labels = [row for rater in "ab" for row in table(EVEN * 6, rater=rater, group=lambda n: n // 2)]
    found = found_by(run("--labels", write("labels.jsonl", labels), "--json"))
    own = found["criteria"]["quality"]
    statistics = (
        "spearman",
        "kendall",
        "pearson",
        "kappa",
        "weighted_kappa",
        "exact",
        "adjacent",
        "mae",
        "bias",
    )
    figures = [own[name] for name in statistics] + [
        found["verdict"][name] for name in ("tpr", "tnr", "kappa")
    ]
    figures += [own["within_group"]["spearman"], own["within_group"]["kendall"]]
    figures += [own["humans"]["alpha"], own["humans"]["spearman"]]
    assert all(figure["low"] <= figure["value"] <= figure["high"] for figure in figures)
    assert (own["n"], own["within_group"]["groups"], own["alt_test"]["winning_rate"]) == (30, 15, 1)
    assert len(reader.calls) == 30


def test_the_halves_hold_whole_groups_and_more_labels_move_no_item(run, reader):
    items = [{**item, "group": n // 2} for n, item in enumerate(items_of(EVEN * 12))]

    def judged(split, items):
        del reader.calls[:]
        run("--split", split, "--no-cache", items=items)
        return {int(call.field("output").split()[1]) for call in reader.calls}

    dev, test = judged("dev", items), judged("test", items)
    assert sorted([*dev, *test]) == list(range(60))
    assert not {n // 2 for n in dev} & {n // 2 for n in test}
    assert judged("dev", items[:20]) == dev & set(range(20))


def test_dev_shows_before_and_after_and_test_decides_without_rows(run):
    first = found_by(run("--split", "dev", "--json", model="contrary"))
    worst = first["criteria"]["quality"]["disagreements"][0]
    revised = rubric_of(
        {**QUALITY, "examples": [{"output": worst["texts"]["output"], "score": worst["label"]}]}
    )
    second = run("--split", "dev", rubric=revised)
    assert "-1.00 -> 1.00" in second.stdout
    assert "criterion quality was edited" in second.stdout
    assert f"Left out 1 item that the rubric shows the judge as `examples`: {worst['id']}" in second.stderr
    assert not RECORD.exists()

    decided = found_by(run("--split", "test", "--json", model="contrary"))
    assert (decided["revisions"], json.loads(RECORD.read_text())["split"]) == (1, "test")
    assert decided["criteria"]["quality"]["disagreements"] == decided["verdict"]["disagreements"] == []
    assert "Reply" not in run("--split", "test", model="contrary").stdout
    assert found_by(run("--json"))["revisions"] == 3  # all the rows have met every revision


def test_labels_of_changed_text_are_refused_and_of_changed_anchors_warned_of(run, cli, write, reader):
    (criterion,) = Rubric.load(rubric_of()).criteria
    seen = [item_hash(item, criterion) for item in read_items(ITEMS)]
    labels = table(EVEN * 7, item_hash=lambda n: seen[n], anchors_hash=anchors_hash(criterion))
    flags = "--labels", write("labels.jsonl", labels)
    refused = run(*flags, items=[{**ITEMS[0], "output": "It now earns 5."}, *ITEMS[1:]])
    assert (refused.exit_code, reader.calls) == (2, [])
    assert "labels.jsonl, line 1: the text of 1 item has changed" in refused.stderr
    assert run(*flags, rubric=rubric_of({**QUALITY, "weight": 3})).stderr == ""
    reworded = run(*flags, rubric=rubric_of({**QUALITY, "question": "Is it good?"}))
    assert reworded.exit_code == 0
    assert "anchors have changed since 35 of its labels" in reworded.stderr

    judge = "--judge", "openai/fair", "--api-base", reader.url
    for first, code in ((ITEMS[0], 0), ({**ITEMS[0], "output": "It now earns 5."}, 2)):
        cli("score", "rubric.yaml", write("items.jsonl", [first, *ITEMS[1:]]), *judge, "--out", "out.jsonl")
        for command in ("calibrate", "estimate"):
            assert cli(command, "rubric.yaml", "--scores", "out.jsonl", *flags).exit_code == code


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--scores", "items.jsonl"), "not both"),
        (("--split", "train"), "dev or test"),
        (("--epsilon", "nan"), "--epsilon"),
        (("--labels", "absent.csv"), "absent.csv"),
        (("--record", "items.jsonl"), "items.jsonl"),
        (("--record", "rubric.yaml"), "rubric.yaml"),
        (("--html", "items.jsonl"), "items.jsonl"),
    ],
)
def test_a_slip_is_named_before_any_call(run, reader, flags, words):
    done = run(*flags)
    assert (done.exit_code, reader.calls) == (2, [])
    assert words in done.stderr
