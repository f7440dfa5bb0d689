"""The model of the pool's weak labels, which needs no true label.

A classifier is fitted to their weighted vote. A source's random errors differ from row
to row, so where its answer differs from that of similar rows, it is likelier to be
wrong.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._containers import take_rows
from ._answers import Answers
from ._columns import Ranks
from ._held_out import Fitted, fit_held_out
from ._label_model import fit_label_model
from ._rows import WeakRows
from ._seen import SeenRows

_FULL_TRUST = 0.85  # the accuracy of a source whose vote counts as 1
_MAX_TRUST = 1.25  # sources that copy each other look more accurate than they are
_SIGNIFICANT = 3.0  # standard errors
_CHANGED = 0.05  # the share of the votes that must change, to learn from them again


@dataclass(frozen=True)
class Pool:
    """The sources' weights, and the model of their vote."""

    model: Fitted
    seen: SeenRows | None
    held_out: np.ndarray  # (N, Q, C), for the rows that were seen
    trust: np.ndarray  # (M,)
    ranks: list[Ranks]
    rates: np.ndarray  # (Q, C), of the votes
    is_predictable: bool  # the features predict the votes better than chance

    def predict_vote(self, X: Any) -> np.ndarray:
        """Return the vote (N, Q, C) that is expected, given only other rows' votes."""
        if self.seen is None:
            return self.model(X)
        found = self.seen.find(X)
        proba = self.held_out[found].astype(float)
        if len(new := np.flatnonzero(found < 0)):
            proba[new] = self.model(take_rows(X, new))
        return proba

    def confidence_ranks(self, answers: Answers) -> np.ndarray:
        """Return the ranks (N, M) of the sources' confidences."""
        pairs = zip(self.ranks, answers.confidences.T, strict=True)
        return np.column_stack([rank(values) for rank, values in pairs])


def tally(codes: np.ndarray, weights: np.ndarray, n_answers: int) -> np.ndarray:
    """Return the sums (N, Q, C) of the sources' weights, (M,) or (N, M), by answer."""
    n_rows, n_sources, n_questions = codes.shape
    weights = np.broadcast_to(weights, (n_rows, n_sources))
    sums = np.zeros((n_rows, n_questions, n_answers + 1))  # the last is for abstentions
    rows, questions = np.ogrid[:n_rows, :n_questions]
    for source in range(n_sources):
        sums[rows, questions, codes[:, source]] += weights[:, source, None]
    return sums[..., :-1]


def answered_rows(rows: WeakRows, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows that have an answer, and how often each counts.

    The first rows are the labelled ones, which count by ``weight``. The rest may hold
    them too, and then they do not count twice.
    """
    firsts, kinds = rows.distinct()
    own, others = np.split(kinds, [len(weight)])
    counts = np.maximum(
        np.bincount(own, weight, len(firsts)), np.bincount(others, None, len(firsts))
    )
    used = (counts > 0) & (rows.answers.codes[firsts] >= 0).any(axis=(1, 2))
    return firsts[used], counts[used].astype(float)


def fit_pool(template: Any, rows: WeakRows, weight: np.ndarray, n_answers: int) -> Pool:
    """Fit to rows that each have some answer."""
    X, answers, groups = rows
    n_rows, n_sources, n_questions = answers.codes.shape
    ranks, trust = [*map(Ranks, answers.confidences.T)], np.ones(n_sources)
    if not n_rows:
        empty = Fitted(None, (n_questions, n_answers))
        even = np.full(empty.shape, 1 / n_answers)
        return Pool(empty, None, np.empty(0), trust, ranks, even, False)
    seen = SeenRows(X)
    units = seen.first if groups is None else groups
    # Ties go by the row's content, so that neither a class nor a source is favoured.
    tie_breaks = np.modf(
        np.abs(seen.keys[seen.first, None]) * np.arange(1, n_answers + 1)
    )[0]

    def vote() -> np.ndarray:
        sums = tally(answers.codes, trust + 1e-6, n_answers)
        sums += 1e-9 * tie_breaks[:, None] * sums
        return sums.argmax(axis=2)

    def learn(votes: np.ndarray) -> tuple[Fitted, np.ndarray]:
        by_groups = groups is not None
        return fit_held_out(template, X, votes, weight, n_answers, units, by_groups)

    model, held_out = learn(votes := vote())
    if n_sources > 1:
        flat = answers.codes.swapaxes(1, 2).reshape(-1, n_sources)
        prior = held_out.reshape(-1, n_answers)
        trust = _trust(fit_label_model(flat, n_answers, prior).accuracy, n_answers)
        if ((better := vote()) != votes).any(axis=1).mean() > _CHANGED:
            model, held_out = learn(votes := better)
    rates = np.average(held_out, axis=0, weights=weight)
    logs = np.log((held_out + 1e-6) / (rates + 1e-6))
    gains = np.take_along_axis(logs, votes[..., None], 2).sum(axis=(1, 2))
    is_predictable = bool(gains.sum() > _SIGNIFICANT * np.linalg.norm(gains) + 1e-3)
    return Pool(
        model, seen, held_out.astype(np.float32), trust, ranks, rates, is_predictable
    )


def _trust(accuracy: np.ndarray, n_answers: int) -> np.ndarray:
    """Return the weights of a vote that is optimal for independent sources."""
    accuracy = np.append(accuracy, _FULL_TRUST)
    *log_odds, unit = np.log(accuracy * (n_answers - 1) / (1 - accuracy))
    return np.clip(np.divide(log_odds, unit), 0, _MAX_TRUST)
