"""Relevance sampling: finding the rows of a rare class."""

import copy
from functools import partial
from typing import Any

import numpy as np

from .._containers import check_finite, from_tensor, to_dense
from .._draws import (
    call_estimator,
    check_method,
    chunk_sampler,
    class_or_tag_proba,
    unwrap,
)
from .._utils import RandomStateLike
from ._dense import refuse_dense
from ._prescreen import best_rows
from ._query import Query
from ._scoring import map_chunks

_ROWS_FOR_CLASS_COUNTS = 1000


def relevance_sampling(
    learner: Any,
    X_pool: Any,
    n_instances: int = 1,
    *,
    exclude: Any = None,
    subsample: int | None = None,
    n_samples: int | None = None,
    random_state: RandomStateLike = None,
    progress: bool = False,
    target: Any = None,
    prescreen: bool = False,
) -> np.ndarray:
    """Pick the rows that are likeliest to be of one class.

    Use it when the aim is to find the rows of a rare class, as in screening papers for
    a review, and not to train a classifier. It is also known as relevance feedback
    [1]_, or continuous active learning.

    Parameters
    ----------
    learner : ActiveLearner or estimator
        A fitted classifier with ``predict_proba`` or ``decision_function``, however it
        is wrapped.
    X_pool, n_instances, exclude, subsample, n_samples, random_state, progress
        As in `bald_sampling`.
    target : label, default=None
        The class to look for, or with several tags a row, the tag's column. By default,
        the class that was rarest among the learner's labels at its first such query,
        which the learner remembers; ties go to the last class. A bare estimator keeps
        no labels, so its default is the class that it predicts least. That can change
        as the search goes on, so pass ``target`` in a loop.
    prescreen : bool, default=False
        As in `bald_sampling`.

    Returns
    -------
    ndarray of shape (n_instances,)
        Distinct positions in ``X_pool``, best first.

    See Also
    --------
    skbayes_al.stopping.GuaranteedRecall : When to stop looking.

    References
    ----------
    .. [1] Lewis and Gale (1994), "A sequential algorithm for training text
       classifiers".

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1], [4]], ["no", "no", "yes"])
    >>> relevance_sampling(model, [[2], [5], [0], [3]], 2, target="yes")
    array([1, 3])
    """
    query = Query(
        learner,
        X_pool,
        n_instances,
        exclude,
        subsample,
        n_samples,
        random_state,
        keep_sentinels=True,
    )
    if query.dense:
        refuse_dense()
    estimator = unwrap(learner)[1]
    by_pairs = getattr(estimator, "decision_function_shape", None) == "ovo"
    if by_pairs or not hasattr(estimator, "decision_function"):
        check_method(estimator, "predict_proba")
    if not hasattr(estimator, "classes_"):
        next(_scores(query, slice(None), False))  # an unfitted model says so itself
        raise TypeError(
            "relevance_sampling needs a classifier with a classes_ attribute, and "
            f"{type(estimator).__name__} has none."
        )
    classes = _classes(estimator)
    target = np.asarray(from_tensor(target)).tolist()
    if target is not None and target not in classes:
        raise ValueError(
            f"target={target!r} is not among the model's classes {classes}. If no row "
            "of it is labelled yet, teach one, or pick with random_sampling until one "
            "turns up."
        )
    column = _rarest(query, classes) if target is None else classes.index(target)
    scored = partial(_scores, columns=column, progress=progress)
    return best_rows(query, scored, prescreen, count_draws=lambda: 1)[0]


def _classes(estimator: Any) -> list[Any]:
    classes = estimator.classes_
    # On tags, scikit-learn's forests list the values of each column.
    per_tag = isinstance(classes, list) and np.ndim(classes[0]) == 1
    return list(range(len(classes))) if per_tag else np.asarray(classes).tolist()


def _scores(query: Query, columns: int | slice, progress: bool) -> Any:
    """Yield positions with scores that rise with these classes' probabilities."""
    learner, estimator = query.learner, unwrap(query.learner)[1]

    def predict(rows: Any) -> np.ndarray:
        if query.n_samples is not None:
            sample = chunk_sampler(learner, "predict_proba_samples", query.n_samples)
            return sample(rows).mean(axis=0)
        if not hasattr(estimator, "predict_proba"):
            margins = call_estimator(learner, "decision_function", rows)
            return np.c_[-margins, margins] if margins.ndim == 1 else margins
        return np.asarray(from_tensor(class_or_tag_proba(learner, rows)))

    def score(values: np.ndarray) -> np.ndarray:
        check_finite(values[0])
        return values[0, :, columns].astype(np.float64)

    n_outputs = len(getattr(estimator, "classes_", ())) * (query.n_samples or 1)
    return map_chunks(
        query, lambda rows: predict(rows)[None], score, n_outputs or None, progress
    )


def _rarest(query: Query, classes: list[Any]) -> int:
    """Find the column of the rarest class that has a label."""
    y = getattr(query.learner, "y_training", None)
    # skorch's classes= may give names to the integers that are taught.
    if y is None or not np.isin(y := to_dense(y), classes).any():
        sample = copy.copy(query)
        sample.limit(_ROWS_FOR_CLASS_COUNTS)
        chunks = _scores(sample, slice(None), False)
        counts = np.sum([values.sum(axis=0) for _, values in chunks], axis=0)
    else:
        # A good search soon makes the class sought the commonest label.
        first = getattr(query.learner, "_labels_before_search", None)
        if first is not None and np.array_equal(first, y[: len(first)]):
            y = first
        tags = y.ndim == 2 and y.shape[1] > 1
        counts = y.sum(axis=0) if tags else np.array([np.sum(y == c) for c in classes])
        if np.count_nonzero(counts) > 1:
            query.learner._labels_before_search = y.copy()
        counts = np.where(counts > 0, counts, np.inf)
    return len(counts) - 1 - int(counts[::-1].argmin())
