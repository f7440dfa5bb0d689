"""Each class's or tag's share of the rows, or a number's mean, with 95% intervals."""

from dataclasses import dataclass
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
from ._sample import Sample, design_effect
from ._sample import sample as find_sample

_BY_CHANCE = 0.01


@dataclass(frozen=True)
class Estimates:
    """Shares or means, for all the rows that the sample covers and for parts of them.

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

    The rest of the ``rows`` have labels that count exactly.
    """

    rows: np.ndarray
    pool: np.ndarray
    sampled: np.ndarray
    n_lost: int
    design_effect: float


def can_estimate(now: Snapshot, sample: Sample) -> bool:
    """Tell whether there are random labels, or no need of any."""
    return _is_all_known(now) or (not sample.flaw and bool((sample.labels != "").any()))


def _is_all_known(now: Snapshot) -> bool:
    return bool((now.labels[now.encoding.readable] != "").all())


def estimates(
    now: Snapshot, kind: type[Task], cross_fit: CrossFit, parts: Parts | None
) -> Estimates:
    """Estimate from the sample, helped by the model if the labels can teach one."""
    if not can_estimate(now, sample := find_sample(now)):
        raise ValueError("Estimates need labels for rows that were drawn at random.")
    labels, is_exact = now.labels, _is_all_known(now)
    task = kind(
        tuple(sorted({*now.listed_classes, *kind.counts(labels[labels != ""])}))
    )
    if not (names := list(task.names) if task.noun else ["mean"]):
        raise ValueError("No row has a tag yet, so there is nothing to count.")
    covered = now.encoding.readable if is_exact else sample.covered
    outputs = None if is_exact else cross_fit(now, task.names)
    F = np.zeros((len(labels), len(names)), "f4") if outputs is None else outputs
    in_pool = covered & ~_counted_exactly(now, sample)
    masks = [(ALL, covered)]
    if parts is not None:
        masks += [(x, covered & (parts.codes == i)) for i, x in enumerate(parts.names)]
    frames, widths = [], []
    for name, mask in masks:
        pool = np.flatnonzero(mask & in_pool)
        drawn = sample.rows[mask[sample.rows]]
        sampled = drawn[in_pool[drawn]]
        effect = design_effect(now, sampled) if sample.by_groups else 1.0
        n_lost = min(sample.n_lost, len(pool) - len(sampled))
        part = _Part(np.flatnonzero(mask), pool, sampled, n_lost, effect)
        estimate, low, high = (_shares if task.noun else _mean)(part, task, labels, F)
        columns = {"name": names, "estimate": estimate, "low": low, "high": high}
        n_audited = int((labels[drawn] != "").sum())
        frames.append(pd.DataFrame({"part": name, **columns, "n_audited": n_audited}))
        widths.append(Width(np.max(high - low) / 2, len(sampled), len(pool)))
    order = np.argsort(-frames[0]["estimate"].to_numpy(), kind="stable")
    frame = pd.concat([one.iloc[order] for one in frames], ignore_index=True)
    # More rows of the same groups would add little, and nor do they mend a gap.
    can_tell = not (len(sample.unknown) or sample.n_lost) and sample.design_effect < 1.5
    n_left = int((covered & now.unanswered).sum()) if can_tell else 0
    return Estimates(
        frame,
        sample,
        parts,
        is_exact,
        _summary(now, task, covered, frame["n_audited"][0], outputs is not None),
        _notes(frame, task, sample, int((now.encoding.readable & ~covered).sum())),
        *forecast(widths, n_left, bool(task.noun)),
    )


def _counted_exactly(now: Snapshot, sample: Sample) -> np.ndarray:
    """Mark the rows whose labels would be known whatever the draw.

    Picks keep off the audit's rows, so they can't count exactly: the sample would stand
    for the same hard rows again. Picks that were pasted into a plain file look given,
    and show by how few of them the sample holds.
    """
    given = now.with_copies(now.answers.given & (now.answers.reason == ""))
    sizes = sample.covered.sum(), (given & sample.covered).sum(), len(sample.rows)
    chance = stats.hypergeom.cdf(given[sample.rows].sum(), *sizes)
    return given & (not chance < _BY_CHANCE)


def _shares(part: _Part, task: Task, labels: np.ndarray, F: np.ndarray) -> np.ndarray:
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
        if part.n_lost or not is_known.all():
            for end, value, worst in [(1, 0.0, pool.max(0)), (2, 1.0, pool.min(0))]:
                lost = np.ones((part.n_lost, 1))
                y[~is_known] = value
                filled = np.r_[y, lost * np.full(len(worst), value)]
                found[end] = _share_interval(
                    filled, np.r_[f, lost * worst], pool, **effect
                )[end]
        exact = matrix(np.setdiff1d(part.rows, part.pool)).sum(axis=0)
        counts = np.clip(exact + len(part.pool) * found, least, most)
        counts[1:] = counts[1:].round()
        counts[0] = counts[0].clip(counts[1], counts[2])
    return counts / n_rows if n_rows else np.tile([[np.nan], [0], [1]], len(least))


def _mean(part: _Part, task: Task, labels: np.ndarray, F: np.ndarray) -> np.ndarray:
    """Return the estimate and the interval's ends, (3, 1)."""
    if len(part.rows) and (labels[part.rows] != "").all():
        return np.full((3, 1), task.y(list(labels[part.rows])).mean())
    if not len(known := part.sampled[labels[part.sampled] != ""]):
        return np.full((3, 1), np.nan)
    y = task.y(list(labels[known]))[:, None]
    is_share = set(labels) <= {"", "0", "1"}
    interval = _share_interval if is_share else _number_interval
    found = np.array(
        interval(y, F[known], F[part.pool], design_effect=part.design_effect)
    )
    if part.n_lost or len(known) < len(part.sampled) or np.isinf(found).any():
        found[1:] = np.nan
    exact = task.y(list(labels[np.setdiff1d(part.rows, part.pool)])).sum()
    return (exact + len(part.pool) * found) / len(part.rows)


def _summary(
    now: Snapshot, task: Task, covered: np.ndarray, n_audited: int, has_model: bool
) -> str:
    what = f"Each {task.noun}'s share of" if task.noun else "The mean over"
    text = f"{what} {count(int(covered.sum()), 'row')}"
    if _is_all_known(now):
        return f"{text}, counted exactly, as all have labels."
    text += f", from {n_audited:,} drawn at random"
    if has_model:
        return f"{text} and a model. The intervals hold even if the model is poor."
    lack = "features of every row" if now.encoding.pending.any() else "more labels"
    return f"{text}. A model may narrow the intervals, once it has {lack}."


def _notes(frame: pd.DataFrame, task: Task, sample: Sample, n_out: int) -> list[str]:
    notes = []
    if n_out:
        notes.append(
            f"The estimates leave out the {count(n_out, 'row')} that the audit does "
            "not cover."
        )
    blank = frame["estimate"].isna()
    if n_empty := frame["part"][blank].nunique():
        limits = ", only the limits that the labels so far allow" * bool(task.noun)
        notes.append(
            f"For {count(n_empty, 'part')} with no audit row, there is no estimate"
            f"{limits}."
        )
    if (frame["low"].isna() & ~blank).any():
        if len(sample.unknown) or sample.n_lost:
            notes.append(
                "An audit row with no label could hold any number, so a mean that "
                "includes one has no interval, and may be biased."
            )
        else:
            notes.append(
                "A mean has no interval until its audit rows hold two different "
                f"numbers{', from several groups' * sample.by_groups}."
            )
    return notes
