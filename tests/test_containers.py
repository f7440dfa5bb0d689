"""Datasets, dicts and polars in modAL's learners, with a model that reads any."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from modAL.models import ActiveLearner, Committee
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetClassifier
from skorch.helper import SliceDict
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

from skbayes_al import (
    BBVILogisticRegression,
    GPClassifier,
    predict_proba_samples,
    strategies,
)
from skbayes_al._containers import count_rows, read_rows, take_rows
from skbayes_al.experiments import compare_strategies
from skbayes_al.strategies import auto_sampling, entropy_sampling, random_sampling

pytestmark = pytest.mark.modal
pl = pytest.importorskip("polars")
datasets = pytest.importorskip("datasets")

Y = np.arange(40) % 3
X = np.random.default_rng(0).normal(size=(40, 4)) + 2 * np.eye(4)[Y]
WRONG = (Y + 1) % 3  # what the pools say of themselves
NAMES = ["auto", "badge", "bald", "batchbald", "coverage", "epig", "margin", "random"]


class Items(Dataset):
    def __init__(self, items):
        self.items, self.n_read = list(items), 0

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        self.n_read += 1
        return self.items[i]


class Reader(ClassifierMixin, BaseEstimator):
    """Uses every input that it is shown, so a label among them would tell."""

    random_state = 0

    def embed(self, X):
        rows = np.asarray(X) if hasattr(X, "__array__") else read_rows(X)
        return np.column_stack([*rows.values()]) if isinstance(rows, dict) else rows

    def fit(self, X, y):
        self.X_, self.classes_ = self.embed(X), np.unique(y)
        self.means_ = np.stack([self.X_[y == c].mean(0) for c in self.classes_])
        return self

    def predict_proba_samples(self, X):
        noise = np.random.default_rng(0).normal(0, 0.3, (8, *self.means_.T.shape))
        odds = np.exp(self.embed(X) @ (self.means_.T + noise) / 4)
        return odds / odds.sum(2, keepdims=True)

    def predict_proba(self, X):
        return self.predict_proba_samples(X).mean(0)

    def predict(self, X):
        return self.predict_proba(X).argmax(1)


def encoding(**values):
    return pytest.importorskip("transformers").BatchEncoding(values)


CONTAINERS = {
    "inputs": lambda X, y: Items(X),
    "pairs": lambda X, y: TensorDataset(torch.tensor(X), torch.tensor(y)),
    "singles": lambda X, y: TensorDataset(torch.tensor(X)),
    "listed pairs": lambda X, y: Items(map(list, zip(X, y, strict=True))),
    "records": lambda X, y: Items(
        {"x": x, "labels": label} for x, label in zip(X, y, strict=True)
    ),
    "dict": lambda X, y: {"a": X[:, :1], "b": torch.tensor(X[:, 1:]), "labels": y},
    "SliceDict": lambda X, y: SliceDict(x=X, label=y),
    "BatchEncoding": lambda X, y: encoding(x=torch.tensor(X), labels=y),
    "datasets": lambda X, y: datasets.Dataset.from_dict({"x": X, "label": y}),
    "polars": lambda X, y: pl.DataFrame(X),
}
every_container = pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)


def loop(learner, pool):
    asked = list(range(6))
    for _ in range(3):
        positions, rows = learner.query(pool, n_instances=2, exclude=asked)
        learner.teach(rows, Y[positions])
        asked.extend(positions)
        learner = pickle.loads(pickle.dumps(learner))
    return learner, asked


@every_container
@pytest.mark.parametrize("name", NAMES)
def test_every_container_gives_the_arrays_picks_and_no_labels(make, name):
    strategy = getattr(strategies, f"{name}_sampling")
    _, expected = loop(ActiveLearner(Reader(), strategy, X[:6], Y[:6]), X)
    pool = make(X, WRONG)
    learner = ActiveLearner(Reader(), strategy, take_rows(pool, range(6)), Y[:6])
    learner, asked = loop(learner, pool)
    assert asked == expected
    assert_array_equal(learner.estimator.X_, X[asked])
    assert learner.score(pool, Y) == learner.score(X, Y)


@every_container
def test_the_first_picks_need_no_fit(make):
    expected = auto_sampling(Reader(), X, 5)
    assert_array_equal(auto_sampling(Reader(), make(X, WRONG), 5), expected)


@every_container
def test_committees(make):
    def run(seed, pool):
        members = [ActiveLearner(Reader(), X_training=seed, y_training=Y[:6])]
        members.append(pickle.loads(pickle.dumps(members[0])))
        committee, asked = loop(Committee(members, entropy_sampling), pool)
        return asked, committee.predict(pool).tolist(), committee.vote(pool).tolist()

    assert run(make(X[:6], WRONG[:6]), make(X, WRONG)) == run(X[:6], X)


@pytest.mark.parametrize("name", ["pairs", "records", "dict", "datasets"])
def test_a_seed_may_bring_its_own_labels(name):
    learner = ActiveLearner(Reader(), random_sampling, CONTAINERS[name](X[:6], Y[:6]))
    learner, asked = loop(learner, CONTAINERS[name](X, WRONG))
    assert_array_equal(learner.y_training, Y[asked])


def test_an_array_seed_takes_rows_of_a_dataset():
    learner = ActiveLearner(Reader(), entropy_sampling, X[:6], Y[:6])
    learner, asked = loop(learner, CONTAINERS["pairs"](X, WRONG))
    assert_array_equal(learner.estimator.X_, X[asked])


def test_a_stock_skorch_net_learns_the_labels_taught():
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Softmax(1)).double()
    net = NeuralNetClassifier(layers, lr=0.5, train_split=None, verbose=0)
    pool = CONTAINERS["pairs"](X, WRONG)
    learner = ActiveLearner(net, entropy_sampling, pool, Y)
    assert learner.score(pool, Y) > 0.7


def test_a_search_splits_a_dataset():
    search = GridSearchCV(Reader(), {}, cv=2)
    learner = ActiveLearner(search, entropy_sampling, Items(X[:6]), Y[:6])
    learner, asked = loop(learner, Items(X))
    assert_array_equal(learner.estimator.best_estimator_.X_, X[asked])


def test_only_the_rows_in_use_are_read():
    pool = Items(X)
    learner = ActiveLearner(Reader(), random_sampling)
    positions, rows = learner.query(pool, n_instances=5)
    assert pool.n_read == 1
    learner.teach(rows, Y[positions])
    assert pool.n_read == 6


def test_a_pickle_does_not_repeat_the_pool_for_each_lesson(tmp_path):
    wide = np.random.default_rng(0).normal(size=(40, 1000))
    held = datasets.Dataset.from_dict({"x": wide}).with_format("torch")
    held.save_to_disk(tmp_path)
    for pool, most in ((held, 0.8), (datasets.load_from_disk(tmp_path), 0.1)):
        learner = ActiveLearner(Reader(), random_sampling, pool.select(range(6)), Y[:6])
        learner, asked = loop(learner, pool)
        assert_allclose(learner.estimator.X_, wide[asked], rtol=1e-6)
        assert len(pickle.dumps(learner.X_training)) < most * wide.nbytes


class Keeper(BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.weights_ = X, sample_weight
        return self


@pytest.mark.parametrize("kind", [dict, SliceDict, encoding])
def test_token_batches_may_differ_in_length(kind):
    learner = ActiveLearner(Keeper())
    for length in (2, 3, 1, 3):
        ids = torch.full((1, length), 7)
        learner.teach(kind(input_ids=ids, attention_mask=ids // 7), [0])
    batch = read_rows(learner.estimator.X_, pad_token_id=5)
    assert batch["input_ids"].tolist() == [[7, 7, 5], [7] * 3, [7, 5, 5], [7] * 3]
    assert_array_equal(batch["attention_mask"], batch["input_ids"] == 7)
    with pytest.warns(UserWarning, match="picks are random"):
        assert len(auto_sampling(Keeper(), learner.X_training, 2)) == 2


def test_rows_that_do_not_belong_together_are_refused():
    learner = ActiveLearner(Reader(), X_training={"x": X[:6]}, y_training=Y[:6])
    for rows, message in [
        ({"z": X[:1]}, r"expected \['x'\], got \['z'\]"),
        ({"x": X[:1, :3]}, r"X\['x'\] have shape \(1, 3\)"),
        ({"x": X[:1], "z": X[:2]}, "arrays of one length"),
        (Items([{"x": X[0, :3]}]), r"differ in shape, as \(3,\) and \(4,\)"),
        (Items(X[:1]), "same inputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            learner.teach(rows, Y[:1])
        assert count_rows(learner.X_training) == 6


class Stream(IterableDataset):
    def __iter__(self):
        return iter(X)


@pytest.mark.parametrize(
    ("pool", "advice"),
    [
        (DataLoader(Items(X)), "loader.dataset"),
        (Stream(), "__len__ and __getitem__"),
        ((row for row in X), "in a list"),
        (pl.DataFrame(X).lazy(), "collect"),
        (datasets.DatasetDict(), "one of its splits"),
        (datasets.Dataset.from_dict({"x": X}).to_iterable_dataset(), "streaming"),
        (Items([(X[0], X[0], 1)]), "tuples of 3"),
    ],
)
def test_other_containers_are_refused_before_a_label_is_spent(pool, advice):
    with pytest.raises(TypeError, match=advice):
        ActiveLearner(Reader(), random_sampling).query(pool)


@pytest.mark.parametrize("pool", [Items(X), {"x": X}])
@pytest.mark.parametrize(
    "model",
    [
        GPClassifier(),
        BBVILogisticRegression(),
        RandomForestClassifier(),
        make_pipeline(StandardScaler(), Reader()),
    ],
)
def test_models_that_need_arrays_say_so_at_the_first_query(model, pool):
    learner = ActiveLearner(model, random_sampling)
    for attempt in (lambda: learner.query(pool), lambda: learner.teach(pool, Y)):
        with pytest.raises(TypeError, match=r"does not take a .* Pass one array"):
            attempt()


def test_polars_keeps_its_columns_and_types():
    seed = pl.DataFrame({"age": [1, 2], "town": ["a", None]})
    learner = ActiveLearner(Keeper(), X_training=seed, y_training=pl.Series([0, 1]))
    learner.teach(pl.DataFrame({"age": [2.5], "town": ["c"]}), pl.Series([1]))
    learner.teach(pd.DataFrame({"age": [np.nan], "town": ["d"]}), [0])
    expected = {"age": [1, 2, 2.5, None], "town": ["a", None, "c", "d"]}
    assert learner.X_training.to_dict(as_series=False) == expected
    with pytest.raises(ValueError, match="column 'age' of X holds numbers"):
        learner.teach(pl.DataFrame({"age": ["old"], "town": ["c"]}), [0])
    with pytest.raises(ValueError, match="same order"):
        learner.teach(seed.select("town", "age"), [0, 1])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("model", [GPClassifier, BBVILogisticRegression])
def test_text_columns_and_gaps_are_named_with_a_cure(frame, model):
    table = frame({"n": [1, 2, 3], "age": [1, None, 3], "town": ["a", "b", None]})
    text = r"\['town'\] hold text.*\['age'\] have missing values.*tabular_pipeline"
    with pytest.raises(ValueError, match=text):
        model().fit(table, [0, 1, 0])
    with pytest.raises(ValueError, match=text):
        random_sampling(model(), table)
    gaps = r"Row 1 .*\['age'\] have missing values.*tabular_pipeline"
    with pytest.raises(ValueError, match=gaps):
        model().fit(table[["n", "age"]], [0, 1, 0])
    with pytest.raises(ValueError, match=gaps):
        auto_sampling(model(), table[["n", "age"]])


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: make_pipeline(None, m)])
def test_weights_stay_with_their_rows(wrap):
    model = Keeper()
    learner = ActiveLearner(wrap(model), X_training=X[:2], y_training=Y[:2])
    learner.teach(X[:1], Y[:1], sample_weight=[3])
    learner.teach(X[:1], Y[:1])
    learner.teach(X[:2], Y[:2], sample_weight=0.5)
    assert model.weights_.tolist() == [1, 1, 3, 1, 0.5, 0.5]
    with pytest.raises(ValueError, match=r"1 new rows, or .* set of 7"):
        learner.teach(X[:1], Y[:1], sample_weight=[1, 2])
    learner.teach(X[:1], Y[:1], sample_weight=np.arange(7))
    Committee([learner]).teach(X[:1], Y[:1], sample_weight=[9])
    assert model.weights_.tolist() == [*range(7), 9]
    learner.fit(X[:8], Y[:8])
    assert model.weights_ is None


def test_a_seeds_weights_count_as_repeated_rows_in_later_lessons():
    model = LogisticRegression(tol=1e-10)
    learner = ActiveLearner(
        model, X_training=X[:3], y_training=Y[:3], sample_weight=[2, 1, 1]
    )
    learner.teach(X[3:5], Y[3:5], sample_weight=[1, 3])
    rows = [0, 0, 1, 2, 3, 4, 4, 4]
    repeated = LogisticRegression(tol=1e-10).fit(X[rows], Y[rows])
    assert_allclose(model.coef_, repeated.coef_, atol=1e-6)


@pytest.mark.parametrize("name", ["pairs", "dict", "datasets", "polars"])
def test_a_comparison_has_the_arrays_results_and_knows_its_data(name, tmp_path):
    def compare(pool, out=None):
        settings = {"n_initial": 6, "n_instances": 2, "n_steps": 1, "n_repeats": 1}
        return compare_strategies(
            Reader(), ["bald"], pool, Y, pool, Y, out=out, **settings
        )

    make = CONTAINERS[name]
    for _ in range(2):
        pd.testing.assert_frame_equal(compare(make(X, WRONG), tmp_path), compare(X))
    with pytest.raises(ValueError, match="data was"):
        compare(make(X + 1, WRONG), tmp_path)


def test_the_cure_for_a_mixed_table_works_in_a_learner():
    skrub = pytest.importorskip("skrub")
    table = pd.DataFrame({"size": np.where(X[:, 3] > 1, np.nan, X[:, 0])})
    table["town"] = np.array(["Ayr", "Ely", "Rye"])[Y]
    for model in (GPClassifier(random_state=0), BBVILogisticRegression(random_state=0)):
        learner = ActiveLearner(skrub.tabular_pipeline(model), auto_sampling)
        positions, rows = learner.query(table, n_instances=6)
        learner.teach(rows, Y[positions])
        assert loop(learner, table)[0].score(table, Y) > 0.9


def test_a_model_that_reads_a_stream_can_still_predict_on_one():
    texts = ["good film", "bad film"] * 6
    model = make_pipeline(CountVectorizer(), BBVILogisticRegression(random_state=0))
    learner = ActiveLearner(model, X_training=texts, y_training=[1, 0] * 6)
    assert learner.predict(iter(texts)).tolist() == [1, 0] * 6
    assert predict_proba_samples(learner, iter(texts), 3).shape == (3, 12, 2)
