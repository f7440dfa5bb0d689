"""Cold start: contrastive features for the first query, before there is any label."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..._containers import from_tensor
from ..._utils import check_integer
from ...nn import (
    AUGMENTATIONS,
    frozen,
    one_thread_on,
    resolve_device,
    resolve_precision,
    seeded,
)
from .._inputs import readable, row_hashes
from .._modules import build_module
from .._prediction import rows_per_pass
from .._reading import as_rows
from ._contrastive import MAX_STEPS, new_cnn
from ._sample import DeviceRows, count_pool, take_pool

_MIN_ROWS = 2000
_MAX_PIXELS = 48 * 48  # of an image. Beyond it a query would take many minutes.


def learn_embedding(
    net: Any, pool: Any, n_candidates: int
) -> Callable[[Any], np.ndarray] | None:
    """Return a function from rows to features, or None to use raw pixels.

    It is for the built-in CNN with a named ``augment``, on many small images. The net
    is not changed, and a fit on the same pool reuses the work.
    """
    named = isinstance(net.augment, str) and net.augment in AUGMENTATIONS
    usual = net.module is None and net.input_format != "raw" and net.max_epochs != 0
    if not (named and usual) or n_candidates < _MIN_ROWS:
        return None
    device = resolve_device(net.device)
    with one_thread_on(device):
        return _learn(net, pool, device)


def _read(rows: Any) -> Any:
    return as_rows(rows) or np.asarray(from_tensor(rows))


def _finite_rows(pool: Any, positions: np.ndarray) -> Any:
    """Read some rows. Non-finite ones are skipped; the query reports those."""
    X = _read(take_pool(pool, positions))
    if isinstance(X, np.ndarray) and X.dtype.kind == "f":
        return X[np.isfinite(X.reshape(len(X), -1)).all(1)]
    return X


def _learn(net: Any, pool: Any, device: str) -> Callable[[Any], np.ndarray] | None:
    n_rows, settings = count_pool(pool), net.get_params_for("module")

    def build(X: Any) -> tuple[Any, Any]:
        how: Any = {"trains": True, "needs_dropout": False, "targets": None}
        with seeded(0, device):
            return build_module(None, settings, X, "image", 1, device, **how)[1:]

    try:
        shape = build(_finite_rows(pool, np.arange(8)))[0].shape
        if shape[1] * shape[2] > _MAX_PIXELS:
            return None
        X = _finite_rows(pool, net._pool_positions(n_rows, math.prod(shape)))
        spec, survey = build(X)
    except (TypeError, ValueError):  # no images, or bad ones, which the caller reports
        return None

    def on_device(X: Any) -> DeviceRows:
        chunk = readable(X, spec)[:]
        spec.check_finite(chunk, 0)
        per_pass = rows_per_pass(device, survey.values_per_row, 1)
        return DeviceRows(chunk, spec, device, per_pass)

    sample = on_device(X)
    n_steps = MAX_STEPS if net.max_epochs == "auto" else net.max_epochs
    precision = resolve_precision(net.precision, device)
    stage = net._contrastive(check_integer(n_steps, "max_epochs"), precision)
    stage = replace(stage, progress=True)  # nobody expects a query to train a net
    module = new_cnn(sample, settings, stage.seed)
    state = stage.train_cnn(sample, row_hashes(X, spec), settings)
    module.load_state_dict(state, strict=False)

    def features(rows: DeviceRows) -> np.ndarray:
        with frozen(module):
            return torch.cat([stage.features(module, x) for x in rows]).cpu().numpy()

    center = features(sample).mean(0)

    def embed(rows: Any) -> np.ndarray:
        with one_thread_on(device):
            return features(on_device(_read(rows))) - center

    return embed
