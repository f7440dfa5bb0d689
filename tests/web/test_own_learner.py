"""`web.label`, on the learners and pools that people have."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.models import ActiveLearner
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from skorch import NeuralNetClassifier

from skbayes_al import GPClassifier, GPRegressor, web
from skbayes_al._containers import fingerprint
from skbayes_al.strategies import auto_sampling, bald_sampling, random_sampling


@pytest.fixture
def label(project, monkeypatch):
    """Call `web.label`, with ``work(client)`` standing in for the person."""

    def call(work, *args, **options):
        def visit(address):
            client = project.Client(address)
            try:
                work(client)
                assert not client.wait()["errors"]
            except BaseException as error:
                failures.append(error)
            client.post("finish")

        failures = []
        monkeypatch.setattr("webbrowser.open", visit)
        result = web.label(*args, port=0, **options)
        if failures:
            raise failures[0]
        return result

    return call


def by_id(labels):
    return {str(i): str(label) for i, label in enumerate(labels, 1)}


def rounds(truth, n_rounds=2):
    def work(client):
        for _ in range(n_rounds):
            client.wait()
            client.label(truth, 10)
        client.wait()
        for path in ("api/predictions", "api/suspects", "api/curve", "api/labels"):
            assert (response := client.get(path)).ok, response.text
        rows = pd.read_csv(io.BytesIO(client.get("download/predictions.csv").content))
        assert len(rows) == len(truth)

    return work


def test_digits_are_drawn_taught_as_integers_and_never_taught_twice(label):
    digits = load_digits()
    X, y = digits.data[10:200], digits.target[10:200]
    learner = ActiveLearner(
        GPClassifier(), auto_sampling, digits.data[:10], np.arange(10)
    )

    def work(client):
        rounds(by_id(y))(client)
        shown = np.asarray(Image.open(io.BytesIO(client.get("image", id="3").content)))
        assert np.abs(shown[..., 0] - digits.images[12] * 255 / 16).max() < 16
        assert "can't be taught 'cat'" in client.post("classes", name="cat").text
        assert (
            len(pickle.loads(client.get("download/model.pkl").content).y_training) > 10
        )
        assert len(learner.y_training) == n_taught

    for n_taught in (10, 28):
        positions, given = label(work, learner, X, display=digits.images[10:200])
        assert given.tolist() == y[positions].tolist()
        assert len(learner.y_training) == 10 + len(positions) == n_taught + 18
    assert learner.score(X, y) > 0.8
    shown = digits.images[10:200][::-1]
    moved, again = label(lambda client: None, learner, X[::-1], display=shown)
    assert (189 - moved).tolist() == positions.tolist() and (again == given).all()
    assert len(learner.y_training) == 46
    with pytest.raises(ValueError, match=r"(?s)for other data.*name a new file"):
        label(work, learner, pd.DataFrame(X))


def test_the_learners_own_strategy_picks(label):
    def largest(learner, X, n_instances=1):
        return np.argsort(-X[:, 0])[:n_instances]

    def work(client):
        client.wait()
        items = client.sync(want=9)["items"]
        values = [float(item["cells"][0][1]) for item in items]
        assert values == sorted(values, reverse=True) and values[-1] > 80

    X = np.arange(100.0)[:, None]
    positions, _ = label(work, ActiveLearner(LogisticRegression(), largest), X)
    assert not len(positions) and not Path("labels.csv").exists()


def test_an_unfitted_learner_starts_all_over_a_sorted_pool(label):
    def work(client):
        client.wait()
        rows = [int(item["id"]) for item in client.sync(want=9)["items"]]
        assert min(rows) < 250 < max(rows)

    label(work, ActiveLearner(LogisticRegression()), np.arange(500.0)[:, None])


def test_texts_with_an_unfitted_pipeline_and_modals_strategy(label, project):
    texts = project.messages()["message"].tolist()
    learner = ActiveLearner(make_pipeline(TfidfVectorizer(), LogisticRegression(C=100)))
    truth = list(project.truth.values())
    label(rounds(by_id(truth)), learner, texts)
    assert learner.score(texts, truth) == 1
    assert set(project.read()["text"]) <= set(texts)


def test_a_regressor_on_a_frame_with_its_own_index(label):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), rng.permutation(60) + 99, ["a", "b"])
    learner = ActiveLearner(LinearRegression(), random_sampling)
    label(rounds(by_id(3 * X["a"] - X["b"])), learner, X)
    np.testing.assert_allclose(learner.estimator.coef_, [3, -1])


@pytest.mark.parametrize("model", [GPRegressor(random_state=0), BayesianRidge()])
def test_a_regressors_bounds_are_its_own_or_else_normal(label, model):
    rng = np.random.default_rng(0)
    X, found = rng.normal(size=(60, 2)), []
    y = np.exp(X[:, 0] + rng.normal(0, 0.3, 60))

    def work(client):
        client.save(by_id(y[:30]))
        client.wait()
        found.append(client.get("download/predictions.csv").content)

    learner = ActiveLearner(make_pipeline(StandardScaler(), model), auto_sampling)
    label(work, learner, X)
    mean, deviation = learner.predict(X, return_std=True)
    ends = mean[:, None] + 1.96 * np.outer(deviation, [-1, 1])
    if isinstance(model, GPRegressor):
        ends = learner.estimator[1].predict_interval(learner.estimator[0].transform(X))
    rows = pd.read_csv(io.BytesIO(found[0]))
    np.testing.assert_allclose(rows[["low", "high"]], ends, atol=0.01)


def test_tags_keep_their_columns(label):
    X = np.random.default_rng(0).normal(size=(80, 2))
    Y, names = (X > 0).astype(int), np.array(["right", "above"])
    model = RandomForestClassifier(5, random_state=0)
    learner = ActiveLearner(model, random_sampling, X[:8], Y[:8])
    truth = by_id(";".join(names[row == 1]) or ";" for row in Y[8:])
    positions, given = label(rounds(truth), learner, X[8:], classes=names)
    assert (
        given.tolist() == Y[8:][positions].tolist() == learner.y_training[8:].tolist()
    )


def test_a_second_call_keeps_the_seeds_weights_and_twins(label):
    X, y = np.array([[0.0], [1.0]]), np.array([0.0, 3.0])
    learner = ActiveLearner(LinearRegression(), random_sampling)
    learner.fit(X, y, sample_weight=[1, 2])
    for _ in range(2):
        label(lambda client: client.save({"2": "6"}), learner, X)
        assert learner.y_training.tolist() == [0, 3, 6]
        assert learner.predict([[1.0]]) == pytest.approx(4)


def test_one_class_is_kept_and_not_taught(label):
    learner = ActiveLearner(GPClassifier(), bald_sampling)
    with pytest.warns(UserWarning, match="not taught"):
        found = label(lambda client: client.save({"2": "cat"}), learner, np.eye(9))
    assert [part.tolist() for part in found] == [[1], ["cat"]]
    assert learner.X_training is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learner": LogisticRegression()}, "must be modAL's ActiveLearner"),
        ({"X_pool": []}, "X_pool is empty"),
        ({"X_pool": sp.eye(3).tocsr()}, "Pass display="),
        ({"X_pool": np.zeros((3, 5, 5, 5))}, "Pass display="),
        ({"display": ["a"]}, "each of the 3 rows"),
        ({"classes": "cat"}, "must be a list"),
        ({"labels": "labels.xlsx"}, "must name a .csv"),
        ({"port": 70_000}, "between 0 and 65535"),
    ],
)
def test_bad_arguments_are_named(project, change, message):
    good = {
        "learner": ActiveLearner(LogisticRegression()),
        "X_pool": np.eye(3),
        "port": 0,
    }
    with pytest.raises((TypeError, ValueError), match=message):
        web.label(**good | change, open_browser=False)


def test_fingerprints_are_those_that_stored_labels_files_hold():
    rows = np.arange(3.0), {"a": [1, 2], "b": [0.5]}, ["x", "é"]
    expected = ["wxijlnybfojr", "gokkysxizpli", "othtxligritt"]
    assert list(map(fingerprint, rows)) == expected


def test_a_second_call_follows_the_file_whatever_the_columns_types(label, project):
    seed = pd.DataFrame({"size": [0.5, 30.5], "kind": ["a", "b"]})
    pool = pd.DataFrame({"size": range(30), "kind": ["a", "b"] * 15})
    model = make_pipeline(OrdinalEncoder(), DecisionTreeClassifier())
    model[0].set_params(handle_unknown="use_encoded_value", unknown_value=-1)
    learner = ActiveLearner(model, random_sampling, seed, np.array([0, 1]))
    for _ in range(2):
        label(lambda client: client.save({"1": "0", "2": "1", "3": "0"}), learner, pool)
        assert learner.y_training.tolist() == [0, 1, 0, 1, 0]

    project.edit(project.read().assign(label=["", "0.0", "1"]).to_csv())
    label(lambda client: None, learner, pool)
    assert learner.y_training.tolist() == [0, 1, 0, 1]
    assert learner.X_training["size"].tolist() == [0.5, 30.5, 1, 2]

    project.edit(project.read().assign(label="").to_csv())
    label(lambda client: None, learner := pickle.loads(pickle.dumps(learner)), pool)
    assert learner.X_training["size"].tolist() == [0.5, 30.5]


def test_a_new_file_leaves_the_learner_what_it_was_taught(label):
    X, learner = np.eye(9), ActiveLearner(LogisticRegression(), random_sampling)
    label(lambda client: client.save({"1": "a", "2": "b"}), learner, X)
    Path("labels.csv").unlink()
    label(lambda client: client.save({"1": "c"}), learner, X[2:])
    assert learner.y_training.tolist() == ["a", "b", "c"]


def test_an_estimator_that_would_forget_its_rows_is_refused(project):
    X, y = np.eye(4), [0, 1, 0, 1]
    with pytest.raises(ValueError, match="X_training=X"):
        web.label(ActiveLearner(LogisticRegression().fit(X, y)), X, open_browser=False)
    assert not list(Path().iterdir())


def test_other_photos_at_the_same_paths_are_refused(label, project):
    project.photos(4)
    paths = sorted(Path("photos").rglob("*.png"))
    learner = ActiveLearner(LogisticRegression(), random_sampling)
    work = lambda client: client.save({"1": "a", "2": "b"})  # noqa: E731
    label(work, learner, np.eye(4), display=paths)
    for path in paths:
        Image.new("RGB", (9, 9)).save(path)
    with pytest.raises(ValueError, match="for other data"):
        label(work, learner, np.eye(4), display=paths)


def test_a_skorch_nets_outputs_keep_their_classes_while_one_is_unseen(label):
    y = 2 * (np.arange(40) % 2)  # no row is of class 1
    X = np.eye(3, dtype=np.float32)[y] + np.linspace(0, 0.1, 40, dtype="f")[:, None]
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Softmax(-1))
    net = NeuralNetClassifier(module, lr=1, max_epochs=50, train_split=None, verbose=0)

    def work(client):
        rounds(by_id(y), 1)(client)
        rows = pd.read_csv(io.BytesIO(client.get("download/predictions.csv").content))
        assert rows["label"].tolist() == y.tolist()

    label(work, ActiveLearner(net, auto_sampling), X, classes=[0, 1, 2])
