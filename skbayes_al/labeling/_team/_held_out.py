"""Predictions for any rows, cross-validated for those in the training set."""

import numpy as np
import pandas as pd

from .._model import Fit, Model, Predictions, Snapshot


class HeldOut:
    """Caches the last fit's held-out predictions, which cost a net several fits."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._cache: tuple[Fit, np.ndarray] | None = None

    def __call__(self, now: Snapshot, fit: Fit, rows: np.ndarray) -> Predictions:
        outputs = fit.predict(rows).outputs
        places = pd.Index(fit.rows).get_indexer(pd.Index(rows))
        if (is_learnt := places >= 0).any():
            if (kept := self._cache) is None or kept[0] is not fit:
                kept = self._cache = fit, self.model.held_out(now, fit).outputs
            outputs[is_learnt] = kept[1][places[is_learnt]]
        return Predictions(fit.task, outputs)
