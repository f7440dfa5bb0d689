"""Modules as people really write them: each works, or is refused with the cause."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    """Two dense layers, joined by a function of the net and the hidden units."""

    def __init__(self, rest, n_outputs=3):
        super().__init__()
        self.first, self.last = nn.Linear(4, 8), nn.Linear(8, n_outputs)
        self.drop, self.rest = nn.Dropout(), rest

    def forward(self, x):
        return self.rest(self, self.first(x))


def test_a_bare_squeeze_survives_a_lone_row(make, blobs):
    X, y = blobs[0][:33], blobs[1][:33]
    module = Net(lambda net, h: net.last(net.drop(h.squeeze())))
    model = make(module, batch_size=32).fit(X, y)
    expected = model.predict_proba(X)
    model.set_params(iterator_valid__batch_size=16)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert model.predict_proba_point(X[:1]).shape == (1, 3)


@pytest.mark.parametrize(
    "after",
    [
        lambda p: p.clamp(1e-9, 1),
        lambda p: p.ravel(),
        lambda p: p[:, 0].unsqueeze(1),
        lambda p: torch.cat([p, p], 1).mean(1),
    ],
)
def test_a_sigmoid_is_seen_through_what_keeps_it_a_probability(make, blobs, after):
    X, y = blobs[0], blobs[1] == 0
    probas = []
    for end in (lambda z: z, lambda z: after(z.sigmoid())):
        module = lambda end=end: Net(lambda net, h: end(net.last(net.drop(h))), 1)  # noqa: E731
        probas.append(make(module).fit(X, y).predict_proba(X))
    assert_allclose(*probas, atol=1e-4)


@pytest.mark.parametrize(
    ("end", "n_outputs", "message"),
    [
        (lambda net, z: F.logsigmoid(z), 1, "log-sigmoid"),
        (lambda net, z: z.sigmoid().log().flatten(), 1, "log-sigmoid"),
        (lambda net, z: z if net.training else z.softmax(1), 2, "logits in both"),
        (lambda net, z: z if net.training else z.sigmoid(), 1, "logits in both"),
    ],
)
def test_outputs_that_would_be_misread_are_refused(
    make, blobs, end, n_outputs, message
):
    module = Net(lambda net, h: end(net, net.last(net.drop(h))), n_outputs)
    with pytest.raises(ValueError, match=message):
        make(module).fit(blobs[0], blobs[1] == 0)


def test_a_rate_that_is_zero_outside_training_is_reported(make, blobs):
    module = Net(lambda net, h: net.last(net.drop(F.dropout(h, 0.5 * net.training))))
    with pytest.warns(UserWarning, match="not sampled"):
        assert make(module).fit(*blobs).posterior_.unsampled_ == ["Net"]


class Trimming(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.last = nn.Embedding(9, 4, 0), nn.Linear(4, 2)

    def forward(self, x):
        x = x[:, : int((x > 0).sum(1).max())]
        return self.last(F.dropout(self.embedding(x), 0.5, self.training).sum(1))


@pytest.mark.filterwarnings("ignore:.*hardly better than chance")  # it is untrained
def test_the_order_of_padded_rows_does_not_change_the_masks(make):
    X, y = np.tril(np.full((6, 6), 3)), np.arange(6) % 2
    module = Trimming()
    models = [make(module, max_epochs=0).fit(rows, y) for rows in (X, X[::-1])]
    assert_allclose(*(model.predict_proba_samples(X) for model in models))


def test_lazy_layers_are_built(make, blobs):
    layers = [nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.Dropout(), nn.LazyLinear(3)]
    assert make(nn.Sequential(*layers), max_epochs=60).fit(*blobs).score(*blobs) > 0.9


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_is_refused(make, blobs):
    module = nn.Sequential(nn.Dropout(), torch.jit.script(nn.Linear(4, 3)))
    with pytest.raises(TypeError, match="TorchScript"):
        make(module).fit(*blobs)


@pytest.mark.parametrize(
    "rescale",
    [
        lambda X: (X / 255 - 0.13) / 0.1,
        lambda X: (X > 128).astype(np.uint8),
        lambda X: X > 128,
        lambda X: X.astype(np.uint16) * 257,
    ],
)
def test_pixels_on_any_other_scale_warn(make, images, rescale):
    X, y = images
    with pytest.warns(UserWarning, match="one scale"):
        make().fit(X, y).predict(rescale(X))
    make().fit(rescale(X), y).predict(rescale(X))
