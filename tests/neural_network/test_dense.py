"""A label for each pixel or token."""

import copy
import gc
import pickle
import tracemalloc

import modAL.uncertainty
import numpy as np
import pytest
import torch
from modAL.models import ActiveLearner, Committee
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import entropy
from sklearn import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import cohen_kappa_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from skorch.dataset import ValidSplit
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from skbayes_al import BNNClassifier, predict_proba_samples, strategies, uncertainty
from skbayes_al._draws._dense import row_scores
from skbayes_al.metrics import expected_calibration_error
from skbayes_al.neural_network import _dense_prediction
from skbayes_al.plotting import UncertainImagesDisplay, UncertaintyMapsDisplay
from skbayes_al.stopping import SettledPredictions
from skbayes_al.uncertainty import score_maps

SCORES = [name for name in uncertainty.__all__ if name != "score_maps"]
TAGS = np.array(["O", "PER", "LOC"])


def pictures(n_rows=8, shape=(6, 5), n_classes=3, seed=0):
    """A pixel's class is told by its brightness."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=(n_rows, *shape))
    return ((y + 0.4 * rng.random(y.shape)) / n_classes).astype(np.float32), y


def noise(n_rows=8):
    """Pictures with pixels between the classes too."""
    return np.random.default_rng(0).random((n_rows, 6, 5), np.float32)


def segmenter(n_outputs=3, *end, dropout=nn.Dropout2d):
    return nn.Sequential(
        nn.Conv2d(1, 24, 1), nn.Tanh(), dropout(0.1), nn.Conv2d(24, n_outputs, 1), *end
    )


def texts(n_rows=12, seed=0):
    """Rows of 2 to 7 tokens from 1 to 9. A token's class is its number mod 3."""
    rng = np.random.default_rng(seed)
    ids = [rng.integers(1, 10, 2 + row % 6) for row in range(n_rows)]
    return ids, [row % 3 for row in ids]


def padded(rows, fill, width=7):
    return np.array([[*row, *[fill] * (width - len(row))] for row in rows])


def tagger(n_outputs=3, pad=0):
    embedding = nn.Embedding(11, 16, padding_idx=pad)
    return nn.Sequential(embedding, nn.Dropout(0.2), nn.Linear(16, n_outputs))


def net(module, **params):
    defaults = {"max_epochs": 3, "n_samples": 6, "random_state": 0, "device": "cpu"}
    return BNNClassifier(module, **defaults | params)


def taught(module, **params):
    return net(module, **{"max_epochs": 60, "lr": 0.1} | params)


@pytest.fixture(scope="module")
def fitted():
    torch.manual_seed(0)
    return taught(segmenter(dropout=nn.Dropout), n_samples=40).fit(*pictures())


@pytest.fixture(scope="module")
def fitted_tagger():
    torch.manual_seed(0)
    ids, y = texts()
    return net(tagger(), max_epochs=9, lr=0.05).fit({"ids": ids}, y)


def test_pixels_are_learnt_on_each_device(device):
    X, y = pictures()
    y[:, 0] = -100
    settings = {"augment": "flip_crop", "calibration": "cv", "class_weight": "balanced"}
    model = taught(segmenter(), device=device, **settings).fit(X, y)
    X, y = pictures(seed=1)
    assert model.score(X, y) == (model.predict(X) == y).mean() > 0.9
    X = noise()
    draws = model.predict_proba_samples(X)
    assert draws.shape == (6, 8, 6, 5, 3) and np.ptp(draws, axis=0).max() > 0.01
    assert_allclose(model.predict_proba(X), draws.mean(0), atol=1e-5)
    assert_allclose(score_maps(model, X).bald, uncertainty.bald(draws), atol=1e-4)
    assert len(strategies.auto_sampling(model, X, 2)) == 2


def test_tokens_are_learnt_on_each_device(device):
    ids, y = texts()
    model = taught(tagger(), device=device, max_epochs=20).fit({"ids": ids}, y)
    assert_array_equal(model.predict({"ids": ids}), padded(y, -100))
    assert len(strategies.auto_sampling(model, {"ids": ids}, 2)) == 2


@pytest.mark.parametrize(
    "posterior", ["map", "ensemble", "concrete", "mean_field", "mnf"]
)
def test_other_posteriors_draw_whole_functions(posterior):
    X, y = pictures()
    model = net(segmenter(), posterior=posterior, n_samples=7).fit(X, y)
    draws = model.predict_proba_samples(X)
    assert_allclose(model.predict_proba_samples(X[5:6]), draws[:, 5:6], atol=1e-5)
    maps = score_maps(model, X)
    assert_allclose(maps.proba, draws.mean(0), atol=1e-5)
    assert_allclose(maps.mean_std, draws.std(0).mean(-1), atol=1e-5)
    assert (maps.mean_std.max() > 0) == (posterior != "map")


@pytest.mark.parametrize("posterior", ["laplace", "sgmcmc", "hmc"])
def test_posteriors_of_one_label_refuse(posterior):
    with pytest.raises(ValueError, match="does not take a label for each pixel"):
        net(segmenter(), posterior=posterior).fit(*pictures())


def test_the_fit_is_the_posterior_mode_given_every_label():
    """Rows differ in their number of labels, and one has none."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 4, 2)).astype(np.float32)
    y = (X[..., 0] + rng.normal(size=(5, 4)) > 0).astype(int)
    y[0, 1:] = y[1, 2:] = y[2] = -100
    weight, by_class = np.array([1, 2, 3, 1, 1.0]), np.array([1, 3.0])
    known = y >= 0
    counts = (weight[:, None] * known)[known]
    shares = counts * by_class[y[known]]
    shares *= counts.sum() / shares.sum()

    def cost(w):
        logs = log_softmax(X[known] @ w.reshape(2, 2).T, axis=1)
        return -shares @ logs[np.arange(len(logs)), y[known]] + 2**2 * w @ w / 2

    model = net(nn.Linear(2, 2, bias=False), posterior="map", posterior__length_scale=2)
    model.set_params(optimizer=torch.optim.SGD, lr=0.5, max_epochs=60)
    model.set_params(class_weight={1: 3}).fit(X, y, sample_weight=weight)
    assert model.n_samples_fit_ == counts.sum() == 13
    found = model.module_.weight.detach().ravel()
    assert_allclose(found, minimize(cost, np.zeros(4)).x, atol=1e-3)
    assert model.partial_fit(X[:1], y[:1]).n_samples_fit_ == 14


def test_a_draw_is_one_function_in_every_batch_and_group(fitted, monkeypatch):
    X, _ = pictures(seed=1)
    draws = fitted.predict_proba_samples(X)
    assert len(np.unique(draws[:, 0, 0, 0, 0])) > 4
    plain = copy.deepcopy(fitted).set_params(iterator_valid__batch_size=3)
    plain.posterior_.sampler_ = "plain"
    monkeypatch.setattr(_dense_prediction, "_MAX_GROUP", 7)
    assert_allclose(plain.predict_proba_samples(X[::-1]), draws[:, ::-1], atol=1e-5)
    again = pickle.loads(pickle.dumps(fitted))
    assert_allclose(again.predict_proba_samples(X[2:3], 3), draws[:3, 2:3], atol=1e-5)
    assert_allclose(clone(fitted).fit(*pictures()).predict_proba_samples(X), draws)


def test_maps_match_the_formulas(fitted, monkeypatch):
    X = noise()
    draws = fitted.predict_proba_samples(X)
    p = draws.astype(float)
    total, within = entropy(p.mean(0), axis=-1), entropy(p, axis=-1).mean(0)
    expected = {
        "predictive_entropy": total,
        "expected_entropy": within,
        "bald": total - within,
        "mean_std": p.std(0).mean(-1),
        "variation_ratios": 1 - p.mean(0).max(-1),
    }
    monkeypatch.setattr(_dense_prediction, "_BLOCK_VALUES", 1)
    model = copy.copy(fitted).set_params(iterator_valid__batch_size=1)
    maps = score_maps(model, X)
    assert expected["bald"].max() > 0.05
    for name in SCORES:
        assert_allclose(maps[name], expected[name], atol=1e-5)
        assert_allclose(getattr(uncertainty, name)(draws), expected[name], atol=1e-6)
    X[7, 1, 1] = draws[0, 7, 1, 1] = np.nan
    with pytest.raises(ValueError, match="Row 7 of X"):
        score_maps(model, X)
    with pytest.raises(ValueError, match="row 7"):
        uncertainty.bald(draws)


def test_memory_does_not_grow_with_the_draws(monkeypatch):
    X, y = pictures(4, (40, 40))
    model, peaks, live, done, traced = net(segmenter()).fit(X, y), [], [], [], []
    reduce = BNNClassifier._group_means

    def spy(*args):
        """Measure all live tensors, which tracemalloc cannot see."""
        done.append(len(args[-1]))
        if sum(done) == n_samples:
            traced.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
            tensors = (x for x in gc.get_objects() if type(x) is torch.Tensor)
            live.append(sum(x.numel() for x in tensors))
        return reduce(*args)

    monkeypatch.setattr(BNNClassifier, "_group_means", spy)
    for n_samples in (64, 192):
        done.clear()
        gc.collect()
        tracemalloc.start()
        strategies.bald_sampling(model, X, n_samples=n_samples)
        peaks.append((traced.pop(), live.pop()))
    more_draws = 128 * X.size * 3
    assert peaks[1][0] - peaks[0][0] < 4 * more_draws / 10
    assert peaks[1][1] - peaks[0][1] < more_draws / 10


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("bald", "entropy", "mean_std", "margin")),
        ("variation_ratios", {}),
        ("variation_ratios", {"votes": True}),
        ("power_bald", {"beta": 1e6}),
    ],
)
def test_picks_match_brute_force(fitted, name, options):
    X = noise(9)
    p = fitted.predict_proba_samples(X).astype(float)
    mean = np.eye(3)[p.argmax(-1)].mean(0) if "votes" in options else p.mean(0)
    top = np.sort(mean)
    maps = {
        "entropy": entropy(mean, axis=-1),
        "mean_std": p.std(0).mean(-1),
        "margin": 1 - top[..., -1] + top[..., -2],
        "variation_ratios": 1 - top[..., -1],
    }.get(name, entropy(mean, axis=-1) - entropy(p, axis=-1).mean(0))
    scores = [np.average(row, weights=row) for row in maps]
    picks = getattr(strategies, f"{name}_sampling")(fitted, X, 9, **options)
    assert sorted(picks) == list(range(9))
    assert (np.diff(np.take(scores, picks)) < 1e-12).all()  # votes can tie


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("uncertainty", "variation_ratios"), ("margin", "margin"), ("entropy", "entropy")],
)
def test_modals_own_strategies_pick_rows(fitted, theirs, ours):
    learner = ActiveLearner(fitted, getattr(modAL.uncertainty, f"{theirs}_sampling"))
    expected = getattr(strategies, f"{ours}_sampling")(fitted, noise(), 3)
    assert sorted(learner.query(noise(), n_instances=3)[0]) == sorted(expected)


def test_predictions_settle_by_their_tokens(fitted_tagger):
    ids, y = texts()
    X, real = {"ids": ids}, padded(ids, 0) > 0
    models = clone(fitted_tagger).set_params(max_epochs=2).fit(X, y), fitted_tagger
    rule = SettledPredictions(X)
    for model, n_labels in zip(models, (10, 100), strict=True):
        rule.update(model, n_labels=n_labels)
    kappa = cohen_kappa_score(*(model.predict(X)[real] for model in models))
    assert rule.history == [(100, pytest.approx(kappa))] and kappa < 1
    with pytest.raises(ValueError, match="rows of X differ in length"):
        fitted_tagger.predict([row.tolist() for row in ids])


def test_a_rows_score_ignores_its_length_and_its_background():
    row = np.random.default_rng(0).random((1, 9))
    for other in np.tile(row, 5), np.pad(row, ((0, 0), (0, 900))):
        assert_allclose(row_scores(other), row_scores(row))


@pytest.mark.parametrize("name", ["bald", "entropy", "margin", "auto"])
def test_picks_favour_neither_length_nor_background(name):
    """Token 1 is certain, 2 a little in doubt and 3 much more so."""
    embedding = nn.Embedding(4, 4, padding_idx=0)
    module = nn.Sequential(embedding, nn.Dropout(0.1), nn.Linear(4, 2, bias=False))
    embedding.weight.data = torch.tensor(
        [[1, 1, 1, 1], [9, 9, 9, 9], [2, 2, 0, 0], [0, 0, 2, -2.0]]
    )
    module[2].weight.data = torch.tensor([[1.0] * 4, [0.0] * 4])
    model = net(module, max_epochs=0, n_samples=32).fit([[1, 2, 0]], [[0, 0, -100]])
    pick = getattr(strategies, f"{name}_sampling")
    # A sum would fail on the first pool, and a mean on the second.
    assert pick(model, {"ids": [[2] * 200, [3]]}) == 1
    assert pick(model, {"ids": [[2], [3] + [1] * 200]}) == 1
    features = model.embed({"ids": [[3], [3] * 9, [3] + [1] * 200]})
    assert_allclose(features, features[[0, 0, 0]], atol=1e-3)


@pytest.mark.parametrize("name", ["badge", "batchbald", "epig", "relevance"])
def test_strategies_of_one_label_refuse(fitted, name):
    with pytest.raises(ValueError, match="one for each pixel or token"):
        getattr(strategies, f"{name}_sampling")(fitted, pictures()[0])


def test_equal_draws_warn_and_other_models_are_refused(fitted, blobs):
    X, y = pictures()
    flat = net(nn.Sequential(nn.Conv2d(1, 3, 1), nn.Dropout(1e-12))).fit(X, y)
    with pytest.warns(UserWarning, match="draws are equal"):
        strategies.bald_sampling(flat, X)
    with pytest.raises(ValueError, match="Committee takes one label a row"):
        Committee([ActiveLearner(fitted)])
    with pytest.raises(NotFittedError):
        score_maps(net(segmenter()), X)
    with pytest.raises(ValueError, match="score_maps needs"):
        score_maps(net(None, calibration=None).fit(*blobs), blobs[0])


def test_the_display_draws_each_map(fitted, fitted_tagger):
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    X = noise()
    pool = TensorDataset(torch.tensor(X))
    display = UncertaintyMapsDisplay.from_estimator(fitted, pool, n_instances=2)
    assert_array_equal(display.positions_, strategies.bald_sampling(fitted, X, 2))
    row = X[display.positions_[1:]]
    draws = fitted.predict_proba_samples(row)
    maps = (
        fitted.predict(row),
        uncertainty.expected_entropy(draws),
        uncertainty.bald(draws),
    )
    for cell, expected in zip(display.axes_[1, 1:], maps, strict=True):
        assert_allclose(cell.images[0].get_array(), expected[0], atol=1e-5)
    plt.close(display.figure_)
    bands = np.stack([row - 1, row + 1], axis=1)
    display = UncertaintyMapsDisplay(bands, score_maps(fitted, row)).plot()
    shown = display.axes_[0, 0].images[0].get_array()
    assert_allclose(shown, (row[0] - row.min()) / np.ptp(row), atol=1e-5)
    plt.close(display.figure_)
    with pytest.raises(ValueError, match="For tokens, print"):
        UncertaintyMapsDisplay.from_estimator(fitted_tagger, {"ids": texts()[0]})
    with pytest.raises(ValueError, match="Use UncertaintyMapsDisplay"):
        UncertainImagesDisplay.from_estimator(fitted, X)


def test_padding_counts_for_nothing(fitted_tagger):
    ids, _ = texts(seed=1)
    model = copy.copy(fitted_tagger).set_params(iterator_valid__batch_size=4)
    draws = model.predict_proba_samples({"ids": ids})
    real = padded(ids, 0) > 0
    assert_allclose(draws.sum(-1), np.broadcast_to(real, draws.shape[:-1]), atol=1e-5)
    wide = padded(ids, 0, 20)
    assert_allclose(model.predict_proba_samples(wide)[:, :, :7], draws, atol=1e-5)
    assert_allclose(model.embed(wide), model.embed({"ids": ids}), atol=1e-5)
    assert model.forward({"ids": ids}).shape == (12, 7, 3)
    maps = score_maps(model, {"ids": ids})
    for name in SCORES:
        assert_allclose(maps[name], getattr(uncertainty, name)(draws), atol=1e-5)
        assert_array_equal(maps[name] > 0, real)
    picks = [strategies.bald_sampling(model, X, 12) for X in (wide, {"ids": ids})]
    assert_array_equal(*picks)


def test_an_undeclared_padding_token_is_found_from_the_labels():
    ids, y = texts()
    model = net(tagger(pad=None)).fit(padded(ids, 10), padded(y, -100))
    assert_array_equal(model.predict(padded(ids, 10)) == -100, padded(y, -100) == -100)
    model.fit(padded(ids, 10), padded(y, 0))  # here it is a token like any other
    assert (model.predict(padded(ids, 10)) >= 0).all()


def test_labels_must_follow_tokens_and_a_failed_lesson_is_undone(fitted_tagger):
    ids, y = texts()
    learner = ActiveLearner(clone(fitted_tagger), strategies.bald_sampling)
    learner.teach({"ids": ids[:3]}, y[:3])
    before = learner.predict_proba({"ids": ids})
    for wrong in y[5][:-1], [*y[5], 0]:
        with pytest.raises(ValueError, match=r"Row 4 of X.* 7 tokens.*y has [68]"):
            learner.teach({"ids": ids[4:6]}, [y[4], wrong])
    assert_array_equal(learner.predict_proba({"ids": ids}), before)
    learner.teach({"ids": padded(ids[4:6], 0, 9)}, padded(y[4:6], 0, 9))
    assert learner.estimator.n_samples_fit_ == 2 + 3 + 4 + 6 + 7


def test_two_classes_of_token_are_not_tags():
    ids = np.random.default_rng(0).integers(1, 10, (9, 4))
    model = taught(tagger(2), max_epochs=20, classes=[0, 1]).fit(ids, ids % 2)
    assert not model.multilabel_ and model.predict_proba(ids).shape == (9, 4, 2)
    assert_array_equal(model.predict(ids), ids % 2)
    tags = net(nn.Sequential(nn.Dropout(), nn.Linear(4, 4))).fit(ids, ids % 2)
    assert tags.multilabel_ and tags.predict_proba(ids).shape == (9, 4)


class Moved(nn.Module):
    def __init__(self, *axes):
        super().__init__()
        self.axes = axes

    def forward(self, x):
        return x.movedim(*self.axes)


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("kind", ["pixels", "tokens"])
def test_the_classes_axis_is_found_when_all_are_equally_long(kind, moved):
    if kind == "pixels":
        (X, y), module = pictures(12, (3, 3)), segmenter()
    else:
        X, module = np.random.default_rng(0).integers(1, 10, (12, 3)), tagger()
        y = X % 3
    if moved:
        module.append(Moved(1, -1))
    assert taught(module).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("end", "convert"),
    [
        ((), lambda y: y > 0),
        ((), lambda y: 255 * y.astype(np.uint8)),
        ((nn.Sigmoid(),), lambda y: torch.tensor(y[:, None]).float()),
        ((nn.Flatten(0, 1),), list),
    ],
)
def test_one_channel_is_read_as_two_classes(end, convert):
    X, y = pictures(n_classes=2)
    masks = convert(y)
    model = taught(segmenter(1, *end), max_epochs=30).fit(X, masks)
    expected = np.asarray(masks).reshape(y.shape)
    assert_array_equal(model.predict(X), expected)
    assert model.predict(X).dtype == expected.dtype and model.score(X, masks) == 1


def test_a_softmax_is_not_taken_twice_and_absent_classes_keep_their_columns():
    X, y = pictures()
    y[y == 1] = 2
    module = segmenter(4)
    expected = softmax(module.eval()(torch.tensor(X[:, None])).detach(), axis=1)
    for given in module, nn.Sequential(module, nn.Softmax(1)):
        model = net(given, max_epochs=0).fit(X, y)
        assert model.classes_.tolist() == [0, 1, 2, 3]
        assert_allclose(
            np.moveaxis(model.predict_proba_point(X), -1, 1), expected, 1e-4
        )
    assert net(segmenter(2)).fit(X, 0 * y).classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("module", "change", "message"),
    [
        (segmenter(), lambda y: np.where(y == 2, 255, y), "y holds 255.*write -100"),
        (segmenter(), lambda y: y - 1 + (y == 2) * [0, 0, 0, 0, 1], "y holds -1"),
        (segmenter(9), lambda y: np.where(y, y, -100).astype("u1"), "y holds 156"),
        (segmenter(), lambda y: y * 0 - 100, "holds no label"),
        (segmenter(), lambda y: y / 2, "Row 0 of y.*fractions"),
        (segmenter(), lambda y: np.where(y, y, np.nan), "NaN.*-100"),
        (segmenter(), lambda y: np.arange(y.size).reshape(y.shape), "threshold"),
        (segmenter(), lambda y: y[1:], "8 rows but y has 7"),
        (segmenter(), lambda y: y[:, 0, 0], r"pass y as \(n, H, W\)"),
        (segmenter(), lambda y: [y[0, 1:], *y[1:]], "masks in y differ in shape"),
        (segmenter(), lambda y: np.eye(3)[y].transpose(0, 3, 1, 2), r"argmax\(axis=1"),
        (segmenter(), lambda y: np.eye(3)[y], "not a colour"),
        (segmenter(3, nn.MaxPool2d(2)), lambda y: y, r"\(n, C, 6, 5\).*interpolate"),
        (segmenter(2), lambda y: y, "one output per class"),
        (segmenter(3, nn.Sigmoid()), lambda y: y, "ends in a sigmoid"),
        (segmenter(3, nn.Flatten()), lambda y: y[:, 0], "multiclass-multioutput"),
        (None, lambda y: y, "needs a BNNClassifier with a module"),
    ],
)
def test_bad_masks_are_named(module, change, message):
    X, y = pictures()
    with pytest.raises(ValueError, match=message):
        net(module).fit(X, change(y))


def mirror(x, y):
    return x.flip(-1), y.flip(-1)


@pytest.mark.parametrize("augment", ["flip_crop", "affine", mirror])
def test_a_mask_moves_with_its_image(augment):
    y = pictures(6, (4, 3))[1].repeat(8, 1).repeat(8, 2)
    y[:] = y[0]  # so that the rows' order does not matter
    seen = {}

    def loss(logits, target):
        seen["y"] = target
        return F.cross_entropy(logits, target)

    module = segmenter()
    module.register_forward_pre_hook(
        lambda m, x: seen.update(x=x[0]) if m.training else None
    )
    settings = {"criterion": loss, "max_epochs": 1}
    net(module, augment=augment, **settings).fit(y / 2, y)
    shown, moved = 2 * seen["x"][:, 0].numpy(), seen["y"].numpy()
    unblurred = abs(shown - shown.round()) < 1e-4
    assert unblurred.mean() > 0.7
    assert_array_equal(moved[unblurred], shown.round()[unblurred])
    assert (moved != y).mean() > 0.05


def test_augmentation_that_leaves_the_mask_behind_is_refused():
    X, y = pictures()
    for augment in (lambda x: x.flip(-1)), (lambda *inputs: inputs), nn.Dropout():
        with pytest.raises(ValueError, match="must move the labels"):
            net(segmenter(), augment=augment).fit(X, y)

    class Flipping(TensorDataset):
        def __getitem__(self, row):
            pair = super().__getitem__(row)
            return mirror(*pair) if torch.rand(1) < 0.5 else pair

    with pytest.raises(ValueError, match="different values each time"):
        net(segmenter()).fit(Flipping(torch.tensor(X), torch.tensor(y)))


def test_a_criterion_skips_what_has_no_label():
    X, y = pictures(n_classes=2)
    y[:, :2] = -100
    for n_outputs, losses in [
        (2, [nn.CrossEntropyLoss, nn.NLLLoss, F.cross_entropy]),
        (1, [nn.BCEWithLogitsLoss, nn.BCELoss]),
    ]:
        module = segmenter(n_outputs)
        expected = net(module).fit(X, y).predict_proba(X)
        for loss in losses:
            found = net(module, criterion=loss).fit(X, y).predict_proba(X)
            assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(ValueError, match="learns from pixels or tokens whose label"):
        net(segmenter(1), criterion=lambda z, y: (z - y).square().mean()).fit(X, y)


def test_calibration_finds_the_temperature_that_made_the_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9, 40, 40)).astype(np.float32)
    y = (rng.logistic(size=X.shape) < 2 * X).astype(int)
    y[:3, 5:] = -100
    module = nn.Conv2d(1, 1, 1)
    module.weight.data.fill_(6), module.bias.data.zero_()
    model = net(module, posterior="map", max_epochs=0).fit(X, y)
    before = expected_calibration_error(y, model.predict_proba(X))
    model.set_params(calibration="cv").fit(X, y)
    assert model.temperature_ == pytest.approx(3, rel=0.08)
    proba = model.predict_proba(X)
    after = expected_calibration_error(y, proba)
    assert after == expected_calibration_error(y[y >= 0], proba[y >= 0])
    assert after < 0.02 < 0.1 < before


def test_containers_and_wrappers_give_the_same_loop(tmp_path):
    X, y = pictures(10)
    np.save(tmp_path / "X.npy", X)
    module, found = segmenter(), []
    halve = FunctionTransformer(lambda X: X / 2)
    for pool, model in [
        (X, net(module)),
        (np.load(tmp_path / "X.npy", mmap_mode="r"), net(module)),
        (torch.tensor(X), net(module)),
        (TensorDataset(torch.tensor(X), torch.tensor(y)), net(module)),
        (2 * X, make_pipeline(halve, net(module))),
    ]:
        learner, asked = ActiveLearner(model, strategies.auto_sampling), []
        for convert in (np.uint8, torch.tensor, list):
            positions, rows = learner.query(pool, n_instances=2, exclude=asked)
            learner.teach(rows, convert(y[positions]))
            asked.extend(positions)
        draws = predict_proba_samples(learner, pool)
        assert_allclose(score_maps(learner, pool).proba, draws.mean(0), atol=1e-5)
        found.append((asked, draws))
    for asked, draws in found[1:]:
        assert asked == found[0][0]
        assert_allclose(draws, found[0][1], atol=1e-5)


def test_a_hugging_face_token_classifier_goes_in_as_it_is():
    hf, datasets = map(pytest.importorskip, ("transformers", "datasets"))
    sizes = {"vocab_size": 11, "dim": 16, "hidden_dim": 16, "n_heads": 2, "n_layers": 1}
    config = hf.DistilBertConfig(**sizes, id2label=dict(enumerate(TAGS.tolist())))
    ids, y = texts(18)
    names = [[-100, *TAGS[row].tolist()] for row in y]
    pool = datasets.Dataset.from_dict(
        {
            "input_ids": [[10, *row] for row in ids],
            "attention_mask": [[1] * len(row) for row in names],
            "special_tokens_mask": [[1] + [0] * len(row) for row in ids],
            "labels": [[-100, *row] for row in y],
        }
    )
    model = net(hf.DistilBertForTokenClassification(config), lr=0.03, max_epochs=15)
    learner = ActiveLearner(model, strategies.auto_sampling, pool[:2], names[:2])
    positions, rows = learner.query(pool, n_instances=12, exclude=[0, 1])
    learner.teach(rows, [names[i] for i in positions])
    assert learner.score(pool, names) > 0.95
    assert learner.predict(pool)[0].tolist() == names[0] + [-100] * 5
    assert model.module_.config.id2label == dict(enumerate(TAGS))
    with torch.no_grad():  # the module can be served alone
        logits = model.module_(torch.tensor([pool[5]["input_ids"]])).logits
    assert_array_equal(logits[0, 1:].argmax(1), y[5])

    model.set_params(train_split=ValidSplit(3), calibration="cv", max_epochs=2).fit(
        pool
    )
    assert 0 < model.history[-1, "valid_acc"] <= 1 and model.temperature_ != 1
    assert model.classes_.tolist() == [0, 1, 2]


def test_a_net_that_never_predicts_a_rare_class_warns():
    rng = np.random.default_rng(0)
    X = rng.random((4, 32, 32), np.float32)
    y = rng.random(X.shape) < 0.3 * X**8  # bright pixels are likelier, but under a half
    model = net(segmenter(2), max_epochs=150, lr=0.03)
    with pytest.warns(UserWarning, match="same class for every pixel.*class_weight"):
        model.fit(X, y)
    assert not model.predict(X).any()
    assert model.set_params(class_weight="balanced").fit(X, y).predict(X).any()
    model.set_params(class_weight=None).fit(X, np.zeros_like(y))  # nothing is missed


def test_marks_of_missing_labels_are_never_classes(fitted):
    X, y = pictures()
    with pytest.raises(ValueError, match="y holds 255"):
        fitted.score(X, np.where(y, y, 255))
    with pytest.raises(ValueError, match="y holds -1"):
        net(segmenter()).fit(X, y - 1)
    with pytest.raises(ValueError, match="dtype=object"):
        net(segmenter()).fit(X, np.array(["bg", "fg", -100], "U2")[y])
    assert net(segmenter(2)).fit(X, np.sign(y - 0.5)).classes_.tolist() == [-1, 1]


def test_a_filler_at_padding_is_ignored_and_shifted_labels_are_refused():
    ids, y = texts()
    model = net(tagger()).fit(padded(ids, 0), padded([TAGS[row] for row in y], "PAD"))
    assert model.classes_.tolist() == sorted(TAGS)
    with pytest.raises(ValueError, match=r"Row 0 of X.*misaligned"):
        model.fit(padded(ids, 0)[:, ::-1], padded(y, -100))
    with pytest.raises(ValueError, match="rows of X differ in length"):
        strategies.random_sampling(net(tagger()), [row.tolist() for row in ids])


def test_a_pipelines_chunks_may_differ_in_length(fitted_tagger):
    tokenize = FunctionTransformer(lambda rows: {"ids": [[*map(int, r)] for r in rows]})
    model = make_pipeline(tokenize, fitted_tagger)
    for rows in ["123"] * 8 + ["4"], ["12"] * 8 + ["4567"]:
        expected = fitted_tagger.predict_proba_samples(tokenize.transform(rows))
        assert_allclose(predict_proba_samples(model, rows), expected, atol=1e-5)
