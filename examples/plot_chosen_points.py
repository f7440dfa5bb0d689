"""
Which points get labelled
=========================

From the same ten labels, a logistic regression asks for 70 more. Variation ratios pick
points along the fitted boundary, and random sampling picks them anywhere. BALD, on a
Bayesian regression, prefers points far along the boundary, which tell most about its
direction.
"""

import matplotlib.pyplot as plt
import numpy as np
from modAL.models import ActiveLearner
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skbayes_al import BBVILogisticRegression
from skbayes_al.strategies import (
    bald_sampling,
    random_sampling,
    variation_ratios_sampling,
)

rng = np.random.default_rng(0)
X = rng.standard_normal((1000, 2))
y = rng.random(1000) < expit(X @ [1, 1])
start = np.r_[np.flatnonzero(y)[:5], np.flatnonzero(~y)[:5]]

arms = {
    "Variation ratios": (LogisticRegression, variation_ratios_sampling),
    "Random": (LogisticRegression, random_sampling),
    "BBVI with BALD": (BBVILogisticRegression, bald_sampling),
}

figure, panels = plt.subplots(
    1, 3, figsize=(12, 4.7), sharey=True, layout="constrained"
)
ends = np.array([-4, 4])
for ax, (title, (model, strategy)) in zip(panels, arms.items(), strict=True):
    learner = ActiveLearner(model(random_state=0), strategy, X[start], y[start])
    labelled = list(start)
    for _ in range(70):
        positions, rows = learner.query(X, exclude=labelled)
        learner.teach(rows, y[positions])
        labelled.extend(positions)

    chosen = np.array(labelled[len(start) :])
    ax.scatter(*X.T, s=5, color="0.8", label="pool")
    ax.scatter(*X[start].T, marker="x", color="k", label="start")
    for label in (0, 1):
        ax.scatter(
            *X[chosen[y[chosen] == label]].T, s=22, label=f"chosen, class {label}"
        )
    (a, b), c = learner.estimator.coef_[0], learner.estimator.intercept_[0]
    ax.plot(ends, -ends, "k--", label="true boundary")
    ax.plot(ends, -(a * ends + c) / b, "C3", label="fitted boundary")
    ax.set(title=title, xlabel="$x_1$", xlim=ends, ylim=ends, aspect="equal")
panels[0].set_ylabel("$x_2$")
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=6)
plt.show()
