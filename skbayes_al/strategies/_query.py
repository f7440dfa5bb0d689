"""What every strategy starts from: checked arguments, candidates and a generator."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from modAL.models.base import BaseCommittee

from .._containers import check_exclude, count_rows, inputs_of, is_dataset
from .._draws import check_model_takes, is_dense, is_multilabel, unwrap
from .._utils import RandomStateLike, as_seed, check_integer, child_seed
from ._sentinels import find_sentinel_rows


class Query:
    """One call of a strategy.

    The candidates are the pool's rows left by ``exclude`` and ``subsample``, less those
    that hold sentinels such as -999, unless ``keep_sentinels``. They are numbered in
    the pool's order, and `positions` looks them up on demand, so nothing here grows
    with the pool.

    Attributes
    ----------
    learner, n_samples
        As given.
    X : array-like
        The whole pool, in a form whose rows are cheap to take and carry no labels.
    n_candidates : int
        At least 1.
    n_instances : int
        The number of rows to pick, at most ``n_candidates``.
    rng : numpy.random.Generator
        For all the query's random choices.
    """

    def __init__(
        self,
        learner: Any,
        X_pool: Any,
        n_instances: int,
        exclude: Any,
        subsample: int | None,
        n_samples: int | None,
        random_state: RandomStateLike,
        *,
        keep_sentinels: bool = False,
    ) -> None:
        n_instances = check_integer(n_instances, "n_instances")
        if n_samples is not None:
            n_samples = check_integer(n_samples, "n_samples")
        n_rows = count_rows(X_pool, "X_pool")
        if n_rows == 0:
            raise ValueError("X_pool is empty: there is no row left to query.")
        check_model_takes(learner, X_pool)
        excluded = check_exclude(exclude, n_rows)
        n_available = n_rows - len(excluded)

        self.learner = learner
        self.n_samples = n_samples
        self.X = X_pool.tocsr() if sp.issparse(X_pool) else inputs_of(X_pool)
        if is_dataset(self.X):
            self.X[0]  # a Dataset that cannot be read is refused now, not at teach
        self.rng = _generator(learner, random_state, n_available)
        self.n_instances = min(n_instances, n_available)
        self.n_candidates = n_available
        # For each excluded row, the number of available rows before it.
        self._gaps = excluded - np.arange(len(excluded))
        self._subset: np.ndarray | None = None
        if (
            subsample is not None
            and check_integer(subsample, "subsample") < n_available
        ):
            if subsample < n_instances:
                raise ValueError(
                    f"subsample={subsample} leaves too few rows for "
                    f"n_instances={n_instances}. Raise subsample."
                )
            self.limit(int(subsample))
        if not (keep_sentinels or self.dense):  # padding isn't a sentinel
            self._drop(find_sentinel_rows(self), excluded)

    def _drop(self, candidates: np.ndarray, excluded: np.ndarray) -> None:
        """Leave out some candidates, if enough others remain."""
        if not 0 < len(candidates) <= self.n_candidates - self.n_instances:
            return
        if self._subset is None:
            excluded = np.union1d(excluded, self.positions(candidates))
            self._gaps = excluded - np.arange(len(excluded))
        else:
            self._subset = np.delete(self._subset, candidates)
        self.n_candidates -= len(candidates)

    @cached_property
    def multilabel(self) -> bool:
        """Whether the fitted model gives each tag its own probability."""
        return is_multilabel(self.learner)

    @cached_property
    def dense(self) -> bool:
        """Whether the fitted model gives each pixel or token its own class."""
        return is_dense(self.learner)

    def spaced(self, n_rows: int) -> np.ndarray:
        """Return the positions of at most ``n_rows`` candidates, evenly spread."""
        step = -(-self.n_candidates // n_rows)
        return self.positions(np.arange(0, self.n_candidates, step))

    def limit(self, n_rows: int) -> None:
        """Keep a random ``n_rows`` of the candidates, or as many as are asked for."""
        n_rows = max(n_rows, self.n_instances)
        if n_rows < self.n_candidates:
            kept = np.sort(self.rng.choice(self.n_candidates, n_rows, replace=False))
            self._subset = kept if self._subset is None else self._subset[kept]
            self.n_candidates = n_rows

    def at(self, positions: np.ndarray) -> "Query":
        """Return a copy whose candidates are these sorted, distinct positions."""
        narrowed = copy.copy(self)
        narrowed._subset, narrowed._gaps = positions, self._gaps[:0]
        narrowed.n_candidates = len(positions)
        return narrowed

    def with_n_samples(self, n_samples: int) -> "Query":
        """Return a copy that takes this many draws."""
        fewer = copy.copy(self)
        fewer.n_samples = n_samples
        return fewer

    def positions(self, candidates: np.ndarray) -> np.ndarray:
        """Turn candidates' numbers into positions in the pool."""
        available = candidates if self._subset is None else self._subset[candidates]
        return available + np.searchsorted(self._gaps, available, side="right")


@contextmanager
def labeled_rows(learner: Any, X: Any) -> Iterator[Query]:
    """Yield a query over the labelled rows, and note in any error that it is theirs."""
    rows = Query(learner, X, 1, None, None, None, 0, keep_sentinels=True)
    try:
        yield rows
    except ValueError as error:
        error.add_note("This concerns the labelled rows, not the pool.")
        raise


def _generator(
    learner: Any, random_state: RandomStateLike, n_available: int
) -> np.random.Generator:
    """Make a generator that repeats for one round of a loop, and differs between."""
    if isinstance(learner, BaseCommittee):
        learner = learner.learner_list[0]
    _, estimator = unwrap(learner, allow_unfitted=True)
    if random_state is None:
        random_state = getattr(estimator, "random_state", None)
    if getattr(learner, "y_training", None) is not None:
        n_labeled = count_rows(learner.y_training, "y")
    else:
        n_labeled = int(getattr(estimator, "n_samples_fit_", 0))
    seed = as_seed(random_state, advance=False)
    return np.random.default_rng(child_seed(seed, n_labeled, n_available))
