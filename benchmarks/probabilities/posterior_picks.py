"""Does a better posterior pick better rows?

    python -m benchmarks.probabilities.posterior_picks [--repeats 7]

Each posterior, uncalibrated, grows the same 20 labels to 80 by BALD, 20 at a time, from
a pool of 1,000 digits. Its own accuracy mixes the worth of its picks with that of its
model, so the same two judges are also trained on everyone's picks: a logistic
regression and the built-in MLP. All are tested on the other 797 rows. Gains are over
random picks from the same start, with paired 95% intervals that are not widened for
making 18 comparisons.

Data: Alpaydin and Kaynak's optical digits, which come with scikit-learn.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.classifiers import POSTERIORS
from benchmarks.shared.results import note_resumed, saved_output
from skbayes_al import BNNClassifier
from skbayes_al.experiments import compare_strategies, summarize

LOOP = {"n_initial": 20, "n_instances": 20, "n_steps": 3}
N_LABELS = LOOP["n_initial"] + LOOP["n_instances"] * LOOP["n_steps"]
N_RANDOM = 5  # sets of random picks in a repeat, averaged to steady the baseline
JUDGES = {
    "logistic": LogisticRegression(C=10, max_iter=1000),
    "mlp": BNNClassifier(posterior="map", calibration=None, random_state=0),
}
X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(
    X / 16, y, train_size=1000, stratify=y, random_state=0
)


def pick(n_repeats: int, out: Path) -> pd.DataFrame:
    """Return each posterior's own final accuracy and its picks, for each repeat."""
    runs = {}
    # A repeat at a time, so that an interrupted run leaves the posteriors level.
    for repeats in range(1, n_repeats + 1):
        for name in POSTERIORS:
            runs[name] = compare_strategies(
                BNNClassifier(posterior=name, calibration=None),
                {name: "bald"},
                *(X, y, X_test, y_test),
                n_repeats=repeats,
                out=out / name,
                **LOOP,
            )
    curves = pd.concat(runs.values()).groupby(["strategy", "repeat"], sort=False)
    return curves.agg(
        own=("accuracy", "last"), rows=("picked", lambda steps: list(np.hstack(steps)))
    ).reset_index()


def judge(picks: pd.DataFrame) -> pd.DataFrame:
    """Add the judges' accuracies, and theirs on random picks."""
    random = []
    for repeat, rows in picks.groupby("repeat").rows.first().items():
        start, rng = rows[: LOOP["n_initial"]], np.random.default_rng(repeat)
        for _ in range(N_RANDOM):
            rest = rng.permutation(np.delete(np.arange(len(X)), start))
            rows = [*start, *rest][:N_LABELS]
            random.append({"strategy": "random", "repeat": repeat, "rows": rows})
    table = pd.concat([pd.DataFrame(random), picks])
    for name, model in JUDGES.items():
        table[name] = [
            clone(model).fit(X[rows], y[rows]).score(X_test, y_test)
            for rows in table.rows
        ]
    table = table.drop(columns="rows").groupby(["strategy", "repeat"], sort=False)
    return table.mean().reset_index().assign(n_labels=N_LABELS)


def report(table: pd.DataFrame) -> None:
    for metric, baseline in [
        *((name, baseline) for name in JUDGES for baseline in ("random", "dropout")),
        ("own", "dropout"),
    ]:
        scored = table.dropna(subset=metric)
        summary = summarize(scored, targets=[], baseline=baseline, metric=metric)
        points = 100 * summary[["final", "difference", "low", "high"]]
        print(f"\n{metric} accuracy at {N_LABELS} labels, against {baseline}")
        print(points.round(1).to_string())


def main() -> None:
    parser = make_parser(__doc__, __file__, data=None)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    # "map" has no spread, so its picks are random, which makes it a control.
    warnings.filterwarnings("ignore", ".*draws are equal")
    note_resumed(loops := args.out / "loops")
    table = judge(pick(args.repeats, loops))
    table.round(4).to_csv(args.out / "picks.csv", index=False)
    with saved_output(args.out / "report.txt"):
        print(f"{args.repeats} repeats")
        report(table)


if __name__ == "__main__":
    main()
