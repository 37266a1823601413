"""The user's own function as a judge."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading
from functools import partial, wraps
from pathlib import Path

import numpy as np
import pytest

from calibrant import CalibrantError, Judge, Scorer, calibrate, gate, probe, score
from tests.judging import QUALITY, criterion, items_of, judgments, rubric_of

pytestmark = pytest.mark.usefixtures("workdir")

RUBRIC = rubric_of()
LABELLED = [{**item, "quality": 1 + n % 5} for n, item in enumerate(items_of(100))]
LABELS = [{"id": item["id"], "quality": item["quality"]} for item in LABELLED]
SOURCE = """
from levels import LEVELS

def mine(item, criterion):
    return 1 + int(item["output"].split()[1].rstrip(".")) % LEVELS
"""
YES_NO = {"levels": {"no": "Wrong.", "yes": "Right."}}
CLASSES = {"name": "quality", "question": "Which?", "classes": {"a": "An a.", "b": "A b."}, "good": ["a"]}


def mine(item, criterion):
    return 1 + int(item["output"].split()[1].rstrip(".")) % 5


def given(value, asked=QUALITY):
    (judgment,) = judgments(score(rubric_of(asked), items_of(1), judge=lambda item, criterion: value))
    return judgment


def identity(judge):
    (stored,) = score(RUBRIC, items_of(1), judge=judge).to_dict()["signature"]["judgment"]["judges"]
    return stored["model"], *stored["versions"]


@pytest.fixture
def project(write, monkeypatch):
    """A rubric, items and labels, and a judge in a module that imports another."""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("own.py").write_text(SOURCE)
    Path("levels.py").write_text("LEVELS = 5\n")
    write("r.yaml", RUBRIC), write("items.jsonl", items_of(100)), write("labels.jsonl", LABELS)
    yield
    for name in ("own", "levels"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("value", "asked", "level", "expected"),
    [
        (4, QUALITY, 4, 4),
        ("4", QUALITY, 4, 4),
        (np.int64(4), QUALITY, 4, 4),
        (3.75, QUALITY, 4, 3.75),
        ({2: 0.25, "4": np.float32(0.75)}, QUALITY, 3, 3.5),
        (True, QUALITY | YES_NO, "yes", 1),
        (np.False_, QUALITY | YES_NO, "no", 0),
        ({"a": 0.4, "b": 0.6}, CLASSES, "b", 0),
        ("n/a", QUALITY | {"optional": True}, None, None),
        ({"n/a": 0.4, 5: 0.6}, QUALITY | {"optional": True}, 5, 5),
    ],
    ids=str,
)
def test_it_gives_a_level_or_each_levels_probability(value, asked, level, expected):
    judgment = given(value, asked)
    assert (judgment.error, judgment.level, judgment.score) == (None, level, expected)


@pytest.mark.parametrize(
    ("value", "asked"),
    [
        *((value, QUALITY) for value in (6, 0.9, True, None, "good", "n/a", float("nan"), [4], 10**400, {})),
        *((value, QUALITY) for value in ({4: 0.1}, {4: 2, 5: -1}, {3.5: 1}, {"score": 4}, {4: "all"})),
        (1, QUALITY | YES_NO),
        (0, CLASSES),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_off_the_scale_is_an_error(value, asked):
    judgment = given(value, asked)
    assert (judgment.status, judgment.score) == ("error", None)


def test_a_reason_may_come_with_the_level():
    assert (given((2, "Too short.")).level, given((2, "Too short.")).reason) == (2, "Too short.")


@pytest.mark.parametrize("failure", [KeyError("input"), SystemExit(0)], ids=repr)
def test_an_exception_is_an_error_on_that_criterion_only(failure):
    async def judge(item, criterion):
        await asyncio.sleep(0)
        if criterion.name == "a":
            raise failure
        return max(criterion.levels)

    (result,) = score(rubric_of(criterion("a"), criterion("b")), items_of(1), judge=judge)
    assert type(failure).__name__ in result.criteria["a"].error
    assert (result.criteria["b"].level, result.verdict) == (5, "undetermined")


def test_a_function_that_hangs_is_an_error():
    ended = threading.Event()
    judge = Judge(lambda item, criterion: ended.wait(), params={"timeout": 0.05})
    assert judgments(score(RUBRIC, items_of(1), judge=judge))[0].status == "error"
    ended.set()


def test_it_sees_only_what_the_criterion_shows():
    seen = {}

    def judge(item, criterion):
        seen[criterion.name] = dict(item), repr(criterion)
        item.clear()
        return next(iter(criterion.levels))

    kind = {"name": "kind", "question": "Which?", "classes": {"x": "One.", "y": "Two."}, "expect": "right"}
    rubric = rubric_of(criterion("a", uses=["output"]), criterion("b", uses=["output"]), kind)
    score(rubric, [{"input": "Q", "output": "A", "right": "y", "a": 5}], judge=Judge(judge, concurrency=1))
    assert seen["a"][0] == seen["b"][0] == {"output": "A"}
    assert seen["kind"][0] == {"input": "Q", "output": "A"} and "expected" not in seen["kind"][1]


def test_checklists_steps_probes_and_scorers_are_served():
    def judge(item, criterion):
        return list(criterion.levels)[-1]

    rubric = rubric_of(criterion("a", each="steps"), {"name": "listed", "checklist": "checks"})
    item = {"output": "Done.", "steps": [{"output": "Look."}], "checks": ["Short"]}
    with Scorer(rubric, judge=judge) as scorer:
        assert scorer(item).verdict == "pass"
    assert probe(RUBRIC, items_of(3), judge=judge).usage.calls > 3


def test_it_earns_a_record_gates_a_release_and_goes_stale_with_its_version():
    judge = Judge(mine, name="mine", version="3")
    assert calibrate(RUBRIC, data=items_of(100), labels=LABELS, judge=judge).decision == "accepted"
    good = [item for item in items_of(600)[100:] if mine(item, None) >= 4]
    assert gate(score(RUBRIC, good, judge=judge), min_pass_rate=0.5)
    rewritten = Judge(lambda item, criterion: 5, name="mine", version="4")
    later = score(RUBRIC, good, judge=rewritten)
    assert later.acceptance == "stale" and not gate(later, min_pass_rate=0.5)


def test_a_record_from_python_holds_on_the_command_line_until_the_code_changes(project, cli):
    import own

    assert calibrate("r.yaml", data="items.jsonl", labels="labels.jsonl", judge=own.mine)

    def released():
        done = cli(
            "score", "r.yaml", "items.jsonl", "--judge", "python/own:mine", "--min-pass-rate", 0.1, "--json"
        )
        return done.exit_code, json.loads(done.stdout)["acceptance"]

    assert released() == (0, "accepted")
    Path("levels.py").write_text("LEVELS = 5  # edited\n")
    assert released() == (3, "stale")
    Path("levels.py").write_text("LEVELS = 5\n")
    Path("own.py").write_text(SOURCE.replace("1 + ", "5 - "))
    assert released() == (3, "stale")


def test_a_version_on_the_function_outlasts_edits(project):
    Path("own.py").write_text(SOURCE + "mine.version = 3\n")
    assert identity("python/own:mine") == ("python/own:mine", "3")


def test_a_wrapper_does_not_borrow_the_version_of_what_it_wraps():
    def strict(item, criterion):
        return 1

    strict.version = "3"
    lenient = wraps(strict)(lambda item, criterion: strict(item, criterion) + 4)
    assert identity(strict)[1] == "3" != identity(lenient)[1]


def test_with_no_version_whatever_a_function_carries_is_part_of_it():
    def always(level):
        return lambda item, criterion: level

    def fixed(item, criterion, levels):
        return levels["quality"]

    class Fixed:
        def __init__(self, level):
            self.level = level

        def __call__(self, item, criterion):
            return self.level

    def in_a_notebook(level):
        cells = {"__name__": "__main__"}
        exec(f"def helper(): return {level}\ndef mine(item, criterion): return helper()", cells)
        return cells["mine"]

    for make in (always, lambda level: partial(fixed, levels={"quality": level}), Fixed, in_a_notebook):
        assert identity(make(4)) == identity(make(4)) != identity(make(5))
    one, other = (lambda item, criterion: 4), (lambda item, criterion: 5)
    assert identity(one) != identity(other)


def test_a_function_that_was_edited_since_its_import_is_not_taken_for_the_new_one(project):
    import own

    Path("own.py").write_text(SOURCE.replace("1 + ", "5 - "))
    assert identity(own.mine) != identity("python/own:mine")


def test_a_rubric_runs_its_judge_only_with_allow_code(write, cli):
    Path("team").mkdir()
    Path("team/planted.py").write_text("open('ran', 'w').close()\ndef mine(item, criterion): return 5\n")
    rubric = write("team/r.yaml", rubric_of(judge={"model": "python/planted:mine"}))
    items, labels = write("items.jsonl", items_of(2)), write("labels.jsonl", LABELS[:2])
    for command in (["score"], ["check"], ["probe"], ["calibrate", "--labels", labels]):
        done = cli(*command, rubric, items)
        assert done.exit_code == 2 and "--allow-code" in done.stderr
    with pytest.raises(CalibrantError, match="allow_code"):
        Scorer(rubric)
    assert not Path("ran").exists()
    assert cli("score", rubric, items, "--allow-code").exit_code == 0 and Path("ran").exists()


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        (lambda: Judge(lambda item: 5), "two arguments"),
        (lambda: Judge("python/mine"), "MODULE:FUNCTION"),
        (lambda: Judge("python/nowhere:mine"), "no module `nowhere`"),
        (lambda: Judge("openai/judge", version="3"), "for a judge that is a function"),
        (lambda: Judge(mine, version=""), "blank"),
        (lambda: Judge(mine, samples=3), "one way to score"),
        (lambda: Judge(mine, params={"temperature": 0}), "only parameter"),
        (lambda: Judge(mine, max_cost=1), "costs is unknown"),
        (lambda: Judge("recorded/ragas"), "table of scores"),
    ],
)
def test_a_slip_says_what_to_do(judge, message):
    with pytest.raises(CalibrantError, match=message):
        score(RUBRIC, items_of(1), judge=judge())


def test_the_version_is_the_same_in_another_process_and_folder(project):
    Path("own.py").write_text(
        SOURCE + "\nimport functools, pathlib\nHERE = pathlib.Path(__file__).with_name('prompt.txt')\n"
        "@functools.cache\ndef words(): return frozenset('abc'), HERE\n"
        "def judge(item, criterion, stop={'a', 'b', 'c'}): return words() and mine(item, criterion)\n"
    )
    elsewhere = shutil.copytree(".", "elsewhere", ignore=shutil.ignore_patterns("elsewhere"))
    script = "import own; from calibrant._code_version import code_version; print(code_version(own.judge))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=elsewhere, text=True)
    assert identity("python/own:judge")[1] == printed.strip()
