import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes_al.embedding import NeighborSmoother, _smoother
from skbayes_al.strategies import auto_sampling

X, Y = make_blobs(500, n_features=40, centers=4, cluster_std=10, random_state=0)
POOL, NEW = X[:300], X[300:]


@pytest.fixture(scope="module")
def smoother():
    return NeighborSmoother().fit(POOL)


@pytest.fixture
def searches(monkeypatch):
    """The number of rows in each search for neighbours."""
    sizes, search = [], _smoother._Pool._search

    def counted(self, rows, k):
        sizes.append(len(rows))
        return search(self, rows, k)

    monkeypatch.setattr(_smoother._Pool, "_search", counted)
    return sizes


@pytest.mark.filterwarnings("ignore:NeighborSmoother has no pool")
@parametrize_with_checks([NeighborSmoother()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_equals_the_dense_computation(smoother):
    def weights(squares, ranks):
        kept = np.isin(squares.argsort().argsort(), ranks)
        last = np.sort(squares)[:, [ranks[-1]]]
        return normalize(kept * np.exp(-3 * squares / last), "l1")

    pool, rows = normalize(POOL), normalize(X)
    among = cdist(pool, pool, "sqeuclidean")
    graph = weights(among, range(1, 11))
    walk = 0.9 * normalize(np.maximum(graph, graph.T), "l1")
    powers = [np.linalg.matrix_power(walk, i) for i in range(11)]
    diffused = (0.1 * sum(powers[:10]) + powers[10]) @ pool
    squares = cdist(rows, pool, "sqeuclidean") + 1e-12
    within = np.minimum(np.sort(among)[:, 10] / squares, 1) ** 3
    shares = 0.85 * weights(squares, range(10)) * within
    mixed = (1 - shares.sum(1, keepdims=True)) * rows + shares @ diffused
    expected = normalize(mixed) * np.linalg.norm(X, axis=1, keepdims=True)
    assert_allclose(smoother.transform(X), expected, atol=1e-3)


def test_one_label_a_class_goes_further(smoother):
    first = np.unique(Y, return_index=True)[1]
    model = KNeighborsClassifier(1, metric="cosine")
    plain = model.fit(X[first], Y[first]).score(NEW, Y[300:])
    model = make_pipeline(smoother, model).fit(X[first], Y[first])
    assert model.score(NEW, Y[300:]) > plain + 0.1


def test_a_row_far_from_the_pool_is_left_nearly_alone():
    rng = np.random.default_rng(0)
    pool, stranger = 3 + rng.normal(size=(200, 40)), rng.normal(size=(1, 40))
    assert_allclose(
        NeighborSmoother().fit(pool).transform(stranger), stranger, atol=0.02
    )


def test_a_pool_row_and_its_near_copy_agree(smoother):
    nudged = POOL + np.random.default_rng(0).normal(0, 1e-4, POOL.shape)
    assert_allclose(smoother.transform(nudged), smoother.transform(POOL), atol=0.01)


def test_a_learner_never_searches_the_pool_again(smoother, searches):
    before = smoother.transform(POOL)
    learner = ActiveLearner(
        make_pipeline(smoother, LogisticRegression()), auto_sampling
    )
    for _ in range(3):
        picks, rows = learner.query(POOL, n_instances=8, random_state=0)
        learner.teach(rows, Y[picks])
    assert_array_equal(learner.estimator[0].transform(POOL), before)
    assert searches == []


def test_wrappers_that_clone_keep_the_pool(smoother, searches):
    columns = make_column_transformer((smoother, slice(0, 40)))
    found = columns.fit_transform(POOL[:20], Y[:20])
    assert_array_equal(found, smoother.transform(POOL[:20]))
    model = make_pipeline(smoother, LogisticRegression())
    assert cross_val_score(model, POOL[:60], Y[:60], cv=2).min() > 0.8
    assert searches == []


@pytest.mark.parametrize("setting", [{"n_neighbors": 4}, {"strength": 0.2}])
def test_a_refit_applies_new_settings_to_the_kept_pool(smoother, setting):
    before = smoother.transform(X)
    changed = clone(smoother).set_params(**setting).fit(X[:9], Y[:9]).transform(X)
    expected = NeighborSmoother(**setting).fit(POOL).transform(X)
    assert_allclose(changed, expected, atol=1e-3)
    assert np.abs(changed - before).max() > 1
    assert_array_equal(smoother.transform(X), before)


def test_labelled_rows_stand_in_for_a_pool_only_with_a_warning():
    smoother = NeighborSmoother()
    for n in (20, 40):
        with pytest.warns(UserWarning, match="has no pool"):
            smoother.fit(X[:n], Y[:n])
    assert_array_equal(
        smoother.transform(NEW), clone(smoother).fit(X[:40]).transform(NEW)
    )


def test_a_new_pool_replaces_the_old_unless_it_is_refused(smoother):
    refitted = NeighborSmoother().fit(pd.DataFrame(NEW).add_prefix("x")).fit(POOL)
    with pytest.raises(ValueError, match="Row 1 of X"):
        refitted.fit([[1.0, 2.0], [1e300, 0.0]])
    assert_array_equal(refitted.transform(X), smoother.transform(X))


def test_copies_and_zero_rows_change_nothing(smoother):
    zeros = np.zeros((30, 40))
    padded = NeighborSmoother().fit(np.vstack([zeros, POOL.repeat(10, axis=0)]))
    assert_array_equal(padded.transform(X), smoother.transform(X))
    assert_array_equal(padded.transform(zeros), zeros)


@pytest.mark.parametrize("pool", [X[:1], X[:2], X[:3], X[[0, 0]], X[:4], 0 * X[:5]])
def test_tiny_pools_keep_rows_apart(pool):
    found = NeighborSmoother().fit(pool).transform(X[:9])
    assert_allclose(np.linalg.norm(found, axis=1), np.linalg.norm(X[:9], axis=1), 1e-5)
    assert_array_equal(cdist(found, X[:9], "cosine").argmin(axis=0), range(9))


def test_no_strength_changes_nothing():
    assert_allclose(NeighborSmoother(strength=0).fit(POOL).transform(X), X, rtol=1e-5)


def test_chunks_change_nothing(smoother, monkeypatch):
    expected = smoother.transform(X)
    monkeypatch.setattr(_smoother, "_ROWS", 64)
    assert_allclose(NeighborSmoother().fit(POOL).transform(X), expected, atol=1e-4)
    with pytest.raises(ValueError, match="Row 500 of X"):
        smoother.transform(np.vstack([X, X[:1] * np.nan]))


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"n_neighbors": 0}, POOL, "n_neighbors must be an integer"),
        ({"strength": 1.5}, POOL, "from 0 to 1"),
        ({}, sp.csr_array(POOL), "X is sparse"),
    ],
)
def test_bad_input_is_named(settings, rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NeighborSmoother(**settings).fit(rows)


def test_a_pickle_keeps_the_pool_and_names_its_format(smoother):
    loaded = pickle.loads(pickle.dumps(smoother)).fit(X[:5], Y[:5])
    assert_array_equal(loaded.transform(X), smoother.transform(X))
    later = smoother.__getstate__() | {"_skbayes_al_format": 999}
    with pytest.raises(ValueError, match="Upgrade"):
        NeighborSmoother().__setstate__(later)


@pytest.mark.parametrize(("cell", "probes"), [(50, 4), (5, 1)])
def test_the_approximate_search_is_close_and_survives_a_pickle(
    smoother, monkeypatch, cell, probes
):
    pytest.importorskip("faiss")
    expected = smoother.transform(X)
    for name, value in {"_MAX_EXACT": 100, "_CELL": cell, "_PROBES": probes}.items():
        monkeypatch.setattr(_smoother, name, value)
    approximate = NeighborSmoother().fit(POOL)
    found = approximate.transform(X)
    assert 0 < np.linalg.norm(found - expected) < 0.4 * np.linalg.norm(X - expected)
    stored = pickle.dumps(approximate)
    assert b"faiss" not in stored
    assert_array_equal(pickle.loads(stored).transform(X), found)


def test_on_macos_faiss_is_never_loaded(smoother, monkeypatch):
    expected = smoother.transform(X)
    monkeypatch.setattr(_smoother, "_MAX_EXACT", 100)
    monkeypatch.setattr(_smoother, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.delattr(_smoother, "_approximate")
    assert_array_equal(NeighborSmoother().fit(POOL).transform(X), expected)


def test_a_large_pool_without_faiss_is_exact_and_says_so(smoother, monkeypatch):
    expected = smoother.transform(X)
    monkeypatch.setattr(_smoother, "_MAX_EXACT", 100)
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.warns(UserWarning, match=r"skbayes-al\[neighbors\]"):
        assert_array_equal(NeighborSmoother().fit(POOL).transform(X), expected)
