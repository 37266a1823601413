import json
import random

import pytest
from sklearn.metrics import accuracy_score, fbeta_score, precision_recall_fscore_support

from calibrant import metrics
from calibrant.metrics._criteria import run_figures


def test_set_scores_agree_with_scikit_learn():
    given, expected = {"a", "b", "c"}, {"b", "c", "d", "e", "f"}
    truth, guess = ([letter in chosen for letter in "abcdef"] for chosen in (expected, given))
    assert metrics.set_precision(given, expected) == pytest.approx(2 / 3)
    assert metrics.set_recall(given, expected) == pytest.approx(2 / 5)
    for beta in (0.5, 1, 2):
        assert metrics.set_f(given, expected, beta=beta) == pytest.approx(
            fbeta_score(truth, guess, beta=beta)
        )


@pytest.mark.parametrize(
    "spelling",
    [
        ["Oslo", "lima", "oslo"],
        "['Oslo', 'Lima']",
        '```json\n["Oslo", "Lima"]\n```',
        "Oslo, Lima",
        "Oslo; Lima;",
        "- Oslo\r\n- Lima\r\n",
        "1. Oslo\n2. Lima",
        "[Oslo, Lima]",
    ],
)
def test_a_list_is_read_however_it_is_spelled(measure, spelling):
    assert measure("set_f", output=spelling, reference=["Lima", "Oslo"]).score == 1
    assert measure("set_f", output=["Lima", "Oslo"], reference=spelling).score == 1


def test_a_member_of_a_real_list_is_never_split(measure):
    assert measure("set_f", output=["Paris, Texas"], reference=["Paris, Texas"]).score == 1
    assert measure("set_f", output=["Paris", "Texas"], reference='["Paris, Texas"]').score == 0
    assert measure("set_f", output=[1, 2], reference="[2, 1]").score == 1
    assert metrics.set_f("a, b / c", ["a, b", "c"], separator="/") == 1


def test_empty_sets(measure):
    assert [metrics.set_precision([], other) for other in ([], ["a"])] == [1, 0]
    assert [metrics.set_f([], []), metrics.set_f(["a"], []), metrics.set_f("", ["a"])] == [1, 0, 0]
    assert measure("set_f", {"against": "names"}, output="", names=[]).score == 1
    assert measure("set_recall", {"against": "names"}, output="a", names="[]").status == "not_applicable"
    assert measure("set_recall", output="a", reference="[]").status == "error"


@pytest.mark.parametrize("classes", [None, ["bug", "billing", "other", "rare"]])
def test_classification_summary_agrees_with_scikit_learn(measure, classes):
    draw = random.Random(0)
    truth = [*draw.choices(["bug", "billing", "other"], [6, 3, 1], k=80), "rare"]
    guess = [
        right if draw.random() < 0.6 else draw.choice(["bug", "other", "no idea"]) for right in truth[:-1]
    ]
    guess.append("bug")
    options = {"classes": classes}
    rows = zip(guess, truth, strict=True)
    details = [
        measure("classification", options, output=f" {a.upper()}", reference=b).detail for a, b in rows
    ]
    summary = json.loads(json.dumps(run_figures("classification", details), allow_nan=False))

    assert summary["accuracy"]["value"] == pytest.approx(accuracy_score(truth, guess))
    macro = precision_recall_fscore_support(truth, guess, labels=classes, average="macro", zero_division=0)
    each = precision_recall_fscore_support(truth, guess, labels=list(summary["classes"]), zero_division=0)
    for index, name in enumerate(("precision", "recall", "f1")):
        figure = summary[f"macro_{name}"]
        assert figure["low"] < figure["value"] == pytest.approx(macro[index])
        assert [one[name]["value"] or 0 for one in summary["classes"].values()] == pytest.approx(each[index])
    assert [one["support"] for one in summary["classes"].values()] == list(each[3])
    assert summary["classes"]["rare"]["precision"]["note"] == "the class was never given"


def test_a_reference_outside_the_classes_is_an_error(measure):
    assert (
        "not in `classes`" in measure("classification", {"classes": ["a"]}, output="b", reference="b").error
    )
    assert "use set_f" in measure("classification", output="a", reference=["a", "b"]).error
