"""The whole loop: a stock ActiveLearner, our estimators and our strategies."""

import pickle
import subprocess
import sys

import modAL
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL import batch, uncertainty
from modAL.models import ActiveLearner, Committee
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skbayes_al import (
    BBVILogisticRegression,
    BNNClassifier,
    BNNRegressor,
    predict_proba_samples,
)
from skbayes_al.strategies import bald_sampling, entropy_sampling, random_sampling
from skbayes_al.uncertainty import bald

pytestmark = pytest.mark.modal
has_dropout = pytest.mark.skipif(
    not hasattr(modAL.models, "DeepActiveLearner"), reason="needs modAL 0.4.2.1"
)

Y = np.arange(80) % 3
X = np.random.default_rng(0).normal(size=(80, 4)) + 3 * np.eye(4)[Y]
DIGITS = load_digits()
IMAGES, DIGIT = (DIGITS.images[:60] * 15).astype(np.uint8), DIGITS.target[:60] % 3
for array in (X, Y, IMAGES, DIGIT):
    array.flags.writeable = False


def net(**settings):
    quick = {"max_epochs": 3, "n_samples": 10, "random_state": 0, "device": "cpu"}
    return BNNClassifier(**quick | settings)


def linear(**settings):
    return BBVILogisticRegression(random_state=0, **settings)


every_model = pytest.mark.parametrize("make", [net, linear])


def start(model, X=X, y=Y):
    return ActiveLearner(model, bald_sampling, X[:12], y[:12])


def loop(learner, pool, y, asked=range(12), rounds=2, between=lambda: None, **options):
    asked = list(asked)
    for _ in range(rounds):
        positions, rows = learner.query(pool, n_instances=2, exclude=asked, **options)
        learner.teach(rows, y[positions])
        asked.extend(positions)
        between()
    return asked


def test_the_nine_line_loop_learns_digits():
    X, y = DIGITS.data, DIGITS.target
    X_pool, X_test, y_test = X[10:1000], X[1000:], y[1000:]
    model = BNNClassifier(random_state=0)

    learner = ActiveLearner(model, bald_sampling, X[:10], y[:10])
    before = learner.score(X_test, y_test)
    asked = []
    for _ in range(6):
        positions, rows = learner.query(X_pool, n_instances=10, exclude=asked)
        learner.teach(rows, y[10:][positions])
        asked.extend(positions)

    assert len(set(asked)) == 60
    assert learner.score(X_test, y_test) > max(0.7, before + 0.1)


@every_model
def test_picks_agree_with_the_draws_behind_any_wrapper(make):
    search = GridSearchCV(make(), {"n_samples": [7]}, cv=2)
    learner = start(make_pipeline(StandardScaler(), search))
    draws = predict_proba_samples(learner, X)
    assert draws.shape == (7, 80, 3)
    assert_allclose(draws.mean(axis=0), learner.predict_proba(X), atol=1e-6)
    assert_array_equal(learner.query(X, 5)[0], np.argsort(-bald(draws))[:5])


@every_model
def test_a_seeded_loop_repeats_whatever_happens_between_rounds(make):
    learner = start(make())

    def distract():
        learner.score(X, Y)
        learner.query(X, subsample=9)
        torch.rand(3)
        np.random.rand(3)  # noqa: NPY002

    expected = loop(start(make()), X, Y, subsample=9)
    assert loop(learner, X, Y, subsample=9, between=distract) == expected


def test_a_pickled_learner_goes_on_in_a_new_process():
    learners = [start(net()), start(linear())]
    states = [(learner, loop(learner, X, Y, subsample=9)) for learner in learners]
    script = """
import pickle, sys

states, X, y = pickle.load(sys.stdin.buffer)
for learner, asked in states:
    for _ in range(2):
        positions, rows = learner.query(X, 2, exclude=asked, subsample=9)
        learner.teach(rows, y[positions])
        asked.extend(positions)
pickle.dump(states, sys.stdout.buffer)
"""
    sent = pickle.dumps((states, X, Y))
    received = subprocess.check_output([sys.executable, "-c", script], input=sent)
    for (learner, asked), resumed in zip(states, pickle.loads(received), strict=True):
        assert resumed[1] == loop(learner, X, Y, asked, subsample=9)
        assert_allclose(resumed[0].predict_proba(X), learner.predict_proba(X), 0, 1e-6)


@pytest.mark.parametrize("make", [net, linear, lambda: net(warm_start=True)])
def test_a_failed_teach_leaves_no_trace(make):
    learner, control = (start(make_pipeline(StandardScaler(), make())) for _ in "ab")
    with pytest.raises(ValueError, match=r"(?s)Row 13 of X.* training set of 14"):
        learner.teach([[99, 99, 99, 99], [np.nan, 0, 0, 0]], [0, 1])
    with pytest.raises(ValueError, match="Row 12 of y"):
        learner.teach(X[:1], [None])
    assert_array_equal(learner.predict_proba(X), control.predict_proba(X))
    assert loop(learner, X, Y) == loop(control, X, Y)
    assert_array_equal(learner.predict_proba(X), control.predict_proba(X))


@every_model
def test_nan_rows_are_named_or_imputed(make):
    pool = X.copy()
    pool[41, 2] = np.nan
    with pytest.raises(ValueError, match="Row 41 "):
        start(make()).query(pool, exclude=range(12))
    learner = start(make_pipeline(SimpleImputer(), make()))
    learner.teach(pool[[41]], [0])
    assert learner.estimator[-1].n_samples_fit_ == 13


@every_model
@pytest.mark.parametrize("columns", [list("abcd"), [3, 0, 2, 1]])
def test_frames_give_positions_and_keep_their_column_order(make, columns):
    index = 1000 + np.random.default_rng(0).permutation(80)
    frame, labels = pd.DataFrame(X, index, columns), pd.Series(Y, index)
    learner = start(make(), frame.iloc, labels.iloc)
    asked = loop(learner, frame, labels.iloc)
    assert asked == loop(start(make()), X, Y)
    assert_array_equal(learner.X_training.index, index[asked])
    reordered = frame[columns[::-1]]
    with pytest.raises(ValueError, match="same order"):
        learner.query(reordered)
    with pytest.raises(ValueError, match="same order"):
        learner.teach(reordered.iloc[:1], [0])


@every_model
def test_text(make):
    rng = np.random.default_rng(0)
    words = np.array([["cat", "purr", "pet"], ["dog", "bark", "pet"]])
    kinds = np.arange(30) % 2
    texts = [" ".join(rng.choice(words[k], n)) for n, k in enumerate(kinds, 1)]
    labels = words[kinds, 0]
    picks = []
    for pool in (texts, pd.Series(texts, 1000 + rng.permutation(30))):
        learner = start(make_pipeline(TfidfVectorizer(), make()), pool, labels)
        picks.append(loop(learner, pool, labels))
        assert learner.predict(["purr cat", "bark dog"]).tolist() == ["cat", "dog"]
    assert picks[0] == picks[1]


@every_model
def test_containers_give_the_arrays_picks(make, tmp_path):
    np.save(tmp_path / "pool.npy", X)
    memmap = np.load(tmp_path / "pool.npy", mmap_mode="r")
    expected = loop(start(make()), X, Y)
    for pool in (torch.tensor(X), X.tolist(), memmap):
        assert loop(start(make(), pool), pool, torch.tensor(Y)) == expected
        assert loop(start(make()), pool, Y) == expected


@every_model
@pytest.mark.parametrize("sparse", [sp.csr_matrix, sp.csr_array])
def test_sparse_rows_stay_sparse(make, sparse):
    learner = start(make(), sparse(X))
    asked = loop(learner, sparse(X), Y)
    assert isinstance(learner.X_training, sparse)
    assert_array_equal(learner.X_training.toarray(), X[asked])


def test_image_layouts():
    colour = np.stack([IMAGES, IMAGES // 2, 255 - IMAGES], axis=-1)
    planes = colour.transpose(0, 3, 1, 2)
    learner = start(net(), colour, DIGIT)
    asked = loop(learner, colour, DIGIT[:, None])
    assert asked == loop(start(net(), planes, DIGIT), planes, DIGIT)
    with pytest.raises(ValueError, match=r"\(1, 8, 8\).*\(16, 8, 8, 3\)"):
        learner.teach(IMAGES[:1], DIGIT[:1])


def test_dtypes_agree():
    expected = loop(start(net(), IMAGES, DIGIT), IMAGES, DIGIT)
    learner = start(net(), IMAGES, DIGIT.astype(np.uint8))
    assert loop(learner, IMAGES.astype(float), DIGIT.astype(np.int32)) == expected
    with pytest.warns(UserWarning, match="scale"):
        learner.query(IMAGES / 255)


@every_model
def test_a_class_that_the_seed_lacks_is_learnt(make):
    names = np.array(["owl", "cat", "zebra"])[Y]
    learner = start(make(), X[Y < 2], names[Y < 2])
    learner.teach(X[Y == 2], names[Y == 2].tolist())
    assert learner.estimator.classes_.tolist() == ["cat", "owl", "zebra"]
    assert np.mean(learner.predict(X[Y == 2]) == "zebra") > 0.8


@every_model
def test_a_loop_can_start_with_no_labels(make):
    learner = ActiveLearner(make(classes=[0, 1, 2]), random_sampling)
    with pytest.raises(NotFittedError):
        bald_sampling(learner, X)
    asked = loop(learner, X, Y, asked=[])
    assert_array_equal(learner.y_training, Y[asked])


@pytest.mark.parametrize(
    "settings", [{"posterior": "map"}, {"n_samples": 1}, {"module__dropout": 0.0}]
)
def test_bald_without_signal_warns_and_picks_all_over(settings):
    learner = start(net(**settings))
    with pytest.warns(UserWarning, match="draws are equal"):
        positions, _ = learner.query(X[np.argsort(Y)], 20)
    assert set(positions // 20) == {0, 1, 2, 3}


@every_model
def test_modals_own_strategies(make):
    learner = start(make())
    learner.query_strategy = uncertainty.entropy_sampling
    assert set(learner.query(X, 2)[0]) == set(entropy_sampling(learner, X, 2))
    for strategy in (
        uncertainty.uncertainty_sampling,
        uncertainty.margin_sampling,
        batch.uncertainty_batch_sampling,
    ):
        learner.query_strategy = strategy
        positions, rows = learner.query(X, n_instances=2)
        assert_array_equal(rows, X[positions])
        learner.teach(rows, Y[positions])
    assert learner.estimator.n_samples_fit_ == 18


def test_a_committee_of_our_estimators():
    committee = Committee([start(net()), start(linear())])
    positions, rows = committee.query(X, n_instances=2)
    committee.teach(rows, Y[positions])
    assert [member.estimator.n_samples_fit_ for member in committee] == [14, 14]


@pytest.mark.parametrize("name", ["max_EI", "max_PI", "max_UCB"])
def test_an_optimizer_starts_with_no_labels(name):
    model = BNNRegressor(max_epochs=2, n_samples=5, random_state=0)
    optimizer = modAL.models.BayesianOptimizer(model, getattr(modAL.acquisition, name))
    pool = np.linspace(0, 1, 20)[:, None]
    for _ in range(3):
        positions, rows = optimizer.query(pool)
        assert (positions.shape, rows.shape) == ((1,), (1, 1))
        optimizer.teach(rows, np.sin(rows[:, 0]))
    assert optimizer.estimator.n_samples_fit_ == 3


@has_dropout
@pytest.mark.parametrize("name", ["bald", "mean_st", "max_entropy"])
def test_modals_dropout_strategies(name):
    from modAL import dropout

    pool = torch.tensor(IMAGES)
    learner = start(net(), IMAGES, DIGIT)
    learner.query_strategy = getattr(dropout, f"mc_dropout_{name}")
    before = learner.predict_proba(pool)
    positions, rows, scores = learner.query(
        pool, n_instances=2, num_cycles=5, return_metrics=True
    )
    assert (scores > 1e-4).all()
    assert_array_equal(learner.predict_proba(pool), before)
    learner.teach(rows, DIGIT[positions])
    assert_array_equal(learner.X_training[12:], IMAGES[positions])


@has_dropout
def test_modals_dropout_picks_as_our_bald_does():
    from modAL.dropout import mc_dropout_bald

    learner = start(net(), IMAGES, DIGIT)
    learner.query_strategy = mc_dropout_bald
    positions, _ = learner.query(torch.tensor(IMAGES), 5, num_cycles=10, exclude=[3])
    assert set(positions) == set(bald_sampling(learner, IMAGES, 5, exclude=[3]))


@has_dropout
def test_modals_dropout_takes_a_softmax_for_each_row_of_a_stock_net():
    from modAL import dropout
    from skorch import NeuralNetClassifier

    start(linear()).query(X)
    get_predictions = dropout.get_predictions
    stock = NeuralNetClassifier(torch.nn.Linear(4, 3)).initialize()
    pool = torch.tensor(X * np.linspace(1, 200, 80)[:, None]).float()
    (proba,) = get_predictions(ActiveLearner(stock), pool, [], 1, 50)
    assert_allclose(proba, stock.module_(pool).softmax(1).detach(), atol=1e-4)

    def padded(logits, samples):
        return torch.cat([logits[:, :2], torch.full((len(logits), 1), np.nan)], 1)

    (proba,) = get_predictions(ActiveLearner(stock), pool, [], 1, logits_adaptor=padded)
    wanted = stock.module_(pool)[:, :2].softmax(1).detach()
    assert_allclose(proba[:, :2], wanted, atol=1e-4)


@has_dropout
def test_the_deep_learner_continues_training():
    learner = modAL.models.DeepActiveLearner(net(), bald_sampling)
    learner.fit(X[:12], Y[:12])
    loop(learner, X, Y)
    assert learner.estimator.n_samples_fit_ == 16


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, torch.tensor])
def test_a_transformer_that_works_in_place_changes_neither_pool_nor_taught_rows(
    container,
):
    values = np.random.default_rng(0).normal(50, 10, (40, 3))
    y = (values[:, 0] > 50).astype(int)
    picks = []
    for in_place in (False, True):
        seed, pool = container(values[:10].copy()), container(values.copy())
        model = BNNClassifier(max_epochs=2, n_samples=5, random_state=0)
        model = make_pipeline(StandardScaler(copy=not in_place), model)
        learner, asked = ActiveLearner(model, bald_sampling, seed, y[:10]), []
        for _ in range(2):
            positions, rows = learner.query(pool, n_instances=3, exclude=asked)
            learner.teach(rows, y[positions])
            asked.extend(positions)
        assert_array_equal(pool, values)
        assert_array_equal(learner.X_training, values[[*range(10), *asked]])
        picks.append(asked)
    assert picks[0] == picks[1]
