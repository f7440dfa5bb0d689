"""What the commands say about a team's work, and whose files they may write."""

from collections import Counter
from pathlib import Path

from .._tables import is_free
from .._utils import count, listing, shell_words
from ..labeling import (
    Agreement,
    Job,
    PersonRecord,
    Session,
    is_found,
    left_out,
    names_in,
    owner_of,
    person,
    same_file,
)
from ._printing import command, say

_FEW_ROWS = 30
_MAX_PEOPLE = 20


def say_team(session: Session) -> None:
    """Say how far the people agree, if several have answered."""
    job = session.job
    if job.team:
        files = listing(session.store.files, 12) or "none yet"
        say(f"The team's files: {files}.")
    if unused := left_out(job, session.source):
        names = {person(x): x for x in [*unused.values(), job.by] if x}
        team = shell_words(",".join(names[key] for key in sorted(names)))
        say(
            f"Warning: other people's files are not used: {listing(unused)}. To use "
            f"them, add --team {team} or list them under --labels."
        )
    if (agreement := session.agreement()) is not None:
        _say_agreement(session, agreement)
    say(*session.team_notes())


def _say_agreement(session: Session, found: Agreement) -> None:
    rows = count(found.n_rows, "row")
    if found.alpha is not None:
        text = f"Agreement: Krippendorff's alpha is {found.alpha:.2f}"
        if found.interval is not None:
            text += " (95% interval {:.2f} to {:.2f})".format(*found.interval)
        few = ", which is too few to rely on" * (found.n_rows < _FEW_ROWS)
        say(f"{text}, on {rows} that several people labelled independently{few}.")
    elif found.n_rows:
        say(f"Agreement: the independent answers are all the same, on {rows}.")
    elif len(found.people) > 1:
        say("Agreement: no row has two independent answers yet.")
    people = sorted(found.people, key=lambda one: -one.n_answers)
    say(*(f"  {one.name}: {_describe_person(one)}." for one in people[:_MAX_PEOPLE]))
    if len(people) > _MAX_PEOPLE:
        say(f"  and {len(people) - _MAX_PEOPLE:,} more, with fewer answers.")
    if not found.n_disputed:
        return
    text = f"{count(found.n_disputed, 'row')} disputed and not settled."
    if n_audit := sum(dispute.is_audit for dispute in session.disputes()):
        text += (
            f" The audit has {n_audit:,} of them, and assumes the worst case until "
            "they have a ruling."
        )
    say(f"{text} To list them:", command("review", session.job, session.job.labels))


def _describe_person(one: PersonRecord) -> str:
    parts = [count(one.n_answers, "answer")]
    if one.n_compared:
        parts.append(
            f"agreed with a colleague in {one.n_agreed:,} of {one.n_compared:,}"
        )
    if one.n_judged:
        parts.append(f"upheld in {one.n_upheld:,} of {count(one.n_judged, 'ruling')}")
    if one.accuracy is not None:
        parts.append(f"an estimated {one.accuracy:.0%} right")
    return "; ".join(parts)


def answers_cell(session: Session, row: int) -> str:
    """Return who said what of a row, and where if a name does not tell them apart."""
    votes, each = session.answers.votes[row], []
    n_given = Counter((vote.person, vote.is_ruling) for vote in votes)
    for vote in votes:
        who = vote.by or vote.where
        if vote.by and n_given[vote.person, vote.is_ruling] > 1:
            who += f" ({vote.where})"
        each.append(f"{who}{' ruled' * vote.is_ruling}: {vote.label}")
    return " | ".join(each) or session.answers.label[row]


def is_in_a_team(session: Session) -> bool:
    """Tell whether --team was given or, by a colleague's file, perhaps forgotten."""
    job, answers = session.job, session.answers
    names = {name for row in answers.voted for name in answers.answered_by[row]}
    others = sorted(names - {person(job.by or "")})
    return bool(job.team) or any(owner_of(x, job, others) for x in session.store.files)


def warn_if_folder_is_private(session: Session, out: Path) -> None:
    """Warn if no colleague's file is in the output's folder: it may be private."""
    job = session.job
    others = [name for name in job.team if person(name) != person(job.by or "")]
    if not others or not is_found(out, job) or same_file(out.parent, job.data.parent):
        return
    beside = (x for x in session.store.files if same_file(x.parent, out.parent))
    if not any(owner_of(path, job, [*job.team]) in others for path in beside):
        say(
            f"Colleagues will find {out} only if they work in {out.resolve().parent} "
            "too. Otherwise, run the commands in the folder that holds the data."
        )


def labels_with(job: Job, new: Path) -> list[Path]:
    """Return --labels with a new file added, unless --team would find it anyway."""
    labels = [path for path in job.labels if not same_file(path, new)]
    if job.team and is_found(new, job):
        return labels
    if job.team:
        stem = f"next-{person(job.by)}" if job.by else "review"
        say(
            f"Colleagues must list {new} under --labels too. --team would find it "
            f"automatically under a name such as {stem}{new.suffix}."
        )
    return [*labels, new]


def check_is_own(job: Job, out: Path, session: Session | None = None) -> None:
    """Refuse to write a file that is named after someone else, or holds their rows."""
    names = [owner_of(out, job, list(job.team)) or ""]
    if session is not None and not is_free(out):
        names += sorted(names_in(out, job, session.source))
    for name in names:
        if person(name) not in ("", person(job.by or "")):
            raise FileExistsError(
                f"{out} is for {name}, and only they may write to it. Choose another "
                f"--out or, if that is you, give --by {name}."
            )
