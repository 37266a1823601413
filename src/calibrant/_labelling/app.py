"""The page's web application. It answers only its own page, on a loopback name."""

import logging
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flask import Flask, Response, abort, request, send_from_directory
from pydantic import ValidationError
from waitress import create_server
from werkzeug.exceptions import HTTPException

from calibrant._errors import CalibrantError, first_problem
from calibrant._labelling.rounds import PlannedSitting
from calibrant._labelling.session import Editor, Sitting, Submission
from calibrant._labelling.views import item_list, item_view
from calibrant._report.html.page import ASSETS

# Any port, so that an SSH tunnel works. Another name is how DNS rebinding would reach the page.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

USUAL_PORT = 8642


def create_app(source: Sitting | PlannedSitting, next_command: str | None = None) -> Flask:
    """`next_command` is shown after the last item of a sample. Rounds have their own."""
    editor = Editor()
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 200_000
    app.before_request(_refuse_strangers)
    app.after_request(_add_headers)
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(CalibrantError, lambda error: ({"error": str(error)}, 422))
    if isinstance(source, PlannedSitting):
        _add_rounds(app, source)

    def current() -> Sitting:
        return source.sitting() if isinstance(source, PlannedSitting) else source

    def view(sitting: Sitting, index: int) -> dict[str, Any]:
        shown = item_view(sitting, index)
        shown["command"] = next_command
        if isinstance(source, PlannedSitting):
            shown["round"] = _round(source)
            shown["covered"] = sitting.covered(sitting.store.answers())
        return shown

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("label.html")

    @app.get("/assets/<name>")
    def asset(name: str) -> Response:
        return send_from_directory(ASSETS, name)

    @app.get("/api/items")
    def items() -> dict[str, Any]:
        return {"items": item_list(current())}

    @app.get("/api/items/next")
    def resume() -> dict[str, Any]:
        sitting = current()
        answers = sitting.store.answers()
        sharing = isinstance(source, PlannedSitting) and "all" not in request.args
        done = sitting.covered(answers) if sharing else sitting.done(answers)
        if all(done):
            return view(sitting, len(done) - 1)
        return view(sitting, done.index(False))

    @app.get("/api/items/<int:index>")
    def item(index: int) -> dict[str, Any]:
        sitting = current()
        if index >= len(sitting.tasks):
            abort(404, "The sample has no such item. Reload the page.")
        return view(sitting, index)

    @app.post("/api/answers")
    def answer() -> dict[str, Any]:
        submission = _read_submission()
        sitting = current()
        if submission.ticket not in sitting.by_ticket:
            abort(
                409, "The server was restarted with other items, anchors or another rater. Reload the page."
            )
        index, asked = sitting.by_ticket[submission.ticket]
        notice = editor.save(sitting, sitting.tasks[index], asked, submission)
        return {**view(sitting, index), "notice": notice}

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        sitting = current()
        undone = editor.undo(sitting)
        if undone is None:
            return {"undone": None}
        index, _ = sitting.by_ticket[undone.ticket]
        return {**view(sitting, index), "undone": undone.ticket, "notice": undone.notice}

    return app


def _add_rounds(app: Flask, planned: PlannedSitting) -> None:
    @app.get("/api/outcome")
    def outcome() -> dict[str, Any]:
        found = planned.outcome()
        sitting = planned.sitting()
        answers = sitting.store.answers()
        return {
            "title": found.title,
            "text": found.text,
            "decision": found.decision,
            "more": found.more,
            "command": found.command,
            "round": _round(planned),
            "done": sitting.done(answers),
            "covered": sitting.covered(answers),
        }

    @app.post("/api/rounds/<int:number>")
    def draw(number: int) -> dict[str, Any]:
        planned.go_on(after=number - 1)
        return {}


def _round(planned: PlannedSitting) -> dict[str, int]:
    return {"number": len(planned.plan.rounds), "most": planned.plan.looks}


def _read_submission() -> Submission:
    try:
        return Submission.model_validate(request.get_json())
    except ValidationError as invalid:
        field, why = first_problem(invalid)
        abort(400, f"{field}: {why}.")


def _refuse_strangers() -> None:
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        abort(403, "This page answers only as 127.0.0.1 or localhost.")
    other_origin = request.headers.get("Origin", f"http://{host}") != f"http://{host}"
    other_site = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    # A link from elsewhere may open the page, which holds no data itself.
    if other_origin or (other_site and request.path != "/"):
        abort(403, "This page answers no other site.")


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def serve(app: Flask, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_ready` is given the page's address once it can be opened."""
    # Waitress warns whenever a request has to wait for a thread, which a page's first load brings about.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        server = create_server(app, sockets=[listener])
        on_ready(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        server.run()


def _listen(port: int | None) -> socket.socket:
    """With no port, the usual one, so that an open tab outlives a restart; or any, if that is taken."""
    if port is None:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", USUAL_PORT))
        port = 0
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise CalibrantError(
            f"Cannot listen on port {port}: {cause}. Choose another, or omit --port."
        ) from None
