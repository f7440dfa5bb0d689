"""Handing rows to tabs and taking their answers. Nothing here waits for the model."""

import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..labeling import SIGNS, Classes, Session, Snapshot, Undo
from ._worker import Worker

# One row in ten is an audit row, which costs the model little. Users can ask for more.
_PICKS_PER_AUDIT = 9
_LEASE_SECONDS = 150.0  # browsers wake a hidden tab only once a minute
_FIRST_PICKS_SECONDS = 2.0  # for the first picks, after which random rows will do
_SHUTDOWN_SECONDS = 2.5  # a tab asks every second, and a hidden one every other
_LOW_QUEUE = 16
_MAX_UNDOS = 200
_DRAWN = ("audit", "random")


class Change(NamedTuple):
    """A tab's answer for a row that it saw with the label ``was``.

    With no label, the status "skip" skips the row, and "" forgets its answer.
    ``reason`` and ``checksum`` are those that the row came with. Classes have the
    names of the store's ``round``, by default the latest. A ``ruling`` settles a
    dispute, or ``overrules`` the ruling ``was``. Forgetting it opens the dispute again.
    """

    key: str
    id: str
    label: str
    status: str
    was: str
    reason: str = ""
    checksum: str = ""
    round: int = sys.maxsize
    ruling: bool = False
    overrules: bool = False


class _RowIsGoneError(ValueError):
    """An answer that a browser kept is for a row that the data no longer has."""


@dataclass
class _Tab:
    rows: dict[int, str] = field(default_factory=dict)  # with the status to save
    seen: float = 0.0


class RowQueue:
    """Knows which tab holds which rows, and passes their answers to the store."""

    def __init__(self, session: Session) -> None:
        self.session, self.store = session, session.store
        self.worker = Worker(session, self._on_screen, self._revealed_rows)
        self.row_of = {name: row for row, name in enumerate(session.source.ids)}
        self.n_audits_wanted, self.is_finished = 0, False
        self.damaged: dict[int, str] = {}  # images that can't be shown, and why
        self.revealed: set[int] = set()  # rows shown with other people's answers
        if (sought := session.goal.sought) is not None:
            self.store.offer([sought])
            if len(self.store.classes) == 1 and session.task is Classes:
                self.store.offer([f"not {sought}"])
        self._tabs: dict[str, _Tab] = {}
        self._returned: list[int] = []
        self._applied: deque[str] = deque(maxlen=2000)
        self._undos: dict[int, Undo] = {}
        self._n_picks_since_audit = self._n_edits = 0
        self.lock = threading.RLock()
        self._opened = time.monotonic()

    # Labels and classes

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Save the changes to the store that are made inside, and refit if need be."""
        with self.lock:
            store = self.store
            answers, classes = store.answers, (store.classes, store.descriptions)
            try:
                with store.saving():
                    yield
            finally:
                has_changed = (store.classes, store.descriptions) != classes
                if store.answers is not answers or has_changed:
                    self.worker.wake()

    def save(self, changes: Sequence[Change]) -> tuple[dict[str, str], list[str]]:
        """Put changes on disk. Return why any were refused, and which have no row.

        If it raises, none is saved. A change that is sent twice counts once.
        """
        refused, orphans = {}, []
        with self.lock:
            with self.saving():
                for change in changes:
                    try:
                        if change.key not in self._applied:
                            self._apply(change)
                    except ValueError as error:
                        refused[change.key] = str(error)
                        orphans += [change.key] * isinstance(error, _RowIsGoneError)
            self._applied.extend(c.key for c in changes if c.key not in refused)
        return refused, orphans

    def _apply(self, change: Change) -> None:
        store, row = self.store, self._row(change)
        label, was = (store.today(x, change.round) for x in (change.label, change.was))
        label, now = store.tidy(label), store.mine.label[row]
        if change.ruling:
            seen = [was] if change.overrules else []
            self._rule(row, label, change.status == "skip", seen)
            return
        if now not in (label, was) and now != store.tidy(was):
            raise ValueError(
                "Another tab or program has since "
                + (f"labelled it {now!r}." if now else "removed its label.")
            )
        reasons = change.reason, change.status, self._held().get(row, "")
        reason = "" if now else next((r for r in reasons if r in _DRAWN), "")
        if label and (label != now or was):  # or else it was sent before
            store.label(row, label, reason)
        elif not label and change.status == "skip":
            store.skip(row, reason)
        elif not label:
            store.forget(row)

    def _rule(self, row: int, label: str, is_skip: bool, seen: list[str]) -> None:
        """Give or withdraw a ruling, but never replace one that was not ``seen``."""
        store, answers = self.store, self.store.answers
        if not (label or is_skip):
            try:
                store.unrule(row)
            except ValueError:
                if answers.ruled[row]:  # or else it was sent before
                    raise
        elif answers.ruled[row] and (now := answers.label[row]) not in [label, *seen]:
            how = f"as {now!r}" if now else "by skipping it"
            raise ValueError(f"That dispute has since been settled {how}.")
        else:
            store.rule(row, label)

    def _row(self, change: Change) -> int:
        """Find a change's row, which may have been answered before the data changed."""
        row, checksums = self.row_of.get(change.id), self.session.source.checksums
        if change.checksum and (
            row is None or not checksums.fits(change.checksum, row)
        ):
            row = (
                found[0] if len(found := checksums.find(change.checksum)) == 1 else None
            )
        if row is None:
            raise _RowIsGoneError("The data has no such row.")
        return row

    @property
    def classes(self) -> list[str]:
        """The classes or tags, in the order of their keys. That of --find is first."""
        return sorted(
            self.store.classes, key=lambda name: name != self.session.goal.sought
        )

    def edit_classes(self, edit: Callable[..., Undo], *args: Any) -> int:
        """Make one of the store's edits to the classes. Return a key for `undo`."""
        with self.lock:
            with self.saving():
                undo = edit(*args)
            self._n_edits += 1
            self._undos[self._n_edits] = undo
            self._undos.pop(self._n_edits - _MAX_UNDOS, None)
            return self._n_edits

    def undo(self, key: int) -> None:
        with self.lock:
            if key not in self._undos:
                raise ValueError("That change is too old to undo.")
            with self.saving():
                self._undos[key]()
            del self._undos[key]

    def rename_class(self, old: str, new: str) -> int:
        return self.edit_classes(
            self.store.rename_class, self._check_editable(old), new
        )

    def delete_class(self, name: str) -> int:
        return self.edit_classes(self.store.delete_class, self._check_editable(name))

    def _check_editable(self, name: str) -> str:
        if name == self.session.goal.sought:
            raise ValueError(
                f"{name!r} is named in --find, so it can't be renamed or deleted."
            )
        return name

    # Rows to label

    def _on_screen(self) -> list[int]:
        """Return the rows, other than audits, that are about to be labelled."""
        with self.lock:
            held = [row for row, status in self._held().items() if status != "audit"]
            return held + self._returned

    def _held(self) -> dict[int, str]:
        return {r: s for tab in self._tabs.values() for r, s in tab.rows.items()}

    def _revealed_rows(self, now: Snapshot) -> np.ndarray:
        """Return the rows whose answers by other people the page has shown."""
        answers = now.answers
        with self.lock:
            (is_shown := np.zeros_like(answers.skipped))[list(self.revealed)] = True
        if (extreme := self.session.goal.extreme) is not None and self.store.by:
            # Progress names each row that has had the best number so far.
            read = answers.oldest_first(np.flatnonzero(answers.label != ""))
            values = SIGNS[extreme] * answers.label[read].astype(float)
            is_shown[read[values == np.maximum.accumulate(values)]] = True
        return np.flatnonzero(is_shown & ~answers.unanswered)

    def _askable(self, now: Snapshot) -> np.ndarray:
        """Return a mask of the rows that this person can still answer blind."""
        (askable := self.session.askable(now))[self._revealed_rows(now)] = False
        return askable

    def due(self) -> set[int]:
        """Return the rows that a tab holds, or that are next to be handed out."""
        with self.lock:
            askable = self._askable(self.session.now())
            rows = [*self._held(), *self._returned, *(self.worker.picks or [])]
            return {row for row in rows if askable[row]}

    def leave(self, name: str) -> None:
        """Offer a closed tab's rows to the next that asks."""
        with self.lock:
            rows = self._tabs.pop(name, _Tab()).rows
            self._returned += [row for row, status in rows.items() if not status]
            if "audit" in rows.values():
                self._n_picks_since_audit = _PICKS_PER_AUDIT

    def wait_for_tabs(self) -> None:
        """Give the open tabs a moment to hear of the end, and to save and leave."""
        self.is_finished, start = True, time.monotonic()
        while time.monotonic() - start < _SHUTDOWN_SECONDS and any(
            start - tab.seen < _SHUTDOWN_SECONDS for tab in list(self._tabs.values())
        ):
            time.sleep(0.05)

    def hand_out(
        self, name: str, held: dict[str, str], n_wanted: int, n_needed: int
    ) -> tuple[dict[int, str], list[str]]:
        """Give a tab more rows, with their statuses, and name those that it has lost.

        If the picks run out during a refit, random rows make up ``n_needed``.
        """
        with self.lock:
            now, snapshot = time.monotonic(), self.session.now()
            self._tabs.pop(name, None)
            for other, tab in list(self._tabs.items()):
                if now - tab.seen > _LEASE_SECONDS:
                    self.leave(other)
            free = self._askable(snapshot)
            free[[*self._held(), *self.damaged]] = False
            kept = {
                row: status
                for id_, status in held.items()
                if (row := self.row_of.get(id_)) is not None and free[row]
            }
            lost = [id_ for id_ in held if self.row_of.get(id_) not in kept]
            self._tabs[name] = _Tab(kept, now)
            free &= self.session.encoding.readable
            free &= ~np.isin(copies := snapshot.copies, copies[list(self._held())])
            new: dict[int, str] = {}
            while len(new) < n_wanted and (
                found := self._next(snapshot, free, len(new) < n_needed)
            ):
                row, status = found
                new[row] = kept[row] = status
                free[copies == copies[row]] = False
            self._returned = [row for row in self._returned if free[row]]
            worker = self.worker
            n_queued = int(free[worker.picks or []].sum())
            if new and n_queued < _LOW_QUEUE and not worker.is_busy:
                worker.wake()
            return new, lost

    def _next(
        self, now: Snapshot, free: np.ndarray, is_needed: bool
    ) -> tuple[int, str] | None:
        goal, worker = self.session.goal, self.worker
        is_due = goal.seeks_accuracy and self._n_picks_since_audit >= _PICKS_PER_AUDIT
        n_audits = int(is_due or self.n_audits_wanted > 0)
        n_picks, n_drawn = goal.n_to_draw(worker.search, 1, n_audits)
        if n_drawn:
            own = free & self.session.share(now)
            rows = goal.draw_interleaved(now, own)
            if len(rows) < self.n_audits_wanted:  # asked for, so beyond those kept
                rows = pd.unique(np.r_[rows, goal.draw(now, own)])
            self._n_picks_since_audit = 0
            self.n_audits_wanted = max(min(self.n_audits_wanted, len(rows)) - 1, 0)
            if len(rows) or not n_picks:
                return next(((int(row), goal.reason) for row in rows), None)
        row = next((r for r in self._returned + (worker.picks or []) if free[r]), None)
        waited = time.monotonic() - self._opened > _FIRST_PICKS_SECONDS
        # While the model loads, a tab is kept full, so that it fetches images ahead.
        if row is None and (waited if worker.picks is None else is_needed):
            order, own = now.readable_order, free & self.session.share(now)
            # From the far end, since audits take the front.
            row = next(map(int, order[own[order]][::-1]), None)
        if row is None:
            return None
        self._n_picks_since_audit += 1
        return row, "audit" if now.answers.reason[row] == "audit" else ""

    def n_audits_left(self) -> int:
        now = self.session.now()
        firsts = now.copies[self.session.share(now) & now.encoding.readable]
        return int(np.count_nonzero(np.bincount(firsts)))

    def counts(self) -> Counter[str]:
        """Count each class's rows, with the audit's but without other people's."""
        labels = self.store.mine.label
        return self.session.task.counts(labels[labels != ""])
