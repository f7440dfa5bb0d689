import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skbayes_al._containers import take_rows
from skbayes_al.embedding import ImageEmbedder, TextEmbedder
from skbayes_al.strategies import margin_sampling

TEXTS = ["my card is lost", "hi", "a fee", "where is 42", "top up", "no pin"]


def assert_features(found, unscaled):
    expected = torch.nn.functional.normalize(unscaled) * unscaled.shape[1] ** 0.5
    assert found.dtype == np.float32
    assert_allclose(found, expected.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "side"), [("dinov2", 24), ("vit", 24), ("resnet", 22)]
)
def test_images_agree_with_transformers(
    hf, save_vision, tmp_path, pixels, family, side
):
    network = save_vision(tmp_path, family)
    kind = getattr(hf, "ViTImageProcessorPil", None) or hf.ViTImageProcessor
    processor = kind.from_pretrained(tmp_path, size=side, resample=Image.BICUBIC)
    inputs = processor(list(pixels), return_tensors="pt")
    if family == "vit":
        output = network(**inputs, interpolate_pos_encoding=True)
        expected = output.last_hidden_state[:, 0]
    else:
        expected = network(**inputs).pooler_output.flatten(1)
    state = torch.get_rng_state()
    embedder = ImageEmbedder(tmp_path, image_size=22, batch_size=4)
    assert_features(embedder.transform(pixels), expected)
    assert torch.equal(state, torch.get_rng_state())


def test_whole_pixels_up_to_16_are_not_taken_for_black(vision, pixels):
    embedder, dim = ImageEmbedder(vision, image_size=16, cache=False), pixels // 15 % 17
    assert_allclose(embedder.transform(dim), embedder.transform(dim / 16), atol=1e-5)
    dark = embedder.transform(dim / 255)
    del embedder._four_bits  # as in an older pickle
    assert_allclose(embedder.transform(dim), dark, atol=1e-5)


def test_every_form_of_an_image_gives_its_features(vision, pixels, paths):
    embedder = ImageEmbedder(vision, image_size=16, cache=False)
    expected, before = embedder.transform(pixels), pixels.copy()
    names = pd.Series(map(str, paths), index=range(9, 3, -1))
    pictures = [Image.fromarray(image) for image in pixels]
    planes = torch.tensor(pixels).permute(0, 3, 1, 2)
    opaque = np.concatenate([pixels, np.full((6, 12, 10, 1), 255)], axis=3)
    for X in (
        *(paths, names, names.to_frame(), names.to_numpy(str), pictures),
        *(pixels / 255, pixels.astype(float), pixels.tolist(), opaque),
        *(planes, list(planes), (planes / 255).requires_grad_()),
        [*paths[:2], *pictures[2:4], pixels[4], pixels[5] / 255],
    ):
        assert_allclose(embedder.transform(X), expected, atol=1e-5)
    assert np.array_equal(pixels, before)
    for grey in (pixels[..., 0], pixels[..., :1], planes[:, :1]):
        colour = pixels[..., [0, 0, 0]]
        assert_allclose(embedder.transform(grey), embedder.transform(colour), atol=1e-5)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((3, 64)), r"shape \(3, 64\)"),
        (sp.csr_array((3, 64)), r"shape \(3, 64\)"),
        (np.zeros((3, 8, 8, 5)), r"shape \(8, 8, 5\)"),
        ([np.zeros((8, 8)), np.full((8, 8), np.nan)], "Row 1 .* nan"),
        ([np.linspace(-0.4, 2.8, 64).reshape(8, 8)], "Do not standardise"),
        ([np.full((8, 8), 4000)], "0 to 255"),
        ([np.zeros((8, 8)), None], "Row 1 .* None"),
        (pd.Series([np.nan]), "Row 0 .* no image"),
        (["absent.png"], "absent.png: there is no such file"),
        ("cat.png", "Put a single entry in a list"),
    ],
)
def test_what_is_no_image_is_refused(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ImageEmbedder("absent/model/folder").transform(X)


def test_a_closed_picture_is_named(vision, paths):
    with Image.open(paths[0]) as picture:
        pass
    with pytest.raises(ValueError, match=r"Row 0 .* closed"):
        ImageEmbedder(vision).transform([picture])


def test_unreadable_files_can_be_listed_and_left_out(vision, paths, pixels):
    embedder = ImageEmbedder(vision, image_size=16, batch_size=2)
    paths[0].unlink()
    paths[2].write_text("not a picture")
    paths[5].write_text("not a picture")
    with pytest.raises(ValueError, match=r"2 é\.png"):
        embedder.transform(paths[1:])
    features, reasons = embedder._transform_readable(paths)
    assert list(reasons) == [0, 2, 5]
    assert "no such file" in reasons[0]
    assert_allclose(features, embedder.transform(pixels[[1, 3, 4]]), atol=1e-5)
    assert embedder._transform_readable(paths[:1])[0].shape == (0, 16)


POOLS = {
    "cls_token": lambda h: h[0],
    "max_tokens": lambda h: h.amax(0),
    "mean_tokens": lambda h: h.mean(0),
    "mean_sqrt_len_tokens": lambda h: h.sum(0) / len(h) ** 0.5,
    "weightedmean_tokens": lambda h: (
        sum(i * row for i, row in enumerate(h, 1)) / sum(range(len(h) + 1))
    ),
    "lasttoken": lambda h: h[-1],
}


def one_by_one(network, tokenizer, texts, pools=("mean_tokens",), limit=32):
    rows = []
    for text in texts:
        tokens = tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
        hidden = network(**tokens).last_hidden_state[0]
        rows.append(torch.cat([POOLS[pool](hidden) for pool in pools]))
    return torch.stack(rows)


@pytest.mark.parametrize(
    ("family", "limit"), [("bert", 32), ("roberta", 30), ("gpt2", 32)]
)
def test_texts_agree_with_transformers(save_text, tmp_path, family, limit):
    texts = [*TEXTS, "far too long " * 10_000]
    expected = one_by_one(*save_text(tmp_path, family), texts, limit=limit)
    embedder = TextEmbedder(tmp_path, batch_size=4, long_texts="truncate")
    assert_features(embedder.transform(texts), expected)
    assert_allclose(np.square(embedder.transform([""])).mean(), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("config", "pools"),
    [
        ({"pooling_mode_cls_token": True}, ["cls_token"]),
        ({"pooling_mode": "lasttoken"}, ["lasttoken"]),
        ({f"pooling_mode_{pool}": True for pool in POOLS}, list(POOLS)),
    ],
)
def test_the_models_own_settings_are_followed(save_text, tmp_path, config, pools):
    expected = one_by_one(*save_text(tmp_path), TEXTS, pools, limit=8)
    default = TextEmbedder(tmp_path).transform(TEXTS)
    (tmp_path / "1_Pooling").mkdir()
    pooling = {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}
    for file, content in {
        "modules.json": [pooling],
        "1_Pooling/config.json": config,
        "sentence_bert_config.json": {"max_seq_length": 8, "do_lower_case": True},
    }.items():
        (tmp_path / file).write_text(json.dumps(content))
    embedder = TextEmbedder(tmp_path, long_texts="truncate")
    found = embedder.transform([text.upper() for text in TEXTS])
    assert_features(found, expected)
    assert not np.array_equal(TextEmbedder(tmp_path).transform(TEXTS), default)


def test_every_form_of_text_gives_its_features(text):
    embedder = TextEmbedder(text, cache=False)
    expected = embedder.transform(TEXTS)
    series = pd.Series(TEXTS, index=range(9, 3, -1))
    for X in (np.array(TEXTS), series, series.to_frame(), series.astype("category")):
        assert_allclose(embedder.transform(X), expected, atol=1e-5)
    odd = embedder.transform([None, np.nan, pd.NA, " ", 404, "a\udce9"])
    assert_allclose(odd, embedder.transform([*[""] * 4, "404", "a?"]), atol=1e-5)
    assert embedder.transform([]).shape == (0, 16)
    with pytest.raises(ValueError, match="one column of text"):
        embedder.transform(pd.DataFrame({"a": TEXTS, "b": TEXTS}))
    with pytest.raises(ValueError, match=r"Row 1 .* bytes"):
        embedder.transform(["a", b"b"])


@pytest.mark.parametrize(
    "setting",
    [
        *({"image_size": size} for size in (0, 2.5, 5000)),
        *({"batch_size": 0}, {"cache": None}, {"progress": "yes"}),
        *({"device": "abacus"}, {"model": None}, {"precision": "half"}),
    ],
)
def test_bad_settings_are_named(vision, pixels, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        ImageEmbedder(vision).set_params(**setting).fit_transform(pixels)


def test_columns_of_a_table(vision, text, paths):
    table = pd.DataFrame({"photo": paths, "note": TEXTS}, index=range(9, 3, -1))
    images, texts = ImageEmbedder(vision, image_size=16), TextEmbedder(text)
    columns = make_column_transformer((images, ["photo"]), (texts, "note"))
    found = columns.set_output(transform="pandas").fit_transform(table)
    assert_allclose(found, np.hstack([images.transform(paths), texts.transform(TEXTS)]))
    assert found.index.equals(table.index)
    assert found.columns[-1] == "textembedder__textembedder15"


@pytest.mark.modal
@pytest.mark.parametrize("form", ["paths", "pixels", "pictures", "texts"])
def test_a_loop_embeds_each_row_once(vision, text, paths, pixels, embedded, form):
    pictures = [Image.fromarray(image[: 6 + i]) for i, image in enumerate(pixels)]
    X = {"paths": paths, "pixels": pixels, "pictures": pictures, "texts": TEXTS}[form]
    embedder = ImageEmbedder(vision, image_size=16)
    embedder = TextEmbedder(text) if form == "texts" else embedder
    model = make_pipeline(embedder, LogisticRegression())
    assert model[:-1].transform(X[:1]).shape == (1, 16)
    y, asked = np.arange(6) % 2, [0, 1]
    learner = ActiveLearner(model, margin_sampling, take_rows(X, asked), y[asked])
    for _ in range(2):
        positions, rows = learner.query(X, n_instances=2, exclude=asked)
        learner.teach(rows, y[positions])
        asked.extend(positions)
        learner = pickle.loads(pickle.dumps(learner))
    assert sorted(asked) == list(range(6))
    assert len(embedded) == 6
    assert pickle.dumps(embedder) == pickle.dumps(clone(embedder))


def test_weights_are_loaded_once(hf, save_text, tmp_path, monkeypatch):
    save_text(tmp_path, seed=101)
    load, calls = hf.AutoModel.from_pretrained, []
    monkeypatch.setattr(
        hf.AutoModel,
        "from_pretrained",
        lambda *a, **k: calls.append(a) or load(*a, **k),
    )
    for one in TEXTS:
        TextEmbedder(tmp_path, cache=False).fit_transform([one])
    assert len(calls) == 1


@pytest.mark.parametrize("progress", [True, False, None])
def test_progress(text, capsys, monkeypatch, progress):
    from skbayes_al.embedding import _base

    bar = _base.tqdm
    monkeypatch.setattr(_base, "tqdm", lambda *a, **k: bar(*a, **k | {"delay": 0}))
    TextEmbedder(text, progress=progress).transform(TEXTS)
    assert ("0/6" in capsys.readouterr().err) == bool(progress)
