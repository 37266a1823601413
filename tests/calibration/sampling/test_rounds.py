"""Labelling in rounds: the draw, the plan, and the weighted figures."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score

from calibrant import CalibrantError, calibrate, check, estimate, gate, sample, score
from tests.calibration.samples import EVEN, QUALITY, items_of, judge_at, rubric_of, table

FIXTURES = Path(__file__).parents[2] / "fixtures"

_random = np.random.default_rng(0)
TRUTH = _random.choice(EVEN, 1000, p=[0.03, 0.03, 0.04, 0.1, 0.8])
JUDGED = np.where(_random.random(1000) < 0.85, TRUTH, np.clip(TRUTH + _random.choice([-1, 1], 1000), 1, 5))
SCORES, LABELS = table(JUDGED), table(TRUTH)


def keep(ids, labels=LABELS, path="team.csv"):
    pd.DataFrame(row for row in labels if row["id"] in set(ids)).to_csv(path, index=False)


def label_rounds(count, scores=SCORES, labels=LABELS, rubric=None, n=25, **options):
    ids = []
    for _ in range(count):
        ids += sample(rubric or rubric_of(), scores, labels="team.csv", n=n, **options).ids
        keep(ids, labels)
    return ids


def calibrated(scores=SCORES, rubric=None, labels="team.csv", **options):
    return calibrate(rubric or rubric_of(), scores, labels=labels, record=False, **options)


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def test_a_round_is_spread_over_the_levels_in_an_order_that_hides_them(workdir):
    levels = [JUDGED[int(id[1:])] for id in label_rounds(4)]
    assert set(levels[:25]) == set(EVEN)
    shares = 2 / 3 * np.bincount(JUDGED)[1:] / 1000 + 1 / 3 / 5
    assert np.bincount(levels)[1:] == pytest.approx(100 * shares, abs=1)
    assert abs(spearmanr(levels, np.arange(100) % 25).statistic) < 0.25


@pytest.mark.parametrize("purpose", ["accept", "estimate"])
def test_the_same_seed_gives_the_same_rounds_in_any_order_of_the_file(workdir, purpose):
    def rounds(scores, seed):
        for name in ("team.csv", "team.plan.json"):
            Path(name).unlink(missing_ok=True)
        return label_rounds(3, scores, seed=seed, for_=purpose), Path("team.plan.json").read_text()

    first = rounds(SCORES, 7)
    assert len(set(first[0])) == 75
    assert first == rounds(SCORES[::-1], 7) != rounds(SCORES, 8)


def test_the_figures_are_weighted_to_the_pool(workdir):
    rows = [int(id[1:]) for id in label_rounds(4)]
    judged, truth = JUDGED[rows], TRUTH[rows]
    weights = np.bincount(JUDGED)[judged] / np.bincount(judged)[judged]
    found = calibrated()
    figures = found.criteria["quality"].figures
    kappa = cohen_kappa_score(judged, truth, weights="quadratic", sample_weight=weights)
    assert figures["weighted_kappa"].value == pytest.approx(kappa)
    assert figures["exact"].value == pytest.approx(np.average(judged == truth, weights=weights))
    assert found.verdict.judge_pass_rate == pytest.approx(np.mean(JUDGED >= 4))
    assert found.verdict.pass_rate == pytest.approx(np.average(truth >= 4, weights=weights))
    assert np.mean(truth >= 4) < found.verdict.pass_rate - 0.05
    assert figures["spearman"].low < spearmanr(JUDGED, TRUTH).statistic < figures["spearman"].high


def test_a_look_is_a_round_and_not_a_run_of_calibrate(workdir):
    label_rounds(2)
    plan = Path("team.plan.json").read_text()
    first, again = calibrated().to_dict(), calibrated().to_dict()
    assert (first, Path("team.plan.json").read_text()) == (again, plan)
    assert first["sampling"] | {"design": "stratified", "round": 2, "rounds": 8} == first["sampling"]
    quality = first["criteria"]["quality"]
    assert quality["bounds"]["spearman"]["low"] < quality["spearman"]["low"]


def test_a_new_judge_is_tested_on_the_same_labels_and_the_rounds_go_on(workdir):
    ids = label_rounds(2)
    perfect = calibrated([row for row in LABELS if row["id"] in ids])
    assert (perfect.decision, perfect.warnings) == ("accepted", ())
    assert perfect.verdict.pass_rate == calibrated().verdict.pass_rate
    shutil.copy("team.plan.json", "other.plan.json")
    shutil.copy("team.csv", "other.csv")
    assert (
        sample(rubric_of(), LABELS, labels="other.csv").ids
        == sample(rubric_of(), SCORES, labels="team.csv").ids
    )


def test_a_half_labelled_round_does_not_count_and_is_not_drawn_again(workdir):
    ids = label_rounds(3)
    keep(ids[:50])
    before = calibrated()
    keep(ids[:-5])
    found = calibrated()
    assert (found.criteria, found.sampling.round, found.sampling.unfinished) == (before.criteria, 2, 5)
    assert "Round 3 of team.plan.json lacks labels for 5 items" in found.warnings[0]
    rest = sample(rubric_of(), SCORES, labels="team.csv")
    assert (rest.round, rest.new, list(rest.ids)) == (3, False, ids[-5:])


def test_deleting_a_disagreement_reopens_its_round(workdir):
    ids = label_rounds(2)
    keep(ids[1:])
    with pytest.raises(CalibrantError, match=r"Round 1 .* lacks labels for 1 item.*n/a"):
        calibrated()
    keep(ids, [{**row, "quality": "n/a"} if row["id"] == ids[0] else row for row in LABELS])
    assert calibrated().criteria["quality"].n == 49


def test_a_drawn_item_that_the_scores_lack_is_unscored_whatever_the_flags(workdir):
    ids = label_rounds(2)
    found = calibrated([row for row in SCORES if row["id"] not in ids[:20]], allow_extra_labels=True)
    assert (found.decision, found.criteria["quality"].unscored) == ("inconclusive", 20)


def test_each_criterion_must_be_labelled_for_a_round_to_count(workdir):
    rubric = rubric_of(QUALITY, {**QUALITY, "name": "tone"})
    scores, labels = table(JUDGED, tone=lambda n: n % 5 + 1), table(TRUTH, tone=lambda n: n % 5 + 1)
    ids = label_rounds(2, scores, labels, rubric)
    keep(ids, [{**row, "tone": None} if row["id"] == ids[-1] else row for row in labels])
    assert calibrated(scores, rubric).sampling.round == 1


def test_labels_from_outside_the_plan_are_left_out(workdir):
    ids = label_rounds(2)
    before = calibrated()
    keep([*ids, *[row["id"] for row in LABELS if row["id"] not in ids][:30]])
    found = calibrated()
    assert found.criteria == before.criteria
    assert "Left out 30 labelled items" in found.warnings[0]


def test_a_changed_pool_is_named_and_gives_no_estimate(workdir):
    label_rounds(2)
    grown = [*SCORES, *({"id": f"new{n}", "quality": 1} for n in range(500))]
    assert "describe the plan's pool" in calibrated(grown).warnings[0]
    with pytest.raises(CalibrantError, match="another pool"):
        estimate(rubric_of(), grown, labels="team.csv")


def test_labels_of_other_outputs_under_the_same_ids_are_refused(workdir):
    label_rounds(2, data=items_of(JUDGED))
    with pytest.raises(CalibrantError, match="has changed since"):
        calibrated(data=[{**item, "output": f"New {item['id']}."} for item in items_of(JUDGED)])


def test_the_last_round_is_the_last(workdir):
    label_rounds(8, n=10)
    value = calibrated().criteria["quality"].figures["spearman"].value
    found = calibrated(rubric=rubric_of(accept={"spearman": value}))
    assert (found.decision, found.forecast) == ("inconclusive", None)
    assert not str(found.answer.next).startswith("calibrant sample")
    with pytest.raises(CalibrantError, match="Round 8 was the last"):
        sample(rubric_of(), SCORES, labels="team.csv")


def test_a_small_pool_is_drawn_whole_and_then_weighs_evenly(workdir):
    assert len(label_rounds(2, SCORES[:40])) == 40
    planned, plain = calibrated(SCORES[:40]), calibrated(SCORES[:40], labels=LABELS[:40])
    assert planned.sampling.rounds == 2
    for name, figure in plain.criteria["quality"].figures.items():
        assert planned.criteria["quality"].figures[name].value == pytest.approx(figure.value)


@pytest.mark.parametrize("options", [{"split": "test"}, {"align": True}])
def test_a_split_and_an_alignment_keep_the_weights(workdir, options):
    label_rounds(6)
    found = calibrated(**options)
    assert found.verdict.judge_pass_rate == pytest.approx(np.mean(TRUTH >= 4), abs=0.05)


def test_groups_widen_the_interval_of_a_planned_sample(workdir):
    def width(**group):
        for name in ("team.csv", "team.plan.json"):
            Path(name).unlink(missing_ok=True)
        scores = table(np.repeat(JUDGED[:100], 10), **group)
        label_rounds(8, scores, table(np.repeat(TRUTH[:100], 10)))
        figure = calibrated(scores).criteria["quality"].figures["weighted_kappa"]
        return figure.high - figure.low

    assert width(group=lambda n: n // 10) > 1.3 * width()


def test_an_edited_plan_is_refused(workdir):
    label_rounds(1)
    plan = Path("team.plan.json")
    plan.write_text(plan.read_text().replace('"looks": 8', '"looks": 1'))
    with pytest.raises(CalibrantError, match="edited"):
        calibrated()


def test_a_plan_of_format_1_still_weights_its_labels_and_draws_the_same_items(workdir):
    shutil.copy(FIXTURES / "plan-1.json", "team.plan.json")
    keep([one["id"] for drawn in json.loads(Path("team.plan.json").read_text())["rounds"] for one in drawn])
    found = calibrated()
    assert (found.sampling.round, found.verdict.judge_pass_rate) == (2, pytest.approx(np.mean(JUDGED >= 4)))
    third = sample(rubric_of(), SCORES, labels="team.csv").ids
    keep([*pd.read_csv("team.csv").id, *third])
    found = calibrated()
    # As the release that wrote the plan gives them.
    assert (third[:3], sum(int(id[1:]) for id in third)) == (("i108", "i600", "i790"), 13920)
    assert found.criteria["quality"].figures["weighted_kappa"].value == pytest.approx(0.94084105)
    assert found.sampling.tails == (0.013, 0.025)


def test_a_plan_of_format_2_still_weights_the_items_that_it_brought_forward(workdir):
    shutil.copy(FIXTURES / "plan-2.json", "team.plan.json")
    keep([one["id"] for one in json.loads(Path("team.plan.json").read_text())["rounds"][0]])
    found = calibrated(SCORES[:120])
    assert found.criteria["quality"].figures["weighted_kappa"].value == pytest.approx(0.9622763)
    assert sample(rubric_of(), SCORES[:120], labels="team.csv").ids[:3] == ("i116", "i108", "i89")


def test_for_an_estimate_labels_go_where_the_verdict_is_in_doubt(workdir):
    truth = np.tile(EVEN, 200)
    judged = np.where(truth == 4, np.tile([3, 4, 4, 3], 250), truth)
    ids = label_rounds(4, table(judged), table(truth), for_="estimate")
    later = Counter(judged[int(id[1:])] for id in ids[25:])
    assert later[3] > 2 * later[1]
    found = estimate(rubric_of(), table(judged), labels="team.csv")
    assert found.pass_rate.low < 0.4 < found.pass_rate.high
    assert (found.labels_worth > 200, found.warnings) == (True, ())
    with pytest.raises(CalibrantError, match="not made with"):
        sample(rubric_of(), table(judged), labels="team.csv", for_="accept")


def test_estimate_and_the_gate_weight_a_plan_made_for_acceptance(reader):
    run = score(rubric_of(), items_of(JUDGED[:200]), judge=judge_at(reader))
    label_rounds(3, run)
    found = estimate(rubric_of(), run, labels="team.csv")
    assert found.pass_rate.value == pytest.approx(np.mean(TRUTH[:200] >= 4), abs=0.04)
    assert found.warnings == ()
    assert gate(run, min_pass_rate=0.7, labels="team.csv")


@pytest.fixture
def draw(cli, write):
    items = [{**item, "judge_note": "secret"} for item in items_of(JUDGED[:100])]
    items[0]["input"] = "=1+1"
    files = write("rubric.yaml", rubric_of()), write("items.jsonl", items)
    scores = "--scores", write("scores.jsonl", SCORES[:100])
    return lambda command, *flags: cli(command, *files, *scores, *flags)


def fill(path):
    rows = [{**row, "quality": TRUTH[int(row["id"][1:])]} for row in rows_of(path)]
    pd.DataFrame(rows).to_csv(path, index=False)


def test_the_sheet_holds_the_texts_and_no_score(draw):
    done = draw("sample", "--labels", "team.csv", "--n", "100", "--json")
    rows = rows_of("team.round-1.csv")
    assert [row["id"] for row in rows] == json.loads(done.stdout)["ids"]
    assert list(rows[0]) == ["id", "input", "output", "rater", "quality", "note", "sampling_plan"]
    assert {row["quality"] for row in rows} == {""}
    assert "'=1+1" in {row["input"] for row in rows}


def test_a_filled_sheet_names_its_plan_and_is_never_overwritten(draw):
    draw("sample", "--labels", "team.csv")
    fill("team.round-1.csv")
    refused = draw("sample", "--labels", "team.csv")
    assert (refused.exit_code, "Add its rows to team.csv" in refused.stderr) == (2, True)
    assert "Round 1 of at most 3" in " ".join(
        draw("calibrate", "--labels", "team.round-1.csv").stdout.split()
    )
    Path("team.plan.json").unlink()
    lost = draw("calibrate", "--labels", "team.round-1.csv")
    assert (lost.exit_code, "no random sample" in lost.stderr) == (2, True)


def test_the_rounds_can_go_into_the_labels_file_itself(draw):
    for number in (1, 2):
        for _ in range(2):
            assert draw("sample", "--labels", "team.csv", "--out", "team.csv", "--n", "25").exit_code == 0
        assert len(rows_of("team.csv")) == 25 * number
        fill("team.csv")
        done = draw("calibrate", "--labels", "team.csv")
        if number == 1:
            assert (done.exit_code, "Next: calibrant sample" in done.stdout) == (3, True)
    assert json.loads(draw("calibrate", "--labels", "team.csv", "--json").stdout)["sampling"]["round"] == 2


def test_steps_have_a_row_each_and_all_are_needed(reader):
    rubric = rubric_of({**QUALITY, "each": "steps"})
    items = [
        {
            "id": f"i{n}",
            "input": "Go.",
            "steps": [{"output": f"Step {k} of {n} earns {EVEN[(n + k) % 5]}."} for k in (1, 2)],
        }
        for n in range(40)
    ]
    run = score(rubric, items, judge=judge_at(reader))
    sample(rubric, run, labels="team.csv", out="team.csv", n=35)
    rows = pd.read_csv("team.csv").assign(quality=lambda frame: frame.output.str[-2])
    rows[:-1].to_csv("team.csv", index=False)
    assert len(sample(rubric, run, labels="team.csv").ids) == 1
    rows.to_csv("team.csv", index=False)
    found = calibrated(run, rubric)
    assert (found.decision, found.criteria["quality"].n) == ("accepted", 70)


def test_marking_the_disagreements_not_applicable_does_not_help(workdir):
    ids = label_rounds(4)
    keep(ids, table(np.where(TRUTH == JUDGED, TRUTH.astype(object), "n/a")))
    found = calibrated(rubric=rubric_of(accept={"pass_rate_gap": 1}))
    assert found.criteria["quality"].figures["exact"].value == 1
    assert (found.decision, found.findings[0].code) == ("inconclusive", "marked_na")


def test_rounds_do_not_start_with_the_items_that_the_rubric_was_tuned_on(workdir):
    first = label_rounds(1)
    tuned = {**rubric_of(), "tuned_on": first}
    assert len(set(sample(tuned, SCORES, labels="fresh.csv").ids) & set(first)) <= 5
    assert sample(tuned, SCORES, labels="same.csv", n=25, seed=0).ids == tuple(first)


def test_rounds_find_the_rare_failures_that_a_random_sample_lacks(workdir):
    truth = np.where(np.arange(1000) % 50 == 49, 1, np.tile([4, 5], 500))
    at_random = calibrated(table(truth), labels=table(truth)[:100])
    assert "too_few_failures" in [finding.code for finding in at_random.findings]
    label_rounds(6, table(truth), table(truth))
    assert calibrated(table(truth)).decision == "accepted"


def groups_of(ids, group):
    return {group[int(id[1:])] for id in ids}


@pytest.mark.parametrize("sizes", [[50] * 20, [1, 2, 3, 4] + [33, 90] * 8 + [6], [20] * 50])
def test_the_first_round_reaches_as_many_groups_as_it_can(workdir, sizes):
    group = np.repeat(np.arange(len(sizes)), sizes)
    scores = table(JUDGED, group=lambda n: f"g{group[n]}")
    for seed in range(3):
        first = sample(rubric_of(), scores, labels=f"{seed}.csv", seed=seed)
        assert len(groups_of(first.ids, group)) >= min(len(sizes), 20 if min(sizes) == 1 else 39)


def test_small_groups_that_were_reached_early_weigh_no_more_than_they_hold(workdir):
    group = np.append(np.arange(10), 10 + np.arange(990) // 99)
    scores = table([5] * 1000, group=lambda n: f"g{group[n]}")
    ids = label_rounds(1, scores, table(np.where(group < 10, 1, 5)), n=None)
    found = calibrated(scores)
    assert len(groups_of(ids, group)) == 20
    assert found.verdict.pass_rate == pytest.approx(0.99, abs=0.005)


@pytest.mark.parametrize(
    ("keys", "others", "most"),
    [({}, [], 40), ({"accept": {"min_items": 70}}, [], 70), ({}, [{"when": {"topic": "refund"}}], 120)],
    ids=["by default", "with more items asked for", "with a criterion that seldom applies"],
)
def test_the_first_look_can_decide(workdir, keys, others, most):
    rubric = rubric_of(QUALITY, *({**QUALITY, "name": "refund", **other} for other in others), **keys)
    items = [{**item, "topic": "other" if n % 4 else "refund"} for n, item in enumerate(items_of(EVEN * 32))]
    refund = {"refund": lambda n: "n/a" if n % 4 else n % 5 + 1} if others else {}
    scores = table(EVEN * 32, **refund)
    assert len(label_rounds(1, scores, scores, rubric, n=None, data=items)) <= most
    assert calibrated(scores, rubric, data=items).decision == "accepted"


@pytest.mark.parametrize("scores", [SCORES[:25], table(JUDGED, group=lambda n: n % 12)])
def test_a_pool_on_which_nothing_can_be_decided_is_named_before_any_label(workdir, scores):
    assert "pool_too_small" in [one.code for one in sample(rubric_of(), scores, labels="team.csv").findings]


def test_no_more_labels_are_asked_of_a_pool_with_too_few_groups(workdir):
    scores = table(JUDGED, group=lambda n: n % 12)
    label_rounds(1, scores, n=None)
    found = calibrated(scores)
    assert (found.decision, found.forecast, found.remedy) == ("inconclusive", None, "label")
    assert not str(found.answer.next).startswith("calibrant sample")


def test_a_good_judge_on_four_skewed_criteria_is_forecast_rightly_and_never_given_up(workdir):
    random, names = np.random.default_rng(1), ["quality", "tone", "facts", "form"]
    truth = random.choice(EVEN, (4, 600), p=[0.05, 0.05, 0.1, 0.2, 0.6])
    judged = np.where(random.random(truth.shape) < 0.68, truth, random.permuted(truth, axis=1))
    rubric = rubric_of(*({**QUALITY, "name": name} for name in names))
    scores, labels = (
        [
            {"id": f"i{n}", "group": n % 20, **dict(zip(names, row, strict=True))}
            for n, row in enumerate(side.T.tolist())
        ]
        for side in (judged, truth)
    )
    ids, ranges = [], []
    for _ in range(8):
        ids += sample(rubric, scores, labels="team.csv").ids
        keep(ids, labels)
        found = calibrated(scores, rubric)
        if not (forecast := found.forecast):
            break
        assert not forecast.too_close and str(found.answer.next).startswith("calibrant sample")
        ranges.append((len(ids) + forecast.low, len(ids) + (forecast.high or np.inf)))
    assert found.decision == "accepted" and len(ranges) > 1
    assert all(low <= len(ids) <= high for low, high in ranges)


def test_a_judge_at_its_limit_is_given_up_before_the_plan_runs_out(workdir):
    noisy = np.clip(np.tile(EVEN, 200) + np.random.default_rng(0).integers(-3, 4, 1000), 1, 5)
    label_rounds(4, table(noisy), table(np.tile(EVEN, 200)), n=40)
    value = calibrated(table(noisy)).criteria["quality"].figures["spearman"].value
    found = calibrated(table(noisy), rubric_of(accept={"spearman": value}))
    assert found.forecast.too_close and not str(found.answer.next).startswith("calibrant sample")


def test_a_round_after_acceptance_makes_a_better_record(workdir):
    run = score(rubric_of(), items_of(JUDGED[:120]), scores=SCORES[:120], judge_name="mine")
    ids = []
    for labelled in (80, 120):
        ids += sample(rubric_of(), run, labels="team.csv", n=labelled - len(ids)).ids
        keep(ids)
        found = calibrate(rubric_of(), run, labels="team.csv", record="record.json")
        assert (found.decision, found.spot_check) == ("accepted", False)
        assert json.loads(Path("record.json").read_text())["labels"]["items"] == labelled


def test_several_raters_can_fill_in_copies_of_one_sheet(workdir):
    sample(rubric_of(), SCORES, labels="team.csv", out="sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    assert sheet.rater.isna().all()
    sheet["quality"] = [TRUTH[int(id[1:])] for id in sheet.id]
    pd.concat([sheet.assign(rater="Ana"), sheet.assign(rater="Ben")]).to_csv("team.csv", index=False)
    assert set(calibrated().labels.raters) == {"Ana", "Ben"}


def test_the_guess_before_any_label_grows_with_what_is_asked():
    def guessed(*criteria, **keys):
        return check(rubric_of(*criteria, **keys)).labels_needed.in_rounds

    assert (30, 30) < guessed() < guessed(accept={"tpr": 0.9}) < guessed(accept={"min_items": 5000})
    assert guessed({"name": "short", "metric": "regex", "with": {"pattern": "a"}}) is None
    assert guessed(accept={"exact": 1}) is None
