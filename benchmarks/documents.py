"""Accuracy of ``predict`` on long texts, by how they are read.

    python benchmarks/documents.py --data DATA

DATA holds two public sets, from which the documents are made:

- ``banking77_test.csv``, by PolyAI (Casanueva et al. 2020):
  https://github.com/PolyAI-LDN/task-specific-datasets
- ``screening/Nagtegaal_2019.csv.gz``, the abstracts of a review by Nagtegaal et al.
  (2019), as gathered in https://github.com/asreview/systematic-review-datasets

The pooling was chosen on Banking77's training split and on other reviews, with a like
template for the verdicts.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from labeling_user import RESULTS, read, run
from sklearn.metrics import roc_auc_score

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
    for reading in ("cut", "mean", "sentences"):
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
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, required=True)
    results = []
    for name, texts, y in make_sets(parser.parse_args().data):
        with tempfile.TemporaryDirectory() as folder:
            results += measure(name, texts, y, Path(folder))
        print(pd.DataFrame(results[-2:]).round(3).to_string(), flush=True)
    pd.DataFrame(results).round(3).to_csv(RESULTS / "documents.csv", index=False)


if __name__ == "__main__":
    main()
