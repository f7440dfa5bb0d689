"""Calibrating a classifier: its prior's strength, and a temperature for its draws.

Each draw's logits z become ``b z + (1 - b) log(frequencies)``. This is temperature
scaling (Guo et al. 2017), but a net that knows nothing falls back on the classes'
frequencies, not on equal odds. The slope b comes from held-out predictions. The
tuned constants were chosen on the tuning tables of benchmarks/calibration.py.

Shapes: S draws, N rows, C classes, D features. Each of T tags is a pair of classes, so
for tags (T, 2) stands for C, and they share the slope.
"""

import copy
import hashlib
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from skorch.callbacks import GradientNormClipping, LRScheduler, ParamMapper
from torch import Tensor, nn

from .._base import MAX_FOLD_ROWS, observations, stratified_folds
from .._utils import child_seed
from ..nn import CNN, MLP, tensors_of
from ._inputs import oriented, scan
from ._prediction import PredictingNet
from ._reading import LazyRows, some_rows

# Held-out rows are predicted with this many draws.
_N_DRAWS = 25
# The share of max_epochs="auto"'s steps that a fold's net takes.
_FOLD_EFFORT = 0.5
_N_SIZED = 100  # rows on which two nets' logits are compared in size
_FOLD_SEEDS = 3  # their `child_seed` key, after the three in _base.py
# Of a set too large to hold, a fold takes a sample.
_MAX_FOLD_VALUES = 2**28

_LOG_SLOPES = np.linspace(math.log(0.05), math.log(6), 41)
_LOG_SLOPE_SD = 0.8  # of its prior, around 0

_NOISE_SHARES = np.linspace(0.02, 0.98, 49)
_NOISY_LENGTH_SCALE = 1.8  # for 100 rows of pure noise
_USUAL_VARIANCE = 40  # summed over a table's standardised columns
_MAX_CONTRASTS = 3  # many classes' columns are sparse, and far from independent

# Kept in the module, so that it follows the weights into save_params' files.
_BUFFER = "calibration_map"


def noise_share(features: np.ndarray, targets: np.ndarray) -> float:
    """Estimate how much of the (N, C) targets' variance no smooth function explains.

    It is the posterior mean of the noise's share in a Gaussian process with an RBF
    kernel, whose marginal likelihood has a closed form.
    """
    features, targets = features - features.mean(0), targets - targets.mean(0)
    gram, n_rows = features @ features.T, len(features)
    squares = gram.diagonal()
    if not (squares.any() and targets.any()):
        return 0.0
    kernel = np.exp((2 * gram - squares - squares[:, None]) / (4 * squares.mean()))
    kernel += kernel.mean() - kernel.mean(0) - kernel.mean(1, keepdims=True)
    signal, basis = np.linalg.eigh(kernel * (n_rows / kernel.trace()))
    power = np.square(basis.T @ targets).sum(1)
    variances = np.outer(1 - _NOISE_SHARES, signal.clip(0)) + _NOISE_SHARES[:, None]
    # Centring has taken one direction, whose variance would be the noise's alone.
    deviance = np.log(variances).sum(1) - np.log(_NOISE_SHARES)
    deviance += (n_rows - 1) * np.log((power / variances).sum(1))
    n_contrasts = min(targets.shape[1] - 1, _MAX_CONTRASTS)
    return float(softmax(-deviance * n_contrasts / 2) @ _NOISE_SHARES)


def length_scale(features: np.ndarray, targets: np.ndarray, n_rows: float) -> float:
    """Choose an MLP's prior from a sample of its rows: the noisier, the stronger."""
    # Scaling a three-layer net's inputs by c is the same as scaling l by c^(-1/3).
    narrow = min(1.0, features.var(0).sum() / _USUAL_VARIANCE) ** (1 / 6)
    # With more rows, the prior can be stronger before the net collapses to a constant.
    room = (n_rows / 100) ** (1 / 4)
    return float(_NOISY_LENGTH_SCALE * noise_share(features, targets) * narrow * room)


def choose_prior(
    net: PredictingNet,
    module: nn.Module,
    X: Any,
    codes: np.ndarray,
    weight: np.ndarray | None,
) -> None:
    """Let the data set the weight decay of the built-in MLP."""
    # The rule was tuned on standardised rows and two hidden layers. Sparse rows are
    # not standardised, and a deeper net's mode would be a constant function.
    if not isinstance(module, MLP) or len(module.head) > 7 or hasattr(X, "nnz"):
        return
    rows = np.sort(np.random.default_rng(0).permutation(len(codes))[:MAX_FOLD_ROWS])
    x = module.standardize(_prepared(net, _readable(net, X)[rows])).flatten(1)
    targets = codes[rows] if codes.ndim > 1 else np.eye(net._n_outputs)[codes[rows]]
    n_rows = len(codes) if weight is None else weight.sum()
    found = length_scale(x.cpu().double().numpy(), targets, n_rows)
    net.criterion_.length_scale = max(found, type(net.criterion_).length_scale)


@dataclass
class Evidence:
    """What a classifier's rows have shown so far, kept for fits that continue."""

    #: Each class's rows, and their weight in the loss.
    counts: np.ndarray
    mass: np.ndarray
    #: The keys of the rows trained on, and the epochs behind the last folds.
    seen: np.ndarray
    n_epochs: int
    #: The held-out rows' log-likelihood under each slope, and their number.
    fit: np.ndarray = field(default_factory=lambda: np.zeros(len(_LOG_SLOPES)))
    n_held_out: int = 0

    def add(self, logits: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
        """Score (S, N, C) logits of rows that their net was not trained on."""
        # Discount older rows, as they were scored by a net that has since changed.
        kept = min(self.n_held_out, max(0, MAX_FOLD_ROWS - len(codes)))
        fit = self.fit * (kept / max(self.n_held_out, 1))
        draws = torch.from_numpy(logits)
        for i, log_slope in enumerate(_LOG_SLOPES):
            proba = calibrated(draws, self._map(math.exp(log_slope))).mean(0).numpy()
            own = np.take_along_axis(proba, codes[..., None], axis=-1)
            fit[i] += weights.ravel() @ np.log(own.ravel())
        self.fit, self.n_held_out = fit, kept + len(codes)

    def store(self, module: nn.Module) -> None:
        """Give the module the map with the posterior mean of the log slope."""
        posterior = softmax(self.fit - (_LOG_SLOPES / _LOG_SLOPE_SD) ** 2 / 2)
        log_slope = posterior @ _LOG_SLOPES if self.n_held_out else 0.0
        set_map(module, self._map(math.exp(log_slope)))

    def _map(self, slope: float) -> Tensor:
        """Return each class's slope, offset and least probability, as (3, C)."""
        n_rows, n_classes = self.counts.sum(-1, keepdims=True), self.counts.shape[-1]
        frequencies = (self.mass + 0.5) / (self.mass + 0.5).sum(-1, keepdims=True)
        # N rows cannot vouch for an error rate under about 1 / N. A class with no row
        # gets what Laplace's rule of succession gives it.
        floor = np.where(
            self.counts > 0, 1 / (n_classes * (n_rows + 2)), 1 / (n_rows + n_classes)
        )
        offset = (1 - slope) * np.log(frequencies)
        return torch.tensor(
            np.stack([np.full(offset.shape, slope), offset, floor])
        ).float()


def calibrated(logits: Tensor, calibration_map: Tensor) -> Tensor:
    """Map (..., C) logits to calibrated probabilities."""
    slope, offset, floor = calibration_map.to(logits.device, torch.float32)
    proba = torch.addcmul(offset, slope, logits.float()).softmax(-1)
    return torch.addcmul(floor, 1 - floor.sum(-1, keepdim=True), proba)


def get_map(module: nn.Module) -> Tensor | None:
    """Return the module's calibration, if it has one."""
    return module._buffers.get(_BUFFER)


def set_map(module: nn.Module, calibration_map: Tensor | None) -> None:
    """Give the module a calibration, or take it away."""
    module._buffers.pop(_BUFFER, None)
    if calibration_map is not None:
        device = next(module.parameters(), calibration_map).device
        module.register_buffer(_BUFFER, calibration_map.to(device, copy=True))


def expect_map(module: nn.Module, state: dict[str, Tensor], *_: object) -> None:
    """Before loading weights, take their calibration, or else keep the module's."""
    if (found := state.get(_BUFFER, get_map(module))) is not None:
        set_map(module, state.setdefault(_BUFFER, found))


@contextmanager
def calibrating(
    net: PredictingNet,
    X: Any,
    codes: np.ndarray,
    weight: np.ndarray | None,
    continuing: bool,
    partial: bool,
) -> Iterator[None]:
    """Calibrate the net that the block trains on these rows.

    If these are all of the net's rows, further nets are trained on folds of them. If
    they add to earlier rows, the net itself predicts them before it trains on them.
    """
    inputs = _row_keys(net, X)
    keys = inputs + _label_keys(codes)
    weight = np.ones(len(codes)) if weight is None else weight
    earlier: Evidence | None = getattr(net, "_evidence", None) if continuing else None
    is_new = (
        np.ones(len(keys), bool) if earlier is None else ~np.isin(keys, earlier.seen)
    )
    # Under warm_start a Pipeline may rescale the rows, so only their number tells.
    has_all = earlier is None or (
        len(np.unique(keys)) >= len(earlier.seen) and not (partial and is_new.any())
    )
    if earlier is None or has_all:
        counts = _counts(codes, weight, net._n_outputs)
        seen = np.unique(keys)
    else:
        counts = earlier.counts + _counts(codes, weight * is_new, net._n_outputs)
        seen = np.union1d(earlier.seen, keys)
    fresh = np.flatnonzero(is_new & (not has_all))[-MAX_FOLD_ROWS:]
    held_out = [(_logits(net, X, fresh), fresh, weight[fresh])] if len(fresh) else []

    yield

    weights = net.criterion_.class_weight.cpu().double().numpy()
    evidence = Evidence(counts, counts * weights, seen, len(net.history))
    # A loop of short fits would take quadratic time if each one had its folds.
    is_due = earlier is None or net.max_epochs == "auto"
    if earlier is not None and not (
        has_all and (is_due or len(net.history) >= 2 * earlier.n_epochs)
    ):
        evidence = replace(earlier, counts=counts, mass=evidence.mass, seen=seen)
    else:
        held_out = list(
            _cross_validate(net, X, codes, *observations(inputs, keys, weight))
        )
    if held_out:
        logits, rows, shares = zip(*held_out, strict=True)
        labels, share = codes[np.concatenate(rows)], np.concatenate(shares)
        own = (
            weights[np.arange(len(weights)), labels].T
            if labels.ndim > 1
            else weights[labels]
        )
        evidence.add(np.concatenate(logits, axis=1), labels, (own * share).T)
    evidence.store(net.module_)
    net._evidence = evidence


def _counts(codes: np.ndarray, weight: np.ndarray, n_classes: int) -> np.ndarray:
    if codes.ndim > 1:
        return np.stack([weight @ (1 - codes), weight @ codes], axis=1)
    return np.bincount(codes, weight, n_classes)


def _strata(codes: np.ndarray) -> np.ndarray:
    """Return each row's class or, for tags, the rarest of its own that recurs."""
    if codes.ndim == 1:
        return codes
    totals = codes.sum(0)
    rarity = codes * (totals > 1) / np.maximum(totals, 1)
    return np.where(rarity.any(1), rarity.argmax(1) + 1, 0)


def _cross_validate(
    net: PredictingNet,
    X: Any,
    codes: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    weight: np.ndarray,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the logits of each fold's held-out rows, with those rows and weights."""
    codes = codes[rows]
    rng = np.random.default_rng(child_seed(net._seed, _FOLD_SEEDS))
    most = max(1, _MAX_FOLD_VALUES // sum(s.numel() for s in net._row_shapes or ()))
    for number, held in enumerate(stratified_folds(keys, _strata(codes), rng)):
        rest = np.setdiff1d(np.arange(len(codes)), held)
        if len(rest) > most and not hasattr(X, "nnz"):
            rest = np.sort(rng.choice(rest, most, replace=False))
        held = np.sort(rng.permutation(held)[:MAX_FOLD_ROWS])
        twin = _unfitted_twin(net, child_seed(net._seed, _FOLD_SEEDS, number))
        # The net's own fit has given the same warnings.
        with warnings.catch_warnings(action="ignore"):
            y = net.classes_[codes[rest]]
            twin._fit(some_rows(X, rows[rest]), y, weight[rest], partial=False)
        logits = _logits(twin, X, rows[held])
        if isinstance(net.module_, CNN):
            # With more rows and steps its logits grow by a third, on new rows as on
            # those that both nets know. Unscaled, folds would give too steep a slope.
            known = rows[rest[:: math.ceil(len(rest) / _N_SIZED)]]
            logits *= _size(net, X, known) / _size(twin, X, known)
        yield logits, rows[held], weight[held]


def _size(net: PredictingNet, X: Any, rows: np.ndarray) -> float:
    """Return the usual spread of a row's mean logits, which is never 0."""
    return float(_logits(net, X, rows).mean(0).std(-1).mean()) + 1e-3


def _unfitted_twin(net: PredictingNet, seed: int) -> PredictingNet:
    """Return a net that trains as this one did, with no effect outside itself."""
    twin: PredictingNet = object.__new__(type(net))
    dropped = ("callbacks__", "iterator_train__drop_last")
    twin.__dict__.update(
        (key, value)
        for key, value in vars(net).items()
        if not key.endswith("_") and not key.startswith(dropped)
    )
    shaping = [
        copy.copy(callback)
        for _, callback in net.callbacks_
        if isinstance(callback, GradientNormClipping | LRScheduler | ParamMapper)
        and not str(getattr(callback, "monitor", "")).startswith("valid_")
    ]
    # Early stopping and earlier fits have both changed how long the net trained.
    as_long = net.max_epochs != "auto" or len(net.history) < net._n_epochs
    twin._effort = _FOLD_EFFORT
    # Smaller batches halve a CNN's time. The slope depends more on the number of steps
    # than on their size.
    if isinstance(net.module_, CNN) and not as_long and net.batch_size == 64:
        twin.batch_size = 32
    return twin.set_params(
        calibration=None,
        classes=net.classes_,
        max_epochs=len(net.history) if as_long else "auto",
        callbacks=shaping,
        train_split=None,
        warm_start=False,
        verbose=0,
        random_state=seed,
    )


def _logits(net: PredictingNet, X: Any, rows: np.ndarray) -> np.ndarray:
    def link(output: Tensor) -> Tensor:
        return net.criterion_.logits(output).float().clamp_min(-1e4)  # never -inf

    with warnings.catch_warnings(action="ignore"):  # X has lost its column names
        return net._draws(some_rows(X, rows), link, _N_DRAWS, None)


def _readable(net: PredictingNet, X: Any) -> Any:
    return oriented(X, net._inputs) if isinstance(X, LazyRows) else X


def _prepared(net: PredictingNet, rows: Any) -> Any:
    return net._prepare(net._inputs.tensor(rows, net.device_))


def _row_keys(net: PredictingNet, X: Any) -> np.ndarray:
    """Hash each row, as the module gets it."""
    if isinstance(X, LazyRows):  # one at a time, so that none is padded
        reader = oriented(X, net._inputs)
        chunks: Any = (reader[i : i + 1] for i in range(len(X)))
    else:
        chunks = (rows for _, rows in scan(X))
    digests = []
    for rows in chunks:
        inputs = [x.cpu().float().numpy() for x in tensors_of(_prepared(net, rows))]
        for parts in zip(*inputs, strict=True):
            content = b"".join(part.tobytes() for part in parts)
            digests.append(hashlib.blake2b(content, digest_size=8).digest())
    return np.frombuffer(b"".join(digests), np.uint64)


def _label_keys(codes: np.ndarray) -> np.ndarray:
    labels = codes.astype(np.uint64)
    if codes.ndim == 1:
        return labels
    return labels @ np.random.PCG64(0).random_raw(codes.shape[1])
