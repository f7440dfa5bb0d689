"""Do picks beat random rows when a row can have several tags?

    pip install --no-deps small-text==2.0.0.dev4 dill tomli
    python -m benchmarks.label_efficiency.tags --data DATA [--arm NAME]...

The pool is a fixed 8,000 of GoEmotions' training comments and the test set 3,000 of its
test comments, as TextEmbedder's features, with 28 tags. The model is
GPClassifier(class_weight="balanced", n_samples=20). All arms of a seed start from the
same 100 random rows, pick six batches of 150, and are scored at 1,000 labels. The peers
are small-text's three multi-label strategies. Leads are paired by seed, with a 95% t
interval. Our way of weighting rare tags was chosen with ``--held-out``, which scores
2,500 rows of the pool in place of the test rows.

The committed results have five seeds of our arms, and two or three of the peers'.

Data: GoEmotions (Demszky et al. 2020; Google), from the folder goemotions/data of
https://github.com/google-research/google-research. Save the splits as
goemotions_train.csv.gz and goemotions_test.csv.gz, with the columns text and labels,
the latter joined by ";".
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from modAL.models import ActiveLearner
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.results import Results
from benchmarks.shared.scores import half_width
from skbayes_al import GPClassifier, strategies
from skbayes_al.embedding import TextEmbedder

ROWS = {"train": 8000, "test": 3000}
PEERS = (
    "LabelCardinalityInconsistency",
    "AdaptiveActiveLearning",
    "CategoryVectorInconsistencyAndRanking",
)
KEYS = ["arm", "seed"]


def load(folder: Path, held_out: bool) -> tuple[np.ndarray, ...]:
    """Give the pool's features and tags, then the test rows'."""
    rng, parts = np.random.default_rng(0), []
    for split, size in ROWS.items():
        table = pd.read_csv(
            folder / f"goemotions_{split}.csv.gz", keep_default_na=False
        )
        parts.append(table.iloc[rng.permutation(len(table))[:size]])
    table = pd.concat(parts)
    X = TextEmbedder().transform(table["text"])
    Y = table["labels"].str.get_dummies(";").to_numpy()
    end = ROWS["train"]
    pool, test = (
        (slice(end - 2500), slice(end - 2500, end))
        if held_out
        else (slice(end), slice(end, None))
    )
    return X[pool], Y[pool], X[test], Y[test]


def peer_picks(
    arm: str, learner: ActiveLearner, X: np.ndarray, asked: list[int], n: int
) -> np.ndarray:
    """Take the peer's highest scores, as its own query does."""
    from small_text.query_strategies import multi_label

    options = {"pbar": None} if arm.startswith("Category") else {}
    left = np.setdiff1d(np.arange(len(X)), asked)
    known = sp.csr_matrix(learner.y_training)
    scores = getattr(multi_label, arm)(**options).score(
        learner, X, left, np.array(asked), known
    )
    return left[np.argpartition(-scores, n)[:n]]


def run(arm: str, seed: int, data: tuple[np.ndarray, ...]) -> dict:
    X, Y, X_test, Y_test = data
    asked = np.random.default_rng(seed).choice(len(X), 100, replace=False).tolist()
    model = GPClassifier(n_samples=20, class_weight="balanced", random_state=seed)
    learner = ActiveLearner(model, X_training=X[asked], y_training=Y[asked])
    for _ in range(6):
        if arm in PEERS:
            picks = peer_picks(arm, learner, X, asked, 150)
        else:
            strategy = getattr(strategies, f"{arm}_sampling")
            picks = strategy(learner, X, 150, exclude=asked, random_state=seed)
        learner.teach(X[picks], Y[picks])
        asked.extend(picks)
    proba = learner.predict_proba(X_test)
    return {
        "macro_f1": f1_score(Y_test, proba > 0.5, average="macro"),
        "micro_f1": f1_score(Y_test, proba > 0.5, average="micro"),
        "macro_ap": average_precision_score(Y_test, proba),
    }


def report(results: pd.DataFrame) -> pd.DataFrame:
    """Give means in percent, and the paired lead in macro F1 with a 95% interval."""
    scores = 100 * results.set_index(KEYS)
    f1 = scores["macro_f1"]
    leads = (f1 - f1.xs("random", level="arm")).groupby("arm")
    table = scores.groupby("arm", sort=False).mean()
    table["lead"], table["seeds"] = leads.mean(), leads.count()
    table["plus_minus"] = half_width(leads)
    return table.round(1)


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--arm", action="append", help="a strategy's name, or a peer's")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--held-out", action="store_true")
    args = parser.parse_args()
    name = "held-out.csv" if args.held_out else "goemotions.csv"
    results, data = Results(args.out / name, KEYS), load(args.data, args.held_out)
    for seed, arm in product(range(args.seeds), args.arm or ["random", "auto", *PEERS]):
        if (arm, seed) not in results:
            results.add((arm, seed), run(arm, seed, data))
    print(report(results.frame).to_string())


if __name__ == "__main__":
    main()
