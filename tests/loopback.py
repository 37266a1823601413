"""A judge server on loopback that speaks the OpenAI, Azure, Anthropic, Gemini and decisions wire formats."""

import base64
import gzip
import json
import math
import re
import socket
import struct
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def texts(self):
        if "questions" in self.body:
            return [self.body.get("input") or self.body["state"]]
        if "contents" in self.body:  # Gemini
            return ["".join(part.get("text", "") for part in turn["parts"]) for turn in self.body["contents"]]
        contents = [message["content"] for message in self.body["messages"]]
        return [c if isinstance(c, str) else "".join(part.get("text", "") for part in c) for c in contents]

    @property
    def parts(self):
        """Of the first turn, in order: each text, and each image's bytes."""
        turn = (self.body.get("messages") or self.body.get("contents") or self.body["input"])[0]
        content = turn.get("content") or turn["parts"]
        return [content] if isinstance(content, str) else [_read_part(part) for part in content]

    @property
    def images(self):
        return [part for part in self.parts if isinstance(part, bytes)]

    @property
    def prompt(self):
        return "\n".join(self.texts)

    @property
    def schema(self):
        body = self.body
        if config := body.get("generationConfig"):
            return config.get("response_json_schema") or config.get("response_schema")
        if tools := body.get("tools"):
            return tools[0].get("input_schema")
        output = body.get("output_format") or body.get("output_config", {}).get("format")
        return (output or body.get("response_format", {}).get("json_schema", {})).get("schema")

    @property
    def levels(self):
        """The levels that a single-criterion call allows, worst first."""
        return self.schema["properties"]["score"]["enum"]

    @property
    def questions(self):
        """Those of a call to a decision model, by name."""
        asked = self.body["questions"]
        return asked if isinstance(asked, dict) else {question["name"]: question for question in asked}

    def field(self, name):
        """The text that the prompt shows for a field of the item, or None."""
        found = re.search(rf"<({name}(?:-\w+)?)>\n(.*?)\n</\1>", self.texts[0], re.DOTALL)
        return found and found[2]


def _read_part(part):
    if "text" in part:
        return part["text"]
    image = part.get("image_url") or part.get("source") or part["inline_data"]
    encoded = image if isinstance(image, str) else image.get("url") or image["data"]
    return base64.b64decode(encoded.rpartition(",")[2], validate=True)


@dataclass
class Reply:
    # Text, or data that is sent as JSON. From a decision model, each question's name with the probability of
    # a predicate, a list of its levels', a dict of its choices', or None for a refusal.
    content: object = None
    finish: str = "stop"
    logprobs: list | None = None
    model: str | None = None
    usage: tuple = (100, 20)
    cached_tokens: int = 0
    delay: float = 0


@dataclass
class Fault:
    status: int
    message: str = "Something went wrong."
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Body:
    """A response that is sent exactly as it is given."""

    document: dict
    status: int = 200
    trickle: int = 0  # spaces that go first, a tenth of a second apart


class Reset:
    """Drop the connection without an answer."""


def scored(level, reason="Because."):
    return {"reason": reason, "score": level}


def weighted(level, chances):
    """A reply whose score token has these probabilities."""
    tops = [{"token": str(token), "logprob": math.log(chance)} for token, chance in chances.items()]
    quote = '"' * isinstance(level, str)
    parts = ['{"reason": "Because.", "score": ' + quote, str(level), quote + "}"]
    tokens = [{"token": part, "logprob": 0.0, "top_logprobs": []} for part in parts]
    tokens[1] |= {"logprob": math.log(chances[level]), "top_logprobs": tops}
    return Reply("".join(parts), logprobs=tokens)


def best_level(call):
    return scored([level for level in call.levels if level != "n/a"][-1])


class JudgeServer:
    """`answer(call)` returns a Reply, a Fault, a Body, Reset(), or just the content."""

    def __init__(self, answer=best_level, port=0):
        self.answer = answer
        self.gzip = False
        self.calls = []
        self.tunnels = []  # the hosts that were asked of it as a proxy
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self._http = _Server(("127.0.0.1", port), _Handler, bind_and_activate=False)
        self._http.server_bind()  # the port is ours, and refuses connections until the block begins
        self._http.judge = self
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.root}/v1"

    def __enter__(self):
        self._http.server_activate()
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError | json.JSONDecodeError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.judge.tunnels.append(self.path)
        self.send_error(403)

    def do_POST(self):
        judge = self.server.judge
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = Call(self.path, {key.lower(): value for key, value in self.headers.items()}, body)
        with judge.lock:
            judge.calls.append(call)
            judge.in_flight += 1
            judge.most_in_flight = max(judge.most_in_flight, judge.in_flight)
        try:
            wanted = body.get("n") or body.get("generationConfig", {}).get("candidate_count", 1)
            replies = [judge.answer(call) for _ in range(wanted)]
            replies = [r if isinstance(r, Reply | Fault | Body | Reset) else Reply(r) for r in replies]
            time.sleep(getattr(replies[0], "delay", 0))
        finally:
            with judge.lock:
                judge.in_flight -= 1
        first = replies[0]
        if isinstance(first, Reset):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
        elif isinstance(first, Fault):
            error = {"message": first.message, "type": first.code or "error", "code": first.code}
            self._send(first.status, {"type": "error", "error": error}, first.headers)
        elif isinstance(first, Body):
            self._send(first.status, first.document, trickle=first.trickle)
        elif self.path.endswith("/v1/decisions"):
            self._send(200, _decisions(call, first))
        elif self.path.endswith("/v1/systemone"):
            self._send(200, _system_one(call, first))
        elif "/messages" in self.path:
            self._send(200, _anthropic(call, first))
        elif ":generateContent" in self.path:
            self._send(200, _gemini(replies))
        else:
            self._send(200, _openai(call, replies))

    def _send(self, status, document, headers=None, trickle=0):
        payload = json.dumps(document).encode()
        self.send_response(status)
        if self.server.judge.gzip:
            payload = gzip.compress(payload)
            self.send_header("Content-Encoding", "gzip")
        for key, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(key, value)
        self.send_header("Content-Length", str(trickle + len(payload)))
        self.end_headers()
        for _ in range(trickle):
            self.wfile.write(b" ")
            time.sleep(0.1)
        self.wfile.write(payload)


def _text(reply):
    return reply.content if isinstance(reply.content, str | None) else json.dumps(reply.content)


def _openai(call, replies):
    first = replies[0]
    written = sum(reply.usage[1] for reply in replies)
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": first.model or call.body.get("model", "judge"),
        "choices": [
            {
                "index": index,
                "message": {"role": "assistant", "content": _text(reply)},
                "finish_reason": reply.finish,
                "logprobs": {"content": reply.logprobs}
                if reply.logprobs and call.body.get("logprobs")
                else None,
            }
            for index, reply in enumerate(replies)
        ],
        "usage": {
            "prompt_tokens": first.usage[0],
            "completion_tokens": written,
            "total_tokens": first.usage[0] + written,
            "prompt_tokens_details": {"cached_tokens": first.cached_tokens},
        },
    }


def _decisions(call, reply):
    answers = []
    for name, given in reply.content.items():
        if given is None:
            answer = {"type": "refusal"}
        elif isinstance(given, dict):
            chances = [{"value": value, "probability": chance} for value, chance in given.items()]
            answer = {"type": "choice", "choice": max(given, key=given.get), "probabilities": chances}
        elif isinstance(given, list):
            chances = [{"value": n, "label": str(n), "probability": chance} for n, chance in enumerate(given)]
            answer = {"type": "score", "score": given.index(max(given)), "probabilities": chances}
        else:
            answer = {"type": "predicate", "probability": given}
        answers.append({"name": name, "confidence": 0.5, **answer})
    usage = {"input_tokens": reply.usage[0], "output_tokens": 0, "total_tokens": reply.usage[0]}
    return {"model": reply.model or call.body["model"], "answers": answers, "usage": usage}


def _system_one(call, reply):
    """The route of TypeSafe, vLLM and Ollama, which has no refusal but a missing answer."""
    answers = {}
    for name, given in reply.content.items():
        if isinstance(given, dict):
            answers[name] = {"type": "choice", "choice": max(given, key=given.get), "probabilities": given}
        elif isinstance(given, list):
            chances, legend = dict(enumerate(given)), dict(enumerate(call.questions[name]["criteria"]))
            answers[name] = {"type": "score", "score": 0, "legend": legend, "probabilities": chances}
        elif given is not None:
            answers[name] = {"type": "noul", "noul": given}
    for answer in answers.values():
        answer["confidence"] = 0.5
    usage = {"input_tokens": reply.usage[0], "output_tokens": 0}
    return {"model": reply.model or call.body["model"], "answers": answers, "usage": usage}


def _anthropic(call, reply):
    block, stop = {"type": "text", "text": _text(reply)}, "end_turn"
    if call.body.get("tools") and isinstance(reply.content, dict):
        name = call.body["tools"][0]["name"]
        block, stop = {"type": "tool_use", "id": "toolu_1", "name": name, "input": reply.content}, "tool_use"
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": reply.model or call.body["model"],
        "content": [block],
        "stop_reason": {"length": "max_tokens", "stop": stop}.get(reply.finish, reply.finish),
        "usage": {
            "input_tokens": reply.usage[0] - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": reply.usage[1],
        },
    }


def _gemini(replies):
    first = replies[0]
    written = sum(reply.usage[1] for reply in replies)
    candidates = [
        {
            "index": index,
            "content": {"role": "model", "parts": [{"text": _text(reply)}]},
            "finishReason": "MAX_TOKENS" if reply.finish == "length" else "STOP",
        }
        for index, reply in enumerate(replies)
    ]
    return {
        "candidates": candidates,
        "modelVersion": first.model or "judge",
        "usageMetadata": {
            "promptTokenCount": first.usage[0],
            "cachedContentTokenCount": first.cached_tokens,
            "candidatesTokenCount": written,
            "totalTokenCount": first.usage[0] + written,
        },
    }
