"""What learns from the labels: the commands' models, or a user's own learner."""

# ruff: noqa: F401
from ._base import Fit, Model, Predictions, Snapshot
from ._class_names import texts_of
from ._cross_fitting import CrossFit
from ._default import DefaultModel
from ._optimizing import OptimizingModel
from ._own_learner import OwnLearner
from ._ranking import RankingModel
from ._weak import (
    WeakOptimizingModel,
    WeakRankingModel,
    prediction_model,
    without_sources,
)
from ._weak_inputs import WeakInputs
from ._weak_labels import WeakLabels, describe_matches
