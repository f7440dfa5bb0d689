"""The batch strategies' mathematics, and each with the real estimators.

What all strategies share is in test_strategies.py.
"""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import chisquare, entropy
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from skbayes_al import BBVILogisticRegression, BNNClassifier
from skbayes_al._draws import _chunks
from skbayes_al.posteriors import Posterior
from skbayes_al.strategies import (
    _auto,
    _badge,
    _batchbald,
    _coverage,
    _epig,
    auto_sampling,
    badge_sampling,
    bald_sampling,
    batchbald_sampling,
    coverage_sampling,
    epig_sampling,
    power_bald_sampling,
)
from skbayes_al.uncertainty import bald

FROM_DRAWS = [batchbald_sampling, epig_sampling, power_bald_sampling]
BATCH = [*FROM_DRAWS, auto_sampling, badge_sampling, coverage_sampling]
every_strategy = pytest.mark.parametrize("strategy", BATCH)

POOL = np.random.default_rng(0).normal(size=(120, 4))
POOL.flags.writeable = False
X_SEED, Y_SEED = np.random.default_rng(1).normal(size=(9, 4)), np.arange(9) % 3
MODEL = BBVILogisticRegression(n_samples=20, random_state=0).fit(X_SEED, Y_SEED)


class Replay:
    """A model whose rows are positions in given draws. It counts the rows it sees."""

    random_state = 0

    def __init__(self, draws):
        self.draws, self.n_seen = draws, 0

    def predict_proba_samples(self, X):
        self.n_seen += len(X)
        return self.draws[:, X]


def pick(strategy, draws, k, **options):
    return strategy(Replay(draws), np.arange(draws.shape[1]), k, **options).tolist()


def net(**settings):
    quick = {"max_epochs": 3, "n_samples": 10, "random_state": 0, "device": "cpu"}
    return BNNClassifier(**quick | settings)


def random_draws(seed, n_draws=12, n_rows=15, n_classes=3, spread=1):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n_draws, n_rows, n_classes))
    return softmax(rng.normal(size=noise.shape[1:]) + spread * noise, axis=2)


def joint_information(draws, rows):
    """Between the rows' labels and the draw, by listing every tuple of labels."""
    tuples = np.array(list(itertools.product(range(draws.shape[2]), repeat=len(rows))))
    draws = draws / draws.sum(2, keepdims=True, dtype=float)
    joint = draws[:, rows, tuples].prod(2)
    return entropy(joint.mean(0)) - entropy(joint, axis=1).mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [2, 1e-3])
def test_batchbald_is_the_brute_force_greedy_batch(seed, dtype, spread, monkeypatch):
    # One row at a time, so that the bounds skip rows.
    monkeypatch.setattr(_batchbald, "_BLOCK", 1)
    monkeypatch.setattr(_batchbald, "_MIN_ROWS", 1)
    draws, expected = random_draws(seed, spread=spread).astype(dtype), []
    for _ in range(5):
        left = set(range(15)) - set(expected)
        expected.append(
            max(left, key=lambda i: joint_information(draws, [*expected, i]))
        )
    assert pick(batchbald_sampling, draws, 5) == expected


@pytest.mark.parametrize(("n_tuples", "atol"), [(3**7, 1e-6), (500, 5e-3)])
def test_the_tuples_give_the_exact_gain_or_estimate_it(n_tuples, atol, monkeypatch):
    monkeypatch.setattr(_batchbald, "_MAX_TUPLES", n_tuples)
    draws, labels = random_draws(0), _batchbald._Labels(12, np.float32)
    batch, by_row = list(range(7)), draws.transpose(1, 2, 0)
    for row in batch:
        labels.add(by_row[row], np.random.default_rng(row))
    exact = [joint_information(draws, [*batch, row]) for row in (7, 8, 9)]
    exact = np.subtract(exact, joint_information(draws, batch))
    assert len(labels) <= n_tuples
    assert_allclose(labels.gains(by_row[7:10]), exact, atol=atol)


def test_batchbald_fills_the_batch_at_random_once_the_draw_is_known():
    draws = random_draws(0, n_draws=2, n_classes=2)
    draws[:, 7] = np.eye(2)
    for seed in range(3):
        fill = pick(power_bald_sampling, draws, 5, random_state=seed)
        expected = [7, *(row for row in fill if row != 7)][:5]
        assert pick(batchbald_sampling, draws, 5, random_state=seed) == expected


@pytest.mark.parametrize("chunk", [1, 7, 100])
@pytest.mark.parametrize("n_held", [1, 6, 40])
def test_batchbald_holds_the_best_rows_from_one_pass(chunk, n_held, monkeypatch):
    draws = random_draws(0, n_rows=40, spread=2)
    best = np.argsort(-bald(draws))[:n_held]
    expected = best[pick(batchbald_sampling, draws[:, best], 4)]
    monkeypatch.setattr(_chunks, "_MAX_ROWS", chunk)
    monkeypatch.setattr(_batchbald, "_MAX_HELD", 36 * n_held)
    model = Replay(draws)
    picks = batchbald_sampling(model, np.arange(40), 4)
    assert_array_equal(picks[:n_held], expected)
    assert len(set(picks)) == 4
    assert model.n_seen == 40


@pytest.mark.parametrize(
    "strategy", [auto_sampling, badge_sampling, batchbald_sampling, coverage_sampling]
)
def test_a_batch_is_not_spent_on_copies(strategy):
    pool = np.repeat(POOL, 4, axis=0)
    assert len(set(bald_sampling(MODEL, pool, 4) // 4)) == 1
    assert len(set(strategy(MODEL, pool, 4) // 4)) >= 3


def pair_information(draws, targets):
    """Between each row's label and each target's, as (N, M)."""
    joint = np.einsum("snc,smk->nmck", draws, targets) / len(draws)
    apart = np.einsum("nc,mk->nmck", draws.mean(0), targets.mean(0))
    return (joint * np.log(joint / apart)).sum((2, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("block", [1, 25, 200, 10**6])
def test_epig_is_its_dense_formula(dtype, block, monkeypatch):
    monkeypatch.setattr(_epig, "_BLOCK", block)
    draws, targets = random_draws(0), random_draws(1, n_rows=7)
    found = _epig._Targets(targets.astype(dtype)).information(draws.astype(dtype))
    assert_allclose(found, pair_information(draws, targets).mean(1), rtol=1e-5)


def test_epig_counts_no_row_as_its_own_target():
    draws = random_draws(0)
    pairs = pair_information(draws, draws)
    expected = np.argsort(pairs.diagonal() - pairs.sum(1)).tolist()
    assert expected != np.argsort(-pairs.sum(1)).tolist()
    assert pick(epig_sampling, draws, 15) == expected


def test_epig_never_holds_all_pairs_of_many_classes(peak_of):
    draws = random_draws(0, n_draws=2, n_rows=20, n_classes=400)
    one_rows_pairs = 8 * 400 * 20 * 400
    assert (
        peak_of(lambda: pick(epig_sampling, draws, 1, subsample=20))
        < one_rows_pairs / 2
    )


def test_epig_aims_at_the_given_targets():
    draws = MODEL.predict_proba_samples(POOL)
    expected = np.argsort(-pair_information(draws, draws[:, :5]).mean(1))[:10]
    for targets in (POOL[:5], POOL[:5].tolist(), sp.coo_array(POOL[:5])):
        assert_array_equal(epig_sampling(MODEL, POOL, 10, X_target=targets), expected)
    draws[:, 9] = np.nan  # from a model that doesn't check
    with pytest.raises(ValueError, match="Row 1 of X_target"):
        epig_sampling(Replay(draws), np.arange(5), X_target=[8, 9])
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
    picks = _badge.kmeans_plus_plus(errors, convert(POOL), 10, np.random.default_rng(0))
    assert_array_equal(picks, expected)


@pytest.fixture(scope="module", params=sorted(Posterior._by_name))
def fitted_net(request):
    short = {"posterior__n_draws": 16, "posterior__n_steps": 1}
    model = net(posterior=request.param, module__hidden_sizes=(8,))
    return model.set_params(**short if request.param == "hmc" else {}).fit(
        X_SEED, Y_SEED
    )


@every_strategy
@pytest.mark.filterwarnings("ignore:The chain has mixed poorly")
def test_every_posterior_is_queried(strategy, fitted_net, monkeypatch):
    if fitted_net.posterior == "map" and strategy in FROM_DRAWS:
        with pytest.warns(UserWarning, match="picks are random"):
            assert np.ptp(strategy(fitted_net, POOL, 20)) > 80
        return
    picks = strategy(fitted_net, POOL, 8)
    assert len(set(picks)) == 8
    assert strategy(fitted_net, POOL[:1], 8).tolist() == [0]
    # This holds only if a draw is the same function in every chunk.
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 50)
    assert_array_equal(strategy(fitted_net, POOL, 8), picks)


@pytest.fixture(scope="module")
def images():
    X = np.random.default_rng(0).integers(0, 256, (30, 8, 8, 3), dtype=np.uint8)
    return net(max_epochs=1).fit(X[:9], Y_SEED), X


@every_strategy
def test_images_in_any_dtype_layout_or_file(strategy, images, tmp_path):
    model, X = images
    np.save(tmp_path / "X.npy", X)
    before = model.predict_proba(X)
    expected = strategy(model, X, 3)
    for pool in (
        X.astype(float),
        X.transpose(0, 3, 1, 2),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
    ):
        assert_array_equal(strategy(model, pool, 3), expected)
    assert_array_equal(model.predict_proba(X), before)


def label(learner, pool, y, asked):
    positions, rows = learner.query(pool, 3, exclude=asked, subsample=20)
    learner.teach(rows, y[positions])
    return [*asked, *positions]


@every_strategy
@pytest.mark.modal
@pytest.mark.parametrize("model", [MODEL, net()])
def test_a_loop_from_one_class_resumes_from_a_pickle(strategy, model):
    y = np.array(["cat", "dog", "owl"])[POOL[:, :3].argmax(1)]
    pool = pd.DataFrame(POOL, np.arange(1000, 1120)[::-1], list("abcd"))
    asked = list(np.flatnonzero(y == "dog")[:2])
    model = clone(model).set_params(classes=np.unique(y))
    learner = ActiveLearner(model, strategy, pool.iloc[asked], y[asked])
    asked = label(learner, pool, y, asked)
    resumed = pickle.loads(pickle.dumps(learner))
    learner.query(pool, 5)
    assert label(learner, pool, y, asked) == label(resumed, pool, y, asked)
    assert len(set(learner.y_training)) > 1
    with pytest.raises(ValueError, match="same order"):
        learner.query(pool[list("dcba")])


@every_strategy
@pytest.mark.modal
@pytest.mark.parametrize("container", [list, pd.Series])
def test_text_in_two_classes(strategy, container):
    words = np.array(["good", "fine", "bad", "poor", "film", "book"])
    texts = ["", *map(" ".join, np.random.default_rng(0).choice(words, (29, 3)))]
    y = np.array(["good" in text for text in texts])
    model = make_pipeline(TfidfVectorizer(), clone(MODEL))
    learner = ActiveLearner(model, strategy, container(texts[20:]), y[20:])
    asked = label(learner, container(texts), y, range(20, 30))
    assert len(set(asked)) == 13
    assert list(learner.X_training) == [texts[i] for i in asked]


@every_strategy
def test_memory_does_not_grow_with_the_pool(strategy, monkeypatch, peak_of):
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 200)
    monkeypatch.setattr(_batchbald, "_MAX_HELD", 60 * 200)
    monkeypatch.setattr(_badge, "_MAX_HELD_BYTES", 56 * 200)
    monkeypatch.setattr(_coverage, "_GROUP", 200)
    monkeypatch.setattr(_auto, "_SHORTLIST", 200)
    pool = np.random.default_rng(0).normal(size=(20_000, 4))
    small = peak_of(lambda: strategy(MODEL, pool[:1000], 3))
    assert peak_of(lambda: strategy(MODEL, pool, 3)) < 1.2 * small
