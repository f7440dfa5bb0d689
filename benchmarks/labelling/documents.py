"""How accurate is ``predict`` on long texts, by how they are read?

    python -m benchmarks.labelling.documents --data DATA

Each set has about 200 documents, of which 40 or 100 random ones are labelled and the
rest are scored, as a mean of three draws. All but the last set are synthetic: abstracts
that end in a customer's message or in a verdict from a template, and collections of
messages with a common topic. The deciding sentences stand out from the abstracts around
them, which makes them easier to find than in most real documents. The pooling was
chosen on Banking77's training split and on other reviews, with a similar template.

Data: Banking77's test split (PolyAI), and the abstracts of a review by Nagtegaal et al.
(2019). For the addresses, see features.py and reviews.py in shared/.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.command_user import read, run
from skbayes_al.embedding import TextEmbedder

N_DOCUMENTS, N_LABELS, N_DRAWS = 200, (40, 100), 3
VERDICT = [
    ["In the end,", "After a long debate,", "On balance,", "Last week", "As a result,"],
    ["the committee", "the board", "our editor", "the panel", "the agency"],
    {
        "yes": ["approved", "accepted", "agreed to fund", "endorsed", "welcomed"],
        "no": ["rejected", "turned down", "refused to fund", "declined", "dismissed"],
    },
    ["the proposal", "this application", "the request", "the plan", "the submission"],
]


def sentence(text: str) -> str:
    return text.strip() + "." * (text.strip()[-1] not in ".?!")


def make_sets(data: Path) -> Iterator[tuple[str, list[str], np.ndarray]]:
    """Yield each set's name, texts and labels."""
    rng = np.random.default_rng(0)
    papers = read(data / "screening" / "Nagtegaal_2019.csv.gz")
    papers = papers[papers["abstract"].str.len() > 500].drop_duplicates("abstract")
    bank = read(data / "banking77_test.csv")
    messages = bank["text"].map(sentence).groupby(bank["category"]).agg(list)

    def filler(n_words: int) -> str:
        parts = papers["abstract"].sample(20, random_state=rng).map(sentence)
        n_before = parts.str.split().str.len().cumsum().shift(fill_value=0)
        return sentence(" ".join(" ".join(parts[n_before < n_words]).split()[:n_words]))

    # No message is used twice.
    intents = messages.iloc[3::13]
    endings = [(text, name) for name, texts in intents.items() for text in texts]
    texts = [f"{filler(1500)} {text}" for text, _ in endings]
    yield "last sentence: 6 intents", texts, np.array([name for _, name in endings])

    y = rng.choice(["yes", "no"], N_DOCUMENTS)
    words = (
        [rng.choice(x[label] if isinstance(x, dict) else x) for x in VERDICT]
        for label in y
    )
    yield (
        "last sentence: yes or no",
        [f"{filler(500)} {' '.join(x)}." for x in words],
        y,
    )

    def on_topic(name: str, n_messages: int, share: float) -> str:
        own = rng.choice(messages[name], n_own := max(1, round(n_messages * share)))
        others = bank["text"].sample(n_messages - n_own, random_state=rng)
        return " ".join(rng.permutation([*own, *others.map(sentence)]))

    y = rng.choice(messages.index[5::8], N_DOCUMENTS)
    yield "topic: 9 intents", [on_topic(name, 50, 0.2) for name in y], y
    texts = [on_topic(name, rng.choice([1, 2, 20, 60]), 0.6) for name in y]
    yield "topic, mixed lengths", texts, y

    is_included = papers["included"] == "1"
    some = pd.concat(
        [papers[is_included], papers[~is_included].sample(130, random_state=0)]
    )
    texts = list(some["title"].map(sentence) + " " + some["abstract"])
    yield "abstracts (AUC)", texts, some["included"].to_numpy()


def score(
    name: str, folder: Path, y: np.ndarray, rows: np.ndarray, flags: list
) -> float:
    """Label some documents, and score the predictions for the others."""
    labels, out = folder / "labels.csv", folder / "predictions.csv"
    ids = [f"{row:03}.txt" for row in rows]
    pd.DataFrame({"id": ids, "label": y[rows]}).to_csv(labels, index=False)
    run("predict", folder / "documents", "--labels", labels, "--out", out, *flags)
    found = read(out).query("source == 'model'")
    truth = y[found["id"].str[:3].astype(int)]
    if "AUC" not in name:
        return np.mean(found["label"] == truth)
    confidence = found["confidence"].astype(float)
    return roc_auc_score(truth, confidence.where(found["label"] == "1", 1 - confidence))


def measure(name: str, texts: list[str], y: np.ndarray, folder: Path) -> Iterator[dict]:
    (folder / "documents").mkdir()
    for row, text in enumerate(texts):
        (folder / "documents" / f"{row:03}.txt").write_text(text, encoding="utf-8")
    methods = {"default": [], "builtin": ["--model", "builtin"]}
    for reading in ("truncate", "mean", "sentences"):
        np.save(
            file := folder / f"{reading}.npy",
            TextEmbedder(long_texts=reading).transform(texts),
        )
        methods[reading] = ["--features", file]
    orders = [
        np.random.default_rng(seed).permutation(len(y)) for seed in range(N_DRAWS)
    ]
    for n in N_LABELS:
        yield {"data": name, "labels": n} | {
            method: np.mean([score(name, folder, y, x[:n], flags) for x in orders])
            for method, flags in methods.items()
        }


def main() -> None:
    parser = make_parser(__doc__, __file__)
    args, results = parser.parse_args(), []
    for name, texts, y in make_sets(args.data):
        with tempfile.TemporaryDirectory() as folder:
            results += measure(name, texts, y, Path(folder))
        print(pd.DataFrame(results[-2:]).round(3).to_string(), flush=True)
    pd.DataFrame(results).round(3).to_csv(args.out / "scores.csv", index=False)


if __name__ == "__main__":
    main()
