"""How many of the exact BALD picks does prescreening find?

    python benchmarks/prescreen_recall.py [--data DIR]

Nine nets each pick 10, 20 and 50 of 2,000 images. They have other rows and seeds than
those that `prescreen.py` times, and than those on which the method was chosen.
`_common.py` names the data's sources.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from _common import CNNS, add_data_argument, load_images
from sklearn.utils import Bunch

from skbayes_al import BNNClassifier
from skbayes_al.strategies import bald_sampling
from skbayes_al.uncertainty import bald

FITS = {4: (200, 20), 5: (1000, 10), 6: (500, 40)}  # labels and epochs, by seed
N_ROWS, PICKS = 2000, (10, 20, 50)


def recalls(name: str, data: Bunch, seed: int) -> Iterator[dict]:
    """Yield the percentages of the exact picks found, and of their total score."""
    n_labels, epochs = FITS[seed]
    rows = 1000 * seed + np.arange(n_labels)
    model = BNNClassifier(
        CNNS[name], max_epochs=epochs, lr=1e-3, batch_size=32, random_state=seed
    ).fit(data.X_train[rows], data.y_train[rows])
    pool = data.X_train[3000 + N_ROWS * seed :][:N_ROWS]
    scores = bald(model.predict_proba_samples(pool))
    for n_picks in PICKS:
        picks = bald_sampling(model, pool, n_picks, prescreen=True)
        best = np.argsort(-scores)[:n_picks]
        yield {
            "data": name,
            "seed": seed,
            "picks": n_picks,
            "found, %": 100 * np.isin(picks, best).mean(),
            "score, %": 100 * scores[picks].mean() / scores[best].mean(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_argument(parser)
    folder = parser.parse_args().data
    rows = []
    for name in CNNS:
        data = load_images(name, folder)
        rows += [row for seed in FITS for row in recalls(name, data, seed)]
    table = pd.DataFrame(rows)
    print(table.round(1).to_string(index=False))
    means = table.groupby("data")[["found, %", "score, %"]].mean()
    print(f"\nMeans\n{means.round(1).to_string()}")


if __name__ == "__main__":
    main()
