"""Tiny models with random weights, and a count of the rows that reach them."""

import json
import string

import numpy as np
import pytest
import torch

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(autouse=True)
def user_cache(tmp_path, monkeypatch):
    folder = tmp_path / "user-cache"
    monkeypatch.setattr("pooch.os_cache", lambda name: folder / name)
    return folder / "skbayes-al"


@pytest.fixture(autouse=True)
def _true_float32(monkeypatch):
    """Let "auto" mean float32 on every machine, as the tolerances here assume."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr("skbayes_al.nn._precision.has_bfloat16_units", lambda _: False)


@pytest.fixture(scope="session")
def hf():
    return pytest.importorskip("transformers")


def build(kind, config, seed):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return kind(config).eval()


@pytest.fixture(scope="session")
def save_vision(hf):
    """Save a model as it is published: ViT and ResNet with a classifier on top."""

    def save(folder, family="dinov2", seed=0):
        shape = SMALL | {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
        if family == "dinov2":
            model = base = build(hf.Dinov2Model, hf.Dinov2Config(**shape), seed)
        elif family == "vit":
            config = hf.ViTConfig(**shape, intermediate_size=16)
            model = build(hf.ViTForImageClassification, config, seed)
            base = model.vit
        else:
            config = hf.ResNetConfig(
                embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]
            )
            model = build(hf.ResNetForImageClassification, config, seed)
            base = model.resnet
        model.save_pretrained(folder)
        settings = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
        (folder / "preprocessor_config.json").write_text(json.dumps(settings))
        return base

    return save


@pytest.fixture(scope="session")
def save_text(hf):
    """Save a model that reads letter by letter, at most 32 tokens."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    def save(folder, family="bert", seed=0):
        letters = string.ascii_lowercase + string.digits
        tokens = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *letters]
        tokens += [f"##{letter}" for letter in letters]
        vocabulary = {token: i for i, token in enumerate(tokens)}
        core = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        core.pre_tokenizer = pre_tokenizers.Whitespace()
        special = {"eos_token": "[SEP]"}
        if family != "gpt2":
            core.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
            special = {"pad_token": "[PAD]"}
        tokenizer = hf.PreTrainedTokenizerFast(
            tokenizer_object=core,
            model_input_names=["input_ids", "attention_mask"],
            **special,
        )
        shape = SMALL | {"vocab_size": len(tokens), "max_position_embeddings": 32}
        kind = {"bert": hf.BertForMaskedLM, "roberta": hf.RobertaModel}.get(family)
        if family == "gpt2":
            kind, shape = hf.GPT2Model, shape | {"bos_token_id": 2, "eos_token_id": 2}
        else:
            shape |= {"intermediate_size": 16}
        model = build(kind, kind.config_class(**shape), seed)
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return model.base_model, tokenizer

    return save


@pytest.fixture(scope="session")
def vision(save_vision, tmp_path_factory):
    save_vision(folder := tmp_path_factory.mktemp("vision"))
    return folder


@pytest.fixture(scope="session")
def text(save_text, tmp_path_factory):
    save_text(folder := tmp_path_factory.mktemp("text"))
    return folder


@pytest.fixture
def pixels():
    return np.random.default_rng(0).integers(0, 256, (6, 12, 10, 3), dtype=np.uint8)


@pytest.fixture
def paths(pixels, tmp_path):
    from PIL import Image

    files = [tmp_path / f"{i} é.png" for i in range(len(pixels))]
    for file, image in zip(files, pixels, strict=True):
        Image.fromarray(image).save(file)
    return files


@pytest.fixture
def embedded(monkeypatch):
    """The list of all items that have passed through a model."""
    from skbayes_al.embedding import _networks

    seen, encode = [], _networks._encode

    def spy(build, source, device, batch):
        features = encode(build, source, device, batch)
        seen.extend(batch)
        return features

    monkeypatch.setattr(_networks, "_encode", spy)
    return seen
