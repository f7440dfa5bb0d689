"""The ``estimate`` command: shares of classes or tags, or a mean, with intervals."""

import math
import os
import unicodedata
from dataclasses import replace
from pathlib import Path

from .._tables import write_file
from .._utils import count
from ..labeling import (
    ADJECTIVES,
    Estimates,
    Job,
    Note,
    Notes,
    Session,
    check_can_write_estimates,
    same_file,
    split_rows,
    write_estimates,
)
from ..plotting import ESTIMATES_MAKER, estimates_png
from ._printing import command, progress_bar, say, say_note
from ._team import say_team
from ._unlisted import warn_of_unused_labels

_FIRST_AUDIT = 100
_MAX_LINES, _MAX_WIDTH = 120, 40


def estimate(job: Job, per: str | None, out: Path) -> None:
    """Write the estimates and their figure, and say how to narrow them."""
    for path in (job.data, *job.labels, *filter(None, [job.classes])):
        if same_file(out, path):
            raise FileExistsError(f"{out} is one of the inputs. Choose another --out.")
    check_can_write_estimates(out)
    if job.find and not job.sought:
        say(f"This estimates the mean. For the {ADJECTIVES[job.find]}, run predict.")
    session = Session(job, Notes(say_note), may_fall_back=False)
    warn_of_unused_labels(session)
    if per is not None:
        split_rows(session.source, per)  # before any slow work
    if not session.answers.label[session.answers.reason != ""].astype(bool).any():
        _check_has_sample(session)
    with progress_bar() as progress:
        session.embed(progress=progress)
    _check_has_sample(session)
    for warning in session.status().warnings:
        say_note(Note(warning, is_warning=True))
    say_team(session)
    found, are_shares = session.estimate(per), bool(session.task.noun)
    write_estimates(out, found.frame, are_shares)
    say("", found.summary, "", *_table(found, are_shares), "")
    if not found.is_exact:
        say(*session.sample_warnings(found.sample))
    say(*found.notes)
    if found.advice:
        say(*found.advice, "To get those rows:")
        say(_audit_command(job, found.n_more))
    say(f"Wrote {count(len(found.frame), 'estimate')} to {out}.")
    _plot(found, are_shares, job, out.with_suffix(".png"))


def _check_has_sample(session: Session) -> None:
    if session.can_estimate():
        return
    sample, job = session.sample(), session.job
    why = "Estimates need rows drawn at random, and none has a label yet."
    if sample.flaw:
        why = f"{sample.flaw}, so they are not a random sample."
    elif n_blank := session.status().n_audit_blank:
        raise ValueError(
            f"{why} Fill in the {count(n_blank, 'row')} whose status is audit, save "
            "the file, and run this again."
        )
    elif session.answers.training.any():
        why += " The other labels may not be typical of the data."
    elif not (job.labels or job.team):
        why += " If you have labelled some, name their file with --labels."
    n_rows = min(_FIRST_AUDIT, int(session.now().unanswered.sum()) or _FIRST_AUDIT)
    raise ValueError(
        f"{why} Ask for random rows with this command, label them, and add the new "
        f"file to --labels:\n{_audit_command(job, n_rows)}"
    )


def _audit_command(job: Job, n_rows: int) -> str:
    more = ["-n", "0", "--audit", str(n_rows)]
    job = replace(job, find=None) if job.sought else job  # --find refuses --audit
    return command("suggest", job, job.labels, more)


def _table(found: Estimates, are_shares: bool) -> list[str]:
    """Format the estimates as a table, cut after a whole part if it is too long."""
    frame, n_names = found.frame, found.frame["name"].nunique()
    shown = frame[: _MAX_LINES // n_names * n_names or _MAX_LINES]
    lines = [["part", "name", "share" if are_shares else "estimate", "95% interval"]]
    lines[0].append("audited")
    for row in shown.itertuples(index=False):
        cells = _format_estimate(row.estimate, row.low, row.high, are_shares)
        lines.append(
            [_shorten(row.part), _shorten(row.name), *cells, f"{row.n_audited:,}"]
        )
    columns = []
    for at, column in list(enumerate(zip(*lines, strict=True)))[found.parts is None :]:
        gaps = [" " * (max(map(_width, column)) - _width(cell)) for cell in column]
        pairs = zip(column, gaps, strict=True)
        columns.append([cell + gap if at < 2 else gap + cell for cell, gap in pairs])
    table = ["  " + "  ".join(line) for line in zip(*columns, strict=True)]
    n_more = len(frame) - len(shown)
    return table + [f"  and {n_more:,} more in the file"] * bool(n_more)


def _format_estimate(
    value: float, low: float, high: float, is_share: bool
) -> list[str]:
    """Write an estimate and its interval, whose ends are rounded outwards."""
    factor, unit, decimals = 100, "%", 1
    if not is_share:
        scale = high - low if high > low else abs(value) / 100
        factor, unit = 1, ""
        decimals = max(1 - math.floor(math.log10(scale)), 0) if scale > 0 else 0

    def text(x: float) -> str:
        return "" if math.isnan(x) else f"{factor * x:,.{decimals}f}{unit}"

    if not low < high:
        return [text(value), "exact" if low == high else "none"]
    steps = factor * 10**decimals
    low, high = math.floor(low * steps + 1e-9), math.ceil(high * steps - 1e-9)
    return [text(value), f"{text(low / steps)} to {text(high / steps)}"]


def _shorten(text: str) -> str:
    text = " ".join(text.split())
    return (
        text if len(text) <= _MAX_WIDTH else f"{text[: _MAX_WIDTH - 15]}...{text[-12:]}"
    )


def _width(text: str) -> int:
    """Return the width in a terminal: 2 for a wide character, 0 for an accent."""
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(unicodedata.category(x) == "Mn" for x in text)


def _plot(found: Estimates, are_shares: bool, job: Job, path: Path) -> None:
    if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(job.data)):
        why = f"would be taken for one of the images in {job.data}"
    elif path.exists() and not _is_our_figure(path):
        why = "already exists, and is not a figure from estimate"
    else:
        per, period = (
            (found.parts.column, found.parts.period) if found.parts else ("", "")
        )
        write_file(
            path, estimates_png(found.frame, are_shares, period or per, bool(period))
        )
        say(f"Drew them in {path}.")
        return
    say(f"No figure was drawn: {path} {why}. For one, choose another --out.")


def _is_our_figure(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return ESTIMATES_MAKER.encode() in file.read(1000)
