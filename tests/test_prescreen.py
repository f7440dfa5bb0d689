import copy
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import BayesianRidge, LogisticRegression
from torch import nn

from skbayes_al import BNNClassifier
from skbayes_al.strategies import (
    bald_sampling,
    entropy_sampling,
    margin_sampling,
    mean_std_sampling,
    relevance_sampling,
    variance_sampling,
    variation_ratios_sampling,
)
from skbayes_al.uncertainty import bald

POOL = np.random.default_rng(0).normal(size=(2000, 6))


class Counting(ClassifierMixin, BaseEstimator):
    """Random linear models, with a list of each call's draws and rows."""

    def __init__(self, n_samples=100, random_state=0):
        self.n_samples = n_samples
        self.random_state = random_state

    def fit(self, X=None, y=None):
        self.classes_, self.calls_ = np.arange(4), []
        return self

    def predict_proba_samples(self, X, n_samples=None):
        rng = np.random.default_rng(0)
        mean = rng.normal(size=(6, 4))
        noise = rng.normal(size=(n_samples or self.n_samples, 6, 4))
        self.calls_.append((len(noise), len(X)))
        return softmax(np.einsum("nd,sdc->snc", X, mean + 0.3 * noise), axis=2)

    def predict_proba(self, X):
        return self.predict_proba_samples(X).mean(axis=0)


@pytest.mark.parametrize(
    "strategy",
    [
        *(bald_sampling, mean_std_sampling, entropy_sampling),
        *(variation_ratios_sampling, margin_sampling),
        partial(variation_ratios_sampling, votes=True),
        partial(relevance_sampling, target=1),
    ],
)
def test_a_fifth_of_the_draws_finds_rows_of_the_best_twentieth(strategy):
    model = Counting().fit()
    picks = strategy(model, POOL, 20, prescreen=True)
    assert model.calls_ == [(8, 2000), (28, 431), (100, 93)]
    assert len(set(picks) & set(strategy(model, POOL, 100))) == 20


def test_the_picks_are_in_the_exact_order_and_keep_to_the_candidates():
    model = Counting().fit()
    exclude = bald_sampling(model, POOL, 50)
    query = partial(bald_sampling, model, POOL, 20, exclude=exclude, subsample=1500)
    picks = query(prescreen=True)
    assert not set(picks) & set(exclude)
    assert len(set(picks) & set(query())) >= 16
    assert (np.diff(bald(model.predict_proba_samples(POOL[picks]))) < 0).all()
    assert_array_equal(query(prescreen=True), picks)


@pytest.mark.parametrize(
    ("n_rows", "n_picks", "n_samples"), [(12, 1, 100), (200, 150, 100), (2000, 1, 10)]
)
def test_a_query_with_little_to_gain_is_exact(n_rows, n_picks, n_samples):
    model = Counting().fit()
    bald_sampling(model, POOL[:n_rows], n_picks, n_samples=n_samples, prescreen=True)
    assert model.calls_ == [(n_samples, n_rows)]


def test_a_forests_members_are_counted_and_a_model_without_draws_is_exact():
    X, y = POOL[:60], POOL[:60, 0] > 0
    forest = RandomForestClassifier(40, min_samples_leaf=3, random_state=0).fit(X, y)
    picks = bald_sampling(forest, POOL, 20, prescreen=True)
    assert set(picks) != set(bald_sampling(forest, POOL, 20))
    assert set(picks) < set(bald_sampling(forest, POOL, 100))
    plain = partial(entropy_sampling, LogisticRegression().fit(X, y), POOL, 20)
    assert_array_equal(plain(prescreen=True), plain())


def test_a_bad_row_is_named_by_its_place_and_a_bad_setting_by_its_name():
    pool = POOL.copy()
    pool[1234] = np.nan
    with pytest.raises(ValueError, match="1234"):
        bald_sampling(Counting().fit(), pool, prescreen=True)
    with pytest.raises(ValueError, match="prescreen must be True or False"):
        bald_sampling(Counting().fit(), POOL, prescreen="yes")


def test_a_regressor_is_sifted_too(monkeypatch):
    model = BayesianRidge().fit(POOL[:12], POOL[:12, 0] + POOL[12:24, 1])
    exact, sizes, predict = variance_sampling(model, POOL, 100), [], model.predict
    monkeypatch.setattr(model, "predict", lambda X: sizes.append(len(X)) or predict(X))
    assert set(variance_sampling(model, POOL, 20, prescreen=True)) < set(exact)
    assert sum(sizes) == 1 + 2000 + 431 + 93


def test_a_small_ensemble_runs_each_member_once_a_row():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = BNNClassifier(posterior="ensemble", calibration=None, max_epochs=1)
    model.fit(X[:20], np.arange(20) % 2)
    draw, seen = model.predict_proba_samples, []
    model.predict_proba_samples = lambda X, *a, **k: (
        seen.append(len(X)) or draw(X, *a, **k)
    )
    counts = []
    for prescreen in (False, True):
        seen.clear()
        bald_sampling(model, X, 10, prescreen=prescreen)
        counts.append(sum(seen))
    assert counts[0] == counts[1] >= len(X)


def convolutional(early, late):
    """Fit a net with these dropout rates, and list the draws and rows of its calls."""
    torch.manual_seed(0)
    module = nn.Sequential(
        *(nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 4, 2), nn.ReLU(), nn.Dropout(early)),
        *(nn.Conv1d(4, 8, 2), nn.ReLU(), nn.Flatten(), nn.Dropout(late)),
        nn.Linear(32, 2),
    )
    model = BNNClassifier(module, max_epochs=10, lr=0.01, device="cpu", random_state=0)
    model.fit(POOL[:60], POOL[:60, 0] > 0)
    draw, calls = model.predict_proba_samples, []

    def spy(*args, **kwargs):
        draws = draw(*args, **kwargs)
        calls.append(draws.shape[:2])
        return draws

    model.predict_proba_samples = spy
    return model, calls


def test_rough_draws_are_those_of_the_net_without_dropout_before_convolutions():
    model, _ = convolutional(0.3, 0.5)
    exact = model.predict_proba_samples(POOL[:9])
    with model.posterior_._roughly():
        rough = model.predict_proba_samples(POOL[:9])
    assert_array_equal(model.predict_proba_samples(POOL[:9]), exact)
    assert not np.allclose(rough, exact, atol=0.01)
    model.module_[3].p = 0.0
    assert_array_equal(rough, model.predict_proba_samples(POOL[:9]))


def test_only_a_shortlist_runs_the_convolutions_once_a_draw():
    model, calls = convolutional(0.05, 0.5)
    picks = bald_sampling(model, POOL, 20, prescreen=True)
    assert calls == [(100, 2000), (100, 120)]
    assert_array_equal(picks, bald_sampling(model, POOL, 20))
    assert_array_equal(bald_sampling(model, POOL, 3, prescreen=True), picks[:3])


def test_rough_draws_that_miss_most_of_the_spread_give_way_to_halving():
    model, calls = convolutional(0.5, 1e-6)
    picks = bald_sampling(model, POOL, 20, prescreen=True)
    assert calls[2:] == [(8, 2000), (28, 431), (100, 93)]
    assert set(picks) < set(bald_sampling(model, POOL, 100))


class TwoBranches(nn.Module):
    def __init__(self, late):
        super().__init__()
        self.table = nn.Sequential(nn.Linear(6, 8), nn.Dropout(), nn.Linear(8, 2))
        self.signal = nn.Sequential(
            *(nn.Conv1d(1, 4, 2), nn.Dropout(), nn.Conv1d(4, 2, 2), nn.Flatten()),
            *(nn.Dropout(late), nn.Linear(8, 2)),
        )

    def forward(self, x):
        return self.table(x) + self.signal(x[:, None])


@pytest.mark.parametrize("late", [0.0, 0.5])
def test_no_branch_loses_all_its_dropout(late):
    model = BNNClassifier(TwoBranches(late), max_epochs=1).fit(POOL[:4], [0, 1, 0, 1])
    assert (model.posterior_._rough_sites is None) == (late == 0)


def test_a_net_on_a_gpu_is_halved():
    model, calls = convolutional(0.05, 0.5)
    on_gpu = copy.copy(model)  # its draws still come from the model on the CPU
    on_gpu.device_ = "cuda"
    bald_sampling(on_gpu, POOL, 20, prescreen=True)
    assert calls == [(8, 2000), (28, 431), (100, 93)]


@pytest.mark.parametrize("rates", [(0.0, 0.5), (0.5, 0.0)])
def test_a_net_with_one_kind_of_dropout_is_halved(rates):
    model, calls = convolutional(*rates)
    bald_sampling(model, POOL, 20, prescreen=True)
    assert calls == [(8, 2000), (28, 431), (100, 93)]
