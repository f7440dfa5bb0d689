"""Drift detection: are new rows unlike those that a model was made from?

Shapes: N rows of both samples, P splits of them into old and new, and T sets of rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from scipy.special import xlogy
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin_min
from sklearn.pipeline import FeatureUnion

from ._date_steps import DateFeatures
from ._encoding import Encoding, steps_of
from ._steps import CategoryColumns, NumberColumns

_KEPT_ROWS = 500
_TESTED_ROWS = 2000
_USUAL = 0.05  # the share of old rows that count as far from the others
_UNUSUAL = 0.25  # the share of far new rows that counts as drift
_FAR_DEVIATIONS = 3.0
# The true split must beat all the shuffled ones but one, which chance does 2 in 300.
_N_SPLITS = 300
# These two bound the time that `new_share` takes.
_COMPARED_ROWS = 1000  # of each sample
_COMPARED_COLUMNS = 300
# Round numbers that span parts of 2% to a half. They affect power, not false alarms.
_CUTS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5])
_NEIGHBORS = (10, 40, 160)
_FEW = 10  # distinct rows, whose repeats are taken at face value; a guess


@dataclass
class Reference:
    """A sample of the old rows' features, and how far other old rows lie from it.

    With ``--group``, ``groups`` are the sample's, and ``group_size`` is the number of
    rows in a large group. The first ``n_skipped`` features are those of dates, which
    are left out, since new rows are always later.
    """

    X: Any
    metric: str
    radius: float
    groups: np.ndarray | None = None
    group_size: int = 1
    n_skipped: int = 0

    @classmethod
    def of(cls, encoding: Encoding) -> Self | None:
        """Take the sample, or return None if there are too few rows."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(encoding.ready))
        dates = steps_of(encoding.encoder, DateFeatures)
        n_skipped = sum(step.n_features_out_ for step in dates)
        if len(rows) < 20 or n_skipped == np.prod(encoding.X.shape[1:]):
            return None
        n_kept = min(_KEPT_ROWS, len(rows) // 2)
        X = _flat(encoding.X[rows[: n_kept + _TESTED_ROWS]])[:, n_skipped:]
        reference = cls(X[:n_kept].copy(), _metric(X), 0.0, n_skipped=n_skipped)
        if encoding.data.groups is None:
            distances = reference._distances(X[n_kept:])
        else:  # new rows will have none of their own group in the sample
            groups = encoding.data.groups[0][rows]
            reference.groups = groups[:n_kept].copy()
            reference.group_size = _large_size(groups)
            pairs = pairwise_distances(X[n_kept:], reference.X, metric=reference.metric)
            pairs[groups[n_kept : X.shape[0], None] == reference.groups] = np.inf
            distances = pairs.min(axis=1)
        reference.radius = float(np.quantile(distances, 1 - _USUAL, method="higher"))
        return reference

    def changes(self, X: Any) -> list[str]:
        """Report if many rows are far from the sample, or some are of a new kind."""
        new = _flat(X[_sample(X, _TESTED_ROWS)])[:, self.n_skipped :]
        old, new = self.X, _like(new, self.X)
        rate = new.shape[0] / X.shape[0]  # at which a large group's rows were sampled
        size = 1 + stats.binom.ppf(1 - _USUAL, self.group_size - 1, rate)
        far = self._distances(new) > self.radius * 1.001 + 1e-3
        if _many(far, size):
            return [f"{far.mean():.0%} are far from them, where {_USUAL:.0%} is usual"]
        if self.groups is not None and new.shape[0] > 1:
            # The new rows' groups are unknown, but a dendrogram puts each together.
            pairs = squareform(
                pairwise_distances(new, metric=self.metric), checks=False
            )
            new = new[_thin(leaves_list(linkage(pairs, "average")), size)]
            old = old[_one_per_group(self.groups)]
        if not (share := new_share(old, new)):
            return []
        return [
            f"at least {max(share, 0.01):.0%} are of a kind that was rare or absent"
        ]

    def _distances(self, X: Any) -> np.ndarray:
        return pairwise_distances_argmin_min(X, self.X, metric=self.metric)[1]


def new_share(X_old: Any, X_new: Any) -> float:
    """Return a lower confidence bound on the share of new rows that are of a new kind.

    If a set holds the shares p of the old rows and q of the new, then (q - p) / (1 - p)
    of the new rows can't be explained as rows like the old. Many sets are tried, and a
    permutation test allows for that: two random samples of the same rows give 0 more
    than 99% of the time.
    """
    if not X_old.shape[0] or not X_new.shape[0]:
        return 0.0
    X, is_old, copies = _pooled(X_old, X_new)
    splits = np.tile(is_old.astype(np.float32), (_N_SPLITS, 1))  # (P, N), 1 for old
    splits[1:] = np.random.default_rng(0).permuted(splits[1:], axis=1)
    counts = [*_column_counts(X, splits), *_neighbor_counts(X, copies, splits)]
    old, total = (np.hstack(parts).astype(float) for parts in zip(*counts, strict=True))
    n_old, n_new = is_old.sum(), (~is_old).sum()
    p, q = old / n_old, (total - old) / n_new  # (P, T)
    pooled = total / len(is_old)
    gain = len(is_old) * _entropy(pooled) - n_old * _entropy(p) - n_new * _entropy(q)
    z = np.sqrt(2 * gain.clip(0)) * (q > p)  # the root of the G statistic
    chance = np.sort(z[1:].max(axis=1))[-2]
    shown = z[0] > chance + 1e-6
    p, q, z = p[0, shown], q[0, shown], z[0, shown]
    # An estimate is z standard errors from 0, and chance may account for some of them.
    return float(np.max((q - p) / (1 - p) * (1 - chance / z), initial=0))


def _pooled(X_old: Any, X_new: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """Stack samples of both, mark the old rows, and give equal rows the same code."""
    old, new = (_flat(X[_sample(X, _COMPARED_ROWS)]) for X in (X_old, X_new))
    stack = sparse.vstack if sparse.issparse(old) else np.vstack
    X = stack([old, _like(new, old)])
    keys = X @ np.random.default_rng(0).standard_normal(X.shape[1])
    copies = np.unique(keys.astype(np.float32), return_inverse=True)[1]
    is_old, kept = np.arange(len(copies)) < old.shape[0], []
    for side in (is_old, ~is_old):
        # Many rows that repeat in one sample alone were not drawn one by one. A few
        # such rows may be a new kind.
        rows = np.flatnonzero(side)
        sizes = np.bincount(copies[rows], minlength=len(copies))
        sizes[copies[~side]] = 1
        step = sizes.clip(1, max(np.sort(sizes)[-_FEW:][0], 1))[copies[rows]].mean()
        kept.append(_thin(rows[np.argsort(copies[rows], kind="stable")], step))
    rows = np.concatenate(kept)
    return X[rows], is_old[rows], copies[rows]


# How many old rows, and how many rows in all, each set holds under each split: (P, T).
_Counts = Iterator[tuple[np.ndarray, np.ndarray]]


def _column_counts(X: Any, splits: np.ndarray) -> _Counts:
    """Count the rows on each side of cuts in single columns."""
    if sparse.issparse(X):
        sets = (X != 0).astype(np.float32)
        sets = sets[:, np.ravel(sets.sum(axis=0)) >= _CUTS[0] * X.shape[0]]
    else:
        columns = X.T[:: -(-X.shape[1] // _COMPARED_COLUMNS)]
        levels = np.r_[0, _CUTS[1::2], 1 - _CUTS[1:-1:2]]
        cuts = np.quantile(columns, levels, axis=1, method="lower").T
        above = [
            x[:, None] > np.unique(at) for x, at in zip(columns, cuts, strict=True)
        ]
        sets = np.hstack(above).astype(np.float32)
    old = splits @ sets
    total = np.broadcast_to(np.ravel(sets.sum(axis=0)), old.shape)
    yield old, total
    yield splits[0].sum() - old, X.shape[0] - total


def _neighbor_counts(X: Any, copies: np.ndarray, splits: np.ndarray) -> _Counts:
    """Count the rows with the fewest old neighbours, and those furthest from any."""
    centred = X if sparse.issparse(X) else X - X.mean(axis=0)
    distances = pairwise_distances(centred, metric=_metric(X))
    others = copies[:, None] != copies  # a row's copies would give its side away
    distances[~others] = distances.max()
    ordered = np.sort(distances, axis=1)
    # So high a power that the nearest old row all but decides the sum.
    closeness = (distances / (np.median(ordered[:, 0]) or 1)).clip(0.1, 10) ** -24
    reaches = [ordered[:, [k]] for k in _NEIGHBORS if k < len(copies) / 2]
    votes = [(reach * 1.001 - distances).clip(0) * others for reach in reaches]
    votes = [vote / vote.sum(axis=1, keepdims=True).clip(1e-30) for vote in votes]
    for weights in (closeness * others, *votes):
        scores = splits @ weights.T  # (P, N), low where a row looks new
        for cut in np.sort(scores, axis=1).T[(_CUTS * len(copies)).astype(int)]:
            inside = scores <= cut[:, None]
            yield (inside * splits).sum(1, keepdims=True), inside.sum(1, keepdims=True)


def _entropy(share: np.ndarray) -> np.ndarray:
    return -xlogy(share, share) - xlogy(1 - share, 1 - share)


def _sample(X: Any, n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(X.shape[0])[:n_rows]


def _thin(rows: np.ndarray, step: float) -> np.ndarray:
    """Take one row in every ``step``, which keeps the share of each stretch of them."""
    n_rows = int(np.ceil(len(rows) / step))
    return rows[(2 * np.arange(n_rows) + 1) * len(rows) // (2 * n_rows)]


def _one_per_group(groups: np.ndarray) -> np.ndarray:
    """Return about one row of each large group, and of fewer of the small ones."""
    return _thin(np.argsort(groups, kind="stable"), _large_size(groups))


def _large_size(groups: np.ndarray) -> int:
    return int(np.quantile(np.bincount(groups)[groups], 1 - _USUAL, method="higher"))


def column_changes(encoder: Any, frame: pd.DataFrame) -> list[str]:
    """Name the columns with many values unlike those that the encoder was fitted to."""
    changes, branches = [], dict(steps_of(encoder, FeatureUnion)[0].transformer_list)
    if (branch := branches.get("dates")) is not None:
        columns = branch[0].columns, branch[0].transform(frame).T, branch[1].calendars_
        for name, days, old in zip(*columns, strict=True):
            gaps = np.isnan(days)
            if not old.has_gaps and (gaps.all() or _many(gaps)):
                changes.append(f"{name!r} has no date in {gaps.mean():.0%} of them")
            elif old.has_times and (~gaps).sum() > _FEW and not (days[~gaps] % 1).any():
                changes.append(f"{name!r} has lost its times of day")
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


def _many(odd: np.ndarray, group_size: float = 1.0) -> bool:
    """Tell whether the share of odd rows is large, and statistically significant."""
    n_odd, n_all = round(odd.sum() / group_size), np.ceil(len(odd) / group_size)
    chance = stats.binom.sf(n_odd - 1, n_all, _USUAL)
    return bool(odd.mean() >= _UNUSUAL and chance < 0.003)


def _metric(X: Any) -> str:
    # Text in unknown words has TF-IDF near zero, which is not far from anything.
    return "cosine" if sparse.issparse(X) else "euclidean"


def _like(X: Any, other: Any) -> Any:
    if sparse.issparse(X) == sparse.issparse(other):
        return X
    return sparse.csr_matrix(X) if sparse.issparse(other) else X.toarray()


def _flat(X: Any) -> Any:
    return X.reshape(X.shape[0], -1).astype(np.float32)
