"""A comparison's model, data and settings, and the steps that they define."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from .._containers import take_rows
from .._utils import check_integer, child_seed
from ._arms import Strategy
from ._describe import checksum, describe
from ._step import Step

_START, _FIT, _CANDIDATES, _QUERY = range(4)


@dataclass(frozen=True)
class Study:
    """Every seed comes from (seed, repeat, step), and never from the arm."""

    estimator: Any
    arms: dict[str, Strategy]
    scorers: dict[str, Callable[..., float]]
    train: tuple[Any, np.ndarray]
    test: tuple[Any, np.ndarray]
    n_initial: int
    n_instances: int
    n_steps: int
    n_repeats: int
    subsample: int | None
    balanced: bool
    seed: int

    def __post_init__(self) -> None:
        for name in ("n_initial", "n_instances", "n_repeats"):
            check_integer(getattr(self, name), name)
        check_integer(self.n_steps, "n_steps", 0)
        if self.subsample is not None:
            check_integer(self.subsample, "subsample", self.n_instances)
        n_rows, needed = len(self.train[1]), self.n_labels(self.n_steps)
        if needed > n_rows:
            most = (n_rows - self.n_initial) // self.n_instances
            raise ValueError(
                f"{self.n_initial} starting rows and {self.n_steps} steps of "
                f"{self.n_instances} need {needed} training rows, but there are "
                f"{n_rows}. "
                + (f"Take at most {most} steps." if most >= 0 else "Use more data.")
            )

    def n_labels(self, step: int) -> int:
        return self.n_initial + step * self.n_instances

    def settings(self) -> dict[str, Any]:
        """List what, apart from the model and the arms, decides the results."""
        names = ("seed", "n_initial", "n_instances", "subsample", "balanced")
        return {
            **{name: describe(getattr(self, name)) for name in names},
            "data": checksum(*self.train, *self.test),
        }

    def start(self, repeat: int) -> list[int]:
        """Draw the starting rows: if balanced, from each class in turn."""
        rows = self._shuffled(repeat, _START)
        if self.balanced:
            y = self.train[1][rows].ravel()
            turn = pd.Series(y).groupby(y).cumcount().to_numpy()
            rows = rows[np.argsort(turn, kind="stable")]
        return rows[: self.n_initial].tolist()

    def step(
        self, arms: Sequence[str], repeat: int, step: int, labelled: list[int]
    ) -> Step:
        """Prepare a step for the arms that have labelled these rows."""
        X, y = self.train
        rows = self._shuffled(repeat, _CANDIDATES, step)
        candidates = np.sort(rows[~np.isin(rows, labelled)][: self.subsample])
        return Step(
            estimator=self.estimator,
            arms={name: self.arms[name] for name in arms},
            scorers=self.scorers,
            labelled=(take_rows(X, labelled), y[labelled]),
            test=self.test,
            X_candidates=take_rows(X, candidates),
            candidates=candidates,
            n_instances=self.n_instances,
            fit_seed=self._seed(repeat, _FIT, step),
            query_seed=self._seed(repeat, _QUERY, step),
            release=__version__,
        )

    def _seed(self, *keys: int) -> int:
        return child_seed(self.seed, *keys) % 2**32  # scikit-learn's limit

    def _shuffled(self, *keys: int) -> np.ndarray:
        # RandomState's stream is frozen; a Generator's may change with numpy.
        return np.random.RandomState(self._seed(*keys)).permutation(len(self.train[1]))
