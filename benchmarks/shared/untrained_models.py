"""The default embedding models with random weights: as slow, and with no download."""

import json
import string
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

_WORDS = ["".join(letters) for letters in product(string.ascii_lowercase, repeat=3)]


def save_image_model(folder: Path) -> Path:
    """Save a model with the shape of DINOv2-small."""
    from transformers import Dinov2Config, Dinov2Model

    shape = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518}
    Dinov2Model(Dinov2Config(**shape, patch_size=14)).save_pretrained(folder)
    pixels = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
    return folder


def save_text_model(folder: Path) -> Path:
    """Save a model with the shape of all-MiniLM-L6-v2, and a token for each word."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    shape = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
    BertModel(BertConfig(**shape)).save_pretrained(folder)
    vocabulary = {token: i for i, token in enumerate(["[PAD]", "[UNK]", *_WORDS])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="[PAD]", model_max_length=256
    ).save_pretrained(folder)
    return folder


def random_photos(folder: Path, n_photos: int) -> list[Path]:
    """Write smooth JPEGs of 2 megapixels."""
    rng = np.random.default_rng(0)
    paths = [folder / f"{number}.jpg" for number in range(n_photos)]
    for path in paths:
        coarse = Image.fromarray(rng.integers(256, size=(90, 120, 3), dtype=np.uint8))
        coarse.resize((1600, 1200), Image.Resampling.BILINEAR).save(path)
    return paths


def random_texts(n_texts: int) -> list[str]:
    """Make texts with a median of 20 words, and a long tail."""
    rng = np.random.default_rng(0)
    lengths = np.ceil(rng.lognormal(np.log(20), 0.8, n_texts)).astype(int)
    words = np.array(_WORDS)
    return [" ".join(rng.choice(words, length)) for length in lengths]
