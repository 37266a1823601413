"""An OpenAI-compatible judge on loopback, cheap enough not to be what is measured. It keeps the clock."""

import asyncio
import json
import math
import re
import threading
import time
from array import array
from functools import cache

from benchmarks.throughput.workload import CRITERIA, DECISION_MODEL, IN_FLIGHT, MODEL, right_level

_REASON = "The reply picks up the last turn and adds a detail from the fact, though one phrase is awkward."
_NUMBER = re.compile(r"\[#(\d+)\]")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Server:
    """One for each run. With `logprobs` it gives them when asked: ten candidates for each token."""

    def __init__(self, latency: float, logprobs: bool = False) -> None:
        self.latency, self.logprobs = latency, logprobs
        self.arrivals = array("d")
        self.judgments = self.characters = self.schema_characters = 0
        self.in_flight = self.most_in_flight = 0

    def __enter__(self) -> "Server":
        self._loop = asyncio.new_event_loop()
        listening = self._loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=1024)
        self._socket = self._loop.run_until_complete(listening)
        self.url = f"http://127.0.0.1:{self._socket.sockets[0].getsockname()[1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._socket.close()
        self._loop.close()

    def steady_rate(self) -> float | None:
        """Judgments a second without the first and last tenth of the calls.

        Calls come in waves of as many as may be in flight, so the span is a whole number of waves.
        """
        calls = len(self.arrivals)
        first = math.ceil(0.1 * calls / IN_FLIGHT) * IN_FLIGHT
        last = math.floor(0.9 * calls / IN_FLIGHT) * IN_FLIGHT
        if last <= first:
            return None
        return (last - first) / (self.arrivals[last] - self.arrivals[first]) * self.judgments / calls

    def answer(self, request: dict) -> bytes:
        return self._decisions(request) if "questions" in request else self._chat(request)

    def _decisions(self, request: dict) -> bytes:
        """By TypeSafe's route, which is the only one that autorubric has."""
        asked = json.dumps([request["state"], request["questions"]])
        number, levels = int(_NUMBER.search(asked)[1]), []
        for key, question in request["questions"].items():
            (name,) = (c.name for c in CRITERIA if c.question in str(question["instructions"]))
            levels.append((key, tuple(question["criteria"]), right_level(number, name)))
        self.judgments += len(levels)
        self.characters += len(asked)
        return _decided(tuple(levels))

    def _chat(self, request: dict) -> bytes:
        contents = [message["content"] for message in request["messages"]]
        prompt = "".join(c if isinstance(c, str) else "".join(p["text"] for p in c) for c in contents)
        schema = json.dumps(
            request.get("tools") or request.get("response_format") or "", separators=(",", ":")
        )
        number = int(_NUMBER.search(prompt)[1])
        levels = tuple((c.name, right_level(number, c.name)) for c in CRITERIA if c.question in prompt)
        self.judgments += len(levels)
        self.characters += len(prompt)
        self.schema_characters += len(schema)
        tool = request["tools"][0]["function"]["name"] if request.get("tools") else None
        return _response(levels, tool, "selected_option" in prompt, self.logprobs and "logprobs" in request)


@cache
def _response(levels: tuple[tuple[str, int], ...], tool: str | None, options: bool, logprobs: bool) -> bytes:
    """In the form that the client asked for: a tool call (pydantic-evals), options (autorubric) or scores."""
    if tool:
        arguments = json.dumps({"reason": _REASON, "pass": True, "score": (levels[0][1] - 1) / 4})
        call = {"id": "call_1", "type": "function", "function": {"name": tool, "arguments": arguments}}
        choice = {"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
    else:
        if options:
            parts = [{"selected_option": level, "explanation": _REASON} for _, level in levels]
            whole = {"judgments": [{"criterion_id": f"c{n}", **part} for n, part in enumerate(parts)]}
        else:
            parts = [{"reason": _REASON, "score": level} for _, level in levels]
            whole = {name: part for (name, _), part in zip(levels, parts, strict=True)}
        text = json.dumps(whole if len(parts) > 1 else parts[0])
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        if logprobs:
            choice["logprobs"] = {
                "content": [_place(token) for token in re.findall(r"\d| ?\w+|[^\w]+", text)]
            }
    usage = {"prompt_tokens": 400, "completion_tokens": 30, "total_tokens": 430}
    document = {"id": "1", "object": "chat.completion", "created": 1, "model": MODEL, "usage": usage}
    return _http({**document, "choices": [{"index": 0, **choice}]})


@cache
def _decided(levels: tuple[tuple[str, tuple[str, ...], int], ...]) -> bytes:
    answers = {}
    for key, anchors, level in levels:
        chances = {index: float(index == level - 1) for index in range(len(anchors))}
        answers[key] = {"type": "score", "score": level - 1, "confidence": 1, "probabilities": chances}
        answers[key]["legend"] = dict(enumerate(anchors))
    usage = {"input_tokens": 400, "output_tokens": 0}
    return _http({"model": DECISION_MODEL, "answers": answers, "usage": usage})


def _http(document: dict) -> bytes:
    body = json.dumps(document).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )


def _place(token: str) -> dict:
    """The other candidates are never levels, so the weighted score is the written one."""
    tops = [(token, -0.01), *((f" word{n}", -7.0 - n) for n in range(9))]
    entries = [{"token": text, "logprob": logprob, "bytes": list(text.encode())} for text, logprob in tops]
    return {**entries[0], "top_logprobs": entries}


class _Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server, self._received = server, b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        if not ended or len(body) < int(_LENGTH.search(head)[1]):
            return
        self._received = b""
        server, now = self._server, time.monotonic()
        server.arrivals.append(now)
        server.in_flight += 1
        server.most_in_flight = max(server.most_in_flight, server.in_flight)
        asyncio.get_running_loop().call_at(now + server.latency, self._reply, server.answer(json.loads(body)))

    def _reply(self, response: bytes) -> None:
        self._server.in_flight -= 1
        self._transport.write(response)
