"""Fitting a session, and saying where the labelling stands."""

import math

import numpy as np

from .._utils import count, listing
from ..labeling import (
    Audit,
    ClassScore,
    Note,
    Search,
    Session,
    Settling,
    Share,
    Status,
)
from ._printing import progress_bar, say, say_note

_FEW_CLASSES = 12


def fit(session: Session) -> Status:
    """Make the features, say and return what there is to learn from, and learn."""
    with progress_bar() as progress:
        session.embed(progress=progress)
    say(f"Model: {session.model.describe(session.now())}.")
    status = session.status()
    _say_counts(session, status)
    for warning in status.warnings:
        say_note(Note(warning, is_warning=True))
    session.refit()
    if session.store.listed_classes and session.encoding.text_columns:
        _say_names(session)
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
    for number, noun, fate in [
        (status.n_skipped, "row", "marked skip: not learnt from, or asked for"),
        (status.n_blank, "row", "left blank under label: fill in at any time"),
        (
            status.n_audit_blank,
            "audit row",
            "left blank or skipped: the accuracy is sound once all are in",
        ),
        (status.n_unreadable, "label", "of unreadable images: not learnt from"),
    ]:
        if number:
            say(f"{count(number, noun)} {fate}.")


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


def say_quality(session: Session, status: Status, every_class: bool) -> None:
    """Say whether predictions have settled, and how accurate they are."""
    if session.fit is None:
        if status.n_labels:
            say(f"The model starts to learn once it has {session.task.needs}.")
        return
    if status.n_open:
        say(_settling(session.settling()))
    if (audit := session.audit()) is not None:
        _say_audit(audit, session.task.noun, every_class)
    elif status.n_open:
        size = min(100, max(1, len(session.kept_for_audits)))
        say(f"To measure accuracy, ask for random rows: suggest --audit {size}.")


def say_search(session: Session, search: Search) -> None:
    """Say how many rows of the class were found, and whether to read on."""
    name, recall = repr(search.name), f"{search.recall:.0%}"
    say(
        f"Found {count(search.n_found, 'row')} of {name}, in {search.n_read:,} read of "
        f"{search.n_rows:,}."
    )
    if session.store.classes and search.name not in session.store.classes:
        say(
            f"No label is {name} yet. Check its spelling against "
            f"{listing(map(repr, session.store.classes))}."
        )
    if search.n_read == search.n_rows:
        say("Every row has been read.")
    elif search.is_done:
        say(
            f"You can stop: with 95% certainty, at least {recall} of all the {name} "
            "rows have been found."
        )
    elif search.n_found and search.needs_random:
        say(
            f"The likeliest rows have run dry. To show that {recall} have been found, "
            f"read random rows: {search.n_random_left:,} more will do, if none is "
            f"{name}. A larger -n takes fewer rounds."
        )
    else:
        say(f"Read on: it is too early to show that {recall} have been found.")


def _settling(settling: Settling) -> str:
    if not settling.is_settled and all(check.passed for check in settling.checks):
        return "It is too early to tell whether predictions have settled."
    last = settling.checks[0]
    if settling.is_settled:
        return (
            f"Predictions have settled: from {settling.checks[-1].n_before:,} labels "
            f"to {last.n_after:,} they changed little."
        )
    span = f"from {last.n_before:,} labels to {last.n_after:,}"
    if last.passed:
        return (
            f"Predictions may be settling: {span} they changed little. More labels "
            "will show whether that lasts."
        )
    return (
        f"Predictions have not settled: {span} their agreement is "
        f"{math.floor(100 * last.agreement) / 100:.2f}, under {last.threshold}."
    )


def _say_audit(audit: Audit, noun: str, every_class: bool) -> None:
    n_right, n_rows = audit.right
    low, high = audit.right.interval
    if audit.error is not None:
        error, least, most, baseline = map(_figure, [*audit.error, audit.baseline])
        say(
            f"Average error on new rows like these: {error} (95% interval {least} to "
            f"{most}), from {count(n_rows, 'audit row')}.",
            f"Always answering {audit.constant} would be off by {baseline}. The range "
            f"from low to high held {n_right:,} of the {n_rows:,} true values.",
        )
    else:
        what = "Accuracy" if noun == "class" else "Every tag right,"
        say(
            f"{what} on new rows like these: {n_right / n_rows:.1%} (95% interval "
            f"{low}% to {high}%), from {n_right:,} of {count(n_rows, 'audit row')}."
        )
        if audit.baseline >= min(0.8, low / 100):
            say(
                f"Always answering {audit.constant!r} would score {audit.baseline:.1%}."
            )
    if audit.is_partial:
        say(
            "Some rows that a random audit would hold were already labelled for "
            "training, so this speaks only of the others."
        )
    elif audit.rest_is_easier and audit.error is None:
        say("The rows that the picks have left are probably easier.")
    if audit.by_class:
        _say_classes(audit.by_class, noun, every_class)


def _say_classes(scores: tuple[ClassScore, ...], noun: str, every_class: bool) -> None:
    met = [s for s in scores if s.precision.n_rows or s.recall.n_rows]
    shown = met
    if not every_class and len(met) > _FEW_CLASSES:
        shown = sorted(met, key=_mistakes, reverse=True)[:_FEW_CLASSES]
    rows = [
        (noun, "found (recall), 95% interval", "right when predicted (precision)"),
        *((s.name[:50], _share(s.recall), _share(s.precision)) for s in shown),
    ]
    first, second = (max(len(row[i]) for row in rows) for i in (0, 1))
    say(*(f"  {a:{first}}  {b:{second}}  {c}" for a, b, c in rows))
    if len(shown) < len(met):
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
    low, high = share.interval
    return f"{share.n_right:,} of {share.n_rows:,}, {low}% to {high}%"


def _figure(value: float) -> str:
    if math.isinf(value):
        return "any amount"
    return np.format_float_positional(value, 3, fractional=False, trim="-")
