"""The fixed random order from which audits are drawn.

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

from .._model import Snapshot

_RESERVED_SHARE = 0.2
_MAX_RESERVED = 1000


def audit_order(ids: Sequence[str], seed: int) -> np.ndarray:
    """Return the rows' positions in the order in which audits take them."""
    # Audits in progress rely on this hash: it must never change.
    keys = (blake2b(f"{seed}/{name}".encode(), digest_size=8) for name in ids)
    places = np.frombuffer(b"".join(key.digest() for key in keys), dtype=">u8")
    return np.argsort(places, kind="stable")


def group_turns(groups: np.ndarray, names: Sequence[str], seed: int) -> np.ndarray:
    """Return the turn of each row's group to be audited. Reserved groups share 0."""
    n_reserved = min(math.ceil(_RESERVED_SHARE * len(names)), _MAX_RESERVED)
    places = np.argsort(audit_order(names, seed))
    return np.maximum(places - n_reserved + 1, 0)[groups]


def front(order: np.ndarray) -> np.ndarray:
    """Return the start of an order that is set aside for audits."""
    return order[: min(int(_RESERVED_SHARE * len(order)), _MAX_RESERVED)]


def drawing_order(now: Snapshot) -> np.ndarray:
    """Return the readable rows in the order in which an audit asks for them."""
    order = now.readable_order
    if now.group_turns is None:
        return order
    return order[np.argsort(now.group_turns[order], kind="stable")]


def reserved(now: Snapshot) -> np.ndarray:
    """Return the rows that active picks leave for last, in the order of drawing."""
    order = drawing_order(now)
    if now.group_turns is None:
        return front(order)
    audited = np.isin(now.kin, now.kin[now.answers.reason == "audit"])
    return order[(audited | (now.group_turns == 0))[order]]
