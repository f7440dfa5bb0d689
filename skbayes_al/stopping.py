"""Stopping rules for labelling, which need no test labels."""

import bisect
import math
from typing import Any

import numpy as np
from modAL.models.base import BaseCommittee
from numpy.typing import ArrayLike
from scipy.special import gammaln
from sklearn.base import is_regressor
from sklearn.metrics import cohen_kappa_score

from ._base import check_flags, has_label
from ._containers import copy_rows, count_rows, renumbering, take_rows, to_dense
from ._draws import check_method, is_dense, unwrap
from ._utils import Versioned, check_integer, check_number, check_share

__all__ = ["GuaranteedRecall", "SettledPredictions"]

_THRESHOLD = 0.97
_PATIENCE = 2
_MAX_ROWS = 5000
# A few labels change little however poor the model is, so checks are spaced by
# labels and not by rounds.
_MIN_GROWTH = 0.2
_MIN_NEW_LABELS = 10
# Switch to random rows after a run of ranked rows with none relevant. Its length is
# this share of the unread rows, divided by the fewest misses that would break the
# target. Chosen on simulated rankings.
_MISS_RUN_SHARE = 0.5
_MAX_PIXELS = 10**6


class SettledPredictions(Versioned):
    """Say when more labels have stopped changing a model's predictions.

    Each check compares the predictions on fixed, unlabelled rows with those at the
    check before, by Cohen's kappa (Bloodgood and Vijay-Shanker 2009). A check is made
    once the labels have grown by a fifth, and by at least 10, so small batches do not
    bring the stop forward. Settled predictions need not be right ones.

    For several tags a row, kappa's observed and chance disagreements are each summed
    over the tags. For a regressor, the agreement is 1 minus the root mean square
    change in the predictions, as a share of that between unrelated rows. With several
    targets, the least settled one counts. With a label for each pixel or token, kappa
    is over a fixed sample of a million of those.

    Parameters
    ----------
    X : array-like of shape (n_rows, ...)
        Rows like those to be predicted, such as the pool. A copy of at most 5,000
        is kept, chosen at random but the same each time.
    threshold : float, default=0.97
        The agreement at which a check passes, above 0 and at most 1. The default suits
        one class a row. A regression forest or net moves more at every refit, and may
        need about 0.9.
    patience : int, default=2
        The number of consecutive checks that must pass.

    Attributes
    ----------
    history : list of (int, float)
        The number of labels and the agreement at each check. The agreement is 0 if
        either model predicted the same for every row.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.utils import shuffle
    >>> X, y = shuffle(*load_iris(return_X_y=True), random_state=0)
    >>> rule = SettledPredictions(X)
    >>> for n in range(10, 150, 5):
    ...     if rule.update(GaussianNB().fit(X[:n], y[:n]), n_labels=n):
    ...         break
    >>> n < 100
    True
    """

    def __init__(
        self, X: Any, *, threshold: float = _THRESHOLD, patience: int = _PATIENCE
    ) -> None:
        self.threshold = check_number(threshold, "threshold")
        if self.threshold > 1:
            raise ValueError(f"threshold must be at most 1; got {threshold!r}.")
        self.patience = check_integer(patience, "patience")
        self.history: list[tuple[int, float]] = []
        n_rows = count_rows(X)
        if n_rows < 2:
            raise ValueError(
                f"X needs at least 2 rows, and hundreds are better; got {n_rows}."
            )
        rng = np.random.default_rng(0)
        self._rows = np.sort(rng.choice(n_rows, min(n_rows, _MAX_ROWS), replace=False))
        self._X = take_rows(X, self._rows)
        self._last: tuple[int, np.ndarray] | None = None

    def update(self, model: Any, *, n_labels: int | None = None) -> bool:
        """Check the newly fitted model, and return whether to stop.

        Parameters
        ----------
        model : ActiveLearner or estimator
            A fitted classifier or regressor, however it is wrapped.
        n_labels : int, default=None
            The number of rows that it has learnt from. A learner and this package's
            estimators know theirs. If it falls, the history starts afresh.

        Returns
        -------
        bool
            Whether the last ``patience`` checks passed. Between checks the answer
            stays as it was.
        """
        check_method(unwrap(model)[1], "predict")
        if n_labels is None:
            n_labels = self._count_labels(model)
        n_labels = check_integer(n_labels, "n_labels")
        if self._last is None or n_labels < self._last[0]:
            self._last, self.history = (n_labels, self._predict(model)), []
        elif n_labels >= _next_check(self._last[0]):
            predictions = self._predict(model)
            agreement = _agreement(self._last[1], predictions, _is_regressor(model))
            self.history.append((n_labels, agreement))
            self._last = n_labels, predictions
        passed = [kappa >= self.threshold for _, kappa in self.history]
        return sum(passed[-self.patience :]) == self.patience

    def _count_labels(self, model: Any) -> int:
        if isinstance(model, BaseCommittee):
            return max(map(self._count_labels, model))
        if getattr(model, "y_training", None) is not None:
            return count_rows(model.y_training, "y")
        estimator = unwrap(model)[1]
        if hasattr(estimator, "n_samples_fit_"):
            return int(estimator.n_samples_fit_)
        self._predict(model)  # an unfitted model says so itself
        raise ValueError(
            f"{type(estimator).__name__} does not record how many rows it was fitted "
            "on. Pass n_labels, or the ActiveLearner that holds the model."
        )

    def _predict(self, model: Any) -> np.ndarray:
        with renumbering(self._rows):
            # A step such as StandardScaler(copy=False) would write to the rows.
            predictions = to_dense(model.predict(copy_rows(self._X))).copy()
        if is_dense(model):
            labels = predictions[has_label(predictions)]
            rng = np.random.default_rng(0)  # the same places at every check
            return rng.choice(labels, min(len(labels), _MAX_PIXELS), replace=False)
        if predictions.shape[1:] == (1,):
            predictions = predictions.ravel()
        numeric = _is_regressor(model)
        if (
            predictions.shape[:1] != self._rows.shape
            or predictions.ndim > 2
            or not (
                numeric or predictions.ndim == 1 or np.isin(predictions, (0, 1)).all()
            )
        ):
            raise ValueError(
                "The model must predict one label a row, a 0/1 matrix of tags, or "
                f"numbers if it is a regressor; for {len(self._rows)} rows it gave "
                f"shape {predictions.shape}."
            )
        if numeric and not np.isfinite(predictions).all():
            raise ValueError("The regressor predicted NaN or infinity.")
        return predictions


class GuaranteedRecall(Versioned):
    """Say when a search for a rare class has found enough of its rows.

    The probability that the rule ever says to stop with less than ``recall`` of the
    relevant rows found is at most ``1 - confidence_level``. That holds for any pool and
    any ranking, however it adapts, and however often the rule is consulted. It assumes
    only that the labels are right, and that rows reported as random were drawn
    uniformly from those still unread.

    A ranking cannot show what it has missed, so the evidence comes from random rows.
    `needs_random` says when to draw them.

    Parameters
    ----------
    n_rows : int
        The size of the whole pool, with any rows already read.
    recall : float, default=0.95
        The share of the pool's relevant rows to find, above 0 and below 1.
    confidence_level : float, default=0.95
        The probability with which the guarantee holds.

    Attributes
    ----------
    n_read, n_found : int
        The number of rows reported so far, and of relevant ones among them.

    See Also
    --------
    skbayes_al.strategies.relevance_sampling : The ranking.

    Notes
    -----
    Each number of relevant rows at which the recall would still be too low is a
    hypothesis with a sequential likelihood-ratio test. The alternative is that the
    fewest misses that would break the target do not exist. The ratio is a martingale
    under the hypothesis, so by Ville's inequality it reaches
    ``1 / (1 - confidence_level)`` with a probability of at most
    ``1 - confidence_level``. The search ends when all are rejected. Only one of them
    can be true, so their number needs no correction.

    Examples
    --------
    >>> rule = GuaranteedRecall(n_rows=2000)
    >>> rule.update([True] * 100 + [False] * 300)  # read in ranked order
    False
    >>> rule.needs_random, rule.n_random_left
    (True, 628)
    >>> rule.update([False] * 628, at_random=True)
    True
    """

    def __init__(
        self, n_rows: int, *, recall: float = 0.95, confidence_level: float = 0.95
    ) -> None:
        self.n_rows = check_integer(n_rows, "n_rows")
        self.recall = check_share(recall, "recall")
        self.confidence_level = check_share(confidence_level, "confidence_level")
        self.n_read = self.n_found = 0
        self._dry_run = 0.0
        # Each possible total of relevant rows under which a stop would miss the target.
        self._totals = np.arange(1, self.n_rows + 1)
        self._log_ratios = np.zeros(self.n_rows)

    @property
    def needs_random(self) -> bool:
        """Whether to draw the next batch at random, after many ranked rows with no hit.

        This is advice on cost. The guarantee holds whether or not it is followed.
        """
        misses = math.floor(round(self.n_found / self.recall, 6)) + 1 - self.n_found
        return self._dry_run >= _MISS_RUN_SHARE * (self.n_rows - self.n_read) / misses

    @property
    def n_random_left(self) -> int:
        """How many more random rows end the search, if none of them is relevant."""
        return bisect.bisect_left(
            range(self.n_rows - self.n_read),
            True,
            key=lambda n: not self._not_rejected(self._ratios_after(n, 0)).any(),
        )

    def update(self, relevant: ArrayLike, *, at_random: ArrayLike = False) -> bool:
        """Take the labels of newly read rows, and return whether to stop.

        Parameters
        ----------
        relevant : array-like of bool, of shape (n_new,)
            Whether each row is of the class sought. Report each row of the pool once,
            the first labels too, with batches in the order in which they were picked.
        at_random : bool or array-like of shape (n_new,), default=False
            Whether the rows were drawn uniformly from all unread rows, as by
            `random_sampling`. Label all of such a batch: skipping rows biases it.

        Returns
        -------
        bool
            Whether the recall has been reached. Once true, it stays true.
        """
        hits = check_flags(relevant, "relevant")
        if np.ndim(at_random) == 0:
            at_random = np.full(len(hits), at_random)
        drawn = check_flags(at_random, "at_random")
        if len(drawn) != len(hits):
            raise ValueError(
                f"at_random must be one flag, or one for each of the {len(hits)} rows; "
                f"got {len(drawn)}."
            )
        if self.n_read + len(hits) > self.n_rows:
            raise ValueError(
                f"{self.n_read} rows were reported before, and {len(hits)} more exceed "
                f"the pool's {self.n_rows}. Pass only the newly read rows."
            )
        for run in np.split(np.arange(len(hits)), np.flatnonzero(np.diff(drawn)) + 1):
            self._read(hits[run], bool(drawn[run].any()))
        return not len(self._totals)

    def _read(self, hits: np.ndarray, at_random: bool) -> None:
        n_hits = int(hits.sum())
        if at_random:
            self._log_ratios = self._ratios_after(len(hits), n_hits)
            # A random find may lead the model to similar rows, so go back to ranking.
            self._dry_run *= 0.5**n_hits
        elif n_hits:
            self._dry_run = float(hits[::-1].argmax())
        else:
            self._dry_run += len(hits)
        self.n_read += len(hits)
        self.n_found += n_hits
        left = self._totals - self.n_found
        kept = (
            self._not_rejected(self._log_ratios)
            & (left >= self._fewest_misses())
            & (left <= self.n_rows - self.n_read)
        )
        self._totals, self._log_ratios = self._totals[kept], self._log_ratios[kept]

    def _fewest_misses(self) -> np.ndarray:
        """Count the missed rows that would break the target, for each total."""
        return np.floor(np.round((1 - self.recall) * self._totals, 6)) + 1

    def _ratios_after(self, n_drawn: int, n_hits: int) -> np.ndarray:
        """Return each test's log likelihood ratio after these random rows."""
        unread, left = self.n_rows - self.n_read, self._totals - self.n_found
        null, other = (
            _log_orderings(n, n_hits) + _log_orderings(unread - n, n_drawn - n_hits)
            for n in (left, left - self._fewest_misses())
        )
        with np.errstate(invalid="ignore"):
            return np.where(null == -np.inf, np.inf, self._log_ratios + other - null)

    def _not_rejected(self, log_ratios: np.ndarray) -> np.ndarray:
        return log_ratios < -math.log(1 - self.confidence_level)


def _log_orderings(n: np.ndarray, k: int) -> np.ndarray:
    """Return the log of the number of ways to draw ``k`` of ``n`` rows in order."""
    return gammaln(n + 1) - gammaln(np.maximum(n - k + 1, 0))


def _is_regressor(model: Any) -> bool:
    if isinstance(model, BaseCommittee):
        return _is_regressor(model.learner_list[0])
    estimator = unwrap(model)[1]
    return hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)


def _next_check(n_labels: int) -> int:
    """Return the fewest labels for the next check, after one at ``n_labels``."""
    return n_labels + max(_MIN_NEW_LABELS, math.ceil(_MIN_GROWTH * n_labels))


def _agreement(before: np.ndarray, after: np.ndarray, numeric: bool) -> float:
    """Return 1 for equal predictions, and 0 for unrelated or constant ones."""
    if before.shape != after.shape:
        raise ValueError(
            f"The predictions had shape {before.shape} at the last check, and now have "
            f"{after.shape}. Use a new rule for other tags or targets."
        )
    if not numeric and before.ndim == 1:
        return _kappa(before, after)
    pair = np.array([before, after], dtype=np.float64).reshape(2, len(before), -1)
    varies = np.ptp(pair, axis=1) > 0  # (2, columns)
    # Mean squared differences. For a 0/1 column, kappa is 1 - change / by_chance.
    change = np.mean((pair[0] - pair[1]) ** 2, axis=0)
    by_chance = pair.var(axis=1).sum(axis=0) + np.ptp(pair.mean(axis=1), axis=0) ** 2
    if numeric:
        return float(1 - np.sqrt(change / by_chance).max()) if varies.all() else 0.0
    return float(1 - change.sum() / by_chance.sum()) if varies.any(1).all() else 0.0


def _kappa(before: np.ndarray, after: np.ndarray) -> float:
    """Return Cohen's kappa of two label arrays, or 0 if either has a single class."""
    # As codes, since scikit-learn refuses labels such as 0.5 or integer objects.
    codes = np.unique([before, after], return_inverse=True)[1].reshape(2, -1)
    if not np.ptp(codes, axis=1).all():
        return 0.0
    # Doubling leaves kappa alone. scikit-learn 1.7 warns if most labels are distinct.
    return float(cohen_kappa_score(*np.tile(codes, 2)))
