"""One call of ``fit``: what a posterior sees of it, and skorch's loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, LoadInitState, LRScheduler
from skorch.dataset import Dataset
from torch import Tensor, nn

from .._utils import check_integer
from ..nn import (
    Inputs,
    backbone_cache,
    frozen,
    frozen_parts,
    point_pass,
    reuse_large_blocks,
    shortcut,
)
from ..posteriors import Batch, Likelihood, Training, diverged
from ._batches import Batches, weights_of
from ._fine_tuning import MIN_FINE_TUNING_STEPS, EpochFit
from ._skorch import StopTraining

# max_epochs="auto": a small set needs many epochs to get enough steps.
_MIN_EPOCHS = 10
_MIN_AUGMENTED_STEPS = 500
MAX_GROWTH = 100  # of the loss or the squared error, in a fit that has not diverged


def annealing(done: float) -> float:
    """Return the learning rate's factor, given the share of training that is done.

    It rises over the first tenth, and falls to zero over the last half.
    """
    return min(10 * done, 1.0, 2 * (1 - done))


class NetTraining(Training):
    """A skorch net's `Training`, built on its public methods and three callables.

    ``prepare(x, augment)`` readies a batch for the module, ``rebuild()`` gives the net
    a new one, and ``diagnose(training)`` is a context that checks each run of the loop.
    """

    def __init__(
        self,
        net: NeuralNet,
        X: Any,
        y: Any,
        weight: Any,
        *,
        n_earlier: float,
        continues: bool,
        min_steps: int,
        prepare: Callable[[Inputs, bool], Inputs],
        step_share: float,
        stops_when_fitted: bool,
        rebuild: Callable[[], None],
        diagnose: Callable[["NetTraining"], AbstractContextManager],
    ) -> None:
        self._net, self.X, self._y = net, X, y
        self.n_steps, self._held_out = 0, []
        #: Called before each run of the loop, once its steps are known.
        self.before_loop: Callable[[], None] = lambda: None
        self._prepare, self._rebuild, self._diagnose = prepare, rebuild, diagnose
        # The rows are split once, however often the loop runs.
        dataset = Dataset(X, y, length=len(y))
        dataset._sample_weight = weight
        train, valid = self.datasets = net.get_split_datasets(dataset, y)
        if weight is not None and weights_of(train) is None:
            raise ValueError(
                "train_split has made a new dataset, which lacks the rows' weights. "
                "Return torch Subsets of the given one, as skorch's ValidSplit does."
            )
        self._train = net.get_iterator(train, training=True)
        self._valid = None if valid is None else net.get_iterator(valid)
        self._n_new_rows = self._train.n_rows
        self._n_earlier, self.n_rows = n_earlier, n_earlier + self._train.total
        self._continues, self._augments = continues, net.augment is not None

        is_auto = isinstance(net.max_epochs, str) and net.max_epochs == "auto"
        self._stops_when_fitted = is_auto and stops_when_fitted
        self.epoch_fit: EpochFit | None = None
        self._anneals = (
            is_auto
            and not stops_when_fitted
            and net.pixel_scale_ is not None
            and not any(isinstance(c, LRScheduler) for _, c in net.callbacks_)
        )
        if is_auto:
            n_steps = max(min_steps, _MIN_AUGMENTED_STEPS if self._augments else 0)
            self.n_epochs = max(
                _MIN_EPOCHS, math.ceil(step_share * n_steps / len(self._train))
            )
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

    def iterator(self, dataset: Any, training: bool) -> Batches | None:
        """Return this fit's batches, if the data set is one of its own."""
        if dataset is not self.datasets[0 if training else 1]:
            return None
        return self._train if training else self._valid

    def batches(self, augment: bool = True) -> Iterator[Batch]:
        return self._prepared(self._train, augment)

    def _batches_of(self, rows: Tensor, whole: bool = False) -> Iterator[Batch]:
        return self._prepared(self._train.only(rows, whole), augment=False)

    def _weights_of(self, rows: Tensor) -> Tensor | None:
        weights = self._train.weights
        return None if weights is None else weights[rows.to(weights.device)]

    @cached_property
    def _groups(self) -> Tensor:
        return self._train.groups()

    def _prepared(self, batches: Batches, augment: bool) -> Iterator[Batch]:
        for batch in batches:
            yield Batch(self._prepare(batch[0], augment), batch[1], batch.weight)

    def _leave_out(self, rows: Tensor) -> None:
        if any(isinstance(c, LoadInitState) for _, c in self._net.callbacks_):
            raise ValueError(
                "This fit trains several nets, as an ensemble or to measure the noise, "
                "and LoadInitState would start each from the one before. Remove it."
            )
        self._train = self._train.without(rows)

    def restart(self) -> None:
        del self._net.history[:]  # schedules and early stopping count epochs by it
        with shortcut(None):  # a new module is watched in full
            self._rebuild()
        self._train = None  # new batches adapt the new likelihood to the targets
        self._train = self._net.get_iterator(self.datasets[0], training=True)

    def caching_backbone(self) -> AbstractContextManager:
        """Return a context in which a frozen backbone runs once a row."""
        if self._augments or not self.n_epochs or not frozen_parts(self.module):
            return shortcut(None)
        [(x, _)] = self._batches_of(torch.arange(3) % self._n_new_rows, whole=True)
        n_rows = sum(len(dataset) for dataset in self.datasets if dataset is not None)
        return shortcut(backbone_cache(self.module, x, n_rows))

    def optimize(self) -> None:
        net = self._net
        reuse_large_blocks()
        self.module.eval()  # so that the first step sets each layer's mode
        self.n_steps = self.n_epochs * len(self._train)
        self._first_epoch, self._epoch = len(net.history), 0
        self.before_loop()
        with self._diagnose(self):
            net.notify("on_train_begin", X=self.X, y=self._y)
            with suppress(StopTraining):
                self._loop()
            if self.n_epochs:
                self._check_progress(MAX_GROWTH)
            net.notify("on_train_end", X=self.X, y=self._y)
            if not all(w.isfinite().all() for w in self.module.parameters()):
                raise diverged("the weights are not finite")
        # This replaces activations that the module holds, whose graph can't be copied.
        self.first_outputs()

    def _loop(self) -> None:
        if not self._stops_when_fitted:
            self._net.fit_loop(self.X, self._y, epochs=self.n_epochs)
            return
        for done in range(1, self.n_epochs + 1):
            self.epoch_fit = EpochFit(self.likelihood)
            self._net.fit_loop(self.X, self._y, epochs=1)
            self.n_steps = done * len(self._train)
            if self.n_steps >= MIN_FINE_TUNING_STEPS and self.epoch_fit.is_close():
                return

    @contextmanager
    def epoch(self) -> Iterator[None]:
        """Anneal the learning rate for one epoch, and check that its loss is finite.

        The rate is put back each time, so that a later fit finds the user's own.
        """
        done = (self._epoch + 0.5) / self.n_epochs
        factor = annealing(done) if self._anneals else 1
        groups = self._net.optimizer_.param_groups if factor != 1 else []
        rates = [group["lr"] for group in groups]
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * factor
        try:
            yield
        finally:
            for group, rate in zip(groups, rates, strict=True):
                group["lr"] = rate
        self._epoch += 1
        self._check_progress(math.inf)

    def shuffled_rows(self) -> Tensor:
        # At random, as a stride could meet one class alone where labels alternate.
        return torch.from_numpy(np.random.default_rng(0).permutation(self._n_new_rows))

    def first_batch(self) -> Batch:
        return next(self._batches_of(torch.arange(self._n_new_rows)))

    def first_outputs(self) -> Tensor:
        """Run the first batch with the noise off."""
        with frozen(self.module):
            return point_pass(self.module, self.first_batch()[0])

    def _check_progress(self, max_growth: float) -> None:
        history = self._net.history
        start = history[self._first_epoch]["batches"][0]["train_loss"]
        losses = [b["train_loss"] for b in history[-1]["batches"] if "train_loss" in b]
        loss = sum(losses) / len(losses)
        if not loss < max_growth * (abs(start) + 1):
            raise diverged(
                f"the loss went from {start:.3g} to {loss:.3g} by epoch {len(history)}"
            )
