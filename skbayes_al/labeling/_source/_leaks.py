"""Finding columns that give the answer away (target leakage).

Only labelled rows are compared, and nothing is remembered, so the same labels always
give the same columns. The thresholds were set with
``benchmarks/labelling/column_checks.py``.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.special import entr, gammaln

from .._job import Job
from ._columns import DATE, MAX_CATEGORIES, NUMBER, TEXT, Columns, are_postcodes
from ._numeric_leaks import is_binned, is_converted
from ._steps import _category

_GENERIC_LABEL = re.compile(r"[-+\d.]+|yes|no|true|false|.")
_SEPARATORS = re.compile("[;\uff1b,|]")
# Labels may have been corrected since. This is a share of a constant guess's errors.
_MAX_ERRORS = 0.1
# The log probability of a chance match must be below these: for the same values, and
# for any recoding.
_COPY_CHANCE, _RECODING_CHANCE = np.log(1e-3), np.log(1e-4)
_ORDER_CHANCE = np.log(1e-8)
# A coarser coding must hold this share of the labels' entropy.
_MIN_INFORMATION = 0.45


def find_leaks(
    job: Job, columns: Columns, labels: np.ndarray, split: Callable[[str], list[str]]
) -> Iterator[str]:
    """Name the columns that copy or recode the labels, which are "" where not given.

    ``split`` gives the classes or the tags that a label names.
    """
    if not len(rows := np.flatnonzero(is_labelled := labels != "")):
        return
    target = _Labels(job, labels[rows], split)
    numbers, texts = set(columns.by_role[NUMBER]), set(columns.by_role[TEXT])
    dates = set(columns.by_role[DATE])
    for name in columns.one_hot:
        X = columns.vectors[name][rows]
        keys = [None if np.isnan(x[0]) else np.packbits(x > 0).tobytes() for x in X]
        codes, values = pd.factorize(np.array(keys, dtype=object))
        if len(values) and target.is_recoded(name, codes, values, is_text=True):
            yield name
    for name, cells in columns.frame.iloc[rows].items():
        if name in dates:  # a day's rows may legitimately share a label
            if target.follows_gaps(name, cells.notna().to_numpy()):
                yield name
            continue
        if len(texts) == columns.frame.shape[1] - len(dates) == 1:
            continue  # the labels were given by reading it, so new rows will have it
        if name in numbers:
            codes, values = pd.factorize(cells.to_numpy(), sort=True)
        else:
            codes, values = target.encode(cells.to_numpy())
        if not len(values):
            continue
        # An address is known before its label, even if it determines that.
        is_recoded = target.is_recoded(name, codes, values, name in texts) and (
            name in numbers or not are_postcodes(name, columns.frame[name])
        )
        if target.is_copied(codes, values):
            yield name
        elif job.task != "number":
            if is_recoded or target.is_filled_for_one(codes):
                yield name
        elif is_only_labelled(columns.frame[name], is_labelled) or (
            # A real feature may determine or order a number too, so that is no proof.
            (is_recoded or target.is_ordered(codes, name in numbers))
            and (
                _is_withheld(columns.frame[name], is_labelled)
                or target.is_derived(codes, values, is_recoded)
            )
        ):
            yield name


def is_only_labelled(cells: pd.Series, is_labelled: np.ndarray) -> bool:
    """Tell whether only labelled rows have a value, and too many for chance."""
    is_filled = _are_filled(cells)
    if is_filled[~is_labelled].any():
        return False
    return bool(is_filled.sum() * np.log(is_labelled.mean()) < _ORDER_CHANCE)


def _is_withheld(cells: pd.Series, is_labelled: np.ndarray) -> bool:
    """Tell whether mostly unlabelled rows are empty, or hold a placeholder."""
    unread, read = cells[~is_labelled], cells[is_labelled]
    if unread.empty:
        return False
    if _are_filled(unread).mean() <= _are_filled(read).mean() / 2:
        return True
    counts = unread.value_counts()
    is_placeholder = len(unread) >= 10 and counts.max() >= 0.9 * len(unread)
    return bool(is_placeholder and (read == counts.idxmax()).mean() < 0.5)


def _are_filled(cells: pd.Series) -> np.ndarray:
    return np.asarray(cells.notna() & (cells != ""))


class _Labels:
    """The labels given. A column comes as ``codes`` of ``values``, -1 if missing."""

    def __init__(
        self, job: Job, labels: np.ndarray, split: Callable[[str], list[str]]
    ) -> None:
        self.job = job
        self.y, distinct = pd.factorize(labels)
        self.keys = np.array([self._key(label) for label in distinct], dtype=object)
        self.numbers = pd.to_numeric(self.keys, errors="coerce").astype(float)
        parts = [set(map(_category, split(label))) for label in distinct]
        names = sorted(set().union(*parts))
        self.has = np.array([[name in p for name in names] for p in parts], dtype=float)
        self.words = [_words(name.removesuffix(".0")) for name in names]
        sought = _category(job.sought or "")
        self.is_target = np.isin(names, names if job.task == "tags" else [sought])

    def _key(self, cell: str) -> str:
        if self.job.task != "tags":
            return "" if cell == "?" else _category(cell)
        return ";".join(sorted({*map(_category, _SEPARATORS.split(cell))} - {""}))

    def encode(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes, distinct = pd.factorize(cells)
        keys = np.array([self._key(cell) or None for cell in distinct], dtype=object)
        merged, values = pd.factorize(keys)
        return merged[codes], values

    def is_copied(self, codes: np.ndarray, values: np.ndarray) -> bool:
        """Tell whether the column, where it is filled, is the labels."""
        y = self.y[codes >= 0]
        own = self.keys if values.dtype == object else self.numbers
        same = values[codes[codes >= 0]] == own[y]
        if same.mean() < 1 - _MAX_ERRORS:
            return False
        if not all(map(_GENERIC_LABEL.fullmatch, set(self.keys[y[same]]))):
            return True
        # A column of 0 and 1, or of yes and no, may match a few labels by chance.
        chance = -len(y) * _entropy(np.bincount(y))
        return bool(same.all() and chance < _COPY_CHANCE)

    def is_recoded(
        self, name: str, codes: np.ndarray, values: np.ndarray, is_text: bool
    ) -> bool:
        """Tell whether the column is the labels in other, finer or coarser codes."""
        n_values, n_labels = len(values), len(self.keys)
        is_number = values.dtype != object
        is_fine = n_values > 2 * n_labels
        if n_values == len(codes) or (
            self.job.task == "number" and n_labels > MAX_CATEGORIES
        ):
            return False
        # Equal texts and equal measurements legitimately have equal labels.
        if is_fine and (is_text or (is_number and (values % 1).any())):
            return False
        counts = np.bincount(
            (codes + 1) * n_labels + self.y, minlength=(n_values + 1) * n_labels
        ).reshape(-1, n_labels)
        # One class or tag against the rest, as in a search or a one-hot column.
        words = _words(name)
        alone = self.is_target | np.array([w in words for w in self.words], dtype=bool)
        hits = (counts @ self.has[:, alone]).T  # (C, values)
        sides = np.stack([hits, counts.sum(axis=1) - hits], axis=2)
        # Missing values may be rows that nobody has labelled, or a code of their own.
        for start in (1, 0) if counts[0].any() else (1,):
            table = counts[start:]
            # A symptom is filled in for some classes, and a leak for nearly all.
            if (covered := np.mean(table.sum(axis=0)[self.y] > 0)) < 0.5:
                continue
            for tables in (table[None], sides[:, start:]):
                for found in tables[_rows_determine_columns(tables)]:
                    if not (is_number and _is_measurement(found[1 - start :])):
                        return True
            information = _entropy(table.sum(axis=1)) / (_entropy(table.sum(0)) or 1)
            may_be_coarse = covered > 0.95 and information >= _MIN_INFORMATION
            if may_be_coarse and _rows_determine_columns(table.T[None])[0]:
                return True
        return False

    def is_derived(
        self, codes: np.ndarray, values: np.ndarray, is_recoded: bool
    ) -> bool:
        """Tell whether a column that follows the numbers was made from them."""
        x, y = codes[codes >= 0], self.numbers[self.y[codes >= 0]]
        if min(len(values), n_labels := len(np.unique(y))) < 2:
            return False
        if values.dtype != object:
            return is_converted(values[x], y)
        return (is_recoded and len(values) == n_labels) or (
            self.is_ordered(codes, is_number=False) and is_binned(x, y)
        )

    def follows_gaps(self, name: str, is_filled: np.ndarray) -> bool:
        """Tell whether just some classes' rows have a value, as a date of closing."""
        if self.job.task == "number" or is_filled.all() or not is_filled.any():
            return False
        codes = is_filled - 1
        return self.is_filled_for_one(codes) or self.is_recoded(
            name, codes, np.ones(1), is_text=False
        )

    def is_filled_for_one(self, codes: np.ndarray) -> bool:
        """Tell whether just one class's rows have a value, as a reason for leaving."""
        if (codes >= 0).all():
            return False
        counts = np.bincount(
            (codes >= 0) * len(self.keys) + self.y, minlength=2 * len(self.keys)
        ).reshape(2, -1)
        hits = (counts @ self.has)[:, (counts[1] @ self.has).argsort()[-1:]].T
        sides = np.stack([hits, counts.sum(axis=1) - hits], axis=2)
        return bool(_rows_determine_columns(sides).any())

    def is_ordered(self, codes: np.ndarray, is_number: bool) -> bool:
        """Tell whether the column rises or falls with nearly all the labels.

        A rescaled, rounded or binned copy does, but so may a real feature.
        """
        x, y = codes[codes >= 0], self.numbers[self.y[codes >= 0]]
        sizes = np.bincount(x), np.unique(y, return_counts=True)[1]
        chance = max(gammaln(n + 1).sum() for n in sizes) - gammaln(len(x) + 1)
        if not is_number:  # the labels say in which order the bins come
            x = pd.Series(y).groupby(x).transform("median").to_numpy()
            chance += gammaln(len(sizes[0]) + 1)
        if chance > _ORDER_CHANCE or min(len(set(x)), len(sizes[1])) < 3:
            return False
        n_allowed = _MAX_ERRORS * (len(x) - max(n.max() for n in sizes)) / 2
        for signed in (x, -x):
            n_errors = _n_out_of_order(signed[np.lexsort((signed, y))], n_allowed)
            log_p = chance + 2 * n_errors * np.log(len(x))
            if n_errors <= n_allowed and log_p < _ORDER_CHANCE:
                return True
        return False


def _rows_determine_columns(tables: np.ndarray) -> np.ndarray:
    """Say of each contingency table whether a case's row determines its column."""
    sizes, totals = tables.sum(axis=2), tables.sum(axis=1)
    n_cases, best = totals.sum(axis=1), tables.max(axis=2)
    n_errors = n_cases - best.sum(axis=1)
    # A row's first case is right by construction, so only the others are evidence.
    n_repeats = n_cases - (sizes > 0).sum(axis=1)
    shares = (totals / n_cases.clip(1)[:, None]).clip(1e-9)
    share = np.take_along_axis(shares, tables.argmax(axis=2), axis=1)
    chance = ((best - 1).clip(0) * np.log(share)).sum(axis=1)
    chance += n_errors * np.log(n_cases.clip(1))
    n_constant_errors = n_repeats * (1 - shares.max(axis=1))
    # Where few values repeat, the repeats may just be copies of whole rows.
    is_code = (2 * n_repeats >= n_cases) | (
        n_cases - n_repeats <= 2 * (totals > 0).sum(axis=1)
    )
    is_close = n_errors <= _MAX_ERRORS * n_constant_errors
    return np.asarray(is_code & is_close & (chance < _RECODING_CHANCE))


def _is_measurement(table: np.ndarray) -> bool:
    """Tell whether each class is a range of the sorted values, as of ages."""
    best = table[table.any(axis=1)].argmax(axis=1)
    n_values = np.unique(best, return_counts=True)[1]
    n_runs = 1 + np.count_nonzero(np.diff(best))
    return bool(len(best) >= 3 * n_runs and (n_values > 1).sum() > 1)


def _n_out_of_order(values: np.ndarray, limit: float) -> int:
    """Count the fewest values to remove to leave the rest sorted, up to a limit."""
    ends: list[float] = []
    n_removed = 0
    for value in values.tolist():
        place = bisect_right(ends, value)
        n_removed += place < len(ends)
        ends[place : place + 1] = [value]
        if n_removed > limit:
            break
    return n_removed


def _entropy(counts: np.ndarray) -> float:
    return float(entr(counts / counts.sum()).sum())


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", f" {name.casefold()} ")
