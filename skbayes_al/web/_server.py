"""Serving the page on loopback until the user has finished."""

import logging
import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .._utils import write_atomically
from ._queue import RowQueue
from ._worker import limit_blas_threads

# A browser keeps unsaved labels by port, so a restart should find the same one.
DEFAULT_PORT = 8750
_FRAME_SECONDS = 5  # for a notebook to load the page, before a tab is opened instead


def check_extra() -> None:
    if not (find_spec("flask") and find_spec("waitress")):
        raise ImportError(
            'The labelling page needs Flask and Waitress: pip install "skbayes-al[web]"'
        )


def _port_file(labels: Path) -> Path:
    return labels.with_name(f".{labels.name}.port")


def _last_port(labels: Path) -> int | None:
    """Return the port of a page on this labels file that stopped without Finish."""
    with suppress(OSError, ValueError):
        return int(_port_file(labels).read_text())
    return None


def listen(port: int | None, labels: Path) -> socket.socket:
    """Take the port or, by default, the last or usual one if it is free, else any."""
    if port is None:
        for usual in filter(None, [_last_port(labels), DEFAULT_PORT]):
            with suppress(OSError, ValueError):
                return listen(usual, labels)
    if port is not None and not 0 <= port < 2**16:
        raise ValueError(f"The port must be between 0 and 65535; got {port}.")
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise OSError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another port."
        ) from error


@contextmanager
def running(
    queue: RowQueue,
    listener: socket.socket,
    frame_ancestors: str = "'none'",
    on_visit: Callable[[], None] = lambda: None,
) -> Iterator[tuple[str, threading.Event]]:
    """Serve in the background. Yield the address, and the event that Finish sets."""
    from flask import request
    from waitress import create_server, wasyncore

    from ._routes import MAX_REQUEST_BYTES, make_app

    token, finished = secrets.token_urlsafe(24), threading.Event()
    app = make_app(queue, token, finished.set, frame_ancestors)
    # After the guards. A frame that the browser refuses gets the page, but never posts.
    app.before_request(lambda: on_visit() if request.method == "POST" else None)
    connections: dict[int, Any] = {}
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid's thumbnails
    server = create_server(
        app,
        map=connections,
        sockets=[listener],
        threads=8,
        max_request_body_size=MAX_REQUEST_BYTES,
        max_request_header_size=2**16,
    )
    stopping = threading.Event()

    def poll() -> None:
        while not stopping.is_set():
            wasyncore.loop(timeout=1, use_poll=True, map=connections, count=1)

    thread = threading.Thread(target=poll, name="skbayes-al page", daemon=True)
    address = f"http://127.0.0.1:{(port := listener.getsockname()[1])}/?token={token}"
    _remember_port(queue, port)
    thread.start()
    queue.worker.start()
    try:
        yield address, finished
    finally:
        server.task_dispatcher.shutdown()  # lets a running save finish
        stopping.set()
        server.pull_trigger()
        thread.join()
        # Not on the polling thread, which could close the trigger as it is pulled.
        wasyncore.close_all(connections)
        queue.worker.stop()
        if finished.is_set():
            _port_file(queue.session.job.labels[-1]).unlink(missing_ok=True)


def _remember_port(queue: RowQueue, port: int) -> None:
    labels = queue.session.job.labels[-1]
    if (last := _last_port(labels)) not in (None, port):
        queue.session.notes.warn(
            f"The page last ran on port {last}, and a browser keeps unsaved answers by "
            "port. If it showed any as not saved, start again on that port, or press "
            '"Download unsaved" in the old tab and add that file to --labels.'
        )
    with suppress(OSError):  # a full disk is reported when a label is saved
        write_atomically(_port_file(labels), str(port))


def serve(
    queue: RowQueue,
    listener: socket.socket,
    announce: Callable[[str], None],
    open_browser: bool,
    frame_ancestors: str = "'none'",
) -> None:
    """Serve until Finish is pressed on the page, or until an interrupt.

    If some origins may frame the page, a tab is opened only when no frame shows it.
    """
    visited = threading.Event()
    with (
        limit_blas_threads(),
        running(queue, listener, frame_ancestors, visited.set) as (address, finished),
        suppress(KeyboardInterrupt),
    ):
        announce(address)
        if open_browser and frame_ancestors != "'none'":
            open_browser = not visited.wait(_FRAME_SECONDS)
        if open_browser:  # in a thread, since a text-mode browser blocks
            threading.Thread(
                target=webbrowser.open, args=[address], daemon=True
            ).start()
        try:
            while not finished.is_set():
                time.sleep(0.1)  # on Windows, Ctrl-C does not end a wait on an event
        finally:
            queue.wait_for_tabs()
