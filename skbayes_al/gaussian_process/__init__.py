"""Gaussian processes that need no tuning."""

# ruff: noqa: F401
from ._blocks import Blocks, block_shares
from ._classifier import GPClassifier
from ._groups import fit_regression_by_groups, group_sums
from ._kernel import RationalQuadratic, fit_metric
from ._regression import MAX_CENTRES, MAX_SEARCHED, Regression
from ._regressor import GPRegressor

__all__ = ["GPClassifier", "GPRegressor"]
