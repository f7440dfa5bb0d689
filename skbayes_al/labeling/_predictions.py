"""The table of predictions.csv."""

from typing import Any

import numpy as np
import pandas as pd

from ._claims import ACCEPT, CHECK, Decisions
from ._model import Predictions
from ._session import Session
from ._source import Source


def predictions_table(
    data: Source,
    rows: np.ndarray,
    predictions: Predictions,
    accepted: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    own: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return predictions.csv, for the predicted ``rows`` and any others with a label.

    The other arrays have an entry for each row of the data. A label that is not a row's
    ``own`` is a copy's. The index holds the rows.
    """
    if labels is None or own is None:
        labels = own = np.full(len(data.ids), "", dtype=object)
    frame: Any = predictions.frame(labels[rows]).set_axis(rows)
    frame = frame.reindex(np.union1d(rows, np.flatnonzero(labels != "")))
    labels, own = labels[frame.index], own[frame.index]
    frame["label"] = np.where(labels != "", labels, frame["label"])
    sources = np.select([own != "", labels != ""], ["given", "copy"], "model")
    frame.insert(3, "source", sources)
    if accepted is not None:
        frame.insert(4, "decision", np.where(accepted[frame.index], ACCEPT, CHECK))
    return data.with_content(frame.index, frame.round(4)).set_axis(frame.index)


def session_predictions(
    session: Session, max_error: float | None = None
) -> tuple[pd.DataFrame, Decisions | None]:
    """Return predictions.csv for a session's last fit, and how its rows were marked."""
    now, decisions = session.now(), None
    predictions = session.need_fit().predict(rows := np.flatnonzero(now.encoding.ready))
    if max_error is not None:
        confidence = np.full(len(now.order), np.nan)
        confidence[rows] = predictions.frame()["confidence"]
        decisions = session.decide(confidence, max_error)
    accepted = None if decisions is None else decisions.accepted
    labels = now.labels, now.answers.label
    return predictions_table(
        session.source, rows, predictions, accepted, *labels
    ), decisions
