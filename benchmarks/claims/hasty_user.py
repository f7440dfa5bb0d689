"""Does the labels file hold just what a hasty user of the page meant?

    python -m benchmarks.claims.hasty_user --data DATA --seeds 1

shared/hasty_user.py drives ``skbayes-al label --model builtin`` in Chromium, for about
500 answers a run. It double-clicks (80 to 350 ms apart), doubles keys (40 to 200 ms),
holds and brushes keys, and types while rows load. It undoes labels, edits, renames and
merges, and meets slow replies, a second tab, Ctrl-C and a kill. It notes what it meant
from the screen alone, and the labels file is compared with that.

The page's rules were adjusted on seed 0, and not on seed 1. Its picks depend on when
refits end, so a seed does not repeat exactly. This needs Playwright, and Linux or
macOS.

Data: Banking77's test split (PolyAI), cats and dogs (Elson et al. 2007), concrete
strength (Yeh 1998) and GoEmotions' test split (Demszky et al. 2020). For the addresses,
see features.py, images.py and regression_tables.py in shared/, and
label_efficiency/tags.py.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.command_user import Made, make_cats_dogs, make_table, read
from benchmarks.shared.hasty_user import FAULTS, HastyUser, parse
from benchmarks.shared.page_user import Server, browser_page
from benchmarks.shared.results import Results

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
                # Every key and click, for tracing a fault.
                (args.out / f"{case}-{seed}.txt").write_text("\n".join(user.trail))
    counts = user.counts + Counter(kind for kind, *_ in faults)
    return {column: counts[column] for column in COLUMNS}


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--answers", type=int, default=500)
    args = parser.parse_args()
    results = Results(args.out / "counts.csv", ["case", "seed"])
    for seed in args.seeds:
        for case in args.cases:
            if (case, seed) not in results:
                results.add((case, seed), measure(case, seed, args))
    print(results.frame.to_string(index=False))


if __name__ == "__main__":
    main()
