"""The page's web application. It answers only its own page, on a loopback name."""

import re
from dataclasses import asdict
from typing import Any

from flask import Flask, Response, abort, request, send_from_directory
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException

from calibrant._errors import CalibrantError
from calibrant._labelling.sitting import Asked, Sitting
from calibrant._labelling.store import RaterAnswer
from calibrant._report.html.blocks import blocks_of, fields_shown
from calibrant._report.html.page import ASSETS

# Any port, so that an SSH tunnel works. Another name is how DNS rebinding would reach the page.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Given(BaseModel):
    """With no `answer` key, only the note is saved."""

    ticket: str
    answer: str | None = Field(None, max_length=2000)
    note: str = Field("", max_length=10_000)


def create_app(sitting: Sitting) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 100_000
    app.before_request(_refuse_strangers)
    app.after_request(_add_headers)
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(CalibrantError, lambda error: ({"error": str(error)}, 422))
    places = {
        sitting.ticket(asked): (index, asked)
        for index, task in enumerate(sitting.tasks)
        for asked in task.asked
    }

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("label.html")

    @app.get("/assets/<name>")
    def asset(name: str) -> Response:
        return send_from_directory(ASSETS, name)

    @app.get("/api/items/next")
    def resume() -> dict[str, Any]:
        done = sitting.done(sitting.store.answers())
        return _view(sitting, done.index(False) if False in done else len(done) - 1)

    @app.get("/api/items/<int:index>")
    def item(index: int) -> dict[str, Any]:
        if index >= len(sitting.tasks):
            abort(404, "The sample has no such item. Reload the page.")
        return _view(sitting, index)

    @app.post("/api/answers")
    def answer() -> dict[str, Any]:
        try:
            given = _Given.model_validate(request.get_json())
        except ValidationError as invalid:
            first = invalid.errors()[0]
            abort(400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
        if given.ticket not in places:
            abort(
                409, "The server was restarted with other items, anchors or another rater. Reload the page."
            )
        index, asked = places[given.ticket]
        note = "\n".join(given.note.strip().splitlines()) or None
        if "answer" in given.model_fields_set:
            sitting.save_label(sitting.tasks[index], asked, given.answer, note)
        else:
            sitting.save_note(sitting.tasks[index], asked, note)
        return _view(sitting, index)

    return app


def _refuse_strangers() -> None:
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        abort(403, "This page answers only as 127.0.0.1 or localhost.")
    foreign = request.headers.get("Origin", f"http://{host}") != f"http://{host}"
    # A link from elsewhere may open the page, which holds no data itself.
    fetched = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and request.path != "/"
    if foreign or fetched:
        abort(403, "This page answers no other site.")


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _view(sitting: Sitting, index: int) -> dict[str, Any]:
    """All that the browser learns of an item. It holds only fields that a criterion shows."""
    task, answers = sitting.tasks[index], sitting.store.answers()
    fields = [fields_shown(asked.question.criterion, task.item) for asked in task.asked]
    return {
        "rubric": sitting.rubric.name,
        "rater": sitting.store.rater,
        "file": str(sitting.store.path),
        "index": index,
        "done": sitting.done(answers),
        "blocks": [asdict(block) for block in blocks_of(task.item, (f for own in fields for f in own))],
        "questions": [
            {"ticket": sitting.ticket(asked), "fields": own, **_question(asked, answers.get(asked.key))}
            for asked, own in zip(task.asked, fields, strict=True)
        ],
    }


def _question(asked: Asked, answer: RaterAnswer | None) -> dict[str, Any]:
    question, label = asked.question, asked.standing(answer)
    return {
        "criterion": question.criterion.name,
        "step": question.step,
        "kind": question.kind,
        "text": question.text,
        "choices": [asdict(choice) for choice in question.choices],
        "label": label,
        "met": (answer.met or "").split() if answer and label else [],
        "note": (answer and answer.note) or "",
        "changed": asked.change_since(answer),
    }
