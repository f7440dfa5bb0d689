"""A seeded, hasty user of the labelling page, and a record of what it meant.

The user knows each row's true label, and otherwise only what is on screen. It notices
an answer that the page ignored, and repeats it. It never notices what a slip did.
"""

import random
import signal
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from playwright.sync_api import BrowserContext

from benchmarks.shared.browser_tab import PATIENCE, Screen, Spot, Tab
from benchmarks.shared.page_user import Server

SKIP = "(skipped)"
FAULTS = ("wrong", "unseen", "missing", "not_undone")
Label = frozenset[str] | str | float  # classes and tags are sets of names

_PAUSE_SECONDS = (0.35, 0.7)  # from seeing a row to answering it, at a human's pace
_KEY_GAP_SECONDS, _CLICK_GAP_SECONDS = (0.04, 0.2), (0.08, 0.35)
_NO_PAUSE, _SLIPS = 0.6, 0.2  # shares of the keyboard's answers, and of all gestures
_ANSWERS_PER_ROUND = 250  # in which every episode happens
_GLANCE = 10  # looks, for what the page does without its server


@dataclass
class Ledger:
    meant: dict[str, Label] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)  # each true class's name now

    def copy(self) -> "Ledger":
        return Ledger(dict(self.meant), dict(self.names))

    def rename(self, old: str, new: str) -> None:
        self.names = {k: new if name == old else name for k, name in self.names.items()}
        for row, label in self.meant.items():
            if isinstance(label, frozenset) and old in label:
                self.meant[row] = label - {old} | {new}


@dataclass
class Step:
    """Something to undo: the ledger before it, and how the screen looks without it."""

    before: Ledger
    is_undone: Callable[[Screen], object]
    screen: str


class HastyUser:
    def __init__(
        self,
        context: BrowserContext,
        server: Server,
        truth: dict[str, str],
        task: str,
        seed: int,
        pauses: tuple[float, float] = _PAUSE_SECONDS,
    ) -> None:
        """``task`` is "classes", "tags", "number" or, for classes of images, "grid"."""
        self.context, self.server, self.truth, self.task = context, server, truth, task
        self.rng, self.pauses = random.Random(seed), pauses
        names = [] if task == "number" else sorted(parse(";".join(truth.values())))
        self.ledger = Ledger(names={name: name for name in names})
        self.listed = names
        self.former: dict[str, str] = {}  # a name that another tab may still show
        self.changed: set[str] = set()  # names that another tab may not know yet
        self.history: list[Step] = []
        self.seen: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.trail: list[str] = []
        self.hand, self.slow_until = "keys", 0
        self.tab = self.open_tab()

    def work(self, n_answers: int) -> None:
        episodes = [self.correct] * 4 + [self.undo_several, self.review]
        episodes += [self.slow_down, self.type_while_loading, self.use_second_tab]
        episodes += [self.rename, self.merge] * (self.task != "number")
        episodes *= max(n_answers // _ANSWERS_PER_ROUND, 1)
        episodes += [self.interrupt, self.kill]
        self.rng.shuffle(episodes)
        for place, episode in enumerate([*episodes, None], start=1):
            while self.counts["answers"] < n_answers * place / (len(episodes) + 1):
                self.answer()
            if episode:
                self.tab.note(f"EPISODE {episode.__name__}")
                episode()
        self.tab.until(lambda screen: screen.saved == "All saved")

    def faults(self, labels: Path) -> list[tuple[str, str, Label | None, Label | None]]:
        """List each row on which the file and the ledger differ, with both labels."""
        lines = pd.read_csv(labels, dtype=str, keep_default_na=False)
        assert lines["id"].is_unique
        read = float if self.task == "number" else parse
        saved = {
            row: SKIP if status == "skip" else read(label)
            for row, label, status in lines[["id", "label", "status"]].to_numpy()
            if label or status == "skip"
        }
        meant, found = self.ledger.meant, []
        for row in sorted(saved.keys() | meant.keys()):
            if saved.get(row) != meant.get(row):
                kind = "wrong" if row in self.seen else "unseen"
                kind = kind if row in saved else "missing"
                found.append((kind, row, meant.get(row), saved.get(row)))
        return found

    # Gestures

    def count(self, what: str, detail: object = "") -> None:
        self.counts[what] += 1
        self.tab.note(f"{what.upper()} {detail}")

    def pause(self) -> None:
        self.tab.wait(self.rng.uniform(*self.pauses))

    def press(self, key: str) -> None:
        """Press the key that gives an answer, and perhaps slip."""
        slips = ["doubled", "doubled", "held"] + ["brushed"] * key.isdigit()
        slip = self.rng.choice(slips) if self.rng.random() < _SLIPS else ""
        self.counts["slips"] += bool(slip)
        self.tab.press(key, slip, self.rng.uniform(*_KEY_GAP_SECONDS))

    def click(self, spot: Spot) -> None:
        is_slip = self.rng.random() < 2 * _SLIPS  # many people double-click everything
        self.counts["slips"] += is_slip
        self.tab.click(spot, is_slip * self.rng.uniform(*_CLICK_GAP_SECONDS))

    def use(self, *starts: str) -> None:
        """Click the button or link whose text starts so."""
        self.click(self.tab.find(*starts))

    def go(self, name: str) -> None:
        self.pause()
        self.use(name)

    def clear_box(self) -> None:
        self.tab.press("Control+a")
        self.tab.press("Backspace")

    def close_dialogs(self) -> None:
        while self.tab.look().dialog:  # one that a slip opened
            self.tab.press("Escape")

    # One answer

    def label_for(self, row: str) -> Label:
        if self.task == "number":
            return float(self.truth[row])
        return frozenset(self.ledger.names[name] for name in parse(self.truth[row]))

    def other_label(self, label: Label | None) -> Label:
        while (other := self.label_for(self.rng.choice(list(self.truth)))) == label:
            pass
        return other

    def choose(self, name: str, screen: Screen) -> None:
        """Choose a class, or tick or untick a tag: by its key, a click or typing."""
        press = self.tab.press if self.task == "tags" else self.press
        option = screen.option(name) or screen.option(self.former.get(name))
        if option and self.hand == "mouse":
            self.click(option.spot)
        elif option and option.key and self.hand == "keys":
            press(option.key)
        elif option and (option.name != name or option.is_ticked):
            self.click(option.spot)
        else:
            self.type_name(name)
            press("Enter")

    def type_name(self, name: str) -> None:
        """Type, without looking, the start of a name that no other name has."""
        if name in self.changed:
            self.tab.type(name)
            self.tab.until(
                lambda screen: (
                    screen.typed != name
                    or any(o.is_outlined and o.name == name for o in screen.options)
                )
            )
            return
        others = [spoken(other) for other in {*self.listed, *self.changed} - {name}]
        text = spoken(name)
        starts = (text[:n] for n in range(2, len(text)) if text[n - 1] != " ")
        unique = (s for s in starts if not any(o.startswith(s) for o in others))
        self.tab.type(next(unique, text))

    def give(self, label: Label, screen: Screen) -> None:
        """Make the gestures that give a label to the row in hand."""
        if label == SKIP:
            if self.hand == "mouse" or screen.typed:
                self.use("Skip")
            else:
                self.press("Delete" if self.task == "grid" else "ArrowRight")
            return
        if self.task == "number":
            self.tab.type(f"{label:g}")
        elif self.task == "tags":
            ticked = {option.name for option in screen.options if option.is_ticked}
            ticked = {new for new, old in self.former.items() if old in ticked} | (
                ticked - set(self.former.values())
            )
            for name in sorted(ticked ^ label):
                self.choose(name, screen)
                screen = self.tab.look()
        else:
            return self.choose(min(label), screen)
        self.save()
        if self.task == "number" and self.tab.look().control("Save anyway"):
            self.tab.wait(1)  # to read why the value is questioned
            self.save()

    def save(self) -> None:
        if self.hand == "mouse":
            self.use("Save", "No tags")
        else:
            self.press("Enter")

    def insist(self, act: Callable[[Screen], object], is_done: Callable) -> bool:
        """Act, with or without a pause, and again while the page ignores it.

        Return False if the screen moved on by itself before the hand did.
        """
        if self.rng.random() < 0.25:
            self.hand = self.rng.choice(["keys", "keys", "typing", "mouse"])
        is_hurried = self.hand != "mouse" and self.rng.random() < _NO_PAUSE
        for attempt in range(10):
            if not is_hurried:
                self.pause()
            if is_done(screen := self.tab.look()):
                return attempt > 0
            if attempt and screen.typed:
                self.clear_box()
                screen = self.tab.look()
            pace = "no_pause" if is_hurried else "paced"
            self.counts[pace] += 1
            act(screen)
            if self.tab.watch(is_done, _GLANCE):
                return True
            self.count(f"{pace}_ignored", self.tab.look().status)
            is_hurried, self.hand = False, "mouse" if attempt else self.hand
        raise TimeoutError("\n".join([*self.trail[-60:], "The page takes no answer."]))

    def mean(self, labels: dict[str, Label], is_undone: Callable, screen: str) -> None:
        self.tab.note(f"MEANT {labels}")
        self.history.append(Step(self.ledger.copy(), is_undone, screen))
        self.ledger.meant |= labels
        self.counts["answers"] += len(labels)

    def label(self, labels: dict[str, Label]) -> None:
        self.mean(labels, lambda s: labels.keys() <= {*self.open_rows(s)}, "Label")

    def open_rows(self, screen: Screen) -> list[str]:
        """Return the rows on screen that wait for an answer."""
        if self.task != "grid":
            return [screen.row] * bool(screen.row)
        return [tile.id for tile in screen.tiles if tile.is_drawn and not tile.label]

    def has_rows(self, screen: Screen) -> bool:
        if self.task != "grid":
            return bool(screen.row)
        return bool(screen.tiles) and all(tile.is_drawn for tile in screen.tiles)

    def answer(self, label_for: Callable[[str], Label] | None = None) -> None:
        """Answer the next row or, in Grid, accept the guesses if they look right."""
        if self.slow_until and self.counts["answers"] >= self.slow_until:
            self.tab.delay_replies(0)
            self.slow_until = 0
        screen = self.tab.until(self.has_rows)
        rows = self.open_rows(screen)
        self.seen |= {*rows, *(tile.id for tile in screen.tiles)}
        for row in rows:
            if self.ledger.meant.pop(row, None) is not None:
                self.count("missing", f"{row} is asked for again")
        if self.task == "grid":
            rows = [r for r in rows if parse(screen.tile(r).guess) != self.label_for(r)]
            rows = rows or self.open_rows(screen) * bool(label_for)
            if not rows or (not label_for and self.rng.random() < 0.05):
                return self.accept(screen)
            if not self.select(rows[0]):
                return None
        row = rows[0]
        label = (label_for or self.label_for)(row)
        if not label_for and self.rng.random() < 0.04:
            label = SKIP
        self.tab.note(f"SEES {row}")

        def is_over(screen: Screen) -> bool:
            is_left = self.task == "grid" and not is_selected(screen, row)
            return is_left or row not in self.open_rows(screen)

        if self.insist(lambda screen: self.give(label, screen), is_over):
            self.label({row: label})

    def select(self, row: str) -> bool:
        for _ in range(20):
            screen = self.tab.look()
            ids = [tile.id for tile in screen.tiles]
            if is_selected(screen, row) or row not in ids:
                return row in ids
            before = screen.tiles[: ids.index(row)]
            if self.hand != "mouse" and any(tile.is_selected for tile in before):
                self.tab.press("ArrowRight")
            else:
                self.click(screen.tile(row).spot)
        return False

    def accept(self, first: Screen) -> None:
        """Accept the guesses on screen, perhaps with a correction still in the box."""
        batch, labels, typed = {tile.id for tile in first.tiles}, {}, {}

        def act(screen: Screen) -> None:
            labels.clear()
            typed.clear()
            for tile in screen.tiles:
                if tile.guess and not tile.label:
                    name = {v: k for k, v in self.former.items()}.get(tile.guess)
                    labels[tile.id] = parse(name or tile.guess)
            chosen = [row for row in labels if is_selected(screen, row)]
            if chosen and self.rng.random() < 0.3:
                typed[chosen[0]] = self.other_label(labels.pop(chosen[0]))
                self.type_name(min(typed[chosen[0]]))
            if self.hand == "mouse":
                self.click(screen.controls[screen.control("Accept", "Next")])
            else:
                self.press("Shift+Enter")

        def is_over(screen: Screen) -> bool:
            is_same = {tile.id for tile in screen.tiles} == batch
            return not is_same or not screen.control("Accept", "Next")

        self.pause()  # nobody checks twelve guesses at once
        if self.insist(act, is_over):
            for answers in filter(None, [typed, labels]):
                self.label(answers)

    def undo(self, where: str = "Label") -> None:
        """Undo the last step if it was made on this screen, and see that it worked."""
        if not self.history or self.history[-1].screen != where:
            return
        step, is_label = self.history.pop(), where == "Label"
        self.count("undos")
        if self.hand == "mouse" or not is_label:
            self.pause()
        screen = self.tab.look()
        if button := screen.control("Undo"):
            if self.hand == "mouse" or screen.typed:
                self.tab.wait(0.5)  # two clicks any closer are a double click
                self.use(button)
            elif is_label and self.task != "grid" and self.rng.random() < 0.5:
                self.tab.press("ArrowLeft")
            else:
                self.tab.press("Control+z")
            self.ledger = step.before
        if not (
            button and self.tab.watch(step.is_undone, 60 if is_label else PATIENCE)
        ):
            self.count("not_undone", where)
            self.history.clear()

    # Episodes

    def correct(self) -> None:
        """Give a wrong label, undo it, and give the right one."""
        self.answer(lambda row: self.other_label(self.label_for(row)))
        self.undo()
        self.answer(self.label_for)

    def undo_several(self) -> None:
        for act in (self.answer, self.undo):
            for _ in range(3):
                act()

    def review(self) -> None:
        """Change two recent labels in Review, and undo the second change."""
        self.answer(self.label_for)
        self.go("Review")
        if self.edit() and self.edit():
            self.undo("Review")
        self.go("Label")

    def edit(self) -> bool:
        self.tab.until(lambda s: s.tiles and not s.control("Skip"))
        self.pause()
        tiles = [t for t in self.tab.look().tiles if t.id in self.ledger.meant]
        tile = self.rng.choice([tile for tile in tiles if tile.spot][:8])
        label = self.other_label(self.ledger.meant[tile.id])
        self.click(tile.spot)
        if not self.tab.watch(lambda screen: screen.dialog, _GLANCE):
            self.count("paced_ignored", f"{tile.id} did not stay open")
            return False
        self.tab.note(f"SEES {tile.id}")
        self.insist(
            lambda screen: self.give(label, screen),
            lambda screen: screen.dialog.removeprefix("Row ") != tile.id,
        )
        self.mean(
            {tile.id: label},
            lambda s: s.tile(tile.id) and s.tile(tile.id).label == tile.label,
            "Review",
        )
        self.count("edits")
        self.close_dialogs()
        return True

    def new_name(self) -> str:
        self.changed.add(name := f"kind {len(self.changed):02}")
        return name

    def change_class(self, old: str, new: str) -> None:
        """Rename or merge a class, on the screen that lists them."""
        button = f"Rename or merge {old}"
        while not (screen := self.tab.look()).dialog:
            self.go(button)
        self.tab.type(new)
        while self.tab.look().typed != new:  # a slip took the focus from the box
            self.go("New name")
            self.clear_box()
            self.tab.type(new)
        self.press("Enter")
        self.tab.until(lambda now: now.dialog != screen.dialog)
        self.close_dialogs()
        self.tab.until(lambda screen: button not in screen.controls)
        self.changed |= {old, new}
        self.mean({}, lambda screen: button in screen.controls, "Classes")
        self.ledger.rename(old, new)
        self.count("class_changes", f"{old} to {new}")

    def common_name(self) -> str:
        return min(self.other_label(frozenset()))

    def rename(self) -> None:
        """Rename a class twice, and undo the second."""
        self.go("Tags" if self.task == "tags" else "Classes")
        self.change_class(self.common_name(), name := self.new_name())
        self.change_class(name, self.new_name())
        self.undo("Classes")
        self.go("Label")

    def merge(self) -> None:
        """Add and use a class, merge it wrongly, undo that, and merge it again."""
        self.go(classes := "Tags" if self.task == "tags" else "Classes")
        self.use("Name of a new")
        self.tab.type(spare := self.new_name())
        self.press("Enter")
        self.tab.until(lambda s: f"Rename or merge {spare}" in s.controls)
        self.history.clear()
        self.go("Label")
        for _ in range(2):
            self.answer(lambda row: frozenset([spare]))
        self.go(classes)
        self.change_class(spare, self.common_name())
        self.undo("Classes")
        if f"Rename or merge {spare}" in self.tab.look().controls:
            self.change_class(spare, self.common_name())
        self.go("Label")

    def slow_down(self) -> None:
        self.tab.delay_replies(self.rng.uniform(0.3, 1.5))
        self.slow_until = self.counts["answers"] + 15

    def use_up_rows(self) -> None:
        while self.has_rows(self.tab.look()):
            self.answer()

    def type_while_loading(self) -> None:
        """Outrun the server, and go on typing as the next row arrives."""
        self.tab.until(self.has_rows)
        self.tab.hold_replies()
        self.use_up_rows()
        label = self.other_label(frozenset())
        text = f"{label:g}" if self.task == "number" else spoken(min(label))[:8]
        self.tab.type(text[:1], 0.1)
        self.tab.release_replies()
        self.tab.type(text[1:], 0.1)
        self.tab.press("Enter")
        self.count("typed_while_loading")
        self.tab.until(self.has_rows)
        self.pause()
        if self.tab.look().typed:
            self.clear_box()

    def open_tab(self) -> Tab:
        self.tab = Tab(self.context, self.server.url, self.trail)
        self.history.clear()
        if self.task == "grid":
            self.tab.until(lambda screen: screen.row)
            while self.tab.look().row:
                self.go("Grid")
        return self.tab

    def use_second_tab(self) -> None:
        """Label, edit and rename in another tab, and come back to the first's row."""
        first, second = self.tab, self.open_tab()
        for _ in range(3):
            self.answer()
        self.review()
        if self.task != "number":
            self.go("Tags" if self.task == "tags" else "Classes")
            first.hold_replies()  # so that it still shows the old name
            self.change_class(old := self.common_name(), new := self.new_name())
            self.former = {new: old}
        second.until(lambda screen: screen.saved == "All saved")
        self.tab = first
        self.history.clear()
        first.page.bring_to_front()
        if self.former:
            self.answer_by_old_name(old, new)
        second.page.close()
        self.count("second_tabs")

    def answer_by_old_name(self, old: str, new: str) -> None:
        screen = self.tab.look()
        if screen.option(old) and self.open_rows(screen):
            self.answer(lambda row: frozenset([new]))
        self.tab.release_replies()
        self.tab.watch(lambda s: s.option(new) or not s.option(old), 20 * _GLANCE)
        self.former = {}

    def interrupt(self) -> None:
        self.restart(signal.SIGINT)

    def kill(self) -> None:
        self.restart(signal.SIGKILL)

    def restart(self, how: signal.Signals) -> None:
        """Stop the server just after an answer, go on a little, and start it again."""
        self.answer()
        self.server.stop(how)
        for _ in range(2):
            if self.has_rows(self.tab.look()):
                self.answer()
        self.server.start()
        old = self.tab
        self.open_tab()
        self.answer()
        old.page.close()
        self.count("restarts")


def parse(label: str) -> frozenset[str]:
    return frozenset(filter(None, label.split(";")))


def spoken(name: str) -> str:
    return name.lower().replace("_", " ")


def is_selected(screen: Screen, row: str) -> bool:
    return any(tile.is_selected and tile.id == row for tile in screen.tiles)
