"""What the page shows, as plain data for JSON."""

import itertools
import math
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from .._tables import reference_columns
from .._utils import listing
from ..labeling import (
    SIGNS,
    Audit,
    Fit,
    OwnLearner,
    SavedModel,
    Share,
    SourceScore,
    TableSource,
    found_references,
    has_references,
    predictions_csv,
    session_predictions,
)
from ._queue import RowQueue

Json = dict[str, Any]

_MAX_CELL, _MAX_COLUMNS = 100_000, 200
# The same sizes each time, so that their fits can be cached.
_CURVE_SIZES = [step * 10**power for power in range(1, 7) for step in (1, 2, 3, 5, 7)]
_CURVE_POINTS, _FIND_POINTS = 8, 200
_TIES = 3
_MIN_FOR_CONFUSIONS = 10  # audit rows; with fewer, a mistake points to its row


class Views:
    """Reads a queue. `state` and `items` are quick, and the rest may use the model."""

    def __init__(self, queue: RowQueue) -> None:
        self.queue, self.session, self.worker = queue, queue.session, queue.worker
        self._cache: dict[str, tuple[Any, Any]] = {}
        self._earlier: dict[tuple[Any, ...], Fit | None] = {}
        self._versions = itertools.count()
        self.slow = threading.Lock()  # held while a request uses the model
        data = self.session.source
        self._fields = (
            reference_columns(data.table) if isinstance(data, TableSource) else {}
        )

    def _cached(self, name: str, source: Any, make: Callable[[], Any]) -> Any:
        """Cache a result until the immutable object that it comes from is replaced."""
        kept = self._cache.get(name)
        if kept is None or kept[0] is not source:
            kept = self._cache[name] = source, make()
        return kept[1]

    def state(self) -> Json:
        session, worker, queue = self.session, self.worker, self.queue
        is_busy = worker.is_busy  # first, so that "not busy" never goes with an old fit
        answers, encoding, fit = session.answers, session.encoding, session.fit
        counts = self._cached("counts", session.store.mine, queue.counts)
        readable = encoding.readable
        unanswered = self._cached(
            "unanswered", answers, lambda: session.now().unanswered
        )
        settling, store = worker.settling, session.store
        with queue.lock:  # an answer's round says which names it has
            names, descriptions = queue.classes, store.descriptions
            renames, round = store.renames, store.round
        audit = self._cached("audit", worker.audit, lambda: _audit(worker.audit))
        left = unanswered & readable
        left[list(queue.damaged)] = False
        share = self._cached("share", answers, session.share)
        return {
            "name": session.source.path.absolute().name,
            "file": str(session.job.labels[-1]),
            "task": session.job.task,
            "images": session.source.has_images,
            "documents": session.source.noun == "document",
            "title": self._fields.get("title"),  # its header, in references
            "classes": [
                {"name": n, "count": counts[n], "about": descriptions.get(n)}
                for n in names
            ],
            "listed": store.is_listed,
            "arranged": store.is_arranged,
            "renames": renames,
            "usual": self._cached("usual", store.mine, self._usual_numbers),
            "rows": len(readable),
            "pending": int(encoding.pending.sum()),
            "left": int(left.sum()),
            "ownLeft": int((left & share).sum()),
            "copies": int((answers.unanswered & ~unanswered).sum()),
            "labels": int(answers.training.sum()),
            "audited": int(answers.audited.sum()),
            "skipped": int(answers.skipped.sum()),
            "auditsLeft": self._cached("audits", answers, queue.n_audits_left),
            "learnt": fit and len(fit.rows),
            "needs": session.task.needs,
            "busy": is_busy,
            "errors": worker.errors,
            "warnings": [note.text for note in session.notes if note.is_warning]
            + worker.warnings
            + self._damaged(),
            "news": store.news,
            "round": round,
            "finished": queue.is_finished,
            "audit": audit
            and audit | {"constant": self._current_name(audit["constant"])},
            "sampleWarnings": worker.sample_warnings,
            "settled": settling.is_settled,
            "canStop": settling.can_stop(worker.audit),
            "unlearnt": [*{self._current_name(name): 0 for name in settling.unlearnt}],
            "caveat": settling.caveat,
            "checks": [
                {"from": check.n_before, "to": check.n_after, "passed": check.passed}
                | (
                    {"corrected": check.n_corrected}
                    if check.has_many_corrections
                    else {}
                )
                for check in settling.checks
            ],
            "find": session.goal.sought,
            "search": worker.search and asdict(worker.search),
            "best": self._best(),
            "weak": bool(session.job.weak_labels),
            "by": store.by,
            "team": self._team(),
        }

    def _team(self) -> Json | None:
        """Return the team's status, or None for someone who labels alone.

        There is no count of disputes: it would reveal whether a colleague agrees on the
        row just answered.
        """
        store, answers = self.session.store, self.session.answers
        if not (store.by or answers.disputed.any() or answers.ruled.any()):
            return None
        mine = store.mine
        return {
            "labels": int(mine.training.sum()),
            "audited": int(mine.audited.sum()),
            "skipped": int(mine.skipped.sum()),
            "found": self._cached("found", answers, self._n_found),
            "notes": self.worker.team_notes,
            "unread": [[str(path), why] for path, why in store.unread.items()],
            "version": self._cached("version", answers, lambda: next(self._versions)),
        }

    def _n_found(self) -> int:
        labels, sought = self.session.answers.label, self.session.goal.sought
        return self.session.task.counts(labels[labels != ""])[sought] if sought else 0

    def _best(self) -> Json | None:
        """Give the best row at once, and its chance when the model has caught up."""
        session, slow = self.session, self.worker.best
        found = self._cached("best", session.answers, lambda: session.best(False))
        if found is None:
            return None
        if slow and slow.label == found.label and found.n_unread:
            found = slow
        return {
            "extreme": found.extreme,
            "label": found.label,
            "ids": [session.source.ids[row] for row in found.rows[:_TIES]],
            "ties": len(found.rows),
            "unread": found.unread if found.n_unread else None,
            "odds": None if found.chance is None else found.chance_text,
            "remark": found.obstacle if found.chance is None else found.caveat,
        }

    def _current_name(self, label: str) -> str:
        """Return a label that the worker published, in the current class names."""
        return self.session.store.today(label, self.worker.round)

    def _usual_numbers(self) -> Json | None:
        """Return the range of the numbers so far, without the extreme 2%."""
        labels = self.session.store.mine.label
        if self.session.task.noun or not len(labels := labels[labels != ""]):
            return None
        low, high = np.quantile(labels.astype(float), [0.02, 0.98], method="nearest")
        return {"low": low, "high": high, "rows": len(labels)}

    def _damaged(self) -> list[str]:
        ids, damaged = self.session.source.ids, self.queue.damaged
        faults = [f"{ids[row]} ({reason})" for row, reason in damaged.items()]
        text = "Images that can't be shown are not asked for"
        return [f"{text}: {listing(faults, 3)}."] if faults else []

    def items(self, rows: Sequence[int]) -> list[Json]:
        """Return the rows' ids, cells and own answers. Images are fetched apart."""
        data, answers = self.session.source, self.session.store.mine
        items = [
            {
                "id": data.ids[r],
                "label": answers.label[r],
                "status": answers.status(r),
                "reason": answers.reason[r],
                "checksum": data.checksums.of(r),
            }
            for r in rows
        ]
        if items and not self.session.source.has_images:
            frame = data.shown(rows)
            if first := [name for name in self._fields.values() if name in frame]:
                frame = frame[list(dict.fromkeys([*first, *frame]))]
            headers = list(frame.columns[:_MAX_COLUMNS])
            for item, cells in zip(items, frame.to_numpy(), strict=True):
                item["cells"] = list(zip(headers, map(_cut, cells), strict=False))
        return items

    def details(self) -> Json:
        """Return the audit's score for each class and source, and any notes."""
        audit = self.worker.audit
        scores = {
            self._current_name(score.name): {
                "precision": _share(score.precision),
                "recall": _share(score.recall),
            }
            for score in (audit.by_class if audit else ())
        }
        names = self.session.job.weak_labels
        sources = audit.sources if audit else [SourceScore(x, 0, 0, 0) for x in names]
        return {
            "scores": scores,
            "sources": [*map(self._source, sources)],
            "notes": [note.text for note in self.session.notes],
        }

    def _source(self, score: SourceScore) -> Json:
        n_answered = score.n_rows - score.n_gaps
        confusions = score.confusions if n_answered >= _MIN_FOR_CONFUSIONS else ()
        return {
            "name": score.name,
            "rows": n_answered,
            "gaps": score.n_gaps,
            "unknown": score.n_unknown,
            "right": score.right and _share(score.right),
            "error": score.error and [*map(finite, score.error)],
            "confusions": [
                {
                    "said": self._current_name(said),
                    "truth": self._current_name(truth),
                    "rows": n,
                }
                for said, truth, n in confusions
            ],
        }

    def curve(self) -> Json:
        """Score fits to the oldest labels on the audit rows, or trace a search."""
        session = self.session
        if session.goal.sought is not None:
            return {"points": self._finds(session.goal.sought)}
        if session.goal.extreme is not None:
            return {"points": self._best_so_far(SIGNS[session.goal.extreme])}
        with self.slow:
            if (fit := self._last_fit()) is None or not session.answers.audited.any():
                return {"points": []}
            rows = fit.answers.oldest_first(fit.rows)
            sizes = [size for size in _CURVE_SIZES if size < 0.95 * len(rows)]
            earlier = {}
            for size in sizes[-_CURVE_POINTS:]:
                labels = fit.answers.label[rows[:size]]
                key = id(fit.X), rows[:size].tobytes(), *labels
                earlier[key] = self._earlier.get(key) or session.earlier_fit(size)
            self._earlier = earlier
            fits = [*filter(None, earlier.values()), fit]
            audits = [(len(one.rows), _audit(session.audit(one))) for one in fits]
            return {"points": [{"labels": n, **audit} for n, audit in audits if audit]}

    def _finds(self, name: str) -> list[Json]:
        session, answers = self.session, self.session.answers
        read = answers.oldest_first(np.flatnonzero(answers.label != ""))
        hits = session.task.has(answers.label[read], name)
        n_found = np.cumsum([0, *hits]).tolist()
        steps = np.unique(np.linspace(0, len(read), _FIND_POINTS).astype(int)).tolist()
        return [{"labels": n, "value": n_found[n]} for n in steps if len(read)]

    def _best_so_far(self, sign: int) -> list[Json]:
        """Return each label that beat all before it, and then the current best."""
        answers, ids = self.session.answers, self.session.source.ids
        read = answers.oldest_first(np.flatnonzero(answers.label != ""))
        best = np.maximum.accumulate(sign * answers.label[read].astype(float))
        steps = np.flatnonzero(np.diff(best, prepend=-np.inf)).tolist()
        points = [
            {"labels": at + 1, "value": sign * best[at], "id": ids[read[at]]}
            for at in steps
        ]
        return points + [{"labels": len(read), "value": sign * x} for x in best[-1:]]

    def predicted(self) -> tuple[Fit, pd.DataFrame]:
        """Return the last fit, and its prediction for each row that has features."""
        session = self.session

        def predict() -> pd.DataFrame:
            rows = np.flatnonzero(session.encoding.ready)
            return fit.predict(rows).frame().set_axis(rows)

        with self.slow:
            fit = self.need(self._last_fit())
            _, kept = self._cache.get("predictions", (None, ()))
            if len(kept) != session.encoding.ready.sum():  # more have been embedded
                self._cache.pop("predictions", None)
            return fit, self._cached("predictions", fit, predict)

    def _last_fit(self) -> Fit | None:
        """Wait for a refit only if the last one's classes have other names now."""
        session = self.session
        is_renamed = self.worker.renames != session.store.renames
        return session.refit() if is_renamed else session.fit

    def need(self, fit: Fit | None) -> Fit:
        if fit is None:
            raise ValueError(
                f"There is no model yet: it needs {self.session.task.needs}."
            )
        return fit

    def predictions_file(self) -> bytes:
        """Return the file that ``predict`` would write."""
        self._check_features()
        with self.slow:
            self.need((session := self.session.for_predictions()).refit())
            return predictions_csv(session_predictions(session)[0])

    def references_file(self) -> bytes:
        """Return the file of ``predict --find CLASS --out included.ris``."""
        if self.session.goal.sought is None or not has_references(self.session.source):
            raise ValueError("Only a search in references, with --find, has this file.")
        return found_references(self.session)[0]

    def model_file(self) -> bytes:
        """Return the file of ``predict --save-model``, or a user's learner, pickled."""
        self._check_features()
        with self.slow:
            fit = self.need((session := self.session.for_predictions()).refit())
            if isinstance(session.model, OwnLearner):
                return pickle.dumps(fit.learner)
            return SavedModel.of(session).to_bytes()

    def _check_features(self) -> None:
        if n_pending := int(self.session.encoding.pending.sum()):
            raise ValueError(
                f"The model has yet to read {n_pending:,} of the rows. Download again "
                "when the bar at the top is full."
            )


def _cut(cell: Any) -> str:
    text = str(cell)
    return text if len(text) <= _MAX_CELL else f"{text[:_MAX_CELL]}… (cut short here)"


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _share(share: Share) -> Json:
    return dict(zip(("right", "rows", "low", "high"), share, strict=True))


def _audit(audit: Audit | None) -> Json | None:
    """Give the accuracy in per cent or, for numbers, the mean absolute error."""
    if audit is None:
        return None
    n_right, n_rows, low, high = audit.right
    score = audit.error or (100 * n_right / n_rows, low, high)
    return {
        **dict(zip(("value", "low", "high"), map(finite, score), strict=True)),
        "rows": n_rows,
        "constant": audit.constant,
        "baseline": audit.baseline * (1 if audit.error else 100),
        "partial": audit.is_partial,
        "narrowed": audit.is_narrowed,
        "omitsCopies": audit.omits_copies,
        "unknown": audit.n_unknown,
        "hasFigure": audit.has_figure,
        "narrower": audit.narrower(),
    }
