"""Accuracy against labels, from none, through modAL's own ActiveLearner.

    python benchmarks/label_efficiency.py --data DIR [--study NAME]... [--seeds 3]

Curves are added to results/labels/curves.csv as they finish, and those that are there
are not run again, so delete the file after changing the package. Then the table is
printed and the figure drawn. Every label that a model sees is counted. With --held-out,
2,000 training rows stand in for the test rows, for choosing settings. `_label_studies`
has the studies and names the data's sources. The arms named skactiveml_* need `pip
install scikit-activeml`.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _label_studies import STUDIES, Study
from filelock import FileLock
from modAL.models import ActiveLearner
from scipy import stats
from sklearn.base import clone
from sklearn.utils import Bunch

from skbayes_al import strategies
from skbayes_al._atomic import write_atomically

COLUMNS = ["study", "arm", "seed", "n_labels", "accuracy"]


def our_picks(
    arm: str, learner: ActiveLearner, data: Bunch, asked: list[int], **options
) -> np.ndarray:
    # Strategies that need a model start where auto_sampling does.
    name = arm if asked or arm == "random" else "auto"
    learner.query_strategy = getattr(strategies, f"{name}_sampling")
    return learner.query(data.X_train, exclude=asked, **options)[0]


def peer_picks(
    arm: str, model, data: Bunch, asked: list[int], n_instances: int, seed: int
) -> np.ndarray:
    from skactiveml import pool
    from skactiveml.classifier import SklearnClassifier

    known = np.full(len(data.y_train), np.nan)
    known[asked] = data.y_train[asked]
    name = arm.removeprefix("skactiveml_")
    options = {"batch_size": n_instances}
    if name != "TypiClust":
        classes = np.unique(data.y_train)
        options["clf"] = SklearnClassifier(model, classes=classes, random_state=seed)
    return getattr(pool, name)(random_state=seed).query(data.X_train, known, **options)


def curve(study: Study, data: Bunch, arm: str, seed: int) -> dict[int, float]:
    model = clone(study.model).set_params(random_state=seed)
    learner, asked, scores = ActiveLearner(clone(model)), [], {}
    # Random picks need no model, so they skip the rounds that are not scored.
    for n_labels in study.scored if arm == "random" else study.rounds:
        n = n_labels - len(asked)
        if arm.startswith("skactiveml_"):
            picks = peer_picks(arm, model, data, asked, n, seed)
        else:
            options = {"n_instances": n, "subsample": study.subsample}
            picks = our_picks(arm, learner, data, asked, **options)
        learner.teach(data.X_train[picks], data.y_train[picks])
        asked.extend(picks)
        if n_labels in study.scored:
            scores[n_labels] = learner.score(data.X_test, data.y_test)
    return scores


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=COLUMNS)


def run(name: str, args: argparse.Namespace) -> None:
    study, data = STUDIES[name], None
    for seed in range(args.seeds):
        for arm in args.arm or study.arms:
            if (read(args.out)[COLUMNS[:3]] == [name, arm, seed]).all(axis=1).any():
                continue
            data = data or study.load(args.data, args.held_out)
            scores = curve(study, data, arm, seed)
            rows = [(name, arm, seed, n, round(s, 4)) for n, s in scores.items()]
            with FileLock(args.out.with_suffix(".lock")):
                rows = [*read(args.out).itertuples(index=False), *rows]
                table = pd.DataFrame(rows, columns=COLUMNS)
                write_atomically(args.out, table.to_csv(index=False))
            print(name, arm, seed, scores, flush=True)


def report(results: pd.DataFrame) -> None:
    """Print mean accuracies, and auto's paired lead with a 95% interval."""
    for name, rows in results.groupby("study", sort=False):
        wide = 100 * rows.pivot_table("accuracy", ["n_labels", "seed"], "arm")
        table = wide.groupby("n_labels").mean().round(1)
        for arm in wide.columns.drop("auto", errors="ignore") if "auto" in wide else []:
            lead = (wide["auto"] - wide[arm]).dropna().groupby("n_labels")
            half = lead.sem() * stats.t.ppf(0.975, lead.count() - 1)
            table[f"auto - {arm}"] = (
                lead.mean().map("{:+.1f}".format) + " ± " + half.map("{:.1f}".format)
            )
        print(f"\n{name}, {rows['seed'].nunique()} seeds\n{table.T.to_string()}")


def draw(results: pd.DataFrame, path: Path) -> None:
    names = ["mnist", "cifar10", "cats-dogs", "banking77"]
    figure, axes = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")
    for name, ax in zip(names, axes, strict=True):
        for arm, color in [("auto", "C0"), ("random", "grey")]:
            rows = results[(results["study"] == name) & (results["arm"] == arm)]
            band = (100 * rows["accuracy"]).groupby(rows["n_labels"])
            ax.plot(band.mean(), "o-", color=color, label=f"{arm}_sampling")
            low, high = band.min(), band.max()
            ax.fill_between(low.index, low, high, color=color, alpha=0.2, linewidth=0)
        ax.set(title=STUDIES[name].title, xlabel="labels")
    axes[0].set_ylabel("test accuracy, %")
    axes[0].legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder with the data sets")
    parser.add_argument("--study", action="append", choices=STUDIES)
    parser.add_argument("--arm", action="append", help="in place of the study's own")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    file = "held_out.csv" if args.held_out else "curves.csv"
    args.out = args.out or Path(__file__).parent / "results" / "labels" / file
    args.out.parent.mkdir(parents=True, exist_ok=True)
    for name in args.study or STUDIES:
        run(name, args)
    report(read(args.out))
    if not args.held_out:
        draw(read(args.out), args.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
