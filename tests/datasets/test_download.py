"""Downloads, from a server on loopback."""

import hashlib
import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pooch
import pytest

from skbayes_al.datasets import _archive, _mnist, fetch_mnist
from skbayes_al.datasets._archive import Archive


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.n_requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(self.server.length))
        self.end_headers()
        self.wfile.write(self.server.body)


@pytest.fixture
def server(tmp_path, monkeypatch):
    content = io.BytesIO()
    X, y = np.full((3, 28, 28), 7, np.uint8), np.arange(3)
    np.savez(content, x_train=X, y_train=y, x_test=X, y_test=y)
    body = content.getvalue()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body, server.length = 200, body, len(body)
        server.n_requests = 0
        url = f"http://127.0.0.1:{server.server_port}/mnist.npz"
        archive = Archive(url, hashlib.sha256(body).hexdigest())
        monkeypatch.setattr(_mnist, "_ARCHIVE", archive)
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_download_is_cached_and_a_damaged_cache_replaced(server, tmp_path):
    assert fetch_mnist().y_train.tolist() == [0, 1, 2]
    fetch_mnist()
    assert server.n_requests == 1
    (tmp_path / "mnist.npz").write_bytes(b"damaged")
    assert (fetch_mnist().X_test == 7).all()
    assert server.n_requests == 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "answered 404"),
        ({"body": b"half"}, "a broken one|wrong checksum"),
        ({"body": b"other", "length": 5}, "wrong checksum"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, fault, message):
    vars(server).update(fault)
    with pytest.raises(OSError, match=f"({message}).*--source"):
        fetch_mnist()
    assert not list(tmp_path.iterdir())


def test_a_silent_server_is_given_up_on(server, monkeypatch):
    server.shutdown()  # it still listens, and never answers
    monkeypatch.setattr(_archive, "_TIMEOUT", 0.05)
    with pytest.raises(ConnectionError, match="a broken one"):
        fetch_mnist()


def test_no_connection(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(ConnectionError, match="no connection"):
        fetch_mnist()
