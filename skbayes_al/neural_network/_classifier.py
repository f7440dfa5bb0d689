"""The Bayesian neural network classifier."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from skorch.callbacks import BatchScoring, EpochScoring
from torch import Tensor, nn

from .._labels import check_labels, class_weights, encode_labels, find_classes
from .._random import RandomStateLike
from ..nn._survey import Survey
from ._base import can_continue
from ._categorical import Categorical
from ._drawing import DrawingNet
from ._training import Training

_MAX_JUDGED_ROWS = 512


class BNNClassifier(ClassifierMixin, DrawingNet):
    """A skorch classifier that draws whole functions from its posterior.

    Draw s is the same network for every row, batch and call.

    Parameters
    ----------
    module : torch module, its class, or None, default=None
        Maps a batch to logits. An instance is copied and never changed. None builds
        a CNN for images and an MLP for other rows; both take ``module__dropout`` and
        ``module__hidden_sizes``.
    posterior : str or posterior object, default="dropout"
        The approximation: "map", "dropout", "concrete", "mean_field", "mnf",
        "laplace", "sgmcmc", "hmc", "ensemble", or an object from
        `skbayes_al.posteriors`. ``posterior__x`` sets its setting ``x``, such as
        ``posterior__length_scale`` for the weight decay.
    n_samples : int, default=100
        Number of draws behind each prediction.
    classes : array-like or None, default=None
        All class labels. Give them when the first labels may miss a class. The
        module's outputs follow their sorted order, not the order given.
    class_weight : dict, "balanced" or None, default=None
        Weight of each class in the loss, rescaled to a mean of 1 over the rows.
    input_format : {"auto", "image", "raw"}, default="auto"
        "image" takes (n, H, W), (n, H, W, C) or (n, C, H, W), and gives the module
        (n, C, H, W), divided by 255 if the pixels at ``fit`` pass 32, or are whole
        numbers that pass 1. "raw" only casts, and leaves integers alone for an
        embedding layer. "auto" is "image" when the first layer is a 2-D convolution
        and the rows are not flat.
    augment : {"affine", "flip_crop"}, callable or None, default=None
        Changes each training batch, after the scaling above. "affine" turns, zooms,
        shears, shifts and warps, which suits handwriting. "flip_crop" mirrors and
        shifts, which suits photos.
    random_state : int, numpy generator or None, default=None
        Seeds the weights, the training and the draws. Global generators are left
        as they were found.
    device : str or torch.device, default="auto"
        "auto" takes CUDA, then MPS, then the CPU.
    optimizer : torch optimiser class, default=torch.optim.Adam
    lr : float, default=0.003
        Learning rate.
    max_epochs : int or "auto", default="auto"
        "auto" takes at least 10 epochs and 300 steps (500 with ``augment``), or more
        where the posterior needs them, and evens out the batches' sizes. For images it
        also warms ``lr`` up and lets it fall to zero, unless an ``LRScheduler`` is
        among the callbacks. 0 adopts a trained module.
    batch_size : int, default=64
        Rows in a training batch; -1 for all.
    train_split : callable or None, default=None
        Holds out validation rows, as ``skorch.dataset.ValidSplit()`` does.
    callbacks : list or None, default=None
        skorch callbacks.
    warm_start : bool, default=False
        Whether ``fit`` goes on from the last fit's weights.
    verbose : int, default=0
        1 prints a line each epoch.
    **kwargs
        ``module__*``, ``posterior__*``, ``optimizer__*`` and ``callbacks__*``;
        ``iterator_train__shuffle`` and ``iterator_train__drop_last``; and
        ``iterator_valid__batch_size``, the rows predicted at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, in the order of the probabilities' columns.
    module_ : torch module
        The trained module.
    posterior_ : posterior object
        The fitted copy of ``posterior``.
    history : skorch.history.History
        Each epoch's losses.
    device_ : str
        The device in use.
    pixel_scale_ : float or None
        What pixels are divided by, 255 or 1; None unless the rows are images.
    n_samples_fit_ : int
        N, the rows trained on. ``partial_fit`` adds to it.
    n_features_in_ : int
        Length of the second axis of ``X`` at ``fit``.
    feature_names_in_ : ndarray of str
        Column names at ``fit``, if ``X`` had them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skbayes_al import BNNClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BNNClassifier(random_state=0).fit(X, y)
    >>> model.predict_proba_samples(X[:5]).shape
    (100, 5, 3)
    """

    criterion_: Categorical

    def __init__(
        self,
        module: Any = None,
        *,
        posterior: Any = "dropout",
        n_samples: int = 100,
        classes: Any = None,
        class_weight: Mapping | str | None = None,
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
        self.n_samples = n_samples
        self.classes = classes
        self.class_weight = class_weight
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
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Train on further rows for ``max_epochs``, and add them to N.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)
        y : array-like of shape (n_rows,)
        classes : array-like or None, default=None
            All class labels, for the first call, if the estimator was not given them.

        Returns
        -------
        self
        """
        known = self.classes_ if self.initialized_ else self.classes
        if classes is not None and known is not None:
            classes, known = (find_classes(y, c).tolist() for c in (classes, known))
            if classes != known:
                raise ValueError(
                    f"classes={classes} differs from the model's, {known}."
                )
        return self._fit(X, y, partial=True, classes=classes)

    def predict_proba_samples(
        self, X: Any, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return the class probabilities under each draw from the posterior.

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
        float32 ndarray of shape (n_samples, n_rows, n_classes)
        """
        return self._draws(X, self._probabilities, n_samples, random_state)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean of `predict_proba_samples`.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)

        Returns
        -------
        float32 ndarray of shape (n_rows, n_classes)
        """
        return self._mean_draw(X, self._probabilities)

    def predict_proba_point(self, X: Any) -> np.ndarray:
        """Return the class probabilities from one pass with the noise off.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)

        Returns
        -------
        float32 ndarray of shape (n_rows, n_classes)
        """
        return self._one_pass(
            X, lambda x: self._probabilities(self.posterior_._point(self.module_, x))
        )

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable label under `predict_proba`.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (n_rows, ...)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def get_default_callbacks(self) -> list:
        """Return skorch's callbacks, with ``valid_acc`` if rows are held out."""
        callbacks = super().get_default_callbacks()
        if self.train_split:
            scoring = EpochScoring("accuracy", name="valid_acc", lower_is_better=False)
            callbacks.append(("valid_acc", scoring))
        return callbacks

    def _probabilities(self, output: Tensor) -> Tensor:
        return self.criterion_.probabilities(output)

    def _check_y(self, y: Any, n_rows: int) -> np.ndarray:
        return check_labels(y, n_rows)

    def _settle_targets(self, y: np.ndarray, classes: Any = None, **kwargs: Any) -> int:
        self.classes_ = find_classes(y, self.classes if classes is None else classes)
        return len(self.classes_)

    def _make_likelihood(self, module: nn.Module, survey: Survey) -> Categorical:
        return Categorical(survey, self.classes_, adopted=self.max_epochs == 0)

    def _adopt(self, training: Training) -> None:
        if self.module is None or isinstance(self.module, type):
            return  # a new net, which may be waiting for load_params
        # At random, as a stride could meet one class alone where labels alternate.
        rows = np.random.default_rng(0).permutation(training.n_new_rows)
        totals, counts = np.zeros((2, len(self.classes_)))
        for x, y in training.batches_of(torch.from_numpy(rows[:_MAX_JUDGED_ROWS])):
            proba = self._probabilities(self.posterior_._point(self.module_, x))
            codes, own = y.cpu().numpy(), proba.gather(1, y[:, None])[:, 0]
            np.add.at(totals, codes, own.cpu().numpy())
            np.add.at(counts, codes, 1)
        # Each class counts alike, so that a rare one cannot pass for a fault.
        share = np.mean(totals[counts > 0] / counts[counts > 0])
        chance = 1 / len(self.classes_)
        if share < min(2 * chance, chance + 0.05):
            advice = "Its outputs must be in the sorted order of the labels, classes_."
            if self.pixel_scale_ == 255:
                advice += (
                    " Its pixels are divided by 255: to keep them as they are, pass "
                    "(n, C, H, W) with input_format='raw'."
                )
            warnings.warn(
                "The adopted module's probabilities for y are hardly better than "
                f"chance. {advice}",
                stacklevel=2,
            )

    def _targets(self, y: np.ndarray, training: bool) -> Tensor:
        codes = encode_labels(y, self.classes_)
        recoded = self.classes_.tolist() != list(range(len(self.classes_)))
        if recoded and any(isinstance(c, BatchScoring) for _, c in self.callbacks_):
            raise ValueError(
                "BatchScoring needs the labels 0, 1, 2 and so on. Use EpochScoring."
            )
        if training:
            weights = class_weights(self.class_weight, self.classes_, codes)
            self.criterion_.class_weight.copy_(
                torch.tensor(weights, dtype=torch.float32)
            )
        return torch.from_numpy(codes).long()
