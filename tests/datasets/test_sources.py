"""Local archives, in the forms that users have them."""

import io
import re
import tarfile
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from skbayes_al.datasets import fetch_cats_dogs, fetch_cifar10, fetch_mnist

RNG = np.random.default_rng(0)
DIGITS, LABELS = (
    RNG.integers(256, size=(30, 28, 28), dtype=np.uint8),
    np.arange(30) % 10,
)
PHOTOS = RNG.integers(256, size=(30, 32, 32, 3), dtype=np.uint8)
KEYS = ("x_train", "y_train", "x_test", "y_test")


def write_mnist(path, X=DIGITS, y=LABELS, keys=KEYS):
    with open(path, "wb") as file:
        np.savez(file, **dict(zip(keys, (X[:20], y[:20], X[20:], y[20:]), strict=True)))
    return path


def write_cifar10(path, suffix=".bin", n_batches=6, padding=b""):
    names = [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
    with tarfile.open(path, "w:gz") as archive:
        for i in reversed(range(n_batches)):
            content = padding + b"".join(
                bytes([LABELS[row]]) + PHOTOS[row, :, :, 0].tobytes()
                + PHOTOS[row, :, :, 1].tobytes() + PHOTOS[row, :, :, 2].tobytes()
                for row in range(5 * i, 5 * i + 5)
            )  # fmt: skip
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{names[i]}{suffix}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def picture(colour, mode="RGB", kind="JPEG"):
    content = io.BytesIO()
    Image.new("RGB", (300, 200), colour).convert(mode).save(content, kind)
    return content.getvalue()


def write_pets(path, changed=None, pattern="PetImages/{animal}/{i}.jpg", order=1):
    """Red tells the animal, and green the picture's number."""
    files = {
        pattern.format(animal=animal, i=i): picture((red, 20 * i, 0))
        for animal, red in [("Cat", 0), ("Dog", 250)]
        for i in range(10)
    }
    files |= {"PetImages/Cat/Thumbs.db": b"x", "__MACOSX/Dog/._1.jpg": b"x"}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in list((files | (changed or {})).items())[::order]:
            archive.writestr(name, content)
    return path


FETCHERS = {
    fetch_mnist: write_mnist,
    fetch_cifar10: write_cifar10,
    fetch_cats_dogs: write_pets,
}


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"X": DIGITS / 255},
        {"X": DIGITS.astype(np.float32) / 255, "y": LABELS.astype(float)},
        {"X": DIGITS.astype(float), "y": LABELS.astype(str)},
        {"X": DIGITS.reshape(30, 784).astype(int), "y": np.eye(10)[LABELS]},
        {"X": DIGITS[:, None], "y": LABELS[:, None]},
        {"X": DIGITS[..., None], "keys": ("X_train", "Y_train", "testX", "testY")},
        {"keys": ("train_images", "train_labels", "test_images", "test_labels")},
    ],
)
def test_mnist_forms_give_the_same_arrays(tmp_path, form):
    data = fetch_mnist(write_mnist(tmp_path / "m.npz", **form))
    assert_array_equal(data.X_train, DIGITS[:20], strict=True)
    assert_array_equal(data.X_test, DIGITS[20:], strict=True)
    assert_array_equal(data.y_test, LABELS[20:].astype(np.int64), strict=True)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"keys": "abcd"}, "x_train.*are: a, b, c, d"),
        ({"X": PHOTOS}, r"28x28.*\(20, 32, 32, 3\)"),
        ({"X": DIGITS / 127.5 - 1}, "from -1 to 1"),
        ({"X": DIGITS / 100}, "from 0 to 2.55"),
        ({"X": DIGITS * np.nan}, "from nan"),
        ({"X": DIGITS.astype(object)}, "pickle"),
        ({"y": LABELS + 1}, "0 to 9, but has 10"),
        ({"y": LABELS[:-1]}, "10 test images for 9 labels"),
    ],
)
def test_mnist_refusals(tmp_path, form, message):
    with pytest.raises(ValueError, match=rf"m\.npz.*{message}"):
        fetch_mnist(write_mnist(tmp_path / "m.npz", **form))


def test_cifar10_planes_and_order(tmp_path):
    data = fetch_cifar10(str(write_cifar10(tmp_path / "c.tar.gz")))
    assert_array_equal(data.X_train, PHOTOS[:25], strict=True)
    assert_array_equal(data.X_test, PHOTOS[25:], strict=True)
    assert_array_equal(data.y_train, LABELS[:25])
    assert data.class_names[3] == "cat"


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"suffix": ""}, "Python version.*cifar-10-binary"),
        ({"n_batches": 5}, r"lacks test_batch\.bin"),
        ({"padding": b"\0"}, "3073-byte records"),
    ],
)
def test_cifar10_refusals(tmp_path, form, message):
    with pytest.raises(ValueError, match=message):
        fetch_cifar10(write_cifar10(tmp_path / "c.tar.gz", **form))


def numbers(X, y):
    green = np.round(X[:, 0, 0, 1] / 20).astype(int)
    return list(zip(y.tolist(), green.tolist(), strict=True))


def test_pets_have_one_fixed_split_and_the_right_labels(tmp_path):
    data = fetch_cats_dogs(write_pets(tmp_path / "a.zip"))
    assert data.X_train.shape == (16, 64, 64, 3)
    assert data.X_train.dtype == np.uint8
    assert_array_equal(data.X_train[:, 0, 0, 0] > 128, data.y_train)
    assert sorted(numbers(data.X_test, data.y_test)) == [(0, 1), (0, 9), (1, 4), (1, 7)]
    kaggle = write_pets(tmp_path / "b.zip", pattern="train/{animal}.{i}.jpg", order=-1)
    assert_array_equal(fetch_cats_dogs(kaggle).X_train, data.X_train)


def test_damaged_pets_are_counted_and_move_no_other(tmp_path):
    whole = fetch_cats_dogs(write_pets(tmp_path / "a.zip"))
    test = numbers(whole.X_test, whole.y_test)
    cats = [f"PetImages/Cat/{i}.jpg" for i in range(10) if (0, i) not in test]
    changed = {
        cats[0]: b"",
        cats[1]: picture("blue")[:-200],
        cats[2]: picture("white", "L"),
        cats[3]: picture("white", "P", "GIF"),
    }
    with pytest.warns(UserWarning, match="Skipped 2 of 20"):
        data = fetch_cats_dogs(write_pets(tmp_path / "b.zip", changed))
    assert_array_equal(data.X_test, whole.X_test)
    assert len(data.X_train) == 14
    assert (data.X_train == 255).all(axis=(1, 2, 3)).sum() == 2


@pytest.mark.parametrize("fetch", [fetch_mnist, fetch_cats_dogs])
@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [
        (8, b"\1", "Cannot unpack.*encrypted"),
        (10, b"\x09", "Cannot unpack.*compression"),  # Windows's Deflate64
        (10, b"\x0e", "damaged"),  # not LZMA, though it says so
    ],
)
def test_zips_that_cannot_be_unpacked(tmp_path, fetch, offset, value, message):
    path = FETCHERS[fetch](tmp_path / "archive")
    content = bytearray(path.read_bytes())
    for entry in re.finditer(b"PK\1\2", bytes(content)):
        content[entry.start() + offset] = value[0]
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        fetch(path)


def test_a_zip_whose_data_ends_early(tmp_path):
    content = bytearray(write_mnist(tmp_path / "m.npz").read_bytes())
    entry = content.index(b"PK\1\2")
    content[entry + 20 : entry + 28] = 2 * (10**6).to_bytes(4, "little")
    (tmp_path / "m.npz").write_bytes(content.replace(b"(20, 28, 28)", b"(99, 28, 28)"))
    with pytest.raises(ValueError, match="truncated"):
        fetch_mnist(tmp_path / "m.npz")


def test_a_picture_too_large_to_decode_is_skipped(tmp_path, monkeypatch):
    large = io.BytesIO()
    Image.new("1", (1000, 1000)).save(large, "PNG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)
    path = write_pets(tmp_path / "a.zip", {"PetImages/Cat/0.jpg": large.getvalue()})
    with pytest.warns(UserWarning, match="Skipped 1 of 20"):
        fetch_cats_dogs(path)


@pytest.mark.parametrize("fetch", FETCHERS)
def test_files_that_are_no_such_archive(tmp_path, fetch):
    with pytest.raises(FileNotFoundError, match="no file"):
        fetch(tmp_path / "absent")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        fetch(tmp_path)
    path = tmp_path / "archive"
    whole = FETCHERS[fetch](path).read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 0xFF
    for content in [b"", b"<html>", whole[: len(whole) // 2], whole[:-4], flipped]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or another kind"):
            fetch(path)
    for other in FETCHERS.keys() - {fetch}:
        with pytest.raises(ValueError, match=r"archive: .*Pass a complete copy"):
            fetch(FETCHERS[other](path))
