"""Figures, in the style of scikit-learn's Displays."""

from ._images import UncertainImagesDisplay
from ._learning_curves import BayesianFrequentistDisplay, LearningCurveDisplay

__all__ = [
    "BayesianFrequentistDisplay",
    "LearningCurveDisplay",
    "UncertainImagesDisplay",
]
