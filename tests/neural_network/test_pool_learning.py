"""``BNNClassifier.fit`` with ``X_unlabeled``."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_digits, make_moons
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from skorch.callbacks import Callback, Freezer
from skorch.dataset import ValidSplit
from torch import nn
from torch.utils.data import Dataset, TensorDataset

from skbayes_al.neural_network._pool import _cold_start, _contrastive, _net, _sample
from skbayes_al.nn import _device
from skbayes_al.posteriors import MAP
from skbayes_al.strategies import auto_sampling


def jitter(x):
    return x + 0.05 * torch.randn_like(x)


def dense(n_inputs=4, n_outputs=3):
    layers = nn.Linear(n_inputs, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU()
    return nn.Sequential(*layers, nn.Dropout(0.1), nn.Linear(32, n_outputs))


def clusters(*sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(1).normal(size=(len(y), 4)) + 7 * np.eye(4)[y], y


@pytest.fixture
def make(make):
    return partial(make, augment=jitter, batch_size=16)


@pytest.fixture
def pool():
    return clusters(30, 30, 30)[0]


@pytest.fixture(autouse=True)
def _forget_features():
    _contrastive._cached_weights.clear()


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X.reshape(-1, 8, 8), y


@pytest.mark.parametrize("posterior", ["dropout", "map", "ensemble"])
def test_six_labels_and_a_pool_separate_the_moons(make, posterior):
    X, y = make_moons(400, noise=0.05, random_state=0)
    few = np.r_[np.flatnonzero(y == 0)[:3], np.flatnonzero(y == 1)[:3]]
    model = make(partial(dense, 2, 2), posterior=posterior, batch_size=32, lr=0.01)
    model.set_params(max_epochs=200)
    if posterior == "ensemble":
        model.set_params(posterior__n_members=2)
    X_test, y_test = make_moons(400, noise=0.05, random_state=1)
    plain = model.fit(X[few], y[few]).score(X_test, y_test)
    model.fit(X[few], y[few], X_unlabeled=X)
    assert model.score(X_test, y_test) > plain + 0.05
    draws = model.predict_proba_samples(X_test, 2)
    assert np.array_equal(*draws) == (posterior == "map")


def test_the_cnn_gains_on_digits(make, digits, device):
    X, y = digits  # the first ten show each digit
    model = make(augment="affine", max_epochs=80, batch_size=32, device=device)
    plain = model.fit(X[:10], y[:10]).score(X[1200:], y[1200:])
    model.fit(X[:10], y[:10], X_unlabeled=X[:1200])
    assert model.score(X[1200:], y[1200:]) > plain + 0.1


@pytest.mark.parametrize("augment", ["affine", "flip_crop"])
def test_a_calibrated_fit_repeats_with_or_without_remembered_features(
    make, images, device, augment, monkeypatch
):
    (X, y), runs, train = images, [], _contrastive.Contrastive.train
    monkeypatch.setattr(
        _contrastive.Contrastive, "train", lambda *a: runs.append(1) or train(*a)
    )
    model = make(augment=augment, calibration="auto", max_epochs=3, device=device)
    state = torch.get_rng_state()

    def fitted(pool=X):
        return model.fit(X[:6], y[:6], X_unlabeled=pool).predict_proba(X)

    first = fitted()
    same = partial(assert_allclose, first, atol=0 if device == "cpu" else 0.02)
    same(fitted())
    assert len(runs) == 1
    assert not np.allclose(fitted(X[::-1] // 2 + 9), first, atol=1e-4)
    same(fitted())
    assert len(runs) == 3
    assert torch.equal(state, torch.get_rng_state())


def test_a_rare_class_stays_rare(make):
    # With one label a class, a shorter fit often fails this: see the next test.
    X, y = clusters(400, 20, 20)
    rows = [0, 400, 420]
    model = make(dense, max_epochs=150, lr=0.01).fit(X[rows], y[rows], X_unlabeled=X)
    assert_allclose(np.bincount(model.predict(X)), [400, 20, 20], atol=3)


@pytest.mark.parametrize("seed", range(5))
def test_class_sizes_follow_the_labels_on_any_seed(make, seed):
    X, y = clusters(400, 20, 20)
    model = make(dense, max_epochs=60, lr=0.01, random_state=seed)
    rows = [*range(20), 400, 420]
    model.fit(X[rows], y[rows], X_unlabeled=X)
    assert_allclose(np.bincount(model.predict(X)), [400, 20, 20], atol=3)
    # Equal label counts let a rare class take some common rows, but not an equal share.
    rows = [0, 400, 420]
    right = model.fit(X[rows], y[rows], X_unlabeled=X).predict(X) == y
    assert right[:400].mean() > 0.8 and right[400:].mean() > 0.9


def test_a_class_without_a_label_is_doubted_and_picked(make):
    X, y = clusters(200, 200, 200, 40)
    asked = [0, 1, 2, 200, 201, 202, 400, 401, 402]
    model = make(dense, calibration="auto", max_epochs=60, lr=0.01)
    learner = ActiveLearner(model, auto_sampling)
    learner.teach(X[asked], y[asked], X_unlabeled=X)
    sureness = model.predict_proba(X).max(1)
    assert np.median(sureness[y == 3]) < 0.7 < 0.85 < np.median(sureness[y < 3])
    assert 3 in y[learner.query(X, 2, exclude=asked)[0]]


def test_memorised_labels_do_not_pass_for_held_out_ones(make):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 20)), np.arange(100) % 3
    model = make(partial(dense, 20), max_epochs=30, lr=0.02)

    def sureness(calibration, pool):
        model.set_params(calibration=calibration).fit(X[:40], y[:40], X_unlabeled=pool)
        assert model.score(X[:40], y[:40]) == 1
        return model.predict_proba(new).max(1).mean()

    new = rng.normal(size=(200, 20))
    usual = sureness("cv", None)
    assert sureness(None, X) > usual + 0.25
    assert sureness("auto", X) < usual + 0.05
    # Your own module is calibrated only because of the pool.
    assert model.set_params(max_epochs=2).fit(X[:40], y[:40]).temperature_ == 1


def test_no_labelled_row_gets_a_pseudo_label_in_any_fold(make, blobs, monkeypatch):
    (X, y), seen, build = blobs, [], _net.PseudoLabels

    def spy(training, rows, *args):
        seen.append((len(training.X), rows[:].numpy()))
        return build(training, rows, *args)

    monkeypatch.setattr(_net, "PseudoLabels", spy)
    model = make(dense, calibration="cv", lr=0.02)
    model.fit(X[:12], y[:12], X_unlabeled=np.vstack([X, X]))
    assert [n for n, _ in seen] == [12, 8, 8, 8]
    for _, rows in seen:
        assert_allclose(rows, X[12:], rtol=1e-6)


def test_pool_rows_add_nothing_to_the_priors_n(make, blobs, pool, monkeypatch):
    (X, y), counts, penalty = blobs, set(), MAP.penalty
    monkeypatch.setattr(
        MAP, "penalty", lambda s, module, n: counts.add(n) or penalty(s, module, n)
    )
    model = make(posterior="map").fit(X[:9], y[:9], np.full(9, 2), X_unlabeled=pool)
    assert counts == {18} == {model.n_samples_fit_}


@pytest.mark.filterwarnings("ignore:The net has learnt nothing")
def test_a_misleading_pool_is_dropped(make, blobs, pool, monkeypatch):
    X, y = blobs[0][:18], blobs[1][:18]
    model = make(dense, calibration="cv", max_epochs=15, lr=0.02)
    expected = model.fit(X, y).predict_proba(X)
    assert not np.allclose(model.fit(X, y, X_unlabeled=pool).predict_proba(X), expected)
    loss = _net.soft_loss
    monkeypatch.setattr(_net, "soft_loss", lambda z, t: 9 * loss(z, t.roll(1, 1)))
    with pytest.warns(UserWarning, match="18 without it, so X_unlabeled is not used"):
        model.fit(X, y, X_unlabeled=pool)
    assert_array_equal(model.predict_proba(X), expected)


class Endless(Dataset):
    def __init__(self):
        self.n_read = 0

    def __len__(self):
        return 10**6

    def __getitem__(self, i):
        self.n_read += 1
        return np.sin(np.arange(1, 5) * i), "a label that must not be read"


def test_the_cost_does_not_grow_with_the_pool(make, blobs, monkeypatch):
    monkeypatch.setattr(_net, "MAX_ROWS", 600)
    make(dense).fit(*blobs, X_unlabeled=(endless := Endless()))
    assert 600 <= endless.n_read < 610

    sizes = []
    step = FunctionTransformer(lambda X: sizes.append(len(X)) or X[:, :4] / 2)
    X, y = np.tile(blobs[0], 2), blobs[1]
    huge = np.random.default_rng(0).normal(size=(50_000, 8))
    learner = ActiveLearner(make_pipeline(step, make(dense)), auto_sampling)
    learner.teach(X, y, X_unlabeled=huge)
    assert sum(sizes) == 660
    direct = make(dense).fit(X[:, :4] / 2, y, X_unlabeled=huge[:, :4] / 2)
    assert_array_equal(learner.predict_proba(X), direct.predict_proba(X[:, :4] / 2))


def test_the_pool_passes_a_pipelines_steps_however_it_is_given(make, blobs, pool):
    X, y, pool = blobs[0][:9] + 100, blobs[1][:9], pool + 100

    def piped(**settings):
        net = make(dense, max_epochs=3)
        return make_pipeline(StandardScaler(), net, **settings)

    def taught(model, **given):
        (learner := ActiveLearner(model, auto_sampling)).teach(X, y, **given)
        return learner.predict_proba(pool)

    expected = taught(piped(), X_unlabeled=pool)
    assert_array_equal(taught(piped(), bnnclassifier__X_unlabeled=pool), expected)
    with config_context(enable_metadata_routing=True):
        for model in piped(), piped(transform_input=["X_unlabeled"]):
            model[-1].set_fit_request(X_unlabeled=True)
            assert_array_equal(taught(model, X_unlabeled=pool), expected)
    with pytest.warns(UserWarning, match="skipped the steps of a Pipeline"):
        raw = piped().fit(X, y, bnnclassifier__X_unlabeled=pool)
    assert_array_equal(raw.predict_proba(pool), piped().fit(X, y).predict_proba(pool))


def test_labelled_rows_are_known_despite_rounding(make, monkeypatch):
    X = np.random.default_rng(0).normal(size=(600, 30)).astype(np.float32)
    sizes, build = [], _net.PseudoLabels
    monkeypatch.setattr(
        _net, "PseudoLabels", lambda *a: sizes.append(len(a[1])) or build(*a)
    )
    model = make_pipeline(PCA(4), make(dense, max_epochs=1))
    ActiveLearner(model, auto_sampling).teach(X[:12], np.arange(12) % 3, X_unlabeled=X)
    assert sizes == [588]


def test_a_sparse_pool_is_made_dense_only_in_parts(make, monkeypatch):
    X = sp.random_array((2000, 8000), density=0.001, random_state=0, format="csr")
    sizes, dense_rows = [], type(X).toarray
    monkeypatch.setattr(
        type(X), "toarray", lambda x: sizes.append(x.shape[0]) or dense_rows(x)
    )
    model = make(max_epochs=1, module__hidden_sizes=(4,))
    model.fit(X[:6], [0, 1] * 3, X_unlabeled=X)
    assert 100 < max(sizes) < 600


def test_minus_one_is_not_taken_for_a_class_in_silence(make, blobs, pool):
    (X, y), model = blobs, make(max_epochs=1)
    with pytest.warns(UserWarning, match="move them to X_unlabeled"):
        model.fit(X, y - 1, X_unlabeled=pool)
    model.fit(X, np.where(y, 1, -1), X_unlabeled=pool)
    model.set_params(classes=[-1, 0, 1]).fit(X, y - 1, X_unlabeled=pool)


def test_every_container_gives_the_arrays_fit(make, blobs, pool, tmp_path):
    X, y = blobs[0][:9], np.array(["cat", "dog", "owl"])[blobs[1][:9]]
    np.save(tmp_path / "pool.npy", before := pool.copy())
    model = make(dense, max_epochs=3)
    expected = model.fit(X, y, X_unlabeled=pool).predict_proba(X)
    assert not np.allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-4)
    for given in (
        np.load(tmp_path / "pool.npy", mmap_mode="r"),
        pool.tolist(),
        torch.tensor(pool),
        pd.DataFrame(pool, index=np.arange(90)[::-1] + 1000),
        sp.coo_matrix(pool),
        TensorDataset(torch.tensor(pool), torch.zeros(90)),
        {"x": pool, "label": np.zeros(90)},
    ):
        found = model.fit(X, y, X_unlabeled=given).predict_proba(X)
        assert_allclose(found, expected, atol=1e-6)
    assert_array_equal(pool, before)


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(20, 4, padding_idx=0), dense(4, 2)

    def forward(self, input_ids, attention_mask):
        return self.head((self.words(input_ids) * attention_mask[..., None]).sum(1))


def test_texts_of_any_length_are_told_from_the_labelled_ones(make, monkeypatch):
    texts = [[1 + i % 2 * 10 + j % 9 for j in range(i, 2 * i + 1)] for i in range(20)]
    pool = {"input_ids": texts, "attention_mask": [[1] * len(t) for t in texts]}
    sizes, build = [], _net.PseudoLabels
    monkeypatch.setattr(
        _net, "PseudoLabels", lambda *a: sizes.append(len(a[1])) or build(*a)
    )
    model = make(Words, augment=dict, calibration="auto", max_epochs=15, lr=0.02)
    model.fit({k: v[:6] for k, v in pool.items()}, [0, 1] * 3, X_unlabeled=pool)
    assert set(sizes) == {14}
    assert model.score(pool, [0, 1] * 10) > 0.9


def test_the_first_picks_from_a_list_of_tokenised_texts_are_random(make):
    rows = [{"input_ids": [1] * n, "attention_mask": [1] * n} for n in range(1, 9)]
    with pytest.warns(UserWarning, match="picks are random.*hold tokens"):
        assert len(set(auto_sampling(make(Words), rows, 3))) == 3


@pytest.mark.parametrize("by_callback", [False, True])
def test_frozen_layers_stay_as_they_are(make, blobs, pool, by_callback):
    module = dense()
    module[0].requires_grad_(by_callback)
    callbacks = [Freezer("0.*")] if by_callback else None
    model = make(module, callbacks=callbacks).fit(*blobs, X_unlabeled=pool)
    assert torch.equal(model.module_[0].weight, module[0].weight)
    assert not torch.equal(model.module_[2].weight, module[2].weight)


class Watching(Callback):
    def on_train_begin(self, net, **kwargs):
        Watching.first = net.module_[0].weight.detach().clone()


def test_a_trained_module_keeps_its_features(make, blobs, pool):
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), dense())
    model = make(module, callbacks=[Watching()]).fit(*blobs, X_unlabeled=pool)
    assert not torch.equal(Watching.first, module[0].weight)
    model.set_params(module=(trained := model.module_)).fit(*blobs, X_unlabeled=pool)
    assert torch.equal(Watching.first, trained[0].weight)


def test_labels_of_one_class_leave_room_for_the_others(make, blobs, pool):
    X, y = blobs[0][::3], blobs[1][::3]
    model = make(calibration="auto", max_epochs=2)
    proba = (
        model.set_params(classes=[0, 1, 2]).fit(X, y, X_unlabeled=pool).predict_proba(X)
    )
    assert proba[:, 0].min() > 0.5
    assert proba[:, 1:].min() > 0.02


def test_a_fit_that_continues_keeps_its_weights_and_its_calibration(make, blobs, pool):
    model = make(dense, calibration="auto", warm_start=True, train_split=ValidSplit(4))
    model.set_params(max_epochs=3, lr=0.02).fit(*blobs)
    before = model.module_[0].weight.detach().clone()
    model.set_params(callbacks=[Watching()]).fit(*blobs, X_unlabeled=pool)
    assert torch.equal(Watching.first, before)
    assert model.temperature_ != 1
    assert model.partial_fit(pool, np.arange(90) // 30)._held_out.counts.sum() == 150


class Pickling(Callback):
    def on_epoch_end(self, net, **kwargs):
        Pickling.found = pickle.dumps(net)


def test_the_pool_is_never_pickled(make, blobs, pool):
    model = make(dense, callbacks=[Pickling()]).fit(*blobs, X_unlabeled=pool)
    for stored in Pickling.found, pickle.dumps(model):
        for dtype in np.float32, np.float64:
            assert pool[50].astype(dtype).tobytes() not in stored
    assert_array_equal(
        pickle.loads(stored).predict_proba(pool), model.predict_proba(pool)
    )


def test_a_bad_pool_is_named_and_the_fit_undone(make, blobs, pool):
    X, y = blobs
    model = make(dense).fit(X, y)
    expected, attributes = model.predict_proba(X), set(vars(model))
    pool[41, 2] = np.nan
    for bad, kind, message in [
        (pool, ValueError, "Row 41 of X_unlabeled"),
        (pool[:, :3], ValueError, "X_unlabeled cannot be used.*3 features"),
        (iter(pool), TypeError, "X_unlabeled is a"),
    ]:
        with pytest.raises(kind, match=message):
            model.fit(X[:9], y[:9], X_unlabeled=bad)
        assert set(vars(model)) == attributes
        assert_array_equal(model.predict_proba(X), expected)


def test_a_pool_with_nothing_new_gives_the_plain_fit(make, blobs):
    X, y = blobs
    expected = make().fit(X, y).predict_proba(X)
    for nothing in None, X[:0], X[::-1]:
        assert_array_equal(
            make().fit(X, y, X_unlabeled=nothing).predict_proba(X), expected
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"augment": None}, "X_unlabeled needs augment"),
        ({"augment": "affine"}, "needs images"),
        ({"posterior": "laplace"}, "Laplace does not take X_unlabeled"),
        ({"max_epochs": 0}, "max_epochs=0 trains nothing"),
    ],
)
def test_settings_that_cannot_use_a_pool_are_refused(
    make, blobs, pool, settings, message
):
    with pytest.raises(ValueError, match=message):
        make(**settings).fit(*blobs, X_unlabeled=pool)


def test_tags_and_masks_are_refused(make, images):
    X, y = images
    with pytest.raises(ValueError, match="needs one class a row"):
        make().fit(X, np.eye(3, dtype=int)[y], X_unlabeled=X)
    with pytest.raises(ValueError, match="needs one class a row"):
        make(nn.Conv2d(3, 2, 1), posterior="map").fit(
            X, X[..., 0] // 128, X_unlabeled=X
        )


def test_first_picks_learn_features_that_the_fit_reuses(make, digits, monkeypatch):
    (X, y), runs, train = digits, [], _contrastive.Contrastive.train
    monkeypatch.setattr(
        _contrastive.Contrastive, "train", lambda *a: runs.append(1) or train(*a)
    )
    X, model = X[:500], make(augment="affine", max_epochs=10)
    learner = ActiveLearner(model, auto_sampling)
    by_pixels = learner.query(X, 12)[0]  # so small a pool is not worth the wait
    assert not runs
    monkeypatch.setattr(_cold_start, "_MIN_ROWS", 499)
    learner.query(X, 3, subsample=50)
    auto_sampling(clone(model).set_params(posterior="laplace"), X, 3)
    assert not runs
    before = pickle.dumps(model)
    picks, rows = learner.query(X, 12)
    assert set(picks) != set(by_pixels)
    assert len(set(y[picks])) >= 8
    assert pickle.dumps(model) == before
    learner.teach(rows, y[picks], X_unlabeled=X)
    assert len(runs) == 1
    X = np.where(np.arange(500)[:, None, None] == 7, np.nan, X)
    with pytest.raises(ValueError, match="Row 7 of"):
        auto_sampling(clone(model), X, 12)
    auto_sampling(clone(model), X, 12, exclude=[7])
    assert len(runs) == 2


def test_only_the_first_query_shows_a_bar_and_only_in_a_terminal(
    make, images, monkeypatch, capsys
):
    def errors_of(run, *args, **kwargs):
        _contrastive._cached_weights.clear()
        run(*args, **kwargs)
        return capsys.readouterr().err

    monkeypatch.setattr(_cold_start, "_MIN_ROWS", 30)
    (X, y), model = images, make(augment="affine", max_epochs=2)
    assert not errors_of(auto_sampling, model, X, 2)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "Learning features" in errors_of(auto_sampling, model, X, 2)
    assert not errors_of(model.fit, X[:6], y[:6], X_unlabeled=X)


def test_first_picks_hold_the_lock_of_a_device_that_needs_it(make, images, monkeypatch):
    held, take = [], _sample.DeviceRows.__getitem__

    def spy(*args):
        held.append(_device._GENERATORS._is_owned())
        return take(*args)

    monkeypatch.setattr(_sample.DeviceRows, "__getitem__", spy)
    monkeypatch.setattr(_cold_start, "_MIN_ROWS", 30)
    monkeypatch.setattr(_device, "_ONE_THREAD", ("cpu",))
    auto_sampling(make(augment="affine", max_epochs=1), images[0], 2)
    assert set(held) == {True}
