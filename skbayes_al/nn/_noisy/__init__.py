"""Learned noise on the dense and convolutional layers of any module.

The module keeps its class, its layers and their names. Each treated layer gains a
child, a `Noise`, which stands in for the torch calls that use the layer's weight.

Shapes in comments: N rows, D inputs of a layer, K outputs, Z entries of a flow.
"""

# ruff: noqa: F401
from ._concrete import ConcreteNoise
from ._gaussian import GaussianNoise, Prior
from ._layers import PRODUCTS, NoiseSite, find_layers
from ._multiplicative import MultiplicativeNoise
from ._noise import Noise, add_noise, noisy_layers, remove_noise
from ._passes import start_noisy_training, stop_noisy_training
from ._sampler import NoisySampler
