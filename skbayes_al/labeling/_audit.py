"""Random rows for measuring accuracy, and the interval that they give.

Active picks take the hard rows, so a sample of what they leave flatters the model.
Instead, every id has a fixed place in a random order. The picks keep off the front of
that order and audits are drawn from it, so an audit is a uniform sample of all the
rows and independent of the model, whenever it is drawn and however often the model is
refitted. No state is kept, and new rows fall into place.
"""

import math
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from scipy.stats import binomtest

_RESERVED_SHARE = 0.2
_MAX_RESERVED = 1000


def audit_order(ids: Sequence[str], seed: int) -> np.ndarray:
    """Return the rows' positions in the order in which audits take them."""
    # Audits in progress rely on this hash: it must never change.
    keys = (blake2b(f"{seed}/{name}".encode(), digest_size=8) for name in ids)
    places = np.frombuffer(b"".join(key.digest() for key in keys), dtype=">u8")
    return np.argsort(places, kind="stable")


def reserved(order: np.ndarray) -> np.ndarray:
    """Return the positions that active picks leave for last."""
    return order[: min(int(_RESERVED_SHARE * len(order)), _MAX_RESERVED)]


def passed_over(order: np.ndarray, audit: np.ndarray, trained: np.ndarray) -> int:
    """Count the training rows that a uniform audit of this size would have held."""
    return int(trained[order[: audit.sum()]].sum())


def interval(n_right: int, n_rows: int) -> tuple[int, int]:
    """Return Wilson's 95% interval in whole per cents, rounded outwards."""
    low, high = binomtest(n_right, n_rows).proportion_ci(0.95, method="wilson")
    return math.floor(100 * low + 1e-9), math.ceil(100 * high - 1e-9)
