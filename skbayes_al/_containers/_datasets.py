"""Datasets and dicts of arrays: reading their inputs and their labels separately."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import scipy.sparse as sp

from ._arrays import Adapter
from ._kinds import from_tensor, is_dataset, is_dict, is_instance
from ._values import as_array, item_bytes

# The names that transformers reserves for the targets.
LABEL_KEYS = ("label", "labels", "label_ids")
_ARROW_ROWS = 32  # read from a Hugging Face Dataset at once, as each call is slow
_N_CHECKED_PAIRS = 16  # items to check, as one row of tags may look like a mask


class DatasetRows:
    """A lazy view of the inputs of one or more concatenated datasets.

    It is not a torch ``Dataset``, or skorch would expect labels and ignore ``y``.
    Learners are pickled with one as their training set.
    """

    _reads_on_demand = True

    def __init__(self, sources: Sequence[Any], rows: np.ndarray | None = None) -> None:
        self._sources = list(sources)
        self._starts = np.cumsum([0, *map(_length, sources)])
        self._rows = np.arange(self._starts[-1]) if rows is None else rows

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<{len(self)} rows of a Dataset>"

    def __getitem__(self, key: Any) -> Any:
        """Give one input, a named column as a list, or a view of several rows."""
        if isinstance(key, str):
            return [row[key] for row in self]
        rows = self._rows[key]
        if np.ndim(rows):
            return DatasetRows(self._sources, rows)
        return next(self._read(rows.reshape(1)))

    def __iter__(self) -> Iterator[Any]:
        return self._read(self._rows)

    def _read(self, rows: np.ndarray) -> Iterator[Any]:
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        places = zip(owners, (rows - self._starts[owners]).tolist(), strict=True)
        for owner, run in groupby(places, itemgetter(0)):
            for item in _items(self._sources[owner], [row for _, row in run]):
                yield _split(item)[0]

    def joined(self, other: "DatasetRows") -> "DatasetRows":
        """Return these rows followed by the other's."""
        rows = np.concatenate([self._rows, other._rows + self._starts[-1]])
        return DatasetRows(self._sources + other._sources, rows)


class DatasetAdapter(Adapter):
    """A torch or Hugging Face Dataset, or `DatasetRows`. Taking rows reads none."""

    def take(self, X: Any, rows: Any) -> Any:
        if isinstance(X, DatasetRows) or isinstance(rows, int):
            return X[rows]
        positions = np.arange(len(X))[rows].tolist()
        if is_instance(X, "datasets", "Dataset"):
            return X.select(positions, keep_in_memory=True)
        return sys.modules["torch.utils.data"].Subset(X, positions)

    def row_bytes(self, X: Any) -> int:
        return item_bytes(inputs_of(X)[0])

    def parts(self, X: Any) -> Iterable[tuple[Any, Any]]:
        rows = inputs_of(X)
        return (("", read_rows(rows[i : i + 1])) for i in range(len(rows)))

    def stack(self, old: Any, new: Any, name: str) -> Any:
        return _as_dataset(old).joined(_as_dataset(new))


def _as_dataset(block: Any) -> DatasetRows:
    if is_instance(block, "datasets", "Dataset") and not block.cache_files:
        # A selection references the whole pool, which would be pickled once per teach.
        table = block.with_format("arrow")[:].take(np.arange(len(block)))
        form = dict(block.format)
        form |= form.pop("format_kwargs")
        block = type(block)(table, info=block.info.copy()).with_format(**form)
    if is_dataset(block):
        return inputs_of(block)
    if sp.issparse(block):
        block = block.toarray()
    return DatasetRows([block if is_dict(block) else as_array(block)])


def inputs_of(X: Any) -> Any:
    """Hide the labels that a Dataset or a dict carries. Nothing is read."""
    if is_dict(X) and any(key in LABEL_KEYS for key in X):
        return like_dict(X, _split(X)[0])
    if not is_dataset(X) or isinstance(X, DatasetRows):
        return X
    streams = is_instance(X, "torch.utils.data", "IterableDataset")
    return X if streams or not hasattr(X, "__len__") else DatasetRows([X])


def own_labels(X: Any) -> np.ndarray | None:
    """Read the labels that a Dataset or a dict carries, if it has any."""
    if is_dict(X):
        labels = _split(X)[1]
    elif is_dataset(X) and len(X) and _split(X[0])[1] is not None:
        labels = [_split(item)[1] for item in _items(X, list(range(len(X))))]
    else:
        return None
    if labels is None:
        return None
    labels = from_tensor(labels)
    try:
        return np.asarray(labels)
    except ValueError:  # lists of tags, which the estimator refuses with advice
        return np.fromiter(labels, object)


def like_dict(X: Mapping[str, Any], values: dict[str, Any]) -> Any:
    """Put the values in a dict of the same kind as ``X``, where that can hold them."""
    if is_instance(X, "transformers.tokenization_utils_base", "BatchEncoding"):
        return type(X)(values)  # type: ignore[call-arg]
    shaped = all(hasattr(value, "shape") for value in values.values())
    if shaped and is_instance(X, "skorch.helper", "SliceDict"):
        return type(X)(**values)
    return values


def read_rows(X: Any, pad_token_id: int = 0) -> np.ndarray | dict[str, np.ndarray]:
    """Read the inputs of a few rows of a Dataset or a dict into arrays.

    Sequences that differ in length are padded at the end: ``input_ids``, or an unnamed
    input, with ``pad_token_id``, and the others with 0, which masks the padding.
    Text comes as an array of objects.
    """
    X = inputs_of(X)
    if not is_dict(X):
        rows = list(X)
        names = {frozenset(row) if is_dict(row) else None for row in rows}
        if len(names) > 1:
            found = sorted(str(sorted(n)) if n else "one unnamed input" for n in names)
            raise ValueError(
                f"All rows of X must hold the same inputs; got {' and '.join(found)}."
            )
        if names <= {None}:
            return _collate(rows, "X", pad_token_id, masked=False)
        X = {key: [row[key] for row in rows] for key in rows[0]}
    masked = "attention_mask" in X
    return {
        key: _collate(rows, f"X[{key!r}]", pad_token_id * (key == "input_ids"), masked)
        for key, rows in X.items()
    }


def _collate(rows: Any, name: str, pad: int, masked: bool) -> np.ndarray:
    if hasattr(rows, "shape"):
        rows = np.asarray(from_tensor(rows))
        if rows.dtype.kind != "O":
            return rows
    arrays = [np.asarray(from_tensor(row)) for row in rows]
    if any(array.size and array.dtype.kind not in "biuf" for array in arrays):
        return np.fromiter(rows, object, len(arrays))
    shapes = sorted({array.shape for array in arrays})
    if len(shapes) <= 1:
        return np.array(arrays)
    dtype = np.result_type(*{array.dtype for array in arrays if array.size})
    tokens = dtype.kind != "f" and len(shapes[0]) == 1
    if not (masked or tokens) or len({(len(s), s[1:]) for s in shapes}) > 1:
        raise ValueError(
            f"The rows of {name} differ in shape, as {shapes[0]} and {shapes[-1]} do. "
            "Resize or pad them to one shape. Only tokens, and sequences that come "
            "with an attention_mask, may differ in length."
        )
    padded = np.full((len(arrays), *shapes[-1]), pad, dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return padded


def _length(source: Any) -> int:
    return len(next(iter(source.values()))) if is_dict(source) else len(source)


def _items(source: Any, rows: list[int]) -> Iterator[Any]:
    if is_dict(source):
        columns = {key: getattr(v, "iloc", v) for key, v in source.items()}
        yield from ({key: v[row] for key, v in columns.items()} for row in rows)
    # A transform may pad the rows that it is given together.
    elif (
        is_instance(source, "datasets", "Dataset") and source.format["type"] != "custom"
    ):
        for start in range(0, len(rows), _ARROW_ROWS):
            yield from source.__getitems__(rows[start : start + _ARROW_ROWS])
    else:
        checked = False
        for row in rows:
            item = source[row]
            if not checked and (checked := _is_masked(item)):
                _refuse_masks(source)
            yield item


def _is_masked(item: Any) -> bool:
    """Return whether an item looks like a pair of token ids and attention mask."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    if not all(isinstance(x, list) or getattr(x, "ndim", 0) == 1 for x in item):
        return False
    if len(item[0]) != len(item[1]) or len(item[0]) < 2:
        return False
    ids, mask = (np.asarray(from_tensor(x)) for x in item)
    if ids.dtype.kind not in "iu" or mask.ndim != 1:
        return False
    return set(mask.tolist()) in ({1}, {0, 1}) and (mask[1:] != mask[:-1]).sum() < 2


def _refuse_masks(source: Any) -> None:
    rows = np.unique(np.linspace(0, len(source) - 1, _N_CHECKED_PAIRS).astype(int))
    items = [source[row] for row in rows.tolist()]
    if not all(map(_is_masked, items)):
        return
    ids, mask = (
        np.concatenate([from_tensor(x) for x in xs]) for xs in zip(*items, strict=True)
    )
    if len(np.unique(ids[mask == 0])) < 2:  # only the padding token is ever masked
        raise TypeError(
            "The Dataset's items seem to be (tokens, attention mask), but a pair is "
            "read as (input, label), which would lose the mask. Pass a dict, "
            "{'input_ids': ids, 'attention_mask': mask}, or let each item be one. If "
            "they are labels, give them in that dict as 'labels'."
        )


def _split(item: Any) -> tuple[Any, Any]:
    """Return an item's input, and its label or None."""
    if is_dict(item):
        inputs = {key: value for key, value in item.items() if key not in LABEL_KEYS}
        return inputs, next((item[key] for key in LABEL_KEYS if key in item), None)
    # A list of numbers or of words is one row, whatever its length.
    listed = isinstance(item, list) and len(item) == 2
    if not (isinstance(item, tuple) or (listed and _is_pair(item))):
        return item, None
    if len(item) not in (1, 2):
        raise TypeError(
            f"The Dataset's items are tuples of {len(item)}, but each must be an input "
            "or an (input, label) pair. For several inputs, make the input a dict, "
            "whose entries reach the module as keywords."
        )
    return _split(item[0])[0] if is_dict(item[0]) else item[0], (*item, None)[1]


def _is_pair(item: list[Any]) -> bool:
    first, second = item
    return is_dict(first) or np.shape(first) != np.shape(second)
