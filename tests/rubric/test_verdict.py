import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrant import Rubric
from calibrant._rubric.verdict import Mark, decide

RANK = {"fail": 0, "undetermined": 1, "pass": 2}
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def rubric_of(*criteria, threshold=0.7):
    levels = {1: "One thing.", 2: "Two things.", 3: "Three things."}
    named = [
        {"name": f"c{n}", "question": "How many?", "levels": levels, **own} for n, own in enumerate(criteria)
    ]
    return Rubric.load({"name": "sample", "criteria": named, "pass": {"threshold": threshold}})


def outcome(rubric, given):
    """Each entry is a level, or a status."""
    marks = {
        c.name: Mark(one) if isinstance(one, str) else Mark("ok", c.scale.value(one), one)
        for c, one in zip(rubric.criteria, given, strict=True)
    }
    return decide(rubric, marks)


@pytest.mark.parametrize(
    ("criteria", "given", "verdict", "overall"),
    [
        ([{"weight": 3}, {}], [3, 1], "pass", 0.75),
        ([{"weight": 3}, {"floor": 2}], [3, 1], "fail", 0.75),
        ([{"best": 1}, {"weight": 0}], [1, 1], "pass", 1),
        ([{"weight": 0.1}, {"weight": 0.6}, {"weight": 0.3}], [3, 3, 1], "pass", 0.7),
        ([{"weight": 3}, {}], [3, "error"], "pass", None),
        ([{"weight": 3}, {}], [1, "error"], "fail", None),
        ([{}, {}], [3, "error"], "undetermined", None),
        ([{"weight": 3}, {"floor": 2}], [3, "error"], "undetermined", None),
        ([{}, {"optional": True}], [3, "not_applicable"], "pass", 1),
        ([{}, {"optional": True, "on_na": "fail"}], [3, "not_applicable"], "fail", 0.5),
        ([{"when": "context", "floor": 3}], ["skipped"], "undetermined", None),
    ],
)
def test_verdicts(criteria, given, verdict, overall):
    decided = outcome(rubric_of(*criteria), given)
    assert (decided.verdict, decided.overall) == (verdict, overall and pytest.approx(overall))


@st.composite
def cases(draw):
    """A rubric, an outcome for each criterion, and one criterion's place."""
    keys = {
        "weight": st.sampled_from([0, 0.1, 1, 2.5]),
        "floor": st.sampled_from([None, 1, 2, 3]),
        "best": st.sampled_from([1, 3]),
        "optional": st.just(True),
        "on_na": st.sampled_from(["skip", "fail"]),
    }
    criteria = [{"weight": 1}, *draw(st.lists(st.fixed_dictionaries(keys), max_size=4))]
    rubric = rubric_of(*criteria, threshold=draw(st.sampled_from([0.25, 0.5, 0.7, 1])))
    given = [draw(st.sampled_from([1, 2, 3, "error", "not_applicable", "skipped"])) for _ in criteria]
    return rubric, given, draw(st.integers(0, len(criteria) - 1))


def at_each_level(rubric, given, place):
    levels = rubric.criteria[place].scale.levels
    return [outcome(rubric, [*given[:place], level, *given[place + 1 :]]).verdict for level in levels]


@seeded
@given(cases())
def test_a_better_level_never_lowers_a_verdict(case):
    ranks = [RANK[verdict] for verdict in at_each_level(*case)]
    assert ranks == sorted(ranks)


@seeded
@given(cases())
def test_an_error_gives_only_a_verdict_that_every_level_would(case):
    rubric, given, place = case
    verdict = outcome(rubric, [*given[:place], "error", *given[place + 1 :]]).verdict
    assert verdict == "undetermined" or set(at_each_level(*case)) == {verdict}
