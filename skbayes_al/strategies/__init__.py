"""Query strategies for modAL's ``ActiveLearner``, or to call on a fitted model.

Each returns distinct positions in the pool passed to that call, best first, and
changes no state.
"""

from ._random import random_sampling
from ._top_k import (
    bald_sampling,
    entropy_sampling,
    margin_sampling,
    mean_std_sampling,
    variation_ratios_sampling,
)
from ._variance import variance_sampling

__all__ = [
    "bald_sampling",
    "entropy_sampling",
    "margin_sampling",
    "mean_std_sampling",
    "random_sampling",
    "variance_sampling",
    "variation_ratios_sampling",
]
