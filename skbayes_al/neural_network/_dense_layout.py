"""Matching a module's maps of outputs with the labels: its axes, and its classes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._base import UNLABELED, distinct_labels, find_classes
from ..nn import Inputs, Keywords, Survey, frozen, point_pass
from ._padding import token_entry

_IGNORE = 255  # in Pascal VOC, Cityscapes and most other sets' masks
_WRAPPED = UNLABELED % 256  # what a cast to uint8 makes of it
_IGNORE_VALUES = {_IGNORE, _WRAPPED, -1}
_MANY_EXTRA_LABELS = 20  # more labels than outputs, as blurred edges give


@dataclass(frozen=True)
class Layout:
    """The axes of a module's output, after the rows'."""

    n_axes: int  # 1 for tokens, 2 for pixels
    classes: str | None  # "first", "last", or None for a lone logit with no axis
    has_padding: bool = False  # whether the outputs follow tokens, of any number

    def classes_last(self, output: Tensor) -> Tensor:
        """Move the classes' axis, unless the output is `as_rows` already."""
        moves = self.classes == "first" and output.ndim > 2
        return output.movedim(-self.n_axes - 1, -1) if moves else output

    def map_shape(self, output: Tensor) -> torch.Size:
        """Return the shape of a batch's labels."""
        return self.classes_last(output).shape[: self.n_axes + 1]

    def as_rows(self, output: Tensor) -> Tensor:
        """Give each pixel or token of a batch a row."""
        return self.classes_last(output).flatten(0, self.n_axes)


def find_layout(module: nn.Module, survey: Survey, y: np.ndarray) -> Layout:
    """Find the axes of the module's output that match y's, or refuse the pair."""
    shape, wanted = tuple(survey.output.shape[1:]), y.shape[1:]
    options = {"first": shape[1:], "last": shape[:-1], None: shape}
    tokens = token_entry(survey.input) if y.ndim == 2 else None
    lengths = [] if tokens is None else [(tuple(tokens.shape[1:]), True)]
    for size, has_padding in [*lengths, (wanted, False)]:
        fitting = [place for place, rest in options.items() if rest == size]
        if fitting == [None]:
            _refuse_one_hot(y)
            if len(distinct_labels(y)) > 2 and y.ndim == 2:
                break
        if fitting:
            place = fitting[0] if len(fitting) == 1 else _constant_end(module, survey)
            return Layout(len(size), place, has_padding)
    advice = (
        "Give the masks the images' height and width, or resize the logits with "
        "torch.nn.functional.interpolate."
        if len(shape) == y.ndim > 2
        else "Masks must hold a class's number for each pixel, not a colour."
    )
    if len(shape) < 2 and y.ndim == 2:
        advice = (
            "For tokens, take a token classifier. Other columns of classes "
            "(multiclass-multioutput) need sklearn.multioutput.MultiOutputClassifier, "
            "and lists of tags a 0/1 matrix from MultiLabelBinarizer."
        )
    elif y.ndim == 2:
        advice = "Give y an entry for each output, and do not flatten masks."
    sizes = ", ".join(map(str, wanted))
    usual = f"(n, {sizes}, C)" if y.ndim == 2 else f"(n, C, {sizes})"
    raise ValueError(
        f"y has shape {y.shape}, a label for each pixel or token, so the module must "
        f"give {usual}; for 3 rows it gave {tuple(survey.output.shape)}. {advice}"
    )


def _refuse_one_hot(y: np.ndarray) -> None:
    if y.ndim > 2 and y.dtype.kind != "O":
        for axis in (1, -1):
            if (y.sum(axis) == 1).all():
                raise ValueError(
                    f"y has shape {y.shape} and is one-hot. Give each pixel or token "
                    f"its class: y.argmax(axis={axis})."
                )


def _constant_end(module: nn.Module, survey: Survey) -> str:
    """Find the class axis when sizes tie: it is the one that resizing leaves."""
    before = survey.output.shape
    for x in _resized(survey.input, before[1]):
        with suppress(Exception), frozen(module):  # it may take one size only
            after = point_pass(module, x).shape
            if (after[1] == before[1]) != (after[-1] == before[-1]):
                return "first" if after[1] == before[1] else "last"
    return "last" if len(before) == 3 else "first"


def _resized(x: Inputs, size: int) -> Iterator[Inputs]:
    """Yield the batch with its first, or last, few axes of this size cut or doubled."""

    def resize(x: Tensor, picked: slice, n: int) -> Tensor:
        axes = [axis for axis in range(1, x.ndim) if x.shape[axis] == size]
        for axis in axes[picked]:
            x = x.index_select(axis, torch.arange(n, device=x.device) % size)
        return x.clone()

    for n in (2 * size, size - 1):
        for picked in (slice(1), slice(-1, None), slice(-2, None), slice(None)):
            if isinstance(x, Keywords):
                yield Keywords({key: resize(v, picked, n) for key, v in x.items()})
            else:
                yield resize(x, picked, n)


def dense_classes(
    y: np.ndarray, listed: Any, n_outputs: int, names: list[str]
) -> np.ndarray:
    """Return the sorted classes, with those that the outputs have and ``y`` lacks."""
    found, n_classes = distinct_labels(y), max(n_outputs, 2)
    labels = set(found.tolist())
    classes = None if listed is None else find_classes(found, listed)
    if classes is not None:
        unknown = labels - set(classes.tolist())
    elif labels <= set(range(n_classes)):
        small = np.bool_ if n_classes == 2 else np.uint8
        dtype = np.result_type(found, small if n_classes <= 256 else np.int64)
        return np.arange(n_classes).astype(dtype)
    elif labels <= set(names):
        return np.unique(names)
    elif labels in ({0, _IGNORE}, {-1, 1}) and n_classes == 2:
        unknown = set()
    else:
        unknown = labels
    if classes is None and len(labels) > n_classes + _MANY_EXTRA_LABELS:
        raise ValueError(
            f"y holds {len(labels)} different labels, and the module has {n_outputs} "
            "output(s). If the masks were blurred by resizing or by JPEG, threshold "
            "them. Otherwise give the last layer one output per class."
        )
    refuse_ignore_values(unknown, n_outputs)
    return find_classes(found, None) if classes is None else classes


def refuse_ignore_values(unknown: set[Any], n_outputs: int) -> None:
    """Refuse labels such as 255 or -1, which usually mean "ignore"."""
    for mark in unknown & _IGNORE_VALUES:
        raise ValueError(
            f"y holds {mark:g}, and the module has {n_outputs} output(s). If {mark:g} "
            f"means 'ignore', write {UNLABELED} there: numpy.where(y == "
            f"{mark:g}, {UNLABELED}, y.astype(int)). If it is a class, list all "
            "classes with classes=[...]."
        )
