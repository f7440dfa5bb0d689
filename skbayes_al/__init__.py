"""Bayesian active learning for scikit-learn, skorch and modAL."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from . import _draws, _modal, _utils
from ._draws import predict_proba_samples, predict_samples

if TYPE_CHECKING:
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

_modal.repair()
_utils.forward_removed_modules()
# Whoever has such a net has imported torch already.
_draws.register_adapter(
    "skorch",
    "NeuralNet",
    lambda net: _import_module(".neural_network", __name__).StockNet(net),
)

# Loaded on first use, so that importing the package does not import torch.
_ESTIMATORS = {
    "BBVILogisticRegression": "linear_model",
    "BNNClassifier": "neural_network",
    "BNNRegressor": "neural_network",
    "GPClassifier": "gaussian_process",
    "GPRegressor": "gaussian_process",
    "WeakLabelClassifier": "weak_supervision",
}


def __getattr__(name: str) -> Any:
    if name in _ESTIMATORS:
        return getattr(_import_module(f".{_ESTIMATORS[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
