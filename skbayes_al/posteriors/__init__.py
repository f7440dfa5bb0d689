"""Approximations to a net's posterior. An object here holds only settings."""

# ruff: noqa: F401
from ._base import DENSE, Posterior, Sampler, make_posterior, posterior_class
from ._concrete import ConcreteDropout
from ._dropout import MCDropout
from ._ensemble import Ensemble
from ._hmc import HMC
from ._laplace import Laplace
from ._last_layers import last_layer_features, last_layer_input
from ._map import MAP
from ._mean_field import MeanField
from ._mnf import MNF
from ._noise_calibration import predictions
from ._prior import fan_in
from ._sgmcmc import SGMCMC
from ._training import MIN_GAIN, Batch, Likelihood, Training, diverged, weighted

__all__ = [
    "HMC",
    "MAP",
    "MNF",
    "SGMCMC",
    "ConcreteDropout",
    "Ensemble",
    "Laplace",
    "MCDropout",
    "MeanField",
    "Posterior",
    "Training",
]
