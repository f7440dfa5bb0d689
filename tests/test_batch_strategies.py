import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare, entropy
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skbayes_al import BBVILogisticRegression, BNNClassifier
from skbayes_al.strategies import (
    _badge,
    _batchbald,
    _chunks,
    badge_sampling,
    bald_sampling,
    batchbald_sampling,
    epig_sampling,
    power_bald_sampling,
)
from skbayes_al.strategies._epig import epig
from skbayes_al.uncertainty import bald

FROM_DRAWS = [batchbald_sampling, epig_sampling, power_bald_sampling]
every_strategy = pytest.mark.parametrize("strategy", [*FROM_DRAWS, badge_sampling])

POOL = np.random.default_rng(0).normal(size=(120, 4))
POOL.flags.writeable = False
X_SEED, Y_SEED = np.random.default_rng(1).normal(size=(9, 4)), np.arange(9) % 3
MODEL = BBVILogisticRegression(n_samples=20, random_state=0).fit(X_SEED, Y_SEED)


def random_draws(seed, n_draws=12, n_rows=15, n_classes=3):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(n_classes, 1.5), size=(n_draws, n_rows))


def joint_information(draws, rows):
    """Between the rows' labels and the draw, by listing every tuple of labels."""
    tuples = np.array(list(itertools.product(range(draws.shape[2]), repeat=len(rows))))
    joint = draws[:, rows, tuples].prod(2)
    return entropy(joint.mean(0)) - entropy(joint, axis=1).mean()


@pytest.mark.parametrize("seed", range(5))
def test_batchbald_is_the_brute_force_greedy_batch(seed, monkeypatch):
    monkeypatch.setattr(_batchbald, "_BLOCK", 1)  # so that its bounds skip rows
    draws, expected = random_draws(seed), []
    for _ in range(5):
        left = set(range(15)) - set(expected)
        expected.append(
            max(left, key=lambda i: joint_information(draws, [*expected, i]))
        )
    rng = np.random.default_rng(0)
    assert _batchbald.greedy_batch(draws, bald(draws), 5, rng).tolist() == expected


def test_sampled_tuples_estimate_the_exact_gain(monkeypatch):
    monkeypatch.setattr(_batchbald, "_MAX_TUPLES", 500)
    draws, labels = random_draws(0), _batchbald._Labels(12)
    batch = list(range(7))
    for row in batch:
        labels.add(draws[:, row], np.random.default_rng(row))
    exact = [joint_information(draws, [*batch, row]) for row in (7, 8, 9)]
    exact = np.subtract(exact, joint_information(draws, batch))
    assert_allclose(labels.gains(draws[:, 7:10]), exact, rtol=0.05)


def test_batchbald_stops_when_the_draw_is_known():
    draws = np.tile(np.eye(2)[:, None], (1, 6, 1))
    rng = np.random.default_rng(0)
    assert len(_batchbald.greedy_batch(draws, bald(draws), 4, rng)) == 1


@pytest.mark.parametrize("strategy", [batchbald_sampling, badge_sampling])
def test_a_batch_is_not_spent_on_copies(strategy):
    pool = np.repeat(POOL, 4, axis=0)
    assert len(set(bald_sampling(MODEL, pool, 4) // 4)) == 1
    assert len(set(strategy(MODEL, pool, 4) // 4)) >= 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_epig_is_its_dense_formula(dtype):
    draws, targets = random_draws(0), random_draws(1, n_rows=7)
    joint = np.einsum("snc,smk->nmck", draws, targets) / len(draws)
    apart = np.einsum("nc,mk->nmck", draws.mean(0), targets.mean(0))
    expected = (joint * np.log(joint / apart)).sum((2, 3)).mean(1)
    found = epig(draws.astype(dtype), targets.astype(dtype))
    assert_allclose(found, expected, rtol=1e-5)


def test_epig_aims_at_the_given_targets():
    draws = MODEL.predict_proba_samples(POOL)
    picks = epig_sampling(MODEL, POOL, 10, X_target=POOL[:5])
    assert_array_equal(picks, np.argsort(-epig(draws, draws[:, :5]))[:10])
    with pytest.raises(ValueError, match="X_target is empty"):
        epig_sampling(MODEL, POOL, X_target=POOL[:0])
    with pytest.raises(ValueError, match="Row 1 of X_target"):
        epig_sampling(MODEL, POOL, X_target=[[0] * 4, [np.nan] * 4])


def test_power_bald_picks_in_proportion_to_the_power():
    weights = bald(MODEL.predict_proba_samples(POOL[:4])) ** 2
    picks = [
        power_bald_sampling(MODEL, POOL[:4], random_state=seed, beta=2)[0]
        for seed in range(400)
    ]
    counts = np.bincount(picks, minlength=4)
    assert chisquare(counts, 400 * weights / weights.sum()).pvalue > 0.001
    assert chisquare(counts).pvalue < 0.001
    with pytest.raises(ValueError, match="beta"):
        power_bald_sampling(MODEL, POOL, beta=-1)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_badge_is_k_means_plus_plus_on_the_formed_gradients(convert):
    errors = random_draws(0, n_rows=120)[0] - 0.5
    gradients = np.einsum("nc,nd->ncd", errors, POOL).reshape(120, -1)
    rng = np.random.default_rng(0)
    expected = [rng.choice([np.linalg.norm(gradients, axis=1).argmax()])]
    for _ in range(9):
        squares = ((gradients[:, None] - gradients[expected]) ** 2).sum(2).min(1)
        expected.append(rng.choice(120, p=squares / squares.sum()))
    picks = _badge.spread_out(errors, convert(POOL), 10, np.random.default_rng(0))
    assert_array_equal(picks, expected)


@every_strategy
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        sp.csr_array,
        lambda X: pd.DataFrame(X, index=np.arange(1000, 1120)[::-1]),
    ],
)
def test_containers_chunks_and_exclusion_keep_the_picks(strategy, convert, monkeypatch):
    expected = 30 + strategy(MODEL, POOL[30:], 6)
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 16)
    assert_array_equal(strategy(MODEL, convert(POOL), 6, exclude=range(30)), expected)


@every_strategy
def test_small_and_repetitive_pools_give_distinct_positions(strategy):
    assert sorted(strategy(MODEL, POOL[:3], 10)) == [0, 1, 2]
    assert strategy(MODEL, POOL[:1]).tolist() == [0]
    assert len(set(strategy(MODEL, np.tile(POOL[:3], (10, 1)), 8))) == 8
    picks = strategy(MODEL, POOL, 40, subsample=40, exclude=range(0, 120, 2))
    assert len(set(picks)) == 40
    assert (picks % 2).all()


@every_strategy
def test_what_is_wrong_is_named(strategy):
    with pytest.raises(NotFittedError):
        strategy(BBVILogisticRegression(), POOL)
    with pytest.raises(TypeError, match=r"predict_proba_samples|embed"):
        strategy(LogisticRegression().fit(X_SEED, Y_SEED), POOL)
    for row in (1, 77):
        pool = POOL.copy()
        pool[row] = np.nan
        with pytest.raises(ValueError, match=f"Row {row} "):
            strategy(MODEL, pool, exclude=[0])


@pytest.mark.parametrize("strategy", FROM_DRAWS)
def test_equal_draws_warn_and_spread_the_picks(strategy):
    with pytest.warns(UserWarning, match="picks are random"):
        picks = strategy(MODEL, POOL, 20, n_samples=1)
    assert np.ptp(picks) > 80


@every_strategy
def test_a_net_is_queried(strategy):
    net = BNNClassifier(max_epochs=3, n_samples=10, random_state=0).fit(X_SEED, Y_SEED)
    assert len(set(strategy(net, POOL, 30))) == 30


@every_strategy
def test_memory_does_not_grow_with_the_pool(strategy, monkeypatch):
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 200)
    monkeypatch.setattr(_batchbald, "_MAX_HELD", 60 * 200)
    monkeypatch.setattr(_badge, "_MAX_HELD_BYTES", 56 * 200)
    peaks = []
    for n_rows in (1000, 10_000):
        pool = np.random.default_rng(0).normal(size=(n_rows, 4))
        tracemalloc.start()
        strategy(MODEL, pool, 3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@every_strategy
def test_an_in_place_step_leaves_the_pool_alone(strategy):
    model = make_pipeline(StandardScaler(copy=False), clone(MODEL))
    pool = POOL.copy()
    strategy(model.fit(X_SEED.copy(), Y_SEED), pool, 3)
    assert_array_equal(pool, POOL)
