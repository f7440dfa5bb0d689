"""coverage_sampling and auto_sampling: their picks, and the models that they take."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from modAL.models import ActiveLearner, Committee, CommitteeRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_blobs
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from skbayes_al import BBVILogisticRegression, BNNClassifier, GPClassifier
from skbayes_al._base import count_sketch
from skbayes_al.strategies import _auto, _coverage, auto_sampling, coverage_sampling
from skbayes_al.strategies import random_sampling as at_random

both = pytest.mark.parametrize("strategy", [auto_sampling, coverage_sampling])


@pytest.fixture
def blobs():
    return make_blobs(200, centers=np.eye(5) * 20, random_state=0)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_known", [0, 4])
def test_each_pick_adds_most_to_the_coverage(seed, n_known):
    rng = np.random.default_rng(seed)
    rows, known = rng.normal(size=(300, 3)), rng.normal(size=(n_known, 3))
    weights = rng.random(300)
    width = 0.3 * cdist(rows, rows, "sqeuclidean").mean()

    def coverage(picks):
        distances = cdist(rows, np.vstack([known, rows[picks]]), "sqeuclidean")
        return weights @ np.exp(-distances.min(axis=1) / width)

    expected = []
    for _ in range(6):
        expected.append(max(range(300), key=lambda j: coverage([*expected, j])))
    found = _coverage.greedy_cover(rows, weights, [known] * bool(n_known), 6)
    assert_array_equal(found, expected)


@both
@pytest.mark.parametrize(
    "model",
    [
        BNNClassifier(),
        LogisticRegression(),
        make_pipeline(StandardScaler(copy=False), BBVILogisticRegression()),
        make_pipeline(StandardScaler(), SelectKBest(k=2), LogisticRegression()),
        GridSearchCV(LogisticRegression(), {"C": [1, 2]}),
    ],
    ids=["net", "sklearn", "pipeline", "supervised step", "search"],
)
def test_an_unfitted_learner_finds_every_cluster_and_stays_unfitted(
    strategy, model, blobs
):
    X, y = blobs
    before = X.copy()
    positions, _ = ActiveLearner(model, strategy).query(X, n_instances=5)
    assert sorted(y[positions]) == [0, 1, 2, 3, 4]
    assert_array_equal(X, before)
    first = model[0] if hasattr(model, "steps") else model
    assert not hasattr(first, "n_features_in_")


@both
def test_text_starts_from_no_labels(strategy):
    topics = ["red apple pie", "blue whale song", "fast racing car"]
    pool = pd.Series([f"{topic} {i}" for i in range(10, 30) for topic in topics])
    model = make_pipeline(TfidfVectorizer(), BBVILogisticRegression())
    assert sorted(strategy(model, pool, 3, random_state=0) % 3) == [0, 1, 2]
    with pytest.raises(ValueError, match=r"not\s+numbers.*TextEmbedder"):
        strategy(BBVILogisticRegression(), pool, 3)


@both
def test_labelled_clusters_are_left_alone(strategy, blobs):
    X, y = blobs
    seed = np.concatenate([np.flatnonzero(y == label)[:2] for label in (0, 1, 2)])
    model = BBVILogisticRegression(random_state=0)
    learner = ActiveLearner(model, strategy, X[seed], y[seed])
    positions, _ = learner.query(X, n_instances=2, exclude=seed)
    assert sorted(y[positions]) == [3, 4]
    bare = strategy(model, X, 2, exclude=seed, X_labeled=X[seed])
    assert_array_equal(bare, positions)


def test_auto_covers_while_only_one_class_is_known(blobs):
    X, y = blobs
    seed = np.flatnonzero(y == 0)[:3]
    model = BBVILogisticRegression(classes=range(5), random_state=0)
    learner = ActiveLearner(model, auto_sampling, X[seed], y[seed])
    assert_array_equal(auto_sampling(learner, X, 4), coverage_sampling(learner, X, 4))


def test_auto_covers_for_a_regressor(blobs):
    X, y = blobs
    model = Ridge(random_state=0).fit(X[:9], y[:9])
    assert_array_equal(auto_sampling(model, X, 4), coverage_sampling(model, X, 4))


def test_auto_spreads_its_picks_along_the_boundary():
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    model = LogisticRegression(C=100).fit(X[:200], X[:200, 0] > 0)
    picked = X[auto_sampling(model, X, 5, random_state=0)]
    assert abs(picked[:, 0]).max() < 0.1
    assert np.diff(np.sort(picked[:, 1])).min() > 0.15


def test_a_process_with_many_labels_draws_for_few_rows_and_picks_alike(monkeypatch):
    X, y = make_blobs(1500, centers=3, cluster_std=2, random_state=0)
    model = make_pipeline(StandardScaler(), GPClassifier(random_state=0))
    model.fit(X[:200], y[:200])
    monkeypatch.setattr(_auto, "_SHORTLIST", 100)
    wanted = auto_sampling(model, X, 10, exclude=range(200))

    posterior, sizes = model[-1]._posterior, []
    average = posterior.average
    posterior.average = lambda X, *draws: sizes.append(len(X)) or average(X, *draws)
    monkeypatch.setattr(_auto, "_PRESCREEN_LABELS", 200)
    assert_array_equal(auto_sampling(model, X, 10, exclude=range(200)), wanted)
    assert sum(sizes) == 200
    X[700, 1] = np.nan
    with pytest.raises(ValueError, match="700"):
        auto_sampling(model, X, 10, exclude=range(200))


def test_auto_beats_random_on_digits():
    X, y = load_digits(return_X_y=True)

    def accuracy(strategy, seed):
        learner = ActiveLearner(LogisticRegression(random_state=seed), strategy)
        asked = []
        for _ in range(5):
            positions, rows = learner.query(X / 16, n_instances=10, exclude=asked)
            learner.teach(rows, y[positions])
            asked.extend(positions)
        return learner.score(X / 16, y)

    best_random = max(accuracy(at_random, seed) for seed in range(5))
    assert accuracy(auto_sampling, 0) > best_random + 0.03


@both
def test_a_bad_row_is_named_unless_the_model_takes_it(strategy, blobs):
    X, y = blobs
    X[123, 2] = np.nan
    with pytest.raises(ValueError, match="Row 123"):
        strategy(LogisticRegression(), X, 2, exclude=[0, 5])
    forest = HistGradientBoostingClassifier(max_iter=2).fit(X, y)
    assert len(set(strategy(forest, X, 4))) == 4


@both
def test_labelled_rows_of_another_width_are_refused(strategy, blobs):
    with pytest.raises(ValueError, match="labelled rows have 3 features"):
        strategy(LogisticRegression(), blobs[0], 2, X_labeled=np.ones((2, 3)))


@both
@pytest.mark.parametrize("k", [1, 7, 200])
def test_a_batch_larger_than_a_group_is_still_distinct(strategy, blobs, k, monkeypatch):
    monkeypatch.setattr(_coverage, "_GROUP", 30)
    X, y = blobs
    assert len(set(strategy(LogisticRegression().fit(X, y), X, k))) == k


def test_sparse_rows_give_the_dense_rows_picks():
    values, chance = np.random.default_rng(0).random((2, 150, 60))
    X = sp.csr_array(values * (chance < 0.2))
    dense, sparse = (
        coverage_sampling(LogisticRegression(), pool, 5, random_state=0)
        for pool in (X.toarray(), X)
    )
    assert_array_equal(dense, sparse)


def test_the_projection_of_wide_rows_keeps_distances():
    X = np.random.default_rng(0).random((20, 30_000))
    sketch = count_sketch(30_000, 2048, np.random.default_rng(0))
    assert_allclose(pdist(X @ sketch), pdist(X), rtol=0.06)


def test_memory_does_not_grow_with_the_pool():
    X = np.random.default_rng(0).normal(size=(400_000, 4))
    model = LogisticRegression().fit(X[:50], X[:50, 0] > 0)
    peaks = []
    for n_rows in (20_000, 400_000):
        tracemalloc.start()
        auto_sampling(model, X[:n_rows], 5)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


class PlainStep:
    """The least that a Pipeline takes: no get_params and no fit_transform."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


class ReadsLabels(PlainStep):
    def fit(self, X, y=None):
        self.share_ = y.mean()
        return self


@both
@pytest.mark.parametrize("step", [PlainStep(), ReadsLabels()])
def test_a_users_own_step_starts_from_no_labels(strategy, step, blobs):
    X, y = blobs
    picks = strategy(make_pipeline(step, LogisticRegression()), X, 5)
    assert sorted(y[picks]) == [0, 1, 2, 3, 4]
    assert not vars(step)


@both
@pytest.mark.parametrize("nested", [False, True])
def test_a_frozen_step_keeps_what_it_learnt(strategy, nested, blobs):
    X, y = blobs
    noisy = np.c_[X, np.random.default_rng(0).normal(0, 1000, len(X))]
    step = FrozenEstimator(SelectKBest(k=5).fit(noisy, y))
    model = make_pipeline(make_pipeline(step) if nested else step, LogisticRegression())
    assert sorted(y[strategy(model, noisy, 5)]) == [0, 1, 2, 3, 4]


@both
def test_a_nested_pipeline_is_used_up_to_its_supervised_step(strategy):
    pool = ["red apple", "blue whale", "fast car"] * 10
    inner = make_pipeline(TfidfVectorizer(), "passthrough", SelectKBest(chi2, k=2))
    model = make_pipeline(inner, LogisticRegression())
    assert sorted(strategy(model, pool, 3) % 3) == [0, 1, 2]
    with pytest.raises(ValueError, match="invalid document"):
        strategy(model, [*pool, np.nan], 3)


@both
@pytest.mark.parametrize(
    ("kind", "model"), [(Committee, LogisticRegression), (CommitteeRegressor, Ridge)]
)
def test_a_committee_starts_from_no_labels(strategy, kind, model, blobs):
    X, y = blobs
    committee = kind([ActiveLearner(model()) for _ in range(2)], strategy)
    positions, rows = committee.query(X, n_instances=5)
    assert sorted(y[positions]) == [0, 1, 2, 3, 4]
    committee.teach(rows, y[positions])
    assert len(set(committee.query(X, n_instances=5)[0])) == 5


def _encoded(encoder):
    columns = make_column_transformer((encoder, ["kind"]), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=2),
        CalibratedClassifierCV(_encoded(OneHotEncoder()), cv=2),
        Committee([ActiveLearner(_encoded(OneHotEncoder()))]),
    ],
    ids=["tree", "wrapper", "committee"],
)
def test_auto_does_without_distances_if_the_model_takes_other_rows(model):
    x = np.random.default_rng(0).uniform(-5, 5, 400)
    X, y = pd.DataFrame({"x": x, "kind": pd.Categorical(["a", "b"] * 200)}), x > 0
    learner = model if isinstance(model, Committee) else ActiveLearner(model)
    with pytest.raises(ValueError, match="not numbers"):
        coverage_sampling(learner, X, 3)
    with pytest.warns(UserWarning, match="picks are random"):
        first = auto_sampling(learner, X, 60, exclude=range(100), random_state=0)
    assert len(set(first)) == 60
    assert first.min() >= 100
    learner.teach(X.iloc[first], y[first])
    with pytest.warns(UserWarning, match="uncertainty sampling, without diversity"):
        second = auto_sampling(learner, X, 10, exclude=first, random_state=0)
    assert len(set(second) - set(first)) == 10
    doubt = 1 - np.ptp(learner.predict_proba(X), axis=1)
    assert doubt[second].mean() >= np.median(doubt)
    if not isinstance(model, HistGradientBoostingClassifier):  # whose doubt is flat
        assert abs(x[second]).mean() < 1


def test_auto_starts_at_random_if_the_encoder_needs_labels():
    X = pd.DataFrame({"x": np.arange(20.0), "kind": ["a", "b"] * 10})
    with pytest.warns(UserWarning, match="picks are random"):
        assert len(set(auto_sampling(_encoded(TargetEncoder()), X, 4))) == 4


@both
def test_pandas_missing_value_counts_as_nan(strategy, blobs):
    X = blobs[0].copy()
    X[7, 2] = np.nan
    frame, model = pd.DataFrame(X).astype("Float64"), HistGradientBoostingClassifier()
    assert_array_equal(*(strategy(model, a, 4, random_state=0) for a in (X, frame)))
    with pytest.raises(ValueError, match="Row 7"):
        strategy(LogisticRegression(), frame, 4)


@both
def test_labelled_rows_with_reordered_columns_are_refused(strategy, blobs):
    X = pd.DataFrame(blobs[0], columns=list("abcde"))
    with pytest.raises(ValueError, match="same order"):
        strategy(LogisticRegression(), X, 2, X_labeled=X.iloc[:3, ::-1])


@pytest.mark.parametrize("sparse_pool", [False, True])
def test_wide_labelled_rows_may_be_dense_or_sparse(sparse_pool):
    X = np.eye(3, 3000)[np.arange(30) % 3]
    pool, known = (sp.csr_array(X), X[:2]) if sparse_pool else (X, sp.csr_array(X[:2]))
    assert coverage_sampling(LogisticRegression(), pool, X_labeled=known)[0] % 3 == 2
