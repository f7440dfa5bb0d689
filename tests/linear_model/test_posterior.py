"""The fitted posterior against independent references, and on awkward data."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax, logsumexp, softmax
from scipy.stats import multivariate_t, norm
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from skbayes_al import BBVILogisticRegression
from skbayes_al.linear_model import _ascent, _problem
from skbayes_al.linear_model._score import adagrad_steps

COVARIANCES = ["full", "diagonal"]
GRADIENTS = ["reparameterization", "score"]


def fit(X, y, **settings):
    return BBVILogisticRegression(
        **{"prior_scale": 1.0, "random_state": 0} | settings
    ).fit(X, y)


def moments(model):
    return (
        np.column_stack([model.coef_, model.intercept_]),
        np.column_stack([model.coef_std_, model.intercept_std_]),
    )


def assert_close(found, wanted, in_mean, in_std):
    assert np.abs((found[0] - wanted[0]) / wanted[1]).max() < in_mean
    assert_allclose(found[1], wanted[1], rtol=in_std)


def grid_posterior(x, y, prior_scale=1):
    """Integrate a slope and an intercept: moments, correlation and log evidence."""
    slopes, intercepts = np.linspace(-3, 7, 201), np.linspace(-8, 4, 201)
    grid = np.stack(np.meshgrid(slopes, intercepts), axis=-1).reshape(-1, 2)
    logs = log_expit((grid[:, :1] * x + grid[:, 1:]) * (2 * y - 1)).sum(axis=1)
    logs += norm.logpdf(grid, scale=[prior_scale, 10]).sum(axis=1)
    mass = softmax(logs)
    covariance = np.cov(grid.T, aweights=mass, ddof=0)
    std = np.sqrt(np.diag(covariance))
    evidence = logsumexp(logs) + np.log(0.05 * 0.06)
    return (mass @ grid, std), covariance[0, 1] / std.prod(), evidence


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1, 150)
    return x, (1.5 * x - 1 + rng.logistic(size=150) > 0).astype(int)


@pytest.mark.parametrize("gradient", GRADIENTS)
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_every_pairing_matches_quadrature(line, covariance, gradient):
    x, y = line
    (mean, std), correlation, evidence = grid_posterior(x, y)
    assert correlation < -0.6
    if covariance == "diagonal":
        std = std * np.sqrt(1 - correlation**2)
        evidence += np.log(1 - correlation**2) / 2
    model = fit(x[:, None], y, covariance=covariance, gradient=gradient)
    if gradient == "score":
        assert_close(moments(model), (mean, std[None]), 0.25, 0.12)
        assert model.elbo_trace_[-3:].mean() == pytest.approx(evidence, abs=0.5)
    else:
        # Independent weights spread the logits more, which also moves the best mean.
        in_mean = 0.02 if covariance == "full" else 0.06
        assert_close(moments(model), (mean, std[None]), in_mean, 0.02)
        assert model.elbo_trace_[-1] == pytest.approx(evidence, abs=0.05)
    assert model.elbo_trace_.shape == (model.n_iter_,)


@pytest.mark.parametrize(("n_rows", "n_features"), [(120, 2), (4, 5)])
def test_softmax_matches_importance_sampling(simulate, n_rows, n_features):
    X, y = simulate(n_rows, n_features, 3)
    model = fit(X, y, classes=range(3), prior_scale=0.7, intercept_prior_scale=0.7)
    rows = np.column_stack([X, np.ones(n_rows)])
    size = 3 * rows.shape[1]
    center, shape = np.zeros(size), np.eye(size) / 4
    for seed, power in enumerate([0.03, 0.1, 0.3, 1, 1]):  # anneal from the prior
        proposal = multivariate_t(center, shape, df=12, seed=seed)
        flat = proposal.rvs(60_000 if seed == 4 else 5000)
        logs = log_softmax(flat.reshape(len(flat), 3, -1) @ rows.T, axis=1)
        target = power * logs[:, y, np.arange(n_rows)].sum(axis=1)
        target += norm.logpdf(flat, scale=0.7).sum(axis=1)
        mass = softmax(target - proposal.logpdf(flat))
        center, shape = mass @ flat, np.cov(flat.T, aweights=mass)
    wanted = center.reshape(3, -1), np.sqrt(np.diag(shape)).reshape(3, -1)
    assert_close(moments(model), wanted, 0.04, 0.03)

    new = np.random.default_rng(1).standard_normal((3, n_features))
    logits = flat.reshape(len(flat), 3, -1) @ np.column_stack([new, np.ones(3)]).T
    p = softmax(logits, axis=1).mT
    mean = np.tensordot(mass, p, axes=1)
    std = np.sqrt(np.tensordot(mass, (p - mean) ** 2, axes=1))
    draws = model.predict_proba_samples(new, 10_000)
    assert_close((draws.mean(axis=0), draws.std(axis=0)), (mean, std), 0.05, 0.1)


@pytest.mark.parametrize("shape", [(300, 4), (40, 60)])
def test_a_covariance_for_each_class_is_near_the_joint(simulate, monkeypatch, shape):
    X, y = simulate(*shape, n_classes=8)
    joint = fit(X, y, prior_scale=0.5, classes=range(8))
    monkeypatch.setattr(_problem, "_MAX_JOINT_CLASSES", 0)
    apart = fit(X, y, prior_scale=0.5, classes=range(8))
    assert apart.elbo_trace_[-1] < joint.elbo_trace_[-1]
    assert_close(moments(apart), moments(joint), 0.25, 0.15)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_data_give_the_fit_of_their_span(simulate, n_classes):
    X, y = simulate(30, 4, n_classes)
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((500, 4))).Q
    narrow, wide = fit(X, y), fit(X @ rotation.T, y)
    assert_allclose(wide.coef_, narrow.coef_ @ rotation.T, atol=0.01)
    variances = np.sum(wide.coef_std_**2, axis=1) - 496
    assert_allclose(variances, np.sum(narrow.coef_std_**2, axis=1), rtol=0.03)
    draws = wide.predict_proba_samples(np.eye(500)[:1] - np.eye(500)[1:2], 4000)
    odds = np.log(draws[:, 0, 1] / draws[:, 0, 0])
    assert odds.std() > 0.95 * np.sqrt(2 * (n_classes - 1))


def test_the_thesis_method_step_by_step(line):
    x, y = line
    rows, scale = np.column_stack([x, np.ones(len(x))]), 10_000
    steps = adagrad_steps(
        [_problem.TrainingSet(rows * scale, y, np.ones(len(y)))] * 20,
        np.zeros((1, 2)),
        np.full((1, 2), 1 / scale),
        np.full(2, scale),
        n_draws=50,
        baseline=False,
        rate=1,
        rng=np.random.default_rng(0),
    )
    rng = np.random.default_rng(0)
    parameters, squares = np.zeros(4), np.zeros(4)
    for step in steps:
        mu, sigma = parameters[:2], np.exp(parameters[2:] / 2)
        z = mu + sigma * rng.standard_normal((50, 2))
        ratio = log_expit(z @ rows.T * (2 * y - 1)).sum(axis=1)
        ratio += np.sum(norm.logpdf(z, 0, scale) - norm.logpdf(z, mu, sigma), axis=1)
        score = np.hstack([(z - mu) / sigma**2, (((z - mu) / sigma) ** 2 - 1) / 2])
        gradient = ratio @ score / 50
        squares += gradient**2
        move = gradient / np.sqrt(squares)
        parameters = parameters + move
        found = [step.mean * scale, 2 * np.log(step.covariance.factor * scale)]
        assert_allclose(np.ravel(found), parameters, atol=1e-8)
        assert step.length == pytest.approx(np.linalg.norm(move[:2]))
        assert step.elbo == pytest.approx(ratio.mean())


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_score_gradients_fit_a_softmax(simulate, covariance):
    X, y = simulate(60, 2, 3)
    found = fit(X, y, covariance=covariance, gradient="score")
    assert_close(moments(found), moments(fit(X, y, covariance=covariance)), 0.5, 0.2)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_units_of_a_column_change_nothing_under_a_wide_prior(simulate, covariance):
    X, y = simulate(400, 4)
    X[:, 1] = X[:, 0] + X[:, 1] / 100
    units = np.array([1e9, 1e4, 1, 0.01])
    settings = {"covariance": covariance, "prior_scale": 1e6}
    plain, scaled = fit(X, y, **settings), fit(X * units, y, **settings)
    found = scaled.coef_ * units, scaled.coef_std_ * units
    assert_close(found, (plain.coef_, plain.coef_std_), 0.2, 0.02)


@pytest.mark.parametrize("unit", [1, 1e9])
def test_duplicate_constant_and_empty_columns(simulate, unit):
    X, y = simulate(200, 1)
    X *= unit
    one = fit(X * np.sqrt(2), y, intercept_prior_scale=np.hypot(10, 5))
    model = fit(np.column_stack([X, X, np.full(200, 5), np.zeros(200)]), y)
    assert model.elbo_trace_[-1] == pytest.approx(one.elbo_trace_[-1], abs=0.05)
    assert model.coef_[0, :2].sum() == pytest.approx(one.coef_[0, 0] * 2**0.5, 0.01)
    # The difference of the twins keeps its prior.
    assert_allclose(model.coef_std_[0, :2], np.sqrt(0.5), rtol=0.03)
    assert (model.coef_[0, 3], model.coef_std_[0, 3]) == (0, 1)


def test_diagonal_means_converge_on_many_correlated_columns(simulate):
    X, y = simulate(700, 5)
    rng = np.random.default_rng(1)
    X = X @ rng.random((5, 520)) + rng.standard_normal((700, 520)) / 10 + 3
    settings = {"prior_scale": 0.1, "covariance": "diagonal", "n_gradient_samples": 32}
    found, exact = fit(X, y, **settings), fit(X, y, tol=1e-4, **settings)
    assert_allclose(found.predict_proba(X), exact.predict_proba(X), atol=0.01)
    assert np.sqrt(np.mean(((found.coef_ - exact.coef_) / exact.coef_std_) ** 2)) < 0.1


@pytest.mark.parametrize("prior_scale", [1, 100])
def test_separable_data_reach_the_best_gaussian(prior_scale):
    x = np.r_[-np.linspace(1, 2, 10), np.linspace(1, 2, 10)]
    model = fit(x[:, None], x > 0, prior_scale=prior_scale, fit_intercept=False)
    z = np.linspace(-8, 8, 4001)

    def loss(logs):
        mean, std = np.exp(logs)
        slopes = prior_scale * (mean + std * z)
        expected = softmax(-(z**2) / 2) @ log_expit(np.outer(slopes, np.abs(x)))
        return (mean**2 + std**2) / 2 - logs[1] - expected.sum()

    best = prior_scale * np.exp(minimize(loss, [0, -1]).x)
    assert_close((model.coef_, model.coef_std_), best, 0.05, 0.03)
    assert model.intercept_ == model.intercept_std_ == 0


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_ordinary_unscaled_data_converge_without_warning(name, covariance):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert fit(X[::2], y[::2], covariance=covariance).score(X[1::2], y[1::2]) > 0.9


def test_long_data_agree_with_the_mode_whatever_the_batch_size(simulate):
    X, y = simulate(20_000, 4)
    whole = fit(X, y)
    mode = LogisticRegression(tol=1e-8).fit(X, y)
    assert np.abs((whole.coef_ - mode.coef_) / whole.coef_std_).max() < 0.1
    for batch_size in (1, 500):
        model = fit(X, y, batch_size=batch_size)
        assert model.n_iter_ > whole.n_iter_
        assert_close(moments(model), moments(whole), 0.05, 0.01)


def test_score_gradients_on_mini_batches(line):
    x, y = line
    model = fit(x[:, None], y, gradient="score", batch_size=50)
    assert_close(moments(model), moments(fit(x[:, None], y)), 0.25, 0.12)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_iter": 1},
        {"max_iter": 3, "batch_size": 2},
        {"max_iter": 20, "learning_rate": 1e-4},
        {"max_iter": 5, "gradient": "score"},
        {"tol": 9, "gradient": "score", "covariance": "diagonal"},
    ],
)
def test_a_fit_that_stops_short_warns(simulate, settings):
    with pytest.warns(ConvergenceWarning, match="not converged after") as caught:
        model = fit(*simulate(30, 6), prior_scale=5, **settings)
    assert caught[0].filename == __file__
    assert model.n_iter_ == settings.get("max_iter", 1)


def test_a_full_covariance_that_is_too_large_is_refused():
    X, y = sp.eye_array(30_000, format="csr"), np.arange(30_000) % 2
    with pytest.raises(ValueError, match=r"GiB.*covariance='diagonal'"):
        fit(X, y)
    assert fit(X, y, covariance="diagonal").coef_.shape == (1, 30_000)


def test_diagonal_converges_on_separable_unscaled_classes():
    X, y = datasets.load_wine(return_X_y=True)
    assert fit(X, y, covariance="diagonal", prior_scale=100, max_iter=15).n_iter_ < 15


@pytest.fixture(scope="module")
def words():
    """Forty classes of short texts, each with one word that gives the class away."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 40
    X = np.column_stack([np.eye(40)[y], rng.random((400, 300)) < 0.01])
    return sp.csr_array(X / np.linalg.norm(X, axis=1, keepdims=True)), y


def test_the_last_elbo_is_that_of_the_fit_returned(words):
    X, y = words
    model = fit(X, y, covariance="diagonal", prior_scale=10, n_gradient_samples=16)
    mean, std = np.array(moments(model)) / 10
    kl = np.sum(mean**2 + std**2 - 1 - 2 * np.log(std)) / 2
    own = model.predict_proba_samples(X, 200)[:, np.arange(len(y)), y]
    elbo = np.log(own).sum(axis=1).mean() - kl
    assert model.elbo_trace_[-1] == pytest.approx(elbo, rel=0.03)


def test_a_noisy_fit_gets_draws_beyond_the_usual_budget(words, monkeypatch):
    usual = min(_ascent._NOISE_BUDGETS)
    monkeypatch.setitem(_ascent._NOISE_BUDGETS, usual, 1)  # as if the data were long
    settings = {"covariance": "diagonal", "prior_scale": 10}
    with pytest.warns(ConvergenceWarning, match="too noisy"):
        few = fit(*words, n_gradient_samples=8, **settings)
    assert fit(*words, **settings).elbo_trace_[-1] > 0.95 * few.elbo_trace_[-1]


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_fit_to_its_own_noise_warns_and_ends_early(covariance):
    X, y = datasets.load_digits(n_class=4, return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="too noisy.*n_gradient_samples"):
        model = fit(X[:20] * 16, y[:20], covariance=covariance, n_gradient_samples=32)
    assert model.n_iter_ < 100


def test_a_softmax_learns_only_differences_between_classes(simulate):
    X, y = simulate(5000, 2, 3)
    model = fit(X, y, prior_scale=2)
    centred = np.sqrt(model.coef_std_**2 - 2**2 / 3)
    draws = np.log(model.predict_proba_samples(np.eye(3, 2), 4000))
    weights = draws[:, :2] - draws[:, 2:]
    weights -= weights.mean(axis=2, keepdims=True)
    assert_allclose(weights.std(axis=0).T, centred, rtol=0.06)
    assert centred.max() < 0.1
