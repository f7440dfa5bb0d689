"""The commands that write rows for a person to fill in: ``suggest`` and ``review``."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from .._tables import is_free
from .._utils import count, listing
from ..labeling import (
    Job,
    Notes,
    OtherDataError,
    Session,
    Source,
    Store,
    TableSource,
    check_can_write_sheet,
    check_can_write_suggestions,
    check_has_name,
    cut_short,
    default_names,
    find_typing,
    open_source,
    owner_of,
    person,
    same_file,
    write_label_studio,
    write_rows,
    write_sheet,
)
from ._printing import command, say, say_note
from ._status import (
    fit,
    prediction_session,
    say_best,
    say_how_to_export,
    say_how_to_predict,
    say_quality,
    say_search,
)
from ._team import (
    answers_cell,
    check_is_own,
    is_in_a_team,
    labels_with,
    warn_if_folder_is_private,
)
from ._unlisted import answers_in, is_input

_USUAL_PICKS = 20
_MAX_ASKED = 10_000


def suggest(job: Job, n_picks: int, n_audit: int, out: Path | None) -> None:
    """Write the rows to label next, and say what to do with them."""
    if n_picks + n_audit > _MAX_ASKED:
        raise ValueError(f"-n and --audit may ask for at most {_MAX_ASKED:,} rows.")
    check_has_name(job)
    if out is not None:
        _check_out(job, out)
    source = open_source(job, notes := Notes(say_note))
    if out is None and job.team:
        out = _team_out(job, source)
    session = Session(job, notes, store=Store(job, source, notes, without=out))
    out = out or _default_out(session)
    _check_out(job, out, session)

    status = fit(session)
    if (search := session.search()) is None:
        say_quality(session, status, every_class=False, is_auditing=n_audit > 0)
    else:
        say_search(session, search)
        say_how_to_export(session, job, search)
    n_picked, n_drawn = session.goal.n_to_draw(search, n_picks, n_audit)
    picks = session.suggest(n_picked, exclude=(drawn := session.draw(n_drawn)))
    if not len(picks) + len(drawn):
        what = "for you" if job.team else "to label"
        say(f"No row is left {what}, so nothing was written. To gather the labels:")
        say(command("predict", job, job.labels))
        return
    _check_out(job, out, session)  # someone may have saved labels there meanwhile
    _write(session, picks, drawn, out, n_picks)


def _check_out(job: Job, out: Path, session: Session | None = None) -> None:
    if same_file(out, job.data):
        raise FileExistsError(f"{out} is the data. Choose another --out.")
    check_can_write_suggestions(out)
    check_is_own(job, out, session)
    if session is not None and (typed := _typing_in(out, job, session.source)):
        raise FileExistsError(f"{typed} Move it, or choose another --out.")
    if not _is_json(out):
        _check_sheet(job, out)


def _check_sheet(job: Job, out: Path) -> None:
    if job.data.is_dir():
        if out.suffix.lower() == ".html":
            raise ValueError(f"{out} is the contact sheet's name. Name a .csv file.")
        check_can_write_sheet(out.with_suffix(".html"))


def _typing_in(path: Path, job: Job, data: Source) -> str | None:
    table = data.table if isinstance(data, TableSource) else None
    typed = find_typing(path, data.ids, table, job.by or "")
    return typed and (
        f"{path} will not be overwritten: {typed}, is not from the data. If that is a "
        "label, it counts only in the column 'label'."
    )


def _is_json(out: Path) -> bool:
    return out.suffix.lower() == ".json"


def _team_out(job: Job, source: Source) -> Path:
    """Return a team member's first default file name that is free or still blank."""
    for path in default_names("next", job.by):
        if is_input(path, job):
            continue
        owner = owner_of(path, job, [*job.team])
        if owner and person(owner) != person(job.by or ""):  # ann-2, beside ann
            continue
        if not path.exists():
            break
        with suppress(ValueError, OSError):
            check_can_write_suggestions(path)
            if not (typed := _typing_in(path, job, source)):
                break
            say(typed)
    return path


def _default_out(session: Session) -> Path:
    """Take the first free default name; raise at a filled file not in --labels."""
    job = session.job
    for path in default_names("next", job.by):
        if is_input(path, job):
            continue
        if _is_used(session, path):
            continue
        check_can_write_suggestions(path)
        if not (typed := _typing_in(path, job, session.source)):
            break
        say(typed)
    return path


def _is_used(session: Session, path: Path) -> bool:
    """Tell whether a file is for other data, or all its labels are in --labels."""
    job, answers = session.job, session.answers
    try:
        held = answers_in(path, session)
    except OtherDataError:
        say(f"{path} is for other data, and is left as it is.")
        return True
    except (ValueError, OSError):
        return False
    done = ~held.unanswered
    if answers.open[done].any():
        raise FileExistsError(
            f"{path} holds labels, but is not listed in --labels. To use them, "
            f"run\n{command('suggest', job, [*job.labels, path])}\nTo continue without "
            "them, choose another file with --out."
        )
    if n_lost := answers.training[held.reason == "audit"].sum():
        say(
            f"Learning from {count(n_lost, 'audit row')} of {path}, whose status was "
            "not copied with the label. To measure accuracy with them, copy it too."
        )
    return bool(done.any())


def _write(
    session: Session, picks: np.ndarray, drawn: np.ndarray, out: Path, n_picks: int
) -> None:
    job, data = session.job, session.source
    rows = np.concatenate([picks, drawn])
    status = [""] * len(picks) + [session.goal.reason] * len(drawn)
    # The model's guesses stay out: people tend to agree with what they are shown.
    frame = session.store.questions(rows, status)
    images = job.data if data.has_images else None

    wrote = f"Wrote {count(len(rows), data.noun)} to label to {out}"
    if not len(drawn):
        wrote += "."
    elif job.sought:
        wrote += ". They are drawn at random: label them all, and keep their status."
    else:
        wrote += f", {len(drawn):,} of them for the audit."
    if _is_json(out):
        texts = [name for name in session.encoding.text_columns[-1:] if name in frame]
        config = write_label_studio(
            out,
            frame,
            list(_class_descriptions(session)),
            images,
            next(iter(texts), None),
            job.task,
        )
        filled = out.with_name(f"{out.stem}-export.json")
        todo = (
            f"Import it into Label Studio with the labelling config {config}, label "
            f"the tasks, export them as JSON to {filled}, and run:"
        )
    else:
        cells = np.frompyfunc(cut_short, 1, 1)(frame.to_numpy(object))  # map is slower
        frame = pd.DataFrame(cells, columns=frame.columns, dtype=object)
        write_rows(filled := out, frame, _class_descriptions(session), job.task)
        if images:
            sheet = out.with_suffix(".html")
            write_sheet(sheet, data, rows, f"Images to label in {out.name}")
            wrote += f" Open {sheet} in a browser to see them."
        todo = (
            f"{session.task.how_to_fill} (or put skip in the status column), save it, "
            "and run:"
        )
    warn_if_folder_is_private(session, filled)
    labels = labels_with(job, filled)
    flags = ["-n", str(n_picks)] if n_picks not in (0, _USUAL_PICKS) else []
    if out.suffix.lower() in (".json", ".xlsx"):
        flags += ["--out", str(_numbered_after(out))]
    say("", wrote, todo, command("suggest", job, labels, flags))
    say_how_to_predict(job, labels)
    if len(drawn) and not len(picks) and not job.sought:
        what = f"each {session.task.noun}'s share" if session.task.noun else "the mean"
        say(f"Or, to estimate {what}:", command("estimate", job, labels))


def _class_descriptions(session: Session) -> dict[str, str]:
    """Return each class's description: in the page's order, or listed ones first."""
    store = session.store
    texts, listed = store.descriptions, store.listed_classes
    names = texts if store.is_arranged else [*listed, *sorted({*texts} - {*listed})]
    return {name: texts[name] for name in names}


def _numbered_after(path: Path) -> Path:
    """Turn next.csv into next-2.csv, and that into next-3.csv."""
    match = re.fullmatch(r"(.*)-([0-9]+)", path.stem)
    stem, number = (match[1], int(match[2])) if match else (path.stem, 1)
    return path.with_stem(f"{stem}-{number + 1}")


def review(job: Job, n_rows: int, out: Path | None) -> None:
    """Write the labels that are likeliest to be wrong, for a person to correct."""
    if n_rows > _MAX_ASKED:
        raise ValueError(f"-n may ask for at most {_MAX_ASKED:,} rows.")
    out = out or _default_review(job)
    _check_review(job, out)
    session = prediction_session(job, may_conflict=True)
    if not (has_disputes := session.answers.disputed.any()):
        session.check_can_learn()
    fit(session)
    disputes = _disputes_to_show(session)
    if (best := session.best()) is not None:
        say_best(session, best)
    rows = disputes[:n_rows]
    has_model = session.fit is not None and len(session.fit.rows) > 1
    views = ["low", "high"] if not session.task.noun else ["confidence"]
    suspects = pd.DataFrame(columns=["label", "suggested", *views])
    if has_model or not has_disputes:
        suspects = session.review(n_rows - len(rows))
    if suspects.empty and not rows:
        whose = " of yours" if job.by and job.team else ""
        other = " other" * bool(has_disputes)
        say(f"Every{other} label{whose} has been reviewed, so nothing was written.")
        return
    columns = suspects[["label", "suggested"]].assign(
        status="", **suspects[views].round(4)
    )
    if job.weak_labels:  # the model's answer is often just the hidden column's
        columns[["suggested", *views]] = ""
    # Disputes get no suggestion, which would bias those that are audit rows.
    columns = columns.astype(object).reindex([*rows, *suspects.index], fill_value="")
    pairs = zip(columns["label"], columns["suggested"], strict=True)
    remarks = [f"label: {given}, suggested: {other}" for given, other in pairs]
    is_shared = is_in_a_team(session)
    if rows or is_shared:
        columns["answers"] = [answers_cell(session, row) for row in columns.index]
        remarks[: len(rows)] = columns["answers"][: len(rows)]
    if is_shared:  # colleagues read the file at once, so it starts with no labels
        columns["label"] = ""
    frame = session.store.corrections(columns.index, columns)
    _check_review(job, out)
    write_rows(out, frame.map(cut_short), _class_descriptions(session), job.task)

    parts = [count(len(rows), "dispute")] if rows else []
    if len(suspects):
        parts.append(f"the {count(len(suspects), 'label')} likeliest to be wrong")
    wrote = f"Wrote {' and then '.join(parts)} to {out}."
    if session.source.has_images:
        sheet, title = out.with_suffix(".html"), f"Labels to check in {out.name}"
        write_sheet(sheet, session.source, columns.index, title, remarks)
        wrote += f" Open {sheet} in a browser to see the images."
    say("", wrote)
    _say_how_to_review(session, suspects, len(rows), len(disputes))
    todo = "and run:" if job.team else "and add it to --labels."
    todo += "" if job.team else " It overrides the earlier labels:"
    labels = labels_with(job, out)
    say(
        f"{'Fill in' if is_shared or rows else 'Correct'} the label column where "
        f"needed (or put skip in the status column), save it, {todo}",
        command("predict", job, labels),
    )


def _disputes_to_show(session: Session) -> list[int]:
    """Return the disputed rows, except those that this person has yet to label."""
    me, waits_for = person(session.store.by), session.answers.waits_for
    rows = [dispute.row for dispute in session.disputes()]
    if due := [session.source.ids[row] for row in rows if me in waits_for[row]]:
        say(
            f"{count(len(due), 'dispute')} left out, until you have answered or "
            f"skipped {listing(map(repr, due))} in your own file."
        )
    return [row for row in rows if me not in waits_for[row]]


def _say_how_to_review(
    session: Session, suspects: pd.DataFrame, n_listed: int, n_disputes: int
) -> None:
    if n_listed:
        more = f" To list all {n_disputes:,}, add -n {n_disputes}."
        say(
            "The answers column shows who said what. Your label for a disputed row is "
            "a ruling, which settles it. A row left blank stays disputed."
            + more
            * (n_disputes > n_listed)
        )
    if suspects.empty or session.job.weak_labels:
        return
    if not session.task.noun:
        given, low, high = (suspects[c].astype(float) for c in ("label", "low", "high"))
        differ = (
            f"{((given < low) | (given > high)).sum():,} of the labels are outside its "
            "95% range"
        )
    else:
        n_other = (suspects["label"] != suspects["suggested"]).sum()
        differ = f"it differs for {n_other:,} of them"
    say(
        "The suggested column shows the answer of a model trained without that row: "
        f"{differ}. The model can be wrong too."
    )


def _default_review(job: Job) -> Path:
    for path in default_names("review", job.by):
        if not path.exists():
            break
        if not job.team and not any(same_file(path, given) for given in job.labels):
            say(f"{path} is not in --labels, so any corrections in it are not used.")
    return path


def _check_review(job: Job, out: Path) -> None:
    check_is_own(job, out)
    if not is_free(out):
        raise FileExistsError(
            f"{out} exists, and may hold labels, so it will not be overwritten. Move "
            "it, or choose another --out."
        )
    if out.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(
            f"review writes CSV or xlsx. Name it {out.with_suffix('.csv')}."
        )
    _check_sheet(job, out)
