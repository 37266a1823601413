"""What a calibration may replace, and that a user's own judge earns a record like any other."""

import itertools
import json
import shlex
from pathlib import Path

import pytest

from calibrant import CalibrantError, Judge, calibrate, score
from calibrant._acceptance.record import heads_path, load_record
from tests.calibration.heads.test_features import RUBRIC, items
from tests.calibration.samples import EVEN, QUALITY, codes, items_of, judge_at, noisy, rubric_of, table

pytestmark = pytest.mark.usefixtures("workdir")

RECORD = Path("calibration/sample.json")
HEADS = heads_path(RECORD)
ITEMS = items_of(EVEN * 8)


def earned(item, criterion):
    return int(item["output"].partition("earns ")[2][0])


JUDGE = Judge(earned, name="mine", version="1")
CONTRARY = Judge(lambda item, criterion: 6 - earned(item, criterion), name="contrary", version="1")


def fitted(seed=0):
    return calibrate(RUBRIC, data=items(48, seed), judge=JUDGE, fit=True)


def stored():
    return [path.read_bytes() if path.exists() else None for path in (RECORD, HEADS)]


@pytest.mark.parametrize(
    ("data", "judge", "decision"),
    [
        (ITEMS[:12], JUDGE, "inconclusive"),
        (ITEMS[:12], CONTRARY, "inconclusive"),
        (ITEMS, CONTRARY, "rejected"),
    ],
)
def test_an_undecided_check_or_another_judges_failure_leaves_an_accepted_record_alone(data, judge, decision):
    assert fitted()
    before = stored()
    found = calibrate(RUBRIC, data=data, judge=judge)
    assert (found.decision, found.record, stored()) == (decision, None, before)
    assert "record_kept" in codes(found)


@pytest.mark.parametrize(("labels", "decision"), [(EVEN[::-1] * 8, "rejected"), (EVEN * 8, "accepted")])
def test_a_decision_on_the_same_judge_replaces_it_and_its_heads(labels, decision):
    assert fitted()
    found = calibrate(RUBRIC, data=ITEMS, labels=table(labels), judge=JUDGE, anew=True)
    assert (found.decision, load_record(RECORD).decision, HEADS.exists()) == (decision, decision, False)


def test_a_record_of_the_rubric_as_it_was_is_replaced_by_any_check():
    assert calibrate(rubric_of(), data=ITEMS, judge=JUDGE)
    calibrate(rubric_of({**QUALITY, "question": "Is it right?"}), data=ITEMS[:12], judge=JUDGE)
    assert load_record(RECORD).decision == "inconclusive"


def test_a_kill_at_any_moment_leaves_the_old_pair_or_the_new(monkeypatch):
    new, old = fitted(seed=1).alignment, fitted().alignment
    assert old.heads != new.heads
    before, replace, seen = stored(), Path.replace, []
    for allowed in itertools.count():
        RECORD.write_bytes(before[0])
        HEADS.write_bytes(before[1])

        def dying(draft, target, done=itertools.count(), allowed=allowed):  # noqa: B008
            if target.parent.name == "calibration" and next(done) == allowed:
                raise KeyboardInterrupt
            return replace(draft, target)

        monkeypatch.setattr(Path, "replace", dying)
        try:
            fitted(seed=1)
            break
        except KeyboardInterrupt:
            seen.append(load_record(RECORD).alignment)
    assert seen == [old, old, new]
    assert list(json.loads(HEADS.read_text())) == ["quality"]


@pytest.mark.parametrize(("name", "record"), [("notes.json", "notes.json"), ("my.heads.json", "my.json")])
@pytest.mark.parametrize("text", ['{"format": 1, "mine": true}', "id,quality\n"])
def test_a_file_of_another_kind_is_never_replaced(name, record, text):
    Path(name).write_text(text)
    with pytest.raises(CalibrantError, match="left alone"):
        calibrate(RUBRIC, data=ITEMS, judge=JUDGE, fit=True, record=record)
    assert Path(name).read_text() == text


@pytest.mark.parametrize("seed", range(4))
def test_a_record_opens_with_the_decision_that_it_was_made_with(seed):
    labels, scores = noisy(60, 1.0, seed)
    given = {"data": items_of(scores.tolist()), "labels": table(labels), "judge": JUDGE}
    low, high = calibrate(rubric_of(), record=False, **given).criteria["quality"].figures["spearman"].bounds
    for least in (low, low + 1e-6, high, high + 1e-6):
        found = calibrate(rubric_of(accept={"spearman": least, "pass_rate_gap": 1}), **given)
        assert load_record(found.record).decision == found.decision


def test_a_function_earns_a_record_and_goes_stale():
    assert calibrate(rubric_of(), data=ITEMS, judge=JUDGE).record == RECORD
    judges = JUDGE, Judge(earned, name="mine", version="2")
    assert [score(rubric_of(), ITEMS[:1], judge=one).acceptance for one in judges] == ["accepted", "stale"]


def next_step(done, **chosen):
    words = shlex.split(json.loads(done.stdout)["next"])[1:]
    return [chosen.get(word, word) for word in words]


def test_a_table_of_scores_is_led_to_a_record_and_a_gate_and_goes_stale(cli, write):
    rubric, data = write("r.yaml", rubric_of()), write("items.jsonl", ITEMS)
    done = cli("calibrate", rubric, data, "--scores", write("ragas.jsonl", table(EVEN * 8)), "--json")
    scoring = next_step(done, NAME="ragas")
    assert (done.exit_code, RECORD.exists(), cli(*scoring).exit_code) == (0, False, 0)
    done = cli("calibrate", rubric, "--scores", "results.jsonl", "--labels", data, "--json")
    gating = next_step(done, RATE="0.05")
    assert (gating, cli(*gating).exit_code) == (["gate", "results.jsonl", "--min-pass-rate", "0.05"], 0)
    cli(*["other" if word == "ragas" else word for word in scoring])
    assert cli(*gating).exit_code == 3


@pytest.mark.parametrize(("labels", "command"), [(EVEN * 20, "score"), (sorted(EVEN * 20), "improve")])
def test_no_next_step_sends_a_private_models_items_to_the_usual_endpoint(cli, write, reader, labels, command):
    score(rubric_of(), items_of(EVEN * 20), judge=judge_at(reader), out="results.jsonl")
    rubric = write("r.yaml", rubric_of(**{"pass": {"threshold": 0.6}}))
    done = cli(
        "calibrate",
        rubric,
        "--scores",
        "results.jsonl",
        "--labels",
        write("l.jsonl", table(labels)),
        "--json",
    )
    step = next_step(done)
    assert (step[0], step[step.index("--api-base") + 1]) == (command, "URL")
