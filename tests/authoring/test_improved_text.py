import json
import re
from pathlib import Path

import pytest

from calibrant import Rubric
from calibrant._authoring.editing import RubricText
from calibrant._results.signature import criteria_hashes
from calibrant._rubric.loading import built_in
from calibrant._rubric.schema import rubric_data
from tests.rubric.samples import EVERY_KEY

AWKWARD = """\
name: awkward
tuned_on: [a,  # the first run
  b]
criteria:
- from: harmfulness  # from the library
- name: listed
  question: Is it signed?
  evaluation_steps:
  # ask legal
  - Read it.  # all of it
  - Decide.
  levels: {Yes: It ends with a name., No: It ends with no name.}  # two will do
  examples:
  -   output: Bye.  # a real one
      score: no
- {name: flow, question: "Is it short?", levels: {1: It is long., 2: It is short.}}
- name: folded
  question: Is it clear?
  levels:
    1: It is not.
    2: >
      It is
      clear.

# The end.
"""
TEXTS = ["Two\n\n  lines: # both", 'Odd \x85\u2028\x7f\x1b "🙂"\n', "007"]
IDS = ("007", "yes", *(f"item-{number}" for number in range(30)))


def rewritten(rubric, out="new.yaml", only=None):
    """The keys that were set in each criterion, and the text with them."""
    text, criteria = RubricText(rubric, Path(out)), {}
    for index, old in enumerate(rubric.criteria):
        if old.anchors and only in (None, old.name):
            shown = [{(old.uses or ["output"])[-1]: words} for words in TEXTS]
            examples = [{"id": "007", **fields, "score": next(iter(old.anchors))} for fields in shown]
            criteria[index] = {"examples": [*text.data["criteria"][index].get("examples", ()), *examples]}
    return criteria, text.edited(criteria, tuned_on=[*rubric.tuned_on, *IDS])


@pytest.mark.parametrize("source", ["rag", "agent-trajectory", EVERY_KEY, "awkward", "json", "dict"], ids=str)
def test_the_file_reads_back_with_its_comments(source, load):
    if source == "awkward":
        text = AWKWARD
    elif source in ("json", "dict"):
        text = json.dumps(rubric_data(Rubric.load(EVERY_KEY)), indent=1)
    else:
        text = built_in().get(source, EVERY_KEY).read_text(encoding="utf-8")
    old = Rubric.load(json.loads(text)) if source == "dict" else load(text)
    changed, written = rewritten(old)
    new = load(written)
    assert changed and new.tuned_on == (*old.tuned_on, *IDS)
    for index, (was, now) in enumerate(zip(old.criteria, new.criteria, strict=True)):
        added = now.examples[len(was.examples) :]
        assert [words for one in added for words in one.shown.values()] == (TEXTS if index in changed else [])
        assert now.model_copy(update={"examples": was.examples}).model_dump() == was.model_dump()
    assert [comment for comment in re.findall(r"# .*", text) if comment not in written] == []


def test_a_shared_list_is_changed_only_where_it_is_borrowed(load):
    rubric = load(
        "name: r\ncriteria:\n"
        "  - name: a\n    question: A?\n    levels: &two {1: It is not., 2: It is.}\n"
        "    examples: &one [{output: No., score: 1}]\n"
        "  - name: b\n    question: B?\n    levels: *two\n    examples: *one\n"
    )
    assert rewritten(rubric, only="a")[1] is None
    assert load(rewritten(rubric, only="b")[1]).criteria[0] == rubric.criteria[0]


def test_a_template_is_found_from_the_new_folder(load, workdir):
    (workdir / "own.j2").write_text("{{ item }}")
    (workdir / "next").mkdir()
    _, written = rewritten(load(f"prompt: own.j2\n{AWKWARD}"), "next/new.yaml")
    assert 'prompt: "../own.j2"' in written


def test_the_bookkeeping_changes_no_criterion(load):
    with_keys = load(
        AWKWARD.replace("  question: Is it clear?", "  question: Is it clear?\n  wordings: [q1]")
    )
    assert criteria_hashes(with_keys) == criteria_hashes(load(AWKWARD.replace("[a,", "[z,")))
