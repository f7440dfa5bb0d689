"""
Black-box variational inference, as in the thesis
=================================================

Independent Gaussians are fitted to the posterior of a logistic regression, by AdaGrad
on plain score-function gradients, until the means move less than 0.005. The gradients
are so noisy that this rule stops before the optimum, and the estimator warns of it.

The default fit is drawn for comparison. Its marginals are wider because intercept and
slope are strongly correlated, which independent Gaussians cannot express.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from skbayes_al import BBVILogisticRegression

rng = np.random.default_rng(0)
truth = np.array([-5, 5])
X = rng.standard_normal((500, 1))
y = rng.random(500) < expit(truth[0] + truth[1] * X[:, 0])


def means(model):
    return np.append(model.intercept_, model.coef_)


def deviations(model):
    return np.append(model.intercept_std_, model.coef_std_)


mle = means(LogisticRegression(C=np.inf, tol=1e-8).fit(X, y))
default = BBVILogisticRegression(
    prior_scale=10_000, intercept_prior_scale=10_000, random_state=0
).fit(X, y)
thesis = clone(default).set_params(
    covariance="diagonal", gradient="score", baseline=False, tol=0.005
)

# %%
# A seeded fit repeats exactly, so stopping it early gives points on its path.

with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    thesis.fit(X, y)
    steps = np.unique(np.geomspace(1, thesis.n_iter_, 80).round().astype(int))
    path = [means(clone(thesis).set_params(max_iter=n).fit(X, y)) for n in steps]
steps, path = np.r_[0, steps], np.vstack([[0, 0], path])

# %%
# The four panels.

figure, panels = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
elbo, posteriors, traces, plane = panels.flat

elbo.plot(np.arange(1, thesis.n_iter_ + 1), thesis.elbo_trace_, "k", label="thesis")
elbo.axhline(default.elbo_trace_[-1], color="k", linestyle="--", label="default")
elbo.set(title="Evidence lower bound", xlabel="step", ylabel="nats")

grid = np.linspace(-8, 8, 800)
for i, name in enumerate(["intercept", "slope"]):
    for model, style, label in [(thesis, "-", "thesis"), (default, "--", "default")]:
        density = norm.pdf(grid, means(model)[i], deviations(model)[i])
        posteriors.plot(grid, density, f"C{i}{style}", label=f"{name}, {label}")
    traces.plot(steps, path[:, i], label=name)
for values, marker, label in [(truth, "k.", "truth"), (mle, "k+", "MLE")]:
    posteriors.plot(values, [0, 0], marker, markersize=11, label=label)
    plane.plot(*values, marker, markersize=11, label=label)
posteriors.set(title="Posteriors", xlabel="weight", ylabel="density")

traces.hlines(mle, 0, steps[-1], color="k", linestyle=":", label="MLE")
traces.set(title="Means", xlabel="step", ylabel="mean")

plane.plot(*path.T, "C2.-", markersize=3, linewidth=1, label="means")
plane.set(title="Path of the means", xlabel="intercept", ylabel="slope")
for ax in panels.flat:
    ax.legend(fontsize="small")
plt.show()
