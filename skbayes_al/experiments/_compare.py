"""Comparing query strategies on the user's own model and data."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from modAL.models.base import BaseLearner
from sklearn.base import is_regressor
from sklearn.metrics import get_scorer

from .._base import check_labels
from .._containers import count_rows, from_tensor, inputs_of
from .._draws import ModelAdapter, check_model_takes, unwrap
from .._utils import RandomStateLike, as_seed, check_integer
from ._arms import Strategies, resolve_arms
from ._dependencies import dependencies
from ._describe import describe
from ._folder import Folder
from ._records import COLUMNS
from ._runner import run_study
from ._study import Study

Scorer: TypeAlias = str | Callable[..., float]


def compare_strategies(
    estimator: Any,
    strategies: Strategies,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    n_initial: int = 20,
    n_instances: int = 10,
    n_steps: int = 10,
    n_repeats: int = 3,
    subsample: int | None = None,
    balanced: bool = True,
    scoring: Scorer | Sequence[str] | Mapping[str, Scorer] | None = None,
    random_state: RandomStateLike = 0,
    out: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Simulate active learning with several strategies, on labelled data.

    At each step modAL's ``ActiveLearner`` trains a fresh clone of ``estimator`` on
    the rows labelled so far, is tested, and queries the rest. The strategies in a
    repeat share their starting rows and all seeds, so their curves are paired. So
    are those of separate calls with the same data and ``random_state``.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn classifier, regressor or Pipeline. Every ``random_state``
        in it is replaced by the step's seed. Give a net its torch module as a class:
        an instance would start from the same weights in every repeat.
    strategies : list or dict
        Names without ``_sampling``, such as ``"auto"`` and ``"random"``, or modAL
        query strategies that take ``n_instances``. A dict names them. One that takes
        ``random_state`` is passed the step's seed. Each query gets a fresh copy, so a
        strategy keeps no state between steps. ``"frequentist_entropy"`` and
        ``"frequentist_variation_ratios"`` score one pass with dropout off.
    X_train, y_train : array-like
        The pool, and the labels that are revealed as rows are picked. The pool may be
        anything that the strategies take, and the labels a 0/1 matrix of tags or a
        matrix of numeric targets.
    X_test, y_test : array-like
        The rows on which each model is scored.
    n_initial : int, default=20
        Size of the random starting set.
    n_instances : int, default=10
        Rows labelled at each step.
    n_steps : int, default=10
        Rounds of labelling. A curve has ``n_steps + 1`` points.
    n_repeats : int, default=3
        Curves for each strategy.
    subsample : int, default=None
        Offer each query only this many unlabelled rows, sampled at each step. Each
        query copies its rows, so use this for a pool that is larger than memory.
    balanced : bool, default=True
        Take the starting rows equally from the classes. For a regressor and for tags,
        they are always drawn at random.
    scoring : str, callable, list or dict, default=None
        As in scikit-learn: a scorer's name, ``scorer(estimator, X, y)``, a list of
        names, or a dict from column name to either. A single callable's column is
        ``score``. By default ``"accuracy"``, or ``"f1_macro"`` for tags and ``"r2"``
        for a regressor.
    random_state : int, generator or None, default=0
        The source of all seeds. To resume from ``out``, give the same integer.
    out : path, default=None
        A folder in which every step is kept. Calling again resumes the run, or
        extends it with more steps, repeats or strategies. It raises if the data, seed,
        model or your own code have changed. ``skbayes-al report`` prints and plots the
        results, with the labels saved against ``"random"``.
    n_jobs : int, default=None
        Number of processes, as in joblib: -1 is one per core. Each uses one
        thread, and the results do not depend on their number.
    scheduler : str or distributed.Client, default=None
        A Dask scheduler's address, or a client, to use instead of ``n_jobs``.
    progress : bool, default=None
        Whether to show a progress bar, with the time left. By default it is shown
        in a terminal or a notebook.

    Returns
    -------
    DataFrame
        A row for each ``strategy``, ``repeat`` and ``step``, with ``n_labels``, a
        column for each score, and ``picked``: the positions in ``X_train`` that
        were labelled for that step, which at step 0 are the starting set.

    See Also
    --------
    summarize : Labels needed, areas and paired differences from these results.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> results = compare_strategies(
    ...     GaussianNB(), ["margin", "random"], X[::2], y[::2], X[1::2], y[1::2],
    ...     n_initial=9, n_instances=3, n_steps=4,
    ... )
    >>> results.shape
    (30, 6)
    """
    if isinstance(estimator, BaseLearner):
        raise TypeError(
            "estimator must be the model itself, not a modAL learner. Pass "
            "learner.estimator, and its query strategy in strategies."
        )
    regression = hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)
    train = _check_rows(estimator, X_train, y_train, regression)
    test = _check_rows(estimator, X_test, y_test, regression)
    if train[1][:1].size != test[1][:1].size:
        raise ValueError(
            f"y_train has shape {train[1].shape} and y_test {test[1].shape}; they "
            "must hold the same tags or targets."
        )
    tags = not regression and train[1][:1].size > 1
    if scoring is None:
        scoring = "r2" if regression else "f1_macro" if tags else "accuracy"
    scoring = _check_scoring(scoring)
    if n_jobs is not None and scheduler is not None:
        raise ValueError("Give n_jobs or scheduler, not both.")
    n_jobs = 1 if n_jobs is None else n_jobs
    if isinstance(n_jobs, int) and n_jobs < 0:
        n_jobs = max(joblib.cpu_count() + 1 + n_jobs, 1)
    n_jobs = check_integer(n_jobs, "n_jobs")
    study = Study(
        estimator,
        arms=resolve_arms(strategies, regression),
        scorers={name: get_scorer(scorer) for name, scorer in scoring.items()},
        train=train,
        test=test,
        n_initial=n_initial,
        n_instances=n_instances,
        n_steps=n_steps,
        n_repeats=n_repeats,
        subsample=subsample,
        balanced=bool(balanced) and not (regression or tags),
        seed=as_seed(random_state),
    )
    with ExitStack() as stack:
        folder = None
        if out is not None:
            model = {"estimator": estimator, "scoring": scoring}
            arms = {f"strategy.{name}": arm for name, arm in study.arms.items()}
            uses = {name: dependencies(x) for name, x in (model | arms).items()}
            settings = study.settings() | describe(model)
            folder = stack.enter_context(
                Folder.lock(out, settings, describe(study.arms), uses=uses)
            )
        return run_study(
            study,
            folder,
            Folder.write_results,
            n_jobs=n_jobs,
            scheduler=scheduler,
            show_progress=progress,
        )


def _check_scoring(scoring: Any) -> Mapping[str, Any]:
    if isinstance(scoring, str):
        return {scoring: scoring}
    if callable(scoring):
        return {"score": scoring}
    if isinstance(scoring, list | tuple) and all(isinstance(s, str) for s in scoring):
        scoring = {name: name for name in scoring}
    reserved = [*COLUMNS, "picked"]
    if not isinstance(scoring, Mapping) or not scoring or set(reserved) & set(scoring):
        raise ValueError(
            "scoring must be a scorer, a list of scorers' names, or a dict from a "
            f"column name other than {reserved} to a scorer; got {scoring!r}."
        )
    return scoring


def _check_rows(
    estimator: Any, X: Any, y: Any, regression: bool
) -> tuple[Any, np.ndarray]:
    """Make rows indexable by position. The estimator checks their values."""
    n_rows = count_rows(X)
    check_model_takes(estimator, X)
    X = X.tocsr() if sp.issparse(X) else from_tensor(inputs_of(X))
    if not regression:
        is_skorch = isinstance(unwrap(estimator, allow_unfitted=True)[1], ModelAdapter)
        if is_skorch and (y := np.asarray(from_tensor(y))).ndim == 2:
            check_labels(y[:, 0] if y.shape[1] == 1 else y, n_rows, allow_tags=True)
            return X, y  # its loss needs this shape and dtype
        return X, check_labels(y, n_rows, allow_tags=True)
    y = np.asarray(from_tensor(y), dtype=np.float64)
    if y.shape[:1] != (n_rows,) or not np.isfinite(y).all():
        raise ValueError(
            f"y must hold a finite target for each of X's {n_rows} rows; got shape "
            f"{y.shape}, with {np.sum(~np.isfinite(y))} that are NaN or infinite."
        )
    return X, y
