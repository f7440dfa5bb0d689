"""Learning from fallible sources of labels, beside a few true ones."""

# ruff: noqa: F401
from ._classifier import WeakLabelClassifier
from ._label_model import LabelModel, fit_label_model
from ._regressor import WeakLabelRegressor

__all__ = ["WeakLabelClassifier"]
