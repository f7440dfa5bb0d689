"""Our classifiers and scikit-learn's, by the names that the results use."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from benchmarks.shared.scores import class_proba, quality
from skbayes_al import BBVILogisticRegression, BNNClassifier, GPClassifier

POSTERIORS = (
    *("map", "dropout", "concrete", "mean_field", "mnf"),
    *("laplace", "sgmcmc", "hmc", "ensemble"),
)
OURS = {
    "net": BNNClassifier,
    "net, uncalibrated": partial(BNNClassifier, calibration=None),
    "process": GPClassifier,
    "bayesian logistic": BBVILogisticRegression,
}
PEERS = {
    "forest": RandomForestClassifier,
    # The default leaves of 20 rows could not split 30, and its rate overfits.
    "boosting": partial(
        HistGradientBoostingClassifier,
        min_samples_leaf=5,
        max_depth=3,
        max_iter=50,
        learning_rate=0.05,
        l2_regularization=1,
    ),
    "logistic": LogisticRegression,
    "logistic, C=0.3": partial(LogisticRegression, C=0.3),
}


def build(name: str, data: Bunch, seed: int) -> Any:
    """Make the named classifier, or the built-in net with the named posterior."""
    if name == "frequencies":
        return DummyClassifier()
    if name == "scaled logistic":
        return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    if name in PEERS:
        return PEERS[name](random_state=seed)
    kind = OURS.get(name) or partial(BNNClassifier, posterior=name)
    return kind(classes=np.unique(np.r_[data.y_train, data.y_test]), random_state=seed)


def scores(model: Any, data: Bunch, n_labels: int) -> dict:
    y = data.y_test
    n_classes = 1 + max(y.max(), data.y_train.max())
    found = quality(y, class_proba(model, data.X_test, n_classes))
    return {
        "n_labels": n_labels,
        "log_loss": found["log_loss"],
        "calibration_error": found["calibration_error"],
        "accuracy": 100 * found["accuracy"],
    }


def on_random(name: str, data: Bunch, seed: int, counts: list[int]) -> Iterator[dict]:
    """Fit to each number of random labels that the pool has, and score."""
    for n in counts:
        if n <= len(data.y_train):  # the pool is shuffled
            model, start = build(name, data, seed), time.process_time()
            model.fit(data.X_train[:n], data.y_train[:n])
            seconds = time.process_time() - start
            yield scores(model, data, n) | {"fit_seconds": seconds}
