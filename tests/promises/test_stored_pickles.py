"""Pickles from earlier releases must open, predict as they did, and go on learning.

Never write a file in stored/ again. Running this file adds those that are missing, so
give a new estimator, posterior or format a new name in `examples`.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from modAL.models import ActiveLearner, BayesianOptimizer
from numpy.testing import assert_allclose
from sklearn import clone
from torch.utils.data import Subset, TensorDataset

from skbayes_al import (
    BBVILogisticRegression,
    BNNClassifier,
    BNNRegressor,
    GPClassifier,
    GPRegressor,
    WeakLabelClassifier,
    nn,
    predict_proba_samples,
    predict_samples,
    strategies,
)
from skbayes_al._containers import take_rows
from skbayes_al.embedding import ImageEmbedder, NeighborSmoother, TextEmbedder
from skbayes_al.experiments._protocols import PROTOCOLS
from skbayes_al.posteriors import Posterior
from skbayes_al.stopping import GuaranteedRecall, SettledPredictions
from skbayes_al.strategies import auto_sampling, bald_sampling, relevance_sampling
from skbayes_al.uncertainty import bald

STORED = Path(__file__).with_name("stored")
X = np.sin(np.arange(24 * 16.0) ** 2).reshape(24, 16)
NAMES = np.array(["cat", "dog", "owl"])[X[:, :3].argmax(axis=1)]
AMOUNTS = 10 + X[:, 0]
TAGS = (X[:, :3] > 0).astype(int)
# An offset, a long tail, a sentinel, and a column in other units.
DIRTY = np.c_[X[:, 0] + 1e9, np.exp(4 * X[:, 1]), np.r_[-999, X[1:, 2]], 1e3 * X[:, 3]]
DATASET = TensorDataset(torch.tensor(X).float())
KEYWORDS = {"input1": X[:, :8], "input2": X[:, 8:]}  # as nn.Bilinear names them
WEAK = {"x": X, "a": np.where(X[:, 5] > 0.6, "cat", NAMES), "b": NAMES, "c": X[:, 6]}
WEAK_TAGS = {"x": X, "a": np.where(X[:, 5:8] > 0.9, 1 - TAGS, TAGS)}
STRATEGIES = (
    "auto badge bald batchbald coverage entropy epig margin mean_std power_bald "
    "random variance variation_ratios"
)
THESIS = {"mnist": (28, 28), "cats-dogs": (64, 64, 3), "cifar10": (32, 32, 3)}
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
    yield "2-classifier-calibrated", BNNClassifier(**small), X, NAMES
    yield "2-classifier-tags", BNNClassifier(**small), X, TAGS
    yield "2-regressor-targets", BNNRegressor(**small), X, X[:, :2]
    yield "3-regressor-intervals", BNNRegressor(**small), X, np.exp(3 * X[:, 0])
    yield "2-logistic-auto", BBVILogisticRegression(random_state=0), X, NAMES
    yield "2-process", GPClassifier(random_state=0), X, NAMES
    yield "3-process-numbers", GPRegressor(random_state=0), X, np.exp(2 * X[:, :2])
    yield "2-process-tags", GPClassifier(random_state=0), X, TAGS
    yield "3-process-dirty", GPClassifier(random_state=0), DIRTY, NAMES
    yield "3-logistic-dirty", BBVILogisticRegression(random_state=0), DIRTY, NAMES
    yield "3-classifier-dirty", BNNClassifier(**small), DIRTY, NAMES
    loss = {"criterion": torch.nn.CrossEntropyLoss, "criterion__label_smoothing": 0.2}
    yield "3-classifier-criterion", BNNClassifier(**loss, **small), X, NAMES
    robust = BNNRegressor(criterion=torch.nn.L1Loss, **small)
    yield "3-regressor-criterion", robust, X, AMOUNTS


def others():
    model = BBVILogisticRegression(random_state=0)
    learner = ActiveLearner(model, auto_sampling, X[:10], NAMES[:10])
    rule = SettledPredictions(X, threshold=0.01, patience=1)
    rule.update(learner)
    yield "1-loop", (learner, rule)
    yield "1-embedders", (ImageEmbedder(image_size=56), TextEmbedder("a/b"))
    yield "3-embedders", (ImageEmbedder(), TextEmbedder("a/b"))
    yield "1-function", predict_proba_samples
    yield "2-functions", (predict_proba_samples, predict_samples)
    yield "2-rule-dataset", SettledPredictions(DATASET, threshold=0.01, patience=1)
    smoother = NeighborSmoother(3).fit(X[:16])
    yield "2-smoother", (smoother, smoother.transform(X))
    net = BNNClassifier(torch.nn.Bilinear(8, 8, 3), posterior="map", max_epochs=5)
    yield "2-classifier-keywords", (net.fit(KEYWORDS, NAMES), outputs(net, KEYWORDS))
    net = BNNClassifier(module__hidden_sizes=(4,), max_epochs=5, random_state=0)
    learner = ActiveLearner(net, bald_sampling)
    learner.teach(Subset(DATASET, range(6)), NAMES[:6], sample_weight=[2] * 6)
    learner.teach(Subset(DATASET, range(6, 10)), NAMES[6:10])
    yield "2-learner-dataset", (learner, learner.query(DATASET, n_instances=3)[0])
    process = GPClassifier(random_state=0)
    learner = ActiveLearner(process, relevance_sampling, X[:10], NAMES[:10])
    rule = GuaranteedRecall(200, recall=0.8)
    rule.update([True] * 20)
    rule.update([False] * 30, at_random=True)
    picks = learner.query(X[10:], n_instances=3)[0]
    yield "2-search", (learner, picks, rule, rule.n_random_left)
    model = WeakLabelClassifier(weak_columns=["a", "b"], confidence_columns=["c", None])
    model.fit(take_rows(WEAK, slice(10)), NAMES[:10], X_unlabeled=WEAK)
    yield "3-weak-labels", (model, outputs(model, WEAK))
    small = {"module__hidden_sizes": (4,), "max_epochs": 5, "random_state": 0}
    inner = BNNClassifier(calibration=None, **small)
    model = WeakLabelClassifier(inner, weak_columns=["a"], random_state=0)
    model.fit(take_rows(WEAK_TAGS, slice(10)), TAGS[:10], X_unlabeled=WEAK_TAGS)
    yield "3-weak-tags", (model, outputs(model, WEAK_TAGS))
    images = abs(X).reshape(24, 4, 4)
    layers = torch.nn.Conv2d(1, 4, 4), torch.nn.Flatten(), torch.nn.Dropout(0.1)
    module = torch.nn.Sequential(*layers, torch.nn.Linear(4, 3))
    net = BNNClassifier(module, augment="affine", max_epochs=5, random_state=0)
    learner = ActiveLearner(net, auto_sampling)
    learner.teach(images[:10], NAMES[:10], X_unlabeled=images)
    yield "3-learner-unlabeled", (learner, outputs(learner.estimator, images))
    for name, kind in [("ucb", ActiveLearner), ("thompson", BayesianOptimizer)]:
        strategy = getattr(strategies, f"{name}_sampling")
        learner = kind(GPRegressor(random_state=0), strategy, X[:10, :3], AMOUNTS[:10])
        yield f"3-learner-{name}", (learner, learner.query(X[10:, :3], 3)[0])
    process = GPClassifier(random_state=0)
    learner = ActiveLearner(process, relevance_sampling, X[:4], [0, 0, 0, 1])
    learner.query(X)
    learner.teach(X[4:10], [1] * 6)  # the class that is sought is now the commonest
    yield "3-learner-relevance", learner
    for name, (module, rows, y) in dense_examples().items():
        net = BNNClassifier(module, max_epochs=5, calibration="cv", random_state=0)
        learner = ActiveLearner(net, bald_sampling, take_rows(rows, slice(6)), y[:6])
        yield f"3-{name}", (learner, outputs(net, rows), learner.query(rows, 3)[0])
    for name in STRATEGIES.split():
        model, y = BBVILogisticRegression(random_state=0), NAMES
        if name == "variance":
            model, y = BNNRegressor(**small), AMOUNTS
        strategy = getattr(strategies, f"{name}_sampling")
        learner = ActiveLearner(model, strategy, X[:10], y[:10])
        yield f"1-learner-{name}", (learner, learner.query(X[10:], n_instances=3)[0])
    for name in THESIS:
        rows, y = thesis_data(name)
        model = BNNClassifier(**PROTOCOLS[name].model | {"max_epochs": 0}).fit(rows, y)
        for w in model.module_.parameters():  # a short period, to keep the file small
            wave = (torch.arange(w.numel()) % 17).square().sin().view(w.shape)
            w.detach().copy_((wave - wave.mean()) * 2 / w[0].numel() ** 0.5)
        yield f"1-thesis-{name}", (model, outputs(model, rows))


def dense_examples():
    layers, images = torch.nn, abs(X).reshape(24, 4, 4)
    pixels = layers.Conv2d(1, 4, 1), layers.Dropout2d(), layers.Conv2d(4, 2, 1)
    tokens = layers.Embedding(9, 4, 0), layers.Dropout(), layers.Linear(4, 3)
    ids = [np.arange(row % 3 + 1, row % 5 + 4) for row in range(24)]
    return {
        "pixels": (layers.Sequential(*pixels), images, images > 0.5),
        "tokens": (layers.Sequential(*tokens), {"ids": ids}, [i % 3 for i in ids]),
    }


def thesis_data(name):
    y = np.arange(2 if name == "cats-dogs" else 10)
    return np.resize(abs(X), (len(y), *THESIS[name])), y


def outputs(model, rows):
    if isinstance(model, BNNRegressor | GPRegressor):
        return np.stack(
            [*model.predict_samples(rows, 5), *model.predict_variance(rows)]
        )
    return model.predict_proba_samples(rows, 5)


def load(name):
    return pickle.loads(gzip.decompress((STORED / f"{name}.pkl.gz").read_bytes()))


@pytest.fixture(autouse=True)
def _without_tf32(monkeypatch):
    """On a GPU, its rounding alone would be as large as the tolerances here."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("example", [*examples()], ids=lambda example: example[0])
def test_a_stored_estimator_predicts_as_it_did(example):
    name, fresh, rows, y = example
    model, expected = load(name)
    released = getattr(fresh, "_as_released", {}) if name[0] == "1" else {}
    rate_was_fixed = name[0] in "12" and fresh.get_params().get("lr") == "auto"
    earlier = {"lr": 0.003} if rate_was_fixed else {}
    assert model.get_params() == fresh.get_params() | released | earlier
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


@pytest.mark.parametrize("name", ["1-regressor-dropout", "2-classifier-calibrated"])
def test_a_stored_net_and_its_clone_refit_as_a_new_one_does(name):
    [(_, fresh, rows, y)] = (example for example in examples() if example[0] == name)
    stored, expected = load(name)[0], outputs(fresh.fit(rows, y), rows)
    assert (stored.lr, stored.criterion) == (0.003, None)
    for model in clone(stored), stored:
        assert_allclose(outputs(model.fit(rows, y), rows), expected)


def test_a_stored_temperature_counts_in_a_fit_that_continues():
    model, _ = load("2-classifier-calibrated")
    model.partial_fit(X[:6] + 1, NAMES[:6])
    assert model._held_out.n_held_out == len(X) + 6


@pytest.mark.parametrize("name", ["1-regressor-hmc", "2-regressor-targets"])
def test_a_stored_net_without_residuals_gives_symmetric_intervals(name):
    model, _ = load(name)
    for _ in range(2):
        mean, std = model.predict(X, return_std=True)
        low, high = model.predict_interval(X).swapaxes(0, 1)
        assert_allclose((low + high) / 2, mean)
        assert (high - low > 4 * std).all() and (high - low < 6 * std).all()
        if hasattr(model, "partial_fit"):
            model.partial_fit(X[:2] + 1, X[:2, :2] + 0.1)


def test_a_stored_net_keeps_its_skewed_intervals():
    model, _ = load("3-regressor-intervals")
    for _ in range(2):
        mean, std = model.predict(X, return_std=True)
        assert (mean < 1.96 * std).all() and (model.predict_interval(X) > 0).all()
        model.partial_fit(X[:2] + 1, [1.0, 9.0])


def test_a_stored_loop_goes_on():
    learner, rule = load("1-loop")
    positions, rows = learner.query(X, n_instances=14, exclude=range(10))
    learner.teach(rows, NAMES[positions])
    assert learner.estimator.n_samples_fit_ == 24
    assert rule.update(learner)


@pytest.mark.parametrize("name", STRATEGIES.split())
def test_a_stored_learner_picks_as_it_did_and_goes_on(name):
    learner, expected = load(f"1-learner-{name}")
    assert learner.query_strategy is getattr(strategies, f"{name}_sampling")
    positions, rows = learner.query(X[10:], n_instances=3)
    assert positions.tolist() == expected.tolist()
    learner.teach(rows, (AMOUNTS if name == "variance" else NAMES)[10 + positions])
    assert learner.estimator.n_samples_fit_ == 13


def test_a_stored_search_goes_on():
    learner, expected, rule, n_left = load("2-search")
    assert learner.query_strategy is relevance_sampling
    assert learner.query(X[10:], n_instances=3)[0].tolist() == expected.tolist()
    assert rule.n_read == 50 and rule.n_random_left == n_left > 1
    assert not rule.update([False] * (n_left - 1), at_random=True)
    assert rule.update([False], at_random=True)


def test_a_stored_learner_keeps_its_dataset_and_its_weights():
    learner, expected = load("2-learner-dataset")
    positions, rows = learner.query(DATASET, n_instances=3)
    assert positions.tolist() == expected.tolist()
    learner.teach(rows, NAMES[positions])
    assert learner.estimator.n_samples_fit_ == 2 * 6 + 4 + 3


def test_a_stored_net_with_keyword_inputs_predicts_as_it_did_and_trains():
    model, expected = load("2-classifier-keywords")
    assert_allclose(outputs(model, KEYWORDS), expected, rtol=1e-3, atol=1e-5)
    assert model.partial_fit(KEYWORDS, NAMES).n_samples_fit_ == 48


@pytest.mark.parametrize("name", THESIS)
def test_a_stored_net_of_the_thesis_predicts_as_it_did_and_trains(name):
    (model, expected), (rows, y) = load(f"1-thesis-{name}"), thesis_data(name)
    assert type(model.module_) in (nn.MnistCNN, nn.CatsDogsCNN, nn.Cifar10CNN)
    assert np.ptp(expected, axis=0).max() > 0.01
    assert_allclose(outputs(model, rows), expected, rtol=1e-3, atol=1e-5)
    model.set_params(max_epochs=1).partial_fit(rows, y)
    assert not np.allclose(outputs(model, rows), expected)


def test_a_stored_model_of_weak_labels_predicts_as_it_did_and_goes_on():
    model, expected = load("3-weak-labels")
    assert_allclose(outputs(model, WEAK), expected, rtol=1e-3, atol=1e-5)
    model.fit(take_rows(WEAK, slice(20)), NAMES[:20], X_unlabeled=WEAK)
    assert model.score(WEAK, NAMES) > 0.9


def test_a_stored_model_of_weak_tags_predicts_as_it_did_and_goes_on():
    model, expected = load("3-weak-tags")
    assert_allclose(outputs(model, WEAK_TAGS), expected, rtol=1e-3, atol=1e-5)
    model.fit(take_rows(WEAK_TAGS, slice(20)), TAGS[:20], X_unlabeled=WEAK_TAGS)
    assert model.n_samples_fit_ == 20


def test_a_stored_learner_that_used_the_pool_predicts_as_it_did_and_goes_on():
    (learner, expected), images = load("3-learner-unlabeled"), abs(X).reshape(24, 4, 4)
    assert_allclose(outputs(learner.estimator, images), expected, rtol=1e-3, atol=1e-5)
    positions, rows = learner.query(images, 3, exclude=range(10))
    learner.teach(rows, NAMES[positions], X_unlabeled=images)
    assert learner.estimator.n_samples_fit_ == 13


@pytest.mark.parametrize("name", ["ucb", "thompson"])
def test_a_stored_search_for_the_maximum_picks_as_it_did_and_goes_on(name):
    learner, expected = load(f"3-learner-{name}")
    assert learner.query_strategy is getattr(strategies, f"{name}_sampling")
    positions, rows = learner.query(X[10:, :3], 3)
    assert positions.tolist() == expected.tolist()
    learner.teach(rows, AMOUNTS[10 + positions])
    assert learner.estimator.n_samples_fit_ == 13
    if isinstance(learner, BayesianOptimizer):
        assert learner.get_max()[1] == learner.y_training.max()


def test_a_stored_search_remembers_the_class_that_it_seeks():
    learner = load("3-learner-relevance")
    picks = [learner.query(X, 3, target=one)[0].tolist() for one in (None, 1, 0)]
    assert picks[0] == picks[1] != picks[2]


@pytest.mark.parametrize("name", ["pixels", "tokens"])
def test_a_stored_learner_of_pixels_or_tokens_picks_as_it_did_and_goes_on(name):
    (learner, expected, picks), (_, rows, y) = load(f"3-{name}"), dense_examples()[name]
    assert_allclose(outputs(learner.estimator, rows), expected, rtol=1e-3, atol=1e-5)
    scores = bald(expected).reshape(len(y), -1)
    scores = (scores**2).sum(1) / scores.sum(1)  # equal texts tie
    assert_allclose(scores[learner.query(rows, 3)[0]], scores[picks], rtol=1e-3)
    learner.teach(take_rows(rows, slice(6, 9)), y[6:9])
    assert learner.estimator.n_samples_fit_ == sum(map(np.size, y[:9]))


def test_a_stored_smoother_transforms_as_it_did():
    smoother, expected = load("2-smoother")
    assert not np.allclose(expected, X)
    assert_allclose(smoother.transform(X), expected, rtol=1e-3, atol=1e-5)


def test_a_stored_function_is_found():
    assert load("1-function") is predict_proba_samples
    assert load("2-functions") == (predict_proba_samples, predict_samples)


def test_a_stored_rule_keeps_its_dataset():
    rule = load("2-rule-dataset")
    net = BNNClassifier(calibration=None, random_state=0).fit(DATASET, NAMES)
    assert not rule.update(net)
    assert rule.update(net, n_labels=100) and rule.history == [(100, 1.0)]


@pytest.mark.parametrize(
    ("released", "expected"), [({}, "new"), ({"added": "old"}, "old")]
)
def test_a_stored_estimator_gains_the_arguments_of_its_class(
    monkeypatch, released, expected
):
    monkeypatch.setattr(BNNRegressor, "__init__", lambda self, added="new": None)
    monkeypatch.setattr(BNNRegressor, "_as_released", released, raising=False)
    assert load("1-regressor-map")[0].get_params()["added"] == expected


def test_stored_embedders_keep_their_settings():
    images, texts = load("1-embedders")
    then = {"precision": "float32"}
    image_embedder = ImageEmbedder(image_size=56, batch_size=16, **then)
    assert images.get_params() == image_embedder.get_params()
    then |= {"long_texts": "truncate"}
    assert texts.get_params() == TextEmbedder("a/b", batch_size=32, **then).get_params()


def test_stored_embedders_keep_reading_long_texts_whole():
    images, texts = load("3-embedders")
    assert images.batch_size == texts.batch_size == "auto"
    assert texts.long_texts == "mean"


if __name__ == "__main__":
    fitted = (
        (name, (model.fit(rows, y), outputs(model, rows)))
        for name, model, rows, y in examples()
    )
    for name, thing in [*fitted, *others()]:
        if not (path := STORED / f"{name}.pkl.gz").exists():
            path.write_bytes(gzip.compress(pickle.dumps(thing), mtime=0))
