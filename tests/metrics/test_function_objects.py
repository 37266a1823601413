"""A metric that is a function, in a rubric given as a dict."""

import asyncio
import functools
import pickle
import sys
import types

import pytest

from calibrant import CalibrantError, Run, Scorer, calibrate, score
from tests.metrics.binding import bind

ITEMS = [{"id": "a", "output": "Yes."}, {"id": "b", "output": "It depends on many things."}]


def rubric_with(function, **keys):
    return {"name": "own", "criteria": [{"name": "short", "python": function, **keys}]}


def short(output, most=10):
    return len(output) <= most, f"{len(output)} characters"


async def short_in_time(output):
    await asyncio.sleep(0)
    return len(output) <= 10


class Short:
    async def __call__(self, output):
        return len(output) <= 10


@pytest.mark.parametrize(
    "function",
    [short, short_in_time, Short(), lambda output: len(output) < 9, functools.partial(short, most=5)],
)
def test_it_scores_with_no_leave_to_run_code(workdir, function):
    assert [result.verdict for result in score(rubric_with(function), ITEMS)] == ["pass", "fail"]


def test_it_takes_options_and_serves_a_scorer(workdir):
    with Scorer(rubric_with(short, **{"with": {"most": 99}})) as scorer:
        judgment = scorer(ITEMS[1]).criteria["short"]
    assert (judgment.value, judgment.reason) == (1, "26 characters")


def test_async_ones_overlap_and_an_exception_is_one_rows_error(workdir):
    both_began = asyncio.Barrier(2)

    async def meet(output):
        await asyncio.wait_for(both_began.wait(), 20)
        return {"Yes.": True}[output]

    first, second = (result.criteria["short"] for result in score(rubric_with(meet), ITEMS))
    assert (first.value, second.status) == (1, "error") and "KeyError" in second.error


def test_its_run_is_saved_loaded_and_pickled(workdir):
    run = score(rubric_with(lambda output: len(output) < 9), ITEMS, out="results.jsonl")
    for copy in (Run.load("results.jsonl"), pickle.loads(pickle.dumps(run))):
        assert [result.verdict for result in copy] == ["pass", "fail"]
        with pytest.raises(CalibrantError, match="keeps only the name"):
            score(copy.rubric, ITEMS, allow_code=True)


def test_a_changed_function_makes_its_record_stale(workdir):
    items = [{"id": f"i{n}", "output": f"{n}" + "." * (n % 2 * 20)} for n in range(80)]
    labels = [{"id": f"i{n}", "short": 1 - n % 2 if n else 0} for n in range(80)]

    def rubric(most):
        return rubric_with(lambda output: len(output) < most, accept={"kappa": 0.5})

    assert calibrate(rubric(10), data=items, labels=labels).decision == "accepted"
    assert score(rubric(10), items).acceptance == "accepted"
    assert score(rubric(30), items).acceptance == "stale"


NOTEBOOK = """
import functools, re
LIMIT, BANNED, PATTERN = 10, {"sorry", "alas", "oops"}, re.compile("a+")

class Settings:
    def __init__(self): self.scale = 2
    @property
    def twice(self): return self.scale * 2

SETTINGS = Settings()

@functools.cache
def size(text): return len(text) if text else size(" ")

def make(extra):
    def check(output, slack=3):
        banned = any(word in BANNED for word in output.split())
        return size(output) < LIMIT + extra + slack + SETTINGS.twice and not banned and PATTERN.match(output)
    return check

check = make(7)
"""


def variant_of(source):
    notebook = types.ModuleType("__main__")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", notebook)
        exec(source, vars(notebook))
        return bind(notebook.check, {}, key="python").variant


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("size(output) <", "size(output) <="),
        ("= 10,", "= 11,"),
        ('"alas"', '"woe"'),
        ("a+", "b+"),
        ("scale = 2", "scale = 3"),
        ("scale * 2", "scale * 3"),
        ("len(text)", "len(text.strip())"),
        ("slack=3", "slack=4"),
        ("make(7)", "make(8)"),
    ],
)
def test_whatever_it_can_reach_is_in_its_signature(old, new):
    assert variant_of(NOTEBOOK.replace(old, new)) != variant_of(NOTEBOOK)


def test_a_notebooks_comments_and_other_cells_change_no_signature():
    assert variant_of(f"OTHER = 1  # a note\n{NOTEBOOK}") == variant_of(NOTEBOOK)
