"""Pretrained modules under default settings, and the order of a module's outputs."""

import copy
import io
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from skorch.callbacks import Freezer, Unfreezer
from torch import nn

from skbayes_al import BNNClassifier, BNNRegressor
from skbayes_al.experiments._describe import describe, differences

SIZES = {"vocab_size": 10, "dim": 32, "hidden_dim": 32, "n_heads": 2, "n_layers": 1}
UNUSED = 9  # a token that no row holds
NAMES = np.array(["owl", "ant", "dog"])  # no class is at its sorted place


def sentences(n_rows=24, n_classes=3):
    """Each class has two words of its own."""
    y = np.arange(n_rows) % n_classes
    ids = np.random.default_rng(0).integers(1, 3, (n_rows, 4)) + 2 * y[:, None]
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}, y


@pytest.fixture(scope="module")
def hf():
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def load(hf, tmp_path_factory):
    """Load a tiny checkpoint under a new head."""
    torch.manual_seed(0)
    body = hf.DistilBertModel(hf.DistilBertConfig(**SIZES))
    body.embeddings.position_embeddings.weight.data.zero_()
    body.save_pretrained(folder := tmp_path_factory.mktemp("checkpoint"))

    def load(**settings):
        settings = settings if "id2label" in settings else {"num_labels": 3} | settings
        return hf.AutoModelForSequenceClassification.from_pretrained(folder, **settings)

    return load


def default(module, kind=BNNClassifier, **params):
    return kind(module, n_samples=5, random_state=0, device="cpu", **params)


def rates(model):
    return {g["lr"]: set(g["params"]) for g in model.optimizer_.param_groups}


def words(module):
    return module.base_model.embeddings.word_embeddings.weight.detach().float()


def served(hf, module, X, folder):
    module.save_pretrained(folder)
    loaded = hf.AutoModelForSequenceClassification.from_pretrained(folder)
    config, inputs = loaded.config, {k: torch.tensor(v) for k, v in X.items()}
    assert config.label2id == {name: i for i, name in config.id2label.items()}
    return [config.id2label[i] for i in loaded(**inputs).logits.argmax(1).tolist()]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_checkpoint_fine_tunes_with_no_settings(hf, load, dtype, tmp_path):
    (X, y), net = sentences(), load().to(getattr(torch, dtype))
    model = default(net, classes=NAMES).fit(X, NAMES[y])
    assert model.score(X, NAMES[y]) == 1
    assert rates(model)[5e-5] == set(model.module_.base_model.parameters())
    assert len(model.history[0, "batches"]) == 3
    moved = (words(model.module_) - words(net)).abs().amax(1)
    assert 1e-4 < moved[1:7].min() < moved.max() < 0.02
    assert moved[UNUSED] == 0
    assert (net.dtype, net.config.id2label[0]) == (getattr(torch, dtype), "LABEL_0")
    assert served(hf, model.module_, X, tmp_path) == NAMES[y].tolist()


def test_a_regressors_prior_spares_the_pretrained_weights(load):
    (X, y), net = sentences(), load(num_labels=1)
    model = default(net, BNNRegressor).fit(X, 10.0 * y)
    assert model.score(X, 10.0 * y) > 0.9
    assert_array_equal(words(model.module_)[UNUSED], words(net)[UNUSED])


@pytest.mark.filterwarnings("ignore:The net has learnt nothing")
def test_given_settings_win(hf, load):
    X, y = sentences()

    def fit(module=None, **params):
        return default(module or load(), max_epochs=1, **params).fit(X, y)

    assert list(rates(fit(lr=0.01))) == list(rates(fit(optimizer__lr=0.01))) == [0.01]
    assert list(rates(fit(optimizer=torch.optim.SGD))) == [0.003]
    groups = [("classifier.*", {"lr": 0.1}), ("*.bias", {"weight_decay": 0})]
    assert set(rates(fit(optimizer__param_groups=groups))) == {0.1, 5e-5, 2e-4}
    decayed = fit(posterior__length_scale=1)
    assert len(decayed.history[0, "batches"]) == 1
    assert words(decayed.module_)[UNUSED].norm() < words(load())[UNUSED].norm()

    (frozen := load()).base_model.requires_grad_(False)
    assert list(rates(fit(frozen))) == [0.003]
    assert 5e-5 in rates(fit(frozen, callbacks=[Unfreezer("*", at=1)]))
    untrained = type(frozen)(hf.DistilBertConfig(**SIZES, num_labels=3))
    assert list(rates(fit(untrained))) == [0.003]


def test_it_is_found_in_a_wrapper_a_function_and_an_adopted_module(load):
    class Wrapper(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.body = nn.Linear(32, 3), load().base_model

        def forward(self, input_ids, attention_mask):
            return self.head(self.body(input_ids, attention_mask)[0][:, 0])

    X, y = sentences()
    model = default(Wrapper).fit(X, y)
    assert rates(model)[2e-4] == set(model.module_.head.parameters())
    trained = default(load).fit(X, y).module_
    model = pickle.loads(pickle.dumps(default(trained, max_epochs=0).fit(X, y)))
    assert 5e-5 in rates(model.set_params(max_epochs=1).partial_fit(X, y))
    half = default(trained.bfloat16(), max_epochs=0, posterior="map").fit(X, y)
    assert half.module_.dtype == torch.bfloat16
    with pytest.raises(ValueError, match="adopted in half precision"):
        half.set_params(max_epochs=1).partial_fit(X, y)


def large(trained):
    norm = nn.LayerNorm(1024)
    norm.bias.data += torch.linspace(0, 0.2, 1024) * trained
    layers = nn.Linear(4, 1024), nn.Linear(1024, 1024), norm, nn.Linear(1024, 3)
    return nn.Sequential(*layers)


def test_any_large_net_shows_by_its_normalisation_that_it_was_trained(blobs):
    model = default(large(True), posterior="map").fit(*blobs)
    assert rates(model)[2e-4] == set(model.module_[3].parameters())
    assert model.score(*blobs) == 1
    assert 10 <= len(model.history) < 30  # of five steps each
    many = clone(model).set_params(max_epochs=3, classes=range(30))
    many.module[3] = nn.Linear(1024, 30)
    assert set(rates(many.fit(*blobs))) == {5e-5, 1e-3}
    model.set_params(module=large(False), max_epochs=3).fit(*blobs)
    assert list(rates(model)) == [0.003]


def test_a_rate_that_has_ruined_the_weights_stops_the_fit(blobs):
    module = large(True).insert(3, nn.Hardtanh(0, 1e-9))
    with pytest.raises(ValueError, match=r"destroyed.*lr='auto'"):
        default(module, posterior="map", lr=0.003, max_epochs=10).fit(*blobs)


def test_every_member_of_an_ensemble_starts_from_the_pretrained_body(load):
    (X, y), net = sentences(), load(id2label=dict(enumerate(NAMES.tolist())))
    model = default(net, posterior="ensemble", posterior__n_members=2).fit(X, NAMES[y])
    first, second = model.posterior_._others[0], model.module_
    for member in first, second:
        assert_array_equal(words(member)[UNUSED], words(net)[UNUSED])
    assert (first.classifier.weight - second.classifier.weight).abs().max() > 0.1
    draws = model.predict_proba_samples(X)
    assert (model.classes_[draws.argmax(2)] == NAMES[y]).all()


@pytest.mark.parametrize("posterior", ["concrete", "mean_field", "mnf", "laplace"])
def test_the_body_has_the_low_rate_under_other_posteriors(load, posterior):
    model = default(load(), posterior=posterior, max_epochs=1).fit(*sentences())
    layer = model.module_.base_model.transformer.layer[0].ffn.lin1
    assert {layer.weight, layer.bias} <= rates(model)[5e-5]


def test_a_chain_leaves_the_pretrained_body_alone(load):
    (X, y), net = sentences(), load()
    model = default(net, posterior="sgmcmc", posterior__n_draws=4, max_epochs=60)
    assert model.fit(X, y).score(X, y) > 0.9
    assert_array_equal(words(model.module_), words(net))
    assert "distilbert.embeddings.word_embeddings" in model.posterior_.deterministic_


def test_a_run_folder_takes_auto_for_the_old_rate_unless_it_is_another(load):
    for module, n_differences in (None, 0), (nn.Linear(2, 2), 0), (load(), 1):
        old, new = (describe(BNNClassifier(module, lr=lr)) for lr in (0.003, "auto"))
        assert len(list(differences(dict(old), new))) == n_differences
    old = dict(describe(BNNClassifier(lr=0.01)))
    assert list(differences(old, describe(BNNClassifier())))


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        (["owl", "ant", "dog"], NAMES, ["owl", "ant", "dog"]),
        (["OWL", "ANT", "DOG"], NAMES, ["owl", "ant", "dog"]),
        (["owl", "x", "y"], NAMES, ["owl", "ant", "dog"]),
        (["x", "y", "z"], NAMES, ["ant", "dog", "owl"]),
        (["3", "1", "2"], np.array([3, 1, 2]), ["3", "1", "2"]),
    ],
)
def test_the_names_in_a_config_are_followed_and_completed(
    hf, load, names, labels, expected, tmp_path
):
    X, y = sentences()
    model = default(load(id2label=dict(enumerate(names)))).fit(X, labels[y])
    assert_array_equal(model.classes_, sorted(labels))
    assert_array_equal(model.predict(X), labels[y])
    assert list(model.module_.config.id2label.values()) == expected
    assert served(hf, model.module_, X, tmp_path) == [str(v) for v in labels[y]]
    adopted = default(model.module_, max_epochs=0).fit(X, labels[y])
    assert_array_equal(adopted.predict_proba(X), model.predict_proba(X))


def test_numbers_of_outputs_keep_the_configs_names(hf, load, tmp_path):
    X, y = sentences()
    model = default(load(id2label=dict(enumerate(NAMES.tolist())))).fit(X, y)
    assert served(hf, model.module_, X, tmp_path) == NAMES[y].tolist()
    some = {key: values[y < 2] for key, values in X.items()}
    with pytest.warns(UserWarning, match=r"Only outputs \[1, 0\]"):
        adopted = default(model.module_, max_epochs=0).fit(some, NAMES[y[y < 2]])
    assert adopted.score(some, NAMES[y[y < 2]]) == 1


@pytest.mark.filterwarnings("ignore:The net has learnt nothing")
def test_a_criterions_class_weights_follow_the_modules_outputs(load):
    X, y = sentences()
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 0, 0]))
    net = load(id2label=dict(enumerate(NAMES.tolist())))
    model = default(net, criterion=loss, max_epochs=30, lr=0.01).fit(X, NAMES[y])
    assert set(model.predict(X)) == {"owl"}


@pytest.fixture
def trained():
    """Output k is large for class k of the blobs."""
    module = nn.Sequential(nn.Dropout(0.05), nn.Linear(4, 3, bias=False))
    module[1].weight.data = torch.eye(4)[:3]
    return module


@pytest.mark.parametrize(
    "params",
    [
        {"max_epochs": 0},
        {"max_epochs": 0, "posterior": "laplace"},
        {"max_epochs": 0, "calibration": "cv"},
        {"max_epochs": 2},
    ],
)
def test_a_trained_module_is_read_in_the_order_of_classes(make, blobs, trained, params):
    X, y = blobs
    numbered = make(trained, **params).fit(X, y)
    model = clone(make(trained, classes=list(NAMES), **params)).fit(X, NAMES[y])
    assert model.classes_.tolist() == ["ant", "dog", "owl"]
    assert_array_equal(model.predict(X), NAMES[numbered.predict(X)])
    assert model.temperature_ == pytest.approx(numbered.temperature_, rel=0.3)
    assert_allclose(model.forward(X), numbered.forward(X), atol=1e-5)


def test_one_row_and_partial_fit_follow_it_too(make, blobs, trained):
    X, y = blobs
    model = make(trained, max_epochs=0, classes=NAMES).fit(X[:1], NAMES[:1])
    assert model.score(X, NAMES[y]) == 1
    model = make(trained, max_epochs=0).partial_fit(X, NAMES[y], classes=NAMES)
    model.set_params(max_epochs=1).partial_fit(X, NAMES[y], classes=sorted(NAMES))
    assert model.score(X, NAMES[y]) == 1


def test_a_net_that_was_trained_here_has_the_sorted_order(make, blobs):
    X, y = blobs
    new = nn.Sequential(nn.Dropout(0.05), nn.Linear(4, 3))
    model = make(new, classes=NAMES, max_epochs=60, lr=0.05).fit(X, NAMES[y])
    assert_array_equal(model.classes_[model.forward(X).argmax(1)], NAMES[y])
    adopted = make(model.module_, classes=NAMES, max_epochs=0).fit(X, NAMES[y])
    assert_array_equal(adopted.predict_proba(X), model.predict_proba(X))


def test_an_adopted_module_in_an_unknown_order_is_refused(make, blobs, trained):
    X, y = blobs
    with pytest.raises(ValueError, match=r"classifies 'ant' as 'dog'.*classes="):
        make(trained, max_epochs=0).fit(X, NAMES[y])
    with pytest.raises(ValueError, match="classifies 1 as 2, and 2 as 1"):
        make(trained, max_epochs=0).fit(X, np.array([0, 2, 1])[y])
    timid = copy.deepcopy(trained)
    timid[1].weight.data /= 100
    with pytest.warns(UserWarning, match="than chance"):
        make(timid, max_epochs=0).fit(X, NAMES[y])


@pytest.mark.filterwarnings("ignore:The net has learnt nothing")
def test_a_head_that_trains_alone_or_beside_a_given_rate_keeps_the_usual_one(load):
    def head_rate(n_fits=1, **params):
        model = default(load(), max_epochs=1, **params)
        for _ in range(n_fits):
            model.fit(*sentences())
        weight = model.module_.classifier.weight
        return next(lr for lr, weights in rates(model).items() if weight in weights)

    assert head_rate(2, callbacks=[Freezer("distilbert.*")]) == 0.003
    assert head_rate(callbacks=[Freezer(lambda name: "classif" not in name)]) == 0.003
    assert head_rate(optimizer__param_groups=[("distilbert.*", {"lr": 1e-5})]) == 0.003
    assert head_rate(optimizer=partial(torch.optim.SGD, momentum=0.9)) == 0.003
    for callbacks in (
        [Freezer("*.embeddings.*")],
        [Freezer("distilbert.*", at=2)],
        [Freezer("distilbert.*"), Unfreezer("*", at=2)],
    ):
        assert head_rate(2, callbacks=callbacks) == 2e-4


@pytest.mark.parametrize(
    "initialize",
    [
        lambda w: nn.init.uniform_(w, -0.08, 0.08),
        lambda w: w.ndim == 1 and not w.any() and nn.init.constant_(w, 0.01),
    ],
)
def test_a_new_nets_own_initialisation_is_not_taken_for_training(blobs, initialize):
    module = large(False)
    for weight in module.parameters():
        initialize(weight)
    model = default(module, posterior="map", max_epochs=3).fit(*blobs)
    assert list(rates(model)) == [0.003]


@pytest.mark.parametrize(
    "params",
    [
        {"lr": 0.001, "max_epochs": 1},
        {"optimizer": torch.optim.SGD, "max_epochs": 10},
    ],
)
def test_steps_too_few_or_short_to_ruin_the_weights_only_warn(blobs, params):
    module = large(True).insert(3, nn.Hardtanh(0, 1e-9))
    with pytest.warns(UserWarning, match="learnt nothing"):
        default(module, posterior="map", **params).fit(*blobs)


@pytest.mark.filterwarnings("ignore:The adopted module.*than chance")
@pytest.mark.parametrize(
    ("y", "predicted"),
    [
        (np.arange(50), np.r_[:40, 90:100]),  # 80% right, on a row of each class
        ([1] * 12, [0] * 12),  # a search for the class that it misses
        ([0] * 12 + [1] * 12, [0] * 12 + [2] * 12),  # one class looks like another
    ],
)
def test_an_adopted_modules_own_mistakes_are_not_a_wrong_order(make, y, predicted):
    module = nn.Sequential(nn.Dropout(0.05), nn.Linear(100, 100, bias=False))
    module[1].weight.data = 10 * torch.eye(100)
    X = np.random.default_rng(0).normal(np.eye(100)[predicted], 0.01)
    model = make(module, classes=range(100), max_epochs=0).fit(X, y)
    assert_array_equal(model.predict(X), predicted)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_transformers_attention_dropout_is_listed_without_a_warning(
    hf, load, attention
):
    if attention == "eager" and hf.__version__.startswith("4."):
        pytest.skip("there it is a Dropout module, which is sampled")
    model = default(load(attn_implementation=attention)).fit(*sentences())
    assert model.posterior_.unsampled_ == ["distilbert.transformer.layer.0.attention"]


@pytest.mark.parametrize("names", [{}, {"id2label": dict(enumerate(NAMES.tolist()))}])
def test_fine_tuning_is_calibrated_in_a_loop_whose_seed_lacks_a_class(load, names):
    X, y = sentences(30)
    model = default(load(**names), classes=NAMES, calibration="cv")
    learner = ActiveLearner(model.set_params(class_weight="balanced"))
    for rows in y != 1, y == 1:
        learner.teach({key: values[rows] for key, values in X.items()}, NAMES[y[rows]])
    assert model.temperature_ < 1  # folds that read other outputs would raise it
    draws = model.predict_proba_samples(X)
    assert (model.classes_[draws.argmax(2)] == NAMES[y]).all()
    outputs = model.forward(X).argmax(1).tolist()
    assert [model.module_.config.id2label[i] for i in outputs] == NAMES[y].tolist()


@pytest.mark.filterwarnings("ignore:The adopted module.*than chance")
@pytest.mark.parametrize("as_class", [False, True])
@pytest.mark.parametrize("source", ["listed", "sorted", "bare"])
def test_saved_weights_keep_their_order(make, blobs, trained, source, as_class):
    class Blank(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Dropout(0.05), nn.Linear(4, 3, bias=False))
            nn.init.zeros_(self[1].weight)

    X, y = blobs[0], NAMES[blobs[1]]
    start, file = trained if source == "listed" else Blank, io.BytesIO()
    model = make(start, classes=NAMES, max_epochs=20, lr=0.05).fit(X, y)
    if source == "bare":  # as earlier releases saved them
        torch.save(model.module_.state_dict(), file)
    else:
        model.save_params(f_params=file)
    Blank().load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    loaded = make(Blank if as_class else Blank(), classes=NAMES, max_epochs=0).fit(X, y)
    loaded.load_params(f_params=io.BytesIO(file.getvalue()))
    assert loaded.score(X, y) == model.score(X, y) > 0.9


def test_a_tagger_is_served_as_one(load):
    X, y = sentences()
    model = default(load()).fit(X, np.eye(3, dtype=int)[y])
    assert model.module_.config.problem_type == "multi_label_classification"
