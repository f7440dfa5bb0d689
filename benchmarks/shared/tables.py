"""Fifteen mixed, noisy classification tables, encoded as the commands encode them.

They are not downloaded. Save each from the UCI Machine Learning Repository
(https://archive.ics.uci.edu) as tables/NAME.csv.gz under ``--data``, with a header,
empty cells for missing values and the class in the last column. `SOURCES` gives each
one's title there and its makers.

The package's constants were chosen on the seven in `TUNING`, and never on the eight in
`HELD_OUT`.
"""

import gzip
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import Bunch

from benchmarks.shared.arguments import data_file
from skbayes_al.labeling._source._encoders import encode_table

SOURCES = {
    "adult": "Adult, training part (Becker and Kohavi)",
    "anneal": "Annealing (Sterling and Buntine)",
    "bank_marketing": "Bank Marketing, 8,237 rows without `duration` (Moro et al.)",
    "contraceptive": "Contraceptive Method Choice (Lim)",
    "coupon": "In-Vehicle Coupon Recommendation (Wang et al.)",
    "credit_approval": "Credit Approval (Quinlan)",
    "credit_g": "Statlog German Credit Data (Hofmann)",
    "cylinder_bands": "Cylinder Bands (Evans)",
    "heart_cleveland": "Heart Disease, Cleveland (Janosi et al.)",
    "horse_colic": "Horse Colic (McLeish and Cecile)",
    "online_shoppers": "Online Shoppers Purchasing Intention (Sakar and Kastro)",
    "sick": "Thyroid Disease, sick (Quinlan)",
    "soybean": "Soybean, large (Michalski and Chilausky)",
    "splice": "Splice-junction Gene Sequences (Towell et al.)",
    "student_dropout": "Students' Dropout and Academic Success (Realinho et al.)",
}
NAMES = tuple(SOURCES)
# Settings are chosen on these alone. Three of them have more than two classes.
TUNING = (
    *("adult", "anneal", "contraceptive", "credit_g", "horse_colic"),
    *("online_shoppers", "soybean"),
)
HELD_OUT = tuple(name for name in NAMES if name not in TUNING)

_MAX_TEST, _MAX_POOL = 1000, 2000


def load_table(name: str, folder: Path, seed: int = 0) -> Bunch:
    """Give X_train and y_train (the pool), X_test, y_test and classes (0, 1, ...).

    The rows are shuffled by ``seed``. A third, at most 1,000, are for testing, and at
    most 2,000 of the rest are the pool. The smallest pool has 202 rows.
    """
    X, y = _read(data_file(folder, f"tables/{name}.csv.gz"))
    return Bunch(**split(X, y, seed), classes=np.unique(y))


def split(X: np.ndarray, y: np.ndarray, seed: int) -> Bunch:
    """Shuffle the rows into a pool and a test set."""
    order = np.random.default_rng(seed).permutation(len(y))
    test, rest = np.split(order, [min(_MAX_TEST, len(y) // 3)])
    pool = rest[:_MAX_POOL]
    return Bunch(X_train=X[pool], y_train=y[pool], X_test=X[test], y_test=y[test])


@cache
def _read(file: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(file, keep_default_na=False, na_values=[""])
    y = np.unique(frame.iloc[:, -1], return_inverse=True)[1]
    # As in the commands, the encoding sees every row and no label.
    with TemporaryDirectory() as folder:
        plain = Path(folder, "table.csv")
        plain.write_bytes(gzip.decompress(file.read_bytes()))
        X = encode_table(plain, ignore=[frame.columns[-1]])
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=np.float64), y


def encode_frame(frame: pd.DataFrame) -> np.ndarray:
    """Encode a frame as the commands would its CSV file, as a dense array."""
    with TemporaryDirectory() as folder:
        frame.to_csv(plain := Path(folder, "table.csv"), index=False)
        X = encode_table(plain)
    return X.toarray() if sp.issparse(X) else X
