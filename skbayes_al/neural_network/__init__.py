"""skorch nets that draw whole functions from a posterior."""

from ._classifier import BNNClassifier
from ._regressor import BNNRegressor

__all__ = ["BNNClassifier", "BNNRegressor"]
