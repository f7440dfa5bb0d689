"""Settings and data as JSON that is the same in every process, and its differences."""

import hashlib
import inspect
import json
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._containers import adapter_of, from_tensor, is_dataset, is_tensor
from ._code import Code, describe_code
from ._isolation import seeded

_MAX_DEPTH = 12  # objects may refer to each other in a circle
_DEFAULTS = "(at their defaults)"


class _Object(dict[str, Any]):
    """An object's description, with its class's ``_as_released``."""

    released: dict[str, Any]
    #: Earlier defaults that are equivalent to the current ones.
    earlier: dict[str, Any]


def checksum(*arrays: Any) -> str:
    """Identify data by its content."""
    digest = hashlib.sha256()
    for array in arrays:
        for chunk in _content(array):
            digest.update(chunk)
    return digest.hexdigest()[:16]


def _content(data: Any) -> Iterator[bytes]:
    data = from_tensor(data)
    if (parts := adapter_of(data).parts(data)) is not None:
        with seeded(0) if is_dataset(data) else nullcontext():  # it may augment rows
            for name, part in parts:
                yield str(name).encode()
                yield from _content(part)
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
        return describe_code(value, inner)
    return _describe_object(value, inner)


def _is_array(value: Any) -> bool:
    arrays = np.ndarray | pd.DataFrame | pd.Series
    return isinstance(value, arrays) or is_tensor(value) or sp.issparse(value)


def _describe_object(value: Any, inner: Callable[[Any], Any]) -> dict[str, Any]:
    if hasattr(value, "get_params"):
        state = value.get_params(deep=False)
    else:
        state = getattr(value, "__dict__", None) or {"hash": joblib.hash(value)}
    described = inner(state)
    defaults = inner({k: v for k, v in _defaults(value).items() if k in described})
    at_default = [key for key in defaults if defaults[key] == described[key]]
    if at_default:
        described[_DEFAULTS] = " ".join(at_default)
    result = _Object({"class": inner(type(value)), **described})
    released = getattr(value, "_as_released", {})
    result.released = inner({k: v for k, v in released.items() if k in described})
    earlier = getattr(value, "_earlier_defaults", {})
    result.earlier = inner({k: v for k, v in earlier.items() if k in at_default})
    return result


def _defaults(value: Any) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.nn.Module):
        defaults |= vars(torch.nn.Module())
    for base in reversed(type(value).__mro__):  # a subclass may pass on **kwargs
        if inspect.isfunction(init := vars(base).get("__init__")):
            parameters = inspect.signature(init).parameters.values()
            defaults |= {
                p.name: p.default for p in parameters if p.default is not p.empty
            }
    return defaults


def _is_default(described: dict[str, Any], key: str) -> bool:
    return key in described.get(_DEFAULTS, "").split()


def differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """Yield a message for each setting in which two descriptions differ.

    Releases add and remove parameters. One that only one side has is ignored if it is
    at its default, unless that default changes the results.
    """
    if old == new or (isinstance(new, Code) and new.matches(old)):
        return
    if isinstance(new, Code) and str(old).startswith(f"{new.split()[0]} "):
        yield f"the code of {new.split()[0]} ({name}) has changed"
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield f"{name} was {_brief(old)} and is now {_brief(new)}"
        return
    released = new.released if isinstance(new, _Object) else {}
    old = released | old  # what a run had before the parameter existed
    earlier = new.earlier if isinstance(new, _Object) else {}
    same = [key for key in earlier if old.get(key) == earlier[key]]
    keys = [key for key in old | new if key not in (_DEFAULTS, *same)]
    if "class" in old and list(differences(old["class"], new.get("class"))):
        keys = ["class"]  # the parameters of two classes are not worth comparing
    for key in keys:
        path = f"{name}.{key}" if name else key
        in_both = key in old and key in new
        if key in released and released[key] == old[key] != new[key]:
            was, now = _brief(old[key]), _brief(new[key])
            yield f"{path} was {was} and is now {now} (pass {key}={was})"
        elif in_both or not _is_default(old if key in old else new, key):
            yield from differences(old.get(key, "unset"), new.get(key, "unset"), path)


def _brief(value: Any) -> str:
    if isinstance(value, dict) and "class" in value:
        value = value["class"]
    return textwrap.shorten(repr(value), 120, placeholder=" ...")
