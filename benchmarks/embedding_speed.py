"""Time the embedders' default models, and measure what a smaller image costs.

    python benchmarks/embedding_speed.py --data DIR

Times are on one thread, with the model loaded and no cache. For the accuracy, a
logistic regression learns from 40 of 400 training pictures of cats and dogs and is
scored on the rest, as a mean of 50 random splits. `_common` and `_features` name the
data's sources.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _common import load_images, machine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

from skbayes_al.embedding import ImageEmbedder, TextEmbedder


def embed(embedder, rows) -> tuple[np.ndarray, float]:
    """Return the features, and the milliseconds that a row took."""
    embedder.transform(rows[:1])
    start = time.perf_counter()
    features = embedder.transform(rows)
    return features, 1000 * (time.perf_counter() - start) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the sets' folder")
    folder = parser.parse_args().data
    torch.set_num_threads(1)
    print(machine())

    pets = load_images("cats-dogs", folder)
    rows = np.random.default_rng(1).permutation(len(pets.y_train))[:400]
    splits = StratifiedShuffleSplit(50, train_size=40, random_state=0)
    for size in (126, 182, 224):
        embedder = ImageEmbedder(image_size=size, device="cpu", cache=False)
        X, ms = embed(embedder, pets.X_train[rows])
        scores = cross_val_score(LogisticRegression(), X, pets.y_train[rows], cv=splits)
        print(f"{size} pixels: {ms:.0f} ms an image, {scores.mean():.1%} right")

    texts = pd.read_csv(folder / "banking77_train.csv")["text"]
    texts = texts.sample(1000, random_state=0).tolist()
    _, ms = embed(TextEmbedder(device="cpu", cache=False), texts)
    print(f"Banking77: {ms:.1f} ms a message")


if __name__ == "__main__":
    main()
