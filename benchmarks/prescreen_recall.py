"""How many of the exact BALD picks does prescreening find, over many orders of draws?

    python benchmarks/prescreen_recall.py [--data DIR] [--draws runs/prescreen]

The nets have other rows and seeds than those that `prescreen.py` times. Each net's 100
draws on 2,000 images are kept under --draws, and are replayed in 30 random orders.
`_common.py` names the data's sources.
"""

import argparse
import io
from pathlib import Path

import numpy as np
import pandas as pd
from _common import CNNS, add_data_argument, load_images
from sklearn.base import BaseEstimator, ClassifierMixin

from skbayes_al import BNNClassifier
from skbayes_al._utils import write_atomically
from skbayes_al.strategies import bald_sampling
from skbayes_al.uncertainty import bald

FITS = {1: (200, 20), 2: (200, 20), 3: (1000, 10)}  # labels and epochs, by seed
N_ROWS, N_PICKS, N_ORDERS = 2000, 20, 30


class Replay(ClassifierMixin, BaseEstimator):
    """Give stored draws for rows that hold their own positions."""

    n_samples = 100

    def fit(self, draws: np.ndarray) -> "Replay":
        self.draws_, self.classes_ = draws, np.arange(draws.shape[2])
        return self

    def predict_proba_samples(
        self, X: np.ndarray, n_samples: int | None = None
    ) -> np.ndarray:
        return self.draws_[:n_samples, X[:, 0]]


def draws_of(name: str, seed: int, args: argparse.Namespace) -> np.ndarray:
    path = args.draws / f"{name}-{seed}.npy"
    if not path.exists():
        data, (n_labels, epochs) = load_images(name, args.data), FITS[seed]
        rows = 1000 * seed + np.arange(n_labels)
        model = BNNClassifier(
            CNNS[name], max_epochs=epochs, lr=1e-3, batch_size=32, random_state=seed
        ).fit(data.X_train[rows], data.y_train[rows])
        pool = data.X_train[3000 + N_ROWS * seed :][:N_ROWS]
        np.save(buffer := io.BytesIO(), model.predict_proba_samples(pool))
        write_atomically(path, buffer.getvalue())
    return np.load(path)


def recall(draws: np.ndarray) -> dict[str, float]:
    """Return the mean percentages of the exact picks, and of their total score."""
    scores, rng = bald(draws), np.random.default_rng(0)
    best, pool = np.argsort(-scores)[:N_PICKS], np.arange(N_ROWS)[:, None]
    models = (Replay().fit(rng.permutation(draws)) for _ in range(N_ORDERS))
    picks = [bald_sampling(model, pool, N_PICKS, prescreen=True) for model in models]
    return {
        "picks found, %": 100 * np.isin(picks, best).mean(),
        "score, %": 100 * scores[picks].mean() / scores[best].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_argument(parser)
    parser.add_argument("--draws", type=Path, default=Path("runs/prescreen"))
    args = parser.parse_args()
    args.draws.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(
        {"data": name, "seed": seed, **recall(draws_of(name, seed, args))}
        for name in CNNS
        for seed in FITS
    )
    print(table.round(1).to_string(index=False))
    print(f"\nMeans\n{table.iloc[:, 2:].mean().round(1).to_string()}")


if __name__ == "__main__":
    main()
