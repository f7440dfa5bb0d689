"""Learning from fallible sources of labels, beside a few true ones."""

# ruff: noqa: F401
from ._label_model import LabelModel, fit_label_model
