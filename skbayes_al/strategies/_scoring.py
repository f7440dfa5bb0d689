"""Scoring a query's candidates a chunk at a time, and keeping the best."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from modAL.models.base import BaseCommittee
from sklearn.compose import TransformedTargetRegressor
from tqdm.auto import tqdm

from .._base import BayesianClassifier
from .._containers import (
    NonFiniteRowError,
    RowError,
    copy_rows,
    is_dataset,
    renumbering,
    row_bytes,
    take_rows,
)
from .._draws import (
    PROBE_ROWS,
    DrawCache,
    call_estimator,
    check_method,
    chunk_sampler,
    class_or_tag_proba,
    dense_scores,
    has_transformers,
    inner_bytes,
    rows_that_fit,
    sharing_cache,
    transform_measuring,
    unwrap,
)
from ..uncertainty import bald, check_draws, reduce_draws
from ._dense import DENSE_CHUNK_ROWS, refuse_dense
from ._query import Query

#: A floor, so that a model that is certain of every row still covers the pool.
MIN_UNCERTAINTY = 1e-12
_MAX_OUTPUTS = 5_000_000
_FALLBACK_ROWS = 256  # in a chunk, when a row's size could not be measured

_NON_FINITE = re.compile(r"\b(nans?|infs?|infinity)\b", re.IGNORECASE)
_KEYS = [("score", float), ("tie_break", float)]


def score_candidates(
    query: Query,
    score: Callable[..., Any],
    *,
    needs_draws: bool,
    progress: bool,
    dense: str | None = None,
) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield positions with the ``score`` of their draws, chunk by chunk.

    Unless ``needs_draws``, ``predict_proba`` serves as the single draw of a model that
    has no others. ``score`` is told by keyword whether they are ``multilabel``. For
    pixels or tokens, the method of `DrawSummary` named ``dense`` replaces it.
    """
    if query.dense:
        if dense is None:
            refuse_dense()
        scored = partial(dense_scores, score=dense, n_samples=query.n_samples)
        return map_chunks(
            query, lambda X: scored(query.learner, X)[None], itemgetter(0), 1, progress
        )
    _, estimator = unwrap(query.learner)
    is_mean = query.n_samples is None and _predicts_mean_draw(estimator)
    if sampled := needs_draws or (uses_draws(query, needs_draws) and not is_mean):
        sample = chunk_sampler(query.learner, "predict_proba_samples", query.n_samples)
    else:
        check_method(estimator, "predict_proba")

    def predict(rows: Any) -> np.ndarray:
        if sampled:
            return check_draws(sample(rows))
        if is_mean:
            return check_draws([call_estimator(query.learner, "predict_proba", rows)])
        return check_draws([class_or_tag_proba(query.learner, rows)])

    n_draws = (query.n_samples or getattr(estimator, "n_samples", 0)) if sampled else 1
    classes = getattr(estimator, "classes_", None)
    outputs_per_row = None
    if isinstance(n_draws, int | np.integer) and classes is not None:
        outputs_per_row = int(n_draws) * len(classes)
    score = partial(score, multilabel=query.multilabel)
    return map_chunks(query, predict, score, outputs_per_row, progress)


def _predicts_mean_draw(estimator: Any) -> bool:
    """Return whether ``predict_proba`` is a quicker way to the mean of the draws."""
    return all(
        getattr(type(estimator), name, None) is getattr(BayesianClassifier, name)
        for name in ("predict_proba", "predict_proba_samples")
    )


def uses_draws(query: Query, needs_draws: bool) -> bool:
    """Return whether `score_candidates` takes draws, and not ``predict_proba``."""
    has_own = hasattr(unwrap(query.learner)[1], "predict_proba_samples")
    return needs_draws or query.n_samples is not None or has_own


def draws_at(query: Query, positions: np.ndarray) -> np.ndarray:
    """Return the float64 (S, N, C) draws at distinct positions, in the order given."""
    order = np.argsort(positions)
    chunks = score_candidates(
        query.at(positions[order]), checked, needs_draws=True, progress=False
    )
    draws, start = np.empty(0), 0
    for _, chunk in chunks:
        if start == 0:
            draws = np.empty((len(chunk), len(positions), chunk.shape[2]))
        draws[:, order[start : start + chunk.shape[1]]] = chunk
        start += chunk.shape[1]
    return draws


def checked(draws: np.ndarray, multilabel: bool) -> np.ndarray:
    """Return the draws, if they are probabilities."""
    reduce_draws(draws, lambda _, mean: mean[:, 0], multilabel)
    return draws


def mean_proba(draws: np.ndarray, multilabel: bool) -> np.ndarray:
    """Return the float64 (N, C) mean of the draws, if they are probabilities."""
    return checked(draws, multilabel).mean(0, np.float64)


def bald_and_draws(
    draws: np.ndarray, multilabel: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' BALD scores, and the draws themselves."""
    return bald(draws, multilabel=multilabel), draws


def warn_of_equal_draws(stacklevel: int = 3) -> None:
    """Say that a score which measures disagreement found none."""
    warnings.warn(
        "The model's draws are equal on every row, or this score finds no "
        "difference, so the picks are random. Use several draws from a posterior with "
        "some spread (n_samples above 1, a dropout rate above 0, not 'map'), or "
        "for a classifier use entropy_sampling.",
        stacklevel=stacklevel,
    )


def map_chunks(
    query: Query,
    predict: Callable[[Any], np.ndarray],
    reduce: Callable[[np.ndarray], Any],
    outputs_per_row: int | None,
    progress: bool,
) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield the positions of each chunk with ``reduce(predict(rows))``.

    ``predict`` gives an array with the draws on its first axis and the rows on its
    second. If ``outputs_per_row`` is unknown, a first chunk of one row measures it.
    """
    max_rows = rows_per_chunk(query)
    if query.dense:
        max_rows = min(max_rows, DENSE_CHUNK_ROWS)
    start = 0
    cache = DrawCache()
    with tqdm(total=query.n_candidates, unit="row", disable=not progress) as bar:
        while start < query.n_candidates:
            size = min(max_rows, _MAX_OUTPUTS // (outputs_per_row or _MAX_OUTPUTS))
            stop = min(start + max(1, size), query.n_candidates)
            positions = query.positions(np.arange(start, stop))
            with renumbering(positions):
                with sharing_cache(cache):
                    outputs = _predict(predict, query, positions)
                values = reduce(outputs)
            outputs_per_row = outputs.size // len(positions)
            del outputs  # or two chunks' draws would be held at once
            bar.update(len(positions))
            yield positions, values
            start = stop


def take_chunks(
    query: Query, positions: np.ndarray, steps: list[Any] | None = None
) -> Iterator[Any]:
    """Yield the rows at sorted positions, a bounded number at a time."""
    size = rows_per_chunk(query.at(positions), steps)
    for start in range(0, len(positions), size):
        yield take(query, positions[start : start + size])


def rows_per_chunk(query: Query, steps: list[Any] | None = None) -> int:
    """Return the most rows that pass at once through the model, or these steps."""
    estimator = None
    if steps is None:
        steps, estimator = unwrap(query.learner)
    wraps = isinstance(estimator, BaseCommittee | TransformedTargetRegressor)
    first = take_rows(query.X, query.spaced(1)) if is_dataset(query.X) else query.X
    largest = row_bytes(first)
    if (steps or wraps) and query.n_candidates > PROBE_ROWS:
        try:
            rows = take(query, query.spaced(PROBE_ROWS))
            rows, size = transform_measuring(steps, rows)
            largest = max(largest, size, inner_bytes(estimator, rows))
        except (ValueError, TypeError, AttributeError):
            return _FALLBACK_ROWS  # the real pass raises the error, with its row
    return rows_that_fit(largest)


def _predict(
    predict: Callable[[Any], np.ndarray], query: Query, positions: np.ndarray
) -> np.ndarray:
    try:
        outputs = predict(take(query, positions))
    except RowError:
        raise
    except ValueError as error:
        row = None
        if _NON_FINITE.search(str(error)):
            row = _find_refused_row(predict, query, positions)
        if row is None:
            raise
        raise NonFiniteRowError(row) from error
    if outputs.shape[1:2] != positions.shape:
        raise ValueError(
            f"For {len(positions)} rows the model gave draws of shape {outputs.shape}; "
            "they must have the draws on the first axis and the rows on the second."
        )
    return outputs


def _find_refused_row(
    predict: Callable[[Any], np.ndarray], query: Query, positions: np.ndarray
) -> int | None:
    """Bisect for the first row that a model refuses without saying which.

    Looking for NaN in the rows would blame those that an imputer handles.
    """

    def refuses(start: int, stop: int) -> bool:
        try:
            predict(take(query, positions[start:stop]))
        except ValueError:
            return True
        return False

    start, stop = 0, len(positions)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if refuses(start, middle) else (middle, stop)
    return start if refuses(start, stop) else None


def take(query: Query, positions: np.ndarray) -> Any:
    """Return the rows at sorted positions, for the model to use as it likes."""
    first, last = int(positions[0]), int(positions[-1])
    contiguous = last - first + 1 == len(positions)
    rows = take_rows(query.X, slice(first, last + 1) if contiguous else positions)
    # A step such as StandardScaler(copy=False) would write to the caller's pool.
    return copy_rows(rows) if has_transformers(query.learner) else rows


def select_best(
    chunks: Iterable[tuple[np.ndarray, np.ndarray]], k: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``k`` best positions and scores of all chunks, highest first.

    Each row takes the generator's next number to break ties, so the result does not
    depend on where the chunks end. A position may be a record, to carry more along.
    """
    held: list[np.ndarray] = []
    for positions, scores in chunks:
        entries = np.empty(len(positions), [("position", positions.dtype), *_KEYS])
        entries["position"], entries["score"] = positions, scores
        entries["tie_break"] = rng.random(len(positions))
        held.append(entries)
        # Sorting after every chunk would take quadratic time for a large k.
        if sum(map(len, held)) >= 2 * k:
            held = [_best(held, k)]
    best = _best(held, k)
    return best["position"].copy(), best["score"].copy()


def perturbed(scores: np.ndarray, beta: float, gumbel: np.ndarray) -> np.ndarray:
    """Return Gumbel-top-k keys: the highest are a sample by ``scores ** beta``."""
    with np.errstate(divide="ignore"):
        return beta * np.log(scores) + gumbel


def normalized(draws: np.ndarray, axis: int) -> np.ndarray:
    """Renormalise in float64, as float32's rounding would swamp a small score."""
    return draws / draws.sum(axis, keepdims=True, dtype=np.float64)


def _best(held: list[np.ndarray], k: int) -> np.ndarray:
    entries = np.concatenate(held)
    return entries[np.lexsort((entries["tie_break"], -entries["score"]))[:k]]
