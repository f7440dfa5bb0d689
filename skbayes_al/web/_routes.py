"""The page's routes."""

import hashlib
import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, jsonify, request, send_from_directory
from werkzeug.exceptions import HTTPException

from .._images import UnreadableImageError
from ..labeling import TableSource, person
from ._guards import add_guards
from ._journal import Journal
from ._lists import Lists
from ._queue import Change, RowQueue
from ._shares import Shares
from ._team import Team
from ._views import Json, Views

MAX_REQUEST_BYTES = 2**20
_MAX_ROWS = 200  # that one request may change, or one tab hold
_SIDES = {"small": 360, "large": 1280}
_STATIC = Path(__file__).with_name("static")
# Windows takes these from its registry, where .js is often text/plain.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def make_app(
    queue: RowQueue,
    token: str,
    finish: Callable[[], None],
    frame_ancestors: str = "'none'",
) -> Flask:
    """Return the page as a WSGI application. ``finish`` is to stop its server."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    add_guards(app, token, frame_ancestors)
    _explain_errors(app)
    views = Views(queue)
    _add_labelling(app, queue, views)
    _add_classes(app, queue)
    _add_views(app, views)

    @app.get("/")
    def page() -> Response:
        return Response((_STATIC / "index.html").read_bytes(), mimetype="text/html")

    @app.get("/static/<name>")
    def static(name: str) -> Response:
        return send_from_directory(
            _STATIC, name, mimetype=_TYPES.get(Path(name).suffix)
        )

    @app.post("/api/finish")
    def stop() -> Response:
        queue.is_finished = True
        (response := jsonify({})).call_on_close(finish)
        return response

    return app


def _explain_errors(app: Flask) -> None:
    @app.errorhandler(Exception)
    def explain(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            text, status = error.description, error.code
        elif isinstance(error, ValueError | OSError):
            text, status = _cause(error), 409
        else:  # a user's model can raise anything
            text, status = f"{type(error).__name__}: {error}", 500
        return Response(text, status, mimetype="text/plain")


def _add_labelling(app: Flask, queue: RowQueue, views: Views) -> None:
    data, job, journal = queue.session.source, queue.session.job, Journal(queue.store)
    # These name the unsaved answers that a browser keeps. Those of format 1 have no
    # checksum, so their name holds a digest of the data.
    facts: list[Any] = [*map(os.path.realpath, (data.path, job.labels[-1])), job.task]
    old = [*facts, data.ids]
    if isinstance(data, TableSource):
        old.append(data.table.frame.iloc[:: 1 + len(data.ids) // 1000].to_csv())
    formats = [(2, facts), (1, old)]
    if job.by:  # so that nobody else's page saves them under another name
        formats.insert(0, (3, [*facts, person(job.by)]))
    prefixes = [
        f"skbayes-al/{version}/{hashlib.sha256(ascii(name).encode()).hexdigest()[:16]}/"
        for version, name in formats
    ]

    @app.get("/api/project")
    def identify() -> Json:
        return {"prefixes": prefixes}

    @app.post("/api/sync")
    def sync() -> Json:
        """Save a tab's answers, and give it more rows and the latest state."""
        body = _body(tab=str, changes=list, held=dict, want=int, need=int)
        changes = list(map(_change, body["changes"]))
        held = body["held"]
        statuses = [*held.values(), *(change.status for change in changes)]
        if any(status not in ("", "skip", "audit", "random") for status in statuses):
            abort(400, "A status must be empty, skip, audit or random.")
        if max(len(changes), body["want"]) > _MAX_ROWS:
            abort(400, f"A request may be for at most {_MAX_ROWS} rows.")
        reply: Json = {"saved": True, "problem": None, "refused": {}, "orphans": []}
        try:
            reply["refused"], reply["orphans"] = queue.save(changes)
        except BlockingIOError:  # over in a moment, so not worth a message
            reply["saved"] = False
        except (OSError, ValueError) as error:
            reply |= {"saved": False, "problem": _cause(error)}
        new, reply["lost"] = queue.hand_out(
            body["tab"], held, body["want"], body["need"]
        )
        reply |= {"items": views.items(list(new)), "state": views.state()}
        with queue.lock:  # after the state, so no answer has a class name older than it
            reply |= journal.since(request.args.get("since", type=int))
        for item, status in zip(reply["items"], new.values(), strict=True):
            item["status"] = item["reason"] = held[item["id"]] = status
        hints = queue.worker.hints
        reply["hints"] = {
            name: hint
            for name, status in held.items()
            if not status and (hint := hints.get(queue.row_of.get(name, -1)))
        }
        return reply

    @app.post("/api/leave")
    def leave() -> Json:
        queue.leave(_body(tab=str)["tab"])
        return {}

    @app.post("/api/audit")
    def audit() -> Json:
        queue.n_audits_wanted = max(_body(rows=int)["rows"], 0)
        return {}

    @app.post("/api/retry")
    def retry() -> Json:
        queue.worker.retry()
        return {}

    @app.get("/image")
    def image() -> Response:
        """Send a new JPEG, never the file: that could be any format, or no image."""
        row = queue.row_of.get(request.args.get("id", ""))
        side = _SIDES.get(request.args.get("size", "large"))
        if row is None or side is None or not data.has_images:
            abort(404, "The data has no such image.")
        try:
            picture = data.thumbnail(row, side)
        except UnreadableImageError as error:
            queue.damaged = queue.damaged | {row: error.reason}
            abort(404, f"This image can't be shown: {error.reason}.")
        picture.save(
            file := io.BytesIO(), "JPEG", quality=92, subsampling=0, comment=b""
        )
        keep = {"Cache-Control": "private, max-age=600"}
        return Response(file.getvalue(), headers=keep, mimetype="image/jpeg")


def _add_classes(app: Flask, queue: RowQueue) -> None:
    store, edit = queue.store, queue.edit_classes

    @app.post("/api/classes")
    def add_class() -> Json:
        return {"undo": edit(store.add_class, _body(name=str)["name"])}

    @app.post("/api/rename")
    def rename_class() -> Json:
        return {"undo": queue.rename_class(**_body(old=str, new=str))}

    @app.post("/api/describe")
    def describe_class() -> Json:
        body = _body(name=str, text=str)
        return {"undo": edit(store.describe_class, body["name"], body["text"])}

    @app.post("/api/order")
    def order_classes() -> Json:
        names = list(map(str, _body(names=list)["names"]))
        return {"undo": edit(store.order_classes, names)}

    @app.post("/api/delete")
    def delete_class() -> Json:
        return {"undo": queue.delete_class(**_body(name=str))}

    @app.post("/api/undo")
    def undo() -> Json:
        queue.undo(**_body(key=int))
        return {}


def _add_views(app: Flask, views: Views) -> None:
    def text(name: str) -> str:
        return request.args.get(name, "")

    app.get("/api/details")(views.details)
    app.get("/api/curve")(views.curve)

    lists, shares = Lists(views), Shares(views.session)
    app.get("/api/suspects")(lists.suspects)

    team = Team(views)
    app.get("/api/agreement")(team.agreement)

    @app.get("/api/disputes")
    def disputes() -> Json:
        n_rows = max(request.args.get("rows", _MAX_ROWS, type=int), 0)
        return team.disputes(n_rows, text("shown"))

    @app.get("/api/shares")
    def estimates() -> Json:
        return shares.view(text("per"))

    @app.get("/api/labels")
    def labels() -> Json:
        return lists.labels(text("query"), text("class"), bool(text("skipped")))

    @app.get("/api/predictions")
    def predictions() -> Json:
        return lists.predictions(text("class"), text("order") != "up")

    @app.get("/api/more")
    def more() -> Json:
        key, start = (request.args.get(x, -1, type=int) for x in ("list", "start"))
        return lists.page(key, max(start, 0))

    @app.get("/api/examples")
    def examples() -> Json:
        return lists.examples(text("class"))

    files = {
        "predictions.csv": views.predictions_file,
        "model.pkl": views.model_file,
        "included.ris": views.references_file,
    }

    @app.get(f"/download/<any{tuple(files)}:name>")
    def download(name: str) -> Response:
        make = files[name]
        headers = {"Content-Disposition": f"attachment; filename={name}"}
        return Response(make(), headers=headers, mimetype="application/octet-stream")


def _body(**types: type) -> Json:
    return _checked(request.get_json(), types)


def _change(sent: Any) -> Change:
    fields = Change._field_defaults | sent if isinstance(sent, dict) else sent
    change = Change(**_checked(fields, Change.__annotations__))
    if not re.fullmatch(r"([0-9]{1,15}-[0-9a-f]+)?", change.checksum):
        abort(400, "A checksum must be one that came with a row.")
    return change


def _checked(value: Any, types: dict[str, type]) -> Json:
    if not isinstance(value, dict) or {k: type(v) for k, v in value.items()} != types:
        fields = ", ".join(f"{name} ({kind.__name__})" for name, kind in types.items())
        abort(400, f"Expected a JSON object with {fields}.")
    return value


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)
