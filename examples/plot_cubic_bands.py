"""
Regression: four posteriors on a cubic
======================================

Twenty points of y = x³ plus noise of variance 9, fitted by a net with one hidden layer
of 100 units, after Louizos and Welling (2017). Only ``posterior`` changes between the
panels. The noise is given as known, so the bands differ only in their epistemic
uncertainty.

Every band widens away from the data, the two with Gaussian weights far less than
those with dropout. None keeps up with the cubic, because a ReLU net extrapolates in a
straight line.
"""

import matplotlib.pyplot as plt
import numpy as np

from skbayes_al import BNNRegressor
from skbayes_al.posteriors import MNF, ConcreteDropout, MCDropout, MeanField

POSTERIORS = {
    "Dropout at 0.5": MCDropout(),
    "Dropout at a learned rate": ConcreteDropout(),
    "Factorised Gaussian, log-uniform prior": MeanField(prior="log_uniform"),
    "Multiplicative normalising flows": MNF(),
}

rng = np.random.default_rng(0)
x = rng.uniform(-4, 4, 20)
y = x**3 + rng.normal(scale=3, size=20)
grid = np.linspace(-6, 6, 200)

model = BNNRegressor(
    module__hidden_sizes=(100,),
    module__dropout=0.5,  # the other three posteriors switch it off
    noise=3.0,
    n_samples=300,
    lr=0.01,
    max_epochs=600,
    random_state=0,
)

figure, panels = plt.subplots(
    2, 2, figsize=(10, 7.5), sharex=True, sharey=True, layout="constrained"
)
for ax, (title, posterior) in zip(panels.flat, POSTERIORS.items(), strict=True):
    model.set_params(posterior=posterior).fit(x[:, None], y)
    mean, std = model.predict(grid[:, None], return_std=True)
    for k in (1, 2, 3):
        label = "1, 2 and 3 standard deviations" if k == 1 else None
        ax.fill_between(
            grid,
            mean - k * std,
            mean + k * std,
            color="C0",
            alpha=0.2,
            lw=0,
            label=label,
        )
    ax.plot(grid, mean, "C0", label="mean")
    ax.plot(grid, grid**3, "k:", label="x³")
    ax.plot(x, y, "C3.", label="data")
    ax.set(title=title, xlabel="x", ylabel="y", ylim=(-150, 150))
    ax.label_outer()
panels[0, 0].legend()
plt.show()
