"""Three literature reviews, in which 2 to 5% of the papers are relevant.

They are by Kitchenham et al. (2010), Nagtegaal et al. (2019) and Cohen et al. (2006),
as gathered in https://github.com/asreview/systematic-review-datasets. Save each as
screening/NAME.csv.gz under ``--data``, with the columns title, abstract and included.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import data_file

REVIEWS = ("Kitchenham_2010", "Nagtegaal_2019", "Cohen_2006_ACEInhibitors")
RECALL = 0.95


def load_review(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Give the papers and their labels, without missing or repeated abstracts."""
    file = data_file(folder, f"screening/{name}.csv.gz")
    table = pd.read_csv(file, keep_default_na=False, na_values=[""])
    table = table.dropna(subset="abstract").drop_duplicates("abstract")
    return table[["title", "abstract"]].fillna(""), table["included"].to_numpy()


def first_rows(y: np.ndarray, seed: int) -> list[int]:
    """Draw the relevant and the irrelevant paper that a search starts from."""
    rng = np.random.default_rng(seed)
    return [int(rng.choice(np.flatnonzero(y == label))) for label in (1, 0)]
