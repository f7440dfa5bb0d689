"""How accurate are a team's final labels, for the number of answers that they cost?

    python -m benchmarks.weak_labels.teams --data DATA

Each of 2,047 distinct sentences has eight crowd workers' answers. Three of those
columns play a team, each with a session and a file of its own, 120 rows at a time,
until none is offered another row. Nobody settles a dispute. The labels of
predictions.csv are scored against the commonest answer of the other five, leaving out
their ties. Each of five seeds chooses other columns, and accuracies are interpolated
between rounds. The features are the default text model's.

Plain Dawid-Skene, which reads no text, is given as many answers: the team's own, or one
for every row and the rest for random rows, or for those that it is least sure of.

Data: the Global Warming Stance Dataset (Luo, Card and Jurafsky 2020;
https://github.com/yiweiluo/GWStance), as weak/stance_workers.csv.gz with the columns
text and worker_0 to worker_7.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import data_file, make_parser
from benchmarks.shared.command_user import open_session
from skbayes_al.labeling import (
    Job,
    Session,
    session_predictions,
)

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


def member_session(name: str, seed: int) -> Session:
    labels = [Path(f"labels-{name}.csv")]
    job = Job(Path("data.csv"), labels, text=["text"], seed=seed, by=name, team=TEAM)
    return open_session(job)


def play(
    votes: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Yield which answers are given, the final labels and alpha, after each round."""
    sessions = [member_session(name, seed) for name in TEAM]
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
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    table = pd.read_csv(data_file(args.data, "weak/stance_workers.csv.gz"))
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
    pd.DataFrame(results).round(4).to_csv(args.out / "stance_workers.csv", index=False)
    print(summary(pd.DataFrame(results)))


if __name__ == "__main__":
    main()
