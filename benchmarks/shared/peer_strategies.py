"""Other libraries' query strategies, behind one signature.

Each takes a fitted learner, the pool's rows, their labels, the positions labelled so
far, the batch size and a seed, and reads only those positions' labels.

BADGE, TypiClust and DropQuery need ``pip install scikit-activeml``. LCMD and BAIT need
``pip install --no-deps bmdal-reg dill``, the code of Holzmueller et al. (2023), whose
settings they use. Neither has UHerding, so it is implemented here.
"""

import warnings
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import clone, is_regressor
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from skbayes_al import GPRegressor
from skbayes_al.metrics import expected_calibration_error

_SIGMA = 0.1  # bmdal-reg's default noise


def skactiveml(
    name: str,
    learner: Any,
    X: np.ndarray,
    y: np.ndarray,
    asked: list,
    n: int,
    seed: int,
) -> np.ndarray:
    from skactiveml import pool
    from skactiveml.classifier import SklearnClassifier

    known = np.full(len(y), np.nan)
    known[asked] = y[asked]
    options = {"batch_size": n}
    if name != "TypiClust":
        model = clone(learner.estimator)
        options["clf"] = SklearnClassifier(
            model, classes=np.unique(y), random_state=seed
        )
    return getattr(pool, name)(random_state=seed).query(X, known, **options)


def uherding(
    learner: Any, X: np.ndarray, y: np.ndarray, asked: list, n: int, seed: int
) -> np.ndarray:
    """Uncertainty herding (Bae, Oliveira and Sutherland 2025), on unit features.

    The kernel's radius is the least distance between labelled rows, and a row counts by
    one minus its margin, at a temperature calibrated on a fifth of the labelled rows.
    """
    squares = euclidean_distances(normalize(X), squared=True)
    among = squares[np.ix_(asked, asked)]
    kernel = np.exp(squares / -among[among > 1e-6].min())
    temperature = _temperature(learner.estimator, X[asked], y[asked], seed)
    proba = softmax(learner.estimator.predict_log_proba(X) / temperature, axis=1)
    second, first = np.sort(proba)[:, -2:].T
    uncertainty = (1 - first + second).astype(kernel.dtype)
    uncertainty[asked] = 0
    covered, picks = kernel[:, asked].max(axis=1), []

    def gains_from(rows: Any) -> np.ndarray:
        return uncertainty[rows] @ np.maximum(kernel[rows] - covered[rows, None], 0)

    gains = gains_from(slice(None)).astype(float)
    for _ in range(n):
        gains[[*asked, *picks]] = -np.inf
        picks.append(gains.argmax())
        nearer = kernel[picks[-1]] > covered
        gains -= gains_from(nearer)
        covered[nearer] = kernel[picks[-1], nearer]
        gains += gains_from(nearer)
    return np.array(picks)


def _temperature(model: Any, X: np.ndarray, y: np.ndarray, seed: int) -> float:
    order = np.random.default_rng(seed).permutation(len(y))
    check, train = np.split(order, [len(y) // 5])
    model = clone(model).fit(X[train], y[train])
    logs = model.predict_log_proba(X[check])

    def error(temperature: float) -> float:
        proba = softmax(logs / temperature, axis=1)
        return expected_calibration_error(y[check], proba, classes=model.classes_)

    return min(np.logspace(-1, 1, 49), key=error)


def bmdal(
    name: str,
    learner: Any,
    X: np.ndarray,
    y: np.ndarray,
    asked: list,
    n: int,
    seed: int,
) -> np.ndarray:
    """LCMD or forward BAIT, on a regression net's gradients sketched to 512 features.

    For a Gaussian process they use its fitted kernel, of which those are the analogue.

    For a classifier, BAIT's Fisher information is that of a linear head, for whether
    the likeliest class is right: p (1 - p) x x'. The full one is too large to invert.
    """
    from bmdal_reg.bmdal.algorithms import select_batch
    from bmdal_reg.bmdal.feature_data import TensorFeatureData

    np.Inf = np.inf  # noqa: NPY201 (bmdal-reg predates numpy 2)
    warnings.filterwarnings("ignore", "Full backward hook")
    model = learner.estimator
    if isinstance(model, GPRegressor):
        settings = model._posterior[0].settings
        points = settings.points(settings.metric(X))
        X = np.linalg.cholesky(settings.kernel(points, points) + 1e-6 * np.eye(len(X)))
        net, kernel, steps = None, "linear", []
    elif is_regressor(model):
        net, kernel, steps = deepcopy(model.module_).eval(), "grad", [("rp", [512])]
    else:
        top = model.predict_proba(X).max(axis=1, keepdims=True)
        X, net, kernel, steps = np.sqrt(top * (1 - top)) * X, None, "linear", []
    if name == "bait":
        steps.append(("train", [_SIGMA, None]))
    rest = np.setdiff1d(np.arange(len(X)), asked)
    rows = torch.tensor(X, dtype=torch.float32)
    data = {"train": rows[asked], "pool": rows[rest]}
    torch.manual_seed(seed)
    picks, _ = select_batch(
        n,
        [net],
        {key: TensorFeatureData(value) for key, value in data.items()},
        None,
        kernel,
        steps,
        name,
        bait_sigma=_SIGMA,
        allow_float64=True,
        verbosity=0,
    )
    return rest[picks.numpy()]


# These choose their own first batch. The others get auto_sampling's.
SELF_STARTING = {
    f"skactiveml_{name}": partial(skactiveml, name)
    for name in ("Badge", "TypiClust", "DropQuery")
}
PEERS = {
    **SELF_STARTING,
    "uherding": uherding,
    "lcmd": partial(bmdal, "lcmd"),
    "bait": partial(bmdal, "bait"),
}
