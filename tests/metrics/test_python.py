import pickle
import re

import pytest

from calibrant._data.fields import restore_item
from calibrant._errors import CalibrantError
from tests.metrics.binding import bind

CHECKS = """
import sys

def signed(output, agent, tier="basic", *, closing="Regards"):
    print("checking")
    return output.endswith(f"{closing}, {agent}"), f"tier {tier}"

def evaluated(output):
    import numpy
    return eval(output)

def emptied(tags):
    tags.clear()
    return True

async def waits(output): return 0.5
def nothing(): ...
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "checks.py").write_text(CHECKS)
    return tmp_path


def item(**row):
    return restore_item("1", row, {}, None)


def test_parameters_are_filled_by_name_from_options_and_columns(folder, capsys):
    metric = pickle.loads(pickle.dumps(bind("checks:signed", {"closing": "Bye"}, folder, "python")))
    assert metric.needs == ("output", "agent")
    judgment = metric.measure(item(output="Bye, Bot", agent="Bot", tier="gold"))
    assert (judgment.score, judgment.reason) == (1, "tier gold")
    assert metric.measure(item(output="Regards, Bot", agent="Bot")).score == 0
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("result", "status", "score"),
    [
        ("True", "ok", 1),
        ("0.25", "ok", 0.25),
        ("numpy.bool_(False)", "ok", 0),
        ("numpy.float32(0.5)", "ok", 0.5),
        ("None", "not_applicable", None),
        *((bad, "error", None) for bad in ("1.5", "-1", "float('nan')", "'1'", "[1]", "1 / 0", "sys.exit()")),
    ],
)
def test_only_a_share_becomes_a_score(folder, result, status, score):
    judgment = bind("checks:evaluated", {}, folder, "python").measure(item(output=result))
    assert (judgment.status, judgment.score) == (status, score)


def test_it_may_be_async(folder):
    assert bind("checks:waits", {}, folder, "python").measure(item(output="")).score == 0.5


def test_a_function_cannot_change_the_row(folder):
    row = item(tags=["a"])
    assert bind("checks:emptied", {}, folder, "python").measure(row).score == 1
    assert row.row == {"tags": ["a"]}


def test_an_edit_changes_the_variant_and_what_runs(tmp_path):
    metrics = []
    for score in (0, 1):
        (tmp_path / "checks.py").write_text(f"def check(output): return {score}")
        metrics.append(bind("checks:check", {}, tmp_path, "python"))
    assert [metric.measure(item(output="")).score for metric in metrics] == [0, 1]
    assert metrics[0].variant != metrics[1].variant


def test_an_edit_to_what_it_imports_changes_the_variant_and_what_runs(tmp_path):
    (tmp_path / "checks.py").write_text("from rules_of_checks import check")
    (tmp_path / "rules_of_checks.py").write_text("from limit_of_rules import X\ncheck = lambda output: X")
    variants = set()
    for score in (0, 0.5):
        (tmp_path / "limit_of_rules.py").write_text(f"X = {score}")
        metric = bind("checks:check", {}, tmp_path, "python")
        assert metric.measure(item(output="")).score == score
        variants.add(metric.variant)
    assert len(variants) == 2


def test_a_module_that_imports_only_libraries_keeps_its_released_variant(tmp_path):
    (tmp_path / "checks.py").write_text("import json, pytest, calibrant\ncheck = lambda output: 1\n")
    assert bind("checks:check", {}, tmp_path, "python").variant == "code 1481d10a76c0"


def test_the_rubrics_folder_comes_before_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "rubrics").mkdir()
    (tmp_path / "checks.py").write_text("from neighbour_of_checks import SCORE\ncheck = lambda output: SCORE")
    (tmp_path / "neighbour_of_checks.py").write_text("SCORE = 0.5")
    monkeypatch.chdir(tmp_path)
    assert bind("checks:check", {}, tmp_path / "rubrics", "python").measure(item(output="")).score == 0.5
    (tmp_path / "rubrics" / "checks.py").write_text("check = lambda output: 1")
    assert bind("checks:check", {}, tmp_path / "rubrics", "python").measure(item(output="")).score == 1


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("checks.py:signed", {}, "is not MODULE:FUNCTION"),
        ("checks", {}, "is not MODULE:FUNCTION"),
        ("cheks:signed", {}, "There is no module `cheks`"),
        ("checks:singed", {}, "Did you mean `signed`?"),
        ("checks:signed", {"closng": "a"}, "Did you mean `closing`?"),
        ("checks:nothing", {}, "reads nothing from the item"),
        ("broken:check", {}, "raised ModuleNotFoundError: No module named 'not_installed'"),
    ],
)
def test_what_cannot_run_is_refused_when_bound(folder, target, options, message):
    (folder / "broken.py").write_text("import not_installed")
    with pytest.raises(CalibrantError, match=re.escape(message)):
        bind(target, options, folder, "python")
