"""What are the classes' names worth to the commands' model?

    python -m benchmarks.labelling.class_names banking77 --data DATA --seeds 5 \\
        --labels 300 --arms ours "names as rows"
    python -m benchmarks.labelling.class_names STUDY... --data DATA

The arms are ours, which teaches the names and self-trains on the pool; the names as
plain training rows; and no names. Each picks its own rows from a training split, 50 a
round, through the commands' `Session`, and is scored on the test split. Settings were
chosen on rows held out of Banking77's training split.

- banking77: all of it, with the 77 names.
- skewed: class i of a random order keeps 6 / (i + 4) of its rows, in both splits.
- other: 20 named classes, and 30% of the other rows as a class with no name.
- swapped and shuffled: 3,000 rows, where 15 classes or all have wrong names.
- builtin: 3,000 rows as TF-IDF.
- goemotions: 3,500 comments that have one tag, whose names say less.

Data: Banking77 (PolyAI) and GoEmotions (Demszky et al. 2020). For the addresses, see
shared/features.py and label_efficiency/tags.py.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.command_user import open_session, read
from skbayes_al.labeling import Job
from skbayes_al.labeling._model import DefaultModel
from skbayes_al.metrics import expected_calibration_error

BATCH = 50
STUDIES = "banking77", "skewed", "other", "swapped", "shuffled", "builtin", "goemotions"
ARMS = "ours", "names as rows", "no names"


class NamesAsRows(DefaultModel):
    def _learn_from_pool(self, now, fit) -> None:
        """Leave the fit as it is."""


def load(study: str, data: Path) -> list[pd.DataFrame]:
    """Return the pool and the test rows, with the columns text and category."""
    if study == "goemotions":
        splits = [read(data / f"goemotions_{x}.csv.gz") for x in ("train", "test")]
        splits = [x.rename(columns={"labels": "category"}) for x in splits]
        splits = [x[~x["category"].str.contains(";")] for x in splits]
        return [splits[0][:3500], splits[1][:1500]]
    splits = [read(data / f"banking77_{x}.csv") for x in ("train", "test")]
    rng = np.random.default_rng(7)
    names = rng.permutation(np.unique(splits[0]["category"]))
    kept, renamed = np.ones(len(names)), names.copy()
    if study == "skewed":
        kept = 6 / (np.arange(len(names)) + 4)
    elif study == "other":
        kept[20:], renamed[20:] = 0.3, "other"
    elif study != "banking77":
        splits[0] = splits[0].sample(3000, random_state=0)
        n_wrong = {"swapped": 15, "shuffled": len(names), "builtin": 0}[study]
        renamed[:n_wrong] = np.roll(names[:n_wrong], 1)
    kept, renamed = pd.Series(kept, names), pd.Series(renamed, names)
    splits = [x[rng.random(len(x)) < x["category"].map(kept)] for x in splits]
    return [x.assign(category=x["category"].map(renamed)) for x in splits]


def play(
    job: Job, arm: str, pool: pd.DataFrame, test: pd.DataFrame, last: int
) -> Iterator:
    session = open_session(job, NamesAsRows(job) if arm == "names as rows" else None)
    truth, X_test = pool["category"].to_numpy(), None
    classes = np.union1d(truth, test["category"])
    for n_labels in range(0, last + 1, BATCH):
        if n_labels:
            with session.store.saving():
                for row in session.suggest(BATCH).tolist():
                    session.store.label(row, truth[row])
        start = time.process_time()
        if (fit := session.refit()) is None:
            continue
        seconds = time.process_time() - start
        if X_test is None:
            X_test = Pipeline(fit.steps).transform(test[["text"]])
        estimator, y = fit.learner.estimator, test["category"].to_numpy()
        proba = pd.DataFrame(estimator.predict_proba(X_test), None, estimator.classes_)
        proba = proba.reindex(columns=classes, fill_value=0).to_numpy()
        own = proba[np.arange(len(y)), np.searchsorted(classes, y)]
        yield {
            "n_labels": n_labels,
            "accuracy": np.mean(classes[proba.argmax(axis=1)] == y),
            "log_loss": -np.log(own.clip(1e-3)).mean(),
            "calibration_error": expected_calibration_error(y, proba, classes=classes),
            "refit_cpu_seconds": seconds,
        }


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    args = parser.parse_args()
    for study in args.studies:
        (pool, test), results = load(study, args.data), []
        with tempfile.TemporaryDirectory() as folder:
            pool[["text"]].to_csv(data := Path(folder, "data.csv"), index=False)
            names = Path(folder, "classes.txt")
            names.write_text("\n".join(sorted(set(pool["category"]))))
            for seed in range(args.seeds):
                for arm in args.arms:
                    job = Job(
                        data,
                        [Path(folder, f"{arm}-{seed}.csv")],
                        text=["text"],
                        seed=seed,
                        classes=None if arm == "no names" else names,
                        model="builtin" if study == "builtin" else None,
                    )
                    scores = play(job, arm, pool, test, args.labels)
                    results += [{"arm": arm, "seed": seed, **x} for x in scores]
        frame = pd.DataFrame(results).round(4)
        frame.to_csv(args.out / f"{study}.csv", index=False)
        means = frame.drop(columns="seed").groupby(["n_labels", "arm"]).mean()
        print(study, len(pool), means.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
