"""The estimator under the strategies and modAL's own ActiveLearner."""

import pickle

import numpy as np
import pytest
from modAL.models import ActiveLearner
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from skbayes_al import BBVILogisticRegression, strategies

pytestmark = pytest.mark.modal

FOR_CLASSIFIERS = sorted(
    set(strategies.__all__) - {"thompson_sampling", "ucb_sampling", "variance_sampling"}
)


def start(X, y, strategy=strategies.bald_sampling, **settings):
    return ActiveLearner(
        BBVILogisticRegression(random_state=0, **settings), strategy, X, y
    )


def run(learner, X, y, asked, n_rounds):
    for _ in range(n_rounds):
        positions, rows = learner.query(X, n_instances=2, exclude=asked)
        learner.teach(rows, y[positions])
        asked = [*asked, *positions]
    return asked


@pytest.mark.parametrize("name", FOR_CLASSIFIERS)
def test_every_strategy_runs(simulate, name):
    X, y = simulate(60, 3, 3)
    learner = start(X[:5], y[:5], getattr(strategies, name), classes=range(3))
    assert len(set(run(learner, X, y, list(range(5)), 3))) == 11
    assert learner.estimator.n_samples_fit_ == 11


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("classes", [None, range(4)])
def test_bald_finds_classes_that_the_seed_lacks(classes, warm_start):
    X, y = make_blobs(200, centers=np.eye(4) * 8, random_state=0)
    seed = [int(np.argmax(y == label)) for label in (1, 3)]
    learner = start(X[seed], y[seed], classes=classes, warm_start=warm_start)
    run(learner, X, y, seed, 6)
    assert learner.score(X, y) > 0.95


def test_a_pickled_loop_goes_on_alike(simulate):
    X, y = simulate()
    learner = start(X[:10], y[:10])
    asked = run(learner, X, y, [], 2)
    resumed = pickle.loads(pickle.dumps(learner))
    resumed.score(X, y)
    assert run(resumed, X, y, asked, 2) == run(learner, X, y, asked, 2)


def test_a_failed_teach_leaves_no_trace(simulate):
    X, y = simulate()
    learner = start(X[:10], y[:10])
    with pytest.raises(ValueError, match="Row 10"):
        learner.teach(np.full((1, 3), np.nan), y[:1])
    learner.teach(X[10:11], y[10:11])
    assert learner.estimator.n_samples_fit_ == 11


def test_text_through_a_pipeline():
    pool = [f"{word} number {i}" for i in range(10, 30) for word in ("red", "blue")]
    y = np.array(["warm", "cold"] * 20)
    model = BBVILogisticRegression(prior_scale=5, random_state=0)
    pipeline = make_pipeline(TfidfVectorizer(), model)
    learner = ActiveLearner(pipeline, strategies.bald_sampling, pool[:2], y[:2])
    run(learner, pool, y, [0, 1], 3)
    assert learner.score(pool, y) == 1
