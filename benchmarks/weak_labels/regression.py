"""How far do a few true labels correct a language model's numbers?

    python -m benchmarks.weak_labels.regression STUDY --data DATA

- sentiment: the mean absolute error of the final labels of all 5,000 rows, where a
  checked row's is right. Checks come 50 at a time, with five seeds. The features are
  the commands' default. Settings and picks were chosen on the even rows, and
  ``odd_error`` is that of the rest. Coverage is of 95% intervals, on the unchecked
  rows.
- tables: simulated sources on the four held-out regression tables, scored on their test
  rows after random labels. Errors are in standard deviations of the target. The
  committed results have ``--seeds 3``.

Data: weak/sentiment.csv.gz, with the columns text, truth, gpt4o and gpt4o_confidence
from https://github.com/tijana-zrnic/pac-labels. For the UCI tables, see
shared/regression_tables.py.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import data_file, make_parser
from benchmarks.shared.regression_tables import HELD_OUT, load_regression
from skbayes_al import GPRegressor
from skbayes_al.embedding import NeighborSmoother, TextEmbedder
from skbayes_al.strategies import auto_sampling
from skbayes_al.weak_supervision import WeakLabelRegressor

BATCH, MARKS = 50, (0, 50, 100, 200)
# Each arm's column and picks.
ARMS = {
    "source alone": ("gpt4o", "random"),
    "straight line": ("gpt4o", "random"),
    "ours": ("gpt4o", "sampled"),
    "ours, random picks": ("gpt4o", "random"),
    "ours, auto_sampling": ("gpt4o", "auto"),
    "ours, widest first": ("gpt4o", "widest"),
    "a column of noise": ("noise", "sampled"),
    "no column": (None, "auto"),
}


def take(X: dict, rows: np.ndarray) -> dict:
    return {name: values[rows] for name, values in X.items()}


def run_arm(arm: str, table: pd.DataFrame, features: np.ndarray, seed: int) -> Iterator:
    (column, picks), rng = ARMS[arm], np.random.default_rng(seed)
    y, said = table["truth"].to_numpy(), table["gpt4o"].to_numpy()
    sure = table["gpt4o_confidence"].to_numpy()
    if column == "noise":
        shuffle = np.random.default_rng([seed, 1]).permutation(len(y))
        said, sure = said[shuffle], sure[shuffle]
    X, checked = {"features": features, "said": said, "sure": sure}, np.zeros(0, int)
    while True:
        start, found, bounds, more = time.perf_counter(), None, None, {}
        if arm == "source alone":
            found = said
        elif arm == "straight line":
            if len(checked):
                found = np.polyval(np.polyfit(said[checked], y[checked], 1), said)
        elif column is None:
            model, pool = GPRegressor(random_state=seed), features
            if len(checked):
                model.fit(features[checked], y[checked])
                found, bounds = model.predict(pool), model.predict_interval(pool)
        else:
            model, pool = (
                WeakLabelRegressor(
                    weak_columns=["said"],
                    confidence_columns=["sure"],
                    random_state=seed,
                ),
                X,
            )
            model.fit(take(X, checked), y[checked], X_unlabeled=X)
            more["fit_seconds"] = time.perf_counter() - start
            found, deviation = model.predict(X, return_std=True)
            bounds = model.predict_interval(X) if len(checked) in MARKS else None
            if arm == "ours" and len(checked) == MARKS[-1]:
                bare = X | {"said": said * np.nan, "sure": sure * np.nan}
                without = model.predict(bare), model.predict_interval(bare)
                scores = score(y, checked, *without)
                yield {"arm": "ours, then the column is lost", **scores}
        if len(checked) in MARKS and found is not None:
            yield {"arm": arm, **score(y, checked, found, bounds), **more}
        if len(checked) == MARKS[-1]:
            return
        if picks == "auto":
            known = take(X, checked) if column else features[checked]
            options = {"exclude": checked, "random_state": seed}
            known = known if len(checked) else None
            new = auto_sampling(model, pool, BATCH, X_labeled=known, **options)
        else:
            keys = rng.gumbel(size=len(y))
            if picks != "random":
                keys += {"sampled": 4, "widest": 1e9}[picks] * np.log(deviation)
            keys[checked] = -np.inf
            new = np.argsort(-keys)[:BATCH]
        checked = np.r_[checked, new]


def score(y: np.ndarray, checked: np.ndarray, found: np.ndarray, bounds) -> dict:
    rest = ~np.isin(np.arange(len(y)), checked)
    errors = abs(found - y) * rest
    scores = {
        "n_labels": len(checked),
        "error": errors.mean(),
        "odd_error": errors[1::2].mean(),
        "unchecked_error": errors[rest].mean(),
    }
    if bounds is not None:
        low, high = bounds[rest].T
        scores["coverage"] = np.mean((low <= y[rest]) & (y[rest] <= high))
        scores["width"] = np.mean(high - low)
    return scores


def sentiment(data: Path, n_seeds: int) -> pd.DataFrame:
    table = pd.read_csv(data_file(data, "weak/sentiment.csv.gz"), keep_default_na=False)
    features = NeighborSmoother().fit_transform(TextEmbedder().transform(table["text"]))
    return pd.DataFrame(
        {"seed": seed, **scores}
        for seed in range(n_seeds)
        for arm in ARMS
        for scores in run_arm(arm, table, features, seed)
    )


def simulate(X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> dict:
    """Return sources with a bias that depends on the features, and with noise."""
    columns = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    bias = np.tanh(columns @ rng.normal(size=X.shape[1]) / np.sqrt(X.shape[1]))
    z = (y - y.mean()) / y.std() + 0.3 * bias / bias.std() + rng.normal(0, 0.4, len(y))
    good, fate = y.mean() + y.std() * z, rng.random(len(y))
    return {
        "good": good,
        "from 1 to 10": np.round(1 + 9 / (1 + np.exp(-1.2 * z))),
        "wild and gaps": np.select(
            [fate < 0.05, fate > 0.7], [100 * good, np.nan], good
        ),
        "reversed": 2 * y.mean() - good,
        "noise": rng.permutation(good),
    }


def tables(data: Path, n_seeds: int) -> pd.DataFrame:
    results = []
    for name in HELD_OUT:
        for seed in range(n_seeds):
            split = load_regression(name, data, seed)
            X = np.r_[split.X_train, split.X_test[:1000]]
            y = np.r_[split.y_train, split.y_test[:1000]]
            pool, test = np.split(np.arange(len(y)), [len(split.y_train)])
            sources = simulate(X, y, np.random.default_rng(seed))
            for n_labels in (10, 30, 100):
                rows = pool[:n_labels]
                plain = GPRegressor(random_state=seed).fit(X[rows], y[rows])
                arms = {"no column": (plain, X[test])}
                for arm, said in sources.items():
                    both = {"features": X, "said": said}
                    model = WeakLabelRegressor(weak_columns=["said"], random_state=seed)
                    model.fit(take(both, rows), y[rows], X_unlabeled=take(both, pool))
                    arms[arm] = model, take(both, test)
                lost = {"features": X[test], "said": np.full(len(test), np.nan)}
                arms["good, then lost"] = arms["good"][0], lost
                for arm, (model, new) in arms.items():
                    found = model.predict(new), model.predict_interval(new)
                    scores = score(y[test] / y.std(), [], *(x / y.std() for x in found))
                    kept = {key: scores[key] for key in ("error", "coverage", "width")}
                    results.append(
                        {"seed": seed, "table": name, "arm": arm, "n_labels": n_labels}
                        | kept
                    )
    return pd.DataFrame(results)


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("study", choices=["sentiment", "tables"])
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    study = sentiment if args.study == "sentiment" else tables
    results = study(args.data, args.seeds)
    results.round(4).to_csv(args.out / f"{args.study}.csv", index=False)
    means = results.drop(columns="seed").groupby(["n_labels", "arm"], sort=False)
    print(means.mean(numeric_only=True).sort_index().round(4).to_string())


if __name__ == "__main__":
    main()
