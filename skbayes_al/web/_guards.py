"""The checks that every request passes first, and the headers of every reply."""

import re
import secrets

from flask import Flask, Response, abort, request

# Any port, because a tunnel's near end may have another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors {}"
)
_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_WRONG_TOKEN = (
    "This address lacks the right token. Open the whole address that skbayes-al "
    "printed when it started; it is new each time."
)


def add_guards(app: Flask, token: str, frame_ancestors: str) -> None:
    @app.before_request
    def check() -> None:
        host = request.headers.get("Host", "")
        if not _LOOPBACK.fullmatch(host):  # DNS rebinding
            abort(403, "Open the page as 127.0.0.1 or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "Requests from other sites are refused.")
        given = request.args.get("token", "").encode(errors="replace")
        # Static files need no token: they hold no data, and scripts import each other.
        is_open = request.endpoint == "static"
        if not is_open and not secrets.compare_digest(given, token.encode()):
            abort(403, _WRONG_TOKEN)

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers["Content-Security-Policy"] = _POLICY.format(frame_ancestors)
        response.headers.setdefault("Cache-Control", "no-store")
        return response
