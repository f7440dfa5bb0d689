"""Small data, a page served in this process, and the browsers that visit it."""

import os
import shutil
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from PIL import Image

from skbayes_al import labeling
from skbayes_al.labeling import Job, Session, _task
from skbayes_al.labeling._source import _encoders
from skbayes_al.web import _queue, _worker
from skbayes_al.web._server import listen, running

PATIENCE_MS = 120_000
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
FIREFOX_PREFERENCES = {  # Playwright turns off updates, telemetry and the like
    "network.dns.disabled": True,  # with no proxy either, no other host is in reach
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "ui.primaryPointerCapabilities": 6,  # a mouse, or the page hides its keys' hints
}


class Client:
    """Sends the requests that one tab would."""

    def __init__(self, address):
        self.address, self.tab, self.held = address, uuid.uuid4().hex, {}
        self.http = requests.Session()
        self.http.trust_env = False

    def url(self, path):
        return self.address.replace("/?", f"/{path}?")

    def get(self, path, **query):
        return self.http.get(self.url(path), params=query)

    def post(self, path, **body):
        return self.http.post(self.url(f"api/{path}"), json=body)

    def sync(self, *changes, want=0):
        changes = [
            {"key": uuid.uuid4().hex, "status": "", "was": ""} | change
            for change in changes
        ]
        body = {"changes": changes, "held": self.held, "want": want, "need": want}
        response = self.post("sync", tab=self.tab, **body)
        assert response.ok, response.text
        reply = response.json()
        self.held = {k: v for k, v in self.held.items() if k not in reply["lost"]}
        self.held |= {item["id"]: item["status"] for item in reply["items"]}
        return reply

    def save(self, labels):
        reply = self.sync(*({"id": k, "label": v} for k, v in labels.items()))
        assert reply["saved"] and not reply["refused"], reply

    def label(self, truth, n_rows):
        """Answer the next rows, and return them."""
        items = self.sync(want=n_rows)["items"]
        answers = [
            {"id": i["id"], "label": truth[i["id"]], "status": i["status"]}
            for i in items
        ]
        assert not self.sync(*answers)["refused"]
        return items

    def wait(self, test=lambda state: not state["busy"] and not state["pending"]):
        for _ in range(1200):  # not a deadline, which a busy machine could miss
            if test(state := self.sync()["state"]):
                return state
            time.sleep(0.05)
        raise AssertionError(state)


class Project:
    """A folder with data in it, on which pages are opened."""

    Client = Client

    def __init__(self):
        self.truth, self.stack = {}, ExitStack()

    def messages(self, n_classes=3, n_rows=90):
        names = [f"{a}{b}" for b in ("card", "loan", "fee") for a in "bdgkmprst"]
        names = ["card", "loan", "fee"] if n_classes == 3 else names[:n_classes]
        rng = np.random.default_rng(0)
        self.truth = {f"m{i}": names[i % n_classes] for i in range(n_rows)}
        texts = [
            f"about {name} {name} {' '.join(rng.choice(['my', 'a', 'it', 'so'], 4))}"
            for name in self.truth.values()
        ]
        repeats = pd.Series(texts).groupby(texts).cumcount()  # copies share a label
        texts = [text + " so" * n for text, n in zip(texts, repeats, strict=True)]
        frame = pd.DataFrame({"id": list(self.truth), "message": texts})
        frame.to_csv("data.csv", index=False)
        return frame

    def photos(self, n_images=40):
        Path("photos/a b").mkdir(parents=True)
        rng = np.random.default_rng(0)
        for i in range(n_images):
            name, colour = [("red", (200, 40, 40)), ("blue", (40, 40, 200))][i % 2]
            pixels = colour + rng.integers(-30, 30, (12, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(f"photos/a b/{i}#é.png")
            self.truth[f"a b/{i}#é.png"] = name

    def classes(self):
        Path("classes.txt").write_text("\n".join(dict.fromkeys(self.truth.values())))
        return Path("classes.txt")

    def open(self, data="data.csv", labels=(), port=0, **flags):
        """Start a page as the command does, after stopping any other."""
        self.close()
        job = Job(Path(data), list(map(Path, labels)), **flags)
        source = labeling.open_source(job, notes := labeling.Notes())
        job = labeling.with_page_file(job, source, notes)
        self.stack.enter_context(labeling.claimed(job.labels[-1]))
        self.store = labeling.Store(job, source, notes, writes=True)
        self.queue = _queue.RowQueue(Session(job, notes, store=self.store))
        listener = self.stack.enter_context(listen(port, job.labels[-1]))
        self.port = listener.getsockname()[1]
        address, self.finished = self.stack.enter_context(running(self.queue, listener))
        return Client(address)

    def close(self):
        self.stack.close()

    def read(self, path="labels.csv"):
        return pd.read_csv(path, dtype=str, keep_default_na=False).set_index("id")

    def reread(self, *files, data="data.csv", **flags):
        """Return the labels that the commands find in some files."""
        session = Session(Job(Path(data), list(map(Path, files)), **flags))
        pairs = zip(session.source.ids, session.answers.label, strict=True)
        return {name: label for name, label in pairs if label}

    def saved(self):
        return self.read()["label"].to_dict()

    def edit(self, text, path="labels.csv"):
        """Write a file as another program did a moment ago."""
        Path(path).write_text(text, encoding="utf-8")
        os.utime(path, (time.time() - 5,) * 2)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """With nothing to download, and quick models in place of the nets."""
    pytest.importorskip("flask")
    pytest.importorskip("waitress")
    from sklearn.pipeline import make_pipeline

    from skbayes_al import GPClassifier
    from skbayes_al.labeling._source._steps import Flatten

    def stand_in(job):
        return make_pipeline(Flatten(), GPClassifier(random_state=0))

    monkeypatch.setattr(_task, "_net", stand_in)
    monkeypatch.setattr(_encoders, "_has_extra", lambda: False)
    monkeypatch.setattr(_queue, "_FIRST_PICKS_SECONDS", 0)
    monkeypatch.setattr(_worker, "_IDLE_SECONDS", 0.2)
    monkeypatch.chdir(tmp_path)
    yield (project := Project())
    project.close()


def _lack(what):
    lack = pytest.fail if os.environ.get("SKBAYES_AL_REQUIRE_BROWSER") else pytest.skip
    lack(f"The page's browser tests need {what}")


@pytest.fixture(scope="module")
def playwright():
    try:
        from playwright.sync_api import expect, sync_playwright
    except ImportError:
        _lack("Playwright: pip install playwright")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    if not (path := shutil.which("chromium")):
        _lack("chromium on the PATH")
    return playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture(scope="module")
def firefox(playwright):
    """A stock Firefox, which this channel drives by WebDriver BiDi."""
    from playwright.sync_api import Error

    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        _lack("firefox-esr or firefox on the PATH")
    firefox = playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=path,
        firefox_user_prefs=FIREFOX_PREFERENCES,
    )
    try:
        firefox.new_context().close()
    except Error as error:
        if "unknown command" not in error.message:
            raise
        _lack(
            f"a Playwright that is not too new for Firefox {firefox.version}, as in "
            f"the test extra: pip install 'playwright<1.65'. {error.message}"
        )
    return firefox


@contextmanager
def _checked_tab(browser):
    context, faults = browser.new_context(), []
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda error: faults.append(str(error.error)))
    context.on("console", lambda m: "Security" in m.text and faults.append(m.text))
    context.on("request", lambda r: "//127.0.0.1:" in r.url or faults.append(r.url))
    context.on("dialog", lambda dialog: dialog.accept())
    yield context.new_page()
    context.close()
    assert not faults


@pytest.fixture
def page(browser, project):
    """A Chromium tab: no script may fail, break the policy or call another host."""
    with _checked_tab(browser) as page:
        yield page


@pytest.fixture(params=["browser", "firefox"], ids=["chromium", "firefox"])
def any_page(request, project):
    """As `page`, in Chromium and then in Firefox.

    Keys, held keys, single clicks, `set_offline` and `route.continue_` work in both.
    In Firefox only the front tab has the focus, so call `bring_to_front` before keys
    go to an older one. Its scroll bars take up width. And these fail there:

    - `dblclick` gives two single clicks, each with a `detail` of 1.
    - A request has no `post_data`, so `route.fetch` hangs on a POST.
    - `emulate_media` does nothing, and there is no CDP session for an input method.
    - Keys do not reach a frame from another site.
    - `expect_download` never hears of a download.
    - `screenshot` adds a style, which breaks the page's policy.
    """
    with _checked_tab(request.getfixturevalue(request.param)) as page:
        yield page
