"""
Exploration and exploitation
============================

A search for the best row can *exploit*, by asking where the prediction is highest, or
*explore*, by asking where the model is unsure. The upper confidence bound adds ``beta``
standard deviations to the prediction, so ``beta`` sets the balance.

Here the first four labels show a low hill, and miss a higher one. Greedy picks stay on
the hill that they know. A very wide bound maps the whole curve, good or bad.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from modAL.models import BayesianOptimizer

from skbayes_al import GPRegressor
from skbayes_al.strategies import thompson_sampling, ucb_sampling

x = np.linspace(0, 1, 201)
X = x[:, None]
y = np.sin(9 * x) + x
first = [0, 25, 60, 100]
strategies = {
    "Greedy: beta=0": partial(ucb_sampling, beta=0),
    "UCB: beta=2": partial(ucb_sampling, beta=2),
    "UCB: beta=50": partial(ucb_sampling, beta=50),
    "Thompson sampling": thompson_sampling,
}

figure, axes = plt.subplots(
    2, 2, figsize=(9, 6), sharex=True, sharey=True, layout="constrained"
)
for ax, (name, strategy) in zip(axes.flat, strategies.items(), strict=True):
    model, asked = GPRegressor(random_state=0), list(first)
    optimizer = BayesianOptimizer(model, strategy, X[asked], y[asked])
    for _ in range(12):
        positions, rows = optimizer.query(X, exclude=asked)
        optimizer.teach(rows, y[positions])
        asked.extend(positions)

    picks, draws = asked[len(first) :], model.predict_samples(X)
    ax.plot(x, y, "k--", linewidth=1, label="truth")
    ax.plot(x, model.predict(X), label="prediction")
    band = np.quantile(draws, [0.025, 0.975], axis=0)
    ax.fill_between(x, *band, alpha=0.2, label="95% of the draws")
    ax.plot(x[first], y[first], "ks", label="first labels")
    ax.plot(x[picks], y[picks], "o", color="C1", label="12 picks")
    ax.set(title=f"{name}, best found {optimizer.get_max()[1]:.2f}", ylim=(-2, 3))

figure.supxlabel("Feature")
figure.supylabel("Target")
figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=5)
plt.show()
