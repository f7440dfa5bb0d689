"""The parts of learning from a pool, each against an independent computation."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.ndimage import grey_dilation, grey_erosion
from scipy.stats import binomtest
from sklearn.neighbors import NearestNeighbors

from skbayes_al.neural_network._pool import _views
from skbayes_al.neural_network._pool._contrastive import contrastive_loss
from skbayes_al.neural_network._pool._folds import is_worse, pool_weights
from skbayes_al.neural_network._pool._propagation import Graph, directions, nearest
from skbayes_al.neural_network._pool._pseudo_labels import label_weights, propagate


def clusters(*sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(y), 8))
    return directions(torch.tensor(noise + 10 * np.eye(8)[y])), y


def test_the_neighbours_are_scikit_learns():
    z = directions(torch.randn(700, 6))  # more than one block
    expected = NearestNeighbors(n_neighbors=4, metric="cosine").fit(z).kneighbors()
    distances, neighbors = nearest(z, 4)
    assert_allclose(distances, expected[0], atol=1e-5)
    assert np.array_equal(neighbors, expected[1])


@pytest.mark.parametrize("alpha", [0.7, 0.99])
def test_spreading_counts_a_random_walks_visits(alpha):
    graph = Graph(directions(torch.randn(60, 3)))
    sources = np.zeros((60, 3))  # the last class has no label
    sources[[0, 1, 2], [0, 0, 1]] = 1, 2, 1
    weights = graph.weights.toarray()
    degrees = weights.sum(1, keepdims=True)
    walkers, visits = sources, 0
    for _ in range(2000):
        visits = visits + walkers
        walkers = alpha * (weights / degrees).T @ walkers
    assert_allclose(graph.spread(sources, alpha), visits / degrees, atol=1e-4)


def test_propagation_keeps_unequal_classes_and_doubts_one_without_a_label():
    z, y = clusters(400, 20, 100)
    sources = np.zeros((len(y), 3))
    sources[[0, 1, 2, 400], [0, 0, 0, 1]] = 1
    shares = propagate(graph := Graph(z), sources)
    assert_allclose(shares.sum(1), 1)
    assert np.array_equal(shares.argmax(1)[:420], y[:420])
    assert not shares[:, 2].any()
    trusted = label_weights(graph, sources.any(1))
    assert trusted[y == 2].max() < 0.5 < np.quantile(trusted[y < 2], 0.05)


def test_the_contrastive_loss_is_simclrs():
    z = torch.randn(6, 4, dtype=torch.float64)
    odds = [
        [np.exp(float(torch.cosine_similarity(a, b, 0)) / 0.5) for b in z] for a in z
    ]
    shares = [row[(i + 3) % 6] / (sum(row) - row[i]) for i, row in enumerate(odds)]
    assert_allclose(contrastive_loss(z, 0.5), -np.log(shares).mean())


def test_the_sign_test_is_scipys():
    assert not is_worse(0, 0)
    for lost in range(1, 20):
        for won in range(12):
            test = binomtest(lost, lost + won, alternative="greater")
            assert is_worse(lost, won) == (test.pvalue < 0.05)


def test_the_weights_undo_a_preference_for_hard_rows():
    rng = np.random.default_rng(0)
    assert_allclose(pool_weights(np.linspace(0, 1, 50)), 1)
    ranks = rng.random(20_000)
    errors = 0.4 * (1 - ranks) ** 3  # 0.1 over the pool
    picked = rng.random(len(ranks)) < np.exp(-3 * ranks)
    weights = pool_weights(ranks[picked])
    assert errors[picked].mean() > 0.17
    assert np.average(errors[picked], weights=weights) == pytest.approx(0.1, abs=0.01)
    assert weights.sum() < 0.7 * picked.sum()


@pytest.mark.parametrize(
    ("amount", "full"), [(1.0, grey_dilation), (-0.5, grey_erosion)]
)
def test_strokes_change_by_grey_morphology(monkeypatch, amount, full):
    x = torch.rand(2, 2, 7, 5)
    monkeypatch.setattr(_views, "_uniform", lambda *_: torch.full((2, 1, 1, 1), amount))
    whole = full(x.numpy(), size=(1, 1, 3, 3), mode="nearest")
    expected = (1 - abs(amount)) * x.numpy() + abs(amount) * whole
    assert_allclose(_views.thicken(x.clone()), expected, atol=1e-6)


def test_a_crop_enlarges_a_part_of_the_image():
    down, across = torch.meshgrid(torch.arange(20.0), torch.arange(30.0), indexing="ij")
    crops = _views.resized_crop(torch.stack([down, across]).expand(200, 2, 20, 30), 0.5)
    heights = crops[:, 0, 11, 3] - crops[:, 0, 10, 9]  # of a pixel, in the original's
    widths = crops[:, 1, 3, 11] - crops[:, 1, 9, 10]
    assert max(heights.max(), widths.max()) < 1.0001
    assert 0.499 < (heights * widths).min() < 0.55
    assert crops[:, 1, 0, 0].max() > 5  # the parts lie in different places
