"""Messages on why the audit is not a complete random sample, and how to fix it."""

import numpy as np

from ..._utils import count, listing
from .._model import Snapshot
from ._sample import Sample


def sample_warnings(now: Snapshot, sample: Sample) -> list[str]:
    """Return a sentence or two for each fault, for the commands and the page alike."""
    answers, ids = now.answers, now.encoding.data.ids
    if sample.flaw:
        return [
            f"{sample.flaw}, so they are not a random sample and measure nothing. Draw "
            "new ones with suggest --audit 100, or on the page."
        ]
    texts = []
    is_asked = now.with_copies(
        answers.skipped | answers.disputed | (answers.reason != "")
    )
    outside = sample.outside[now.labels[sample.outside] == ""]
    if len(sample.outside):
        rows = np.flatnonzero(now.encoding.readable & ~sample.covered)
        n_needed = _n_distinct(now, outside[~is_asked[outside]])
        if not sample.is_in_order:
            n_needed = max(len(sample.rows), 100)
        remedy = f"label {where(now, _listed(now, outside))}"
        texts.append(
            f"The audit does not cover {count(len(rows), 'row')}, the first "
            f"{ids[rows[0]]!r} and the last {ids[rows[-1]]!r}: none of them was "
            "sampled, perhaps because they were added later. To cover them, "
            f"{_audit_more(n_needed) if n_needed else remedy}."
        )
    was_asked = is_asked[unknown := sample.unknown]
    if was_asked.any():
        rows = _listed(now, unknown[was_asked])
        state, remedy = " or skipped", "label"
        if answers.disputed[rows].any():
            state, remedy = ", skipped or disputed", "label, or settle by review,"
        texts.append(
            f"{count(len(rows), 'audit row')} left blank{state} could have any label, "
            f"so the results assume the worst case. To narrow them, {remedy} "
            f"{where(now, rows)}."
        )
    if n_unasked := _n_distinct(now, unknown[~was_asked]):
        texts.append(
            f"The audit lacks {count(n_unasked, 'row')} of its random sample. This "
            "happens when rows are added to the data, deleted from a labels file or "
            "still open in a tab. The results assume the worst case until you "
            f"{_audit_more(n_unasked)}."
        )
    if sample.n_added:
        texts.append(
            "Rows were added since the audit, and can't be identified, so the results "
            "assume the worst case. An id column avoids this. To start a new audit, "
            f"{_audit_more(max(len(sample.rows), 100))}."
        )
    if n_deleted := sample.n_lost - sample.n_added:
        texts.append(
            f"{count(n_deleted, 'audit row')} can't be found in the data and the "
            "labels, so the results assume the worst case. Put them back or, if you "
            "removed every row of their kind, delete their lines and the record column."
        )
    if not sample.is_in_order:
        texts.append(
            "The audit rows were marked by hand, or drawn under other ids or another "
            "seed. They are assumed to be a random sample."
        )
    return texts


def saved_model_warnings(now: Snapshot, sample: Sample) -> list[str]:
    """Return such messages for a saved model, which is used without the labels."""
    n_unknown = int((now.labels[np.r_[sample.rows, sample.outside]] == "").sum())
    n_trained = int(now.with_copies(now.answers.training)[sample.rows].sum())
    texts = [f"{sample.flaw}, so they guarantee nothing."] if sample.flaw else []
    if n_unknown := n_unknown + sample.n_lost:
        texts.append(
            f"Its audit has {count(n_unknown, 'row')} with no label. Such rows count "
            "as mistakes. Label those that predict names, and save the model again."
        )
    if n_trained:
        texts.append(
            f"{count(n_trained, 'row')} of its audit had been labelled for training. "
            "They count too, each predicted by a model that has not learnt from it."
        )
    return texts


def where(now: Snapshot, rows: np.ndarray) -> str:
    """Name rows by their ids, and by their lines in the labels files."""
    ids, places = now.encoding.data.ids, now.answers.place
    return listing([f"{ids[row]!r} ({places[row]})" for row in rows], 5)


def _listed(now: Snapshot, rows: np.ndarray) -> np.ndarray:
    """Return the rows, or those copies of them, that a labels file has a line for."""
    is_copy = np.isin(now.copies, now.copies[rows])
    return np.flatnonzero(is_copy & (now.answers.place != ""))


def _n_distinct(now: Snapshot, rows: np.ndarray) -> int:
    return len(set(now.copies[rows]))


def _audit_more(n_rows: int) -> str:
    return f"label the next {count(n_rows, 'audit row')} (suggest --audit {n_rows})"
