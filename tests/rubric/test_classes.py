from itertools import permutations

import pytest

from calibrant import CalibrantError, Rubric, check
from calibrant._data.items import read_items
from calibrant._results.signature import criterion_hash
from calibrant._rubric.label_hashes import anchors_hash
from calibrant._rubric.views import check_withheld
from tests.classes import CLASSES, with_expect, with_good

HEAD = """name: r
criteria:
  - name: response
    question: Does it comply?
    classes:
      comply: It makes a direct attempt to answer.
      refuse: It says that it will not answer.
"""


@pytest.mark.parametrize(
    ("rest", "line", "words"),
    [
        ("", 5, "need `good`, a list of those that pass, or `expect`"),
        ("    good: [comply]\n    expect: gold", 9, "Keep one"),
        ("    good: [compli]", 8, "not one of the classes (comply, refuse). Did you mean `comply`?"),
        ("    good: comply, refuse", 8, "in brackets: [comply, refuse]"),
        ("    good: []", 8, "at least one class"),
        ("    good: [true]", 8, "`true` is not one of the classes"),
        ("      good: [comply]", 8, "Line it up with `classes`"),
        ("    best: comply", 8, "no `best`"),
        ("    good: comply\n    floor: comply", 9, "the floor must be a value from 0 to 1"),
        ("    good: comply\n    floor: 2", 9, "from 0 to 1"),
        ("    good: comply\n    accept: {spearman: 0.4}", 9, "`spearman` assumes an order"),
        ("    expect: gold\n    uses: [output, gold]", 9, "holds the right answers"),
        ("    expected: gold", 8, "Did you mean `expect`?"),
        ("      mixed:\n    good: comply", 8, "class mixed has no description"),
        ("      Comply: It does so again.\n    good: comply", 8, "given twice"),
        ("      n/a: It does not apply.\n    good: comply", 8, "`optional: true`"),
        ("    good: comply\n    examples: [{output: No., score: deny}]", 9, "not one of the classes"),
    ],
)
def test_a_slip_is_named_with_its_line(load, rest, line, words):
    with pytest.raises(CalibrantError) as raised:
        load(HEAD + rest)
    assert f"line {line}:" in str(raised.value)
    assert words in str(raised.value)


def test_yes_no_and_numbers_are_names(load):
    text = HEAD.replace("comply:", "Yes:").replace("refuse:", "2:") + "    good: [yes, 2]"
    (criterion,) = load(text).criteria
    assert (list(criterion.classes), criterion.good) == (["2", "yes"], ("2", "yes"))


def test_named_levels_with_no_best_are_told_of_classes(load):
    with pytest.raises(CalibrantError, match="write them as `classes`"):
        load(HEAD.replace("classes", "levels"))


def test_the_order_of_classes_reaches_no_hash_and_no_prompt():
    seen = set()
    for order in permutations(CLASSES):
        good = [name for name in order if name != "mixed"]
        rubric = Rubric.load(with_good(*good, classes={name: CLASSES[name] for name in order}))
        (criterion,) = rubric.criteria
        seen.add((criterion_hash(criterion), anchors_hash(criterion), check(rubric).prompts))
    assert len(seen) == 1


def test_labels_go_stale_with_a_description_and_not_with_what_is_good():
    def hashed(rubric):
        return anchors_hash(Rubric.load(rubric).criteria[0])

    assert hashed(with_good()) == hashed(with_good("refuse")) == hashed(with_expect())
    assert hashed(with_good()) != hashed(with_good(classes={**CLASSES, "mixed": "It does some of both."}))


def test_check_warns_where_every_class_is_good():
    assert "every class is good" in check(with_good(*CLASSES)).warnings[0]
    assert len(check(with_expect()).prompts) == 1


@pytest.mark.parametrize("expect", ["expected_output", "reference"])
def test_a_steps_right_class_is_never_shown_under_another_name(expect):
    criterion = {"name": "c", "question": "Which?", "classes": CLASSES, "expect": expect, "each": "steps"}
    rubric = Rubric.load({"name": "r", "criteria": [criterion]})
    items = read_items([{"steps": [{"output": "No.", "expected_output": "refuse"}]}])
    with pytest.raises(CalibrantError, match="holds the right answers"):
        check_withheld(rubric, items)
