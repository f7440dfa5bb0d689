"""Converting new data to the column names and types that a saved encoder expects."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._tables import Table
from ..._utils import count, listing
from .._notes import Notes
from ._base import Source
from ._columns import TEXT, column_dates, column_numbers, read_columns
from ._date_steps import DateColumns
from ._encoding import steps_of
from ._features_file import note_missing_vectors, read_features
from ._steps import ColumnsStep, NumberColumns, TextColumns
from ._table import TableSource, pass_on_notes
from ._vectors import VectorColumn, with_vectors
from ._weak_columns import WeakColumn


def encoder_input(
    encoder: Any, data: Source, features: Path | None, notes: Notes
) -> pd.DataFrame | None:
    """Return the encoder's columns, or None if it takes this folder's images."""
    vectors = _vectors(encoder, data, features, notes)
    names = [name for step in steps_of(encoder, ColumnsStep) for name in step.columns]
    names = [name for name in dict.fromkeys(names) if name not in vectors]
    if vectors and not names:
        return with_vectors(pd.DataFrame(index=range(len(data.ids))), vectors)
    if isinstance(data, TableSource) != bool(names):
        takes = f"a table with {listing(map(repr, names))}"
        takes += ", or a folder of documents" * (names == ["text"])
        given = f"a folder of {data.noun}s" if data.file(0) else "a file"
        raise ValueError(
            f"The model takes {takes if names else 'a folder of images'}, and "
            f"{data.path} is {given}."
        )
    if not isinstance(data, TableSource):
        return None
    frame = _cells(encoder, data.table, _headers(encoder, data, names, notes))
    pass_on_notes(data.table, notes)
    return with_vectors(frame, vectors)


def _headers(
    encoder: Any, data: TableSource, names: list[str], notes: Notes
) -> dict[str, str]:
    """Return the table's header for each of the encoder's columns."""
    table = data.table
    found = {name: header for name in names if (header := table.find(name))}
    is_one_text = len(names) == 1 and steps_of(encoder, TextColumns)
    # A document's one column has a name that nobody chose.
    if not found and is_one_text and (data.file(0) or names == ["text"]):
        texts = read_columns(data, Notes()).by_role[TEXT]
        if len(texts) == 1:
            notes.add(f"The model's column {names[0]!r} is taken from {texts[0]!r}.")
            return {names[0]: texts[0]}
    if missing := [name for name in names if name not in found]:
        raise ValueError(
            f"{data.path} lacks columns that the model needs: "
            f"{listing(map(repr, missing), 30)}. It has "
            f"{listing(map(repr, table.frame.columns), 30)}. Add or rename them."
        )
    return found


def _cells(encoder: Any, table: Table, headers: dict[str, str]) -> pd.DataFrame:
    """Read numbers and dates by whole columns: this file may write them otherwise."""
    frame = pd.DataFrame({name: table.frame[at] for name, at in headers.items()})
    for step in steps_of(encoder, NumberColumns):
        for name in step.columns:
            unit = (step.units or {}).get(name, "")
            if (numbers := column_numbers(table, headers[name], unit)) is not None:
                frame[name] = numbers
    for step in steps_of(encoder, DateColumns):
        for name in step.columns:
            frame[name] = column_dates(table, headers[name], step.orders.get(name))
    return frame


def _vectors(
    encoder: Any, data: Source, features: Path | None, notes: Notes
) -> dict[str, np.ndarray]:
    """Take the encoder's vectors from the table's columns, or from ``features``."""
    widths = {step.columns[0]: step.width for step in steps_of(encoder, VectorColumn)}
    found = {}
    if isinstance(data, TableSource) and (features is None or len(widths) > 1):
        table = data.table
        is_only_one = len(widths) == len(table.vector_columns) == 1
        for name in widths:
            at = table.vector_columns[0] if is_only_one else table.find_vectors(name)
            if at in table.vector_faults:
                raise ValueError(table.vector_faults[at])
            if at is not None:
                found[name] = table.vectors[at]
    if features is not None:
        if len(lacking := [name for name in widths if name not in found]) != 1:
            raise ValueError(
                "--features can supply exactly one column of vectors that DATA lacks, "
                f"and this model needs {listing(map(repr, lacking)) or 'none'}."
            )
        found[lacking[0]] = read_features(features, data, notes)
    for name, width in widths.items():
        if name not in found or found[name].shape[1] != width:
            got = f"{found[name].shape[1]:,}" if name in found else "none"
            raise ValueError(
                f"The model takes a vector of {width:,} numbers for each row, and got "
                f"{got}. Make them as you made those that it learnt from, and give "
                f"them with --features, or as the column {name!r}."
            )
        note_missing_vectors(name, found[name], data, notes)
    return found


def find_sources(
    sources: Sequence[WeakColumn], data: Source
) -> dict[WeakColumn, WeakColumn]:
    """Return the data's columns for those of a model's sources that it has.

    Columns that the flags name are matched to the sources by name, or else in order.
    """
    if not isinstance(data, TableSource):
        return {}
    if len(data.weak) > len(sources):
        raise ValueError(
            f"--weak-label names {count(len(data.weak), 'column')}, and the model "
            f"takes {listing(repr(x.name) for x in sources) or 'none'}. To learn from "
            "one, give that flag to predict --save-model."
        )
    table, named = data.table, {column.name: column for column in data.weak}
    given = {x: named.pop(table.find(x.name) or "", None) for x in sources}
    others, found = iter(named.values()), {}
    for source in sources:
        column = given[source] or next(
            others, WeakColumn(table.find(source.name) or "")
        )
        if column.confidence and not source.confidence:
            raise ValueError(
                f"--weak-confidence {column.confidence}: the model learnt from "
                f"{source.name!r} without a confidence. Leave that flag out."
            )
        if column.name:
            confidence = source.confidence and table.find(source.confidence)
            found[source] = WeakColumn(column.name, column.confidence or confidence)
    return found
