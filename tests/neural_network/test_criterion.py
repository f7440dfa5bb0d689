"""A loss of the user's own."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import clone
from skorch.dataset import ValidSplit
from torch import nn
from torch.nn import functional as F

from skbayes_al import BNNRegressor
from skbayes_al.posteriors import MAP

pytestmark = pytest.mark.filterwarnings("ignore:The net has learnt nothing")  # X is 0
SMOOTH = nn.CrossEntropyLoss(label_smoothing=0.3)
CONVERGE = {"posterior": "map", "max_epochs": 150, "lr": 0.1, "batch_size": -1}


def regressor(module=None, **params):
    return BNNRegressor(module, **CONVERGE | params, random_state=0, device="cpu")


@pytest.mark.parametrize(
    "params",
    [
        {"criterion": SMOOTH},
        {"criterion": nn.CrossEntropyLoss, "criterion__label_smoothing": 0.3},
        {"criterion": lambda z, y: F.cross_entropy(z, y, label_smoothing=0.3)},
    ],
)
def test_label_smoothing_has_the_optimum_of_its_formula(make, params):
    X, y = np.zeros((20, 1)), np.repeat(["c", "a", "b"], [14, 4, 2])
    model = clone(make(nn.Linear(1, 3), **CONVERGE, **params)).fit(X, y)
    expected = 0.7 * np.array([0.2, 0.1, 0.7]) + 0.3 / 3
    assert_allclose(model.predict_proba(X)[0], expected, atol=0.003)


@pytest.mark.parametrize(
    "posterior", ["map", "dropout", "concrete", "mean_field", "mnf", "ensemble"]
)
def test_the_posteriors_that_optimise_follow_it(make, blobs, posterior):
    model = make(posterior=posterior, module__hidden_sizes=(16,), module__dropout=0.1)
    model.set_params(max_epochs=40, lr=0.03)
    assert model.fit(*blobs).predict_proba(blobs[0]).max(1).mean() > 0.9
    model.set_params(criterion=SMOOTH).fit(*blobs)
    assert 0.65 < model.predict_proba(blobs[0]).max(1).mean() < 0.85


@pytest.mark.parametrize("posterior", ["laplace", "sgmcmc", "hmc"])
def test_the_others_refuse_it_by_name(make, blobs, posterior):
    message = f"'{posterior}' does not take criterion. Use 'dropout' or 'ensemble', or"
    for model in make(criterion=SMOOTH), regressor(criterion=nn.HuberLoss):
        with pytest.raises(ValueError, match=message):
            model.set_params(posterior=posterior).fit(*blobs)


def test_a_posterior_with_its_own_loop_cannot_ignore_it(make, blobs):
    class Untrained(MAP):
        def train(self, training):
            pass

    with pytest.raises(ValueError, match="Untrained does not take criterion"):
        make(posterior=Untrained(), criterion=SMOOTH).fit(*blobs)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("criterion", "n_outputs", "end", "targets"),
    [
        (nn.CrossEntropyLoss, 3, nn.Softmax(1), "three"),
        (nn.NLLLoss, 3, nn.Identity(), "three"),
        (nn.CrossEntropyLoss, 1, nn.Identity(), "two"),
        (nn.BCEWithLogitsLoss, 2, nn.Identity(), "two"),
        (nn.BCELoss, 1, nn.Sigmoid(), "two"),
        (nn.BCEWithLogitsLoss, 3, nn.Identity(), "tags"),
        (nn.BCELoss, 3, nn.Identity(), "tags"),
    ],
)
def test_torchs_likelihoods_give_the_default_fit(
    make, blobs, criterion, n_outputs, end, targets, weighted
):
    X, y = blobs
    y = {"three": y, "two": y == 0, "tags": (X[:, :3] > 1) * 1}[targets]
    module = nn.Sequential(nn.Linear(4, n_outputs), end)
    model = make(module, posterior="map", posterior__length_scale=3, lr=0.05)
    model.set_params(max_epochs=10, batch_size=25)
    model.set_params(class_weight={1: 3} if weighted else None)
    weight = 1 + np.arange(60) % 4 if weighted else None
    expected = model.fit(X, y, weight).predict_proba(X)
    found = model.set_params(criterion=criterion).fit(X, y, weight).predict_proba(X)
    assert_allclose(found, expected, atol=1e-4)


def test_the_squared_error_keeps_the_prior_at_its_weight():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 1))
    y = X[:, 0] + rng.normal(size=30)
    model = regressor(nn.Linear(1, 1), noise=2.0, criterion=nn.MSELoss)
    model.set_params(posterior__length_scale=3).fit(X, y)
    x, z = X[:, 0] - X.mean(), (y - y.mean()) / y.std()
    ridge = x @ z / (x @ x + 3**2 * (2 / y.std()) ** 2)
    assert model.module_.weight.item() == pytest.approx(ridge, abs=0.003)


def test_the_absolute_error_finds_the_median():
    X, y = np.zeros((21, 1)), np.r_[np.arange(18.0), 90, 95, 99]
    model = regressor(nn.Linear(1, 1), criterion=nn.L1Loss(), lr=0.02).fit(X, y)
    assert model.predict(X)[0] == pytest.approx(10, abs=1)


def test_it_is_the_validation_loss_and_is_pickled_and_left_alone(make, blobs):
    X, y = blobs
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 2, 5]))
    model = make(criterion=loss, train_split=ValidSplit(3)).fit(X, y)
    expected = loss(model.forward(X[:20]), torch.tensor(y[:20])).item()
    assert model.history[-1, "valid_loss"] == pytest.approx(expected, rel=1e-4)
    loaded = pickle.loads(pickle.dumps(model)).partial_fit(X, y)
    assert_allclose(loaded.predict_proba(X), model.partial_fit(X, y).predict_proba(X))
    assert model.fit(X, y, np.arange(60)).criterion.reduction == "mean"
    with pytest.raises(ValueError, match="criterion changed"):
        model.set_params(criterion=None).partial_fit(X, y)


def test_a_loss_that_does_not_fit_is_refused(make, blobs):
    X, y = blobs
    tags = (X > 1) * 1
    for model, target, weight, message in [
        (make(criterion=nn.BCELoss), y, None, "BCELoss is not a loss for 3 classes"),
        (make(criterion=SMOOTH), tags, None, "not a loss for tags"),
        (regressor(criterion=SMOOTH), y, None, "not a loss for numbers"),
        (regressor(criterion=nn.L1Loss, noise="heteroscedastic"), y, None, "alone"),
        (regressor(criterion=nn.GaussianNLLLoss), y, None, "cannot take.*'var'"),
        (make(criterion=F.cross_entropy), y, y + 1, "a loss for each weight"),
        (make(criterion=lambda z, y: 0.5), y, None, "must return a tensor"),
        (make(criterion=SMOOTH, criterion__weight=None), y, None, "to be a class"),
        (make(criterion=nn.NLLLoss, criterion__gamma=2), y, None, "'gamma': 2"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            model.fit(X, target, weight)
