"""A skorch net with the methods that the strategies ask of an estimator."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import RegressorTags, Tags, get_tags
from skorch import NeuralNet
from torch.nn.parameter import is_lazy

from ..._containers import (
    count_rows,
    first_non_finite_row,
    row_bytes,
    take_rows,
)
from ..._draws import DrawCache, ModelAdapter, Sampler, rows_that_fit
from ..._utils import child_seed
from ...nn import is_device_fault
from ...posteriors import last_layer_features
from .._prediction import MAX_DRAWS, NonFiniteOutputError
from ._probabilities import (
    as_probabilities,
    choose_nonlinearity,
    count_tags,
    has_regression_loss,
)
from ._runner import Runner
from ._sampling import check_draws_possible, make_sampler

_MAX_OUTPUTS = 2**22  # held at once, over all draws


class _Columns(NamedTuple):
    n: int
    are_tags: bool


# The output columns last seen for each module, as an adapter lasts for only one call.
_COLUMNS: WeakKeyDictionary[Any, _Columns] = WeakKeyDictionary()


class StockNet(ModelAdapter):
    """Wraps a skorch net for the length of a query, and never changes it."""

    n_samples = 100  # as this package's nets

    def __init__(self, net: NeuralNet) -> None:
        self.__class__ = _named(type(net).__name__)
        self.net = net
        self._key = getattr(net, "module_", net)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "net":
            raise AttributeError(name)
        return getattr(self.net, name)

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.net)
        if tags.estimator_type is None and has_regression_loss(self.net):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.net.initialized_)

    def measure(self) -> None:
        if self.example and self.net.initialized_ and not is_regressor(self.net):
            with suppress(Exception):  # a real pass will report the error
                self._probe(self.example(), "predict_proba")

    def _columns(self) -> _Columns | None:
        if self._key not in _COLUMNS:
            self.measure()
        return _COLUMNS.get(self._key)

    @property
    def multilabel_(self) -> bool:
        columns = self._columns()
        return columns is not None and columns.are_tags

    @property
    def classes_(self) -> np.ndarray:
        """The class of each output, where skorch lists only those that it has seen."""
        known, columns = getattr(self.net, "classes_", None), self._columns()
        inferred = known is None or known is vars(self.net).get("classes_inferred_")
        if columns is None or not inferred or is_regressor(self):
            return self.net.classes_
        if known is None or columns.are_tags or len(known) != columns.n:
            return np.arange(columns.n)
        return known

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the net's own predictions as probabilities, with dropout off."""
        self._check_kind("predict_proba")
        runner, width = self._start(X, "predict_proba")
        chunks = _chunks(runner, X, width, lambda rows: runner.point(rows)[None])
        return np.concatenate([self._read(runner, found)[0] for _, found in chunks])

    predict_proba_point = predict_proba

    def embed(self, X: Any) -> np.ndarray:
        """Return the features that the last layer sees, or else the predictions."""
        if hasattr(self.net, "embed"):
            return self.net.embed(X)
        method = "predict" if is_regressor(self) else "predict_proba"
        runner, width = self._start(X, method)

        def features(rows: Any) -> np.ndarray:
            try:
                return runner.outputs(
                    runner.module_rows(rows),
                    lambda x: last_layer_features(runner.step, x).float()[None],
                ).numpy()
            except Exception as error:  # no last layer can be seen
                if is_device_fault(error):
                    raise
            return runner.point(rows).reshape(1, count_rows(rows), -1)

        return np.concatenate([x[0] for _, x in _chunks(runner, X, width, features)])

    def sampler(self, method: str) -> Sampler:
        self._check_kind(method)
        classifies = method == "predict_proba_samples"
        started, samplers = DrawCache(), DrawCache()

        def start(X: Any) -> tuple[Runner, int]:
            runner, width = self._start(X, "predict_proba" if classifies else "predict")
            with runner.isolated():
                check_draws_possible(runner, method)
            return runner, width

        def sample(X: Any, n_samples: int | None, seed: int | None) -> np.ndarray:
            runner, width = started.get(None, None, partial(start, X), size=1)
            n_samples, seed = n_samples or self.n_samples, child_seed(seed or 0)
            draws = None
            for first in range(0, n_samples, MAX_DRAWS):
                block = range(first, min(first + MAX_DRAWS, n_samples))
                make = partial(make_sampler, runner, seed, block)
                replay = partial(
                    runner.replay, sample=samplers.get(seed, block, make, 1)
                )
                for rows, found in _chunks(runner, X, width * len(block), replay):
                    found = self._read(runner, found) if classifies else found
                    if draws is None:
                        shape = (n_samples, count_rows(X), *found.shape[2:])
                        draws = np.empty(shape, found.dtype)
                    draws[block.start : block.stop, rows] = found
            assert draws is not None
            return draws

        return sample

    def _check_kind(self, method: str) -> None:
        wrong, wanted = is_regressor, "classifier"
        if method == "predict_samples":
            wrong, wanted = is_classifier, "regressor"
        if wrong(self.net):
            raise TypeError(
                f"This needs {method} from a {wanted}, and {type(self.net).__name__} "
                "is not one. auto_sampling takes both classifiers and regressors."
            )

    def _start(self, X: Any, method: str) -> tuple[Runner, int]:
        """Return a runner that takes these rows, and the size of a prediction."""
        runner, width = self._probe(X, method)
        if method == "predict_proba":
            with runner.isolated():
                choose_nonlinearity(runner)
        return runner, width

    def _probe(self, X: Any, method: str) -> tuple[Runner, int]:
        name = type(self.net).__name__
        if not self.net.initialized_:
            raise NotFittedError(
                f"This {name} is not fitted. Call fit, or initialize and load_params."
            )
        if not (n_rows := count_rows(X)):
            raise ValueError("X has 0 rows, and at least one is needed.")
        runner = Runner(self.net, method)
        if any(map(is_lazy, runner.step.parameters())):
            raise NotFittedError(f"This {name}'s lazy layers have no weights. Fit it.")
        with runner.isolated():
            probe = runner.find_conversion(take_rows(_by_row(X), np.arange(3) % n_rows))
        if method == "predict_proba":
            n_tags = count_tags(runner)
            _COLUMNS[self._key] = _Columns(n_tags or max(probe[0].size, 2), n_tags > 0)
        return runner, probe[0].size

    def _read(self, runner: Runner, found: np.ndarray) -> np.ndarray:
        proba = as_probabilities(found, runner.net, self.multilabel_)
        classes = np.asarray(getattr(self, "classes_", [])).tolist()
        if len(classes) != proba.shape[2] and classes != list(range(len(classes))):
            raise ValueError(
                f"This {type(self.net).__name__} has {proba.shape[2]} outputs for the "
                f"classes {classes}. List a class for every output with classes=[...]."
            )
        return proba


@cache
def _named(name: str) -> type[StockNet]:
    """Messages and legends name an estimator's class, which should be the net's."""
    return type(name, (StockNet,), {})


def _by_row(X: Any) -> Any:
    return X.tocsr() if sp.issparse(X) else X


def _chunks(
    runner: Runner, X: Any, outputs_per_row: int, compute: Callable[[Any], np.ndarray]
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each chunk's rows and their finite values, which have rows on axis 1."""
    X = _by_row(X)
    size = min(rows_that_fit(row_bytes(X)), max(1, _MAX_OUTPUTS // outputs_per_row))
    for start in range(0, count_rows(X), size):
        rows = slice(start, start + size)
        with runner.isolated():
            values = compute(runner.prepare(take_rows(X, rows)))
        if (bad := first_non_finite_row(values.swapaxes(0, 1))) is not None:
            if all(w.isfinite().all() for w in runner.step.parameters()):
                raise NonFiniteOutputError(start + bad)
            raise ValueError(
                f"This {type(runner.net).__name__}'s weights are not finite, so its "
                "fit diverged. Check the training set for missing values, and lower lr."
            )
        yield rows, values
