"""What the estimators share. Nothing here imports torch."""

# ruff: noqa: F401
from ._classifier import TINY, TRAINING, BayesianClassifier
from ._distinct import find_recurring, group_equal_rows, weigh_held_out
from ._features import check_features
from ._rollback import restored_on_failure
from ._targets import (
    check_flags,
    check_labels,
    check_sample_weight,
    check_targets,
    class_weights,
    encode_labels,
    find_classes,
    find_tags,
    likeliest,
)
