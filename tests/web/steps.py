"""What a person does on the page and sees there, for the browser tests."""

import re
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Session

ROW = "#stage[data-id]:not([data-id=''])"
SKIPPED = "(skipped)"
# The clock gains a microsecond a reading, and still says which event came first.
_STOP_THE_CLOCK = """() => {
  let time = performance.now();
  const stamps = new WeakMap();
  const real = Object.getOwnPropertyDescriptor(Event.prototype, "timeStamp");
  performance.now = () => (time += 0.001);
  Object.defineProperty(Event.prototype, "timeStamp", {
    get() {
      if (!stamps.has(this)) stamps.set(this, performance.now());
      return stamps.get(this);
    },
  });
  return () => {
    delete performance.now;
    Object.defineProperty(Event.prototype, "timeStamp", real);
  };
}"""


def expect(target):
    from playwright.sync_api import expect

    return expect(target)


# Setting the scene


def listed(*lines):
    Path("classes.txt").write_text("\n".join(lines), encoding="utf-8")
    return Path("classes.txt")


def taught(project, n_rows, data="data.csv", names=None, **flags):
    """Start a page whose model has learnt the first rows, under any other names."""
    labels = list(project.truth.items())[:n_rows]
    labels = {row: (names or {}).get(label, label) for row, label in labels}
    (client := project.open(data, **flags)).save(labels)
    client.wait()
    return client, labels


def weights(project):
    """Start a page that asks for numbers."""
    lengths = np.random.default_rng(0).normal(200, 14, 40).round(2)
    table = {"id": [f"p{i}" for i in range(40)], "length": lengths}
    pd.DataFrame(table).to_csv("data.csv", index=False)
    return project.open(task="number")


def visit(page, client, screen="label"):
    page.goto(f"{client.address}#{screen}")
    expect(page.locator("nav [aria-current]")).to_be_visible()
    return page


def second_tab(page, client, screen="label"):
    return visit(page.context.new_page(), client, screen)


@contextmanager
def at_once(page):
    """Let no time pass for the page, however long a busy machine takes."""
    restart = page.evaluate_handle(_STOP_THE_CLOCK)
    yield
    restart.evaluate("restart => restart()")


def hold_replies(page):
    """Leave a tab with no news from the server. Return the function that ends this."""
    held = []
    page.route("**/api/sync?*", lambda route: held.append(route), times=1)
    until(page, lambda: held)
    return held[0].continue_


@contextmanager
def slow_model(step):
    """Keep the model from finishing a step: "embed" or "refit"."""
    is_over, real = threading.Event(), getattr(Session, step)

    def wait(*args, **kwargs):
        is_over.wait()
        return real(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Session, step, wait)
        try:
            yield
        finally:
            is_over.set()


# Acting


def pause(page, seconds=0.55):
    """Wait, so that the next gesture is not dropped as an accidental repeat."""
    page.wait_for_timeout(1000 * seconds)


def glance(page):
    """Pause, from when the screen has been drawn."""
    for _ in range(2):
        page.evaluate(
            "new Promise((go) => requestAnimationFrame(() => setTimeout(go)))"
        )
    pause(page)


def until(page, test):
    for _ in range(2400):  # not a deadline, which a busy machine could miss
        if test():
            return
        pause(page, 0.05)
    raise AssertionError("It never happened.")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def answer(page, *keys):
    """Look at the row on screen, and press keys for it. Return its id."""
    row = shown(page)
    pause(page, 0.3)
    press(page, *keys)
    return row


def double_click(target):
    with at_once(target.page):
        target.dblclick()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def option(page, name):
    return page.locator(".option").filter(has=page.get_by_text(name, exact=True))


def accept(page):
    return page.get_by_role("button", name=re.compile(r"^Accept \d+ guess"))


def centre(target):
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def go(page, screen):
    page.get_by_role("link", name=screen, exact=True).click()
    expect(page.locator("nav [aria-current]")).to_have_text(screen)


def rename(page, old, new):
    """Rename or merge a class, on the Classes screen."""
    page.get_by_label(f"Rename or merge {old}", exact=True).click()
    page.get_by_label("New name").fill(new)
    press(page, "Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_label(f"Rename or merge {old}", exact=True)).to_have_count(0)
    pause(page, 0.3)


def grid(page, n_guesses=11):
    """Look at a whole batch in Grid. Its tenth row is an audit row, with no guess."""
    shown(page)
    button(page, "Grid").click()
    expect(page.locator(".tile")).to_have_count(12)
    expect(page.locator(".tile .chip.guess")).to_have_count(n_guesses)
    until(page, lambda: n_pictures(page) == 12)
    glance(page)
    return tiles(page)


def change(page, row, *keys):
    """Open a row of a list, and press keys in its dialog."""
    entry(page, row).click()
    expect(page.get_by_role("dialog")).to_be_visible()
    pause(page, 0.3)
    press(page, *keys)
    expect(page.get_by_role("dialog")).to_have_count(0)


# Looking


def shown(page):
    return page.locator(ROW).get_attribute("data-id")


def ids(targets):
    return targets.evaluate_all("all => all.map((one) => one.dataset.id)")


def entry(page, row):
    return page.locator(f'.entry[data-id="{row}"]')


def tile(page, row):
    return page.locator(f'.tile[data-id="{row}"]')


def tiles(page):
    """Return each tile's guess, or None, in the order on screen."""
    read = "(one) => [one.dataset.id, one.querySelector('.chip.guess')?.textContent]"
    return dict(page.locator(".tile").evaluate_all(f"all => all.map({read})"))


def guesses(batch):
    return {row: guess for row, guess in batch.items() if guess}


def n_pictures(page):
    count = "all => all.filter((one) => one.naturalWidth).length"
    return page.locator("#stage img").evaluate_all(count)


def filed(project):
    """Return the labels and the skips in the labels file."""
    if not Path("labels.csv").exists():
        return {}
    rows = project.read()
    answers = rows["label"].mask(rows["status"] == "skip", SKIPPED)
    return answers[answers != ""].to_dict()


def saved(page, project):
    """Return the file's answers, once the page says that it has them all."""
    expect(page.locator("#saved")).to_have_text("All saved")
    return filed(project)
