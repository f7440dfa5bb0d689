"""Which of one row's records still count, and the label that they vote for."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from ..._tables import as_text
from ._people import person
from ._records import Record
from ._stamps import UNRULED


class Vote(NamedTuple):
    """An answer that has not been withdrawn. ``by`` is "" for an unknown person.

    It ``is_blind`` if it was given without sight of the row's other answers, and was
    not asked for because of them.
    """

    by: str
    label: str
    where: str
    is_ruling: bool
    is_blind: bool

    @property
    def person(self) -> str:
        return person(self.by)


def active_records(records: Sequence[Record]) -> list[Record]:
    """Return the records that decide a row's answer, in order of precedence.

    Those are its rulings, or else the answers that no correction has replaced.
    Independent answers all count, and a label goes before a skip.
    """
    responses = [record for record in records if record.has_response]
    if len(responses) < 2:
        return responses
    if reviews := [record.file for record in responses if record.overrides]:
        last = max(reviews)  # with no round to go by, the order of the files decides
        if not any(record.change and record.file >= last for record in responses):
            responses = [r for r in responses if r.overrides and r.file == last]
        else:
            responses = [record for record in responses if not record.overrides]
    responses = _unreplaced(responses)
    rulings = [r for r in responses if r.is_ruling and r.change != UNRULED]
    return (
        rulings or [record for record in responses if not record.is_ruling] or responses
    )


def _unreplaced(responses: list[Record]) -> list[Record]:
    responses = [
        r for r in responses if not any(other.replaces(r) for other in responses)
    ] or responses
    # Of one person's two reviews that were made from the same labels, the later counts.
    last: dict[tuple[str, bool], int] = {}
    for record in responses:
        if record.in_review:
            key = record.person, record.is_ruling
            last[key] = max(last.get(key, 0), record.file)
    responses = [
        r for r in responses if not r.in_review or r.file == last[r.person, r.is_ruling]
    ]
    return sorted(
        responses,
        key=lambda r: (not r.answer, r.is_withdrawal, -r.time, r.person, r.answer),
    )


def first_asked(active: Sequence[Record]) -> Record:
    """Return the record that dates a row: its first answer, not a second opinion."""
    named = [(r.stamp[:2], r) for r in active if r.by and r.answer and r.stamp]
    return min(named, key=lambda pair: pair[0])[1] if named else active[0]


def votes_of(records: Sequence[Record], active: Sequence[Record]) -> tuple[Vote, ...]:
    """Return each person's labels and the rulings, by name and then newest first."""
    responses = [
        r for r in records if r.has_response and not (r.overrides or r.is_ruling)
    ]
    votes: dict[tuple[str, bool, str], Vote] = {}
    for record in [*_unreplaced(responses), *active]:
        if record.answer:
            stamp, is_ruling = record.stamp, record.is_ruling or record.overrides
            is_blind = not (is_ruling or (stamp and stamp.is_second_opinion))
            vote = Vote(record.by, record.answer, record.where, is_ruling, is_blind)
            votes.setdefault((record.person, is_ruling, record.answer), vote)
    return tuple(sorted(votes.values(), key=lambda vote: vote.person))


def deciding_votes(votes: Sequence[Vote]) -> list[Vote]:
    """Return the votes that a row's label is chosen from."""
    return [vote for vote in votes if vote.is_ruling] or list(votes)


def consensus(labels: Sequence[str], tolerance: float | None) -> tuple[str, bool]:
    """Return the commonest label and whether it is disputed, whatever their order.

    Numbers, which have a ``tolerance``, give their median.
    """
    if len(counts := Counter(labels)) == 1:
        return labels[0], False
    if tolerance is None:
        return min(counts, key=lambda label: (-counts[label], label)), True
    values = [*map(float, labels)]
    is_disputed = max(values) - min(values) > tolerance
    return as_text(float(f"{median(values):.12g}")), is_disputed
