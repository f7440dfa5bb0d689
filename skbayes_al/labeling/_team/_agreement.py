"""Inter-annotator agreement, each person's record, and the open disputes."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from .._store import Answers, Vote, person
from .._task import Task
from ._alpha import alpha


@dataclass(frozen=True)
class PersonRecord:
    """One person's answers: against colleagues' blind ones, and against rulings.

    ``accuracy`` is the label model's estimate, where there is one.
    """

    name: str
    n_answers: int
    n_compared: int
    n_agreed: int
    n_judged: int
    n_upheld: int
    accuracy: float | None


@dataclass(frozen=True)
class Agreement:
    """Krippendorff's ``alpha`` on the ``n_rows`` rows with several blind answers."""

    alpha: float | None
    interval: tuple[float, float] | None
    n_rows: int
    n_disputed: int
    people: list[PersonRecord]


@dataclass(frozen=True)
class Dispute:
    """A row whose answers, or whose rulings, differ."""

    row: int
    is_audit: bool
    answers: tuple[Vote, ...]


def disputes(answers: Answers, sampled: Container[int]) -> list[Dispute]:
    """List the audit's disputes first, since claims wait for them, and then ties."""

    def lead(row: int) -> int:
        counts = Counter(vote.label for vote in answers.contenders(row))
        (_, first), (_, second) = counts.most_common(2)
        return first - second

    found = [
        Dispute(
            row, answers.reason[row] == "audit" or row in sampled, answers.votes[row]
        )
        for row in np.flatnonzero(answers.disputed).tolist()
    ]
    return sorted(found, key=lambda one: (not one.is_audit, lead(one.row)))


def newest(votes: Sequence[Vote]) -> dict[str, Vote]:
    """Return one answer for each person, leaving out rulings."""
    return {vote.person: vote for vote in votes[::-1] if not vote.is_ruling}


def agreement(
    answers: Answers,
    task: type[Task],
    team: Sequence[str],
    accuracy: Mapping[str, float],
) -> Agreement | None:
    """Sum up the answers, if they come from several people or are disputed."""

    def agree(first: str, second: str) -> bool:
        if answers.tolerance is None:
            return first == second
        return abs(float(first) - float(second)) <= answers.tolerance

    spellings: Counter[str] = Counter()
    tally: Counter[tuple[str, str]] = Counter()
    units = []
    for row in answers.voted:
        votes = [vote for vote in newest(answers.votes[row]).values() if vote.by]
        for vote in votes:
            spellings[vote.by] += 1
            tally[vote.person, "answers"] += 1
            if answers.ruled[row] and (ruling := answers.label[row]):
                tally[vote.person, "judged"] += 1
                tally[vote.person, "upheld"] += agree(vote.label, ruling)
        # Second opinions go to uncertain rows, so they would understate the agreement.
        if len(blind := [vote for vote in votes if vote.is_blind]) > 1:
            units.append([vote.label for vote in blind])
            for vote, other in permutations(blind, 2):
                tally[vote.person, "compared"] += 1
                tally[vote.person, "agreed"] += agree(vote.label, other.label)
    if len({*map(person, spellings)}) < 2 and not answers.disputed.any():
        return None
    commonest_last = sorted(spellings, key=lambda name: (spellings[name], name))
    names = {person(name): name for name in [*commonest_last, *team]}
    kinds = "answers", "compared", "agreed", "judged", "upheld"
    people = []
    for key in sorted(names):
        n, compared, agreed, judged, upheld = (tally[key, kind] for kind in kinds)
        estimate = accuracy.get(key)
        people.append(
            PersonRecord(names[key], n, compared, agreed, judged, upheld, estimate)
        )
    n_disputed = int(answers.disputed.sum())
    return Agreement(*alpha(units, task), len(units), n_disputed, people)
