"""Fitting a net and its posterior: all that does not depend on the kind of target."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import Tags
from skorch.history import History
from skorch.utils import data_from_dataset
from torch import Tensor, nn

from .._random import as_seed, child_seed
from .._validation import check_choice, check_features, check_integer, check_number
from ..nn._augment import AUGMENTATIONS
from ..nn._copying import deep_copy
from ..nn._running import main_output
from ..nn._survey import Survey
from ..posteriors._base import make_posterior, posterior_class
from ..posteriors._likelihood import Likelihood
from ._batches import Batches
from ._device import resolve_device, seeded
from ._inputs import scan
from ._modules import build_module
from ._skorch import SklearnNet
from ._training import Training

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
# Settings that a fit which continues cannot change.
_STRUCTURE = ("classes", "input_format", "module", "noise", "posterior")
# What the seed of a fit is split into.
_WEIGHTS, _TRAINING, _DRAWS = range(3)


def can_continue(net: "BayesianNet") -> bool:
    """Tell whether the net's posterior allows ``partial_fit``."""
    try:
        return posterior_class(net.posterior)._can_continue
    except ValueError:  # fit will name the unknown posterior
        return True


class BayesianNet(SklearnNet):
    """Base of the estimators. A subclass supplies the targets and the likelihood."""

    _is_regression: ClassVar[bool] = False
    _is_fitting = False

    def _check_y(self, y: Any, n_rows: int) -> np.ndarray:
        """Validate targets, leaving them in the user's terms."""
        raise NotImplementedError

    def _settle_targets(self, y: np.ndarray, **kwargs: Any) -> int:
        """Learn from the first fit's targets; return the outputs that they need."""
        raise NotImplementedError

    def _make_likelihood(self, module: nn.Module, survey: Survey) -> Likelihood:
        """Return the criterion that reads this module's outputs."""
        raise NotImplementedError

    def _targets(self, y: np.ndarray, training: bool) -> Tensor:
        """Encode targets for the likelihood, which may adapt to training ones."""
        raise NotImplementedError

    def _adopt(self, training: Training) -> None:
        """Judge a module that will not be trained, and fit the likelihood to it."""

    def _watch(self, training: Training) -> Callable[[Tensor], None]:
        """Before training, return a check of ``training.first_outputs()`` after it."""
        return lambda output: None

    def _fit(self, X: Any, y: Any, *, partial: bool, **target_kwargs: Any) -> Self:
        continuing = self.initialized_ and (partial or bool(self.warm_start))
        with self._all_or_nothing(continuing):
            self._check_settings(continuing)
            if not continuing:
                self.initialize()
            array = check_features(self, X, reset=not continuing, allow_nd=True)
            y = self._check_y(y, array.shape[0])
            device = resolve_device(self.device)
            if continuing:
                self._move(device)
            else:
                self._start(array, self._settle_targets(y, **target_kwargs), device)
            self._augment = self.augment
            if isinstance(self.augment, nn.Module):  # it may hold tensors
                self._augment = deep_copy(self.augment, device)
            self._update_optimizer()
            self._initialize_callbacks()
            self.initialized_ = True  # callbacks may predict during training

            # A frame keeps its column names, which scoring callbacks will check.
            X = X if hasattr(X, "columns") else array
            n_earlier = self.n_samples_fit_ if continuing and partial else 0
            seed = child_seed(self._seed, _TRAINING, len(self.history))
            with seeded(seed, device), torch.enable_grad():
                training = Training(self, X, y, n_earlier, continuing)
                self.n_samples_fit_: int = training.n_rows
                self._is_fitting = True
                self.posterior_._fit(training)
                del self._is_fitting
            self.module_.zero_grad()
            self.module_.eval()
        return self

    def _check_settings(self, continuing: bool) -> None:
        self._check_param_names()
        posterior = posterior_class(self.posterior)
        check_integer(self.n_samples, "n_samples")
        check_choice(self.input_format, "input_format", ("auto", "image", "raw"))
        if self.augment is not None and not callable(self.augment):
            check_choice(self.augment, "augment, if not a function,", AUGMENTATIONS)
        if self.max_epochs == 0 and not posterior._can_adopt:
            raise ValueError(
                f"{posterior.__name__} must train: max_epochs cannot be 0."
            )
        if self.warm_start and not posterior._can_continue:
            raise ValueError(f"{posterior.__name__} does not support warm_start=True.")
        self.check_training_readiness()
        if continuing and (
            changed := self._changed_since(self._structure, *_STRUCTURE)
        ):
            raise ValueError(
                f"{', '.join(changed)} changed since the last fit, so training cannot "
                "continue. Change it back, or call fit with warm_start=False."
            )

    def _start(self, X: Any, n_outputs: int, device: str) -> None:
        self.device_, self.history_, self._n_outputs = device, History(), n_outputs
        self._structure = self._settings(*_STRUCTURE)
        self._seed = as_seed(self.random_state)
        self._draw_seed = child_seed(self._seed, _DRAWS)
        self.posterior_ = make_posterior(
            self.posterior, self.get_params_for("posterior")
        )
        with seeded(child_seed(self._seed, _WEIGHTS), device):
            self._build(X)

    def _build(self, X: Any) -> None:
        settings = self.get_params_for("module")
        if self.module is None:
            settings = (
                self.posterior_._built_in_settings(self._is_regression) | settings
            )
        module, self._inputs, survey = build_module(
            self.module,
            settings,
            X,
            self.input_format,
            self._n_outputs,
            self.device_,
        )
        self.pixel_scale_ = self._inputs.pixel_scale
        self._values_per_row = survey.values_per_row
        self._takes_one_row = survey.takes_one_row
        self.criterion_ = self._make_likelihood(module, survey).to(self.device_)
        module = self.posterior_._prepare(module, survey, self.criterion_)
        self.module_ = module.to(self.device_)
        self._optimizer_settings: dict[str, Any] = {}

    def _update_optimizer(self) -> None:
        """Build the optimiser, unless one with these settings is under way."""
        if not self._changed_since(self._optimizer_settings, "optimizer", "lr"):
            return
        self._optimizer_settings = self._settings("optimizer", "lr")
        parameters = self.get_all_learnable_params()
        args, kwargs = self.get_params_for_optimizer("optimizer", parameters)
        check_number(kwargs["lr"], "lr", allow_zero=True)
        fusable = self.optimizer in (torch.optim.Adam, torch.optim.AdamW)
        if fusable and self.device_ != "mps" and "foreach" not in kwargs:
            kwargs.setdefault("fused", True)
        self.optimizer_ = self.optimizer(*args, **kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load what ``save_params`` wrote, if a fit keeps nothing beside that."""
        self.check_is_fitted()
        keeps_more = self._is_regression or not self.posterior_._can_continue
        if keeps_more and not self._is_fitting:
            lacking = "the noise and units" if self._is_regression else "the draws"
            raise ValueError(
                f"load_params would change the weights but not {lacking} that go with "
                "them. Pickle the whole model, or use Checkpoint(load_best=True)."
            )
        super().load_params(*args, **kwargs)

    def _check_rows(self, X: Any) -> Any:
        """Return ``X`` in the module's layout. Its values are yet to be checked."""
        return self._inputs.orient(check_features(self, X, reset=False, allow_nd=True))

    def get_iterator(self, dataset: Any, training: bool = False) -> Batches:
        """Return the mini-batches of a skorch dataset."""
        X, y = data_from_dataset(dataset)
        X = self._check_rows(X)
        for start, rows in scan(X):
            self._inputs.check_values(rows, start)
        targets = self._targets(self._check_y(y, X.shape[0]), training)
        settings = {"batch_size": self.batch_size, "shuffle": training}
        settings["even"] = self.max_epochs == "auto"
        settings |= self.get_params_for(
            "iterator_train" if training else "iterator_valid"
        )
        # BatchNorm or a bare squeeze() fails on one row, so it joins the batch before.
        normed = any(isinstance(m, _BATCH_NORMS) for m in self.module_.modules())
        min_rows = 2 if normed or not self._takes_one_row else 1
        return Batches(X, targets, self._inputs, self.device_, min_rows, **settings)

    def infer(self, x: Any) -> Tensor:
        """Run the module, in its present mode, on a batch of the user's rows."""
        return main_output(self.module_(self._prepare(x)))

    def _prepare(self, x: Any, training: bool = False) -> Tensor:
        if not isinstance(x, Tensor):
            x = self._inputs.tensor(self._check_rows(x), self.device_)
        if x.dtype == torch.float64:  # which MPS cannot hold, even in passing
            x = x.to(self._inputs.dtype)
        x = self._inputs.prepare(x.to(self.device_))
        if not training or self.augment is None:
            return x
        if isinstance(self.augment, str) and self.pixel_scale_ is None:
            raise ValueError(
                f"augment={self.augment!r} needs images, but rows of shape "
                f"{self._inputs.shape} reach the module raw. Use input_format='image'."
            )
        augment = self._augment
        changed = (augment if callable(augment) else AUGMENTATIONS[augment])(x)
        if not isinstance(changed, Tensor) or changed.shape[:1] != x.shape[:1]:
            raise ValueError(
                f"augment must return a tensor with as many rows as it got, {len(x)}; "
                f"got {getattr(changed, 'shape', type(changed).__name__)}."
            )
        return changed.contiguous(memory_format=self._inputs.layout(x))

    def train_step(self, batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        """Take one step of the optimiser, then let the likelihood follow."""
        step = super().train_step(batch)
        self.criterion_.observe(step["y_pred"], batch[1])
        return step

    def train_step_single(self, batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        """Compute one batch's loss and its gradients."""
        self._set_training(True)
        x, y = batch
        output = main_output(self.module_(self._prepare(x, training=True)))
        loss = self.get_loss(output, y, X=x, training=True)
        loss.backward()
        return {"loss": loss, "y_pred": output}

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        """Return the mean negative log-likelihood, plus KL / N in training."""
        loss = self.criterion_(y_pred, y_true)
        if training:
            loss = loss + self.posterior_._penalty(self.module_, self.n_samples_fit_)
        return loss

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.three_d_array = True
        return tags
