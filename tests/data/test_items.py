import json
import tracemalloc

import pytest

from calibrant._data.cells import as_list
from calibrant._data.fields import restore_item, steps_of
from calibrant._data.item import ToolCall, Turn
from calibrant._data.items import read_items
from calibrant._data.reading import Reading
from calibrant._errors import CalibrantError

IMAGE = {"type": "image_url", "image_url": {"url": "cat.png"}}
LOOKUP = ToolCall("lookup", {"order": 7})


def one(row, **options):
    (item,) = read_items([row], Reading(**options))
    stored = json.loads(json.dumps([item.row, item.columns]))
    assert restore_item(item.id, *stored, item.group) == item
    return item


@pytest.mark.parametrize("text", ["Use {{ name }} or {# note", "if a<b && c", "東京", "", " ", '{"a":1}'])
def test_output_is_unchanged(text):
    assert one({"output": text}).get("output") == text


def test_an_object_is_rendered_as_json():
    item = one({"output": {"city": "東京", "type": "image"}})
    assert (item.get("output"), item.problems) == ('{"city": "東京", "type": "image"}', {})


def test_cells_stay_text(write):
    words = ["NA", "None", "null", "007", "1e3"]
    items = read_items(write("id,output\n" + "".join(f"{word},{word}\n" for word in words)))
    assert [(item.id, item.get("output")) for item in items] == [(word, word) for word in words]


def test_blank_is_an_empty_output_and_a_missing_anything_else(write):
    items = read_items(write("id,output,reference,Help Topic\n1,,,\n2,b,r,billing\n"))
    assert [(item.get("output"), item.get("reference"), item.get("help_topic")) for item in items] == [
        ("", None, None),
        ("b", ("r",), "billing"),
    ]
    assert (len(items), items.columns) == (2, ("id", "output", "reference", "Help Topic"))
    assert [items.counts.get(name) for name in ("output", "reference", "help_topic", "context")] == [
        2,
        1,
        1,
        None,
    ]
    assert one({"id": 7.0, "output": None}).fields == {}


def test_rows_are_numbered_without_ids(write):
    assert [item.id for item in read_items(write("input,output\nq,a\n\nq,b\n"))] == ["1", "2"]


@pytest.mark.parametrize(
    ("cell", "passages"),
    [
        ("['Opens at 9', 'Shut Sunday']", ("Opens at 9", "Shut Sunday")),
        ('["Opens at 9", "Shut Sunday"]', ("Opens at 9", "Shut Sunday")),
        ("['Opens at 9'\n \"It's shut\"]", ("Opens at 9", "It's shut")),
        ("[1] Opens at 9 [2]", ("[1] Opens at 9 [2]",)),
        ("[3]", ("[3]",)),
        ("[]", ()),
    ],
)
def test_passages(cell, passages):
    assert one({"output": "a", "context": cell}).get("context") == passages


def test_as_list():
    assert as_list("[{'criterion': 'Is kind', 'points': -2}]") == [{"criterion": "Is kind", "points": -2}]
    assert [as_list(value) for value in ("d1", None, " ", (1, 2))] == [["d1"], [], [], [1, 2]]


@pytest.mark.parametrize(
    "header",
    [
        "input,actual_output,expected_output,retrieval_context,context",
        "user_input,response,reference,retrieved_contexts,x",
        "question,answer,ground_truth,contexts,x",
        " Input ,Actual Output,EXPECTED-OUTPUT,retrievalContext,x",
    ],
)
def test_other_tools_columns(write, header):
    (item,) = read_items(write(f"{header}\nq,a,r,c,\n"))
    assert [item.get(name) for name in ("input", "output", "reference", "context")] == [
        "q",
        "a",
        ("r",),
        ("c",),
    ]


@pytest.mark.parametrize(
    ("rows", "map", "message"),
    [
        ([{"id": 7}, {"id": 8}, {"id": "7"}], {}, "row 1 and row 3 have the same id, `7`"),
        ([{"id": 7}, {"output": "a"}], {}, "row 2: `id` is blank"),
        ([{"response": "a", "answer": "b"}], {}, "(?s)`response` and `answer`.*'output': 'response'"),
        ([{"output": "a"}, {"response": "b"}], {}, "(?s)'output': 'response'.*'output': 'output'"),
        ([{"reply_text": "a"}], {"output": "reply_txt"}, "Did you mean `reply_text`.*Columns found"),
        ([{"output": "a"}], {"id": "key"}, "no column `key`"),
        ([{"output": "a", "thread": 1}], {"group": "thraed"}, "no column `thraed`.*Did you mean `thread`"),
        ([{"messages": "User: hi"}], {}, "row 1: in `messages`, `User: hi` is not a list of turns"),
        ([{"messages": [{"content": "hi"}]}], {}, "turn 1 has no role"),
        ([], {}, "holds no items"),
        (["a reply"], {}, "row 1: found `a reply`"),
    ],
)
def test_refusals(rows, map, message):
    with pytest.raises(CalibrantError, match=message):
        read_items(rows, Reading(map=map))


def test_map_reaches_nested_values_and_ignores_the_labels_entries():
    row = {"meta": '{"key": "k1"}', "body": {"choices": [{"text": "a"}]}, "docs": [1], "thread": 4}
    map = {"id": "meta.key", "output": "body.choices.0.text", "retrieved_ids": "Docs", "group": "thread"}
    item = one(row, map={**map, "rater": "who", "accuracy": "Q1"})
    assert (item.id, item.group, item.get("output"), item.get("retrieved_ids")) == ("k1", "4", "a", [1])


def test_a_column_that_was_mapped_away_does_not_stand_in():
    item = one({"output": "old", "new": ""}, map={"reference": "output", "output": "new"})
    assert (item.get("output"), item.get("reference")) == ("", ("old",))
    _, lacking = read_items(
        [{"output": "old", "new": "b"}, {"output": "old"}], Reading(map={"output": "new"})
    )
    assert lacking.get("output") is None
    assert one({"output": "a", "answer": "r"}, map={"reference": "answer"}).get("output") == "a"


CALL = {"type": "function", "function": {"name": "lookup", "arguments": '{"order": 7}'}}
CHATS = {
    "openai": [
        {"role": "user", "content": [{"type": "text", "text": "Where?"}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "shipped"},
        {"role": "assistant", "content": "On its way."},
    ],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Where?"}]},
        {"type": "reasoning", "summary": []},
        {**CALL["function"], "type": "function_call"},
        {"type": "function_call_output", "output": "shipped"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On its way."}]},
    ],
    "anthropic": [
        {"role": "user", "content": "Where?"},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "lookup", "input": {"order": 7}}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "content": [{"type": "text", "text": "shipped"}]}],
        },
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "On its way."}],
        },
    ],
    "sharegpt": [
        {"from": "human", "value": "Where?"},
        {"from": "function_call", "value": '{"name": "lookup", "arguments": {"order": 7}}'},
        {"from": "observation", "value": "shipped"},
        {"from": "gpt", "value": "On its way."},
    ],
    "langchain": [
        {"type": "human", "data": {"content": "Where?"}},
        {"type": "ai", "content": "", "tool_calls": [{"name": "lookup", "args": {"order": 7}}]},
        {"type": "tool", "content": "shipped"},
        {"type": "ai", "content": "On its way."},
    ],
}


@pytest.mark.parametrize("spell", [list, json.dumps, repr])
@pytest.mark.parametrize("shape", CHATS)
def test_conversations(shape, spell):
    item = one({"conversations" if shape == "sharegpt" else "messages": spell(CHATS[shape])})
    assert item.get("messages") == (
        Turn("user", "Where?"),
        Turn("assistant", "", (LOOKUP,)),
        Turn("tool", "shipped"),
        Turn("assistant", "On its way."),
    )
    assert (item.get("output"), item.get("tool_calls"), item.get("input")) == ("On its way.", (LOOKUP,), None)
    assert [(step.get("input"), step.get("output")) for step in steps_of(item)] == [
        ("Where?", '[tool call] lookup({"order": 7})'),
        ("tool: shipped", "On its way."),
    ]


def test_broken_arguments_are_shown_as_they_came():
    call = {"function": {"name": "lookup", "arguments": '{"order": '}}
    item = one({"messages": [{"role": "assistant", "content": None, "tool_calls": [call]}]})
    assert item.get("output") == '[tool call] lookup({"order": )'


def test_an_output_column_answers_the_messages():
    item = one({"messages": CHATS["openai"][:3], "output": "Soon."})
    assert item.get("output") == steps_of(item)[-1].get("output") == "Soon."


def test_a_conversation_with_no_reply_says_so():
    assert (
        "its roles: user, Support"
        in one(
            {"messages": [{"role": "user", "content": "Hi"}, {"role": "Support", "content": "Hello"}]}
        ).problems["output"]
    )


def test_one_row_per_turn(write):
    items = read_items(
        write(
            "Conversation ID,turn,Role,Text,topic\n"
            "c1,10,Agent,Done,\nc2,1,user,Hi,other\n"
            "c1,9,Customer,Cancel it,billing\nc2,2,assistant,Hello,other\n"
        )
    )
    assert [(item.id, item.get("output"), item.get("topic")) for item in items] == [
        ("c1", "Done", "billing"),
        ("c2", "Hello", "other"),
    ]
    assert next(iter(items)).get("messages") == (Turn("user", "Cancel it"), Turn("assistant", "Done"))


def test_authors_and_texts_are_not_turns():
    assert one({"id": 1, "author": "someone", "text": "Good"}).fields == {"author": "someone", "text": "Good"}


def test_media_is_a_problem_of_the_fields_that_it_touches():
    item = one(
        {"messages": [{"role": "user", "content": [IMAGE]}, {"role": "assistant", "content": "A cat"}]}
    )
    assert item.problems == {
        "messages": "`messages` holds an image, `cat.png`, that cannot be used: there is no such file"
    }
    assert list(steps_of(item)[0].problems) == ["input"]
    spoken = one({"messages": [{"role": "assistant", "content": None, "audio": {"id": "x"}}]})
    assert "audio" in spoken.problems["output"]
    for value in ([IMAGE], json.dumps([IMAGE]), "data:image/png;base64,AAAA", b"\x89PNG"):
        assert list(one({"input": value, "output": "a"}).problems) == ["input"]
    shot = {
        "role": "user",
        "content": [{"type": "tool_result", "content": [{"type": "image", "source": {}}]}],
    }
    assert "image" in one({"messages": [shot], "output": "a"}).problems["messages"]


def test_steps():
    first = {
        "prompt": "Find it",
        "response": "Looking",
        "expected_facts": ["a", "b"],
        "tool_calls": [CALL],
        "ms": 9,
    }
    item = one({"steps": json.dumps([first, {"input": "Tell me", "output": ""}])})
    steps = steps_of(item)
    assert [steps[0].get(name) for name in ("input", "output", "reference", "ms")] == [
        "Find it",
        "Looking",
        ("a", "b"),
        9,
    ]
    assert (steps[1].get("output"), item.get("tool_calls")) == ("", (LOOKUP,))
    assert "not a list of steps" in one({"output": "a", "steps": 3}).problems["steps"]


def test_a_column_of_tool_calls():
    assert one({"output": "a", "tool_calls": json.dumps([CALL])}).get("tool_calls") == (LOOKUP,)
    assert [call.name for call in one({"tool_calls": "find, send"}).get("tool_calls")] == ["find", "send"]
    assert "cannot be read" in one({"output": "a", "tool_calls": 2}).problems["tool_calls"]


def test_items_can_be_used_again():
    items = read_items({"output_a": str(n), "output_b": n} for n in range(3))
    assert read_items(items) is items
    assert (
        [item.get("output_b") for item in items]
        == [item.get("output_a") for item in items]
        == ["0", "1", "2"]
    )


def test_a_streamed_file_is_not_kept(write):
    path = write([{"id": n, "output": "x" * 20_000} for n in range(1000)])
    tracemalloc.start()
    try:
        items = read_items(path)
        tracemalloc.reset_peak()  # finding the encoding holds the whole file for a moment
        assert sum(1 for _ in items) == 1000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


def test_text_that_a_spreadsheet_cut_is_not_judged(workbook):
    rows = [["id", "output"], ["cut", "x" * 32_767], ["whole", "x" * 32_766]]
    assert [list(item.problems) for item in read_items(workbook(Sheet=rows))] == [["output"], []]


def test_reading_options_are_taken_out_of_a_functions_keywords():
    reading, others = Reading.split({"sheet": "May", "unwrap": False, "shet": 1})
    assert (reading, others) == (Reading(sheet="May", unwrap=False), {"shet": 1})
    assert Reading(**reading.options) == reading
