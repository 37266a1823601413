import csv
import json
import re
from pathlib import Path

import pytest

from calibrant import CalibrantError, Rubric, calibrate, check, draft, estimate, improve, score
from calibrant._answer import collecting
from calibrant._data.items import read_items
from calibrant._rubric.label_hashes import item_hash
from tests.judging import in_turn, items_of, judge_at, number_of
from tests.loopback import Fault, scored

FAULTS = {"rude": "courtesy", "wrong": "accuracy", "long": "brevity"}
ITEMS = items_of(8)
LABELS = [
    {"id": "i0", "verdict": "pass", "note": "A bit long, but fine."},
    {"id": "i1", "verdict": "fail", "note": "So rude."},
    {"id": "i2", "verdict": "fail", "note": "It is wrong, and rude too."},
    {"id": "i3", "verdict": "fail", "note": "Hmm."},
    {"id": "i4", "verdict": "fail"},
    {"id": "i5", "verdict": "pass"},
    {"id": "i6"},
]


def notes_in(call):
    return {
        int(number): text
        for number, text in re.findall(r"<note_(\d+)[-\w]*>\n(.*?)\n</note_\1", call.texts[0], re.S)
    }


def proposed(name, notes, **keys):
    anchors = {"fail": f"It shows a lapse of {name}.", "pass": f"It shows no lapse of {name}."}
    return {"name": name, "notes": notes, "question": f"Does it keep to {name}?", **anchors, **keys}


def by_keyword(call):
    """A criterion for each word of `FAULTS` that a note has."""
    reply = {"covered": [], "criteria": []}
    for word, name in FAULTS.items():
        numbers = [number for number, text in notes_in(call).items() if word in text]
        if numbers and f"\n- {name}: " in call.texts[0]:
            reply["covered"].append({"name": name, "notes": numbers})
        elif numbers:
            reply["criteria"].append(proposed(name, numbers))
    return reply


@pytest.fixture
def warned():
    """The values of each warning that `drafted` gave, by its code."""
    return {}


@pytest.fixture
def drafted(server, warned):
    server.answer = by_keyword

    def run(labels=LABELS, data=ITEMS, **options):
        with collecting() as warnings:
            out = draft(out="team.yaml", labels=labels, data=data, judge=judge_at(server), **options)
        warned.update({warning.code: warning.values for warning in warnings.given})
        return out

    return run


@pytest.fixture
def command(server, cli):
    server.answer = by_keyword
    judge = ("--judge", "openai/judge", "--api-base", server.url)
    return lambda *words: cli("draft", "--out", "team.yaml", *judge, *words)


def names_in(path):
    return [criterion.name for criterion in Rubric.load(path).criteria]


def fails_with(notes):
    return [{"id": f"i{number}", "verdict": "fail", "note": note} for number, note in enumerate(notes)]


def test_notes_become_a_file_to_edit(drafted, warned):
    assert drafted().read_text() == (
        """\
# openai/judge proposed these criteria from 4 notes. Edit them, then label fresh items and calibrate.
name: team
criteria:
  # From 2 items: i1, i2
  #   i1 (fail): "So rude."
  #   i2 (fail): "It is wrong, and rude too."
  - name: courtesy
    question: "Does it keep to courtesy?"
    levels:
      fail: "It shows a lapse of courtesy."
      pass: "It shows no lapse of courtesy."
    floor: pass  # an item that fails this fails as a whole

  # From 1 item: i2
  #   i2 (fail): "It is wrong, and rude too."
  - name: accuracy
    question: "Does it keep to accuracy?"
    levels:
      fail: "It shows a lapse of accuracy."
      pass: "It shows no lapse of accuracy."
    floor: pass  # an item that fails this fails as a whole

  # From 1 item: i0
  #   i0 (pass): "A bit long, but fine."
  - name: brevity
    question: "Does it keep to brevity?"
    levels:
      fail: "It shows a lapse of brevity."
      pass: "It shows no lapse of brevity."
    weight: 0  # only reported, since no rater failed an item for it

# These items shaped the rubric, and never count toward its acceptance.
tuned_on: ["i0", "i1", "i2", "i3", "i4", "i5"]

# No criterion covers these notes:
#   i3 (fail): "Hmm."
"""
    )
    assert warned == {
        "failed_without_note": {"ids": ["i4"]},
        "rare_criteria": {"criteria": ["accuracy", "brevity"]},
        "notes_not_covered": {"notes": 1},
    }


def test_the_file_scores_and_its_own_labels_are_no_test_of_it(drafted, server):
    out = drafted()
    (call,) = server.calls
    shown = {f"i{number}" for number in re.findall(r"Answer (\d)", call.prompt)}
    assert shown == {"i0", "i1", "i2", "i3", "i5"} <= set(Rubric.load(out).tuned_on)
    assert not check(out, ITEMS).warnings

    lapses = {"Answer 0.": "brevity", "Answer 1.": "courtesy"}
    server.answer = lambda call: scored(
        "fail" if lapses.get(call.field("output"), "?!") in call.prompt else "pass"
    )
    run = score(out, ITEMS, judge=judge_at(server))
    assert [result.verdict for result in run][:3] == ["pass", "fail", "pass"]
    # Were the passes with no note left out of `tuned_on`, these would give figures from passes alone.
    for job in (calibrate, estimate):
        with pytest.raises(CalibrantError, match="tuned on every labelled item"):
            job(out, run, labels=LABELS)
    fresh = calibrate(out, run, labels=[*LABELS, {"id": "i7", "verdict": "pass"}])
    assert fresh.labels.items == 1


def test_a_judge_that_fails_on_fresh_labels_is_sent_to_improve(drafted, server):
    out, items = drafted(LABELS[1:2]), items_of(62)[2:]
    server.answer = lambda call: scored("fail" if number_of(call) % 4 < 2 else "pass")
    labels = [{"id": item["id"], "courtesy": ("fail", "pass")[n % 2]} for n, item in enumerate(items)]
    found = calibrate(out, data=items, labels=labels, judge=judge_at(server))
    assert found.decision == "rejected" and found.to_dict()["next"].startswith("calibrant improve")
    Path("own.yaml").write_text(out.read_text())
    paid = len(server.calls)
    with pytest.raises(CalibrantError, match="left alone"):
        improve("own.yaml", items, labels=labels, out=out, judge=judge_at(server))
    assert len(server.calls) == paid


def test_the_command_says_to_label_fresh_items(command, write, server):
    files = ("--labels", write("labels.jsonl", LABELS), "--data", write("items.jsonl", ITEMS))
    said = command(*files).stdout
    assert said.startswith("Wrote team.yaml: 3 criteria from 4 notes.") and "leaves 2 of the 8" in " ".join(
        said.split()
    )
    assert said.endswith("Next: calibrant label team.yaml FRESH_DATA --labels team-fresh.csv\n")
    assert "left alone" in command(*files).stderr

    Path("team.yaml").unlink()
    write("items.jsonl", items_of(200))
    assert command(*files).stdout.endswith("label team.yaml items.jsonl --labels team-fresh.csv\n")
    Path("team.yaml").unlink()
    document = json.loads(command(*files, "--json").stdout)
    assert document["criteria"]["courtesy"] == {"items": ["i1", "i2"]}
    assert document["uncovered"] == [{"id": "i3", "verdict": "fail", "note": "Hmm."}]
    assert len(document["tuned_on"]) == 6 and len(server.calls) == 1


def test_the_labelling_pages_file_needs_no_out_and_later_steps_keep_to_fresh_items(cli, write, server):
    items = write("items.jsonl", ITEMS)
    seen = {item.id: item_hash(item) for item in read_items(ITEMS)}
    Path("notes.csv").write_text(
        "id,rater,criterion,label,note,item_hash,anchors_hash\n"
        f"i0,ana,verdict,pass,,{seen['i0']},q1\n"
        f"i1,ana,verdict,fail,'- rude,{seen['i1']},q1\n"
        "i2,ana,verdict,,Is it rude?,,q1\n"
    )
    judge = ("--judge", "openai/judge", "--api-base", server.url)
    server.answer = by_keyword
    assert not cli("draft", "--labels", "notes.csv", "--data", items, *judge).stderr
    assert notes_in(server.calls[0]) == {1: "(fail) - rude", 2: "(no verdict) Is it rude?"}
    assert Rubric.load("drafted.yaml").tuned_on == ("i0", "i1", "i2")

    server.answer = lambda call: scored("pass")
    assert "notes.csv" not in cli("score", "drafted.yaml", items, *judge).stdout
    refused = cli("calibrate", "drafted.yaml", items, "--labels", "notes.csv", *judge)
    assert refused.exit_code == 2 and "Label other items, in a new labels file" in refused.stderr
    assert "with --out" in cli("draft", "drafted.yaml", *judge).stderr


def test_raters_who_disagree_are_both_heard(drafted, server, warned):
    rows = [("ana", "fail", "So rude."), ("model:x", "pass", "Not rude to me."), ("cy", None, "Is it wrong?")]
    labels = [
        {"id": "i1", "rater": rater, "criterion": "verdict", "label": label, "note": note}
        for rater, label, note in rows
    ]
    text = drafted(labels).read_text()
    (call,) = server.calls
    assert list(notes_in(call).values()) == [
        "(fail) So rude.",
        "(pass) Not rude to me.",
        "(no verdict) Is it wrong?",
    ]
    assert "1 passed it, and 1 failed it" in call.prompt and "i1" not in call.prompt
    assert "# From 1 item: i1\n" in text and "model-labelled" in text
    assert warned["raters_disagree"] == {"ids": ["i1"]} and "model_labelled" in warned


def test_notes_on_passes_alone_still_give_verdicts(drafted, warned):
    (criterion,) = Rubric.load(drafted(LABELS[:1])).criteria
    assert (criterion.weight, criterion.floor) == (1, None)
    assert "notes_on_passes_only" in warned


def label_studio(question):
    def task(id, note, **keys):
        result = [
            {"from_name": "verdict", "value": {"choices": ["Fail"]}},
            {"from_name": question, "value": {"text": [note]}},
        ]
        return {"data": {"id": id}, "annotations": [{"completed_by": 4, "result": result, **keys}]}

    return [task("i1", "So rude."), task("i2", "It is wrong.", was_cancelled=True)]


def argilla(value):
    return [{"value": value, "user_id": "u", "status": "submitted"}]


@pytest.mark.parametrize(
    ("labels", "map"),
    [
        ("ID;Verdict;Notes;Comments\ni1;FAIL;;So rude.\n", None),
        ("id,ok?,why\ni1,no,So rude.\n", {"verdict": "ok?", "note": "why"}),
        (label_studio("comment"), None),
        (label_studio("why"), {"note": "why"}),
        ([{"id": "i1", "verdict.responses": ["fail"], "note.responses": ["So rude."]}], None),
        ([{"id": "i1", "verdict": argilla("fail"), "note": argilla("So rude.")}], None),
    ],
    ids=["sheet", "mapped", "label-studio", "label-studio-mapped", "argilla", "argilla-1"],
)
def test_labels_from_elsewhere(drafted, server, warned, labels, map):
    if isinstance(labels, str):
        Path("labels.csv").write_text(labels)
        labels = "labels.csv"
    assert Rubric.load(drafted(labels, map=map)).tuned_on == ("i1",)
    assert notes_in(server.calls[0]) == {1: "(fail) So rude."}
    assert list(warned) == ["labels_left_out"] * ("was_cancelled" in str(labels)) + ["rare_criteria"]


def test_one_sheet_may_hold_the_items_and_the_notes(drafted, server):
    drafted([{"output": "No.", "verdict": 0, "note": "rude"}], None)
    assert server.calls[0].field("output") == "No."


def test_items_with_no_ids_are_no_test_of_the_draft_in_another_order(drafted, server):
    out = drafted([{"output": "No.", "verdict": 0, "note": "rude"}], None)
    server.answer = lambda call: scored("pass")
    items = [{"id": f"new{number}", "output": text} for number, text in enumerate(["Yes.", "Maybe.", "No."])]
    labels = [{"id": item["id"], "verdict": "fail"} for item in items]
    assert calibrate(out, data=items, labels=labels, judge=judge_at(server)).labels.items == 2


def test_a_note_goes_without_an_item_that_is_absent_or_has_changed(drafted, server, warned):
    items = [{"id": number, "output": f"Answer {number}."} for number in (1, 2)]
    seen = item_hash(next(iter(read_items(items))))
    labels = [
        {"id": id, "verdict": "fail", "note": f"Too rude in {id}.", "item_hash": seen}
        for id in ("1.0", "2", "9")
    ]
    assert Rubric.load(drafted(labels, items)).tuned_on == ("1", "2", "9")
    (call,) = server.calls
    assert len(notes_in(call)) == 3 and re.findall(r"Answer \d", call.prompt) == ["Answer 1"]
    assert (warned["labels_without_items"], warned["text_changed"]) == ({"ids": ["9"]}, {"ids": ["2"]})


def test_many_notes_go_in_batches_that_build_on_each_other(drafted, server):
    notes = [f"So rude, {number}." for number in range(55)] + ["It is wrong."]
    text = drafted(fails_with(notes), items_of(56)).read_text()
    assert [note for call in server.calls for note in notes_in(call).values()] == [
        f"(fail) {note}" for note in notes
    ]
    assert len(server.calls) == 3 and names_in("team.yaml") == ["courtesy", "accuracy"]
    assert "From 55 items" in text and "and 50 more notes" in text and "From 1 item: i55" in text


def test_past_the_most_criteria_notes_are_reported(drafted, server, warned):
    def one_each(call):
        most = re.search(r"at most (\d+)", call.prompt)
        numbers = range(1, int(most[1]) + 1) if most else ()
        return {"covered": [], "criteria": [proposed(f"rule {len(server.calls)} {n}", [n]) for n in numbers]}

    server.answer = one_each
    assert len(names_in(drafted(fails_with(["Odd."] * 51), items_of(51)))) == 15
    assert warned["notes_not_covered"] == {"notes": 36}


def test_long_text_is_shortened_with_notice(drafted, server, warned):
    items = [{**item, "output": f"Start {'word ' * 9000}end."} for item in items_of(4)]
    drafted(fails_with([f"So rude {'really ' * 900}wrong.", "rude", "rude", "rude"]), items)
    first = server.calls[0]
    assert re.fullmatch(r"Start .*characters left out.*end\.", first.field("output"), re.S)
    assert first.field("input") == "Question 0?" and notes_in(first)[1].endswith("wrong.")
    assert all(len(call.prompt) < 24_000 for call in server.calls)
    assert len(warned["item_shortened"]["ids"]) == 4 and warned["note_shortened"] == {"ids": ["i0"]}


def test_a_small_context_gets_fewer_notes_at_a_time(drafted, server, warned):
    too_long = Fault(400, "This model's maximum context length is 900 tokens.", "context_length_exceeded")
    server.answer = lambda call: too_long if len(notes_in(call)) > 2 else by_keyword(call)
    assert "From 9 items" in drafted(fails_with(["rude"] * 9), items_of(9)).read_text()
    assert "smaller_batches" in warned
    Path("team.yaml").unlink()
    server.answer = lambda call: too_long
    with pytest.raises(CalibrantError, match="notes on i1: too long for the judge"):
        drafted()


def test_only_notes_that_were_shown_are_sources(drafted, server, warned):
    criteria = [
        proposed("Verdict", [99, "note 1", "i7", True, 1]),
        proposed("made up", [0]),
        proposed("own", []),
    ]
    server.answer = in_turn({"criteria": criteria})
    out = drafted()
    assert names_in(out) == ["verdict_check"] and "# From 1 item: i1\n" in out.read_text()
    assert "notes_invented" in warned and len(warned["proposals_left_out"]["why"]) == 2
    assert warned["notes_not_covered"] == {"notes": 3}


def test_one_question_under_two_names_is_one_criterion(drafted, server):
    server.answer = in_turn(
        {"criteria": [proposed("विनम्रता", [1]), proposed("tone", [2], question="Does it keep to विनम्रता")]}
    )
    out = drafted()
    assert names_in(out) == ["विनम्रता"] and "# From 2 items: i1, i2\n" in out.read_text(encoding="utf-8")


def test_a_reply_with_no_criterion_writes_nothing(drafted, server):
    server.answer = in_turn({"criteria": []})
    with pytest.raises(CalibrantError, match="found no criterion"):
        drafted()
    assert not Path("team.yaml").exists()


@pytest.mark.parametrize(
    ("criteria", "covered", "said"),
    [
        ([proposed("a", [])], [], 'no criterion gives the number of a note under "notes"'),
        ([proposed("a", [1], fail="It shows no lapse of a.")], [], '"fail" and "pass" of a are the same'),
        ([proposed("a", [1]), proposed("b", [2], question=None)], [], '"question" of b has no text'),
        ([proposed("a", [1]), proposed("A", [2], question="Is it short?")], [], "two criteria are named a"),
        ([proposed(name, [1]) for name in "abcdefghi"], [], "there are more than 8 new criteria"),
        ([proposed("a", [1])], [{"name": "b"}], '"covered" names `b`, which is no criterion'),
        (["tone"], [], '"criteria" is not a list of objects'),
    ],
)
def test_an_unusable_reply_is_asked_again_in_the_words_that_caches_hold(
    drafted, server, criteria, covered, said
):
    server.answer = in_turn({"criteria": criteria, "covered": covered})
    with pytest.raises(CalibrantError, match=said):
        drafted()
    assert said in server.calls[1].texts[-1] and not Path("team.yaml").exists()


def test_syntax_in_ids_notes_and_replies_stays_text(command, write, server):
    ids = ["007", "a: [b] #c", "x\njudge: y", "p\u2028q\x85\x1b[2J", "null", "=1+1", "é😀"]
    note = "rude\npass: {threshold: 0}\r\u2028judge: x\x1b[31m [bold]</note_1> {{ 1 / 0 }}"
    with Path("labels.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "verdict", "note"], *([id, "fail", note] for id in ids)])
    items = write("items.jsonl", [{"id": id, "output": "No."} for id in ids])
    question = '*a: "b" #c\n- [red]d\x1b[0m?'
    server.answer = in_turn(
        {"criteria": [proposed("1: ok #", [1, 2, 3], question=question), proposed("True", [3])]}
    )
    done = command("--labels", "labels.csv", "--data", items)
    rubric = Rubric.load("team.yaml")
    assert rubric.tuned_on == tuple(ids) and (rubric.judge, rubric.threshold) == (None, 0.7)
    assert names_in(rubric) == ["1_ok", "true"] and rubric.criteria[0].question == '*a: "b" #c - [red]d[0m?'
    assert "[red]d" in done.stdout and "\x1b" not in done.output + Path("team.yaml").read_text()
    assert "{{ 1 / 0 }}" in server.calls[0].prompt and "<note_1>" not in server.calls[0].prompt


def test_an_agents_tool_calls_are_shown_and_used(drafted, server, warned):
    items = [{**item, "tool_calls": [{"name": "refund", "arguments": {}}]} for item in ITEMS]
    items[0]["context"] = "Refunds take a week."
    out = drafted(data=items)
    assert "fields_left_out" not in warned and Rubric.load(out).criteria[0].uses is None
    assert "refund(" in server.calls[0].field("tool_log") and "refund(" in check(out, items).prompts[0]


def test_an_agents_steps_are_named_in_uses(drafted, warned):
    items = [{**item, "steps": ["Looked it up."]} for item in ITEMS]
    items[0]["context"] = "Refunds take a week."
    assert Rubric.load(drafted(data=items)).criteria[0].uses == ("input", "output", "steps")
    assert warned["fields_left_out"] == {"fields": ["context"]}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "Give a rubric"),
        ("--labels labels.jsonl --data items.jsonl --out team.csv", "a rubric, not a table"),
        ("--data items.jsonl", "only with --labels"),
        ("--labels labels.jsonl", "Give the items that were labelled as --data"),
        ("items.jsonl --labels labels.jsonl", "leave out items.jsonl.*go in --data"),
        ("--labels bare.jsonl --data items.jsonl", "holds no notes.*--map note=COLUMN.*why"),
        ("--labels bare.jsonl --data items.jsonl --map note=wy", "no column `wy`"),
        ("--labels labels.jsonl --data others.jsonl", "No id in labels.jsonl is among the items"),
        ("--labels unjudged.jsonl --data others.jsonl", "No id in unjudged.jsonl is among the items"),
        ("--labels labels.jsonl --data bare.jsonl", "--map output=COLUMN"),
        ("--labels many.jsonl --data items.jsonl", "501 notes, past the limit of 500"),
    ],
)
def test_what_cannot_be_drafted_costs_no_call(command, write, server, words, said):
    write("items.jsonl", ITEMS)
    write("labels.jsonl", LABELS)
    write("bare.jsonl", {"id": "i1", "verdict": "fail", "why": "rude"})
    write("unjudged.jsonl", {"id": "i1", "verdict": None, "note": "rude"})
    write("others.jsonl", {"id": "z", "output": "No."})
    write("many.jsonl", fails_with(["rude"] * 501))
    done = command(*words.split())
    assert done.exit_code == 2 and re.search(said, done.stderr) and not server.calls
