"""A session: the data, its labels so far, and a learner that follows them."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner

from .._containers import stack_rows, take_rows
from ..stopping import _PATIENCE, _THRESHOLD, _next_check
from ..strategies import auto_sampling, relevance_sampling
from ._answers import Answers, read_answers
from ._audit import Audit, audit_order, passed_over, reserved
from ._class_names import names_mislead, texts_of, toward_pool
from ._columns import choose_columns
from ._data import Data, Rows, open_data
from ._encoding import Encoding, Progress, builtin_encoding, choose_encoding
from ._files import join_tags, read_classes
from ._job import Job
from ._models import Fit, Predictions, choose_estimator, teach
from ._search import Search, replay
from ._slips import find_slips
from ._targets import MAX_CLASSES, TARGETS, Classes
from ._words import Note, Notes, count

_MAX_CANDIDATES = 50_000
_SETTLING_ROWS = 2000
_STAND_INS = 100
# With more labels, smoothing gains nothing and harms calibration.
_MAX_SMOOTHED_LABELS = 999


@dataclass(frozen=True)
class Status:
    """Where the labelling stands. Audit rows are not among ``n_labels`` or ``counts``.

    ``n_open`` rows have features and may be asked for. ``n_blank`` are in a labels file
    without a label, as are ``n_audit_blank`` of the audit's. ``n_unreadable`` labels
    belong to images that can't be read. ``is_stale`` says that `Session.refit` has work
    to do.
    """

    n_open: int
    n_labels: int
    counts: Counter[str]
    n_skipped: int
    n_blank: int
    n_audit_blank: int
    n_unreadable: int
    is_stale: bool
    warnings: list[str]


class Check(NamedTuple):
    """How far the predictions agree between two numbers of labels."""

    n_before: int
    n_after: int
    agreement: float
    threshold: float = _THRESHOLD

    @property
    def passed(self) -> bool:
        return self.agreement >= self.threshold


class Settling(NamedTuple):
    """The stopping rule's last checks, newest first, up to the first that failed."""

    checks: list[Check]

    @property
    def is_settled(self) -> bool:
        return sum(check.passed for check in self.checks) == _PATIENCE


class Session:
    """Take labels, refit, suggest rows and report. Nothing is printed or written.

    Opening reads the data and the labels. `embed` then makes the features, `refit`
    fits a stock ``ActiveLearner`` to the labels so far, and the other methods use the
    last fit. A row is a position in ``data.ids``. A label is text: a class, tags joined
    by ";", or a number.

    Any method may be called from any thread. Changing a label, `status` and `predict`
    never wait for `embed`, `refit` or `suggest`. A call that fails changes nothing.

    Attributes
    ----------
    data : Data
        Each row's id, its cells (``content``) or its file (``image``).
    answers : Answers
        Each row's label and status. It is replaced at each change, never written to.
    fit : Fit or None
        The last fit; None until there is something to learn from.
    listed_classes : dict
        The descriptions of the classes from ``--classes`` and `add_class`.
    notes : list of Note
        How the data was read and modelled. ``on_note`` hears each as it is made.
    """

    def __init__(
        self,
        job: Job,
        on_note: Callable[[Note], None] | None = None,
        *,
        data: Data | None = None,
    ) -> None:
        self.job, self.notes = job, Notes(on_note)
        self.kind = TARGETS[job.task]
        self.listed_classes: dict[str, str] = {}
        if job.task == "number" and (job.classes or job.find):
            raise ValueError("--task number has no classes for --classes or --find.")
        if job.classes is not None:
            self.listed_classes = read_classes(job.classes, encoding=job.encoding)
        self.data = data or open_data(job, self.notes)
        self.answers = read_answers(job, self.data, self.listed_classes, self.notes)
        self._check_size(self.answers)
        self.fit: Fit | None = None
        self._order = audit_order(self.data.ids, job.seed)
        self._fitted_to: tuple[Any, ...] | None = None
        self._names: tuple[tuple[Any, ...], Any, Any] | None = None
        self._editing, self._fitting = threading.RLock(), threading.RLock()
        self._embedding = threading.Lock()

    # Labels

    @property
    def classes(self) -> list[str]:
        """The classes or tags to choose from: those listed, then the others used."""
        labels = self.answers.label
        used = self.kind.counts(set(labels[labels != ""]))
        return [*self.listed_classes, *sorted(used.keys() - self.listed_classes.keys())]

    def label(
        self, row: int, label: str, *, audit: bool = False, at_random: bool = False
    ) -> str:
        """Give or change a row's label, and return it as it is kept.

        ``audit`` is for `audit_rows`, and ``at_random`` for `random_rows`. A row
        keeps that mark until `forget`.
        """
        if not (label := self.kind.tidy(label)):
            raise ValueError("A label can't be empty. Skip the row, or forget it.")
        with self._editing:
            audit = audit or self.answers.status[row] == "audit"
            answers = self.answers.changed(
                row, label, "audit" if audit else "", at_random
            )
            self._check_size(answers)
            self.answers = answers
        return label

    def skip(self, row: int) -> None:
        """Leave a row out: it is neither learnt from nor asked for."""
        with self._editing:
            self.answers = self.answers.changed(row, "", "skip")

    def forget(self, row: int) -> None:
        """Remove a row's label or mark, so that it may be asked for again."""
        with self._editing:
            self.answers = self.answers.changed(row, "", "")

    def add_class(self, name: str, description: str = "") -> None:
        """List a class or a tag that no row need have yet."""
        name = self._one_name(name)
        with self._editing:
            self.listed_classes = self.listed_classes | {name: description}

    def rename_class(self, old: str, new: str) -> np.ndarray:
        """Rename a class or tag, or merge it into another. Return the changed rows."""
        new = self._one_name(new)
        with self._editing:
            labels, rows = self.answers.label.copy(), []
            for row in np.flatnonzero(labels != ""):
                if old in (names := self.kind.split(labels[row])):
                    names = [new if name == old else name for name in names]
                    labels[row] = join_tags(names) if self.job.task == "tags" else new
                    rows.append(row)
            self.answers = replace(self.answers, label=labels)
            listed = self.listed_classes
            self.listed_classes = {
                new if name == old else name: listed.get(new, text)
                if name == old
                else text
                for name, text in listed.items()
            }
        return np.array(rows, dtype=int)

    def _one_name(self, name: str) -> str:
        if len(names := self.kind.split(self.kind.tidy(name))) != 1 or not names[0]:
            raise ValueError(f"{name[:40]!r} is not the name of one class or tag.")
        return names[0]

    def _check_size(self, answers: Answers) -> None:
        n_classes = len(self.kind.counts(set(answers.label[answers.training])))
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"The labels name {n_classes:,} classes, and the limit is "
                f"{MAX_CLASSES:,}. For amounts, add --task number, and for several "
                "tags a row, --task tags."
            )

    # Features

    @cached_property
    def _columns(self) -> Any:
        if self.data.table is None:
            return None
        return choose_columns(self.data, self.answers, self.notes)

    @property
    def encoding(self) -> Encoding:
        """The features so far. The first use chooses the columns and the encoder."""
        with self._editing:
            if "_encoding" not in vars(self):
                self._encoding = choose_encoding(
                    self.job, self.data, self._columns, self.notes
                )
            return self._encoding

    def embed(self, limit: int | None = None, progress: Progress | None = None) -> int:
        """Make features for ``limit`` more rows, or for all. Return the number left.

        Labelled rows come first, and the others at random, so labelling can start after
        the first instalment. ``progress(done, total)`` is called about once a second.
        """
        with self._embedding:
            encoding = self.encoding
            if not encoding.pending.any():
                return 0
            try:
                encoding.fill(self._to_embed(encoding)[:limit], progress)
            except (OSError, ImportError) as error:
                if self.job.model is not None or not encoding.is_pretrained:
                    raise
                self.notes.warn(str(error))
                advice = " It needs far more labels. Each run tries the other anew."
                encoding = builtin_encoding(
                    self.data, self._columns, self.notes, advice
                )
                encoding.fill(self._to_embed(encoding)[:limit], progress)
                with self._fitting:
                    self._encoding, self.fit = encoding, None
            if not encoding.pending.any():
                encoding.note_unreadable(self.notes)
                if self.job.task == "classes" and self.job.find is None:
                    encoding.smooth(self._order)
            return int(encoding.pending.sum())

    def _to_embed(self, encoding: Encoding) -> np.ndarray:
        # Embed one row kept for audits to every four others, each in the audit's order.
        n_kept = len(reserved(self._order))
        turns = np.r_[4 * np.arange(n_kept), np.arange(len(self._order) - n_kept)]
        turns[self.answers.label[self._order] != ""] = -1
        rows = self._order[np.argsort(turns, kind="stable")]
        return rows[encoding.pending[rows]]

    # The model

    def refit(self) -> Fit | None:
        """Fit a new learner to the labels so far, unless nothing has changed."""
        with self._fitting:
            answers = self.answers
            rows = np.flatnonzero(answers.training & self.encoding.ready)
            if (state := self._state(answers, rows)) != self._fitted_to:
                self.fit, self._fitted_to = self._fit(answers, rows), state
            return self.fit

    def _state(self, answers: Answers, rows: np.ndarray) -> tuple[Any, ...]:
        """Return all that a fit to these rows depends on."""
        encoding = self.encoding
        labels = rows.tolist(), answers.label[rows].tolist()
        stage = encoding.ready.any(), encoding.smoothed is None
        return encoding, stage, labels, self.listed_classes

    @property
    def model_name(self) -> str:
        """Words for the kind of model, once some features are ready."""
        name = choose_estimator(self.job, self.encoding)[1]
        smoothed = ", on features smoothed over similar rows"
        return name + smoothed if self._smooths(self.answers) else name

    def _smooths(self, answers: Answers) -> bool:
        few = answers.training.sum() <= _MAX_SMOOTHED_LABELS
        return self.encoding.smoothed is not None and bool(few)

    def _new_learner(self) -> ActiveLearner:
        strategy = auto_sampling if self.job.find is None else relevance_sampling
        return ActiveLearner(choose_estimator(self.job, self.encoding)[0], strategy)

    def _fit(self, answers: Answers, rows: np.ndarray) -> Fit | None:
        encoding, sought = self.encoding, self.job.find
        if not encoding.ready.any():
            return None
        labels = list(answers.label[rows])
        names, X_names, X_taught = self._named_rows(smooths := self._smooths(answers))
        X = take_rows(encoding.X, rows)
        if names and names_mislead(X_names, names, X, labels, self.kind()):
            names = []
        steps, X_all = [("features", encoding.encoder)], encoding.X
        if names:
            X = stack_rows([X, X_taught])
        if smooths and (smoothed := encoding.smoothed) and X.shape[0]:
            smoother, X_all = smoothed
            steps, X = [*steps, ("smoother", smoother)], smoother.transform(X)
        labels = list(self._as_learnt(labels + names))
        if set(labels) == {sought}:  # the class is rare: random rows stand for others
            others = self._order[encoding.ready[self._order]][::-1][:_STAND_INS]
            X = stack_rows([X, take_rows(X_all, others)])
            labels += [f"not {sought}"] * len(others)
        if len(set(labels)) < 2:
            return None
        target = (self.kind if sought is None else Classes).of(labels)
        teach(learner := self._new_learner(), X, target.y(labels))
        return Fit(learner, target, steps, X_all, rows, labels, answers, len(names))

    def _as_learnt(self, labels: Iterable[str]) -> np.ndarray:
        """Return the labels or, in a search, the class sought and one for all else."""
        if (sought := self.job.find) is not None:
            others = [name for name in self.classes if name != sought]
            plain = len(others) == 1 and self.job.task == "classes"
            other = others[0] if plain else f"not {sought}"
            labels = [sought if hit else other for hit in self.kind.has(labels, sought)]
        return np.array(labels, dtype=object)

    def _named_rows(self, is_smoothed: bool) -> tuple[list[str], Any, Any]:
        """Return the names that can be taught, their features, and those to teach."""
        encoding, texts = self.encoding, texts_of(self.listed_classes)
        if not texts or not encoding.text_columns:
            return [], None, None
        key = texts, encoding, is_smoothed
        if self._names is None or self._names[0] != key:
            X = encoding.of_texts(list(texts.values()))
            self._names = key, X, toward_pool(X, encoding.X) if is_smoothed else X
        return list(texts), *self._names[1:]

    def earlier_fit(self, n_labels: int) -> Fit | None:
        """Return a fit to the oldest of the last fit's labels, as for a curve."""
        with self._fitting:
            if (fit := self.fit) is None:
                return None
            rows = fit.answers.oldest_first(fit.rows)[:n_labels]
            return self._fit(fit.answers, np.sort(rows))

    def predict(self, rows: Rows) -> Predictions | None:
        """Return the last fit's view of rows whose features are ready."""
        if not self.encoding.ready[np.asarray(rows, dtype=int)].all():
            raise ValueError("Some of these rows have no features, or none yet.")
        return None if (fit := self.fit) is None else fit.predict(rows)

    def need_fit(self) -> Fit:
        """Return the last fit, or raise an error that says what labels it lacks."""
        if (fit := self.fit) is None:
            raise self._too_few(self.answers.training & self.encoding.ready)
        return fit

    def check_can_learn(self) -> None:
        """Raise now, before any slow work, if the labels can't give a model."""
        labels = self.answers.label[self.answers.training]
        named = texts_of(self.listed_classes) if self.data.table is not None else {}
        if len({*labels, *named}) < 2:
            raise self._too_few(self.answers.training)

    def _too_few(self, rows: np.ndarray) -> ValueError:
        labels = self.answers.label[rows]
        return ValueError(
            f"A model needs {self.kind.needs}, not counting audit rows; got "
            f"{f'only {labels[0]!r}' if len(labels) else 'none'}. Run suggest, fill in "
            "the label column, and save the file."
        )

    # What to ask

    def suggest(
        self, n_rows: int, exclude: Rows = (), *, asked: Rows = ()
    ) -> np.ndarray:
        """Return the rows most worth labelling, by the last fit.

        Rows in ``exclude`` are left out. So are those that someone is being ``asked``
        for, and the picks keep away from their like. Rows that are kept for audits come
        only when no others are left, and then those left blank. A search takes the rows
        likeliest to be of its class, or with no fit, any.
        """
        answers, encoding, fit = self.answers, self.encoding, self.fit
        available = answers.open & encoding.ready
        exclude = np.array([*exclude, *asked], dtype=int)
        available[exclude] = False
        if not n_rows or not available.any():
            return np.empty(0, dtype=int)
        if self.job.find is not None:
            if fit is None:
                return self.random_rows(n_rows, exclude)
            options = {"exclude": ~available, "random_state": self.job.seed}
            return fit.learner.query(fit.X, n_rows, target=self.job.find, **options)[0]
        kept = np.zeros_like(available)
        kept[reserved(self._readable_order())] = True
        blank = available & answers.listed
        if 2 * blank.sum() > available.sum():  # a list of all rows, not of questions
            blank = np.zeros_like(available)
        groups = [~blank & ~kept, ~blank & kept, blank]
        learner = self._new_learner() if fit is None else fit.learner
        X = fit.X if fit else encoding.smoothed[1] if encoding.smoothed else encoding.X
        known = np.flatnonzero(answers.training & encoding.ready)
        known = np.union1d(known, np.asarray(asked, dtype=int))
        picks = np.empty(0, dtype=int)
        for group in groups[: 1 if encoding.pending.any() else None]:
            if len(picks) < n_rows and (available & group).any():
                covered = np.concatenate([known, picks])
                found, _ = learner.query(
                    X,
                    n_instances=n_rows - len(picks),
                    exclude=~(available & group),
                    subsample=_MAX_CANDIDATES,
                    random_state=self.job.seed,
                    X_labeled=take_rows(X, covered) if len(covered) else None,
                )
                picks = np.concatenate([picks, found])
        return picks

    def audit_rows(self, n_rows: int, exclude: Rows = ()) -> np.ndarray:
        """Return the audit's next random rows. Label them with ``audit=True``."""
        return self._next_in_order(self.answers.open, n_rows, exclude)

    def random_rows(self, n_rows: int, exclude: Rows = ()) -> np.ndarray:
        """Return a search's next random rows. Label them with ``at_random=True``."""
        return self._next_in_order(self.answers.unanswered, n_rows, exclude)

    def _next_in_order(
        self, available: np.ndarray, n_rows: int, exclude: Rows
    ) -> np.ndarray:
        available[np.asarray(exclude, dtype=int)] = False
        order = self._readable_order()
        rows = order[available[order]][:n_rows]
        return rows[np.logical_and.accumulate(self.encoding.ready[rows])]

    @property
    def n_kept_for_audits(self) -> int:
        """The number of rows that picks leave for last."""
        return len(reserved(self._readable_order()))

    def _readable_order(self) -> np.ndarray:
        return self._order[self.encoding.readable[self._order]]

    def review(self, n_rows: int) -> pd.DataFrame:
        """Return the labels likeliest to be wrong, most doubtful first.

        The index holds rows, and the columns are ``label``, ``suggested`` and the
        held-out model's view of the label. Audit rows are left out, since correcting
        only those that the model gets wrong would flatter it. So are reviewed rows.
        """
        with self._fitting:
            fit = self.need_fit()
            if len(fit.rows) < 2:
                raise ValueError(
                    f"A review needs more than {count(len(fit.rows), 'label')}."
                )
            held_out = fit.held_out()
        labels, answers = fit.answers.label[fit.rows], self.answers
        frame = held_out.frame(labels).set_axis(fit.rows)
        frame.insert(1, "suggested", held_out.label)
        doubt = fit.target.doubt(held_out.outputs, self._as_learnt(labels))
        order = np.argsort(-doubt, kind="stable")
        unchanged = (answers.label[fit.rows] == labels) & ~answers.reviewed[fit.rows]
        return frame.iloc[order[unchanged[order]][:n_rows]]

    # Where things stand

    def status(self) -> Status:
        """Count the rows and the labels. This is quick, and uses no model."""
        answers, encoding = self.answers, self.encoding
        training, audited = answers.training, answers.audited
        given = self.kind.counts(answers.label[training | audited])
        rows = np.flatnonzero(training & encoding.ready)
        return Status(
            n_open=int((answers.open & encoding.ready).sum()),
            n_labels=int(training.sum()),
            counts=self.kind.counts(answers.label[training]),
            n_skipped=int((answers.status == "skip").sum()),
            n_blank=int((answers.open & answers.listed).sum()),
            n_audit_blank=int(((answers.status == "audit") & ~audited).sum()),
            n_unreadable=int((training & ~encoding.readable).sum()),
            is_stale=self._state(answers, rows) != self._fitted_to,
            warnings=find_slips(answers, self.job.task, given, self.listed_classes),
        )

    def audited(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the audit rows that can be scored, and the right answers."""
        answers = self.answers
        rows = np.flatnonzero(answers.audited & self.encoding.ready)
        return rows, self._as_learnt(answers.label[rows])

    def audit(self, fit: Fit | None = None) -> Audit | None:
        """Score the last fit, or an earlier one, on any audit rows."""
        fit, (rows, labels) = fit or self.fit, self.audited()
        if fit is None or not len(rows):
            return None
        order = self._readable_order()
        n_passed = passed_over(order, len(rows), self.answers.training)
        return replace(
            fit.target.audit(fit.predict(rows).outputs, labels),
            is_partial=n_passed > len(rows) / 20,
            rest_is_easier=len(fit.rows) > len(order) / 20,
        )

    def search(self, name: str | None = None) -> Search:
        """Say how the search for a class stands; by default, that of ``--find``."""
        answers, name = self.answers, name or self.job.find or ""
        hits = np.zeros(len(answers.label), dtype=bool)
        rows = np.flatnonzero(answers.label != "")
        hits[rows] = self.kind.has(answers.label[rows], name)
        search = replay(name, answers, self._readable_order(), hits)
        if self.fit is None and not search.is_done:  # nothing to rank by
            return replace(search, needs_random=True)
        return search

    def settling(self) -> Settling:
        """Replay `SettledPredictions`'s last checks, by up to two more fits."""
        checks: list[Check] = []
        with self._fitting:
            if (later := self.fit) is None:
                return Settling(checks)
            sample = self._order[self.encoding.ready[self._order]][:_SETTLING_ROWS]
            after = later.predict(sample).label
            while len(checks) < _PATIENCE and all(check.passed for check in checks):
                n_after = len(later.rows)
                sizes = range(n_after, 0, -1)
                n = next((n for n in sizes if _next_check(n) <= n_after), 0)
                if not n or (earlier := self.earlier_fit(n)) is None:
                    break
                before = earlier.predict(sample).label
                checks.append(Check(n, n_after, later.target.agreement(before, after)))
                later, after = earlier, before
        return Settling(checks)
