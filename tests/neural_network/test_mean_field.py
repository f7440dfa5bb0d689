"""Mean-field weights: the known optimum, the KL terms and the settings."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import norm
from skorch.callbacks import LRScheduler
from torch import nn

from skbayes_al import BNNRegressor
from skbayes_al.nn._noisy import Prior
from skbayes_al.posteriors import MeanField


@pytest.mark.parametrize("convolution", [False, True])
def test_a_linear_gaussian_model_reaches_the_known_optimum(convolution):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 0.3]] + 0.2
    y = X @ [1, -1, 2] + rng.normal(size=60)
    y = (y - y.mean()) / y.std()
    # The means are the exact posterior's. Each variance is one over the precision's
    # diagonal. The intercept's prior limits only its variance.
    design = np.c_[X, np.ones(60)]
    precision = design.T @ design / 0.7**2 + np.diag([9, 9, 9, 0])
    mean = np.linalg.solve(precision, design.T @ y / 0.7**2)
    std = (np.diag(precision) + np.eye(4)[3]) ** -0.5

    module = nn.Linear(3, 1)
    if convolution:
        module = nn.Sequential(
            nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 1, 3), nn.Flatten()
        )
    model = BNNRegressor(module, posterior=MeanField(length_scale=3), noise=0.7)
    schedule = LRScheduler("CosineAnnealingLR", T_max=800)
    model.set_params(lr=0.02, max_epochs=800, callbacks=[schedule], random_state=0)
    draws = model.fit(X, y).predict_samples(np.eye(4)[:, :3], 1500)
    draws[:, :3] -= draws[:, 3:]

    assert model.posterior_.kl_weight_ == 1
    assert_allclose((draws.mean(0) - mean) / std, 0, atol=0.25)
    assert_allclose(draws.std(0), std, rtol=0.15)
    assert_allclose(np.corrcoef(draws.T), np.eye(4), atol=0.1)


def test_the_penalty_matches_a_monte_carlo_estimate(make, blobs):
    module = nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5), nn.Linear(5, 3))
    scales = {"0.*": 3.0, "1.weight": 2.0}
    model = make(
        module, posterior=MeanField(length_scale=scales, kl_weight=0.5), lr=0.1
    )
    first, normalize, last = model.fit(*blobs).module_
    rng, kl = np.random.default_rng(0), 2 * normalize.weight.square().sum().item()
    for mean, log_std, centred, scale in [
        (first.weight, first.posterior_noise.log_std, True, 1 / 3),
        (first.bias, first.posterior_noise.bias_log_std, True, 1 / 3),
        (last.weight, last.posterior_noise.log_std, False, 5**-0.5),
        (last.bias, last.posterior_noise.bias_log_std, False, 1),
    ]:
        mean, std = mean.detach().numpy(), log_std().exp().detach().numpy()
        w = rng.normal(mean, std, (20_000, *mean.shape))
        logs = norm.logpdf(w, mean, std) - norm.logpdf(w, 0 if centred else mean, scale)
        kl += logs.mean(0).sum()
    penalty = model.posterior_.penalty(model.module_, 60).item()
    assert penalty * 60 / 0.5 == pytest.approx(kl, abs=0.2)


@pytest.mark.parametrize("mean", [0.02, 0.5, -1, 3, 30])
def test_the_log_uniform_kl_matches_quadrature(mean):
    def expected_log_size(center):
        def integrand(w):
            return norm.pdf(w, center) * np.log(abs(w))

        return quad(integrand, center - 9, center + 9, points=[0])[0]

    # The prior is improper, so its KL is measured from that of a weight of mean zero.
    expected = expected_log_size(mean / 2) - expected_log_size(0)
    kl = Prior(1, log_uniform=True).kl(torch.tensor(mean**2), torch.tensor(2.0).log())
    assert kl.item() == pytest.approx(expected, abs=0.01)


def test_a_log_uniform_prior_prunes_what_a_gaussian_one_keeps():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 20))
    y = X[:, 0] + rng.normal(size=100)
    model = BNNRegressor(nn.Linear(20, 1), posterior="mean_field", noise=1.0)
    sizes = {}
    for prior in ("gaussian", "log_uniform"):
        model.set_params(posterior__prior=prior, random_state=0).fit(X, y)
        weights = model.module_.weight.numpy(force=True)[0] * model.y_scale_
        assert weights[0] == pytest.approx(1, abs=0.3)
        sizes[prior] = np.median(abs(weights[1:]))
    assert sizes["log_uniform"] < sizes["gaussian"] / 3


def test_the_weight_of_the_kl_term_follows_the_rows_so_far(make, blobs):
    model = make(nn.Linear(4, 3), posterior="mean_field")
    for n_rows in (60, 120):
        weight = model.partial_fit(*blobs).posterior_.kl_weight_
        assert weight == pytest.approx(0.1 * np.sqrt(n_rows / 12))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior": "laplace"}, "prior must be one of"),
        ({"prior": "log_uniform", "length_scale": 2}, "has no scale"),
        ({"length_scale": -1}, "length_scale"),
        ({"kl_weight": 0}, "kl_weight"),
        ({"kl_weight": "full"}, "kl_weight"),
    ],
)
def test_bad_settings_are_named(make, blobs, settings, message):
    with pytest.raises(ValueError, match=message):
        make(posterior=MeanField(**settings)).fit(*blobs)
