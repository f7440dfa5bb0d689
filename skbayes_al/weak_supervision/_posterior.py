"""`WeakLabelClassifier`'s posterior: how it is fitted, and its draws on new rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from .._base import find_recurring
from .._containers import renumbering, take_rows
from ..gaussian_process import GPClassifier
from ._answers import Answers
from ._confusions import Confusions, fit_confusions
from ._correction import Correction, fit_correction, kernel_inputs
from ._held_out import Fitted, fit_held_out
from ._pool import Pool
from ._rows import WeakRows
from ._scores import LabeledEvidence, WeakEvidence, priors, score
from ._seen import SeenRows
from ._stacking import Normal, average, fit_weights

_BLOCK = 2**21  # numbers in a working array
_MIN_WEIGHED, _MAX_CHUNK = 500, 500  # rows
_SPREAD = 1.5  # the prior deviation of a systematic error, in log odds
_MAX_P_USELESS = 0.1  # the sources are trusted while that probability is below this
_FEW = 10.0  # rows with one vote, whose errors may yet be local
_DUMMY_WEIGHT = 1e-9  # of a placeholder row, while there is no true label


@dataclass(frozen=True)
class Posterior:
    """The model of the pool, that of the labelled rows, and their stacking weights."""

    pool: Pool
    checked: Fitted
    confusions: Confusions
    correction: Correction
    weights: Normal
    trusts_sources: bool

    def _chunks(
        self, X: Any, answers: Answers, depth: int = 1
    ) -> Iterator[tuple[slice, Any, np.ndarray]]:
        """Yield each chunk's rows, the correction's inputs, and the scores."""
        width = np.prod(self.checked.shape) * max(len(self.weights.mean), depth)
        step = int(np.clip(_BLOCK // width, 16, _MAX_CHUNK))
        for start in range(0, len(answers.codes), step):
            some = slice(start, start + step)
            with renumbering(range(start, start + step)):
                rows = take_rows(X, some)
                evidence, inputs = _evidence_and_inputs(
                    self.pool, self.checked, rows, answers.take(some)
                )
                checked = self.checked(rows)
            counts = self.confusions(evidence.shares())
            labeled = LabeledEvidence(checked, counts, *self.correction(inputs))
            yield some, inputs, score(evidence, labeled)

    def embed(self, X: Any, answers: Answers) -> Any:
        if not self.trusts_sources and hasattr(self.checked.estimator, "embed"):
            return self.checked.estimator.embed(X)
        return _evidence_and_inputs(self.pool, self.checked, X, answers)[1]

    def mean(self, X: Any, answers: Answers) -> np.ndarray:
        """Return probabilities (N, Q, C)."""
        logits = [scores @ self.weights.mean for *_, scores in self._chunks(X, answers)]
        return softmax(np.concatenate(logits), axis=2)

    def sample(self, X: Any, answers: Answers, seed: int, n_draws: int) -> np.ndarray:
        """Return probabilities (S, N, Q, C), in pairs that average to `mean`."""
        n_pairs, root = (n_draws + 1) // 2, np.linalg.cholesky(self.weights.covariance)
        normal = np.random.default_rng([seed, 2]).standard_normal((n_pairs, len(root)))
        draws = np.empty((2 * n_pairs, len(answers.codes), *self.checked.shape))
        for some, inputs, scores in self._chunks(X, answers, n_pairs):
            proba = softmax(scores @ self.weights.mean, axis=2)
            shifts = np.moveaxis(scores @ (root @ normal.T), 3, 0)
            errors = self.correction.deviations(inputs, seed, n_pairs)
            changes = _probability_changes(
                proba, shifts + _SPREAD * errors.reshape(shifts.shape)
            )
            draws[::2, some], draws[1::2, some] = proba + changes, proba - changes
        return draws[:n_draws].clip(0, 1)


def _probability_changes(proba: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return the changes that small shifts of the logits make in the probabilities.

    Large ones saturate, so that a change and its opposite both leave a distribution.
    A softmax would not keep the mean, which is what the weights have calibrated.
    """
    shifts = shifts - (proba * shifts).sum(axis=-1, keepdims=True)
    changes = proba * np.tanh(shifts)
    up, down = changes.clip(0), -changes.clip(max=0)
    rise, fall = (x.sum(axis=-1, keepdims=True) + 1e-300 for x in (up, down))
    least = np.minimum(rise, fall)
    return up * (least / rise) - down * (least / fall)


def _evidence_and_inputs(
    pool: Pool, checked: Fitted, X: Any, answers: Answers
) -> tuple[WeakEvidence, Any]:
    """Return the weak evidence on some rows, and the correction's kernel inputs."""
    pool_proba = pool.predict_vote(X)
    evidence = WeakEvidence(
        pool, answers.codes, pool.confidence_ranks(answers), pool_proba
    )
    model = pool.model.estimator or checked.estimator
    if isinstance(model, GPClassifier):
        features = model.embed(X)
    else:  # Hellinger's distance between the model's predictions
        features = np.sqrt(pool_proba).reshape(len(pool_proba), -1)
    return evidence, kernel_inputs(features, evidence.shares())


def fit_posterior(
    template: Any, pool: Pool, given: WeakRows, y: np.ndarray, weight: np.ndarray
) -> tuple[Posterior, np.ndarray]:
    """Fit to true answers (N, Q). Also return each row's held-out probabilities."""
    X, answers, groups = given
    n_answers, prior = pool.model.shape[1], priors(pool)
    copies = SeenRows(X).first
    units = copies if groups is None else groups
    by_groups = groups is not None
    checked, held_out = fit_held_out(
        template, X, y, weight, n_answers, units, by_groups
    )
    if y.shape[1] == 1:
        held_out = _flatten_singletons(held_out, y[:, 0], copies)
    evidence, inputs = _evidence_and_inputs(pool, checked, X, answers)
    found, guess = np.eye(n_answers)[y], evidence.first_guess()

    # A row that recurs often is held out one copy at a time, so it is split into one
    # copy and the rest. Others are held out with their copies, and count once with
    # them.
    totals, n_rows = np.bincount(copies, weight), len(y)
    recurs = find_recurring(totals)[0][copies] & (not by_groups)
    worth = np.where(recurs, 1, 1 / totals[copies].clip(1))
    rows = np.r_[np.arange(n_rows), rest := np.flatnonzero(recurs & (weight > 1))]
    parts = np.r_[np.where(recurs, weight.clip(max=1), weight), weight[rest] - 1]
    units = np.where(recurs[rows], n_rows + np.arange(len(rows)), units[rows])
    confusions, counts = fit_confusions(
        evidence.shares()[rows], found[rows], guess[rows], parts * worth[rows], units
    )
    # What a vote's rows share is left to the counts, or it would be learnt twice.
    n_alike = counts[:, :, 0].sum(axis=2, keepdims=True)
    shared = (counts[:, :, 0] - counts[:, :, 1]) / (n_alike + _FEW)
    residuals = ((found - guess)[rows] - shared).reshape(len(rows), -1)
    correction, *corrected = fit_correction(inputs[rows], residuals, parts, units)

    def scores(some: np.ndarray) -> np.ndarray:
        labeled = LabeledEvidence(*(x[some] for x in (held_out, counts, *corrected)))
        return score(evidence.take(some), labeled)

    step = max(_BLOCK // (held_out[0].size * len(prior[0].mean)), _MIN_WEIGHED)
    some = np.random.default_rng(0).permutation(n_rows)[:step]
    components = fit_weights(
        scores(some).reshape(y[some].size, n_answers, -1),
        y[some].ravel(),
        np.repeat((weight * worth)[some], y.shape[1]),
        prior,
    )
    chunks = np.array_split(np.arange(n_rows), -(-n_rows // step))
    weights = average(components)
    posterior = Posterior(
        pool, checked, confusions, correction, weights, _trusts(components)
    )
    logits = np.concatenate([scores(some) @ weights.mean for some in chunks])
    return posterior, softmax(logits, axis=2)


def _trusts(components: list[Normal]) -> bool:
    """Return whether the last kind of source, the useless one, is unlikely."""
    return bool(
        softmax([component.log_mass for component in components])[-1] < _MAX_P_USELESS
    )


def _flatten_singletons(
    held_out: np.ndarray, y: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """Flatten the predictions for rows that are alone in their class.

    Picks seek new classes, so those rows would make the labelled rows' model look worse
    than chance.
    """
    classes = np.unique(np.c_[y, copies], axis=0)[:, 0]
    totals = np.bincount(classes, minlength=held_out.shape[2])
    return np.where(totals[y, None, None] > 1, held_out, 1 / len(totals))


def prior_posterior(pool: Pool, example: WeakRows) -> Posterior:
    """Return the model before any true label. One row shows the features' shape."""
    checked = Fitted(None, pool.model.shape)
    evidence, inputs = _evidence_and_inputs(pool, checked, example.X, example.answers)
    guess, row = evidence.first_guess(), (np.array([_DUMMY_WEIGHT]), np.zeros(1, int))
    confusions = fit_confusions(evidence.shares(), guess, guess, *row)[0]
    correction = fit_correction(inputs, np.zeros((1, guess.size)), *row)[0]
    # With no true label, there is nothing to fall back on if the sources are useless.
    weights = average((components := priors(pool))[:-1])
    return Posterior(
        pool, checked, confusions, correction, weights, _trusts(components)
    )
