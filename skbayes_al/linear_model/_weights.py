"""A fitted posterior of the weights, and draws from it."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base import Block, Functions
from .._containers import check_finite
from ._columns import Columns
from ._gaussians import Covariance, Diagonal
from ._likelihood import probabilities
from ._problem import Space

_CHUNK = 2**18  # logits computed at once
_MAX_KEPT = 2**25  # drawn weights kept for the next call


class GaussianWeights(Functions):
    """A Gaussian over weights (K, D + 1), whose last column is the intercept.

    They act on rows that have passed through ``columns``. ``spread`` multiplies the
    covariance's deviations.
    """

    columns: Columns

    def __init__(
        self,
        mean: np.ndarray,
        covariance: Covariance,
        space: Space,
        intercept: bool,
        spread: float,
        columns: Columns,
    ) -> None:
        self.columns = columns
        self._spread = spread
        self._covariance = covariance
        self._space = space
        self._intercept = intercept
        self.mean = self._to_features(space.expand(mean))

    def __setstate__(self, state: dict[str, Any]) -> None:
        columns = Columns.as_given(state["mean"].shape[1] - 1)
        vars(self).update({"_spread": 1.0, "columns": columns} | state)

    @property
    def width(self) -> int:
        return max(len(self.mean), 2)

    def _to_features(self, weights: np.ndarray) -> np.ndarray:
        weights = weights * self._space.scales
        if self._intercept:
            return weights
        return np.concatenate([weights, np.zeros_like(weights[..., :1])], axis=-1)

    def std(self) -> np.ndarray:
        """Return each weight's standard deviation."""
        space = self._space
        variances = np.ones((len(self.mean), len(space.scales)))
        variances[:, space.used] = self._variances(space.basis)
        return self._to_features(self._spread * np.sqrt(variances))

    def std_at(self, row: np.ndarray) -> np.ndarray:
        """Return the deviations (K,) of a row's logits, given an intercept."""
        direction = np.append(row, 1) * self._space.scales
        length = np.linalg.norm(direction)
        variances = self._variances(self._space.project(direction[None] / length))
        return self._spread * length * np.sqrt(variances[:, 0])

    def _variances(self, directions: np.ndarray | None) -> np.ndarray:
        """Take unit vectors' parts in the space, or None for its axes."""
        covariance, n_logits = self._covariance, len(self.mean)
        variances = covariance.variances(directions, n_logits)
        if directions is not None:
            outside = 1 - np.vecdot(directions, directions)
            variances += np.where(outside > 1e-14, outside, 0)  # or it is rounding
        if n_logits > 1 and not (covariance.joint or isinstance(covariance, Diagonal)):
            # The mean over classes changes no probability, so it keeps its prior.
            shared = (1 + variances.mean(axis=0)) / n_logits
            variances = variances * (1 - 2 / n_logits) + shared
        return variances

    def _blocks(self, X: Any, seed: int, n_draws: int) -> Iterator[Block]:
        # A group's size never varies, so the first draws do not depend on n_draws.
        size = 2 * int(np.clip(2**20 // self.mean.size, 1, 10))
        n_kept = n_draws if n_draws * self.mean.size <= _MAX_KEPT else 0
        rng: Any = seed
        for first in range(0, n_draws, size):
            draw = partial(self._draw, size // 2, rng)
            weights, rng = self._cache.get(seed, first, draw, n_kept)
            for rows, block in self._chunk_probabilities(X, weights):
                yield slice(first, first + size), rows, block[: n_draws - first]

    def _draw(self, n_pairs: int, rng: Any) -> tuple[np.ndarray, np.random.Generator]:
        """Draw weights as (D + 1, S, K), in pairs mirrored about the mean.

        Also return the generator for the next group; the one given is left as it is.
        """
        space, rng = self._space, np.random.default_rng(copy.deepcopy(rng))
        noise = rng.standard_normal((n_pairs, len(self.mean), len(space.scales)))
        inside = space.project(noise)
        noise += space.expand(self._covariance.scale(inside) - inside)
        offsets = self._to_features(self._spread * noise).transpose(2, 0, 1)
        pairs = np.stack([offsets, -offsets], axis=2)
        draws = pairs.reshape(len(pairs), 2 * n_pairs, -1) + self.mean.T[:, None]
        return np.ascontiguousarray(draws), rng

    def at_mean(self, X: Any) -> np.ndarray:
        weights = np.ascontiguousarray(self.mean.T[:, None])
        return np.concatenate([p[0] for _, p in self._chunk_probabilities(X, weights)])

    def _chunk_probabilities(
        self, X: Any, weights: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield chunks of rows, with their probabilities (S, N, C) under weights."""
        flat = weights.reshape(len(weights), -1)
        width = flat.shape[1] + (0 if sp.issparse(X) else X.shape[1])
        step = max(_CHUNK // width, 64)
        for start in range(0, X.shape[0], step):
            rows = slice(start, start + step)
            chunk = X[rows]
            check_finite(chunk, start)
            with np.errstate(over="ignore", invalid="ignore"):
                chunk = self.columns(chunk.astype(np.float64, copy=False))
                logits = chunk @ flat[:-1] + flat[-1]
            check_finite(logits, start)
            logits = logits.reshape(-1, *weights.shape[1:])
            yield rows, probabilities(logits).swapaxes(0, 1)
