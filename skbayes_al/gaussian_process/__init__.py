"""Gaussian processes that need no tuning."""

# ruff: noqa: F401
from ._blocks import Blocks, block_shares
from ._classifier import GPClassifier
from ._kernel import fit_metric
from ._regression import MAX_SEARCHED
from ._regressor import GPRegressor

__all__ = ["GPClassifier", "GPRegressor"]
