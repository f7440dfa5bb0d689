"""Finding each row's padding, and aligning its tokens with its labels."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from .._base import PAST_END, UNLABELED, has_label, with_width
from .._containers import RowError, from_tensor
from ..nn import Inputs
from ._reading import SKIPPED_TOKENS, LazyRows, Reader

_CHUNK = 1024  # rows


def token_entry(x: Inputs) -> Tensor | None:
    """Return the (N, T) input that has an entry for each token, if there is one."""
    entries = x if isinstance(x, Mapping) else {"": x}
    if "attention_mask" in entries:
        return entries["attention_mask"]
    whole = (v for v in entries.values() if v.ndim == 2 and not v.is_floating_point())
    return next(whole, None)


def _rows(X: Any) -> Iterator[dict[str, np.ndarray]]:
    """Yield each row's inputs, as long as they are stored."""
    X = X.rows if isinstance(X, Reader) else X
    for start in range(0, X.shape[0], _CHUNK):
        chunk = X[start : start + _CHUNK]
        for row in chunk.items() if isinstance(chunk, LazyRows) else chunk:
            entries = row if isinstance(row, Mapping) else {"input_ids": row}
            yield {key: np.asarray(from_tensor(v)) for key, v in entries.items()}


def _tokens(row: dict[str, np.ndarray]) -> np.ndarray:
    if "input_ids" in row:
        return row["input_ids"]
    return next(v for v in row.values() if v.ndim == 1 and v.dtype.kind in "iu")


def _real(row: dict[str, np.ndarray], pad_token: int | None) -> np.ndarray:
    if "attention_mask" in row:
        real = row["attention_mask"] != 0
    else:
        other = _tokens(row) != pad_token  # padding lies at either end
        real = np.maximum.accumulate(other) & np.maximum.accumulate(other[::-1])[::-1]
    return real & (row[SKIPPED_TOKENS] == 0) if SKIPPED_TOKENS in row else real


def real_tokens(X: Any, pad_token: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return an (N, T) mask of the tokens that count, and the rows' stored lengths."""
    rows = [_real(row, pad_token) for row in _rows(X)]
    lengths = np.array([len(row) for row in rows])
    real = np.zeros((len(rows), lengths.max()), bool)
    real[np.arange(real.shape[1]) < lengths[:, None]] = np.concatenate(rows)
    return real, lengths


def guess_pad_token(X: Any, y: np.ndarray) -> int | None:
    """Find a token that is repeated at the end of a row, and never has a label."""
    repeated: set[int] = set()
    labeled: set[int] = set()
    for row, known in zip(_rows(X), has_label(y), strict=True):
        if "attention_mask" in row:
            return None
        tokens = _tokens(row)
        if len(tokens) > 1 and tokens[-1] == tokens[-2]:
            repeated.add(int(tokens[-1]))
        labeled.update(tokens[with_width(known[None], len(tokens))[0]].tolist())
    found = repeated - labeled
    return found.pop() if len(found) == 1 else None


def aligned_labels(X: Any, y: np.ndarray, pad_token: int | None) -> np.ndarray:
    """Return ``y`` with no label on padding, if it has an entry for each token."""
    real, lengths = real_tokens(X, pad_token)
    width = max(real.shape[1], y.shape[1])
    y = with_width(y.astype(np.result_type(y, np.int8)), width, PAST_END)
    real, absent = with_width(real, width), y == PAST_END
    beyond = has_label(y) & (np.arange(width) >= lengths[:, None])
    for row in np.flatnonzero((real & absent | beyond).any(1)):
        raise RowError(
            int(row),
            f"has {lengths[row]} tokens, with any padding, but y has "
            f"{(~absent[row]).sum()} labels for it. "
            f"Give each token a label, not each word, with {UNLABELED} for "
            "padding, special tokens and others that have none. A tokenizer's "
            "word_ids() shows which word a token is from.",
        )
    # One filler may stand for padding. Anything else shows that the labels are shifted.
    stray, unused = has_label(y) & ~real, (real & ~has_label(y)).any(1)
    if stray.any():
        odd = (stray & (y != y[stray][0])).any(1)
        for row in np.flatnonzero(odd | (stray.any(1) & unused)):
            raise RowError(
                int(row),
                "has labels on padding or special tokens, so y seems to be misaligned. "
                f"Pad y on the same side as X, and put {UNLABELED} at each such token.",
            )
    y[~real] = UNLABELED
    return y
