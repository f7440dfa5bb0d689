"""What a regressor's fit keeps of its labels and errors, to give intervals later."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ..nn import frozen
from ..posteriors import Posterior, predictions
from ._training import NetTraining

MAX_ROWS = 1000  # of each kind
_MAX_DRAWS = 10  # of a posterior's stored functions, to predict its training rows
_MIN_RECENT = 50  # rows that describe a net whose fits continue


def effective_count(weight: np.ndarray) -> float:
    """Return Kish's effective number of rows."""
    share = weight / (weight.sum() or 1)
    return float(share.sum() / (share @ share or 1))


class Predictions(NamedTuple):
    """Some rows' targets and predicted means, in the target's units; newest last."""

    y: np.ndarray
    mean: np.ndarray
    #: The variance of each row's noise, over the likelihood's ``noise_variance``.
    noise: np.ndarray
    weight: np.ndarray

    @property
    def size(self) -> float:
        return effective_count(self.weight)

    @property
    def noise_varies(self) -> bool:
        return bool(np.ptp(self.noise))

    @property
    def squared_error(self) -> float:
        """The ``noise_variance`` that would explain these errors."""
        return self.average((self.y - self.mean) ** 2 / self.noise)

    def average(self, values: np.ndarray) -> float:
        return float(self.weight @ values / (self.weight.sum() or 1))

    def after(self, earlier: "Predictions") -> "Predictions":
        """Return these rows, and the newest earlier ones if they are few."""
        n_kept = max(len(self.y), _MIN_RECENT)
        return Predictions(*np.hstack([earlier, self])[:, -n_kept:])


@dataclass(frozen=True)
class Residuals:
    """One target's labels, and predictions of rows that a net has and has not seen."""

    #: Sorted values and their weights, (2, N).
    labels: np.ndarray
    fitted: Predictions
    held_out: Predictions
    #: The variance of a new row's error beyond the draws', as a ``noise_variance``.
    noise: float
    #: The mean size of a group of replicates, whose errors are correlated.
    copies: float = 1.0

    def tested_on(
        self, y: np.ndarray, mean: np.ndarray, epistemic: np.ndarray, weight: np.ndarray
    ) -> "Residuals":
        """Raise a known noise to a pilot's errors, less its epistemic variances."""
        rows = Predictions(y, mean, np.ones(len(y)), weight)
        noise = max(self.noise, rows.squared_error - rows.average(epistemic))
        return replace(self, held_out=rows, noise=noise)

    def after(self, earlier: "Residuals", adds_rows: bool, pools: bool) -> "Residuals":
        """Join these to the residuals of the fit that they continue.

        ``pools`` moves the earlier noise by the new errors, if the fit has not.
        """
        new = self.held_out
        joined = replace(self, held_out=new.after(earlier.held_out))
        if pools:
            memory = min(earlier.held_out.size + 1, _MIN_RECENT)
            total = memory * earlier.noise + new.size * new.squared_error
            joined = replace(joined, noise=max(self.noise, total / (memory + new.size)))
        if not adds_rows:
            return joined
        totals = earlier.labels[1].sum(), self.labels[1].sum()
        return replace(
            joined,
            copies=float(np.average([earlier.copies, self.copies], weights=totals)),
            labels=_thinned(*np.hstack([earlier.labels, self.labels])),
            fitted=self.fitted.after(earlier.fitted),
        )


def collect_residuals(
    training: NetTraining,
    posterior: Posterior,
    y: np.ndarray,
    weight: np.ndarray | None,
    units: tuple[Any, Any],
    noise: np.ndarray,
) -> tuple[Residuals, ...]:
    """Return each target's residuals, given its mean and scale, and the fit's noise."""
    sampler, n_draws = None, min(posterior.n_functions or 1, _MAX_DRAWS)
    if n_draws > 1:  # the module is then only a member, or a chain's start
        with frozen(training.module):
            sampler = posterior.draw(training.module, 0, range(n_draws))
    fitted = predictions(training, training.shuffled_rows()[:MAX_ROWS], sampler)
    # An adopted module is given rows that it was not trained on.
    adopted = not (training.n_epochs or training._continues)
    held_out = fitted if adopted else torch.cat([fitted[:0], *training._held_out])
    weight = np.ones(len(y)) if weight is None else weight
    found, copies = [], _copies(training)
    for i, (seen, unseen) in enumerate(
        zip(_by_target(fitted, *units), _by_target(held_out, *units), strict=True)
    ):
        variance = float(noise[i])
        if adopted and training.likelihood.predicts_noise:  # no factor was set
            variance = seen.squared_error or variance
        labels = _thinned(y.reshape(len(y), -1)[:, i], weight)
        found.append(Residuals(labels, seen, unseen, variance, copies))
    return tuple(found)


def _copies(training: NetTraining) -> float:
    groups = training._groups.numpy()
    given = training._weights_of(torch.arange(len(groups)))
    weight = np.ones(len(groups)) if given is None else given.cpu().double().numpy()
    return effective_count(weight) / effective_count(np.bincount(groups, weight))


def _by_target(table: torch.Tensor, mean: Any, scale: Any) -> list[Predictions]:
    """Split standardised `predictions`, and give them their targets' units."""
    found = np.array(table[-MAX_ROWS:].double().numpy())  # (N, K, 4)
    found[..., :2] = found[..., :2] * np.c_[scale] + np.c_[mean]
    return [Predictions(*columns) for columns in found.transpose(1, 2, 0).copy()]


def _thinned(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Sort labels, and merge neighbours down to `MAX_ROWS`, except two at each end."""
    order = np.argsort(y, kind="stable")
    y, weight = y[order], weight[order]
    if len(y) <= MAX_ROWS:
        return np.stack([y, weight])
    inner = np.linspace(2, len(y) - 2, MAX_ROWS - 3).astype(int)
    starts = np.r_[0, 1, inner, len(y) - 1]
    totals = np.add.reduceat(weight, starts)
    means = np.add.reduceat(weight * y, starts) / totals
    return np.stack([means.clip(y[0], y[-1]), totals])
