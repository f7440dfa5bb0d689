"""Data and nets with a label for each pixel or token.

Only the transformer is downloaded. Save these in dense/ under ``--data``:

- cracks.npz: CrackForest (Shi et al. 2016), for non-commercial research, from
  https://github.com/cuilimeng/CrackForest-dataset. Save its 118 photos that have a
  mask, grey and halved to 160 by 240, as the uint8 arrays images and masks (0 or 1).
- wnut17_train.jsonl.gz and wnut17_test.jsonl.gz: WNUT 2017 (Derczynski et al. 2017; CC
  BY 4.0), from https://github.com/leondz/emerging_entities_17. Each line is a post, as
  an object with the lists tokens and tags.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.shared.arguments import data_file

TRANSFORMER = "sentence-transformers/all-MiniLM-L6-v2"
KINDS = ("corporation", "creative-work", "group", "location", "person", "product")
TAGS = ["O", *(f"{edge}-{kind}" for kind in KINDS for edge in "BI")]


def load_cracks(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Give the images and masks, in a fixed random order."""
    data = np.load(data_file(folder, "dense/cracks.npz"))
    order = np.random.default_rng(0).permutation(len(data["images"]))
    return data["images"][order], data["masks"][order]


def _block(n_in: int, n_out: int, rate: float) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (n_in, n_out):
        layers += [
            nn.Conv2d(width, n_out, 3, padding=1),
            nn.GroupNorm(4, n_out),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, *([nn.Dropout2d(rate)] if rate else []))


class UNet(nn.Module):
    """Three levels, with channel dropout after the lower two, or after every block."""

    def __init__(self, width: int = 8, everywhere: bool = False) -> None:
        super().__init__()
        top = 0.1 * everywhere
        sizes = [(1, width, top), (width, 2 * width, 0.2), (2 * width, 4 * width, 0.2)]
        self.down = nn.ModuleList(_block(*size) for size in sizes)
        self.up = nn.ModuleList(
            [_block(6 * width, 2 * width, 0.2), _block(3 * width, width, top)]
        )
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([F.interpolate(x, scale_factor=2), skip], 1))
        return self.head(x)


def crop_and_flip(x: Tensor, y: Tensor, side: int = 96) -> tuple[Tensor, Tensor]:
    top, left = (int(torch.randint(n - side + 1, ())) for n in y.shape[1:])
    x, y = (v[..., top : top + side, left : left + side] for v in (x, y))
    return (x.flip(-1), y.flip(-1)) if torch.rand(()) < 0.5 else (x, y)


def load_posts(folder: Path, split: str) -> tuple[dict[str, list], list[list[int]]]:
    """Give the tokens, and a tag's number for the first token of each word."""
    from transformers import AutoTokenizer

    with gzip.open(data_file(folder, f"dense/wnut17_{split}.jsonl.gz")) as lines:
        posts = [json.loads(line) for line in lines]
    tokenizer = AutoTokenizer.from_pretrained(TRANSFORMER)
    words = [post["tokens"] for post in posts]
    encoded = tokenizer(words, is_split_into_words=True, truncation=True, max_length=64)
    y = []
    for row, post in enumerate(posts):
        owners = encoded.word_ids(row)
        y.append(
            [
                -100 if word in (None, before) else TAGS.index(post["tags"][word])
                for before, word in zip([None, *owners], owners, strict=False)
            ]
        )
    X = {name: encoded[name] for name in ("input_ids", "attention_mask")}
    # Which tokens start a word is known without any label.
    X["special_tokens_mask"] = [[int(tag == -100) for tag in row] for row in y]
    return X, y


def tagger(n_trained: int = 2) -> nn.Module:
    """Give the transformer a new head, and freeze all but its last layers."""
    from transformers import AutoModelForTokenClassification, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    module = AutoModelForTokenClassification.from_pretrained(
        TRANSFORMER, id2label=dict(enumerate(TAGS))
    )
    module.base_model.requires_grad_(False)
    for layer in list(module.base_model.encoder.layer)[::-1][:n_trained]:
        layer.requires_grad_(True)
    return module


def dice(masks: np.ndarray, predicted: np.ndarray) -> float:
    """Compute the Dice coefficient of the cracks, over all pixels of all images."""
    return 2 * np.sum((masks == 1) & (predicted == 1)) / (masks.sum() + predicted.sum())


def _entities(rows: list[list[int]]) -> set[tuple[int, int, int, str]]:
    found: list[list] = []
    for number, row in enumerate(rows):
        last = "O"
        for place, tag in enumerate(TAGS[code] for code in row):
            if tag[0] == "I" and tag[2:] == last[2:]:
                found[-1][2] = place
            elif tag != "O":
                found.append([number, place, place, tag[2:]])
            last = tag
    return set(map(tuple, found))


def entity_f1(y: list[list[int]], predicted: np.ndarray) -> float:
    """Compute CoNLL's F1: an entity is right if its span and its kind are."""
    true = _entities([[tag for tag in row if tag >= 0] for row in y])
    guessed = _entities([row[row >= 0].tolist() for row in predicted])
    return 2 * len(true & guessed) / (len(true) + len(guessed))
