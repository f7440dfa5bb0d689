"""MNIST, CIFAR-10, and cats and dogs, downloaded or read from a local archive."""

from ._cats_dogs import fetch_cats_dogs
from ._cifar10 import fetch_cifar10
from ._mnist import fetch_mnist

__all__ = ["fetch_cats_dogs", "fetch_cifar10", "fetch_mnist"]
