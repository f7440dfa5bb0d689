"""
Forward and reverse KL divergence
=================================

One Gaussian q is fitted to a mixture p of two. Minimising KL(p || q) matches the
moments, so q covers both modes and the gap between them. Minimising KL(q || p), as
variational inference does, settles on whichever mode is nearer the start. That is why
a variational posterior tends to be too narrow.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize
from scipy.stats import norm

x = np.linspace(-12, 12, 2401)
log_p = np.logaddexp(
    np.log(0.4) + norm.logpdf(x, -3, 0.8), np.log(0.6) + norm.logpdf(x, 3, 1)
)


def log_q(parameters):
    return norm.logpdf(x, parameters[0], np.exp(parameters[1]))


def kl(log_a, log_b):
    return np.trapezoid(np.exp(log_a) * (log_a - log_b), x)


fits = {
    "Forward: KL(p || q)": [minimize(lambda q: kl(log_p, log_q(q)), [0, 0])],
    "Reverse: KL(q || p), from two starts": [
        minimize(lambda q: kl(log_q(q), log_p), [start, 0]) for start in (2, -2)
    ],
}

figure, panels = plt.subplots(
    1, 2, figsize=(10, 3.8), sharey=True, layout="constrained"
)
for ax, (title, results) in zip(panels, fits.items(), strict=True):
    ax.fill_between(x, np.exp(log_p), color="0.85", label="p")
    for result in results:
        ax.plot(x, np.exp(log_q(result.x)), label=f"q, KL = {result.fun:.2f}")
    ax.set(title=title, xlabel="x", xlim=(-8, 8))
    ax.legend()
panels[0].set_ylabel("density")
plt.show()
