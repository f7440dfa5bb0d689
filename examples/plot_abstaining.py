"""
A classifier that abstains
==========================

Three nets learn the digits 0 to 7 from 200 labels. Each may pass the images that it is
least sure of to a person, by the entropy of its prediction, and is scored on the rest.
The reliability diagram, and its expected calibration error (ECE), show whether a stated
confidence can be taken at its word.

No net has seen an 8 or a 9, so any answer to one is wrong. The last panel shows how
many of those a net turns away, for each share of the known digits that it gives up.

Here the three rank images about equally well. They differ in their confidence: the
single net is almost sure even where it is often wrong, while the two posteriors err
on the side of doubt.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_digits
from sklearn.metrics import auc, roc_curve
from sklearn.model_selection import train_test_split

from skbayes_al import BNNClassifier
from skbayes_al.metrics import expected_calibration_error
from skbayes_al.uncertainty import predictive_entropy

X, y = load_digits(return_X_y=True)
known = y < 8
X_train, X_test, y_train, y_test = train_test_split(
    X[known], y[known], train_size=200, stratify=y[known], random_state=0
)

figure, (coverage, reliability, unseen) = plt.subplots(
    1, 3, figsize=(13, 4.3), layout="constrained"
)
posteriors = {"map": "Single net", "dropout": "MC dropout", "laplace": "Laplace"}
for posterior, label in posteriors.items():
    model = BNNClassifier(posterior=posterior, random_state=0).fit(X_train, y_train)
    draws = model.predict_proba_samples(X_test)
    proba, doubt = draws.mean(axis=0), predictive_entropy(draws)
    correct = model.classes_[proba.argmax(axis=1)] == y_test

    answered = np.arange(1, len(y_test) + 1)
    accuracy = correct[doubt.argsort()].cumsum() / answered
    coverage.plot(answered / len(y_test), accuracy, label=label)

    right, stated = calibration_curve(
        correct, proba.max(axis=1), n_bins=15, strategy="quantile"
    )
    error = expected_calibration_error(y_test, proba)
    reliability.plot(stated, right, "o-", ms=4, label=f"{label}, ECE {error:.3f}")

    doubt_unseen = predictive_entropy(model.predict_proba_samples(X[~known]))
    is_unseen = np.repeat([False, True], [len(doubt), len(doubt_unseen)])
    lost, caught, _ = roc_curve(is_unseen, np.r_[doubt, doubt_unseen])
    unseen.plot(lost, caught, label=f"{label}, area {auc(lost, caught):.3f}")

reliability.axline((1, 1), slope=1, color="0.6", ls="--", label="calibrated")
unseen.axline((0, 0), slope=1, color="0.6", ls="--", label="chance")
coverage.set(
    title="Accuracy against coverage",
    xlabel="Share of images answered",
    ylabel="Accuracy on those",
)
reliability.set(title="Reliability", xlabel="Confidence", ylabel="Accuracy")
unseen.set(
    title="Unseen classes",
    xlabel="Share of known digits turned away",
    ylabel="Share of 8s and 9s turned away",
)
for ax in figure.axes:
    ax.legend(fontsize="small")
plt.show()
