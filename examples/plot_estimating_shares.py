"""
Counting classes with a model's help
====================================

What share of a pool does each class have? Counting a model's predictions gives no error
bars, and shrinks rare classes. A random sample gives valid intervals, but wide ones.
:func:`~skbayes_al.estimation.estimate_mean` uses both: the model narrows the interval,
and the sample corrects the model.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold

from skbayes_al import GPClassifier
from skbayes_al.estimation import estimate_mean

X, y = make_classification(
    5000,
    8,
    n_informative=4,
    n_classes=3,
    n_clusters_per_class=1,
    weights=[0.6, 0.3, 0.1],
    random_state=0,
)
sample = np.random.default_rng(0).choice(len(X), 200, replace=False)

# %%
# The sample's labels can also train the model, if no row is predicted by a model that
# was fitted to it. So split the whole pool into folds, and predict each fold from the
# others' labels.

proba = np.empty((len(X), 3))
for others, fold in KFold(5, shuffle=True, random_state=0).split(X):
    train = np.intersect1d(others, sample)
    model = GPClassifier(classes=[0, 1, 2], random_state=0).fit(X[train], y[train])
    proba[fold] = model.predict_proba(X[fold])

labels = y[sample, None] == model.classes_
results = {
    "the sample alone": estimate_mean(labels, 0 * proba[sample], 0 * proba),
    "with the model": estimate_mean(labels, proba[sample], proba),
}
counted = np.bincount(proba.argmax(axis=1)) / len(X)

figure, axes = plt.subplots(1, 3, figsize=(10, 2.5), sharey=True, layout="constrained")
for k, ax in enumerate(axes):
    ax.plot(counted[k], "counting predictions", "o", color="C7")
    for name, (estimate, low, high) in results.items():
        (line,) = ax.plot([low[k], high[k]], [name, name])
        ax.plot(estimate[k], name, "o", color=line.get_color())
    ax.axvline(np.mean(y == k), color="black", linestyle=":")
    ax.set(title=f"Class {k}", xlabel="share (dotted: the truth)", ymargin=0.3)
plt.show()
