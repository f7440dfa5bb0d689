"""Which of a module's outputs stands for which class.

``classes_`` is always sorted. A module has its own order if its config names its
outputs, or if it was trained elsewhere and ``classes`` lists them.
"""

import re
from collections.abc import Callable, Set
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from .._base import encode_labels
from .._containers import from_tensor
from ..nn import frozen, is_transformers_model, point_pass
from ._categorical import Categorical
from ._training import NetTraining

_OUTPUTS = "outputs_of_classes"  # stored in files
_MAX_ROWS = 512
#: The pixels or tokens sampled from each row when a fit is checked.
CHECKED_LABELS = 2048
_MARGIN = 0.1  # in the mean probability of the true class


def _config(module: nn.Module, n_outputs: int) -> Any:
    """Find the config that names the outputs. A headless body's names mean nothing."""
    for layer in module.modules():
        heads = is_transformers_model(layer) and layer.base_model is not layer
        config = getattr(layer, "config", None) if heads or layer is module else None
        if set(getattr(config, "id2label", None) or ()) == set(range(n_outputs)):
            return config
    return None


def output_names(module: nn.Module, n_outputs: int) -> list[str]:
    """List the names in ``config.id2label``, if the module has that."""
    config = _config(module, n_outputs)
    return [] if config is None else list(map(str, config.id2label.values()))


def _are_outputs(labels: list[Any], n_outputs: int) -> bool:
    return all(label in range(n_outputs) for label in labels)


def named_outputs(
    module: nn.Module, classes: np.ndarray, n_outputs: int
) -> dict[int, int]:
    """Map the positions of the classes that ``config.id2label`` names to outputs."""
    labels, config = classes.tolist(), _config(module, n_outputs)
    if config is None or labels == list(range(n_outputs)):
        return {}
    found: dict[int, int] = {}
    for spelling in str, lambda label: str(label).casefold():
        free = {
            spelling(name): output
            for output, name in config.id2label.items()
            if output not in found.values()
        }
        for position, label in enumerate(labels):
            if position not in found and spelling(label) in free:
                found[position] = free.pop(spelling(label))
    return {} if len(found) < len(labels) and _are_outputs(labels, n_outputs) else found


def name_outputs(
    module: nn.Module, classes: np.ndarray, n_outputs: int, columns: list[int] | None
) -> None:
    """Write the classes into the module's config, so that it can be served alone."""
    labels, config = classes.tolist(), _config(module, n_outputs)
    if config is None or n_outputs < len(labels):
        return
    names = dict(config.id2label)
    numbered = _are_outputs(labels, n_outputs) and not named_outputs(
        module, classes, n_outputs
    )
    for output, label in zip(columns or range(len(labels)), labels, strict=True):
        # Labels that are the outputs' numbers leave the user's names in place.
        if not numbered or re.fullmatch(r"LABEL_\d+", str(names[output])):
            names[output] = str(label)
    config.id2label = names
    config.label2id = {name: output for output, name in names.items()}


def mark_tags(module: nn.Module, n_outputs: int) -> None:
    """Set the config so that a transformers pipeline applies sigmoids, not softmax."""
    if hasattr(config := _config(module, n_outputs), "problem_type"):
        config.problem_type = "multi_label_classification"


def sample_predictions(
    training: NetTraining, likelihood: Categorical, change: Callable = lambda x: x
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, C) probabilities of a sample of the rows, and their classes."""
    with frozen(training.module):
        parts = [
            likelihood.by_label(
                point_pass(training.module, change(x)), y, None, CHECKED_LABELS
            )[:2]
            for x, y in training._batches_of(training.shuffled_rows()[:_MAX_ROWS])
        ]
        outputs, codes = map(torch.cat, zip(*parts, strict=True))
        return likelihood.probabilities(outputs).cpu().numpy(), codes.cpu().numpy()


def follow_listed_order(
    training: NetTraining, likelihood: Categorical, classes: np.ndarray, listed: Any
) -> None:
    """Read the outputs in the order of ``listed``, if the module was trained in that.

    A net that was trained here has the sorted order, whatever was listed, so the rows
    decide. Where they cannot, an adopted module follows the list, and one that is
    about to train does not.
    """
    if listed is None or isinstance(listed, Set):
        return
    codes = encode_labels(np.asarray(from_tensor(listed)), classes)
    columns = codes.argsort()
    whole = len(codes) == len(classes) and likelihood.columns is None
    if not whole or (np.diff(codes) > 0).all():
        return
    proba, y = sample_predictions(training, likelihood)
    as_sorted, as_listed = (proba[np.arange(len(y)), c] for c in (y, columns[y]))
    moved = columns[y] != y
    as_sorted, as_listed = as_sorted[moved], as_listed[moved]
    shown = _exceeds(as_listed, as_sorted) and 2 * as_listed.mean() > 1 + 1 / len(codes)
    if shown or not (training.n_epochs or _exceeds(as_sorted, as_listed)):
        likelihood.columns, likelihood.order_is_assumed = columns.tolist(), not shown


def saving_order(
    module: nn.Module, likelihood: Categorical, classes: np.ndarray
) -> RemovableHandle:
    """Return a context in which a state dict says which output is which class.

    It does so in its metadata, as a further key would stop the bare module loading it.
    """

    def note(module: nn.Module, state: Any, prefix: str, metadata: dict) -> None:
        outputs = likelihood.columns or range(len(classes))
        metadata[_OUTPUTS] = dict(zip(map(str, classes), outputs, strict=True))

    return module.register_state_dict_post_hook(note)


def follow_saved_order(
    likelihood: Categorical, classes: np.ndarray, metadata: dict
) -> None:
    """Read the outputs in the order that `saving_order` gave to loaded weights."""
    saved, names = metadata.get(_OUTPUTS, {}), list(map(str, classes))
    if saved.keys() == set(names):
        columns = [saved[name] for name in names]
        if likelihood.columns or columns != list(range(len(names))):
            likelihood.columns = columns
    elif likelihood.order_is_assumed:  # the module had no trained weights
        likelihood.columns = None
    likelihood.order_is_assumed = False


def _exceeds(first: np.ndarray, second: np.ndarray) -> bool:
    gaps = first - second
    if len(gaps) < 2:
        return False
    return bool(gaps.mean() > max(_MARGIN, 2 * gaps.std(ddof=1) / len(gaps) ** 0.5))
