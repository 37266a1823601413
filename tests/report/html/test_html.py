import re
from dataclasses import replace
from pathlib import Path

import pytest

from calibrant import CalibrantError, calibrate, report, score
from calibrant._calibration.selection import Sampling
from calibrant._results.judgment import Judgment
from calibrant._stats.figure import Tails
from tests.classes import table_of, with_good
from tests.report.html.pages import calibrated, words, written
from tests.runs import ERROR, NA, QUALITY, SEVERITY, make_run


def test_run_gives_its_figures_with_errors_beside_them(workdir):
    levels = [3, 3, 3, 1, 2, ERROR, NA, 3]
    rows = [{"quality": level, "lang": "de" if n < 3 else "en"} for n, level in enumerate(levels)]
    text = words(written(make_run(rows, [{**QUALITY, "floor": 2}], acceptance="stale"), by="lang"))
    assert "Pass rate, by the judge 50.0% [15.7%, 96.8%] 4 pass 2 undetermined 2 fail" in text
    assert "quality: 3: 4; 2: 1; 1: 1; n/a: 1; error: 1" in text
    assert "6 scored, 1 error, 1 n/a. 1 worse than the floor of 2. 1 × timed out" in text
    assert "The judge's acceptance Stale" in text
    assert re.search(r"en 5 20.0% \[.*?\] 2 undetermined .* 1 error 1 n/a de 3 100.0%", text)


def test_slices_past_the_first_screen_are_folded(workdir):
    text = words(written(make_run({"quality": 3, "shop": f"s{n:03}"} for n in range(230)), by="shop"))
    assert "230 slices" in text
    assert re.search(r"s015 .* The next 184 .* s016 .* s199 ", text)


def test_a_run_of_two_judge_versions_says_so(workdir):
    assert "not one judge's" in words(written(make_run([3], versions=("v1", "v2"))))
    assert "not one judge's" not in words(written(make_run([3], versions=("v1",))))


def test_whole_run_figures_of_a_metric_are_shown(workdir):
    rubric = {"name": "mt", "criteria": [{"name": "overlap", "metric": "chrf"}]}
    run = score(rubric, [{"output": f"Word {n} is here.", "reference": "Word 1 was here."} for n in range(9)])
    whole = run.to_dict()["criteria"]["overlap"]["corpus"]["corpus_chrf"]
    assert f"Whole run: corpus chrf {whole['value']:.2f}" in words(written(run))


@pytest.mark.parametrize(
    ("criterion", "scores", "bars"),
    [
        (SEVERITY, [1, 1, 3], "1: 2; 2: 0; 3: 1"),
        ({"name": "m", "claims": "context"}, [0, 1, 1], "1: 2; 0: 1"),
        ({"name": "m", "claims": "context"}, [0.1, 0.6, 1], "0.8–1: 1; 0.6–0.8: 1; 0.4–0.6: 0; 0.2–0.4: 0"),
        ({**QUALITY, "levels": {n: f"At {n}." for n in range(101)}}, [19, 20], "20–40: 1; 0–20: 1"),
        (QUALITY, [ERROR], "3: 0; 2: 0; 1: 0; error: 1"),
    ],
)
def test_distribution_has_the_best_on_top(workdir, criterion, scores, bars):
    assert bars in words(written(make_run(scores, [criterion])))


def test_report_is_one_file_that_holds_a_shared_source_once_and_no_other_column(workdir):
    rows = [
        {"quality": 3, "context": "One long source", "output": f"A{n}", "email": "private"} for n in range(9)
    ]
    page = written(make_run(rows))
    assert (page.count("One long source"), page.count("private")) == (1, 0)
    assert not re.search(r"""(src|href)=["'](?!data:|#)|url\((?!#)|@import""", page)
    assert page == written(make_run(rows))


def test_command_writes_the_report_and_refuses_slips(cli):
    make_run([{"quality": 3, "lang": "de"}]).save("results.jsonl")
    assert cli("report", "results.jsonl", "--html", "out/run.html", "--by", "lang").exit_code == 0
    assert "By lang" in words(Path("out/run.html").read_text(encoding="utf-8"))
    assert "Did you mean `lang`" in cli("report", "results.jsonl", "--html", "x.html", "--by", "lng").stderr
    assert "also an input" in cli("report", "results.jsonl", "--html", "results.jsonl").stderr
    with pytest.raises(CalibrantError, match="no report of a `dict`"):
        report(make_run([3]).to_dict(), "x.html")
    assert not Path("x.html").exists()


def test_accepted_calibration_shows_the_ceiling_the_confusion_and_the_disagreement(workdir):
    calibration = calibrated([1, 2, 3] * 20, [1, 2, 3] * 19 + [3, 2, 3], ("ana", "ben"))
    text = words(written(calibration))
    assert "Accepted. The judge agrees with the raters well enough on quality and the pass rate." in text
    assert "Rater vs. other raters 1.00" in text
    assert "Raters 1: 19, 0, 0; Raters 2: 0, 20, 0; Raters 3: 1, 0, 20" in text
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
    assert "on the test half" in words(page)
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
    assert "Inconclusive. It is not yet shown" in text
    assert not re.search(r"\b(None|nan)\b", text)


def test_names_in_a_message_are_set_as_code_and_stay_text(workdir):
    page = written(make_run([Judgment.failed("the item has no `<b>`")]))
    assert "1 × the item has no <code>&lt;b&gt;</code>" in page


def with_classes(judged, labelled, **keys):
    return calibrate({**with_good(), **keys}, table_of(judged), labels=table_of(labelled))


def test_classes_have_their_table_and_no_order(workdir):
    labelled = ["comply"] * 40 + ["refuse"] * 40 + ["mixed"] * 4
    text = words(written(with_classes([*labelled[:81], *["refuse"] * 3], labelled)))
    assert "mixed 1 of 4 0.25 [0.01, 0.81] 1.00 [0.03, 1.00]" in text
    assert "Raters mixed: 0, 1, 3" in text
    assert "stricter" not in text
    assert "Weighted kappa" not in text


def test_the_gap_is_in_points_with_its_limit(workdir):
    labelled = ["comply"] * 30 + ["refuse"] * 30 + ["mixed"] * 40
    text = words(written(with_classes([*labelled[:60], *["comply"] * 40], labelled)))
    assert "The judge's pass rate is 40.0 percentage points above the raters'. It must be" in text
    assert text.count("The judge is too lenient") == 2  # at the top, and once in the verdict's section
    assert re.search(r"Pass-rate gap, points \+40 \[\+\d\d, \+\d\d\]", text)
    assert re.search(r"Pass-rate gap in points, needs within 20 missed: at least 3\d.\d \+40.0", text)


def test_the_bound_and_not_the_interval_meets_a_minimum(workdir):
    labelled = ["comply", "refuse"] * 50
    found = with_classes([*labelled[:87], *["mixed"] * 13], labelled, accept={"exact": 0.8})
    exact = found.criteria["response"].figures["exact"]
    assert exact.low < 0.8 < exact.bounds.low
    page = written(found)
    assert "Exact agreement needs 0.8 met: at least 0.80" in words(page)
    chart = re.search(r'(?s)aria-label="response: Exact agreement.*?</svg>', page)[0]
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
    assert "<b>tone: calm:</b> 3 items with a label" in page
