"""The table of predictions.csv."""

from typing import Any

import numpy as np
import pandas as pd

from ._claims import ACCEPT, CHECK
from ._model import Predictions
from ._session import Session
from ._source import Source


def predictions_table(
    data: Source,
    rows: np.ndarray,
    predictions: Predictions,
    given: np.ndarray | None = None,
    threshold: float | None = None,
) -> pd.DataFrame:
    """Return predictions.csv, for the predicted ``rows`` and any others with a label.

    ``given`` has an entry for each row of the data, and the index holds the rows.
    """
    if given is None:
        given = np.full(len(data.ids), "", dtype=object)
    frame: Any = predictions.frame(given[rows]).set_axis(rows)
    frame = frame.reindex(np.union1d(rows, np.flatnonzero(given != "")))
    is_given = given[frame.index] != ""
    frame["label"] = np.where(is_given, given[frame.index], frame["label"])
    frame.insert(3, "source", np.where(is_given, "given", "model"))
    if threshold is not None:
        safe = is_given | (frame["confidence"] >= threshold)
        frame.insert(4, "decision", np.where(safe, ACCEPT, CHECK))
    return data.with_content(frame.index, frame.round(4)).set_axis(frame.index)


def session_predictions(
    session: Session, threshold: float | None = None
) -> pd.DataFrame:
    """Return predictions.csv for a session's last fit."""
    rows = np.flatnonzero(session.encoding.ready)
    predictions = session.need_fit().predict(rows)
    given = session.answers.label
    return predictions_table(session.source, rows, predictions, given, threshold)
