"""How much more accurate is a model with auto_sampling's picks than with others?

    pip install scikit-activeml && pip install --no-deps bmdal-reg dill
    python -m benchmarks.label_efficiency.learning_curves --data DATA [--study NAME]...

Each loop starts from no labels and runs in modAL's own ActiveLearner. Every label is
counted, none is kept for validation, and test rows never join the pool.
shared/curve_studies.py has each study's model, batches, arms and seeds (three or five).
A lead is paired by seed. Its 95% t interval covers the variation between seeds, or
between tables, and not that of the test rows. A row's log loss is capped at that of a
probability of 0.001.

- mnist*, digits and cifar10-pixels: the built-in CNN, uncalibrated unless the name says
  otherwise. The committed results are from an NVIDIA H100.
- pool/*: GPClassifier on pretrained features, plain or smoothed over the pool. The
  image sets have a pool of 10,000 and 2,000 test rows. In a *-rare pool, some classes
  keep a twentieth of their rows, and the test rows stay balanced.
- *-peers: scikit-activeml 1.0.1's strategies with default settings, all teaching
  scikit-learn's logistic regression on the same features. Banking77's pool is cut to
  2,500 rows, which hardly exceeds auto_sampling's shortlist, so its seeds score alike.
- tables/*: 15 tables, with five splits each. ``--study tables`` runs them all, as
  ``--study pool`` runs pool/*.

A strategy that needs a model gets auto_sampling's first batch. An arm is one of our
strategies or of shared/peer_strategies.py, after any of these prefixes:

    smoothed+  features pass through a NeighborSmoother fitted on the pool
    names+     the classes' names that are near the pool are taught first, each moved
               halfway to its ten nearest rows; they are not counted as labels
    codes+     "class 0", "class 1" and so on are taught first, without that check
    forest+    a default random forest takes the place of the study's model

Tuning used held-out training rows, as ``--held-out`` does: of Banking77 and MNIST for
auto_sampling's constants, of MNIST for augmentation and the training schedule, and of
Banking77 and CIFAR-10 for smoothing and names. Seven of the tables had a part in
choosing GPClassifier's constants, so the other eight are also reported alone.

Data: MNIST (LeCun, Cortes and Burges), CIFAR-10 (Krizhevsky, Nair and Hinton), cats and
dogs (Elson et al. 2007), Banking77 (PolyAI), UCI tables, and scikit-learn's digits
(Alpaydin and Kaynak). For the addresses, see images.py, features.py and tables.py in
shared/.
"""

import argparse
from copy import deepcopy
from functools import lru_cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils import Bunch

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.curve_studies import STUDIES, Study
from benchmarks.shared.peer_strategies import PEERS, SELF_STARTING
from benchmarks.shared.results import Results, saved_output
from benchmarks.shared.scores import class_proba, half_width, quality
from skbayes_al import strategies
from skbayes_al.embedding import NeighborSmoother, TextEmbedder

KEYS = ["study", "arm", "seed"]
PARTS = ("", "pool", "tables")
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
        name = strategy if starts else "auto"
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


def run(name: str, results: Results, args: argparse.Namespace) -> None:
    study = STUDIES[name]
    for seed in range(args.seeds or study.seeds):
        for arm in args.arm or study.arms:
            if (key := (name, arm, seed)) not in results:
                data = load(name, args.data, args.held_out, seed * study.split_by_seed)
                results.add(key, *curve(study, data, arm, seed))
                print(*key, "is done", flush=True)


def interval(values: pd.Series) -> pd.Series:
    """Give the mean with its 95% interval, for each number of labels."""
    groups = values.dropna().groupby("n_labels")
    half = half_width(groups)
    return groups.mean().map("{:+.1f}".format) + " ± " + half.map("{:.1f}".format)


def report(title: str, rows: pd.DataFrame, measure: str) -> None:
    """Print means over studies and seeds, and auto's paired leads in percent.

    Intervals cover the variation between the studies, or between a lone one's seeds.
    """
    percent = measure == "accuracy"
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
    measures = list(results.columns.drop([*KEYS, "n_labels"]))
    if part == "tables":
        index = ["study", "n_labels"]
        print(f"\n{results.pivot_table('accuracy', index, 'arm').round(3)}")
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
        "pool/banking77": "smoothed+names+",
    }
    figure, axes = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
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
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--study", action="append", choices=[*STUDIES, *PARTS[1:]])
    parser.add_argument("--arm", action="append", help="in place of the study's own")
    parser.add_argument("--seeds", type=int, help="in place of the study's own")
    parser.add_argument("--held-out", action="store_true")
    args = parser.parse_args()
    stem = "held-out" if args.held_out else "curves"
    parts = {
        part: Results(args.out / f"{stem}{part and '-'}{part}.csv", KEYS)
        for part in PARTS
    }
    for asked in args.study or STUDIES:
        for name, study in STUDIES.items():
            if asked in (name, study.part):
                run(name, parts[study.part], args)
    frames = {part: results.frame for part, results in parts.items() if results.rows}
    with saved_output(args.out / f"{stem}.txt"):
        for part, frame in frames.items():
            report_part(part, frame)
    if not args.held_out and frames.keys() & {"", "pool"}:
        draw(pd.concat(frames.values()), args.out / "curves.png")


if __name__ == "__main__":
    main()
