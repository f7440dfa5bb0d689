"""One person's next rows: picks, with the overlap and second opinions among them."""

from collections.abc import Callable

import numpy as np

from .._claims import reserved
from .._model import Snapshot
from .._store import Answers, row_key
from ._aggregation import Aggregation
from ._assignment import Assignment

_OVERLAP, _SECOND_OPINIONS = 0.1, 1 / 3  # of a person's rows, at most
_MAX_ANSWERS = 3


def mixed_picks(
    now: Snapshot,
    mine: Answers,
    team: Assignment,
    aggregation: Aggregation,
    n_rows: int,
    allowed: np.ndarray,
    pick: Callable[[int, np.ndarray], np.ndarray],
    is_search: bool,
) -> np.ndarray:
    """Return ``n_rows`` of the ``allowed`` rows, given a way to ``pick`` from a mask.

    The three kinds are shuffled together, so that a row's position does not reveal its
    kind. Within a kind, the best come first.
    """
    answers = now.answers
    (is_reserved := np.zeros_like(allowed))[reserved(now)] = True
    free = allowed & now.open & team.share(now)
    askable = allowed & team.askable(now, mine) & (answers.reason != "audit")
    # A search has no overlap: it must rank every row, and random ones waste time.
    is_open = team.overlap & ~is_reserved & (not is_search) & (len(team.members) > 1)
    is_open &= now.encoding.copies == np.arange(len(free))
    free &= ~is_open[now.encoding.copies] | answers.listed
    overlap = _overlap(now, team, askable & team.overlap, is_open)
    seconds = _second_opinions(answers, team, aggregation, askable)

    rng = np.random.default_rng([row_key(team.me), int((~mine.unanswered).sum())])
    n_overlap = min(int(_OVERLAP * n_rows + rng.random()), len(overlap))
    n_seconds = int(_SECOND_OPINIONS * n_rows + rng.random())
    n_seconds = min(n_seconds, len(seconds), n_rows - n_overlap)
    # As the pool runs out, these go before the rows reserved for audits.
    n_fresh = int((free & ~answers.listed & ~(is_reserved & (not is_search))).sum())
    n_spare = max(n_rows - n_overlap - n_seconds - n_fresh, 0)
    n_overlap = min(n_overlap + n_spare, len(overlap))
    free[overlap[:n_overlap]] = False
    picks = pick(n_rows - n_overlap - n_seconds, free)
    kinds = [picks, overlap[:n_overlap], seconds[: n_rows - n_overlap - len(picks)]]
    places = rng.permutation(np.repeat(range(3), [*map(len, kinds)]))
    rows = np.empty(len(places), dtype=int)
    for number, kind in enumerate(kinds):
        rows[places == number] = kind
    return rows


def _overlap(
    now: Snapshot, team: Assignment, askable: np.ndarray, is_open: np.ndarray
) -> np.ndarray:
    """Return this person's overlap rows, starting with those already handed out.

    The others come in a fixed order, so that two people get the same rows without
    seeing each other's files.
    """
    answers, begun = now.answers, []
    is_new = ~answers.listed & answers.unanswered
    for row in _by_key(team, askable & ~is_new):
        asked = {*answers.answered_by[row], *team.pending(answers, row)}
        others = [name for name in team.ranking(row) if name not in asked]
        if (asked or is_open[row]) and team.me in others[: max(2 - len(asked), 0)]:
            begun.append(row)
    new = _by_key(team, askable & is_new & is_open)
    return np.r_[np.array(begun, dtype=int), new[team.is_in_pair(new)]]


def _by_key(team: Assignment, mask: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return rows[np.argsort(team.keys[rows], kind="stable")]


def _second_opinions(
    answers: Answers, team: Assignment, aggregation: Aggregation, askable: np.ndarray
) -> np.ndarray:
    """Return this person's disputed and suspect rows, most suspect first."""
    suspects = dict.fromkeys(np.flatnonzero(answers.disputed).tolist(), 1.0)
    suspects |= aggregation.suspects(answers)
    rows = []
    for row in sorted(suspects, key=lambda row: (-suspects[row], team.keys[row])):
        done = answers.answered_by[row]
        # An overlap row needs both its answers first, or the agreement would be biased.
        if (
            askable[row]
            and 1 + team.overlap[row] <= len(done) < _MAX_ANSWERS
            and not team.pending(answers, row)
            and next((x for x in team.ranking(row) if x not in done), "") == team.me
        ):
            rows.append(row)
    return np.array(rows, dtype=int)
