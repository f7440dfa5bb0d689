"""The scikit-learn estimator: arguments, labels and fitted state."""

from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from .._base import (
    TOO_LARGE,
    TRAINING,
    BayesianClassifier,
    check_features,
    check_labels,
    check_sample_weight,
    class_weights,
    encode_labels,
    find_classes,
    restored_on_failure,
)
from .._containers import check_finite
from .._utils import (
    RandomStateLike,
    as_seed,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    child_seed,
)
from ._auto import Folds, choose_spread
from ._columns import Columns, fit_columns
from ._problem import TrainingSet, merge_rows, restate
from ._solver import Solver
from ._weights import GaussianWeights


class BBVILogisticRegression(BayesianClassifier):
    """Bayesian logistic regression, by black-box variational inference.

    A Gaussian is fitted to the posterior of the weights, which have independent
    Gaussian priors. Two classes use a sigmoid, and more a softmax.

    Parameters
    ----------
    prior_scale : float or "auto", default="auto"
        Prior standard deviation of each coefficient, in the features' own units. Its
        square is the ``C`` of scikit-learn's ``LogisticRegression``. ``"auto"`` chooses
        it by cross-validation, adapts it to each column's unit and origin, and replaces
        sentinels such as -999 with the column's median. It also narrows the posterior
        by 3% for each class over 10, up to 30%, or predictions would be underconfident.
        With a number, ``X`` is taken exactly as it is, so standardise columns that are
        in different units.
    intercept_prior_scale : float, default=10.0
        Prior standard deviation of each intercept. Under ``"auto"``, that is the
        logit at the medians of any columns that lie far from zero.
    covariance : {"full", "diagonal"}, default="full"
        ``"diagonal"`` takes the weights as independent: it scales to any width, but
        understates the spread of correlated ones. A softmax with over 20 classes, or
        over 1,000 free weights, gets from ``"full"`` one full covariance for each
        class, and none between classes. ``"full"`` needs about
        ``40 * n_classes * min(n_rows, n_features) ** 2`` bytes, where two classes count
        as one, and refuses above 4 GiB.
    gradient : {"reparameterization", "score"}, default="reparameterization"
        How the ELBO's gradient is estimated. ``"score"`` is far noisier, and suits
        only a few standardised features. With ``covariance="diagonal"`` it takes
        AdaGrad steps from a standard normal; all else takes natural-gradient steps.
    n_gradient_samples : int, default=None
        Draws for each gradient estimate. ``None`` is 50 for ``"score"``. For
        ``"reparameterization"``, which needs an even number, ``None`` picks 4 to 1,024
        by the noise that it measures.
    baseline : bool, default=True
        Whether ``"score"`` subtracts a leave-one-out baseline, which removes most
        of its variance.
    learning_rate : float, default=1.0
        AdaGrad's base rate, or the largest natural-gradient step.
    batch_size : int, default=None
        Rows in a mini-batch; ``None`` is all. ``"score"`` draws one for each step.
        ``"reparameterization"`` starts on one and enlarges it as the fit settles,
        so that it ends on all rows and loses no accuracy.
    max_iter : int, default=None
        The maximum number of steps. ``None`` is 200 for ``"reparameterization"`` and
        20,000 for ``"score"``.
    tol : float, default=None
        For ``"reparameterization"``, the distance from the optimum at which to
        stop, in posterior standard deviations; ``None`` is 0.01, or up to 0.1 if
        the draws are noisier than that. ``"score"`` stops at the first step shorter
        than ``tol``, in the means' own units with AdaGrad and otherwise in standard
        deviations. That tends to be too early, so with ``None`` it stops within 0.15
        standard deviations of the optimum that reparameterised gradients find.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit, if the classes and the number of
        features are the same. The posterior sought depends on the new data alone.
    n_samples : int, default=100
        The number of posterior draws that a prediction averages.
    classes : array-like, default=None
        All the labels, for when ``y`` may lack some.
    class_weight : dict or "balanced", default=None
        A weight for each label, rescaled to a mean of 1 over the rows.
    random_state : int, RandomState or Generator, default=None
        Seeds the fit and the draws. Global generators are never used.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, which columns of probabilities follow.
    prior_scale_ : float
        The prior scale in use. Under ``"auto"`` it is that of a column of median
        spread; a column that is 1,000 times as wide gets about a thousandth of it.
    coef_, coef_std_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Posterior means and standard deviations of the coefficients, in the features'
        own units. With more than two classes only differences between classes affect
        a probability, so under ``"full"`` no data bring a deviation below the prior's
        over ``sqrt(n_classes)``.
    intercept_, intercept_std_ : ndarray of shape (1,) or (n_classes,)
        The same for the intercepts; zero without ``fit_intercept``.
    elbo_trace_ : ndarray of shape (n_iter,)
        The estimated evidence lower bound at each step, in nats. Compare fits by the
        last value: with reparameterised gradients, the others reuse the draws that
        the fit adapts to, and so run high.
    n_iter_ : int
        Steps taken.
    n_samples_fit_ : int
        Rows given to `fit`.
    n_features_in_ : int
        Columns given to `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were strings.

    References
    ----------
    Ranganath, Gerrish and Blei (2014), "Black box variational inference".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skbayes_al import BBVILogisticRegression
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BBVILogisticRegression(random_state=0).fit(X, y)
    >>> model.predict(X[[0, 60, 120]])
    array([0, 1, 2])
    >>> model.predict_proba_samples(X).shape
    (100, 150, 3)
    """

    coef_: np.ndarray
    coef_std_: np.ndarray
    intercept_: np.ndarray
    intercept_std_: np.ndarray
    _posterior: GaussianWeights
    _as_released: ClassVar = {"prior_scale": 1.0}

    def __init__(
        self,
        *,
        prior_scale: float | str = "auto",
        intercept_prior_scale: float = 10.0,
        covariance: str = "full",
        gradient: str = "reparameterization",
        n_gradient_samples: int | None = None,
        baseline: bool = True,
        learning_rate: float = 1.0,
        batch_size: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        fit_intercept: bool = True,
        warm_start: bool = False,
        n_samples: int = 100,
        classes: ArrayLike | None = None,
        class_weight: dict | str | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.prior_scale = prior_scale
        self.intercept_prior_scale = intercept_prior_scale
        self.covariance = covariance
        self.gradient = gradient
        self.n_gradient_samples = n_gradient_samples
        self.baseline = baseline
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.warm_start = warm_start
        self.n_samples = n_samples
        self.classes = classes
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the posterior. If this fails, the last fit stays in place.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Features.
        y : array-like of shape (n_rows,)
            Labels.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts. Larger weights narrow the posterior, and
            weights that sum to 1 are refused.

        Returns
        -------
        self
        """
        with restored_on_failure(self):
            self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._check_settings()
        solver = Solver(*(getattr(self, field.name) for field in fields(Solver)))
        X = check_features(self, X, reset=True)
        check_finite(X)
        y = check_labels(y, X.shape[0])
        classes = find_classes(y, self.classes)
        warm = (
            self.warm_start
            and self.__sklearn_is_fitted__()
            and self.coef_.shape[1] == X.shape[1]
            and self.classes_.tolist() == classes.tolist()
        )
        self.classes_ = classes
        codes = encode_labels(y, self.classes_)
        weight = check_sample_weight(sample_weight, len(y), y)
        weight *= class_weights(self.class_weight, self.classes_, codes, weight)[codes]

        seed = as_seed(self.random_state)
        rng = np.random.default_rng(child_seed(seed, TRAINING))
        rows = merge_rows(TrainingSet(_as_float(X), codes, weight), rng)
        n_logits = len(self.classes_) if len(self.classes_) > 2 else 1
        columns = Columns.as_given(X.shape[1])
        if self.prior_scale == "auto" and _largest(rows.X) < TOO_LARGE:
            columns, rows = fit_columns(rows, self.fit_intercept)
        self.prior_scale_, spread = self._choose_prior(rows, n_logits)
        scales = np.full(X.shape[1] + self.fit_intercept, self.prior_scale_)
        scales[X.shape[1] :] = self.intercept_prior_scale
        rows, space, family = restate(
            rows, scales, n_logits, full=self.covariance == "full"
        )
        mean = np.zeros((n_logits, len(scales)))
        std = np.ones_like(mean)
        if warm:
            mean = columns.weights_in(np.column_stack([self.coef_, self.intercept_]))
            std = self._posterior.std()
            std[:, :-1] = self.coef_std_ / columns.factors
            mean, std = (
                mean[:, : len(scales)],
                np.where(std > 0, std, 1)[:, : len(scales)],
            )
        found = solver.optimize(rows, space, family, mean / scales, std / scales, rng)
        solver.warn_if_unreliable(found)

        self._posterior = GaussianWeights(
            found.mean, found.covariance, space, self.fit_intercept, spread, columns
        )
        self._seed = seed
        mean, std = columns.weights_out(self._posterior.mean), self._posterior.std()
        std[:, :-1] *= columns.factors
        if columns.origin.any():
            std[:, -1] = self._posterior.std_at(-columns.origin * columns.factors)
        self.coef_, self.intercept_ = mean[:, :-1], mean[:, -1]
        self.coef_std_, self.intercept_std_ = std[:, :-1], std[:, -1]
        self.elbo_trace_ = np.array(found.elbo_trace)
        self.n_iter_ = len(found.elbo_trace)
        self.n_samples_fit_ = len(y)

    def _choose_prior(self, rows: TrainingSet, n_logits: int) -> tuple[float, float]:
        """Return the prior's scale, and the factor on the posterior's deviations."""
        if self.prior_scale != "auto":
            return float(self.prior_scale), 1.0
        if _largest(rows.X) > 1e30:
            return 1.0, 1.0  # under which `restate` refuses the column by its number
        folds = Folds(rows, n_logits, self.intercept_prior_scale * self.fit_intercept)
        return folds.choose_scale(), choose_spread(rows.y, n_logits)

    def _check_settings(self) -> None:
        check_choice(self.covariance, "covariance", ["full", "diagonal"])
        check_integer(self.n_samples, "n_samples")
        if not (isinstance(self.prior_scale, str) and self.prior_scale == "auto"):
            check_number(self.prior_scale, "prior_scale, unless 'auto',")
        check_number(self.intercept_prior_scale, "intercept_prior_scale")
        for name in ("fit_intercept", "warm_start"):
            check_flag(getattr(self, name), name)

    def embed(self, X: Any) -> Any:
        """Return ``X`` as the prior sees it, on one scale, and sparse if it was."""
        X = self._check_rows(X)
        check_finite(X)
        return self._posterior.columns(X.astype(np.float64))

    def credible_intervals(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return central credible intervals for the coefficients and intercepts.

        Parameters
        ----------
        level : float, default=0.95
            Posterior probability inside each interval.

        Returns
        -------
        coef : ndarray of shape ``coef_.shape + (2,)``
            Lower and upper ends.
        intercept : ndarray of shape ``intercept_.shape + (2,)``
            Lower and upper ends.
        """
        check_is_fitted(self)
        if check_number(level, "level") >= 1:
            raise ValueError(f"level must be below 1, such as 0.95; got {level!r}.")
        ends = ndtri((1 - level) / 2) * np.array([1, -1])
        return (
            self.coef_[..., None] + self.coef_std_[..., None] * ends,
            self.intercept_[..., None] + self.intercept_std_[..., None] * ends,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__() and "prior_scale_" not in state:
            self.prior_scale_ = float(self._posterior._space.scales[0])


def _largest(X: Any) -> float:
    return max(X.max(), -X.min())


def _as_float(X: Any) -> Any:
    if sp.issparse(X):
        return sp.csr_array(X, dtype=np.float64, copy=True)
    return np.asarray(X, dtype=np.float64)
