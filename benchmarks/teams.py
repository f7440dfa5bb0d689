"""How right are a team's final labels, for the number of answers that they cost?

    python benchmarks/teams.py --data DATA

DATA/weak/stance_workers.csv.gz has eight crowd workers' answers for each sentence of
the Global Warming Stance Dataset (Luo, Card and Jurafsky 2020, github.com/yiweiluo/
GWStance), as the columns text and worker_0 to worker_7. Three of those seats play a
team, each with a session and a file of its own, until none is offered another row.
Nobody gives a ruling. The labels of predictions.csv are scored against the commonest
answer of the other five, where they have one.
"""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from skbayes_al.labeling import (
    Job,
    Notes,
    Session,
    Store,
    open_source,
    session_predictions,
)

RESULTS = Path(__file__).parent / "results" / "teams"
TEAM, BATCH, COSTS = ("a", "b", "c"), 120, (0.5, 1.0, 1.2, 1.5)


def commonest(votes: np.ndarray) -> np.ndarray:
    """Return each row's commonest answer, or "" at a tie."""
    names = np.unique(votes)
    counts = (votes[:, :, None] == names).sum(axis=1)
    is_clear = (counts == counts.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return np.where(is_clear, names[counts.argmax(axis=1)], "")


def open_session(name: str, seed: int) -> Session:
    labels = [Path(f"labels-{name}.csv")]
    job = Job(Path("data.csv"), labels, text=["text"], seed=seed, by=name, team=TEAM)
    store = Store(job, open_source(job, notes := Notes()), notes, writes=True)
    (session := Session(job, notes, store=store, may_fall_back=False)).embed()
    return session


def play(votes: np.ndarray, seed: int) -> Iterator[tuple[int, np.ndarray, float]]:
    """Yield the number of answers, the final labels and alpha, after each round."""
    sessions, n_answers = [open_session(name, seed) for name in TEAM], 0
    while True:
        n_before = n_answers
        for seat, session in enumerate(sessions):
            session.store.follow()
            session.refit()
            rows = session.suggest(BATCH).tolist()
            with session.store.saving():
                for row in rows:
                    session.store.label(row, votes[row, seat])
            n_answers += len(rows)
        if n_answers - n_before < 0.01 * len(votes):
            return
        sessions[0].store.follow()
        sessions[0].refit()
        labels = session_predictions(sessions[0])[0]["label"].to_numpy()
        yield n_answers, labels, sessions[0].agreement().alpha


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """Return each seed's accuracy at some costs, interpolated between its rounds."""
    seeds = {
        seed: {
            **{x: np.interp(x, run["answers_a_row"], run["accuracy"]) for x in COSTS},
            **run.drop(columns=["seed", "round"]).iloc[-1],
        }
        for seed, run in results.groupby("seed")
    }
    return pd.DataFrame(seeds).assign(mean=lambda frame: frame.mean(axis=1)).round(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    table = pd.read_csv(args.data / "weak" / "stance_workers.csv.gz")
    table = table.drop_duplicates("text")  # as copies would share one answer
    workers, results = table.filter(like="worker_").to_numpy(str), []
    for seed in range(args.seeds):
        seats = np.random.default_rng(seed).permutation(8)
        votes, truth = workers[:, seats[:3]], commonest(workers[:, seats[3:]])
        majority = np.where((x := commonest(votes)) == "", votes[:, 0], x)
        plain = {
            "one_answer": (votes == truth[:, None])[truth != ""].mean(),
            "majority_of_three": (majority == truth)[truth != ""].mean(),
        }
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            table[["text"]].to_csv("data.csv", index=False)
            for turn, (n_answers, labels, alpha) in enumerate(play(votes, seed), 1):
                found = {
                    "seed": seed,
                    "round": turn,
                    "answers_a_row": n_answers / len(votes),
                    "accuracy": (labels == truth)[truth != ""].mean(),
                    "alpha": alpha,
                }
                results.append(found | plain)
                print(
                    {k: round(float(x), 4) for k, x in results[-1].items()}, flush=True
                )
    RESULTS.mkdir(exist_ok=True)
    pd.DataFrame(results).round(4).to_csv(RESULTS / "stance_workers.csv", index=False)
    print(summary(pd.DataFrame(results)))


if __name__ == "__main__":
    main()
