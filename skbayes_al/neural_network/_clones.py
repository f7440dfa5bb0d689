"""Clones of a fitted net, for cross-validation."""

import copy
from typing import Any

from skorch import NeuralNet
from skorch.callbacks import GradientNormClipping, LRScheduler, ParamMapper


def silent_clone(net: NeuralNet, planned_epochs: int, seed: int) -> Any:
    """Return a net that trains as this one did, without printing or checkpoints."""
    dropped = ("callbacks__", "iterator_train__drop_last")
    params = {
        key: value
        for key, value in net.get_params(deep=False).items()
        if not key.startswith(dropped)
    }
    shaping = [
        copy.copy(callback)
        for _, callback in net.callbacks_
        if isinstance(callback, GradientNormClipping | LRScheduler | ParamMapper)
        and not str(getattr(callback, "monitor", "")).startswith("valid_")
    ]
    # Early stopping and earlier fits have both changed how long the net trained.
    as_long = net.max_epochs != "auto" or len(net.history) < planned_epochs
    # As sklearn.clone, but that would also copy a pretrained module once more.
    clone = type(net)(**{key: params[key] for key in params if "__" not in key})
    # Not by set_params, as a subclass may take none of these.
    vars(clone).update(
        params,
        max_epochs=len(net.history) if as_long else "auto",
        callbacks=shaping,
        train_split=None,
        warm_start=False,
        verbose=0,
        random_state=seed,
    )
    return clone
