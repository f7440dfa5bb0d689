"""Label aggregation: people's answers combined with held-out predictions."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...weak_supervision import LabelModel, fit_label_model
from .._model import Fit, Predictions, Snapshot
from .._store import Answers
from .._task import Tags
from ._agreement import newest
from ._held_out import HeldOut

# A label that the model disagrees with is asked again above this chance of error.
_SUSPECT = 1 / 3
_MAX_TAGS = 50  # the most disputed get a label model, and the rest a majority vote


@dataclass(frozen=True)
class Aggregation:
    """Labels for disputed rows, scores of suspect ones, and each person's accuracy.

    A row's entries hold for as long as it has the answers in ``seen``.
    """

    seen: dict[int, Hashable] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)
    suspicion: dict[int, float] = field(default_factory=dict)
    accuracy: dict[str, float] = field(default_factory=dict)

    def applied(self, answers: Answers) -> Answers:
        """Return the answers with these labels in place of the commonest."""
        rows = [row for row in self.labels if self.seen[row] == _key(answers, row)]
        if not rows:
            return answers
        (label := answers.label.copy())[rows] = [self.labels[row] for row in rows]
        return replace(answers, label=label)

    def suspects(self, answers: Answers) -> dict[int, float]:
        return {
            r: x for r, x in self.suspicion.items() if self.seen[r] == _key(answers, r)
        }


def _key(answers: Answers, row: int) -> Hashable:
    votes = tuple((x.person, x.label, x.is_ruling) for x in answers.votes[row])
    return votes, bool(answers.disputed[row]), answers.reason[row]


def votes_key(answers: Answers) -> list[Hashable]:
    """Return a cache key for the aggregation's inputs, other than the fit's."""
    return [(row, _key(answers, row)) for row in answers.voted if answers.label[row]]


def fit_aggregated(
    now: Snapshot, held_out: HeldOut, sought: str | None, wants_suspects: bool
) -> tuple[Fit | None, Aggregation]:
    """Fit to the majority labels, aggregate the answers with that fit, and refit.

    The audit's rows take no part.
    """
    model, answers, training = held_out.model, now.answers, now.training_rows
    rows = np.intersect1d(answers.voted, training)
    disputed = rows[answers.disputed[rows]]
    seen = {row: _key(answers, row) for row in rows.tolist()}
    if sought is not None:  # as in screening, one vote is enough to keep a row
        labels = {row: _label_with(answers, row, sought) for row in disputed.tolist()}
        aggregation = Aggregation(seen, {row: x for row, x in labels.items() if x})
        now = replace(now, answers=aggregation.applied(answers))
        return model.fit(now, training), aggregation
    has_several = any(len(answers.votes[row]) > 1 for row in rows)
    if not (has_several or (wants_suspects and len(rows))):
        return model.fit(now, training), Aggregation()
    ties = [row for row in disputed if _is_tie(answers, row)]
    if (fit := model.fit(now, np.setdiff1d(training, ties).astype(int))) is None:
        return model.fit(now, training), Aggregation()
    view = held_out(now, fit, rows)
    aggregate = {"classes": _classes, "tags": _tags, "number": _numbers}[fit.task.name]
    aggregation = replace(aggregate(answers, rows, view), seen=seen)
    aggregated = aggregation.applied(answers)
    if ties or (aggregated.label != answers.label).any():
        fit = model.fit(replace(now, answers=aggregated), training)
    return fit, aggregation


def _label_with(answers: Answers, row: int, sought: str) -> str:
    labels = sorted(vote.label for vote in answers.contenders(row))
    return next((x for x in labels if sought == x or sought in Tags.split(x)), "")


def _is_tie(answers: Answers, row: int) -> bool:
    (_, n), (_, m) = Counter(x.label for x in answers.contenders(row)).most_common(2)
    return n == m and answers.tolerance is None


class _VoteMatrix:
    """The rows' answers as a table (N, P) of labels, with a column for each person."""

    def __init__(self, answers: Answers, rows: np.ndarray) -> None:
        each = [newest(answers.votes[row]) for row in rows]
        self.people = sorted({name for votes in each for name in votes}) or [""]
        self.labels = np.array(
            [
                [x[name].label if name in x else "" for name in self.people]
                for x in each
            ],
            dtype=object,
        )
        self.rulings = np.where(answers.ruled[rows], answers.label[rows], "")

    def fit(self, code: Callable[[str], int], prior: np.ndarray) -> LabelModel:
        codes = np.vectorize(lambda label: code(label) if label else -1, otypes=[int])
        votes, truth = codes(self.labels), codes(self.rulings)
        return fit_label_model(votes, prior.shape[1], prior, truth)


def _options(answers: Answers, row: int) -> list[str]:
    return sorted({vote.label for vote in answers.contenders(row)})


def _probabilities(view: Predictions, names: Sequence[str]) -> np.ndarray:
    """Return the model's probabilities. An unseen class gets a small one."""
    known = {name: at for at, name in enumerate(view.task.names)}
    rare = np.full(len(view.outputs), 1 / (len(view.outputs) + len(names)))
    return np.transpose(
        [view.outputs[:, known[x]] if x in known else rare for x in names]
    )


def _classes(answers: Answers, rows: np.ndarray, view: Predictions) -> Aggregation:
    voted = {vote.label for row in rows for vote in answers.votes[row]}
    names = sorted({*view.task.names, *voted, *answers.label[rows]})
    code, prior = {x: at for at, x in enumerate(names)}, _probabilities(view, names)
    matrix = _VoteMatrix(answers, rows)
    found = matrix.fit(code.__getitem__, prior / prior.sum(axis=1, keepdims=True))
    aggregation, guesses = Aggregation(), view.label
    for row, chances, guess in zip(
        rows.tolist(), found.posterior, guesses, strict=True
    ):
        label = answers.label[row]
        if answers.disputed[row]:
            options = _options(answers, row)
            aggregation.labels[row] = label = max(
                options, key=lambda x: chances[code[x]]
            )
            aggregation.suspicion[row] = float(1 - chances[code[label]])
        elif label != guess and (p_wrong := 1 - chances[code[label]]) > _SUSPECT:
            aggregation.suspicion[row] = float(p_wrong)
    # With nobody to compare with, an estimate would only repeat its prior.
    has_answer = matrix.labels != ""
    n_checks = has_answer.sum(axis=1) - 1 + (matrix.rulings != "")
    is_checked = has_answer[n_checks > 0].sum(axis=0) >= 10
    for name, accuracy, ok in zip(
        matrix.people, found.accuracy, is_checked, strict=True
    ):
        if ok:
            aggregation.accuracy[name] = float(accuracy)
    return aggregation


def _tags(answers: Answers, rows: np.ndarray, view: Predictions) -> Aggregation:
    """Aggregate each tag by itself, and choose the likeliest set that somebody gave."""
    task, aggregation = view.task, Aggregation()
    places = np.flatnonzero(answers.disputed[rows]).tolist()
    options = {at: _options(answers, rows[at]) for at in places}
    contested = Counter(
        tag
        for labels in options.values()
        for tag, n in sorted(Tags.counts(labels).items())
        if n < len(labels)
    )
    names = [tag for tag, _ in contested.most_common()]
    matrix, odds = _VoteMatrix(answers, rows), np.zeros((len(rows), len(names)))
    for at, tag in enumerate(names):
        if at < _MAX_TAGS:
            prior = _probabilities(view, [tag])
            has = matrix.fit(_has(tag), np.c_[1 - prior, prior]).posterior[:, 1]
        else:
            said = Tags.has(matrix.labels.ravel(), tag).reshape(len(rows), -1)
            has = (said.sum(axis=1) + 1) / ((matrix.labels != "").sum(axis=1) + 2)
        has = has.clip(1e-9, 1 - 1e-9)
        odds[:, at] = np.log(has / (1 - has))
    for at, labels in options.items():
        scores = task.matrix(labels, names) @ odds[at]
        aggregation.labels[int(rows[at])] = labels[scores.argmax()]
    # The model's own set must be five times as likely as the one given.
    ratios = task.error_score(view.outputs, answers.label[rows])
    _flag_suspects(aggregation, answers, rows, ratios / np.log(5))
    return aggregation


def _has(tag: str) -> Callable[[str], int]:
    return lambda label: int(tag in Tags.split(label))


def _numbers(answers: Answers, rows: np.ndarray, view: Predictions) -> Aggregation:
    """Take the median of the answers and the model's mean, which stays among them."""
    aggregation, (mean, _, low, high) = Aggregation(), view.outputs.T
    for at, guess in zip(range(len(rows)), view.label, strict=True):
        if answers.disputed[row := int(rows[at])]:
            values = [float(vote.label) for vote in answers.contenders(row)]
            middle = np.median([*values, float(guess)])
            aggregation.labels[row] = view.task.tidy(f"{middle:.12g}")
    error = answers.label[rows].astype(float) - mean
    reach = np.where(error > 0, high - mean, mean - low)  # of the 95% interval
    _flag_suspects(
        aggregation, answers, rows, np.abs(error) / np.maximum(reach, 1e-300)
    )
    return aggregation


def _flag_suspects(
    aggregation: Aggregation, answers: Answers, rows: np.ndarray, scores: np.ndarray
) -> None:
    """Flag the rows that have one answer and a score above 1."""
    for row, score in zip(rows.tolist(), scores.tolist(), strict=True):
        if score > 1 and len(answers.votes[row]) == 1:
            aggregation.suspicion[row] = 1 - 1 / score
