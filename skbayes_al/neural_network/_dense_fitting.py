"""The steps of a classifier's fit that differ with a label for each pixel or token."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from .._base import (
    UNLABELED,
    check_sample_weight,
    distinct_labels,
    has_label,
    read_dense_labels,
    with_width,
)
from ..nn import Inputs, Survey
from ..posteriors import DENSE
from ._batches import Batches
from ._class_order import named_outputs, output_names
from ._dense import DenseCategorical
from ._dense_augment import augmented_with_labels, refuse_random_rows
from ._dense_layout import dense_classes, find_layout, refuse_ignore_values
from ._dense_prediction import DensePredictingNet
from ._padding import aligned_labels, guess_pad_token
from ._reading import declared_pad_token


class DenseNet(DensePredictingNet):
    """Fills the fit's hooks for a `DenseCategorical`, and leaves the others alone."""

    def _dense_labels(self, y: Any, n_rows: int) -> np.ndarray | None:
        """Read a ``y`` that can only hold such labels, or else return None."""
        if (self.initialized_ or self.module is None) and not self._dense:
            return None
        return read_dense_labels(y, n_rows, sure=self._dense)

    def _labeled_weight(self, y: np.ndarray, weight: Any) -> np.ndarray | None:
        if y.ndim < 2 or (labeled := has_label(y).reshape(len(y), -1).any(1)).all():
            return weight
        weight = labeled * (1.0 if weight is None else weight)
        if not weight.any():
            raise ValueError(f"y holds no label: it is {UNLABELED} everywhere.")
        return weight

    def _build(self, X: Any, y: np.ndarray, weight: np.ndarray | None) -> None:
        self._rows_in_build = X
        super()._build(X, y, weight)
        del self._rows_in_build

    def _dense_likelihood(
        self, module: nn.Module, survey: Survey, y: np.ndarray, listed: Any
    ) -> DenseCategorical:
        layout = find_layout(module, survey, y)
        self._check_posterior_takes(DENSE, "'mean_field'")
        pad_token = declared_pad_token(module)
        if layout.has_padding:
            if pad_token is None:
                pad_token = guess_pad_token(self._rows_in_build, y)
            # Values of y at padding must not become classes.
            y = aligned_labels(self._rows_in_build, y, pad_token)
            self._labeled_weight(y, None)  # refuses labels that all lay on padding
        self._width = width = layout.as_rows(survey.output)[0].numel()
        if not self._training:  # an ensemble's members share them
            names = output_names(module, width)
            self.classes_ = dense_classes(y, listed, width, names)
        self._n_outputs = len(self.classes_)
        named = named_outputs(module, self.classes_, width)
        likelihood = DenseCategorical(
            survey, layout, self.classes_, self.max_epochs == 0, named
        )
        likelihood.pad_token = (
            self.criterion_.pad_token if self._training else pad_token
        )
        return likelihood

    def _aligned(self, X: Any, y: np.ndarray) -> np.ndarray:
        if not self._dense:
            return y
        refuse_random_rows(X)
        if not self._padding:
            return np.where(has_label(y), y, UNLABELED) if y.dtype.kind in "ifO" else y
        y = aligned_labels(X, y, self.criterion_.pad_token)
        self._labeled_weight(y, None)  # refuses labels that all lay on padding
        return y

    def _count(self, batches: Batches, targets: Tensor, weight: Any) -> None:
        if self._dense:
            counts = (targets.numpy() >= 0).reshape(len(targets), -1).sum(1)
            total = float(counts.sum() if weight is None else counts @ weight)
            self.criterion_.labels_per_row = total / batches.total
            batches.total = total

    def _training_pair(self, x: Any, y: Tensor) -> tuple[Inputs, Tensor]:
        if not self._dense or self.augment is None:
            return super()._training_pair(x, y)
        x = self._prepare(x)
        y = self.criterion_.as_long_as(x, y)
        return augmented_with_labels(x, y, self._inputs, self._augment)

    def _prepare(self, x: Any, training: bool = False) -> Inputs:
        if training and self.augment is not None and self._dense:
            raise ValueError(
                "This posterior reads the batches itself, and augment would not move "
                "their labels. Leave augment out, or use batches(augment=False)."
            )
        return super()._prepare(x, training)

    def _dense_accuracy(self, X: Any, y: Any, sample_weight: Any) -> float:
        rows = self._check_rows(X)
        y = self._dense_labels(y, rows.shape[0])
        if self._padding:
            y = aligned_labels(rows, y, self.criterion_.pad_token)
        weight = check_sample_weight(sample_weight, len(y))
        self._labeled_weight(y, weight)  # refuses a y with no label
        refuse_ignore_values(
            {*distinct_labels(y).tolist()} - {*self.classes_}, self._width
        )
        predicted = self.predict(X)
        if self._padding:
            predicted = with_width(predicted, y.shape[1], UNLABELED)
        if predicted.shape != y.shape:
            raise ValueError(
                f"y has shape {y.shape}, but the predictions have {predicted.shape}."
            )
        known = has_label(y).reshape(len(y), -1)
        right = (predicted == y).reshape(len(y), -1) & known
        return float(right.sum(1) @ weight / (known.sum(1) @ weight))


def class_totals(
    codes: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes up to the highest in use, and each one's total weight."""
    n_codes = int(codes.max()) + 1
    counts = np.stack([np.bincount(row[row >= 0], None, n_codes) for row in codes])
    return np.arange(n_codes), counts.sum(0) if weight is None else weight @ counts
