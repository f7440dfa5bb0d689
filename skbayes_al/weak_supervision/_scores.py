"""The scores that each answer gets for a row, and the priors on their weights."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ._pool import tally
from ._stacking import Normal

# All that follows was chosen on the tuning sets of benchmarks/weak_labels.py.
_POOL_FLOOR, _CHECKED_FLOOR, _KNEE = 0.03, 0.05, 0.15
_VOTE = 1.8, 0.2  # a vote's log odds are the first, plus the second times log(C - 1)
_POOL_WEIGHT = 0.5
# Each row is a kind of source: its prior probability, then the means and deviations of
# the weights on the vote, the pool's opinion, that opinion again where the sources are
# silent, the checked rows' model, the correction, the correction's variance, a source's
# own vote and its confidence.
_KINDS = [
    (
        0.80,
        [1, 0.5, 0.4, 0.3, 0.4, -0.4, 0, 0.7],
        [0.1, 0.3, 0.2, 0.1, 0.5, 0.2, 0.3, 1],
    ),
    (
        0.10,
        [1.8, 0.5, 0.4, 0.2, 0.2, 0, 0, 0.5],
        [0.5, 0.3, 0.2, 0.2, 0.3, 0.2, 0.4, 1],
    ),
    (0.05, [0.7, 0, 0, 1, 0, 0, 0, 0.5], [0.5, 0.1, 0.1, 0.2, 0.2, 0.1, 0.5, 0.7]),
    (0.05, [0, 0, 0, 1, 0, 0, 0, 0], [0.03] * 8),
]
_N_SHARED = 6


class Evidence(NamedTuple):
    """What is known of some rows without any true label."""

    codes: np.ndarray  # (N, M, Q)
    trust: np.ndarray  # (M,)
    sureness: np.ndarray  # (N, M)
    opinion: np.ndarray  # (N, Q, C)

    def take(self, rows: np.ndarray) -> "Evidence":
        codes, trust, sureness, opinion = self
        return Evidence(codes[rows], trust, sureness[rows], opinion[rows])

    @property
    def unit(self) -> float:
        """The log odds that a usual source's vote adds."""
        return _VOTE[0] + _VOTE[1] * np.log(self.opinion.shape[2] - 1)

    def shares(self) -> np.ndarray:
        """Return each answer's share (N, Q, C) of the weighted vote."""
        sums = tally(self.codes, self.trust, self.opinion.shape[2])
        return sums / np.maximum(sums.sum(axis=2, keepdims=True), 1)

    def votes(self, weights: np.ndarray) -> np.ndarray:
        """Return log odds (N, Q, C). They grow as a root, since sources err alike."""
        n_votes = np.einsum("nmq,m->nq", self.codes >= 0, self.trust).clip(1)
        sums = tally(self.codes, weights, self.opinion.shape[2])
        return self.unit * sums / np.sqrt(n_votes)[..., None]

    def silence(self) -> np.ndarray:
        """Return 1 (N, Q, 1) where no source answered."""
        return (self.codes < 0).all(axis=1)[..., None] * 1.0

    def first_guess(self) -> np.ndarray:
        """Return the probabilities (N, Q, C) whose errors the correction learns."""
        power = _POOL_WEIGHT + (1 - _POOL_WEIGHT) * self.silence()
        votes = self.votes(self.trust * (1 + self.sureness / 2))
        return softmax(votes + power * _log(self.opinion, _POOL_FLOOR), axis=2)


def _log(proba: np.ndarray, floor: float) -> np.ndarray:
    return np.log(proba + floor / proba.shape[2])


def score(
    evidence: Evidence, checked: np.ndarray, residual: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Return scores (N, Q, C, D), given the checked rows' model and the correction."""
    guess, opinion = evidence.first_guess(), _log(evidence.opinion, _POOL_FLOOR)
    knee = _KNEE / np.sqrt(guess.shape[2])
    corrected = guess + residual.reshape(guess.shape)
    alone = np.eye(len(evidence.trust))
    scores = [
        evidence.votes(evidence.trust),
        opinion,
        opinion * evidence.silence(),
        _log(checked, _CHECKED_FLOOR),
        np.arcsinh(corrected / knee) - np.arcsinh(guess / knee),
        evidence.unit * guess * variance[:, None, None],
        *(evidence.votes(one) for one in alone),
        *(evidence.votes(one * evidence.trust * evidence.sureness) for one in alone),
    ]
    return np.stack(scores, axis=3)


def priors(n_sources: int) -> list[Normal]:
    """Return the parts of the prior on the weights of `score`."""
    repeats = [1] * _N_SHARED + [n_sources] * 2
    found = []
    for mass, means, deviations in _KINDS:
        variances = np.repeat(deviations, repeats) ** 2
        if n_sources == 1:  # its own vote is the whole vote
            variances[_N_SHARED] = 1e-6
        found.append(Normal(np.repeat(means, repeats) * 1.0, np.diag(variances), mass))
    return found
