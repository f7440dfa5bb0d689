"""
Active learning with a logistic regression
==========================================

The thesis's study: 1,000 rows of ten features, of which 20 start labelled, 300 measure
accuracy and 680 form the pool. One row is labelled at each step. A frequentist
regression picks by variation ratios or at random, and a Bayesian one by BALD. All
three share each repeat's data, and have the same prior or its equivalent penalty.

``FULL_SIZE=1`` runs the thesis's 50 repeats of 180 steps.
"""

import os

import matplotlib.pyplot as plt
import numpy as np
from modAL.models import ActiveLearner
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skbayes_al import BBVILogisticRegression
from skbayes_al.strategies import (
    bald_sampling,
    random_sampling,
    variation_ratios_sampling,
)

N_REPEATS, N_STEPS = (50, 180) if os.environ.get("FULL_SIZE") == "1" else (6, 40)
PRIOR_SCALE = 3  # about the spread of the true weights

frequentist = LogisticRegression(C=PRIOR_SCALE**2)
arms = {
    "random": (frequentist, random_sampling),
    "variation ratios": (frequentist, variation_ratios_sampling),
    "BBVI with BALD": (BBVILogisticRegression(prior_scale=PRIOR_SCALE), bald_sampling),
}


def learning_curve(model, strategy, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((1000, 10))
    y = rng.random(1000) < expit(X @ rng.uniform(-5, 5, 10))
    start = np.r_[np.flatnonzero(y)[:10], np.flatnonzero(~y)[:10]]
    test, pool = np.split(rng.permutation(np.delete(np.arange(1000), start)), [300])

    model = clone(model).set_params(random_state=seed)
    learner = ActiveLearner(model, strategy, X[start], y[start])
    asked, accuracies = [], [learner.score(X[test], y[test])]
    for _ in range(N_STEPS):
        positions, rows = learner.query(X[pool], exclude=asked)
        learner.teach(rows, y[pool][positions])
        asked.extend(positions)
        accuracies.append(learner.score(X[test], y[test]))
    return accuracies


curves = {
    name: np.array([learning_curve(*arm, seed) for seed in range(N_REPEATS)])
    for name, arm in arms.items()
}

# %%
# The mean accuracy, in a band from the lower to the upper quartile.

figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
n_labels = 20 + np.arange(N_STEPS + 1)
for name, accuracies in curves.items():
    ax.plot(n_labels, accuracies.mean(axis=0), label=name)
    ax.fill_between(n_labels, *np.quantile(accuracies, [0.25, 0.75], axis=0), alpha=0.2)
ax.set(xlabel="labels", ylabel="accuracy", title=f"Mean of {N_REPEATS} repeats")
ax.legend(loc="lower right")
plt.show()
