"""Pickles from earlier releases must open, predict as they did, and go on learning.

Never write a file in stored/ again. Running this file adds those that are missing, so
give a new estimator, posterior or format a new name in `examples`.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose

from skbayes_al import BBVILogisticRegression, BNNClassifier, BNNRegressor
from skbayes_al.embedding import ImageEmbedder, TextEmbedder
from skbayes_al.posteriors._base import Posterior
from skbayes_al.stopping import SettledPredictions
from skbayes_al.strategies import auto_sampling

STORED = Path(__file__).with_name("stored")
X = np.sin(np.arange(24 * 16.0) ** 2).reshape(24, 16)
NAMES = np.array(["cat", "dog", "owl"])[X[:, :3].argmax(axis=1)]
AMOUNTS = 10 + X[:, 0]
SHORT_CHAINS = {
    "hmc": {"posterior__n_draws": 16},
    "sgmcmc": {"posterior__n_draws": 10},
}


def examples():
    """Yield each name with a model, its rows and its targets."""
    small = {"module__hidden_sizes": (4,), "max_epochs": 5, "random_state": 0}
    for name in sorted(Posterior._by_name):
        settings = {"posterior": name, **small, **SHORT_CHAINS.get(name, {})}
        yield f"1-classifier-{name}", BNNClassifier(**settings), X, NAMES
        yield f"1-regressor-{name}", BNNRegressor(**settings), X, AMOUNTS
    noisy = BNNRegressor(noise="heteroscedastic", **small)
    yield "1-regressor-heteroscedastic", noisy, X, AMOUNTS
    images = abs(X).reshape(24, 4, 4)
    yield "1-classifier-cnn", BNNClassifier(augment="affine", **small), images, NAMES
    for covariance in ("full", "diagonal"):
        for kind, y in [("softmax", NAMES), ("sigmoid", NAMES == "cat")]:
            model = BBVILogisticRegression(covariance=covariance, random_state=0)
            yield f"1-logistic-{covariance}-{kind}", model, X, y


def others():
    model = BBVILogisticRegression(random_state=0)
    learner = ActiveLearner(model, auto_sampling, X[:10], NAMES[:10])
    rule = SettledPredictions(X, threshold=0.01, patience=1)
    rule.update(learner)
    yield "1-loop", (learner, rule)
    yield "1-embedders", (ImageEmbedder(image_size=56), TextEmbedder("a/b"))


def outputs(model, rows):
    if isinstance(model, BNNRegressor):
        return np.vstack(
            [model.predict_samples(rows, 5), *model.predict_variance(rows)]
        )
    return model.predict_proba_samples(rows, 5)


def load(name):
    return pickle.loads(gzip.decompress((STORED / f"{name}.pkl.gz").read_bytes()))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("example", [*examples()], ids=lambda example: example[0])
def test_a_stored_estimator_predicts_as_it_did(example):
    name, fresh, rows, y = example
    model, expected = load(name)
    assert model.get_params() == fresh.get_params()
    assert_allclose(outputs(model, rows), expected, rtol=1e-3, atol=1e-5)
    if hasattr(model, "partial_fit"):
        assert model.partial_fit(rows, y).n_samples_fit_ == 2 * len(y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("example", [*examples()], ids=lambda example: example[0])
def test_a_new_fit_has_the_fitted_attributes_of_a_stored_one(example):
    name, fresh, rows, y = example
    stored = [key for key in vars(load(name)[0]) if key[0] != "_" and key[-1] == "_"]
    assert "n_samples_fit_" in stored
    fresh.fit(rows, y)
    assert [key for key in stored if not hasattr(fresh, key)] == []


def test_a_stored_loop_goes_on():
    learner, rule = load("1-loop")
    positions, rows = learner.query(X, n_instances=14, exclude=range(10))
    learner.teach(rows, NAMES[positions])
    assert learner.estimator.n_samples_fit_ == 24
    assert rule.update(learner)


def test_stored_embedders_keep_their_settings():
    images, texts = load("1-embedders")
    assert images.get_params() == ImageEmbedder(image_size=56).get_params()
    assert texts.get_params() == TextEmbedder("a/b").get_params()


if __name__ == "__main__":
    fitted = (
        (name, (model.fit(rows, y), outputs(model, rows)))
        for name, model, rows, y in examples()
    )
    for name, thing in [*fitted, *others()]:
        if not (path := STORED / f"{name}.pkl.gz").exists():
            path.write_bytes(gzip.compress(pickle.dumps(thing), mtime=0))
