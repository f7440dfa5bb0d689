"""skorch nets that draw whole functions from a posterior."""

from ._classifier import BNNClassifier

__all__ = ["BNNClassifier"]
