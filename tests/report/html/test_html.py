import re
from pathlib import Path

import pytest

from calibrant import CalibrantError, report, score
from calibrant._results.judgment import Judgment
from tests.report.html.pages import calibrated, words, written
from tests.runs import ERROR, NA, QUALITY, SEVERITY, make_run


def test_run_gives_its_figures_with_errors_beside_them(workdir):
    levels = [3, 3, 3, 1, 2, ERROR, NA, 3]
    rows = [{"quality": level, "lang": "de" if n < 3 else "en"} for n, level in enumerate(levels)]
    text = words(written(make_run(rows, [{**QUALITY, "floor": 2}], acceptance="stale"), by="lang"))
    assert "Pass rate, by the judge 50.0% [15.7%, 96.8%] 4 pass 2 undetermined 2 fail" in text
    assert "quality: 3: 4; 2: 1; 1: 1; n/a: 1; error: 1" in text
    assert "6 scored, 1 error, 1 n/a. 1 worse than the floor of 2. 1 × timed out" in text
    assert "The judge's acceptance, when scored Stale" in text
    assert re.search(r"en 5 20.0% \[.*?\] 2 undetermined .* 1 error 1 n/a de 3 100.0%", text)


def test_slices_past_the_first_screen_are_folded(workdir):
    text = words(written(make_run({"quality": 3, "shop": f"s{n:03}"} for n in range(230)), by="shop"))
    assert "230 slices" in text
    assert re.search(r"s015 .* 184 more .* s016 .* s199 .* The other 30 ", text)


def test_a_run_of_two_judge_versions_says_so(workdir):
    assert 'data-code="judge_changed"' in written(make_run([3], versions=("v1", "v2")))
    assert 'data-code="judge_changed"' not in written(make_run([3], versions=("v1",)))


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
    assert cli("report", "results.jsonl", "--html", "results.jsonl").exit_code == 2
    with pytest.raises(CalibrantError, match="no report of a `dict`"):
        report(make_run([3]).to_dict(), "x.html")
    with pytest.raises(CalibrantError, match="no slices"):
        report(calibrated([1, 3], [1, 3]), "x.html", by="lang")
    assert not Path("x.html").exists()


def test_names_in_a_message_are_set_as_code_and_stay_text(workdir):
    page = written(make_run([Judgment.failed("the item has no `<b>`")]))
    assert "1 × the item has no <code>&lt;b&gt;</code>" in page
