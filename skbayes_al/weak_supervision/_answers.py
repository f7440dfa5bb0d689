"""Checking the sources' weak labels, and encoding them as class numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import find_classes
from .._utils import listing

MAX_CLASSES = 1000


class Answers(NamedTuple):
    """The sources' encoded labels and confidences for some rows."""

    codes: np.ndarray  # (N, M, Q), with -1 where a source abstains
    confidences: np.ndarray  # (N, M), with NaN where there is none

    def take(self, rows: Any) -> "Answers":
        return Answers(self.codes[rows], self.confidences[rows])


def classes_of(y: np.ndarray, columns: Sequence[np.ndarray], classes: Any) -> Any:
    """Return ``classes`` if given, or else all that the labels and the sources name."""
    if classes is not None:
        return find_classes(y, classes)
    said = [x for column in columns for x in pd.unique(column) if not _is_missing(x)]
    found = pd.unique(np.array([*y.tolist(), *said], dtype=object)).tolist()
    if len({isinstance(label, str) for label in found}) > 1:
        text, other = (
            next(x for x in found if isinstance(x, str) is kind)
            for kind in (True, False)
        )
        raise ValueError(
            f"The labels and the weak columns mix text, such as {text!r}, with "
            f"numbers, such as {other}. Use one type, and None for no label."
        )
    if len(found) > MAX_CLASSES:
        raise ValueError(
            f"The labels and the weak columns name {len(found):,} classes, and the "
            f"limit is {MAX_CLASSES:,}. Match each answer to a class, or to None."
        )
    _check_spelling(found, unconfirmed := {*found} - {*y.tolist()})
    if -1 in unconfirmed and 0 in found:
        raise ValueError(
            "A weak column holds -1, which often marks a source that abstains. If so, "
            "put NaN there. If it is a class, list them all with classes=[...]."
        )
    labels = np.array(found)
    if labels.dtype.kind == "f":
        if (odd := labels[~np.isfinite(labels) | (labels != labels.round())]).size:
            raise ValueError(
                f"A weak column must hold classes, and one holds {odd[0]}. For "
                "probabilities, give the likeliest class, and put its probability in "
                "one of the confidence_columns."
            )
        labels = labels.astype(y.dtype if len(y) and y.dtype.kind in "bf" else int)
    is_object = labels.dtype.kind == "U" and y.dtype == object
    return find_classes(labels.astype(object) if is_object else labels, None)


def _check_spelling(labels: list[Any], unconfirmed: set[Any]) -> None:
    """Refuse a language model's raw answers, each of which would become a class."""
    texts = [label for label in labels if isinstance(label, str)]
    for label in (text for text in texts if text in unconfirmed):
        plain = label.rpartition(":")[2].strip(" \n.\"'`*").casefold()
        for other in (x for x in texts if x != label and x.casefold() == plain):
            raise ValueError(
                f"A weak column holds {label!r}, which looks like the class {other!r}. "
                "Spell each answer as its class, or make it None. If both are classes, "
                "list them all with classes=[...]."
            )


def _is_missing(answer: Any) -> bool:
    return bool(pd.isna(answer)) or (isinstance(answer, str) and not answer.strip())


def read_answers(
    columns: Sequence[np.ndarray],
    confidences: Sequence[np.ndarray | None],
    classes: np.ndarray,
    multilabel: bool,
    is_closed: bool,
) -> Answers:
    """Return the answers of columns of classes, or of 0/1 matrices of tags.

    Unless the list of classes ``is_closed``, a class that is not on it counts as
    missing.
    """
    if multilabel:  # a source that always abstains may be one column of NaN
        gaps = np.full((len(columns[0]), len(classes)), np.nan)
        columns = [gaps if x.ndim == 1 and pd.isna(x).all() else x for x in columns]
    for column in columns:
        if column.shape[1:] != ((len(classes),) if multilabel else ()):
            raise ValueError(
                "For a matrix of tags, each of weak_columns must list a 0/1 column for "
                "every tag. For one class a row, each must be one column. Got a source "
                f"of shape {column.shape}, for {len(classes)} "
                f"{'tags' if multilabel else 'classes'}."
            )
    known = [0, 1] if multilabel else classes.tolist()
    n_rows = len(columns[0])
    codes = np.stack(
        [_encode(column, known, is_closed or multilabel) for column in columns], axis=1
    )
    scores = [np.full(n_rows, np.nan) if c is None else c for c in confidences]
    return Answers(codes if multilabel else codes[..., None], np.stack(scores, axis=1))


def _encode(column: np.ndarray, classes: list[Any], is_closed: bool) -> np.ndarray:
    at, answers = pd.factorize(column.ravel())
    number = {label: code for code, label in enumerate(classes)}
    said = answers.tolist()
    unknown = [x for x in said if x not in number and not _is_missing(x)]
    _check_spelling([*classes, *unknown[:MAX_CLASSES]], {*unknown})
    is_text = isinstance(classes[0], str)
    if unknown := [x for x in unknown if is_closed or isinstance(x, str) != is_text]:
        raise ValueError(
            f"A weak column holds {listing(map(repr, unknown))}, and the classes are "
            f"{listing(map(repr, classes), 10)}. List every class with classes=[...], "
            "and put None where a source named none."
        )
    codes = np.array([*(number.get(x, -1) for x in said), -1], dtype=np.int16)
    return codes[at].reshape(column.shape)
