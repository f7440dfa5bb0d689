"""Semi-supervised learning: a classifier that also learns from unlabelled rows.

`_contrastive` learns features without labels, `_propagation` spreads the labels over
a graph of those features, and `_pseudo_labels` gives the net the result to train on.
"""

from ._net import POOL_FOLD_STEP_SHARE, PoolNet

__all__ = ["POOL_FOLD_STEP_SHARE", "PoolNet"]
