"""The judge is shown what happened, or else the row is an error or the file is refused."""

import copy
import json
import random
import re
import shlex
from pathlib import Path

import pytest

from calibrant import CalibrantError, Rubric, Run, check
from calibrant._data.items import read_items
from calibrant._data.reading import Reading
from calibrant._rubric.label_hashes import item_hash
from calibrant._rubric.views import UnusableItemError, shown_fields, view_of
from calibrant._scoring.fields import check_fields
from tests.data import exports, shapes
from tests.data.exports import ASKED, CALL, CALLED, QUESTION, REPLY, SAID
from tests.data.shapes import FOUND, RESULT, SECRET, SHAPES, answered, chat, said, text

QUALITY = {"name": "quality", "question": "Is it right?", "levels": {1: "It is wrong.", 2: "It is right."}}
RUBRIC = {"name": "r", "criteria": [QUALITY]}
LOADED = Rubric.load(RUBRIC)


def views(source, **options):
    """For each item, what the judge is shown, or the text of its error."""
    items = read_items(source, Reading(**options))
    check_fields(LOADED, items, shown_fields)
    found = []
    for item in items:
        try:
            found.append(view_of(item, LOADED.criteria[0]))
        except UnusableItemError as error:
            found.append(str(error))
    return found


@pytest.fixture
def score(cli, server):
    def score(content, *flags, rubric=RUBRIC):
        Path("r.yaml").write_text(json.dumps(rubric))
        file = Path("items.json" if isinstance(content, dict) else "items.jsonl")
        file.write_text("\n".join(map(json.dumps, [content] if isinstance(content, dict) else content)))
        judge = ("--judge", "openai/judge", "--api-base", server.url, "--no-cache")
        return cli("score", "r.yaml", file, *judge, "--out", "out.jsonl", *flags)

    return score


def first_hint(stderr):
    """The first run of `--map` flags in a message."""
    return shlex.split(re.search(r"(?:--map (?:'[^']+'|\S+=\S*[^\s.,]) ?)+", stderr)[0])


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_shows_the_question_the_calls_and_the_reply(name):
    (view,) = views(SHAPES[name])
    shown = "\n".join(view.values())
    assert view["output"] == REPLY
    assert QUESTION in shown
    assert SECRET not in shown.replace("-", " ")
    assert not re.search(r'"(type|role|content)"', shown)
    if name in shapes.WITH_TOOL:
        assert (shown.count("hours("), shown.count(FOUND)) == (1, 1)


def test_the_shared_cases(cli, server, shared_cases):
    for folder in sorted((shared_cases / "files").glob("*/")):
        expect = json.loads((folder / "expect.json").read_text())
        server.calls.clear()
        if "command" in expect:
            done = cli(*(folder / word if "." in word else word for word in expect["command"]))
            assert expect["or_warning_says"] in done.stderr
            continue
        command = ["score", folder / "rubric.yaml", folder / expect["file"], "--json", "--no-cache"]
        command += ["--judge", "openai/judge", "--api-base", server.url] * (folder.name != "korean-contains")
        done = cli(*command)
        if done.exit_code == 2:
            assert expect["or_refusal_says"] in done.stderr
            done = cli(*command, *first_hint(done.stderr))
        summary, prompts = json.loads(done.stdout), [call.prompt for call in server.calls]
        shown = "\n".join(prompts)
        assert summary | {"items": expect["items"], **expect.get("summary", {})} == summary
        assert all(words in shown for words in expect["judge_sees"])
        assert not any(words in shown for words in expect["judge_never_sees"])
        assert all(shown.count(words) == 1 for words in expect.get("judge_sees_once", ()))
        assert len(set(prompts)) == expect.get("distinct_prompts", len(set(prompts)))


# Renaming.


def places(value, path=()):
    """The path to each key, also inside JSON that is spelled as text."""
    if isinstance(value, str) and value[:1] in ("[", "{"):
        try:
            yield from places(json.loads(value), path)
        except ValueError:
            return
    elif isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if isinstance(key, str):
                yield (*path, key)
            yield from places(value[key], (*path, key))


def changed(value, path, change):
    if isinstance(value, str):
        return json.dumps(changed(json.loads(value), path, change))
    value = copy.copy(value)
    if len(path) > 1:
        value[path[0]] = changed(value[path[0]], path[1:], change)
    else:
        change(value, path[0])
    return value


def renamed(source, paths, change):
    for path in sorted(paths, key=len, reverse=True):
        source = changed(source, path, change)
    return source


# A tool's arguments and a retrieved document may have any keys, which are shown as they are.
USERS_OWN = {"shop", "goal", "page_content", "documents"}
# What cannot be told from a row that never had the key: a turn's mark, a step's or a span's own keys, and
# the arguments of a provider's tool, which are whatever else its call holds.
LIMITS = {
    "harmony-messages": {"channel"},
    "langsmith-query": {"id", "name", "input", "output"},
    "responses-program": {"arguments", "call_id", "code", "fingerprint"},
    "steps": {"tool_calls"},
    "mlflow-json": {"mlflow.spanInputs"},
}


def renamings(source, rng):
    """The source with a key under a name that nobody knows, wherever it stands; and so with each type."""
    paths, is_table = list(places(source)), read_items(source).format == "table"
    for key in dict.fromkeys(path[-1] for path in paths):
        name = "".join(rng.choices("qxzjvk", k=6))

        def rename_key(holder, key, name=name):
            holder[name] = holder.pop(key)

        def rename_type(holder, key, name=name):
            holder[key] = rng.choice([name, f"{name}_{holder[key]}", f"{holder[key]}_{name}"])

        own = [path for path in paths if path[-1] == key]
        yield key, name, renamed(source, own, rename_key)
        for path in own if key in ("type", "run_type") else ():
            yield None, name, changed(source, path, rename_type)
        for path in own if len(own) > 1 and is_table else ():
            yield key, name, changed(source, path, rename_key)


@pytest.mark.parametrize("name", SHAPES)
def test_a_renamed_type_or_key_gives_the_same_prompt_a_refusal_or_an_error(name):
    """Or else it makes a column like any other, which `score` names as one that no criterion sees."""
    expected = views(SHAPES[name])
    misread = []
    for key, new_name, source in renamings(SHAPES[name], random.Random(name)):
        try:
            found = views(source)
        except CalibrantError:
            continue
        if all(view in expected or isinstance(view, str) for view in found):
            continue
        if key not in USERS_OWN | LIMITS.get(name, set()) and new_name not in read_items(
            source
        ).unread_columns(()):
            misread.append((key, found))
    assert not misread, "\n".join(map(str, misread))


@pytest.mark.parametrize(
    "rows",
    [
        chat(ASKED, said(text(REPLY), {"type": "hologram", "id": "h"})),
        chat(ASKED, SAID, {"type": "hologram", "id": "h"}),
        answered([text(REPLY), {"type": "hologram"}]),
        answered({"object": "response", "output": [{"type": "hologram"}, *shapes.RESPONSE_ITEMS]}),
        [{"input": [text(QUESTION), {"type": "hologram"}], "output": REPLY}],
        [exports.openai_line(body={"object": "response", "output": [{"type": "hologram"}]})],
        shapes.otel(shapes.OTEL_REPLY, {"type": "hologram"}),
    ],
)
def test_an_unknown_type_is_named(rows):
    assert "unknown type `hologram`" in views(rows)[0]


@pytest.mark.parametrize(
    "rows",
    [
        answered(said({"type": "thinking", "thinking": SECRET})),
        answered({"role": "assistant", "content": None, "reasoning_content": SECRET}),
        answered(f"<think>{SECRET}</think>"),
        answered(f"<|channel|>analysis<|message|>{SECRET}"),
        chat(ASKED, SAID, ASKED, said({"type": "thinking", "thinking": SECRET})),
        chat(ASKED, SAID, ASKED, {"type": "reasoning", "summary": []}),
        chat(ASKED, SAID, ASKED, {**SAID, "channel": "analysis", "content": SECRET}),
    ],
)
def test_reasoning_alone_is_no_empty_reply(rows):
    assert "hidden reasoning" in views(rows)[0]


@pytest.mark.parametrize(
    "output",
    [
        [{"type": "PERSON", "text": "Ada"}, {"type": "CITY", "text": "Turin"}],
        [{"type": "text", "label": "Your name", "required": True}, {"type": "date", "label": "Born"}],
        [{"type": "function_call", "name": "hours", "arguments": {}}],
        {"reasoning": "It opens early.", "answer": 9},
        {"name": "Ada Byron", "role": "assistant", "team": "Front desk", "since": 2019},
        [{"speaker": "customer", "text": QUESTION, "at": 0.5}, {"speaker": "agent", "text": REPLY, "at": 2}],
        {"type": "refund", "content": "Two tickets"},
        {"title": "A talk", "dialogue": [ASKED, SAID]},
    ],
)
def test_an_output_that_is_json_is_judged(output):
    for spelling in (output, json.dumps(output)):
        assert json.loads(views(answered(spelling))[0]["output"]) == output


@pytest.mark.parametrize(
    "row",
    [
        {"input": "See @@@langfuseMedia:type=image/png|id=a|source=bytes@@@", "output": REPLY},
        {"messages": [{**ASKED, "content": "<image>Which?"}, SAID], "images": ["a"]},
        {"input": QUESTION, "output": REPLY, "image": "photos/door.JPG"},
    ],
)
def test_an_image_that_is_kept_elsewhere_is_an_error(row):
    assert "an image" in views([row])[0]
    assert views(answered(REPLY, image="python:3.12"))[0]["output"] == REPLY


# Tools and passages.


def test_results_out_of_order_name_their_calls():
    other = {**CALL, "id": "c2", "function": {"name": "hours", "arguments": '{"shop": 2}'}}
    called, closed = (
        {**CALLED, "tool_calls": [CALL, other]},
        {**RESULT, "tool_call_id": "c2", "content": "Shut"},
    )
    (in_order,) = views(chat(ASKED, called, RESULT, closed, SAID))
    assert in_order["messages"].endswith(f"tool: {FOUND}\ntool: Shut")
    for rows in (chat(ASKED, called, closed, RESULT, SAID), answered([called, closed, RESULT, SAID])):
        assert 'tool: [answering hours({"shop": 2})] Shut' in "\n".join(views(rows)[0].values())


def test_a_tools_failure_is_shown_and_labels_still_stand():
    failed = {**RESULT, "content": "", "error": {"type": "timeout", "message": "It timed out."}}
    log = exports.inspect_log(exports.inspect_sample(messages=[ASKED, CALLED, failed, SAID]))
    assert views(log)[0]["messages"].endswith("tool: [failed] It timed out.")
    flagged = {"role": "user", "content": [{**shapes.USED, "is_error": True}]}
    rows = chat(ASKED, said(shapes.USE), flagged, SAID)
    assert views(rows)[0]["messages"].endswith(f"tool: [failed] {FOUND}")
    hashes = [
        item_hash(item) for source in (rows, chat(ASKED, CALLED, RESULT, SAID)) for item in read_items(source)
    ]
    assert hashes[0] == hashes[1]


def test_a_call_that_could_not_be_parsed_is_shown_as_failed():
    broken = {"type": "invalid_tool_call", "name": None, "args": "{shop", "error": "Not JSON."}
    (view,) = views(chat(ASKED, {"type": "ai", "content": "", "invalid_tool_calls": [broken]}, SAID))
    assert view["messages"].endswith("[tool call] unnamed({shop)\ntool: [failed] Not JSON.")


def test_calls_in_view_leave_the_hash_of_labels_alone():
    assert len({item_hash(*read_items(rows)) for rows in (answered(REPLY), shapes.WITH_TOOL["column"])}) == 1


def test_a_turns_own_passages_are_shown_once():
    first, last = ({**SAID, "retrieval_context": [passage]} for passage in ("Shut on Sundays", FOUND))
    rows = chat(ASKED, first, ASKED, last)
    (view,) = views(rows)
    assert "retrieved: Shut on Sundays\nassistant:" in view["messages"]
    assert view["tool_log"] == f"retrieved: {FOUND}"
    assert "tool_log" not in views([{**rows[0], "context": FOUND}])[0]


def test_a_criterion_that_lists_its_fields_sees_only_those():
    listing = {"name": "r", "criteria": [{**QUALITY, "uses": ["input", "output"]}]}
    assert check(listing, shapes.WITH_TOOL["column"]).uses == {"quality": ("input", "output")}
    assert check(RUBRIC, shapes.WITH_TOOL["openai"]).uses == {"quality": ("messages", "output")}


def test_documents_without_text_are_no_context(warned):
    spans = exports.otlp_spans()
    found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"id": "d1", "score": 1}]'}
    spans[2] = exports.otlp_span("search", found, second=1)
    (item,) = read_items([exports.otlp(*spans)])
    assert (item.get("context"), item.get("retrieved_ids")) == (None, ["d1"])
    assert warned() == ["documents_without_text"]


def test_the_traces_of_langfuses_own_judge_are_left_out(warned):
    rows = [exports.langfuse_trace(), exports.langfuse_trace("t2", environment="langfuse-llm-as-a-judge")]
    assert ([item.id for item in read_items(rows)], warned()) == (["t1"], ["traces_left_out"])


def test_promptfoos_repeats_are_one_group():
    results = [exports.promptfoo_result(f"r{n}", testIdx=n, vars={"shop": n // 2}) for n in range(4)]
    for source in (exports.promptfoo(*results), results):
        assert [item.group for item in read_items(source)] == ["0", "0", "2", "2"]


# Columns.


ROLLOUT = {"id": 0, "prompt": [ASKED], "completion": [SAID]}


@pytest.mark.parametrize(
    "rows",
    [
        [{**ROLLOUT, "answer": "9"}],
        [ROLLOUT, {**ROLLOUT, "completion": [{**SAID, "content": REPLY + " Sharp."}]}],
        [{**ROLLOUT, "answer": "9"}] * 2,
        [{"problem": QUESTION, "answer": "9", "prediction": REPLY}],
        [{"instruction": QUESTION, "output": "From nine.", "model_output": REPLY}],
        [{"messages": [ASKED, SAID], "answer": "9"}],
        [{"request": {"model": "m", "messages": [ASKED]}, "response": exports.completion()}],
        [{"Customer Query": QUESTION, "task": "hours", "output": REPLY}],
        [{"body": QUESTION, "output": REPLY}],
        [{"doc": {"question": QUESTION, "answer": "9"}, "target": "9", "filtered_resps": [REPLY]}],
        [{"question": QUESTION, "answer": "9", "run": {"response": REPLY}}],
        [{"question": QUESTION, "answer": "9", "gpt-4o": REPLY}],
        [{"history": [ASKED, SAID], "query": "And on Friday?", "response": REPLY}],
        [{"user_input": [ASKED, SAID]}],
        [{"review": f"{QUESTION} Tell me.", "note": "It was asked twice.", "output": REPLY}],
        [{"info": {"instruction": "Play a customer.", "outputs": ["Nine"]}, "traj": [ASKED, SAID]}],
        [{"steps": [{"source": "user", "message": QUESTION}, {"source": "agent", "message": REPLY}]}],
        [{"input": "Play a customer.", "transcript": [ASKED, SAID]}],
    ],
)
def test_a_file_that_is_in_doubt_stops_with_a_map_that_works(score, server, rows):
    stopped = score(rows)
    assert (stopped.exit_code, server.calls) == (2, [])
    assert score(rows, *first_hint(stopped.stderr)).exit_code == 0
    assert all(call.field("output").startswith(REPLY) and QUESTION in call.prompt for call in server.calls)
    assert len(Run.load("out.jsonl")) == len(rows)


def test_the_hint_for_an_unknown_response_works():
    rows = answered({"answer": REPLY, "usage": {"output_tokens": 3}})
    assert "map={'output': 'output.answer'}" in views(rows)[0]
    assert views(rows, map={"output": "output.answer"})[0]["output"] == REPLY
    assert json.loads(views(rows, unwrap=False)[0]["output"]) == rows[0]["output"]


@pytest.mark.parametrize(
    "more",
    [
        {"task": "summary", "prompt_version": "v2 of it", "source": "web", "note": "Is this right"},
        {"system_prompt": "You are a brief assistant.", "response_time": 3, "expected_answer": "Nine"},
        {"input": QUESTION, "completion": "4", "judge_response": "It is fine."},
    ],
)
def test_a_plain_file_needs_no_flag(more):
    assert views([{"output": REPLY, **more}])[0]["output"] == REPLY


def test_a_question_in_another_column_than_that_of_the_other_rows_is_an_error():
    first, second = views([{"question": QUESTION, "output": REPLY}, {"prompt": QUESTION, "output": REPLY}])
    assert (first["input"], "another column" in second) == (QUESTION, True)


def test_rollouts_that_share_an_id_are_a_group():
    rows = [{**ROLLOUT, "id": id} for id in "aab"]
    items = read_items(rows, Reading(map={"group": "id"}))
    assert [(item.id, item.group) for item in items] == [("1", "a"), ("2", "a"), ("3", "b")]
    assert [item.id for item in read_items(rows[1:], Reading(map={"group": "id"}))] == ["a", "b"]


def test_distinct_rows_that_make_one_prompt_stop_the_run(score, server):
    rows = [{"input": "See the log.", "output": "ok", "log": f"It says {word}."} for word in ("yes", "no")]
    assert (score(rows).exit_code, server.calls) == (2, [])
    assert score(rows, "--map", "output=log").exit_code == 0
    same_reply = [{"input": question, "output": "I cannot say."} for question in ("Why?", "When?")]
    assert (
        score(same_reply, rubric={"name": "r", "criteria": [{**QUALITY, "uses": ["output"]}]}).exit_code == 0
    )


def test_score_says_what_it_read(score):
    done = score([{"Question": QUESTION, "output": REPLY, "plan": "pro"}])
    assert "with input from `Question`, output.\nNo criterion sees plan." in done.stderr


# What public files showed.


@pytest.mark.parametrize(
    ("row", "hint"),
    [
        (
            {"doc": {"original_problem": "When did it open?", "problem": QUESTION}, "resps": [REPLY]},
            "{'output': 'resps.0', 'input': 'doc.problem'}",
        ),
        ({"question": QUESTION, "history": [SAID, ASKED, ASKED]}, "{'output': 'COLUMN'}"),
        ({"question": QUESTION, "answer": "9", "hypothesis": REPLY}, "{'output': 'hypothesis'}"),
        ({"question": QUESTION, "answer": "It is 9", "gpt4": 9}, "{'output': 'gpt4'}"),
    ],
)
def test_a_hint_names_the_right_column_or_none(row, hint):
    with pytest.raises(CalibrantError, match=re.escape(hint)):
        views([row])


def test_a_log_with_a_row_for_each_turn_gets_no_hint():
    with pytest.raises(CalibrantError, match="'COLUMN'"):
        views([{"message": ASKED}, {"message": SAID, "toolUseResult": FOUND}])


@pytest.mark.parametrize(
    ("row", "paths"),
    [
        ({"input": QUESTION, "output_1": REPLY, "output_2": FOUND}, ["output_1", "output_2"]),
        ({"input": QUESTION, "log": [{"reply": REPLY}, {"reply": FOUND}]}, ["log.0.reply", "log.-1.reply"]),
        ({"output": "Yes", "problem": REPLY, "original_problem": FOUND}, ["problem", "original_problem"]),
        ({"question": QUESTION, "answer": "9", "solved": REPLY}, ["solved", "answer"]),
        ({"question": QUESTION, "solved": REPLY}, ["solved"]),
        ({"question": QUESTION, "code": [REPLY], "pred": ["9"]}, ["code.0", "pred.0"]),
    ],
)
def test_unless_one_column_is_plainly_it_the_candidates_are_listed_with_their_text(score, row, paths):
    stopped = score([row])
    assert (stopped.exit_code, "Add --map" in stopped.stderr) == (2, False)
    listed = re.findall(r'([\w.-]+)  "(.*)"', stopped.stderr)
    assert ([path for path, _ in listed], listed[0][1]) == (paths, REPLY)


def test_passages_under_another_name_are_not_left_unseen():
    rows = answered(REPLY, retrieved_context=[{"text": "We open at nine."}])
    with pytest.raises(CalibrantError, match="'context': 'retrieved_context'"):
        views(rows)
    assert "We open" in views(rows, map={"context": "retrieved_context"})[0]["context"]
    assert "context" not in views([rows[0] | {"input": f"We open at nine. {QUESTION}"}])[0]


def test_a_row_for_each_passage_is_refused():
    rows = answered(REPLY, context="One") + answered("", context="Two")
    with pytest.raises(CalibrantError, match="a row for each passage"):
        views(rows)
    assert views([rows[0], rows[0] | {"output": ""}])[1]["output"] == ""


def test_a_reply_under_answer_is_judged_without_its_thought():
    wrapped = {**SAID, "content": {"thought": SECRET, "answer": REPLY}}
    assert views(chat(ASKED, wrapped)) == views(chat(ASKED, SAID))


def test_a_bare_list_of_turns_is_one_conversation():
    assert views([ASKED, CALLED, RESULT, SAID]) == views(chat(ASKED, CALLED, RESULT, SAID))
    with pytest.raises(CalibrantError, match="needs `output`"):
        views([turn | {"ticket": ticket} for ticket in "ab" for turn in (ASKED, SAID)])


def test_a_judges_scores_are_no_rival_of_the_answer():
    assert views([{"question": QUESTION, "answer": REPLY, "gpt_relevance": 5.0}])[0]["output"] == REPLY


@pytest.mark.parametrize(
    ("output", "path"),
    [({"raw": [REPLY]}, "output.raw.0"), ([{"generated_text": REPLY}], "output.0.generated_text")],
)
def test_a_wrapper_is_not_judged_as_json(output, path):
    assert path in views(answered(output))[0]
    assert views(answered(output), map={"output": path})[0]["output"] == REPLY


@pytest.mark.parametrize("column", ["system", "system_prompt"])
def test_a_system_prompt_beside_a_question_is_shown_and_labels_still_stand(column):
    rows = answered(REPLY, **{column: "Be brief."})
    assert views(rows)[0]["tool_log"] == "system: Be brief."
    assert read_items(rows).unread_columns(["input", "tool_log", "output"]) == []
    assert item_hash(*read_items(rows)) == item_hash(*read_items(answered(REPLY)))
    assert views(rows, unwrap=False) == views(answered(REPLY, **{column: "v2"})) == views(answered(REPLY))
    judged = [{"input": QUESTION, column: f"<think>{SECRET}</think>{REPLY}"}]
    assert views(judged, map={"output": column}) == views(answered(REPLY))


def test_a_criterion_that_lists_the_log_judges_an_item_with_no_call():
    listing = Rubric.load({"name": "r", "criteria": [{**QUALITY, "uses": ["tool_log", "output"]}]})
    items = read_items(shapes.WITH_TOOL["column"] + answered(REPLY))
    assert [list(view_of(item, listing.criteria[0])) for item in items] == [
        ["tool_log", "output"],
        ["output"],
    ]


def test_each_side_of_a_pair_keeps_its_calls():
    (item,) = read_items([{"output_a": [CALLED, RESULT, SAID], "output_b": SAID}])
    assert (item.get("output_a"), item.get("output_b_tool_log")) == (REPLY, None)
    assert item.get("output_a_tool_log").endswith(f"tool: {FOUND}")


def test_the_options_of_a_question_are_not_left_unseen():
    row = {"question": QUESTION, "options": ["At nine", "At ten"], "output": "A"}
    whole = f"{QUESTION} A: At nine. B: At ten."
    for more, hint in (({}, "{'context': 'options'}"), ({"formatted": whole}, "{'input': 'formatted'}")):
        with pytest.raises(CalibrantError, match=re.escape(hint)):
            views([row | more])
    assert "At ten" in views([row], map={"context": "options"})[0]["context"]
    assert views([row | {"question": whole}]) == [{"input": whole, "output": "A"}]
