"""The goal of the labelling: which rows come next, and the rule for stopping."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from ._claims import Search, drawing_order, reserved, search
from ._job import SIGNS, Job
from ._model import (
    Model,
    OptimizingModel,
    RankingModel,
    Snapshot,
    WeakOptimizingModel,
    WeakRankingModel,
    prediction_model,
)
from ._store import Store
from ._task import TASKS


@dataclass(frozen=True)
class Goal(ABC):
    """Rows are either *picked* by the model or *drawn* at random, to measure by."""

    job: Job
    sought: str | None = None  # the class of a search
    extreme: str | None = None  # max or min, in a search for the best number
    reason: ClassVar[str]  # the status that drawn rows are saved with
    gives_probabilities: ClassVar[bool]  # or only a ranking
    seeks_accuracy: ClassVar[bool]  # audits by default, and stops on settling

    @abstractmethod
    def model(self) -> Model:
        """Return the model that suits this goal."""

    @abstractmethod
    def pick(
        self,
        model: Model,
        now: Snapshot,
        n_rows: int,
        free: np.ndarray,
        asked: np.ndarray,
    ) -> np.ndarray:
        """Return the best ``free`` rows, avoiding any like those being ``asked``."""

    @abstractmethod
    def draw(self, now: Snapshot, free: np.ndarray) -> np.ndarray:
        """Return the ``free`` rows that may be drawn, in their random order."""

    def draw_interleaved(self, now: Snapshot, free: np.ndarray) -> np.ndarray:
        """Return the random rows to interleave with the picks, on the page."""
        return self.draw(now, free)

    def search(self, now: Snapshot) -> Search | None:
        """Return the search's status, if this goal is a search for a class."""
        return None

    @abstractmethod
    def n_to_draw(
        self, search: Search | None, n_picks: int, n_audit: int
    ) -> tuple[int, int]:
        """Return how many rows to pick and to draw, given the numbers asked for."""


class Train(Goal):
    """Label the rows that teach the model most, and audit it on random ones."""

    reason, gives_probabilities, seeks_accuracy = "audit", True, True

    def model(self) -> Model:
        return prediction_model(self.job)

    def pick(
        self,
        model: Model,
        now: Snapshot,
        n_rows: int,
        free: np.ndarray,
        asked: np.ndarray,
    ) -> np.ndarray:
        """Pick new rows first, then those reserved for audits, then blank ones."""
        kept = np.zeros_like(free)
        kept[reserved(now)] = True
        blank = free & now.with_copies(now.answers.listed)
        if 2 * blank.sum() > free.sum():  # a list of all rows, not of questions
            blank = np.zeros_like(free)
        # One of each set of copies: not reserved if possible, and the most complete.
        rows = np.flatnonzero(free)
        rows = rows[np.lexsort([now.copies[rows] != rows, kept[rows]])]
        (free := np.zeros_like(free))[_first_copies(now, rows)] = True
        groups = [~blank & ~kept, ~blank & kept, blank]
        known, picks = np.union1d(now.training_rows, asked), np.empty(0, dtype=int)
        for group in groups[: 1 if now.encoding.pending.any() else None]:
            if (n_more := n_rows - len(picks)) and (free & group).any():
                found = model.query(now, n_more, free & group, np.r_[known, picks])
                picks = np.r_[picks, found]
        return picks

    def draw(self, now: Snapshot, free: np.ndarray) -> np.ndarray:
        order = drawing_order(now)
        return _first_copies(now, order[(free & now.open)[order]])

    def draw_interleaved(self, now: Snapshot, free: np.ndarray) -> np.ndarray:
        """Return the audit's rows that were left blank, then others in its order."""
        order, is_asked = drawing_order(now), now.answers.reason == "audit"
        # Added rows push the audit's end back, perhaps beyond the reserved rows.
        end = max([len(reserved(now)), *np.flatnonzero(is_asked[order])[-1:]])
        rows = np.r_[np.flatnonzero(is_asked), order[:end]]
        return _first_copies(now, rows[free[rows]])

    def n_to_draw(
        self, search: Search | None, n_picks: int, n_audit: int
    ) -> tuple[int, int]:
        return n_picks, n_audit


@dataclass(frozen=True)
class Find(Goal):
    """Read the likeliest rows of one class, and random ones to show that few remain."""

    sought: str = ""
    reason, gives_probabilities, seeks_accuracy = "random", False, False

    def model(self) -> Model:
        kind = WeakRankingModel if self.job.weak_labels else RankingModel
        return kind(self.job, self.sought)

    def pick(
        self,
        model: Model,
        now: Snapshot,
        n_rows: int,
        free: np.ndarray,
        asked: np.ndarray,
    ) -> np.ndarray:
        if now.fit is None:
            return self.draw(now, free)[:n_rows]
        free = free & now.is_first_copy
        return model.query(now, n_rows, free, asked)

    def draw(self, now: Snapshot, free: np.ndarray) -> np.ndarray:
        order = now.readable_order  # each set of copies has one chance
        return order[free[order] & (now.copies[order] == order)]

    def search(self, now: Snapshot) -> Search:
        return search(now, TASKS[self.job.task], self.sought)

    def n_to_draw(
        self, search: Search | None, n_picks: int, n_audit: int
    ) -> tuple[int, int]:
        return (0, n_picks) if search is None or search.needs_random else (n_picks, 0)


class Optimize(Train):
    """Read the rows that may have the best number, and audit only when asked to."""

    seeks_accuracy = False

    def model(self) -> Model:
        return (WeakOptimizingModel if self.job.weak_labels else OptimizingModel)(
            self.job
        )

    def pick(
        self,
        model: Model,
        now: Snapshot,
        n_rows: int,
        free: np.ndarray,
        asked: np.ndarray,
    ) -> np.ndarray:
        """Pick from all rows, even reserved or blank ones: any may be the best."""
        free = free & now.is_first_copy
        # An audit row's label is not trained on, so it reduces no uncertainty.
        known = now.order[np.isin(now.order, np.r_[now.training_rows, asked])]
        return model.query(now, n_rows, free, known)


def goal_of(job: Job, store: Store) -> Goal:
    """Return the goal that ``--find`` and ``--task`` ask for."""
    if job.find is None:
        return Train(job)
    if job.sought is None:
        return Optimize(job, extreme=job.find)
    name = store.class_named(job.sought)
    if name.lower() in SIGNS and name not in store.classes:
        raise ValueError(
            f"No {store.task.noun} is named {name!r}. To look for the best number, add "
            f"--task number. If it is a {store.task.noun}, list it in --classes."
        )
    return Find(job, name)


def _first_copies(now: Snapshot, rows: np.ndarray) -> np.ndarray:
    return rows[~pd.Index(now.copies[rows]).duplicated()]
