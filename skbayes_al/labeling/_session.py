"""A session, which joins a source, a task, a goal, a store and the claims."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._utils import count
from . import _claims, _team
from ._goal import goal_of
from ._job import Job
from ._model import (
    CrossFit,
    Fit,
    Model,
    Predictions,
    Snapshot,
    WeakLabels,
    prediction_model,
    texts_of,
)
from ._notes import Notes
from ._source import (
    ColumnChoice,
    Encoding,
    Positions,
    Progress,
    Source,
    TableSource,
    builtin_encoding,
    change_columns,
    choose_encoding,
    open_source,
    split_rows,
)
from ._store import Answers, Store, find_typos, person
from ._task import TASKS, Classes


@dataclass(frozen=True)
class Status:
    """Counts of rows and labels. ``n_labels`` and ``counts`` leave out audit rows.

    ``n_open`` rows have features and may be asked for. ``n_blank`` are in a labels file
    without a label, and so are ``n_audit_blank`` of the audit's. ``n_copies`` rows
    repeat another, and ``n_shared`` have their label from a copy. ``n_unreadable``
    labels belong to images that can't be read.
    """

    n_open: int
    n_labels: int
    counts: Counter[str]
    n_skipped: int
    n_blank: int
    n_audit_blank: int
    n_copies: int
    n_shared: int
    n_unreadable: int
    warnings: list[str]


class Session:
    """Refit, suggest rows and report. Nothing is printed.

    Opening reads the data and the labels. `embed` then makes the features, `refit`
    fits a stock ``ActiveLearner`` to the store's labels, and the other methods use the
    last fit. A row is a position in ``source.ids``. A label is text: a class, tags
    joined by ";", or a number.

    Any method may be called from any thread. The store, `status` and `predict` never
    wait for `embed`, `refit` or `suggest`. A call that fails changes nothing.

    ``notes`` gathers how the data was read and modelled. A ``store`` and a ``model``
    replace those that the job describes. With ``may_fall_back``, built-in features
    replace a default pretrained model that cannot be loaded.
    """

    def __init__(
        self,
        job: Job,
        notes: Notes | None = None,
        *,
        store: Store | None = None,
        model: Model | None = None,
        may_fall_back: bool = True,
    ) -> None:
        self.job, self.notes, self.task = (
            job,
            Notes() if notes is None else notes,
            TASKS[job.task],
        )
        self.store = store or Store(job, open_source(job, self.notes), self.notes)
        self.source: Source = self.store.source
        self._weak = WeakLabels(self.store, self.notes) if job.weak_labels else None
        self.goal = goal_of(job, self.store)
        self.model = model or self.goal.model()
        # A search's own model only ranks one class.
        self._cross_fit = CrossFit(prediction_model(job) if job.sought else self.model)
        self.fit: Fit | None = None
        self._may_fall_back, self._has_fallen_back = may_fall_back, False
        self._order = _claims.audit_order(self.source.ids, job.seed)
        self._team = _team.Assignment(job, self.source.ids, self._order)
        self._aggregation, self._held_out = (
            _team.Aggregation(),
            _team.HeldOut(self.model),
        )
        self._aggregated: tuple[Answers, _team.Aggregation, Answers] | None = None
        groups = self.source.groups
        self._group_turns = groups and _claims.group_turns(*groups, job.seed)
        self._sampled: tuple[Answers, Any, _claims.Sample] | None = None
        self._encoding: Encoding | None = None
        self._columns: ColumnChoice | None = None
        self._chosen: Any = None  # the columns of the encoding, as they were chosen
        self._fitted_to: tuple[Any, ...] | None = None
        self._choosing, self._embedding = threading.Lock(), threading.Lock()
        self._next_to_embed, self._changing = threading.Lock(), threading.Lock()
        self._fitting = threading.RLock()
        self._predicting: Session | None = None

    @property
    def answers(self) -> Answers:
        """The store's answers, with the last fit's label for each disputed row."""
        answers, aggregation = self.store.answers, self._aggregation
        kept = self._aggregated
        if kept is None or kept[0] is not answers or kept[1] is not aggregation:
            kept = self._aggregated = answers, aggregation, aggregation.applied(answers)
        return kept[2]

    def now(self) -> Snapshot:
        return Snapshot(
            *(self.answers, self.store.listed_classes, self.encoding),
            *(self._order, self.fit, self._group_turns),
            weak=self._weak.now() if self._weak else None,
        )

    # Features

    @property
    def encoding(self) -> Encoding:
        """The features so far. The first use chooses the columns and the encoder."""
        with self._choosing:
            if self._encoding is None:
                columns = None
                if isinstance(self.source, TableSource):
                    self._columns = self._columns or ColumnChoice(
                        self.job, self.source, self.task.split, self.notes
                    )
                    columns = self._columns.choose(self.answers.label)
                self._encoding = choose_encoding(
                    self.job, self.source, columns, self.notes
                )
                self._chosen = columns
            return self._encoding

    def embed(self, limit: int | None = None, progress: Progress | None = None) -> int:
        """Make features for ``limit`` more rows, or for all. Return the number left.

        Labelled rows come first, and the others at random, so labelling can start after
        the first chunk. ``progress(done, total)`` is called about once a second.
        """
        with self._turn_to_embed():
            if (encoding := self.encoding).pending.any():
                rows = self._to_embed(encoding)[:limit]
                self._use(encoding := self._filled(encoding, rows, progress))
            return int(encoding.pending.sum())

    @contextmanager
    def _turn_to_embed(self) -> Iterator[None]:
        # Locks are not fair: with only one, successive chunks could keep a refit
        # waiting.
        with self._next_to_embed:
            self._embedding.acquire()
        try:
            yield
        finally:
            self._embedding.release()

    def _filled(
        self, encoding: Encoding, rows: np.ndarray, progress: Progress | None = None
    ) -> Encoding:
        """Embed pending rows. Return this encoding, or the fallback if it fails."""
        try:
            encoding.fill(rows, progress)
        except (OSError, ImportError) as error:
            if self.job.model is not None or not encoding.is_pretrained:
                raise
            if not self._may_fall_back:
                raise OSError(
                    f"{error} To continue with built-in features, which are far less "
                    "accurate, add --model builtin."
                ) from error
            self.notes.warn(str(error))
            self._has_fallen_back = True
            advice = (
                " It needs far more labels. The next run will try the pretrained model "
                "again."
            )
            encoding = builtin_encoding(
                self.source, encoding.columns, self.notes, advice
            )
            encoding.fill(rows, progress)
        if not encoding.pending.any():
            encoding.note_unreadable(self.notes)
            if self.task is Classes and self.goal.gives_probabilities:
                encoding.smooth(self._order)
        return encoding

    def _use(self, encoding: Encoding) -> None:
        if encoding is not self._encoding:
            with self._fitting:
                self._encoding, self.fit = encoding, None

    def _update_columns(self, labels: np.ndarray) -> None:
        """Drop the columns that leak these labels, and restore any that don't."""
        if self.encoding.columns is None or self._columns is None:
            return
        try:
            columns = self._columns.choose(labels)
        except ValueError:  # none is left, so the last fit relies on a leak
            with self._fitting:
                self.fit = self._fitted_to = None
            raise
        if columns is not self._chosen:
            with self._turn_to_embed():
                old = self.encoding
                new = change_columns(self.job, old, columns, self.notes)
                # Other threads assume that a row with features keeps them.
                self._use(self._filled(new, np.flatnonzero(old.ready & new.pending)))
                self._chosen = columns

    def _to_embed(self, encoding: Encoding) -> np.ndarray:
        # Embed one reserved row for every four others, each in the audit's order.
        n_kept = len(_claims.reserved_prefix(self._order))
        turns = np.r_[4 * np.arange(n_kept), np.arange(len(self._order) - n_kept)]
        turns[self.answers.label[self._order] != ""] = -1
        rows = self._order[np.argsort(turns, kind="stable")]
        return rows[encoding.pending[rows]]

    # The model

    def refit(self) -> Fit | None:
        """Fit a new learner to the labels so far, unless nothing has changed."""
        with self._changing:
            self._update_columns(self.answers.label)
        with self._fitting:
            if (inputs := _fit_inputs(now := self._unaggregated())) != self._fitted_to:
                self.fit, self._aggregation = _team.fit_aggregated(
                    now, self._held_out, self.goal.sought, self._team.is_shared
                )
                self._fitted_to = inputs
            return self.fit

    def _unaggregated(self) -> Snapshot:
        return replace(self.now(), answers=self.store.answers)

    def earlier_fit(self, n_labels: int) -> Fit | None:
        """Return a fit to the oldest of the last fit's labels, as for a curve."""
        with self._fitting:
            if (fit := self.fit) is None:
                return None
            rows = np.sort(fit.answers.oldest_first(fit.rows)[:n_labels])
            return self.model.fit(replace(self.now(), answers=fit.answers), rows)

    def predict(self, rows: Positions) -> Predictions | None:
        """Return the last fit's predictions for rows whose features are ready."""
        if not self.encoding.ready[np.asarray(rows, dtype=int)].all():
            raise ValueError("Some of these rows have no features, or none yet.")
        return None if (fit := self.fit) is None else fit.predict(rows)

    def hints(self, rows: Positions) -> Predictions | None:
        """Predict rows for a person to see, without leaking a colleague's answer."""
        with self._fitting:
            view = self.predict(rows)
            return self.held_out(rows) if view and self._team.is_shared else view

    def held_out(self, rows: Positions) -> Predictions:
        """Predict rows, each as if the last fit had not learnt its label."""
        with self._fitting:
            return self._held_out(self.now(), self.need_fit(), np.asarray(rows, int))

    def for_predictions(self) -> "Session":
        """Return the session whose model ``predict`` would use.

        That is this one, except in a search, whose model only ranks and whose features
        may differ. A search gets a second session on the same store.
        """
        if self._has_fallen_back:
            raise ValueError(
                "The pretrained model could not be loaded, and the built-in features "
                "are far less accurate. To use those anyway, start again with --model "
                "builtin. Your labels are saved."
            )
        if self.job.sought is None:
            return self
        with self._choosing:
            if self._predicting is None:
                job = replace(self.job, find=None)
                self._predicting = Session(job, store=self.store, may_fall_back=False)
        self._predicting.embed()
        return self._predicting

    def need_fit(self) -> Fit:
        """Return the last fit, or raise an error that says what labels it lacks."""
        if (fit := self.fit) is None:
            raise self._too_few(self.answers.training & self.encoding.ready)
        return fit

    def check_can_learn(self) -> None:
        """Raise now, before any slow work, if the labels can't give a model."""
        if self._weak:  # `WeakLabels` has made this check
            return
        labels = self.answers.label[self.answers.training]
        named = {} if self.source.has_images else texts_of(self.store.listed_classes)
        if len({*labels, *named}) < 2:
            raise self._too_few(self.answers.training)

    def _too_few(self, rows: np.ndarray) -> ValueError:
        labels = self.answers.label[rows]
        return ValueError(
            f"A model needs {self.task.needs}, not counting audit rows; got "
            f"{f'only {labels[0]!r}' if len(labels) else 'none'}. Run suggest, fill in "
            "the label column, and save the file."
        )

    # What to ask

    def suggest(
        self, n_rows: int, exclude: Positions = (), *, asked: Positions = ()
    ) -> np.ndarray:
        """Return the rows most worth labelling, by the last fit.

        Rows in ``exclude`` are left out. So are those that someone is being ``asked``
        for, and the picks avoid rows similar to those. In a team, these are this
        person's rows, and some are rows that a colleague answers too.
        """
        now, asked = self.now(), np.asarray(asked, dtype=int)
        taken = _with_copies(now, np.r_[np.asarray(exclude, dtype=int), asked])
        allowed = now.encoding.ready & ~taken

        def pick(n_picks: int, free: np.ndarray) -> np.ndarray:
            if not n_picks or not free.any():
                return np.empty(0, dtype=int)
            theirs = np.setdiff1d(self._team.pending_picks(now), asked)
            return self.goal.pick(self.model, now, n_picks, free, np.r_[asked, theirs])

        if not self._team.is_shared or not n_rows:
            return pick(n_rows, now.open & allowed)
        return _team.mixed_picks(
            *(now, self.store.mine, self._team, self._aggregation),
            *(n_rows, allowed, pick, not self.goal.seeks_accuracy),
        )

    def share(self, now: Snapshot | None = None) -> np.ndarray:
        """Return a mask of the unanswered rows assigned to this person."""
        return self._team.share(now or self.now())

    def askable(self, now: Snapshot | None = None) -> np.ndarray:
        """Return a mask of the rows that this person could still answer blind."""
        return self._team.askable(now or self.now(), self.store.mine)

    def draw(self, n_rows: int, exclude: Positions = ()) -> np.ndarray:
        """Return the goal's next random rows. Label them with the goal's ``reason``."""
        now = self.now()
        free = self.share(now) & ~_with_copies(now, exclude)
        rows = self.goal.draw(now, free)
        if self.goal.reason == "audit":
            rows = np.r_[self._team.abandoned_audit_rows(now), rows]
        rows = rows[free[rows]][:n_rows]
        return rows[np.logical_and.accumulate(now.encoding.ready[rows])]

    @property
    def reserved_for_audits(self) -> np.ndarray:
        """The rows that picks leave for last."""
        return _claims.reserved(self.now())

    def review(self, n_rows: int) -> pd.DataFrame:
        """Return the labels likeliest to be wrong, most suspect first.

        The index holds rows, and the columns are ``label``, ``suggested`` and the
        held-out model's confidence or range. Audit rows are left out, since correcting
        only those that the model gets wrong would inflate its accuracy. So are reviewed
        rows, disputes and, in a team, rows that colleagues have answered.
        """
        with self._fitting:
            fit = self.need_fit()
            if len(fit.rows) < 2:
                raise ValueError(
                    f"A review needs more than {count(len(fit.rows), 'label')}."
                )
            held_out = self.model.held_out(now := self.now(), fit)
        labels, answers = fit.answers.label[fit.rows], self.answers
        frame = held_out.frame(labels).set_axis(fit.rows)
        frame.insert(1, "suggested", held_out.label)
        suspicion = fit.task.error_score(
            held_out.outputs, self.model.as_trained(labels, now)
        )
        order = np.argsort(-suspicion, kind="stable")
        unchanged = (answers.label[fit.rows] == labels) & ~answers.reviewed[fit.rows]
        unchanged &= ~answers.disputed[fit.rows]
        if self._team.is_shared:
            me = {person(self.store.by)}
            unchanged &= [{*answers.answered_by[row]} <= me for row in fit.rows]
        return frame.iloc[order[unchanged[order]][:n_rows]]

    # The team

    def disputes(self) -> list[_team.Dispute]:
        answers, sampled = self.answers, set[int]()
        # An audit that outgrows its reserved rows includes rows that were picked.
        if answers.disputed.any() and answers.audited.any():
            sampled = {*self.sample().rows.tolist()}
        return _team.disputes(answers, sampled)

    def agreement(self) -> _team.Agreement | None:
        accuracy = self._aggregation.accuracy
        return _team.agreement(self.answers, self.task, self.job.team, accuracy)

    def team_notes(self) -> list[str]:
        """Say what waits for a colleague, and how to continue without them."""
        return _team.team_notes(self.now(), self._team, self.goal.sought is not None)

    # Status and claims

    def status(self) -> Status:
        """Count the rows and the labels. This is quick, and uses no model."""
        now = self.now()
        answers, encoding, share = now.answers, now.encoding, self.share(now)
        training, audited = answers.training, answers.audited
        given = self.task.counts(answers.label[training | audited])
        # A warning names rows with their labels, so it uses only this person's own.
        seen = replace(now, answers=self.store.mine) if self.store.by else now
        return Status(
            n_open=int((now.open & encoding.ready).sum()),
            n_labels=int(training.sum()),
            counts=self.task.counts(answers.label[training]),
            n_skipped=int(answers.skipped.sum()),
            n_blank=int((now.open & answers.listed & share).sum()),
            n_audit_blank=int(((answers.reason == "audit") & share).sum()),
            n_copies=int((~now.is_first_copy).sum()),
            n_shared=int((now.labels != answers.label).sum()),
            n_unreadable=int((training & ~encoding.readable).sum()),
            warnings=find_typos(
                seen.answers, self.source.ids, self.job.task, given, now.listed_classes
            )
            + _differing_copies(seen),
        )

    def sample(self) -> _claims.Sample:
        """Return the random sample formed by the audit rows and a search's draws."""
        return self._sample(self.now())

    def _sample(self, now: Snapshot) -> _claims.Sample:
        stage, kept = (now.encoding, now.encoding.pending.sum()), self._sampled
        if kept is None or kept[0] is not now.answers or kept[1] != stage:
            found = _claims.sample(_team.reached_by_all(now, self._team))
            # The model helps to choose a disputed label, so it can't be tested on it.
            is_open = now.with_copies(now.answers.disputed)[found.rows]
            found = replace(found, labels=np.where(is_open, "", found.labels))
            kept = self._sampled = now.answers, stage, found
        return kept[2]

    def sample_warnings(self, sample: _claims.Sample) -> list[str]:
        """Say why a sample is incomplete, and which rows to label to complete it."""
        return _claims.sample_warnings(self.now(), sample)

    def audit(self, fit: Fit | None = None) -> _claims.Audit | None:
        """Score the last fit, or an earlier one, on any audit rows."""
        with self._fitting:
            if (fit := fit or self.fit) is None:
                return None
            return _claims.audit(now := self.now(), self.model, fit, self._sample(now))

    def outcomes(self) -> list[_claims.Outcomes]:
        """Return the audits by which to accept the last fit's answers for new rows."""
        with self._fitting:
            now, fit = self.now(), self.need_fit()
            return _claims.outcomes(now, self.model, fit, self._sample(now), True)

    def decide(self, confidence: np.ndarray, max_error: float) -> _claims.Decisions:
        """Mark each row accept or check, given the last fit's confidence in it."""
        with self._fitting:
            now, fit = self.now(), self.need_fit()
            sample = self._sample(now)
            return _claims.decide(now, self.model, fit, sample, confidence, max_error)

    def can_estimate(self) -> bool:
        return _claims.can_estimate(now := self.now(), self._sample(now))

    def estimate(self, per: str | None = None) -> _claims.Estimates:
        """Estimate shares or a mean, also by a column. This makes fits of its own."""
        parts = None if per is None else split_rows(self.source, per)
        now = self.now()
        return _claims.estimates(
            now, self._sample(now), self.task, self._cross_fit, parts
        )

    def search(self) -> _claims.Search | None:
        return self.goal.search(self.now())

    def best(self, with_chance: bool = True) -> _claims.Best | None:
        """Return the status of a search for max or min. Only the chance is slow."""
        if (extreme := self.goal.extreme) is None:
            return None
        if not with_chance:
            return _claims.best_so_far(self.now(), extreme)
        with self._fitting:
            return _claims.best(self.now(), extreme)

    def settling(self, last: _claims.Settling | None = None) -> _claims.Settling:
        """Say if predictions have settled. With the ``last`` checks, this is quick."""
        with self._fitting:
            now = self.now()
            checks = (
                last.checks if last else _claims.replay_checks(now, self.earlier_fit)
            )
            return _claims.settling(now, self._sample(now), checks)


def _differing_copies(now: Snapshot) -> list[str]:
    first, label, ids = now.encoding.copies, now.answers.label, now.encoding.data.ids
    if not len(parted := np.flatnonzero(first != now.copies)):
        return []
    rows = np.flatnonzero((first == first[parted[0]]) & (label != ""))
    pair = list({label[row]: ids[row] for row in rows}.items())[:2]
    return [
        "Some exact copies have different labels, so each is labelled separately: "
        f"{' and '.join(f'{name!r} is {given!r}' for given, name in pair)}."
    ]


def _with_copies(now: Snapshot, rows: Positions) -> np.ndarray:
    (mask := np.zeros(len(now.order), dtype=bool))[np.asarray(rows, dtype=int)] = True
    return now.with_copies(mask)


def _fit_inputs(now: Snapshot) -> tuple[Any, ...]:
    """Return all that a fit depends on."""
    rows, encoding = now.training_rows, now.encoding
    labels = rows.tolist(), now.answers.label[rows].tolist()
    stage = encoding.ready.any(), encoding.smoothed is None
    weak = now.weak, now.weak and int(encoding.ready.sum())  # it learns from the pool
    votes = _team.votes_key(now.answers)
    return encoding, stage, labels, now.listed_classes, weak, votes
