"""A skorch net that keeps scikit-learn's rules for parameters and fitted state."""

import inspect
import warnings
from typing import Any, ClassVar, Self

import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, PrintLog
from skorch.exceptions import DeviceWarning

from .._utils import stamp, unstamp
from ..nn import deep_copy, one_thread_on, resolve_device


class StopTraining(Exception):
    """`EarlyStopping` asks to stop. Unlike Ctrl-C, this does not propagate."""


class SklearnNet(NeuralNet):
    """Parameters are only recorded, and take effect at ``fit``."""

    prefixes_: ClassVar = [
        "callbacks",
        "criterion",
        "iterator_train",
        "iterator_valid",
        "module",
        "optimizer",
        "posterior",
    ]
    # skorch fills these in __init__ or by watching attributes being set.
    _modules: ClassVar = ["module"]
    _criteria: ClassVar = ["criterion"]
    _optimizers: ClassVar = ["optimizer"]
    history_: Any = None
    initialized_ = False
    torch_load_kwargs = None
    # Scoring callbacks must call predict, which knows the user's own labels.
    use_caching = False

    __setattr__ = object.__setattr__
    __delattr__ = object.__delattr__
    __repr__ = BaseEstimator.__repr__
    get_params = BaseEstimator.get_params

    device: Any
    device_: str
    optimizer_: torch.optim.Optimizer

    def _get_param_names(self) -> list[str]:
        # Those that a subclass fixes, and does not take, would make `clone` fail.
        taken, fixed = _arguments(type(self))
        return sorted(
            key
            for key in vars(self)
            if _is_parameter(key) and (key in taken or key not in fixed)
        )

    def set_params(self, **params: Any) -> Self:
        """Record parameters, including prefixed ones, for the next ``fit``."""
        for key in params.keys() - set(self._get_param_names()):
            self._check_param_name(key)
        self.__dict__.update(params)
        return self

    def _settings(self, *prefixes: str) -> dict[str, Any]:
        params = (vars(self) | self.get_params()).items()  # a subclass may hide some
        return {key: value for key, value in params if key.split("__")[0] in prefixes}

    def _changed_since(self, earlier: dict[str, Any], *prefixes: str) -> list[str]:
        now = self._settings(*prefixes)
        keys = sorted(now.keys() | earlier.keys())
        return [key for key in keys if not _same(now.get(key), earlier.get(key))]

    def _check_param_names(self) -> None:
        for key in self._get_param_names():
            self._check_param_name(key)
        disabled = self.callbacks == "disable"
        names = [] if disabled else [n for n, _ in self._uniquely_named_callbacks()]
        known = {
            "callbacks": names,
            "iterator_train": ["batch_size", "drop_last", "shuffle"],
            "iterator_valid": ["batch_size"],
        }
        for prefix, allowed in known.items():
            for key in self.get_params_for(prefix):
                if key.split("__")[0] not in allowed:
                    raise ValueError(
                        f"Invalid parameter {prefix}__{key}: after {prefix}__ must "
                        f"come one of {allowed}."
                    )

    def _check_param_name(self, key: str) -> None:
        names = _arguments(type(self))[0]
        prefix, _, rest = key.partition("__")
        if key not in names and not (rest and prefix in self.prefixes_):
            raise ValueError(
                f"Invalid parameter {key!r} for {type(self).__name__}. Valid ones are "
                f"{', '.join(names)}, and those that start with "
                f"{', '.join(prefix + '__' for prefix in self.prefixes_)}."
            )

    def initialize(self) -> Self:
        """Forget any fit. The module is built by the next one, from its data."""
        for key in [key for key in vars(self) if key.endswith("_")]:
            delattr(self, key)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self.initialized_

    def check_is_fitted(self, *args: Any, **kwargs: Any) -> None:
        check_is_fitted(self)

    def get_default_callbacks(self) -> list:
        # PrintLog lays out a table every epoch, even when it prints nothing.
        callbacks = super().get_default_callbacks()
        if self.verbose or any(
            key.startswith("callbacks__print_log") for key in vars(self)
        ):
            return callbacks
        return [item for item in callbacks if not isinstance(item[1], PrintLog)]

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        try:
            super().notify(method_name, **cb_kwargs)
        except KeyboardInterrupt:
            for _, callback in self.callbacks_:
                if isinstance(callback, EarlyStopping) and (
                    getattr(callback, "misses_", None) == callback.patience
                ):
                    raise StopTraining from None
            raise

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load what ``save_params`` wrote into a fitted net, as in skorch."""
        requested, self.device = self.device, self.device_
        try:
            super().load_params(*args, **kwargs)
        finally:
            self.device = requested

    def trim_for_prediction(self) -> None:
        """Drop what only training needs, permanently, as in skorch."""
        self.check_is_fitted()
        # skorch would drop the likelihood, which reads the module's outputs here, and
        # empty the caller's own list.
        likelihood = self.criterion_
        self.callbacks: Any = None
        super().trim_for_prediction()
        self.criterion_: Any = likelihood
        self.__dict__.pop("iterator_train", None)  # no parameter of ours

    def _copy_trained_parts(self, device: str | None = None) -> dict[str, Any]:
        # In one go, as they share weights.
        names = ("module_", "criterion_", "optimizer_", "posterior_")
        with one_thread_on(self.device_), one_thread_on(device or "cpu"):
            return deep_copy({name: vars(self)[name] for name in names}, device)

    def _move(self, device: str) -> None:
        if device == self.device_:
            return
        earlier = self.optimizer_
        self.__dict__.update(self._copy_trained_parts(device), device_=device)
        if earlier is not None:  # loading knows which of its state stays on the CPU
            with one_thread_on(device):
                self.optimizer_.load_state_dict(earlier.state_dict())

    def __getstate__(self) -> dict[str, Any]:
        state = stamp(self.__dict__)
        state.pop("_training", None)  # a callback may pickle the net in mid-fit
        if state.get("device_", "cpu") != "cpu":
            with one_thread_on(self.device_):
                return deep_copy(state, "cpu") | {"device_": "cpu"}
        # An instance may be on a GPU, and a fit records it a second time.
        settings = [*state.values(), *state.get("_structure", {}).values()]
        if any(map(_is_off_cpu, settings)):
            return deep_copy(state, "cpu")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(unstamp(self, state))
        if not self.initialized_:
            return
        try:
            self._move(resolve_device(self.device))
        except (ValueError, TypeError) as error:  # no such device, or no float64 on it
            warnings.warn(
                f"{error} The model is on the CPU.", DeviceWarning, stacklevel=2
            )


def _arguments(kind: type) -> tuple[list[str], list[str]]:
    """Name the arguments that a class takes, also by ``**kwargs``; and the rest."""
    taken: list[str] = []
    fixed: list[str] = []
    names = taken
    for base in kind.__mro__:
        init = vars(base).get("__init__")
        if base is NeuralNet or not inspect.isfunction(init):
            continue
        _, *found = inspect.signature(init).parameters.values()
        named = (p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
        names += [p.name for p in named if p.name not in names]
        if not any(p.kind == p.VAR_KEYWORD for p in found):
            names = fixed
    return taken, fixed


def _is_off_cpu(setting: Any) -> bool:
    if isinstance(setting, torch.nn.Module):
        return any(map(_is_off_cpu, (*setting.parameters(), *setting.buffers())))
    return isinstance(setting, torch.Tensor) and not setting.is_cpu


def _same(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(first == second)
    except (RuntimeError, ValueError):  # arrays, or containers of them
        return repr(first) == repr(second)


def _is_parameter(key: str) -> bool:
    return not key.startswith("_") and not key.endswith("_")
