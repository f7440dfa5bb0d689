"""The adapters for pandas and polars."""

import sys
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ._arrays import ArrayAdapter
from ._kinds import is_frame
from ._values import as_array, check_kinds, check_shapes


class SeriesAdapter(ArrayAdapter):
    """A pandas Series, or anything else whose positions go through ``iloc``."""

    def take(self, X: Any, rows: Any) -> Any:
        return X.iloc[rows]

    def stack(self, old: Any, new: Any, name: str) -> Any:
        joined = super().stack(old, new, name)
        if not isinstance(old, pd.Series):
            return joined
        if isinstance(new, pd.Series) and new.dtype == old.dtype:
            return pd.concat([old, new])
        return pd.Series(joined, name=old.name)


class PandasAdapter(SeriesAdapter):
    def parts(self, X: Any) -> Iterable[tuple[Any, Any]]:
        return ((name, column.to_numpy()) for name, column in X.items())

    def stack(self, old: Any, new: Any, name: str) -> Any:
        new = _as_frame(new, old, name)
        if not isinstance(new, pd.DataFrame):
            new = pd.DataFrame(new.to_dict(as_series=False))
        joined = pd.concat([old, new])
        for i, (before, after) in enumerate(zip(old.dtypes, new.dtypes, strict=True)):
            if before != after or pd.api.types.is_object_dtype(before):
                first, second = as_array(old.iloc[:, i]), as_array(new.iloc[:, i])
                check_kinds(first, second, f"column {old.columns[i]!r} of {name}")
                # pandas falls back to a plain column when the categories differ.
                if isinstance(before, pd.CategoricalDtype):
                    joined.isetitem(i, _extend_categories(joined.iloc[:, i], before))
        return joined


class PolarsAdapter(ArrayAdapter):
    def parts(self, X: Any) -> Iterable[tuple[Any, Any]]:
        return X.to_dict().items()

    def stack(self, old: Any, new: Any, name: str) -> Any:
        polars, new = sys.modules["polars"], _as_frame(new, old, name)
        if isinstance(new, pd.DataFrame):
            cells = new.astype(object).where(new.notna(), None)
            new = polars.DataFrame(cells.to_dict("list"), strict=False)
        for before, after in zip(old.iter_columns(), new.iter_columns(), strict=True):
            if before.dtype != after.dtype:
                where = f"column {before.name!r} of {name}"
                check_kinds(before.to_numpy(), after.to_numpy(), where)
        return polars.concat([old, new], how="vertical_relaxed")


class PolarsSeriesAdapter(ArrayAdapter):
    def parts(self, X: Any) -> Iterable[tuple[Any, Any]]:
        return [("", X.to_numpy())]


def _as_frame(new: Any, old: Any, name: str) -> Any:
    """Return the new rows as a DataFrame with the columns of the old one."""
    if not hasattr(new, "columns"):
        values = as_array(new)
        check_shapes(old, values, name)
        return pd.DataFrame(values, columns=old.columns).infer_objects()
    if not is_frame(new) or list(new.columns) != list(old.columns):
        raise ValueError(
            f"The new rows of {name} must be a DataFrame with the same "
            f"columns, in the same order, as the earlier ones: expected "
            f"{list(old.columns)}, got {list(new.columns)}."
        )
    return new


def _extend_categories(column: pd.Series, dtype: pd.CategoricalDtype) -> Any:
    categories = dtype.categories.union(column.dropna().unique(), sort=False)
    # A new category has no known place in an order.
    ordered = dtype.ordered and len(categories) == len(dtype.categories)
    return pd.Categorical(column, categories, ordered=ordered)
