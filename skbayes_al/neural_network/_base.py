"""Fitting a net and its posterior: all that does not depend on the kind of target."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import is_regressor
from sklearn.utils import Tags
from skorch.history import History
from skorch.utils import data_from_dataset
from torch import Tensor, nn

from .._base import (
    check_features,
    check_sample_weight,
    restored_on_failure,
    without_blank_rows,
    without_coded_targets,
)
from .._containers import own_labels, renumbering
from .._utils import (
    PRECISIONS,
    as_seed,
    check_choice,
    check_integer,
    check_number,
    child_seed,
)
from ..nn import (
    AUGMENTATIONS,
    BATCH_NORMS,
    Inputs,
    Keywords,
    Survey,
    computing_in,
    deep_copy,
    one_thread_on,
    pretrained_weights,
    resolve_device,
    resolve_precision,
    row_shapes,
    run_module,
    seeded,
    start_training,
)
from ..posteriors import (
    HMC,
    SGMCMC,
    Batch,
    Ensemble,
    Likelihood,
    make_posterior,
    posterior_class,
)
from ._batches import Batches, weighted_rows, weights_of
from ._builtin_scaling import Targets, with_origin
from ._criterion import Criterion, prior_share
from ._diagnostics import check_underfitting
from ._fine_tuning import (
    BODY_LR,
    DEFAULT_LR,
    fine_tuning_batch,
    fine_tuning_rates,
    is_sgd,
    renew_head,
    tuned_body,
)
from ._inputs import KeywordSpec, augmented, readable, scan
from ._modules import build_module, trains_in_half
from ._reading import LazyRows, as_rows, check_entries, some_rows
from ._skorch import SklearnNet
from ._training import NetTraining

# Settings that warm_start and partial_fit cannot change.
_STRUCTURE = (
    *("calibration", "classes", "criterion", "input_format"),
    *("module", "noise", "posterior"),
)
# What the seed of a fit is split into.
_WEIGHTS, _TRAINING, _DRAWS = range(3)
#: Call overhead dominates a net whose largest tensor has at most these values a row.
MAX_LIGHT_VALUES = 2**10
_MAX_MERGED_ROWS = 1024


def can_continue(net: "BayesianNet") -> bool:
    """Return whether the net's posterior allows ``partial_fit``."""
    try:
        return posterior_class(net.posterior).can_continue
    except ValueError:  # fit will name the unknown posterior
        return True


def _is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _own_labels(X: Any) -> np.ndarray:
    with seeded(0, "cpu"):  # a Dataset may draw random numbers as it is read
        labels = own_labels(X)
    if labels is None:
        raise ValueError(
            "fit requires y to be passed, as X carries no labels. A Dataset may give "
            "(input, label) pairs, and a dict may have the entry 'label' or 'labels'."
        )
    return labels


class BayesianNet(SklearnNet):
    """Base of the estimators. A subclass supplies the targets and the likelihood."""

    #: Defaults for ``module__*`` when the module is a built-in one.
    _module_defaults: ClassVar[dict[str, Any]] = {}
    #: The fit that is under way.
    _training: NetTraining | None = None
    #: The `row_shapes` at which ``_values_per_row`` was measured.
    _row_shapes: list[torch.Size] | None = None
    _columns: list | None
    #: The weights of the batch that a step is working on.
    _batch_weight: Tensor | None = None
    #: Its targets, after any augmentation.
    _batch_y: Tensor | None = None
    #: The ``precision`` of the last fit.
    _precision = "float32"
    #: For the pickle of a subclass whose signature lacks it.
    criterion: Any = None
    #: The names of the pretrained weights, if the fit trains any of them.
    _pretrained: frozenset[str] = frozenset()

    @property
    def _fine_tunes(self) -> bool:
        return bool(self._pretrained)

    @property
    def _needs_low_rate(self) -> bool:
        return self._fine_tunes and not is_sgd(self.optimizer)

    @property
    def _earlier_defaults(self) -> dict[str, Any]:
        """Return the values that 0.1.0's run folders recorded for these defaults."""
        body = isinstance(self.module, nn.Module) and pretrained_weights(self.module)
        return {} if any(w.requires_grad for w in body or ()) else {"lr": DEFAULT_LR}

    @property
    def precision_(self) -> str:
        device = self.device_
        if self._precision == "auto" and self._values_per_row <= MAX_LIGHT_VALUES:
            return "float32"  # casting would only add calls
        if (precision := resolve_precision(self._precision, device)) == "float32":
            return precision
        # cuDNN would run these in float16, in which small gradients vanish.
        layers = self.module_.modules() if device != "cpu" else ()
        is_recurrent = any(isinstance(layer, nn.RNNBase) for layer in layers)
        return "float32" if is_recurrent else precision

    def _compute(self, function: Callable[..., Tensor], *args: Any) -> Tensor:
        """Run a pass in the fit's precision, and return at least float32."""
        if (precision := self.precision_) == "float32":
            return function(*args)
        with computing_in(precision, self.device_):
            output = function(*args)
        return output.to(torch.promote_types(output.dtype, torch.float32))

    def _check_y(self, y: Any, n_rows: int) -> np.ndarray:
        """Validate targets, leaving them in the user's terms."""
        raise NotImplementedError

    def _labeled_weight(self, y: np.ndarray, weight: Any) -> np.ndarray | None:
        """Give a weight of 0 to rows that hold no label."""
        return weight

    def _aligned(self, X: Any, y: np.ndarray) -> np.ndarray:
        """Match the targets with the rows, once the module is built."""
        return y

    def _count(self, batches: Batches, targets: Tensor, weight: Any) -> None:
        """Correct the training batches' N, if a row is not one observation."""

    def _training_pair(self, x: Any, y: Tensor) -> tuple[Inputs, Tensor]:
        """Prepare and augment a batch."""
        return self._prepare(x, True), y

    def _fit_targets(
        self, y: np.ndarray, weight: np.ndarray | None, classes: Any
    ) -> int:
        """Learn from the first fit's targets; return the outputs that they need."""
        raise NotImplementedError

    def _make_likelihood(
        self, module: nn.Module, survey: Survey, y: np.ndarray
    ) -> Likelihood:
        """Return the criterion that reads this module's outputs."""
        raise NotImplementedError

    def _targets(
        self, y: np.ndarray, weight: np.ndarray | None, training: bool
    ) -> Tensor:
        """Encode targets for the likelihood, which may adapt to training ones."""
        raise NotImplementedError

    def _diagnose(self, training: NetTraining) -> AbstractContextManager:
        """Return a context that checks the module, around a run of the loop."""
        raise NotImplementedError

    def _step_share(self) -> float:
        """Return the share of ``max_epochs="auto"``'s steps that a fit takes."""
        return 1.0

    def _choose_prior(
        self, module: nn.Module, X: Any, y: np.ndarray, weight: np.ndarray | None
    ) -> None:
        """Adapt a new likelihood's default prior to the data."""

    def _train_calibrated(
        self, training: NetTraining, X: Any, y: np.ndarray, weight: Any, partial: bool
    ) -> None:
        """Train the posterior. A subclass may calibrate the net around that."""
        self._train_posterior(training)

    def _unsaved_state(self) -> str | None:
        """Name any fitted state that ``save_params`` does not write."""
        return None if self.posterior_.can_continue else "the draws"

    def _fit(
        self, X: Any, y: Any, weight: Any = None, *, partial: bool, classes: Any = None
    ) -> Self:
        continuing = self.initialized_ and (partial or bool(self.warm_start))
        copies = None
        if continuing:
            copies = self._copy_trained_parts() | {"history_": copy.copy(self.history_)}
        with restored_on_failure(self, copies):
            self._check_settings(continuing)
            if not continuing:
                self.initialize()
            array = as_rows(X)
            if array is None:
                array = check_features(self, X, reset=not continuing, allow_nd=True)
            elif y is None:
                y = _own_labels(X)
            # A frame keeps its column names, which scoring callbacks will check.
            if not hasattr(X, "columns") or isinstance(array, LazyRows):
                X = array
            y = self._check_y(y, array.shape[0])
            weight = None if weight is None else check_sample_weight(weight, len(y), y)
            if numbers := is_regressor(self):
                units = (self.y_mean_, self.y_scale_) if continuing else None
                weight = without_coded_targets(y, weight, units)
            if self.module is None:
                weight = without_blank_rows(array, weight, None if numbers else y)
            weight = self._labeled_weight(y, weight)
            if not continuing:
                self._n_outputs = self._fit_targets(y, weight, classes)

            rows, weight = weighted_rows(array, y, weight, self._max_merged_rows())
            if weight is not None:
                self._check_posterior_takes("sample_weight", "repeat the rows")
            if rows is not None:
                some = some_rows(array, rows)
                X, array, y = some if X is array else some_rows(X, rows), some, y[rows]
            with renumbering(rows), one_thread_on(self.device):
                self._train(X, array, y, weight, continuing, partial)
        return self

    def _train(
        self,
        X: Any,
        array: Any,
        y: np.ndarray,
        weight: np.ndarray | None,
        continuing: bool,
        partial: bool,
    ) -> None:
        device = resolve_device(self.device)
        self._precision = self.precision
        if continuing:
            self._move(device)
        else:
            self._start(array, y, weight, device)
        y, self._augment = self._aligned(array, y), self.augment
        if isinstance(self.augment, nn.Module):  # it may hold tensors
            self._augment = deep_copy(self.augment, device)
        self._update_optimizer()
        self._initialize_callbacks()
        self.initialized_ = True  # callbacks may predict during training

        n_earlier = self.n_samples_fit_ if continuing and partial else 0
        seed = child_seed(self._seed, _TRAINING, len(self.history))
        with seeded(seed, device), torch.enable_grad():
            self._training = training = NetTraining(
                self,
                X,
                y,
                weight,
                n_earlier=n_earlier,
                continues=continuing,
                min_steps=self.posterior_._min_steps,
                step_share=self._step_share(),
                stops_when_fitted=self._fine_tunes,
                prepare=self._prepare,
                rebuild=lambda: self._rebuild(array, y, weight),
                diagnose=self._diagnose,
            )
            n_rows = training.n_rows
            self.n_samples_fit_: float = int(n_rows) if n_rows % 1 == 0 else n_rows
            self._train_calibrated(training, array, y, weight, partial)
        self.module_.zero_grad()
        self.module_.eval()

    def _max_merged_rows(self) -> int:
        """Merge duplicates into weights only if one batch holds all the rows."""
        kind = posterior_class(self.posterior)
        # Another package's posterior may not read weights.
        ours = kind.__module__.startswith("skbayes_al.")
        plain = not (self.train_split or self.get_params_for("iterator_train"))
        if not (ours and plain) or "sample_weight" in kind._refuses:
            return 0
        if self.criterion is not None:  # it may give no loss for each row
            return 0
        if self.batch_size == -1:
            return _MAX_MERGED_ROWS
        return min(check_integer(self.batch_size, "batch_size"), _MAX_MERGED_ROWS)

    def _check_posterior_takes(self, what: str, otherwise: str) -> None:
        if what in (kind := posterior_class(self.posterior))._refuses:
            usual = ("dropout", "ensemble", "laplace")
            able = [
                name for name in usual if what not in posterior_class(name)._refuses
            ]
            raise ValueError(
                f"posterior={kind.name!r} does not take {what}. Use "
                f"{' or '.join(map(repr, able))}, or {otherwise}."
            )

    def _train_posterior(
        self, training: NetTraining, then: Callable[[], None] = lambda: None
    ) -> None:
        """Train, and call ``then`` while a frozen backbone's outputs are cached."""
        with training.caching_backbone():
            self.posterior_.train(training)
            own_loop = training.n_epochs and not training.n_steps
            if own_loop and self.criterion is not None:
                raise ValueError(
                    f"{type(self.posterior_).__name__} does not take criterion, as it "
                    "never calls training.optimize(). Leave criterion out."
                )
            # The built-in nets learn whatever can be learnt, unless lr is raised.
            if self.module is not None or self._lr() > DEFAULT_LR:
                check_underfitting(
                    training, self.posterior_, self._lr(), self._needs_low_rate
                )
            then()
        del self._training

    def _check_settings(self, continuing: bool) -> None:
        self._check_param_names()
        posterior = posterior_class(self.posterior)
        check_integer(self.n_samples, "n_samples")
        check_choice(self.precision, "precision", PRECISIONS)
        check_choice(self.input_format, "input_format", ("auto", "image", "raw"))
        if self.augment is not None and not callable(self.augment):
            check_choice(self.augment, "augment, if not a function,", AUGMENTATIONS)
        if self.max_epochs == 0 and not posterior._can_adopt:
            raise ValueError(
                f"{posterior.__name__} must train: max_epochs cannot be 0."
            )
        if self.criterion is not None:
            self._check_posterior_takes("criterion", "leave criterion out")
        if self.warm_start and not posterior.can_continue:
            raise ValueError(f"{posterior.__name__} does not support warm_start=True.")
        self.check_training_readiness()
        if continuing and (
            changed := self._changed_since(self._structure, *_STRUCTURE)
        ):
            raise ValueError(
                f"{', '.join(changed)} changed since the last fit, so training cannot "
                "continue. Change it back, or call fit with warm_start=False."
            )
        tunes = continuing and self._fine_tunes and self.max_epochs != 0
        if tunes and trains_in_half(self.module_):
            raise ValueError(
                "The module was adopted in half precision, which would round small "
                "updates away. Adopt module.float(), or call fit with warm_start=False."
            )

    def _start(
        self, X: Any, y: np.ndarray, weight: np.ndarray | None, device: str
    ) -> None:
        self.device_, self.history_ = device, History()
        self._structure = self._settings(*_STRUCTURE)
        self._seed = as_seed(self.random_state)
        self._draw_seed = child_seed(self._seed, _DRAWS)
        self.posterior_ = make_posterior(
            self.posterior, self.get_params_for("posterior")
        )
        with seeded(child_seed(self._seed, _WEIGHTS), device):
            self._build(X, y, weight)

    def _build(self, X: Any, y: np.ndarray, weight: np.ndarray | None) -> None:
        settings = self.get_params_for("module")
        if self.module is None:
            defaults = self._module_defaults | self.posterior_._module_defaults
            settings = defaults | settings
        chain = isinstance(self.posterior_, HMC | SGMCMC)
        plain = getattr(self, "calibration", "auto") is None  # labels set no prior
        module, self._inputs, survey = build_module(
            self.module,
            settings,
            X,
            self.input_format,
            self._n_outputs,
            self.device_,
            trains=self.max_epochs != 0,
            needs_dropout=self.posterior_._needs_dropout,
            # MCMC's default prior would pull pretrained weights to zero.
            freezes_pretrained=chain and self.posterior_.length_scale == "auto",
            targets=Targets(y, weight, is_regressor(self), weigh_columns=not plain),
        )
        self._record_features(X)
        self.pixel_scale_ = self._inputs.pixel_scale
        self._row_shapes = row_shapes(survey.input)
        self._values_per_row = survey.values_per_row
        self._takes_one_row = survey.takes_one_row
        self.criterion_ = self._make_likelihood(module, survey, y)
        settings = self.get_params_for("criterion")
        if self.criterion is not None or settings:
            own = Criterion(self.criterion, settings)
            own.check(self.criterion_)
            # As a part of the likelihood it is moved, trained and saved with it.
            self.criterion_.own = deep_copy(own, self.device_)
        self.criterion_.to(self.device_)
        self._find_pretrained(module)
        self._choose_prior(module, X, y, weight)
        self.posterior_._adapt(module, survey, self.criterion_)
        self.posterior_.prepare(module)
        self.module_ = module.to(self.device_)
        self._optimizer_settings: dict[str, Any] = {}

    def _find_pretrained(self, module: nn.Module) -> None:
        """Note the pretrained weights, and keep the default weight decay off them."""
        body = tuned_body(self, module)
        self._pretrained = frozenset(
            n for n, w in module.named_parameters() if w in body
        )
        if body:
            self.criterion_.length_scale = 0.0
        # Otherwise `Ensemble` would reinitialise the pretrained layers too.
        if body and self._training and isinstance(self.posterior_, Ensemble):
            renew_head(module, body)

    def _record_features(self, X: Any) -> None:
        """Record what `check_features` compares later arrays with."""
        if isinstance(self._inputs, KeywordSpec):
            return
        if isinstance(X, LazyRows):
            first = self._inputs.fields.pick(X[:1].read())
            check_features(self, first, reset=True, allow_nd=True)
        if self._inputs.any_length and self._columns is None:  # tokens, not columns
            self._flat = False

    def _rebuild(self, X: Any, y: np.ndarray, weight: np.ndarray | None) -> None:
        self._build(X, y, weight)
        self._update_optimizer()
        self._initialize_callbacks()

    def _lr(self) -> float:
        """Return the learning rate; in fine-tuning, that of the pretrained layers."""
        lr = self.get_params_for("optimizer").get("lr", self.lr)
        if not _is_auto(lr):
            return check_number(lr, "lr, if not 'auto',", allow_zero=True)
        return BODY_LR if self._needs_low_rate else DEFAULT_LR

    def _update_optimizer(self) -> None:
        """Build the optimiser, unless one with these settings exists."""
        if not self._changed_since(self._optimizer_settings, "optimizer", "lr"):
            return
        self._optimizer_settings = self._settings("optimizer", "lr")
        parameters = self.get_all_learnable_params()
        args, kwargs = self.get_params_for_optimizer("optimizer", parameters)
        if _is_auto(kwargs["lr"]) and self._lr() == BODY_LR:
            named = self.module_.named_parameters()
            body: set[Tensor] = {w for name, w in named if name in self._pretrained}
            args = (fine_tuning_rates(args[0], body, self._n_outputs),)
        kwargs["lr"] = self._lr()
        fusable = self.optimizer in (torch.optim.Adam, torch.optim.AdamW)
        if fusable and self.device_ != "mps" and "foreach" not in kwargs:
            kwargs.setdefault("fused", True)
        self.optimizer_ = self.optimizer(*args, **kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load what ``save_params`` wrote, unless the fit has other state too."""
        self.check_is_fitted()
        if (lacking := self._unsaved_state()) and not self._training:
            raise ValueError(
                f"load_params would change the weights but not {lacking} that go with "
                "them. Pickle the whole model, or use Checkpoint(load_best=True)."
            )
        super().load_params(*args, **kwargs)
        self._inputs = with_origin(self._inputs, self.module_)

    def _check_pool(self, X: Any) -> None:
        """Refuse a pool that ``fit`` would refuse, before any of it is labelled."""
        if not self.initialized_:
            check_entries(self.module, X)

    def _check_rows(self, X: Any) -> Any:
        """Return ``X`` in the module's layout. Its values are yet to be checked."""
        if (rows := as_rows(X)) is not None:
            return readable(rows, self._inputs)
        if isinstance(self._inputs, KeywordSpec):
            raise TypeError(
                f"The model was fitted on the inputs {list(self._inputs.specs)}, but X "
                f"is a {type(X).__name__}. Pass a dict or a Dataset that holds them."
            )
        return self._inputs.orient(check_features(self, X, reset=False, allow_nd=True))

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> tuple:
        """Return the training and validation sets, which a fit splits only once."""
        if self._training and X is self._training.X:
            return self._training.datasets
        return super().get_split_datasets(X, y, **fit_params)

    def get_iterator(self, dataset: Any, training: bool = False) -> Batches:
        """Return the mini-batches of a skorch dataset."""
        if self._training and (batches := self._training.iterator(dataset, training)):
            return batches
        try:
            X, y = data_from_dataset(dataset)
        except AttributeError:  # the user's own, as given to predefined_split
            X, y = dataset, _own_labels(dataset)
        X = self._check_rows(X)
        for start, rows in scan(X):
            self._inputs.check_values(rows, start)
        weight = weights_of(dataset)
        targets = self._targets(self._check_y(y, X.shape[0]), weight, training)
        settings = {
            "batch_size": self.batch_size,
            "shuffle": training,
            "weights": weight,
        }
        settings["even"] = self.max_epochs == "auto"
        if training and settings["even"] and self._fine_tunes and self.batch_size != -1:
            size = check_integer(self.batch_size, "batch_size")
            settings["batch_size"] = fine_tuning_batch(size, X.shape[0])
        settings |= self.get_params_for(
            "iterator_train" if training else "iterator_valid"
        )
        # BatchNorm or a bare squeeze() fails on one row, so it joins the batch before.
        normed = any(isinstance(m, BATCH_NORMS) for m in self.module_.modules())
        min_rows = 2 if normed or not self._takes_one_row else 1
        batches = Batches(X, targets, self._inputs, self.device_, min_rows, **settings)
        if training:
            self._count(batches, targets, weight)
        return batches

    def infer(self, x: Any) -> Tensor:
        """Run the module, in its present mode, on a batch of the user's rows."""
        return self._compute(run_module, self.module_, self._prepare(x))

    def _prepare(self, x: Any, training: bool = False) -> Inputs:
        if not isinstance(x, Tensor | Keywords):
            x = self._inputs.tensor(self._check_rows(x)[:], self.device_)
        x = self._inputs.prepare(x, self.device_)
        if not training or self.augment is None:
            return x
        return augmented(x, self._inputs, self._augment)

    def run_single_epoch(
        self,
        iterator: Any,
        training: bool,
        prefix: str,
        step_fn: Any,
        **fit_params: Any,
    ) -> None:
        """Run one epoch of skorch's loop, under the fit's learning-rate schedule."""
        with self._training.epoch() if training and self._training else nullcontext():
            super().run_single_epoch(iterator, training, prefix, step_fn, **fit_params)

    def train_step(self, batch: Batch) -> dict[str, Tensor]:
        """Take one step of the optimiser, then update the likelihood's noise."""
        self._batch_weight = weight = getattr(batch, "weight", None)
        step = super().train_step(batch)
        y = batch[1] if self._batch_y is None else self._batch_y
        self._batch_weight = self._batch_y = None
        self.criterion_.observe(step["y_pred"], y, weight)
        if self._training and self._training.epoch_fit:
            self._training.epoch_fit.add(step["y_pred"], y)
        return step

    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Tensor]:
        """Compute one held-out batch's loss."""
        self._batch_weight = getattr(batch, "weight", None)
        step = super().validation_step(batch, **fit_params)
        self._batch_weight = None
        return step

    def train_step_single(self, batch: Batch) -> dict[str, Tensor]:
        """Compute one batch's loss and its gradients."""
        if self.callbacks or not self.module_.training:  # a callback may freeze layers
            start_training(self.module_)
        x, self._batch_y = self._training_pair(*batch)  # a mask moves with its image
        output = self._compute(run_module, self.module_, x)
        loss = self.get_loss(output, self._batch_y, X=batch[0], training=True)
        loss.backward()
        return {"loss": loss, "y_pred": output}

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        """Return ``criterion``, or the mean negative log-likelihood.

        In training the posterior's penalty, KL / N, is added.
        """
        batch = y_pred, y_true, self._batch_weight
        own = self.criterion_._modules.get("own")
        loss = own(self.criterion_, *batch) if own else self.criterion_(*batch)
        if not training:
            return loss
        penalty = self.posterior_.penalty(self.module_, self.n_samples_fit_)
        return loss + (penalty * prior_share(self.criterion_) if own else penalty)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.dict = True
        tags.input_tags.sparse = True
        tags.input_tags.three_d_array = True
        return tags
