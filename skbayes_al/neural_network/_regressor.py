"""The Bayesian neural network regressor."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.special import logsumexp
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from skorch.callbacks import BatchScoring
from torch import Tensor, nn

from .._base import check_targets
from .._utils import (
    RandomStateLike,
    check_choice,
    check_number,
    check_share,
    child_seed,
)
from ..nn import Survey
from ..posteriors import HMC, SGMCMC
from ._base import can_continue
from ._clones import silent_clone
from ._diagnostics import adopt_regressor, check_output_range, watching_squared_error
from ._gaussian import Gaussian
from ._intervals import interval, symmetric_interval
from ._prediction import PredictingNet
from ._reading import some_rows
from ._replicates import replicate_groups
from ._residuals import MAX_ROWS, Residuals, collect_residuals
from ._training import NetTraining

_PILOT_SEED = 3  # its `child_seed` key, after the three in _base.py


class BNNRegressor(RegressorMixin, PredictingNet):
    """A Bayesian neural network regressor, with epistemic and aleatoric uncertainty.

    Targets are standardised inside, and all results are in their own units. With
    several targets a row, each has its own noise, and results gain a last axis.

    Parameters
    ----------
    module : torch module, its class, or None, default=None
        Maps a batch to one output a target, followed by as many log variances if
        ``noise`` asks for them. None builds a net from the data, as in `BNNClassifier`.
    posterior : str or posterior object, default="dropout"
        The approximation, as in `BNNClassifier`.
    noise : str, float or array, default="homoscedastic"
        "homoscedastic" learns one variance for all rows. With "heteroscedastic" the
        module gives a mean and a log variance. A number is the noise's known
        standard deviation, in the targets' units; an array gives one a target.
    n_samples : int, default=100
        Number of draws behind each prediction.
    input_format : {"auto", "image", "raw"}, default="auto"
    augment : {"affine", "flip_crop"}, callable or None, default=None
    random_state : int, numpy generator or None, default=None
    device : str or torch.device, default="auto"
    precision : {"float32", "bfloat16", "auto"}, default="float32"
    criterion : torch loss, its class, a function or None, default=None
        A training loss to use instead of the Gaussian likelihood, such as
        ``torch.nn.HuberLoss``. It gets the predicted means and the standardised
        targets. Heteroscedastic noise, "laplace", "sgmcmc" and "hmc" refuse it.
    optimizer : torch optimiser class, default=torch.optim.Adam
    lr : float or "auto", default="auto"
    max_epochs : int or "auto", default="auto"
        0 adopts a trained module, whose outputs must be in the targets' own units.
    batch_size : int, default=64
    train_split : callable or None, default=None
    callbacks : list or None, default=None
    warm_start : bool, default=False
    verbose : int, default=0
    **kwargs
        These, and the parameters above that have no text, are `BNNClassifier`'s.

    Attributes
    ----------
    y_mean_, y_scale_ : float, or ndarray of shape (n_outputs,)
        What targets are shifted and divided by, set at the first fit.
    module_, posterior_, history, device_, precision_, pixel_scale_
        As in `BNNClassifier`.
    n_samples_fit_, n_features_in_, feature_names_in_
        As in `BNNClassifier`.

    Notes
    -----
    Training errors understate the noise, so it is estimated on held-out rows. A pilot
    net first trains without a fifth of the rows, which doubles the time of a fit. An
    ensemble's members each hold out a share instead, and MCMC samples the noise.
    ``partial_fit`` and ``warm_start`` test the net on new rows before it trains on
    them. Rows with equal inputs are held out together, unless they are a frequent
    category.

    The module must be able to reach standardised targets, so it should not end in an
    activation. ``load_params`` is refused after ``fit``: pickle the whole model.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skbayes_al import BNNRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BNNRegressor(random_state=0).fit(X, y)
    >>> mean, std = model.predict(X[:5], return_std=True)
    >>> low, high = model.predict_interval(X[:5]).T
    >>> epistemic, aleatoric = model.predict_variance(X[:5])
    """

    criterion_: Gaussian
    _module_defaults: ClassVar = {"dropout": 0.1}
    _fills_tiles = True
    #: One for each target. Pickles from 0.1.0 have none.
    _residuals: tuple[Residuals, ...] = ()
    _is_pilot = False

    def __init__(
        self,
        module: Any = None,
        *,
        posterior: Any = "dropout",
        noise: Any = "homoscedastic",
        n_samples: int = 100,
        input_format: str = "auto",
        augment: str | Callable[[Tensor], Tensor] | None = None,
        random_state: RandomStateLike = None,
        device: str | torch.device = "auto",
        precision: str = "float32",
        criterion: Any = None,
        optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam,
        lr: float | str = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = 64,
        train_split: Callable | None = None,
        callbacks: list | str | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        **kwargs: Any,
    ) -> None:
        self.module = module
        self.posterior = posterior
        self.noise = noise
        self.n_samples = n_samples
        self.input_format = input_format
        self.augment = augment
        self.random_state = random_state
        self.device = device
        self.precision = precision
        self.criterion = criterion
        self.optimizer = optimizer
        self.lr = lr
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.train_split = train_split
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.verbose = verbose
        self.__dict__.update(kwargs)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train from scratch, or from the last fit's weights if ``warm_start`` is set.

        If it fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), default=None
            None takes the targets that a Dataset or a dict carries.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            A weight of 2 counts as two rows.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, partial=False)

    @available_if(can_continue)
    def partial_fit(
        self, X: Any, y: Any = None, *, classes: None = None, sample_weight: Any = None
    ) -> Self:
        """Train on further rows for ``max_epochs``, and add them to N.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), default=None
        classes : None
            Only for skorch's metadata routing, which fails without this argument.
        sample_weight : array-like of shape (n_rows,) or None, default=None

        Returns
        -------
        self
        """
        if classes is not None:
            raise ValueError("A regressor has no classes. Use BNNClassifier.")
        return self._fit(X, y, sample_weight, partial=True)

    def predict_samples(
        self, X: Any, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return the mean under each draw from the posterior, without the noise.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        n_samples : int or None, default=None
            Number of draws, by default the estimator's. The first k do not depend
            on it.
        random_state : int, numpy generator or None, default=None
            By default every call gives the same draws. A seed selects different ones.

        Returns
        -------
        ndarray of shape (n_samples, n_rows) or (n_samples, n_rows, n_outputs)
        """
        means = self._draws(
            X, lambda output: self._moments(output)[..., 0], n_samples, random_state
        )
        return self.y_mean_ + self.y_scale_ * means.astype(np.float64)

    def predict(
        self, X: Any, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return the mean of `predict_samples`.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        return_std : bool, default=False
            Whether to add the standard deviation of a new target: the root of the
            sum of `predict_variance`.

        Returns
        -------
        mean : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        std : ndarray of the same shape
            Only with ``return_std``.
        """
        mean, epistemic, aleatoric = self._summarize(X)
        return (mean, np.sqrt(epistemic + aleatoric)) if return_std else mean

    def predict_variance(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Split the predictive variance into its epistemic and aleatoric parts.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows

        Returns
        -------
        epistemic : ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The variance of the draws' means, which more labels would reduce.
        aleatoric : ndarray of the same shape
            The mean of the draws' noise variances.
        """
        return self._summarize(X)[1:]

    def predict_interval(self, X: Any, confidence_level: float = 0.95) -> np.ndarray:
        """Return a prediction interval for a new observation of each row's target.

        It is calibrated on held-out errors, on a Box-Cox scale, so it need not be
        symmetric. Its tails are Student's t while those errors are few. With a known
        ``noise`` it also allows for errors that the noise and the draws do not explain.
        If the labels approach zero and never cross it, the bounds keep their sign too.
        No other limit is known, so clip the bounds of ratings yourself.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        confidence_level : float, default=0.95
            The share of new observations that should fall within their bounds.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, 2, n_outputs)
            The lower and the upper bound.
        """
        level = check_share(confidence_level, "confidence_level")
        mean, epistemic, noise = self._summarize(X)
        if not self._residuals:
            std = np.sqrt(epistemic + noise)
            return symmetric_interval(mean, std, level, self.n_samples_fit_)
        variance = self._noise_variance()
        known = variance * (not self.criterion_.fits_noise)
        moments = np.stack([mean, epistemic, noise / variance]).reshape(
            3, len(mean), -1
        )
        bounds = [
            interval(residuals, moments[..., i], level, known[i])
            for i, residuals in enumerate(self._residuals)
        ]
        return np.stack(bounds, axis=-1) if mean.ndim > 1 else bounds[0]

    def predict_log_density(self, X: Any, y: Any) -> np.ndarray:
        """Return the log density of each target under the mixture of the draws.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)

        Returns
        -------
        ndarray of shape (n_rows,)
            For several targets, their joint log density.
        """
        n_rows, blocks = self._weighted_blocks(X, self._moments)
        z = (self._check_y(y, n_rows) - self.y_mean_) / self.y_scale_
        total = np.full(n_rows, -np.inf)
        for shares, rows, values in blocks:
            means, variances = np.moveaxis(values.astype(np.float64), -1, 0)
            logs = (z[rows] - means) ** 2 / variances + np.log(2 * np.pi * variances)
            logs = logs.reshape(*logs.shape[:2], -1).sum(-1)
            logs = np.log(shares)[:, None] - logs / 2
            total[rows] = np.logaddexp(total[rows], logsumexp(logs, axis=0))
        return total - np.log(self.y_scale_).sum()

    @available_if(lambda self: False)
    def predict_proba(self, X: Any) -> None:
        """Hide skorch's method, by which this would pass for a classifier."""

    def _summarize(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean and both variances, without holding all the draws."""
        n_rows, blocks = self._weighted_blocks(X, self._moments)
        # Subtracting the first draw makes the variance of equal draws exactly 0.
        first = np.full((n_rows, *np.shape(self.y_mean_)), np.nan)
        shift, square, noise = np.zeros((3, *first.shape))
        for shares, rows, values in blocks:
            means, variances = np.moveaxis(values.astype(np.float64), -1, 0)
            first[rows] = np.where(np.isnan(first[rows]), means[0], first[rows])
            means = means - first[rows]
            for total, terms in (shift, means), (square, means**2), (noise, variances):
                mean = shares @ terms.reshape(len(shares), -1)
                total[rows] += mean.reshape(terms.shape[1:])
        scale = self.y_scale_
        epistemic = np.maximum(square - shift**2, 0) * scale**2
        return self.y_mean_ + scale * (first + shift), epistemic, noise * scale**2

    def _moments(self, output: Tensor) -> Tensor:
        return self.criterion_.moments(output)

    def _check_y(self, y: Any, n_rows: int) -> np.ndarray:
        y = check_targets(y, n_rows, allow_several=True)
        if self.initialized_ and y.shape[1:] != np.shape(self.y_mean_):
            raise ValueError(
                f"y has shape {y.shape}, but the model was fitted on "
                f"{np.size(self.y_mean_)} target(s) a row."
            )
        return y

    def _fit_targets(
        self, y: np.ndarray, weight: np.ndarray | None, classes: Any
    ) -> int:
        if y.ndim > 1:
            self._check_posterior_takes("several targets", "fit a model for each")
        if isinstance(self.noise, str):
            names = ("homoscedastic", "heteroscedastic")
            check_choice(self.noise, "noise, if not a number,", names)
        elif y.ndim > 1 and np.shape(self.noise) == y.shape[1:]:
            for deviation in self.noise:
                check_number(deviation, "Each target's noise")
        else:
            check_number(self.noise, "noise, if not a name or one number a target,")
        self._residuals = ()
        if weight is not None:
            y, weight = y[weight > 0], weight[weight > 0]
        mean = np.average(y, axis=0, weights=weight)
        scale = np.sqrt(np.average((y - mean) ** 2, axis=0, weights=weight))
        scale = np.where(y.min(axis=0) < y.max(axis=0), scale, 1.0)
        self.y_mean_: Any = mean if y.ndim > 1 else float(mean)
        self.y_scale_: Any = scale if y.ndim > 1 else float(scale)
        varies = isinstance(self.noise, str) and self.noise == "heteroscedastic"
        return np.size(mean) * (2 if varies else 1)

    def _make_likelihood(
        self, module: nn.Module, survey: Survey, y: np.ndarray
    ) -> Gaussian:
        noise = self.noise
        noise = noise if isinstance(noise, str) else np.float64(noise) / self.y_scale_
        adopted = self.max_epochs == 0
        units = (self.y_mean_, self.y_scale_)
        units = units if adopted else (np.zeros_like(units[0]), np.ones_like(units[1]))
        likelihood = Gaussian(survey, noise, units)
        if self.module is not None and not adopted and not self._training:
            z = (y - self.y_mean_) / self.y_scale_
            check_output_range(module, survey.input, z.reshape(len(y), -1))
        return likelihood

    def _train_calibrated(
        self, training: NetTraining, X: Any, y: np.ndarray, weight: Any, partial: bool
    ) -> None:
        def keep() -> None:
            self._residuals = self._new_residuals(training, y, weight, partial)

        self._train_posterior(training, then=keep)
        # A learnt noise has had its pilot, and MCMC's draws cover the model's error.
        chain = isinstance(self.posterior_, HMC | SGMCMC)
        needless = self.criterion_.fits_noise or chain or self._is_pilot
        if not (needless or training._continues) and training.n_epochs and len(y) > 2:
            weight = np.ones(len(y)) if weight is None else weight
            self._test_pilot(training.n_epochs, X, y, weight)

    def _new_residuals(
        self, training: NetTraining, y: np.ndarray, weight: Any, partial: bool
    ) -> tuple[Residuals, ...]:
        units, noise = (self.y_mean_, self.y_scale_), self._noise_variance()
        found = collect_residuals(training, self.posterior_, y, weight, units, noise)
        if not self._residuals:  # a pickle from 0.1.0 lacks its earlier labels
            return () if training._n_earlier else found
        pools = not self.criterion_.fits_noise
        pairs = zip(found, self._residuals, strict=True)
        return tuple(new.after(earlier, partial, pools) for new, earlier in pairs)

    def _test_pilot(
        self, n_epochs: int, X: Any, y: np.ndarray, weight: np.ndarray
    ) -> None:
        """Measure how far errors exceed a known noise, on a held-out fifth of rows."""
        seed = child_seed(self._seed, _PILOT_SEED)
        groups = replicate_groups(X, self._inputs, weight)
        order = np.random.default_rng(seed).permutation(groups.max() + 1)
        order = order[: -(-len(order) // 5)]
        n_fitting = np.sum(np.bincount(groups)[order].cumsum() <= MAX_ROWS)
        is_held = np.isin(groups, order[: max(n_fitting, 1)])
        held, rest = np.flatnonzero(is_held)[:MAX_ROWS], np.flatnonzero(~is_held)
        pilot = silent_clone(self, n_epochs, seed)
        # In its own units, no target of a subset is taken for a missing-value code.
        shift, scale = self.y_mean_, self.y_scale_
        pilot._is_pilot, pilot.noise = True, np.float64(self.noise) / scale
        if self._fine_tunes and self.max_epochs == "auto":
            pilot.max_epochs = "auto"  # for the same batches, and the same rule to stop
        with warnings.catch_warnings(action="ignore"):  # this fit has given them
            z = (y[rest] - shift) / scale
            BNNRegressor.fit(pilot, some_rows(X, rest), z, weight[rest])
            mean, epistemic, _ = pilot._summarize(some_rows(X, held))
        found = y[held], shift + scale * mean, epistemic * scale**2
        columns = (values.reshape(len(held), -1).T for values in found)
        self._residuals = tuple(
            residuals.tested_on(*parts, weight[held])
            for residuals, *parts in zip(self._residuals, *columns, strict=True)
        )

    def _noise_variance(self) -> np.ndarray:
        """Return the likelihood's ``noise_variance`` in each target's units, (K,)."""
        variance = self.criterion_.noise_variance.cpu().double().numpy()
        return np.ravel(variance * self.y_scale_**2)

    @contextmanager
    def _diagnose(self, training: NetTraining) -> Iterator[None]:
        chain = isinstance(self.posterior_, HMC | SGMCMC)
        is_last = self.max_epochs == "auto" and not (chain or training._continues)
        with watching_squared_error(training, self.module is not None, is_last):
            yield
            if not training.n_epochs:
                adopt_regressor(training, self.criterion_)

    def _unsaved_state(self) -> str:
        return "the noise and units"

    def _targets(
        self, y: np.ndarray, weight: np.ndarray | None, training: bool
    ) -> Tensor:
        if any(isinstance(callback, BatchScoring) for _, callback in self.callbacks_):
            raise ValueError(
                "BatchScoring would see standardised targets. Use EpochScoring."
            )
        precise = self._inputs.dtype == torch.float64
        z = torch.from_numpy((y - self.y_mean_) / self.y_scale_)
        return z if precise else z.float()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
