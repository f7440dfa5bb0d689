"""How much accuracy does SettledPredictions lose by stopping early?

    python -m benchmarks.label_efficiency.stopping --data DATA [--case NAME]...

Each loop starts from no labels, picks with auto_sampling, and runs far past the stop.
The model is scikit-learn's logistic regression, or the uncalibrated built-in MLP, with
a new seed for each fit. The loop's predictions are saved, and the rule is replayed on
them. There are three seeds. The rule's defaults were chosen from the first table, which
scores a fifth of the training rows, held out of the pool. The second table scores the
defaults on the test rows.

Of the committed results, tuning.txt is the run of all cases that chose the defaults.
report.txt is ``--case digits --case banking77``, on the current code.

Data: scikit-learn's digits (Alpaydin and Kaynak), and pretrained features of Banking77
(PolyAI), CIFAR-10 (Krizhevsky, Nair and Hinton) and cats and dogs (Elson et al. 2007).
For the addresses, see features.py and images.py in shared/.
"""

import argparse
import io
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.features import load_features
from benchmarks.shared.results import note_resumed, saved_output
from skbayes_al import BNNClassifier
from skbayes_al._utils import write_atomically
from skbayes_al.stopping import SettledPredictions
from skbayes_al.strategies import auto_sampling

CASES = {  # the set, the model, the batch and the budget
    "digits": ("digits", "logistic", 10, 800),
    "digits-by-2": ("digits", "logistic", 2, 400),
    "digits-by-50": ("digits", "logistic", 50, 800),
    "digits-mlp": ("digits", "mlp", 20, 500),
    "banking77": ("banking77", "logistic", 50, 3000),
    "cifar10": ("cifar10", "logistic", 50, 1500),
    "cats-dogs": ("cats-dogs", "logistic", 10, 300),
}


def load(name: str, folder: Path | None) -> list[np.ndarray]:
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        return train_test_split(X / 8, y, test_size=500, stratify=y, random_state=0)
    data = load_features(name, folder)
    return [data.X_train, data.X_test, data.y_train, data.y_test]


def run_loop(case: str, seed: int, folder: Path | None) -> dict[str, np.ndarray]:
    """Return each round's labels, accuracies, and predictions on the pool."""
    name, kind, batch, budget = CASES[case]
    X, X_test, y, y_test = load(name, folder)
    X, X_held, y, y_held = train_test_split(X, y, test_size=0.2, random_state=seed)
    model = (
        BNNClassifier(calibration=None)
        if kind == "mlp"
        else LogisticRegression(max_iter=500)
    )
    learner, asked, rounds = ActiveLearner(model, auto_sampling), [], []
    while len(asked) < budget:
        # A new seed for each fit, so that the rule meets all the noise of refitting.
        model.set_params(random_state=seed * budget + len(asked))
        size = batch if asked else max(batch, 10)
        positions, rows = learner.query(X, n_instances=size, exclude=asked)
        learner.teach(rows, y[positions])
        asked.extend(positions)
        scores = learner.score(X_held, y_held), learner.score(X_test, y_test)
        rounds.append((len(asked), *scores, learner.predict(X).astype(np.int16)))
    columns = map(np.array, zip(*rounds, strict=True))
    return dict(zip(("n_labels", "held", "test", "pool"), columns, strict=True))


def stored_loop(case: str, seed: int, args: argparse.Namespace) -> dict:
    path = args.out / f"{case}-{seed}.npz"
    note_resumed(path)
    if not path.exists():
        np.savez_compressed(content := io.BytesIO(), **run_loop(case, seed, args.data))
        write_atomically(path, content.getvalue())
    return dict(np.load(path))


def replay(loop: dict, split: str, **settings: float) -> dict[str, float]:
    rule = SettledPredictions(np.arange(loop["pool"].shape[1]), **settings)
    counts, accuracy = loop["n_labels"], 100 * loop[split]
    for step, predictions in enumerate(loop["pool"]):
        model = SimpleNamespace(predict=predictions.take)
        if stopped := rule.update(model, n_labels=counts[step]):
            break
    return {
        "stopped": stopped,
        "labels": counts[step],
        "accuracy": accuracy[step],
        "budget": counts[-1],
        "at_budget": accuracy[-1],
        "left": accuracy[-1] - accuracy[step],
    }


def report(loops: list[tuple[str, dict]], n_seeds: int) -> None:
    grid = pd.DataFrame(
        {"case": case, "patience": patience, "threshold": threshold}
        | replay(loop, "held", threshold=threshold, patience=patience)
        for patience, threshold in product((1, 2, 3), (0.9, 0.93, 0.95, 0.97, 0.99))
        for case, loop in loops
    )
    cells = grid.groupby(["patience", "threshold", "case"], sort=False).mean()
    text = "{0.labels:.0f}{1} ({0.left:.1f})".format
    cells = cells.apply(lambda row: text(row, "+" if row.stopped < 1 else ""), axis=1)
    print("Held-out rows: mean labels (points left); + if a loop never stopped")
    print(cells.unstack(sort=False).to_string())

    runs = pd.DataFrame({"case": case} | replay(loop, "test") for case, loop in loops)
    runs = runs.groupby("case", sort=False)
    table = runs.mean().assign(
        fewest=runs.labels.min(), most=runs.labels.max(), worst=runs.left.max()
    )
    print(f"\nTest rows, default settings, {n_seeds} seeds")
    print(table.round(2).to_string())


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    keys = product(args.case or CASES, range(args.seeds))
    loops = [(case, stored_loop(case, seed, args)) for case, seed in keys]
    with saved_output(args.out / "report.txt"):
        report(loops, args.seeds)


if __name__ == "__main__":
    main()
