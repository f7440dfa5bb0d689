"""How much does a CNN gain by learning from the unlabelled pool?

    python -m benchmarks.label_efficiency.pool_learning [--data DATA] --jobs 2

The model is the built-in CNN, with "affine" augmentation for MNIST and "flip_crop" for
CIFAR-10. Each run starts from no labels, and the pool holds training images only. The
labels are picked by auto_sampling in modAL's own ActiveLearner, from 10,000 random
candidates a round, or drawn at random. Either set is also fitted without the pool.
"pixels" takes the first picks by pixel distances, in place of the learnt features. In
the study "rare", five of MNIST's classes are 20 times as rare in the pool.

Scores are on all test images, for three seeds. The method's constants were chosen on
images held out of the training sets. The committed results are from an NVIDIA H100
(``--device cuda``) that ran other jobs too, so their seconds are no guide.

Data: MNIST (LeCun, Cortes and Burges) and CIFAR-10 (Krizhevsky, Nair and Hinton). For
the addresses, see shared/images.py.
"""

import argparse
import csv
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
import torch
from modAL.models import ActiveLearner
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.curve_studies import rare
from benchmarks.shared.images import load_images
from benchmarks.shared.results import note_resumed
from benchmarks.shared.scores import class_proba, quality
from benchmarks.shared.timing import machine
from skbayes_al import BNNClassifier
from skbayes_al.strategies import auto_sampling

KEYS = ["study", "seed", "picks", "pool", "labels"]
SCORES = ["accuracy", "calibration_error", "confidence", "classes", "seconds"]
COLUMNS = [*KEYS, *SCORES, "query_seconds", "rows"]
FILE = "fits.csv"


@dataclass(frozen=True)
class Study:
    data: str
    augment: str
    rounds: tuple[int, ...]
    compared: tuple[int, ...]  # with random labels, and with the fit without the pool


STUDIES = {
    "mnist": Study("mnist", "affine", (20, 30, 60, 100), (20, 30, 100)),
    "cifar10": Study("cifar10", "flip_crop", (150, 300), (300,)),
    "rare": Study("mnist", "affine", (50, 150, 300), (300,)),
}


class Run:
    """One study's fits for one seed."""

    def __init__(self, name: str, seed: int, args: argparse.Namespace) -> None:
        self.name, self.seed, self.study = name, seed, STUDIES[name]
        self.out = args.out / FILE
        self.data = data = load_images(self.study.data, args.data)
        self.X, self.y = data.X_train, data.y_train
        if name == "rare":
            self.X, self.y = rare(self.X, self.y)
        self.model = BNNClassifier(
            augment=self.study.augment, random_state=seed, device=args.device
        )
        # With one thread, processor time is what an idle machine would take.
        alone = args.threads == 1 and args.device == "cpu"
        self.clock = time.process_time if alone else time.perf_counter
        self.done = {
            tuple(row[KEYS]): list(map(int, row["rows"].split()))
            for _, row in pd.read_csv(self.out).iterrows()
        }

    def run(self) -> None:
        asked = self.loop()
        drawn = np.random.default_rng(self.seed).permutation(len(self.y))
        for n in self.study.compared:
            self.fit("auto", False, asked[:n])
            self.fit("random", True, drawn[:n])
            self.fit("random", False, drawn[:n])
        if self.name == "mnist":
            by_pixels = clone(self.model).set_params(augment=None)
            first = auto_sampling(by_pixels, self.X, 20, random_state=self.seed)
            self.fit("pixels", True, first)

    def loop(self) -> list[int]:
        keys = [(self.name, self.seed, "auto", True, n) for n in self.study.rounds]
        if keys[-1] in self.done:
            return self.done[keys[-1]]
        learner, X, y = ActiveLearner(clone(self.model), auto_sampling), self.X, self.y
        asked: list[int] = []
        for key in keys:
            start = self.clock()
            new, rows = learner.query(
                X, key[-1] - len(asked), exclude=asked, subsample=10_000
            )
            middle = self.clock()
            learner.teach(rows, y[new], X_unlabeled=X)
            asked += new.tolist()
            seconds = self.clock() - middle
            self.record(key, learner.estimator, asked, seconds, middle - start)
        return asked

    def fit(self, picks: str, pool: bool, rows: Any) -> None:
        if (key := (self.name, self.seed, picks, pool, len(rows))) in self.done:
            return
        start, given = self.clock(), self.X if pool else None
        model = clone(self.model).fit(self.X[rows], self.y[rows], X_unlabeled=given)
        self.record(key, model, rows, self.clock() - start, 0)

    def record(self, key: tuple, model: Any, rows: Any, *seconds: float) -> None:
        if key in self.done:
            return
        proba = class_proba(model, self.data.X_test, 10)
        found = quality(self.data.y_test, proba)
        scores = found["accuracy"], found["calibration_error"], proba.max(1).mean()
        line = [*key, *np.round(scores, 4), len(model.classes_), *np.round(seconds, 1)]
        print(*line, flush=True)
        with self.out.open("a", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow([*line, " ".join(map(str, rows))])


def work(name: str, seed: int, args: argparse.Namespace) -> None:
    torch.set_num_threads(args.threads)
    with threadpool_limits(args.threads):
        Run(name, seed, args).run()


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--threads", type=int, default=1, help="in each process")
    args = parser.parse_args()
    note_resumed(path := args.out / FILE)
    if not path.exists():
        path.write_text(",".join(COLUMNS) + "\n")

    runs = [(name, seed) for seed in args.seeds for name in args.studies]
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        for future in [pool.submit(work, *run, args) for run in runs]:
            future.result()
    torch.set_num_threads(args.threads)
    print(machine(), f"on {args.device}")
    groups = pd.read_csv(path).groupby(["study", "labels", "picks", "pool"])
    table = groups[SCORES].mean().join(groups["accuracy"].agg(["min", "max", "count"]))
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
