"""Fresh labels of an accepted judge test it as it is used, and what they show is kept in the record."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from calibrant import Judge, NotAcceptedError, Scorer, calibrate, gate, sample, score
from calibrant._acceptance.record import heads_path, load_record
from tests.calibration.heads import test_features
from tests.calibration.samples import codes, judge_at, rubric_of, table

pytestmark = pytest.mark.usefixtures("workdir")

RUBRIC = rubric_of(**{"pass": {"threshold": 0.5}})
RECORD = Path("calibration/sample.json")
LONG = " Here is MUCH more, with `code`, lists and 12 numbers:\n- one\n- two\n" * 8


def earned(item, criterion):
    return int(item["output"].partition("earns ")[2][0])


JUDGE = Judge(earned, name="mine", version="1")


def items(start, count=20, *, kinder=0, padding=""):
    """The judge is one level too strict, unless it is so much `kinder`."""
    levels = [2, 3, 4, 5, 2] * (count // 5)
    return table(
        levels,
        id=lambda n: f"i{start + n}",
        input="Why?",
        output=lambda n: f"Reply {start + n} earns {min(5, levels[n] - 1 + kinder)}.{padding}",
    )


def run_of(*numbers, **kinds):
    return score(RUBRIC, items(*numbers, **kinds), judge=JUDGE)


@pytest.fixture
def accepted():
    found = calibrate(RUBRIC, data=items(100, 60), judge=JUDGE)
    assert (found.decision, found.correction) == ("accepted", "aligned")
    return load_record(RECORD)


def test_labels_on_which_the_judge_holds_extend_the_record_to_their_kind_of_output(accepted):
    later = run_of(500, 100, padding=LONG)
    assert gate(later, min_pass_rate=0.2).decision == "inconclusive"
    found = calibrate(RUBRIC, run_of(300, 100, padding=LONG), labels=items(300))
    assert (found.decision, found.spot_check, found.record) == ("accepted", True, RECORD)
    record = load_record(RECORD)
    assert (record.alignment, record.figures) == (accepted.alignment, accepted.figures)
    assert [(check.holds, check.labels.items) for check in record.checks] == [(True, 20)]
    assert gate(later, min_pass_rate=0.2).decision == "pass"
    assert "Reply" not in RECORD.read_text()


def test_a_failed_check_stops_later_passes_and_is_not_undone_by_the_old_labels(accepted):
    later = run_of(500, 100)
    for _ in range(2):
        found = calibrate(RUBRIC, data=items(300, kinder=2), judge=JUDGE)
        assert (found.decision, "judge_biased" in codes(found, "fail")) == ("rejected", True)
    assert found.criteria["quality"].disagreements
    assert calibrate(RUBRIC, data=items(400), judge=JUDGE).decision == "rejected"
    again = calibrate(RUBRIC, data=items(100, 60), judge=JUDGE)
    assert codes(again, "fail") == ["spot_check_failed"]
    assert gate(later, min_pass_rate=0.2).decision == "inconclusive"
    with pytest.raises(NotAcceptedError), Scorer(RUBRIC, judge=JUDGE) as scorer:
        scorer(items(0)[0])

    more = calibrate(RUBRIC, data=items(300, 60, kinder=1) + items(900, 5), judge=JUDGE, anew=True)
    assert (more.decision, more.spot_check, load_record(RECORD).checks) == ("accepted", False, ())


def test_a_failure_on_other_outputs_extends_nothing_and_leaves_the_old_kind_accepted(accepted):
    assert calibrate(RUBRIC, data=items(300, kinder=2, padding=LONG), judge=JUDGE).decision == "rejected"
    assert load_record(RECORD).profiles == accepted.profiles
    assert gate(run_of(500, 100, padding=LONG), min_pass_rate=0.2).decision == "inconclusive"
    assert gate(run_of(500, 100), min_pass_rate=0.2).decision == "pass"


def test_a_failure_on_some_of_the_records_own_items_outlives_calibrating_again():
    rows = items(100, 400)
    rows[:20] = items(100, kinder=2)
    assert calibrate(RUBRIC, data=rows, judge=JUDGE)
    assert calibrate(RUBRIC, data=rows[:20], judge=JUDGE).decision == "rejected"
    assert codes(calibrate(RUBRIC, data=rows, judge=JUDGE), "fail") == ["spot_check_failed"]


def test_a_mended_label_repeats_a_failed_check(accepted):
    slipped = [row | {"quality": max(1, row["quality"] - 2)} for row in items(300)]
    assert calibrate(RUBRIC, data=slipped, judge=JUDGE).decision == "rejected"
    assert calibrate(RUBRIC, data=items(300), judge=JUDGE).spot_check
    assert [check.holds for check in load_record(RECORD).checks] == [True]


def test_labels_that_copy_a_fallible_judge_extend_nothing():
    rows = items(100, 80)
    for number in range(0, 80, 2):
        rows[number]["quality"] -= 1
    assert calibrate(RUBRIC, data=rows, judge=JUDGE)
    run = run_of(300, 30)
    copied = [{"id": result.id, "quality": result.criteria["quality"].level} for result in run]
    assert "labels_copied" in codes(calibrate(RUBRIC, run, labels=copied), "hold")


def test_a_leniency_that_is_small_on_the_labels_must_still_be_ruled_out(accepted):
    """Errors of a level either way leave the mean of twenty items uncertain by more than a third of one."""

    def noisy(count):
        rows = items(300, count)
        for number, row in enumerate(rows):
            row["quality"] += {3: 1, 4: -1}.get(row["quality"], 0) - (number % 10 == 3)
        return calibrate(RUBRIC, data=rows, judge=JUDGE, dry_run=True).decision

    assert (noisy(20), noisy(60)) == ("inconclusive", "accepted")


def test_outputs_that_differ_too_little_to_be_ranked_do_not_fail_a_judge_that_errs_as_before():
    def rows(start, pairs):
        labels, scores = zip(*pairs, strict=True)
        return table(labels, id=lambda n: f"i{start + n}", output=lambda n: f"{start + n} earns {scores[n]}.")

    narrow = [(4, 4), (4, 5), (5, 4), (5, 5)]
    assert calibrate(RUBRIC, data=rows(0, [*narrow, (1, 1), (1, 2), (2, 1), (2, 2)] * 10), judge=JUDGE)
    assert calibrate(RUBRIC, data=rows(100, narrow * 20), judge=JUDGE).decision == "accepted"


def test_labels_that_add_to_a_failed_checks_calibrate_on_those_outputs(accepted):
    rows = [row | {"quality": max(1, row["quality"] - 1)} for row in items(300, 60)]
    assert calibrate(RUBRIC, data=rows[:20], judge=JUDGE).decision == "rejected"
    found = calibrate(RUBRIC, data=rows, judge=JUDGE)
    assert (found.decision, found.correction, load_record(RECORD).checks) == ("accepted", "none", ())


@pytest.mark.parametrize(
    ("rows", "options", "decision"),
    [
        (items(300, 10), {}, "inconclusive"),
        (items(300, 15) + items(400, 5, kinder=2), {}, "inconclusive"),
        (items(300), {"dry_run": True}, "accepted"),
        (items(300, kinder=2), {"dry_run": True}, "rejected"),
    ],
)
def test_an_open_check_or_a_dry_run_writes_nothing(accepted, rows, options, decision):
    before = RECORD.read_bytes()
    found = calibrate(RUBRIC, data=rows, judge=JUDGE, **options)
    assert (found.decision, found.spot_check, RECORD.read_bytes()) == (decision, True, before)


def test_a_judge_that_misses_the_failures_does_not_hold_though_its_mean_is_near(accepted):
    rows = [row | {"output": row["output"].replace("earns 1", "earns 2")} for row in items(300)]
    found = calibrate(RUBRIC, data=rows, judge=JUDGE)
    assert found.verdict.decision == "rejected"


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (items(100, 60) + items(300, 200), {}),
        ([row | {"id": f"copy-{row['id']}"} for row in items(100, 50)], {}),
        (items(300, 60), {"anew": True}),
        (items(300, 60), {"align": True}),
    ],
)
def test_added_labels_or_a_request_still_calibrate(accepted, rows, options):
    found = calibrate(RUBRIC, data=rows, judge=JUDGE, **options)
    assert (found.spot_check, load_record(RECORD).labels.items) == (False, len(rows))


def test_items_that_the_judge_learnt_from_are_no_part_of_a_check(accepted):
    assert calibrate(RUBRIC, data=items(100, 5) + items(300), judge=JUDGE).labels.items == 20


def test_a_check_tests_the_heads_and_leaves_them_as_they_are():
    assert calibrate(RUBRIC, data=test_features.items(48), judge=JUDGE).correction == "fitted"
    heads = heads_path(RECORD).read_bytes()
    fresh = [row | {"output": f"Another {row['output']}"} for row in test_features.items(60, seed=3)]
    found = calibrate(RUBRIC, data=fresh, judge=JUDGE)
    assert (found.decision, found.correction, heads_path(RECORD).read_bytes()) == (
        "accepted",
        "fitted",
        heads,
    )
    assert found.criteria["quality"].figures["mae"].value < 0.5


def test_a_failed_check_shows_the_items_and_its_next_command_runs(accepted, cli, write):
    rows = items(300, 60, kinder=2)
    score(RUBRIC, rows, judge=JUDGE, out="new.jsonl")
    files = write("r.yaml", RUBRIC), "--scores", "new.jsonl", "--labels", write("l.jsonl", rows)
    done = cli("calibrate", *files, "--html", "check.html")
    assert done.exit_code == 1 and "Reply 300 earns" in done.stdout
    assert "in calibration.</p>" in Path("check.html").read_text()
    step = shlex.split(json.loads(cli("calibrate", *files, "--json").stdout)["next"])[1:]
    assert (cli(*step).exit_code, load_record(RECORD).decision) == (0, "accepted")


def test_a_record_with_checks_is_read_back_whole():
    fixture = Path(__file__).parents[1] / "fixtures/record-3-checked.json"
    record = load_record(fixture)
    assert ([check.holds for check in record.checks], len(record.profiles)) == ([True, False], 2)
    assert (record.calibrated, record.decision) == ("accepted", "rejected")
    assert record.to_dict() == json.loads(fixture.read_text())


def test_a_released_record_takes_a_check_and_keeps_its_own_figures(reader):
    fixture = Path(__file__).parents[1] / "fixtures/record-2-fitted.json"
    heads_path("old.json").write_bytes(heads_path(fixture).read_bytes())
    stored = json.loads(fixture.read_text())
    judge, rows = judge_at(reader), test_features.items(25, seed=3)
    stored["signature"]["judgment"]["judges"][0]["endpoint"] = endpoint_of(judge, rows)
    Path("old.json").write_text(json.dumps(stored))
    assert calibrate(RUBRIC, data=rows, judge=judge, record="old.json").spot_check
    record, before = load_record("old.json"), load_record(fixture)
    assert (record.figures, record.alignment, len(record.checks)) == (before.figures, before.alignment, 1)


def endpoint_of(judge, rows):
    return calibrate(RUBRIC, data=rows, judge=judge, record=False).signature.judgment.judges[0].endpoint


def test_a_comparisons_labels_are_a_check_even_of_texts_that_the_record_knows(accepted, write):
    rubric, rows = (
        write("r.yaml", RUBRIC),
        {"old.jsonl": items(100, 60), "new.jsonl": items(100, 60, padding=LONG)},
    )
    for name, own in rows.items():
        score(rubric, own, judge=JUDGE, out=name)
    sample(rubric, list(rows), labels="pairs.csv", for_="compare", out="pairs.csv")
    sheet = pd.read_csv("pairs.csv")
    sheet["quality"] = 1 + sheet["output"].str.extract(r"earns (\d)")[0].astype(int)
    sheet.to_csv("pairs.csv", index=False)
    for name in rows:
        found = calibrate(rubric, name, labels="pairs.csv")
        assert (found.spot_check, found.decision, found.labels.items) == (True, "accepted", 20)
    assert len(load_record(RECORD).profiles) == 3
