"""skorch nets that draw whole functions from a posterior."""

from ._classifier import BNNClassifier
from ._regressor import BNNRegressor
from ._stock import StockNet as StockNet

__all__ = ["BNNClassifier", "BNNRegressor"]
