"""Figures, in the style of scikit-learn's Displays."""

# ruff: noqa: F401
from ._estimates import ESTIMATES_MAKER, estimates_png
from ._images import UncertainImagesDisplay
from ._learning_curves import BayesianFrequentistDisplay, LearningCurveDisplay
from ._maps import UncertaintyMapsDisplay
from ._reliability import ReliabilityDisplay

__all__ = [
    "BayesianFrequentistDisplay",
    "LearningCurveDisplay",
    "ReliabilityDisplay",
    "UncertainImagesDisplay",
    "UncertaintyMapsDisplay",
]
