"""A scripted user of the labelling page, in Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Page, sync_playwright

ADDRESS = re.compile(r"http://\S+")
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
_NEXT_ROW = """last => new Promise(function check(resolve) {
    const id = document.querySelector("#stage")?.dataset.id;
    id && id !== last ? resolve(id) : setTimeout(check, 10, resolve);
})"""
_OUTLINED = 'document.querySelector(".option.active .name")?.textContent'


@contextmanager
def browser_page() -> Iterator[Page]:
    if (chromium := shutil.which("chromium")) is None:
        raise SystemExit("This needs chromium on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        page = browser.new_context(viewport={"width": 1280, "height": 800}).new_page()
        page.set_default_timeout(600_000)
        yield page


class Server:
    """``skbayes-al label`` in a new process, which starts again on the same port.

    It runs the copy of the package that this process imports.
    """

    def __init__(self, *words: object, env: dict[str, str] | None = None) -> None:
        checkout = Path(find_spec("skbayes_al").origin).parents[1]
        paths = filter(None, [str(checkout), os.environ.get("PYTHONPATH")])
        self.env = {**(env or os.environ), "PYTHONPATH": os.pathsep.join(paths)}
        self.words, self.url = [*map(str, words), "--no-browser"], ""

    def start(self) -> None:
        command = [sys.executable, "-P", "-m", "skbayes_al", "label", *self.words]
        command += ["--port", str(urlsplit(self.url).port or 0)]
        self.process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            text=True,
            env=self.env,
            # A shell's background job would pass on that it ignores Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        lines = self.process.stdout
        self.url = next((line.strip() for line in lines if ADDRESS.match(line)), "")
        if not self.url:
            raise RuntimeError(f"skbayes-al label ended with {self.process.wait()}.")

    def stop(self, how: signal.Signals) -> None:
        self.process.send_signal(how)
        self.process.communicate()

    def __enter__(self) -> "Server":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()


def next_row(page: Page, last: str | None = None) -> str:
    """Wait until another row shows, and return its id."""
    return page.evaluate(_NEXT_ROW, last)


def type_label(page: Page, label: str, pause: float = 0) -> None:
    """Choose the class of just this name, or add it: Enter might take a longer one."""
    page.keyboard.press("/")
    page.keyboard.insert_text(label)
    while page.evaluate(_OUTLINED) not in (label, f"Add the class “{label}”"):
        page.keyboard.press("ArrowDown")
    time.sleep(pause)
    page.keyboard.press("Enter")


def state(page: Page) -> dict:
    return page.evaluate("import('/static/server.js').then(({app}) => app.state)")


def wait_for_features(page: Page) -> None:
    page.wait_for_selector("#stage")
    page.wait_for_selector("#reading", state="hidden", timeout=0)
    while state(page)["busy"]:
        page.wait_for_timeout(200)


def wait_until_saved(page: Page) -> None:
    page.get_by_text("All saved").wait_for()
