"""Which of one row's records still count, and what they come to."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from ..._tables import as_text
from ._people import person
from ._records import Record
from ._stamps import UNRULED


class Vote(NamedTuple):
    """An answer that its giver has not taken back. ``by`` is "" if they are unknown.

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


def still_standing(records: Sequence[Record]) -> list[Record]:
    """Return the records that decide a row's answer, the weightiest first.

    Those are its rulings, or else the answers that no correction has replaced. Answers
    that knew nothing of each other all stand, and a label goes before a skip.
    """
    said = [record for record in records if record.is_said]
    if len(said) < 2:
        return said
    if reviews := [record.file for record in said if record.overrides]:
        last = max(reviews)  # with no round to go by, the order of the files decides
        if not any(record.change and record.file >= last for record in said):
            said = [r for r in said if r.overrides and r.file == last]
        else:
            said = [record for record in said if not record.overrides]
    said = _unreplaced(said)
    rulings = [r for r in said if r.is_ruling and r.change != UNRULED]
    return rulings or [record for record in said if not record.is_ruling] or said


def _unreplaced(said: list[Record]) -> list[Record]:
    said = [r for r in said if not any(other.replaces(r) for other in said)] or said
    # Of one person's two reviews that were made from the same labels, the later counts.
    last: dict[tuple[str, bool], int] = {}
    for record in said:
        if record.in_review:
            key = record.person, record.is_ruling
            last[key] = max(last.get(key, 0), record.file)
    said = [r for r in said if not r.in_review or r.file == last[r.person, r.is_ruling]]
    return sorted(
        said, key=lambda r: (not r.answer, r.is_withdrawal, -r.time, r.person, r.answer)
    )


def first_asked(standing: Sequence[Record]) -> Record:
    """Return the record that gives a row its place in the order: no second opinion."""
    named = [(r.stamp[:2], r) for r in standing if r.by and r.answer and r.stamp]
    return min(named, key=lambda pair: pair[0])[1] if named else standing[0]


def votes_of(records: Sequence[Record], standing: Sequence[Record]) -> tuple[Vote, ...]:
    """Return each person's labels and the rulings, by name and then newest first."""
    said = [r for r in records if r.is_said and not (r.overrides or r.is_ruling)]
    votes: dict[tuple[str, bool, str], Vote] = {}
    for record in [*_unreplaced(said), *standing]:
        if record.answer:
            stamp, is_ruling = record.stamp, record.is_ruling or record.overrides
            is_blind = not (is_ruling or (stamp and stamp.is_second_opinion))
            vote = Vote(record.by, record.answer, record.where, is_ruling, is_blind)
            votes.setdefault((record.person, is_ruling, record.answer), vote)
    return tuple(sorted(votes.values(), key=lambda vote: vote.person))


def in_play(votes: Sequence[Vote]) -> list[Vote]:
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
    return as_text(float(f"{median(values):.12g}")), max(values) - min(
        values
    ) > tolerance
