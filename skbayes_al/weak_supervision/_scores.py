"""The scores that each answer gets for a row, and the priors on their weights."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ._pool import Pool, tally
from ._stacking import Normal

# All that follows was chosen on the tuning sets that
# benchmarks/weak_labels/classification.py names.
_POOL_FLOOR, _RATE_FLOOR, _LABELED_FLOOR, _KNEE = 0.03, 0.15, 0.45, 0.15
_VOTE = 1.65, 0.2  # a vote's log odds are the first, plus the second times log(C - 1)
_POOL_WEIGHT, _PSEUDO_ROWS = 0.5, 2.0
# With this, a source is expected to miss a fifth of a tag's rows, however rare it is.
_RARITY, _TAG_FLOOR = 0.6, 1e-3
# Sources are of five kinds: usual, excellent, careless (with random errors), of use
# only for their own rows, and useless. These are the kinds' prior probabilities.
_MASSES = 0.3, 0.14, 0.01, 0.05, 0.5
# Votes that the features predict are not pure noise. And the rows on which the two
# disagree can make a model of those rows alone look better than it is on the others.
_MASSES_IF_PREDICTABLE = 0.55, 0.3, 0.15, 1e-6, 1e-5
# For each score, the mean and the deviation of its weight under each kind.
_NONE = 0, 0.02
_PRIORS = {
    "vote": [(1, 0.15), (1.8, 0.4), (1.4, 0.2), (0.7, 0.5), _NONE],
    "pool": [(0.5, 0.3), (0.2, 0.3), (1, 0.25), (0, 0.1), _NONE],
    "pool_if_abstained": [(0.4, 0.2), (0.6, 0.2), (0.3, 0.2), (0, 0.1), _NONE],
    "rate": [(-0.2, 0.3), (-0.1, 0.2), (-0.6, 0.3), _NONE, _NONE],
    "labeled": [_NONE, _NONE, _NONE, (1, 0.02), (1, 0.02)],
    "labeled_floored": [(0.5, 0.06), (0.2, 0.1), (0.3, 0.1), _NONE, _NONE],
    "labeled_if_uncertain": [(0.2, 0.5), (0.2, 0.5), (0, 0.3), _NONE, _NONE],
    "correction": [(0.7, 0.4), (0.2, 0.3), (0.1, 0.2), _NONE, _NONE],
    "confusion": [(0.45, 0.25), (0.2, 0.2), (0.1, 0.2), (0, 0.1), _NONE],
    "vote_if_few_labels": [_NONE, _NONE, _NONE, (1.5, 1), (2, 1)],
    "unexplored": [(-0.3, 0.2), (0, 0.2), (0, 0.2), (0, 0.1), _NONE],
    "own_vote": [(0, 0.2), (0, 0.4), (0, 0.3), (0, 0.5), _NONE],
    "confidence": [(1.5, 0.8), (1.5, 1), (1.5, 0.8), (0.5, 0.7), _NONE],
}


class WeakEvidence(NamedTuple):
    """What is known of some rows without any true label."""

    pool: Pool
    codes: np.ndarray  # (N, M, Q)
    confidence_ranks: np.ndarray  # (N, M)
    pool_proba: np.ndarray  # (N, Q, C)

    def take(self, rows: np.ndarray) -> "WeakEvidence":
        return WeakEvidence(self.pool, *(x[rows] for x in self[1:]))

    @property
    def unit(self) -> float:
        """The log odds that a usual source's vote adds."""
        return _VOTE[0] + _VOTE[1] * np.log(self.pool_proba.shape[2] - 1)

    def shares(self) -> np.ndarray:
        """Return each answer's share (N, Q, C) of the weighted vote."""
        sums = tally(self.codes, self.pool.trust, self.pool_proba.shape[2])
        return sums / np.maximum(sums.sum(axis=2, keepdims=True), 1)

    def votes(self, weights: np.ndarray) -> np.ndarray:
        """Return log odds (N, Q, C). They grow as a root, as errors correlate."""
        n_votes = np.einsum("nmq,m->nq", self.codes >= 0, self.pool.trust).clip(1)
        sums = tally(self.codes, weights, self.pool_proba.shape[2])
        units = self.unit
        if self.codes.shape[2] > 1:  # a source is seldom wrong to leave a rare tag out
            rates = _log(self.pool.rates[None], _TAG_FLOOR)[0]
            units = units + _RARITY * (rates - rates.min(axis=1, keepdims=True))
        return units * sums / np.sqrt(n_votes)[..., None]

    def abstained(self) -> np.ndarray:
        """Return 1 (N, Q, 1) where no source answered."""
        return 1.0 * (self.codes.max(axis=1)[..., None] < 0)

    def first_guess(self) -> np.ndarray:
        """Return the probabilities (N, Q, C) whose errors the correction learns."""
        power = _POOL_WEIGHT + (1 - _POOL_WEIGHT) * self.abstained()
        votes = self.votes(self.pool.trust * (1 + self.confidence_ranks / 2))
        return softmax(votes + power * _log(self.pool_proba, _POOL_FLOOR), axis=2)


def _log(proba: np.ndarray, floor: float) -> np.ndarray:
    return np.log(proba + floor / proba.shape[2])


class LabeledEvidence(NamedTuple):
    """What the true labels imply for some rows."""

    proba: np.ndarray  # (N, Q, C), by the features alone
    counts: np.ndarray  # (N, Q, 2, C): true answers found and expected for this vote
    residual: np.ndarray  # (N, Q C)
    variance: np.ndarray  # (N,)


def score(evidence: WeakEvidence, labeled: LabeledEvidence) -> np.ndarray:
    """Return scores (N, Q, C, D), in the order of the priors' table.

    The last two are repeated for each source.
    """
    guess, pool_proba = evidence.first_guess(), _log(evidence.pool_proba, _POOL_FLOOR)
    floored, top = _log(labeled.proba, _LABELED_FLOOR), np.sort(guess, axis=2)
    knee = _KNEE / np.sqrt(guess.shape[2])
    corrected = guess + labeled.residual.reshape(guess.shape)
    alone = np.eye(len(trust := evidence.pool.trust))
    counts = np.log(labeled.counts + _PSEUDO_ROWS / np.sqrt(guess.shape[2]))
    votes, n_labeled = evidence.votes(trust), labeled.counts[:, :, 0].sum(2)[..., None]
    scores = [
        votes,
        pool_proba,
        pool_proba * evidence.abstained(),
        np.broadcast_to(_log(evidence.pool.rates[None], _RATE_FLOOR), guess.shape),
        _log(labeled.proba, 1e-3),
        floored,
        # What holds only for uncertain rows, as picked ones are, must not bias the
        # rest.
        floored * (top[..., -2] / top[..., -1])[..., None],
        np.arcsinh(corrected / knee) - np.arcsinh(guess / knee),
        counts[:, :, 0] - counts[:, :, 1],
        votes * evidence.pool.is_predictable / (1 + n_labeled),
        evidence.unit * guess * labeled.variance[:, None, None],
        *(evidence.votes(one) for one in alone),
        *(evidence.votes(one * trust * evidence.confidence_ranks) for one in alone),
    ]
    return np.stack(scores, axis=3)


def priors(pool: Pool) -> list[Normal]:
    """Return the parts of the prior on the weights of `score`."""
    n_sources = len(pool.trust)
    masses = np.array(_MASSES_IF_PREDICTABLE if pool.is_predictable else _MASSES)
    if pool.trust.max() < 1:  # their disagreement shows that none is excellent
        masses[1] /= 100
    repeats = [1] * (len(_PRIORS) - 2) + [n_sources] * 2
    means, deviations = np.repeat([*_PRIORS.values()], repeats, axis=0).T
    if n_sources == 1:  # its own vote is the whole vote
        deviations[:, -2] = 1e-3
    return [*map(Normal, means, map(np.diag, deviations**2), np.log(masses))]
