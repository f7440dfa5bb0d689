"""The scikit-learn estimator: arguments, labels and fitted state."""

from typing import Any, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import (
    BayesianEstimator,
    check_column_names,
    check_labels,
    check_sample_weight,
    encode_labels,
    find_tags,
    likeliest,
    restored_on_failure,
)
from .._containers import (
    RowError,
    count_rows,
    is_dict,
    is_frame,
    renumbering,
    stack_rows,
    take_rows,
)
from .._draws import transform_by
from .._modal import PipedPool
from .._utils import RandomStateLike, as_seed, check_integer
from ..gaussian_process import GPClassifier
from ._answers import Answers, classes_of, read_answers
from ._columns import split_columns
from ._held_out import fit_first_steps
from ._pool import Pool, answered_rows, fit_pool
from ._posterior import fit_posterior, prior_posterior
from ._rows import WeakRows

MAX_POOL = 10_000  # rows of X_unlabeled that are learnt from


class WeakLabelClassifier(ClassifierMixin, BayesianEstimator):
    """A classifier that learns how far to trust noisy labels, such as an LLM's.

    Some columns of ``X`` hold weak labels, with None, NaN or ``""`` where a source
    abstains. One copy of ``estimator`` learns from the sources' vote on all the rows,
    and another from the true labels. A Gaussian process learns the sources' systematic
    errors. A Bayesian softmax regression weighs all of these and each source's own
    answer, on held-out predictions of the true labels. With no true label it follows
    the sources.

    Parameters
    ----------
    estimator : classifier, default=None
        Learns from the other columns, and has ``predict_proba``. By default,
        `GPClassifier`, whose leave-one-out predictions have a closed form. Others are
        fitted twelve times, for cross-validation. A Pipeline's first steps that need no
        labels are fitted only once.
    weak_columns : list
        The sources: names or positions of columns, or keys if ``X`` is a dict of
        arrays. For tags, each source is a list with a 0/1 column for every tag, or the
        key of such a matrix.
    confidence_columns : list, default=None
        For each source, the column of its own confidence, or None. Only its order
        counts, so any scale will do.
    classes : array-like, default=None
        All the labels. By default, those that ``y`` or a source names in `fit`, and any
        other weak label later counts as missing; the limit is then 1,000. If given,
        other weak labels are refused.
    n_samples : int, default=100
        The number of posterior draws that `predict_proba_samples` gives.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws. ``estimator`` has its own seed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, which columns of probabilities follow. For tags, their
        numbers.
    multilabel_ : bool
        Whether the labels are tags.
    n_samples_fit_ : int
        Rows with true labels given to `fit`.
    n_features_in_ : int
        Columns given to `fit`, the sources' included, unless ``X`` was a dict.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were strings.

    Notes
    -----
    Several sources are weighted by a Dawid-Skene model. The stacking weights are shared
    by all classes, and fitted by the Laplace approximation. Their prior is a mixture
    over five kinds of source, from excellent to useless, so a useless source ends with
    no weight. Without true labels, the probabilities are not calibrated.

    References
    ----------
    Dawid and Skene (1979), "Maximum likelihood estimation of observer error-rates using
    the EM algorithm".

    Wolpert (1992), "Stacked generalization".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> from skbayes_al import WeakLabelClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> X["guess"] = np.where(y.index % 4 == 0, (y + 1) % 3, y)  # a quarter are wrong
    >>> model = WeakLabelClassifier(weak_columns=["guess"], random_state=0)
    >>> model.fit(X[::9], y[::9], X_unlabeled=X).score(X, y) > 0.9
    True
    """

    # The training rows' leave-one-out probabilities, shaped as predict_proba's.
    _loo_proba: np.ndarray
    _trusts_sources = False  # auto_sampling then picks labels that are likely wrong
    # Group codes for X and then X_unlabeled. If set, a fit holds out whole groups.
    _groups: np.ndarray | None = None
    # The model of the weak labels, with a digest of all that it depends on. It is the
    # slow part, and the same from round to round.
    _pool: tuple[str, Pool] | None = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        weak_columns: Any,
        confidence_columns: Any = None,
        classes: ArrayLike | None = None,
        n_samples: int = 100,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.weak_columns = weak_columns
        self.confidence_columns = confidence_columns
        self.classes = classes
        self.n_samples = n_samples
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabeled: Any = None,
    ) -> Self:
        """Fit the posterior. If this fails, the last fit stays in place.

        Parameters
        ----------
        X : DataFrame, array-like or dict of arrays
            The rows that have true labels, with their weak labels. There may be none:
            ``X[:0]``.
        y : array-like of shape (n_rows,) or (n_rows, n_tags)
            Their true labels, or a 0/1 matrix of tags.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts.
        X_unlabeled : as X, default=None
            The pool, with its weak labels. It may include the rows of ``X``. Pass it at
            every fit. What is learnt from it is cached while it stays the same. At most
            10,000 of its rows are used.

        Returns
        -------
        self
        """
        with restored_on_failure(self):
            self._fit(X, y, sample_weight, X_unlabeled)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, X_unlabeled: Any) -> None:
        check_integer(self.n_samples, "n_samples")
        self._seed = as_seed(self.random_state)
        if isinstance(X_unlabeled, PipedPool):
            X_unlabeled = X_unlabeled.transformed()
        tables = [X] if X_unlabeled is None else [X, X_unlabeled]
        parts = [self._split(table, reset=not i) for i, table in enumerate(tables)]
        n_rows = len(parts[0][1][0])
        columns = [column for _, weak, _ in parts for column in weak]
        if not any(map(len, columns)):
            raise ValueError(
                "X has 0 rows. That is allowed only if X_unlabeled has some, with "
                "their weak labels."
            )
        y, weight = self._check_labels(y, sample_weight, n_rows, columns)
        encoded = [self._answers(*part[1:]) for part in parts]
        answers = Answers(*map(np.concatenate, zip(*encoded, strict=True)))

        labeled = np.flatnonzero(weight)
        others = _sample(encoded[-1]) if len(encoded) > 1 else np.empty(0, dtype=int)
        kept = np.r_[labeled, n_rows + others]
        blocks = [(parts[0][0], labeled), (parts[-1][0], others)]
        features = stack_rows([take_rows(x, at) for x, at in blocks if len(at)])
        is_sample = len(encoded) > 1 and len(encoded[1].codes) > MAX_POOL
        groups = None if self._groups is None else self._groups[kept]
        try:
            with renumbering(kept):
                rows = WeakRows(features, answers.take(kept), groups)
                found = self._learn(rows, y[labeled], weight[labeled], is_sample)
        except RowError as error:
            if error.row < n_rows:
                raise
            raise ValueError(
                f"Row {error.row - n_rows} of X_unlabeled (counting from 0) "
                f"{error.args[1]}"
            ) from None
        held_out = np.full((n_rows, *found.shape[1:]), 1 / found.shape[2])
        held_out[labeled] = found
        self._loo_proba = self._by_class(held_out)
        self._trusts_sources = self._posterior.trusts_sources
        self.n_samples_fit_ = n_rows

    def _learn(
        self, rows: WeakRows, y: np.ndarray, weight: np.ndarray, is_sample: bool
    ) -> np.ndarray:
        """Fit to labelled rows and then the pool's; return held-out probabilities."""
        default = GPClassifier(random_state=0)
        estimator = default if self.estimator is None else self.estimator
        self._steps, template, features = fit_first_steps(estimator, rows.X)
        rows = rows._replace(X=features)
        # Added to a sample of the pool, the labelled rows would bias it towards hard
        # ones.
        taught, counts = answered_rows(rows, weight * (not is_sample))
        n_answers = 2 if self.multilabel_ else len(self.classes_)
        inputs = template, rows.take(taught), counts, n_answers
        digest = joblib.hash(inputs)
        if self._pool is None or self._pool[0] != digest:
            with renumbering(taught):
                self._pool = digest, fit_pool(*inputs)
        pool = self._pool[1]
        if not len(y):
            self._posterior = prior_posterior(pool, rows.take(np.arange(1)))
            return np.empty((0, *pool.model.shape))
        labeled = rows.take(np.arange(len(y)))
        firsts, kinds = labeled.distinct(y)
        with renumbering(firsts):
            self._posterior, held_out = fit_posterior(
                template,
                pool,
                labeled.take(firsts),
                y[firsts],
                np.bincount(kinds, weight),
            )
        return held_out[kinds]

    def _check_labels(
        self, y: Any, sample_weight: Any, n_rows: int, columns: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the classes, and return the true answers (N, Q) and their weights."""
        if n_rows or (y is not None and count_rows(y, "y")):
            y = check_labels(y, n_rows, allow_tags=True)
            weight = check_sample_weight(sample_weight, n_rows, y)
        else:
            y, weight = np.empty((0, *columns[0].shape[1:]), dtype=object), np.empty(0)
        self.multilabel_ = y.ndim == 2
        if self.multilabel_:
            self.classes_ = find_tags(y, self.classes)
            return y, weight
        flat = [column for column in columns if column.ndim == 1]
        self.classes_ = classes_of(y, flat, self.classes)
        return (encode_labels(y, self.classes_) if n_rows else y)[:, None], weight

    def _split(self, X: Any, reset: bool = False) -> tuple[Any, list[Any], list[Any]]:
        """Return features, answers and confidences, if the columns are as at fit."""
        parts = self._parts(X)
        if not is_dict(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
        check_column_names(self, list(X.columns) if is_frame(X) else None, reset=reset)
        return parts

    def _parts(self, X: Any) -> tuple[Any, list[Any], list[Any]]:
        count_rows(X)
        features, weak, confidences = split_columns(
            X, self.weak_columns, self.confidence_columns
        )
        if features is None:
            features = np.zeros((len(weak[0]), 1))
        elif getattr(features, "shape", ())[1:] == (1,) and self._takes_texts():
            features = np.asarray(features)[:, 0]
        return features, weak, confidences

    def _takes_texts(self) -> bool:
        first = self.estimator
        while hasattr(first, "steps"):
            first = first.steps[0][1]
        has_tags = hasattr(first, "__sklearn_tags__")
        return has_tags and not get_tags(first).input_tags.two_d_array

    def _read(self, X: Any) -> tuple[Any, Answers]:
        check_is_fitted(self)
        features, weak, confidences = self._split(X)
        if not len(weak[0]):
            raise ValueError("X has 0 rows; at least one is needed.")
        return transform_by(self._steps, features), self._answers(weak, confidences)

    def _answers(self, weak: list[Any], confidences: list[Any]) -> Answers:
        kind = self.classes_, self.multilabel_, self.classes is not None
        return read_answers(weak, confidences, *kind)

    def _steps_before_fit(self) -> list[Any]:
        """Return steps that give a strategy the features, for the first picks."""
        drop = FunctionTransformer(lambda X: self._parts(X)[0])
        return [drop, *(step for _, step in getattr(self.estimator, "steps", [])[:-1])]

    def _by_class(self, proba: np.ndarray) -> np.ndarray:
        return proba[..., 1] if self.multilabel_ else proba[..., 0, :]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior mean (n_rows, n_classes), given the rows' weak labels.

        A row whose weak labels are all missing is predicted from its features alone.
        """
        rows = self._read(X)
        return self._by_class(self._posterior.mean(*rows))

    def predict_proba_samples(
        self, X: Any, n_samples: int | None = None, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return probabilities under functions drawn from the posterior.

        A draw is the same for every row and call, and the first draws do not depend
        on ``n_samples``. Draws come in pairs whose mean is `predict_proba`.

        Parameters
        ----------
        X : DataFrame, array-like or dict of arrays
            Features and weak labels.
        n_samples : int, default=None
            Number of draws; by default the estimator's.
        random_state : int, RandomState or Generator, default=None
            Seeds new draws. By default, they are those that `fit` fixed.

        Returns
        -------
        ndarray of shape (n_samples, n_rows, n_classes)
            For tags, the last axis has each tag's own probability.
        """
        rows, draws = self._read(X), self._draws(n_samples, random_state)
        return self._by_class(self._posterior.sample(*rows, *draws))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable label, or for tags a 0/1 matrix."""
        return likeliest(self.predict_proba(X), self.classes_, self.multilabel_)

    def embed(self, X: Any) -> Any:
        """Return the features beside the vote, for strategies to measure distances."""
        rows = self._read(X)
        return self._posterior.embed(*rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.dict = tags.input_tags.categorical = True
        return tags


def _sample(answers: Answers) -> np.ndarray:
    """Return the rows of the pool to learn from: by preference, those with answers."""
    order = np.random.default_rng(0).permutation(len(answers.codes))
    abstains = answers.codes.max(axis=(1, 2)) < 0
    return np.sort(order[np.argsort(abstains[order], kind="stable")[:MAX_POOL]])
