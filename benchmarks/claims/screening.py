"""How much reading does a search save, and does GuaranteedRecall stop in time?

    python -m venv peer && peer/bin/pip install asreview
    python -m benchmarks.claims.screening ranking --data DATA --asreview peer/bin/python
    python -m benchmarks.claims.screening stopping --data DATA
    python -m benchmarks.claims.screening simulation

A search of a review starts from one relevant and one irrelevant paper, drawn by the
seed and counted as read, and reads ten a round.

- ranking: work saved at 95% recall (WSS@95), which is 95 minus the per cent of papers
  read when 95% of the relevant ones are found. There are five seeds, and the peer is
  ASReview 3.0.8's default model. Our features and model were chosen on Kitchenham
  alone.
- stopping: the rule aims at 95% recall, and is consulted after every batch. There are
  20 runs a review, on the TF-IDF of words.
- simulation: the same rule in 300 runs a pool, ranked by a noisy score. Hidden rows are
  relevant ones that the score always puts last. The rule's settings were chosen on
  simulated rankings with no hidden rows.

Data: reviews by Kitchenham et al. (2010), Nagtegaal et al. (2019) and Cohen et al.
(2006), as gathered by ASReview. For the address, see shared/reviews.py.
"""

import argparse
import json
import math
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from modAL.models import ActiveLearner
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.shared import asreview_peer
from benchmarks.shared.arguments import make_parser
from benchmarks.shared.reviews import RECALL, REVIEWS, first_rows, load_review
from skbayes_al.stopping import GuaranteedRecall
from skbayes_al.strategies import random_sampling, relevance_sampling

BATCH = 10
# Rows, relevant rows, and those of them that the ranking puts last.
POOLS = [(2000, 40, 0), (2000, 100, 0), (20_000, 1000, 0)]
POOLS += [(2000, 40, 3), (2000, 100, 6), (2000, 100, 10), (20_000, 1000, 51)]


def full_text(papers: pd.DataFrame) -> pd.Series:
    return papers["title"] + " " + papers["abstract"]


def words(texts: pd.Series) -> Any:
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    return vectorizer.fit_transform(texts)


def features(papers: pd.DataFrame) -> dict[str, Any]:
    text = full_text(papers)
    letters = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, min_df=3
    )
    plain = words(text)
    blocks = [
        0.6**0.5 * plain,
        0.15**0.5 * words(papers["title"]),
        0.25**0.5 * letters.fit_transform(text),
    ]
    return {"words": plain, "words, titles and letters": sp.hstack(blocks, "csr")}


def start(X: Any, y: np.ndarray, seed: int) -> tuple[ActiveLearner, list[int]]:
    model = LogisticRegression(
        C=10, class_weight="balanced", solver="liblinear", dual=True, random_state=seed
    )
    read = first_rows(y, seed)
    return ActiveLearner(model, relevance_sampling, X[read], y[read]), read


def ranked_order(X: Any, y: np.ndarray, seed: int) -> list[int]:
    learner, read = start(X, y, seed)
    while y[read].sum() < RECALL * y.sum():
        positions, rows = learner.query(X, BATCH, target=1, exclude=read)
        learner.teach(rows, y[positions])
        read.extend(positions)
    return read


def share_to_recall(y: np.ndarray, order: Any) -> float:
    """Return the per cent of the pool read when the recall is first reached."""
    reached = y[order].cumsum() >= RECALL * y.sum()
    return 100 * (reached.argmax() + 1) / len(y) if reached.any() else np.nan


def run_asreview(
    python: str, papers: pd.DataFrame, y: np.ndarray, seeds: range
) -> dict[str, Any]:
    job = {
        "papers": papers.to_dict("list"),
        "labels": y.tolist(),
        "firsts": [first_rows(y, seed) for seed in seeds],
        "batch": BATCH,
        "n_wanted": math.ceil(RECALL * y.sum()),
    }
    command = [Path(python).absolute(), "-I", asreview_peer.__file__]
    with tempfile.TemporaryDirectory() as folder:  # importing it leaves a cache file
        given = json.dumps(job).encode()
        answer = json.loads(subprocess.check_output(command, input=given, cwd=folder))
    return {answer["name"]: answer["orders"]}


def ranking(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    seeds = range(args.seeds or 5)
    for name in REVIEWS:
        papers, y = load_review(args.data, name)
        orders = run_asreview(args.asreview, papers, y, seeds) if args.asreview else {}
        for method, X in features(papers).items():
            orders[method] = [ranked_order(X, y, seed) for seed in seeds]
        orders["random order"] = []
        for seed in seeds:
            read = first_rows(y, seed)
            rest = random_sampling(None, y, len(y), exclude=read, random_state=seed)
            orders["random order"].append([*read, *rest])
        for method, runs in orders.items():
            for seed, order in enumerate(runs):
                saved = 100 * RECALL - share_to_recall(y, order)
                yield {"data": name, "method": method, "seed": seed, "saved": saved}


def stopping(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    for name in REVIEWS:
        papers, y = load_review(args.data, name)
        X = words(full_text(papers))
        for seed in range(args.seeds or 20):
            (learner, read), rule = start(X, y, seed), GuaranteedRecall(len(y))
            done, n_taught = rule.update(y[read]), len(read)
            while not done:
                at_random = rule.needs_random
                if at_random:
                    positions = random_sampling(learner, X, BATCH, exclude=read)
                else:  # only the ranking needs a fit
                    if new := read[n_taught:]:
                        learner.teach(X[new], y[new])
                    n_taught = len(read)
                    positions, _ = learner.query(X, BATCH, target=1, exclude=read)
                read.extend(positions)
                done = rule.update(y[positions], at_random=at_random)
            yield {"data": name, "seed": seed} | outcome(y, read)


def simulation(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Rank by a noisy score, which learns nothing from the hidden rows it is shown."""
    for n_rows, n_relevant, n_hidden in POOLS:
        y, runs = np.arange(n_rows) < n_relevant, []
        for seed in range(args.seeds or 300):
            rng = np.random.default_rng(seed)
            score = rng.normal(3.0 * y)
            score[:n_hidden] = -np.inf
            orders = {False: np.argsort(-score), True: rng.permutation(n_rows)}
            rule, unread, read = GuaranteedRecall(n_rows), np.ones(n_rows, bool), []
            done = False
            while not done:
                at_random = rule.needs_random
                order = orders[at_random]
                positions = order[unread[order]][: n_rows // 100]
                unread[positions] = False
                read.extend(positions.tolist())
                done = rule.update(y[positions], at_random=at_random)
            runs.append(outcome(y, read))
        name = f"{n_relevant} of {n_rows}, {n_hidden} hidden"
        yield {"data": name, "runs": len(runs), **pd.DataFrame(runs).mean()}


def outcome(y: np.ndarray, read: list[int]) -> dict[str, float]:
    """Give, in per cent, what a search found and read, and what hindsight needed."""
    return {
        "reached": 100 * (y[read].sum() >= RECALL * y.sum()),
        "recall": 100 * y[read].sum() / y.sum(),
        "read": 100 * len(read) / len(y),
        "needed": share_to_recall(y, read),
    }


def main() -> None:
    parts = {part.__name__: part for part in (ranking, stopping, simulation)}
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--asreview", help="a Python that has ASReview installed")
    parser.add_argument("--seeds", type=int, help="by default 5, 20 and 300")
    args = parser.parse_args()
    table = pd.DataFrame(parts[args.part](args))
    table.round(2).to_csv(args.out / f"{args.part}.csv", index=False)
    groups = table.groupby([c for c in ("data", "method") if c in table], sort=False)
    print(groups.mean().drop(columns="seed", errors="ignore").round(1).to_string())


if __name__ == "__main__":
    main()
