"""Settings and data as JSON that is the same in every process, and its differences."""

import hashlib
import inspect
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._validation import from_tensor, is_tensor

_MAX_DEPTH = 12  # objects may refer to each other in a circle


def checksum(*arrays: Any) -> str:
    """Identify data by its content."""
    digest = hashlib.sha256()
    for array in arrays:
        for chunk in _content(from_tensor(array)):
            digest.update(chunk)
    return digest.hexdigest()[:16]


def _content(data: Any) -> Iterator[bytes]:
    if sp.issparse(data):
        entries = data.tocoo()
        for part in (entries.shape, entries.row, entries.col, entries.data):
            yield from _content(np.asarray(part, dtype=np.float64))
    elif isinstance(data, pd.DataFrame):
        for name, column in data.items():
            yield str(name).encode()
            yield from _content(column.to_numpy())
    elif isinstance(data, np.ndarray) and data.dtype.kind != "O":
        yield f"{data.dtype.str}{data.shape}".encode()
        rows = np.atleast_1d(data)
        for start in range(0, len(rows), 1024):  # a memmap stays on disk
            yield rows[start : start + 1024].tobytes()
    else:
        for row in data:
            yield json.dumps(describe(row.tolist() if _is_array(row) else row)).encode()


def describe(value: Any, depth: int = 0) -> Any:
    """Describe a setting with no memory addresses or paths of modules."""
    inner = partial(describe, depth=depth + 1)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if depth > _MAX_DEPTH:
        return type(value).__name__
    if _is_array(value):
        return f"array {checksum(value)}"
    if isinstance(value, Mapping):
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if isinstance(value, list | tuple | range):
        return [inner(item) for item in value]
    if isinstance(value, partial):
        given = inner(dict(enumerate(value.args))) | inner(value.keywords)
        return {"function": inner(value.func), **given}
    if inspect.ismethod(value):
        return {"function": inner(value.__func__), "self": inner(value.__self__)}
    if inspect.isclass(value) or inspect.isroutine(value):
        return _describe_code(value)
    if hasattr(value, "get_params"):
        state = value.get_params(deep=False)
    else:
        state = getattr(value, "__dict__", None) or {"hash": joblib.hash(value)}
    return {"class": inner(type(value)), **inner(state)}


def _is_array(value: Any) -> bool:
    arrays = np.ndarray | pd.DataFrame | pd.Series
    return isinstance(value, arrays) or is_tensor(value) or sp.issparse(value)


def _describe_code(code: Any) -> str:
    """Name a library's code. The user's own may be edited, so add its checksum."""
    module = code.__module__ or ""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if package in {"skbayes_al", *sys.stdlib_module_names} or "-packages" in file:
        return f"{package}.{code.__qualname__}"
    parts: list[Any] = []
    with suppress(OSError, TypeError):  # code typed at a prompt has no source
        parts.append(inspect.getsource(code))
    if inspect.isfunction(code):
        cells = [cell.cell_contents for cell in code.__closure__ or ()]
        bound = [*cells, *(code.__defaults__ or ())]
        parts += [value for value in bound if isinstance(value, int | float | str)]
    return f"{code.__qualname__} {checksum(parts)}"


def differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """Say, setting by setting, how two descriptions differ."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            path = f"{name}.{key}" if name else key
            yield from differences(old.get(key, "unset"), new.get(key, "unset"), path)
    else:
        yield f"{name} was {old!r} and is now {new!r}"
