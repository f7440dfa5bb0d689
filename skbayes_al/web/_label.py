"""The page, as the oracle of a user's own learner."""

import os
import socket
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from modAL.models import ActiveLearner

from .._containers import count_rows
from .._utils import check_flag, check_integer
from ..labeling import (
    Job,
    Notes,
    OtherDataError,
    OwnLearner,
    PoolSource,
    Session,
    Store,
    claimed,
)
from ._notebook import FRONT_ENDS, cell_output, in_notebook, invitation
from ._queue import RowQueue
from ._server import check_extra, listen, serve


def label(
    learner: ActiveLearner,
    X_pool: Any,
    *,
    display: Any = None,
    classes: Iterable[Any] | None = None,
    labels: str | os.PathLike[str] = "labels.csv",
    port: int | None = None,
    open_browser: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Label a pool in the browser, in the order that the learner asks for.

    This prints the page's address, and returns when Finish is pressed there, or at an
    interrupt. In a notebook, the cell's output shows the page too. Meanwhile copies of
    the learner are refitted and queried in the background. At the end, the learner
    itself is taught the labels.

    Parameters
    ----------
    learner : ActiveLearner
        Unfitted, or holding the rows that it was fitted to. Its query strategy must
        take ``n_instances``. The page asks for numbers if the estimator is a regressor,
        for tags if ``y_training`` is a 0/1 matrix, and otherwise for classes.
    X_pool : array-like
        The unlabelled rows, as the learner takes them. Each query sees at most 50,000
        of them. Duplicates are not detected, so each is asked for separately.
    display : array-like, default=None
        What to show for each row: texts, paths of images, Pillow images, arrays of
        pixels, or the rows of a DataFrame. By default, ``X_pool``.
    classes : list, default=None
        Labels to offer, besides those that the estimator knows. For tags, a name for
        each column. Labels typed on the page are strings, unless these are integers.
    labels : path, default="labels.csv"
        The CSV file that keeps the labels, in which a row's id is its position plus
        one. If it exists, labelling resumes from it. The learner ends up trained on its
        initial rows and on the file's current labels, with none counted twice.
    port : int, default=None
        The port on 127.0.0.1. By default, that of the last unfinished run with this
        file, else 8750, else any free port.
    open_browser : bool, default=True
        Whether to open the page in a browser tab. In a notebook, a tab opens only if
        the cell has not shown the page within five seconds.

    Returns
    -------
    positions : ndarray of shape (n_labels,)
        The labelled rows of ``X_pool``, oldest first. About one row in ten is a random
        audit row, which measures accuracy and is never taught. Those are only in the
        file.
    y : ndarray of shape (n_labels,) or (n_labels, n_tags)
        Their labels.

    Examples
    --------
    >>> from modAL.models import ActiveLearner
    >>> from sklearn.datasets import load_digits
    >>> from skbayes_al import GPClassifier, web
    >>> from skbayes_al.strategies import auto_sampling
    >>> digits = load_digits()
    >>> learner = ActiveLearner(GPClassifier(), auto_sampling)
    >>> positions, y = web.label(
    ...     learner, digits.data, display=digits.images, classes=range(10)
    ... )  # doctest: +SKIP
    """
    check_extra()
    if not isinstance(learner, ActiveLearner):
        raise TypeError(
            f"learner must be modAL's ActiveLearner; got {type(learner).__name__}. "
            "Wrap an estimator: ActiveLearner(estimator, auto_sampling)."
        )
    check_flag(open_browser, "open_browser")
    if (path := Path(labels).expanduser()).suffix.lower() != ".csv":
        raise ValueError(f"labels must name a .csv file; got {os.fspath(labels)!r}.")
    n_rows = count_rows(X_pool, "X_pool")
    if display is not None and (n_shown := count_rows(display, "display")) != n_rows:
        raise ValueError(
            f"display must have an entry for each of the {n_rows:,} rows of X_pool; "
            f"got {n_shown:,}."
        )
    pool, model = PoolSource.of(X_pool, display), OwnLearner(learner, X_pool, classes)
    job = Job(pool.path, [path], task=model.task)
    port = None if port is None else check_integer(port, "port", 0)
    # Threads that silence warnings at the same time can leave them silenced.
    with claimed(path), listen(port, path) as listener, warnings.catch_warnings():
        notes = Notes()
        try:
            store = Store(
                job, pool, notes, writes=True, fixed=model.values, admit=model.admit
            )
            store.check_is_for_data()
        except OtherDataError as error:
            advice = (
                'For another pool, name a new file, as in labels="more-labels.csv".'
            )
            cause = str(error).partition("\n")[0]  # the rest is about the commands
            raise ValueError(f"{cause}\n{advice}") from None
        model.find_initial_rows(store.answers, path)
        session = Session(job, notes, store=store, model=model)
        _show(RowQueue(session), listener, path, open_browser)
    answers = session.answers
    rows = answers.oldest_first(np.flatnonzero(answers.training))
    if model.is_outdated(rows) and model.can_learn(answers, rows):
        try:
            model.finish(answers, rows)
        except Exception as error:
            error.add_note(f"The learner is unchanged. Your labels are safe in {path}.")
            raise
    elif model.is_outdated(rows):
        warnings.warn(
            f"The learner was not taught, as it needs {session.task.needs}. Your "
            f"labels are in {path}.",
            stacklevel=2,
        )
    return rows, model.y(answers.label[rows])


def _show(
    queue: RowQueue, listener: socket.socket, labels: Path, open_browser: bool
) -> None:
    def announce(address: str) -> None:
        print(invitation(address), flush=True)

    if in_notebook():
        with cell_output(labels) as show:
            serve(queue, listener, show, open_browser, FRONT_ENDS)
    else:
        serve(queue, listener, announce, open_browser)
