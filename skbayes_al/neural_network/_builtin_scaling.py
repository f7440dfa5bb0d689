"""Fitting a built-in net's first layer, which scales its inputs, to the data."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from .._base import (
    ColumnStatistics,
    Scaling,
    find_words,
    fit_scaling,
    keeping_classes,
    keeping_trends,
)
from ..nn import CNN, MLP
from ._inputs import InputSpec, prepared

_MAX_VALUES = 2**23
_TINY = 1e-30  # float32 can still divide by it
_MAX_OFFSET = 2**15  # deviations, at which float32 keeps only 256 steps in one
# Column weighting fades out above this many rows, as a classifier then finds the
# useful columns and their interactions itself.
# Chosen on the tuning tables of benchmarks/shared/tables.py and regression_tables.py.
_FEW_ROWS = 300


@dataclass(frozen=True)
class Targets:
    """A fit's labels, tags or numbers, and its rows' weights."""

    y: np.ndarray
    weight: np.ndarray | None
    are_numbers: bool
    weigh_columns: bool  # by their relevance to y

    def scaling(self, x: np.ndarray, rows: np.ndarray) -> Scaling:
        """Fit the scaling of ``x``, which holds these rows."""
        keeping = keeping_trends if self.are_numbers else keeping_classes
        return keeping(fit_scaling(x), x, self.y[rows])

    def relevance(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Weigh the columns of ``x``, which holds these rows."""
        y = self.y[rows]
        # As in the Gaussian process, a row's copies are no further evidence.
        weight = np.ones(len(y)) if self.weight is None else self.weight[rows]
        key = (x * np.random.default_rng(0).standard_normal(x.shape[1])).sum(axis=1)
        copies = np.unique(key, return_inverse=True)[1]
        weight = weight / np.bincount(copies, weight).clip(1)[copies]
        columns = ColumnStatistics(x, weight)
        if self.are_numbers:
            weights = columns.relevance_to_numbers(y.reshape(len(y), -1).astype(float))
        elif y.ndim == 2:
            weights = columns.relevance(y.astype(float), exclusive=False)
        else:
            one_hot = y[:, None] == np.unique(y)
            weights = columns.relevance(one_hot.astype(float), exclusive=True)
        few = max(x.shape[1], 0 if self.are_numbers else _FEW_ROWS)
        return weights ** min(1, few / len(self.y)) ** 2


def adapt_scaling(
    module: MLP | CNN, inputs: InputSpec, X: Any, targets: Targets | None
) -> None:
    """Take the statistics of ``module.standardize`` from a sample of the rows.

    Given ``targets``, the columns that are relevant to them get more weight.
    """
    if sp.issparse(X):  # its columns are counts or weights, whose sizes matter
        return
    layer = module.standardize
    n_rows = min(len(X), max(256, _MAX_VALUES // math.prod(X.shape[1:])))
    rows = np.linspace(0, len(X) - 1, n_rows).round().astype(int)
    if isinstance(module, CNN):
        layer.adapt(prepared(X[rows], inputs, "cpu"))
        return
    x = np.asarray(X[rows], dtype=np.float64).reshape(n_rows, -1)
    fit = fit_scaling if targets is None else partial(targets.scaling, rows=rows)
    scaling = fit(x)
    clipped = scaling(x)
    mean, spread = clipped.mean(0), clipped.std(0)
    if (offset := (abs(mean) > _MAX_OFFSET * spread) & (np.ptp(clipped, 0) > 0)).any():
        origin = (mean * offset).astype(np.float32)
        layer.origin = torch.from_numpy(origin).view(inputs.shape)
        scaling = fit(x := x - origin)
        clipped = scaling(x)
    if not scaling.alike.all():
        limits = scaling.limits._replace(width=scaling.limits.width.clip(_TINY))
        layer.limits = torch.from_numpy(np.stack(limits)).float()
    layer.adapt(torch.from_numpy(clipped).view(n_rows, *inputs.shape))
    scale = layer.scale.clamp_(min=_TINY).view(-1).numpy()
    if (words := find_words(x)).any():  # one that is in every text hardly varies
        scale[words] = scale[words].clip(np.median(scale[words]))
    # The sum of the variances stays as it is.
    if (
        targets
        and targets.weigh_columns
        and (variances := (clipped / scale).var(0)).any()
    ):
        weights = targets.relevance(clipped, rows)
        scale /= weights * np.sqrt(variances.sum() / (variances @ weights**2))


def with_origin(inputs: Any, module: torch.nn.Module) -> Any:
    """Have ``inputs`` subtract the offsets that a built-in net's float32 can't hold."""
    if not isinstance(module, MLP):
        return inputs
    origin = module.standardize.origin
    return replace(
        inputs, origin=None if origin is None else np.array(origin.cpu().tolist())
    )
