"""Do picks beat random rows when each pixel or token has a label?

    python -m benchmarks.label_efficiency.pixels_and_tokens --data DATA [--set NAME]...

- cracks: Dice of a small U-Net, with a pool of 78 photos and 40 others to test on. A
  fit takes 400 steps.
- wnut17: entity F1 of MiniLM with its last two layers trained, on the official test
  set. A fit takes 100 steps, and a query considers a random 500 of the 3,394 training
  posts.

Each arm starts from no labels, and every fit starts afresh. bald needs a model, so it
shares random's first rows. So does auto on wnut17, as it cannot compare tokens without
a model. Scores are from one pass with dropout off, as means of three seeds with 95% t
intervals. Settings were chosen on 20 photos and 500 posts held out of the pools.

Data: CrackForest (Shi et al. 2016) and WNUT 2017 (Derczynski et al. 2017). For the
addresses, see shared/dense_sets.py.
"""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.dense_sets import (
    UNet,
    crop_and_flip,
    dice,
    entity_f1,
    load_cracks,
    load_posts,
    tagger,
)
from benchmarks.shared.results import Results
from benchmarks.shared.scores import half_width
from skbayes_al import BNNClassifier, strategies
from skbayes_al.metrics import expected_calibration_error

KEYS = ["set", "arm", "seed", "rows"]
ARMS = ("random", "auto", "bald")
SIZES = {"cracks": (2, 4, 8, 16), "wnut17": (100, 200, 400)}
_N_TEST_PHOTOS = 40


def load(name: str, folder: Path) -> tuple[Any, ...]:
    """Give the pool and its labels, then the test rows and theirs."""
    if name == "wnut17":
        return *load_posts(folder, "train"), *load_posts(folder, "test")
    X, y = load_cracks(folder)
    end = len(X) - _N_TEST_PHOTOS
    return X[:end], y[:end], X[end:], y[end:]


def model(name: str, n_rows: int, seed: int) -> BNNClassifier:
    if name == "cracks":
        net = BNNClassifier(UNet, augment=crop_and_flip, class_weight={1: 3}, lr=0.01)
        batch_size, n_steps, n_samples = 4, 400, 16
    else:
        net = BNNClassifier(tagger, precision="auto", lr=5e-4)
        batch_size, n_steps, n_samples = 16, 100, 8
    return net.set_params(
        batch_size=batch_size,
        max_epochs=round(n_steps / -(-n_rows // batch_size)),
        n_samples=n_samples,
        random_state=seed,
    )


def take(X: Any, rows: list[int]) -> Any:
    if isinstance(X, dict):
        return {key: take(values, rows) for key, values in X.items()}
    return [X[row] for row in rows] if isinstance(X, list) else X[rows]


def run(name: str, arm: str, seed: int, data: tuple, done: dict) -> Any:
    """Yield the points of a curve that ``done`` lacks."""
    X, y, X_test, y_test = data
    asked: list[int] = []
    learner = None
    for size in SIZES[name]:
        shares = not asked and (arm == "bald" or (arm, name) == ("auto", "wnut17"))
        known = done.get((name, "random" if shares else arm, seed, size))
        if known is not None:
            asked, learner = asked + list(map(int, known["picked"].split())), None
            if (name, arm, seed, size) not in done:
                yield known | {"arm": arm}
            continue
        if learner is None:
            learner = ActiveLearner(model(name, max(1, len(asked)), seed))
            if asked:
                learner.fit(take(X, asked), take(y, asked))
        picked = getattr(strategies, f"{arm}_sampling")(
            learner, X, size - len(asked), exclude=asked, subsample=500
        ).tolist()
        asked = asked + picked
        labels = take(y, asked)
        learner = ActiveLearner(model(name, size, seed)).fit(take(X, asked), labels)
        proba = learner.estimator.predict_proba_point(X_test)
        predicted = np.where(proba.any(-1), proba.argmax(-1), -100)
        yield {
            "set": name,
            "arm": arm,
            "seed": seed,
            "rows": size,
            "labels": learner.estimator.n_samples_fit_,
            "foreground": sum(int(np.sum(np.asarray(row) > 0)) for row in labels),
            "score": (dice if name == "cracks" else entity_f1)(y_test, predicted),
            "calibration_error": expected_calibration_error(y_test, proba),
            "picked": " ".join(map(str, picked)),
        }


def interval(values: pd.Series) -> str:
    """Give the mean and half of its 95% t interval, in points."""
    return f"{100 * values.mean():.1f} ± {100 * half_width(values):.1f}"


def report(points: pd.DataFrame) -> pd.DataFrame:
    keys = ["set", "seed", "rows"]
    random = points["score"].where(points["arm"] == "random")
    paired = random.groupby([points[key] for key in keys]).transform("max")
    points = points.assign(gain=points["score"] - paired)
    return points.groupby(["set", "rows", "arm"]).agg(
        score=("score", interval),
        gain=("gain", interval),
        labels=("labels", "mean"),
        foreground=("foreground", "mean"),
        calibration_error=("calibration_error", "mean"),
    )


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--set", action="append", choices=SIZES)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    results = Results(args.out / "curves.csv", KEYS)
    for name in args.set or SIZES:
        data = load(name, args.data)
        for seed, arm in product(range(args.seeds), ARMS):
            done = {tuple(map(point.get, KEYS)): point for point in results.rows}
            for point in run(name, arm, seed, data, done):
                results.add(tuple(map(point.get, KEYS)), point)
    print(report(results.frame).round(3).to_string())


if __name__ == "__main__":
    main()
