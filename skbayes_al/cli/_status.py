"""Fitting a session, and printing its status: counts, accuracy and when to stop."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._utils import count, listing
from ..labeling import (
    ADJECTIVES,
    LARGE_DESIGN_EFFECT,
    Audit,
    Best,
    ClassScore,
    Job,
    Note,
    Notes,
    Search,
    Session,
    Settling,
    Share,
    Status,
    Store,
    goal_of,
    has_references,
    open_source,
)
from ._printing import command, progress_bar, say, say_note
from ._team import say_team

_FEW_CLASSES = 12
_FEW_ROWS = 10


def prediction_session(
    job: Job, may_fall_back: bool = True, may_conflict: bool = False
) -> Session:
    """Open a session for predictions, ignoring --find CLASS, whose model only ranks."""
    without_find = replace(job, find=None) if job.sought else job
    source = open_source(without_find, notes := Notes(say_note))
    store = Store(without_find, source, notes, may_conflict=may_conflict)
    session = Session(without_find, notes, store=store, may_fall_back=may_fall_back)
    goal_of(job, store)  # still refuse a wrong --find
    return session


def fit(session: Session) -> Status:
    """Make the features, print the label counts and fit. Return the status."""
    with progress_bar() as progress:
        session.embed(progress=progress)
    say(f"Model: {session.model.describe(session.now())}.")
    status = session.status()
    _say_counts(session, status)
    for warning in status.warnings:
        say_note(Note(warning, is_warning=True))
    session.refit()
    has_names = session.store.listed_classes and not session.job.weak_labels
    if has_names and session.encoding.text_columns:
        _say_names(session)
    say_team(session)
    return status


def _say_counts(session: Session, status: Status) -> None:
    text = f"{count(status.n_labels, 'label')} to learn from"
    if status.counts:
        ranked = sorted(status.counts.items(), key=lambda item: (-item[1], item[0]))
        each = listing((f"{name} {n:,}" for name, n in ranked), len(ranked))
        kinds = count(len(ranked), session.task.noun)
        text += f", {'with' if session.job.task == 'tags' else 'in'} {kinds}: {each}"
    elif status.n_labels:
        values = session.answers.label[session.answers.training].astype(float)
        text += f", between {values.min():,.10g} and {values.max():,.10g}"
    say(f"{text}.")
    for number, noun, detail in [
        (
            status.n_skipped,
            "row",
            "marked skip: not used for training, and not asked for again",
        ),
        (status.n_blank, "row", "left blank in the label column: fill in at any time"),
        (status.n_audit_blank, "audit row", "left blank: label them in their order"),
        (status.n_unreadable, "label", "of unreadable images: not used for training"),
    ]:
        if number:
            say(f"{count(number, noun)} {detail}.")
    if status.n_copies:
        shared = (
            f"; {status.n_shared:,} got a label that way" if status.n_shared else ""
        )
        what, they = "Exact copies of another row", "Copies"
        if has_references(session.source):
            what, they = "Duplicates of another reference", "They"
        say(
            f"{what}: {status.n_copies:,}. {they} are asked for once and share their "
            f"label{shared}."
        )


def _say_names(session: Session) -> None:
    n_named = session.fit.n_named if session.fit else 0
    n_listed = len(session.store.listed_classes)
    if n_named:
        say(f"The model also learns from {n_named:,} of the {n_listed:,} names listed.")
    if n_named < n_listed:
        say(
            f"{'The other' if n_named else 'The listed'} names are not learnt from, as "
            "they say too little about the text. A description after a colon helps."
        )


def say_quality(
    session: Session, status: Status, every_class: bool, is_auditing: bool = False
) -> None:
    """Print the stopping rule's verdict or the best row, and the audit's scores."""
    if (best := session.best()) is not None:
        say_best(session, best)
    if session.fit is None:
        if status.n_labels and best is None:
            say(f"The model starts to learn once it has {session.task.needs}.")
        return
    if status.n_open and best is None:
        say(_settling(session.settling()))
    if (audit := session.audit()) is not None:
        _say_audit(session, audit, status, every_class)
    say(*session.sample_warnings(sample := session.sample()))
    lacks_audit = audit is None and not (is_auditing or sample.flaw)
    if lacks_audit and best is None and status.n_open:
        size = min(100, max(1, len(session.reserved_for_audits)))
        say(f"To measure accuracy, ask for random rows: suggest --audit {size}.")


def say_best(session: Session, best: Best) -> None:
    """Name the best row so far, and give the model's chance of a better one."""
    if not best.rows:
        return
    ids = listing((repr(session.source.ids[row]) for row in best.rows), 3)
    say(
        f"{ADJECTIVES[best.extreme].capitalize()}{' so far' * bool(best.n_unread)}: "
        f"{best.label}, in {'rows' if len(best.rows) > 1 else 'row'} {ids}, of "
        f"{best.n_read:,} read."
    )
    if best.chance is not None:
        among = f"among the {best.unread}"
        say(f"Chance of a better one {among}: {best.chance_text}. {best.caveat}")
    elif best.obstacle:
        say(best.obstacle)


def say_search(session: Session, search: Search) -> None:
    """Say how many rows of the class were found, and whether to read on."""
    name, recall = repr(search.name), f"{search.recall:.0%}"
    say(
        f"Found {count(search.n_found, 'row')} of {name}, in {search.n_read:,} read of "
        f"{search.n_rows:,}."
    )
    if search.n_copies_found:
        n_distinct = search.n_found - search.n_copies_found
        say(f"That is {n_distinct:,}, with copies counted once.")
    if session.store.classes and search.name not in session.store.classes:
        say(
            f"No label is {name} yet. Check its spelling against "
            f"{listing(map(repr, session.store.classes))}."
        )
    if search.n_read == search.n_rows:
        say("Every row has been read.")
    elif search.is_done:
        once = ", counting copies once" if session.status().n_copies else ""
        say(
            f"You can stop: with 95% certainty, at least {recall} of all the {name} "
            f"rows have been found{once}."
        )
    elif search.obstacle:
        say(search.obstacle)
    elif search.n_found and search.needs_random:
        say(
            f"The top-ranked rows have stopped giving matches. To show that {recall} "
            f"have been found, read random rows: {search.n_random_left:,} more will "
            f"do, if none is {name}. A larger -n takes fewer rounds."
        )
    else:
        say(f"Read on: it is too early to show that {recall} have been found.")


def say_how_to_export(session: Session, job: Job, search: Search) -> None:
    """At the end of a search in references, print the command that exports them."""
    is_over = search.is_done or not session.now().unanswered.any()
    if is_over and search.n_found and has_references(session.source):
        say("To write those that you found to a file for your reference manager:")
        say(command("predict", job, job.labels, ["--out", "included.ris"]))


def say_how_to_predict(job: Job, labels: Sequence[Path]) -> None:
    what = "rank all the rows" if job.find and not job.sought else "label all the rest"
    say(f"Or, to {what} with the model:", command("predict", job, labels))


def _settling(settling: Settling) -> str:
    if settling.unlearnt:
        return (
            "Predictions can't settle yet: the model has no label of "
            f"{listing(map(repr, settling.unlearnt))} to learn from. If a listed class "
            "has no rows, take it out of --classes."
        )
    if not settling.is_settled and all(check.passed for check in settling.checks):
        return "It is too early to tell whether predictions have settled."
    last = settling.checks[0]
    if settling.is_settled:
        return (
            "Predictions have settled for the labels seen so far: from "
            f"{settling.checks[-1].n_before:,} labels to {last.n_after:,} they changed "
            f"little. {settling.caveat}"
        ).strip()
    span = f"from {last.n_before:,} labels to {last.n_after:,}"
    if last.has_many_corrections:
        return (
            f"More labels still help: {last.n_corrected:,} of your last "
            f"{last.n_after - last.n_before:,} labels corrected the model's answer."
        )
    if last.passed:
        return (
            f"Predictions may be settling: {span} they changed little. More labels "
            "will show whether that lasts."
        )
    return (
        f"Predictions have not settled: {span} their agreement is "
        f"{math.floor(100 * last.agreement) / 100:.2f}, under {last.threshold}."
    )


def _say_audit(
    session: Session, audit: Audit, status: Status, every_class: bool
) -> None:
    n_right, n_rows, low, _ = audit.right
    noun, group = session.task.noun, session.source.group_column
    rows = "new rows like these" if group is None else f"new values of {group}"
    if audit.is_partial:
        rows = "rows like those that you have not labelled"
    if audit.is_narrowed:
        rows = "rows like those that the audit covers"
    if audit.omits_copies:
        rows += ", other than copies of training rows"
    basis = count(n_rows, "audit row")
    if audit.design_effect > LARGE_DESIGN_EFFECT:
        basis += f", worth about {count(round(n_rows / audit.design_effect), 'group')}"
    if audit.n_unknown:
        basis += f", and {audit.n_unknown:,} with no label"
    if audit.error is not None:
        error, least, most, baseline = map(_number, [*audit.error, audit.baseline])
        figure = f"{error} (95% interval {least} to {most})"
        if audit.n_unknown:
            figure = f"unknown, but {error} on those with a label"
        say(
            f"Average error on {rows}: {figure}, from {basis}.",
            f"Always answering {audit.constant} would be off by {baseline}. The range "
            f"from low to high held {n_right:,} of the {n_rows:,} true values.",
        )
    else:
        what = "Accuracy" if noun == "class" else "Exact match of all tags"
        figure = _percent(audit.right, audit.n_unknown)
        say(f"{what} on {rows}: {figure}, from {n_right:,} of {basis}.")
        if audit.baseline >= min(0.8, low / 100) and not audit.n_unknown:
            say(
                f"Always answering {audit.constant!r} would score {audit.baseline:.1%}."
            )
    if audit.is_partial:
        say(
            "This figure leaves out the rows that were labelled beforehand, which "
            "can't be audited. On new data with both kinds of rows, it may differ."
        )
    elif audit.rest_is_easier and audit.error is None:
        say(
            "Accuracy on the remaining rows is probably higher, as the hardest were "
            "picked for labelling."
        )
    if (narrower := audit.narrower()) and narrower[1] < status.n_open:
        margin = (
            _number(narrower[0]) if audit.error else count(int(narrower[0]), "point")
        )
        say(
            f"About {narrower[1]:,} more audit rows would narrow the interval to "
            f"{margin} either way."
        )
    if audit.by_class:
        _say_classes(audit.by_class, noun, every_class)
    _say_sources(audit)


def _say_sources(audit: Audit) -> None:
    for source in audit.sources:
        name, n_said = f"The source {source.name}", source.n_rows - source.n_gaps
        basis = count(n_said, "audit row")
        if source.n_gaps:
            basis += f" that it answered; it left {count(source.n_gaps, 'gap')}"
        if source.error is not None:
            error, least, most = map(_number, source.error)
            figure = f"{error} on average (95% interval {least} to {most})"
            say(f"{name} is off by {figure}, on {basis}.")
        elif source.right is not None:
            n_right = source.right.n_right
            figure = _percent(source.right, source.n_unknown)
            say(f"{name} alone: {figure}, from {n_right:,} of {basis}.")
        else:
            say(f"{name} answered none of the {count(source.n_rows, 'audit row')}.")
        if source.confusions:
            each = (
                f"{x.said!r} for {x.truth!r} ({x.n_rows:,})" for x in source.confusions
            )
            say(f"  Its commonest mistakes: {', '.join(each)}.")


def _percent(right: Share, n_unknown: int) -> str:
    """Format an accuracy, or only its interval if labels are few or missing."""
    n_right, n_rows, low, high = right
    if n_unknown or n_rows < _FEW_ROWS:
        return f"within the 95% interval {low}% to {high}%"
    share = min(n_right / n_rows, 1 if n_right == n_rows else 0.999)
    return f"{share:.1%} (95% interval {low}% to {high}%)"


def _say_classes(scores: tuple[ClassScore, ...], noun: str, every_class: bool) -> None:
    seen = [s for s in scores if s.precision.n_rows or s.recall.n_rows]
    shown = seen
    if not every_class and len(seen) > _FEW_CLASSES:
        shown = sorted(seen, key=_mistakes, reverse=True)[:_FEW_CLASSES]
    rows = [
        (noun, "found (recall), 95% interval", "right when predicted (precision)"),
        *((s.name[:50], _share(s.recall), _share(s.precision)) for s in shown),
    ]
    first, second = (max(len(row[i]) for row in rows) for i in (0, 1))
    say(*(f"  {a:{first}}  {b:{second}}  {c}" for a, b, c in rows))
    if len(shown) < len(seen):
        say(f"  These {len(shown)} have the most mistakes. predict lists them all.")
    if unknown := [score.name for score in scores if not score.recall.n_rows]:
        say(
            f"No audit row has {listing(map(repr, unknown))}, so the audit can't say "
            "how many of those the model finds. A larger one can."
        )


def _mistakes(score: ClassScore) -> int:
    return score.precision.n_rows + score.recall.n_rows - 2 * score.recall.n_right


def _share(share: Share) -> str:
    if not share.n_rows:
        return "no rows"
    return f"{share.n_right:,} of {share.n_rows:,}, {share.low}% to {share.high}%"


def _number(value: float) -> str:
    if math.isinf(value):
        return "any amount"
    return np.format_float_positional(value, 3, fractional=False, trim="-")
