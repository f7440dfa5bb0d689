"""The file of a finished model, and its use on other data."""

import copy
import os
import pickle
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from .._tables import is_free, write_file
from .._utils import listing
from ..embedding import ImageEmbedder, TextEmbedder
from ._claims import (
    Outcomes,
    SourceBaseline,
    audit_as_new,
    check_max_error,
    is_less_confident,
    rescaled,
    saved_model_warnings,
    threshold,
    usual_ranges,
)
from ._model import Predictions, WeakInputs, describe_matches
from ._notes import Notes
from ._session import Session
from ._source import (
    Encoding,
    Progress,
    Reference,
    Source,
    TableSource,
    VectorColumn,
    column_changes,
    encoder_input,
    find_sources,
    note_unread_texts,
    steps_of,
)
from ._task import TASKS, Task

# Unpickling stops before this, so it can mark a file as ours without being run.
_MARK = b"\nsaved by skbayes-al predict, format %d\n"
# Format 2 added the Pipeline's attribute `labeling_`, 3 the audit's premises, 4 steps
# for vectors, dates and weights, 5 GPRegressor and `extreme`, and 6 weak labels.
_FORMAT = 6
_COMPARED_ROWS = 2000
_UNCHECKED = (
    "This model is from skbayes-al 0.1.0, which did not check that the audit was a "
    "complete random sample. To check that, save it again with predict --save-model."
)


@dataclass
class SavedModel:
    """A fitted Pipeline, with what it takes to use it on other data.

    A threshold must pass all the ``audits``, and ``premises`` lists their caveats.
    ``reference`` detects drift in new rows. Format 1 had none of these. ``extreme`` is
    max or min, if it was saved in a search for the best number.

    If it learnt from weak labels, ``audits`` are for rows with all their columns, and
    ``audits_without`` for rows with none. `with_weak_labels` chooses, and fills in
    ``weak_values``. ``ranges`` has the usual numbers of each source that gives numbers.
    """

    pipeline: Pipeline
    task: Task
    id_column: str | None = None
    max_error: float | None = None
    reference: Reference | None = None
    audits: list[Outcomes] | None = None
    premises: Sequence[str] = ()
    is_format_1: bool = False
    extreme: str | None = None
    audits_without: list[Outcomes] | None = None
    habits: SourceBaseline | None = None
    ranges: dict[str, list[float]] = field(default_factory=dict)
    weak_values: dict[str, np.ndarray] = field(
        default_factory=dict
    )  # by the model's headers

    @classmethod
    def of(cls, session: Session, max_error: float | None = None) -> Self:
        """Take a session's last fit."""
        fit, reference = session.need_fit(), Reference.of(session.encoding)
        now, sample, as_new = session.now(), session.sample(), None
        has_audit = (max_error or session.answers.audited.any()) and fit.task.names
        if has_audit and now.weak is not None:
            fit = (as_new := audit_as_new(now, session.model, fit, sample)).fit
        estimator, steps = fit.learner.estimator, fit.steps
        if now.weak is not None:  # that step takes raw rows, to find the columns
            name, inputs = steps[-1]
            steps = [
                (name, copy.copy(inputs).set_params(features=Pipeline(steps[:-1])))
            ]
        is_weighted = "weights" in getattr(estimator, "named_steps", ())
        last = estimator.steps if is_weighted else [("classifier", estimator)]
        pipeline = Pipeline([*steps, *last])
        model = cls(pipeline, fit.task, session.source.id_column, max_error, reference)
        model.extreme, model.ranges = session.goal.extreme, usual_ranges(now)
        if has_audit:
            model.audits = as_new.with_sources if as_new else session.outcomes()
            model.premises = saved_model_warnings(now, sample)
        if as_new:
            model.audits_without, model.habits = as_new.without_sources, as_new.habits
        return model

    @property
    def _inputs(self) -> WeakInputs | None:
        return first if isinstance(first := self.pipeline[0], WeakInputs) else None

    def with_weak_labels(self, data: Source, notes: Notes) -> tuple[Self, Source]:
        """Return the model with the data's weak labels, and the data without them."""
        inputs = self._inputs
        found = find_sources(inputs.sources if inputs else [], data)
        if inputs is None:
            return self, data
        weak_values = {}
        for source, column in found.items():
            assert isinstance(data, TableSource)
            answers = column.answers(data.table, not self.task.noun)
            labels = inputs.labels(answers)
            notes.add(describe_matches(column.name, answers, labels))
            if not any(labels):
                continue
            weak_values[source.name], sure = labels, column.confidences(data.table)
            if source.confidence and sure is not None and not np.isnan(sure).all():
                weak_values[source.confidence] = sure
        if isinstance(data, TableSource):
            data = replace(data, weak=tuple(found.values()))
        wanted = [header for source in inputs.sources for header in source.headers]
        lacking = listing(header for header in wanted if header not in weak_values)
        audits, premises = self.audits, list(self.premises)
        if not lacking:
            notes.add("The model uses the weak labels, as when it was made.")
        else:
            notes.add(
                f"{data.path} has nothing under {lacking}, so the model does without "
                "it, and is likely less accurate. If it has another header here, name "
                "it with --weak-label or --weak-confidence."
            )
            audits = self.audits_without
            if weak_values and audits:
                audits = []
                premises.append(
                    f"Its audit covers rows with all of {listing(wanted)}, and rows "
                    f"with none. Add {lacking}, or take the others out."
                )
        return replace(
            self, audits=audits, premises=premises, weak_values=weak_values
        ), data

    def threshold(self, max_error: float) -> float:
        """Return the confidence from which to accept an answer for a new row."""
        check_max_error(max_error, self.task, self.audits is not None)
        lowest = threshold(audits := self.audits or [], max_error)
        # A row with less confidence than any in the audit may be out of distribution.
        return max([lowest, *(one.confidence.min(initial=1) for one in audits[-1:])])

    def to_bytes(self) -> bytes:
        """Return the file: a pickled Pipeline, whose ``labeling_`` is plain data."""
        pipeline = Pipeline(self.pipeline.steps)
        pipeline.labeling_ = {
            "task": self.task.name,
            **asdict(self.task),
            "id_column": self.id_column,
            "audits": self.audits and list(map(vars, self.audits)),
            "premises": list(self.premises),
            "max_error": self.max_error,
            "extreme": self.extreme,
            "reference": self.reference and vars(self.reference),
            "audits_without": self.audits_without and [*map(vars, self.audits_without)],
            "habits": self.habits and vars(self.habits),
            "ranges": self.ranges,
        }
        return pickle.dumps(pipeline, protocol=5) + _MARK % _FORMAT

    def save(self, path: Path) -> None:
        check_can_save_model(path)
        write_file(path, self.to_bytes())

    @classmethod
    def load(cls, path: Path, device: str = "auto") -> Self:
        """Open a saved model. Like any pickle, the file can run code."""
        if not path.is_file() or (version := _format_of(path)) is None:
            fault = "is not a saved model" if path.exists() else "does not exist"
            raise ValueError(
                f"{path} {fault}. MODEL comes before DATA, and is a file that predict "
                "--save-model wrote."
            )
        if version > _FORMAT:
            raise ValueError(f"A newer skbayes-al saved {path}. Upgrade to use it.")
        try:
            pipeline = pickle.loads(path.read_bytes())
        except Exception as error:  # unpickling can raise anything
            raise ValueError(
                f"Cannot open the model {path} ({type(error).__name__}: {error}). It "
                "is damaged, or needs other versions of the libraries. Save it again "
                "with predict --save-model."
            ) from error
        for step in steps_of(pipeline, ImageEmbedder | TextEmbedder):
            step.set_params(device=device, progress=False)
        if device != "auto" and "device" in pipeline[-1].get_params():
            # A net moves to its device when it is loaded or copied.
            name, net = pipeline.steps[-1]
            pipeline.steps[-1] = name, copy.copy(net.set_params(device=device))
        if version == 1:
            task = TASKS["classes"](tuple(pipeline.classes_))
            return cls(pipeline, task, is_format_1=True)
        facts = dict(pipeline.labeling_)
        if version == 2:
            audit = facts.pop("audit")
            facts["audits"] = audit and [{"confidence": audit[0], "right": audit[1]}]
            facts["premises"] = [_UNCHECKED] if audit else []
        kind, reference, audits = map(facts.pop, ("task", "reference", "audits"))
        kept = {
            name: facts.pop(name) for name in ("id_column", "max_error", "premises")
        }
        if version < 5 and kind == "number":  # keep its normal interval
            facts["is_normal"] = True
        kept["extreme"] = facts.pop("extreme", None)
        without, habits = facts.pop("audits_without", None), facts.pop("habits", None)
        kept["audits_without"] = without and [Outcomes(**one) for one in without]
        kept["habits"] = habits and SourceBaseline(**habits)
        kept["ranges"] = facts.pop("ranges", {})
        return cls(
            pipeline,
            TASKS[kind](**facts),
            **kept,
            reference=reference and Reference(**reference),
            audits=audits and [Outcomes(**one) for one in audits],
        )

    def apply(
        self,
        data: Source,
        notes: Notes,
        progress: Progress | None = None,
        features: Path | None = None,
    ) -> tuple[np.ndarray, Predictions, bool]:
        """Return the readable rows, their predictions, and whether there is no drift.

        The audit's guarantee holds only without drift.
        """
        inputs = self._inputs
        encoder = self.pipeline[0] if inputs is None else inputs.features[0]
        frame = encoder_input(encoder, data, features, notes)
        encoding = Encoding(encoder, data, frame)
        for embedder in steps_of(encoder, TextEmbedder)[:1]:
            note_unread_texts(embedder, frame, encoding.text_columns, notes)
        encoding.fill(np.arange(len(data.ids)), progress)
        encoding.note_unreadable(notes)
        rows = np.flatnonzero(encoding.ready)
        X = encoding.X if encoding.ready.all() else encoding.X[rows]
        changes = (
            [] if encoding.frame is None else column_changes(encoder, encoding.frame)
        )
        if self.reference is not None:
            changes += [] if changes else self.reference.changes(X)
        elif self.is_format_1 and (frame is None or encoding.text_columns):
            notes.add(
                "This model is in format 1, so new text or images can't be checked for "
                "drift. Check that they are of the same kind."
            )
        elif frame is None or encoding.text_columns or steps_of(encoder, VectorColumn):
            notes.add(
                "This model was made from too few rows to check new ones for drift. "
                "Check that they are of the same kind."
            )
        if inputs is not None:
            X = inputs.features[1:].transform(X) if len(inputs.features) > 1 else X
            changes += [] if changes else self._source_changes(inputs, X, rows)
            X = inputs.beside(
                X, {name: x[rows] for name, x in self.weak_values.items()}
            )
        outputs = self.task.outputs(self.pipeline[1:], X, np.arange(len(rows)))
        predictions = Predictions(self.task, outputs)
        if self.audits and not changes:
            confidence = predictions.frame()["confidence"].to_numpy()
            if is_less_confident(self.audits[-1], confidence):
                changes = [
                    ("the model is less confident about them than about its audit rows")
                ]
        if changes:
            notes.warn(
                f"The new rows look unlike those that the model was made from: "
                f"{'; '.join(changes)}. Its labels, its confidence and its measured "
                "accuracy may not hold. Check a sample by eye."
            )
        return rows, predictions, not changes

    def _source_changes(
        self, inputs: WeakInputs, X: Any, rows: np.ndarray
    ) -> list[str]:
        """Catch a column that is out of order, half filled, rescaled or just poorer."""
        if self.habits is None or not self.weak_values:
            return list(rescaled(self.ranges, self.weak_values))
        some = np.random.default_rng(0).permutation(len(rows))[:_COMPARED_ROWS]
        outputs = self.task.outputs(self.pipeline[1:], inputs.beside(X, {}), some)
        weak_values = {
            name: values[rows[some]] for name, values in self.weak_values.items()
        }
        labels = {
            name: weak_values[name] for name, _ in inputs.columns if name in weak_values
        }
        sure = {name: weak_values[x] for name, x in inputs.columns if x in weak_values}
        return list(self.habits.changes(labels, sure, self.task.best(outputs)))


def check_can_save_model(path: Path) -> None:
    """Refuse to replace anything but an earlier model."""
    if not is_free(path) and _format_of(path) is None:
        raise FileExistsError(
            f"{path} was not saved by predict, so it will not be overwritten. Move it, "
            "or choose another --save-model."
        )


def _format_of(path: Path) -> int | None:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2 * len(_MARK)))
        found = re.search(_MARK.replace(b"%d", rb"(\d+)") + rb"\Z", file.read())
    return int(found[1]) if found else None
