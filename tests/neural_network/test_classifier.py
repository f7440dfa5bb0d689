"""The classifier's contract: draws, seeds, labels and fitting."""

import copy
import pickle
import random
import subprocess
import sys
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn
from torch.nn import functional as F

from skbayes_al import BNNClassifier


def mlp(n_outputs=3, rate=0.5):
    layers = [nn.Linear(4, 16), nn.ReLU(), nn.Dropout(rate), nn.Linear(16, n_outputs)]
    return nn.Sequential(*layers)


def weights(module):
    return torch.cat([w.flatten() for w in module.state_dict().values()])


@parametrize_with_checks([BNNClassifier(max_epochs=10, n_samples=10)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_predictions_follow_from_draws_that_fit_fixed(make, blobs):
    X, y = blobs
    model = make(n_samples=150).fit(X, y)  # more than are held at once
    draws = model.predict_proba_samples(X)
    assert draws.shape == (150, 60, 3)
    assert len(np.unique(draws[:, 0, 0])) == 150
    assert_array_equal(draws, model.predict_proba_samples(X))
    assert_allclose(model.predict_proba(X), draws.mean(0), atol=1e-6)
    assert_array_equal(model.predict(X), draws.mean(0).argmax(1))
    assert_allclose(model.predict_proba_samples(X, 7), draws[:7], atol=1e-6)

    other = model.predict_proba_samples(X, 7, random_state=1)
    assert np.abs(other - draws[:7]).max() > 0.01
    assert_array_equal(other, model.predict_proba_samples(X, 7, random_state=1))


@pytest.mark.parametrize("sampler", ["fast", "plain"])
def test_twins_in_different_batches_are_equal_draw_by_draw(make, blobs, sampler):
    X, y = blobs
    model = make(posterior__sampler=sampler).fit(X, y)
    whole = model.predict_proba_samples(X)
    model.set_params(iterator_valid__batch_size=7)
    twice = model.predict_proba_samples(np.vstack([X, X[::-1]]))
    assert_allclose(twice[:, :60], whole, atol=1e-6)
    assert_allclose(twice[:, :59:-1], whole, atol=1e-6)


def test_point_predictions_and_features_have_the_noise_off(make, blobs):
    X, y = blobs
    model = make(mlp).fit(X, y)
    module, x = model.module_, torch.tensor(X, dtype=torch.float32)
    with torch.no_grad():
        assert_allclose(model.predict_proba_point(X), module(x).softmax(1), atol=1e-6)
        assert_allclose(model.embed(X), module[:2](x), atol=1e-6)
        assert_allclose(model.forward(X), module(x), atol=1e-6)
    with pytest.raises(ValueError, match="predict_proba_samples"):
        model.forward(X, training=True)


def test_dropout_that_is_always_on_is_off_in_a_point_prediction(make, blobs):
    class AlwaysOn(nn.Linear):
        def forward(self, x):
            return super().forward(F.dropout(x))

    X, y = blobs
    model = make(AlwaysOn(4, 3)).fit(X, y)
    weight, bias = (w.detach() for w in model.module_.parameters())
    expected = (torch.tensor(X).float() @ weight.T + bias).softmax(1)
    assert_allclose(model.predict_proba_point(X), expected, atol=1e-6)


def test_a_seed_repeats_a_fit_and_global_generators_are_left_alone(make, blobs):
    def noisy(x):
        return x + np.random.rand() + random.random()  # noqa: NPY002

    def states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return pickle.dumps(
            (numpy_state, random.getstate(), torch.get_rng_state().tolist())
        )

    X, y = blobs
    results = []
    for seed in (0, 0, 1, None, None):
        noisy(torch.rand(1))
        before = states()
        results.append(
            make(random_state=seed, augment=noisy).fit(X, y).predict_proba(X)
        )
        assert states() == before
    assert_array_equal(results[0], results[1])
    assert len({result.tobytes() for result in results}) == 4


@pytest.mark.parametrize("kind", ["built in", "function", "instance", "shared layer"])
def test_a_refit_equals_a_fresh_fit_and_leaves_the_callers_module(make, blobs, kind):
    X, y = blobs
    own = mlp()
    before = weights(own).clone()
    module = {"built in": None, "function": mlp, "instance": own}.get(kind, lambda: own)
    refitted = make(module, calibration="auto").fit(X[:30] * 3, y[:30])
    refitted.fit(X[30:], y[30:])
    fresh = make(module, calibration="auto").fit(X[30:], y[30:])
    assert_array_equal(
        refitted.predict_proba_samples(X), fresh.predict_proba_samples(X)
    )
    assert len(refitted.history) == 5
    assert_array_equal(weights(own), before)
    assert own.training


def test_warm_start_and_partial_fit_continue(make, blobs):
    X, y = blobs
    model = make(warm_start=True).fit(X, y).fit(X, y)
    assert (len(model.history), model.n_samples_fit_) == (10, 60)
    assert model.history[5, "train_loss"] < model.history[0, "train_loss"] / 2

    model = make().partial_fit(X[y == 0], y[y == 0], classes=[0, 1, 2])
    model.partial_fit(X, y)
    assert (len(model.history), model.n_samples_fit_) == (10, 80)
    with pytest.raises(ValueError, match=r"\[7\].*classes="):
        model.partial_fit(X[:1], [7])
    with pytest.raises(ValueError, match="differs"):
        model.partial_fit(X, y, classes=[0, 1, 2, 3])
    with pytest.raises(ValueError, match="module__dropout changed"):
        model.set_params(module__dropout=0.1).partial_fit(X, y)


def test_no_epochs_adopts_a_trained_module(make, blobs):
    X, y = blobs
    trained = make(mlp, max_epochs=30).fit(X, y)
    adopted = make(trained.module_, max_epochs=0).fit(X, y)
    assert_array_equal(adopted.predict_proba(X), trained.predict_proba(X))


def test_an_adopted_module_whose_outputs_are_in_another_order_is_refused(make, blobs):
    X, y = blobs
    trained = make(mlp, max_epochs=60).fit(X, y).module_
    make(trained, max_epochs=0).fit(X, np.array(["ant", "dog", "owl"])[y])
    names = np.array(["owl", "ant", "dog"])
    with pytest.raises(ValueError, match=r"wrong order.*classes="):
        make(trained, max_epochs=0).fit(X, names[y])
    model = make(trained, max_epochs=0, classes=names).fit(X, names[y])
    assert model.score(X, names[y]) == 1


def test_an_adopted_module_is_judged_on_every_class_of_alternating_labels(make):
    module, y = torch.nn.Linear(1, 2), np.arange(1024) % 2
    module.weight.data, module.bias.data = torch.zeros(2, 1), torch.tensor([9.0, 0.0])
    with pytest.warns(UserWarning, match="than chance"):
        make(module, max_epochs=0, posterior="map").fit(y[:, None] * 1.0, y)


def test_an_adopted_module_that_wants_pixels_to_255_is_named(make, images):
    X, y = images[0].transpose(0, 3, 1, 2), images[1]
    layers = torch.nn.Conv2d(3, 3, (12, 10), bias=False), torch.nn.Flatten()
    layers[0].weight.data = torch.eye(3)[..., None, None].repeat(1, 1, 12, 10) / 1000
    module, adopt = torch.nn.Sequential(*layers), {"max_epochs": 0, "posterior": "map"}
    with pytest.warns(UserWarning, match="than chance.*input_format='raw'"):
        make(module, **adopt).fit(X[:6], y[:6])
    with pytest.raises(ValueError, match=r"unscaled pixels.*input_format='raw'"):
        make(module, **adopt).fit(X, y)
    assert make(module, input_format="raw", **adopt).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["cat", "dog", "owl"],
        [3, 8, 40],
        np.array([3, 8, 40], np.uint8),
        np.array([3, 8, 40], np.int32),
        np.array([3, 8, 40], object),
        [-1, 1],
        [False, True],
    ],
)
def test_any_labels_give_the_same_model(make, blobs, labels):
    X, y = blobs
    y, labels = y % len(labels), np.asarray(labels)
    plain, named = make().fit(X, y), make().fit(X, labels[y])
    assert_array_equal(named.predict(X), labels[plain.predict(X)])
    assert named.score(X, list(labels[y])) == plain.score(X, y) > 0.9


def test_classes_fix_the_columns_before_they_are_seen(make, blobs):
    X, y = blobs
    names = np.array(["owl", "ant", "dog"])[y]
    model = make(classes=["owl", "dog", "cat", "ant"], max_epochs=20)
    model.set_params(calibration="auto").fit(X[y == 0], names[y == 0])
    assert model.classes_.tolist() == ["ant", "cat", "dog", "owl"]
    assert (model.predict_proba(X[y == 0]).argmax(1) == 3).all()
    assert model.fit(X, names).score(X, names) == 1
    with pytest.raises(ValueError, match=r"1 class.*classes="):
        make().fit(X[y == 0], names[y == 0])


def test_spare_outputs_never_go_to_the_wrong_class(make, blobs):
    X, y = blobs
    trained = make(mlp, max_epochs=60).fit(X, y).module_
    X, y = X[y != 1], y[y != 1]
    with pytest.warns(UserWarning, match=r"Only outputs \[0, 2\]"):
        assert make(trained, max_epochs=0).fit(X, y).score(X, y) == 1
    names = np.array(["a", "b", "c"])[y]
    with pytest.raises(ValueError, match="which output is which"):
        make(trained, max_epochs=0).fit(X, names)
    with pytest.warns(UserWarning, match="classes="):
        assert make(mlp, max_epochs=60).fit(X, names).score(X, names) == 1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.linspace(0, 1, 60), "continuous"),
        (np.arange(180).reshape(60, 3) % 5, "multiclass-multioutput"),
        (["a", "b", None] * 20, "Row 2 of y"),
        (["a", "b", np.nan] * 20, "Row 2 of y"),
        (["a", 1] * 30, "mixes strings"),
        ([0, 1] * 20, "60 rows but y has 40"),
    ],
)
def test_other_targets_are_refused(make, blobs, y, message):
    with pytest.raises(ValueError, match=message):
        make().fit(blobs[0], y)


def test_class_weight_moves_the_optimum_as_the_formula_says(make):
    # With no signal in X, the best probability is each class's share of the weight.
    X, y = np.zeros((100, 4)), np.arange(100) < 3
    for weight, share in [(None, 0.03), ("balanced", 0.5), ({True: 10}, 30 / 127)]:
        model = make(nn.Linear(4, 2), posterior="map", class_weight=weight)
        model.set_params(max_epochs=150, lr=0.1, batch_size=-1).fit(X, y)
        assert model.predict_proba(X[:1])[0, 1] == pytest.approx(share, abs=0.005)
        assert model.criterion_.class_weight[y * 1].mean() == pytest.approx(1)
    with pytest.raises(ValueError, match="class_weight names"):
        make(class_weight={"rare": 2}).fit(X, y)


@pytest.mark.parametrize("epochs", [0, 5])
@pytest.mark.parametrize(
    ("n_outputs", "ending"),
    [
        (3, [nn.LogSoftmax(1)]),
        (3, [nn.Softmax(1)]),
        (1, [nn.Sigmoid()]),
        (1, [nn.Sigmoid(), nn.Flatten(0)]),
        (1, [nn.Flatten(0)]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*hardly better than chance")  # it is untrained
def test_any_output_scale_gives_the_same_probabilities(
    make, blobs, n_outputs, ending, epochs
):
    X, y = blobs[0], blobs[1] % max(2, n_outputs)
    logits = mlp(n_outputs)
    draws = [
        make(module, max_epochs=epochs).fit(X, y).predict_proba_samples(X)
        for module in (logits, nn.Sequential(logits, *ending))
    ]
    assert_allclose(*draws, atol=1e-5)


def test_one_output_is_the_second_classs_logit(make, blobs):
    X, y = blobs
    model = make(mlp(1)).fit(X, y % 2)
    expected = model.forward(X).sigmoid()[:, 0]
    assert_allclose(model.predict_proba_point(X)[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (mlp(2), r"2 output\(s\) for the 3 classes"),
        (mlp(1), r"1 output\(s\) for the 3 classes"),
        (mlp().append(nn.Sigmoid()), "ends in a sigmoid"),
        (mlp().append(nn.Unflatten(1, (3, 1))), r"\(3, 3, 1\)"),
        (mlp().append(nn.Flatten(0)), "one output row per input row"),
        (nn.Linear(5, 3), r"X has shape \(60, 4\)"),
        (nn.Linear(4, 3), "'laplace' and 'ensemble'"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(make, blobs, module, message):
    with pytest.raises(ValueError, match=message):
        make(module).fit(*blobs)


def test_logits_near_100_give_a_finite_loss(make, blobs):
    module = mlp()
    module[3].bias.data = torch.tensor([100.0, -100.0, 0.0])
    model = make(module).fit(*blobs)
    assert 90 < model.history[0, "train_loss"] < 110
    assert_allclose(model.predict_proba(blobs[0]).sum(1), 1, atol=1e-6)


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
def test_a_diverged_fit_raises_and_loses_nothing(make, blobs, optimizer, warm_start):
    X, y = blobs
    model = make(warm_start=warm_start, calibration="auto").fit(X, y)
    untouched = copy.deepcopy(model)
    with pytest.raises(ValueError, match=r"diverged.*lr"):
        model.set_params(optimizer=optimizer, lr=1e6).fit(X, y)
    assert_array_equal(model.predict_proba(X), untouched.predict_proba(X))
    model.set_params(**untouched.get_params()).partial_fit(X, y)
    assert_array_equal(
        model.predict_proba(X), untouched.partial_fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize(
    "method",
    [
        "predict",
        "predict_proba",
        "predict_proba_samples",
        "predict_proba_point",
        "embed",
    ],
)
def test_a_failed_first_fit_leaves_an_unfitted_model(make, blobs, method):
    model = make(lr=1e6)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(*blobs)
    with pytest.raises(NotFittedError):
        getattr(model, method)(blobs[0])


def test_batch_norm_stays_frozen_and_takes_a_lone_row(make, blobs):
    X, y = blobs
    module = mlp().insert(1, nn.BatchNorm1d(16))
    model = make(module, batch_size=32).fit(X[:33], y[:33])
    assert model.history[-1, "batches", :, "train_batch_size"] == [33]
    assert model.module_[1].num_batches_tracked == 5
    before = weights(model.module_.train()).clone()
    draws = model.predict_proba_samples(X + 50)
    assert_array_equal(weights(model.module_), before)
    assert_allclose(model.predict_proba_samples(X[:1] + 50), draws[:, :1], atol=1e-5)


@pytest.mark.parametrize("sampler", ["auto", "plain"])
def test_an_error_in_mid_sampling_leaves_the_module_as_it_was(make, blobs, sampler):
    X, y = blobs
    model = make(mlp, posterior__sampler=sampler).fit(X, y)
    expected = model.predict_proba_samples(X)
    model.module_[2].train()

    def fail(*args):
        raise RuntimeError("mid-pass")

    hook = model.module_[3].register_forward_hook(fail)
    with pytest.raises(RuntimeError, match="mid-pass"):
        model.predict_proba_samples(X)
    hook.remove()
    assert [layer.training for layer in model.module_] == [False, False, True, False]
    assert torch.is_grad_enabled()
    assert (F.dropout(torch.ones(50), training=False) == 1).all()
    assert_array_equal(model.predict_proba_samples(X), expected)


class OwnDropout(nn.Module):
    def __init__(self, kind, rate):
        super().__init__()
        self.kind, self.head = kind, mlp(rate=rate) if rate else nn.Linear(4, 3)
        if kind == "attention":
            self.attention = nn.MultiheadAttention(4, 1, 0.5, batch_first=True)

    def forward(self, x):
        x = x[:, None]
        if self.kind == "attention":
            x = self.attention(x, x, x)[0]
        elif self.kind == "fused":
            x = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5 * self.training)
        elif self.training:
            x = F.dropout(x)
        return self.head(x[:, 0])


@pytest.mark.parametrize("kind", ["attention", "fused", "guarded"])
def test_dropout_that_is_not_sampled_is_named(make, blobs, kind):
    name = kind if kind == "attention" else "OwnDropout"
    warns = pytest.warns(UserWarning, match=f"inside '{name}'.*not sampled")
    with warns if kind == "guarded" else nullcontext():  # any other warning raises
        model = make(OwnDropout(kind, 0.5)).fit(*blobs)
    assert model.posterior_.unsampled_ == [name]
    with pytest.raises(ValueError, match=f"inside '{name}'"):
        make(OwnDropout(kind, 0)).fit(*blobs)


def test_a_module_whose_rows_depend_on_each_other_warns(make, blobs):
    module = mlp().insert(1, nn.BatchNorm1d(16, track_running_stats=False))
    with pytest.warns(UserWarning, match="other rows in its batch"):
        make(module).fit(*blobs)


def test_the_mean_of_many_draws_does_not_hold_them_all(make):
    X = np.random.default_rng(0).normal(size=(4000, 4))
    model = make(mlp(100), classes=range(100), n_samples=100).fit(X[:9], range(9))
    tracemalloc.start()
    proba = model.predict_proba(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * proba.nbytes / 10


def test_a_pickle_goes_on_in_a_new_process(make, images):
    X, y = images
    model = make(calibration="auto").fit(X, y)
    script = (
        "import pickle, sys; model, X, y = pickle.load(sys.stdin.buffer);"
        "pickle.dump(model.partial_fit(X, y).predict_proba(X), sys.stdout.buffer)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((model, X, y)),
        capture_output=True,
    )
    assert_array_equal(
        pickle.loads(run.stdout), model.partial_fit(X, y).predict_proba(X)
    )


def test_a_pickle_from_a_later_release_is_refused(make):
    state = make().__getstate__()
    state["_skbayes_al_format"] += 1
    with pytest.raises(ValueError, match="Upgrade"):
        make().__setstate__(state)
