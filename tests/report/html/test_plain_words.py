"""A calibration's page can be read with no statistics."""

import re
from dataclasses import replace

import pytest

from calibrant import calibrate
from calibrant._bundled import GLOSSARY
from calibrant._report.html.page import _SPELLINGS, glossary
from calibrant._stats.figure import Bounds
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
    return calibrate(run.rubric, run, labels=labels, baselines=True, record=False)


def test_a_rejection_gives_why_and_what_next_and_explains_each_term(workdir, strict):
    page = written(strict)
    top = part(page, "decision")
    assert decision(page) == strict.decision == "rejected"
    assert "quality: The judge is too strict, on average by 2.00 points on its scale of 1 to 5." in top
    assert "it passes 0% of the items, and the raters 67%. The largest gap allowed is 20 percentage" in top
    assert "What to do next Correct the judge's scale: calibrate again with --align." in top
    assert "weighted_kappa" not in words(page)
    assert "In the outlined cells they agree: 0 of 42." in words(page)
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
        "Alignment",
        "Dev half",
        "Pass-rate gap",
        "Confusion matrix",
    ]:
        assert title in explained
    assert set(re.findall(r'popovertarget="(.*?)"', page)) <= set(re.findall(r'popover id="(.*?)"', page))


def test_a_gap_that_alone_rejects_is_never_shown_as_open(workdir, strict):
    """Rounds reject at a wider tail than that of the gap's bounds."""
    gap = replace(strict.verdict.figures["gap"], bounds=Bounds(-0.8, -0.19))
    verdict = replace(strict.verdict, figures={**strict.verdict.figures, "gap": gap})
    assert "missed: at least 20.0" in words(written(replace(strict, verdict=verdict)))


def test_errors_come_before_any_figure(workdir):
    top = part(written(calibrated([1, 2, 3, ERROR] * 12, [1, 2, 3, 3] * 12)), "decision")
    assert "The judge gave no score for 12 of the 48 labelled" in top
    assert "The commonest cause (12): timed out." in top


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
    assert re.search(rf"Weighted kappa, unfitted {before:.2f} .*; Weighted kappa, fitted 1.00", text)


def test_a_reason_is_not_passed_off_as_the_aligned_judges(workdir):
    levels, labels = [1, 2, 3] * 12, [2, 3, 4] * 11 + [5, 3, 4]
    note = "It earns 1. It gave this reason before alignment"
    assert note in words(written(calibrated(levels, labels, criteria=[FIVE], align=True)))
    assert "before alignment" not in words(written(calibrated(levels, labels, criteria=[FIVE])))


def test_the_labels_asked_for_are_those_of_the_whole_decision(workdir):
    """One criterion's own forecast may be that no number of labels will do."""
    levels = [1, 2, 3] * 12
    run = make_run({"quality": level, "group": f"g{n // 3}"} for n, level in enumerate(levels))
    labels = [{"id": n, "quality": level} for n, level in enumerate(levels, 1)]
    found = calibrate(run.rubric, run, labels=labels, record=False)
    hopeless = replace(found.criteria["quality"], advice=("No number of labels will do.",))
    top = part(written(replace(found, criteria={"quality": hopeless})), "decision")
    assert re.search(r"12 groups.* What to do next Label about \d+.* more items from new groups", top)


def test_a_disagreement_shows_the_conversation_that_the_judge_saw(workdir):
    turns = [{"role": "user", "content": "Is it open?"}, {"role": "assistant", "content": "Yes."}]
    run = make_run([{"quality": 3, "messages": turns}] * 2, [{**QUALITY, "uses": ["input", "output"]}])
    found = calibrate(run.rubric, run, labels=[{"id": 1, "quality": 1}], record=False)
    assert "conversation user: Is it open? output Yes." in part(written(found), "criterion-quality")


def test_the_glossary_has_every_term_as_plain_text():
    assert len(glossary()) == GLOSSARY.read_text(encoding="utf-8").count("\n- ")
    for key in _SPELLINGS:
        assert not re.search(r"\*|\]\(", glossary()[key].line)
