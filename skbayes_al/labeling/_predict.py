"""The ``predict`` command."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ..uncertainty import predictive_entropy
from ._answers import Answers
from ._data import open_data
from ._files import check_can_write_predictions, write_predictions
from ._files._writing import is_free, write_file
from ._job import Job, same_file
from ._round import Round
from ._words import count, say

_ROWS_AT_ONCE = 5000
# Unpickling stops before this, so it can mark a file as ours without being run.
_MARK = b"\nsaved by skbayes-al predict, format 1\n"


def predict(job: Job, out: Path, model_file: Path | None) -> None:
    """Write a label for every row, and perhaps the fitted Pipeline."""
    check_can_write_predictions(out)
    if same_file(out, job.data):
        raise FileExistsError(f"{out} is the data. Choose another --out.")
    if model_file is not None:
        _check_model_file(model_file, out)
    data = open_data(job)
    answers = Answers.read(job, data)
    _check_classes(answers.classes)

    current = Round(job, data, answers)
    _check_classes(sorted(set(answers.label[current.trained])))
    current.report_quality()
    frame = _predictions(current)
    write_predictions(out, frame)
    n_given = int((frame["source"] == "given").sum())
    say("")
    say(
        f"Wrote {count(len(frame), 'label')} to {out}: {n_given:,} that you gave, and "
        f"{len(frame) - n_given:,} from the model."
    )
    if model_file is not None:
        steps = current.features.encoder, current.learner.estimator
        pipeline = Pipeline(list(zip(["features", "classifier"], steps, strict=True)))
        write_file(model_file, pickle.dumps(pipeline, protocol=5) + _MARK)
        rows = "a list of image paths" if data.table is None else "a DataFrame"
        say(f"Saved the Pipeline to {model_file}. Unpickled, it predicts from {rows}.")


def _check_model_file(path: Path, out: Path) -> None:
    if same_file(path, out):
        raise ValueError(f"--out and --save-model both name {path}. Change one.")
    if not is_free(path):
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - len(_MARK)))
            if file.read() != _MARK:
                raise FileExistsError(
                    f"{path} was not saved by predict, so it will not be overwritten. "
                    "Move it, or choose another --save-model."
                )


def _check_classes(classes: list[str]) -> None:
    if len(classes) < 2:
        raise ValueError(
            "predict needs labels of at least two classes, not counting audit rows; "
            f"got {f'only {classes[0]!r}' if classes else 'none'}. Run suggest, fill "
            "in the label column, and save the file."
        )


def _predictions(current: Round) -> pd.DataFrame:
    """Give each row's label, the model's probability of it, and the entropy."""
    model, label = current.learner.estimator, current.answers.label.copy()
    given = label != ""
    confidence, uncertainty = np.full((2, len(label)), np.nan)
    readable = np.flatnonzero(current.readable)
    for rows in np.array_split(readable, 1 + len(readable) // _ROWS_AT_ONCE):
        proba = model.predict_proba(current.X[rows])  # N, C
        guess = model.classes_[proba.argmax(axis=1)]
        label[rows] = np.where(given[rows], label[rows], guess)
        confidence[rows] = (proba * (label[rows, None] == model.classes_)).sum(axis=1)
        uncertainty[rows] = predictive_entropy(proba[None])
    frame = pd.DataFrame(
        {
            "id": current.data.ids,
            "label": label,
            "confidence": confidence.round(4),
            "uncertainty": uncertainty.round(4),
            "source": np.where(given, "given", "model"),
        }
    )
    return frame[given | current.readable]
