"""How right are a team's final labels, for the number of answers that they cost?

    python benchmarks/teams.py --data DATA

DATA/weak/stance_workers.csv.gz has eight crowd workers' answers for each sentence of
the Global Warming Stance Dataset (Luo, Card and Jurafsky 2020, github.com/yiweiluo/
GWStance), as the columns text and worker_0 to worker_7. Three of those seats play a
team, each with a session and a file of its own, until none is offered another row.
Nobody gives a ruling. The labels of predictions.csv are scored against the commonest
answer of the other five, where they have one.

Plain Dawid-Skene, which reads no text, is given as many answers: the team's own, or one
for every row and the rest for random rows, or for those that it finds most doubtful.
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


def dawid_skene(votes: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Return each row's class probabilities by EM, given answers with "" for gaps."""
    said = votes[..., None] == names  # rows, people, classes
    posterior = said.sum(axis=1) + 1e-6
    for _ in range(50):
        posterior /= posterior.sum(axis=1, keepdims=True)
        confusions = np.einsum("nt,npa->pta", posterior, said) + 1
        logs = np.log(confusions / confusions.sum(axis=2, keepdims=True))
        posterior = posterior.mean(0) * np.exp(np.einsum("npa,pta->nt", said, logs))
    return posterior / posterior.sum(axis=1, keepdims=True)


def plain_routes(votes: np.ndarray, given: np.ndarray, seed: int) -> dict:
    """Return Dawid-Skene's labels, for as many answers as the team has ``given``."""
    rng, names = np.random.default_rng(seed), np.unique(votes)
    turns = rng.random(votes.shape).argsort().argsort()
    shown = {"same_answers": given}
    for route in ("random", "doubtful"):
        counts = np.ones(len(votes), int)
        while (n_left := given.sum() - counts.sum()) > 0:
            sure = rng.random(len(votes)) * 1e-6
            if route == "doubtful":
                so_far = np.where(turns < counts[:, None], votes, "")
                sure += dawid_skene(so_far, names).max(axis=1)
            counts[np.argsort(sure + (counts == 3))[: min(n_left, BATCH)]] += 1
        shown[route] = turns < counts[:, None]
    return {
        f"dawid_skene_{k}": names[dawid_skene(np.where(x, votes, ""), names).argmax(1)]
        for k, x in shown.items()
    }


def open_session(name: str, seed: int) -> Session:
    labels = [Path(f"labels-{name}.csv")]
    job = Job(Path("data.csv"), labels, text=["text"], seed=seed, by=name, team=TEAM)
    store = Store(job, open_source(job, notes := Notes()), notes, writes=True)
    (session := Session(job, notes, store=store, may_fall_back=False)).embed()
    return session


def play(
    votes: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Yield which answers are given, the final labels and alpha, after each round."""
    sessions = [open_session(name, seed) for name in TEAM]
    given = np.zeros(votes.shape, bool)
    while True:
        n_before = given.sum()
        for seat, session in enumerate(sessions):
            session.store.follow()
            session.refit()
            rows = session.suggest(BATCH).tolist()
            with session.store.saving():
                for row in rows:
                    session.store.label(row, votes[row, seat])
            given[rows, seat] = True
        if given.sum() - n_before < 0.01 * len(votes):
            return
        sessions[0].store.follow()
        sessions[0].refit()
        labels = session_predictions(sessions[0])[0]["label"].to_numpy()
        yield given, labels, sessions[0].agreement().alpha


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
            for turn, (given, labels, alpha) in enumerate(play(votes, seed), 1):
                found = {
                    "seed": seed,
                    "round": turn,
                    "answers_a_row": given.sum() / len(votes),
                    "accuracy": (labels == truth)[truth != ""].mean(),
                    "alpha": alpha,
                }
                if given.sum() >= len(votes):
                    for route, labels in plain_routes(votes, given, seed).items():
                        found[route] = (labels == truth)[truth != ""].mean()
                results.append(found | plain)
                print(
                    {k: round(float(x), 4) for k, x in results[-1].items()}, flush=True
                )
    RESULTS.mkdir(exist_ok=True)
    pd.DataFrame(results).round(4).to_csv(RESULTS / "stance_workers.csv", index=False)
    print(summary(pd.DataFrame(results)))


if __name__ == "__main__":
    main()
