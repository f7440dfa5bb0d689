"""How does GPClassifier do with 77 classes, and how does its cost grow with labels?

    python -m benchmarks.probabilities.gaussian_process --data DATA banking77 scaling

- banking77: 500 random labels, beside scikit-learn's logistic regression and our
  Bayesian one with a diagonal covariance, as means of three seeds.
- scaling: single fits to 2,000, 5,000 and 10,000 labels. Beyond 2,000, the process uses
  inducing points. Memory is tracemalloc's peak.

The features are pretrained, and the test split is scored. Times are CPU seconds on one
thread. Held-out training rows of this set had a part in choosing the process's
constants.

Data: Banking77 (PolyAI; Casanueva et al. 2020). For the address, see
shared/features.py.
"""

import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.features import load_features
from benchmarks.shared.scores import class_proba, quality
from skbayes_al import BBVILogisticRegression, GPClassifier


def measure(model, data, rows) -> dict:
    """Fit to some training rows, and score on the test rows."""
    start = time.process_time()
    model.fit(data.X_train[rows], data.y_train[rows])
    fitted = time.process_time()
    proba = class_proba(model, data.X_test, data.y_train.max() + 1)
    return {
        "fit_s": fitted - start,
        "predict_s": time.process_time() - fitted,
        **quality(data.y_test, proba, floor=1e-6),
    }


def banking77(folder: Path) -> Iterator[dict]:
    data = load_features("banking77", folder)
    for seed in range(3):
        rows = np.random.default_rng(seed).permutation(len(data.y_train))[:500]
        diagonal = {"covariance": "diagonal", "random_state": seed}
        models = {
            "LogisticRegression": LogisticRegression(max_iter=1000),
            "GPClassifier": GPClassifier(random_state=seed),
            "BBVI, auto": BBVILogisticRegression(**diagonal),
            "BBVI, prior_scale=1": BBVILogisticRegression(prior_scale=1, **diagonal),
        }
        for name, model in models.items():
            yield {"case": name} | measure(model, data, rows)


def scaling(folder: Path) -> Iterator[dict]:
    data = load_features("banking77", folder)
    order = np.random.default_rng(0).permutation(len(data.y_train))
    for n in (2000, 5000, 10_000):
        tracemalloc.start()
        found = measure(GPClassifier(random_state=0), data, order[:n])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {"case": n, "peak_mib": peak / 2**20} | found


def main() -> None:
    studies = {study.__name__: study for study in (banking77, scaling)}
    parser = make_parser(__doc__, __file__)
    parser.add_argument("studies", nargs="+", choices=studies)
    args = parser.parse_args()
    for study in args.studies:
        with threadpool_limits(1):
            runs = pd.DataFrame(studies[study](args.data))
        means = runs.groupby("case", sort=False).mean().round(3)
        means.to_csv(args.out / f"{study}.csv")
        print(means.to_string(), flush=True)


if __name__ == "__main__":
    main()
