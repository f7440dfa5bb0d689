"""Finding the classes and functions that stored pickles name by an old path."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ROOT = "skbayes_al."
# From the old path to today's: "module" for all that it held, or "module:name". If the
# old module still exists, end it with `__getattr__ = forwarding(__name__)`.
MOVED = {
    "_models:predict_proba_samples": "_draws:predict_proba_samples",
    "_utils._datasets:DatasetRows": "_containers:DatasetRows",
    "_utils._draws": "_draws",
    "gaussian_process._posterior:Posterior": "gaussian_process._process:Process",
    "linear_model._posterior:Posterior": "linear_model._weights:GaussianWeights",
    "neural_network._calibration:Evidence": "neural_network._temperature:HeldOutScores",
    "labeling._steps": "labeling._source._steps",
}


def forwarding(module: str) -> Callable[[str], Any]:
    """Return a ``__getattr__`` for a module, which finds what has moved out of it."""
    old = module.removeprefix(_ROOT)

    def find(name: str) -> Any:
        path = MOVED.get(f"{old}:{name}", MOVED.get(old))
        if path is None or name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        new, _, renamed = path.partition(":")
        return getattr(import_module(_ROOT + new), renamed or name)

    return find


class _RemovedModules(MetaPathFinder, Loader):
    """Stands in for the table's old modules, and their packages, once they are gone."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        old = (f"{_ROOT}{key.partition(':')[0]}." for key in MOVED)
        if any(module.startswith(f"{name}.") for module in old):
            return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forwarding(module.__name__)


def forward_removed_modules() -> None:
    """Let ``pickle`` import them. This finder goes last, so real modules win."""
    sys.meta_path.append(_RemovedModules())
