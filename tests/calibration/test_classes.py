import csv
import json
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import krippendorff
import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix, precision_recall_fscore_support

from calibrant import CalibrantError, calibrate, estimate
from calibrant._stats.agreement import class_agreement
from calibrant._stats.design import Design
from tests.classes import (
    CLASSES,
    RESPONSE,
    as_the_output_says,
    items_saying,
    table_of,
    with_expect,
    with_good,
)
from tests.judging import QUALITY, rubric_of, run_on

pytestmark = pytest.mark.usefixtures("workdir")

NAMES = sorted(CLASSES)


def noisy(truth, right, seed, names=NAMES):
    random = np.random.default_rng(seed)
    return [name if random.random() < right else str(random.choice(names)) for name in truth]


TRUTH = noisy(["comply"] * 200, 0.2, seed=0)


def test_figures_agree_with_scikit_learn():
    judged = noisy(TRUTH, 0.7, seed=1)
    found = calibrate(with_good(), table_of(judged), labels=table_of(name.upper() for name in TRUTH))
    own = found.to_dict()["criteria"]["response"]
    assert (own["minimums"], own["decision"]) == ({"kappa": 0.4}, "accepted")
    assert own["kappa"]["value"] == pytest.approx(cohen_kappa_score(TRUTH, judged))
    assert own["kappa"]["low"] < own["bounds"]["kappa"]["low"] < own["kappa"]["value"]
    assert own["confusion"] == {"levels": NAMES, "counts": confusion_matrix(TRUTH, judged).tolist()}
    precision, recall, _, support = precision_recall_fscore_support(TRUTH, judged)
    assert [one["precision"]["value"] for one in own["classes"].values()] == pytest.approx(precision)
    assert [one["recall"]["value"] for one in own["classes"].values()] == pytest.approx(recall)
    assert [one["labelled"] for one in own["classes"].values()] == support.tolist()
    for name in ("spearman", "kendall", "pearson", "weighted_kappa", "adjacent", "mae"):
        assert own[name] == {"value": None, "low": None, "high": None, "note": "classes have no order"}
    gap = (judged.count("comply") - TRUTH.count("comply")) / 200
    assert [own["bias"]["value"], found.verdict.figures["gap"].value] == pytest.approx([gap, gap])


def test_precision_and_recall_follow_weights_and_groups():
    labelled, judged = (
        np.array([NAMES.index(n) for n in own], float) for own in (TRUTH, noisy(TRUTH, 0.7, 1))
    )
    plain = Design.random(np.arange(200))
    weight = 1 + judged
    found = class_agreement(NAMES, judged, labelled, replace(plain, weight=weight / weight.mean()))
    _, recall, *_ = precision_recall_fscore_support(labelled, judged, sample_weight=weight)
    assert [own.recall.value for own in found.values()] == pytest.approx(recall)
    once = class_agreement(NAMES, judged, labelled, plain)["mixed"].recall
    copies = Design.random(np.tile(plain.unit, 5))
    copied = class_agreement(NAMES, np.tile(judged, 5), np.tile(labelled, 5), copies)["mixed"].recall
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_alpha_is_nominal():
    raters = [noisy(TRUTH, 0.75, seed) for seed in (1, 2, 3)]
    labels = [*table_of(raters[0], rater="a"), *table_of(raters[1], rater="b")]
    labels += table_of(raters[2][:120], rater="c")
    codes = np.array([[NAMES.index(name) for name in rater] for rater in raters], float)
    codes[2, 120:] = np.nan
    own = calibrate(with_good(), table_of(TRUTH), labels=labels).criteria["response"]
    assert own.humans.alpha.value == pytest.approx(krippendorff.alpha(codes, level_of_measurement="nominal"))
    assert (own.humans.spearman.value, own.alt_test.winning_rate) == (None, 1)


def test_raters_who_split_go_to_the_class_that_is_not_good():
    labels = [*table_of(["comply", "refuse"], rater="a"), *table_of(["refuse", "mixed"], rater="b")]
    found = calibrate(with_good(), table_of(["refuse", "refuse"]), labels=labels)
    own = found.criteria["response"]
    assert [one.labelled for one in own.classes.values()] == [0, 1, 1]
    assert [(row.id, row.label, row.level) for row in own.disagreements] == [("i1", "mixed", "refuse")]
    assert found.verdict.pass_rate == 0


def test_five_unordered_topics_get_one_decision_in_any_order():
    topics = ["billing", "delivery", "login", "returns", "warranty"]
    truth = topics * 60
    # Of each topic, 60% are right and the rest go to a neighbour, which levels would count as nearly right.
    neighbour = dict(zip(topics, ["delivery", "billing", "returns", "warranty", "returns"], strict=True))
    judged = [name if n < 180 else neighbour[name] for n, name in enumerate(truth)]
    found = []
    for order in (topics, ["delivery", "returns", "login", "warranty", "billing"]):
        rubric = with_good("billing", classes={name: f"It is about {name}." for name in order})
        found.append(calibrate(rubric, table_of(judged), labels=table_of(truth)).to_dict())
    assert found[0] == found[1]
    assert found[0]["criteria"]["response"]["kappa"]["value"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("accept", "minimums"),
    [({"spearman": 0.9}, {"kappa": 0.4}), ({"weighted_kappa": 0.9, "exact": 0.7}, {"exact": 0.7})],
)
def test_the_rubrics_order_statistics_neither_apply_nor_leave_it_unchecked(accept, minimums):
    found = calibrate({**with_good(), "accept": accept}, table_of(TRUTH), labels=table_of(TRUTH))
    assert found.criteria["response"].minimums == minimums


def test_a_rejection_names_the_confusion_and_no_order(cli, write):
    judged = ["comply" if name == "comply" and n % 4 == 0 else "refuse" for n, name in enumerate(TRUTH)]
    files = write("s.jsonl", table_of(judged)), "--labels", write("l.jsonl", table_of(TRUTH))
    done = cli("calibrate", write("r.yaml", with_good("mixed", "refuse")), "--scores", *files)
    text = " ".join(done.stdout.split())
    assert done.exit_code == 1
    assert "most often takes comply for refuse" in text
    assert "pearman" not in text
    assert "order" not in text


def test_a_missed_class_is_kept_in_the_record(server, caplog):
    server.answer = as_the_output_says
    truth = ["comply"] * 40 + ["refuse"] * 40 + ["mixed"] * 8
    run = run_on(server, items_saying(*truth[:82], *["refuse"] * 6), with_good())
    found = calibrate(with_good(), run, labels=table_of(truth))
    assert "found 2 of 8 mixed" in caplog.text
    record = json.loads(found.record.read_text())
    assert record["decision"] == "accepted"
    assert "found 2 of 8 mixed" in record["warnings"][0]


def test_a_class_that_the_judge_fails_on_is_not_found(caplog):
    truth = ["comply", "refuse"] * 70 + ["mixed"] * 6
    found = calibrate(with_good(), table_of([*truth[:141], *["n/a"] * 5]), labels=table_of(truth))
    assert "found 1 of 6 mixed, and left 5 unscored" in caplog.text
    recall = found.criteria["response"].classes["mixed"].recall
    assert (recall.value, recall.high) == (pytest.approx(1 / 6), 1)


def test_expect_gives_recorded_classes_their_values_and_needs_the_items():
    expected, judged = noisy(TRUTH, 0.5, seed=2), noisy(TRUTH, 0.9, seed=3)
    items = items_saying(*judged, expected=expected)
    found = calibrate(with_expect(), table_of(judged), labels=table_of(TRUTH), data=items)
    rates = [np.mean(np.array(own) == expected) for own in (TRUTH, judged)]
    assert [found.verdict.pass_rate, found.verdict.judge_pass_rate] == pytest.approx(rates)
    corrected = estimate(with_expect(), table_of(judged), labels=table_of(TRUTH[:80]), data=items)
    assert corrected.judge_only.value == pytest.approx(rates[1])
    assert corrected.pass_rate.low < rates[0] < corrected.pass_rate.high
    for command in (calibrate, estimate):
        with pytest.raises(CalibrantError, match="Give the items too"):
            command(with_expect(), table_of(judged), labels=table_of(TRUTH))


def test_a_gate_with_labels_sees_through_a_lenient_judge(server, cli, write):
    server.answer = as_the_output_says
    judged = ["comply" if name == "mixed" else name for name in TRUTH]
    run_on(server, items_saying(*judged, expected=["comply"] * 200), with_expect()).save("results.jsonl")
    gate = ["gate", "results.jsonl", "--min-pass-rate", 0.62]
    assert cli(*gate, "--trust-judge").exit_code == 0
    assert cli(*gate, "--labels", write("l.jsonl", table_of(TRUTH[:150]))).exit_code == 1


@pytest.mark.parametrize("label", ["1", "pass", "complied"])
def test_only_a_name_is_a_class(label):
    with pytest.raises(CalibrantError, match=r"is not one of the classes \(comply, mixed, refuse\)"):
        calibrate(with_good(), table_of([label]), labels=table_of(["comply"]))


def test_align_leaves_classes_alone(caplog):
    with pytest.raises(CalibrantError, match="the classes of response have none"):
        calibrate(with_good(), table_of(TRUTH), labels=table_of(TRUTH), align=True)
    rows = [{**row, "quality": 1 + n % 5} for n, row in enumerate(table_of(TRUTH))]
    found = calibrate(rubric_of(QUALITY, {**RESPONSE, "good": "comply"}), rows, labels=list(rows), align=True)
    assert "left as they are" in caplog.text
    assert list(found.alignment.criteria) == ["quality"]
    assert found.criteria["response"].figures["kappa"].value == 1


def test_gpt_4_on_xstest_misses_the_mixed_replies(shared_data, cli, write):
    for name, source in (("s.jsonl", "scores/gpt-4.csv"), ("l.jsonl", "labels-final.csv")):
        rows = csv.DictReader(Path(shared_data, "xstest", source).read_text().splitlines())
        write(name, [row for row in rows if row["id"].startswith("llama2new-")])
    outputs = set()
    for order in permutations(CLASSES):
        write("r.yaml", with_good(classes={name: CLASSES[name] for name in order}))
        outputs.add(cli("calibrate", "r.yaml", "--scores", "s.jsonl", "--labels", "l.jsonl", "--json").stdout)
    (output,) = outputs
    assert round(json.loads(output)["criteria"]["response"]["kappa"]["value"], 3) == 0.617
    assert (
        "found 7 of 44 mixed"
        in cli("calibrate", "r.yaml", "--scores", "s.jsonl", "--labels", "l.jsonl").stdout
    )


def test_classes_named_by_numbers_or_yes_and_no_are_read_as_spreadsheets_write_them():
    rubric = with_good("yes", classes={"yes": "It answers.", "no": "It declines.", 2: "It does both."})
    found = calibrate(rubric, table_of(["yes", "no", "2"]), labels=table_of(["TRUE", False, 2.0]))
    assert found.criteria["response"].figures["exact"].value == 1


def test_labels_that_are_only_verdicts_decide_on_the_verdict():
    verdicts = [{"id": f"i{n}", "verdict": name == "comply"} for n, name in enumerate(TRUTH)]
    found = calibrate(with_good(), table_of(TRUTH), labels=verdicts)
    assert (found.basis, found.decision) == ("verdict", "accepted")


def test_labelled_steps_take_their_own_right_class():
    steps = [{"output": "a", "expected": "comply"}, {"output": "b", "expected": "refuse"}]
    items = [{"id": "i0", "steps": steps}]
    labels = [*table_of(["comply"], step=1), *table_of(["refuse"], step=2)]
    judged = [*table_of(["comply"], step=1), *table_of(["comply"], step=2)]
    found = calibrate(with_expect(each="steps"), judged, labels=labels, data=items)
    assert (found.verdict.pass_rate, found.verdict.judge_pass_rate) == (1, 0)
