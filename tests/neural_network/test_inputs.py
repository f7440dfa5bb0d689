"""The forms that users' features come in."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning
from torch import nn


class Seen(nn.Module):
    """Defines its layers out of order, uses .view(), and keeps its last input."""

    def __init__(self, channels=3):
        super().__init__()
        self.dense, self.drop = nn.LazyLinear(3), nn.Dropout()
        self.conv = nn.Conv2d(channels, 2, 3)

    def forward(self, x):
        self.x = x
        return self.dense(self.drop(self.conv(x).view(len(x), -1)))


IMAGE_FORMS = {
    "float64": lambda X: X.astype(np.float64),
    "int64": lambda X: X.astype(np.int64),
    "big-endian": lambda X: X.astype(">f4"),
    "channels first": lambda X: X.transpose(0, 3, 1, 2),
    "reversed strides": lambda X: X[::-1].copy()[::-1],
    "tensor": torch.from_numpy,
    "tensors": lambda X: list(torch.from_numpy(X)),
    "lists": lambda X: X.tolist(),
}


@pytest.mark.parametrize("module", [None, Seen])
@pytest.mark.parametrize("form", IMAGE_FORMS.values(), ids=IMAGE_FORMS)
def test_every_form_of_an_image_gives_the_same_model(make, images, module, form):
    X, y = images
    original = X.copy()
    usual, other = make(module).fit(X, y), make(module).fit(form(X), y)
    expected = usual.predict_proba(X)
    assert_allclose(usual.predict_proba(form(X)), expected, atol=1e-5)
    assert_allclose(other.predict_proba(X), expected, atol=1e-4)
    assert_array_equal(X, original)


def test_the_module_gets_float32_channels_first_from_0_to_1(make, images):
    X, y = images
    for given, expected in [
        (X, X.transpose(0, 3, 1, 2)),
        (X / 255, X.transpose(0, 3, 1, 2)),
        (X[..., 0], X[:, None, ..., 0]),
        (X[..., :1], X[:, None, ..., 0]),
    ]:
        model = make(Seen, module__channels=expected.shape[1]).fit(given, y)
        model.predict(given)
        assert model.module_.x.dtype == torch.float32
        assert_allclose(model.module_.x, expected / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "scale"),
    [
        (lambda X: X // 16, 16),
        (lambda X: X // 4, 255),
        (lambda X: X * 0.97, 255),
        (lambda X: X > 100, 1),
        (lambda X: X / 100, 1),
        (lambda X: (X - X.mean()) / X.std(), 1),
    ],
)
def test_the_pixel_scale_is_inferred_from_the_values(make, images, change, scale):
    X, y = images
    assert make(Seen).fit(change(X), y).pixel_scale_ == scale


def test_pixels_up_to_16_give_the_model_that_scaled_ones_do(make, images):
    X, y = images
    model = make(Seen).fit(X // 16, y)
    expected = make(Seen).fit(X // 16 / 16, y).predict_proba(X // 16 / 16)
    assert_allclose(model.predict_proba(X // 16), expected, atol=1e-5)
    with pytest.warns(UserWarning, match="inferred at fit, is 0 to 16"):
        model.predict(X)
    assert_allclose(
        make().fit(X // 16, y).predict_proba(X // 16),
        make().fit(X // 16 / 16, y).predict_proba(X // 16 / 16),
        atol=0.01,
    )


def test_pixels_on_another_scale_warn(make, images):
    X, y = images
    with pytest.warns(UserWarning, match="0 to 1, but.* 0 to 255"):
        make().fit(X, y).predict(X / 255)
    with pytest.warns(UserWarning, match="0 to 255, but.* 0 to 1"):
        make().fit(X / 255, y).predict(X)
    with pytest.warns(UserWarning, match="one scale"):
        make().fit(np.concatenate([X[:-1], X[-1:] / 255]), y)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X.swapaxes(1, 2),
        lambda X: X[..., 0],
        lambda X: X[:, :8],
        lambda X: X.reshape(30, -1),
        lambda X: X[0],
    ],
)
def test_other_shapes_are_refused_with_both_named(make, images, change):
    X, y = images
    with pytest.raises(ValueError, match="shape") as error:
        make().fit(X, y).predict(change(X))
    assert str(change(X).shape[1:]) in str(error.value)
    assert "(3, 12, 10)" in str(error.value)


def test_images_that_the_module_cannot_take_are_refused(make, images):
    X, y = images
    with pytest.raises(ValueError, match=r"\(1, H, W\).*\(12, 10, 3\)"):
        make(Seen, module__channels=1).fit(X, y)
    with pytest.raises(ValueError, match=r"\(30, 360\)"):
        make(input_format="image").fit(X.reshape(30, -1), y)


def test_y_may_be_a_column_or_a_tensor(make, blobs):
    X, y = blobs
    expected = make().fit(X, y).predict_proba(X)
    with pytest.warns(DataConversionWarning):
        assert_array_equal(make().fit(X, y[:, None]).predict_proba(X), expected)
    assert_array_equal(make().fit(X, torch.tensor(y)).predict_proba(X), expected)


def test_integers_are_cast_unless_they_index_an_embedding(make, blobs):
    X, y = np.abs(blobs[0]).astype(np.uint8), blobs[1]
    as_floats = make().fit(X * 1.0, y).predict_proba(X * 1.0)
    assert_array_equal(make().fit(X, y).predict_proba(X), as_floats)

    module = nn.Sequential(nn.Embedding(9, 4), nn.Flatten(), nn.Dropout(0.1))
    model = make(module.append(nn.Linear(16, 3)), max_epochs=50, lr=0.03).fit(X, y)
    assert model.score(X.astype(np.int32), y) > 0.95
    with pytest.raises(ValueError, match="fractions"):
        model.predict(X + 0.5)


def test_a_module_in_double_precision_gets_doubles(make, blobs):
    module = nn.Sequential(nn.Dropout(0.1), nn.Linear(4, 3)).double()
    assert make(module, max_epochs=50, lr=0.1).fit(*blobs).score(*blobs) > 0.95


@pytest.mark.parametrize("sampler", ["fast", "plain"])
def test_a_module_that_writes_to_its_input_leaves_the_callers_data(
    make, blobs, sampler
):
    X, y = blobs[0].astype(np.float32), blobs[1]
    original = X.copy()
    module = nn.Sequential(nn.ReLU(True), nn.Dropout(0.5, True), nn.Linear(4, 3))
    make(module, posterior__sampler=sampler).fit(X, y).predict(torch.from_numpy(X))
    assert_array_equal(X, original)


@pytest.mark.parametrize("columns", [list("abcd"), [3, 1, 2, 0]])
def test_frames_match_arrays_and_keep_their_columns_in_order(make, blobs, columns):
    X, y = blobs
    index = np.random.default_rng(0).permutation(60) + 1000
    frame = pd.DataFrame(X, index, columns)
    model = make().fit(frame, pd.Series(y, index))
    assert_array_equal(model.predict_proba(frame), make().fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[columns[::-1]])


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csr_array])
def test_sparse_rows_are_made_dense_a_chunk_at_a_time(make, blobs, kind, monkeypatch):
    X, y = blobs
    module = nn.Sequential(nn.Dropout(), nn.Linear(4, 3))
    model = make(module, batch_size=8, iterator_valid__batch_size=8)
    expected = model.fit(X, y).predict_proba(X)
    toarray, sizes = kind.toarray, []
    monkeypatch.setattr(
        kind, "toarray", lambda X: sizes.append(X.shape[0]) or toarray(X)
    )
    assert_array_equal(model.fit(kind(X), y).predict_proba(kind(X)), expected)
    assert max(sizes) == 8


def test_a_read_only_memmap_works(make, images, tmp_path):
    X, y = images
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = make().fit(mapped, y)
    assert np.shares_memory(model._check_rows(mapped), mapped)
    assert_array_equal(model.predict_proba(mapped), make().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_a_row_that_is_not_finite_is_named(make, blobs, value, form):
    X, y = blobs
    bad = X.copy()
    bad[41, 2] = value
    model = make(iterator_valid__batch_size=16).fit(X, y)
    for call in (model.predict, model.embed, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="Row 41 of X"):
            call(form(bad))


def test_a_row_whose_output_overflows_is_named(make, blobs):
    X, y = blobs
    module = nn.Sequential(nn.Linear(4, 3), nn.Dropout(0.1))
    nn.init.constant_(module[0].weight, 2)
    model = make(module, iterator_valid__batch_size=16).fit(X, y)
    X[41] = 3e38
    with pytest.raises(ValueError, match="output for row 41"):
        model.predict(X)
