"""The files and batches routes of OpenAI and Azure on loopback, beside the judge's own.

Every object that it gives is checked against the `openai` package's types, and every request against their
published parameters.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from email import message_from_bytes
from itertools import count
from urllib.parse import parse_qs, urlsplit

from openai.types import Batch, BatchCreateParams, FileDeleted, FileObject
from openai.types.chat import ChatCompletion
from pydantic import TypeAdapter

from tests.loopback import Body, Call, Fault, JudgeServer, Reply, Reset, _Handler, _openai

_CREATE = TypeAdapter(BatchCreateParams)
_PATH = re.compile(r"/(v1|openai/v1|openai)/(\w+)(?:/([\w-]+))?(.*)")
_ROUTES = {
    ("POST", "files"): "upload",
    ("GET", "files/ID"): "file",
    ("GET", "files/ID/content"): "download",
    ("DELETE", "files/ID"): "delete",
    ("POST", "batches"): "create",
    ("GET", "batches"): "list",
    ("GET", "batches/ID"): "retrieve",
}


class Missing:
    """An answer: the line is in neither file."""


class Expired:
    """An answer: the line was never run."""


class Unanswered:
    """Of a route: do the work, and drop the connection."""


class Cut:
    """Of a download: send half, and drop the connection."""


@dataclass
class Job:
    id: str
    request: dict
    lines: list
    status: str = "validating"
    ending: dict = field(default_factory=dict)

    @property
    def tokens(self):
        return sum(len(json.dumps(line["body"])) for line in self.lines) // 4


class BatchServer(JudgeServer):
    """A job ends when it is asked about, unless `held`. Its lines go to `answer`, and come back reversed.

    `trouble(route)` may give a Fault, a Body, Reset(), Unanswered() or Cut(). `invalid(job)` may give an
    error's code and message, which fail the job.
    """

    def __init__(self, port=0):
        super().__init__(port=port)
        self._http.RequestHandlerClass = _BatchHandler
        self.files, self.jobs, self.routes, self.headers = {}, [], [], []
        self.held = False
        self.ends_as = "completed"
        self.trouble = self.invalid = lambda _: None
        self.as_given = lambda batch: batch  # for where a provider departs from the schema
        self.work = threading.RLock()
        self._importing = set()
        self._numbers = count(1)

    @property
    def sent(self):
        """The ids of all lines in all jobs."""
        return [line["custom_id"] for job in self.jobs for line in job.lines]

    def upload(self, request):
        form = message_from_bytes(
            f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body
        )
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        assert parts["purpose"].get_payload() == "batch" and parts["file"].get_filename().endswith(".jsonl")
        file = self._file_object(self._store(parts["file"].get_payload(decode=True)))
        if request.azure:
            self._importing.add(file["id"])
            file["status"] = "pending"
        return file

    def file(self, request):
        self._importing.discard(request.id)
        return self._file_object(request.id)

    def download(self, request):
        return self.files.get(request.id, Fault(404, "No such File object."))

    def delete(self, request):
        if self.files.pop(request.id, None) is None:
            return Fault(404, "No such File object.")
        return FileDeleted(id=request.id, deleted=True, object="file").model_dump()

    def create(self, request):
        asked = json.loads(request.body)
        assert asked.keys() <= BatchCreateParams.__annotations__.keys()
        _CREATE.validate_python({**asked, "endpoint": "/v1" * request.dated + asked["endpoint"]})
        if asked["input_file_id"] not in self.files.keys() - self._importing:
            return Fault(400, "Cannot find the file.")
        lines = [json.loads(line) for line in self.files[asked["input_file_id"]].splitlines()]
        assert len({line["custom_id"] for line in lines}) == len(lines) > 0
        assert len({line["body"]["model"] for line in lines}) == 1
        assert {(line["method"], line["url"]) for line in lines} == {("POST", asked["endpoint"])}
        self.jobs.append(Job(f"batch_{next(self._numbers)}", asked, lines))
        return self._batch_object(self.jobs[-1])

    def list(self, request):
        """One to a page, and the oldest first."""
        ids = [job.id for job in self.jobs]
        start = ids.index(request.query["after"][0]) + 1 if request.query.get("after") else 0
        page = [self._batch_object(job) for job in self.jobs[start : start + 1]]
        return {"object": "list", "data": page, "has_more": start + 1 < len(ids)}

    def retrieve(self, request):
        job = next((job for job in self.jobs if job.id == request.id), None)
        if job is None:
            return Fault(404, "No batch found.")
        if self.held:
            job.status = "in_progress"
        elif not job.ending:
            self._end(job)
        return self._batch_object(job)

    def _end(self, job):
        if error := self.invalid(job):
            job.status = "failed"
            job.ending = {"errors": {"object": "list", "data": [{"code": error[0], "message": error[1]}]}}
            return
        outputs, errors = [], []
        for line in reversed(job.lines):
            if result := self._run(line):
                answered = result["response"] and result["response"]["status_code"] == 200
                (outputs if answered else errors).append(json.dumps(result).encode() + b"\n")
        job.status = self.ends_as
        job.ending = {
            "output_file_id": self._store(b"".join(outputs)) if outputs else None,
            "error_file_id": self._store(b"".join(errors)) if errors else None,
            "request_counts": {"total": len(job.lines), "completed": len(outputs), "failed": len(errors)},
        }

    def _run(self, line):
        call = Call(line["url"], {}, line["body"])
        answers = [self.answer(call) for _ in range(call.body.get("n", 1))]
        first = answers[0]
        result = {"id": "batch_req_1", "custom_id": line["custom_id"], "response": None, "error": None}
        if isinstance(first, Missing):
            return None
        if isinstance(first, Expired):
            return {**result, "error": {"code": "batch_expired", "message": "The window ended first."}}
        if isinstance(first, Fault):
            status, body = first.status, _error(first)
        elif isinstance(first, Body):
            status, body = first.status, first.document
        else:
            status, body = 200, _openai(call, [a if isinstance(a, Reply) else Reply(a) for a in answers])
            ChatCompletion.model_validate(body)
        return {**result, "response": {"status_code": status, "request_id": "req_1", "body": body}}

    def _store(self, content):
        file_id = f"file-{next(self._numbers)}"
        self.files[file_id] = content
        return file_id

    def _file_object(self, file_id):
        file = {"id": file_id, "object": "file", "bytes": len(self.files[file_id]), "created_at": 1}
        file |= {"filename": "calls.jsonl", "purpose": "batch", "status": "processed"}
        return FileObject.model_validate(file).model_dump()

    def _batch_object(self, job):
        batch = {"id": job.id, "object": "batch", "status": job.status, "created_at": int(time.time())}
        batch["request_counts"] = {"total": len(job.lines), "completed": 0, "failed": 0}
        return self.as_given(Batch.model_validate({**batch, **job.request, **job.ending}).model_dump())


def _error(fault):
    return {"error": {"message": fault.message, "type": "invalid_request_error", "code": fault.code}}


class _BatchHandler(_Handler):
    def do_POST(self):
        if "/chat/completions" in self.path:
            super().do_POST()
        else:
            self.do_GET()

    def do_GET(self):
        server, url = self.server.judge, urlsplit(self.path)
        prefix, kind, self.id, rest = _PATH.fullmatch(url.path).groups()
        route = _ROUTES[self.command, kind + "/ID" * bool(self.id) + rest]
        self.azure, self.dated, self.query = prefix != "v1", prefix == "openai", parse_qs(url.query)
        assert "api-version" in self.query or not self.dated
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with server.work:
            server.routes.append(route)
            server.headers.append(self.headers)
            trouble = server.trouble(route)
            answer = trouble if isinstance(trouble, Fault | Body | Reset) else getattr(server, route)(self)
        if isinstance(trouble, Reset | Unanswered):
            self.close_connection = True
        elif isinstance(answer, Fault):
            self._send(answer.status, _error(answer), answer.headers)
        elif isinstance(answer, Body):
            self._send(answer.status, answer.document)
        elif isinstance(answer, bytes):
            self._send_file(answer, cut=isinstance(trouble, Cut))
        else:
            self._send(200, answer)

    do_DELETE = do_GET

    def _send_file(self, content, cut):
        self.send_response(200)
        self.send_header("Content-Type", "application/octet-stream")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if cut else content)
        self.close_connection = cut
