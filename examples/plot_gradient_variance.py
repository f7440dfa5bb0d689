"""
The variance of three gradient estimators
=========================================

All three estimate the gradient of the evidence lower bound without bias. The plain
score function needs only values of the log joint density. A leave-one-out baseline
costs nothing more and removes most of its variance. Reparameterisation uses the
density's gradient, and does better again.

The estimators are written out here in their textbook forms, for the means of
independent Gaussians. ``BBVILogisticRegression`` lowers the variance of the third
further, by antithetic draws for each row.
"""

import os

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit, log_expit

from skbayes_al import BBVILogisticRegression

N_REPEATS = 2000 if os.environ.get("FULL_SIZE") == "1" else 100
PRIOR_SCALE = 10_000

rng = np.random.default_rng(0)
X = np.column_stack([np.ones(500), rng.standard_normal(500)])
y = rng.random(500) < expit(X @ [-5, 5])


def gradients(mean, std, n_draws):
    noise = rng.standard_normal((n_draws, 2))
    z = mean + std * noise
    log_joint = log_expit(z @ X.T * (2 * y - 1)).sum(axis=1)
    log_joint -= np.sum((z / PRIOR_SCALE) ** 2 / 2 + np.log(PRIOR_SCALE), axis=1)
    ratio = log_joint + np.sum(noise**2 / 2 + np.log(std), axis=1)  # minus log q
    others = (ratio.sum() - ratio) / (n_draws - 1)
    return [
        ratio @ (noise / std) / n_draws,
        (ratio - others) @ (noise / std) / n_draws,
        np.mean((y - expit(z @ X.T)) @ X - z / PRIOR_SCALE**2, axis=0),
    ]


best = BBVILogisticRegression(
    prior_scale=PRIOR_SCALE, covariance="diagonal", fit_intercept=False, random_state=0
).fit(X, y)
points = {
    "At the start": (np.zeros(2), np.ones(2)),
    "At the optimum": (best.coef_[0], best.coef_std_[0]),
}
sizes = [2, 5, 10, 20, 50, 100, 200]
names = ["score", "score with baseline", "reparameterisation"]

figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (title, point) in zip(panels, points.items(), strict=True):
    estimates = [[gradients(*point, n) for _ in range(N_REPEATS)] for n in sizes]
    ax.loglog(sizes, np.var(estimates, axis=1).sum(axis=-1), "o-", label=names)
    ax.set(title=title, xlabel="draws")
panels[0].set_ylabel("variance, summed over both means")
panels[0].legend()
plt.show()
