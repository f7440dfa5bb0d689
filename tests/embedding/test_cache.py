import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from hashlib import sha256

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from skbayes_al.embedding import ImageEmbedder, TextEmbedder, _cache, _image, _networks

TEXTS = [f"message {i}" for i in range(40)]
FILE = "features-v1.sqlite3"


@pytest.fixture
def old_files(monkeypatch):
    """Take files as written long ago, so that their stamps are trusted."""
    monkeypatch.setattr(_cache, "_STABLE_NS", -1)


def test_no_text_is_embedded_twice(text, embedded, user_cache):
    first = TextEmbedder(text).transform(TEXTS[:30] + TEXTS[:5])
    second = TextEmbedder(text, batch_size=3).transform(TEXTS[::-1])
    assert sorted(embedded) == sorted(TEXTS)
    assert_array_equal(first[30:], first[:5])
    assert_array_equal(second[::-1][:30], first[:30])
    assert [file.name for file in user_cache.iterdir()] == [FILE]


def test_without_a_cache_only_twins_are_spared(text, embedded, user_cache):
    for _ in range(2):
        TextEmbedder(text, cache=False).transform(["a", "b", "a"])
    assert len(embedded) == 4
    assert not user_cache.exists()


def test_copies_of_files_and_of_models_are_known(vision, paths, embedded, tmp_path):
    first = ImageEmbedder(vision, image_size=16).transform(paths)
    copies = [path.rename(path.with_suffix(".moved")) for path in paths]
    model = shutil.copytree(vision, tmp_path / "model")
    assert_array_equal(ImageEmbedder(model, image_size=16).transform(copies), first)
    assert len(embedded) == len(paths)


def test_known_files_are_not_opened(vision, paths, old_files, monkeypatch):
    first = ImageEmbedder(vision, image_size=16).transform(paths)
    monkeypatch.delattr(_image, "hash_file")
    monkeypatch.delattr(_image, "read_image")
    assert_array_equal(ImageEmbedder(vision, image_size=16).transform(paths), first)


@pytest.mark.parametrize("clock", ["fine", "coarse"])
def test_a_file_changed_under_the_same_size_and_time(
    vision, pixels, tmp_path, monkeypatch, clock
):
    if clock == "fine" and os.name == "posix":
        monkeypatch.setattr(_cache, "_STABLE_NS", -1)
    else:  # both writes fall in one tick
        monkeypatch.setattr(_cache, "_STABLE_NS", 10**12)
        monkeypatch.setattr(_image, "stamp", lambda path, status: b"same")
    embedder, path = ImageEmbedder(vision, image_size=16), tmp_path / "a.bmp"
    for image in pixels[:2]:
        Image.fromarray(image).save(path)
        os.utime(path, (10**9, 10**9))
        found = embedder.transform([path])
        assert_allclose(found, embedder.transform([image]), atol=1e-5)


def test_a_file_changed_in_mid_pass_is_not_kept(vision, paths, pixels, monkeypatch):
    embedder, original = ImageEmbedder(vision, image_size=16), paths[0].read_bytes()
    read = _image.read_image
    with monkeypatch.context() as patch:
        patch.setattr(
            _image, "read_image", lambda p, *more: read(shutil.copy(paths[1], p), *more)
        )
        assert "changed" in embedder._transform_readable(paths[:1])[1][0]
    paths[0].write_bytes(original)
    found = embedder.transform(paths[:1])
    assert_allclose(found, embedder.transform(pixels[:1]), atol=1e-5)


def test_a_changed_model_or_size_is_not_served(
    save_vision, tmp_path, pixels, old_files, embedded
):
    def features(size=16):
        return ImageEmbedder(tmp_path, image_size=size).transform(pixels[:1])

    save_vision(tmp_path)
    found = [features(), features(24)]
    save_vision(tmp_path, seed=1)
    found.append(features())
    settings = tmp_path / "preprocessor_config.json"
    settings.write_text(settings.read_text().replace("0.2", "0.9"))
    found.append(features())
    assert len(np.unique(np.vstack(found).round(3), axis=0)) == len(embedded) == 4


def test_loaded_weights_do_not_follow_their_file(save_text, tmp_path):
    save_text(tmp_path / "a", seed=102)
    save_text(tmp_path / "other", seed=103)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    first = TextEmbedder(tmp_path / "a", cache=False).transform(TEXTS)
    shutil.copy(tmp_path / "other/model.safetensors", tmp_path / "a")
    again = TextEmbedder(tmp_path / "copy", cache=False).transform(TEXTS)
    assert_array_equal(again, first)


def test_an_interrupted_pass_resumes(text, embedded, monkeypatch):
    embedder, encode = TextEmbedder(text, batch_size=8), _networks._encode

    def interrupt(*args):
        if len(embedded) == 16:
            raise KeyboardInterrupt
        return encode(*args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_networks, "_encode", interrupt)
        embedder.transform(TEXTS)
    found = embedder.transform(TEXTS)
    assert sorted(embedded) == sorted(TEXTS)
    assert_allclose(found, TextEmbedder(text, cache=False).transform(TEXTS), atol=1e-5)


def test_damage_anywhere_does_no_harm(text, user_cache, embedded):
    embedder, rng = TextEmbedder(text), np.random.default_rng(0)
    expected = embedder.transform(TEXTS)
    whole = (user_cache / FILE).read_bytes()
    spoilt = [b"", b"not a database" * 99, whole[: len(whole) // 2]]
    for start in [*range(16, 112, 4), *rng.integers(len(whole), size=40)]:
        spoilt.append(whole[:start] + rng.bytes(24) + whole[start + 24 :])
    for content in spoilt:
        (user_cache / FILE).write_bytes(content)
        assert_allclose(embedder.transform(TEXTS), expected, atol=1e-5)
    (user_cache / FILE).write_bytes(spoilt[1])
    embedder.transform(TEXTS)
    embedded.clear()
    embedder.transform(TEXTS)
    assert not embedded


def test_a_cache_that_cannot_be_made_only_warns(text, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.warns(UserWarning, match="Cannot use the cache") as caught:
        found = TextEmbedder(text, cache=tmp_path / "file").transform(TEXTS)
    assert len(caught) == 1
    assert_allclose(found, TextEmbedder(text).transform(TEXTS), atol=1e-5)
    assert (tmp_path / "file").read_text() == "mine"


def test_the_first_format_is_read(tmp_path):
    def key(*parts):
        return sha256(ascii(parts).encode()).digest()

    (tmp_path / "config.json").write_text("{}")
    model = key("folder", ("config.json", sha256(b"{}").digest()))
    entry = key(key("text", model), key("café")), np.array([1, -1], "<f4").tobytes()
    with closing(sqlite3.connect(tmp_path / FILE)) as db, db:
        db.execute("CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB, crc)")
        crc = zlib.crc32(b"".join(entry))
        db.execute("INSERT INTO entries VALUES (?, ?, ?)", (*entry, crc))
    found = TextEmbedder(tmp_path, cache=tmp_path).transform(["café"])
    assert found.tolist() == [[1, -1]]


def test_processes_share_a_cache_and_hits_import_no_model(vision, paths, tmp_path):
    np.save(tmp_path / "x", ImageEmbedder(vision, cache=tmp_path).transform(paths))
    code = """
import sys, modAL, numpy as np
before = set(sys.modules)  # modAL 0.4.2.1 imports torch itself
from skbayes_al.embedding import ImageEmbedder, _cache

name, model, folder, *paths = sys.argv[1:]
print(flush=True), input()
for i in range(100):
    _cache.Cache(folder).write({f"{name}{i}".encode(): name.encode()})
    found = ImageEmbedder(model, cache=folder).transform(paths)
    assert np.array_equal(found, np.load(folder + "/x.npy"))
assert not {"torch", "transformers", "huggingface_hub"} & (set(sys.modules) - before)
"""
    command = [sys.executable, "-W", "error::UserWarning", "-c", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [
        subprocess.Popen([*command, name, vision, tmp_path, *paths], **pipes)
        for name in "ab"
    ]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    for worker in workers:
        worker.communicate()
    assert [worker.returncode for worker in workers] == [0, 0]
    entries = {f"{n}{i}".encode(): n.encode() for n in "ab" for i in range(100)}
    assert dict(_cache.Cache(tmp_path).read(entries)) == entries
