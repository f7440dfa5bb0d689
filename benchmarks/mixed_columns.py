"""What a text, or its vectors, scores beside other columns.

    python benchmarks/mixed_columns.py banking --data DATA
    python benchmarks/mixed_columns.py reviews --data DATA
    python benchmarks/mixed_columns.py tables --data DATA

Each runs the commands' own loop on a file, with the data's labels for answers.

- `banking` labels 100 rows of Banking77's test split (PolyAI, Casanueva et al. 2020;
  https://github.com/PolyAI-LDN/task-specific-datasets), as DATA/banking77_test.csv.
- `reviews` searches the three reviews of screening.py, and gives the work saved over
  reading at random, at 95% recall.
- `tables` labels 100 rows of the tables of _tables.py, beside Banking77 messages that
  are dealt at random or that hint at the class.

The prior on a block's share was chosen on Banking77's training split, the tuning tables
and Kitchenham's review, which --tuning takes.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from _tables import HELD_OUT, TUNING
from screening import RECALL, REVIEWS, first_rows, load_review

from skbayes_al.embedding import TextEmbedder
from skbayes_al.labeling import Job, Notes, Session, Store, open_source

RESULTS = Path(__file__).parent / "results" / "labeling"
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
    job, notes = Job(data, [Path(folder, "labels.csv")], **flags), Notes()
    store = Store(job, open_source(job, notes), notes, writes=True)
    (session := Session(job, notes, store=store)).embed()
    return session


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--out", type=Path, default=RESULTS)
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
        runs.round(2).to_csv(args.out / f"mixed_{args.study}.csv", index=False)
    scores = runs.groupby(["set", "columns"], sort=False)["score"]
    print(scores.agg(["mean", "sem"]).round(1))
    print(runs.groupby("columns", sort=False)["score"].mean().round(1))


if __name__ == "__main__":
    main()
