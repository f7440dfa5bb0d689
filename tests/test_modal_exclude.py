"""`exclude` with strategies that know nothing of it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from modAL import acquisition, batch, disagreement, uncertainty
from modAL.models import ActiveLearner, BayesianOptimizer, Committee, CommitteeRegressor
from modAL.utils.combination import make_query_strategy
from numpy.testing import assert_array_equal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression

from skbayes_al.strategies import margin_sampling

pytestmark = pytest.mark.modal

X = np.random.default_rng(0).normal(size=(40, 2))
Y, HEIGHT = (X[:, 0] > X[:, 1]).astype(int), -np.sum(X**2, axis=1)


def classifier(strategy=uncertainty.margin_sampling, rows=slice(10)):
    return ActiveLearner(LogisticRegression(), strategy, X[rows], Y[rows])


def regressor(strategy=acquisition.max_EI, rows=slice(10)):
    return BayesianOptimizer(
        GaussianProcessRegressor(optimizer=None, alpha=1e-3),
        strategy,
        X[rows],
        HEIGHT[rows],
    )


def own(learner, X, n_instances=1):
    return np.argsort(X[:, 0])[:n_instances].tolist()


HALVES = slice(10), slice(10, 20)
LEARNERS = {
    "EI": regressor,
    "PI": partial(regressor, acquisition.max_PI),
    "UCB": partial(regressor, partial(acquisition.max_UCB, beta=2)),
    "margin": classifier,
    "entropy": partial(classifier, partial(uncertainty.entropy_sampling)),
    "batch": partial(classifier, batch.uncertainty_batch_sampling),
    "own": partial(classifier, own),
    "committee": lambda: Committee(
        [classifier(rows=half) for half in HALVES],
        disagreement.max_disagreement_sampling,
    ),
    "regressors": lambda: CommitteeRegressor([regressor(rows=half) for half in HALVES]),
}


@pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)
def test_excluding_rows_is_deleting_them_with_the_positions_kept(make):
    learner = make()
    asked = [0, 1, *learner.query(X, n_instances=3)[0]]
    positions, rows = learner.query(X, n_instances=3, exclude=asked)
    wanted = learner.query(np.delete(X, asked, axis=0), n_instances=3)[1]
    assert_array_equal(rows, wanted)
    assert_array_equal(X[positions], wanted)


def test_a_search_asks_for_every_row_once_and_then_says_so():
    optimizer, asked, sizes = regressor(), list(range(10)), []
    while len(asked) < 40:
        positions, rows = optimizer.query(X, n_instances=13, exclude=asked)
        optimizer.teach(rows, HEIGHT[positions])
        asked.extend(positions)
        sizes.append(len(positions))
    assert sizes == [13, 13, 4]
    assert sorted(asked) == list(range(40))
    with pytest.raises(ValueError, match="exclude leaves the pool empty"):
        optimizer.query(X, exclude=asked)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "form", [sp.csr_array, np.ndarray.tolist, partial(pd.DataFrame, index=range(9, 49))]
)
@pytest.mark.parametrize("exclude", [None, [], {3, 30}, np.arange(40) < 25])
def test_any_pool_and_any_form_of_exclude_give_our_strategys_picks(form, exclude):
    learner = classifier()
    positions, _ = learner.query(form(X), n_instances=4, exclude=exclude)
    assert set(positions) == set(margin_sampling(learner, X, 4, exclude=exclude))


def test_a_combined_strategy_may_pick_a_single_position():
    learner = classifier(make_query_strategy(lambda _, X: X[:, 0], np.argmax))
    second, best = np.argsort(X[:, 0])[-2:]
    assert learner.query(X, exclude=[best])[0] == second


def test_a_function_that_passes_its_keywords_on_gets_the_whole_pool():
    def wrapped(learner, X_pool, **options):
        assert len(X_pool) == 40
        return margin_sampling(learner, X_pool, **options)

    assert classifier(wrapped).query(X, exclude=range(39))[0] == [39]
