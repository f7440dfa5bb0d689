"""Is the chance of a better row, as ``--find max`` and ``min`` give it, calibrated?

    python -m benchmarks.regression.best_row_chance --data DATA

Each search runs the commands' own session on a table's pool of at most 2,000 rows, for
the highest target and for the lowest, from 10 labels to 60, with eight seeds. After
each round, the chance that an unread row beats the best so far is compared with whether
one does. The same is done for 30 random labels in smaller pools. The rounds of a
search, and the searches of a table, are far from independent, so the figures are rough.
The chance's one constant was chosen on the tuning tables.

Data: seven UCI tables and Ames (De Cock). For the makers and addresses, see
shared/regression_tables.py.
"""

import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.regression_tables import NAMES, TUNING, load_regression
from benchmarks.shared.results import saved_output
from skbayes_al.labeling import SIGNS, Job, Session

ROUNDS = [10, 5, 5, 5, 5, 10, 10, 10]
N_RANDOM, RANDOM_POOLS = 30, (40, 90, 200)
EDGES = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]


def judge(session: Session, y: np.ndarray, rows: np.ndarray) -> dict:
    """Label these rows too, and set the chance beside the truth."""
    for row in rows:
        session.store.label(row, repr(float(y[row])))
    session.refit()
    best, sign = session.best(), SIGNS[session.job.find]
    left = sign * y[session.now().labels == ""]
    return {"chance": best.chance, "beaten": left.max() > sign * float(best.label)}


def trials(X: np.ndarray, y: np.ndarray, file: Path, **flags: Any) -> Iterator[dict]:
    def start(n_rows: int) -> Session:
        pd.DataFrame(X[:n_rows]).add_prefix("x").to_csv(file, index=False)
        (session := Session(Job(file, task="number", **flags))).embed()
        return session

    session = start(len(y))
    for n_rows in ROUNDS:
        yield {"labels": "picked", **judge(session, y, session.suggest(n_rows))}
    for n_rows in RANDOM_POOLS:
        found = judge(start(n_rows), y[:n_rows], np.arange(N_RANDOM))
        yield {"labels": "random", **found}


def report(frame: pd.DataFrame) -> str:
    frame = frame.assign(
        range=pd.cut(frame["chance"], EDGES, include_lowest=True),
        brier=(frame["chance"] - frame["beaten"]) ** 2,
    )
    means = {name: (name, "mean") for name in ("chance", "beaten", "brier")}
    tables = [
        frame.groupby(["part", *keys], observed=True).agg(n=("brier", "size"), **means)
        for keys in (["labels", "range"], ["labels"], ["labels", "table", "find"])
    ]
    # That of always giving the share that is beaten, which only hindsight knows.
    tables[1]["constant's brier"] = tables[1]["beaten"] * (1 - tables[1]["beaten"])
    return "\n\n".join(table.round(2).to_string() for table in tables)


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--seeds", type=int, default=8)
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, seed, find in product(NAMES, range(args.seeds), SIGNS):
            data = load_regression(name, args.data, seed)
            part = "tuning" if name in TUNING else "held out"
            pool = data.X_train, data.y_train, Path(folder, "pool.csv")
            for found in trials(*pool, find=find, seed=seed):
                rows.append({"part": part, "table": name, "find": find, **found})
    frame = pd.DataFrame(rows).astype({"chance": float})
    n_none = frame["chance"].isna().sum()
    with saved_output(args.out / "report.txt"):
        print(f"{report(frame.dropna())}\n\nNo chance was given in {n_none} rounds.")


if __name__ == "__main__":
    main()
