"""The page's web application, and serving it. It answers only its own page, on a loopback name."""

import logging
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from flask import Flask, Response, abort, request, send_from_directory
from pydantic import ValidationError
from waitress import create_server
from werkzeug.exceptions import HTTPException

from calibrant._commands import option
from calibrant._errors import CalibrantError, first_problem
from calibrant._labelling.questions import VERDICT
from calibrant._labelling.rounds import RoundsSession
from calibrant._labelling.session import Session, Submission
from calibrant._labelling.views import item_list, item_view
from calibrant._report.html.page import ASSETS

# Any port, so that an SSH tunnel works. Another name is how DNS rebinding would reach the page.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

USUAL_PORT = 8642


def create_app(session: Session) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 200_000
    app.before_request(_refuse_strangers)
    app.after_request(_add_headers)
    app.register_error_handler(ValidationError, lambda bad: ({"error": ": ".join(first_problem(bad))}, 400))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(CalibrantError, lambda error: ({"error": str(error)}, 422))

    @app.before_request
    def refuse_another_raters_tab() -> None:
        """A tab outlives its server, and whoever starts the next one gets the same port."""
        if request.headers.get("X-Session", session.id) != session.id:
            now = f"for {session.store.rater} and {session.store.path}"
            abort(409, f"The server was restarted {now}. Reload the page only to label as that rater.")

    if isinstance(session, RoundsSession):
        _add_rounds(app, session)

    def view(index: int) -> dict[str, Any]:
        shown = item_view(session, index)
        if isinstance(session, RoundsSession):
            return shown | {"round": session.round, "covered": session.covered()}
        if session.rubric.criteria[0].name == VERDICT:  # the page then offers to turn the notes into criteria
            return shown | {"command": str(session.then)}
        return shown

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("label.html")

    @app.get("/assets/<name>")
    def asset(name: str) -> Response:
        return send_from_directory(ASSETS, name)

    @app.get("/images/<name>")
    def image(name: str) -> Response:
        content, media_type = session.images.get(name) or abort(404)
        return Response(content, mimetype=media_type)

    @app.get("/api/items")
    def items() -> dict[str, Any]:
        return {"items": item_list(session)}

    @app.get("/api/items/next")
    def resume() -> dict[str, Any]:
        if isinstance(session, RoundsSession) and "all" not in request.args:
            done = session.covered()
        else:
            done = session.done()
        return view(len(done) - 1 if all(done) else done.index(False))

    @app.get("/api/items/<int:index>")
    def item(index: int) -> dict[str, Any]:
        if index >= len(session.tasks):
            abort(404, "The sample has no such item. Reload the page.")
        return view(index)

    @app.post("/api/answers")
    def answer() -> dict[str, Any]:
        sent = Submission.model_validate(request.get_json())
        if sent.ticket not in session.by_ticket:
            abort(409, "The server was restarted with other items or anchors. Reload the page.")
        notice = session.save(sent, request.headers.get("X-Tab"))
        return view(session.by_ticket[sent.ticket][0]) | {"notice": notice}

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        undone = session.undo(request.headers.get("X-Tab"))
        if undone is None:
            return {"undone": None}
        ticket, notice = undone
        return view(session.by_ticket[ticket][0]) | {"undone": ticket, "notice": notice}

    return app


def _add_rounds(app: Flask, session: RoundsSession) -> None:
    @app.before_request
    def follow_plan() -> None:
        if request.path.startswith("/api/"):
            session.follow_plan()

    @app.get("/api/outcome")
    def outcome() -> dict[str, Any]:
        found = asdict(session.outcome())
        return found | {"round": session.round, "done": session.done(), "covered": session.covered()}

    @app.post("/api/rounds/<int:number>")
    def draw(number: int) -> dict[str, Any]:
        session.go_on(after=number - 1)
        return {}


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
        mend = f"Choose another, or leave {option('port')} out."
        raise CalibrantError(f"Cannot listen on port {port}: {cause}. {mend}") from None
