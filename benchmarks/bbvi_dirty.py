"""BBVILogisticRegression on dirty arrays, beside a scaler and scikit-learn's.

    python benchmarks/bbvi_dirty.py --data DATA

The tables are the eight of `_tables`, which names their sources, that had no part in
any setting. Each gets 100 random labels, and the faults that `dirty_tables` describes.
It writes benchmarks/results/logistic/dirty.csv.
"""

import argparse
import itertools
from pathlib import Path

import pandas as pd
from _common import class_proba, quality
from _tables import HELD_OUT, load_table
from dirty_tables import N_LABELS, spoil
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skbayes_al import BBVILogisticRegression

RESULTS = Path(__file__).parent / "results" / "logistic"
FAULTS = ("clean", "rows", "cells", "units", "tails")


def run(folder: Path, n_seeds: int) -> pd.DataFrame:
    rows = []
    for seed, table, fault in itertools.product(range(n_seeds), HELD_OUT, FAULTS):
        data = spoil(load_table(table, folder, seed), fault, seed)
        models = {
            "BBVI": BBVILogisticRegression(classes=data.classes, random_state=seed),
            "scaler and LogisticRegression": make_pipeline(
                StandardScaler(), LogisticRegression(max_iter=1000)
            ),
        }
        for name, model in models.items():
            model.fit(data.X_train, data.y_train[:N_LABELS])
            proba = class_proba(model, data.X_test, len(data.classes))
            rows.append({"model": name, "fault": fault} | quality(data.y_test, proba))
    return pd.DataFrame(rows).groupby(["model", "fault"], sort=False).mean().round(3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        means = run(arguments.data, arguments.seeds)
    means.to_csv(RESULTS / "dirty.csv")
    print(means.to_string())
