"""Predictions and posterior draws from any model, however it is wrapped."""

# ruff: noqa: F401
from ._adapters import ModelAdapter, Sampler
from ._cache import CachesDraws, DrawCache, shared_cache, sharing_cache
from ._chunks import (
    PROBE_ROWS,
    flattened,
    inner_bytes,
    rows_that_fit,
    transform_measuring,
)
from ._dense import DrawSummary, dense_scores, is_dense, summarize_draws
from ._sampling import chunk_sampler, predict_proba_samples, predict_samples
from ._tags import class_or_tag_proba, is_multilabel
from ._wrappers import (
    call_estimator,
    check_method,
    check_model_takes,
    has_transformers,
    nested_estimators,
    transform_by,
    unwrap,
)
