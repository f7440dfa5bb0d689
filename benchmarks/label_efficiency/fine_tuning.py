"""Does DistilBERT fine-tune with default settings, export, and work in a BALD loop?

    python -m benchmarks.label_efficiency.fine_tuning --data DATA

Each of three runs learns four intents from 40 random labels, and is scored on their 160
test messages by one pass with dropout off. These twelve intents had no part in choosing
the defaults. The baseline is a logistic regression on TF-IDF. The BALD loop is one
small run: it shows that BALD works, and says nothing of it against random picks.

Data: Banking77 (PolyAI; Casanueva et al. 2020). For the address, see
shared/features.py. Model: https://huggingface.co/distilbert/distilbert-base-uncased
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from modAL.models import ActiveLearner
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.results import saved_output
from skbayes_al import BNNClassifier
from skbayes_al.strategies import bald_sampling

MODEL = "distilbert/distilbert-base-uncased"
N_SETS, N_INTENTS, N_LABELS = 3, 4, 10  # labels are per intent
N_SKIPPED = 12  # intents that had a part in choosing the defaults


def load(folder: Path, number: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return one set of intents: a sample of its training rows, and all test rows."""
    train, test = (
        pd.read_csv(folder / f"banking77_{part}.csv", header=0, names=["text", "y"])
        for part in ("train", "test")
    )
    order = np.random.default_rng(0).permutation(np.unique(train.y))
    intents = order[N_SKIPPED + number * N_INTENTS :][:N_INTENTS]
    train = train[train.y.isin(intents)].groupby("y").sample(N_LABELS, random_state=0)
    return train, test[test.y.isin(intents)]


def classifier(rows: pd.DataFrame, dtype: str = "float32", **settings) -> BNNClassifier:
    torch.manual_seed(0)
    net = AutoModelForSequenceClassification.from_pretrained(
        MODEL, num_labels=N_INTENTS, dtype=dtype
    )
    classes = list(rows.y.unique()[::-1])  # unsorted, as a user may list them
    return BNNClassifier(net, classes=classes, random_state=0, **settings)


def run(folder: Path) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)

    def tokens(rows: pd.DataFrame) -> dict:
        return dict(tokenizer(list(rows.text), truncation=True, max_length=24))

    def report(name: str, model: BNNClassifier, rows: pd.DataFrame) -> np.ndarray:
        found = model.classes_[model.predict_proba_point(tokens(rows)).argmax(1)]
        n_steps = sum(len(epoch["batches"]) for epoch in model.history)
        print(f"  {name}: {np.mean(found == rows.y):.1%}, {n_steps} steps", flush=True)
        return found

    for number in range(N_SETS):
        train, test = load(folder, number)
        X, y = tokens(train), train.y.to_numpy(str)
        print(f"{', '.join(np.unique(y))}; {len(y)} labels, {len(test)} test rows")
        model = classifier(train).fit(X, y)
        predicted = report("no settings", model, test)
        with tempfile.TemporaryDirectory() as saved:
            model.module_.save_pretrained(saved)
            serve = transformers.pipeline(
                "text-classification", saved, tokenizer=tokenizer, device="cpu"
            )
            answers = serve(
                list(test.text), truncation=True, max_length=24, batch_size=32
            )
        same = np.sum([answer["label"] for answer in answers] == predicted)
        print(f"  saved and served by transformers: {same} of {len(test)} the same")
        plain = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
        score = plain.fit(train.text, y).score(test.text, test.y)
        print(f"  TF-IDF and logistic regression: {score:.1%}")
        if number == 0:
            report("a float16 checkpoint", classifier(train, "float16").fit(X, y), test)

    print("a BALD loop on the last set")
    model = classifier(train, n_samples=8)
    learner = ActiveLearner(model, bald_sampling)
    asked = [i for i in range(len(y)) if i % N_LABELS < 2]
    learner.teach(tokens(train.iloc[asked]), y[asked])
    report(f"{len(asked)} labels", model, test)
    positions, rows = learner.query(X, n_instances=8, exclude=asked)
    learner.teach(rows, y[positions])
    report(f"{len(asked) + len(positions)} labels", model, test)

    some = tokens(test[::20])
    chosen, draws = model.posterior_.sampler_, model.predict_proba_samples(some)
    model.posterior_.sampler_ = "plain"
    gap = np.abs(model.predict_proba_samples(some) - draws).max()
    print(f"draws' standard deviation: {draws.std(0).mean():.3f}")
    print(f"largest gap between the {chosen} and plain samplers: {gap:.1e}")


def main() -> None:
    parser = make_parser(__doc__, __file__)
    args = parser.parse_args()
    with saved_output(args.out / "report.txt"):
        run(args.data)


if __name__ == "__main__":
    main()
