import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.models import ActiveLearner
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skbayes_al import BNNRegressor, GPRegressor
from skbayes_al.strategies import auto_sampling, coverage_sampling, random_sampling

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3))


class Drawn(RegressorMixin, BaseEstimator):
    """Linear functions about a steep mean, unsure of each column by its ``doubt``."""

    def __init__(self, doubt=(1, 1, 1), units=None):
        self.doubt = doubt
        self.units = units

    def fit(self, X, y):
        shape = (1 if self.units is None else len(self.units), 20, 3)
        self.slopes_ = np.random.default_rng(1).normal(size=shape) * self.doubt
        return self

    def predict_samples(self, X):
        draws = np.moveaxis(
            (self.slopes_ + np.array([5, 0, 0])) @ np.transpose(X), 0, -1
        )
        return draws[..., 0] if self.units is None else draws * self.units


def fitted(**settings):
    return Drawn(**settings).fit(X, X[:, 0])


@pytest.mark.parametrize("n_labeled", [0, 5])
def test_each_pick_most_lowers_the_variance_of_differences(n_labeled):
    model = fitted(doubt=(0.1, 1, 3))
    draws = model.predict_samples(X)
    cost = (draws[:, :, None] - draws[:, None]).var(axis=0)
    chosen = list(range(n_labeled))
    picks = auto_sampling(model, X, 8, exclude=chosen, X_labeled=X[chosen])
    for pick in picks:
        totals = [cost[n_labeled:, [*chosen, i]].min(1).sum() for i in range(len(X))]
        assert totals[pick] == pytest.approx(min(totals), rel=1e-5)
        chosen.append(pick)


def test_tenfold_copies_give_distinct_unlabelled_rows():
    pool = X[:30].repeat(10, axis=0)
    learner = ActiveLearner(Drawn(), auto_sampling, X[:10], X[:10, 0])
    picks, _ = learner.query(pool, n_instances=20)
    assert sorted(picks // 10) == list(range(10, 30))


def test_more_picks_than_distinct_rows_are_distinct_positions():
    picks = auto_sampling(fitted(), X[:3].repeat(10, axis=0), 8)
    assert len(set(picks)) == 8
    assert set(picks // 10) == {0, 1, 2}


def test_every_target_counts_whatever_its_units():
    def picks(*units):
        return auto_sampling(fitted(units=units), X, 8, random_state=0)

    assert_array_equal(picks(1e-9, 1e9), picks(1, 1))
    assert_array_equal(picks(1, 0), picks(1))
    assert set(picks(1, 1)) != set(picks(1))


def test_equal_draws_leave_the_features_to_cover():
    model, options = fitted(doubt=0), {"random_state": 0}
    assert_array_equal(
        auto_sampling(model, X, 6, **options), coverage_sampling(model, X, 6, **options)
    )


def test_a_row_with_nan_is_named():
    pool = RNG.normal(size=(2000, 3))
    pool[1001] = np.nan
    with pytest.raises(ValueError, match="Row 1001 of X"):
        auto_sampling(fitted(), pool, 3)


def test_memory_does_not_grow_with_the_pool(peak_of):
    def peak(n_rows):
        pool = RNG.normal(size=(n_rows, 3))
        return peak_of(lambda: auto_sampling(fitted(), pool, 2))

    assert peak(1_000_000) < 1.1 * peak(5000)


@pytest.mark.parametrize(
    "model",
    [
        GPRegressor(random_state=0),
        make_pipeline(StandardScaler(), GPRegressor(random_state=0)),
        BayesianRidge(),
        RandomForestRegressor(10, random_state=0),
        GaussianProcessRegressor(optimizer=None),
        make_pipeline(StandardScaler(), GaussianProcessRegressor(optimizer=None)),
    ],
)
def test_regressors_run_from_no_labels(model):
    pool, learner, asked = X.repeat(10, axis=0), ActiveLearner(model, auto_sampling), []
    for size in (1, 1, 8, 8):
        picks, rows = learner.query(pool, n_instances=size, random_state=0)
        learner.teach(rows, np.sin(rows).sum(axis=1))
        asked.extend(picks // 10)
    assert len(set(asked)) == 18


class Conditioned(Drawn):
    """It also knows its noise, which grows with the last column."""

    def predict_samples(self, X, n_samples=None):
        return super().predict_samples(X)

    def predict_variance(self, X):
        noise = np.multiply.outer(
            np.exp(np.asarray(X)[:, 2]), np.square(self.units or 1)
        )
        return self.predict_samples(X).var(axis=0), noise


@pytest.mark.parametrize("n_labeled", [0, 5])
def test_each_pick_most_lowers_the_other_rows_variance(n_labeled):
    model = Conditioned(doubt=(0.5, 1, 3)).fit(X, X[:, 0])
    prior = np.cov(model.predict_samples(X).T, bias=True)
    most = np.quantile(prior.diagonal()[n_labeled:], 0.9)
    cap = np.minimum(most / prior.diagonal(), 1) ** 0.5
    prior, noise = prior * np.outer(cap, cap), 2 * np.exp(X[:, 2])

    def variances(seen):
        among = prior[np.ix_(seen, seen)] + np.diag(noise[seen])
        return np.diag(prior - prior[:, seen] @ np.linalg.solve(among, prior[seen]))

    chosen = list(range(n_labeled))
    for pick in auto_sampling(model, X, 12, exclude=chosen, X_labeled=X[chosen]):
        gains = {}
        for i in set(range(len(X))) - set(chosen):
            falls = variances(chosen) - variances([*chosen, i])
            gains[i] = falls[n_labeled:].sum() - falls[i]
        assert gains[pick] == pytest.approx(max(gains.values()), rel=1e-3)
        chosen.append(pick)


def test_every_targets_variance_counts_whatever_its_units():
    def picks(*units):
        model = Conditioned(units=units).fit(X, X[:, 0])
        return auto_sampling(model, X, 8, random_state=0)

    assert_array_equal(picks(1e-9, 1e9), picks(1, 1))
    assert_array_equal(picks(1, 0), picks(1))
    assert picks(1, 1).tolist() != picks(1).tolist()


def test_the_process_asks_for_no_copy_while_other_rows_remain():
    y, pool = np.sin(X).sum(axis=1) + RNG.normal(size=80), X[:30].repeat(10, axis=0)
    learner = ActiveLearner(GPRegressor(random_state=0), auto_sampling, X[:10], y[:10])
    picks, _ = learner.query(pool, n_instances=20)
    assert sorted(picks // 10) == list(range(10, 30))
    assert len(set(learner.query(pool[:30], n_instances=8)[0])) == 8
    assert learner.query(pool[:1], n_instances=8)[0].tolist() == [0]


def test_the_process_picks_where_it_has_no_labels_and_not_where_some_are_awaited():
    pool = np.r_[np.linspace(-1, 1, 60), np.linspace(4, 6, 60), np.linspace(-6, -4, 50)]
    pool = pool[:, None]
    model = GPRegressor(random_state=0).fit(pool[:60:3], np.sin(3 * pool[:60:3, 0]))
    first = auto_sampling(model, pool, 1)[0]
    second = auto_sampling(
        model, pool, 1, X_labeled=pool[abs(pool - pool[first])[:, 0] < 2]
    )
    assert sorted(np.digitize([first, *second], [60, 120])) == [1, 2]


def test_the_process_learns_more_from_its_picks_than_from_random_ones():
    pool, errors = np.random.default_rng(1).uniform(-1, 1, (400, 3)), []
    y = np.sin(3 * pool[:, 0]) + 2 * pool[:, 1] * pool[:, 2]
    for strategy in (auto_sampling, random_sampling):
        for seed in range(4):
            learner, asked = ActiveLearner(GPRegressor(random_state=seed), strategy), []
            for _ in range(3):
                picks, rows = learner.query(pool, n_instances=10, exclude=asked)
                learner.teach(rows, y[picks])
                asked.extend(picks)
            errors.append(1 - learner.score(pool, y))
    assert np.mean(errors[:4]) < 0.6 * np.mean(errors[4:])


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, pd.DataFrame, sp.csr_array, torch.tensor]
)
@pytest.mark.parametrize("scaled", [False, True])
def test_a_process_picks_for_the_built_in_net_on_a_table(form, scaled):
    """The net is all but untrained, yet the picks go where one column is unknown."""
    pool = np.random.default_rng(0).uniform(-1, 1, (300, 5))
    seen = np.flatnonzero(pool[:, 0] < 0)[:40]
    net = BNNRegressor(max_epochs=1, random_state=0)
    model = make_pipeline(StandardScaler(with_mean=False), net) if scaled else net
    with warnings.catch_warnings(action="ignore"):  # of the short training
        learner = ActiveLearner(
            model, auto_sampling, form(pool[seen]), np.sin(6 * pool[seen, 0])
        )
    picks = learner.query(form(pool), n_instances=4, exclude=seen)[0]
    assert pool[picks, 0].min() > 0.1
    assert_array_equal(learner.query(form(pool), n_instances=4, exclude=seen)[0], picks)
    assert learner.estimator is model


@pytest.mark.parametrize("n_labeled", [0, 5])
def test_each_first_pick_most_lowers_the_discrepancy_from_the_pool(n_labeled):
    squares = cdist(X, X, "sqeuclidean")
    kernel = np.exp(-np.sqrt(squares / squares[n_labeled:, n_labeled:].mean()))

    def discrepancy(rows):
        return kernel[np.ix_(rows, rows)].mean() - 2 * kernel[rows, n_labeled:].mean()

    chosen, model = (
        list(range(n_labeled)),
        make_pipeline(FunctionTransformer(), Drawn()),
    )
    for pick in auto_sampling(model, X, 12, exclude=chosen, X_labeled=X[chosen]):
        others = set(range(len(X))) - set(chosen)
        assert pick == min(others, key=lambda i: discrepancy([*chosen, i]))
        chosen.append(pick)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_first_picks_hold_no_copies_of_a_common_row(form):
    rows = np.r_[np.zeros(200, int), np.arange(12)]
    picks = auto_sampling(GPRegressor(), form(X[rows]), 14)
    assert sorted(rows[picks[:12]]) == list(range(12))
    assert len(set(picks)) == 14
