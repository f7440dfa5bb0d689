"""How many of the exact BALD picks does prescreening find?

    python -m benchmarks.speed.prescreening_recall [--data DATA]

Nine nets, three of each of the thesis's kinds, each pick 10, 20 and 50 of 2,000 images.
They have other rows and seeds than those that prescreening.py times, and than those on
which the method was chosen.

Data: MNIST (LeCun, Cortes and Burges), CIFAR-10 (Krizhevsky, Nair and Hinton) and cats
and dogs (Elson et al. 2007). For the addresses, see shared/images.py.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.images import CNNS, load_images
from benchmarks.shared.results import saved_output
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
    parser = make_parser(__doc__, __file__, data="optional")
    args = parser.parse_args()
    rows = []
    for name in CNNS:
        data = load_images(name, args.data)
        rows += [row for seed in FITS for row in recalls(name, data, seed)]
    table = pd.DataFrame(rows)
    with saved_output(args.out / "report.txt"):
        print(table.round(1).to_string(index=False))
        means = table.groupby("data")[["found, %", "score, %"]].mean()
        print(f"\nMeans\n{means.round(1).to_string()}")


if __name__ == "__main__":
    main()
