"""
A strategy of your own
======================

A strategy is a function from a learner and a pool to positions in that pool.

Suppose that the aim is to find the rows of a rare class, here the eights among the
digits. Thompson sampling takes one draw from the posterior for each pick, and asks for
the row which that draw rates highest. This works because a draw is one function for
all rows. It finds the most eights, but that does not make its model the best.
"""

import matplotlib.pyplot as plt
import numpy as np
from modAL.models import ActiveLearner
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skbayes_al import BBVILogisticRegression, predict_proba_samples
from skbayes_al.experiments import compare_strategies
from skbayes_al.plotting import LearningCurveDisplay


def thompson_sampling(learner, X_pool, n_instances=1, *, exclude=()):
    """Pick each draw's likeliest row of the last class."""
    draws = predict_proba_samples(learner, X_pool, n_samples=n_instances)
    left = np.setdiff1d(np.arange(len(X_pool)), exclude)
    positions = []
    for proba in draws[: len(left), :, -1]:
        positions.append(left[proba[left].argmax()])
        left = left[left != positions[-1]]
    return np.array(positions)


X, digit = load_digits(return_X_y=True)
X_pool, X_test, y_pool, y_test = train_test_split(X / 16, digit == 8, random_state=0)
model = BBVILogisticRegression(random_state=0)

# %%
# It goes into a learner as the package's own strategies do.

seed = np.r_[np.flatnonzero(y_pool)[:5], np.flatnonzero(~y_pool)[:5]]
learner = ActiveLearner(model, thompson_sampling, X_pool[seed], y_pool[seed])
positions, _ = learner.query(X_pool, n_instances=10, exclude=seed)
print(f"{y_pool[positions].sum()} of the 10 picks are eights.")

# %%
# It also goes into an experiment, where ``picked`` records each step's rows.

results = compare_strategies(
    model,
    [thompson_sampling, "bald", "random"],
    X_pool,
    y_pool,
    X_test,
    y_test,
    n_initial=10,
    n_steps=8,
    n_repeats=4,
    scoring="average_precision",
)
eights = results["picked"].map(lambda positions: y_pool[list(positions)].sum())
results["eights_found"] = eights.groupby([results.strategy, results.repeat]).cumsum()

figure, (found, learnt) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
LearningCurveDisplay.from_results(results, metric="eights_found", ax=found)
LearningCurveDisplay.from_results(results, metric="average_precision", ax=learnt)
found.set(title="Finding eights", ylabel="Eights among the labels")
learnt.set(title="Classifying eights", ylabel="Test average precision")
plt.show()
