"""Reading JSON and Parquet, whose values have types, as cells and vectors."""

from typing import Any

import numpy as np
import pandas as pd

from .._utils import listing
from ._cells import as_text, is_empty
from ._table import Record, Records, Table
from ._text import VECTORS, check_size, import_extra, json_values
from ._vectors import add_vectors, as_floats, vector_width

_MAX_TAGS = 32  # a row, on average: longer lists are tokens or the like
_NUMBERS_AT_ONCE = 2_000_000


def read_json_lines(table: Table, text: str, names: Record) -> Records:
    found = json_values(table.path, text, parse_int=str, object_hook=_pack_floats)
    lines, values = zip(*found, strict=True)
    if len(values) == 1 and isinstance(values[0], list):
        lines, values = tuple(range(1, len(values[0]) + 1)), tuple(values[0])
    if not all(isinstance(value, dict) for value in values):
        raise ValueError(f"{table.path} is JSON, but not with one object a row.")
    width, table.rows = len(set().union(*values)), list(lines)
    check_size(table.path, columns=width, cells=width * len(values))
    frame = pd.json_normalize(list(values))
    for name in frame.columns[frame.dtypes == "object"]:
        _read_json_vectors(table, _header(name), frame[name].tolist())
    return _from_frame(table, frame, [])


def _pack_floats(row: dict[str, Any]) -> dict[str, Any]:
    """Free a vector's Python floats as soon as its row is parsed."""
    for key, items in row.items():
        has_floats = isinstance(items, list) and float in map(type, items)
        if has_floats and (vector := as_floats(items)) is not None:
            row[key] = vector
    return row


def _read_json_vectors(table: Table, name: str, cells: list[Any]) -> None:
    if not any(isinstance(cell, list | np.ndarray) for cell in cells):
        return
    whole = not any(isinstance(cell, np.ndarray) for cell in cells)
    cells = [
        x if isinstance(x, list | np.ndarray) else [x] if as_text(x) else []
        for x in cells
    ]
    lengths = np.array([*map(len, cells)])
    if width := vector_width(name, lengths, whole):
        rows = [as_floats(cell) for cell in cells]
        if whole and any(row is None for row in rows):  # names, and not integers
            return
        filled = zip(rows, lengths, strict=True)  # a row with words is refused as inf
        parts = [np.full(n, np.inf, "f4") if x is None else x for x, n in filled]
        add_vectors(table, name, lengths, np.concatenate(parts), width)


def read_parquet(table: Table, file: Any, names: Record) -> Records:
    import_extra("pyarrow", table.path)
    parquet = import_extra("pyarrow.parquet", table.path)
    about = parquet.read_metadata(file)
    headers, n = [column.path for column in about.schema], about.num_rows
    check_size(table.path, rows=n, cells=n * len(headers))
    table.rows = list(range(2, n + 2))
    # As dictionaries, a long text that is stored once is also held once.
    stored = parquet.ParquetFile(
        file, read_dictionary=headers, buffer_size=2**20, pre_buffer=False
    )
    size, n_values = np.zeros((2, len(headers)), dtype=int)
    for group in map(about.row_group, range(about.num_row_groups)):
        chunks = [*map(group.column, range(len(headers)))]
        size += [chunk.total_uncompressed_size for chunk in chunks]
        n_values += [chunk.num_values for chunk in chunks]

    fields, leaves = stored.schema_arrow, stored.reader.column_paths
    items = {field.name: _item_type(field.type) for field in fields}
    lists = {leaf[0]: i for i, leaf in enumerate(leaves) if items.get(leaf[0])}
    numeric = {name: i for name, i in lists.items() if items[name] != "string"}
    check_size(table.path, **{VECTORS: n_values[[*numeric.values()]].sum()})
    for name, i in numeric.items():
        _read_parquet_vectors(table, stored, name, n_values[i], items[name] == "int")
    unread = [
        name
        for name, i in lists.items()
        if _header(name) in table.vector_columns
        or items[name] == "float"
        or n_values[i] > _MAX_TAGS * n
    ]
    read = [i for i, leaf in enumerate(leaves) if leaf[0] not in unread]
    check_size(table.path, bytes=size[read].sum(), cells=n_values[read].sum())
    frame = stored.reader.read_all(read).to_pandas(integer_object_nulls=True)
    levels = [name for name in frame.index.names if name is not None]
    frame = frame.reset_index(levels, allow_duplicates=True)
    tags = [name for name in lists if name in frame]
    for name in tags:
        frame[name] = [x if x is None else [*map(as_text, x)] for x in frame[name]]
    records = _from_frame(table, frame, unread)
    table.recounted |= _has_row_of_only(records, tags)
    return records


def _item_type(kind: Any) -> str | None:
    """Return "float", "int" or "string" for an Arrow list of those."""
    from pyarrow import types

    kind = getattr(kind, "storage_type", kind)
    if not hasattr(kind, "value_field"):
        return None
    item = getattr(kind := kind.value_type, "value_type", kind)
    if types.is_nested(kind):
        return None
    if types.is_string(item) or types.is_large_string(item):
        return "string"
    return "float" if types.is_floating(item) else "int" * types.is_integer(item)


def _read_parquet_vectors(
    table: Table, stored: Any, name: str, n_values: int, whole: bool
) -> None:
    """Read in batches, since Arrow needs several times the memory of the result."""
    values, lengths, end = np.empty(n_values, np.float32), [np.zeros(0, int)], 0
    n_rows = 1 + _NUMBERS_AT_ONCE * len(table.rows) // max(n_values, 1)
    for batch in stored.iter_batches(n_rows, columns=[name]):
        column = getattr(batch[name], "storage", batch[name])
        lengths.append(column.value_lengths().fill_null(0).to_numpy())
        part = column.flatten().to_numpy(zero_copy_only=False)
        with np.errstate(over="ignore"):  # refused as infinite
            values[end : (end := end + len(part))] = part
    sizes = np.concatenate(lengths)
    if width := vector_width(name, sizes, whole):
        add_vectors(table, _header(name), sizes, values[:end], width)


def _has_row_of_only(records: Records, columns: list[str]) -> bool:
    """Tell whether release 0.1.0, which left these columns out, skipped a row."""
    others = [i for i, name in enumerate(records[0]) if name not in columns]
    return bool(columns) and any(
        is_empty(row[i] for i in others) and not is_empty(row) for row in records[1:]
    )


def _header(name: object) -> str:
    return " ".join(str(name).split())


def _from_frame(table: Table, frame: pd.DataFrame, unread: list[str]) -> Records:
    columns, nested = list[list[str]](), list[Any](unread)
    for name, column in frame.items():
        if column.dtype in ("float16", "float32"):  # 0.1, and not 0.10000000149
            column = pd.Series(column.to_numpy().astype(np.str_).astype(float))
        is_coded = column.dtype == "category"
        codes, values = pd.factorize(column) if is_coded else (slice(-1), column)
        try:
            cells = np.array([*map(_cell_text, values), ""], dtype=object)
        except (TypeError, UnicodeDecodeError):
            nested.append(name)
            continue
        if pd.api.types.infer_dtype(column) in ("floating", "decimal", "mixed"):
            table.typed.add(len(columns))
        if column.dtype == object:
            pairs = zip(table.rows, column, strict=True)
            table.empty_lists[_header(name)] = [
                row for row, x in pairs if type(x) is list and not x
            ]
        columns.append([str(name), *cells[codes]])
    check_size(table.path, bytes=sum(sum(map(len, cells)) for cells in columns))
    table.unread = [x for x in map(_header, nested) if x not in table.vector_columns]
    if table.unread:
        phrase = listing(table.unread)
        table.notes.append(f"left out columns of lists or bytes: {phrase}")
    return list(zip(*columns, strict=True)) or [()] * (len(table.rows) + 1)


def _cell_text(value: object) -> str:
    if isinstance(value, np.ndarray | dict):
        raise TypeError
    if isinstance(value, list):  # of tags
        value = ";".join(value)
    # A CSV file that repeated a zero byte would be refused as damaged.
    return "" if value is pd.NA else as_text(value).replace("\0", "\ufffd")
