"""`web.label` in a notebook, with stand-ins for IPython and for Jupyter's page."""

import _thread
import queue
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from modAL.models import ActiveLearner

from skbayes_al import GPClassifier, web
from skbayes_al.web import _server

PATIENCE = 120


class Notebook:
    """IPython as `web.label` sees it, with one cell's output."""

    def __init__(self):
        self.shell = SimpleNamespace(kernel=object())
        self.output, self.shown, self.tabs = None, queue.Queue(), queue.Queue()

    def get_ipython(self):
        return self.shell

    def DisplayHandle(self):
        return self

    def display(self, bundle, raw):
        self.update(bundle, raw)
        self.shown.put(bundle)

    def update(self, bundle, raw):
        assert raw
        self.output = bundle


@pytest.fixture
def notebook(project, monkeypatch):
    notebook = Notebook()
    monkeypatch.setitem(sys.modules, "IPython", notebook)
    monkeypatch.setitem(sys.modules, "IPython.display", notebook)
    monkeypatch.setattr("webbrowser.open", notebook.tabs.put)
    monkeypatch.setattr(_server, "_FRAME_SECONDS", PATIENCE)
    return notebook


def label(**options):
    X = np.random.default_rng(0).normal(size=(30, 2))
    learner = ActiveLearner(GPClassifier(random_state=0))
    return web.label(learner, X, classes=["a", "b"], port=0, **options)


def address_in(output):
    return output["text/plain"].split()[-1]


@contextmanager
def running_cell(notebook, project, **options):
    """Give the cell's HTML and a client, and press Finish at the end."""
    with ThreadPoolExecutor() as pool:
        call = pool.submit(label, **options)
        output = notebook.shown.get(timeout=PATIENCE)
        client = project.Client(address_in(output))
        try:
            yield output["text/html"], client
        finally:
            client.post("finish")
        call.result()


@pytest.fixture
def jupyter():
    """Return a function that serves some HTML on another local port."""
    from werkzeug import Response
    from werkzeug.serving import make_server

    response = Response(mimetype="text/html")
    server = make_server("127.0.0.1", 0, response, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()

    def host(html):
        response.set_data(f"<!doctype html>{html}")
        return f"http://127.0.0.1:{server.port}/"

    yield host
    server.shutdown()


def row_in_frame(page):
    return page.frame_locator("iframe").locator("#stage[data-id]:not([data-id=''])")


def test_keys_label_in_the_cell_and_no_tab_opens(any_page, notebook, project, jupyter):
    from playwright.sync_api import expect

    with running_cell(notebook, project) as (html, client):
        any_page.goto(jupyter(html))
        expect(any_page.get_by_role("link")).to_have_attribute("href", client.address)
        expect(
            any_page.frame_locator("iframe").locator("kbd:visible").first
        ).to_be_visible()
        given = {}
        for key, name in ["1a", "2b"]:
            given[row := row_in_frame(any_page).get_attribute("data-id")] = name
            any_page.keyboard.press(key)
            expect(row_in_frame(any_page)).not_to_have_attribute("data-id", row)
        saving = any_page.frame_locator("iframe").locator("#saved")
        expect(saving).to_have_text("All saved")
    assert project.saved() == given
    assert notebook.tabs.empty()
    assert notebook.output == {
        "text/plain": "The page has stopped. Labels are in labels.csv."
    }


@pytest.mark.parametrize("editor", ["textarea", "div contenteditable"])
def test_code_being_typed_is_not_a_label(any_page, notebook, project, jupyter, editor):
    with running_cell(notebook, project) as (html, _):
        any_page.goto(jupyter(f"<{editor} id=cell></{editor.split()[0]}>"))
        (cell := any_page.locator("#cell")).press_sequentially("x=")
        cell.evaluate("(at, html) => at.insertAdjacentHTML('beforebegin', html)", html)
        row_in_frame(any_page).wait_for()
        any_page.keyboard.type("12")
        assert cell.evaluate("at => at.value ?? at.textContent") == "x=12"
    assert notebook.output["text/plain"].endswith("No label was saved.")


def test_outside_a_notebook_no_frame_loads(browser, project, jupyter):
    project.messages()
    with browser.new_context() as context:
        page = context.new_page()
        with page.expect_console_message(lambda m: "frame-ancestors 'none'" in m.text):
            page.goto(jupyter(f"<iframe src='{project.open().address}'></iframe>"))


def test_a_notebook_lets_in_local_frames_and_nothing_more(notebook, project):
    with running_cell(notebook, project) as (_, client):
        policy = client.get("").headers["Content-Security-Policy"]
        assert policy.partition("frame-ancestors")[2].split() == [
            *("http://localhost:*", "http://127.0.0.1:*"),
            *("vscode-webview:", "vscode-file:"),
        ]
        url = client.url("api/project")
        assert client.http.get(url).ok
        assert client.http.get(url.partition("?")[0]).status_code == 403
        for headers in [
            {"Host": "site.test"},
            {"Origin": "http://localhost:8888"},
            {"Origin": "vscode-webview://a"},
        ]:
            assert client.http.get(url, headers=headers).status_code == 403


def test_a_tab_opens_if_the_cell_cannot_show_the_page(notebook, project, monkeypatch):
    """As in Spyder, or when the browser fetches the frame and then refuses it."""
    monkeypatch.setattr(_server, "_FRAME_SECONDS", 0.5)
    with running_cell(notebook, project) as (_, client):
        assert client.get("").ok
        assert client.http.post(client.url("api/sync") + "old").status_code == 403
        assert notebook.tabs.get(timeout=PATIENCE) == client.address


def test_no_tab_opens_if_none_is_wanted(notebook, project, monkeypatch):
    monkeypatch.setattr(_server, "_FRAME_SECONDS", 0)
    with running_cell(notebook, project, open_browser=False) as (html, client):
        assert "<iframe" in html
        client.wait()
    assert notebook.tabs.empty()


@pytest.fixture
def interruptible():
    """A shell starts its background jobs deaf to Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_keeps_the_labels_and_removes_the_frame(notebook, project):
    def work():
        client = project.Client(address_in(notebook.shown.get(timeout=PATIENCE)))
        try:
            client.save({"3": "a", "5": "b"})
        finally:
            _thread.interrupt_main()

    threading.Thread(target=work, daemon=True).start()
    positions, y = label()
    assert (positions.tolist(), y.tolist()) == ([2, 4], ["a", "b"])
    assert list(notebook.output) == ["text/plain"]
    assert "token" not in notebook.output["text/plain"]


@pytest.mark.parametrize("shell", [None, SimpleNamespace()], ids=["script", "terminal"])
def test_ipython_without_a_kernel_is_no_notebook(notebook, project, capsys, shell):
    notebook.shell = shell
    with ThreadPoolExecutor() as pool:
        call = pool.submit(label)
        client = project.Client(notebook.tabs.get(timeout=PATIENCE))
        policy = client.get("").headers["Content-Security-Policy"]
        client.post("finish")
        call.result()
    assert policy.endswith("frame-ancestors 'none'")
    assert re.findall(r"http\S+", capsys.readouterr().out) == [client.address]
    assert notebook.output is None
