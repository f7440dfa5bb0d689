"""skorch's own nets: their draws, and the strategies around them."""

import copy
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.models import ActiveLearner, Committee
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import entropy
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import (
    NeuralNet,
    NeuralNetBinaryClassifier,
    NeuralNetClassifier,
    NeuralNetRegressor,
)
from skorch.helper import SliceDict
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from skbayes_al import (
    BNNClassifier,
    BNNRegressor,
    predict_proba_samples,
    predict_samples,
    strategies,
)
from skbayes_al.experiments import compare_strategies
from skbayes_al.plotting import ReliabilityDisplay
from skbayes_al.stopping import SettledPredictions
from skbayes_al.strategies import (
    auto_sampling,
    bald_sampling,
    entropy_sampling,
    relevance_sampling,
    variance_sampling,
)
from skbayes_al.uncertainty import bald

NO_DRAWS = ["auto", "coverage", "random"]
SEARCHES = ["thompson", "ucb"]
FOR_REGRESSORS = [*NO_DRAWS, *SEARCHES, "variance"]
FOR_CLASSIFIERS = [
    name.removesuffix("_sampling")
    for name in strategies.__all__
    if name not in ("thompson_sampling", "ucb_sampling", "variance_sampling")
]
CE = nn.CrossEntropyLoss


@pytest.fixture
def data(blobs):
    return blobs[0].astype(np.float32) / 3, blobs[1]


def mlp(*ending, n_outputs=3, rate=0.5):
    """Build the same weights every time."""
    torch.manual_seed(0)
    layers = nn.Linear(4, 16), nn.ReLU(), nn.Dropout(rate), nn.Linear(16, n_outputs)
    return nn.Sequential(*layers, *ending)


def stock(module=None, kind=NeuralNetClassifier, **params):
    """Return a net that is ready to predict, as after ``load_params``."""
    if module is None:
        module, params = mlp(), {"criterion": CE} | params
    settings = {"train_split": None, "verbose": 0, "max_epochs": 3, "lr": 0.1}
    return kind(module, **settings | params).initialize()


def reference(X, n_samples=10):
    return predict_proba_samples(stock(), X, n_samples)


def draws_like_the_reference(net, X, given=None):
    found = predict_proba_samples(net, X if given is None else given, 10)
    assert_allclose(found, reference(X), atol=1e-5)


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layers, self.function = mlp(), function

    def forward(self, x=None, **named):
        return self.function(self.layers, x, **named)


# The draws


def test_each_draw_is_the_net_under_one_mask_that_torch_could_have_drawn(data):
    X, _ = data
    net = stock(mlp(n_outputs=1, rate=0.25), NeuralNetRegressor)
    draws = predict_samples(net, X, 400)
    assert draws.shape == (400, 60, 1)
    with torch.no_grad():
        hidden = net.module_[:2](torch.from_numpy(X)).double()
        terms = (hidden * net.module_[3].weight / 0.75).numpy()
        rest = draws[..., 0] - net.module_[3].bias.item()
    live = (terms != 0).sum(axis=0) > 5
    masks = np.linalg.lstsq(terms, rest.T)[0][live]
    assert live.sum() > 8
    assert_allclose(masks, masks.round(), atol=1e-2)
    assert set(masks.round().ravel()) == {0, 1}
    assert masks.mean() == pytest.approx(0.75, abs=0.025)


def test_the_draws_have_the_moments_of_passes_in_training_mode(data):
    X, y = data
    net = stock(max_epochs=30).fit(X, y)
    draws = predict_proba_samples(net, X[:6], 3000)
    with torch.no_grad():
        rows = torch.from_numpy(X[:6]).repeat(3000, 1, 1)
        passes = net.module_.train()(rows).softmax(-1).numpy()
    assert_allclose(draws.mean(0), passes.mean(0), atol=0.015)
    assert_allclose(draws.std(0), passes.std(0), atol=0.015)
    assert passes.std(0).min() > 0.04


def test_a_draw_is_one_function_in_every_batch_chunk_and_call(data, monkeypatch):
    X, _ = data
    whole = predict_proba_samples(stock(), X)
    assert whole.shape == (100, 60, 3)
    monkeypatch.setattr("skbayes_al._draws._chunks._MAX_ROWS", 17)
    net = stock(iterator_valid__batch_size=8)
    assert_allclose(predict_proba_samples(net, X[::-1]), whole[:, ::-1], atol=1e-6)
    assert_allclose(predict_proba_samples(net, X[[5]], 7), whole[:7, [5]], atol=1e-6)
    many = predict_proba_samples(net, X, 260)
    assert_allclose(many[:100], whole, atol=1e-6)
    assert len(np.unique(many.round(4), axis=0)) > 250
    other = predict_proba_samples(net, X, random_state=1)
    assert_array_equal(other, predict_proba_samples(net, X, random_state=1))
    assert abs(other - whole).max() > 0.05


def test_the_layers_before_the_dropout_do_not_run_for_each_draw(data):
    X = np.tile(data[0], (10, 1))
    net, seen = stock(batch_size=4), []
    net.module_[0].register_forward_hook(lambda _, x, y: seen.append(len(y)))
    predict_proba_samples(make_pipeline(FrozenEstimator(net)), X)
    assert len(X) <= sum(seen) < 3 * len(X)
    assert len(seen) < 20  # a small batch for training does not slow the draws


def test_a_module_that_cannot_be_split_takes_whole_passes(data):
    def branching(layers, x):
        output = layers(x)
        return output if output.abs().max() < 1e9 else 0 * output

    draws_like_the_reference(stock(Wrapped(branching), criterion=CE), data[0])


def test_draws_on_each_device(data, device):
    X, _ = data
    net = stock(device=device)
    found = predict_proba_samples(net, X.astype(np.float64), 10)
    assert_allclose(found, reference(X), atol=1e-3)
    assert len(set(strategies.badge_sampling(net, X, 4))) == 4
    assert next(net.module_.parameters()).device.type == device


def test_running_out_of_memory_takes_fewer_rows(data):
    def small_device(layers, x):
        if len(x) > 20:
            raise torch.OutOfMemoryError("out of memory")
        return layers(x)

    draws_like_the_reference(stock(Wrapped(small_device), criterion=CE), data[0])


# What modules return


@pytest.mark.parametrize(
    ("ending", "params"),
    [
        ([nn.Softmax(-1)], {}),
        ([nn.Softmax(-1)], {"criterion": CE, "predict_nonlinearity": None}),
        ([nn.LogSoftmax(-1)], {}),
        ([nn.LogSoftmax(-1)], {"criterion": CE}),
        ([nn.LogSoftmax(-1)], {"predict_nonlinearity": torch.exp}),
        ([nn.LogSoftmax(-1)], {"kind": NeuralNet, "criterion": nn.NLLLoss}),
        ([], {"kind": NeuralNet, "criterion": CE}),
        ([], {"criterion": CE, "predict_nonlinearity": None}),
        ([], {"predict_nonlinearity": nn.Softmax(dim=1)}),
    ],
)
def test_every_ending_gives_the_same_probabilities(data, ending, params):
    X, _ = data
    net = stock(mlp(*ending), **params)
    draws_like_the_reference(net, X)
    expected = np.argsort(-entropy(stock().predict_proba(X), axis=1))[:5]
    assert_array_equal(entropy_sampling(net, X, 5), expected)


def test_a_second_softmax_is_named_and_left_out(data):
    with pytest.warns(UserWarning, match="second softmax"):
        draws_like_the_reference(stock(mlp(nn.Softmax(-1)), criterion=CE), data[0])


@pytest.mark.parametrize("call", [predict_proba_samples, entropy_sampling])
def test_logits_that_nothing_transforms_are_refused(data, call):
    with pytest.raises(ValueError, match=r"CrossEntropyLoss.*predict_nonlinearity"):
        call(stock(mlp()), data[0])


def test_a_fit_that_diverged_is_not_blamed_on_a_row(data):
    X, y = data
    with pytest.raises(ValueError, match="diverged"):
        bald_sampling(stock().fit(X * np.nan, y), X)
    with pytest.raises(ValueError, match=r"takes the log again.*CrossEntropyLoss"):
        bald_sampling(stock(mlp(nn.LogSoftmax(-1))).fit(X, y), X)


def logits_of(X, n_outputs):
    return predict_samples(stock(mlp(n_outputs=n_outputs), NeuralNetRegressor), X, 10)


@pytest.mark.parametrize("kind", [NeuralNetBinaryClassifier, NeuralNetClassifier])
@pytest.mark.parametrize(
    ("ending", "params"),
    [
        ([], {}),
        ([nn.Flatten(0)], {}),
        ([], {"predict_nonlinearity": None}),
        ([], {"predict_nonlinearity": torch.sigmoid}),
        ([nn.Sigmoid()], {"criterion": nn.BCELoss}),
    ],
)
def test_one_output_gives_two_columns(data, kind, ending, params):
    X, _ = data
    params = {"criterion": nn.BCEWithLogitsLoss} | params
    draws = predict_proba_samples(
        stock(mlp(*ending, n_outputs=1), kind, **params), X, 10
    )
    second = expit(logits_of(X, 1))
    assert_allclose(draws, np.concatenate([1 - second, second], axis=2), atol=1e-6)


def test_a_second_sigmoid_is_named_and_left_out(data):
    net = stock(mlp(nn.Sigmoid(), n_outputs=1), NeuralNetBinaryClassifier)
    with pytest.warns(UserWarning, match="second sigmoid"):
        draws = predict_proba_samples(net, data[0], 10)
    assert_allclose(draws[..., 1:], expit(logits_of(data[0], 1)), atol=1e-6)


@pytest.mark.parametrize("n_tags", [2, 3])
def test_tags_have_a_column_each(data, n_tags):
    X, _ = data
    net = stock(mlp(n_outputs=n_tags), criterion=nn.BCEWithLogitsLoss)
    expected = expit(logits_of(X, n_tags))
    assert_allclose(predict_proba_samples(net, X, 10), expected, atol=1e-6)
    best = np.argsort(-bald(expected, multilabel=True))[:3]
    assert_array_equal(bald_sampling(net, X, 3, n_samples=10), best)
    assert len(set(auto_sampling(net, X, 3))) == 3


def test_only_a_tuples_first_output_is_drawn(data):
    module = Wrapped(lambda layers, x: (layers(x), x.sum()))
    draws_like_the_reference(stock(module, criterion=CE), data[0])


def test_logits_may_come_in_a_dict(data):
    module = Wrapped(lambda layers, x: {"hidden": x, "logits": layers(x)})
    net = stock(module, predict_nonlinearity=lambda out: out["logits"].softmax(-1))
    draws_like_the_reference(net, data[0])


# Subclasses


class Tempered(NeuralNetClassifier):
    def infer(self, x, **fit_params):
        return super().infer(x, **fit_params)["scores"] / 2


class TemperedLater(NeuralNetClassifier):
    def predict_proba(self, X):
        logits, _ = self.forward(X.astype(np.float32) / 255)
        return softmax(logits.numpy() / 2, axis=1)


class Mirrored(NeuralNetClassifier):
    def predict_proba(self, X):
        return (super().predict_proba(X) + super().predict_proba(-X)) / 2


class Direct(NeuralNetClassifier):
    def predict_proba(self, X):
        return self.module_(torch.as_tensor(X))[0].softmax(-1).detach().numpy()


class TwoHeads(NeuralNetClassifier):
    def predict_proba(self, X):
        return sum(self.forward(X)).softmax(-1).numpy()


def test_overrides_apply_to_each_draw(data):
    X, _ = data
    expected = softmax(logits_of(X, 3) / 2, axis=2)
    net = stock(Wrapped(lambda f, x: {"scores": f(x)}), Tempered, criterion=CE)
    assert_allclose(predict_proba_samples(net, X, 10), expected, atol=1e-6)
    net = stock(Wrapped(lambda f, x: (f(x), x)), TemperedLater)
    assert_allclose(predict_proba_samples(net, X * 255, 10), expected, atol=1e-6)
    expected = (reference(X) + reference(-X)) / 2
    found = predict_proba_samples(stock(kind=Mirrored), X, 10)
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("kind", [Direct, TwoHeads])
def test_an_override_that_the_draws_would_miss_is_refused(data, kind):
    X, _ = data
    net = stock(Wrapped(lambda f, x: (f(x), x[:, :3])), kind)
    with pytest.raises(TypeError, match=f"{kind.__name__}: its predict_proba.*infer"):
        bald_sampling(net, X)
    assert len(set(auto_sampling(net, X, 4))) == 4


@pytest.mark.parametrize(
    ("ending", "n_outputs", "criterion"),
    [(nn.Softmax(-1), 3, CE), (nn.Sigmoid(), 1, nn.BCEWithLogitsLoss)],
)
def test_an_override_gets_no_second_nonlinearity(data, ending, n_outputs, criterion):
    X, _ = data
    right = stock(mlp(n_outputs=n_outputs), Mirrored, criterion=criterion)
    doubled = stock(mlp(ending, n_outputs=n_outputs), Mirrored, criterion=criterion)
    with pytest.warns(UserWarning, match="apply a second"):
        found = predict_proba_samples(doubled, X, 10)
    assert_allclose(found, predict_proba_samples(right, X, 10), atol=1e-6)


def test_a_learners_own_predict_proba_is_used(data):
    class Scaling(ActiveLearner):
        def predict_proba(self, X):
            return super().predict_proba(X / 255)

    X, _ = data
    found = entropy_sampling(Scaling(stock()), X * 255, 5)
    assert_array_equal(found, entropy_sampling(stock(), X, 5))


def test_a_net_may_give_its_modules_other_names(data):
    class Split(NeuralNetClassifier):
        def initialize_module(self):
            self.body_, self.head_ = mlp()[:2], mlp()[2:]

        def infer(self, x):
            return self.head_(self.body_(x))

    draws_like_the_reference(stock(kind=Split), data[0])


def slices(dataset, batch_size):
    return [(torch.as_tensor(dataset.X), None)]


def only_predicts(layers, x):
    assert not layers.training
    return layers(x)


@pytest.mark.parametrize(
    "params",
    [{"iterator_valid": slices}, {"module": Wrapped(only_predicts), "criterion": CE}],
)
def test_a_net_that_gives_no_draws_still_serves_the_other_strategies(data, params):
    X, _ = data
    net = stock(**params)
    assert_array_equal(entropy_sampling(net, X, 5), entropy_sampling(stock(), X, 5))
    assert len(set(auto_sampling(net, X, 4))) == 4
    with pytest.raises(TypeError, match=r"cannot draw from this \w+: \S\w"):
        bald_sampling(net, X)


def test_a_subclass_with_draws_of_its_own_keeps_them(data):
    class Own(NeuralNetClassifier):
        def predict_proba_samples(self, X):
            return self.predict_proba(X)[None]

    assert predict_proba_samples(stock(kind=Own), data[0]).shape == (1, 60, 3)


# Inputs


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "convert",
    [
        lambda X, _: X.astype(np.float64),
        lambda X, _: X.tolist(),
        lambda X, _: list(X),
        lambda X, _: torch.from_numpy(X),
        lambda X, _: pd.DataFrame(X, range(1060, 1000, -1), list("abcd")),
        lambda X, _: sp.coo_matrix(X),
        lambda X, _: TensorDataset(torch.from_numpy(X), torch.zeros(60)),
        on_disk,
    ],
)
def test_any_container_gives_the_arrays_draws_and_picks(data, tmp_path, convert):
    X, _ = data
    given, net = convert(X, tmp_path), stock()
    draws_like_the_reference(net, X, given)
    for strategy in (bald_sampling, entropy_sampling, auto_sampling):
        expected = strategy(net, X, 4, random_state=0)
        assert_array_equal(strategy(net, given, 4, random_state=0), expected)


@pytest.mark.parametrize("kind", [dict, SliceDict, pd.DataFrame])
def test_named_inputs_reach_the_module_as_keywords(data, kind):
    X, _ = data
    module = Wrapped(lambda f, _, **named: f(torch.column_stack([*named.values()])))
    columns = {name: X[:, i].astype(np.float64) for i, name in enumerate("abcd")}
    given = kind(**columns) if kind is SliceDict else kind(columns)
    draws_like_the_reference(stock(module, criterion=CE), X, given)


def test_doubles_stay_doubles_where_the_module_takes_them(data):
    X, _ = data
    module = Wrapped(lambda layers, x: layers((x - 1e9).float()))
    draws_like_the_reference(stock(module, criterion=CE), X, X.astype(np.float64) + 1e9)


@pytest.mark.filterwarnings("ignore:You set iterator_valid__shuffle")
def test_the_loaders_shuffling_and_dropping_do_not_apply(data):
    net = stock(iterator_valid__shuffle=True, iterator_valid__drop_last=True)
    draws_like_the_reference(net, data[0])
    assert_array_equal(*(entropy_sampling(one, data[0], 3) for one in (net, stock())))


def test_a_module_may_overwrite_its_input_and_squeeze_its_output(data):
    X, _ = data
    given = X / 2
    net = stock(Wrapped(lambda f, x: f(x.mul_(2)).squeeze()), criterion=CE)
    draws_like_the_reference(net, X, given)
    draws_like_the_reference(net, X[:1], given[:1])
    assert_array_equal(given, X / 2)


def test_a_recurrent_net_with_its_own_padding():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(9, 6)
            self.lstm = nn.LSTM(6, 6, num_layers=2, dropout=0.5)
            self.head = nn.Linear(6, 2)

        def forward(self, tokens, lengths):  # time first
            x = self.embedding(tokens)
            x = nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
            return self.head(self.lstm(x)[1][0][-1])

    def collate(items):
        rows = [row for row, _ in items]
        padded = nn.utils.rnn.pad_sequence(rows)
        return {"tokens": padded, "lengths": torch.tensor([*map(len, rows)])}, 0

    class Sentences(torch.utils.data.Dataset):
        def __len__(self):
            return 20

        def __getitem__(self, i):
            return torch.arange(1 + i % 5), 0

    settings = {"iterator_valid__collate_fn": collate, "iterator_valid__batch_size": 3}
    draws = predict_proba_samples(stock(Tagger, criterion=CE, **settings), Sentences())
    assert_allclose(draws[:, :15], draws[:, 5:], atol=1e-6)
    assert draws.std(axis=0).min() > 1e-4


@pytest.mark.parametrize("row", [0, 41])
@pytest.mark.parametrize("call", [predict_proba_samples, bald_sampling, auto_sampling])
def test_a_row_with_a_gap_is_named(data, call, row):
    X, _ = data
    X[row, 2] = np.nan
    with pytest.raises(ValueError, match=f"row {row} of X"):
        call(stock(), X)


def test_rows_that_the_net_cannot_take_are_refused_with_their_shape(data):
    with pytest.raises(ValueError, match=r"cannot take X.*shape \(3,\)"):
        bald_sampling(stock(), data[0][:, :3])
    with pytest.raises(ValueError, match="0 rows"):
        predict_proba_samples(stock(), data[0][:0])


# Classes


def test_a_seed_that_lacks_a_class_shifts_no_column(data):
    X, y = data
    learners = [
        ActiveLearner(stock(max_epochs=40), relevance_sampling, X[kept], y[kept])
        for kept in (y != 1, y != 0)
    ]
    assert set(y[learners[0].query(X, 5, target=2)[0]]) == {2}
    expected = [learner.predict_proba(X) for learner in learners]
    assert_allclose(predict_proba_samples(Committee(learners), X), expected, atol=1e-6)


def test_classes_name_the_outputs_in_their_own_order(data):
    X, y = data
    seed = np.flatnonzero((y != 1) | (np.arange(60) < 40))
    net = stock(classes=["owl", "cat", "dog"], max_epochs=60)
    learner = ActiveLearner(net, relevance_sampling, X[seed], y[seed])
    assert set(y[learner.query(X, 5, target="owl")[0]]) == {0}
    assert set(y[seed][learner.query(X[seed], 5)[0]]) == {1}  # the rarest
    with pytest.raises(ValueError, match=r"3 outputs for the classes \['a', 'b'\]"):
        relevance_sampling(stock(classes=["a", "b"]), X, target="b")


class WithSpare(nn.Module):
    """The layer that is defined last is not the one that gives the outputs."""

    def __init__(self, n_outputs, n_spare):
        super().__init__()
        self.layers, self.spare = mlp(n_outputs=n_outputs), nn.Linear(4, n_spare)

    def forward(self, x):
        return self.layers(x)


@pytest.mark.parametrize("n_spare", [1, 2, 16])
@pytest.mark.parametrize(
    ("n_outputs", "criterion"),
    [(3, CE), (1, nn.BCEWithLogitsLoss), (3, nn.BCEWithLogitsLoss)],
)
def test_the_order_of_the_layers_definitions_does_not_matter(
    data, n_outputs, criterion, n_spare
):
    X, _ = data
    plain = stock(mlp(n_outputs=n_outputs), criterion=criterion)
    for call in (predict_proba_samples, bald_sampling, relevance_sampling):
        net = stock(WithSpare(n_outputs, n_spare), criterion=criterion)
        assert_allclose(call(net, X, 5), call(plain, X, 5), atol=1e-6)
    with pytest.raises(ValueError, match="not among the model's classes"):
        relevance_sampling(net, X, target=3)


@pytest.mark.parametrize("n_spare", [2, 16])
def test_a_committee_has_a_class_for_each_output_before_it_predicts(data, n_spare):
    X, y = data
    nets = [stock(WithSpare(3, n_spare), criterion=CE) for _ in range(2)]
    models = nets[0], make_pipeline(StandardScaler(), nets[1])
    committee = Committee(
        [ActiveLearner(m, X_training=X[y != 1], y_training=y[y != 1]) for m in models]
    )
    assert committee.classes_.tolist() == [0, 1, 2]
    expected = np.mean([model.predict_proba(X) for model in models], axis=0)
    assert_allclose(committee.predict_proba(X), expected, atol=1e-6)


def test_plots_and_errors_name_the_nets_own_class(data):
    X, y = data
    pyplot = pytest.importorskip("matplotlib.pyplot")
    net = stock(WithSpare(3, 16), criterion=CE).fit(X, y)
    assert ReliabilityDisplay.from_estimator(net, X, y).name == "NeuralNetClassifier"
    pyplot.close()


def test_a_loaded_net_draws_as_the_saved_one(data, tmp_path):
    X, y = data
    saved, loaded = stock(max_epochs=40).fit(X, y), stock()
    saved.save_params(f_params=tmp_path / "weights.pt")
    loaded.load_params(f_params=tmp_path / "weights.pt")
    assert_array_equal(*(predict_proba_samples(net, X) for net in (saved, loaded)))
    assert set(y[relevance_sampling(loaded, X, 5, target=1)]) == {1}


# Random layers


def test_a_net_without_dropout_is_refused_with_a_cure_that_works(data):
    X, y = data
    net = stock(nn.Sequential(nn.Linear(4, 3)), criterion=CE, max_epochs=40).fit(X, y)
    cure = r"BNNClassifier\(net.module_, posterior='laplace', max_epochs=0\)"
    with pytest.raises(TypeError, match=f"predict_proba_samples.*nn.Dropout.*{cure}"):
        bald_sampling(net, X)
    cured = BNNClassifier(net.module_, posterior="laplace", max_epochs=0).fit(X, y)
    assert len(bald_sampling(cured, X, 2)) == 2
    for name in [*NO_DRAWS, "entropy", "margin", "variation_ratios", "relevance"]:
        assert len(set(getattr(strategies, f"{name}_sampling")(net, X, 4))) == 4
    regressor = stock(nn.Linear(4, 1), NeuralNetRegressor)
    assert len(set(auto_sampling(regressor, X, 4))) == 4


def test_a_rate_of_zero_warns(data):
    with pytest.warns(UserWarning, match="draws are equal"):
        bald_sampling(stock(mlp(rate=0), criterion=CE), data[0])


@pytest.mark.parametrize("always", [False, True])
def test_functional_dropout_is_sampled(data, always):
    def forward(layers, x):
        return layers[3](F.dropout(layers[:2](x), 0.5, always or layers.training))

    X, net = data[0], stock(Wrapped(forward), criterion=CE)
    draws_like_the_reference(net, X)
    assert_array_equal(entropy_sampling(net, X, 5), entropy_sampling(stock(), X, 5))


def test_dropout_that_is_not_sampled_is_named(data):
    layer = nn.TransformerEncoderLayer(2, 1, 4, batch_first=True)
    module = nn.Sequential(nn.Unflatten(1, (2, 2)), layer, nn.Flatten(), mlp())
    with pytest.warns(UserWarning, match="inside '1.self_attn' runs only in training"):
        predict_proba_samples(stock(module, criterion=CE), data[0], 3)


def test_statistics_of_the_batch_warn(data):
    module = nn.Sequential(nn.BatchNorm1d(4, track_running_stats=False), mlp())
    with pytest.warns(UserWarning, match="other rows in its batch"):
        predict_proba_samples(stock(module, criterion=CE), data[0], 3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_compiled_and_parallel_modules(data):
    X, _ = data
    draws_like_the_reference(stock(compile=True, compile__backend="eager"), X)
    net = stock()
    net.module_ = nn.DataParallel(net.module_)
    assert_allclose(predict_proba_samples(net, X, 10), reference(X), atol=1e-3)
    scripted = stock(torch.jit.script(mlp()), criterion=CE)
    with pytest.raises(TypeError, match="TorchScript"):
        bald_sampling(scripted, X)
    assert len(set(auto_sampling(scripted, X, 4))) == 4


# The net is left as it was


def state_of(net):
    generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002
    return pickle.dumps(net), pickle.dumps(generators)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", FOR_CLASSIFIERS)
def test_a_query_changes_nothing(data, name, training):
    X, y = data
    net = stock(nn.Sequential(nn.BatchNorm1d(4), mlp()), criterion=CE).fit(X, y)
    net.module_.train(training)[1][0].train(not training)
    before = state_of(net)
    getattr(strategies, f"{name}_sampling")(net, X + 1, 3, random_state=0)
    assert state_of(net) == before


def test_an_interrupted_query_changes_nothing(data):
    def interrupt(layer, args):
        if len(args[0]) > 3:
            raise KeyboardInterrupt

    net = stock(nn.Sequential(nn.BatchNorm1d(4), mlp()), criterion=CE)
    modes, weights = net.module_.training, copy.deepcopy(net.module_.state_dict())
    net.module_[1].register_forward_pre_hook(interrupt)
    generator = torch.get_rng_state()
    with pytest.raises(KeyboardInterrupt):
        bald_sampling(net, data[0])
    assert {layer.training for layer in net.module_.modules()} == {modes}
    torch.testing.assert_close(net.module_.state_dict(), weights, rtol=0, atol=0)
    assert torch.get_rng_state().equal(generator)


# In a loop


def unfitted(task, **params):
    kind, n_outputs, criterion = {
        "classes": (NeuralNetClassifier, 3, CE),
        "binary": (NeuralNetBinaryClassifier, 1, nn.BCEWithLogitsLoss),
        "number": (NeuralNetRegressor, 1, nn.MSELoss),
    }[task]
    settings = {"criterion": criterion, "train_split": None, "verbose": 0}
    return kind(mlp, module__n_outputs=n_outputs, lr=0.1, **settings | params)


def targets(task, y):
    floats = y.astype(np.float32)
    return {"classes": y, "binary": floats % 2, "number": floats[:, None]}[task]


@pytest.mark.modal
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("task", "name"),
    [(task, name) for task in ("classes", "binary") for name in FOR_CLASSIFIERS]
    + [("number", name) for name in FOR_REGRESSORS],
)
def test_every_strategy_drives_a_learner(data, task, name, piped):
    X, y = data[0], targets(task, data[1])
    net = unfitted(task, warm_start=piped)
    model = make_pipeline(StandardScaler(), net) if piped else net
    learner, asked = ActiveLearner(model, getattr(strategies, f"{name}_sampling")), []
    if name not in NO_DRAWS + SEARCHES:
        with pytest.raises(NotFittedError):
            learner.query(X)
        learner.teach(X[:6], y[:6])
        asked += range(6)
    for _ in range(2):
        positions, rows = learner.query(X, 5, exclude=asked, random_state=0)
        learner.teach(rows, y[positions])
        asked.extend(positions)
    assert len(set(asked)) == len(asked) == len(learner.X_training)
    assert not SettledPredictions(X).update(learner)


@pytest.mark.modal
def test_picks_follow_the_weights_of_the_last_lesson(data):
    X, y = data
    learner = ActiveLearner(unfitted("classes", warm_start=True), bald_sampling)
    found = []
    for rows in (slice(0, 6), slice(6, 30)):
        learner.teach(X[rows], y[rows])
        found.append(learner.query(X, 8)[0].tolist())
        resumed = pickle.loads(pickle.dumps(learner))
        assert (
            found[-1]
            == np.argsort(-bald(predict_proba_samples(resumed, X)))[:8].tolist()
        )
    assert found[0] != found[1]


def test_a_comparison_has_frequentist_arms(data):
    names = ["frequentist_entropy", "entropy"]
    found = compare_strategies(
        unfitted("classes"), names, *data, *data, n_steps=1, n_repeats=1
    )
    first, second = (found[found["strategy"] == name] for name in names)
    assert first.iloc[:, -1].tolist() == second.iloc[:, -1].tolist()


@pytest.mark.parametrize(("n_outputs", "score"), [(1, "accuracy"), (3, "f1_macro")])
def test_a_comparison_keeps_the_targets_that_a_binary_loss_needs(
    data, n_outputs, score
):
    X, y = data[0], np.eye(3, dtype=np.float32)[data[1], :n_outputs]
    settings = {"criterion": nn.BCEWithLogitsLoss, "max_epochs": 100, "lr": 0.5}
    net = stock(mlp(n_outputs=n_outputs), **settings)
    found = compare_strategies(net, ["bald"], X, y, X, y, n_steps=1, n_repeats=1)
    assert found[score].iloc[-1] > 0.9


def test_a_plain_net_with_a_regression_loss_is_a_regressor(data):
    X, y = data[0], targets("number", data[1])
    found = []
    for kind in (NeuralNet, NeuralNetRegressor):
        net, rule = (
            stock(mlp(n_outputs=1), kind, criterion=nn.MSELoss),
            SettledPredictions(X),
        )
        for n in (30, 60):
            rule.update(net.partial_fit(X[:n], y[:n]), n_labels=n)
        found.append((rule.history, auto_sampling(net, X, 4, random_state=0).tolist()))
    assert found[0] == found[1]


def test_wrappers_give_the_draws_of_the_net_inside(data):
    X, y = data
    model = make_pipeline(StandardScaler(), unfitted("classes"))
    search = GridSearchCV(model, {"neuralnetclassifier__lr": [0.1]}, cv=2).fit(X, y)
    scaler, net = search.best_estimator_
    expected = predict_proba_samples(net, scaler.transform(X))
    assert_allclose(predict_proba_samples(search, X), expected, atol=1e-6)

    net = NeuralNetRegressor(mlp(nn.Flatten(0), n_outputs=1), verbose=0)
    values = 100 * y.astype(np.float32)
    model = TransformedTargetRegressor(net, transformer=StandardScaler()).fit(X, values)
    expected = predict_samples(model.regressor_, X) * values.std() + values.mean()
    assert_allclose(predict_samples(model, X), expected, atol=1e-3)


def test_the_wrong_kind_of_net_is_named(data):
    regressor = stock(kind=NeuralNetRegressor)
    for strategy in (bald_sampling, entropy_sampling):
        with pytest.raises(TypeError, match=r"predict_proba.*NeuralNetRegressor"):
            strategy(regressor, data[0])
    with pytest.raises(TypeError, match=r"predict_samples.*NeuralNetClassifier"):
        variance_sampling(stock(), data[0])


@pytest.mark.parametrize("ours", [BNNClassifier, BNNRegressor])
def test_our_nets_name_the_cure_when_given_a_skorch_net(blobs, ours):
    net = NeuralNetClassifier(nn.Linear(4, 3))
    with pytest.raises(TypeError, match=r"as it is.*net\.module_ with max_epochs=0"):
        ours(net).fit(*blobs)


def test_a_script_need_import_only_the_strategy():
    code = """
from skbayes_al.strategies import bald_sampling
import numpy, skorch, torch.nn as nn

module = nn.Sequential(nn.Dropout(), nn.Linear(3, 2), nn.Softmax(-1))
bald_sampling(skorch.NeuralNetClassifier(module).initialize(), numpy.eye(3))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
