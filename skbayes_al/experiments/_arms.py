"""The arms of a comparison: query strategies, each under a name."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .. import strategies as _strategies
from .._models import call_estimator
from .._validation import check_choice

Strategy: TypeAlias = Callable[..., Any]
Strategies: TypeAlias = Iterable[str | Strategy] | Mapping[str, str | Strategy]


class _PointModel:
    """A fitted network seen as a frequentist one: a single pass, with no noise.

    It spares the frequentist arms a model of their own, with equal weights.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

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


def named_strategies() -> dict[str, Strategy]:
    """Map each strategy's short name to its function."""
    ours = [getattr(_strategies, name) for name in _strategies.__all__]
    functions = [f for f in ours if f.__name__.endswith("_sampling")]
    functions += [frequentist_entropy, frequentist_variation_ratios]
    return {_name(function): function for function in functions}


def resolve_arms(strategies: Strategies) -> dict[str, Strategy]:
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
            f"strategies needs one or more, each with a name of its own; got {names}. "
            "Pass a dict from name to strategy."
        )
    known = named_strategies()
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
