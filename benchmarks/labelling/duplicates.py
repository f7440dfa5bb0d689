"""How many duplicate references do the commands find in three reviews?

    python -m benchmarks.labelling.duplicates --data DATA [--pairs]

The reviews have titles and abstracts, but no authors or DOIs. The rule's thresholds
were set on these same rows, so the counts describe it and are no test of it.
``--pairs`` prints the titles that were matched.

Data: reviews by Kitchenham et al. (2010), Nagtegaal et al. (2019) and Cohen et al.
(2006), as gathered by ASReview. For the address, see shared/reviews.py.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.reviews import REVIEWS
from skbayes_al.labeling import Job, Session


def measure(name: str, args: argparse.Namespace) -> dict[str, object]:
    table = pd.read_csv(args.data / "screening" / f"{name}.csv.gz", na_filter=False)
    table = table[table["title"] + table["abstract"] != ""].reset_index(drop=True)
    with tempfile.TemporaryDirectory() as folder:
        table[["title", "abstract"]].to_csv(file := Path(folder, "x.csv"), index=False)
        first = Session(Job(file, find="1")).encoding.copies
    rows = np.flatnonzero(first != np.arange(len(first)))
    for row in rows if args.pairs else []:
        print(table["title"][row], table["title"][first[row]], "", sep="\n")
    kept, included = table.drop(rows), table["included"].to_numpy()
    return {
        "data": name,
        "references": len(table),
        "exact copies": table.duplicated(["title", "abstract"]).sum(),
        "duplicates": len(rows),
        "with another label": (included != included[first]).sum(),
        "apart with one abstract": kept["abstract"]
        .replace("", None)
        .dropna()
        .duplicated()
        .sum(),
    }


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--pairs", action="store_true")
    args = parser.parse_args()
    table = pd.DataFrame([measure(name, args) for name in REVIEWS])
    table.to_csv(args.out / "counts.csv", index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
