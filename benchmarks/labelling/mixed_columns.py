"""What do other columns cost or add beside a text, or beside its vectors?

    python -m benchmarks.labelling.mixed_columns banking --data DATA
    python -m benchmarks.labelling.mixed_columns reviews --data DATA --seeds 5
    python -m benchmarks.labelling.mixed_columns tables --data DATA --seeds 5

Each runs the commands' own loop on a file, 20 rows a round, with the data's labels for
answers. The six useless columns are random numbers and categories, and the three of
names are made-up words.

- banking labels 100 rows of Banking77's test split, and scores the rest.
- reviews searches three reviews, and gives the work saved at 95% recall. The useful
  column marks 90% of the relevant papers and 25% of the others.
- tables labels 100 rows of the eight held-out tables, beside Banking77 messages that
  are dealt at random, or of which half hint at the class.

The prior on a block's share was chosen with ``--tuning``: on Banking77's training
split, the tuning tables and Kitchenham's review.

Data: Banking77 (PolyAI), three reviews gathered by ASReview, and UCI tables. For the
makers and addresses, see features.py, reviews.py and tables.py in shared/.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.command_user import open_session
from benchmarks.shared.reviews import RECALL, REVIEWS, first_rows, load_review
from benchmarks.shared.tables import HELD_OUT, TUNING
from skbayes_al.embedding import TextEmbedder
from skbayes_al.labeling import Job, Session

N_LABELS, BATCH = 100, 20
Runs = Iterator[tuple[str, str, float]]  # the set, its columns and the score


def useless(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return six columns like an export's year, volume, publisher and so on.

    Under such names a search would leave them out, and never weigh them.
    """
    houses = np.array([f"House{i}" for i in range(40)])
    columns = {
        "serial": rng.integers(1990, 2024, n_rows),
        "shelf": rng.integers(1, 120, n_rows),
        "views": rng.lognormal(2, 1.5, n_rows).round(),
        "house": houses[rng.zipf(1.5, n_rows) % len(houses)],
        "channel": rng.choice(["Scopus", "PubMed", "Embase", "Inspec"], n_rows),
        "plan": rng.choice(["open", "closed"], n_rows),
    }
    return pd.DataFrame(columns)


def names(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return three useless columns that are read as text."""
    syllables = ["an", "ber", "cor", "da", "el", "fen", "gar", "lin", "mo", "son"]
    words = [*map("".join, rng.choice(syllables, (400, 3)))]

    def made_up(n_words: int, n_values: int) -> np.ndarray:
        values = [" ".join(x).title() for x in rng.choice(words, (n_values, n_words))]
        return rng.choice(values, n_rows)

    columns = {"people": (4, n_rows), "outlet": (3, 300), "firm": (4, 20)}
    return pd.DataFrame({name: made_up(*sizes) for name, sizes in columns.items()})


def opened(frame: pd.DataFrame, folder: str, **flags: object) -> Session:
    frame.to_parquet(data := Path(folder, "data.parquet"))
    return open_session(Job(data, [Path(folder, "labels.csv")], **flags))


def answer(session: Session, rows: np.ndarray, labels: np.ndarray) -> None:
    with session.store.saving():
        for row in rows:
            session.store.label(int(row), str(labels[row]), "picked")
    session.refit()


def accuracy(frame: pd.DataFrame, labels: np.ndarray, seed: int, **flags) -> float:
    """Label the suggested rows, and return the per cent right of the others."""
    with TemporaryDirectory() as folder:
        session = opened(frame, folder, seed=seed, **flags)
        for _ in range(N_LABELS // BATCH):
            answer(session, session.suggest(BATCH), labels)
        rest = np.flatnonzero(session.answers.label == "")
        return 100 * np.mean(session.predict(rest).label == labels[rest].astype(str))


def work_saved(frame: pd.DataFrame, y: np.ndarray, seed: int) -> float:
    with TemporaryDirectory() as folder:
        session = opened(frame, folder, seed=seed, find="1")
        read = first_rows(y, seed)
        answer(session, read, y)
        while y[read].sum() < RECALL * y.sum():
            if not len(rows := session.suggest(BATCH)):
                return 100 * (RECALL - 1)
            answer(session, rows, y)
            read += rows.tolist()
    n_read = (y[read].cumsum() >= RECALL * y.sum()).argmax() + 1
    return 100 * (RECALL - n_read / len(y))


def messages(args: argparse.Namespace) -> pd.DataFrame:
    return pd.read_csv(
        args.data / f"banking77_{'train' if args.tuning else 'test'}.csv"
    )


def banking(args: argparse.Namespace, seed: int) -> Runs:
    rng = np.random.default_rng(seed)
    rows = messages(args).sample(frac=1, random_state=rng, ignore_index=True)
    text, y = rows[["text"]], rows["category"].to_numpy()
    vectors = TextEmbedder().transform(text)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)  # as services give them
    given, more = text.assign(embedding=list(vectors)), useless(len(y), rng)
    for name, frame, model in [
        ("text", text, None),
        ("text and useless", text.join(more), None),
        ("text and names", text.join(names(len(y), rng)), None),
        ("vectors", given, None),
        ("vectors and useless", given.join(more), None),
        ("built-in text", text, "builtin"),
        ("built-in text and useless", text.join(more), "builtin"),
    ]:
        yield "banking77", name, accuracy(frame, y, seed, model=model)


def reviews(args: argparse.Namespace, seed: int) -> Runs:
    rng = np.random.default_rng(seed)
    for name in REVIEWS[:1] if args.tuning else REVIEWS:
        papers, y = load_review(args.data, name)
        papers, more = papers.reset_index(drop=True), useless(len(y), rng)
        # Nine in ten of the relevant papers are trials, and a quarter of the others.
        is_trial = rng.random(len(y)) < np.where(y, 0.9, 0.25)
        telling = more.assign(design=np.where(is_trial, "trial", "other"))
        yield name, "text", work_saved(papers, y, seed)
        yield name, "text and useless", work_saved(papers.join(more), y, seed)
        named = papers.join(more).join(names(len(y), rng))
        yield name, "text, useless and names", work_saved(named, y, seed)
        yield (
            name,
            "text, useless and a useful one",
            work_saved(papers.join(telling), y, seed),
        )


def tables(args: argparse.Namespace, seed: int) -> Runs:
    rng, texts = np.random.default_rng(seed), messages(args)
    intents = pd.factorize(texts["category"])[0]
    for name in TUNING if args.tuning else HELD_OUT:
        file = args.data / "tables" / f"{name}.csv.gz"
        frame = pd.read_csv(file, keep_default_na=False, na_values=[""])
        frame = frame.sample(frac=1, random_state=rng, ignore_index=True)[:1000]
        y, classes = pd.factorize(frame.pop(frame.columns[-1]))
        dealt = rng.choice(texts["text"], len(y))
        # Half of the rows get a message of an intent that goes with their class.
        told = np.where(rng.random(len(y)) < 0.5, y, rng.permutation(y))
        few = intents < max(12, len(classes))
        hints = [
            rng.choice(texts["text"][few & (intents % len(classes) == code)])
            for code in told
        ]
        yield name, "table", accuracy(frame, y, seed)
        yield name, "and a useless text", accuracy(frame.assign(note=dealt), y, seed)
        yield name, "and a useful text", accuracy(frame.assign(note=hints), y, seed)


def main() -> None:
    studies = {study.__name__: study for study in (banking, reviews, tables)}
    parser = make_parser(__doc__, __file__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tuning", action="store_true")
    args = parser.parse_args()
    runs = pd.DataFrame(
        [
            (*run, seed)
            for seed in range(args.seeds)
            for run in studies[args.study](args, seed)
        ],
        columns=["set", "columns", "score", "seed"],
    )
    if not args.tuning:
        runs.round(2).to_csv(args.out / f"{args.study}.csv", index=False)
    scores = runs.groupby(["set", "columns"], sort=False)["score"]
    print(scores.agg(["mean", "sem"]).round(1))
    print(runs.groupby("columns", sort=False)["score"].mean().round(1))


if __name__ == "__main__":
    main()
