import json

import pytest

from calibrant import score
from calibrant._data.decoding import read_text
from calibrant._data.fields import restore_item, steps_of
from calibrant._data.item import ToolCall
from calibrant._errors import CalibrantError
from calibrant._results.summary import summarise
from tests.data.exports import ASKED, CALLED, REPLY, SAID, completion, serialised

RESPONSE = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Maybe ten."}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
]
WRAPPED = [
    SAID,
    [SAID],
    [{"role": "assistant", "parts": [{"type": "text", "content": REPLY}]}],
    completion(),
    completion({"role": "assistant", "content": f"<think>Ten?</think>{REPLY}"}),
    {"object": "text_completion", "choices": [{"text": REPLY}]},
    RESPONSE,
    {"object": "response", "output": RESPONSE},
    {"type": "message", "role": "assistant", "content": [{"type": "text", "text": REPLY}]},
    {"candidates": [{"content": {"role": "model", "parts": [{"text": REPLY}]}}]},
    {"output": {"message": {"role": "assistant", "content": [{"text": REPLY}]}}},
    {"model": "m", "message": SAID, "done": True},
    serialised("AIMessage", REPLY),
    {"type": "ai", "data": {"content": REPLY}},
    {"messages": [{"type": "human", "content": "When?"}, {"type": "ai", "content": REPLY}]},
    f"content='{REPLY}' additional_kwargs={{}} response_metadata={{}}",
    f"\n<think>Ten?</think>\n\n{REPLY}",
    f"Ten? No.\n</think>\n\n{REPLY}",
]


@pytest.mark.parametrize("output", WRAPPED)
def test_the_reply_is_taken_out_and_the_run_says_so(read, warned, output):
    spellings = [output] if isinstance(output, str) else [output, json.dumps(output), repr(output)]
    rows = [{"response": spelling} for spelling in spellings]
    assert {item.get("output") for item in read(rows)} == {REPLY}
    assert set(warned()) == {"unwrapped"}
    assert read(rows, unwrap=False)[0] == restore_item("1", rows[0], {"output": "response"}, None)


@pytest.mark.parametrize(
    "output",
    [
        {"answer": "9", "content": "x"},
        {"role": "admin", "content": "x"},
        {"role": "assistant", "salary": 1},
        {"choices": [{"text": "a"}, {"text": "b"}]},
        {"candidates": [{"name": "a"}]},
        {"status_code": 404, "body": "Not found"},
        {"error": {"message": "x"}},
        [ASKED, SAID],
        [{"type": "text", "text": "x"}],
        '"Just do it"',
        "Write <think>x</think> first.",
    ],
)
def test_an_answer_stays_as_it_is(read, caplog, output):
    row = {"input": "Go", "output": output}
    assert read([row]) == [restore_item("1", row, {}, None)]
    assert not caplog.text


def test_the_envelope_keeps_its_calls_and_its_paths(read):
    (item,) = read([{"output": completion(CALLED)}])
    assert (item.get("tool_calls"), item.get("output.model")) == ((ToolCall("hours", {"shop": 1}),), "m")


@pytest.mark.parametrize(
    "row",
    [
        {"output": "<think>Ten? Or"},
        {"messages": [ASKED, {"role": "assistant", "content": "<think>Ten? Or"}]},
        {"output": {"object": "response", "output": [], "error": {"message": "Busy"}}},
        {"output": {"promptFeedback": {"blockReason": "SAFETY"}}},
        {"output": {"role": "assistant", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}},
    ],
)
def test_no_reply_inside_is_an_error(read, row):
    assert "output" in read([row])[0].problems


def test_reasoning_in_turns_and_steps(read, caplog):
    thought = f"<think>Ten?</think>{REPLY}"
    chat, agent = read(
        [{"messages": [ASKED, {**SAID, "content": thought}]}, {"steps": [{"response": thought}]}]
    )
    assert chat.get("output") == chat.get("messages")[-1].text == steps_of(agent)[0].get("output") == REPLY
    assert "in 2 items, hidden reasoning, such as a think block, was left out" in caplog.text


def test_json_quoted_cells(write, read):
    cells = ['"Which town?"', json.dumps("It is:\nTromsø"), json.dumps(json.dumps(SAID))]
    path = write("input,output,nested\n" + ",".join('"' + cell.replace('"', '""') + '"' for cell in cells))
    (item,) = read(path)
    assert (item.get("input"), item.get("output")) == ("Which town?", "It is:\nTromsø")
    assert read(path, map={"output": "nested.content"})[0].get("output") == REPLY
    assert read([{"output": '"a\\nb"'}, {"output": "plain"}])[0].get("output") == '"a\\nb"'


SEARCH = [
    {"type": "server_tool_use", "name": "web_search", "input": {"query": "hours"}},
    {"type": "web_search_tool_result", "content": [{"title": "Shop", "encrypted_content": "AAAA"}]},
    {"type": "text", "text": "At "},
    {"type": "text", "text": "nine", "citations": []},
    {"type": "text", "text": "."},
]


@pytest.mark.parametrize(
    ("entries", "tools"),
    [
        ([{"role": "model", "parts": [{"text": REPLY, "thoughtSignature": "AAAA"}]}], []),
        ([{"role": "model", "parts": [{"text": REPLY, "thought": None, "inline_data": None}]}], []),
        ([{"role": "assistant", "content": SEARCH}], ["web_search"]),
        ([{"type": "web_search_call", "action": {"query": "hours"}}, *RESPONSE], ["web_search"]),
        ([{"type": "mcp_call", "name": "hours", "arguments": "{}", "output": "9"}, *RESPONSE], ["hours"]),
        ([serialised("AIMessage", REPLY)], []),
    ],
)
def test_providers_logs(read, entries, tools):
    (item,) = read([{"system": "Be brief.", "messages": [serialised("HumanMessage", "When?"), *entries]}])
    assert (item.get("output"), [call.name for call in item.get("tool_calls")]) == (REPLY, tools)
    opening = [(turn.role, turn.text) for turn in item.get("messages")[:2]]
    assert opening == [("system", "Be brief."), ("user", "When?")]
    assert "AAAA" not in str(item.get("messages"))


def test_a_system_that_names_a_model_is_no_prompt(read):
    assert len(read([{"system": "Llama 3.1 8B", "messages": [ASKED, SAID]}])[0].get("messages")) == 2


def test_deepeval(load, read):
    def refund(amount):
        return [{"name": "refund", "type": "FUNCTION", "inputParameters": {"amount": amount}}]

    row = {"actual_output": "Done.", "tools_called": refund(4500), "expected_tools": refund(45)}
    metric = "{name: calls, metric: tool_calls, with: {against: expected_tools, arguments: exact}}"
    (result,) = score(load(f"name: m\ncriteria: [{metric}]"), [row], cache=False)
    assert result.criteria["calls"].value == 0
    joined, table = read([{**row, "retrieval_context": text} for text in ("A cost 45|B", "| a | b |")])
    assert (joined.get("context"), table.get("context")) == (("A cost 45", "B"), ("| a | b |",))


def test_a_mapped_path_that_a_row_lacks_is_its_error(read):
    rows = [{"request": {"text": "When?", "docs": None}}, {"request": {"prompt": "Where?"}}]
    rows.append({"request": {"text": "Why?", "docs": ["a"]}})
    first, second, _ = read(rows, map={"input": "request.text", "context": "request.docs"})
    assert not first.problems
    assert second.problems["input"] == "the row has no `request.text`, which is mapped to `input`"
    assert "context" in second.problems
    _, lacking = read([{"log": {"turns": [ASKED, SAID]}}, {"log": {}}], map={"messages": "log.turns"})
    assert "messages" in lacking.problems
    assert steps_of(lacking) == ()


def test_a_space_after_a_closing_quote(write, read):
    path = write('id,output,tags\n1,"say ""a"" ,\n""b"" \nc" ,"x,y"\n2,5" ,"x,y" ')
    found = [(item.get("output"), item.get("tags")) for item in read(path)]
    assert found == [('say "a" ,\n"b" \nc', "x,y"), ('5" ', "x,y")]


def test_a_line_is_never_a_pandas_layout(read):
    assert len(read([{"reference": {"city": "x", "n": 1}, "output": {"city": "x", "n": 1}}])) == 1


def test_one_accent_in_two_spellings_is_one_slice(load):
    rubric = load("name: m\ncriteria: [{name: brief, metric: length, with: {max: 3}}]")
    run = score(rubric, [{"output": "a", "town": town} for town in ("Málaga", "Ma\u0301laga")], cache=False)
    assert list(summarise(rubric, run, ["town"]).slices["town"]) == ["Málaga"]


def test_another_code_page_is_not_utf16(write):
    with pytest.raises(CalibrantError, match="save it as UTF-8"):
        read_text(write("id,output\na,šťastný\n".encode("cp1250")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16", "cp1252"])
def test_an_encoding_that_shows_only_late_in_a_large_file(write, read, encoding):
    last = "café" if encoding == "cp1252" else "é東😀" * 150_000
    path = write(f"id,output\n1,{'x' * 1_200_001}\n2,{last}\n".encode(encoding))
    assert read(path)[1].get("output") == last


def test_a_stray_byte_late_in_a_large_file(write, read):
    with pytest.raises(CalibrantError, match="only partly in utf-8"):
        read(write(("id,output\n1," + "é, " * 400_000).replace(", ", "  ").encode() + b"\n2,\xe9\n"))
