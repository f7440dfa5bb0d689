"""The ``suggest`` command."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd

from ._answers import Answers
from ._audit import reserved
from ._data import Data, open_data
from ._earlier import find_typing
from ._files import (
    check_can_write_suggestions,
    read_labels,
    write_label_studio,
    write_rows,
)
from ._job import Job, same_file
from ._round import Round
from ._sheet import check_can_write_sheet, write_sheet
from ._words import count, say

_USUAL_PICKS = 20
_MAX_ASKED = 10_000
_MAX_CANDIDATES = 50_000


def suggest(job: Job, n_picks: int, n_audit: int, out: Path | None) -> None:
    """Write the rows to label next, and say what to do with them."""
    if n_picks + n_audit > _MAX_ASKED:
        raise ValueError(f"-n and --audit may ask for at most {_MAX_ASKED:,} rows.")
    if out is not None:
        _check_out(job, out)
    data = open_data(job)
    answers = Answers.read(job, data)
    out = out or _default_out(job, data, answers)
    _check_out(job, out, data)

    current = Round(job, data, answers)
    current.report_quality()
    available = answers.open & current.readable
    audit = current.order[available[current.order]][:n_audit]
    available[audit] = False
    picks = _pick(current, available, n_picks)
    if not len(picks) + len(audit):
        say("No row is left to label, so nothing was written. To gather the labels:")
        say(f"  {job.command('predict', job.labels)}")
        return
    _check_out(job, out, data)  # someone may have saved labels there in the meantime
    _write(current, picks, audit, out, n_picks)


def _check_out(job: Job, out: Path, data: Data | None = None) -> None:
    if same_file(out, job.data):
        raise FileExistsError(f"{out} is the data. Choose another --out.")
    check_can_write_suggestions(out)
    if data is not None and (typed := find_typing(data, out)):
        raise FileExistsError(
            f"{_may_hold_labels(out, typed)} Move it, or choose another --out."
        )
    if job.data.is_dir() and not _is_json(out):
        if out.suffix.lower() == ".html":
            raise ValueError(f"{out} is the contact sheet's name. Name a .csv file.")
        check_can_write_sheet(out.with_suffix(".html"))


def _may_hold_labels(path: Path, typed: str) -> str:
    return (
        f"{path} will not be overwritten: {typed}, is not from the data. If that "
        "is a label, it counts only under 'label'."
    )


def _is_json(out: Path) -> bool:
    return out.suffix.lower() == ".json"


def _default_out(job: Job, data: Data, answers: Answers) -> Path:
    """Take the first default name not in use, unless labels would go unheeded."""
    numbered = (Path(f"next-{i}.csv") for i in itertools.count(2))
    for path in itertools.chain([Path("next.csv")], numbered):
        if any(same_file(path, given) for given in [job.data, *job.labels]):
            continue
        if _was_copied(job, path, data, answers):
            continue
        check_can_write_suggestions(path)
        if not (typed := find_typing(data, path)):
            break
        say(_may_hold_labels(path, typed))
    return path


def _was_copied(job: Job, path: Path, data: Data, answers: Answers) -> bool:
    """Tell whether a file has labels, all of which the given files repeat."""
    try:
        held = read_labels([path], data.ids)
    except (ValueError, OSError):
        return False
    done = [*held.label, *(i for i, s in held.status.items() if s == "skip")]
    if answers.open[done].any():
        raise FileExistsError(
            f"{path} holds labels that --labels does not give. To use them, run\n"
            f"  {job.command('suggest', [*job.labels, path])}\n"
            "To go on without them, choose another file with --out."
        )
    audit = [i for i, status in held.status.items() if status == "audit"]
    if n_lost := answers.training[audit].sum():
        say(
            f"Learning from {count(n_lost, 'audit row')} of {path}, whose status was "
            "not copied with the label. To measure accuracy with them, copy it too."
        )
    return bool(done)


def _pick(current: Round, available: np.ndarray, n_picks: int) -> np.ndarray:
    """Query the fresh rows, then those kept for audits, then those left blank."""
    kept = np.zeros_like(available)
    kept[reserved(current.order)] = True
    blank = available & current.answers.listed
    if 2 * blank.sum() > available.sum():  # a list of all rows, not of questions
        blank = np.zeros_like(available)
    picks = np.empty(0, dtype=int)
    for group in (~blank & ~kept, ~blank & kept, blank):
        if len(picks) < n_picks and (available & group).any():
            known = np.concatenate([current.trained, picks])
            found, _ = current.learner.query(
                current.X,
                n_instances=n_picks - len(picks),
                exclude=~(available & group),
                subsample=_MAX_CANDIDATES,
                random_state=current.job.seed,
                X_labeled=current.X[known] if len(known) else None,
            )
            picks = np.concatenate([picks, found])
    return picks


def _write(
    current: Round, picks: np.ndarray, audit: np.ndarray, out: Path, n_picks: int
) -> None:
    job, data = current.job, current.data
    rows = np.concatenate([picks, audit])
    ids = [data.ids[row] for row in rows]
    status = [""] * len(picks) + ["audit"] * len(audit)
    # The model's guesses stay out: people tend to agree with what they are shown.
    frame = pd.DataFrame({"id": ids, "label": "", "status": status}, dtype=object)
    if data.table is not None:
        frame = pd.concat([frame, data.context(rows)], axis=1)
    images = job.data if data.table is None else None

    wrote = f"Wrote {count(len(rows), 'image' if images else 'row')} to label to {out}"
    wrote += f", {len(audit):,} of them for the audit." if len(audit) else "."
    if _is_json(out):
        text = current.features.text_column
        classes = sorted(set(current.answers.label) - {""})
        config = write_label_studio(
            out, frame, classes, images, text if text in frame else None
        )
        filled = out.with_name(f"{out.stem}-export.json")
        todo = (
            f"Import it into Label Studio with the labelling config {config}, label "
            f"the tasks, export them as JSON to {filled}, and run:"
        )
    else:
        write_rows(filled := out, frame)
        if images:
            write_sheet(sheet := out.with_suffix(".html"), images, ids, out)
            wrote += f" Open {sheet} in a browser to see them."
        todo = "Fill in its label column (or put skip under status), save it, and run:"
    labels = [path for path in job.labels if not same_file(path, filled)] + [filled]
    flags = ["-n", str(n_picks)] if n_picks not in (0, _USUAL_PICKS) else []
    if _is_json(out):
        flags += ["--out", str(_numbered_after(out))]
    for line in ["", wrote, todo, f"  {job.command('suggest', labels, flags)}"]:
        say(line)
    say("Or, to label all the rest with the model:")
    say(f"  {job.command('predict', labels)}")


def _numbered_after(path: Path) -> Path:
    """Turn next.csv into next-2.csv, and that into next-3.csv."""
    match = re.fullmatch(r"(.*)-([0-9]+)", path.stem)
    stem, number = (match[1], int(match[2])) if match else (path.stem, 1)
    return path.with_stem(f"{stem}-{number + 1}")
