"""Each class's or tag's share of the rows, or a number's mean, with 95% intervals."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ..._utils import count
from ...estimation import _number_interval, _share_interval
from .._model import CrossFit, Snapshot
from .._source import ALL, Parts
from .._task import Task
from ._forecast import Width, forecast
from ._sample import LARGE_DESIGN_EFFECT, Sample, design_effect

_SIGNIFICANCE = 0.01
_MAX_UNKNOWN = 0.1  # of a part's rows, beyond which a single figure would mislead
# The prior on a class's slope, as a sum of squared predictions; tuned on Banking77.
_PRIOR = 5.0
_MIN_FOR_MEAN = 10  # audit rows; with fewer, intervals undercover on skewed data


@dataclass(frozen=True)
class Estimates:
    """Shares or means, for all the rows and for parts of them.

    ``frame`` has the columns of estimates.csv, with NaN for what can't be said, and
    ``notes`` say why. ``summary`` says what the figures rest on, and ``advice`` how
    many more audit rows would narrow them. ``n_more`` is its first step, or 0.
    """

    frame: pd.DataFrame
    sample: Sample
    parts: Parts | None
    is_exact: bool
    summary: str
    notes: list[str]
    advice: list[str]
    n_more: int


class _Part(NamedTuple):
    """Rows to estimate for. The ``sampled`` ones are a random sample of the ``pool``.

    Of the other rows, the ``exact`` ones have labels, and the rest could have any.
    """

    rows: np.ndarray
    pool: np.ndarray
    sampled: np.ndarray
    exact: np.ndarray
    n_lost: int
    design_effect: float

    @property
    def n_uncovered(self) -> int:
        return len(self.rows) - len(self.pool) - len(self.exact)

    def has_figure(self, labels: np.ndarray) -> bool:
        """Tell whether the sample's labels stand for nearly all of the rows."""
        n_known = (labels[self.sampled] != "").sum()
        known = len(self.pool) * n_known / max(len(self.sampled) + self.n_lost, 1)
        return bool(known + len(self.exact) >= (1 - _MAX_UNKNOWN) * len(self.rows))


def can_estimate(now: Snapshot, sample: Sample) -> bool:
    """Tell whether there are random labels, or no rows left to draw them from."""
    is_done = not now.unanswered[now.encoding.readable].any()
    has_labels = not sample.flaw and bool((sample.labels != "").any())
    return has_labels or (is_done and bool((now.labels != "").any()))


def _is_all_known(now: Snapshot) -> bool:
    return bool((_undisputed(now)[now.encoding.readable] != "").all())


def _undisputed(now: Snapshot) -> np.ndarray:
    """Return the labels, less those that the model chose among people's answers."""
    return np.where(now.with_copies(now.answers.disputed), "", now.labels)


def estimates(
    now: Snapshot,
    sample: Sample,
    kind: type[Task],
    cross_fit: CrossFit,
    parts: Parts | None,
) -> Estimates:
    """Estimate from the sample, helped by the model if the labels can teach one."""
    if not can_estimate(now, sample):
        raise ValueError("Estimates need labels for rows that were drawn at random.")
    labels, is_exact = _undisputed(now), _is_all_known(now)
    known = {*now.listed_classes, *kind.counts(labels[labels != ""])}
    task = kind(tuple(sorted(known.union(now.weak.names if now.weak else ()))))
    if not (names := list(task.names) if task.noun else ["mean"]):
        raise ValueError("No row has a tag yet, so there is nothing to count.")
    if sample.flaw:
        sample = replace(sample, rows=sample.rows[:0], labels=sample.labels[:0])
    readable = now.encoding.readable
    outputs = None if is_exact or not len(sample.rows) else cross_fit(now, task.names)
    F = np.zeros((len(labels), len(names)), "f4") if outputs is None else outputs
    in_pool = sample.covered & ~_counted_exactly(now, sample)
    masks = [(ALL, readable)]
    if parts is not None:
        masks += [(x, readable & (parts.codes == i)) for i, x in enumerate(parts.names)]
    frames, widths, is_share = [], [], set(labels) <= {"", "0", "1"}
    for name, mask in masks:
        rows, pool, exact = map(
            np.flatnonzero, (mask, mask & in_pool, mask & ~in_pool & (labels != ""))
        )
        drawn = sample.rows[mask[sample.rows]]
        sampled = drawn[in_pool[drawn]]
        effect = design_effect(now, sampled, mask & in_pool) if sample.by_groups else 1
        n_lost = min(sample.n_lost, len(pool) - len(sampled))
        part = _Part(rows, pool, sampled, exact, n_lost, effect)
        if task.noun:
            estimate, low, high = _shares(part, task, labels, F, now.weak is not None)
        else:
            estimate, low, high = _mean(part, task, labels, F, is_share)
        columns = {"name": names, "estimate": estimate, "low": low, "high": high}
        n_audited = int((labels[drawn] != "").sum())
        frames.append(pd.DataFrame({"part": name, **columns, "n_audited": n_audited}))
        widths.append(Width(np.max(high - low) / 2, len(sampled), len(pool)))
    sizes = frames[0]["estimate"].fillna(frames[0]["low"])
    order = np.argsort(-sizes.to_numpy(), kind="stable")
    frame = pd.concat([one.iloc[order] for one in frames], ignore_index=True)
    # Forecast only if more rows would help: not with large groups, or with gaps.
    can_tell = sample.is_complete and sample.design_effect < LARGE_DESIGN_EFFECT
    n_left = int((readable & now.unanswered).sum()) if can_tell else 0
    return Estimates(
        frame,
        sample,
        parts,
        is_exact,
        _summary(now, task, frame["n_audited"][0], outputs is not None),
        [] if is_exact else _notes(frame, task, sample),
        *forecast(widths, n_left, bool(task.noun)),
    )


def _counted_exactly(now: Snapshot, sample: Sample) -> np.ndarray:
    """Mark the rows whose labels would be known whatever the draw.

    Picks avoid the audit's rows, so counting them exactly would count hard rows twice:
    the sample represents them too. A plain file may hold such rows too, so it counts
    only if the audit passed over some of its rows, and holds a fair share of them.
    """
    answers, exact = now.answers, np.zeros_like(sample.covered)
    passed_over = sample.rows[answers.given[sample.rows]]
    for file in np.unique(answers.own_file[passed_over]):
        given = now.with_copies(answers.own_file == file) & (now.labels != "")
        sizes = sample.covered.sum(), (given & sample.covered).sum(), len(sample.rows)
        n_held, chance = given[sample.rows].sum(), stats.hypergeom(*sizes)
        if not min(chance.cdf(n_held), chance.sf(n_held - 1)) < _SIGNIFICANCE:
            exact |= given
    return exact


def _shares(
    part: _Part, task: Task, labels: np.ndarray, F: np.ndarray, has_source: bool
) -> np.ndarray:
    """Return the estimates and the intervals' ends, (3, C)."""

    def matrix(rows: np.ndarray) -> np.ndarray:
        return task.matrix(labels[rows], task.names) & (labels[rows] != "")[:, None]

    known = part.rows[labels[part.rows] != ""]
    least, n_rows = matrix(known).sum(axis=0), len(part.rows)
    most = least + n_rows - len(known)
    counts = np.array([np.where(least == most, least, np.nan), least, most])
    is_known = labels[part.sampled] != ""
    if is_known.any():
        y, f, pool = matrix(part.sampled) * 1.0, F[part.sampled], F[part.pool]
        effect = {"design_effect": part.design_effect}
        found = np.array(_share_interval(y[is_known], f[is_known], pool, **effect))
        if has_source:
            found[0] = _with_shared_slope(y[is_known], f[is_known], pool)
        if part.n_lost or not is_known.all():
            for end, value, worst in [(1, 0.0, pool.max(0)), (2, 1.0, pool.min(0))]:
                lost = np.ones((part.n_lost, 1))
                y[~is_known] = value
                filled = np.r_[y, lost * np.full(len(worst), value)]
                found[end] = _share_interval(
                    filled, np.r_[f, lost * worst], pool, **effect
                )[end]
        counts = matrix(part.exact).sum(axis=0) + len(part.pool) * found
        counts[0] += part.n_uncovered * found[0]
        counts[2] += part.n_uncovered
        counts[1:] = counts[1:].clip(least, most).round()
        counts[0] = counts[0].clip(counts[1], counts[2])
        if not part.has_figure(labels):
            counts[0, least < most] = np.nan
    return counts / n_rows if n_rows else np.tile([[np.nan], [0], [1]], len(least))


def _with_shared_slope(y: np.ndarray, f: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Estimate shares (C,), with each class's slope shrunk toward that of them all.

    A source of weak labels is about as good on a class with two audit rows as on the
    others, which those two can't show. The intervals don't rely on that.
    """
    dy, df = y - y.mean(axis=0), f - f.mean(axis=0, dtype=float)
    products, squares = (df * dy).sum(axis=0), (df**2).sum(axis=0)
    shared = np.clip(products.sum() / (squares.sum() or np.inf), 0, 1)
    slopes = ((products + _PRIOR * shared) / (squares + _PRIOR)).clip(0)
    return y.mean(axis=0) + slopes * (pool.mean(axis=0) - f.mean(axis=0))


def _mean(
    part: _Part, task: Task, labels: np.ndarray, F: np.ndarray, is_share: bool
) -> np.ndarray:
    """Return the estimate and the interval's ends, (3, 1)."""
    if len(part.rows) and (labels[part.rows] != "").all():
        return np.full((3, 1), task.y(list(labels[part.rows])).mean())
    known = part.sampled[labels[part.sampled] != ""]
    if not len(known) or not part.has_figure(labels):
        return np.full((3, 1), np.nan)
    y = task.y(list(labels[known]))[:, None]
    interval = _share_interval if is_share else _number_interval
    found = np.array(
        interval(y, F[known], F[part.pool], design_effect=part.design_effect)
    )
    has_gaps = part.n_lost or part.n_uncovered or len(known) < len(part.sampled)
    is_few = len(known) < _MIN_FOR_MEAN and not is_share
    if has_gaps or is_few or np.isinf(found).any():
        found[1:] = np.nan
    exact = task.y(list(labels[part.exact])).sum()
    return (exact + (len(part.rows) - len(part.exact)) * found) / len(part.rows)


def _summary(now: Snapshot, task: Task, n_audited: int, has_model: bool) -> str:
    what = f"Each {task.noun}'s share of" if task.noun else "The mean over"
    text = f"{what} {count(int(now.encoding.readable.sum()), 'row')}"
    if _is_all_known(now):
        return f"{text}, counted exactly, as all have labels."
    if not n_audited:
        return f"{text}, as far as the labels tell. Label the skipped rows for more."
    text += f", from {n_audited:,} drawn at random"
    if has_model:
        return f"{text} and a model. A poor model only widens the intervals."
    lack = "features of every row" if now.encoding.pending.any() else "more labels"
    return f"{text}. A model may narrow the intervals, once it has {lack}."


def _notes(frame: pd.DataFrame, task: Task, sample: Sample) -> list[str]:
    notes = []
    if len(sample.outside):
        notes.append(
            "The rows that the audit does not cover could have any label, and the "
            "intervals allow for that."
        )
    if task.name == "tags" and len(sample.unknown):
        notes.append(
            "A blank counts as unanswered. For a row with no tag, put ; in the label "
            "column."
        )
    blank, is_unaudited = frame["estimate"].isna(), frame["n_audited"] == 0
    if n_empty := frame["part"][blank & is_unaudited].nunique():
        limits = ", only the limits that the labels so far allow" * bool(task.noun)
        notes.append(
            f"For {count(n_empty, 'part')} with no audit row, there is no estimate"
            f"{limits}."
        )
    if (blank & ~is_unaudited).any():
        notes.append(
            f"No single estimate is given where over {_MAX_UNKNOWN:.0%} of the rows "
            "are not covered by audit labels."
        )
    if (frame["low"].isna() & ~blank).any():
        notes.append(
            f"A mean has no interval until it has {_MIN_FOR_MEAN} audit rows that hold "
            f"different numbers{', from several groups' * sample.by_groups}."
        )
        if not sample.is_complete:
            notes.append(
                "A row that the audit lacks could hold any number, so a mean that "
                "includes one has no interval, and may be biased."
            )
    known = sample.labels[sample.labels != ""]
    if not task.noun and len(set(known)) > 2 and _is_skewed(task.y(list(known))):
        notes.append(
            "A few of the numbers are far from the rest. Rarer and larger ones that "
            "the audit has missed could put a mean outside its interval."
        )
    return notes


def _is_skewed(values: np.ndarray) -> bool:
    """Apply Cochran's rule of 25 rows for each unit of squared skewness."""
    return bool(stats.skew(values) ** 2 > max(len(values) / 25, 4))
