"""How good are the default classifiers' probabilities on noisy data, beside peers'?

    python -m benchmarks.probabilities.calibration STUDY... --data DATA

- tables: every model at 30, 100 and 300 labels, on two splits of 15 tables. The labels
  are random, or each model picks its own with auto_sampling. A pool that is too small
  for 300 labels is left out there.
- posteriors: the calibrated built-in net with each posterior, at 100 random labels, on
  one split.
- picks: BALD and EPIG against margin sampling, from 30 random labels in four batches of
  30, on one split. The paired 95% intervals are over the tables.
- images: the built-in CNN at 300 random labels, with and without calibration, on 2,000
  test images, for three seeds.

A third of a table's rows, at most 1,000, are for testing. The peers are scikit-learn's,
as in shared/classifiers.py. For every model, the log loss counts a probability below
0.001 as 0.001, because a peer gives 0 to a class that it has not seen. The package's
constants were chosen on seven of the tables, so the other eight are also reported
alone. Times are CPU seconds on one thread.

Data: UCI tables, MNIST (LeCun, Cortes and Burges) and CIFAR-10 (Krizhevsky, Nair and
Hinton). For the makers and addresses, see tables.py and images.py in shared/.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from scipy import stats
from sklearn.utils import Bunch

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.classifiers import PEERS, POSTERIORS, build, on_random, scores
from benchmarks.shared.images import load_images
from benchmarks.shared.results import Results, saved_output
from benchmarks.shared.tables import HELD_OUT, NAMES, TUNING, load_table
from skbayes_al import strategies

KEYS = ["data", "seed", "model", "picks"]
COUNTS = [30, 100, 300]
ROUNDS = [15, 30, 60, 100, 180, 300]
OURS = ("net", "net, uncalibrated", "process")
SEEDS = {"tables": 2, "posteriors": 1, "picks": 1, "images": 3}
Task = tuple[tuple, Callable[[], Iterator[dict]]]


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
            yield scores(learner.estimator, data, len(asked))


def table_tasks(study: str, args: argparse.Namespace) -> Iterator[Task]:
    for seed in range(args.seeds or SEEDS[study]):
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
        for seed in range(args.seeds or SEEDS["images"]):
            rows = np.random.default_rng(seed).permutation(len(images.y_train))[:300]
            data = Bunch(X_test=images.X_test[:2000], y_test=images.y_test[:2000])
            data.update(X_train=images.X_train[rows], y_train=images.y_train[rows])
            for name in ("net", "net, uncalibrated"):
                run = partial(on_random, name, data, seed, [300])
                yield (source, seed, name, "random"), run


def run_study(study: str, args: argparse.Namespace) -> None:
    results = Results(args.out / f"{study}.csv", KEYS)
    tasks = image_tasks(args) if study == "images" else table_tasks(study, args)
    for key, run in tasks:
        if key not in results and (not args.model or key[2] in args.model):
            results.add(key, *run())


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
    for study in SEEDS:
        if not (path := folder / f"{study}.csv").exists():
            continue
        found = pd.read_csv(path)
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
    parser = make_parser(__doc__, __file__)
    parser.add_argument("study", nargs="+", choices=SEEDS)
    parser.add_argument("--seeds", type=int, help="in place of the study's own")
    parser.add_argument("--table", action="append", choices=NAMES)
    parser.add_argument("--model", action="append")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for study in args.study:
        run_study(study, args)
    with saved_output(args.out / "report.txt"):
        print(*report(args.out), sep="\n\n")


if __name__ == "__main__":
    main()
