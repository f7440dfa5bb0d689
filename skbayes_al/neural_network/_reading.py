"""Reading a Dataset or a dict a few rows at a time, and choosing among its entries."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from torch import nn

from .._containers import (
    DatasetRows,
    count_rows,
    inputs_of,
    is_dataset,
    is_dict,
    read_rows,
    take_rows,
)
from ..nn import is_transformers_model

#: Some rows in memory.
Chunk: TypeAlias = np.ndarray | dict[str, np.ndarray]
_MASK_NAMES = ("mask", "masks", "attention_masks", "attn_mask", "input_mask")
#: The entry, as a tokenizer names it, that marks tokens which will never have a label.
SKIPPED_TOKENS = "special_tokens_mask"


class LazyRows:
    """Rows that are yet to be read. Indexing, as skorch's splits do, gives a view."""

    def __init__(self, source: Any, positions: np.ndarray) -> None:
        self._source, self._positions = source, positions
        self.shape = positions.shape

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, rows: Any) -> "LazyRows":
        return LazyRows(self._source, self._positions[rows])

    def read(self, pad: int = 0) -> Chunk:
        """Load them all, padding tokens with ``pad``."""
        taken = take_rows(self._source, self._positions)
        return taken if isinstance(taken, np.ndarray) else read_rows(taken, pad)

    def items(self) -> Iterable[Any]:
        """Load them one by one, with no padding."""
        taken = take_rows(self._source, self._positions)
        return DatasetRows([taken]) if is_dict(taken) else inputs_of(taken)


def as_rows(X: Any) -> LazyRows | None:
    """Return the inputs of a Dataset or a dict, or None for any other container."""
    if isinstance(X, LazyRows):
        return X
    if isinstance(X, list) and X and is_dict(X[0]):  # a Dataset's items
        X = DatasetRows([X])
    if not (is_dataset(X) or is_dict(X)):
        if isinstance(X, list) and len({len(r) for r in X if isinstance(r, list)}) > 1:
            raise ValueError(
                "The rows of X differ in length. For tokens, pass the tokenizer's "
                "whole output, or a dict such as {'input_ids': X}."
            )
        return None
    if not (n_rows := count_rows(X)):
        raise ValueError("X has 0 rows, and at least one is needed.")
    return LazyRows(inputs_of(X), np.arange(n_rows))


def some_rows(X: Any, rows: np.ndarray) -> Any:
    """Take rows of a checked ``X``. Those of a memmap stay on disk."""
    if isinstance(X, np.memmap) or isinstance(getattr(X, "base", None), np.memmap):
        return LazyRows(X, rows)
    return take_rows(X, rows)


class Reader:
    """Acts like an array, as a memmap does: indexing reads and converts the rows."""

    def __init__(
        self, rows: LazyRows, pad: int, convert: Callable[[Chunk], Any]
    ) -> None:
        self.rows, self._pad, self._convert = rows, pad, convert
        first = self[:1]
        if isinstance(first, dict):  # only the size of a row is of use
            first = np.hstack([values.reshape(1, -1) for values in first.values()])
        self.shape, self.ndim = (len(rows), *first.shape[1:]), first.ndim
        self.dtype = first.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Any:
        return self._convert(self.rows[rows].read(self._pad))

    def view(self, rows: Any) -> "Reader":
        """Return a reader of some of the rows."""
        return Reader(self.rows[rows], self._pad, self._convert)


@dataclass(frozen=True)
class Fields:
    """The entries of a dict that the module takes, as inferred at ``fit``."""

    names: tuple[str, ...] = ()  # none if the rows were lone inputs
    ignored: tuple[str, ...] = ()
    as_keywords: bool = False
    pad: int = 0

    def pick(self, chunk: Chunk) -> Any:
        """Return the module's one array, or a dict of its keywords."""
        found = _numeric(chunk)
        if not self.as_keywords and not found:
            return chunk
        if not self.names and len(found) == 1:
            return chunk[found[0]]
        unused = {*self.ignored, SKIPPED_TOKENS} - set(self.names)
        if set(found) - unused != set(self.names):
            raise ValueError(
                f"The model was fitted on {_listed(self.names)}, but X holds "
                f"{_listed(found)}. Give it the same inputs."
            )
        if self.as_keywords:
            return {name: chunk[name] for name in self.names}
        return chunk[self.names[0]]


def _listed(names: Any) -> str:
    return f"the inputs {list(names)}" if names else "one unnamed input"


def _numeric(chunk: Chunk) -> list[Any]:
    """Name the entries that hold numbers. A lone input has no name."""
    arrays = chunk if isinstance(chunk, dict) else {"": chunk}
    names = [name for name, values in arrays.items() if values.dtype.kind in "biuf"]
    if not names:
        where = f"its entries {list(chunk)}" if isinstance(chunk, dict) else "its rows"
        raise ValueError(
            f"X must hold numbers, but {where} hold text, missing values or other "
            "objects. Tokenize text first, as in X.map(lambda row: "
            "tokenizer(row['text'])) for a Hugging Face Dataset, and let a torch "
            "Dataset load its own files."
        )
    return names if isinstance(chunk, dict) else []


def check_entries(module: Any, X: Any) -> None:
    """Refuse a Dataset or a dict that a fit would refuse, judging by its first row."""
    if (rows := as_rows(X)) is None:
        return
    if module is None or isinstance(module, nn.Module):
        with warnings.catch_warnings(action="ignore"):  # the fit gives them
            choose_fields(module, rows)
    else:  # building it may be slow
        _numeric(rows[:1].read())


def choose_fields(module: nn.Module | None, rows: LazyRows | None) -> Fields:
    """Match the rows' entries to the arguments of the module's ``forward``."""
    pad = 0 if module is None else declared_pad_token(module) or 0
    if rows is None:
        return Fields(pad=pad)
    found = _numeric(chunk := rows[:1].read())
    if module is None:
        if len(found) > 1:
            raise ValueError(
                f"The built-in nets take one input, but X holds {found}. Pass a module "
                "whose forward takes those keywords, or one array: X[name], or for "
                "the columns of a Hugging Face Dataset X.to_pandas()."
            )
        if Fields(tuple(found)).pick(chunk).ndim == 1:
            only = f", its entry {found[0]!r}" if found else ""
            raise ValueError(
                f"Each row of X holds a single number{only}, but the built-in nets "
                "take an array a row. Make it an array of length 1 or, if the input "
                "is text, embed or tokenize that first."
            )
        return Fields(tuple(found))
    if not found:
        return Fields(pad=pad)

    arguments = list(inspect.signature(module.forward).parameters.values())
    named = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
    names = [a.name for a in named]
    # A model of transformers takes any keyword, but reads only those that it names.
    takes_any = any(
        a.kind == a.VAR_KEYWORD for a in arguments
    ) and not is_transformers_model(module)
    used = found if takes_any or len(found) == 1 else [n for n in found if n in names]
    first = [a.name for a in arguments[:1] if a.kind < a.KEYWORD_ONLY]
    lone = len(used) == 1 and bool(first) and (used == first or used[0] not in names)
    required = {a.name for a in named if a.default is a.empty}
    if not used or required - set(first if lone else used):
        raise ValueError(
            f"The module's forward takes {names}, but the entries of X that hold "
            f"numbers are {found}. They are passed as keywords, so rename them."
        )
    ignored = [name for name in found if name not in used]
    masks = [name for name in ignored if name in _MASK_NAMES]
    if masks and "attention_mask" in set(names) - set(used):
        raise ValueError(
            f"X holds {masks[0]!r}, but the module's forward takes 'attention_mask', "
            "so it would read the padding as tokens. Rename that entry."
        )
    # Tokenizers give token_type_ids even to models that have no use for them.
    expected = ("token_type_ids", SKIPPED_TOKENS)
    if surprising := [name for name in ignored if name not in expected]:
        warnings.warn(
            f"The entries {surprising} of X are ignored, as the module's forward takes "
            f"only {names}. Rename or remove them.",
            stacklevel=2,
        )
    return Fields(tuple(used), tuple(ignored), not lone, pad)


def declared_pad_token(module: nn.Module) -> int | None:
    """Return the padding token that a config or an embedding layer names."""
    for layer in module.modules():
        config = getattr(layer, "config", None)
        pad = getattr(config, "pad_token_id", getattr(layer, "padding_idx", None))
        if isinstance(pad, int):
            return pad
    return None
