"""Handing rows to tabs and taking their answers. Nothing here waits for the model."""

import re
import threading
import time
import unicodedata
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..labeling import PICKS_PER_AUDIT, LabelsFile, Session
from ._worker import Worker

MAX_NAME = 200
_LEASE_SECONDS = 150.0  # browsers wake a hidden tab only once a minute
_PATIENCE_SECONDS = 2.0  # for the first picks, after which random rows will do
_LOW_QUEUE = 16


class Change(NamedTuple):
    """A tab's answer for a row that it saw with the label ``was``.

    With no label, the status "skip" skips the row, and "" forgets its answer.
    """

    key: str
    id: str
    label: str
    status: str
    was: str


@dataclass
class _Tab:
    rows: dict[int, str] = field(default_factory=dict)  # each with its status to be
    seen: float = 0.0


class RowQueue:
    """The page's state: who holds which rows, the classes, and what is on disk."""

    def __init__(
        self, session: Session, file: LabelsFile, classes: Iterable[str] = ()
    ) -> None:
        self.file, self.session = file, session
        self.worker = Worker(self.session, self._on_screen)
        self.row_of = {name: row for row, name in enumerate(self.session.source.ids)}
        self.news: list[str] = []
        self.n_audits_wanted = 0
        self._fixed = list(classes)
        self._classes = dict.fromkeys([*classes, *self._used_classes()])
        if (sought := self.session.job.find) is not None:
            self._classes = dict.fromkeys([sought, *self._classes])
            if len(self._classes) == 1 and self.session.job.task == "classes":
                self._classes[f"not {sought}"] = None
        self._tabs: dict[str, _Tab] = {}
        self._returned: list[int] = []
        self._applied: deque[str] = deque(maxlen=2000)
        self._n_picks_since_audit = 0
        self._lock = threading.RLock()
        self._opened = time.monotonic()

    # Labels

    @contextmanager
    def _saving(self) -> Iterator[list[int]]:
        """Write the rows that are put in the list, or undo the changes to them."""
        session = self.session
        with self._lock:
            if news := self.file.follow():
                self.news.append(news)
                self._list_used_classes()
                self.worker.wake()
            before, rows = (session.answers, session.store.listed_classes), list[int]()
            try:
                yield rows
                if rows:
                    self.file.save(list(dict.fromkeys(rows)))
            except BaseException:
                session.store.answers, session.store.listed_classes = before
                raise
            if rows:
                self.worker.wake()

    def save(self, changes: Sequence[Change]) -> dict[str, str]:
        """Put changes on disk, and return why any were refused, by key.

        If it raises, none is saved. A change that is sent twice counts once.
        """
        refused = {}
        with self._lock:
            with self._saving() as rows:
                for change in changes:
                    try:
                        if change.key not in self._applied:
                            rows.append(self._apply(change))
                    except ValueError as error:
                        refused[change.key] = str(error)
            self._applied.extend(c.key for c in changes if c.key not in refused)
            if rows:
                self._list_used_classes()
        return refused

    def _apply(self, change: Change) -> int:
        session = self.session
        if (row := self.row_of.get(change.id)) is None:
            raise ValueError("The data has no row with that id.")
        label, now = self._tidy(change.label), session.answers.label[row]
        if now not in (label, change.was) and now != session.task.tidy(change.was):
            raise ValueError(
                "Another tab or program has since "
                + (f"labelled it {now!r}." if now else "removed its label.")
            )
        if label != now:
            self.file.check_can_change(row, forget=not (label or change.status))
        if label:
            audit, drawn = (change.status == s and not now for s in ("audit", "random"))
            session.store.label(row, label, audit=audit, at_random=drawn)
        elif change.status == "skip":
            session.store.skip(row)
        else:
            session.store.forget(row)
        return row

    def _tidy(self, text: str) -> str:
        """Spell a label as it will be read back from the file."""
        label = self.session.task.tidy(unicodedata.normalize("NFC", text))
        for name in self.session.task.split(label):
            is_odd = len(name) > MAX_NAME or re.search(r"[\0-\x1f\ud800-\udfff]", name)
            if is_odd and name not in self._classes:
                raise ValueError(
                    f"A name must be one line of at most {MAX_NAME} characters."
                )
        return label

    # Classes

    @property
    def classes(self) -> list[str]:
        """The classes or tags, in an order that new ones do not disturb."""
        return list(self._classes)

    def _used_classes(self) -> list[str]:
        """Return those listed, then the rest by first use, so keys outlast a run."""
        session, answers = self.session, self.session.answers
        rows = answers.oldest_first(np.flatnonzero(answers.label != ""))
        used = session.task.counts(dict.fromkeys(answers.label[rows]))
        return [*session.store.listed_classes, *used]

    def _list_used_classes(self) -> None:
        for name in self._used_classes():
            if name not in self._classes:
                self._list_class(name)

    def _list_class(self, name: str) -> None:
        self._classes = self._classes | {name: None}
        if (listed := self.session.store.listed_classes) and name not in listed:
            self.session.store.add_class(name)

    def add_class(self, name: str) -> None:
        with self._lock:
            self._list_class(self.session.store.one_name(self._tidy(name)))

    def rename_class(self, old: str, new: str) -> None:
        """Rename a class or, if ``new`` is one already, merge the two."""
        with self._lock:
            if old not in self._classes:
                raise ValueError(f"There is no class {old[:MAX_NAME]!r} any more.")
            if old in self._fixed:
                raise ValueError(f"{old!r} is named in your code, so rename it there.")
            if old == self.session.job.find:
                raise ValueError(f"{old!r} is named in --find, so it keeps its name.")
            new = self.session.store.one_name(self._tidy(new))
            with self._saving() as rows:
                rows += self.session.store.rename_class(old, new).tolist()
                for row in rows:
                    self.file.check_can_change(row)
            is_merge = new in self._classes and new != old
            names = [name for name in self._classes if name != old or not is_merge]
            self._classes = dict.fromkeys(new if n == old else n for n in names)
            self.worker.wake()

    # Rows to label

    def _on_screen(self) -> list[int]:
        """Return the rows, other than audits, that are about to be labelled."""
        with self._lock:
            held = [row for row, status in self._held().items() if status != "audit"]
            return held + self._returned

    def _held(self) -> dict[int, str]:
        return {r: s for tab in self._tabs.values() for r, s in tab.rows.items()}

    def leave(self, name: str) -> None:
        """Offer a closed tab's rows to the next that asks."""
        with self._lock:
            rows = self._tabs.pop(name, _Tab()).rows
            self._returned += [row for row, status in rows.items() if not status]
            if "audit" in rows.values():
                self._n_picks_since_audit = PICKS_PER_AUDIT

    def deal(
        self, name: str, held: dict[str, str], n_wanted: int, n_needed: int
    ) -> tuple[dict[int, str], list[str]]:
        """Give a tab more rows, with their statuses, and name those that it has lost.

        If the picks run out during a refit, random rows make up ``n_needed``.
        """
        with self._lock:
            now, answers = time.monotonic(), self.session.answers
            self._tabs.pop(name, None)
            for other, tab in list(self._tabs.items()):
                if now - tab.seen > _LEASE_SECONDS:
                    self.leave(other)
            free = answers.unanswered
            free[list(self._held())] = False
            kept = {
                row: status
                for id_, status in held.items()
                if (row := self.row_of.get(id_)) is not None and free[row]
            }
            lost = [id_ for id_ in held if self.row_of.get(id_) not in kept]
            self._tabs[name] = _Tab(kept, now)
            free &= self.session.encoding.readable
            free[list(kept)] = False
            new: dict[int, str] = {}
            while len(new) < n_wanted and (
                found := self._next(free, len(new) < n_needed)
            ):
                row, status = found
                new[row], kept[row], free[row] = status, status, False
            self._returned = [row for row in self._returned if free[row]]
            worker = self.worker
            n_queued = int(free[worker.picks or []].sum())
            if new and n_queued < _LOW_QUEUE and not worker.is_busy:
                worker.wake()
            return new, lost

    def _next(self, free: np.ndarray, is_needed: bool) -> tuple[int, str] | None:
        session, worker = self.session, self.worker
        answers = session.answers
        if session.job.find is not None:
            if worker.search is None or worker.search.needs_random:
                order = session.now().readable_order
                return next(((int(row), "random") for row in order[free[order]]), None)
        elif self.n_audits_wanted or self._n_picks_since_audit >= PICKS_PER_AUDIT:
            rows = self._audit_rows(free)
            self._n_picks_since_audit = 0
            self.n_audits_wanted = min(self.n_audits_wanted, len(rows))
            if len(rows):
                self.n_audits_wanted = max(self.n_audits_wanted - 1, 0)
                return int(rows[0]), "audit"
        row = next((r for r in self._returned + (worker.picks or []) if free[r]), None)
        waited = time.monotonic() - self._opened > _PATIENCE_SECONDS
        # While the model loads, a tab is kept full, so that it fetches images ahead.
        if row is None and (waited if worker.picks is None else is_needed):
            order = session.now().readable_order
            # From the far end, since audits take the front.
            row = next(map(int, order[free[order]][::-1]), None)
        if row is None:
            return None
        self._n_picks_since_audit += 1
        return row, answers.status[row]

    def _audit_rows(self, free: np.ndarray) -> np.ndarray:
        """Return the audit's rows left blank in a file, then those kept for it."""
        status = self.session.answers.status
        rows = np.concatenate(
            [np.flatnonzero(status == "audit"), self.session.kept_for_audits]
        )
        return rows[free[rows]]

    def n_audits_left(self) -> int:
        return len(set(self._audit_rows(self.session.answers.unanswered)))

    def counts(self) -> Counter[str]:
        """Count each class's rows, with the audit's."""
        labels = self.session.answers.label
        return self.session.task.counts(labels[labels != ""])
