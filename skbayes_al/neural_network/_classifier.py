"""The Bayesian neural network classifier."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from skorch.callbacks import BatchScoring, EpochScoring
from torch import Tensor, nn

from .._base import (
    check_labels,
    class_weights,
    decode_dense,
    encode_dense,
    encode_labels,
    find_classes,
    find_tags,
    likeliest,
)
from .._utils import RandomStateLike
from ..nn import CNN, Survey, point_pass
from ..posteriors import MCDropout
from ._auto_prior import choose_length_scale
from ._base import can_continue
from ._bernoulli import Bernoulli, are_tags, tag_weights
from ._calibration import (
    CNN_FOLD_STEP_SHARE,
    FEW_CLASSES,
    FOLD,
    FOLD_STEP_SHARE,
    Calibration,
)
from ._categorical import Categorical
from ._class_order import (
    follow_listed_order,
    follow_saved_order,
    mark_tags,
    name_outputs,
    named_outputs,
    saving_order,
)
from ._dense_calibration import DenseCalibration
from ._dense_fitting import DenseNet, class_totals
from ._diagnostics import check_adopted_classifier, check_adopted_tagger
from ._inputs import row_hashes
from ._pool import POOL_FOLD_STEP_SHARE, PoolNet
from ._temperature import HeldOutScores, calibrated, expect_map, get_map, set_map
from ._training import NetTraining

_N_HELD_OUT_DRAWS = 25


class BNNClassifier(ClassifierMixin, PoolNet, DenseNet):
    """A Bayesian neural network classifier, built on skorch.

    Predictions average over draws from an approximate posterior. Each draw is one
    network, the same for every row, batch and call.

    ``y`` holds one class a row, or a 0/1 matrix of tags (multilabel). If the module
    returns (n, C, H, W) or (n, T, C), it holds a label for each pixel or token, with
    -100 for padding and unlabelled positions. See :doc:`/guides/pixels-and-tokens`.

    Parameters
    ----------
    module : torch module, its class, or None, default=None
        Maps a batch to logits or softmax outputs, which may be first in a tuple or
        named ``logits``. Two classes may have one output. A dict's entries are passed
        as keywords. An instance is copied and never changed; TorchScript is refused.
        None builds a CNN for images and an MLP for other rows; both take
        ``module__dropout`` and ``module__hidden_sizes``.
    posterior : str or posterior object, default="dropout"
        The approximation: "map", "dropout", "concrete", "mean_field", "mnf",
        "laplace", "sgmcmc", "hmc", "ensemble", or an object from
        `skbayes_al.posteriors`. ``posterior__x`` sets its setting ``x``, such as
        ``posterior__length_scale`` for the weight decay.
    calibration : {"auto", "cv"} or None, default="auto"
        "cv" applies temperature scaling to each draw, fitted by cross-validation with
        up to three more nets, and sets the built-in MLP's weight decay from the data.
        The final net trains on every row. "auto" is "cv" for the built-in nets and with
        ``X_unlabeled``, and otherwise None, which leaves the probabilities unchanged.
    n_samples : int, default=100
        Number of draws behind each prediction.
    classes : array-like or None, default=None
        All class labels. Give them when the first labels may miss a class. For a
        trained module, list them in the order of its outputs. A module whose
        ``config.id2label`` names them keeps that order, and a new one takes the sorted.
    class_weight : dict, "balanced" or None, default=None
        Weight of each class in the loss, rescaled to a mean of 1 over the rows. For
        tags, a dict from a tag's number to the weight of its presence, against 1 for
        its absence.
    input_format : {"auto", "image", "raw"}, default="auto"
        "image" takes (n, H, W), (n, H, W, C) or (n, C, H, W), and gives the module
        (n, C, H, W). Pixels are divided by 255 if any at ``fit`` exceeds 32. For your
        own module, smaller integer pixels are divided by the next power of two. "raw"
        only casts, and keeps integers for an embedding layer. "auto" is "image" when
        the first layer is a 2-D convolution and the rows are not flat.
    augment : {"affine", "flip_crop"}, callable or None, default=None
        Data augmentation for each training batch, after the scaling above. "affine"
        rotates, zooms, shears, shifts and warps, which suits handwriting. "flip_crop"
        mirrors and shifts, which suits photos. Both transform a mask with its image; a
        function must then take ``(x, y)`` and return both. With the built-in CNN and a
        named augmentation, the first query of ``auto_sampling`` learns features from
        a pool of small images, which can take a minute on a CPU.
    random_state : int, numpy generator or None, default=None
        Seeds the weights, the training and the draws. Global generators are left
        as they were found.
    device : str or torch.device, default="auto"
        "auto" takes CUDA, then MPS, then the CPU.
    precision : {"float32", "bfloat16", "auto"}, default="float32"
        "bfloat16" trains and predicts in mixed precision: the weights, the loss and the
        results stay in float32. "auto" takes it only on hardware that supports it
        natively, and never for a small dense net.
    criterion : torch loss, its class, a function or None, default=None
        A training loss to use instead of the cross-entropy, such as
        ``torch.nn.CrossEntropyLoss(label_smoothing=0.1)``. It gets the logits and
        each row's output index; for tags, or a module with one output, the log odds
        and floats of 0 or 1. With sample or class weights, it must have a ``reduction``
        or return a loss for each row. "laplace", "sgmcmc" and "hmc" refuse it.
    optimizer : torch optimiser class, default=torch.optim.Adam
    lr : float or "auto", default="auto"
        Learning rate. "auto" is 0.003. In fine-tuning it is 5e-5 for the pretrained
        layers, and for the head 5e-5 times its outputs, from 2e-4 to 0.001. SGD always
        gets 0.003.
    max_epochs : int or "auto", default="auto"
        "auto" takes at least 10 epochs and 300 steps (500 with ``augment``), or more
        where the posterior needs them, and evens out the batches' sizes. For images it
        also warms ``lr`` up and lets it fall to zero, unless an ``LRScheduler`` is
        among the callbacks. Fine-tuning takes five or more batches an epoch, of at
        least 8 rows, and from 50 steps on stops once the training rows are fitted. 0
        adopts a trained module: it is used as it is.
    batch_size : int, default=64
        Rows in a training batch; -1 for all.
    train_split : callable or None, default=None
        Holds out validation rows, as ``skorch.dataset.ValidSplit()`` does.
    callbacks : list or None, default=None
        skorch callbacks.
    warm_start : bool, default=False
        Whether ``fit`` continues from the last fit's weights. This and ``partial_fit``
        need the posterior "map", "dropout", "concrete", "mean_field" or "mnf".
    verbose : int, default=0
        1 prints a line each epoch.
    **kwargs
        ``module__*``, ``posterior__*``, ``criterion__*``, ``optimizer__*`` and
        ``callbacks__*``; ``iterator_train__shuffle`` and ``iterator_train__drop_last``;
        and ``iterator_valid__batch_size``, the rows predicted at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, in the order of the probabilities' columns. For tags, the
        columns' numbers.
    multilabel_ : bool
        Whether ``y`` was a matrix of tags.
    module_ : torch module
        The trained module.
    posterior_ : posterior object
        The fitted copy of ``posterior``.
    temperature_ : float
        What calibration divides each draw's logits by; 1 without it.
    history : skorch.history.History
        Each epoch's losses.
    device_ : str
        The device in use.
    precision_ : {"float32", "bfloat16"}
        The precision in use.
    pixel_scale_ : float or None
        What pixels are divided by, such as 255; None unless the rows are images.
    n_samples_fit_ : int or float
        N, the rows trained on, or the sum of their weights. ``partial_fit`` adds to it.
        For pixels or tokens, it counts their labels.
    n_features_in_ : int
        Length of the second axis of ``X`` at ``fit``.
    feature_names_in_ : ndarray of str
        Column names at ``fit``, if ``X`` had them.

    Notes
    -----
    The loss is the mean negative log-likelihood plus the posterior's prior or KL term,
    divided by N.

    With temperature T [1]_, a draw's logits z become ``z / T + (1 - 1 / T) log f``,
    where f is the class frequencies. With C classes, no calibrated probability is below
    ``1 / (C (N + 2))``.

    Layers count as pretrained if they are the body of a trained transformers model, or
    if they have over a million weights and end in a normalisation layer that looks
    trained. Other pretrained nets, such as VGG, need an explicit ``lr``.

    Unlike in skorch, ``set_params`` takes effect at the next ``fit``, ``criterion_`` is
    the likelihood, and there is no ``dataset``, ``compile`` or custom iterator.

    References
    ----------
    .. [1] Guo, Pleiss, Sun and Weinberger (2017), "On calibration of modern neural
       networks".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skbayes_al import BNNClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BNNClassifier(random_state=0).fit(X, y)
    >>> model.predict_proba_samples(X[:5]).shape
    (100, 5, 3)
    """

    criterion_: Categorical | Bernoulli
    _multilabel = False
    #: The number of outputs, including unused ones. 0 in a pickle from 0.1.0.
    _width = 0
    _held_out: HeldOutScores | None = None
    _as_released: ClassVar = {"calibration": None}

    def __init__(
        self,
        module: Any = None,
        *,
        posterior: Any = "dropout",
        calibration: str | None = "auto",
        n_samples: int = 100,
        classes: Any = None,
        class_weight: Mapping | str | None = None,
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
        self.calibration = calibration
        self.n_samples = n_samples
        self.classes = classes
        self.class_weight = class_weight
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

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_unlabeled: Any = None,
    ) -> Self:
        """Train from scratch, or from the last fit's weights if ``warm_start`` is set.

        If it fails or is interrupted, the model stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        y : array-like of shape (n_rows,) or (n_rows, n_tags), default=None
            For pixels or tokens, (n_rows, H, W), (n_rows, T) or a list for each row.
            None takes the labels that a Dataset or a dict carries.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            A weight of 2 counts as two rows.
        X_unlabeled : array-like, sparse matrix, Dataset, dict or None, default=None
            Unlabelled rows, such as the pool, for semi-supervised learning. At most
            10,000 are read. It needs ``augment``, one class a row, and the posterior
            "dropout", "ensemble" or "map". See :doc:`/guides/semi-supervised`.

        Returns
        -------
        self

        Notes
        -----
        With ``X_unlabeled``, the net first learns features by contrastive learning
        (SimCLR; Chen et al. 2020), unless it has pretrained or frozen layers. It then
        trains on the labels and on soft pseudo-labels from label propagation (Iscen et
        al. 2019). The named augmentations are made stronger for unlabelled rows, so
        pass a function if size or colour distinguishes the classes.

        ``X_unlabeled`` is dropped, with a warning, if its rows lie far from ``X``'s or
        calibration's folds are significantly more accurate without it. A rare class can
        be predicted too often if it has as many labels as the common ones.
        """
        if X_unlabeled is not None:
            return self._fit_with_pool(X, y, sample_weight, X_unlabeled)
        return self._fit(X, y, sample_weight, partial=False)

    @available_if(can_continue)
    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train on further rows for ``max_epochs``, and add them to N.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        y : array-like of shape (n_rows,) or (n_rows, n_tags), default=None
        classes : array-like or None, default=None
            All class labels, for the first call, if the estimator was not given them.
        sample_weight : array-like of shape (n_rows,) or None, default=None

        Returns
        -------
        self
        """
        known = self.classes_ if self.initialized_ else self.classes
        if classes is not None and known is not None:
            given, known = (find_classes(y, c).tolist() for c in (classes, known))
            if given != known:
                raise ValueError(f"classes={given} differs from the model's, {known}.")
            classes = None  # the estimator's own list gives the order
        return self._fit(X, y, sample_weight, partial=True, classes=classes)

    def predict_proba_samples(
        self, X: Any, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return the class probabilities under each draw from the posterior.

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
        float32 ndarray of shape (n_samples, n_rows, ..., n_classes)
            The axes of pixels or tokens come before the classes. Padding has zeros.
        """
        return self._draws(X, self._probabilities, n_samples, random_state)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean of `predict_proba_samples`.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows

        Returns
        -------
        float32 ndarray of shape (n_rows, ..., n_classes)
        """
        return self._mean_draw(X, self._probabilities)

    def predict_proba_point(self, X: Any) -> np.ndarray:
        """Return the class probabilities from one deterministic pass, without dropout.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows

        Returns
        -------
        float32 ndarray of shape (n_rows, ..., n_classes)
        """
        return self._one_pass(X, point_pass, self._probabilities)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable label under `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows

        Returns
        -------
        ndarray of shape (n_rows, ...) or (n_rows, n_tags)
            For tags, 1 where the probability is above a half. For tokens, -100 at
            padding.
        """
        if self._dense:
            return decode_dense(self._likeliest_codes(X), self.classes_, self._padding)
        return likeliest(self.predict_proba(X), self.classes_, self.multilabel_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy; for pixels or tokens, over those that have a label.

        Parameters
        ----------
        X : array-like, sparse matrix, Dataset or dict of n_rows
        y : array-like, as in `fit`
        sample_weight : array-like of shape (n_rows,) or None, default=None

        Returns
        -------
        float
        """
        score = self._dense_accuracy if self._dense else super().score
        return score(X, y, sample_weight)

    def get_default_callbacks(self) -> list:
        """Return skorch's callbacks, with ``valid_acc`` if rows are held out."""
        callbacks = super().get_default_callbacks()
        if self.train_split:
            metric = None if self._dense else "accuracy"  # None is `score`
            scoring = EpochScoring(metric, name="valid_acc", lower_is_better=False)
            callbacks.append(("valid_acc", scoring))
        return callbacks

    @property
    def multilabel_(self) -> bool:
        return isinstance(self.criterion_, Bernoulli)

    @property
    def temperature_(self) -> float:
        calibration_map = get_map(self.module_)
        return 1.0 if calibration_map is None else 1 / float(calibration_map[0].max())

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        """Save as skorch does. The weights keep the order of their outputs."""
        if not self.initialized_ or isinstance(self.criterion_, Bernoulli):
            return super().save_params(*args, **kwargs)
        with saving_order(self.module_, self.criterion_, self.classes_):
            super().save_params(*args, **kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load what ``save_params`` wrote, with its calibration and order."""
        self.check_is_fitted()
        seen: list[dict] = []

        def expect(module: nn.Module, state: Any, _: str, meta: dict, *__: Any) -> None:
            expect_map(module, state)
            seen.append(meta)

        with self.module_.register_load_state_dict_pre_hook(expect):
            super().load_params(*args, **kwargs)
        if seen and isinstance(self.criterion_, Categorical):
            follow_saved_order(self.criterion_, self.classes_, seen[0])
            self._name_outputs(self.module_, self.criterion_)

    def _probabilities(self, output: Tensor) -> Tensor:
        if (calibration_map := get_map(self.module_)) is None:
            return self.criterion_.probabilities(output)
        proba = calibrated(self.criterion_.logits(output), calibration_map)
        return proba[..., 1] if self._multilabel else proba

    def _calibrates(self) -> bool:
        if self.calibration not in ("auto", "cv", None, FOLD):
            raise ValueError(
                f"calibration must be 'auto', 'cv' or None; got {self.calibration!r}."
            )
        if self.calibration == "auto":  # with max_epochs=0, load_params may follow
            return (self.module is None or self._has_used_pool) and self.max_epochs != 0
        return self.calibration == "cv"

    def _step_share(self) -> float:
        if self.calibration is not FOLD:
            return 1.0
        if self._pool is not None:
            return POOL_FOLD_STEP_SHARE
        usual = (  # other settings may learn more slowly
            isinstance(self.module_, CNN)
            and isinstance(self.posterior_, MCDropout)
            and self.optimizer is torch.optim.Adam
            and self.lr == "auto"
            and self.augment is None
            and not self._multilabel
            and self._n_outputs <= FEW_CLASSES
        )
        return CNN_FOLD_STEP_SHARE if usual else FOLD_STEP_SHARE

    def _choose_prior(
        self, module: nn.Module, X: Any, y: np.ndarray, weight: np.ndarray | None
    ) -> None:
        set_map(module, None)  # it may be another estimator's module_
        if (self._calibrates() or self.calibration is FOLD) and self.module is None:
            n_rows = len(y) if weight is None else weight.sum()
            found = choose_length_scale(
                module, self._inputs, X, self._codes(y), self._n_outputs, n_rows
            )
            self.criterion_.length_scale = max(found, self.criterion_.length_scale)

    def _train_calibrated(
        self, training: NetTraining, X: Any, y: np.ndarray, weight: Any, partial: bool
    ) -> None:
        if not training._continues and isinstance(self.criterion_, Categorical):
            # A new net, from a class or built in, has learnt no order.
            if self.module is not None and not isinstance(self.module, type):
                follow_listed_order(
                    training, self.criterion_, self.classes_, self._listed
                )
            self._name_outputs(self.module_, self.criterion_)
        earlier = self._held_out if training._continues else None
        if not self._calibrates():
            return self._train_posterior(training)
        calibration = (DenseCalibration if self._dense else Calibration)(
            self,
            X,
            self._codes(y),
            np.ones(len(y)) if weight is None else weight,
            row_hashes(X, self._inputs),
            row_size=sum(shape.numel() for shape in self._row_shapes or ()),
            seed=self._seed,
            n_epochs=training.n_epochs,
            fit=self._fit_fold,
            draw_logits=BNNClassifier._draw_logits,
        )
        self._held_out = self._with_pool(calibration).around_training(
            lambda: self._train_posterior(training), earlier, partial
        )
        self._held_out.store(self.module_)

    def _fit_fold(self, fold: Any, X: Any, y: np.ndarray, weight: np.ndarray) -> None:
        if columns := getattr(self.criterion_, "columns", None):
            fold.classes = self.classes_[np.argsort(columns)]
        if self._fine_tunes and self.max_epochs == "auto":
            fold.max_epochs = "auto"  # for the same batches, and the same rule to stop
        BNNClassifier.fit(fold, X, y, weight)

    def _draw_logits(self, X: Any, places: np.ndarray | None = None) -> np.ndarray:
        def link(output: Tensor) -> Tensor:
            return self.criterion_.logits(output).float().clamp_min(-1e4)  # never -inf

        if places is not None:
            return self._sampled_draws(X, link, _N_HELD_OUT_DRAWS, places)
        return self._draws(X, link, _N_HELD_OUT_DRAWS, None)

    def _check_y(self, y: Any, n_rows: int) -> np.ndarray:
        if (maps := self._dense_labels(y, n_rows)) is not None:
            return maps
        y = check_labels(y, n_rows, allow_tags=True)
        if self.initialized_:
            tags = self.classes_.shape if self._multilabel else ()
            if y.shape[1:] != tags:
                then = f"a matrix of {tags[0]} tags" if tags else "one class a row"
                raise ValueError(
                    f"y has shape {y.shape}, but the model was fitted on {then}."
                )
        return y

    def _codes(self, y: np.ndarray) -> np.ndarray:
        if self._dense:
            return encode_dense(y, self.classes_)
        return y if self._multilabel else encode_labels(y, self.classes_)

    def _fit_targets(
        self, y: np.ndarray, weight: np.ndarray | None, classes: Any
    ) -> int:
        self._multilabel = y.ndim == 2
        self._listed = self.classes if classes is None else classes
        if y.ndim > 1 and self.module is not None:
            return 0  # its outputs will show whether these are tags or tokens
        find = find_tags if self._multilabel else find_classes
        self.classes_ = find(y, self._listed)
        return len(self.classes_)

    def _make_likelihood(
        self, module: nn.Module, survey: Survey, y: np.ndarray
    ) -> Categorical | Bernoulli:
        likelihood: Categorical
        self._multilabel = are_tags(y, survey)
        if self._multilabel:
            self.classes_, self._n_outputs = find_tags(y, self._listed), y.shape[1]
            mark_tags(module, len(self.classes_))
            return Bernoulli(survey, len(self.classes_), adopted=self.max_epochs == 0)
        if y.ndim > 1:
            likelihood = self._dense_likelihood(module, survey, y, self._listed)
        else:
            self._width = survey.output[0].numel()
            named = named_outputs(module, self.classes_, self._width)
            likelihood = Categorical(survey, self.classes_, self.max_epochs == 0, named)
        if self._training:  # the nets of one fit share an order
            likelihood.columns = cast(Categorical, self.criterion_).columns
            self._name_outputs(module, likelihood)
        return likelihood

    def _name_outputs(self, module: nn.Module, likelihood: Categorical) -> None:
        name_outputs(module, self.classes_, self._width, likelihood.columns)

    @contextmanager
    def _diagnose(self, training: NetTraining) -> Iterator[None]:
        yield
        # A new net, from a class or built in, may be waiting for load_params.
        is_new = self.module is None or isinstance(self.module, type)
        if training.n_epochs or is_new:
            return
        if isinstance(self.criterion_, Bernoulli):
            check_adopted_tagger(training)
        else:
            check_adopted_classifier(
                training, self.criterion_, self.classes_, self.pixel_scale_
            )

    def _targets(
        self, y: np.ndarray, weight: np.ndarray | None, training: bool
    ) -> Tensor:
        codes = self._codes(y)
        recoded = self.classes_.tolist() != list(range(len(self.classes_)))
        if recoded and any(isinstance(c, BatchScoring) for _, c in self.callbacks_):
            raise ValueError(
                "BatchScoring needs the labels 0, 1, 2 and so on. Use EpochScoring."
            )
        if training:
            if self._multilabel:
                weights = tag_weights(self.class_weight, codes, weight)
            else:
                seen = class_totals(codes, weight) if self._dense else (codes, weight)
                weights = class_weights(self.class_weight, self.classes_, *seen)
            self.criterion_.class_weight.copy_(
                torch.tensor(weights, dtype=torch.float32)
            )
        targets = torch.from_numpy(codes)
        return targets if self._dense else targets.long()  # masks stay small

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_evidence" in state:  # its name in 0.1.0
            self._held_out = self.__dict__.pop("_evidence")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
