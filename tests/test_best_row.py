"""ucb_sampling and thompson_sampling, and modAL's optimizer around GPRegressor."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.acquisition import max_EI, max_PI, max_UCB
from modAL.models import ActiveLearner, BayesianOptimizer, Committee, CommitteeRegressor
from numpy.testing import assert_array_equal
from scipy.stats import chisquare
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skbayes_al import BNNRegressor, GPRegressor
from skbayes_al._draws import _chunks
from skbayes_al.experiments import compare_strategies
from skbayes_al.strategies import (
    _search,
    coverage_sampling,
    thompson_sampling,
    ucb_sampling,
)

both = pytest.mark.parametrize("strategy", [ucb_sampling, thompson_sampling])

POOL = np.random.default_rng(0).uniform(-1, 1, (300, 3))
POOL.flags.writeable = False
TARGET = -((POOL - 0.4) ** 2).sum(axis=1)
X, Y = POOL[:15], TARGET[:15]
ROWS = np.arange(200.0)[:, None]


class Table:
    """A user's model with one set of draws, in which each row names its column."""

    def __init__(self, draws):
        self.draws, self.n_rows_read = draws, 0

    def predict_samples(self, X):
        self.n_rows_read += len(X)
        return self.draws[:, np.asarray(X, int)[:, 0]]


class Waves(RegressorMixin, BaseEstimator):
    """Draws smooth functions from a prior, and notes the seeds that it is given."""

    def __init__(self, random_state=0):
        self.random_state = random_state

    def fit(self, X, y):
        self.n_samples_fit_, self.seeds_ = len(y), set()
        return self

    def predict_samples(self, X, n_samples=20, random_state=None):
        self.seeds_.add(random_state)
        rng = np.random.default_rng(random_state or 0)
        X = X.toarray() if sp.issparse(X) else np.asarray(X)
        return np.sin(np.einsum("nd,sd->sn", X, rng.normal(size=(n_samples, 3))))


def correlated_draws(n_draws):
    rng = np.random.default_rng(1)
    draws = rng.normal(size=(n_draws, 4)) @ rng.normal(size=(4, 200))
    return draws + rng.normal(size=draws.shape) + rng.normal(size=200)


@pytest.fixture(params=[False, True], ids=["one pass", "many passes"])
def any_shortlist(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(_chunks, "_MAX_ROWS", 16)
        monkeypatch.setattr(_search, "_SHORTLIST", 3)
        monkeypatch.setattr(_search, "_LEAST_PER_TURN", 2)


@pytest.mark.parametrize("beta", [0, 1, 3])
@pytest.mark.parametrize("sign", [1, -1])
def test_ucb_is_the_bound_of_a_conditioned_dense_covariance(beta, sign, any_shortlist):
    draws, expected = correlated_draws(30), []
    covariance = np.cov(draws.T, bias=True)
    for _ in range(50):  # more than there are draws
        bound = sign * draws.mean(axis=0) + beta * np.sqrt(covariance.diagonal())
        bound[expected] = -np.inf
        expected.append(pick := bound.argmax())
        column = covariance[pick]
        covariance = covariance - np.outer(column, column) / (2 * column[pick])
    picks = ucb_sampling(Table(draws), ROWS, 50, beta=beta, maximize=sign > 0)
    assert picks.dtype == np.intp
    assert_array_equal(picks, expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_thompson_takes_each_draws_best_row_left_in_turn(sign, any_shortlist):
    draws = correlated_draws(7)
    picks = thompson_sampling(Table(draws), ROWS, 30, maximize=sign > 0, random_state=0)
    left, turns = sign * draws, []
    for pick in picks:
        turns.append(set(np.flatnonzero(left.argmax(axis=1) == pick)))
        left[:, pick] = -np.inf
    by_turn = [set.intersection(*turns[first::7]) for first in range(7)]
    assert sorted(map(sorted, by_turn)) == [[draw] for draw in range(7)]


def test_thompson_picks_a_row_as_often_as_it_is_the_best():
    model = BayesianRidge().fit(X[:8], Y[:8])
    pool = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1]])
    weights = np.random.default_rng(0).multivariate_normal(
        model.coef_, model.sigma_, 200_000
    )
    chances = np.bincount(weights.argmax(axis=1)) / len(weights)
    assert chances.min() > 0.02
    # With two draws a query, only fresh ones can give these shares.
    picks = [
        thompson_sampling(model, pool, n_samples=2, random_state=seed)[0]
        for seed in range(400)
    ]
    assert chisquare(np.bincount(picks, minlength=3), 400 * chances).pvalue > 0.001


def test_thompson_draws_other_functions_in_each_round(any_shortlist):
    def seeds(n_labels=15, **options):
        model = Waves().fit(POOL[:n_labels], TARGET[:n_labels])
        thompson_sampling(model, POOL, 30, **options)
        (seed,) = model.seeds_  # one set of functions for all chunks and passes
        return seed

    assert seeds() == seeds() == seeds(random_state=0)
    assert (
        len({None, seeds(), seeds(16), seeds(exclude=[0]), seeds(random_state=1)}) == 5
    )


@both
def test_an_ordinary_batch_reads_the_pool_once(strategy):
    model = Table(np.random.default_rng(0).normal(size=(50, 9000)))
    strategy(model, np.arange(9000)[:, None], 40, random_state=0)
    assert model.n_rows_read == 9000


@both
@pytest.mark.parametrize("offset", [0, 1e9])
def test_near_copies_wait_until_no_other_row_is_left(strategy, offset, any_shortlist):
    rng = np.random.default_rng(0)
    kinds = np.arange(200) % 5
    draws = rng.normal(size=(20, 5)) + np.array([0, 0, 0, 0, 9])
    model = Table(offset + draws[:, kinds] + rng.normal(0, 0.01, (20, 200)))
    picks = strategy(model, ROWS, 8, random_state=0)
    assert sorted(kinds[picks[:5]]) == [0, 1, 2, 3, 4]
    assert_array_equal(kinds[picks[5:]], 4)
    assert len(set(picks)) == 8


@both
def test_a_batch_from_a_fine_grid_is_spread_out(strategy):
    model = GaussianProcessRegressor(RBF(0.3), optimizer=None, random_state=0)
    model.fit([[0], [0.5], [1]], [0, 1, 0])
    grid = np.linspace(0, 1, 2000)
    picks = strategy(model, grid[:, None], 5)
    assert np.diff(np.sort(grid[picks])).min() > 5 / 2000


@both
def test_copies_of_rows_being_asked_for_are_passed_over(strategy):
    draws = correlated_draws(20)
    draws[:, [0, 1]] = draws[:, [0]] + 50
    model = Table(draws)
    pick = partial(strategy, X_pool=ROWS, exclude=[0], random_state=0)
    assert pick(model, X_labeled=ROWS[:0]) == 1
    assert pick(model, X_labeled=ROWS[[0, 7]]) != 1
    learner = ActiveLearner(model)
    learner.X_training = ROWS[[7]]
    assert pick(learner, X_labeled=ROWS[[0, 7]]) != 1
    learner.X_training = ROWS[[0]]  # the draws have allowed for this label
    assert pick(learner, X_labeled=ROWS[[0, 7]]) == 1


def committee():
    members = [RandomForestRegressor(3, random_state=seed) for seed in range(4)]
    return CommitteeRegressor([ActiveLearner(m, ucb_sampling, X, Y) for m in members])


@both
@pytest.mark.parametrize(
    "model",
    [
        GPRegressor(random_state=0),
        BNNRegressor(max_epochs=30, n_samples=10, random_state=0),
        RandomForestRegressor(10, random_state=0),
        GaussianProcessRegressor(optimizer=None, normalize_y=True, random_state=0),
        make_pipeline(StandardScaler(), BayesianRidge()),
        TransformedTargetRegressor(BayesianRidge(), transformer=StandardScaler()),
        committee,
    ],
    ids=["ours", "net", "forest", "process", "pipeline", "transformed", "committee"],
)
def test_any_regressor_with_draws_finds_both_ends(strategy, model):
    model = model() if callable(model) else clone(model).fit(X, Y)
    highest = strategy(model, POOL, 20, random_state=0)
    lowest = strategy(model, POOL, 20, random_state=0, maximize=False)
    assert len(set(highest)) == len(set(lowest)) == 20
    low, high = np.quantile(TARGET, [0.35, 0.6])
    assert TARGET[lowest].mean() < low < high < TARGET[highest].mean()


@both
def test_excluding_is_deleting_whatever_the_chunks(strategy, monkeypatch):
    pool, model = POOL[np.arange(60) % 4], Waves().fit(X, Y)  # full of ties
    exclude = [0, 3, 4, 17, 59]
    kept = np.delete(np.arange(60), exclude)
    expected = kept[strategy(model, pool[kept], 16, subsample=45)]
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 7)
    monkeypatch.setattr(_search, "_SHORTLIST", 3)
    monkeypatch.setattr(_search, "_LEAST_PER_TURN", 2)
    picks = strategy(model, pool, 16, exclude=exclude, subsample=45)
    assert_array_equal(picks, expected)


@both
def test_the_end_of_the_pool(strategy):
    model, asked = Waves().fit(X, Y), []
    for size in (10, 10, 3):
        asked.extend(picks := strategy(model, POOL[:23], 10, exclude=asked))
        assert len(picks) == size
    assert sorted(asked) == list(range(23))
    with pytest.raises(ValueError, match="covers all 23 rows"):
        strategy(model, POOL[:23], exclude=asked)


@both
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        torch.tensor,
        sp.csc_array,
        lambda X: pd.DataFrame(X, index=1000 + np.arange(len(X))[::-1]),
    ],
)
def test_containers_give_the_arrays_picks(strategy, convert):
    pick = partial(strategy, Waves().fit(X, Y), n_instances=10, exclude=range(0, 99, 3))
    assert_array_equal(
        pick(convert(POOL), X_labeled=convert(X)), pick(POOL, X_labeled=X)
    )


@both
def test_text_is_searched_from_no_labels(strategy):
    texts = [f"{'good ' * (i % 5)}thing{' long' * (i // 5)}" for i in range(100)]
    model = make_pipeline(TfidfVectorizer(), GPRegressor(random_state=0))
    learner, asked = ActiveLearner(model, strategy), []
    for _ in range(3):
        positions, rows = learner.query(texts, 6, exclude=asked)
        learner.teach(rows, positions % 5.0)
        asked.extend(positions)
    assert np.mean(positions % 5) > 2.5


@both
def test_ties_are_broken_uniformly(strategy, any_shortlist):
    model = Table(np.tile([[0.0], [1.0]], 10))
    picks = [strategy(model, ROWS[:10], random_state=seed)[0] for seed in range(200)]
    assert chisquare(np.bincount(picks, minlength=10)).pvalue > 0.001


@both
def test_equal_draws_warn_and_pick_greedily(strategy):
    values = np.random.default_rng(0).normal(size=200)
    with pytest.warns(UserWarning, match="greedy, by its prediction alone") as caught:
        picks = strategy(Table(np.tile(values, (50, 1))), ROWS, 9)
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(picks, np.argsort(-values)[:9])
    with pytest.warns(UserWarning, match="draws are equal"):
        picks = strategy(Table(np.ones((3, 200))), ROWS, 40, random_state=0)
    assert set(picks // 50) == {0, 1, 2, 3}


@both
def test_an_unfitted_model_covers_the_pool(strategy):
    model = GPRegressor(random_state=0)
    expected = coverage_sampling(model, POOL, 5, X_labeled=X)
    assert_array_equal(strategy(model, POOL, 5, X_labeled=X), expected)
    inner = make_pipeline(TfidfVectorizer(), GPRegressor())
    with pytest.warns(UserWarning, match="picks are random") as caught:
        picks = strategy(TransformedTargetRegressor(inner), list("abcdefg"), 3)
    assert [warning.filename for warning in caught] == [__file__]
    assert len(set(picks)) == 3


@both
def test_wrong_models_and_arguments_are_refused(strategy):
    fitted = RandomForestClassifier(3).fit(X, Y > -1)
    for model in (fitted, clone(fitted), Committee([ActiveLearner(fitted)])):
        with pytest.raises(TypeError, match=r"a classifier\. .* relevance_sampling"):
            strategy(model, POOL)
    with pytest.raises(TypeError, match="predict_samples method, and LinearRegression"):
        strategy(LinearRegression().fit(X, Y), POOL)
    with pytest.raises(ValueError, match="has 2 targets"):
        strategy(RandomForestRegressor(3).fit(X, np.c_[Y, Y]), POOL)
    with pytest.raises(ValueError, match="maximize must be True or False; got 'min'"):
        strategy(GPRegressor(), POOL, maximize="min")
    with pytest.raises(ValueError, match="beta must be a finite, non-negative"):
        ucb_sampling(GPRegressor(), POOL, beta=-1)


@both
def test_a_column_is_one_target(strategy):
    draws, pick = correlated_draws(9), partial(strategy, n_instances=5, random_state=0)
    assert_array_equal(pick(Table(draws[..., None]), ROWS), pick(Table(draws), ROWS))


@both
@pytest.mark.parametrize("model", [Waves(), BayesianRidge()])
def test_a_bad_row_is_named(strategy, model, any_shortlist):
    pool, model = POOL.copy(), clone(model).fit(X, Y)
    pool[[9, 137], 1] = np.nan
    with pytest.raises(ValueError, match=r"[Rr]ow 137 "):
        strategy(model, pool, exclude=[2, 9])
    with pytest.raises(ValueError, match=r"(?s)[Rr]ow 9 .* the labelled rows"):
        strategy(model, POOL, X_labeled=pool[:20])


@both
def test_a_query_changes_no_state_and_is_quiet(strategy, capsys):
    model, given = GPRegressor(random_state=0).fit(X, Y), np.random.default_rng(1)
    before = pickle.dumps((model, given, np.random.get_state()))  # noqa: NPY002
    strategy(model, POOL, 5, random_state=given)
    assert pickle.dumps((model, given, np.random.get_state())) == before  # noqa: NPY002
    assert capsys.readouterr() == ("", "")
    strategy(model, POOL, exclude=[0], progress=True)
    assert "299/299" in capsys.readouterr().err


@both
def test_memory_does_not_grow_with_the_pool(strategy, peak_of):
    pool, model = np.random.default_rng(0).normal(size=(600_000, 3)), Waves().fit(X, Y)

    def peak(n_rows):
        return peak_of(strategy, model, pool[:n_rows], 10, n_samples=10)

    assert peak(600_000) < 1.05 * peak(100_000)  # UCB reads both pools twice


def test_experiments_know_the_strategies_by_name():
    arms, model = ["ucb", "thompson", "random"], GPRegressor(random_state=0)
    results = compare_strategies(
        model, arms, POOL, TARGET, X, Y, n_initial=10, n_steps=1, n_repeats=1
    )
    last = results[results.step == 1].set_index("strategy")["picked"]
    means = last.map(lambda positions: TARGET[list(positions)].mean())
    assert means.idxmin() == "random"


@pytest.mark.modal
@pytest.mark.parametrize("n_first", [0, 5])
@pytest.mark.parametrize(
    "strategy", [max_EI, max_PI, max_UCB, ucb_sampling, thompson_sampling]
)
def test_modals_optimizer_finds_the_best_row(strategy, n_first):
    first = (X[:n_first], Y[:n_first]) if n_first else ()
    optimizer = BayesianOptimizer(GPRegressor(random_state=0), strategy, *first)
    asked = list(range(n_first))
    for _ in range(12):
        positions, rows = optimizer.query(POOL, n_instances=3, exclude=asked)
        optimizer.teach(rows, TARGET[positions])
        asked.extend(positions)
        optimizer = pickle.loads(pickle.dumps(optimizer))
    assert len(set(asked)) == n_first + 36
    row, value = optimizer.get_max()
    assert_array_equal(row, POOL[TARGET.argmax()])
    assert value == TARGET.max()


@pytest.mark.modal
@pytest.mark.parametrize(
    "convert",
    [
        lambda X, y: (X.tolist(), y.tolist()),
        lambda X, y: (torch.tensor(X), torch.tensor(y)),
        lambda X, y: (X, y[:, None]),
        lambda X, y: (sp.csr_array(X), y),
        lambda X, y: (pd.DataFrame(X), pd.Series(y, np.arange(len(y))[::-1])),
        lambda X, y: (pd.DataFrame(X), pd.Series(y, 1000 + np.arange(len(y)))),
    ],
)
def test_the_optimizers_best_row_goes_by_position(convert):
    def check(start, stop):
        row, value = optimizer.get_max()
        best = start + TARGET[start:stop].argmax()
        row = row.toarray() if sp.issparse(row) else row
        assert_array_equal(np.ravel(np.asarray(row)), POOL[best])
        assert value == TARGET[best]

    optimizer = BayesianOptimizer(GPRegressor(), ucb_sampling, *convert(X[:4], Y[:4]))
    check(0, 4)
    optimizer.teach(*convert(POOL[4:60], TARGET[4:60]))
    check(0, 60)
    optimizer.fit(*convert(X[:4], Y[:4]))  # this forgets the better rows
    check(0, 4)


@pytest.mark.modal
def test_the_optimizer_refuses_several_targets_and_stays_as_it_was():
    optimizer = BayesianOptimizer(GPRegressor(), ucb_sampling)
    with pytest.raises(ValueError, match=r"one target; got y of shape \(15, 2\)"):
        optimizer.teach(X, np.c_[Y, Y])
    assert optimizer.X_training is None
    assert optimizer.get_max() == (None, -np.inf)
