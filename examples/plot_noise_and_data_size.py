"""
Regression: two kinds of uncertainty
====================================

The data are y = 2x + 8 plus Gaussian noise, and the posterior is Concrete Dropout.
More rows cut uncertainty about the function: the epistemic variance falls, and so does
the learned dropout rate. They do not remove the noise: the aleatoric variance settles
at the truth, and follows it when the noise grows.

On very few rows the rate stays near 0.5, where a mask's entropy is largest. The
epistemic variance levels off there, and may be too small.

``FULL_SIZE=1`` takes more sizes and noise levels, and averages three data sets.
"""

import os

import matplotlib.pyplot as plt
import numpy as np

from skbayes_al import BNNRegressor

if os.environ.get("FULL_SIZE") == "1":
    SIZES, NOISES = [10, 30, 100, 300, 1000, 3000, 10_000], [0.25, 0.5, 1, 2, 4]
    N_REPEATS = 3
else:
    SIZES, NOISES, N_REPEATS = [10, 100, 1000, 3000], [0.5, 1, 2], 1


def measure(n_rows, noise, seed):
    """Return the epistemic variance, the aleatoric one and the hidden units' rate."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 1))
    y = 2 * X[:, 0] + 8 + noise * rng.standard_normal(n_rows)
    model = BNNRegressor(
        posterior="concrete", module__hidden_sizes=(100,), random_state=seed
    ).fit(X, y)
    epistemic, aleatoric = model.predict_variance(rng.standard_normal((1000, 1)))
    _, hidden_rate = model.posterior_.rates_.values()
    return epistemic.mean(), aleatoric.mean(), hidden_rate


by_size, by_noise = [(n, 1) for n in SIZES], [(1000, noise) for noise in NOISES]
results = {
    case: np.mean([measure(*case, seed) for seed in range(N_REPEATS)], axis=0)
    for case in {*by_size, *by_noise}
}

# %%
# Each panel varies one thing.

figure, (sizes, rates, noises) = plt.subplots(
    1, 3, figsize=(11, 3.5), layout="constrained"
)
for ax, cases, x in [
    (sizes, by_size, SIZES),
    (noises, by_noise, np.square(NOISES)),
]:
    epistemic, aleatoric, _ = np.transpose([results[case] for case in cases])
    ax.loglog(x, aleatoric, "o-", label="aleatoric")
    ax.loglog(x, epistemic, "s-", label="epistemic")
    ax.loglog(x, [noise**2 for _, noise in cases], "k:", label="true noise")
    ax.set_ylabel("variance")
sizes.legend()
sizes.set(title="More rows", xlabel="rows")
noises.set(title="More noise, 1,000 rows", xlabel="true noise variance")
noises.set_xticks(np.square(NOISES), [f"{noise**2:g}" for noise in NOISES])
noises.set_xticks([], minor=True)
rates.semilogx(SIZES, [results[case][2] for case in by_size], "C2o-")
rates.set(title="Learned dropout rate", xlabel="rows", ylabel="rate", ylim=(0, 0.5))
plt.show()
