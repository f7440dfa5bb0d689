"""What a slow or absent colleague holds up, and how to continue without them."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from ..._utils import count, listing
from .._claims import drawing_order
from .._model import Snapshot
from ._assignment import Assignment

_MIN_DRAWN = 5
_FAR = 1.5  # three times the rows skipped by someone whose colleagues have drawn none


def _holes(now: Snapshot, team: Assignment) -> tuple[np.ndarray, np.ndarray]:
    """Return the drawing order up to its last answer, and who has yet to reach each.

    That is -1 for a row that is answered, or that its owner has passed over.
    """
    answers, order = now.answers, drawing_order(now)
    done = np.flatnonzero(((answers.reason != "") & ~answers.unanswered)[order])
    order = order[: done[-1] + 1 if len(done) else 0]
    reached = np.full(len(team.members), -1)
    for place in done:
        for name in team.names.keys() & answers.answered_by[order[place]]:
            reached[team.members.index(name)] = place
    owners = team.owners(now)[order]
    is_ahead = now.unanswered[order] & (np.arange(len(order)) > reached[owners])
    return order, np.where(is_ahead, owners, -1)


def _in_another_order(now: Snapshot, team: Assignment) -> list[str]:
    """Return the members whose drawn rows come too late to be from this order."""
    answers, order = now.answers, drawing_order(now)
    is_drawn = answers.reason != ""
    n_passed = np.cumsum((now.unanswered & ~is_drawn)[order])
    # Rows that were added since a draw fall among its rows.
    is_drawn &= np.isin(answers.drawn_from, [0, len(is_drawn)])
    passed: dict[str, list[int]] = defaultdict(list)
    for place in np.flatnonzero(is_drawn[order]):
        for name in answers.answered_by[order[place]] + answers.waits_for[order[place]]:
            passed[name].append(n_passed[place])
    return [
        name
        for key, name in team.names.items()
        if len(passed[key]) >= _MIN_DRAWN
        if np.median(passed[key]) > _FAR * len(passed[key]) * len(team.members)
    ]


def reached_by_all(now: Snapshot, team: Assignment) -> Snapshot:
    """Leave out the audit answers beyond the point that the slowest member has reached.

    Any prefix of the order is a random sample. If the cut would drop most of the audit,
    nothing is cut, and the claims assume the worst case for the missing rows.
    """
    answers = now.answers
    if not team.members or not answers.audited.any():
        return now
    order, waiting = _holes(now, team)
    if not (waiting >= 0).any():
        return now
    is_late = answers.reason == "audit"
    is_late[order[: (waiting >= 0).argmax()]] = False
    if 2 * (is_late & answers.audited).sum() > answers.audited.sum():
        return now
    answers = replace(
        answers,
        label=np.where(is_late, "", answers.label),
        reason=np.where(is_late, "", answers.reason),
        skipped=answers.skipped & ~is_late,
        disputed=answers.disputed & ~is_late,
    )
    return replace(now, answers=answers)


def team_notes(now: Snapshot, team: Assignment, is_search: bool) -> list[str]:
    """Say whom the random rows wait for, and whether this person's share is done."""
    if len(team.members) < 2:
        return []
    notes, names = [], list(team.names.values())

    def each(owners: np.ndarray) -> str:
        counts = sorted(Counter(owners.tolist()).items())
        return listing(f"{names[at]} ({count(n, 'row')})" for at, n in counts)

    away = (
        "If someone is away, leave them out of --team, and their rows go to the others"
    )
    found = _holes(now, team)[1]
    # People stop at slightly different places, which costs an audit little.
    is_early = found[: len(found) if is_search else int(0.8 * len(found))] >= 0
    if mismatched := _in_another_order(now, team):
        notes.append(
            f"The {'random' if is_search else 'audit'} rows of {listing(mismatched)} "
            "were drawn in a different random order. Everyone needs the same --seed "
            "and --id, or the results are less precise and two people get the same "
            "rows."
        )
    elif is_early.any():
        waiting = found[found >= 0]
        what = "The search's random rows wait" if is_search else "The audit waits"
        how = "" if is_search else ", through suggest --audit or the page"
        notes.append(
            f"{what} for {each(waiting)}, since the sample is only random if no row is "
            f"left out. {away}{how}."
        )
    left = now.open & now.encoding.readable & now.is_first_copy
    if team.is_shared and left.any() and not (left & team.share(now)).any():
        notes.append(
            f"Your share is done. The rest is for {each(team.owners(now)[left])}. "
            f"{away}."
        )
    return notes
