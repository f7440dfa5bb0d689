"""How accurate is the model after a few rounds of the labelling commands?

    python -m benchmarks.labelling.labels_needed NAME... --data DATA --seeds 1

The true labels are taken out of the data, and this script fills in each file of
suggestions from them. Banking77 is scored on its test file, by ``apply``, and
banking77-names also passes ``--classes``. The others are scored on the rows of
predictions.csv that the model labelled: body-mass by the mean absolute error in grams,
and 1,500 rows of goemotions by micro-averaged F1. half-sorted starts with three cats
and three dogs in folders, among 60, and is scored by the folders that ``--copy-to``
fills. ``constant`` is the score of always giving the commonest answer, or the median.
The committed results have one seed, but three for penguins.

Data: Banking77 (PolyAI), Palmer penguins (Gorman, Palmer Station LTER), cats and dogs
(Elson et al. 2007) and GoEmotions (Demszky et al. 2020). For the addresses, see
features.py, command_user.py and images.py in shared/, and label_efficiency/tags.py.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.command_user import (
    Made,
    User,
    make_banking77,
    make_body_mass,
    make_cats_dogs,
    make_penguins,
    make_table,
    read,
)

_SORTED = 3  # images of each class that half-sorted starts with


def make_half_sorted(source: Path, folder: Path) -> Made:
    data, truth = make_cats_dogs(source, folder, 60)
    for label in ("cat", "dog"):
        (data / label).mkdir()
        for name in [name for name in truth if truth[name] == label][:_SORTED]:
            (data / name).rename(data / label / name)
    return data, truth


def make_goemotions(source: Path, folder: Path) -> Made:
    frame = read(source / "goemotions_train.csv.gz")[["text", "labels"]]
    return make_table(frame[:1500], "labels", folder / "comments.csv")


# How to make the data, the rows a round, the picks at which to score, and flags.
SETS = {
    "banking77": (make_banking77, 50, [300, 500], []),
    "banking77-names": (make_banking77, 50, [0, 100, 300], []),
    "penguins": (make_penguins, 10, [10, 20, 30], []),
    "body-mass": (make_body_mass, 20, [40], ["--task", "number"]),
    "half-sorted": (make_half_sorted, 10, [0], ["--from-folders"]),
    "goemotions": (make_goemotions, 100, [300], ["--task", "tags"]),
}


def score(user: User, name: str, source: Path) -> tuple[float, float]:
    """Return the model's score, and that of the best constant answer."""
    if name.startswith("banking77"):
        test = read(source / "banking77_test.csv")
        test[["text"]].to_csv(path := user.folder / "test.csv", index=False)
        found, truth = user.apply(path)["label"], test["category"]
    elif name == "half-sorted":
        user.predict("--copy-to", out := user.folder / "sorted")
        copies = [path for path in out.glob("*/*") if (user.data / path.name).exists()]
        found = pd.Series([path.parent.name for path in copies])
        truth = pd.Series([user.truth[path.name] for path in copies])
    else:
        rows = user.predict().query("source == 'model'")
        found, truth = rows["label"], rows["id"].map(user.truth)
    if name == "body-mass":
        found, truth = found.astype(float), truth.astype(float)
        return (found - truth).abs().mean(), (truth.median() - truth).abs().mean()
    constant = truth.mode()[0]
    if name == "goemotions":
        return micro_f1(found, truth), micro_f1([constant] * len(truth), truth)
    return (found == truth).mean(), (constant == truth).mean()


def micro_f1(found, truth) -> float:
    given, true = ([set(x.split(";")) for x in side] for side in (found, truth))
    n_right = sum(len(a & b) for a, b in zip(given, true, strict=True))
    return 2 * n_right / sum(map(len, given + true))


def measure(name: str, args: argparse.Namespace) -> None:
    make, batch, marks, flags = SETS[name]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        data, truth = make(args.data, Path(folder))
        if name == "banking77-names":
            flags = [*flags, "--classes", names := Path(folder, "classes.txt")]
            names.write_text("\n".join(sorted(set(truth.values()))))
        for seed in range(args.seeds):
            user = User(data, truth, Path(folder, str(seed)), "--seed", seed, *flags)
            user.folder.mkdir()
            for n_picks in range(0, marks[-1] + 1, batch):
                if n_picks:
                    user.label("-n", batch)
                if n_picks in marks:
                    n_labels = n_picks + 2 * _SORTED * (name == "half-sorted")
                    results.append((seed, n_labels, *score(user, name, args.data)))
                    print(name, *results[-1], flush=True)
    metric = {"body-mass": "error", "goemotions": "f1"}.get(name, "accuracy")
    columns = ["seed", "n_labels", metric, "constant"]
    frame = pd.DataFrame(results, columns=columns).round(4)
    frame.to_csv(args.out / f"{name}.csv", index=False)
    print(frame.groupby("n_labels")[metric].agg(["mean", "min", "max"]))


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("names", nargs="+", choices=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for name in args.names:
        measure(name, args)


if __name__ == "__main__":
    main()
