"""The arms of a comparison: query strategies, each under a name."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .. import strategies as _strategies
from .._draws import call_estimator, is_multilabel
from .._utils import check_choice

Strategy: TypeAlias = Callable[..., Any]
Strategies: TypeAlias = Iterable[str | Strategy] | Mapping[str, str | Strategy]

# All our other strategies need class probabilities.
_FOR_REGRESSION = {"thompson", "ucb", "variance"}
_FOR_ANY_MODEL = {"auto", "coverage", "random"}


class _PointModel:
    """A fitted network that predicts by one deterministic pass, with dropout off.

    The frequentist arms use it, so they need no model of their own.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.multilabel_ = is_multilabel(model)

    def predict_proba(self, X: Any) -> np.ndarray:
        return call_estimator(self.model, "predict_proba_point", X)


def frequentist_entropy(
    learner: Any, X_pool: Any, n_instances: int, random_state: int
) -> np.ndarray:
    model = _PointModel(learner)
    return _strategies.entropy_sampling(
        model, X_pool, n_instances, random_state=random_state
    )


def frequentist_variation_ratios(
    learner: Any, X_pool: Any, n_instances: int, random_state: int
) -> np.ndarray:
    model = _PointModel(learner)
    return _strategies.variation_ratios_sampling(
        model, X_pool, n_instances, random_state=random_state
    )


def named_strategies(regression: bool) -> dict[str, Strategy]:
    """Map the short name of each strategy for this kind of target to its function."""
    ours = [getattr(_strategies, name) for name in _strategies.__all__]
    functions = [f for f in ours if f.__name__.endswith("_sampling")]
    functions += [frequentist_entropy, frequentist_variation_ratios]
    return {
        name: function
        for function in functions
        if (name := _name(function)) in _FOR_ANY_MODEL
        or (name in _FOR_REGRESSION) == regression
    }


def resolve_arms(strategies: Strategies, regression: bool) -> dict[str, Strategy]:
    """Turn names, functions or a dict of either into a dict of functions."""
    if isinstance(strategies, str) or callable(strategies):
        strategies = [strategies]
    if isinstance(strategies, Mapping):
        pairs = list(strategies.items())
    else:
        pairs = [(_name(strategy), strategy) for strategy in strategies]
    names = [name for name, _ in pairs]
    distinct = {name for name in names if isinstance(name, str) and name}
    if not names or len(distinct) < len(names):
        raise ValueError(
            "strategies needs one or more, each with a unique name; got "
            f"{names}. Pass a dict from name to strategy."
        )
    known, others = named_strategies(regression), named_strategies(not regression)
    for _, arm in pairs:
        name = _name(arm)
        given = getattr(arm, "func", arm)
        if name in others.keys() - known.keys() and given in (name, others[name]):
            kind = "regression" if regression else "classification"
            raise ValueError(
                f"The strategy {name!r} does not work for {kind}. These do: "
                f"{', '.join(map(repr, known))}."
            )
    return {
        name: arm if callable(arm) else known[check_choice(arm, "A strategy", known)]
        for name, arm in pairs
    }


def _name(strategy: str | Strategy) -> str:
    if isinstance(strategy, str):
        return strategy
    if isinstance(strategy, partial):
        return _name(strategy.func)
    name = getattr(strategy, "__name__", type(strategy).__name__)
    return name.removesuffix("_sampling")
