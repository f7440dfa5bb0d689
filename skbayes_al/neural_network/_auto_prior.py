"""Choosing the built-in MLP's weight decay from an estimate of the label noise.

The constants were chosen on the tuning tables of
benchmarks/probabilities/calibration.py.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from torch import nn

from ..nn import MLP
from ._inputs import Spec, prepared, readable

_MAX_ROWS = 500
_NOISE_SHARES = np.linspace(0.02, 0.98, 49)
_NOISY_LENGTH_SCALE = 1.8  # for 100 rows of pure noise
_USUAL_VARIANCE = 40  # summed over a table's standardised columns
_MAX_CONTRASTS = 3  # many classes' columns are sparse, and far from independent


def choose_length_scale(
    module: nn.Module,
    inputs: Spec,
    X: Any,
    codes: np.ndarray,
    n_classes: int,
    n_rows: float,
) -> float:
    """Return a length scale that grows with the label noise, or 0 if inapplicable."""
    # The rule was tuned on standardised rows and two hidden layers. Sparse rows are
    # not standardised, and a deeper net's mode would be a constant function.
    if not isinstance(module, MLP) or module.n_hidden_layers > 2 or sp.issparse(X):
        return 0.0
    rows = np.sort(np.random.default_rng(0).permutation(len(codes))[:_MAX_ROWS])
    x = prepared(readable(X, inputs)[rows], inputs, module.standardize.scale.device)
    features = module.standardize(x).flatten(1).cpu().double().numpy()
    targets = codes[rows] if codes.ndim > 1 else np.eye(n_classes)[codes[rows]]
    # Scaling a three-layer net's inputs by c is the same as scaling l by c^(-1/3).
    narrow = min(1.0, features.var(0).sum() / _USUAL_VARIANCE) ** (1 / 6)
    # With more rows, the prior can be stronger before the net collapses to a constant.
    room = (n_rows / 100) ** (1 / 4)
    return float(_NOISY_LENGTH_SCALE * noise_share(features, targets) * narrow * room)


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
