"""Repairs that make modAL 0.4.1 and 0.4.2.1 work with current scikit-learn and pandas.

Only modAL's own modules and classes are changed, and in place, so it does not matter
whether modAL was imported, or a learner made, before this package.
"""

import copy
import functools
import inspect
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from modAL import acquisition
from modAL.models import ActiveLearner, BayesianOptimizer, Committee, CommitteeRegressor
from modAL.models.base import BaseCommittee, BaseLearner
from modAL.utils.selection import multi_argmax

from .._base import restored_on_failure
from .._containers import (
    copy_rows,
    count_rows,
    inputs_of,
    own_labels,
    renumbering,
    stack_labels,
    stack_rows,
    take_rows,
)
from .._draws import check_model_takes, has_transformers, is_dense, nested_estimators
from . import _committees, _optimizer
from ._dense import dense_measures
from ._dropout import repair_dropout
from ._exclude import with_exclude
from ._unlabeled import with_piped_pool
from ._weights import add_rows, forget_weights, is_weight, routed, with_weights


def apply_repairs() -> None:
    """Apply the repairs. A second call changes nothing."""
    helpers = {
        "check_X_y": _check_lengths,
        "data_vstack": stack_rows,
        "retrieve_rows": _retrieve_rows,
        **dense_measures(),
    }
    # Modules that modAL loads later import the helpers from these.
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] == "modAL" and module is not None:
            for name in helpers.keys() & vars(module).keys():
                setattr(module, name, helpers[name])

    acquisition.multi_argmax = _flat_argmax
    BaseLearner._fit_on_new = _fit_on_new
    for name in ("predict", "predict_proba", "score"):
        setattr(BaseLearner, name, _on_inputs(getattr(BaseLearner, name)))
    Committee.vote = CommitteeRegressor.vote = _committees.vote
    Committee.vote_proba = _committees.vote_proba
    Committee.predict = _committees.predict
    Committee._set_classes = _committees.set_classes
    BayesianOptimizer.__init__ = _optimizer.init
    BayesianOptimizer._set_max = _optimizer.set_max
    for learner in (ActiveLearner, BayesianOptimizer):
        learner.fit = _FIT
        learner._add_training_data = _add_training_data
        learner._fit_to_known = _fit_to_known
        # __init__ does not store it, and get_params, hence repr, reads it.
        learner.bootstrap_init = False
    for owner in (ActiveLearner, BayesianOptimizer, BaseCommittee):
        owner.fit = _all_or_nothing(owner.fit)
        owner.teach = _all_or_nothing(owner.teach)
    BaseCommittee.rebag = _all_or_nothing(BaseCommittee.rebag)

    if "return_metrics" in inspect.signature(BaseLearner.query).parameters:
        BaseLearner.query = _QUERY
        BaseCommittee.query = _COMMITTEE_QUERY
        repair_dropout()
    else:
        BaseLearner.query = with_exclude(BaseLearner.query)
        BaseCommittee.query = with_exclude(BaseCommittee.query)


def _check_lengths(X: Any, y: Any, **_: Any) -> tuple[Any, Any]:
    """Replace ``check_X_y``: only the estimator knows what values it takes."""
    n_rows, n_labels = count_rows(X), count_rows(y, "y")
    if n_rows != n_labels or n_rows == 0:
        raise ValueError(
            f"X has {n_rows} rows and y has {n_labels}; there must be at least one "
            "row, and a label for each. A single row keeps its first axis, as in "
            "X[[i]]."
        )
    return X, y


def _retrieve_rows(X: Any, I: Any) -> Any:  # noqa: E741 (modAL's name)
    return take_rows(X, I)


def _flat_argmax(values: np.ndarray, n_instances: int = 1) -> Any:
    """Before the first fit the utilities are a column, which would nest the picks."""
    return multi_argmax(np.ravel(values), n_instances)


def _add_training_data(self: Any, X: Any, y: Any) -> None:
    _check_lengths(X, y)
    add_rows(self, count_rows(X))
    if self.X_training is not None:
        X = stack_rows([self.X_training, X])
        y = stack_labels(self.y_training, y, dense=is_dense(self))
    self.X_training, self.y_training = X, y


def _fit(self: Any, X: Any, y: Any, bootstrap: bool = False, **fit_kwargs: Any) -> Any:
    """Replace the training set and its weights, and fit the estimator to it."""
    self.X_training, self.y_training = _check_lengths(X, y)
    forget_weights(self)
    self._fit_to_known(bootstrap=bootstrap, **fit_kwargs)
    if isinstance(self, BayesianOptimizer):
        _optimizer.reset_max(self)
    return self


def _fit_to_known(self: Any, bootstrap: bool = False, **fit_kwargs: Any) -> Any:
    # The constructor of 0.4.2.1 passes its own argument on.
    fit_kwargs.pop("force_all_finite", None)
    if self.y_training is None:  # a Dataset may carry its own labels
        self.y_training = own_labels(self.X_training)
    X, y = self.X_training, self.y_training
    fit_kwargs = with_weights(self, fit_kwargs)
    try:
        return _fit_estimator(self, X, y, bootstrap, fit_kwargs)
    except ValueError as error:
        if re.search(r"\b[Rr]ow \d", str(error)):
            error.add_note(
                f"Rows are counted over the learner's whole training set of "
                f"{count_rows(X)}, in which the newest come last."
            )
        raise


def _fit_on_new(
    self: Any, X: Any, y: Any, bootstrap: bool = False, **fit_kwargs: Any
) -> Any:
    if "_n_newest" in vars(self):  # the rows have joined the training set too
        with_weights(self, fit_kwargs)
    return _fit_estimator(self, X, y, bootstrap, fit_kwargs)


def _fit_estimator(
    self: Any, X: Any, y: Any, bootstrap: bool, fit_kwargs: dict[str, Any]
) -> Any:
    check_model_takes(self.estimator, X)
    X = X if y is None else inputs_of(X)
    fit_kwargs = with_piped_pool(self.estimator, routed(self.estimator, fit_kwargs))
    if not bootstrap:
        # A step with copy=False would rescale the training set at every `teach`.
        X = copy_rows(X) if has_transformers(self.estimator) else X
        self.estimator.fit(X, y, **fit_kwargs)
        return self
    n_rows = count_rows(X)
    # modAL users seed the bootstrap through numpy's global generator.
    rows = np.random.choice(n_rows, n_rows)  # noqa: NPY002
    for key, value in fit_kwargs.items():
        if is_weight(key) and np.ndim(value):
            fit_kwargs[key] = take_rows(value, rows)
    with renumbering(rows):
        self.estimator.fit(take_rows(X, rows), take_rows(y, rows), **fit_kwargs)
    return self


def _on_inputs(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a method show the estimator its rows as ``fit`` does, without labels."""
    if hasattr(method, "__wrapped__"):
        return method

    @functools.wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        return method(self, inputs_of(X), *args, **kwargs)

    return wrapper


def _all_or_nothing(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a method of a learner or committee leave it as it was if it fails."""
    if getattr(method, "_all_or_nothing", False):
        return method

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        learners = list(self) if isinstance(self, BaseCommittee) else [self]
        parts = [part for one in learners for part in nested_estimators(one.estimator)]
        objects = [x for x in (self, *learners, *parts) if hasattr(x, "__dict__")]
        with ExitStack() as stack:
            for item in objects:
                stack.enter_context(restored_on_failure(item, _copies(item, objects)))
            return method(self, *args, **kwargs)

    vars(wrapper)["_all_or_nothing"] = True
    return wrapper


def _copies(item: Any, objects: list[Any]) -> dict[str, Any] | None:
    """Copy the fitted state of an estimator whose warm start changes it in place."""
    state = vars(item)
    if not state.get("warm_start"):
        return None
    fitted = {id(value) for key, value in state.items() if key.endswith("_")}
    settings = [v for k, v in state.items() if k[0] != "_" and id(v) not in fitted]
    try:
        return copy.deepcopy(state, {id(kept): kept for kept in objects + settings})
    except (TypeError, RuntimeError, copy.Error):
        return None  # an estimator that can't be copied is not rolled back


_FIT = _all_or_nothing(_fit)


def _query(
    self: Any, X_pool: Any, *args: Any, return_metrics: bool = False, **kwargs: Any
) -> tuple[Any, ...]:
    """Run the strategy once, and return the positions and their rows.

    With ``return_metrics``, also return the scores that the strategy gave, or None.
    """
    repair_dropout()  # it may have been imported after this package
    result = self.query_strategy(self, X_pool, *args, **kwargs)
    paired = isinstance(result, tuple) and len(result) == 2
    positions, metrics = result if paired else (result, None)
    if isinstance(positions, tuple):  # from numpy.nonzero
        (positions,) = positions
    rows = take_rows(X_pool, positions)
    if not return_metrics:
        return positions, rows
    if metrics is None:
        warnings.warn(
            "The selected query strategy doesn't support return_metrics", stacklevel=2
        )
    return positions, rows, metrics


def _committee_query(
    self: Any, X_pool: Any, return_metrics: bool = False, *args: Any, **kwargs: Any
) -> tuple[Any, ...]:
    """Query as a learner does. modAL's committees take ``return_metrics`` second."""
    return _query(self, X_pool, *args, return_metrics=return_metrics, **kwargs)


_QUERY, _COMMITTEE_QUERY = with_exclude(_query), with_exclude(_committee_query)
