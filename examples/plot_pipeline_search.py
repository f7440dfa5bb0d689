"""
A Pipeline with a grid search
=============================

The learner's model is a ``GridSearchCV`` over a Pipeline, and its pool is a DataFrame.
Each ``teach`` tunes the prior again on the labels so far. Each query scales the raw
rows, and draws from the best model.

The search's scores come from rows that were picked for being hard. They serve to rank
settings, but only the test rows tell how good the model is.
"""

import matplotlib.pyplot as plt
from modAL.models import ActiveLearner
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skbayes_al import BBVILogisticRegression
from skbayes_al.strategies import bald_sampling

SCALES = [0.03, 0.1, 0.3, 1, 3, 10]

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_pool, X_test, y_pool, y_test = train_test_split(X, y, stratify=y, random_state=0)
# Cross-validation needs a few labels of each class to start from.
X_seed, X_pool, y_seed, y_pool = train_test_split(
    X_pool, y_pool, train_size=15, stratify=y_pool, random_state=0
)

pipeline = Pipeline(
    [("scale", StandardScaler()), ("model", BBVILogisticRegression(random_state=0))]
)
search = GridSearchCV(
    pipeline, {"model__prior_scale": SCALES}, scoring="neg_log_loss", cv=3
)
learner = ActiveLearner(search, bald_sampling, X_seed, y_seed)

asked, searches, test_losses = [], {}, []
for _ in range(5):
    positions, rows = learner.query(X_pool, n_instances=10, exclude=asked)
    learner.teach(rows, y_pool.iloc[positions])  # positions, so iloc
    asked.extend(positions)
    scores = learner.estimator.cv_results_["mean_test_score"]
    searches[len(learner.y_training)] = -scores
    test_losses.append(log_loss(y_test, learner.predict_proba(X_test)))

# %%
# Each round's search, with a dot at its choice, and the chosen model's two losses.

figure, (grid, rounds) = plt.subplots(
    1, 2, figsize=(10, 4), sharey=True, layout="constrained"
)
for n_labels, losses in searches.items():
    best = [losses.argmin()]
    grid.semilogx(SCALES, losses, "o-", markevery=best, label=f"{n_labels} labels")
grid.set(title="The search", xlabel="prior_scale", ylabel="log loss")
grid.legend()

best_losses = [losses.min() for losses in searches.values()]
rounds.plot(list(searches), best_losses, "ko--", label="picked rows, cross-validated")
rounds.plot(list(searches), test_losses, "ks-", label="test rows")
rounds.set(title="The chosen model", xlabel="labels", ylim=(0, None))
rounds.legend()
plt.show()
