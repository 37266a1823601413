"""A run as a notebook uses it."""

import pickle
import shlex
from pathlib import Path

import pytest

from calibrant import CalibrantError, Run, gate, score
from tests.judging import items_of, judge_at, rubric_of
from tests.loopback import Fault

EXACT = rubric_of({"name": "right", "metric": "exact_match"})
ITEMS = [
    {"id": f"r{n:02}", "output": str(n), "reference": str(n if n % 4 else -1), "topic": "ab"[n % 2], "n": n}
    for n in range(40)
]


@pytest.fixture
def run(workdir):
    return score(EXACT, ITEMS)


def ids(run):
    return [result.id for result in run]


def test_it_is_indexed_by_position_id_and_slice(run):
    assert (run[0].id, run[-1].id, run["r07"], len(run)) == ("r00", "r39", run[7], 40)
    assert ids(run[1:6:2]) == ["r01", "r03", "r05"] and isinstance(run[:2], Run)
    assert "r07" in run and "r99" not in run
    with pytest.raises(IndexError):
        run[40]
    with pytest.raises(KeyError):
        run["r99"]
    with pytest.raises(TypeError, match="filter"):
        run[run.to_frame()["verdict"] == "fail"]


def test_it_is_filtered_by_verdict_criterion_column_or_function(run):
    assert ids(run.filter(verdict="fail")) == ids(run.filter(right=0)) == ids(run[::4])
    assert ids(run.filter(topic="b", n=[1, 2, 3])) == ["r01", "r03"]
    assert ids(run.filter(lambda result: result.item["n"] > 37, topic="a")) == ["r38"]
    nothing = run.filter(topic="c")
    assert (len(nothing), nothing.pass_rate.value, nothing.to_frame().empty) == (0, None, True)
    assert "0 pass" in repr(nothing)
    with pytest.raises(CalibrantError, match="`topic`"):
        run.filter(topik="a")
    with pytest.raises(CalibrantError, match="failed"):
        run.filter(verdict="failed")


def test_a_filter_takes_a_frames_column_and_refuses_what_nothing_could_match(workdir):
    run = score(rubric_of(), items_of(3), judge=lambda item, criterion: 2)
    assert ids(run.filter(id=run.to_frame()["id"][:2], quality=2)) == ["i0", "i1"]
    for slip in ("two", 7, lambda level: level < 3):
        with pytest.raises(CalibrantError, match="`quality`"):
            run.filter(quality=slip)


def test_a_gate_does_not_pass_on_what_a_filter_kept(run):
    passes = run.filter(verdict="pass")
    passes.save("passes.jsonl")
    for part in (passes, "passes.jsonl"):
        assert gate(part, min_pass_rate=0.8).decision == "inconclusive"
        assert gate(part, min_pass_rate=0.8, allow_partial=True)
    assert gate(run[:], min_pass_rate=0.5)


def test_it_has_a_pass_rate_and_a_frame_with_the_items_columns(run):
    assert run.pass_rate.low < run.pass_rate.value == 0.75 < run.pass_rate.high
    assert run.to_frame().groupby("item.topic")["right"].mean().to_dict() == {"a": 0.5, "b": 1}


def test_it_pickles_without_the_callers_objects(workdir):
    run = score(EXACT, ITEMS, target=lambda item: item["reference"], progress=lambda done, total: None)
    copy = pickle.loads(pickle.dumps(run))
    assert (list(copy), copy.to_dict()) == (list(run), run.to_dict())


def test_it_shows_itself_and_users_text_stays_text(workdir):
    run = score(EXACT, [{"id": '"><i>', "output": "<script>x</script>", "reference": "y"}, *ITEMS])
    table = run._repr_html_()
    assert "&lt;script&gt;" in table and "<script" not in table and "<i>" not in table
    assert table.count("<tr>") == 21
    assert repr(run["r01"]) == "<Result 'r01': pass, overall 1.00 (right 1.00)>"
    assert repr(run["r01"].criteria["right"]) == "<Judgment 1.00>"


def test_saving_replaces_no_file_of_another_kind(run):
    Path("items.jsonl").write_text('{"output": "Mine."}\n')
    with pytest.raises(CalibrantError, match="left alone"):
        run.save("items.jsonl")
    with pytest.raises(CalibrantError, match="no results"):
        run[:0].save("none.jsonl")


def test_no_step_changes_where_the_items_go(server, write):
    server.answer = lambda call: Fault(400, "prompt is too long")
    files = write("r.yaml", rubric_of()), write("items.jsonl", items_of(1))
    run = score(*files, judge=judge_at(server), out="run.jsonl", cache="own.sqlite")
    again = shlex.split(str(run.answer.next))
    assert again[:4] == ["calibrant", "score", *files] and {server.url, "own.sqlite"} <= set(again)
    assert "--api-base URL" in str(Run.load("run.jsonl").answer.next)
