"""The Bayesian neural network regressor."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from scipy.special import logsumexp
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if
from skorch.callbacks import BatchScoring
from torch import Tensor, nn

from .._random import RandomStateLike
from .._targets import check_targets
from .._validation import check_choice, check_number
from ..nn._survey import Survey
from ._base import can_continue
from ._drawing import DrawingNet
from ._gaussian import Gaussian
from ._reach import warn_if_confined
from ._squared_error import watch_squared_error
from ._training import Training


class BNNRegressor(RegressorMixin, DrawingNet):
    """A skorch regressor that tells noise in the data from doubt about the model.

    Targets are standardised inside, and all results are in their own units.

    Parameters
    ----------
    module : torch module, its class, or None, default=None
        Maps a batch to one output a row, or to the two columns that ``noise`` asks
        for. None builds a net from the data, as in `BNNClassifier`.
    posterior : str or posterior object, default="dropout"
        The approximation, as in `BNNClassifier`.
    noise : {"homoscedastic", "heteroscedastic"} or float, default="homoscedastic"
        "homoscedastic" learns one variance for all rows. With "heteroscedastic" the
        module gives a mean and a log variance. A number is the noise's known
        standard deviation, in the targets' units.
    n_samples : int, default=100
        Number of draws behind each prediction.
    input_format : {"auto", "image", "raw"}, default="auto"
    augment : {"affine", "flip_crop"}, callable or None, default=None
    random_state : int, numpy generator or None, default=None
    device : str or torch.device, default="auto"
    optimizer : torch optimiser class, default=torch.optim.Adam
    lr : float, default=0.003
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
    y_mean_, y_scale_ : float
        What targets are shifted and divided by, settled at the first fit.
    module_, posterior_, history, device_, pixel_scale_
        As in `BNNClassifier`.
    n_samples_fit_, n_features_in_, feature_names_in_
        As in `BNNClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skbayes_al import BNNRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BNNRegressor(random_state=0).fit(X, y)
    >>> mean, std = model.predict(X[:5], return_std=True)
    >>> epistemic, aleatoric = model.predict_variance(X[:5])
    """

    criterion_: Gaussian
    _is_regression = True

    def __init__(
        self,
        module: Any = None,
        *,
        posterior: Any = "dropout",
        noise: str | float = "homoscedastic",
        n_samples: int = 100,
        input_format: str = "auto",
        augment: str | Callable[[Tensor], Tensor] | None = None,
        random_state: RandomStateLike = None,
        device: str | torch.device = "auto",
        optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam,
        lr: float = 0.003,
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
        self.optimizer = optimizer
        self.lr = lr
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.train_split = train_split
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.verbose = verbose
        self.__dict__.update(kwargs)

    def fit(self, X: Any, y: Any) -> Self:
        """Train afresh, or from the last fit's weights if ``warm_start`` is set.

        If it fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        return self._fit(X, y, partial=False)

    @available_if(can_continue)
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Train on further rows for ``max_epochs``, and add them to N.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        return self._fit(X, y, partial=True)

    def predict_samples(
        self, X: Any, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return the mean under each draw from the posterior, without the noise.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)
        n_samples : int or None, default=None
            Number of draws, by default the estimator's. The first k do not depend
            on it.
        random_state : int, numpy generator or None, default=None
            Picks other draws than those that ``fit`` fixed.

        Returns
        -------
        ndarray of shape (n_samples, n_rows)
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
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)
        return_std : bool, default=False
            Whether to add the standard deviation of a new target: the root of the
            sum of `predict_variance`.

        Returns
        -------
        mean : ndarray of shape (n_rows,)
        std : ndarray of shape (n_rows,)
            Only with ``return_std``.
        """
        mean, epistemic, aleatoric = self._summarize(X)
        return (mean, np.sqrt(epistemic + aleatoric)) if return_std else mean

    def predict_variance(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Split the variance of a new target by whether more labels would remove it.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)

        Returns
        -------
        epistemic : ndarray of shape (n_rows,)
            The variance of the draws' means.
        aleatoric : ndarray of shape (n_rows,)
            The mean of the draws' noise variances.
        """
        return self._summarize(X)[1:]

    def predict_log_density(self, X: Any, y: Any) -> np.ndarray:
        """Return the log density of each target under the mixture of the draws.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)
        y : array-like of shape (n_rows,)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        n_rows, blocks = self._weighted_blocks(X, self._moments)
        z = (check_targets(y, n_rows) - self.y_mean_) / self.y_scale_
        total = np.full(n_rows, -np.inf)
        for shares, rows, values in blocks:
            means, variances = np.moveaxis(values.astype(np.float64), -1, 0)
            logs = (z[rows] - means) ** 2 / variances + np.log(2 * np.pi * variances)
            logs = np.log(shares)[:, None] - logs / 2
            total[rows] = np.logaddexp(total[rows], logsumexp(logs, axis=0))
        return total - np.log(self.y_scale_)

    @available_if(lambda self: False)
    def predict_proba(self, X: Any) -> None:
        """Hide skorch's method, by which this would pass for a classifier."""

    def _summarize(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean and both variances, without holding all the draws."""
        n_rows, blocks = self._weighted_blocks(X, self._moments)
        # Measured from the first draw, equal draws have no variance at all.
        first = np.full(n_rows, np.nan)
        shift, square, noise = np.zeros((3, n_rows))
        for shares, rows, values in blocks:
            means, variances = np.moveaxis(values.astype(np.float64), -1, 0)
            first[rows] = np.where(np.isnan(first[rows]), means[0], first[rows])
            means = means - first[rows]
            shift[rows] += shares @ means
            square[rows] += shares @ means**2
            noise[rows] += shares @ variances
        scale = self.y_scale_
        epistemic = np.maximum(square - shift**2, 0) * scale**2
        return self.y_mean_ + scale * (first + shift), epistemic, noise * scale**2

    def _moments(self, output: Tensor) -> Tensor:
        return self.criterion_.moments(output)

    def _check_y(self, y: Any, n_rows: int) -> np.ndarray:
        return check_targets(y, n_rows)

    def _settle_targets(self, y: np.ndarray, **kwargs: Any) -> int:
        if isinstance(self.noise, str):
            names = ("homoscedastic", "heteroscedastic")
            check_choice(self.noise, "noise, if not a number,", names)
        else:
            check_number(self.noise, "noise, if not a name,")
        self.y_mean_ = float(y.mean())
        self.y_scale_ = float(y.std()) if y.min() < y.max() else 1.0
        return 2 if self.noise == "heteroscedastic" else 1

    def _make_likelihood(self, module: nn.Module, survey: Survey) -> Gaussian:
        noise = self.noise
        noise = noise if isinstance(noise, str) else float(noise) / self.y_scale_
        adopted = self.max_epochs == 0
        units = (self.y_mean_, self.y_scale_) if adopted else (0.0, 1.0)
        likelihood = Gaussian(survey, noise, units)
        if self.module is not None and not adopted and not self._is_fitting:
            warn_if_confined(module, survey.input)
        return likelihood

    def _watch(self, training: Training) -> Callable[[Tensor], None]:
        return watch_squared_error(training, is_own=self.module is not None)

    def _adopt(self, training: Training) -> None:
        errors, squares = [], []
        for x, y in training.batches(augment=False):
            output = self.posterior_._point(self.module_, x)
            errors.append(self.criterion_.squared_errors(output, y))
            # The second reading is right for another regressor's module_.
            means = self._moments(output)[:, 0], output.reshape(len(y), -1)[:, 0]
            squares.append(torch.stack([(mean - y).square() for mean in means]))
        if self.criterion_.learns_noise:
            self.criterion_.set_noise(torch.cat(errors).mean())
        as_given, as_standardized = torch.cat(squares, 1).mean(1).tolist()
        if not as_given < 1 or as_given > 2 * as_standardized:
            symptom = (
                "seems to predict standardised targets"
                if as_given > 2 * as_standardized
                else "predicts y no better than its mean does"
            )
            warnings.warn(
                f"The adopted module {symptom}. With max_epochs=0 its outputs must be "
                "in y's own units: if it was trained on scaled targets, pass those.",
                stacklevel=2,
            )

    def _targets(self, y: np.ndarray, training: bool) -> Tensor:
        if any(isinstance(callback, BatchScoring) for _, callback in self.callbacks_):
            raise ValueError(
                "BatchScoring would see standardised targets. Use EpochScoring."
            )
        precise = self._inputs.dtype == torch.float64
        z = torch.from_numpy((y - self.y_mean_) / self.y_scale_)
        return z if precise else z.float()
