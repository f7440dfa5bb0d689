"""The slow work, on threads of its own: features, colleagues' files and the model."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_info, threadpool_limits

from ..labeling import Audit, Best, Fit, Search, Session, Settling, Snapshot

# Enough for a minute of quick labelling, should a refit take that long.
_QUEUE = 48
_FIRST_ROWS = 32
_CHUNK_SECONDS = 4.0
_IDLE_SECONDS = 3.0
_FOLLOW_SECONDS = 1.0
_HINTS = 12


class _Stopped(BaseException):
    """Ends the embedding of a chunk early."""


def limit_blas_threads() -> threadpool_limits:
    """Keep BLAS, whose idle threads spin, off the core that the browser needs."""
    now = [pool["num_threads"] for pool in threadpool_info()]
    return threadpool_limits(min([max(cpu_count() - 1, 1), *now]), "blas")


class Worker:
    """Keeps a session's model up to date. Requests only read what it last published.

    ``picks`` are the rows to ask for next, best first, and ``hints`` the model's
    predictions for those and for the rows on screen. ``errors`` has the cause of each
    failed task. Classes have the names of the store's ``round``, which came after
    ``renames``.
    """

    def __init__(
        self,
        session: Session,
        on_screen: Callable[[], list[int]],
        revealed_rows: Callable[[Snapshot], np.ndarray],
    ) -> None:
        self.session, self._on_screen, self._revealed_rows = (
            session,
            on_screen,
            revealed_rows,
        )
        self.round, self.renames = session.store.round, session.store.renames
        self.picks: list[int] | None = None
        self.hints: dict[int, dict[str, Any]] = {}
        self.errors: dict[str, str] = {}
        self.warnings: list[str] = []
        self.audit: Audit | None = None
        self.sample_warnings: list[str] = []
        self.team_notes: list[str] = []
        self.search: Search | None = None
        self.best: Best | None = None
        self.settling = Settling([])
        self._n_woken, self._n_served, self._is_embedding = 0, 0, True
        self._pace = 0  # labels that arrived during the last refit and query
        self._settled: Fit | None = None
        self._stop, self._work = threading.Event(), threading.Event()
        self._retry = threading.Event()
        tasks = {"features": self._embed, "model": self._learn}
        if session.store.by:
            tasks["colleagues"] = self._follow
        self._threads = [
            threading.Thread(target=task, name=f"skbayes-al {name}", daemon=True)
            for name, task in tasks.items()
        ]

    @property
    def is_busy(self) -> bool:
        """Whether newer picks are on their way."""
        is_embedding = self._is_embedding and "features" not in self.errors
        return is_embedding or self._n_served != self._n_woken

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Wait for the running step: Python can crash if it exits during one."""
        for event in (self._stop, self._work, self._retry):
            event.set()
        for thread in self._threads:
            thread.join()

    def wake(self) -> None:
        """Refit if the labels have changed, and pick new rows."""
        self._n_woken += 1
        self._work.set()

    def retry(self) -> None:
        """Try the failed tasks again."""
        self._retry.set()
        self.wake()

    @contextmanager
    def _reporting(self, task: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a user's model can raise anything
            self.errors = self.errors | {task: f"{type(error).__name__}: {error}"}
        else:
            if task in self.errors:
                self.errors = {k: why for k, why in self.errors.items() if k != task}

    def _follow(self) -> None:
        while not self._stop.wait(_FOLLOW_SECONDS):
            with self._reporting("colleagues"):
                if self.session.store.follow():
                    self.wake()

    def _embed(self) -> None:
        def check(done: int, total: int) -> None:
            if self._stop.is_set():
                raise _Stopped

        limit, n_left, n_announced = _FIRST_ROWS, 1, 0
        while n_left and not self._stop.is_set():
            start = time.perf_counter()
            try:
                with self._reporting("features"):
                    n_left = self.session.embed(limit, check)
            except _Stopped:
                return
            if "features" in self.errors:
                self._retry.wait()
                self._retry.clear()
                continue
            if time.perf_counter() - start < _CHUNK_SECONDS:
                limit *= 2
            n_ready = int(self.session.encoding.ready.sum())
            if not n_left or n_ready > 1.2 * n_announced:
                n_announced = n_ready
                self.wake()
        self._is_embedding = False

    def _learn(self) -> None:
        while True:
            self._work.wait(_IDLE_SECONDS)
            self._work.clear()
            n_woken = self._n_woken
            has_work = n_woken != self._n_served
            if self._stop.is_set():
                return
            if has_work and self.session.encoding.ready.any():
                self._update()
            self._n_served = n_woken
            if not self._stop.is_set():
                self._check_settling(is_idle=not has_work)

    def _update(self) -> None:
        session = self.session
        n_labels = session.answers.training.sum()
        round, renames = session.store.round, session.store.renames
        with self._reporting("team"):
            self.team_notes = session.team_notes()
        with self._reporting("refit"):
            session.refit()
        if "refit" in self.errors:  # so the last fit stays, with its names
            round, renames = self.round, self.renames
        if self._stop.is_set():
            return
        with self._reporting("query"):
            self.warnings = session.status().warnings
            self.search = session.search()
            asked = self._on_screen()
            # These will be labelled before the query ends, so it must avoid similar
            # rows.
            is_open = session.askable() & (session.answers.reason != "audit")
            due = [row for row in self.picks or [] if is_open[row] and row not in asked]
            due = due[: 0 if session.goal.sought else self._pace]
            exclude = self._revealed_rows(session.now())
            picks = due + session.suggest(_QUEUE, exclude, asked=asked + due).tolist()
            self._pace = max(session.answers.training.sum() - n_labels, 0)
            self.hints = self._hints([*picks, *self._on_screen()], round)
            self.picks = picks
            audit = session.audit()
            # After a rename, this fit's answers would count as wrong.
            if renames == session.store.renames:
                self.audit, self.round, self.renames = audit, round, renames
            if session.goal.sought is None:
                self.sample_warnings = session.sample_warnings(session.sample())
            if session.goal.seeks_accuracy:
                self.settling = session.settling(self.settling)
            # After a failed refit, the last fit has not seen the newest labels.
            self.best = session.best(with_chance="refit" not in self.errors)

    def _hints(self, rows: list[int], round_: int) -> dict[int, dict[str, Any]]:
        session = self.session
        is_wanted = session.encoding.ready & session.store.mine.unanswered
        rows = [row for row in rows if is_wanted[row]]
        if (
            not rows
            or not session.goal.gives_probabilities
            or session.job.weak_labels  # a guess would reveal the hidden column
            or (view := session.hints(rows)) is None
        ):
            return {}
        hints, names = {}, view.task.names
        for row, guess, outputs in zip(rows, view.label, view.outputs, strict=True):
            best = np.argsort(-outputs, kind="stable")[: _HINTS if names else 0]
            chances = [(names[i], round(float(outputs[i]), 3)) for i in best]
            hints[row] = {"guess": guess, "chances": chances, "round": round_}
        return hints

    def _check_settling(self, is_idle: bool) -> None:
        """Run the stopping rule, but seldom while labels arrive: it costs two fits."""
        fit = self.session.fit
        if fit is self._settled or not self.session.goal.seeks_accuracy:
            return
        n_before = len(self._settled.rows) if self._settled else 0
        if (
            is_idle
            or fit is None
            or len(fit.rows) >= max(n_before + 20, 1.2 * n_before)
        ):
            self._settled = fit
            with self._reporting("stopping rule"):
                self.settling = self.session.settling()
