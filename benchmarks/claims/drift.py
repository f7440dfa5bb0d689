"""How often does ``apply`` notice a new kind of row, and how often is it wrong to?

    python -m benchmarks.claims.drift --data DATA

Old and new rows are random samples of one set, with three seeds. Then a share of the
new rows is replaced by a part that the old rows lack: a table's smallest class of at
least 5%, a fifth of the rows by a random column's value, or 8 of Banking77's 77
intents, as TF-IDF. "grown" is such a segment that makes up 2% of the old rows. The
other cases have no new part, and count false alarms. "far" is the check by distance
alone, and "bound" is `new_share`'s lower bound on the share.

Synthetic patients check ``--group``: their rows differ from their own mean by
``spread`` times as much as patients do.

Data: UCI tables and Banking77 (PolyAI). For the makers and addresses, see tables.py and
features.py in shared/.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.tables import NAMES, load_table
from skbayes_al.labeling._source import Reference, new_share
from skbayes_al.labeling._source._text_features import letter_tfidf

SHARES = (0.05, 0.1, 0.2, 0.5)


def apply(old: Any, new: Any, groups: np.ndarray | None = None) -> dict[str, float]:
    data = SimpleNamespace(groups=None if groups is None else (groups, []))
    ready, encoder = np.ones(old.shape[0], bool), FunctionTransformer()
    encoding = SimpleNamespace(X=old, ready=ready, data=data, encoder=encoder)
    reference, start = Reference.of(encoding), time.perf_counter()
    said = "".join(reference.changes(new))
    seconds = time.perf_counter() - start
    return {"noticed": bool(said), "far": "far from" in said, "seconds": seconds}


def no_new_part(X: Any, rng: np.random.Generator) -> Iterator[dict]:
    old, new = np.array_split(rng.permutation(X.shape[0])[:2000], 2)
    copied = rng.choice(
        old[:200], 2 * len(old), p=rng.dirichlet(np.ones(len(old[:200])))
    )
    cases = {
        "random split": (old, new),
        "20 new rows": (old, new[:20]),
        "the old rows": (old, old),
        "overlap": (old, np.r_[old[::2], new[::2]]),
        "copies in both": np.split(copied, 2),
        "copies in the new": (
            old,
            new[:200].repeat(rng.geometric(0.3, len(new[:200]))),
        ),
    }
    for case, (a, b) in cases.items():
        yield {"case": case, **apply(X[a], X[b])}
    for size in (30, 100):
        yield {
            "case": f"audit of {size}",
            "noticed": new_share(X[old[:size]], X[new]) > 0,
        }


def own_vocabulary(texts: pd.Series, rng: np.random.Generator) -> Iterator[dict]:
    for size in (100, 300, 1000):
        sample, words = texts.sample(2 * size, random_state=rng), letter_tfidf()
        old, new = words.fit_transform(sample[:size]), words.transform(sample[size:])
        yield {"case": "TF-IDF of the old rows", **apply(old, new)}


def mixes(
    X: Any, part: np.ndarray, case: str, rng: np.random.Generator
) -> Iterator[dict]:
    old, usual = np.array_split(rng.permutation(np.flatnonzero(~part))[:2000], 2)
    fresh = rng.permutation(np.flatnonzero(part))
    if case == "grown":
        old, fresh = np.r_[old, fresh[: len(old) // 50]], fresh[len(old) // 50 :]
    for share in SHARES:
        size = min(len(usual), int(len(fresh) / share))
        n_fresh = round(share * size)
        new = X[np.r_[usual[: size - n_fresh], fresh[:n_fresh]]]
        found = {"bound": new_share(X[old], new), **apply(X[old], new)}
        yield {"case": case, "share": share, "n_new": size, **found}


def segment(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    above = np.quantile(X, 0.8, axis=0) < X
    return above[:, rng.choice(np.flatnonzero(above.mean(axis=0) > 0.1))]


def patients(rng: np.random.Generator) -> Iterator[dict]:
    def draw(n: int, spread: float, n_moved: int = 0) -> tuple[np.ndarray, np.ndarray]:
        groups = np.arange(n).repeat(rng.integers(5, 36, n))
        means = rng.normal(size=(n, 8))
        means[:n_moved, 0] += 4
        return means[groups] + spread * rng.normal(size=(len(groups), 8)), groups

    for spread in (0.05, 1.0):
        for n_old, n_new, share in [
            (40, 3, 0),
            (40, 40, 0),
            (200, 200, 0),
            (200, 200, 0.2),
        ]:
            old, groups = draw(n_old, spread)
            new = draw(n_new, spread, int(share * n_new))[0]
            case = f"{n_old} then {n_new}, spread {spread}"
            yield {"case": case, "share": share, **apply(old, new, groups)}


def trials(folder: Path, seed: int) -> Iterator[tuple[str, Iterator[dict]]]:
    rng = np.random.default_rng(seed)
    for name in NAMES:
        table = load_table(name, folder, seed)
        X, y = np.r_[table.X_train, table.X_test], np.r_[table.y_train, table.y_test]
        shares = np.bincount(y) / len(y)
        smallest = np.where(shares >= 0.05, shares, 1).argmin()
        yield name, no_new_part(X, rng)
        yield name, mixes(X, y == smallest, "class", rng)
        yield name, mixes(X, segment(X, rng), "segment", rng)
        yield name, mixes(X, segment(X, rng), "grown", rng)
    messages = pd.read_csv(folder / "banking77_train.csv")
    texts, intents = messages.iloc[:, 0], messages.iloc[:, -1]
    for _ in range(3):
        part = intents.isin(rng.choice(intents.unique(), 8, replace=False)).to_numpy()
        X = (
            letter_tfidf()
            .fit(texts[~part].sample(2000, random_state=seed))
            .transform(texts)
        )
        yield "banking77", no_new_part(X[~part], rng)
        yield "banking77", own_vocabulary(texts, rng)
        yield "banking77", mixes(X, part, "class", rng)
    for _ in range(15):
        yield "patients", patients(rng)


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    runs = pd.DataFrame(
        {"data": name, "share": 0.0, **row}
        for seed in range(args.seeds)
        for name, rows in trials(args.data, seed)
        for row in rows
    )
    runs["data"] = runs["data"].replace(list(NAMES), "tables")
    runs["bound_too_high"] = runs["bound"] > runs["share"]
    cells = runs.astype({"far": float}).groupby(["data", "case", "share"], sort=False)
    summary = cells.mean().assign(runs=cells.size()).round(3)
    summary.to_csv(args.out / "alarms.csv")
    print(summary.to_string())


if __name__ == "__main__":
    main()
