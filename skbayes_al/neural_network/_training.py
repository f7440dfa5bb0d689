"""One run of skorch's training loop, as a posterior drives it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch
from skorch.callbacks import EarlyStopping, LoadInitState, LRScheduler
from skorch.dataset import Dataset
from torch import Tensor, nn

from .._validation import check_features, check_integer
from ..nn._running import frozen
from ..posteriors._base import diverged
from ..posteriors._likelihood import Likelihood
from ._batches import Batches
from ._device import reuse_large_blocks
from ._schedule import rate_factor, scaled_rate
from ._skorch import StopTraining

if TYPE_CHECKING:
    from ._base import BayesianNet

# max_epochs="auto": a small set needs many epochs to get enough steps.
_MIN_EPOCHS = 10
_MIN_AUGMENTED_STEPS = 500
MAX_GROWTH = 100  # of the loss or the squared error, in a fit that has not diverged


class Training:
    """The estimator's side of ``posteriors._base.Training``."""

    def __init__(
        self, net: "BayesianNet", X: Any, y: Any, n_earlier: int, continues: bool
    ) -> None:
        self._net, self._X, self._y = net, X, y
        train, valid = net.get_split_datasets(Dataset(X, y, length=len(y)), y)
        self._datasets = {"dataset_train": train, "dataset_valid": valid}
        self._train = net.get_iterator(train, training=True)
        self._valid = None if valid is None else net.get_iterator(valid)
        self.n_new_rows = self._train.n_rows
        self.n_rows = n_earlier + self.n_new_rows
        self.continues = continues

        is_auto = isinstance(net.max_epochs, str) and net.max_epochs == "auto"
        self._anneals = (
            is_auto
            and net.pixel_scale_ is not None
            and not any(isinstance(c, LRScheduler) for _, c in net.callbacks_)
        )
        if is_auto:
            n_steps = net.posterior_._min_steps
            if self.augments:
                n_steps = max(n_steps, _MIN_AUGMENTED_STEPS)
            self.n_epochs = max(_MIN_EPOCHS, math.ceil(n_steps / len(self._train)))
        else:
            self.n_epochs = check_integer(
                net.max_epochs, "max_epochs, if not 'auto',", 0
            )
        for name, callback in net.callbacks_:
            monitor = getattr(callback, "monitor", None)
            if (
                valid is None
                and isinstance(monitor, str)
                and monitor.startswith("valid_")
            ):
                example = (
                    "'train_loss'" if isinstance(callback, EarlyStopping) else "None"
                )
                raise ValueError(
                    f"The callback {name} monitors {monitor!r}, but no rows are held "
                    "out. Pass train_split=skorch.dataset.ValidSplit(), or give it "
                    f"monitor={example}."
                )

    @property
    def module(self) -> nn.Module:
        return self._net.module_

    @property
    def likelihood(self) -> Likelihood:
        return self._net.criterion_

    @property
    def augments(self) -> bool:
        return self._net.augment is not None

    def batches(self, augment: bool = True) -> Iterator[tuple[Tensor, Tensor]]:
        return self._prepared(self._train, augment)

    def batches_of(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        return self._prepared(self._train.only(rows), augment=False)

    def leave_out(self, rows: Tensor) -> None:
        if any(isinstance(c, LoadInitState) for _, c in self._net.callbacks_):
            raise ValueError(
                "This fit trains several nets, as an ensemble or to measure the noise, "
                "and LoadInitState would start each from the one before. Remove it."
            )
        self._train = self._train.without(rows)

    def _prepared(
        self, batches: Batches, augment: bool
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for x, y in batches:
            yield self._net._prepare(x, training=augment), y

    def restart(self) -> None:
        net = self._net
        del net.history[:]  # schedules and early stopping count epochs by it
        net._build(check_features(net, self._X, reset=False, allow_nd=True))
        net._update_optimizer()
        net._initialize_callbacks()
        # This adapts the new likelihood to the targets.
        self._train = net.get_iterator(self._datasets["dataset_train"], training=True)

    def optimize(self) -> None:
        net = self._net
        reuse_large_blocks()
        first_epoch = len(net.history)
        check_outputs = net._watch(self)
        net.notify("on_train_begin", X=self._X, y=self._y)
        with suppress(StopTraining):
            for epoch in range(self.n_epochs):
                net.notify("on_epoch_begin", **self._datasets)
                factor = rate_factor(epoch, self.n_epochs) if self._anneals else 1
                with scaled_rate(net.optimizer_, factor):
                    net.run_single_epoch(self._train, True, "train", net.train_step)
                self._check_progress(first_epoch, max_growth=math.inf)
                net.run_single_epoch(self._valid, False, "valid", net.validation_step)
                net.notify("on_epoch_end", **self._datasets)
        if self.n_epochs:
            self._check_progress(first_epoch, max_growth=MAX_GROWTH)
        else:
            with frozen(self.module):
                net._adopt(self)
        net.notify("on_train_end", X=self._X, y=self._y)
        if not all(weight.isfinite().all() for weight in self.module.parameters()):
            raise diverged("the weights are not finite")
        # The pass also replaces activations that the module holds, whose graph can't
        # be copied.
        check_outputs(self.first_outputs())

    def first_batch(self) -> tuple[Tensor, Tensor]:
        return next(self.batches_of(torch.arange(self.n_new_rows)))

    def first_outputs(self) -> Tensor:
        """Run the first batch with the noise off."""
        with frozen(self.module):
            return self._net.posterior_._point(self.module, self.first_batch()[0])

    def _check_progress(self, first_epoch: int, max_growth: float) -> None:
        history = self._net.history
        start = history[first_epoch]["batches"][0]["train_loss"]
        losses = [b["train_loss"] for b in history[-1]["batches"] if "train_loss" in b]
        loss = sum(losses) / len(losses)
        if not loss < max_growth * (abs(start) + 1):
            raise diverged(
                f"the loss went from {start:.3g} to {loss:.3g} by epoch {len(history)}"
            )
