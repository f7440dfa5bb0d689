"""The posterior against dense formulas, quadrature and refits."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.special import logit, softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RationalQuadratic

from skbayes_al import GPClassifier
from skbayes_al.gaussian_process import _kernel, _process, _regression
from skbayes_al.gaussian_process._link import Link
from skbayes_al.gaussian_process._regression import fit_regression

RNG = np.random.default_rng(0)
ROWS, NEW = RNG.normal(size=(30, 3)), 1.5 * RNG.normal(size=(6, 3))
TARGETS = np.sin(ROWS[:, :2]) + 0.2 * RNG.normal(size=(30, 2))
NOISE = RNG.uniform(0.05, 0.3, 30)
SCALE, JITTER = 1.3, _regression._JITTER
KERNEL = _kernel.RationalQuadratic(SCALE)


def k(a, b):
    return 1 / (1 + cdist(a, b, "sqeuclidean") / SCALE**2)


def dense(new, centres, noise=NOISE):
    """The posterior whose prior, where the data meet it, is Nystrom's approximation."""

    def q(a, b):
        if centres is None:
            return k(a, b)
        z = ROWS[centres]
        return k(a, z) @ np.linalg.solve(k(z, z) + JITTER * np.eye(len(z)), k(z, b))

    gain = np.linalg.solve(q(ROWS, ROWS) + np.diag(noise + JITTER), q(ROWS, new)).T
    return gain @ TARGETS, k(new, new) - gain @ q(ROWS, new)


@pytest.mark.parametrize("centres", [None, np.arange(10)], ids=["exact", "inducing"])
class TestRegression:
    @pytest.fixture(autouse=True)
    def _small_chunks(self, monkeypatch):
        monkeypatch.setattr(_regression, "_CHUNK", 7)

    def test_mean_and_covariance(self, centres):
        fit, _ = fit_regression(ROWS, TARGETS, NOISE, KERNEL, np.ones(30), centres)
        mean, covariance = dense(NEW, centres)
        near = fit.similarities(NEW)
        np.testing.assert_allclose(near @ fit.coefficients, mean, atol=1e-8)
        rng = np.random.default_rng(0)
        draws = np.vstack([fit.draw(250, rng)(NEW, near) for _ in range(40)])
        spread = np.sqrt(np.outer(*[covariance.diagonal()] * 2))
        assert np.abs((np.cov(draws.T) - covariance) / spread).max() < 0.06

    @pytest.mark.parametrize("share", [1, 0.4])
    def test_held_out_predictions_equal_refits(self, centres, share):
        shares = np.full(30, share)
        _, held = fit_regression(ROWS, TARGETS, NOISE, KERNEL, shares, centres)
        for i in (0, 6, 17, 29):
            kept = centres if centres is None or share < 1 else centres[centres != i]
            noise = NOISE.copy()
            noise[i] = (noise[i] + JITTER) / max(1 - share, 1e-10) - JITTER
            mean, variance = dense(ROWS[[i]], kept, noise)
            np.testing.assert_allclose(held.mean[i], mean[0], atol=1e-7)
            assert held.variance[i] == pytest.approx(variance.item())


def test_categories_are_multiplied_without_their_zeros(monkeypatch):
    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=400)
    X = np.c_[1e9 + codes % 3 + rng.normal(size=400), np.eye(100)[codes]]
    model = GPClassifier(random_state=0).fit(X[:100], codes[:100] % 3)
    rows = model._posterior.metric(X)
    assert sp.issparse(_kernel.as_sparse_if_faster(rows))
    np.testing.assert_allclose(KERNEL(rows, rows[:9]), k(rows, rows[:9]))
    monkeypatch.setattr(_kernel, "_MAX_FILLED", 0)
    plain = GPClassifier(random_state=0).fit(X[:100], codes[:100] % 3)
    wanted = plain.predict_proba_samples(X, 4)
    monkeypatch.undo()
    np.testing.assert_allclose(model.predict_proba_samples(X, 4), wanted, atol=1e-6)


def test_differences_of_functions_give_the_same_softmax():
    fit, _ = fit_regression(ROWS, TARGETS, NOISE, KERNEL, np.ones(30))
    functions, near = fit.draw(6, np.random.default_rng(0)), fit.similarities(NEW)
    picks = np.array([[4, 6, 2], [11, 1, 9]])
    values = functions(NEW, near)
    wanted = softmax(np.vstack([values, -values])[picks], axis=1)
    fewer = _process._differences(functions, picks)
    values = fewer.functions(NEW, near)
    assert len(values) == 5
    np.testing.assert_allclose(softmax(values[fewer.picks], axis=1), wanted)


def test_hashing_wide_rows_keeps_the_priors_covariance():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4, 5000)) * [[0], [0.005], [0.02], [0.04]]
    draws = [_kernel.PriorFunctions(rows, SCALE, 1000, rng)(rows) for _ in range(4)]
    np.testing.assert_allclose(np.cov(np.vstack(draws).T), k(rows, rows), atol=0.07)


@pytest.mark.parametrize("n_classes", [2, 3, 20])
def test_the_classifiers_draws_are_scikit_learns_posterior(n_classes):
    X = np.random.default_rng(1).normal(size=(60, 3))
    y = X[:, 0].argsort().argsort() * n_classes // 60
    model = GPClassifier(random_state=0).fit(X, y)
    fit, link = model._posterior.regression, model._posterior.link
    peer = GaussianProcessRegressor(
        RationalQuadratic(fit.kernel.length_scale / 2**0.5),
        alpha=fit.noise[0],
        optimizer=None,
    ).fit(model.embed(X), np.eye(n_classes)[y] - 1 / n_classes)
    mean, covariance = peer.predict(model.embed(NEW), return_cov=True)
    logits = link.logits(mean[:, 1:] if n_classes == 2 else mean)

    draws = model.predict_proba_samples(NEW, 4000)
    found = np.log(draws[..., 1] / draws[..., 0])
    wanted = logits[:, 0] if n_classes == 2 else logits[:, 1] - logits[:, 0]
    np.testing.assert_allclose(found.mean(axis=0), wanted, atol=1e-6)
    covariance = covariance[..., 0] * link.spread[0] ** 2 * (1 + (n_classes > 2))
    spread = np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    assert np.abs((np.cov(found.T) - covariance) / spread).max() < 0.15


@pytest.mark.parametrize("n_latent", [1, 3, 40])
def test_the_calibration_sees_the_mean_of_the_draws(n_latent):
    rng = np.random.default_rng(0)
    ones = np.ones(n_latent)
    link = Link(n_latent > 1, ones, ones, 0 * ones, 2 * ones)
    logits, variance = 2 * rng.normal(size=(5, n_latent)), np.linspace(0, 0.5, 5)
    noise = rng.normal(size=(5000, 5, n_latent)) * 2 * np.sqrt(variance)[:, None]
    wanted = link.probabilities(logits + noise).mean(axis=0)
    np.testing.assert_allclose(link.expected(logits, variance), wanted, atol=0.035)


def test_class_weights_multiply_the_odds():
    y = np.arange(30) % 3
    plain = GPClassifier().fit(ROWS, y).predict_proba_point(NEW)
    weighted = GPClassifier(class_weight={1: 5}).fit(ROWS, y).predict_proba_point(NEW)
    np.testing.assert_allclose(weighted, softmax(np.log(plain * [1, 5, 1]), axis=1))
    tags = ROWS > 0
    plain = GPClassifier().fit(ROWS, tags).predict_proba_point(NEW)
    model = GPClassifier(class_weight={1: 5}).fit(ROWS, tags)
    found = logit(model.predict_proba_point(NEW))
    np.testing.assert_allclose(found, logit(plain) + np.log([1, 5, 1]))
