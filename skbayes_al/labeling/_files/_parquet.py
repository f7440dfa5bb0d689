"""Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np

from ._grid import Grid, as_text, check_size, import_extra, some


def read_parquet(path: Path) -> Grid:
    """Read the columns of single values, with a pandas index if it has a name."""
    arrow = import_extra("pyarrow", path)
    parquet = import_extra("pyarrow.parquet", path)
    try:
        with path.open("rb") as file:
            return _read(path, file, arrow, parquet)
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        if str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path} is a damaged Parquet file: {error}") from error


def _read(path: Path, file: Any, arrow: Any, parquet: Any) -> Grid:
    about = parquet.read_metadata(file)
    schema = about.schema.to_arrow_schema()
    check_size(
        path,
        rows=about.num_rows,
        columns=len(schema),
        cells=about.num_rows * len(schema),
        bytes=sum(
            about.row_group(i).total_byte_size for i in range(about.num_row_groups)
        ),
    )
    nested = [field.name for field in schema if arrow.types.is_nested(field.type)]
    wanted = [
        name
        for name in dict.fromkeys(schema.names)
        if name not in nested and not name.startswith("__index_level_")
    ]
    # As dictionaries, a long text that is stored once is also held once.
    table = parquet.ParquetFile(file, read_dictionary=wanted).read(wanted)
    header, columns, typed = [], [], set()
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index.get("name"):  # a range: stored as its ends
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == about.num_rows:
                header.append(str(index["name"]))
                columns.append(list(map(str, values)))
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            cells = [cell for part in column.chunks for cell in _cells(part, arrow)]
        except UnicodeDecodeError:
            nested.append(name)
            continue
        if column.type in (arrow.float16(), arrow.float32(), arrow.float64()) or (
            arrow.types.is_decimal(column.type)
        ):
            typed.add(len(header))
        header.append(name)
        columns.append(cells)
    check_size(path, bytes=sum(sum(map(len, cells)) for cells in columns))
    notes = [f"left out columns of lists or bytes: {some(nested)}"] if nested else []
    return Grid([header, *zip(*columns, strict=True)], notes, typed=typed, header=0)


def _cells(array: Any, arrow: Any) -> list[str]:
    if arrow.types.is_dictionary(array.type):
        words = _cells(array.dictionary, arrow)
        return ["" if i is None else words[i] for i in array.indices.to_pylist()]
    if array.type in (arrow.float16(), arrow.float32()):
        # Through text, so that 0.1 does not become 0.10000000149.
        values = array.to_numpy(zero_copy_only=False).astype(np.str_).astype(float)
        return list(map(as_text, values))
    return [
        value.decode() if isinstance(value, bytes) else as_text(value)
        for value in array.to_pylist()
    ]
