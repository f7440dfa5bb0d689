"""Learning from noisy sources of labels, such as an LLM, and a few true labels."""

# ruff: noqa: F401
from ._classifier import WeakLabelClassifier
from ._label_model import LabelModel, fit_label_model
from ._regressor import WeakLabelRegressor

__all__ = ["WeakLabelClassifier"]
