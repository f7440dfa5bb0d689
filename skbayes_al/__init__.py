"""Bayesian active learning for scikit-learn, skorch and modAL."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from . import _utils

if TYPE_CHECKING:
    from ._draws import predict_proba_samples, predict_samples
    from .gaussian_process import GPClassifier, GPRegressor
    from .linear_model import BBVILogisticRegression
    from .neural_network import BNNClassifier, BNNRegressor
    from .weak_supervision import WeakLabelClassifier

__version__ = "0.2.0"
__all__ = [
    "BBVILogisticRegression",
    "BNNClassifier",
    "BNNRegressor",
    "GPClassifier",
    "GPRegressor",
    "WeakLabelClassifier",
    "predict_proba_samples",
    "predict_samples",
]

# Each part loads on first use, so that `--help` waits for none of them.
_PARTS = {
    "BBVILogisticRegression": "linear_model",
    "BNNClassifier": "neural_network",
    "BNNRegressor": "neural_network",
    "GPClassifier": "gaussian_process",
    "GPRegressor": "gaussian_process",
    "WeakLabelClassifier": "weak_supervision",
    "predict_proba_samples": "_draws",
    "predict_samples": "_draws",
}


def _part(name: str) -> Any:
    return _import_module(f".{name}", __name__)


_utils.forward_removed_modules()
# Not on modAL itself: another thread's `from modAL.models import ...` wouldn't wait.
_utils.when_imported("modAL.models", lambda: _part("_modal").repair())


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return getattr(_part(_PARTS[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
