"""`GPClassifier`'s posterior: how it is fitted, and its draws on new rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._base import Block, Copies, Functions, downweight_singletons, find_recurring
from ._blocks import Blocks, fit_block_metric
from ._groups import (
    choose_settings_by_groups,
    fit_regression_by_groups,
    group_sums,
    row_worth,
)
from ._kernel import Metric, RationalQuadratic, as_sparse_if_faster
from ._link import BLOCK, Link, base_rates, fit_link
from ._regression import (
    MAX_CENTRES,
    Deviations,
    Regression,
    choose_settings,
    fit_regression,
)

_PAIRS = 50  # mirrored pairs of draws in a group
_FUNCTIONS = 256  # functions that a group's logits share, unless K is greater
_MAX_KEPT = 10  # groups kept for the next call
# From this many rows, a mean sums the prior in float32. That moves it by about 1e-7
# with 100 draws, and by 1e-6 with two.
_MANY_ROWS = 2048
_MAX_WORTH = 50  # rows, for which one distinct row can count in the calibration
_NEGLIGIBLE = 1e-100  # share of the largest weight; dividing by less could overflow


class _Group(NamedTuple):
    """Draws whose logits deviate from their means by functions from one shared set.

    The logits of one draw take distinct functions, so each is a true posterior draw.
    Sharing the set between draws keeps its cost from growing with the classes.
    """

    functions: Deviations
    picks: np.ndarray  # (S, K), positions among the functions and then their negatives


class Process(Functions):
    """A regression on the rows in a metric, and the link to probabilities."""

    def __init__(self, metric: Metric, regression: Regression, link: Link) -> None:
        self.metric = metric
        self.regression = regression
        self.link = link

    @property
    def width(self) -> int:
        return len(self.link.slope)

    def at_mean(self, X: Any) -> np.ndarray:
        logits = (logits for *_, logits in self._chunks(X))
        return np.concatenate(list(map(self.link.probabilities, logits)))

    def _chunks(self, X: Any) -> Iterator[tuple[int, Any, np.ndarray, np.ndarray]]:
        """Yield each chunk's start, rows in the metric, kernel and mean logits."""
        kernel, centres = self.regression.kernel, self.regression.centres
        for start, rows in self.metric.chunks(X):
            if sp.issparse(rows := as_sparse_if_faster(rows)) and not sp.issparse(
                centres
            ):
                centres = np.asfortranarray(centres)  # or each product would copy them
            similarities = kernel(rows, centres)
            logits = self.link.logits(similarities @ self.regression.coefficients)
            yield start, rows, similarities, logits

    def average(self, X: Any, seed: int, n_draws: int) -> np.ndarray:
        total = np.zeros((X.shape[0], self.width))
        for _, rows, terms in self._terms(X, seed, n_draws, len(total) >= _MANY_ROWS):
            total[rows] += self.link.summed(*terms)
        return total / n_draws

    def _blocks(self, X: Any, seed: int, n_draws: int) -> Iterator[Block]:
        for draws, rows, terms in self._terms(X, seed, n_draws):
            yield draws, rows, self.link.drawn(*terms).swapaxes(0, 1)

    def _terms(
        self, X: Any, seed: int, n_draws: int, quick: bool = False
    ) -> Iterator[tuple[slice, slice, tuple[np.ndarray, ...]]]:
        """Yield some draws, some rows, and the arguments of `Link.drawn` for them."""
        for first in range(0, n_draws, 2 * _PAIRS):
            draw = partial(self._group, seed, first)
            functions, picks = self._cache.get(seed, first, draw, _MAX_KEPT)
            if quick:
                functions = replace(functions, prior=functions.prior.in_float32())
            picks = picks[: n_draws - first]
            draws, step = slice(first, first + len(picks)), -(-BLOCK // picks.size)
            for start, rows, similarities, logits in self._chunks(X):
                values = functions(rows, similarities).T
                values = np.hstack([values, -values])
                for i in range(0, len(logits), step):
                    terms = logits[i : i + step], values[i : i + step], picks
                    yield draws, slice(start + i, start + i + len(terms[0])), terms

    def _group(self, seed: int, first: int) -> _Group:
        """Return the draws from number ``first`` on, which depend on nothing else."""
        rng = np.random.default_rng([seed, first])
        k = self.width
        per_set = min(max(_FUNCTIONS // k, 1), _PAIRS)
        n = per_set * k
        orders = [rng.permutation(n) for _ in range(0, _PAIRS, per_set)]
        picks = np.reshape(orders, (-1, k))[:_PAIRS]
        picks += n * rng.integers(2, size=picks.shape)
        functions = self.regression.draw(n, rng)
        if self.link.softmax and per_set == _PAIRS:
            functions, picks = _differences(functions, picks)
            n = picks.max() + 1
        picks = np.stack([picks, (picks + n) % (2 * n)], axis=1).reshape(-1, k)
        return _Group(functions, picks)


def _differences(functions: Deviations, picks: np.ndarray) -> _Group:
    """Return the same softmax from fewer functions, if no two picks share one.

    Each class's deviation is taken relative to the first's, which leaves that one 0.
    """
    (n_draws, k), n = picks.shape, picks.size
    signs = np.vstack([np.eye(n), -np.eye(n)])[picks]  # (S, K, n)
    shares = np.vstack([np.zeros(n), *(signs[:, 1:] - signs[:, :1])])
    others = np.arange(1, len(shares)).reshape(n_draws, k - 1)
    return _Group(functions.mixed(shares), np.insert(others, 0, 0, axis=1))


def fit_process(
    X: Any,
    Y: sp.csr_array,
    weight: np.ndarray,
    shift: np.ndarray,
    tags: bool,
    blocks: Blocks = (),
) -> tuple[Process, np.ndarray]:
    """Fit to 0/1 targets (N, K); also return each row's held-out probabilities.

    ``shift`` is added to the logits after they have been calibrated.
    """
    softmax = not tags and Y.shape[1] > 1
    weight = np.where(weight < _NEGLIGIBLE * weight.max(), 0, weight)
    firsts, members, counts, targets = _merge(X, Y, weight, np.zeros(len(weight)))
    totals, n_rows = counts @ targets, counts.sum()
    rates = base_rates(totals, n_rows, softmax)
    once = np.minimum(counts, 1)
    metric = fit_block_metric(X[firsts], targets, once, not softmax, blocks)
    rows = metric(X[firsts])
    recurs, usual = find_recurring(counts)
    left_out = np.where(recurs, 1, counts)
    length_scale, noise = choose_settings(
        rows,
        targets - rates,
        counts,
        _singleton_weights(targets, left_out, totals, n_rows, tags).mean(),
        len(totals) if softmax else 2,
    )

    # Copies of a row add no evidence of how well the fit generalises.
    worth = 1 / np.maximum(usual, counts / _MAX_WORTH)
    if recurs.any():  # a copy that is held out must take its own label with it
        recurs, worth = members.T @ recurs > 0, members.T @ worth
        labels = Y @ np.random.default_rng(0).random(Y.shape[1])
        firsts, members, counts, targets = _merge(X, Y, weight, recurs * labels)
        rows, worth = metric(X[firsts]), worth[firsts]
        left_out = np.where(recurs[firsts], np.minimum(counts, 1), counts)
    regression, held_out = fit_regression(
        rows,
        targets - rates,
        noise / counts,
        RationalQuadratic(length_scale),
        left_out / counts,
        _centres(targets, rates),
    )
    n_effective = (
        counts * worth * _singleton_weights(targets, left_out, totals, n_rows, tags)
    )
    lacked = left_out[:, None] * targets
    link = fit_link(held_out, targets, lacked, n_effective, totals, n_rows, softmax)
    link = replace(link, offset=link.offset + shift)

    posterior = Process(metric, regression, link)
    probabilities = members.T @ link.expected(
        link.logits(held_out.mean), held_out.variance
    )
    if len(unused := np.flatnonzero(weight == 0)):
        probabilities[unused] = posterior.average(X[unused], 0, 2 * _PAIRS)
    return posterior, probabilities


def fit_process_by_groups(
    X: Any,
    Y: sp.csr_array,
    groups: np.ndarray,
    shift: np.ndarray,
    tags: bool,
    blocks: Blocks = (),
) -> tuple[Process, np.ndarray]:
    """As `fit_process` with equal weights, for new rows that come from new groups."""
    softmax = not tags and Y.shape[1] > 1
    firsts, members, counts, targets = _merge(X, Y, np.ones(len(groups)), groups)
    groups = groups[firsts]
    counts = counts * row_worth(targets, counts, groups)
    totals, n_rows = counts @ targets, counts.sum()
    rates = base_rates(totals, n_rows, softmax)
    once = np.minimum(counts, 1)
    metric = fit_block_metric(X[firsts], targets, once, not softmax, blocks)
    rows, centred = metric(X[firsts]), targets - rates

    n_effective = np.minimum(counts, _MAX_WORTH)
    if not tags:  # a class with one group is like a class with one row
        classes = targets if softmax else np.hstack([1 - targets, targets])
        sizes = counts @ classes
        others = sizes - group_sums(counts[:, None] * classes, groups)
        alone = (classes * others).sum(axis=1) <= 1e-9 * n_rows
        n_effective *= downweight_singletons(alone, sizes)
    length_scale, noise = choose_settings_by_groups(
        rows, centred, counts, n_effective, groups, len(totals) if softmax else 2
    )
    kernel = RationalQuadratic(length_scale)
    regression, held_out = fit_regression_by_groups(
        rows, centred, counts, groups, kernel, noise, _centres(targets, rates)
    )
    lacked = group_sums(counts[:, None] * targets, groups)
    link = fit_link(held_out, targets, lacked, n_effective, totals, n_rows, softmax)
    link = replace(link, offset=link.offset + shift)
    probabilities = link.expected(link.logits(held_out.mean), held_out.variance)
    return Process(metric, regression, link), members.T @ probabilities


def _merge(
    X: Any, Y: sp.csr_array, weight: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, sp.csr_array, np.ndarray, np.ndarray]:
    """Merge the equal rows of each kind.

    Return each group's first row, a 0/1 matrix of its members, its weight and its mean
    targets. Groups are shuffled by content alone, so the first ones are a fair sample.
    """
    copies = Copies(X, kinds, weight)
    order, starts = copies.order, copies.starts
    entries = np.ones(len(order)), order, np.append(starts, len(order))
    shuffle = np.random.default_rng(0).permutation(len(starts))
    members = sp.csr_array(entries, shape=(len(starts), len(weight)))[shuffle]
    counts, targets = members @ weight, (members @ (Y * weight[:, None])).toarray()
    targets /= counts[:, None]
    return copies.firsts[shuffle], members, counts, targets


def _centres(targets: np.ndarray, rates: np.ndarray) -> np.ndarray | None:
    """If the rows are too many, sample inducing points, favouring rare classes."""
    if len(targets) <= MAX_CENTRES:
        return None
    odds = (1 + targets @ (1 / rates) + (1 - targets) @ (1 / (1 - rates))) ** 0.5
    rng = np.random.default_rng(0)
    return rng.choice(len(odds), MAX_CENTRES, replace=False, p=odds / odds.sum())


def _singleton_weights(
    targets: np.ndarray,
    left_out: np.ndarray,
    totals: np.ndarray,
    n_rows: float,
    tags: bool,
) -> np.ndarray:
    """Return `downweight_singletons` for merged rows."""
    if tags:
        return np.ones(len(targets))
    if len(totals) == 1:
        targets = np.hstack([1 - targets, targets])
        totals = np.append(n_rows - totals, totals)
    alone = (targets @ totals) <= left_out * (1 + 1e-9)
    return downweight_singletons(alone, totals)
