"""
A classifier that abstains
==========================

Three models learn the digits 0 to 7 from 100 labels. Each may pass the images that it
is least sure of to a person, and is scored on the rest. A dot marks the threshold above
which, on a random audit set of 400 images, at most 3% of answers are wrong. The
reliability diagram, and its expected calibration error (ECE), show whether a model's
confidence matches its accuracy.

No model has seen an 8 or a 9, so any answer to one is wrong. The last panel shows how
many of those a model rejects, against the share of known digits that it rejects.
The threshold's guarantee does not cover them, as the audit holds none.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import auc, roc_curve
from sklearn.model_selection import train_test_split

from skbayes_al import BNNClassifier, GPClassifier
from skbayes_al.metrics import confidence_threshold
from skbayes_al.plotting import ReliabilityDisplay

X, y = load_digits(return_X_y=True)
known = y < 8
X_train, X_rest, y_train, y_rest = train_test_split(
    X[known], y[known], train_size=100, stratify=y[known], random_state=0
)
X_audit, X_test, y_audit, y_test = train_test_split(
    X_rest, y_rest, train_size=400, random_state=0
)
models = {
    "Uncalibrated net": BNNClassifier(posterior="map", calibration=None),
    "MC dropout": BNNClassifier(n_samples=30),
    "Gaussian process": GPClassifier(),
}

figure, (coverage, reliability, unseen) = plt.subplots(
    1, 3, figsize=(13, 4.3), layout="constrained"
)
for name, model in models.items():
    model.set_params(random_state=0).fit(X_train, y_train)
    proba = model.predict_proba(X_test)
    confidence, correct = proba.max(axis=1), proba.argmax(axis=1) == y_test

    answered = np.arange(1, len(y_test) + 1)
    accuracy = correct[np.argsort(-confidence)].cumsum() / answered
    (line,) = coverage.plot(answered / len(y_test), accuracy, label=name)

    audit = model.predict_proba(X_audit)
    threshold = confidence_threshold(
        audit.max(axis=1), audit.argmax(axis=1) == y_audit, max_error=0.03
    )
    if (accepted := confidence >= threshold).any():
        coverage.plot(
            accepted.mean(), correct[accepted].mean(), "o", c=line.get_color()
        )

    ReliabilityDisplay.from_predictions(
        y_test, proba, n_bins=5, name=name, ax=reliability
    )

    on_unseen = model.predict_proba(X[~known]).max(axis=1)
    is_unseen = np.repeat([False, True], [len(confidence), len(on_unseen)])
    lost, caught, _ = roc_curve(is_unseen, -np.r_[confidence, on_unseen])
    unseen.plot(lost, caught, label=f"{name}, area {auc(lost, caught):.3f}")

coverage.axhline(0.97, color="0.3", ls=":", label="3% wrong")
unseen.axline((0, 0), slope=1, color="0.3", ls=":", label="chance")
coverage.set(
    title="Accuracy against coverage",
    xlabel="Share of images answered",
    ylabel="Accuracy on those",
)
reliability.set(title="Reliability")
unseen.set(
    title="Unseen classes",
    xlabel="Share of known digits rejected",
    ylabel="Share of 8s and 9s rejected",
)
for ax in figure.axes:
    ax.legend(fontsize="small")
plt.show()
