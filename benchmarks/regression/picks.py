"""How much lower is a regressor's error with auto_sampling's picks than with random?

    pip install --no-deps bmdal-reg dill
    python -m benchmarks.regression.picks process net --data DATA

Each loop starts from no labels, in modAL's own ActiveLearner, on one of eight tables.
GPRegressor takes batches of 20, with ten splits. BNNRegressor takes 30, 30 and 60, with
five. The peer is bmdal-reg's LCMD (Holzmueller et al. 2023), on the process's fitted
kernel or the net's gradients. It needs a model, so it gets auto_sampling's first batch.

Figures are test RMSE in per cent below that of random picks with the same model and
split. The 95% t intervals cover the variation between tables.

Data: seven UCI tables and Ames (De Cock). For the makers, the addresses and the four
that were tuned on, see shared/regression_tables.py.
"""

from collections.abc import Iterator
from itertools import product

import pandas as pd
from modAL.models import ActiveLearner
from sklearn.metrics import root_mean_squared_error
from sklearn.utils import Bunch

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.peer_strategies import PEERS
from benchmarks.shared.regression_tables import HELD_OUT, NAMES, load_regression
from benchmarks.shared.results import Results, saved_output
from benchmarks.shared.scores import half_width
from skbayes_al import BNNRegressor, GPRegressor
from skbayes_al.strategies import auto_sampling, random_sampling

MODELS = {  # with the labels after each round, and the number of splits
    "process": (GPRegressor, range(20, 121, 20), 10),
    "net": (BNNRegressor, (30, 60, 120), 5),
}
ARMS, SCORED = ("auto", "random", "lcmd"), (60, 120)


def curve(model: str, data: Bunch, arm: str, seed: int) -> Iterator[dict]:
    kind, rounds, _ = MODELS[model]
    strategy = random_sampling if arm == "random" else auto_sampling
    learner, asked = ActiveLearner(kind(random_state=seed), strategy), []
    X, y = data.X_train, data.y_train
    # Random picks need no model, so they skip the rounds that are not scored.
    for n_labels in SCORED if arm == "random" else rounds:
        n = n_labels - len(asked)
        if arm == "lcmd" and asked:
            picks = PEERS[arm](learner, X, y, asked, n, seed)
        else:
            picks = learner.query(X, n_instances=n, exclude=asked)[0]
        learner.teach(X[picks], y[picks])
        asked.extend(picks)
        if n_labels in SCORED:
            error = root_mean_squared_error(data.y_test, learner.predict(data.X_test))
            yield {"n_labels": n_labels, "rmse": error}


def report(model: str, runs: pd.DataFrame) -> None:
    rmse = runs.pivot_table("rmse", ["table", "n_labels", "seed"], "arm")
    print(f"\n{model}: RMSE\n{rmse.groupby(['table', 'n_labels']).mean().round(3)}")
    below = 100 * (1 - rmse.div(rmse.pop("random"), axis=0))
    below["auto - lcmd"] = below["auto"] - below["lcmd"]
    below = below.groupby(["table", "n_labels"]).mean()
    for title, tables in [("all", NAMES), ("held-out", HELD_OUT)]:
        groups = below.loc[list(tables)].groupby("n_labels")
        means, halves = groups.mean(), groups.agg(half_width)
        table = means.map("{:+.1f}".format) + halves.map(" ± {:.1f}".format)
        print(f"\n{model}, {title} tables: per cent below random picks\n{table}")


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--seeds", type=int, help="in place of the model's own")
    args = parser.parse_args()
    for model in args.models:
        results = Results(args.out / f"{model}.csv", ["table", "arm", "seed"])
        for seed, table in product(range(args.seeds or MODELS[model][2]), NAMES):
            data = load_regression(table, args.data, seed)
            for arm in ARMS:
                if (key := (table, arm, seed)) not in results:
                    results.add(key, *curve(model, data, arm, seed))
        with saved_output(args.out / f"{model}.txt"):
            report(model, results.frame)


if __name__ == "__main__":
    main()
