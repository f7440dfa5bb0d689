"""Telling whether new rows are unlike those that a model was made from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.pipeline import FeatureUnion

from ._encoding import Encoding, steps_of
from ._steps import CategoryColumns, NumberColumns

_KEPT_ROWS = 500
_TESTED_ROWS = 2000
_USUAL = 0.05  # the share of old rows that count as far from the others
_UNUSUAL = 0.25  # the share of new rows from which to say so
_FAR_DEVIATIONS = 3.0


@dataclass
class Reference:
    """A sample of the old rows' features, and how far other old rows lie from it."""

    X: Any
    metric: str
    radius: float

    @classmethod
    def of(cls, encoding: Encoding) -> Self | None:
        """Take the sample, unless the rows are too few to tell anything by."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(encoding.ready))
        if len(rows) < 20:
            return None
        n_kept = min(_KEPT_ROWS, len(rows) // 2)
        X = _flat(encoding.X[rows[: n_kept + _TESTED_ROWS]])
        # Text in unknown words has TF-IDF near zero, which is not far from anything.
        metric = "cosine" if sparse.issparse(X) else "euclidean"
        reference = cls(X[:n_kept].copy(), metric, 0.0)
        distances = reference._distances(X[n_kept:])
        reference.radius = float(np.quantile(distances, 1 - _USUAL, method="higher"))
        return reference

    def changes(self, X: Any) -> list[str]:
        """Say so if many rows are further from the sample than old rows were."""
        rows = np.random.default_rng(0).permutation(X.shape[0])[:_TESTED_ROWS]
        far = self._distances(_flat(X[rows])) > self.radius * 1.001 + 1e-3
        if not _many(far):
            return []
        return [f"{far.mean():.0%} are far from them, where {_USUAL:.0%} is usual"]

    def _distances(self, X: Any) -> np.ndarray:
        if sparse.issparse(X) != sparse.issparse(self.X):
            X = sparse.csr_matrix(X) if sparse.issparse(self.X) else X.toarray()
        return pairwise_distances_argmin_min(X, self.X, metric=self.metric)[1]


def column_changes(encoder: Any, frame: pd.DataFrame) -> list[str]:
    """Name the columns with many values unlike those that the encoder was fitted to."""
    changes, branches = [], dict(steps_of(encoder, FeatureUnion)[0].transformer_list)
    if (branch := branches.get("numbers")) is not None:
        step: NumberColumns = branch[0]
        had_gaps = branch[-1].indicator_.features_
        for i, scaled in enumerate(branch[:-1].transform(frame).T):
            gaps, name = np.isnan(scaled), step.columns[i]
            if gaps.all() or (i not in had_gaps and _many(gaps)):
                changes.append(f"{name!r} has no number in {gaps.mean():.0%} of them")
            elif _many(far := np.abs(scaled[~gaps]) > _FAR_DEVIATIONS):
                changes.append(
                    f"{far.mean():.0%} of {name!r} is far outside its old range, as "
                    "after a change of units"
                )
    if (branch := branches.get("categories")) is not None:
        cells: CategoryColumns = branch[0]
        one_hot = branch[-1]
        for name, values, known, rare in zip(
            cells.columns,
            cells.transform(frame).T,
            one_hot.categories_,
            one_hot.infrequent_categories_,
            strict=True,
        ):
            new = ~pd.Series(values).isin(known).to_numpy()
            if rare is None and _many(new):  # a long tail always has new values
                changes.append(
                    f"{new.mean():.0%} of {name!r} is new values, such as "
                    f"{str(frame[name].iloc[new.argmax()])[:40]!r}"
                )
    return changes


def _many(odd: np.ndarray) -> bool:
    """Tell whether a large share of rows is odd, and not by the luck of a few."""
    chance = stats.binom.sf(odd.sum() - 1, len(odd), _USUAL)
    return bool(odd.mean() >= _UNUSUAL and chance < 0.003)


def _flat(X: Any) -> Any:
    return X.reshape(X.shape[0], -1).astype(np.float32)
