"""The commands that write a label for every row: ``predict`` and ``apply``."""

import math
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from .._utils import count, listing
from ..labeling import (
    CHECK,
    TASKS,
    UNSORTED,
    Find,
    FolderSource,
    Job,
    Notes,
    SavedModel,
    Session,
    Source,
    TableSource,
    Task,
    audit_size,
    check_can_save_model,
    check_can_write_predictions,
    check_max_error,
    copy_into,
    folder_name,
    open_source,
    predictions_table,
    same_file,
    session_predictions,
    write_predictions,
)
from ._printing import command_line, progress_bar, say, say_note
from ._status import fit, say_quality, say_search


def predict(
    job: Job,
    out: Path,
    model_file: Path | None,
    max_error: float | None,
    copy_to: Path | None,
) -> None:
    """Write a label for every row, and perhaps the fitted Pipeline."""
    _check_outputs(job, out, copy_to)
    if model_file is not None:
        if same_file(model_file, out):
            raise ValueError(f"--out and --save-model both name {out}. Change one.")
        check_can_save_model(model_file)
    _check_has_classes(TASKS[job.task], copy_to)
    # A search's own model only ranks, and its probabilities would mislead.
    session = Session(replace(job, find=None), Notes(say_note))
    session.check_can_learn()
    if max_error is not None:
        check_max_error(max_error, session.task, bool(session.answers.audited.any()))

    status = fit(session)
    model = SavedModel.of(session, max_error)
    say_quality(session, status, every_class=True)
    if job.find is not None:
        goal = Find(job, session.store.class_named(job.find))
        say_search(session, goal.search(session.now()))
    frame = session_predictions(session, model.threshold())
    _write(frame, session.source, model, out, copy_to)
    if model_file is not None:
        model.save(model_file)
        new = "NEW_FOLDER" if session.source.has_images else "NEW_TABLE"
        say(f"Saved the model to {model_file}. To use it on other data:")
        say(command_line("apply", model_file, new, "--out", "new-predictions.csv"))


def apply(
    model_file: Path,
    job: Job,
    out: Path,
    max_error: float | None,
    copy_to: Path | None,
) -> None:
    """Write a saved model's label for every row of other data."""
    model = SavedModel.load(model_file, job.device)
    _check_outputs(job, out, copy_to)
    _check_has_classes(model.task, copy_to)
    model.max_error = max_error or model.max_error
    threshold = model.threshold()
    data = open_source(job, notes := Notes(say_note))
    if isinstance(data, TableSource) and not job.id_column:
        data = _with_old_ids(data, model)
    with progress_bar() as progress:
        rows, predictions, are_alike = model.apply(data, notes, progress)
    if threshold is not None and not are_alike:
        say("The audit can't vouch for such rows, so all answers are marked check.")
        threshold, model.max_error = math.inf, None
    frame = predictions_table(data, rows, predictions, threshold=threshold)
    _write(frame, data, model, out, copy_to)


def _with_old_ids(data: TableSource, model: SavedModel) -> Source:
    """Name rows by the column that named the old ones, if it is there and can."""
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
            f"--copy-to is for a folder of images, and {job.data} is a file."
        )
    if Path(os.path.realpath(copy_to)).is_relative_to(os.path.realpath(job.data)):
        raise ValueError(
            f"--copy-to {copy_to} is inside {job.data}, where the model's guesses "
            "would be taken for new images, or for labels. Choose a folder outside it."
        )
    if copy_to.exists() and not copy_to.is_dir():
        raise NotADirectoryError(f"--copy-to needs a folder, and {copy_to} is a file.")


def _check_has_classes(task: Task | type[Task], copy_to: Path | None) -> None:
    if copy_to is not None and not task.noun:
        raise ValueError(
            "--copy-to sorts by class or tag, and these labels are numbers."
        )


def _write(
    frame: pd.DataFrame,
    data: Source,
    model: SavedModel,
    out: Path,
    copy_to: Path | None,
) -> None:
    write_predictions(out, frame)
    predicted = frame[frame["source"] == "model"]
    text = f"Wrote {count(len(frame), 'label')} to {out}"
    if n_given := len(frame) - len(predicted):
        text += f": {n_given:,} that you gave, and {len(predicted):,} from the model"
    say("", f"{text}.")
    if counts := model.task.counts(predicted["label"]):
        each = listing((f"{name} {n:,}" for name, n in counts.most_common()), 10)
        say(f"The model's answers: {each}.")
    if model.max_error is not None and len(predicted):
        _say_decisions(predicted, model, model.max_error)
    if copy_to is not None and isinstance(data, FolderSource):
        _copy(frame, data, model, copy_to)


def _say_decisions(
    predicted: pd.DataFrame, model: SavedModel, max_error: float
) -> None:
    assert model.audit is not None
    rate, n_audited = f"{100 * max_error:g}%", len(model.audit[0])
    if math.isinf(threshold := model.threshold() or 0):
        advice = "More labels, or a larger audit, may change that."
        if n_audited < (size := audit_size(max_error)):
            advice = f"Enlarge the audit to about {size:,} rows, or allow more errors."
        say(
            f"{count(n_audited, 'audit row')} can't show that any answers are wrong "
            f"less than {rate} of the time, so all are marked check. {advice}"
        )
        return
    n_check = int((predicted["decision"] == CHECK).sum())
    which = f" with a confidence of {threshold:.3g} or more" if threshold else ""
    say(
        f"Under decision, {len(predicted) - n_check:,} of them are marked accept, and "
        f"{n_check:,} check: those need a person. With 95% certainty, answers{which} "
        f"are wrong at most {rate} of the time, on rows like the {n_audited:,} "
        "audited. That is over all classes together."
    )


def _copy(
    frame: pd.DataFrame, data: FolderSource, model: SavedModel, root: Path
) -> None:
    n_new = n_old = 0
    for draft in root.glob("*/.*.????????.part"):
        draft.unlink()  # left by a kill
    held_more = root.exists() and any(root.iterdir())
    doubtful = (
        frame["decision"] == CHECK if "decision" in frame else [False] * len(frame)
    )
    for row, label, is_doubtful in zip(
        frame.index, frame["label"], doubtful, strict=True
    ):
        names = model.task.split(label) or ["no tags"]
        for name in [UNSORTED] if is_doubtful else names:
            is_new = copy_into(data.image(row), root / folder_name(name))
            n_new, n_old = n_new + is_new, n_old + (not is_new)
    text = f"Copied {count(n_new, 'image')} into the classes' folders in {root}"
    say(f"{text}; {n_old:,} were there already." if n_old else f"{text}.")
    if any(doubtful):
        say(f"Those marked check are in {root / UNSORTED}.")
    if held_more:
        say(
            "Nothing there was removed, so an image whose label changed is there twice."
        )
