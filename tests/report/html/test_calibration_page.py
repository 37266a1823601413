"""A calibration's page can be read with no statistics."""

import gc
import re
from dataclasses import replace
from pathlib import Path

import PIL.Image
import pytest

from calibrant import CalibrantError, calibrate, report
from calibrant._bundled import GLOSSARY
from calibrant._calibration.selection import Sampling
from calibrant._report.html.page import _SPELLINGS, glossary
from calibrant._stats.figure import Tails
from tests.classes import table_of, with_good
from tests.report.html.pages import calibrated, decision, part, words, written
from tests.runs import ERROR, QUALITY, make_run

FIVE = {**QUALITY, "levels": {level: f"At {level}." for level in range(1, 6)}}


@pytest.fixture(scope="module")
def strict():
    """Three raters, groups and baselines, and a judge that is two levels too strict."""
    levels = [1, 2, 3] * 14
    rows = [
        {
            "quality": level,
            "group": f"g{n // 2}",
            "reference": "a b c d e",
            "output": f"{n} {'a b c ' * (n % 5)}",
        }
        for n, level in enumerate(levels)
    ]
    run = make_run(rows, [FIVE])
    labels = [
        {"id": n, "rater": rater, "quality": level + 2}
        for n, level in enumerate(levels, 1)
        for rater in "abc"
    ]
    return calibrate(run.rubric, run, labels=labels, baselines=True, raw=True, record=False)


def test_a_rejection_gives_why_and_what_next_and_explains_each_term(workdir, strict):
    page = written(strict)
    top = part(page, "decision")
    assert decision(page) == strict.decision == "rejected"
    assert "quality: The judge is too strict, on average by 2.00 on its scale of 1 to 5." in top
    assert "it passes 0% of the items, and the raters 67%." in top
    assert "What to do next Let the labels correct the judge." in top
    assert "weighted_kappa" not in words(page)
    assert "The answers are the same for 0 of 42." in words(page)
    explained = re.findall(r"<dt>(.*?)</dt>", page.partition('id="terms"')[2])
    for title in [
        "Spearman",
        "Kendall",
        "Pearson",
        "Kappa",
        "Weighted kappa",
        "Krippendorff&#39;s alpha",
        "Ceiling",
        "Group",
        "Anchor",
        "Alt-test winning rate",
        "ROUGE",
        "BLEU",
        "chrF",
        "Pass-rate gap",
        "Confusion matrix",
    ]:
        assert title in explained
    assert set(re.findall(r'popovertarget="(.*?)"', page)) <= set(re.findall(r'popover id="(.*?)"', page))


def test_errors_come_before_any_figure(workdir):
    top = part(written(calibrated([1, 2, 3, ERROR] * 12, [1, 2, 3, 3] * 12)), "decision")
    assert "The judge gave no score for 12 of the 48 that are labelled" in top
    assert "The commonest cause: timed out." in top


def test_a_judge_that_changed_is_inconclusive_though_every_part_is_accepted(workdir):
    run = make_run([1, 2, 3] * 20, versions=("v1", "v2"))
    labels = [{"id": n, "quality": level} for n, level in enumerate([1, 2, 3] * 20, 1)]
    page = written(calibrate(run.rubric, run, labels=labels, record=False))
    assert decision(page) == "inconclusive"
    assert re.search(r"Why judge changed its version .* Pin the model's version", part(page, "decision"))


def test_fitted_stands_beside_unfitted(workdir):
    found = calibrated([1, 2, 3] * 12, [2, 3, 4] * 12, criteria=[FIVE], fit=True)
    before = found.criteria["quality"].unfitted["weighted_kappa"].value
    text = part(written(found), "fitted")
    assert (
        f"aligned, since a head was no better: Spearman 1.00 -> 1.00, weighted kappa {before:.2f} -> 1.00"
        in text
    )


@pytest.mark.parametrize("with_texts", [False, True])
def test_a_head_says_what_it_read_and_that_it_is_not_kept(workdir, with_texts):
    """The labels of `quality` follow the judge's `tone`."""
    rubric = {"name": "sample", "criteria": [FIVE, {**FIVE, "name": "tone"}]}
    scores = [{"id": n, "quality": n % 2 + 2, "tone": n % 5 + 1} for n in range(40)]
    labels = [{**row, "quality": row["tone"]} for row in scores]
    items = [{"id": n, "output": f"Text {n}"} for n in range(40)] if with_texts else None
    found = calibrate(rubric, scores, labels=labels, data=items, fit=True)
    text = part(written(found), "fitted")
    assert f"quality is fitted on scores {'and wording' if with_texts else 'alone'}:" in text
    assert "No record was written, so this correction is not kept." in text
    assert ("fitted_without_texts" in [one.code for one in found.findings]) != with_texts


@pytest.mark.parametrize(("options", "did"), [({}, "left as it is"), ({"align": True}, "aligned")])
def test_a_correction_that_did_not_help_is_said_with_one_next_step(workdir, options, did):
    found = calibrated([1, 2, 3] * 30, [1, 2, 3, 2, 3, 1, 3, 1, 2] * 10, **options)
    page = written(found)
    assert (found.decision, found.remedy) == ("rejected", "improve")
    assert "Correcting the judge by these labels did not help enough. Teach" in part(page, "decision")
    assert f"quality is {did}" in part(page, "fitted")
    assert {one.remedy for one in found.answer.obstacles} == {found.answer.next}
    assert words(page).count("What to do next") == 1


def test_a_reason_is_not_passed_off_as_the_aligned_judges(workdir):
    levels, labels = [1, 2, 3] * 12, [2, 3, 4] * 11 + [5, 3, 4]
    note = "It earns 1. It gave this reason before it was corrected"
    assert note in words(written(calibrated(levels, labels, criteria=[FIVE], align=True)))
    raw = calibrated(levels, labels, criteria=[FIVE], raw=True)
    assert "before it was corrected" not in words(written(raw))


def test_the_labels_asked_for_are_from_new_groups(workdir):
    levels = [1, 2, 3] * 12
    run = make_run({"quality": level, "group": f"g{n // 3}"} for n, level in enumerate(levels))
    labels = [{"id": n, "quality": level} for n, level in enumerate(levels, 1)]
    found = calibrate(run.rubric, run, labels=labels, record=False)
    top = part(written(found), "decision")
    assert re.search(
        r"12 groups.* What to do next Label about \d+.* more items from at least 8 new groups", top
    )


def test_a_disagreement_shows_the_conversation_that_the_judge_saw(workdir):
    turns = [{"role": "user", "content": "Is it open?"}, {"role": "assistant", "content": "Yes."}]
    run = make_run([{"quality": 3, "messages": turns}] * 2, [{**QUALITY, "uses": ["input", "output"]}])
    found = calibrate(run.rubric, run, labels=[{"id": 1, "quality": 1}], record=False)
    assert "conversation user: Is it open? output Yes." in part(written(found), "criterion-quality")


def test_a_disagreement_shows_its_image_after_the_items_are_gone(workdir):
    PIL.Image.new("RGB", (8, 8), "red").save("cat.png")
    rubric = {"name": "sample", "criteria": [{**QUALITY, "uses": ["images", "output"]}]}
    items = [{"id": 1, "images": ["cat.png"], "output": "A <b>dog."}]
    found = calibrate(rubric, [{"id": 1, "quality": 3}], labels=[{"id": 1, "quality": 1}], data=items)
    gc.collect()
    page = written(found)
    assert '<img src="data:image/png;base64,' in page
    assert "images output A <b>dog." in part(page, "criterion-quality")


def test_the_glossary_has_every_term_as_plain_text():
    assert len(glossary()) == GLOSSARY.read_text(encoding="utf-8").count("\n- ")
    for key in _SPELLINGS:
        assert not re.search(r"\*|\]\(", glossary()[key].line)


def test_accepted_calibration_shows_the_ceiling_the_confusion_and_the_disagreement(workdir):
    calibration = calibrated([1, 2, 3] * 20, [1, 2, 3] * 19 + [3, 2, 3], ("ana", "ben"))
    text = words(written(calibration))
    assert "Accepted. The judge agrees with the raters well enough. It caught 39 of the 39" in text
    assert "Rater vs. other raters 1.00" in text
    assert "Judge Raters 1 2 3 1 19 2 20 3 1 20 The answers are the same for 59 of 60." in text
    assert "Text 57 Raters 3 Right. ana: 3, ben: 3 Judge 1 Wrong. It earns 1." in text
    with pytest.raises(CalibrantError, match="no slices"):
        report(calibration, "other.html", by="lang")


def test_verdict_rates_are_over_the_items_that_the_sentence_names(workdir):
    text = words(written(calibrated([3, 3, 1, ERROR], [3, 1, 1, 3])))
    assert "Of 4 items, the raters pass 50.0% and the judge passes 50.0%" in text
    assert "no verdict on 1 of them" in text


def test_labels_that_are_only_verdicts_show_the_wrong_verdicts(workdir):
    run = make_run({"quality": level, "output": f"Text {n}"} for n, level in enumerate([3, 1] * 20))
    labels = [{"id": n, "verdict": "pass" if n % 2 or n == 2 else "fail"} for n in range(1, 41)]
    text = words(written(calibrate(run.rubric, run, labels=labels, record=False)))
    assert re.search(
        r"Worst disagreements 2 the judge is stricter output Text 1 Raters pass .*Judge fail", text
    )


def test_model_labels_are_called_so(workdir):
    text = words(written(calibrated([1, 2, 3] * 20, [3, 2, 1] * 20, ("model:a", "model:b"))))
    assert "Rejected. The judge does not agree with a model's labels" in text
    assert "60 model-labelled items" in text
    assert "Human" not in text


def test_test_split_shows_no_rows(workdir):
    page = written(calibrated([1, 2, 3] * 20, [3, 2, 1] * 20, split="test"))
    assert "of the test half" in words(page)
    assert "Text " not in page


@pytest.mark.parametrize(
    ("levels", "labels", "criterion"),
    [
        ([3] * 5, [3] * 5, QUALITY),
        ([ERROR] * 3, [1, 2, 3], QUALITY),
        ([0.2, 0.5, 1], [0.25, 1, 0], {"name": "faithful", "claims": "context"}),
    ],
)
def test_calibration_with_undefined_figures_still_draws(workdir, levels, labels, criterion):
    text = words(written(calibrated(levels, labels, criteria=[criterion])))
    assert "Inconclusive. The judge is not yet shown" in text
    assert not re.search(r"\b(None|nan)\b", text)


def with_classes(judged, labelled, **keys):
    return calibrate({**with_good(), **keys}, table_of(judged), labels=table_of(labelled))


def test_classes_have_their_table_and_no_order(workdir):
    labelled = ["comply"] * 40 + ["refuse"] * 40 + ["mixed"] * 4
    text = words(written(with_classes([*labelled[:81], *["refuse"] * 3], labelled)))
    assert "mixed 1 of 4 0.25 [0.01, 0.81] 1.00 [0.03, 1.00]" in text
    assert "Raters comply mixed refuse comply 40 mixed 1 3 refuse 40" in text
    assert "stricter" not in text
    assert "Weighted kappa" not in text


def test_too_many_answers_for_a_grid_give_the_commonest_differences(workdir):
    twenty = {**QUALITY, "levels": {level: f"At {level}." for level in range(1, 21)}}
    text = words(written(calibrated([20, 20, 4, 7], [19, 19, 19, 7], criteria=[twenty])))
    assert (
        "most often takes: 19 for 20 (2 of 3) 19 for 4 (1 of 3) The answers are the same for 1 of 4." in text
    )


def test_the_gap_is_in_points_with_its_limit(workdir):
    labelled = ["comply"] * 30 + ["refuse"] * 30 + ["mixed"] * 40
    text = words(written(with_classes([*labelled[:60], *["comply"] * 40], labelled)))
    assert "the raters pass 30.0% and the judge passes 70.0%" in text
    assert "The judge is too lenient" in text
    assert re.search(r"Pass-rate gap, points \+40.0 \[\+\d\d.\d, \+\d\d.\d\]", text)
    assert re.search(r"Pass-rate gap in points, needs within 20 missed: at least 3\d.\d% \+40.0", text)


def test_the_bound_and_not_the_interval_meets_a_minimum(workdir):
    labelled = ["comply", "refuse"] * 50
    found = with_classes([*labelled[:87], *["mixed"] * 13], labelled, accept={"exact": 0.8})
    exact = found.criteria["response"].figures["exact"]
    assert exact.low < 0.8 < exact.bounds.low
    page = written(found)
    assert "Exact agreement needs 0.8 met: at least 0.80" in words(page)
    chart = re.search(r"(?s)Exact agreement</button>.*?</svg>", page)[0]
    assert "var(--good)" in chart
    assert "var(--warn)" not in chart


def test_a_sampling_plan_is_described(workdir):
    found = with_classes(["comply", "refuse"] * 20, ["comply", "refuse"] * 20)
    plan = Sampling("stratified", 2, 8, Tails(0.01, 0.02), Path("plan.json"), pool=1200, unfinished=5)
    text = words(written(replace(found, sampling=plan)))
    assert "Round 2 of at most 8" in text
    assert (
        "rest on 40 labelled items, from a pool of 1,200 items. Another 5 were drawn and still lack labels"
        in text
    )
    assert "a risk of 1.0% in this round" in text


def test_a_criterion_with_a_colon_in_its_name_keeps_its_reasons(workdir):
    page = written(calibrated([1, 2, 3], [1, 2, 3], criteria=({**QUALITY, "name": "tone: calm"},)))
    assert "tone: calm: Only 3 items have a label" in words(page)
