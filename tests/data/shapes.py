"""Files in other tools' shapes. In each, QUESTION gets REPLY, and SECRET is never said."""

import json

from tests.data import exports
from tests.data.exports import ASKED, CALL, CALLED, QUESTION, REPLY, SAID, at, otel_message, otlp, otlp_span

SECRET = "Perhaps at ten"
FOUND = "Open from nine daily"
RESULT = {"role": "tool", "tool_call_id": "c1", "content": FOUND}


def text(words, type="text", key="text"):
    return {"type": type, key: words}


def chat(*messages):
    return [{"messages": list(messages)}]


def answered(output, **more):
    return [{"input": QUESTION, "output": output, **more}]


def said(*parts):
    return {"role": "assistant", "content": list(parts)}


RESPONSE_ITEMS = [
    {"type": "compaction", "id": "k", "encrypted_content": SECRET},
    {"type": "reasoning", "id": "r", "summary": [text(SECRET, "summary_text")]},
    {"type": "function_call", "call_id": "c1", "name": "hours", "arguments": '{"shop": 1}'},
    {"type": "function_call_output", "call_id": "c1", "output": FOUND},
    {"type": "message", "role": "assistant", "content": [text(REPLY, "output_text")]},
]
RESPONSE = {"object": "response", "output": RESPONSE_ITEMS}
PROGRAM = [
    {"type": "tool_search_call", "call_id": "s", "arguments": {"goal": "times"}},
    {"type": "tool_search_output", "call_id": "s", "tools": []},
    {"type": "program", "call_id": "p", "code": "hours(1)", "fingerprint": SECRET},
    {"type": "program_output", "call_id": "p", "result": FOUND},
    RESPONSE_ITEMS[-1],
]
CLAUDE = [
    {"type": "compaction", "content": "A summary.", "encrypted_content": SECRET},
    {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}},
    {"type": "thinking", "thinking": SECRET},
    text(REPLY),
]
USE = {"type": "tool_use", "id": "c1", "name": "hours", "input": {"shop": 1}}
USED = {"type": "tool_result", "tool_use_id": "c1", "content": [text(FOUND)]}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": otel_message("user", QUESTION)}


def otel(*parts, more=(), **attributes):
    messages = json.dumps([{"role": "assistant", "parts": list(parts)}, *more])
    return [otlp(otlp_span("top", {**CHAT, "gen_ai.output.messages": messages, **attributes}))]


OTEL_REPLY = text(REPLY, key="content")


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": typed(one)} for key, one in value.items()]}}
    return {"stringValue": value}


def logged(*events):
    records = [
        {"traceId": "t1", "spanId": "top", "eventName": name, "body": typed(body)} for name, body in events
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


LOGS = logged(
    ("gen_ai.user.message", {"content": QUESTION}), ("gen_ai.choice", {"message": {"content": REPLY}})
)


def jaeger():
    tags = {**CHAT, "gen_ai.output.messages": otel_message("assistant", REPLY)}
    top = {"spanID": "a" * 16, "operationName": "POST /ask", "references": [], "tags": []}
    call = {"spanID": "b" * 16, "references": [{"spanID": "a" * 16}], "startTime": 1772359200000000}
    call["tags"] = [{"key": key, "type": "string", "value": value} for key, value in tags.items()]
    return {"data": [{"traceID": "c" * 32, "spans": [top, call], "processes": {}}], "total": 0}


def mlflow(**more):
    request = {"request": {"tools": None, "input": [{**ASKED, "type": "message"}]}}
    attributes = {"mlflow.spanType": "AGENT", "mlflow.spanInputs": request, "mlflow.spanOutputs": RESPONSE}
    span = {
        "span_id": "AAAAAAAAAAE=",
        "attributes": {key: json.dumps(one) for key, one in attributes.items()},
    }
    row = {"trace_id": "tr-" + "d" * 32, "state": "OK", "trace_metadata": {}, "spans": [span]}
    return {**row, "request": request, "response": RESPONSE, **more}


def deepeval(**case):
    graded = {"name": "test_0", "metricsData": [{"name": "Fit", "score": 1, "reason": SECRET}], **case}
    cases, conversations = ([], [graded]) if "turns" in case else ([graded], [])
    return {"testRunData": {"testCases": cases, "conversationalTestCases": conversations}}


DEEPEVAL_CALLS = [{"name": "hours", "inputParameters": {"shop": 1}, "output": FOUND}]


def langsmith_query():
    """A model that a tool calls starts last, and does not reply."""
    *_, top = runs = exports.langsmith_runs()
    inner = {**runs[0], "id": "inner", "start_time": at(9), "outputs": {**SAID, "content": SECRET}}
    rows = [{**run, "parent_run_ids": [] if run is top else ["t1"]} for run in runs]
    rows.append({**inner, "parent_run_ids": ["t1", "t1-hours"]})
    return [{key: value for key, value in row.items() if key != "parent_run_id"} for row in rows]


def calls_as_text():
    """The tracer wrote the call as a turn's text, and the tool has a span as well."""
    spelled = json.dumps([CALL])
    second, tool, first, _ = exports.langfuse_observations()
    first["output"] = [{"role": "assistant", "content": spelled}]
    second["input"] = [ASKED, {"role": "tool", "content": spelled}, {"role": "tool", "content": FOUND}]
    return [{"trace": {"id": "t1"}, "observations": [first, {**tool, "output": FOUND}, second]}]


# A list is saved as JSON Lines, and an object as a JSON file.
PLAIN = {
    "instruction": [{"instruction": QUESTION, "output": REPLY, "generator": SECRET}],
    "instruction-and-input": [{"instruction": "Answer this.", "input": QUESTION, "output": REPLY}],
    "request": [{"input": {"model": SECRET.replace(" ", "-"), "messages": [ASKED]}, "output": REPLY}],
    "text-under-value": chat(
        *({**one, "content": [text(one["content"], key="value")]} for one in (ASKED, SAID))
    ),
    "refusal": chat(ASKED, {"role": "assistant", "content": "", "refusal": REPLY}),
    "harmony": answered(
        f"<|channel|>analysis<|message|>{SECRET}<|end|><|channel|>final<|message|>{REPLY}<|return|>"
    ),
    "harmony-without-tokens": answered(f"analysis{SECRET}.assistantfinal{REPLY}"),
    "harmony-messages": chat(ASKED, {**SAID, "channel": "analysis", "content": SECRET}, SAID),
    "mistral": answered(f"[THINK]{SECRET}[/THINK]{REPLY}"),
    "thought-and-solution": answered(
        f"<|begin_of_thought|>{SECRET}<|end_of_thought|><|begin_of_solution|>{REPLY}<|end_of_solution|>"
    ),
    "reasoning-beside": answered(exports.completion({**SAID, "reasoning_content": SECRET})),
    "claude": answered({"type": "message", "role": "assistant", "content": CLAUDE}),
    "claude-parts": answered(CLAUDE),
    "gemini": answered(
        {
            "candidates": [
                {
                    "content": {"parts": [{"text": SECRET, "thought": True}, {"text": REPLY}]},
                    "finishReason": "STOP",
                }
            ]
        }
    ),
    "trajectory": {"trajectory": [{"response": SECRET}], "history": [ASKED, SAID], "info": {"note": SECRET}},
    "deepeval": deepeval(input=QUESTION, actualOutput=REPLY, context=[], toolsCalled=[]),
    "jaeger": jaeger(),
    "otel-prompt-name": otel(OTEL_REPLY, **{"gen_ai.prompt.name": "desk", "gen_ai.prompt.version": "3"}),
    "otel-compaction": otel({"type": "compaction", "content": SECRET}, OTEL_REPLY),
    "otel-choices": otel(OTEL_REPLY, more=json.loads(otel_message("assistant", SECRET))),
    "otel-logs": [LOGS, otlp(otlp_span("top", {"gen_ai.operation.name": "chat"})), {"resourceMetrics": []}],
    "otel-logs-alone": [LOGS],
    "langsmith-query": langsmith_query(),
}
# In these `hours` is called too, and returns FOUND.
WITH_TOOL = {
    "openai": chat(ASKED, CALLED, RESULT, SAID),
    "anthropic": chat(ASKED, said(USE), {"role": "user", "content": [USED]}, said(*CLAUDE)),
    "responses-as-messages": chat(ASKED, *RESPONSE_ITEMS),
    "responses": answered(RESPONSE),
    "responses-program": answered({"object": "response", "output": PROGRAM}),
    "rollout": [
        {"prompt": [ASKED], "completion": [{**CALLED, "tool_calls": [json.dumps(CALL)]}, RESULT, SAID]}
    ],
    "column": answered(REPLY, tool_calls=[{"name": "hours", "arguments": {"shop": 1}, "result": FOUND}]),
    "column-and-messages": [{"messages": [ASKED, CALLED, RESULT, SAID], "tool_calls": [CALL]}],
    "column-of-turns": [{"task_id": 1, "info": {"note": SECRET}, "traj": [ASKED, CALLED, RESULT, SAID]}],
    "steps": answered(REPLY, steps=[{"output": "Looking.", "tool_calls": DEEPEVAL_CALLS}]),
    "deepeval-calls": deepeval(input=QUESTION, actualOutput=REPLY, toolsCalled=DEEPEVAL_CALLS),
    "deepeval-turns": deepeval(turns=[ASKED, {**SAID, "toolsCalled": DEEPEVAL_CALLS}]),
    "mlflow": [mlflow()],
    "mlflow-without-spans": [mlflow(spans=[])],
    "mlflow-json": {"info": {"trace_id": "tr-1"}, "data": {"spans": mlflow()["spans"]}},
    "langfuse-calls-as-text": calls_as_text(),
    "otel-server-tool": otel(
        {"type": "server_tool_call", "id": "c1", "name": "hours", "server_tool_call": {"shop": 1}},
        {"type": "server_tool_call_response", "id": "c1", "server_tool_call_response": FOUND},
        OTEL_REPLY,
    ),
}
SHAPES = PLAIN | WITH_TOOL
