"""Type checks for modAL's classes. `_modal` imports this, so it can't import modAL."""

import sys
from typing import Any

from .._containers import is_instance


def is_learner(model: Any) -> bool:
    return is_instance(model, "modAL.models.base", "BaseLearner")


def overrides_predict_proba(model: Any) -> bool:
    """Return whether this is a learner whose class overrides ``predict_proba``."""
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
