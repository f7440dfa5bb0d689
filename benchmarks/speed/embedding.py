"""How long do the default embedders take, and what does a smaller image cost?

    python -m benchmarks.speed.embedding --data DATA

Times are on one thread, in float32, with the model loaded and no cache. For the
accuracy, a logistic regression learns from 40 of 400 training pictures and is scored on
the rest, as a mean of 50 random splits. The default image size was chosen on these
pictures. They are 64 by 64, so larger photos may differ.

Data: cats and dogs (Elson et al. 2007) and Banking77 (PolyAI). For the addresses, see
images.py and features.py in shared/.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.images import load_images
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine
from skbayes_al.embedding import ImageEmbedder, TextEmbedder


def embed(embedder, rows) -> tuple[np.ndarray, float]:
    """Return the features, and the milliseconds that a row took."""
    embedder.transform(rows[:1])
    start = time.perf_counter()
    features = embedder.transform(rows)
    return features, 1000 * (time.perf_counter() - start) / len(rows)


def run(folder: Path) -> None:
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


def main() -> None:
    parser = make_parser(__doc__, __file__)
    args = parser.parse_args()
    with saved_output(args.out / "report.txt"):
        run(args.data)


if __name__ == "__main__":
    main()
