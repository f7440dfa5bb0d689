"""The scikit-learn estimator: arguments, labels and fitted state."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils import Tags

from .._base import (
    TINY,
    BayesianClassifier,
    by_class,
    check_features,
    check_labels,
    check_sample_weight,
    class_weights,
    encode_labels,
    find_classes,
    find_tags,
    restored_on_failure,
    without_blank_rows,
)
from .._containers import check_finite
from .._utils import RandomStateLike, as_seed, check_integer
from ._blocks import Blocks
from ._link import base_rates
from ._process import Process, fit_process, fit_process_by_groups


class GPClassifier(BayesianClassifier):
    """A Gaussian process classifier that needs no tuning and refits quickly.

    One-hot labels are regressed with a rational quadratic kernel. Each column's weight,
    the length scale and the noise are learnt from the data. A softmax or a sigmoid,
    calibrated on leave-one-out predictions, turns each drawn function into
    probabilities. Up to 2,000 distinct rows the regression is exact, in cubic time.
    Above that, inducing points keep time and memory linear in the rows.

    Parameters
    ----------
    n_samples : int, default=100
        The number of posterior draws that a prediction averages.
    classes : array-like, default=None
        All the labels, for when ``y`` may lack some.
    class_weight : dict or "balanced", default=None
        A weight for each label, which multiplies its odds after calibration. For tags,
        a dict goes from a tag's column number to the factor on the odds that a row has
        that tag.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws. Global generators are never used.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, which columns of probabilities follow. For tags, the
        numbers of their columns.
    multilabel_ : bool
        Whether ``y`` was a matrix of tags.
    n_samples_fit_ : int
        Rows given to `fit`.
    n_features_in_ : int
        Columns given to `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were strings.

    Notes
    -----
    The kernel is ``1 / (1 + (distance / length_scale) ** 2)``, on robustly scaled
    columns. The length scale and the noise maximise the marginal likelihood times a
    prior, on at most 600 rows. Draws use random Fourier features and Matheron's rule.
    The fit itself is deterministic.

    Near-duplicate rows, such as augmented images, leak their labels into the
    leave-one-out predictions, and make the model overconfident. Column weights are
    tested one column at a time, so interactions among many irrelevant columns are
    learnt slowly. There is no ``partial_fit``.

    References
    ----------
    Rasmussen and Williams (2006), "Gaussian Processes for Machine Learning", on
    probabilistic least-squares classification.

    Wilson, Borovitskiy, Terenin, Mostowsky and Deisenroth (2020), "Efficiently sampling
    functions from Gaussian process posteriors".

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skbayes_al import GPClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = GPClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.predict(X[[1, 101, 171]])
    array([0, 1, 2])
    >>> model.predict_proba_samples(X).shape
    (100, 178, 3)
    """

    _posterior: Process
    # The training rows' leave-one-out probabilities, shaped as predict_proba's.
    _loo_proba: np.ndarray
    # Group codes. If set before an unweighted fit, calibration leaves out whole groups.
    _groups: np.ndarray | None = None
    # If set before a fit, these fix the total weight of each range of columns.
    _blocks: Blocks = ()

    def __init__(
        self,
        *,
        n_samples: int = 100,
        classes: ArrayLike | None = None,
        class_weight: dict | str | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_samples = n_samples
        self.classes = classes
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the posterior. If this fails, the last fit stays in place.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers, in any units. Encode categories and impute NaN first.
        y : array-like of shape (n_rows,) or (n_rows, n_tags)
            Labels, or a 0/1 matrix of tags.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts. Weights that sum to 1 are refused.

        Returns
        -------
        self
        """
        with restored_on_failure(self):
            self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        check_integer(self.n_samples, "n_samples")
        X = check_features(self, X, reset=True)
        check_finite(X)
        X = (sp.csr_array(X) if sp.issparse(X) else np.asarray(X)).astype(np.float64)
        y = check_labels(y, X.shape[0], allow_tags=True)
        weight = check_sample_weight(sample_weight, len(y), y)
        weight = without_blank_rows(X, weight, y)
        self.multilabel_ = y.ndim == 2
        if self.multilabel_:
            self.classes_ = find_tags(y, self.classes)
            Y, shift = sp.csr_array(y), self._tag_shift(y, weight)
        else:
            self.classes_ = find_classes(y, self.classes)
            codes = encode_labels(y, self.classes_)
            Y = sp.eye_array(len(self.classes_), format="csr")[codes]
            shift = self._class_shift(codes, weight)
            if len(self.classes_) == 2:
                Y, shift = Y[:, 1:], np.diff(shift)
        self._seed = as_seed(self.random_state)
        rest = shift, self.multilabel_, self._blocks
        if self._groups is None:
            fitted = fit_process(X, Y, weight, *rest)
        else:
            fitted = fit_process_by_groups(X, Y, self._groups, *rest)
        self._posterior, held_out = fitted
        self._loo_proba = by_class(held_out)
        self.n_samples_fit_ = len(y)

    def _class_shift(self, codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the logarithms of the classes' weights."""
        factors = class_weights(self.class_weight, self.classes_, codes, weight)
        if self.class_weight == "balanced":  # an absent class stays possible
            factors[factors == 0] = 1
        return np.log(np.maximum(factors, TINY))

    def _tag_shift(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the logarithms of the factors on the tags' odds."""
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = weight @ y
            rates = base_rates(totals, weight.sum(), softmax=False)
            return np.where(y.min(axis=0) < y.max(axis=0), -logit(rates), 0)
        class_weights(self.class_weight, self.classes_, self.classes_)  # checks it
        given: Any = self.class_weight or {}
        return np.log([max(given.get(tag, 1), TINY) for tag in range(y.shape[1])])

    def embed(self, X: Any) -> Any:
        """Return the rows with the kernel's weight on each column.

        Sparse rows stay sparse. Strategies measure distances between these.
        """
        X = self._check_rows(X)
        check_finite(X)
        return replace(self._posterior.metric, origin=None)(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
