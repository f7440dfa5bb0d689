"""Labels files store each row's fingerprint, and run folders their data's checksum."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch.utils.data import TensorDataset

from skbayes_al._containers import fingerprint, take_rows
from skbayes_al.experiments._describe import checksum

pl = pytest.importorskip("polars")

STORED = Path(__file__).with_name("stored") / "digests.json"
X = np.arange(12.0).reshape(4, 3) % 5
WORDS = ["a", "b c", "é", ""]
CONTAINERS = {
    "array": X,
    "integers": X.astype(np.uint8),
    "list": X.tolist(),
    "texts": WORDS,
    "tokens": [[1], [2, 3], [4], [5, 6, 7]],
    "sparse": sp.csr_matrix(X),
    "tensor": torch.tensor(X),
    "tensors": list(torch.tensor(X)),
    "series": pd.Series(WORDS, index=[3, 2, 1, 0], dtype=object),
    "pandas": pd.DataFrame({"x": X[:, 0], 7: np.array(WORDS, object)}),
    "polars": pl.DataFrame({"x": X[:, 0], "w": WORDS}),
    "polars series": pl.Series(X[:, 0]),
    "dict": {"b": torch.tensor(X), "a": WORDS},
    "dataset": TensorDataset(torch.tensor(X), torch.arange(4)),
}


def digests(name):
    rows = CONTAINERS[name]
    row = rows[1][0] if name == "dataset" else take_rows(rows, 1)
    return [checksum(rows), fingerprint(row)]


@pytest.mark.parametrize("name", CONTAINERS)
def test_digests_are_as_released(name):
    assert digests(name) == json.loads(STORED.read_text())[name]
