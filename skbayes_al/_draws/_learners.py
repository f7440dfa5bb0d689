"""Telling modAL's objects without importing it, since its repairs import this part."""

import sys
from typing import Any

from .._containers import is_instance


def is_learner(model: Any) -> bool:
    return is_instance(model, "modAL.models.base", "BaseLearner")


def overrides_predict_proba(model: Any) -> bool:
    """Tell whether this is a learner whose class has a ``predict_proba`` of its own."""
    return is_learner(model) and (
        type(model).predict_proba
        is not sys.modules["modAL.models.base"].BaseLearner.predict_proba
    )


def is_committee(model: Any) -> bool:
    return is_instance(model, "modAL.models.base", "BaseCommittee")


def is_class_committee(model: Any) -> bool:
    return is_instance(model, "modAL.models", "Committee")


def is_number_committee(model: Any) -> bool:
    return is_instance(model, "modAL.models", "CommitteeRegressor")
