"""BNNRegressor's intervals, against noise whose distribution is known."""

import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import NotFittedError
from skorch.callbacks import Callback
from skorch.dataset import ValidSplit
from torch import nn
from torch.utils.data import TensorDataset

from skbayes_al import BNNRegressor
from skbayes_al.posteriors import Posterior

pytestmark = pytest.mark.filterwarnings("ignore:The chain has mixed poorly")
NOISES = ["homoscedastic", "heteroscedastic", 0.5]
SHORT = {
    "hmc": {"posterior__n_draws": 16, "posterior__n_steps": 5},
    "ensemble": {"posterior__n_members": 2},
}


def quick(module=None, **params):
    defaults = {"max_epochs": 5, "n_samples": 10, "random_state": 0, "device": "cpu"}
    return BNNRegressor(module, **defaults | params)


def linear(n_features=2, **params):
    """Return a model that reaches least squares in a moment."""
    defaults = {"posterior": "map", "lr": 0.1, "max_epochs": 60, "batch_size": -1}
    defaults["posterior__length_scale"] = None
    return quick(nn.Linear(n_features, 1), **defaults | params)


def line(n_rows, seed=0, noise=0.5, n_features=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, 20 + 2 * X[:, 0] + noise * rng.normal(size=n_rows)


def log_normal(n_rows, seed=0):
    X, y = line(n_rows, seed, noise=1.6)
    return X, np.exp((y - 20) / 4)


def coverage(model, X, y, *level):
    low, high = model.predict_interval(X, *level).swapaxes(0, 1)
    return ((low <= y) & (y <= high)).mean(0)


@pytest.mark.parametrize("noise", ["homoscedastic", 0.5])
@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_gaussian_noise_gets_its_own_quantiles(noise, level):
    model = linear(noise=noise, max_epochs=120).fit(*line(3000))
    X = np.c_[np.linspace(-2, 2, 9), np.zeros(9)]
    truth = norm.interval(level, 20 + 2 * X[:, 0], 0.5)
    assert_allclose(model.predict_interval(X, level).T, truth, atol=0.13)


@pytest.mark.parametrize("sign", [1, -1])
def test_log_normal_noise_gets_its_skewed_quantiles(sign):
    X, y = log_normal(2000)
    module = nn.Sequential(nn.Linear(2, 6), nn.Softplus(), nn.Linear(6, 1))
    model = linear(max_epochs=150).set_params(module=module).fit(X, sign * y)
    X = np.c_[np.linspace(-1.5, 1.5, 7), np.zeros(7)]
    truth = np.exp(norm.interval(0.95, X[:, 0] / 2, 0.4)).T
    assert_allclose(np.sort(sign * model.predict_interval(X)), truth, rtol=0.25)
    X, y = log_normal(5000, seed=1)
    assert (sign * model.predict_interval(X) > 0).all()
    top = X[:, 0] > 1.28
    mean, std = model.predict(X[top], return_std=True)
    assert np.mean(abs(sign * y[top] - mean) < 1.96 * std) < 0.85
    assert coverage(model, X[top], sign * y[top]) == pytest.approx(0.95, abs=0.03)


def test_a_skewed_target_with_even_noise_keeps_an_even_width():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(2000, 2))
    model = linear().fit(X, 2 * X[:, 0] + 0.5 * rng.normal(size=2000))
    widths = np.diff(model.predict_interval([[0.2, 1], [1, 1], [3, 1]]))
    assert_allclose(widths, 2 * 1.96 * 0.5, rtol=0.15)


def test_a_predicted_noise_sets_the_width_where_the_mean_does_not():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 2))
    y = X[:, 0] + np.exp(X[:, 1]) * rng.normal(size=2000)
    model = linear(noise="heteroscedastic", max_epochs=100)
    model.set_params(module=nn.Linear(2, 2)).fit(X, y)
    widths = np.diff(model.predict_interval([[0, -0.8], [0, 0.8]])).ravel()
    assert_allclose(widths, 2 * 1.96 * np.exp([-0.8, 0.8]), rtol=0.15)


@pytest.mark.parametrize("noise", ["homoscedastic", 0.5])
def test_a_net_that_overfits_still_covers(noise):
    found, plain = [], []
    X, y = line(1000, 99, n_features=30)
    for seed in range(8):
        model = linear(30, noise=noise).fit(*line(50, seed, n_features=30))
        found.append(coverage(model, X, y))
        plain.append(np.mean(abs(y - model.predict(X)) < 1.96 * 0.5))
    assert np.mean(plain) < 0.85 and np.mean(found) > 0.92


@pytest.mark.parametrize(
    "params",
    [{}, {"noise": 0.01}, {"posterior": "ensemble"}, {"train_split": ValidSplit(10)}],
)
def test_replicates_are_held_out_together(params):
    # With more features than recipes, the net fits each and learns little of others.
    found = []
    for seed, n_recipes in enumerate([12, 16, 20, 24]):
        X, y = line(n_recipes, seed, n_features=30)
        y = y.repeat(3) + np.random.default_rng(seed).normal(0, 0.01, 3 * n_recipes)
        model = linear(30, **params).fit(X.repeat(3, 0), y)
        found.append(coverage(model, *line(1000, 99, n_features=30)))
    assert np.mean(found) > 0.88


@pytest.mark.parametrize("noise", ["homoscedastic", 0.01])
def test_a_warm_start_is_not_tested_on_replicates_of_its_rows(noise):
    X, y = line(20, n_features=30)
    model = linear(30, noise=noise, warm_start=True).fit(X, y)
    new, _ = line(100, 99, n_features=30)
    before = model.predict_interval(new)
    model.set_params(max_epochs=1, lr=1e-6)
    model.fit(np.r_[X, X, X], np.r_[y, y + 0.01, y - 0.01])
    assert np.diff(model.predict_interval(new)).mean() > 0.9 * np.diff(before).mean()


@pytest.mark.parametrize("noise", ["homoscedastic", 0.1])
def test_a_few_categories_are_expected_again(noise):
    X = np.eye(5).repeat(40, 0)
    y = X @ [0, 30, 10, 50, 20] + np.random.default_rng(0).normal(size=200)
    model = linear(5, noise=noise, max_epochs=120).fit(X, y)
    assert_allclose(np.diff(model.predict_interval(np.eye(5))), 2 * 1.96, rtol=0.3)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(3))
def test_labels_that_span_many_decades_get_bounds_of_their_order(sign, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(660, 4))
    y = sign * np.exp(3 * X[:, 0] + 0.2 * rng.normal(size=660))
    model = quick(max_epochs="auto").fit(X[:60], y[:60])
    bounds, largest = sign * model.predict_interval(X[60:]), abs(y[:60]).max()
    assert np.median(bounds.max(1)) < largest and bounds.max() < 100 * largest
    assert coverage(model, X[60:], y[60:]) > 0.9


@pytest.mark.parametrize("posterior", sorted(Posterior._by_name))
def test_every_posterior_covers(posterior):
    settings = {"module__hidden_sizes": (8,), "lr": 0.03, "max_epochs": 30}
    settings |= {"batch_size": -1, "n_samples": 30, **SHORT.get(posterior, {})}
    model = quick(posterior=posterior, **settings).fit(*line(200))
    X, y = line(2000, 1)
    assert 0.9 < coverage(model, X, y) < 0.995
    bounds = model.predict_interval(X)
    assert np.diff(bounds).mean() < 0.7 * 2 * 1.96 * y.std()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_interval(X), bounds)
    assert_allclose(model.predict_interval(X[5:6]), bounds[5:6], rtol=1e-5)


@pytest.mark.parametrize("noise", NOISES)
def test_an_adopted_module_is_calibrated_on_the_rows_given(noise):
    module = nn.Linear(2, 2 if noise == "heteroscedastic" else 1)
    with torch.no_grad():  # the true mean, and a variance of 20 that is far too high
        module.weight.zero_()[0, 0] = 2
        module.bias.fill_(3)[0] = 20
    model = quick(module, posterior="map", max_epochs=0, noise=noise)
    model.fit(*line(1000, noise=1))
    assert_allclose(model.predict_interval([[0, 0]]), [[18.04, 21.96]], atol=0.2)


@pytest.mark.parametrize("noise", ["homoscedastic", 0.1])
@pytest.mark.parametrize("warm_start", [False, True])
def test_fits_that_continue_cover(noise, warm_start):
    X, y = line(200)
    model = linear(noise=noise, warm_start=warm_start).fit(X[:20], y[:20])
    model.set_params(max_epochs=2, lr=0.003)
    for end in range(25, 201, 5):
        if warm_start:
            model.fit(X[:end], y[:end])
        else:
            model.partial_fit(X[end - 5 : end], y[end - 5 : end])
    assert 0.91 < coverage(model, *line(2000, 1)) < 0.99


def test_partial_fit_remembers_the_earlier_labels():
    model = quick(max_epochs=20).fit(*log_normal(300))
    X, _ = log_normal(50, seed=1)
    before = model.predict_interval(X)
    model.set_params(max_epochs=1, lr=1e-6).partial_fit([[0.0, 0.0]], [1.1])
    assert_allclose(model.predict_interval(X), before, rtol=0.3)


@pytest.mark.parametrize("noise", ["homoscedastic", [0.5, 2000.0]])
def test_several_targets_have_their_own_bounds(noise):
    X, y = line(3000)
    y = np.c_[y, 1000 * (9 * X[:, 1] + 2 * np.random.default_rng(1).normal(size=3000))]
    model = linear(noise=noise).set_params(module=nn.Linear(2, 2)).fit(X, y)
    bounds = model.predict_interval(np.zeros((3, 2)))
    assert bounds.shape == (3, 2, 2)
    assert_allclose(bounds[0, :, 0], [19.02, 20.98], atol=0.12)
    assert_allclose(bounds[0, :, 1], [-3920, 3920], rtol=0.12)


def test_weights_count_as_rows():
    X, y = line(2000)
    y[1000:] = 20 + 2 * X[1000:, 0] + 10 * (y - 20 - 2 * X[:, 0])[1000:]
    model = linear().fit(X, y, sample_weight=np.repeat([1, 1e-4], 1000))
    assert_allclose(model.predict_interval([[0, 0]]), [[19.02, 20.98]], atol=0.15)
    X, y, counts = X[:20], y[:20], np.arange(20) % 3
    repeated = quick().fit(X.repeat(counts, 0), y.repeat(counts))
    weighted = quick().fit(X, y, sample_weight=counts)
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X))


@pytest.mark.parametrize(
    "params", [{"criterion": nn.HuberLoss}, {"train_split": ValidSplit(4)}]
)
@pytest.mark.parametrize("noise", ["homoscedastic", 0.1])
def test_other_ways_to_train_cover(params, noise):
    model = linear(noise=noise, **params).fit(*line(600))
    assert coverage(model, *line(4000, 1)) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("noise", NOISES)
def test_bounds_follow_the_units(noise):
    X, y = log_normal(60)
    expected = quick(noise=noise).fit(X, y).predict_interval(X)
    noise = noise if isinstance(noise, str) else noise * 1e6
    bounds = quick(noise=noise).fit(X, 1e6 * y).predict_interval(X)
    assert_allclose(bounds / 1e6, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("noise", ["homoscedastic", 0.5])
def test_datasets_dicts_and_images_get_bounds(noise, images):
    X, y = line(30)
    model = linear(noise=noise)
    rows = TensorDataset(torch.tensor(X).float(), torch.tensor(y))
    bounds = model.fit(X, y).predict_interval(X)
    assert_allclose(model.fit(rows).predict_interval(rows), bounds, rtol=1e-4)
    rows = {"input": X}
    assert_allclose(model.fit(rows, y).predict_interval(rows), bounds, rtol=1e-4)
    X, y = images
    assert coverage(quick(noise=noise).fit(X, y), X, y) == 1


@pytest.mark.parametrize("n_rows", range(1, 6))
def test_a_few_labels_give_wide_bounds(n_rows):
    X, y = line(500, 99)
    found = [
        coverage(linear(max_epochs=20).fit(*line(n_rows, seed)), X, y)
        for seed in range(10)
    ]
    assert np.mean(found) > 0.8


@pytest.mark.parametrize("value", [0.0, -3.0, 1000.0])
def test_a_constant_target_gets_narrow_bounds(value):
    X, _ = line(60)
    model = linear().fit(X, np.full(60, value))
    X, _ = line(1000, 1)
    assert coverage(model, X, value) > 0.9
    assert np.diff(model.predict_interval(X)).max() < 0.5


def test_bounds_follow_a_net_that_is_sure_to_cross_zero():
    rng = np.random.default_rng(0)
    X = rng.uniform(0.1, 5, (500, 2))
    model = linear().fit(X, abs(X[:, 0] + 0.2 * rng.normal(size=500)))
    near, far = model.predict_interval([[0.1, 2], [-5, 2]])
    assert near[0] >= 0 and far[0] < -5 < far[1] < 0


def test_the_pilot_of_a_known_noise_leaves_no_trace():
    class Count(Callback):
        def on_train_begin(self, net, **kwargs):
            fits.append(net)

    fits, (X, y) = [], line(40)
    model = quick(noise=0.01, callbacks=[Count()]).fit(X, y)
    assert fits == [model] and len(model.history) == 5
    assert_allclose(model.predict_variance(X)[1], 1e-4, rtol=1e-6)
    alone = quick(noise=0.01)
    alone._is_pilot = True  # so it trains none
    assert_array_equal(model.predict_samples(X), alone.fit(X, y).predict_samples(X))


def test_memory_does_not_hold_the_draws_or_all_the_labels():
    model = quick(module__hidden_sizes=(4,), n_samples=100, max_epochs=1)
    model.set_params(batch_size=4096).fit(*line(20_000))
    assert len(pickle.dumps(model._residuals)) < 100_000

    def peak(n_rows):
        X, _ = line(n_rows, 1)
        tracemalloc.start()
        model.predict_interval(X)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert (peak(140_000) - peak(40_000)) / 100_000 < 200  # a row's draws take 800 B


def test_bad_calls_are_refused_and_a_failed_fit_keeps_the_bounds():
    X, y = line(30)
    with pytest.raises(NotFittedError):
        quick().predict_interval(X)
    model = quick().fit(X, y)
    for level in 0, 1, 95, "high":
        with pytest.raises(ValueError, match="confidence_level"):
            model.predict_interval(X, level)
    bounds = model.predict_interval(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y)
    assert_array_equal(model.predict_interval(X), bounds)
