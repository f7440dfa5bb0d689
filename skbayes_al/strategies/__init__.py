"""Query strategies for modAL's ``ActiveLearner``, or to call on a fitted model.

Each returns distinct positions in the pool passed to that call, best first.
`bald_sampling` documents the arguments that all share.

The pool is read in chunks, so a memmap stays on disk and a sparse pool stays sparse. A
query changes neither the model nor a generator passed as ``random_state``. Its random
numbers come from the seed, the number of labelled rows and the number of rows left, so
a seeded loop repeats exactly.
"""

from .._modal import repair as _repair
from ._auto import auto_sampling
from ._badge import badge_sampling
from ._batchbald import batchbald_sampling
from ._coverage import coverage_sampling
from ._distances import is_fitted as is_fitted
from ._epig import epig_sampling
from ._power_bald import power_bald_sampling
from ._random import random_sampling
from ._relevance import relevance_sampling
from ._thompson import thompson_sampling
from ._top_k import (
    bald_sampling,
    entropy_sampling,
    margin_sampling,
    mean_std_sampling,
    variation_ratios_sampling,
)
from ._ucb import ucb_sampling
from ._variance import variance_sampling

__all__ = [
    "auto_sampling",
    "badge_sampling",
    "bald_sampling",
    "batchbald_sampling",
    "coverage_sampling",
    "entropy_sampling",
    "epig_sampling",
    "margin_sampling",
    "mean_std_sampling",
    "power_bald_sampling",
    "random_sampling",
    "relevance_sampling",
    "thompson_sampling",
    "ucb_sampling",
    "variance_sampling",
    "variation_ratios_sampling",
]

_repair()  # in case another library's import hook has bypassed ours
