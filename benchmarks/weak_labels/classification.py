"""How many rows end with the right label, when a person checks a language model's?

    python -m benchmarks.weak_labels.classification STUDY --data DATA

A simulated person checks 50 rows at a time, and a checked row's label is right.
Accuracy is over all rows. The calibration error, with 15 bins, is over the unchecked
ones. There are five seeds, each of which also shuffles the file. The features are the
default text model's.

- commands: the session behind the commands and the page. It keeps a fifth of the rows
  back for audits, and gives all copies of a text one label, though stance's 50 copies
  of one sentence have different truths.
- python: WeakLabelClassifier and auto_sampling in a modAL loop.
- peers: checking the source's least confident rows, which on Banking77 are random ones,
  and checking by cleanlab's ranking from a logistic regression on the same features. It
  needs ``pip install cleanlab``.
- tables: simulated sources on the eight held-out tables of shared/tables.py, with
  checks 20 at a time. The committed results have ``--seeds 3``.

The model's constants were chosen on other sources and sets, some of which share these
texts: crowd workers' answers for the stance sentences, gpt_b and gpt_c, GPT-4o's
sentiment scores in bins, an older model on Banking77's training split, and simulated
sources on the tuning tables. Stance was also scored during development, which led to
changes in the prior on confidences and in the picks, so its figures may be a little
high.

Data, in weak/ under ``--data``:

- stance.csv.gz, with the columns text, truth, gpt4o and gpt4o_confidence: the Global
  Warming Stance Dataset (Luo, Card and Jurafsky 2020), with GPT-4o's answers from
  https://github.com/tijana-zrnic/pac-labels
- banking77.csv.gz, with text, truth, gpt_a, gpt_b and gpt_c: Banking77's test split
  (PolyAI), with three GPT answers from OCaTS (Stogiannidis et al. 2023)
"""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from modAL.models import ActiveLearner
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from benchmarks.shared.arguments import data_file, make_parser
from benchmarks.shared.command_user import open_session
from benchmarks.shared.tables import HELD_OUT, load_table
from skbayes_al import GPClassifier, WeakLabelClassifier
from skbayes_al.embedding import NeighborSmoother, TextEmbedder
from skbayes_al.labeling import (
    Job,
    session_predictions,
)
from skbayes_al.metrics import expected_calibration_error
from skbayes_al.strategies import auto_sampling

BATCH, MARKS = 50, (0, 100, 200, 400)
# Each set's arms, with their weak columns.
ARMS = {
    "stance": {"gpt4o": ["gpt4o"], "noise": ["noise"], "no column": []},
    "banking77": {
        "gpt_a": ["gpt_a"],
        "all three": ["gpt_a", "gpt_b", "gpt_c"],
        "noise": ["noise"],
        "no column": [],
    },
}


def read(folder: Path, name: str, seed: int) -> pd.DataFrame:
    """Shuffle the rows, so that the seed decides which copy of a text is checked."""
    table = pd.read_csv(data_file(folder, f"weak/{name}.csv.gz"), keep_default_na=False)
    return table.sample(frac=1, random_state=seed, ignore_index=True)


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """Return the mean gap between confidence and accuracy, over 15 equal bins."""
    bins = np.minimum(confidence * 15, 14).astype(int)
    return np.abs(np.bincount(bins, is_right - confidence)).sum() / len(bins)


def through_commands(table: pd.DataFrame, weak: list[str], seed: int) -> Iterator[dict]:
    truth = table["truth"].to_numpy(object)
    noise = np.random.default_rng(seed).choice(np.unique(truth), len(truth))
    sure = [name for x in weak if (name := f"{x}_confidence") in table]
    table.assign(noise=noise)[["text", *weak, *sure]].to_csv("data.csv", index=False)
    job = Job(
        Path("data.csv"),
        [Path("labels.csv")],
        seed=seed,
        weak_labels=weak,
        weak_confidences=sure,
    )
    session = open_session(job)
    for n_checks in range(0, MARKS[-1] + 1, BATCH):
        if n_checks:
            rows = session.suggest(BATCH).tolist()
            with session.store.saving():
                for row in rows:
                    session.store.label(row, truth[row])
        if session.refit() and n_checks in MARKS:
            final = session_predictions(session)[0]
            is_right = final["label"].to_numpy() == truth
            rest = (final["source"] == "model").to_numpy()
            confidence = final["confidence"].to_numpy()[rest]
            yield {
                "checks": n_checks,
                "accuracy": is_right.mean(),
                "calibration_error": calibration_error(confidence, is_right[rest]),
            }


def commands(args: argparse.Namespace, seed: int) -> Iterator[dict]:
    for name in args.set or ARMS:
        table = read(args.data, name, seed)
        for arm, weak in ARMS[name].items():
            if args.arm and arm not in args.arm:
                continue
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                found = list(through_commands(table, weak, seed))
            yield from ({"set": name, "arm": arm} | row for row in found)


def python(args: argparse.Namespace, seed: int) -> Iterator[dict]:
    for name in args.set or ARMS:
        table, column = read(args.data, name, seed), next(iter(ARMS[name]))
        embedded = TextEmbedder(progress=False).transform(table["text"])
        X = pd.DataFrame(NeighborSmoother().fit_transform(embedded)).add_prefix("x")
        sure = table.filter([f"{column}_confidence"])
        X, truth = X.join([table[column], sure]), table["truth"].to_numpy(object)
        model = WeakLabelClassifier(
            weak_columns=[column],
            confidence_columns=list(sure) or None,
            classes=np.unique(truth),
            random_state=seed,
        )
        model.fit(X[:0], [], X_unlabeled=X)
        learner, asked = ActiveLearner(model, auto_sampling), []
        for n_checks in range(BATCH, MARKS[-1] + 1, BATCH):
            at, rows = learner.query(X, BATCH, exclude=asked, random_state=seed)
            learner.teach(rows, truth[at], X_unlabeled=X)
            asked.extend(at)
            if n_checks in MARKS:
                proba = np.delete(learner.predict_proba(X), asked, axis=0)
                is_right = model.classes_[proba.argmax(1)] == np.delete(truth, asked)
                yield {
                    "set": name,
                    "arm": column,
                    "checks": n_checks,
                    "accuracy": (is_right.sum() + n_checks) / len(truth),
                    "calibration_error": calibration_error(proba.max(1), is_right),
                }


def peers(args: argparse.Namespace, seed: int) -> Iterator[dict]:
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    for name in args.set or ARMS:
        table, column = read(args.data, name, seed), next(iter(ARMS[name]))
        X = TextEmbedder(progress=False).transform(table["text"])
        classes, truth = np.unique(table["truth"], return_inverse=True)
        source = pd.Index(classes).get_indexer(table[column])
        # With no confidence to go by, the checks are random.
        sure = table.get(f"{column}_confidence", np.zeros(len(X)))
        order = np.lexsort([np.random.default_rng(seed).random(len(X)), sure])
        labels, checked = source.copy(), np.zeros(len(X), bool)
        folds = KFold(5, shuffle=True, random_state=seed)
        for n_checks in range(0, MARKS[-1] + 1, BATCH):
            proba = cross_val_predict(
                LogisticRegression(C=10), X, labels, cv=folds, method="predict_proba"
            )
            if n_checks in MARKS:
                is_least = np.isin(np.arange(len(X)), order[:n_checks])
                flagged = find_label_issues(labels, proba, n_jobs=1) & ~checked
                finals = {
                    "source alone": source,
                    "least confident": np.where(is_least, truth, source),
                    "cleanlab": labels,
                    "cleanlab, relabelled": np.where(flagged, proba.argmax(1), labels),
                }
                for arm, final in finals.items():
                    facts = {"set": name, "arm": arm, "checks": n_checks}
                    yield facts | {"accuracy": (final == truth).mean()}
            quality = get_label_quality_scores(
                labels, proba, method="normalized_margin"
            )
            rows = np.argsort(quality + 2 * checked)[:BATCH]
            labels[rows], checked[rows] = truth[rows], True


def simulated_sources(data, rng: np.random.Generator) -> dict[str, np.ndarray]:
    y = data.y_train
    noise = rng.choice(data.classes, len(y))
    rule = DecisionTreeClassifier(max_leaf_nodes=2 * len(data.classes), random_state=0)
    return {
        "careless": np.where(rng.random(len(y)) < 0.3, noise, y),
        "nearly right": np.where(rng.random(len(y)) < 0.03, noise, y),
        "a rule": rule.fit(data.X_test, data.y_test).predict(data.X_train),
        "noise": noise,
        "misleading": (y + 1) % len(data.classes),
    }


def tables(args: argparse.Namespace, seed: int) -> Iterator[dict]:
    for name in HELD_OUT:
        data = load_table(name, args.data, seed)
        sources = simulated_sources(data, np.random.default_rng(seed))
        for arm, source in (sources | {"no column": None}).items():
            X, y, extra = data.X_train, data.y_train, {}
            model = GPClassifier(classes=data.classes, random_state=seed)
            if source is not None:
                X = np.c_[source, X]
                model = WeakLabelClassifier(
                    weak_columns=[0], classes=data.classes, random_state=seed
                )
                model.fit(X[:0], y[:0], **(extra := {"X_unlabeled": X}))
            learner, asked = ActiveLearner(model, auto_sampling), []
            for n_checks in range(0, 101, 20):
                if n_checks:
                    at, rows = learner.query(X, 20, exclude=asked, random_state=seed)
                    learner.teach(rows, y[at], **extra)
                    asked.extend(at)
                if n_checks == 100 or (extra and not n_checks):
                    rest = np.delete(np.arange(len(y)), asked)
                    proba = learner.predict_proba(X[rest])
                    n_wrong = (proba.argmax(axis=1) != y[rest]).sum()
                    yield {
                        "set": name,
                        "arm": arm,
                        "checks": n_checks,
                        "accuracy": 1 - n_wrong / len(y),
                        "calibration_error": expected_calibration_error(
                            y[rest], proba, classes=data.classes
                        ),
                        "source": np.mean(source == y) if extra else np.nan,
                    }


def main() -> None:
    studies = {study.__name__: study for study in (commands, python, peers, tables)}
    parser = make_parser(__doc__, __file__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", choices=ARMS)
    parser.add_argument("--arm", action="append", help="of the commands")
    args, results = parser.parse_args(), []
    for seed in range(args.seeds):
        for row in studies[args.study](args, seed):
            results.append({"seed": seed} | row)
            print(*results[-1].values(), flush=True)
    frame = pd.DataFrame(results).round(4)
    frame.to_csv(args.out / f"{args.study}.csv", index=False)
    keys = ["arm", "checks"] if args.study == "tables" else ["set", "arm", "checks"]
    means = frame.drop(columns="seed").groupby(keys, sort=False).mean(numeric_only=True)
    print((100 * means).unstack(sort=False).round(1).to_string())


if __name__ == "__main__":
    main()
