"""The user's own features, from the file that ``--features`` names."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..._tables import first_bytes, read_table
from ..._utils import count, listing
from .._job import Job
from .._notes import Notes
from ._base import Source
from ._columns import Columns
from ._row_order import advice, check_order

FEATURES = "features"  # the column that --features becomes
MAX_NUMBERS = 500_000_000  # 2 GB as float32
MAX_WIDTH = 20_000
_SAVE = "Save an array of numbers, with a row for each row of DATA, by numpy.save."


def with_features(
    job: Job, data: Source, columns: Columns | None, notes: Notes
) -> Columns | None:
    """Add any ``--features`` as a column of vectors, and warn of missing vectors."""
    if job.features is not None:
        if columns is None:
            columns = Columns(
                pd.DataFrame(index=range(len(data.ids))), defaultdict(list), []
            )
        name = FEATURES
        while name in columns.frame or name in columns.vectors:
            name += "_"
        X = read_features(job.features, data, notes)
        columns = replace(columns, vectors={name: X, **columns.vectors})
    for name, X in columns.vectors.items() if columns else ():
        note_missing_vectors(name, X, data, notes)
    return columns


def note_missing_vectors(name: str, X: np.ndarray, data: Source, notes: Notes) -> None:
    """Name the rows that have no vector, and raise if that is all of them."""
    if (gaps := np.isnan(X[:, 0])).all():
        raise ValueError(f"No row of {data.path} has a vector as {name!r}.")
    if gaps.any():
        ids = listing(data.ids[row] for row in np.flatnonzero(gaps))
        notes.warn(
            f"{name!r} has no vector for {count(gaps.sum(), 'row')}, so the model "
            f"knows little or nothing of them: {ids}"
        )


def read_features(path: Path, data: Source, notes: Notes) -> np.ndarray:
    """Return float32 vectors for the data's rows, with NaN where a row has none."""
    if not path.is_file():
        raise FileNotFoundError(f"--features {path}: there is no such file.")
    start = first_bytes(path)
    if start.startswith(b"\x93NUMPY"):
        check_order(path, X := _by_position(path, data), data, notes)
        order = f"in the order {listing(data.ids, 3)}" if data.file(0) else "in order"
    elif path.suffix.lower() in (".npy", ".npz", ".pt", ".pkl", ".safetensors", ".h5"):
        raise ValueError(f"--features {path} is not in NumPy's .npy format. {_SAVE}")
    else:
        X, order = _by_id(path, data), "by id"
    notes.add(
        f"Read {count(X.shape[1], 'feature')} a row in {path}, and matched them "
        f"{order}."
    )
    return X


def _by_position(path: Path, data: Source) -> np.ndarray:
    try:  # mapped, so that its shape is known before it is read
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise ValueError(
            f"--features {path} is cut short, or holds Python objects such as lists of "
            f"several lengths. {_SAVE}"
        ) from error
    shape = stored.shape
    if stored.dtype.kind not in "fiub" or not shape or not stored.size:
        raise ValueError(
            f"--features {path} holds {stored.dtype} of shape {shape}. {_SAVE}"
        )
    if shape[0] != len(data.ids):
        hint = "Transpose it." if shape[1:] == (len(data.ids),) else advice(data)
        raise ValueError(
            f"--features {path} has {count(shape[0], 'row')}, and {data.path} has "
            f"{len(data.ids):,}. {hint}"
        )
    if sum(side > 1 for side in shape[1:]) > 1:
        raise ValueError(
            f"--features {path} has the shape {shape}, and must have one vector a row. "
            "Average each row's tokens or patches first."
        )
    if stored.size > MAX_NUMBERS or stored[0].size > MAX_WIDTH:
        raise ValueError(
            f"--features {path} has the shape {shape}. The limits are {MAX_WIDTH:,} "
            f"numbers a row, and {MAX_NUMBERS:,} in all."
        )
    return _finite(path, stored.reshape(shape[0], -1), data.ids)


def _finite(path: Path, stored: np.ndarray, ids: list[str]) -> np.ndarray:
    """Return the rows as float32. Each must be finite, or all NaN."""
    with np.errstate(over="ignore"):
        X = np.array(stored, dtype=np.float32, order="C")
    if (bad := ~np.isfinite(X).all(axis=1) & ~np.isnan(X).all(axis=1)).any():
        raise ValueError(
            f"--features {path}: the vector for {ids[bad.argmax()]!r}, at index "
            f"{bad.argmax()}, holds NaN, infinity or a number beyond 3e38. Replace it."
        )
    return X


def _by_id(path: Path, data: Source) -> np.ndarray:
    wrong = ValueError(
        f"--features {path} must be a .npy file, or a table with the column id and "
        "either one column of vectors or only columns of numbers."
    )
    table = read_table(path, ["id"], header_row=1)
    if not (column := table.find("id") or table.find(data.id_column or "id")):
        raise wrong
    for fault in table.vector_faults.values():
        raise ValueError(fault)
    found = list(table.vectors.values())
    if not found:
        names = [name for name in table.frame if name not in (column, "column 1")]
        numbers = [x for name in names if (x := table.numbers(name)) is not None]
        if names and len(numbers) == len(names):
            found = [
                _finite(path, np.column_stack(numbers), table.frame[column].tolist())
            ]
    if len(found) != 1:
        raise wrong
    ids = pd.Index(table.frame[column].str.strip())
    if ids.has_duplicates:
        raise ValueError(
            f"--features {path} has the id {ids[ids.duplicated()][0]!r} twice."
        )
    if data.is_numbered and "0" in ids:
        raise ValueError(
            f"--features {path} counts its ids from 0, but {data.path} has no id "
            "column, so its rows count from 1. Add the same id column to the data."
        )
    places = ids.get_indexer(pd.Index(data.ids).str.strip())
    if len(lost := np.flatnonzero(places < 0)):
        raise ValueError(
            f"--features {path} lacks {count(len(lost), 'id')} of {data.path}: "
            f"{listing(data.ids[row] for row in lost)}. Its ids are {listing(ids)}."
        )
    return found[0][places]
