"""Datasets, dicts and token batches, and the modules of transformers."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from skorch.dataset import ValidSplit
from skorch.helper import SliceDict, predefined_split
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from skbayes_al import BNNRegressor
from skbayes_al.posteriors import Posterior
from skbayes_al.strategies import auto_sampling, bald_sampling, random_sampling

pytestmark = pytest.mark.filterwarnings("ignore:The chain has mixed poorly")
SHORT = {
    "hmc": {"posterior__n_draws": 16, "posterior__n_steps": 1},
    "sgmcmc": {"posterior__n_draws": 4},
    "ensemble": {"posterior__n_members": 2},
}
POSTERIORS = list(Posterior._by_name)


class Items(Dataset):
    def __init__(self, items):
        self.items, self.n_reads = list(items), 0

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        self.n_reads += 1
        return self.items[row]


def hugging_face(**columns):
    return pytest.importorskip("datasets").Dataset.from_dict(columns)


CONTAINERS = {
    "pairs": lambda X, y: Items(zip(X, y, strict=True)),
    "tensors": lambda X, y: TensorDataset(torch.tensor(X), torch.tensor(y)),
    "dict": lambda X, y: {"features": X, "labels": y},
    "slice_dict": lambda X, y: SliceDict(x=X, label=y),
    "hugging_face": lambda X, y: hugging_face(x=X, label=y, text=["a"] * len(y)),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_gives_the_arrays_draws(make, blobs, images, kind):
    for (X, y), calibration in ((blobs, "auto"), (images, None)):
        given = CONTAINERS[kind](X, y)
        settings = {"max_epochs": 1, "batch_size": 16, "calibration": calibration}
        model, expected = make(**settings).fit(given), make(**settings).fit(X, y)
        assert model.n_features_in_ == expected.n_features_in_
        draws = expected.predict_proba_samples(X)
        assert_array_equal(model.predict_proba_samples(given), draws)
        assert_array_equal(model.predict_proba_samples(X), draws)
        assert_array_equal(expected.embed(given), expected.embed(X))


def test_polars_gives_the_arrays_draws(make, blobs):
    pl = pytest.importorskip("polars")
    X, y = blobs
    frame = pl.DataFrame(X)
    model = make(train_split=ValidSplit()).fit(frame, pl.Series(y))
    expected = make(train_split=ValidSplit()).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(frame), expected, atol=1e-6)
    with pytest.raises(ValueError, match="order"):
        model.predict(frame.select(frame.columns[::-1]))


def test_a_dataset_is_read_a_chunk_at_a_time(make, blobs):
    X, y = blobs
    model = make(nn.Linear(4, 3), posterior="map", iterator_valid__batch_size=10)
    model.fit(Items(X), y)
    pool, reads = Items(X), []
    model.module_.register_forward_hook(lambda *_: reads.append(pool.n_reads))
    model.predict(pool)
    assert np.diff(reads).tolist() == [10] * 5
    assert reads[0] <= 11


def test_given_labels_win_and_a_split_takes_a_dataset(make, blobs):
    X, y = blobs
    pairs = Items(zip(X, y, strict=True))
    expected = make(train_split=ValidSplit(3)).fit(X, y + 5)
    model = make(train_split=ValidSplit(3)).fit(pairs, y + 5)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.history[:, "valid_acc"] == expected.history[:, "valid_acc"]
    model = BNNRegressor(max_epochs=2, train_split=predefined_split(pairs)).fit(pairs)
    assert model.history[-1, "batches", -1, "valid_batch_size"] == 60


class Tokens(nn.Module):
    def __init__(self, n_outputs=2, pad=0):
        super().__init__()
        self.embedding, self.drop = nn.Embedding(9, 4, pad), nn.Dropout(0.3)
        self.hidden, self.last = nn.Linear(4, 4), nn.Linear(4, n_outputs)

    def forward(self, input_ids, attention_mask=None):
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        words = self.hidden(self.drop(self.embedding(input_ids))) * mask[..., None]
        return SimpleNamespace(logits=self.last(words.sum(1) / mask.sum(1)[:, None]))


def sentences(n_rows=20):
    """Rows of 2 to 6 tokens, which are small in one class and large in the other."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 2
    ids = [(rng.integers(1, 5, 2 + i % 5) + 4 * y[i]).tolist() for i in range(n_rows)]
    return {"input_ids": ids, "attention_mask": [[1] * len(row) for row in ids]}, y


def padded(X, width):
    return {k: np.array([row + [0] * (width - len(row)) for row in X[k]]) for k in X}


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_a_draw_is_one_function_whatever_the_padding(make, posterior):
    X, y = sentences()
    rows = Items({key: X[key][i] for key in X} for i in range(20))
    settings = {"posterior": posterior, "max_epochs": 1, "batch_size": 3}
    settings |= SHORT.get(posterior, {})
    model = make(Tokens, **settings).fit(rows, y)
    draws = model.predict_proba_samples(X)
    assert (draws.std(0).min() > 1e-5) == (posterior != "map")
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict_proba_samples(padded(X, 11)), draws, atol=1e-5)
    assert_allclose(model.predict_proba_samples([rows[0]]), draws[:, :1], atol=1e-5)
    assert_allclose(model.embed(rows), model.embed(padded(X, 6)), atol=1e-5)

    model = BNNRegressor(Tokens(1), n_samples=4, **settings).fit(padded(X, 6), y)
    assert_allclose(model.predict_samples(rows), model.predict_samples(X), atol=1e-5)


def test_longer_rows_are_taken_in_smaller_chunks(make, monkeypatch):
    monkeypatch.setattr("skbayes_al.neural_network._prediction._CPU_CHUNK_VALUES", 480)
    X, y = sentences()
    model, sizes = make(Tokens, posterior="map").fit(padded(X, 6), y), []
    model.module_.hidden.register_forward_hook(lambda *c: sizes.append(c[2].numel()))
    assert_allclose(model.predict_proba(padded(X, 30)), model.predict_proba(X), 1e-5)
    assert max(sizes) <= 480


def test_an_array_of_tokens_may_change_length_if_the_module_allows(make):
    X, y = sentences()
    ids = padded(X, 6)["input_ids"]
    assert make(Tokens).fit(ids, y).predict(ids[:, :2]).shape == (20,)
    fixed = nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), nn.Linear(12, 2))
    with pytest.raises(ValueError, match=r"shape \(2,\).*shape \(6,\)"):
        make(fixed, posterior="map").fit(ids, y).predict(ids[:, :2])


def test_padding_that_the_module_reads_is_reported(make):
    X, y = sentences()
    seen, module = [], Tokens(pad=8)
    module.embedding.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    with pytest.raises(ValueError, match="no 'attention_mask'"):
        make(module).fit({"input_ids": X["input_ids"]}, y)
    with pytest.raises(ValueError, match=r"'mask'.*Rename"):
        make(module).fit({"input_ids": X["input_ids"], "mask": X["attention_mask"]}, y)
    with pytest.warns(UserWarning, match="depends on its batch's padding"):
        make(nn.Sequential(module)).fit({"input_ids": X["input_ids"]}, y)
    assert seen[-1][0].tolist() == X["input_ids"][0] + [8] * 4


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(160, 3))
        self.table, self.kinds = nn.Linear(2, 3), nn.Embedding(3, 3)

    def forward(self, image, counts, kind):
        assert image.max() <= 1
        logits = self.body(image) + self.table(counts) + self.kinds(kind)
        return {"logits": nn.functional.dropout(logits, 0.1, self.training)}


def test_each_input_is_cast_and_scaled_for_its_own_layer(make, images):
    X, y = images
    given = {"image": X, "counts": np.c_[y, y].astype(np.int32), "kind": y}
    model = make(Mixed, augment="flip_crop").fit(given, y)
    other = {"kind": y * 1.0, "counts": given["counts"] * 1.0}
    other["image"] = torch.tensor(X).permute(0, 3, 1, 2).double()
    assert_allclose(model.predict_proba(other), model.predict_proba(given), atol=1e-6)
    other["counts"][17] = np.nan
    with pytest.raises(ValueError, match="Row 17 of X"):
        model.predict(other)


def test_inputs_that_do_not_fit_are_refused_with_the_cause(make, blobs):
    X, y = sentences()
    for module, given, message in [
        (None, X, "built-in nets take one input"),
        (Tokens, {"text": ["a b"] * 20}, "Tokenize"),
        (Tokens, {"ids": X["input_ids"], "mask": X["attention_mask"]}, "rename them"),
        (Tokens, DataLoader(Items(range(20))), "loader.dataset"),
        (Tokens, Items([]), "0 rows"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            make(module).fit(given, y)
    with pytest.raises(ValueError, match="carries no labels"):
        make(Tokens).fit(X)
    with pytest.warns(UserWarning, match=r"\['id'\] of X are ignored"):
        model = make(Tokens).fit(X | {"id": y}, y)
    assert_array_equal(model.predict(X), model.predict(X | {"id": y}))
    for given in ({"input_ids": X["input_ids"]}, blobs[0], Items(X["input_ids"])):
        with pytest.raises((TypeError, ValueError), match="fitted on the inputs"):
            model.predict(given)
    model = make(Tokens).fit({"input_ids": padded(X, 6)["input_ids"]}, y)
    with pytest.raises(ValueError, match="same inputs"):
        model.predict(X)  # the mask would be lost


def test_a_pool_that_cannot_be_taught_is_refused_at_the_first_query(make):
    X, _ = sentences()
    for module, pool, message in [
        (None, X, "built-in nets take one input"),
        (None, {"text": ["a b"] * 20, "id": range(20)}, "single number.*'id'"),
        (Tokens, Items(["a.png"] * 20), "load its own files"),
        (Tokens(), {"ids": X["input_ids"], "mask": X["attention_mask"]}, "rename"),
    ]:
        with pytest.raises(ValueError, match=message):
            ActiveLearner(make(module), random_sampling).query(pool)


def test_two_counts_with_two_tags_are_not_tokens_and_a_mask(make):
    X = torch.randint(9, (40, 2), generator=torch.Generator().manual_seed(0))
    tags = torch.stack([X[:, 0] > 3, X[:, 0] < 6], 1).long()
    model = make().fit(TensorDataset(X, tags))
    apart = make().fit(TensorDataset(X), tags)
    assert_allclose(model.predict_proba(X), apart.predict_proba(X))


@pytest.mark.parametrize("form", ["right", "left", "full", "bool", "lists"])
def test_a_mask_is_never_taken_for_labels(make, form):
    X, y = sentences()
    ids, mask = (torch.tensor(values) for values in padded(X, 6).values())
    pairs = {
        "right": TensorDataset(ids, mask),
        "left": TensorDataset(ids.flip(1), mask.flip(1)),
        "full": TensorDataset(ids, torch.ones_like(mask)),
        "bool": TensorDataset(ids, mask.bool()),
        "lists": Items(list(zip(*X.values(), strict=True))),
    }[form]
    fitted, learner = make(Tokens).fit(ids, y), ActiveLearner(make(Tokens))
    learner.query_strategy = random_sampling
    for call in (
        lambda: make(Tokens).fit(pairs, y),
        lambda: make(Tokens).fit(pairs),
        lambda: fitted.predict(pairs),
        lambda: learner.query(pairs),
        lambda: learner.teach(pairs, y),
    ):
        with pytest.raises(TypeError, match="'input_ids': ids, 'attention_mask': mask"):
            call()


def test_as_many_tags_as_counts_are_not_taken_for_a_mask(make):
    counts = torch.randint(0, 9, (40, 3))
    model = make().fit(TensorDataset(counts, (counts > 3).long()))
    assert model.multilabel_


def test_lists_of_tags_in_a_dataset_are_refused_with_the_cure(make):
    given = hugging_face(x=np.eye(3), labels=[[0], [0, 2], []])
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        make().fit(given)


def test_laplace_takes_a_module_in_half_precision(make, blobs):
    (X, y), module = blobs, nn.Linear(4, 3).bfloat16()
    trained = make(module, posterior="map", max_epochs=20, lr=0.1).fit(X, y).module_
    assert trained.weight.dtype == torch.float32
    model = make(trained.bfloat16(), posterior="laplace", max_epochs=0).fit(X, y)
    assert model.module_.weight.dtype == torch.bfloat16
    assert model.score(X, y) > 0.95
    assert model.predict_proba_samples(X).std(0).mean() > 1e-3


@pytest.fixture
def distilbert():
    hf = pytest.importorskip("transformers")
    sizes = {"dim": 16, "hidden_dim": 16, "n_heads": 2, "n_layers": 1}
    config = hf.DistilBertConfig(vocab_size=9, max_position_embeddings=16, **sizes)
    return hf.DistilBertForSequenceClassification(config).eval()


def test_a_transformer_learns_in_the_stock_loop(make, distilbert):
    X, y = sentences(40)
    pool, modes = hugging_face(**X, label=y, text=["a"] * 40), set()
    drop = distilbert.distilbert.embeddings.dropout
    drop.register_forward_hook(
        lambda layer, *_: modes.add(layer.training) if torch.is_grad_enabled() else None
    )
    learner = ActiveLearner(make(distilbert, max_epochs=30, classes=[0, 1]))
    learner.teach(pool.select(range(4)), y[:4])
    asked = [0, 1, 2, 3]
    for learner.query_strategy in (bald_sampling, auto_sampling):
        positions, rows = learner.query(pool, n_instances=4, exclude=asked)
        learner.teach(rows, y[positions])
        asked.extend(positions)
    assert modes == {True}
    assert learner.score(pool, y) > 0.9

    model = learner.estimator
    assert model.posterior_.sampler_ == "fast"
    draws = model.predict_proba_samples(pool)
    model.posterior_.sampler_ = "plain"
    assert_allclose(model.predict_proba_samples(padded(X, 9)), draws, atol=1e-5)


@pytest.mark.parametrize("posterior", [p for p in POSTERIORS if p != "dropout"])
def test_a_transformer_goes_in_under_every_posterior(make, distilbert, posterior):
    X, y = sentences(6)
    given = pytest.importorskip("transformers").BatchEncoding(X)
    model = make(distilbert, posterior=posterior, max_epochs=1, n_samples=9)
    model.set_params(**SHORT.get(posterior, {})).fit(given, y)
    draws = model.predict_proba_samples(given)
    assert_allclose(model.predict_proba_samples(padded(X, 8)), draws, atol=1e-4)


def test_a_transformer_without_a_head_is_refused(make, distilbert):
    with pytest.raises(TypeError, match="AutoModelForSequenceClassification"):
        make(distilbert.distilbert).fit(*sentences())
