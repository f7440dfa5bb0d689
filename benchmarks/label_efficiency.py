"""Accuracy or error against labels, from none, through modAL's own ActiveLearner.

    python benchmarks/label_efficiency.py --data DIR [--study NAME]... [--seeds N]

Curves are added to results/labels/curves.csv as they finish, and those that are there
are not run again, so delete the file after changing the package. The studies named
pool/*, tables/* and so on each have a file beside it, and `--study tables` runs all
of a kind. Then the tables are printed and the figure drawn. Every label that a
model sees is counted. With --held-out, training rows stand in for the test rows, for
choosing settings. `_label_studies` has the studies and names the data's sources.

An arm is one of our strategies or of `_peers`, after any of these prefixes:

    smoothed+  features pass through a NeighborSmoother fitted on the pool
    names+     the classes' names that are near the pool are taught first, each moved
               halfway to its ten nearest rows
    codes+     "class 0", "class 1" and so on are taught first, without that check
    forest+    a random forest takes the place of the study's model
"""

import argparse
from copy import deepcopy
from functools import lru_cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _common import class_proba, quality
from _label_studies import STUDIES, Study
from _peers import PEERS, SELF_STARTING
from filelock import FileLock
from modAL.models import ActiveLearner
from scipy import stats
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import root_mean_squared_error
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils import Bunch

from skbayes_al import strategies
from skbayes_al._utils import write_atomically
from skbayes_al.embedding import NeighborSmoother, TextEmbedder

KEYS = ["study", "arm", "seed", "n_labels"]
PARTS = ("", "pool", "tables", "regression", "regression-net")
NEAR = 0.5  # the cosine with some pool row that a name needs, as in the manual


@lru_cache(1)
def load(name: str, folder: Path | None, held_out: bool, split: int) -> Bunch:
    return STUDIES[name].load(folder, held_out, split)


def smoothed(data: Bunch) -> Bunch:
    """Transform once: a Pipeline gives the same rows, and repeats the work."""
    if "smoothed" not in data:
        smooth = NeighborSmoother().fit(data.X_train).transform
        rows = {key: smooth(data[key]) for key in ("X_train", "X_test")}
        data.smoothed = Bunch(**data | rows, smooth=smooth)
    return data.smoothed


def first_rows(data: Bunch, prefixes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Give the embedded names that an arm teaches first, and their classes."""
    classes = np.arange(len(data.names))
    if "codes" in prefixes:
        X = TextEmbedder().transform([f"class {i}" for i in classes])
    else:
        X = TextEmbedder().transform(data.names)
        similarity = cosine_similarity(X, data.X_train)
        near = similarity.max(axis=1) > NEAR
        X = (X + data.X_train[np.argsort(-similarity)[:, :10]].mean(axis=1)) / 2
        X, classes = X[near], classes[near]
    return smoothed(data).smooth(X) if "smoothed" in prefixes else X, classes


def measure(study: Study, learner: ActiveLearner, data: Bunch) -> dict[str, float]:
    X, y = data.X_test, data.y_test
    if study.part.startswith("regression"):
        return {"rmse": root_mean_squared_error(y, learner.predict(X))}
    if not study.part:
        return {"accuracy": learner.score(X, y)}
    n_classes = max(y.max(), data.y_train.max()) + 1
    return quality(y, class_proba(learner.estimator, X, n_classes))


def curve(study: Study, data: Bunch, arm: str, seed: int) -> list[dict[str, float]]:
    *prefixes, strategy = arm.split("+")
    model = RandomForestClassifier() if "forest" in prefixes else clone(study.model)
    if study.part and "classes" in model.get_params():
        model.set_params(classes=np.union1d(data.y_train, data.y_test))
    learner, asked, scores = ActiveLearner(model.set_params(random_state=seed)), [], []
    if {"names", "codes"} & set(prefixes):
        learner.teach(*first_rows(data, prefixes))
    data = smoothed(data) if "smoothed" in prefixes else data
    if learner.X_training is not None and 0 in study.scored:
        scores.append({"n_labels": 0, **measure(study, learner, data)})
    X, y = data.X_train, data.y_train
    # Random picks need no model, so they skip the rounds that are not scored.
    for n_labels in filter(
        None, study.scored if strategy == "random" else study.rounds
    ):
        n = n_labels - len(asked)
        starts = asked or strategy == "random" or strategy in SELF_STARTING
        name = strategy if starts else study.first
        if name in PEERS:
            picks = PEERS[name](learner, X, y, asked, n, seed)
        else:
            learner.query_strategy = getattr(strategies, f"{name}_sampling")
            options = {"exclude": asked, "subsample": study.subsample}
            picks = learner.query(X, n_instances=n, **options)[0]
        if not starts:  # arms that start alike share that fit
            shared = data.setdefault("first_fits", {})
            if (key := (*prefixes, seed)) not in shared:
                learner.teach(X[picks], y[picks])
                shared[key] = learner
            learner = deepcopy(shared[key])
        else:
            learner.teach(X[picks], y[picks])
        asked.extend(picks)
        if n_labels in study.scored:
            scores.append({"n_labels": n_labels, **measure(study, learner, data)})
    return scores


def file_of(part: str, out: Path) -> Path:
    return out.with_stem(f"{out.stem}-{part}") if part else out


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=KEYS)


def run(name: str, args: argparse.Namespace) -> None:
    study = STUDIES[name]
    path = file_of(study.part, args.out)
    for seed in range(args.seeds or study.seeds):
        for arm in args.arm or study.arms:
            if (read(path)[KEYS[:3]] == [name, arm, seed]).all(axis=1).any():
                continue
            data = load(name, args.data, args.held_out, seed * study.split_by_seed)
            key = {"study": name, "arm": arm, "seed": seed}
            rows = [key | scores for scores in curve(study, data, arm, seed)]
            with FileLock(args.out.with_suffix(".lock")):
                table = pd.DataFrame([*read(path).to_dict("records"), *rows]).round(4)
                write_atomically(path, table.to_csv(index=False))
            print(table.tail(len(rows)).to_string(header=False), flush=True)


def interval(values: pd.Series) -> pd.Series:
    """Give the mean with its 95% interval, for each number of labels."""
    groups = values.dropna().groupby("n_labels")
    half = groups.sem() * stats.t.ppf(0.975, groups.count() - 1)
    return groups.mean().map("{:+.1f}".format) + " ± " + half.map("{:.1f}".format)


def report(title: str, rows: pd.DataFrame, measure: str) -> None:
    """Print means over studies and seeds, and auto's paired leads in percent.

    Intervals cover the variation between the studies, or between a lone one's seeds.
    """
    percent = measure in ("accuracy", "below_random")
    wide = rows.pivot_table(measure, ["n_labels", "study", "seed"], "arm")
    wide *= 100 if percent else 1
    unit = ["n_labels", "study" if rows["study"].nunique() > 1 else "seed"]
    table = wide.groupby("n_labels").mean().round(1 if percent else 3)
    for arm in wide.columns if percent else []:
        alike = arm[: arm.rfind("+") + 1] + "auto"  # the same model, if it has that arm
        if (ours := alike if alike in wide else "auto") in wide and ours != arm:
            lead = (wide[ours] - wide[arm]).groupby(unit).mean()
            table[f"{ours} - {arm}"] = interval(lead)
    table = table.T.assign(seeds=rows.groupby("arm")["seed"].nunique().astype(str))
    print(f"\n{title}: {measure}\n{table.to_string(na_rep='')}")


def report_part(part: str, results: pd.DataFrame) -> None:
    measures = list(results.columns.drop(KEYS))
    if part.startswith("regression"):
        baseline = results["rmse"].where(results["arm"] == "random")
        alike = [results[key] for key in ("study", "seed", "n_labels")]
        baseline = baseline.groupby(alike).transform("mean")
        results = results.assign(below_random=1 - results["rmse"] / baseline)
        measures = ["below_random"]
    if part in PARTS[2:]:
        index = ["study", "n_labels"]
        print(f"\n{results.pivot_table(results.columns[4], index, 'arm').round(3)}")
        tuned = results["study"].map(lambda name: STUDIES[name].tuned_on)
        groups = [(part, results), (f"{part} not tuned on", results[~tuned])]
    else:
        groups = list(results.groupby("study", sort=False))
    for title, rows in groups:
        for measure in measures if len(rows) else []:
            report(title, rows, measure)


def draw(results: pd.DataFrame, path: Path) -> None:
    models = {
        "mnist": "",
        "pool/cifar10": "smoothed+",
        "cats-dogs": "",
        "pool/banking77": "smoothed+names+",
    }
    figure, axes = plt.subplots(1, 4, figsize=(12, 3), layout="constrained")
    for (name, model), ax in zip(models.items(), axes, strict=True):
        study = STUDIES[name]
        shown = (results["study"] == name) & (results["n_labels"] <= max(study.rounds))
        for arm, color in [("auto", "C0"), ("random", "grey")]:
            rows = results[shown & (results["arm"] == model + arm)]
            band = (100 * rows["accuracy"]).groupby(rows["n_labels"])
            ax.plot(band.mean(), "o-", color=color, label=f"{arm}_sampling")
            low, high = band.min(), band.max()
            ax.fill_between(low.index, low, high, color=color, alpha=0.2, linewidth=0)
        ax.set(
            title=f"{study.title}\n{', '.join(model.split('+')[:-1])}", xlabel="labels"
        )
    axes[0].set_ylabel("test accuracy, %")
    axes[0].legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder with the data sets")
    parser.add_argument("--study", action="append", choices=[*STUDIES, *PARTS[1:]])
    parser.add_argument("--arm", action="append", help="in place of the study's own")
    parser.add_argument("--seeds", type=int, help="in place of the study's own")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    file = "held_out.csv" if args.held_out else "curves.csv"
    args.out = args.out or Path(__file__).parent / "results" / "labels" / file
    args.out.parent.mkdir(parents=True, exist_ok=True)
    for asked in args.study or STUDIES:
        for name, study in STUDIES.items():
            if asked in (name, study.part):
                run(name, args)
    parts = {part: read(file_of(part, args.out)) for part in PARTS}
    parts = {part: results for part, results in parts.items() if len(results)}
    for part, results in parts.items():
        report_part(part, results)
    if not args.held_out and parts.keys() & {"", "pool"}:
        draw(pd.concat(parts.values()), args.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
