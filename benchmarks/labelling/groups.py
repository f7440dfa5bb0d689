"""How well calibrated is the default model on new groups, with ``--group`` or not?

    python -m benchmarks.labelling.groups --data DATA

Forty synthetic patients have 20 rows each, and 1,000 new patients are scored, with
three seeds. ``spread`` is how far a row lies from its patient's mean, and ``signal``
how much the features say of the label. A label belongs to the patient, or to the row
with a patient's effect on it. In each of 15 tables, with one seed each, 100 training
rows each become a group of 10 near copies.

Data: UCI tables. For the makers and the address, see shared/tables.py.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.scores import class_proba, quality
from benchmarks.shared.tables import NAMES, load_table
from skbayes_al import GPClassifier, GPRegressor
from skbayes_al.labeling._model._default import teach


def patients(
    rng: np.random.Generator, groups: np.ndarray, spread: float, signal: float, per: str
) -> tuple[np.ndarray, np.ndarray]:
    means = rng.normal(size=(groups.max() + 1, 9))[groups]
    X = means[:, :8] + spread * rng.normal(size=(len(groups), 8))
    if per == "patient":
        return X, signal * means[:, 0] + means[:, 8]
    return X, signal * X[:, 0] + (means[:, 8] + rng.normal(size=len(X))) / np.sqrt(2)


def cases(folder: Path, seed: int) -> Iterator[tuple[str, str, Any]]:
    rng, groups = np.random.default_rng(seed), np.arange(40).repeat(20)
    for setting in [(0.05, 0, "patient"), (0.05, 1.5, "patient"), (1, 1.5, "row")]:
        X, y = patients(rng, groups, *setting)
        X_new, y_new = patients(rng, np.arange(1000), *setting)
        case = "spread {}, signal {}, a label a {}".format(*setting)
        yield "classes", case, (X, 1 * (y > 0), groups, X_new, 1 * (y_new > 0))
        yield "number", case, (X, y, groups, X_new, y_new)
    for name in NAMES[seed % 3 :: 3]:
        table, groups = load_table(name, folder, seed), np.arange(100).repeat(10)
        X, y = table.X_train[groups], table.y_train[groups]
        X = X + 0.02 * rng.normal(size=X.shape) * (X.std(axis=0) > 0.5)
        yield "classes", "tables", (X, y, groups, table.X_test, table.y_test)


def score(task: str, data: Any, grouped: bool) -> dict[str, float]:
    X, y, groups, X_new, y_new = data
    model = (GPClassifier if task == "classes" else GPRegressor)(random_state=0)
    start = time.perf_counter()
    teach(ActiveLearner(model), X, y, groups if grouped else None)
    found = {"seconds": time.perf_counter() - start}
    if task == "number":
        mean, (low, high) = model.predict(X_new), model.predict_interval(X_new).T
        covered = np.mean((low <= y_new) & (y_new <= high))
        return found | {"covered": covered, "rmse": np.mean((y_new - mean) ** 2) ** 0.5}
    proba = class_proba(model, X_new, max(y.max(), y_new.max()) + 1)
    return found | quality(y_new, proba) | {"confidence": proba.max(axis=1).mean()}


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", default=["classes", "number"])
    args = parser.parse_args()
    runs = pd.DataFrame(
        {"task": task, "case": case, "grouped": grouped, **score(task, data, grouped)}
        for seed in range(args.seeds)
        for task, case, data in cases(args.data, seed)
        for grouped in (False, True)
        if task in args.tasks
    )
    summary = runs.groupby(["task", "case", "grouped"]).mean().round(3)
    summary.to_csv(args.out / "scores.csv")
    print(summary.to_string())


if __name__ == "__main__":
    main()
