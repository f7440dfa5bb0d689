import os
import pickle
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from skbayes_al._images import (
    UnreadableImageError,
    find_value_range,
    read_image,
    upright_rgb,
)
from skbayes_al.embedding import ImageEmbedder

# How a camera stores an upright picture, for each value of EXIF's orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_pictures_come_upright(tmp_path, suffix):
    grey = np.kron(np.arange(6).reshape(2, 3) * 50, np.ones((8, 8))).astype(np.uint8)
    upright = np.dstack([grey] * 3)
    for orientation, store in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        path = tmp_path / f"a.{suffix}"
        Image.fromarray(store(upright)).save(path, exif=exif, lossless=True)
        np.testing.assert_allclose(np.array(read_image(path), int), upright, atol=3)


def test_damaged_exif_does_not_lose_the_picture(tmp_path):
    Image.new("RGB", (4, 2)).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert read_image(tmp_path / "a.png").size == (4, 2)


@pytest.mark.parametrize(
    ("mode", "colour", "name", "options", "expected"),
    [
        ("1", 1, "a.png", {}, (255, 255, 255)),
        ("L", 70, "a.jpg", {}, (70, 70, 70)),
        ("LA", (0, 51), "a.png", {}, (204, 204, 204)),
        ("RGBA", (255, 0, 0, 51), "a.png", {}, (255, 204, 204)),
        ("RGB", (1, 2, 3), "a.png", {"transparency": (1, 2, 3)}, (255, 255, 255)),
        ("P", (10, 200, 30), "a.gif", {}, (10, 200, 30)),
        ("P", (10, 200, 30), "a.png", {"transparency": 0}, (255, 255, 255)),
        ("CMYK", (0, 255, 255, 0), "a.jpg", {}, (255, 0, 0)),
        ("I;16", 100 * 257, "a.png", {}, (100, 100, 100)),
        ("I;16B", 100 * 257, "a.tiff", {}, (100, 100, 100)),
        ("I", 100 * 257, "a.tiff", {}, (100, 100, 100)),
        ("F", 0.2, "a.tiff", {}, (51, 51, 51)),
    ],
)
def test_each_mode_shows_its_colour(tmp_path, mode, colour, name, options, expected):
    Image.new(mode, (8, 8), colour).save(tmp_path / name, **options)
    image = read_image(tmp_path / name)
    assert (image.mode, image.getpixel((3, 3))) == ("RGB", expected)


@pytest.mark.parametrize("mode", Image.MODES)
def test_every_mode_converts(mode):
    assert np.asarray(upright_rgb(Image.new(mode, (3, 2)))).shape == (2, 3, 3)


def test_values_in_no_usual_range_are_stretched():
    image = Image.fromarray(np.array([[-1000, 0, 4000]], dtype=np.float32))
    assert np.asarray(upright_rgb(image))[0, :, 0].tolist() == [0, 51, 255]


def test_a_draft_keeps_at_least_the_size_asked(tmp_path):
    Image.new("RGB", (800, 400)).save(tmp_path / "a.jpg")
    assert read_image(tmp_path / "a.jpg", draft_size=90).size == (200, 100)
    assert read_image(tmp_path / "a.jpg").size == (800, 400)


def png_that_claims(side, png):
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda png: b"", "empty"),
        (lambda png: b"<html>Not found</html>", "known image format"),
        (lambda png: b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n\n", "format"),
        (lambda png: png[:200], "cut short"),
        (lambda png: png_that_claims(11_000, png), "120,000,000 pixels"),
        (lambda png: png_that_claims(90_000, png), "120,000,000 pixels"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(paths, spoil, reason):
    paths[0].write_bytes(spoil(paths[0].read_bytes()))
    with pytest.raises(UnreadableImageError, match=r"0 é\.png") as caught:
        read_image(paths[0])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.path == paths[0]
    assert reason in error.reason


def test_what_is_no_file_is_refused(tmp_path):
    cases = {tmp_path: "a folder", tmp_path / "absent.png": "no such file"}
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.png")
        cases[tmp_path / "pipe.png"] = "a pipe"
    for path, reason in cases.items():
        with pytest.raises(UnreadableImageError, match=reason):
            read_image(path)


def chunk(kind, content):
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + struct.pack(">I", zlib.crc32(kind + content))
    )


def save_deep(path, values):
    """Save deep grey, or 16-bit colour as a PNG, which Pillow cannot write."""
    if values.ndim == 2:
        Image.fromarray(values).save(path)
        return path
    kind = 2 if values.shape[2] == 3 else 6
    header = struct.pack(">IIBBBBB", *values.shape[1::-1], 16, kind, 0, 0, 0)
    lines = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks + chunk(b"IEND", b""))
    return path


@pytest.mark.parametrize(
    ("top", "white", "dtype", "suffix", "channels"),
    [
        (4095, 4095, np.uint16, "png", 1),
        (120, 127, np.uint16, "tif", 1),
        (1000, 1023, np.int32, "tif", 1),
        (0.01, 1 / 64, np.float32, "tif", 1),
        (4095, 4095, np.uint16, "png", 3),
        (120, 127, np.uint16, "png", 4),
    ],
)
def test_deep_images_share_one_scale(
    tmp_path, paths, top, white, dtype, suffix, channels
):
    ramp = np.linspace(0, top, 64 * 64).reshape(64, 64)
    images = [(ramp / share).astype(dtype) for share in (1, 4)]
    files = []
    for i, grey in enumerate(images):
        layers = np.dstack([grey, grey // 2, grey, np.full_like(grey, 65535)])
        values = grey if channels == 1 else layers[..., :channels]
        files.append(save_deep(tmp_path / f"deep {i}.{suffix}", values))
    found = find_value_range([*paths, *files, tmp_path / "absent.png"])
    assert found == (0, white)
    for file, grey in zip(files, images, strict=True):
        red = np.asarray(read_image(file, value_range=found))[..., 0]
        np.testing.assert_allclose(red, grey / white * 255, atol=0.51)
    assert read_image(paths[0], value_range=found) == read_image(paths[0])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.uint16([100] * 4095 + [65535]), (0, 127)),
        (np.uint16([0] * 4095 + [1000]), (0, 1023)),
        (np.int32([-1000, 3000] * 2048), (-1024, 4095)),
        (np.uint16([0, 60_000] * 2048), None),
        (np.float32([0, 0.9] * 2048), None),
        (np.uint8([0, 3] * 2048), None),
    ],
    ids=["stuck pixel", "one star", "negative", "full range", "unit range", "8 bits"],
)
def test_the_range_of_a_folder(tmp_path, values, expected):
    path = save_deep(tmp_path / "a.tif", values.reshape(64, 64))
    assert find_value_range([path]) == expected


def test_features_of_dark_images_are_not_reused_under_a_range(vision, tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (16, 16), dtype=np.uint8)
    files = [save_deep(tmp_path / "a.png", grey.astype(np.uint16) * 4)]
    with pytest.warns(UserWarning, match=r"a\.png.*nearly black.*value_range"):
        dark = ImageEmbedder(vision, image_size=16).transform(files)
    embedder = ImageEmbedder(vision, image_size=16, value_range=(0, 1020))
    np.testing.assert_allclose(embedder.transform(files), embedder.transform([grey]))
    assert not np.allclose(embedder.transform(files), dark, atol=0.01)
    with pytest.raises(ValueError, match="value_range must be"):
        embedder.set_params(value_range=4095).transform(files)


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after"])
@pytest.mark.parametrize("start", [b"zTXtk\0\0", b"iTXtk\0\1\0\0\0", b"iCCPk\0\0"])
def test_large_metadata_does_not_lose_the_picture(paths, pixels, start, at):
    png, limit = paths[0].read_bytes(), PngImagePlugin.MAX_TEXT_CHUNK
    note = chunk(start[:4], start[4:] + zlib.compress(b"x" * (limit + 1)))
    paths[0].write_bytes(png[:at] + note + png[at:])
    np.testing.assert_array_equal(read_image(paths[0]), pixels[0])
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_heic_comes_upright(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    grey = np.kron(np.arange(6).reshape(2, 3) * 50, np.ones((32, 32))).astype(np.uint8)
    upright, exif = np.dstack([grey] * 3), Image.Exif()
    exif[0x0112] = 6
    photo = pillow_heif.from_pillow(Image.fromarray(STORED[6](upright)))
    photo.save(tmp_path / "a.heic", exif=exif.tobytes(), quality=-1)
    found = np.array(read_image(tmp_path / "a.heic", 16), int)
    np.testing.assert_allclose(found, upright, atol=3)


def test_heic_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    with pytest.raises(UnreadableImageError, match=r"skbayes-al\[heic\]"):
        read_image(tmp_path / "a.jpg")
