"""The unit of work: train from scratch, test, and pick the next rows."""

import copy
import inspect
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from modAL.models import ActiveLearner
from sklearn.base import clone

from .. import __version__
from .._draws import unwrap
from ._arms import Strategy
from ._isolation import seeded, single_threaded


@dataclass(frozen=True)
class Outcome:
    """A step's results. Picks are positions in the whole training set."""

    scores: dict[str, float]
    picks: dict[str, list[int]]
    fit_seconds: float
    other_seconds: float
    warnings: list[tuple[str, type[Warning]]]
    device: str | None


@dataclass(frozen=True)
class Step:
    """One fit, and a query by each arm that has these labels.

    It carries its own rows, so any worker can run it, with no disk and no state.
    """

    estimator: Any
    arms: dict[str, Strategy]
    scorers: dict[str, Callable[..., float]]
    labelled: tuple[Any, np.ndarray]
    test: tuple[Any, np.ndarray]
    X_candidates: Any
    candidates: np.ndarray
    n_instances: int
    fit_seed: int
    query_seed: int
    release: str

    def run(self) -> Outcome:
        if self.release != __version__:
            raise ValueError(
                f"A worker has skbayes-al {__version__}, and this run uses "
                f"{self.release}. Install the same release on every machine."
            )
        # Return warnings with the result, since nobody sees a worker's output.
        with (
            single_threaded(),
            warnings.catch_warnings(record=True, action="always") as caught,
        ):
            started = time.perf_counter()
            with seeded(self.fit_seed):
                learner = self._fit()
                fitted = time.perf_counter()
                scores = {
                    name: float(scorer(learner.estimator, *self.test))
                    for name, scorer in self.scorers.items()
                }
            picks = {name: self._query(learner, name) for name in self.arms}
            ended = time.perf_counter()
        messages = dict.fromkeys((str(w.message), w.category) for w in caught)
        seconds = fitted - started, ended - fitted
        return Outcome(scores, picks, *seconds, list(messages), _device_kind(learner))

    def _fit(self) -> ActiveLearner:
        estimator = clone(self.estimator)
        seeds = {
            name: self.fit_seed
            for name in estimator.get_params()
            if name.rpartition("__")[2] == "random_state"
        }
        X, y = self.labelled
        return ActiveLearner(estimator.set_params(**seeds), X_training=X, y_training=y)

    def _query(self, learner: ActiveLearner, name: str) -> list[int]:
        if len(self.candidates) < self.n_instances:
            return []
        # A strategy that changes the model or itself must affect no other query.
        learner = copy.deepcopy(learner) if len(self.arms) > 1 else learner
        learner.query_strategy = copy.deepcopy(self.arms[name])
        options = {"n_instances": self.n_instances}
        if "random_state" in inspect.signature(learner.query_strategy).parameters:
            options["random_state"] = self.query_seed
        with seeded(self.query_seed):
            positions = np.asarray(learner.query(self.X_candidates, **options)[0])
        valid = np.intersect1d(positions, np.arange(len(self.candidates)))
        if positions.dtype.kind not in "iu" or not (
            len(valid) == positions.size == self.n_instances
        ):
            raise ValueError(
                f"The strategy {name!r} must return {self.n_instances} distinct "
                f"positions in the pool of {len(self.candidates)} rows that it is "
                f"passed; it returned {positions!r}."
            )
        return self.candidates[positions.ravel()].tolist()


def _device_kind(learner: ActiveLearner) -> str | None:
    """Name the kind of device that a net ran on, and any reduced precision."""
    estimator = unwrap(learner, allow_unfitted=True)[1]
    if (device := getattr(estimator, "device_", None)) is None:
        return None
    kind = str(device).partition(":")[0]
    precision = getattr(estimator, "precision_", "float32")
    return kind if precision == "float32" else f"{kind} in {precision}"
