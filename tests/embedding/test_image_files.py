import os
import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from skbayes_al._image_files import UnreadableImageError, read_image, upright_rgb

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
