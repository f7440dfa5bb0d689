"""How honest the default classifiers' probabilities are on noisy data, beside peers.

    python benchmarks/calibration.py STUDY... --data DIR [--seeds 3]

tables      every model at 30, 100 and 300 labels, random and picked by auto_sampling
posteriors  the other posteriors, at 100 random labels
picks       BALD and EPIG against margins, to 150 labels
images      the default CNN at 300 random labels, with and without calibration
report      only print the tables

Scores are added to results/calibration/STUDY.csv as they come, and those that are
there are not computed again. `_tables` and `_common` name the data's sources. For
every model, the log loss counts a probability below 0.001 as 0.001: a peer gives 0 to
a class that it has not seen.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from _common import POSTERIORS, class_proba, load_images, quality
from _tables import HELD_OUT, NAMES, TUNING, load_table
from filelock import FileLock
from modAL.models import ActiveLearner
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Bunch

from skbayes_al import BNNClassifier, GPClassifier, strategies
from skbayes_al._utils import write_atomically

KEYS = ["data", "seed", "model", "picks"]
COUNTS = [30, 100, 300]
ROUNDS = [15, 30, 60, 100, 180, 300]
OURS = {
    "net": BNNClassifier,
    "net, uncalibrated": partial(BNNClassifier, calibration=None),
    "process": GPClassifier,
}
PEERS = {
    "forest": RandomForestClassifier,
    # The default leaves of 20 rows could not split 30, and its rate overfits.
    "boosting": partial(
        HistGradientBoostingClassifier,
        min_samples_leaf=5,
        max_depth=3,
        max_iter=50,
        learning_rate=0.05,
        l2_regularization=1,
    ),
    "logistic": LogisticRegression,
    "logistic, C=0.3": partial(LogisticRegression, C=0.3),
}
Task = tuple[tuple, Callable[[], Iterator[dict]]]


def build(name: str, data: Bunch, seed: int) -> Any:
    if name == "frequencies":
        return DummyClassifier()
    if name in PEERS:
        return PEERS[name](random_state=seed)
    kind = OURS.get(name) or partial(BNNClassifier, posterior=name)
    return kind(classes=np.unique(np.r_[data.y_train, data.y_test]), random_state=seed)


def scores(model: Any, data: Bunch, rows: Any) -> dict:
    y = data.y_test
    n_classes = 1 + max(y.max(), data.y_train.max())
    found = quality(y, class_proba(model, data.X_test, n_classes))
    return {
        "n_labels": len(rows),
        "log_loss": found["log_loss"],
        "calibration_error": found["calibration_error"],
        "accuracy": 100 * found["accuracy"],
    }


def on_random(name: str, data: Bunch, seed: int, counts: list[int]) -> Iterator[dict]:
    for n in counts:
        if n <= len(data.y_train):  # the pool is shuffled
            model, start = build(name, data, seed), time.process_time()
            model.fit(data.X_train[:n], data.y_train[:n])
            seconds = time.process_time() - start
            yield scores(model, data, range(n)) | {"fit_seconds": seconds}


def on_picked(
    name: str, data: Bunch, seed: int, strategy: str, rounds: list[int]
) -> Iterator[dict]:
    """Let the model pick its own rows, after a first random round with two classes."""
    X, y = data.X_train, data.y_train
    first = {*range(rounds[0] - 1), max(rounds[0] - 1, np.argmax(y != y[0]))}
    asked, pick = sorted(first), getattr(strategies, f"{strategy}_sampling")
    learner = ActiveLearner(build(name, data, seed), pick, X[asked], y[asked])
    for n in [n for n in rounds[1:] if n <= len(y)]:
        positions, rows = learner.query(X, n_instances=n - len(asked), exclude=asked)
        learner.teach(rows, y[positions])
        asked.extend(positions)
        if n in COUNTS or strategy != "auto":
            yield scores(learner.estimator, data, asked)


def table_tasks(study: str, args: argparse.Namespace) -> Iterator[Task]:
    for seed in range(args.seeds):
        for table in args.table or NAMES:
            data, key = load_table(table, args.data, seed), (table, seed)
            if study == "tables":
                for name in [*OURS, *PEERS, "frequencies"]:
                    run = partial(on_random, name, data, seed, COUNTS)
                    yield (*key, name, "random"), run
                    if name != "frequencies":
                        run = partial(on_picked, name, data, seed, "auto", ROUNDS)
                        yield (*key, name, "auto"), run
            elif study == "posteriors":
                for name in [*POSTERIORS, "frequencies"]:
                    run = partial(on_random, name, data, seed, [100])
                    yield (*key, name, "random"), run
            else:
                rounds = [30, 60, 90, 120, 150]
                for name in ("process", "net"):
                    for arm in ("margin", "bald", "epig"):
                        run = partial(on_picked, name, data, seed, arm, rounds)
                        yield (*key, name, arm), run


def image_tasks(args: argparse.Namespace) -> Iterator[Task]:
    for source in ("mnist", "cifar10"):
        images = load_images(source, args.data)
        for seed in range(args.seeds):
            rows = np.random.default_rng(seed).permutation(len(images.y_train))[:300]
            data = Bunch(X_test=images.X_test[:2000], y_test=images.y_test[:2000])
            data.update(X_train=images.X_train[rows], y_train=images.y_train[rows])
            for name in ("net", "net, uncalibrated"):
                run = partial(on_random, name, data, seed, [300])
                yield (source, seed, name, "random"), run


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=KEYS)


def run_study(study: str, args: argparse.Namespace) -> None:
    path = args.out / f"{study}.csv"
    for key, run in (
        image_tasks(args) if study == "images" else table_tasks(study, args)
    ):
        done = (read(path)[KEYS] == list(key)).all(axis=1).any()
        if done or (args.model and key[2] not in args.model):
            continue
        rows = [dict(zip(KEYS, key, strict=True)) | found for found in run()]
        with FileLock(path.with_suffix(".lock")):
            table = pd.DataFrame([*read(path).to_dict("records"), *rows])
            write_atomically(path, table.round(4).to_csv(index=False))


def table_report(found: pd.DataFrame) -> Iterator[str]:
    def means(rows: pd.DataFrame, column: str) -> str:
        table = rows.pivot_table(column, "model", ["picks", "n_labels"], sort=False)
        return table.round(1 if column == "accuracy" else 3).to_string()

    for title, tables in [("all", NAMES), ("tuning", TUNING), ("held-out", HELD_OUT)]:
        rows = found[found.data.isin(tables)]
        for column in ("log_loss", "calibration_error", "accuracy"):
            if len(rows):
                yield f"{column}, {title} tables\n{means(rows, column)}"
    if "frequencies" not in set(found.model):
        return
    found = found[found.n_labels >= 100]
    loss = found.pivot_table("log_loss", ["data", "n_labels"], ["model", "picks"])
    excess = loss.sub(loss["frequencies", "random"], axis=0)
    worst = pd.DataFrame({"excess": excess.max().round(3), "where": excess.idxmax()})
    yield f"log loss above the frequencies', worst table from 100 labels\n{worst}"


def picks_report(found: pd.DataFrame) -> Iterator[str]:
    yield "minus margins: mean over 60 to 150 labels, 95% interval over the tables"
    for (model, column), rows in found.melt(KEYS, ["accuracy", "log_loss"]).groupby(
        ["model", "variable"]
    ):
        means = rows.pivot_table("value", "data", "picks").dropna()
        for arm in ("bald", "epig"):
            test = stats.ttest_rel(means[arm], means["margin"])
            low, high = test.confidence_interval()
            gap = (means[arm] - means["margin"]).mean()
            yield f"{model}, {column}, {arm}: {gap:+.3f} ({low:+.3f} to {high:+.3f})"


def report(folder: Path) -> Iterator[str]:
    for study in ("tables", "posteriors", "picks", "images"):
        if (found := read(folder / f"{study}.csv")).empty:
            continue
        seeds = found.groupby("model", sort=False).seed.nunique().to_dict()
        yield f"== {study}; seeds: {seeds}"
        if study == "tables":
            yield from table_report(found)
        elif study == "picks":
            yield from picks_report(found)
        else:
            groups = ["data", "model"] if study == "images" else ["model"]
            means = found.groupby(groups, sort=False).mean(numeric_only=True)
            yield means.drop(columns="seed").round(3).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    studies = ["tables", "posteriors", "picks", "images", "report"]
    parser.add_argument("study", nargs="+", choices=studies)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--table", action="append", choices=NAMES)
    parser.add_argument("--model", action="append")
    default = Path(__file__).with_name("results") / "calibration"
    parser.add_argument("--out", type=Path, default=default)
    args = parser.parse_args()
    args.out.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    for study in args.study:
        if study != "report":
            run_study(study, args)
    text = "\n\n".join(report(args.out)) + "\n"
    write_atomically(args.out / "report.txt", text)
    print(text)


if __name__ == "__main__":
    main()
