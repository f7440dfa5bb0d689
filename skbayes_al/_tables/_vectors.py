"""Columns of vectors, such as embeddings: telling them from other lists of numbers."""

import re
from itertools import islice

import numpy as np

from ._numbers import is_missing
from ._table import SAMPLE, Table
from ._text import VECTORS, check_size

# Fewer integers are tags, such as [3, 17]. The smallest quantised embeddings have 8.
_MIN_INTEGERS = 8
_SHORT = 16  # shorter lists of varying lengths are not damaged embeddings
_TOKENS = re.compile(r"(?i).*(_ids|_mask)")  # a tokenizer's output, padded to one width
_TYPE_NAMES = re.compile(r"np\.\w+\(|array\(|tensor\(|(dtype|device|shape)=.*", re.S)
_PRINTED = re.compile(
    r"(array\(|tensor\()?[\[{]{1,2}\s*(np\.|[-+]?\.?\d|-?inf|nan)", re.I
)
_TO_SPACES = str.maketrans("[]{}),", "      ")


def vector_width(name: str, lengths: np.ndarray, whole: bool) -> int:
    """Return the width of a column's vectors, or 0 if its lists are something else."""
    counts = np.bincount(lengths[lengths > 0], minlength=1)
    width = int(counts.argmax())
    if whole and (width < _MIN_INTEGERS or _TOKENS.fullmatch(name)):
        return 0
    if width < _SHORT and np.count_nonzero(counts) > 2:
        return 0
    return width if width > 1 and 2 * counts[width] >= counts.sum() else 0


def add_vectors(
    table: Table, name: str, lengths: np.ndarray, values: np.ndarray, width: int
) -> None:
    """Keep a column that has ``lengths`` of the float32 ``values`` in each row."""
    has_one = lengths > 0
    if (odd := has_one & (lengths != width)).any():
        at = int(odd.argmax())
        fault = f"has {lengths[at]:,} numbers, where most rows have {width:,}"
        return add_fault(table, name, at, fault)
    vectors = values.reshape(-1, width)
    low, high = np.fmin.reduce(vectors, axis=1), vectors.max(axis=1)
    # A vector that is all NaN is how an array says that the row has none.
    if (odd := ~np.isnan(low) & ~(np.isfinite(low) & np.isfinite(high))).any():
        at = int(np.flatnonzero(has_one)[odd.argmax()])
        return add_fault(
            table,
            name,
            at,
            "holds a missing value, NaN or something else that is not a finite number",
        )
    if not has_one.all():
        check_size(table.path, **{VECTORS: len(lengths) * width})
        vectors, given = np.full((len(lengths), width), np.nan, np.float32), vectors
        vectors[has_one] = given
    table.vectors[name] = vectors
    return None


def add_fault(table: Table, name: str, at: int, fault: str, advice: str = "") -> None:
    table.vector_faults[name] = (
        f"{table.path}, row {table.rows[at]}: the vector in the column {name!r} "
        f"{fault}. {advice or 'Correct it'}, or leave the column out with --ignore."
    )


def as_floats(items: object) -> np.ndarray | None:
    """Return a flat list of numbers, or of numeric strings, as float32."""
    try:
        with np.errstate(over="ignore"):  # refused as infinite
            values = np.array(items, dtype=np.float32)
    except (TypeError, ValueError):
        return None
    return values if values.ndim == 1 else None


def read_vector_cells(table: Table) -> None:
    """Read the columns with cells such as "[0.1, -0.2]", as Python and numpy print.

    The cells stay in the frame, since stamps and saved models may depend on them.
    """
    for name, cells in zip(table.frame, table.frame.to_numpy().T, strict=True):
        first = islice((cell for cell in cells if cell and not is_missing(cell)), 5)
        if any(_PRINTED.match(cell.strip()) for cell in first):
            _read_printed(table, name, cells)


def _read_printed(table: Table, name: str, cells: np.ndarray) -> None:
    sample = cells[cells != ""][:SAMPLE]
    parsed = [
        parse_vector(_before_cut(cell)) for cell in sample if not is_missing(cell)
    ]
    if 2 * sum(x is None for x in parsed) > len(parsed):  # such as "[1] See above"
        return
    whole = not any(re.search(r"\d\.|\de", cell) for cell in sample)
    is_cut = np.array([_before_cut(cell) != cell for cell in cells])
    rows = [as_floats([]) if is_missing(cell) else parse_vector(cell) for cell in cells]
    lengths = np.array([0 if x is None else len(x) for x in rows])
    if is_cut.any() and not _TOKENS.fullmatch(name) and not lengths.any():
        width = 1  # none is left whole
    elif not (width := vector_width(name, lengths, whole)):
        return
    if (at := next((i for i, x in enumerate(rows) if x is None), None)) is None:
        values = np.concatenate([x for x in rows if x is not None])
        add_vectors(table, name, lengths, values, width)
    elif is_cut[at]:
        advice = "Save the table again as Parquet"
        add_fault(table, name, at, "was cut short when the file was saved", advice)
    else:
        add_fault(table, name, at, f"is {cells[at][:40]!r}, not a list of numbers")


def parse_vector(cell: str) -> np.ndarray | None:
    """Read a list of numbers as Python, numpy or torch prints it."""
    cell = cell.strip()
    if not cell.startswith(("[", "{", "array(", "tensor(")):
        return None
    if "(" in cell:
        cell = _TYPE_NAMES.sub("", cell).rstrip(",) \n")
    if not cell.endswith(("]", "}")) or cell.lstrip("[").count("["):
        return None
    return as_floats(cell.translate(_TO_SPACES).split())


def _before_cut(cell: str) -> str:
    """Numpy drops the middle of over 1,000 numbers, and Excel a long cell's end."""
    if len(cell) == 32_767 and not cell.endswith("]"):
        return cell.rpartition(",")[0] + "]"
    return cell.replace("...", "")
