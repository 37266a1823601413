import json

import pytest

from calibrant import CalibrantError, Rubric, draft
from tests.judging import in_turn, judge_at

SKETCH = """\
# Owned by the billing team.
name: sketch
criteria:
  - name: accuracy   # the one that matters
    question: >
      Is it right?

    floor: 2

  # Tone comes second.
  - name: tone
    question: Is it polite?  # ask legal
    levels:
      1: It insults the customer by name.  # from a real ticket
      2:   # to do
      3:

  # Then the rest.
  - name: refund
    question: Does it promise a refund?
    best: no
    levels: [Yes, No]  # nothing between
  - name: listed
    levels:
      - low
      - high
    # higher is better
    best: high
    evaluation_steps:
    question: How clear is it?
  - {name: brief, question: "Is it short?", levels: {1: null, 2: It has under fifty words.}}
  - name: done
    question: Is it signed?
    levels: {yes: It ends with a name., no: It ends with no name.}
    evaluation_steps: [Read the last line.]
  - name: own
    python: checks:own
  - from: clarity
"""


def write_all(call):
    wanted = call.schema["properties"]
    levels = wanted.get("anchors", {}).get("properties", ())
    anchors = {level: f'It shows "{level}": #{level} of the signs.' for level in levels}
    return {"anchors": anchors, "evaluation_steps": ["Read: all of it.", "Choose a level."]}


def drafted(server, workdir, text):
    (workdir / "sketch.yaml").write_text(text)
    return draft("sketch.yaml", "full.yaml", judge=judge_at(server))


def test_gaps_are_filled_and_all_that_was_written_is_kept(server, workdir):
    server.answer = write_all
    out = drafted(server, workdir, SKETCH)
    accuracy, tone, refund, listed, brief, done, *_ = Rubric.load(out).criteria
    assert list(accuracy.levels) == [1, 2, 3, 4, 5] and accuracy.floor == 2
    assert tone.levels[1] == "It insults the customer by name." and "#3 of" in tone.levels[3]
    assert (refund.scale.best, listed.scale.levels) == ("no", ("low", "high"))
    assert brief.evaluation_steps == ("Read: all of it.", "Choose a level.")
    assert done.evaluation_steps == ("Read the last line.",) and len(server.calls) == 5
    text = out.read_text()
    assert all(line[line.index("#") :] in text for line in SKETCH.splitlines() if "#" in line)
    assert '"Choose a level."\n\n  # Then the rest.' in text


def test_the_judge_is_told_the_direction_and_the_written_anchors(server, workdir):
    server.answer = write_all
    drafted(server, workdir, SKETCH)
    prompts = "\n".join(call.prompt for call in server.calls)
    assert "worst to best: yes, no" in prompts and "anchor: It insults the customer by name." in prompts


def test_a_shared_scale_is_drafted_for_each_and_a_template_is_found_from_the_new_folder(server, workdir):
    server.answer = write_all
    (workdir / "own.j2").write_text("{{ item }}")
    (workdir / "r.yaml").write_text(
        "name: a\nprompt: own.j2\ncriteria:\n- {name: a, question: A?, levels: &s {1: null, 2: It is.}}\n"
        "- {name: b, question: B?, levels: *s}\n"
    )
    rubric = Rubric.load(draft("r.yaml", "next/full.yaml", judge=judge_at(server)))
    assert rubric.prompt == "{{ item }}" and all("#1 of" in one.levels[1] for one in rubric.criteria)


def test_a_file_that_appears_while_the_judge_writes_is_left_alone(server, workdir):
    server.answer = lambda call: (workdir / "full.yaml").write_text("mine") and write_all(call)
    with pytest.raises(CalibrantError, match="left alone"):
        drafted(server, workdir, "name: a\ncriteria:\n  - name: a\n    question: Right?")
    assert (workdir / "full.yaml").read_text() == "mine"


def test_a_rubric_written_as_json(server, workdir):
    server.answer = write_all
    out = drafted(
        server, workdir, json.dumps({"name": "j", "criteria": [{"name": "a", "question": "Right?"}]})
    )
    assert len(Rubric.load(out).criteria[0].levels) == 5


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (SKETCH.replace("floor: 2", "wieght: 2"), "line 8.*weight"),
        ("name: a\ncriteria:\n  - from: clarity\n", "lacks no anchor"),
        (
            "name: a\ncriteria:\n- {name: a, question: A?, levels: &s {1: null, 2: It is.}}\n"
            "- {name: b, metric: length, with: *s}\n",
            "no aliases",
        ),
    ],
    ids=["mistake", "complete", "alias"],
)
def test_what_cannot_be_drafted_costs_no_call(server, workdir, text, said):
    with pytest.raises(CalibrantError, match=said):
        drafted(server, workdir, text)
    assert not server.calls


def test_a_failed_draft_writes_nothing_and_an_edited_one_is_not_overwritten(server, workdir, cli):
    server.answer = in_turn({"anchors": dict.fromkeys("12345", "The same."), "evaluation_steps": ["Read."]})
    with pytest.raises(CalibrantError, match="two levels have the same anchor"):
        drafted(server, workdir, "name: a\ncriteria:\n  - name: a\n    question: Right?")
    assert not (workdir / "full.yaml").exists()
    server.answer = write_all
    command = (
        "draft",
        "sketch.yaml",
        "--out",
        "full.yaml",
        "--judge",
        "openai/judge",
        "--api-base",
        server.url,
    )
    assert [cli(*command).exit_code for _ in range(2)] == [0, 2]
