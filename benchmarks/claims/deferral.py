"""Do the confidence threshold and MAPIE's prediction sets keep their guarantees?

    pip install mapie
    python -m benchmarks.claims.deferral --data DATA

A GPClassifier learns from 200 random labels of each of 15 tables, and from 1,000 of
Banking77's pretrained features. Its test rows are the population. 1,000 audits of each
size are drawn from them with replacement, so the true error above any threshold is
known exactly. Simulated populations add the hardest cases, such as an error just above
the limit at every confidence. MAPIE 1.6's default risk control, and its sets at 90%,
get the first 15 audits.

Data: UCI tables and Banking77 (PolyAI). For the makers and addresses, see tables.py and
features.py in shared/.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.classification import SplitConformalClassifier
from mapie.risk_control import BinaryClassificationController
from sklearn.base import BaseEstimator, ClassifierMixin

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.features import load_features
from benchmarks.shared.tables import NAMES, load_table
from skbayes_al import GPClassifier
from skbayes_al.metrics import confidence_threshold

SIZES = (50, 100, 300)
MAX_ERRORS = (0.05, 0.1)
N_AUDITS = 1000
N_MAPIE_AUDITS = 15  # its calls are far slower


class Given(ClassifierMixin, BaseEstimator):
    """Take rows of probabilities for features, so that each is computed once."""

    def fit(self, X: np.ndarray, y: None = None) -> "Given":
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmax(axis=1)


def populations(folder: Path) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """Yield a group, a name, probabilities and the true columns."""
    rng = np.random.default_rng(0)
    for name in [*NAMES, "banking77"]:
        text = name == "banking77"
        data = load_features(name, folder) if text else load_table(name, folder, 0)
        rows = rng.permutation(len(data.y_train))[: 1000 if text else 200]
        classes = np.union1d(data.y_train, data.y_test)
        model = GPClassifier(classes=classes, random_state=0)
        proba = model.fit(data.X_train[rows], data.y_train[rows]).predict_proba(
            data.X_test
        )
        truth = np.searchsorted(classes, data.y_test)
        yield name if text else "tables", name, proba, truth
    confidence = np.linspace(0.999, 0.501, 10_000)
    errors = {
        "calibrated": 1 - confidence,
        "5.1% wrong at any confidence": np.full(10_000, 0.051),
        "10.1% wrong at any confidence": np.full(10_000, 0.101),
        "surest rows worst": np.linspace(0.2, 0.002, 10_000),
    }
    for name, error in errors.items():
        # Spread evenly, with the first row wrong, so that no prefix is luckier.
        wrong = np.diff(np.ceil(error.cumsum()), prepend=0).astype(int)
        yield "simulated", name, np.c_[confidence, 1 - confidence], wrong


def mapies_threshold(
    confidence: np.ndarray, correct: np.ndarray, max_error: float
) -> float:
    """The error among accepted rows is one minus the precision of accepting."""
    controller = BinaryClassificationController(
        lambda c: np.c_[1 - c, c], "precision", 1 - max_error, confidence_level=0.95
    )
    controller.calibrate(confidence, correct.astype(int))
    return min(controller.valid_predict_params, default=np.inf)


def thresholds(proba: np.ndarray, truth: np.ndarray, audits: np.ndarray) -> Iterator:
    confidence, correct = proba.max(axis=1), proba.argmax(axis=1) == truth
    for max_error in MAX_ERRORS:
        row = {"max_error": max_error}
        for name, find, n_audits in [
            ("ours", confidence_threshold, N_AUDITS),
            ("mapie", mapies_threshold, N_MAPIE_AUDITS),
        ]:
            found = [
                find(confidence[a], correct[a], max_error) for a in audits[:n_audits]
            ]
            accepted = confidence >= np.array(found)[:, None]  # (audits, rows)
            broken = (accepted & ~correct).sum(axis=1) > max_error * accepted.sum(
                axis=1
            )
            row[f"{name}_accepted"] = 100 * accepted.mean()
            row[f"{name}_broken"] = 100 * broken.mean()
        yield row


def sets(proba: np.ndarray, truth: np.ndarray, audits: np.ndarray) -> dict[str, float]:
    runs = []
    for rows in audits[:N_MAPIE_AUDITS]:
        conformal = SplitConformalClassifier(Given().fit(proba), confidence_level=0.9)
        found = conformal.conformalize(proba[rows], truth[rows]).predict_set(proba)[1]
        covered = found[np.arange(len(truth)), truth]
        runs.append({"covered": 100 * covered.mean(), "size": found.sum(axis=1).mean()})
    return dict(pd.DataFrame(runs).mean())


def main() -> None:
    parser = make_parser(__doc__, __file__)
    args = parser.parse_args()
    # MAPIE warns whenever an audit lacks a class, or vouches for no threshold.
    warnings.filterwarnings("ignore", module="mapie")
    rng, results = np.random.default_rng(0), {"thresholds": [], "sets": []}
    for group, name, proba, truth in populations(args.data):
        for size in SIZES:
            audits = rng.integers(len(truth), size=(N_AUDITS, size))
            key = {"group": group, "data": name, "audit": size}
            results["thresholds"] += [key | r for r in thresholds(proba, truth, audits)]
            results["sets"].append(key | sets(proba, truth, audits))
    for name, rows in results.items():
        table = pd.DataFrame(rows)
        table.round(2).to_csv(args.out / f"{name}.csv", index=False)
        keys = [key for key in ("group", "max_error", "audit") if key in table]
        summary = table.drop(columns="data").groupby(keys).agg(["mean", "max"])
        print(summary.round(1).to_string())


if __name__ == "__main__":
    main()
