"""Draws from scikit-learn's models and modAL's committees, and chunks in Pipelines."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from modAL.models import ActiveLearner, Committee, CommitteeRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as k
from sklearn.linear_model import ARDRegression, BayesianRidge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skbayes_al import (
    BBVILogisticRegression,
    BNNRegressor,
    predict_proba_samples,
    predict_samples,
    strategies,
)
from skbayes_al._draws import _chunks
from skbayes_al.strategies import bald_sampling, variance_sampling

rng = np.random.default_rng(0)
X, POOL = rng.normal(1, 1, size=(24, 3)), rng.normal(1, 1.5, size=(40, 3))
Y = np.array(["owl", *["cat", "dog"] * 11, "cat"])  # a bootstrap often misses the owl
TARGET = 5 * X[:, 0] + np.sin(X[:, 1]) + rng.normal(0, 0.3, 24) + 20
SMALL = {"n_estimators": 8, "random_state": 0}


def committee(kind, model, y):
    parts = slice(0, 12), slice(12, 24), slice(6, 18)
    return kind(
        [ActiveLearner(clone(model), X_training=X[p], y_training=y[p]) for p in parts]
    )


CLASSIFIERS = [
    RandomForestClassifier(min_samples_leaf=3, **SMALL).fit(X, Y),
    make_pipeline(StandardScaler(), ExtraTreesClassifier(**SMALL)).fit(X, Y),
    BaggingClassifier(KNeighborsClassifier(3), max_features=2, **SMALL).fit(X, Y),
    BaggingClassifier(RidgeClassifier(), **SMALL).fit(X, Y),
    committee(Committee, KNeighborsClassifier(3), Y),
]
ENSEMBLES = [
    RandomForestRegressor(**SMALL).fit(X, TARGET),
    RandomForestRegressor(**SMALL).fit(X, X[:, :2]),
    BaggingRegressor(BayesianRidge(), max_features=2, **SMALL).fit(X, TARGET),
    committee(CommitteeRegressor, BayesianRidge(), TARGET),
]
POSTERIORS = [
    BayesianRidge().fit(X, TARGET),
    ARDRegression().fit(X, TARGET),
    make_pipeline(StandardScaler(), GaussianProcessRegressor(optimizer=None)).fit(X, X),
]


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_members_are_draws_whose_mean_is_the_prediction(model):
    draws = predict_proba_samples(model, POOL)
    assert_allclose(draws.mean(0), model.predict_proba(POOL), atol=1e-12)
    assert_array_equal(predict_proba_samples(model, POOL, 2), draws[:2])
    scores = entropy(draws.mean(0), axis=1) - entropy(draws, axis=2).mean(0)
    assert_allclose(scores[bald_sampling(model, POOL, 5)], np.sort(scores)[:-6:-1])
    for name in ("batchbald", "epig", "power_bald", "mean_std"):
        assert len(set(getattr(strategies, f"{name}_sampling")(model, POOL, 5))) == 5
    with pytest.raises(ValueError, match=f"its {len(draws)} members"):
        bald_sampling(model, POOL, n_samples=9)


def test_a_forest_checks_its_columns_and_takes_gaps_and_sparse_rows():
    frame = pd.DataFrame(X, columns=list("abc")).mask(X > 2.5)
    forest = RandomForestClassifier(**SMALL).fit(frame, Y)
    assert_allclose(
        predict_proba_samples(forest, frame).mean(0), forest.predict_proba(frame)
    )
    with pytest.raises(ValueError, match="same order"):
        predict_proba_samples(forest, frame[list("cba")])
    sparse = predict_proba_samples(CLASSIFIERS[0], sp.csr_array(POOL))
    assert_array_equal(sparse, predict_proba_samples(CLASSIFIERS[0], POOL))


@pytest.mark.parametrize("model", ENSEMBLES)
def test_regressors_members_are_draws(model):
    assert_allclose(predict_samples(model, POOL).mean(0), model.predict(POOL))


@pytest.mark.parametrize("model", ENSEMBLES + POSTERIORS)
def test_a_draw_is_one_function_in_every_call(model):
    draws = predict_samples(model, POOL)
    assert_allclose(predict_samples(model, POOL[[31, 2]], 2), draws[:2, [31, 2]])
    assert not np.allclose(predict_samples(model, POOL, random_state=3), draws)
    assert len(set(variance_sampling(model, POOL, 5))) == 5


@pytest.mark.parametrize("model", POSTERIORS[:2])
def test_linear_draws_have_the_posteriors_covariance(model):
    draws = predict_samples(model, POOL[:5], 20_000)
    kept = model.coef_ != 0
    centred = (POOL[:5] - X.mean(0))[:, kept]
    expected = centred @ model.sigma_ @ centred.T
    assert_allclose(np.cov(draws.T), expected, atol=0.04 * expected.max())
    assert_allclose(draws.mean(0), model.predict(POOL[:5]), atol=0.01)


def test_linear_draws_do_not_depend_on_the_basis_of_tied_variances():
    wide = np.random.default_rng(0).normal(size=(12, 30))
    first, second = (
        predict_samples(BayesianRidge().fit(wide[rows], wide[rows, 0]), wide)
        for rows in ([0, 1, 2, 3, 4], [4, 2, 0, 3, 1])
    )
    assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "width"),
    [
        (3 * k.RBF([1, 2, 4]), 3),
        (k.Matern(2, nu=1.5) + k.RBF(), 3),
        (k.Matern(nu=0.5), 2),
        (k.RationalQuadratic(2, 0.5) + 1, 3),
        (k.DotProduct(2) ** 2, 3),
        (k.ExpSineSquared(1, 2) * k.RBF(3), 1),
    ],
    ids=str,
)
def test_a_process_draws_have_the_posteriors_covariance(kernel, width):
    noisy = kernel + k.WhiteKernel(0.2)
    model = GaussianProcessRegressor(noisy, alpha=0.1, optimizer=None, normalize_y=True)
    model.fit(X[:, :width], TARGET)
    rows = POOL[:6, :width]
    mean, expected = model.predict(rows, return_cov=True)
    expected -= 0.2 * TARGET.var() * np.eye(6)
    draws, std = predict_samples(model, rows, 2000), np.sqrt(expected.diagonal())
    assert_allclose((np.cov(draws.T) - expected) / np.outer(std, std), 0, atol=0.2)
    assert_allclose((draws.mean(0) - mean) / std, 0, atol=0.1)


def test_what_cannot_be_sampled_is_refused_by_name():
    model = GaussianProcessRegressor(k.PairwiseKernel(metric="rbf"), optimizer=None)
    for unfitted in (model, BayesianRidge(), TransformedTargetRegressor()):
        with pytest.raises(NotFittedError):
            variance_sampling(unfitted, POOL)
    with pytest.raises(TypeError, match="PairwiseKernel"):
        variance_sampling(model.fit(X, TARGET), POOL)
    with pytest.raises(TypeError, match="LinearRegression has none"):
        variance_sampling(TransformedTargetRegressor().fit(X, TARGET), POOL)


def test_draws_of_a_transformed_target_are_in_its_own_units():
    net = make_pipeline(StandardScaler(), BNNRegressor(max_epochs=2, random_state=0))
    model = TransformedTargetRegressor(net, func=np.log, inverse_func=np.exp)
    learner = ActiveLearner(model, variance_sampling, X, TARGET)
    draws = np.exp(
        model.regressor_[1].predict_samples(model.regressor_[0].transform(POOL))
    )
    assert_allclose(predict_samples(learner, POOL), draws, rtol=1e-5)
    assert_array_equal(learner.query(POOL, 3)[0], np.argsort(-draws.var(0))[:3])


def test_several_targets_count_alike_whatever_their_units():
    class Scaled:
        def __init__(self, units):
            self.units = units

        def predict_samples(self, X):
            return np.stack([X[:, :2], -X[:, :2]]) * self.units

    squares = POOL[:, :2] ** 2
    expected = np.argsort(-(squares / squares.mean(0)).sum(1))[:10]
    for units in ([1, 1], [1e-3, 1e6]):
        assert_array_equal(variance_sampling(Scaled(units), POOL, 10), expected)


FILES = rng.normal(size=(300, 500))
PATHS = [f"{i}.png" for i in range(300)]


@pytest.fixture
def loader(monkeypatch):
    """A step that turns names into rows of which a chunk holds 70."""
    monkeypatch.setattr(_chunks, "_MAX_BYTES", 70 * FILES[0].nbytes)
    sizes = []

    def load(paths):
        sizes.append(len(paths))
        return FILES[[int(path[:-4]) for path in np.ravel(paths)]]

    return FunctionTransformer(load), sizes


def head():
    return BBVILogisticRegression(random_state=0, n_samples=10)


@pytest.mark.parametrize(
    "name",
    sorted(
        set(strategies.__all__)
        - {"thompson_sampling", "ucb_sampling", "variance_sampling"}
    ),
)
def test_chunks_are_sized_by_what_the_transformers_give(name, loader):
    step, sizes = loader
    model = make_pipeline(make_pipeline(step, PCA(3, random_state=0)), head())
    learner = ActiveLearner(model, getattr(strategies, name), PATHS[:10], [0, 1] * 5)
    learner.query(PATHS, 3)
    assert max(sizes) == (10 if name == "random_sampling" else 70)


@pytest.mark.parametrize(("n_components", "most"), [(3, 70), (100, 140)])
def test_steps_are_fitted_without_labels_on_one_chunk(n_components, most, loader):
    step, sizes = loader
    strategies.auto_sampling(make_pipeline(step, PCA(n_components), head()), PATHS, 3)
    assert max(sizes) == most


@pytest.mark.parametrize("where", ["top", "union", "columns", "committee"])
def test_draws_and_queries_find_a_loader_wherever_it_is(where, loader):
    step, sizes = loader
    steps = make_pipeline(step, PCA(3, random_state=0))
    steps = {
        "union": make_union(steps),
        "columns": make_column_transformer((steps, "path")),
    }.get(where, steps)
    pool = pd.DataFrame({"path": PATHS})
    pipeline = make_pipeline(steps, head())
    model = ActiveLearner(pipeline, X_training=pool[:10], y_training=[0, 1] * 5)
    model = Committee([model]) if where == "committee" else model
    draws = predict_proba_samples(model, pool, random_state=np.random.default_rng(0))
    strategies.margin_sampling(model, pool)
    assert max(sizes) == 70
    if where != "committee":
        features = pipeline[0].transform(pool)
        whole = pipeline[1].predict_proba_samples(
            features, None, np.random.default_rng(0)
        )
        assert_allclose(draws, whole)
