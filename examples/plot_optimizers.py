"""
Four ways to the maximum likelihood estimate
============================================

Gradient descent with a fixed step, gradient descent with backtracking, mini-batch
descent and stochastic descent fit a logistic regression whose intercept is -5 and
whose slope is 5. The loss is a long, flat valley. A fixed step moves slowly along it,
and backtracking quickly. The stochastic methods get near in a few passes, and then
fluctuate.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression

rng = np.random.default_rng(0)
truth = np.array([-5, 5])
X = np.column_stack([np.ones(1000), rng.standard_normal(1000)])
y = rng.random(1000) < expit(X @ truth)
exact = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky")
mle = exact.set_params(tol=1e-12).fit(X, y).coef_[0]


def loss(weights):
    return -log_expit(weights @ X.T * (2 * y - 1)).mean(axis=-1)


def gradient(weights, rows=slice(None)):
    return (expit(X[rows] @ weights) - y[rows]) @ X[rows] / len(y[rows])


# %%
# Each optimiser returns its path, and the passes over the data made so far.


def descend(step, backtrack=False, tol=1e-8):
    path, passes = [np.zeros(2)], [0]
    while np.linalg.norm(slope := gradient(path[-1])) > tol:
        size, cost = step, 1
        # Armijo's rule: halve the step until the loss falls enough.
        while backtrack:
            cost += 1
            fall = loss(path[-1]) - loss(path[-1] - size * slope)
            if fall >= 0.3 * size * slope @ slope or size < 1e-3:
                break
            size /= 2
        path.append(path[-1] - size * slope)
        passes.append(cost)
    return np.array(path), np.cumsum(passes)


def descend_in_batches(step, batch_size, n_epochs):
    path = [np.zeros(2)]
    for _ in range(n_epochs):
        for rows in rng.permutation(len(y)).reshape(-1, batch_size):
            path.append(path[-1] - step * gradient(path[-1], rows))
    return np.array(path), np.arange(len(path)) * batch_size / len(y)


runs = {
    "Fixed step of 0.1": descend(0.1),
    "Armijo backtracking": descend(64, backtrack=True),
    "Mini-batches of 50": descend_in_batches(1, 50, n_epochs=200),
    "One row at a time": descend_in_batches(0.1, 1, n_epochs=20),
}

# %%
# The paths, and how the distance from the estimate falls.

figure, panels = plt.subplot_mosaic("abee;cdee", figsize=(12, 6), layout="constrained")
grid = np.stack(np.meshgrid(np.linspace(-7, 0.5, 80), np.linspace(-0.5, 7, 80)), -1)
excess = np.log(loss(grid) - loss(mle) + 1e-3)
for i, (name, (path, passes)) in enumerate(runs.items()):
    ax = panels["abcd"[i]]
    ax.contour(*grid.transpose(2, 0, 1), excess, colors="0.8", linestyles="solid")
    ax.plot(*path.T, color=f"C{i}", linewidth=1)
    ax.plot(*mle, "k+", markersize=12, label="maximum likelihood")
    ax.plot(*truth, "k.", label="truth")
    ax.set(title=name, xlabel="intercept", ylabel="slope")
    distance = np.linalg.norm(path - mle, axis=1)
    panels["e"].loglog(passes[1:], distance[1:], linewidth=1, label=name, zorder=-i)
panels["a"].legend(loc="lower left", fontsize="small")
panels["e"].set(xlabel="passes over the data", ylabel="distance from the estimate")
panels["e"].legend()
plt.show()
