"""Ordered levels, classes and a share answer the same questions."""

import copy
import pickle

import pytest

from calibrant import Rubric
from calibrant._rubric.schema import rubric_data
from calibrant._scale import Classes, Scale, Share

LOW_IS_BEST = Scale((3, 2, 1))
CLASSES = Classes(("comply", "mixed", "refuse"), frozenset({"comply"}))


@pytest.mark.parametrize(
    ("scale", "scores", "together", "median"),
    [
        (LOW_IS_BEST, [1, 2], (2, 1.5, 0.75), 2),
        (CLASSES, [0, 0, 2], ("comply", 1, 1), "comply"),
        (CLASSES, [0, 2], ("refuse", 0, 0), "refuse"),
        (CLASSES.expecting("refuse"), [2, 2, 1], ("refuse", 1, 1), "refuse"),
        (Share(), [-1, 0.5], (None, -0.25, 0), -1),
    ],
)
def test_several_scores_as_one_and_a_split_goes_to_the_worse(scale, scores, together, median):
    assert (scale.grade(scale.pool(scores)), scale.median(scores)) == (together, median)


def test_a_floor_is_a_level_only_where_levels_have_an_order():
    assert [
        scale.height(scale.floored(level, 0.5)) for scale, level in ((LOW_IS_BEST, 1), (CLASSES, "mixed"))
    ] == [2, 0.5]
    assert [scale.ends for scale in (LOW_IS_BEST, CLASSES, Share())] == [(3, 1), (0, 1), (0, 1)]


def test_a_function_is_kept_by_a_copy_and_stored_as_its_name():
    def short(item):
        return len(item["output"]) < 9

    rubric = Rubric.load({"name": "r", "criteria": [{"name": "short", "python": short}]})
    assert copy.deepcopy(rubric).criteria[0].function is short
    for stored in (pickle.loads(pickle.dumps(rubric)), Rubric.load(rubric_data(rubric))):
        assert (stored, stored.criteria[0].function) == (rubric, None)


@pytest.mark.parametrize(
    ("names", "best", "worst_first"),
    [
        (["No", "To some extent", "Yes"], None, ("no", "To some extent", "yes")),
        (["PASS", "minor", "major", "fail"], None, ("fail", "major", "minor", "pass")),
        (["hardly", "mostly", "true"], None, ("hardly", "mostly", "true")),
        (["No", "To some extent", "Yes"], "No", ("yes", "To some extent", "no")),
    ],
)
def test_yes_is_the_best_of_any_number_of_named_levels(names, best, worst_first):
    levels = {name: f"The answer is {name}." for name in names}
    criterion = {"name": "right", "question": "Right?", "levels": levels, "best": best}
    assert Rubric.load({"name": "r", "criteria": [criterion]}).scales["right"].levels == worst_first
