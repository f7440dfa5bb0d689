"""The commands that write a label for every row: ``predict`` and ``apply``."""

import math
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .._tables import check_can_write_ris, is_ris, write_file
from .._utils import count
from ..labeling import (
    ADJECTIVES,
    CHECK,
    TASKS,
    UNSORTED,
    Decisions,
    Job,
    Notes,
    SavedModel,
    Session,
    Source,
    TableSource,
    Task,
    check_can_save_model,
    check_can_write_predictions,
    check_max_error,
    copy_into,
    folder_name,
    found_references,
    goal_of,
    has_references,
    misplaced_copies,
    open_source,
    predictions_table,
    ranked,
    same_file,
    session_predictions,
    write_predictions,
)
from ._decisions import say_decisions, say_how_to_pass
from ._printing import command, command_line, progress_bar, say, say_note
from ._status import fit, prediction_session, say_how_to_export, say_quality, say_search
from ._unlisted import warn_of_unused_labels


def predict(
    job: Job,
    out: Path,
    model_file: Path | None,
    max_error: float | None,
    copy_to: Path | None,
) -> None:
    """Write a label for every row, and perhaps the fitted Pipeline."""
    if is_ris(out):
        flags = {
            "--save-model": model_file,
            "--max-error": max_error,
            "--copy-to": copy_to,
        }
        _write_found(job, out, [flag for flag, v in flags.items() if v is not None])
        return
    _check_outputs(job, out, copy_to)
    if model_file is not None:
        if same_file(model_file, out):
            raise ValueError(f"--out and --save-model both name {out}. Change one.")
        check_can_save_model(model_file)
    _check_has_classes(TASKS[job.task], copy_to)
    session = prediction_session(job, may_fall_back=False)
    warn_of_unused_labels(session)
    session.check_can_learn()
    if max_error is not None:
        # If every row is labelled, no audit is needed: only the labels are checked.
        can_mark = session.answers.audited.any() or not session.now().unanswered.any()
        check_max_error(max_error, session.task, bool(can_mark))

    status = fit(session)
    task = session.need_fit().task
    say_quality(session, status, every_class=True)
    if (search := goal_of(job, session.store).search(session.now())) is not None:
        say_search(session, search)
        say_how_to_export(session, job, search)
    frame, decisions = session_predictions(session, max_error)
    targets = _copy_targets(frame, session.source, task, copy_to)
    _write(frame, out, session.goal.extreme)
    if decisions is not None and max_error is not None:
        _say_decisions(session, frame, decisions, max_error)
    _copy(targets, copy_to, session.source.noun)
    if (frame["source"] == "model").any() and not session.goal.extreme:
        what = f"each {task.noun}'s share" if task.noun else "the mean"
        say(
            "Totals or averages of these predictions would be biased. To estimate "
            f"{what}:"
        )
        say(command("estimate", job, job.labels))
    if model_file is not None:
        SavedModel.of(session, max_error).save(model_file)
        new = "NEW_FOLDER" if job.data.is_dir() else "NEW_TABLE"
        say(f"Saved the model to {model_file}. To use it on other data:")
        more = ["--features", "NEW_FEATURES"] if job.features else []
        more += ["--out", "new-predictions.csv"]
        say(command_line("apply", model_file, new, *more))


def _write_found(job: Job, out: Path, other_flags: list[str]) -> None:
    """Write the references that a person labelled with the class of ``--find``."""
    holds = f"{out} would hold the references that you labelled with one class"
    if job.task == "number":
        raise ValueError(f"{holds}, and these are numbers. Give --out a .csv file.")
    if job.find is None:
        raise ValueError(f"{holds}. Name it with --find, as in --find relevant.")
    if other_flags:
        raise ValueError(
            f"{holds}, and {other_flags[0]} is for a model's answers. Give it in "
            "another run, with --out predictions.csv."
        )
    if same_file(out, job.data):
        raise FileExistsError(f"{out} is the data. Choose another --out.")
    check_can_write_ris(out)
    session = Session(job, Notes(say_note))
    warn_of_unused_labels(session)
    if not has_references(session.source):
        raise ValueError(
            f"{job.data} holds no references. Expected a RIS or PubMed export, or a "
            "table with a title column and an abstract or DOI column. Give --out a "
            ".csv file."
        )
    status, search = fit(session), session.search()
    assert search is not None
    say_search(session, search)
    content, n_papers = found_references(session)
    check_can_write_ris(out)  # it may have been saved there meanwhile
    write_file(out, content)
    text = f"Wrote {count(n_papers, 'reference')} that you labelled {search.name!r}"
    n_more = search.n_found - n_papers
    less = f", leaving out {count(n_more, 'duplicate')}" if n_more else ""
    say("", f"{text} to {out}{less}. Import it into your reference manager.")
    if n_unread := search.n_rows - search.n_read:
        skips = f", {status.n_skipped:,} of them skipped" if status.n_skipped else ""
        say(
            "It holds none of the model's guesses, and so leaves out "
            f"{count(n_unread, 'row')} with no label{skips}."
        )


def apply(
    model_file: Path,
    job: Job,
    out: Path,
    max_error: float | None,
    copy_to: Path | None,
) -> None:
    """Write a saved model's label for every row of other data."""
    if is_ris(out):
        raise ValueError(
            f"{out}: a .ris file is for references that a person has screened, and "
            "apply writes only a model's guesses. Give --out a .csv file, or screen "
            "them with suggest --find."
        )
    model = SavedModel.load(model_file, job.device)
    _check_outputs(job, out, copy_to)
    _check_has_classes(model.task, copy_to)
    max_error = max_error or model.max_error
    if max_error is not None:
        check_max_error(max_error, model.task, model.audits is not None)
    # No labels file will hold these ids, so row numbers can replace repeated ones.
    job = replace(job, ignore=["id"] if job.data.is_file() else [])
    data = open_source(job, notes := Notes(say_note))
    if isinstance(data, TableSource) and not job.id_column:
        data = _with_old_ids(data, model)
    model, data = model.with_weak_labels(data, notes)
    threshold = math.inf if max_error is None else model.threshold(max_error)
    try:
        with progress_bar() as bar:
            rows, predictions, are_alike = model.apply(data, notes, bar, job.features)
    except AttributeError as error:  # scikit-learn's fitted attributes change
        raise ValueError(
            f"Cannot run the model {model_file} ({error}). It was probably saved with "
            "another version of scikit-learn. Install that version, or save the model "
            "again with predict --save-model."
        ) from error
    accepted = None if max_error is None else np.zeros(len(data.ids), dtype=bool)
    if accepted is not None and are_alike:
        accepted[rows] = predictions.frame()["confidence"] >= threshold
    frame = ranked(predictions_table(data, rows, predictions, accepted), model.extreme)
    targets = _copy_targets(frame, data, model.task, copy_to)
    _write(frame, out, model.extreme)
    if max_error is not None and are_alike:
        say_decisions(frame, threshold, model.audits or [], max_error)
        if not math.isinf(threshold):
            say(
                "A small share of new kinds of rows can go unnoticed. If you expect "
                "any, audit the new data."
            )
        say(*model.premises)
    elif max_error is not None:
        say("The audit does not apply to such rows, so all answers are marked check.")
    _copy(targets, copy_to, data.noun)


def _with_old_ids(data: TableSource, model: SavedModel) -> Source:
    """Use the training data's id column, if the new data has it and it is unique."""
    if model.id_column and (column := data.table.find(model.id_column)):
        ids = data.table.frame[column]
        if ids.str.strip().all() and ids.is_unique:
            return replace(data, ids=ids.tolist(), id_column=column)
    return data


def _check_outputs(job: Job, out: Path, copy_to: Path | None) -> None:
    check_can_write_predictions(out)
    if same_file(out, job.data):
        raise FileExistsError(f"{out} is the data. Choose another --out.")
    if copy_to is None:
        return
    if job.data.is_file():
        raise ValueError(
            f"--copy-to is for a folder of images or documents, and {job.data} is a "
            "file."
        )
    if Path(os.path.realpath(copy_to)).is_relative_to(os.path.realpath(job.data)):
        raise ValueError(
            f"--copy-to {copy_to} is inside {job.data}, where the model's guesses "
            "would be taken for new data, or for labels. Choose a folder outside it."
        )
    if copy_to.exists() and not copy_to.is_dir():
        raise NotADirectoryError(f"--copy-to needs a folder, and {copy_to} is a file.")


def _check_has_classes(task: Task | type[Task], copy_to: Path | None) -> None:
    if copy_to is not None and not task.noun:
        raise ValueError(
            "--copy-to sorts by class or tag, and these labels are numbers."
        )


def _write(frame: pd.DataFrame, out: Path, extreme: str | None) -> None:
    write_predictions(out, frame)
    n = Counter(frame["source"].value_counts().to_dict())
    text = f"Wrote {count(len(frame), 'label')} to {out}"
    if extreme is not None:
        text += f", {ADJECTIVES[extreme]} first"
    if n["given"]:
        copies = f"{n['copy']:,} for their copies, " if n["copy"] else ""
        text += (
            f": {n['given']:,} that you gave, {copies}and {n['model']:,} from the model"
        )
    disputed = f" People disagree about {n['disputed']:,}." if n["disputed"] else ""
    say("", f"{text}.{disputed}")


def _say_decisions(
    session: Session, frame: pd.DataFrame, decisions: Decisions, max_error: float
) -> None:
    say_decisions(frame, decisions.threshold, decisions.audits, max_error)
    if math.isinf(decisions.threshold) and (frame["source"] == "model").any():
        say_how_to_pass(session, decisions.audits, max_error)
    text = "The error limit does not cover the labels that you gave"
    if n_disputed := int(decisions.disputed.sum()):
        say(
            f"{text}. {n_disputed:,} are marked check, because a model trained without "
            "them disagrees."
        )
    else:
        but = " unless people disagree" * bool((frame["source"] == "disputed").any())
        say(f"{text}, which are marked accept{but}.")


def _copy_targets(
    frame: pd.DataFrame, data: Source, task: Task, root: Path | None
) -> list[tuple[Path, str]]:
    """Pair each file with its class folders. Raise if an old copy is in another."""
    if root is None:
        return []
    to_check = (
        frame["decision"] == CHECK if "decision" in frame else [False] * len(frame)
    )
    rows = zip(frame.index, frame["label"], to_check, strict=True)
    targets = [
        (file, folder_name(name))
        for row, label, needs_check in rows
        if (file := data.file(row)) is not None
        for name in ([UNSORTED] if needs_check else task.split(label) or ["no tags"])
    ]
    if stale := misplaced_copies(targets, root):
        raise FileExistsError(
            f"{root} holds {count(len(stale), data.noun)} under a label that has since "
            f"changed, such as {stale[0]}. Copying would put a file under both. Give "
            "--copy-to a new folder."
        )
    return targets


def _copy(targets: list[tuple[Path, str]], root: Path | None, noun: str) -> None:
    if root is None:
        return
    for draft in root.glob("*/.*.????????.part"):
        draft.unlink()  # left by a killed run
    n_new = sum(copy_into(image, root / folder) for image, folder in targets)
    n_old = len(targets) - n_new
    text = f"Copied {count(n_new, noun)} into subfolders of {root}"
    say(f"{text}; {n_old:,} were there already." if n_old else f"{text}.")
    if any(folder == UNSORTED for _, folder in targets):
        say(f"Those marked check are in {root / UNSORTED}.")
