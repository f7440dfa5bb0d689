"""GPRegressor's posterior, against dense formulas, quadrature and simulation."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from skbayes_al import GPRegressor
from skbayes_al._base import HeldOutErrors, Warp
from skbayes_al.gaussian_process import _fitting, _settings
from skbayes_al.gaussian_process._evidence import Evidence

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1, 1, (40, 3)), RNG.uniform(-1.3, 1.3, (8, 3))
Y = np.exp(np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * RNG.normal(size=40))
WEIGHT = np.r_[np.ones(30), RNG.uniform(0.2, 3, 10)]
close = np.testing.assert_allclose


def covariance(settings, a, b, train=X):
    """The prior, from the manual's formula."""
    kernel, weights = settings.kernel, settings.metric.weights
    centre = np.average(train, axis=0, weights=np.minimum(WEIGHT, 1))
    u, v = (a - centre) * weights, (b - centre) * weights
    k = 1 + kernel.slope * u @ v.T
    k += kernel.amplitude / (1 + cdist(u, v, "sqeuclidean") / kernel.length_scale**2)
    for j, size in zip(settings.curves.columns, settings.curves.sizes, strict=True):
        knots = np.sort(train[:, j]), (np.arange(40) + 0.5) / 40
        for m in range(1, 11):
            s, t = (np.cos(np.pi * m * np.interp(x[:, j], *knots)) for x in (a, b))
            k += size**2 * 2 / m**2 / sum(1 / np.arange(1, 11) ** 2) * np.outer(s, t)
        odd = sum(1 / np.arange(1, 11, 2) ** 2) / sum(1 / np.arange(1, 11) ** 2)
        for side in (-1, 1):
            end, span = max(side * train[:, j]), np.ptp(train[:, j])
            s, t = (np.clip((side * x[:, j] - end) / span, 0, 1) for x in (a, b))
            k += size**2 * 8 * odd * np.outer(s, t)
    return k


def dense(target, new, kept=slice(None), centres=None):
    """The warped function's posterior mean and covariance."""
    s = target.settings
    among, across = covariance(s, X[kept], X[kept]), covariance(s, X[kept], new)
    if centres is not None:
        inner = covariance(s, centres, centres) + 1e-4 * np.eye(len(centres))
        through = covariance(s, X, centres) @ np.linalg.inv(inner)
        among, across = (through @ covariance(s, centres, x) for x in (X, new))
    gain = np.linalg.solve(among + np.diag(s.noise / WEIGHT[kept] + 1e-6), across).T
    spread = covariance(s, new, new) - gain @ across
    return gain @ s.warp(Y[kept]), target.errors.scale**2 * spread


@pytest.fixture(scope="module")
def model():
    return GPRegressor(random_state=0).fit(X, Y, WEIGHT)


def test_the_posterior_is_the_dense_one(model):
    (target,) = model._posterior
    assert len(target.settings.curves.columns) == 3
    mean, spread = dense(target, NEW)
    close(target.latent(NEW), [mean, np.sqrt(spread.diagonal())], atol=1e-8)


def test_inducing_points_give_nystroms_posterior(monkeypatch):
    monkeypatch.setattr(_fitting, "MAX_CENTRES", 15)
    (target,) = GPRegressor().fit(X, Y, WEIGHT)._posterior
    at = cdist(target.regression.centres.rows, target.settings.metric(X)).argmin(1)
    mean, spread = dense(target, NEW, centres=X[at])
    assert len(at) == 15
    close(target.latent(NEW), [mean, np.sqrt(spread.diagonal())], atol=1e-6)


def test_held_out_predictions_equal_refits(model):
    (target,) = model._posterior
    for row in (0, 17, 35):
        mean, spread = dense(target, X[[row]], np.arange(40) != row)
        close(model._loo[[row]], target.summary(mean, np.sqrt(spread[0])), rtol=1e-6)


def test_draws_variances_and_intervals_match_a_simulation(model):
    (target,) = model._posterior
    settings, rng = target.settings, np.random.default_rng(1)
    assert settings.warp.power < 0.5
    f = rng.multivariate_normal(*dense(target, NEW), 20_000)
    noise = target.errors.scale * np.sqrt(settings.noise)
    nodes = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    seen = settings.warp.inverse(f[..., None] + noise * nodes)
    values, draws = seen.mean(axis=2), model.predict_samples(NEW, 8000)
    close(draws.mean(axis=0), values.mean(axis=0), rtol=0.02)
    close(draws.std(axis=0), values.std(axis=0), rtol=0.06)
    close(np.corrcoef(draws.T), np.corrcoef(values.T), atol=0.06)
    epistemic, aleatoric = model.predict_variance(NEW)
    close(epistemic, values.var(axis=0), rtol=0.06)
    close(aleatoric, seen.var(axis=2).mean(axis=0), rtol=0.06)
    close(model.predict(NEW, return_std=True)[1] ** 2, epistemic + aleatoric)


def test_wide_sparse_rows_draw_from_their_posterior():
    rng = np.random.default_rng(0)
    rows = sp.random_array((70, 6000), density=0.02, format="csr", random_state=rng)
    rows = sp.hstack([rows, rng.normal(5000, 100, (70, 1))], format="csr")
    y = rows[:, [-1]].toarray().ravel() / 100 + rng.normal(size=70)
    model = GPRegressor(random_state=0).fit(rows[:60], y[:60])
    draws = model.predict_samples(rows[60:], 3000)
    close(draws.var(axis=0), model.predict_variance(rows[60:])[0], rtol=0.2)
    full = GPRegressor(random_state=0).fit(rows[:60].toarray(), y[:60])
    close(full.predict_interval(rows[60:]), model.predict_interval(rows[60:]), 1e-4)


def test_the_density_sums_to_one_and_agrees_with_the_interval(model):
    grid = np.linspace(-30, 60, 9001)
    density = np.exp(model.predict_log_density(X[[0] * len(grid)], grid)) / 100
    assert density.sum() == pytest.approx(1, abs=1e-3)
    low, high = model.predict_interval(X[:1], 0.8)[0]
    assert density[(low < grid) & (grid < high)].sum() == pytest.approx(0.8, abs=0.04)


@pytest.fixture(params=["plain", "groups", "repeats", "tied"])
def evidence(request, monkeypatch):
    found, model, rows, y, weight = [], GPRegressor(), X, Y, WEIGHT
    maximize = Evidence.maximize
    monkeypatch.setattr(Evidence, "maximize", lambda e: found.append(e) or maximize(e))
    if request.param == "groups":
        model._groups = np.arange(40) % 9
    elif request.param == "repeats":
        rows, weight = X[np.arange(40) % 30], np.arange(40) % 3 + 1
    elif request.param == "tied":
        monkeypatch.setattr(_settings, "_MAX_OWN", 1)
    model.fit(rows, y, weight)
    return found[0]


def test_the_gradient_is_the_costs(evidence):
    point = np.random.default_rng(0).uniform(-0.9, 0.9, len(evidence._units))
    wanted = approx_fprime(point, lambda x: evidence.cost(x)[0], 1e-6)
    close(evidence.cost(point)[1], wanted, atol=1e-3)


def test_the_cost_is_the_labels_density_under_the_fitted_kernel(monkeypatch):
    gaps = []
    for seed in range(3):
        costs = []

        def somewhere(evidence, seed=seed, costs=costs):
            point = np.random.default_rng(seed).uniform(-0.9, 0.9, 10)
            costs.append(evidence.cost(point)[0] - point @ point / 2)
            return evidence.unpack(point)

        monkeypatch.setattr(Evidence, "maximize", somewhere)
        s = GPRegressor().fit(X, Y, WEIGHT)._posterior[0].settings
        prior = covariance(s, X, X) + np.diag(s.noise / WEIGHT + 1e-6)
        slopes = (s.warp(Y + 1e-7) - s.warp(Y - 1e-7)) / 2e-7
        density = stats.multivariate_normal(cov=prior).logpdf(s.warp(Y))
        # A light row's likelihood is raised to the power of its weight.
        once = np.minimum(WEIGHT, 1)
        density += (1 - once).sum() * np.log(s.noise) / 2
        gaps.append(costs[0] + density + once @ np.log(slopes))
    close(gaps, gaps[0], atol=1e-4)


@pytest.mark.parametrize("power", [0, 1e-9, 0.4, 1])
@pytest.mark.parametrize("y", [Y, -Y, Y + 500, Y - 1, Y**6, Y * (Y > 1)])
def test_a_warp_is_box_cox_within_the_labels_and_inverts_everywhere(y, power):
    warp = Warp.spanning(y, np.ones(40)).with_power(power, y, np.ones(40))
    wanted = stats.zscore(stats.boxcox(warp.sign * y - warp.origin, power))
    close(warp(y), wanted, atol=1e-5)
    z = np.linspace(-30, 30, 61)
    close(warp(warp.inverse(z)), z, atol=1e-6)


def test_few_errors_give_students_interval_and_many_their_own():
    few = HeldOutErrors.of(np.array([1.0, -1, 1]), np.ones(3))
    close(few.interval(0.9), stats.t.interval(0.9, 2), rtol=0.05)
    errors = stats.expon.ppf((np.arange(20_000) + 0.5) / 20_000) - 1
    many = HeldOutErrors.of(3 * errors, np.ones(20_000))
    close(many.scale * many.interval(0.8), 3 * np.quantile(errors, [0.1, 0.9]), 0.02)
