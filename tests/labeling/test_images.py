"""A folder of images: what is found, the models, and the contact sheet."""

import base64
import html
import io
import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from skbayes_al.labeling import Job, Notes, Session, open_source
from skbayes_al.labeling._source import _encoders, _encoding, _folder


@pytest.mark.parametrize("pretrained", [False, True])
def test_a_messy_folder(user, request, monkeypatch, pretrained):
    user.photos()
    for name in ["notes.txt", "a/0-broken.JPG", ".hidden.png", "a/._0.png"]:
        Path("photos", name).write_text("not a picture")
    flags = f"--model {request.getfixturevalue('vision_model').name}" * pretrained
    output = user.run(f"suggest photos -n 8 {flags}")
    assert "1 other file: notes.txt" in output
    assert "1 unreadable image: a/0-broken.JPG (it is not in a known" in output
    assert ("built-in fallback" in output) != pretrained
    user.fill("next.csv")
    user.run(f"suggest photos --labels next.csv -n 99 --audit 2 {flags}")
    assert len(user.read("next-2.csv")) == 16
    user.run(f"predict photos --labels next.csv --save-model m.pkl {flags}")
    assert sorted(user.read("predictions.csv")["id"]) == sorted(user.truth)
    assert user.accuracy() == 1

    model = pickle.loads(Path("m.pkl").read_bytes())
    monkeypatch.chdir("photos")
    assert model.predict(list(user.truth)).tolist() == list(user.truth.values())


def test_a_label_outlives_its_damaged_image(user):
    user.photos()
    user.label(list(user.truth)[:6])
    Path("photos/a/0.png").write_bytes(b"")
    assert "1 label of unreadable" in user.run("predict photos --labels labels.csv")
    row = user.read("predictions.csv").set_index("id").loc["a/0.png"]
    assert (row["label"], row["confidence"], row["source"]) == ("red", "", "given")


@pytest.mark.skipif(sys.platform != "linux", reason="needs links and odd names")
def test_links_and_odd_names(user):
    user.photos(2)
    Path("more").mkdir()
    for name in ["more/x.png", os.fsdecode(b"photos/caf\xe9.png")]:
        Image.new("L", (4, 4)).save(name)
    for link, target in [("out", "more"), ("again", "photos/a"), ("a/up", ".")]:
        Path("photos", link).symlink_to(Path(target).absolute())
    notes = Notes()
    assert open_source(Job(Path("photos")), notes).ids == [*user.truth, "out/x.png"]
    assert "not valid Unicode: caf\udce9.png" in notes[-1].text


def test_too_many_files(user, monkeypatch):
    user.photos()
    monkeypatch.setattr(_folder, "MAX_IMAGES", 10)
    assert "more than 10 files" in user.run("suggest photos", 1)


def test_the_sheet_shows_each_row_upright_with_its_id_as_text(user):
    user.photos(3)
    exif = Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    Image.new("RGB", (900, 450)).save("photos/a&lt;b's.jpg", exif=exif)
    user.run("suggest photos")
    page = Path("next.html").read_text(encoding="utf-8")
    figures = re.findall(r'base64,([^"]*)".*?row (\d+)</small> ([^<]*)<', page)
    ids = user.read("next.csv")["id"].tolist()
    assert [(int(row), html.unescape(name)) for _, row, name in figures] == list(
        enumerate(ids, start=2)
    )
    for (data, _, _), name in zip(figures, ids, strict=True):
        image = Image.open(io.BytesIO(base64.b64decode(data)))
        if name in user.truth:
            red, _, blue = np.mean(image, axis=(0, 1))
            assert (red > blue) == (user.truth[name] == "red")
        else:
            assert image.size == (160, 320)
    user.run("suggest photos")  # it may replace its own sheet, and no other page
    Path("next.html").write_text("mine")
    assert "not a contact sheet" in user.run("suggest photos", 1)


def test_one_picture_however_it_is_saved_and_named(user):
    pixels = np.full((40, 60, 3), 230, dtype=np.uint8)
    pixels[:20, :20] = 20  # any turn or flip moves this corner
    image = Image.fromarray(pixels)
    Path("photos").mkdir()
    names = ["=1+1.JPG", "a,b;c.Jpeg", "猫 é.TIF", "007", " it's.WEBP", "-x.BMP"]
    for name in names:
        image.save(Path("photos", name), "PNG" if name == "007" else None)
    for mode, kind in [("L", "jpg"), ("CMYK", "jpg"), ("RGBA", "png")]:
        image.convert(mode).save(f"photos/{mode}.{kind}")
    image.quantize().save("photos/palette.gif")
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save("photos/deep.png")
    undo = Image.Transpose
    for tag, turn in [(2, undo.FLIP_LEFT_RIGHT), (6, undo.ROTATE_90)]:
        (exif := Image.Exif())[0x0112] = tag
        for kind in ("jpg", "png", "tiff", "webp"):
            image.transpose(turn).save(f"photos/exif{tag}.{kind}", exif=exif)

    assert "Skipped" not in user.run("suggest photos -n 99")
    found = re.findall(r'base64,([^"]*)"', Path("next.html").read_text("utf-8"))
    assert len(found) == len({path.read_bytes() for path in Path("photos").iterdir()})
    for data in found:
        shown = np.array(Image.open(io.BytesIO(base64.b64decode(data))), dtype=float)
        assert np.abs(shown - pixels).mean() < 15
    user.read("next.csv").assign(label="a").to_csv("next.csv", index=False)
    assert "No row is left" in user.run("suggest photos --labels next.csv")


def test_a_failed_download(user, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def download(*args, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(hub, "try_to_load_from_cache", download)
    monkeypatch.setattr(_encoders, "_has_extra", lambda: True)
    user.photos(4)
    output = user.run("suggest photos")
    assert "Could not download" in output and "built-in fallback" in output
    assert "Could not download" in user.run("suggest photos --model some/model", 1)
    assert "download" not in user.run("suggest photos --model builtin")
    (session := Session(Job(Path("photos")))).embed()
    with pytest.raises(ValueError, match="--model builtin"):  # the page's downloads
        session.for_predictions()

    user.run("suggest photos --model builtin -n 2 --audit 2 --out labels.csv")
    user.fill("labels.csv")
    for command in ("predict --save-model m.pkl", "estimate"):
        output = user.run(f"{command} photos --labels labels.csv", 1)
        assert "Could not download" in output and "add --model builtin" in output
    assert not Path("predictions.csv").exists() and not Path("m.pkl").exists()


def test_dim_16_bit_images_share_one_scale(user):
    Path("photos").mkdir()
    for i in range(8):
        pixels = np.full((8, 8), 30 + 80 * (i % 2) + i, dtype=np.uint16)
        Image.fromarray(pixels).save(f"photos/{i}.png")
    user.run("suggest photos")
    found = re.findall(r'base64,([^"]*)"', Path("next.html").read_text("utf-8"))
    shown = sorted(np.mean(Image.open(io.BytesIO(base64.b64decode(d)))) for d in found)
    assert 50 < shown[0] < shown[3] < 80 < 200 < shown[4]
    session = Session(Job(Path("photos")))
    session.embed()
    assert sorted(session.encoding.X.mean(axis=(1, 2, 3))) == pytest.approx(
        shown, abs=2
    )


def test_pretrained_features_are_smoothed_and_so_are_new_rows(
    user, vision_model, monkeypatch
):
    monkeypatch.setattr(_encoding, "_SMOOTHED_ROWS", range(10, 99))
    user.photos()
    user.label(list(user.truth)[:4])
    flags = f"--labels labels.csv --model {vision_model.name} --save-model m.pkl"
    assert "smoothed" in user.run(f"predict photos {flags}")
    assert user.accuracy() == 1
    user.run("apply m.pkl photos --out again.csv")
    first, again = (user.read(name) for name in ("predictions.csv", "again.csv"))
    assert first["uncertainty"].equals(again["uncertainty"])
    assert "smoothed" not in user.run(f"predict photos {flags} --task tags")
    monkeypatch.setattr("skbayes_al.labeling._model._default._MAX_SMOOTHED_LABELS", 3)
    assert "smoothed" not in user.run(f"predict photos {flags}")
    assert b"NeighborSmoother" not in Path("m.pkl").read_bytes()
    assert user.accuracy() == 1
