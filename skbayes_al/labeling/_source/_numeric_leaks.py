"""Telling a leaked copy of a numeric target from a feature that predicts it well.

Both rise or fall with the target, but a copy differs from a formula of it only by
rounding.
"""

from collections.abc import Iterator

import numpy as np

_SHARE = 0.9  # of the rows must fit, as labels may have been corrected since
_SLACK = 1.1  # for the error of the fitted line
# With fewer rounding steps and fewer labels than these, a real feature can look like a
# copy by chance.
_FINE_STEPS, _MANY_LABELS = 20, 50
_COARSE_MISFITS = 0.03  # such a rounding is weak evidence, so more rows must fit it
_MAX_DIGITS = 7  # what single precision keeps
_MAX_GAP = 10  # between two bins, in usual gaps between the labels there


def is_converted(x: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether x is y in any units, or one is the other's log, up to rounding."""
    return any(
        _is_linear(*column, labels, rounding)
        for i, column in enumerate(_scales(x))
        for j, (labels, steps) in enumerate(_scales(y))
        if not (i and j)  # a power law suggests a real feature
        for rounding in (0 * steps, steps)  # a copy is made before or after it
    )


def is_binned(codes: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether categories that order y cut it with no gaps, as bins do.

    A real feature's categories overlap, or else lie far apart.
    """
    if len(y) < _MANY_LABELS:
        return False
    values, first = np.unique(y, return_index=True)
    gaps = np.diff(values)
    cuts = np.flatnonzero(np.diff(codes[first]))
    usual = [np.median(gaps[max(cut - 5, 0) : cut + 6]) for cut in cuts]
    return bool(len(cuts) and np.mean(gaps[cuts] <= _MAX_GAP * np.array(usual)) > 0.6)


def _scales(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give the values, then their logarithms, each with its steps of rounding."""
    steps = _steps(values)
    yield values, steps
    for shifted in (values, values + 1):
        if shifted.min() > 0:
            yield np.log(shifted), steps / shifted


def _steps(values: np.ndarray) -> np.ndarray:
    """Say to what each value may have been rounded: a grid, or significant digits."""
    sizes = np.abs(values)
    sizes = np.where(sizes > 0, sizes, sizes[sizes > 0].min())
    for n_digits in range(1, _MAX_DIGITS + 1):
        steps = 10 ** (np.floor(np.log10(sizes)) + 1 - n_digits)
        if _are_whole(values / steps):
            break
    if _are_whole(units := values / steps.max()):
        return np.full(
            len(values), steps.max() * np.gcd.reduce(units.round().astype(int))
        )
    return np.asarray(steps)


def _are_whole(values: np.ndarray) -> bool:
    return np.allclose(values, values.round(), 0, 1e-6)


def _is_linear(
    x: np.ndarray, x_steps: np.ndarray, y: np.ndarray, y_steps: np.ndarray
) -> bool:
    # Start from medians, which corrected labels do not move.
    order, half = np.argsort(y, kind="stable"), len(y) // 2
    dx, dy = (v[order[-half:]] - v[order[:half]] for v in (x, y))
    if not dy.any():
        return False
    slope = np.median(dx[dy > 0] / dy[dy > 0])
    errors = x - slope * y - np.median(x - slope * y)
    for _ in range(3):
        steps = x_steps + abs(slope) * y_steps
        misfit = np.abs(errors) / steps
        fits = misfit <= max(np.quantile(misfit, _SHARE, method="lower"), 0.6)
        if not (np.ptp(x[fits]) and np.ptp(y[fits])):
            return False
        u, v = (w - np.average(w[fits], weights=steps[fits] ** -2) for w in (x, y))
        weights = fits * v / steps**2
        slope = (weights @ u) / (weights @ v)
        errors = u - slope * v
    steps = x_steps + abs(slope) * y_steps
    misfit = np.quantile(np.abs(errors) / steps, _SHARE, method="lower")
    if misfit < 1e-3:
        return True
    if misfit > _SLACK / 2:
        return False
    # Rounding errors spread over the whole step, whereas the labels for each value of a
    # grid of settings cluster.
    if misfit < 0.25 and np.mean(np.abs(errors) <= abs(slope) * y_steps) < _SHARE:
        return False
    if np.ptp(x[fits]) >= _FINE_STEPS * np.median(steps):
        return True
    n_misfits = np.count_nonzero(np.abs(errors) > _SLACK / 2 * steps)
    if len(y) >= _MANY_LABELS and n_misfits <= _COARSE_MISFITS * len(y):
        return True
    unit = 10 ** np.round(np.log10(abs(slope) or 1))  # the same, or thousands
    return bool(np.mean(np.abs(x - unit * y) < steps) >= _SHARE)
