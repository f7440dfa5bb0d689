"""What ``predict`` writes: the table of predictions.csv, or the references found."""

from typing import Any

import numpy as np
import pandas as pd

from .._tables import reference_columns, ris_file
from ._claims import ACCEPT, CHECK, Decisions
from ._job import SIGNS
from ._model import Predictions
from ._session import Session
from ._source import Source, TableSource


def predictions_table(
    data: Source,
    rows: np.ndarray,
    predictions: Predictions,
    accepted: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    own: np.ndarray | None = None,
    disputed: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return predictions.csv, for the predicted ``rows`` and any others with a label.

    The other arrays have an entry for each row of the data. A label that is not a row's
    ``own`` is a copy's. A ``disputed`` one is never accepted. The index holds the rows.
    """
    if labels is None or own is None:
        labels = own = np.full(len(data.ids), "", dtype=object)
    frame: Any = predictions.frame(labels[rows]).set_axis(rows)
    is_listed = labels != ""
    is_listed[rows] = True
    frame = frame.reindex(np.flatnonzero(is_listed))
    labels, own = labels[frame.index], own[frame.index]
    frame["label"] = np.where(labels != "", labels, frame["label"])
    sources = np.select([own != "", labels != ""], ["given", "copy"], "model")
    if disputed is not None:
        sources = np.where(disputed[frame.index], "disputed", sources)
        accepted = None if accepted is None else accepted & ~disputed
    frame.insert(3, "source", sources)
    if accepted is not None:
        frame.insert(4, "decision", np.where(accepted[frame.index], ACCEPT, CHECK))
    return data.with_content(frame.index, frame.round(4)).set_axis(frame.index)


def session_predictions(
    session: Session, max_error: float | None = None
) -> tuple[pd.DataFrame, Decisions | None]:
    """Return predictions.csv for a session's last fit, and how its rows were marked."""
    session.store.check_is_whole()
    now, decisions = session.now(), None
    predictions = session.need_fit().predict(rows := np.flatnonzero(now.encoding.ready))
    # A fit is overconfident on its training rows, so hold disputed ones out.
    if (is_open := now.answers.disputed[rows]).any():
        predictions.outputs[is_open] = session.held_out(rows[is_open]).outputs
    if max_error is not None:
        confidence = np.full(len(now.order), np.nan)
        confidence[rows] = predictions.frame()["confidence"]
        decisions = session.decide(confidence, max_error)
    accepted = None if decisions is None else decisions.accepted
    labels, own, disputed = now.labels.copy(), now.answers.label, now.answers.disputed
    for row in np.flatnonzero(disputed & (own == "")).tolist():  # in the audit
        labels[row] = now.answers.commonest(row)
    disputed = disputed | (now.with_copies(disputed) & (own == ""))
    frame = predictions_table(
        session.source, rows, predictions, accepted, labels, own, disputed
    )
    return ranked(frame, session.goal.extreme), decisions


def ranked(frame: pd.DataFrame, extreme: str | None) -> pd.DataFrame:
    """In a search for max or min, put the best first. Given labels win ties."""
    if extreme is None:
        return frame
    ids, values = frame["id"].to_numpy(str), frame["label"].to_numpy(float)
    keys = ids, np.char.str_len(ids), frame["source"] == "model"
    return frame.iloc[np.lexsort([*keys, -SIGNS[extreme] * values])]


def has_references(data: Source) -> bool:
    """Tell whether the rows are references, from an export or under known headers."""
    return isinstance(data, TableSource) and bool(reference_columns(data.table))


def found_references(session: Session) -> tuple[bytes, int]:
    """Return the papers labelled with a search's class as RIS, and their number."""
    data, name, now = session.source, session.goal.sought, session.now()
    assert isinstance(data, TableSource)
    assert name is not None
    rows = np.flatnonzero(now.answers.label != "")
    rows = now.copies[rows[session.task.has(now.answers.label[rows], name)]]
    # `now.copies` separates duplicates whose labels differ; export each paper once.
    rows = np.sort(rows[~pd.Index(now.encoding.copies[rows]).duplicated()])
    if not len(rows):
        raise ValueError(f"No reference is labelled {name!r} yet, so none is written.")
    return ris_file(data.table, rows.tolist()), len(rows)
