"""Small exports in each tool's shape. In each, the first item asks QUESTION and gets REPLY."""

import json

QUESTION, REPLY = "When do you open?", "At nine."
ASKED = {"role": "user", "content": QUESTION}
SAID = {"role": "assistant", "content": REPLY}
CALL = {"id": "c1", "type": "function", "function": {"name": "hours", "arguments": '{"shop": 1}'}}
CALLED = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "content": "9-17"}


def completion(message=SAID):
    return {"object": "chat.completion", "model": "m", "choices": [{"message": message}]}


def at(second):
    return f"2026-03-01T10:00:{second:02}Z"


def langfuse_observations(trace="t1"):
    def observation(id, second, type, input, output, **more):
        keys = {"id": f"{trace}-{id}", "traceId": trace, "parentObservationId": None, "startTime": at(second)}
        return {**keys, "type": type, "name": id, "input": input, "output": output, **more}

    return [
        observation("second", 4, "GENERATION", json.dumps([ASKED, CALLED, RESULT]), json.dumps(SAID)),
        observation("hours", 3, "TOOL", '{"shop": 1}', "9-17"),
        observation("first", 2, "GENERATION", json.dumps([ASKED]), json.dumps(CALLED)),
        observation("search", 1, "RETRIEVER", QUESTION, [{"page_content": "Open 9-17."}]),
    ]


def langfuse_download(**trace):
    own = {"id": "t1", "timestamp": at(0), "sessionId": "chat", "input": None, "output": None}
    return {"trace": {**own, **trace}, "observations": langfuse_observations()}


def langfuse_trace(id="t1", **more):
    marks = {"timestamp": at(0), "sessionId": "chat", "bookmarked": False, "public": False}
    return {"id": id, **marks, "input": QUESTION, "output": REPLY, "metadata": {"plan": "pro"}, **more}


def serialised(kind, content, **more):
    path = ["langchain", "schema", "messages", kind]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": {"content": content, **more}}


def langsmith_runs(trace="t1"):
    def run(name, second, kind, inputs, outputs):
        keys = {"id": f"{trace}-{name}", "trace_id": trace, "parent_run_id": trace, "start_time": at(second)}
        return {**keys, "name": name, "run_type": kind, "inputs": inputs, "outputs": outputs, "error": None}

    generations = {"generations": [[{"text": REPLY, "message": serialised("AIMessage", REPLY)}]]}
    top = run("agent", 0, "chain", {"question": QUESTION}, {"question": QUESTION, "answer": REPLY})
    top |= {"id": trace, "parent_run_id": None, "session_id": "project"}
    return [
        run("llm", 3, "llm", {"messages": [[serialised("HumanMessage", QUESTION)]]}, generations),
        run("hours", 2, "tool", {"input": "{'shop': 1}"}, {"output": "9-17"}),
        run("search", 1, "retriever", {"query": QUESTION}, {"documents": [{"page_content": "Open 9-17."}]}),
        {**top, "extra": {"metadata": {"thread_id": "chat"}}},
    ]


def phoenix_spans(trace="t1"):
    def span(id, second, kind, attributes):
        context = {"trace_id": trace, "span_id": f"{trace}-{id}"}
        parent = None if id == "top" else f"{trace}-top"
        keys = {"context": context, "parent_id": parent, "start_time": at(second), "status_code": "OK"}
        return {**keys, "name": id, "span_kind": kind, "attributes": attributes}

    model = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": QUESTION,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.contents.0.message_content.type": "text",
        "llm.output_messages.0.message.contents.0.message_content.text": REPLY,
    }
    return [
        span("top", 0, "AGENT", {"input.value": QUESTION, "session.id": "chat"}),
        span("search", 1, "RETRIEVER", {"retrieval.documents.0.document.content": "Open 9-17."}),
        span("run", 2, "TOOL", {"tool.name": "hours", "input.value": '{"shop": 1}', "output.value": "9-17"}),
        span("llm", 3, "LLM", model),
        span("guard", 4, "GUARDRAIL", {"output.value": "PASSED"}),
    ]


def otlp_span(id, attributes, trace="t1", parent="top", second=0, **more):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    keys = {"traceId": trace, "spanId": id, "parentSpanId": "" if id == "top" else parent}
    return {**keys, "startTimeUnixNano": f"{1772359200 + second}000000000", "attributes": pairs, **more}


def otlp(*spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": list(spans)}]}]}


def otel_message(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def otlp_spans():
    operation = "gen_ai.operation.name"
    chat = {
        operation: "chat",
        "gen_ai.system_instructions": '[{"type": "text", "content": "Be brief."}]',
        "gen_ai.input.messages": otel_message("user", QUESTION),
        "gen_ai.output.messages": otel_message("assistant", REPLY),
    }
    tool = {
        operation: "execute_tool",
        "gen_ai.tool.name": "hours",
        "gen_ai.tool.call.arguments": '{"shop": 1}',
    }
    search = {operation: "retrieval", "gen_ai.retrieval.documents": '[{"content": "Open 9-17."}]'}
    return [
        otlp_span("chat", chat, second=3),
        otlp_span("tool", tool, second=2),
        otlp_span("search", search, second=1),
        otlp_span("top", {operation: "invoke_agent", "gen_ai.conversation.id": "chat"}),
    ]


def inspect_sample(id=1, epoch=1, **more):
    called = {**CALLED, "tool_calls": [{"id": "c1", "function": "hours", "arguments": {"shop": 1}}]}
    said = {"role": "assistant", "content": "attachment://abc"}
    sample = {"id": id, "epoch": epoch, "input": QUESTION, "target": "9", "attachments": {"abc": REPLY}}
    sample |= {"messages": [ASKED, called, RESULT, said], "output": {"choices": [{"message": said}]}}
    return {**sample, "scores": {"quality": {"value": 3}}, **more}


def inspect_log(*samples, epochs=1):
    task = {"task": "hours", "model": "m", "created": at(0), "config": {"epochs": epochs}}
    return {"version": 2, "status": "success", "eval": task, "samples": list(samples)}


def promptfoo_result(id="r0", **more):
    return {"id": id, "testIdx": 0, "prompt": {"raw": QUESTION}, "response": {"output": REPLY}, **more}


def promptfoo(*results):
    return {"evalId": "e1", "results": {"version": 3, "timestamp": at(0), "results": list(results)}}


def openai_line(id="q1", status=200, body=None):
    response = {"status_code": status, "body": body or completion()}
    return {"id": f"batch_{id}", "custom_id": id, "response": response, "error": None}


def anthropic_line(id="q1"):
    message = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": REPLY}]}
    return {"custom_id": id, "result": {"type": "succeeded", "message": message}}


TRACES = {
    "langfuse": [langfuse_download()],
    "langsmith": langsmith_runs(),
    "phoenix": phoenix_spans(),
    "otlp": [otlp(*otlp_spans())],
}
EXPORTS = {
    **TRACES,
    "inspect": [inspect_log(inspect_sample())],
    "promptfoo": [promptfoo(promptfoo_result())],
    "openai-batch": [openai_line()],
    "anthropic-batch": [anthropic_line()],
}
