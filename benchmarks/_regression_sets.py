"""Eight regression tables, encoded as the commands encode them.

They are not downloaded. `uci.py` names the source of the four in uci/ under ``--data``.
Save the others as regression/NAME.csv.gz, with a header, empty cells for gaps and the
target last: Abalone (Nash et al.), Auto MPG (Quinlan) and Wine Quality (Cortez et al.;
red and white together) from https://archive.ics.uci.edu, and De Cock's Ames housing.
"""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse as sp
from _tables import split
from sklearn.utils import Bunch

from skbayes_al.labeling._source._encoders import encode_table

TUNING = ("abalone", "ames", "concrete", "energy")  # settings are chosen on these alone
HELD_OUT = ("auto_mpg", "power", "wine_quality", "yacht")
NAMES = (*TUNING, *HELD_OUT)
SMALL = ("auto_mpg", "yacht")  # their pools have 266 and 206 rows
_UCI = ("concrete", "energy", "power", "yacht")


def load_regression(name: str, data_folder: Path | None, seed: int = 0) -> Bunch:
    """Give X_train and y_train (the pool), X_test and y_test, shuffled by ``seed``."""
    place = f"uci/{name}.txt" if name in _UCI else f"regression/{name}.csv.gz"
    if data_folder is None or not (data_folder / place).exists():
        raise SystemExit(f"Pass --data, a folder that holds {place}.")
    return split(*_read(data_folder / place), seed)


@cache
def _read(file: Path) -> tuple[np.ndarray, np.ndarray]:
    if file.suffix == ".txt":
        frame = pd.DataFrame(np.loadtxt(file)).add_prefix("x")
    else:
        frame = pd.read_csv(file, keep_default_na=False, na_values=[""])
    with TemporaryDirectory() as folder:
        frame.iloc[:, :-1].to_csv(plain := Path(folder, "table.csv"), index=False)
        X = encode_table(plain)
    X = X.toarray() if sp.issparse(X) else X
    return np.asarray(X, np.float32), frame.iloc[:, -1].to_numpy(float)
