"""What the estimators share. Nothing here imports torch."""

# ruff: noqa: F401
from ._classifier import TINY, BayesianClassifier, Block, Functions, by_class
from ._column_weights import ColumnStatistics
from ._dense_labels import (
    PAST_END,
    UNLABELED,
    decode_dense,
    distinct_labels,
    encode_dense,
    has_label,
    put_rows,
    read_dense_labels,
    with_width,
)
from ._estimator import TRAINING, BayesianEstimator
from ._far_values import (
    FarTargetError,
    keeping_classes,
    keeping_trends,
    without_blank_rows,
    without_coded_targets,
)
from ._features import check_column_names, check_features
from ._held_out_errors import HeldOutErrors
from ._holdout import (
    MAX_FOLD_ROWS,
    Copies,
    downweight_singletons,
    find_recurring,
    fractional_folds,
    observations,
    stratified_folds,
)
from ._matrices import count_sketch, extremes, packed
from ._rollback import restored_on_failure
from ._scaling import (
    TOO_LARGE,
    Limits,
    Scaling,
    find_words,
    fit_scaling,
    is_code,
)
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
from ._warping import Warp
