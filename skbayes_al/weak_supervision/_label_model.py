"""How far to trust each source, from how they agree: a Dawid-Skene model.

Each source answers by its own confusion matrix, given the true class. Every row of that
matrix is shrunk toward the source's overall accuracy, so that many classes need no more
answers than two do. Shapes use N for rows, M for sources and C for classes.

Dawid and Skene (1979), "Maximum likelihood estimation of observer error-rates using the
EM algorithm"; Raykar et al. (2010), "Learning from crowds", for the prior.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax, logsumexp

_USUAL_SKILL = 0.7  # the share of answers that are not guesses
_SKILL_ROWS = 10.0  # the weight of that prior, in rows
_CONFUSION_ROWS = 20.0  # the weight of a source's accuracy in each true class
_POWERS = 0.0, 0.5, 1.0, 1.4, 2.0, 2.8
_MAX_STEPS = 30
_FLOOR = 1e-4


@dataclass(frozen=True)
class LabelModel:
    """Each row's class posterior, and each source's accuracy."""

    posterior: np.ndarray  # (N, C)
    accuracy: np.ndarray  # (M,), on the rows that the source answered


def fit_label_model(
    votes: np.ndarray,
    n_classes: int,
    prior: np.ndarray | None = None,
    truth: np.ndarray | None = None,
) -> LabelModel:
    """Fit to answers (N, M) that are numbers of classes, or -1 if missing, by EM.

    ``prior`` (N, C) holds probabilities that did not learn from the row's own answers.
    They are raised to the likeliest power, since a model of noisy answers is
    underconfident about the truth. ``truth`` (N,) has the known classes, and -1
    elsewhere.
    """
    n_rows, n_sources = votes.shape
    known = np.zeros((n_rows, n_classes))
    if truth is not None:
        known[truth >= 0] = -np.inf
        known[truth >= 0, truth[truth >= 0]] = 0
    one_hots = [one_hot(answers, n_classes) for answers in votes.T]
    confusions = np.tile(_guessing(_USUAL_SKILL, n_classes), (n_sources, 1, 1))
    rates, accuracy = np.full(n_classes, 1 / n_classes), np.zeros(n_sources)
    logs = None if prior is None else np.log(prior + _FLOOR / n_classes)
    posterior = np.zeros_like(known)
    for _ in range(_MAX_STEPS):
        evidence = known + sum(
            answers_of @ np.log(confusion).T
            for answers_of, confusion in zip(one_hots, confusions, strict=True)
        )
        before = [np.log(rates)] if logs is None else _tempered(logs)
        joint = max((evidence + b for b in before), key=lambda j: logsumexp(j, 1).sum())
        last, posterior = posterior, np.exp(log_softmax(joint, axis=1))
        rates = (posterior.sum(axis=0) + 1) / (n_rows + n_classes)
        for source, answers_of in enumerate(one_hots):
            accuracy[source], confusions[source] = _accuracy_and_confusions(
                (answers_of.T @ posterior).T
            )
        if np.abs(posterior - last).max(initial=0) < 1e-3:
            break
    return LabelModel(posterior, accuracy)


def one_hot(answers: np.ndarray, n_classes: int) -> sp.csr_array:
    """Return a matrix (N, C) with a 1 for each answer, and an empty row for -1."""
    rows = np.flatnonzero(answers >= 0)
    entries = np.ones(len(rows)), (rows, answers[rows])
    return sp.csr_array(entries, shape=(len(answers), n_classes))


def _tempered(logs: np.ndarray) -> list[np.ndarray]:
    return [log_softmax(power * logs, axis=1) for power in _POWERS]


def _guessing(skill: float, n_classes: int) -> np.ndarray:
    return skill * np.eye(n_classes) + (1 - skill) / n_classes


def _accuracy_and_confusions(counts: np.ndarray) -> tuple[float, np.ndarray]:
    """Return a source's accuracy and confusions, from counts of truth by answer."""
    n_classes = len(counts)
    usual = _guessing(_USUAL_SKILL, n_classes)[0, 0]
    accuracy = (counts.trace() + _SKILL_ROWS * usual) / (counts.sum() + _SKILL_ROWS)
    skill = (accuracy * n_classes - 1) / max(n_classes - 1, 1)
    counts = counts + _CONFUSION_ROWS * _guessing(skill, n_classes)
    return accuracy, counts / counts.sum(axis=1, keepdims=True)
