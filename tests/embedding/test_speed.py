"""Precision, decoding ahead, and the cache's writes."""

import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skbayes_al.embedding import ImageEmbedder, TextEmbedder, _cache, _image, _networks
from skbayes_al.embedding._prefetch import prefetch
from skbayes_al.nn import _device, _precision

TEXTS = [f"message {i}" for i in range(12)]


@pytest.fixture
def units(monkeypatch):
    """Set whether the processor has bfloat16 units."""
    return lambda has: monkeypatch.setattr(
        _precision, "has_bfloat16_units", lambda device: has
    )


@pytest.fixture(params=["image", "text"])
def embed(request, vision, text, pixels):
    if request.param == "text":
        return lambda **settings: TextEmbedder(text, **settings).transform(TEXTS)
    return lambda **more: ImageEmbedder(vision, image_size=16, **more).transform(pixels)


def test_auto_takes_bfloat16_only_with_units_for_it(embed, units):
    exact, rounded = (embed(precision=p, cache=False) for p in ("float32", "bfloat16"))
    assert rounded.dtype == np.float32
    assert not np.array_equal(exact, rounded)
    assert (exact * rounded).mean(axis=1).min() > 0.999  # their cosine
    for has, expected in [(False, exact), (True, rounded)]:
        units(has)
        assert_array_equal(embed(cache=False), expected)


def test_float32_features_serve_every_precision(embed, embedded):
    exact = embed(precision="float32")
    embedded.clear()
    assert_array_equal(embed(precision="bfloat16"), exact)
    assert not embedded


def test_bfloat16_features_never_serve_float32(embed, embedded):
    rounded = embed(precision="bfloat16")
    assert_array_equal(embed(), rounded)
    assert len(embedded) == len(rounded)
    exact = embed(precision="float32", cache=False)
    assert_array_equal(embed(precision="float32"), exact)


def test_a_released_pickle_stays_in_float32():
    embedder = TextEmbedder()
    del embedder.precision
    assert pickle.loads(pickle.dumps(embedder)).precision == "float32"


def test_the_next_images_are_decoded_while_the_model_runs(vision, paths, monkeypatch):
    read, encode, last = _image.read_image, _networks._encode, threading.Event()

    def reading(path, *more):
        if path == paths[-1]:
            last.set()
        return read(path, *more)

    def encoding(*args):
        assert last.wait(10)
        return encode(*args)

    embedder = ImageEmbedder(vision, image_size=16, batch_size=1, cache=False)
    expected = np.vstack([embedder.transform([path]) for path in paths])
    monkeypatch.setattr(_image, "read_image", reading)
    monkeypatch.setattr(_networks, "_encode", encoding)
    filters = list(warnings.filters)
    assert_array_equal(embedder.transform(paths), expected)
    assert warnings.filters == filters


def test_threads_keep_the_order_stay_near_and_end():
    begun, n_threads = [], threading.active_count()
    with prefetch(lambda i: begun.append(i) or -i, range(1000), 4) as results:
        assert [next(results) for _ in range(10)] == [-i for i in range(10)]
    assert len(begun) <= 14
    assert threading.active_count() == n_threads


@pytest.mark.parametrize(("seconds", "sizes"), [(60, [12]), (-1, [1] * 12)])
def test_writes_go_by_the_clock_not_by_the_batch(text, monkeypatch, seconds, sizes):
    written = []

    def write(cache, entries):
        written.append(sum(len(value) == 16 * 4 for value in entries.values()))

    monkeypatch.setattr(_cache, "_SECONDS_A_WRITE", seconds)
    monkeypatch.setattr(_cache.Cache, "write", write)
    TextEmbedder(text, batch_size=2).transform(TEXTS)
    assert list(filter(None, written)) == sizes


def test_padding_to_few_shapes_changes_no_feature(text, monkeypatch):
    texts = ["a " * n for n in range(1, 15)]
    embedder = TextEmbedder(text, batch_size=1, cache=False, device="cpu")
    shapes, pool = set(), _networks.pool_tokens

    def spy(hidden, *others):
        shapes.add(hidden.shape)
        return pool(hidden, *others)

    expected = embedder.transform(texts)
    monkeypatch.setattr(_networks, "pool_tokens", spy)
    monkeypatch.setattr(_networks, "_PAD_TO", _networks._PAD_TO[::-1])
    np.testing.assert_allclose(embedder.transform(texts), expected, atol=1e-5)
    assert len(shapes) <= 2


def test_an_embedder_waits_for_its_turn_on_the_device(text, monkeypatch):
    embedder = TextEmbedder(text, device="cpu", cache=False)
    embedder.transform(["a"])
    monkeypatch.setattr(_device, "_ONE_THREAD", ("cpu",))
    with ThreadPoolExecutor(1) as pool:
        with _device.one_thread_on("cpu"):
            result = pool.submit(embedder.transform, ["a"])
            assert wait([result], timeout=0.3).not_done
        assert len(result.result()) == 1
