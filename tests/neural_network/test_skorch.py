"""skorch's features, under scikit-learn's rules."""

import copy
import multiprocessing
import pickle
import threading

import numpy as np
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNet, NeuralNetClassifier
from skorch.callbacks import (
    BatchScoring,
    Callback,
    Checkpoint,
    EarlyStopping,
    LRScheduler,
)
from skorch.dataset import Dataset, ValidSplit
from skorch.exceptions import SkorchTrainingImpossibleError
from skorch.helper import predefined_split
from torch import nn

from skbayes_al import BNNClassifier, BNNRegressor
from skbayes_al.nn._device import seeded


def test_training_matches_a_stock_skorch_net(make, blobs):
    X, y = blobs
    module = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(0), nn.Linear(8, 3))
    both = {
        "lr": 0.01,
        "batch_size": 16,
        "max_epochs": 4,
        "iterator_train__shuffle": False,
    }
    ours = make(module, posterior__length_scale=None, **both).fit(X, y)
    stock = NeuralNetClassifier(
        copy.deepcopy(module),
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        train_split=None,
        verbose=0,
        **both,
    ).fit(X.astype(np.float32), y)
    assert_allclose(ours.history[:, "train_loss"], stock.history[:, "train_loss"], 1e-5)
    assert_allclose(
        ours.predict_proba(X), stock.predict_proba(np.float32(X)), atol=1e-5
    )


def test_parameters_are_only_recorded_and_survive_clone(make, blobs):
    model = make(module__dropout=0.2)
    before = model.get_params()
    assert clone(model.fit(*blobs)).get_params() == before
    assert not [key for key in before if key.startswith("_") or key.endswith("_")]
    assert (
        repr(BNNClassifier(module__dropout=0.2)) == "BNNClassifier(module__dropout=0.2)"
    )

    fitted = model.module_
    model.set_params(module__dropout=0.7, optimizer__eps=0.5)
    assert model.module_ is fitted
    model.fit(*blobs)
    assert model.module_.head[2].p == 0.7
    assert model.optimizer_.defaults["eps"] == 0.5
    assert model.set_params(lr=0.5).partial_fit(*blobs).optimizer_.defaults["lr"] == 0.5


def test_an_instance_can_be_set_but_takes_no_module_arguments(make, blobs):
    model = make().set_params(module=nn.Sequential(nn.Dropout(), nn.Linear(4, 3)))
    assert len(model.fit(*blobs).module_) == 2
    with pytest.raises(ValueError, match=r"module__p.*losing its weights"):
        model.set_params(module__p=0.1).fit(*blobs)


@pytest.mark.parametrize(
    "params",
    [
        {"n_epochs": 3},
        {"criterion": "nll"},
        {"criterion__label_smoothing": 0.1},
        {"dataset": list},
        {"module_dropout": 0.1},
        {"module__depth": 2},
        {"module": "cnn"},
        {"posterior": "exact"},
        {"posterior__scale": 1},
        {"posterior__length_scale": -1},
        {"posterior__length_scale": {"nothing.*": 1}},
        {"posterior__sampler": "quick"},
        {"optimizer__speed": 1},
        {"iterator_train__num_workers": 2},
        {"iterator_valid__shuffle": True},
        {"callbacks__nothing__patience": 2},
        {"n_samples": 0},
        {"max_epochs": -1},
        {"batch_size": 0},
        {"lr": "0.1"},
        {"input_format": "video"},
        {"augment": "blur"},
        {"augment": "affine"},
        {"augment": lambda x: x[:1]},
        {"device": "abacus"},
        {"device": "cuda:99"},
        {"random_state": -1},
        {"classes": 3},
        {"class_weight": "even"},
    ],
    ids=lambda params: "-".join(params),
)
def test_no_argument_is_accepted_and_ignored(make, blobs, params):
    (name,) = params
    with pytest.raises((ValueError, TypeError), match=name.split("__")[-1]):
        make(**params).fit(*blobs)


def test_set_params_refuses_an_unknown_name_and_sets_nothing(make):
    model = make()
    with pytest.raises(ValueError, match="epochs"):
        model.set_params(lr=5, epochs=3)
    assert model.lr != 5


def test_a_grid_search_reaches_prefixed_parameters(make, blobs):
    grid = {"posterior": ["map", "dropout"], "posterior__length_scale": [1e4, 0.1]}
    search = GridSearchCV(make(max_epochs=40), grid, cv=2, scoring="neg_log_loss")
    assert search.fit(*blobs).best_estimator_.posterior_.length_scale == 0.1


def test_ctrl_c_propagates_and_leaves_no_half_trained_model(make, blobs):
    class Interrupt(Callback):
        def on_epoch_end(self, net, **kwargs):
            raise KeyboardInterrupt

    model = make(callbacks=[EarlyStopping("train_loss"), Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        model.fit(*blobs)
    with pytest.raises(NotFittedError):
        model.predict(blobs[0])


def test_early_stopping_stops_and_needs_held_out_rows(make, blobs):
    stop = EarlyStopping(patience=2, threshold=10, threshold_mode="abs", load_best=True)
    model = make(callbacks=[stop], max_epochs=50)
    with pytest.raises(ValueError, match="train_split"):
        model.fit(*blobs)
    model.set_params(train_split=ValidSplit(4, stratified=True)).fit(*blobs)
    assert (len(model.history), model.n_samples_fit_) == (3, 45)


def test_validation_scores_are_in_the_users_labels(make, blobs):
    X, y = blobs[0], np.array([3, 8, 40])[blobs[1]]
    split = predefined_split(Dataset(X[45:], y[45:]))
    model = make(train_split=split).fit(X[:45], y[:45])
    assert model.history[-1, "valid_acc"] == model.score(X[45:], y[45:]) > 0.9
    with pytest.raises(ValueError, match="EpochScoring"):
        make(callbacks=[BatchScoring("accuracy", on_train=True)]).fit(X, y)


def test_schedulers_checkpoints_and_logs_work(make, blobs, tmp_path, capsys):
    X, y = blobs
    callbacks = [
        ("schedule", LRScheduler("StepLR", step_size=1, gamma=0.1)),
        Checkpoint(monitor=None, dirname=tmp_path),
    ]
    model = make(callbacks=callbacks, callbacks__schedule__gamma=0.5, device="auto")
    model.set_params(lr=0.08, verbose=1, calibration=None).fit(X, y)
    assert model.history[:3, "event_lr"] == [0.08, 0.04, 0.02]
    assert "train_loss" in capsys.readouterr().out

    loaded = make(max_epochs=0, device="auto").fit(X, y)
    loaded.load_params(f_params=tmp_path / "params.pt")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.device == "auto"


def test_a_trimmed_net_predicts_as_before_and_trains_no_more(make, blobs):
    X, y = blobs
    callbacks = [LRScheduler("LambdaLR", lr_lambda=lambda epoch: 1)]  # no pickle
    model = make(callbacks=callbacks).fit(X, y)
    expected, names = model.predict_proba(X), set(model.get_params())
    model.trim_for_prediction()
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_proba(X), expected)
    assert (loaded.optimizer_, set(loaded.get_params())) == (None, names)
    assert len(callbacks) == 1
    with pytest.raises(SkorchTrainingImpossibleError):
        loaded.fit(X, y)


def test_training_runs_in_skorchs_own_loop(blobs):
    class Counting(BNNClassifier):
        def fit_loop(self, X, y=None, epochs=None, **fit_params):
            seen.append((len(X), epochs))
            return super().fit_loop(X, y, epochs, **fit_params)

    seen = []
    assert BNNClassifier.fit_loop is NeuralNet.fit_loop
    model = Counting(nn.Linear(4, 3), posterior="ensemble", max_epochs=2).fit(*blobs)
    assert seen == [(60, 2)] * 5
    assert len(model.history) == 2


def test_a_regressor_takes_part_in_metadata_routing(blobs):
    X, y = blobs
    with sklearn.config_context(enable_metadata_routing=True):
        net = BNNRegressor(max_epochs=2).set_predict_request(return_std=True)
        model = make_pipeline(StandardScaler(), net).fit(X, y)
        mean, std = model.predict(X, return_std=True)
    assert mean.shape == std.shape == (60,)
    with pytest.raises(ValueError, match="no classes"):
        net.partial_fit(X, y, classes=[0, 1])


@pytest.mark.parametrize("posterior", ["map", "mean_field", "sgmcmc"])
def test_batch_norm_trains_on_one_row(make, blobs, posterior):
    X, y = blobs
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))
    model = make(module, posterior=posterior, classes=[0, 1, 2]).fit(X[:1], y[:1])
    assert not torch.equal(model.module_[0].weight, module[0].weight)
    assert torch.equal(model.module_[1].running_var, module[1].running_var)
    module[1] = nn.BatchNorm1d(8, track_running_stats=False)
    with pytest.raises(ValueError, match="single row"):
        model.fit(X[:1], y[:1])


@pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="cannot fork"
)
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_during_another_threads_fit_can_fit(make, blobs):
    started, done = threading.Event(), threading.Event()

    def hold():
        with seeded(0, "cpu"):
            started.set()
            done.wait()

    threading.Thread(target=hold).start()
    started.wait()
    # Adam asks CUDA for its state even on a CPU, which a forked child cannot do.
    model = make(optimizer=torch.optim.SGD)
    if torch.cuda.is_available():  # torch then forbids a forked child any backward pass
        model.set_params(max_epochs=0)
    child = multiprocessing.get_context("fork").Process(target=model.fit, args=blobs)
    child.start()
    done.set()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("base", [BNNClassifier, BNNRegressor])
def test_a_subclass_may_add_an_argument_and_pass_on_the_rest(blobs, base):
    class Extended(base):
        def __init__(self, extra=1, **kwargs):
            super().__init__(**kwargs)
            self.extra = extra

    settings = {"max_epochs": 3, "module__hidden_sizes": (4,), "random_state": 0}
    model = sklearn.clone(Extended(extra=2, **settings)).set_params(n_samples=7)
    plain = base(n_samples=7, **settings)
    assert model.get_params() == plain.get_params() | {"extra": 2}
    assert_array_equal(
        model.fit(*blobs).forward(blobs[0]), plain.fit(*blobs).forward(blobs[0])
    )
    with pytest.raises(ValueError, match=r"'extras'.*extra, module"):
        Extended(extras=2).fit(*blobs)


def test_a_subclass_may_fix_the_arguments_that_it_does_not_take(blobs):
    class Short(BNNRegressor):
        def __init__(self, n_samples=3):
            super().__init__(n_samples=n_samples, max_epochs=2)

    model = sklearn.clone(Short(5)).fit(*blobs)
    assert (model.get_params(), len(model.history)) == ({"n_samples": 5}, 2)


def test_such_a_classifier_is_calibrated_as_the_plain_one_is(blobs):
    class Short(BNNClassifier):
        def __init__(self, n_samples=3):
            super().__init__(n_samples=n_samples, max_epochs=4, random_state=0)

    plain = BNNClassifier(n_samples=3, max_epochs=4, random_state=0)
    assert Short().fit(*blobs).temperature_ == plain.fit(*blobs).temperature_ != 1
