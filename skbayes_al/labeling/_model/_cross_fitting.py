"""Predicting each row from the labels outside its fold, the audit's included."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ._base import Model, Snapshot

# Not leave-one-out, which shares a GP's hyperparameters and so understates its errors.
_FOLDS = 5


class CrossFit:
    """Caches the last predictions, which take several fits, until the labels change."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._cache: tuple[Any, np.ndarray | None] = None, None

    def __call__(self, now: Snapshot, names: Sequence[str]) -> np.ndarray | None:
        if now.encoding.pending.any():  # the rows that are ready are not typical
            return None
        rows = np.flatnonzero(now.answers.label != "")
        labels = rows.tolist(), now.answers.label[rows].tolist()
        key = now.encoding, now.encoding.smoothed is None, labels, now.listed_classes
        if (kept := self._cache)[0] != (key, now.weak):
            kept = self._cache = (key, now.weak), _cross_fit(now, self.model, names)
        return kept[1]


def _cross_fit(now: Snapshot, model: Model, names: Sequence[str]) -> np.ndarray | None:
    """Return each row's probabilities of ``names`` (N, C), or else its number (N, 1).

    Every row has a fold, labelled or not, so that the predictions for labelled rows are
    no better than the others. Return None if the labels are too few.
    """
    ready, labelled = now.encoding.ready, now.answers.label != ""
    folds = np.empty(len(ready), dtype=int)
    folds[now.order] = pd.factorize(now.holdout_units[now.order])[0] % _FOLDS
    outputs = np.zeros((len(ready), len(names) or 1), "f4" if names else "f8")
    for fold in np.unique(folds[ready]):
        taught = np.flatnonzero(labelled & ready & (folds != fold))
        if (fit := model.fit(now, taught)) is None:
            return None
        rows = np.flatnonzero(ready & (folds == fold))
        found = fit.predict(rows).outputs
        if names:  # a fold's model may lack a class
            frame = pd.DataFrame(found, columns=list(fit.task.names))
            found = frame.reindex(columns=names, fill_value=0).to_numpy()
        outputs[rows] = found[:, : outputs.shape[1]]
    return outputs if np.isfinite(outputs).all() else None
