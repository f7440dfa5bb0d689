"""Does the labels file hold just what a hasty user of the page meant?

``_hasty_user.py`` has the user, which drives ``skbayes-al label --model builtin`` in
Chromium. ``--data`` is a folder with these sets:

- ``banking77_test.csv``: Banking77 (Casanueva et al. 2020),
  https://github.com/PolyAI-LDN/task-specific-datasets
- ``*cats*dogs*.zip``: Microsoft's "Kaggle Cats and Dogs Dataset" (Elson et al. 2007),
  https://www.microsoft.com/download/details.aspx?id=54765
- ``uci/concrete.txt``: Concrete Compressive Strength (Yeh 1998), with the target last,
  https://archive.ics.uci.edu/dataset/165
- ``goemotions_test.csv.gz``, with the columns text and labels (tags separated by ;):
  https://github.com/google-research/google-research/tree/master/goemotions
  (Demszky et al. 2020)

To measure another checkout's page, put it on PYTHONPATH and name it with ``--page``.
The page's picks depend on when refits end, so a seed does not repeat exactly. This
needs Linux or macOS.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd
from _hasty_user import FAULTS, HastyUser, parse
from labeling_user import Made, make_cats_dogs, make_table, read
from page_user import RESULTS, Server, browser_page

N_ROWS = 1000
COLUMNS = [
    *("answers", *FAULTS, "paced", "paced_ignored", "no_pause", "no_pause_ignored"),
    *("slips", "undos", "edits", "class_changes", "typed_while_loading"),
    *("second_tabs", "restarts"),
]


def make_messages(source: Path, folder: Path) -> Made:
    frame = read(source / "banking77_test.csv")
    return make_table(frame, "category", folder / "messages.csv")


def make_pets(source: Path, folder: Path) -> Made:
    return make_cats_dogs(source, folder, N_ROWS)


def make_concrete(source: Path, folder: Path) -> Made:
    frame = pd.read_csv(source / "uci" / "concrete.txt", sep=r"\s+", header=None)
    return make_table(frame.add_prefix("x"), "x8", folder / "concrete.csv")


def make_comments(source: Path, folder: Path) -> Made:
    frame = read(source / "goemotions_test.csv.gz")[["text", "labels"]].head(N_ROWS)
    return make_table(frame, "labels", folder / "comments.csv")


CASES = {
    "banking77": (make_messages, "classes"),
    "pets-one": (make_pets, "classes"),
    "pets-grid": (make_pets, "grid"),
    "concrete": (make_concrete, "number"),
    "goemotions": (make_comments, "tags"),
}


def measure(case: str, seed: int, args: argparse.Namespace) -> dict[str, int]:
    make, task = CASES[case]
    with tempfile.TemporaryDirectory() as name, browser_page() as page:
        data, truth = make(args.data, folder := Path(name))
        words = [data, "--labels", labels := folder / "labels.csv", "--seed", seed]
        words += ["--model", "builtin", "--task", task.replace("grid", "classes")]
        if task != "number":
            names = sorted(parse(";".join(truth.values())))
            (folder / "classes.txt").write_text("\n".join(names))
            words += ["--classes", folder / "classes.txt"]
        with Server(*words) as server:
            user = HastyUser(page.context, server, truth, task, seed)
            try:
                user.work(args.answers)
                faults = user.faults(labels)
                user.trail += map(str, faults)
            finally:
                if args.trails:
                    path = args.trails / f"{args.page}-{case}-{seed}.txt"
                    path.write_text("\n".join(user.trail))
    counts = user.counts + Counter(kind for kind, *_ in faults)
    return {column: counts[column] for column in COLUMNS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--answers", type=int, default=500)
    parser.add_argument("--page", default="current", help="its name in the results")
    parser.add_argument("--trails", type=Path, help="a folder for every gesture made")
    parser.add_argument("--out", type=Path, default=RESULTS / "hasty.csv")
    args = parser.parse_args()
    keys = ["page", "case", "seed"]
    for seed in args.seeds:
        for case in args.cases:
            run = {"page": args.page, "case": case, "seed": seed}
            frame = pd.DataFrame([run | measure(case, seed, args)])
            print(frame.to_string(index=False), flush=True)
            if args.out.exists():
                frame = pd.concat([pd.read_csv(args.out), frame])
            frame = frame.drop_duplicates(keys, keep="last").sort_values(keys)
            frame.to_csv(args.out, index=False)


if __name__ == "__main__":
    main()
