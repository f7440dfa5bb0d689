"""The commands' model beside a logistic regression, on held-out Banking77 rows.

2,000 rows of the training file are held out, and the labels are random rows of the
rest. ``labeling.py`` names the source. ``calibration.py`` compares models on tables.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import class_proba, quality
from _features import load_features
from labeling_user import RESULTS, read
from sklearn.linear_model import LogisticRegression

from skbayes_al import GPClassifier
from skbayes_al.embedding import NeighborSmoother
from skbayes_al.labeling._source._text_features import letter_tfidf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    source = parser.parse_args().data
    data, texts = (
        load_features("banking77", source),
        read(source / "banking77_train.csv"),
    )
    X, y = data.X_train, data.y_train
    held_out, pool = np.split(np.random.default_rng(0).permutation(len(y)), [2000])
    smoothed = NeighborSmoother().fit(X[pool]).transform(X)
    tfidf = letter_tfidf().fit(texts["text"][pool]).transform(texts["text"])
    arms = [
        ("pretrained", X, LogisticRegression(max_iter=500)),
        ("pretrained", X, GPClassifier(random_state=0)),
        ("smoothed", smoothed, GPClassifier(random_state=0)),
        ("tfidf", tfidf, LogisticRegression(C=100, max_iter=500)),
        ("tfidf", tfidf, GPClassifier(random_state=0)),
    ]
    results = []
    for n_labels in (100, 450):
        for name, features, model in arms:
            with warnings.catch_warnings(action="ignore"):  # of so many classes
                model.fit(features[pool[:n_labels]], y[pool[:n_labels]])
            proba = class_proba(model, features[held_out], y.max() + 1)
            found = quality(y[held_out], proba)
            accuracy, error = found["accuracy"], found["calibration_error"]
            results.append((n_labels, name, type(model).__name__, accuracy, error))
    columns = ["n_labels", "features", "model", "accuracy", "calibration_error"]
    frame = pd.DataFrame(results, columns=columns).round(4)
    frame.to_csv(RESULTS / "models.csv", index=False)
    print(frame.to_string(index=False))


if __name__ == "__main__":
    main()
