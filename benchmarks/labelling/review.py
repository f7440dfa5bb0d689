"""How well does ``review`` rank wrong labels, beside cleanlab?

    pip install cleanlab
    python -m benchmarks.labelling.review banking77 --data DATA --seeds 3
    python -m benchmarks.labelling.review cifar10n --data DATA --seeds 1

- banking77: 450 random training rows are labelled, and 45 of them are given another
  class at random.
- cifar10n: a fixed 2,000 of CIFAR-10's training images, with crowd workers' labels and
  their real errors.

The measure is the average precision of the ranking of all labels. cleanlab 2.9.0 gets
the same pretrained features, and probabilities from five folds of a logistic
regression, as in its tutorials. It is run with three penalties and its three scores, on
plain features and on smoothed ones, and the best on each is reported. Our score was
chosen on other seeds, and on other workers' labels of the same images.

Data: Banking77 (PolyAI) and CIFAR-10 (Krizhevsky, Nair and Hinton); see features.py and
images.py in shared/. Save CIFAR-10N (Wei et al. 2022;
https://github.com/UCSC-REAL/cifar-10-100n) as cifar10n.csv.gz, with a row for each
image in order, and the columns clean_label, aggre_label and random_label1.
"""

import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.command_user import User, make_banking77, read
from benchmarks.shared.features import load_features
from benchmarks.shared.images import load_images
from skbayes_al.embedding import ImageEmbedder, NeighborSmoother

METHODS = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")
PENALTIES = (0.01, 0.1, 1)  # C, for features with a mean squared length of 100


def compare(data: Path, ids, features, labels, wrong, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        user = User(data, {}, folder := Path(name))
        user.files = [folder / "labels.csv"]
        pd.DataFrame({"id": ids, "label": labels}).to_csv(user.files[0], index=False)
        user.run("review", "-n", len(ids), "--out", folder / "review.csv")
        ranks = pd.Index(read(folder / "review.csv")["id"]).get_indexer(ids)
    scores = {"review": average_precision_score(wrong, -ranks)}
    codes = np.unique(labels, return_inverse=True)[1]
    folds = KFold(5, shuffle=True, random_state=seed)
    for name, X in zip(("plain", "smoothed"), features, strict=True):
        X = X * 10 / np.sqrt((X**2).sum(axis=1).mean())
        for C in PENALTIES:
            with warnings.catch_warnings(action="ignore"):  # a fold may lack a class
                model = LogisticRegression(C=C, max_iter=200)
                p = cross_val_predict(model, X, codes, cv=folds, method="predict_proba")
            for method in METHODS:
                quality = get_label_quality_scores(codes, p, method=method)
                score = average_precision_score(wrong, -quality)
                scores[f"{name} {C} {method}"] = score
    return {"seed": seed, "n_labels": len(ids), "wrong": wrong.mean(), **scores}


def with_smoothed(X: np.ndarray) -> np.ndarray:
    return np.stack([X, NeighborSmoother().fit(X).transform(X)])


def best_peers(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep cleanlab's setting with the best mean over the seeds, for each features."""
    result = frame[["labels", "seed", "n_labels", "wrong", "review"]]
    for name in ("plain", "smoothed"):
        best = frame.filter(like=name).mean().idxmax()
        setting = {f"{name}_setting": best.partition(" ")[2]}
        result = result.assign(**{f"cleanlab_{name}": frame[best]}, **setting)
    return result


def banking77(source: Path, folder: Path, seeds: range):
    data, features = (
        make_banking77(source, folder)[0],
        load_features("banking77", source),
    )
    X = with_smoothed(features.X_train)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        rows = rng.choice(len(features.y_train), 450, replace=False)
        wrong = np.arange(450) < 45
        labels = (features.y_train[rows] + wrong * rng.integers(1, 77, 450)) % 77
        ids = (rows + 1).astype(str)
        yield {"labels": "planted"} | compare(
            data, ids, X[:, rows], labels, wrong, seed
        )


def cifar10n(source: Path, folder: Path, seeds: range):
    images = load_images("cifar10", source)
    sample = np.random.default_rng(0).permutation(len(images.y_train))[:2000]
    X, y = ImageEmbedder().transform(images.X_train[sample]), images.y_train[sample]
    crowd = pd.read_csv(source / "cifar10n.csv.gz").iloc[sample]
    assert (crowd["clean_label"] == y).all()
    # Empty files stand for the images, whose features are at hand.
    ids = np.array([f"{row}.png" for row in range(len(X))])
    (data := folder / "images").mkdir()
    for name in ids:
        (data / name).touch()

    def look_up(self, paths):
        return X[[int(Path(path).stem) for path in paths]], {}

    both = with_smoothed(X)
    with mock.patch.object(ImageEmbedder, "_transform_readable", look_up):
        for column in ("aggre_label", "random_label1"):
            labels = crowd[column].to_numpy()
            for seed in seeds:
                scores = compare(data, ids, both, labels, labels != y, seed)
                yield {"labels": column} | scores


def main() -> None:
    parser = make_parser(__doc__, __file__)
    sets = {"banking77": banking77, "cifar10n": cifar10n}
    parser.add_argument("name", choices=sets)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        frame = pd.DataFrame(
            sets[args.name](args.data, Path(folder), range(args.seeds))
        )
    frame = pd.concat(best_peers(part) for _, part in frame.groupby("labels"))
    frame.round(4).to_csv(args.out / f"{args.name}.csv", index=False)
    print(frame.drop(columns="seed").groupby("labels").mean(numeric_only=True).T)


if __name__ == "__main__":
    main()
