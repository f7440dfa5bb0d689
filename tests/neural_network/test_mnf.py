"""Multiplicative normalising flows: the flows, the bound and what z adds."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import MultivariateNormal, Normal, kl_divergence
from torch.func import jacrev, vmap

from skbayes_al import BNNRegressor
from skbayes_al.nn._noisy import MultiplicativeNoise, Prior, find_layers
from skbayes_al.nn._noisy._flow import Flow
from skbayes_al.posteriors import MNF, MeanField


def shake(module, size):
    for parameter in module.requires_grad_(False).parameters():
        parameter += size * torch.randn_like(parameter)
    return module


def log_det(function, x):
    return vmap(jacrev(function))(x).slogdet().logabsdet


@pytest.mark.parametrize("size", [1, 2, 7])
def test_a_flows_log_determinant_matches_autograd(size):
    flow, x = shake(Flow(size).double(), 0.5), torch.randn(20, size).double()
    torch.testing.assert_close(flow(x)[1], log_det(lambda row: flow(row)[0], x))
    assert size == 1 or flow(x)[1].std() > 0.1
    assert not flow(torch.zeros_like(x))[0].any()  # so the means are the point net


@pytest.fixture(params=["dense", "convolution"])
def parts(request, monkeypatch):
    """A layer, its noise, and its means and deviations with a row for each z."""
    monkeypatch.setattr("skbayes_al.nn._noisy._multiplicative._N_BOUND_DRAWS", 40_000)
    dense = request.param == "dense"
    layer = nn.Linear(3, 4, bias=False) if dense else nn.Conv1d(2, 3, 2, bias=False)
    (found,) = find_layers(layer, torch.ones(3, 3) if dense else torch.ones(3, 2, 5))
    noise = MultiplicativeNoise(found, Prior(4), Prior(1)).requires_grad_(False)
    shake(noise.log_std, 0.05).offset += 0.2
    shake(noise.log_scale, 0.05).offset += 0.5
    tensors = layer.weight.detach(), noise.log_std().exp()
    return layer, noise, *(x.T if dense else x.flatten(1) for x in tensors)


@pytest.mark.parametrize("free_mean", [False, True])
def test_with_identity_flows_the_bound_is_the_exact_kl(parts, free_mean):
    layer, noise, mean, std = parts
    noise.prior = Prior(4, free_mean)
    shared = mean * noise.log_scale().exp()[:, None]
    covariance = std.square().diag_embed() + shared[:, :, None] * shared[:, None]
    prior = MultivariateNormal(mean * free_mean, torch.eye(4) / 4)
    exact = kl_divergence(MultivariateNormal(mean, covariance), prior).sum()
    assert noise.kl(layer).item() == pytest.approx(exact.item(), abs=0.05)


def test_the_bound_matches_a_monte_carlo_estimate_and_exceeds_the_kl(parts):
    layer, noise, mean, std = parts
    shake(noise.flow, 0.1), shake(noise.auxiliary, 0.1)
    scale, standard = noise.log_scale().exp(), Normal(0.0, 1.0)

    def to_z(base):
        return 1 + scale * noise.flow(base)[0]

    base = torch.randn(40_000, 3)
    z = to_z(base)
    given_z = Normal(z[:, :, None] * mean, std)
    w = given_z.sample()
    log_prior = Normal(0.0, 0.5).log_prob(w).sum((1, 2))
    log_q = standard.log_prob(base).sum(1) - log_det(to_z, base)
    log_q += given_z.log_prob(w).sum((1, 2))
    # Bayes's rule for z given W, were z N(1, scale^2).
    precision = scale**-2 + (mean / std).square().sum(1)
    center = (scale**-2 + (w * mean / std**2).sum(2)) / precision
    u = (z - center) * precision.sqrt()
    log_r = standard.log_prob(noise.auxiliary(u)[0]).sum(1) + precision.log().sum() / 2
    log_r += log_det(lambda row: noise.auxiliary(row)[0], u)
    bound = noise.kl(layer).item()
    assert bound == pytest.approx((log_q - log_r - log_prior).mean().item(), abs=0.1)

    mixture = Normal(z[-1000:, None, :, None] * mean, std).log_prob(w[:500]).sum((2, 3))
    assert bound > (mixture.logsumexp(0) - math.log(1000) - log_prior[:500]).mean()


def test_z_finds_a_correlation_that_independent_weights_cannot():
    class Difference(nn.Module):
        """The data fix the difference of two weights, and say nothing of their sum."""

        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(1, 2, bias=False)

        def forward(self, x):
            outputs = self.layer(x[:, :1])
            return outputs[:, 0] - x[:, 1] * outputs[:, 1]

    module = Difference()
    nn.init.constant_(module.layer.weight, 0.5)
    X = np.c_[np.linspace(-2, 2, 60), np.ones(60)]
    spreads = []
    for posterior in (MeanField, MNF):
        model = BNNRegressor(module, posterior=posterior(kl_weight=1), noise=0.3)
        model.set_params(random_state=0, max_epochs=600).fit(X, np.zeros(60))
        spreads.append(model.predict_samples([[1, 1], [1, -1]], 300).std(0))
    (difference, total), (mnf_difference, mnf_total) = spreads
    # Independent weights are each as narrow as the exact posterior's difference.
    exact = (np.sum(X[:, 0] ** 2) / 0.3**2 + 0.5) ** -0.5
    assert [difference, total] == pytest.approx([2**0.5 * exact] * 2, rel=0.2)
    assert mnf_difference == pytest.approx(exact, rel=0.2)
    assert mnf_total > 5 * total
