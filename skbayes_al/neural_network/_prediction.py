"""Prediction: streaming rows through a fitted net, in bounded memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from .._containers import NonFiniteRowError, first_non_finite_row
from .._draws import shared_cache
from .._utils import RandomStateLike, as_seed, check_integer, child_seed
from ..nn import (
    Inputs,
    frozen,
    is_device_fault,
    is_out_of_memory,
    join_rows,
    limits_of,
    one_thread_on,
    point_pass,
    reuse_large_blocks,
    row_shapes,
)
from ..posteriors import Sampler, last_layer_features
from ._base import MAX_LIGHT_VALUES, BayesianNet

# Values in the largest tensor of a chunk's pass. Beyond about 10 MiB a CPU spends its
# time on cache misses and page faults.
_CPU_CHUNK_VALUES = 5 * 2**19
_GPU_CHUNK_VALUES = 2**26
_MAX_CHUNK_OUTPUTS = 2**14  # rows times outputs, for each draw
_TILE = 16  # rows that a matrix kernel takes together
MAX_DRAWS = 128  # held at once, with their masks and folded weights


class PredictingNet(BayesianNet):
    """Adds prediction to `BayesianNet`."""

    #: Whether a row's results must not depend on its chunk, even by rounding.
    _fills_tiles: ClassVar[bool] = False

    def embed(self, X: Any) -> np.ndarray:
        """Return the inputs of the module's last layer, from one pass without dropout.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)

        Returns
        -------
        ndarray of shape (n_rows, n_last_features)
        """
        self.check_is_fitted()
        return self._features(X)

    def _features(self, X: Any) -> np.ndarray:
        return self._one_pass(X, last_layer_features, Tensor.float)

    def forward_iter(
        self, X: Any, training: bool = False, device: str = "cpu"
    ) -> Iterator[Tensor]:
        """Yield the module's own outputs, with the noise off."""
        if training:
            raise ValueError(
                "training=True would also update BatchNorm. For draws with dropout "
                "on, use predict_proba_samples, or a regressor's predict_samples."
            )
        outputs = self._one_pass(X, point_pass)
        yield torch.from_numpy(outputs).to(device)

    def _one_pass(
        self,
        X: Any,
        run: Callable[[nn.Module, Inputs], Tensor],
        link: Callable[[Tensor], Tensor] = lambda output: output,
    ) -> np.ndarray:
        self.check_is_fitted()
        X = self._check_rows(X)
        chunks = self._stream(X, partial(run, self.module_), lambda y: link(y)[None])
        return np.concatenate([values[0] for _, values in chunks])

    def _draws(
        self,
        X: Any,
        link: Callable[[Tensor], Tensor],
        n_samples: int | None,
        random_state: RandomStateLike,
    ) -> np.ndarray:
        """Return ``link`` of each draw's outputs, as (S, N, ...)."""
        X, n_samples, n_distinct = self._plan(X, n_samples)
        draws = None
        for block, rows, values in self._blocks(X, link, n_distinct, random_state):
            if draws is None:
                shape = (n_samples, X.shape[0], *values.shape[2:])
                draws = np.empty(shape, values.dtype)
            draws[block, rows] = values
        assert draws is not None
        for draw in range(n_distinct, n_samples):
            draws[draw] = draws[draw % n_distinct]
        return draws

    def _mean_draw(self, X: Any, link: Callable[[Tensor], Tensor]) -> np.ndarray:
        """Return the mean of `_draws`, without holding them all."""
        n_rows, blocks = self._weighted_blocks(X, link)
        mean = None
        for shares, rows, values in blocks:
            if mean is None:
                mean = np.zeros((n_rows, *values.shape[2:]), values.dtype)
            mean[rows] += np.einsum("s,s...->...", shares, values)
        assert mean is not None
        return mean

    def _weighted_blocks(
        self, X: Any, link: Callable[[Tensor], Tensor]
    ) -> tuple[int, Iterator[tuple[np.ndarray, slice, np.ndarray]]]:
        """Return the row count, and `_blocks` with each draw's share in a mean."""
        X, n_samples, n_distinct = self._plan(X, None)
        shares = np.bincount(np.arange(n_samples) % n_distinct) / n_samples
        blocks = self._blocks(X, link, n_distinct, None)
        return X.shape[0], ((shares[s], rows, values) for s, rows, values in blocks)

    def _plan(self, X: Any, n_samples: int | None) -> tuple[Any, int, int]:
        """Return the checked rows, the number of draws, and how many of them differ."""
        self.check_is_fitted()
        n_samples = self.n_samples if n_samples is None else n_samples
        n_samples = check_integer(n_samples, "n_samples")
        n_distinct = min(n_samples, self.posterior_.n_functions or n_samples)
        return self._check_rows(X), n_samples, n_distinct

    def _blocks(
        self,
        X: Any,
        link: Callable[[Tensor], Tensor],
        n_draws: int,
        random_state: RandomStateLike,
    ) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yield some draws, some rows, and the values of those draws on those rows."""
        for draws, sampler in self._samplers(n_draws, random_state):
            for rows, values in self._stream(X, sampler, link):
                yield draws, rows, values

    def _draws_at_once(self) -> int:
        return MAX_DRAWS

    def _samplers(
        self, n_draws: int, random_state: RandomStateLike
    ) -> Iterator[tuple[slice, Sampler]]:
        """Yield groups of draws, each with the function that takes them."""
        seed, size = self._draw_seed, self._draws_at_once()
        if random_state is not None:
            seed = child_seed(as_seed(random_state))
        for start in range(0, n_draws, size):
            stop = min(start + size, n_draws)
            key = (self.module_, seed, range(start, stop))
            with one_thread_on(self.device_), frozen(self.module_):
                draw = partial(self.posterior_.draw, *key)
                # Only one is kept, even in a committee, as each may be large.
                sampler = shared_cache().get(None, key, draw, size=1)
            yield slice(start, stop), sampler

    def _stream(
        self, X: Any, run: Callable[[Inputs], Tensor], link: Callable[[Tensor], Tensor]
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each chunk's rows and their values, which have rows on axis 1."""
        reuse_large_blocks()
        limits = limits_of(self.module_)
        start, size = 0, min(self._chunk_size(X.shape[0]), limits.rows)
        while start < X.shape[0]:
            rows = slice(start, start + size)
            chunk = X[rows]
            self._inputs.check_values(chunk, start)
            shapes, draws_before = None, limits.draws
            try:
                with one_thread_on(self.device_), frozen(self.module_):
                    x = self._prepare(self._inputs.tensor(chunk, self.device_))
                    if self._row_shapes not in (None, row_shapes(x)):
                        shapes = row_shapes(x)
                        if (fewer := self._chunk_size(X.shape[0], shapes)) < len(x):
                            size = fewer
                            continue
                    output = link(self._compute(run, self._padded(x, size)))
                    values = output[:, : len(x)].cpu().numpy()
            except RuntimeError as error:
                if is_out_of_memory(error):
                    if size > 1 or limits.draws < draws_before:
                        size = (min(size, X.shape[0] - start) + 1) // 2
                        # A failure on a few rows must not slow every later query.
                        limits.rows = max(size, _TILE)
                        continue
                    limits.lift()  # they were no help, and would slow later calls
                if shapes is None or is_device_fault(error):
                    raise
                raise _other_length(shapes, self._row_shapes, error) from error
            bad = first_non_finite_row(values.swapaxes(0, 1))
            if bad is not None:
                raise NonFiniteOutputError(start + bad)
            yield rows, values
            start += size

    def _padded(self, x: Inputs, size: int) -> Inputs:
        """Repeat some rows where a chunk's length could change their results."""
        # A matrix kernel takes rows in tiles, and rounds a last, partial one in another
        # way. scikit-learn requires that a subset's float64 predictions agree to 1e-7,
        # which float32 meets only by rounding alike. A light net can afford full tiles.
        light = self._values_per_row <= MAX_LIGHT_VALUES
        fills = self._fills_tiles and light and size % _TILE == 0
        # A bare squeeze() in a module would drop a lone row's axis.
        extra = -len(x) % _TILE if fills else int(len(x) == 1)
        return join_rows([x, *[x[:1]] * extra]) if extra else x

    def _chunk_size(self, n_rows: int, shapes: list[torch.Size] | None = None) -> int:
        """Return the rows to take at once, given their shapes if not as at ``fit``."""
        size = self.get_params_for("iterator_valid").get("batch_size")
        if size is not None:
            return n_rows if size == -1 else check_integer(size, "batch_size")
        values: float = self._values_per_row
        if shapes and self._row_shapes:
            pairs = zip(shapes, self._row_shapes, strict=True)
            values *= max(a.numel() / b.numel() for a, b in pairs)
        return rows_per_pass(self.device_, values, self._n_outputs)


def rows_per_pass(device: str, values_per_row: float, n_outputs: int) -> int:
    """Return the rows to take at once, given their share of the largest tensor."""
    if device == "cpu":
        budget, outputs = _CPU_CHUNK_VALUES, _MAX_CHUNK_OUTPUTS
    else:
        budget, outputs = _GPU_CHUNK_VALUES, 16 * _MAX_CHUNK_OUTPUTS
    size = min(int(budget // values_per_row), outputs // n_outputs)
    return max(1, size) if size < _TILE else size // _TILE * _TILE


def _other_length(shapes: Any, at_fit: Any, error: Exception) -> ValueError:
    now, then = (" and ".join(str(tuple(s)) for s in x) for x in (shapes, at_fit))
    return ValueError(
        f"Each row of X has shape {now}, but the model was fitted on rows of shape "
        f"{then}, and its module cannot take this length. Pad or truncate the rows. "
        f"It raised: {error}"
    )


class NonFiniteOutputError(NonFiniteRowError):
    """A finite row for which the module's output is not."""

    def __str__(self) -> str:
        return (
            f"The module's output for row {self.row} of X (counting from 0) is NaN "
            "or infinite. Check that row's values against the training data's."
        )
