"""Container type checks, without importing their libraries."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp


def is_instance(data: Any, module: str, name: str) -> bool:
    """Check ``isinstance`` against a library's class, without importing it."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_tensor(data: Any) -> bool:
    """Return whether ``data`` is a torch tensor, without importing torch."""
    return is_instance(data, "torch", "Tensor")


def is_dict(data: Any) -> bool:
    """Return whether ``data`` is a dict of any kind, such as a ``BatchEncoding``."""
    return isinstance(data, Mapping) and not sp.issparse(data)  # DOK is a Mapping


def is_dataset(data: Any) -> bool:
    """Return whether ``data`` is a torch or Hugging Face Dataset, or rows of one."""
    return (
        is_instance(data, "torch.utils.data", "Dataset")
        or is_instance(data, "datasets", "Dataset")
        or hasattr(type(data), "_reads_on_demand")
    )


def is_frame(data: Any) -> bool:
    """Return whether ``data`` is a pandas or polars DataFrame."""
    return isinstance(data, pd.DataFrame) or is_instance(data, "polars", "DataFrame")


def from_tensor(data: Any) -> Any:
    """Turn a tensor, or a list of them, into numpy; leave the rest alone."""
    if isinstance(data, list | tuple) and len(data) and is_tensor(data[0]):
        return [from_tensor(item) for item in data]
    if not is_tensor(data):
        return data
    data = data.detach().cpu()
    # numpy has no bfloat16.
    return (data.float() if str(data.dtype) == "torch.bfloat16" else data).numpy()


def to_dense(data: Any) -> np.ndarray:
    """Turn a sparse matrix, a tensor or any array-like into a numpy array."""
    return data.toarray() if sp.issparse(data) else np.asarray(from_tensor(data))
