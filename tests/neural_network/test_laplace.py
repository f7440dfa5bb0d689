import copy
import pickle

import numpy as np
import pytest
import torch
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression
from skorch.callbacks import EpochScoring
from torch import nn
from torch.func import functional_call
from torch.nn import functional as F

from skbayes_al import BNNClassifier, BNNRegressor
from skbayes_al.posteriors import Laplace, _curvature
from skbayes_al.posteriors._curvature import covariance_root

# The formulas are checked on untrained nets.
pytestmark = pytest.mark.filterwarnings("ignore:.*hardly better than chance")

SETTINGS = {"posterior": "laplace", "random_state": 0, "device": "cpu"}


def classifier(module=None, **params):
    return BNNClassifier(module, **SETTINGS | {"max_epochs": 0} | params)


def regressor(module=None, **params):
    return BNNRegressor(module, **SETTINGS | {"max_epochs": 3} | params)


def table(n_rows=30, n_classes=3, shape=(4,)):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, *shape)).astype(np.float32)
    return X, np.arange(n_rows) % n_classes


@pytest.fixture
def line():
    """Correlated features with a column of ones, and standardised targets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 3)) @ [[1, 0.8, 0], [0, 0.5, 0], [0, 0, 0.2]] + 0.5
    y = X @ [1, -1, 2] + 0.5 * rng.normal(size=25)
    return X, (y - y.mean()) / y.std(), np.c_[X, np.ones(25)]


def log_evidence(design, y, precision, noise):
    covariance = design @ design.T / precision + noise**2 * np.eye(len(y))
    return multivariate_normal(cov=covariance).logpdf(y)


def stored_covariance(model):
    posterior = model.posterior_
    root = covariance_root(posterior._blocks, posterior.prior_precision_)
    size = sum(len(block.left) * len(block.right) for block in posterior._blocks)
    return torch.stack([root(root(row)) for row in torch.eye(size)]).double()


def by_autograd(model, layers, X, loss):
    """Invert the Hessian of ``loss(outputs)`` plus the prior, for these layers."""
    module = copy.deepcopy(model.module_).double().eval()
    layers = {name: module.get_submodule(name) for name in layers}
    starts = [
        torch.cat([x.weight.flatten(1), x.bias[:, None]], 1) for x in layers.values()
    ]

    def total(vector):
        state = {}
        parts = vector.split([start.numel() for start in starts])
        for (name, layer), part in zip(layers.items(), parts, strict=True):
            matrix = part.view(len(layer.weight), -1)
            state[f"{name}.weight"] = matrix[:, :-1].reshape(layer.weight.shape)
            state[f"{name}.bias"] = matrix[:, -1]
        outputs = functional_call(module, state, torch.tensor(X).double())
        return loss(outputs) + model.posterior_.prior_precision_ / 2 * vector @ vector

    vector = torch.cat([start.flatten() for start in starts]).detach()
    return torch.autograd.functional.hessian(total, vector).inverse()


def cross_entropy(y, weight=None):
    return lambda z: F.cross_entropy(z, torch.tensor(y), weight, reduction="sum")


@pytest.mark.parametrize("length_scale", ["auto", 3.0])
def test_a_linear_gaussian_model_gets_its_closed_form(line, length_scale):
    X, y, design = line
    model = regressor(nn.Linear(3, 1), noise=0.5, posterior__length_scale=length_scale)
    model.fit(X, y)

    precision = 9.0
    if length_scale == "auto":
        peak = minimize_scalar(lambda t: -log_evidence(design, y, np.exp(t), 0.5))
        precision = np.exp(peak.x)
    assert model.posterior_.prior_precision_ == pytest.approx(precision, rel=0.01)

    covariance = np.linalg.inv(design.T @ design / 0.25 + precision * np.eye(4))
    mean = covariance @ design.T @ y / 0.25
    probes = np.r_[np.eye(3), np.zeros((1, 3))]
    draws = model.predict_samples(probes, 4000)
    draws[:, :3] -= draws[:, 3:]
    white = (draws - mean) @ np.linalg.cholesky(np.linalg.inv(covariance))
    np.testing.assert_allclose(white.mean(0), 0, atol=0.07)
    np.testing.assert_allclose(np.cov(white.T), np.eye(4), atol=0.1)
    np.testing.assert_allclose(model.forward(X)[:, 0], design @ mean, atol=0.005)


def test_an_adopted_regressor_gets_the_evidences_noise_in_any_units(line):
    X, y, _ = line
    X = X - X.mean(0)  # so that the bias is the targets' mean
    design = np.c_[X, np.ones(len(X))]
    peak = minimize(lambda t: -log_evidence(design, y, *np.exp(t)), [0, 0])
    precision, noise = np.exp(peak.x)
    weights = np.linalg.solve(X.T @ X + precision * noise**2 * np.eye(3), X.T @ y)
    module = nn.Linear(3, 1)
    module.weight.data, module.bias.data = (
        torch.tensor(30 * weights[None]).float(),
        torch.tensor([500.0]),
    )
    model = regressor(module, max_epochs=0).fit(X, 500 + 30 * y)
    found = model.posterior_.prior_precision_
    assert found == pytest.approx(precision / 30**2, rel=0.01)
    assert model.predict_variance(X)[1] == pytest.approx((30 * noise) ** 2, rel=0.01)
    assert torch.equal(model.module_.weight, module.weight)


def test_a_classifiers_precision_is_mackays_fixed_point():
    X, _ = table(90)
    y = (X[:, :3] + 0.7 * np.random.default_rng(1).normal(size=(90, 3))).argmax(1)
    precision = classifier(nn.Linear(4, 3)).fit(X, y).posterior_.prior_precision_

    design = np.c_[X, np.ones(90)]
    peer = LogisticRegression(C=1 / precision, fit_intercept=False, tol=1e-8)
    p = softmax(design @ peer.fit(design, y).coef_.T, axis=1)
    hessian = sum(
        np.kron(np.diag(q) - np.outer(q, q), np.outer(x, x))
        for q, x in zip(p, design, strict=True)
    )
    values = np.linalg.eigvalsh(hessian)
    count = np.sum(values / (values + precision))
    assert precision == pytest.approx(count / np.sum(peer.coef_**2), rel=0.03)


@pytest.mark.parametrize(
    ("n_outputs", "end", "to_logits"),
    [
        (3, nn.Identity(), lambda z: z),
        (3, nn.Softmax(1), torch.log),
        (3, nn.LogSoftmax(1), lambda z: z),
        (1, nn.Flatten(0), lambda z: torch.stack([0 * z, z], 1)),
        (1, nn.Sigmoid(), lambda p: torch.cat([1 - p, p], 1).log()),
    ],
)
def test_the_covariance_is_the_inverse_hessian(n_outputs, end, to_logits):
    n_classes = max(2, n_outputs)
    X, y = table(n_classes=n_classes)
    module = nn.Sequential(
        *(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Dropout()),
        *(nn.Linear(5, n_outputs), end),
    )
    model = classifier(
        module, max_epochs=2, class_weight={0: 4}, posterior__length_scale=0.7
    ).fit(X, y)
    weight = torch.tensor([4.0, 1, 1][:n_classes]).double()
    loss = cross_entropy(y, weight / weight[y].mean())
    expected = by_autograd(model, ["4"], X, lambda z: loss(to_logits(z)))
    torch.testing.assert_close(stored_covariance(model), expected, atol=1e-4, rtol=0)
    assert model.posterior_.deterministic_ == ["0", "1"]


@pytest.mark.parametrize("form", ["dense", "kronecker"])
@pytest.mark.parametrize("n_rows", [10, 40])
def test_a_last_convolution_with_pooling(form, n_rows, monkeypatch):
    # With two classes and averaged positions, the Kronecker form is exact too.
    if form == "kronecker":
        monkeypatch.setattr(_curvature, "MAX_DENSE_WEIGHTS", 0)
    X, y = table(n_rows, 2, (1, 7, 6))
    module = nn.Sequential(
        *(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Conv2d(2, 2, 3, stride=2, padding=1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    )
    model = classifier(module, input_format="raw", posterior__length_scale=0.5)
    model.fit(X, y)
    assert len(model.posterior_._blocks[0].left) == (1 if form == "dense" else 2)
    expected = by_autograd(model, ["2"], X, cross_entropy(y))
    torch.testing.assert_close(stored_covariance(model), expected, atol=1e-3, rtol=0)


def test_the_kronecker_form_is_exact_where_all_rows_have_one_prediction(monkeypatch):
    monkeypatch.setattr(_curvature, "MAX_DENSE_WEIGHTS", 0)
    X, y = table(n_classes=5)
    module = nn.Sequential(nn.Linear(4, 5))
    nn.init.zeros_(module[0].weight)
    model = classifier(module, posterior__length_scale=0.5).fit(X, y)
    expected = by_autograd(model, ["0"], X, cross_entropy(y))
    torch.testing.assert_close(stored_covariance(model), expected, atol=1e-4, rtol=0)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.extra = nn.Linear(4, 3), nn.Linear(3, 7)
        self.mean, self.spread = nn.Linear(3, 1), nn.Linear(3, 1)

    def forward(self, x):
        features = self.body(x).tanh()
        output = x.new_zeros(len(x), 2)
        output[:, :1] = self.mean(features)
        output[:, 1:] += self.spread(features).mul_(0.5)
        return output, self.extra(features)


def test_a_mean_and_a_variance_head_are_both_treated():
    X, _ = table()
    model = regressor(TwoHeads, noise="heteroscedastic").fit(X, X[:, 0])
    assert model.posterior_.deterministic_ == ["body", "extra"]

    # The Fisher information is the Hessian of the divergence from the fitted model.
    def normal(output):
        variance = output[:, 1].exp() * model.criterion_.noise_variance
        return torch.distributions.Normal(output[:, 0], variance.sqrt())

    fitted = normal(model.forward(X).double())
    expected = by_autograd(
        model,
        ["mean", "spread"],
        X,
        lambda z: torch.distributions.kl_divergence(fitted, normal(z[0])).sum(),
    )
    torch.testing.assert_close(stored_covariance(model), expected, atol=1e-4, rtol=1e-3)


def test_a_wide_layer_takes_little_memory():
    X, y = table(154, 77, (512,))
    X = X + np.random.default_rng(1).normal(size=(77, 512))[y]
    model = classifier(nn.Linear(512, 77), max_epochs=5).fit(X, y)
    assert len(pickle.dumps(model.posterior_)) < 2**20  # in full: 6 GB
    assert model.set_params(n_samples=20).score(X, y) > 0.95


def test_adoption_keeps_the_net_and_doubts_it_more_far_away(blobs):
    X, y = blobs
    module = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))
    trained = classifier(module, posterior="map", max_epochs=100).fit(X, y)
    model = classifier(trained.module_).fit(X, y)
    np.testing.assert_array_equal(
        model.predict_proba_point(X), trained.predict_proba(X)
    )
    np.testing.assert_array_equal(model.embed(X), trained.embed(X))
    assert model.score(X, y) == 1
    far = 30 * np.random.default_rng(0).normal(size=(200, 4))
    near_spread, far_spread = (model.predict_proba_samples(x).std(0) for x in (X, far))
    assert far_spread.mean() > 2 * near_spread.mean()


def test_a_draw_is_one_function_and_the_body_runs_once(blobs, device):
    X, y = blobs
    model = classifier(max_epochs=3, device=device).fit(X, y)
    state, before = torch.get_rng_state(), copy.deepcopy(model.module_.state_dict())
    draws = model.predict_proba_samples(X, 130)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(model.module_.state_dict(), before, atol=0, rtol=0)
    assert len(np.unique(draws.reshape(130, -1), axis=0)) == 130

    moved = pickle.loads(pickle.dumps(copy.deepcopy(model).set_params(device="cpu")))
    with torch.inference_mode():
        some = moved.predict_proba_samples(X[7:9], 5)
    np.testing.assert_allclose(some, draws[:5, 7:9], atol=1e-5)
    assert not np.allclose(model.predict_proba_samples(X, 5, random_state=1), draws[:5])

    calls = []
    model.module_.head[0].register_forward_hook(lambda *_: calls.append(1))
    model.predict_proba_samples(X, 50)
    assert len(calls) == 1


@pytest.mark.parametrize("obstacle", ["frozen", "tied"])
def test_a_layer_that_cannot_vary_is_passed_over(obstacle):
    X, y = table()
    module = nn.Sequential(nn.Linear(4, 3), *(nn.Linear(3, 3) for _ in range(3)))
    if obstacle == "frozen":
        module[3].requires_grad_(False)
    else:
        module[3].weight = module[1].weight
    model = classifier(module, posterior__length_scale=1.0).fit(X, y)
    assert model.posterior_.deterministic_ == ["0", "1", "3"]
    expected = by_autograd(model, ["2"], X, cross_entropy(y))
    torch.testing.assert_close(stored_covariance(model), expected, atol=1e-4, rtol=0)


def test_augmented_rows_count_once_each():
    X, y = table()
    module = nn.Linear(4, 3)
    flipped = classifier(module, augment=torch.neg).fit(X, y)
    expected = stored_covariance(classifier(module).fit(-X, y))
    torch.testing.assert_close(
        stored_covariance(flipped), expected, atol=1e-5, rtol=0.01
    )


def test_a_class_without_labels_stays_unlikely(blobs):
    X, y = blobs
    model = classifier(max_epochs=40, classes=[0, 1, 2, 3]).fit(X[:20], y[:20])
    assert model.predict_proba(X)[:, 3].mean() < 0.05


def test_a_callback_can_score_during_training(blobs):
    scoring = EpochScoring("accuracy", on_train=True)
    model = classifier(max_epochs=2, callbacks=[scoring]).fit(*blobs)
    assert len(model.history[:, "accuracy"]) == 2


class Rescaled(nn.Linear):
    def forward(self, x):
        return super().forward(x) * self.weight.tolist()[0][0]


@pytest.mark.parametrize(
    ("module", "params", "message"),
    [
        (nn.Linear(4, 3).requires_grad_(False), {}, "This module has none"),
        (Rescaled(4, 3), {}, "cannot trace"),
        (
            nn.Linear(4, 3),
            {"posterior": Laplace(length_scale={"weight": 1, "bias": 2})},
            "one prior for weight, bias",
        ),
        (nn.Linear(4, 3), {"warm_start": True}, "does not support warm_start"),
    ],
)
def test_what_cannot_work_is_refused(module, params, message):
    with pytest.raises(ValueError, match=message):
        classifier(module, **params).fit(*table())
