"""The acceptance record, from `calibrate` to `score`."""

import json
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, Rubric, calibrate, score
from calibrant._acceptance.record import heads_path, load_record, save_record
from tests.calibration.samples import EVEN, QUALITY, codes, earned, items_of, judge_at, rubric_of, table
from tests.loopback import Reply, scored, weighted

FIXTURE = Path(__file__).parents[1] / "fixtures/record-1.json"
RECORD = Path("calibration/sample.json")
ITEMS = items_of(EVEN * 6)
REWORDED = {**QUALITY, "question": "How many of its parts are right?"}


@pytest.fixture
def accepted(reader):
    assert calibrate(rubric_of(), data=ITEMS, judge=judge_at(reader)).decision == "accepted"
    return reader


def status(server, rubric=None, items=ITEMS[:2], model="fair", **settings):
    return score(rubric or rubric_of(), items, judge=judge_at(server, model, **settings)).to_dict()


def test_a_run_and_a_judge_give_the_same_record_and_it_costs_nothing_twice(accepted):
    written, calls = RECORD.read_bytes(), len(accepted.calls)
    RECORD.unlink()
    run = score(rubric_of(), ITEMS, judge=judge_at(accepted), out="results.jsonl")
    for scores in (run, "results.jsonl"):
        calibrate(rubric_of(), scores, labels=ITEMS[::-1])
        assert RECORD.read_bytes() == written
    assert (run.acceptance, len(accepted.calls)) == ("none", calls)


def test_comments_key_order_concurrency_and_keys_change_nothing(accepted):
    levels = "".join(f"      {n}: {anchor}\n" for n, anchor in reversed(QUALITY["levels"].items()))
    Path("other.yaml").write_text(
        f"criteria:  # ours\n  - levels:\n{levels}    weight: 1\n    question: {QUALITY['question']}\n"
        "    name: quality\nname: sample\ndescription: Replies.\n"
    )
    found = status(accepted, "other.yaml", concurrency=1, api_key="sk-another-key-0123456789")
    assert (found["acceptance"], found["acceptance_warnings"]) == ("accepted", [])


def test_no_secret_and_no_text_is_written(reader):
    params = {"extra_headers": {"Authorization": "Bearer hush-hush-hush"}}
    calibrate(
        rubric_of(),
        data=ITEMS,
        judge=judge_at(reader, "contrary", api_key="sk-hush-0123456789", params=params),
    )
    for path in (RECORD, Path(".calibrant/revisions/sample.json")):
        assert not any(word in path.read_text() for word in ("hush", "127.0.0.1", "Reply 1", "It shows"))


def test_every_change_makes_it_stale_and_is_named(accepted):
    changes = {
        "criterion quality was edited": {"rubric": rubric_of(REWORDED)},
        "weight of quality": {"rubric": rubric_of({**QUALITY, "weight": 2})},
        "floor of quality": {"rubric": rubric_of({**QUALITY, "floor": 2})},
        "threshold: 0.7 -> 0.5": {"rubric": rubric_of(**{"pass": {"threshold": 0.5}})},
        "`accept` spearman of quality: 0.4 -> 0.9": {"rubric": rubric_of(accept={"spearman": 0.9})},
        "prompt templates": {"rubric": rubric_of(prompt="{{ item }} Rate it as {{ reply }}")},
        "fields seen by quality": {"items": [{**ITEMS[0], "reference": "Because."}]},
        "model: openai/fair -> openai/strict": {"model": "strict"},
        "parameter temperature": {"params": {"temperature": 1}},
        "samples: 1 -> 3": {"samples": 3},
    }
    for words, change in changes.items():
        found = status(accepted, **change)
        assert found["acceptance"] == "stale"
        assert words in "; ".join(found["acceptance_changes"])


def test_another_version_is_stale_and_another_endpoint_a_warning(accepted):
    moved = score(rubric_of(), ITEMS[:1], judge=Judge("openai/fair", api_base=accepted.root))
    assert moved.acceptance == "accepted"
    assert "another endpoint" in moved.to_dict()["acceptance_warnings"][0]
    accepted.answer = lambda call: Reply(scored(3), model="fair-2")
    assert status(accepted, items=items_of([5]))["acceptance_changes"] == ["model version: fair -> fair-2"]


def test_a_judge_accepted_with_logprobs_is_stale_without_them(server):
    server.answer = lambda call: weighted(earned(call), {3: 0.2} | {earned(call): 0.8})
    found = calibrate(rubric_of(), data=ITEMS, judge=judge_at(server))
    assert found.criteria["quality"].figures["mae"].value == pytest.approx(0.24)
    assert score(rubric_of(), ITEMS, judge=judge_at(server), require_accepted=True).acceptance == "accepted"
    server.answer = lambda call: scored(3)
    assert status(server, items=items_of([5, 5]))["acceptance_changes"] == ["method: logprobs -> direct"]


def test_require_accepted_exits_1_before_any_call(accepted, cli, write):
    command = ("score", "rubric.yaml", write("new.jsonl", items_of([5])), "--require-accepted")
    command += ("--judge", "openai/fair", "--api-base", accepted.url)
    write("rubric.yaml", rubric_of(REWORDED))
    calls, refused = len(accepted.calls), cli(*command)
    assert (refused.exit_code, len(accepted.calls)) == (1, calls)
    assert "criterion quality was edited" in refused.stdout + refused.stderr
    write("rubric.yaml", rubric_of())
    assert cli(*command).exit_code == 0


def test_a_judge_that_changed_during_the_calibration_is_not_accepted(server):
    server.answer = lambda call: Reply(scored(earned(call)), model=f"fair-{earned(call) % 2}")
    found = calibrate(rubric_of(), data=ITEMS, judge=judge_at(server))
    assert (found.decision, load_record(RECORD).decision) == ("inconclusive", "inconclusive")
    assert codes(found, "hold") == ["judge_changed"]


def test_an_unknown_judge_gets_a_decision_and_no_record(workdir):
    found = calibrate(rubric_of(), table(EVEN * 6), labels=ITEMS)
    assert (found.decision, found.record, list(workdir.iterdir())) == ("accepted", None, [])


def test_results_of_other_criteria_prompts_or_texts_are_refused(reader):
    run = score(rubric_of(), ITEMS[:5], judge=judge_at(reader))
    for words, rubric, items in (
        ("quality was edited", rubric_of(REWORDED), ITEMS),
        ("another prompt", rubric_of(prompt="{{ item }} Rate it."), ITEMS),
        ("scored other text", rubric_of(), items_of(EVEN[::-1])),
    ):
        with pytest.raises(CalibrantError, match=words):
            calibrate(rubric, run, data=items)
    assert not RECORD.exists()


def test_a_new_threshold_recomputes_the_verdicts_of_old_results(reader):
    run = score(rubric_of(), ITEMS, judge=judge_at(reader))
    lower = rubric_of(**{"pass": {"threshold": 0.5}})
    assert calibrate(lower, run, labels=ITEMS).verdict.judge_pass_rate == 0.6
    assert status(reader, lower)["acceptance"] == "accepted"


@pytest.mark.parametrize("first", ["model", "ann"])
def test_a_models_labels_are_flagged_wherever_the_record_is_shown(reader, first):
    labels = table(EVEN * 6, rater=lambda n: "model" if n else first)
    found = calibrate(rubric_of(), data=ITEMS, labels=labels, judge=judge_at(reader))
    assert "model-labelled" in repr(found)
    assert "model-labelled" in json.loads(RECORD.read_text())["warnings"][0]
    for model in ("fair", "strict"):
        (warning,) = status(reader, model=model)["acceptance_warnings"]
        assert "model-labelled" in warning


def test_revisions_on_the_same_labels_are_counted_here_and_in_a_fresh_checkout(accepted):
    def revised(criterion):
        return calibrate(rubric_of(criterion), data=ITEMS, judge=judge_at(accepted))

    assert [revised(one).revisions for one in (QUALITY, REWORDED, QUALITY)] == [1, 2, 2]
    Path(".calibrant/revisions/sample.json").unlink()
    assert "3 revisions" in revised({**QUALITY, "floor": 2}).warnings[0]
    assert "3 revisions" in status(accepted, rubric_of({**QUALITY, "floor": 2}))["acceptance_warnings"][0]


@pytest.mark.parametrize("name", ["record-1", "record-2", "record-2-fitted", "record-3"])
def test_a_stored_record_opens_whole_and_stays_accepted(workdir, name):
    path = FIXTURE.with_name(f"{name}.json")
    record = load_record(path)
    save_record("again.json", record)
    stored, again = json.loads(path.read_text()), json.loads(Path("again.json").read_text())
    assert stored.pop("labels").items() <= again["labels"].items()
    assert stored.items() <= again.items()
    assert (record.decision, record.rule_changes(Rubric.load(rubric_of()))) == ("accepted", [])
    assert record.verdict.figures["tnr"].low > 0.25
    assert [caution.code for caution in record.cautions] == ["model_labelled"] * record.labels.model_labelled
    if record.heads:
        assert Path("again.heads.json").read_bytes() == heads_path(path).read_bytes()


def test_released_heads_give_the_released_scores(reader):
    outputs = {"Reply 0 earns 1.": 8, "Reply 1 earns 5.": 9, "Reply 2 earns 5.": 18}
    items = [
        {"input": "Why?", "output": " ".join([start, *(f"w{n}" for n in range(words))])}
        for start, words in outputs.items()
    ]
    rubric, record = rubric_of(**{"pass": {"threshold": 0.5}}), FIXTURE.with_name("record-2-fitted.json")
    run = score(rubric, items, judge=judge_at(reader), record=record)
    assert run.acceptance == "accepted"
    assert [result.criteria["quality"].score for result in run] == pytest.approx([2.89949, 3, 4])


def test_a_record_of_format_1_is_held_to_the_gap_from_its_counts(write):
    stored = json.loads(FIXTURE.read_text())
    stored["figures"]["verdict"]["confusion"]["counts"] = [[18, 0], [12, 0]]
    record = load_record(write("record.json", stored))
    codes = [one.code for ruling in record.rulings.values() for one in ruling.findings]
    assert (record.decision, codes) == ("rejected", ["pass_rate_gap"])


def test_a_released_record_of_rounds_allows_for_a_heavy_miss_that_they_did_not_draw(write):
    stored = json.loads(FIXTURE.with_name("record-2.json").read_text())
    stored["figures"]["verdict"] |= {"judge_pass_rate": 0.994, "pass_rate": 0.994}
    stored["figures"]["verdict"]["confusion"]["counts"] = [[12, 0], [0, 88]]
    assert load_record(write("random.json", stored)).decision == "accepted"
    stored["sampling"] |= {"design": "stratified", "plan": "labels.plan.json"}
    assert load_record(write("rounds.json", stored)).decision == "inconclusive"


@pytest.mark.parametrize(("gap", "stale"), [(0.1, True), (0.2, False), (1, False)])
def test_a_record_of_format_1_is_stale_only_under_a_tighter_gap(gap, stale):
    rubric = Rubric.load(rubric_of(accept={"pass_rate_gap": gap}))
    assert bool(load_record(FIXTURE).rule_changes(rubric)) == stale


def test_a_calibration_today_gives_the_fixtures_hashes(reader):
    """If these move, every user's record goes stale, or forgets its revisions, on an upgrade."""
    calibrate(
        rubric_of(),
        data=ITEMS,
        labels=table(EVEN * 6, rater="model"),
        judge=judge_at(reader, "strict"),
        align=True,
    )
    now, then = (json.loads(path.read_text()) for path in (RECORD, FIXTURE))
    assert now.keys() >= then.keys()
    for part in (
        lambda own: own["labels"],
        lambda own: own["signature"]["judgment"]["criteria"],
        lambda own: own["signature"]["verdict"] | {"alignment": None},  # that is the record's own to give
    ):
        assert part(then).items() <= part(now).items()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format": 1', '"format": 99', "format 99"),
        ('"rubric"', '<<<<<<< HEAD\n"rubric"', "not an acceptance record"),
        ('"decision": "accepted"', '"decision": "fine"', "`decision`"),
        ('"weights": [\n          1.0', '"weights": [\n          0.5', "not the one that was calibrated"),
    ],
)
def test_a_damaged_record_is_refused(workdir, old, new, words):
    Path("record.json").write_text(FIXTURE.read_text().replace(old, new, 1))
    with pytest.raises(CalibrantError, match=words):
        load_record("record.json")
