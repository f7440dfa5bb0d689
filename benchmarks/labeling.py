"""Accuracy against labels, through ``skbayes-al suggest`` and ``predict`` alone.

The true labels are taken out of the data, and this script fills in each file of
suggestions from them. ``--data`` is a folder with the sets in use:

- ``banking77_train.csv`` and ``banking77_test.csv``: Banking77 (Casanueva et al. 2020),
  https://github.com/PolyAI-LDN/task-specific-datasets
- ``penguins.csv``: Palmer penguins (Gorman, Palmer Station LTER),
  https://allisonhorst.github.io/palmerpenguins/
- ``*cats*dogs*.zip``: Microsoft's "Kaggle Cats and Dogs Dataset" (Elson et al. 2007)

Banking77 is scored on its test rows, by the saved Pipeline. The others are scored on
the rows of predictions.csv that the model labelled.
"""

import argparse
import pickle
import tempfile
from pathlib import Path

import pandas as pd
from labeling_user import RESULTS, User, make_banking77, make_cats_dogs, make_penguins

# How to make the data, the rows a round, and the labels at which to score.
SETS = {
    "banking77": (make_banking77, 50, [300, 500]),
    "penguins": (make_penguins, 10, [10, 20, 30]),
    "cats-dogs": (make_cats_dogs, 10, [10, 20, 40]),
}


def score(user: User, name: str, source: Path) -> float:
    predictions = user.predict("--save-model", model := user.folder / "model.pkl")
    if name == "banking77":
        test = pd.read_csv(source / "banking77_test.csv")
        return pickle.loads(model.read_bytes()).score(test[["text"]], test["category"])
    return user.accuracy(predictions[predictions["source"] == "model"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SETS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--builtin", action="store_true", help="use the fallback")
    args = parser.parse_args()
    make, batch, marks = SETS[args.name]
    flags = ["--model", "builtin"] if args.builtin else []
    results = []
    with tempfile.TemporaryDirectory() as folder:
        data, truth = make(args.data, Path(folder))
        for seed in range(args.seeds):
            user = User(data, truth, Path(folder, str(seed)), "--seed", seed, *flags)
            for n_labels in range(batch, marks[-1] + 1, batch):
                user.label("-n", batch)
                if n_labels in marks:
                    results.append((seed, n_labels, score(user, args.name, args.data)))
                    print(*results[-1], flush=True)
    frame = pd.DataFrame(results, columns=["seed", "n_labels", "accuracy"]).round(4)
    RESULTS.mkdir(exist_ok=True)
    frame.to_csv(RESULTS / f"{args.name}{'-builtin' * args.builtin}.csv", index=False)
    print(frame.groupby("n_labels")["accuracy"].agg(["mean", "min", "max"]))


if __name__ == "__main__":
    main()
