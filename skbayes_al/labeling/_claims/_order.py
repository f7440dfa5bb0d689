"""The fixed random order from which audits are drawn.

Active picks take the hard rows, so a sample of what they leave overstates accuracy.
Instead, every id has a fixed place in a random order. The picks keep off the front of
that order and audits are drawn from it, so an audit is a uniform sample of all the rows
and independent of the model, whenever it is drawn and however often the model is
refitted. No state is kept, and new rows fall into place.
"""

import math
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from scipy import stats

from .._model import Snapshot

_RESERVED_SHARE = 0.2
_MAX_RESERVED = 1000
SIGNIFICANCE = 0.003  # of the tests that a pattern of rows is not random
_JUMP = 15  # times the mean gap in the order, which chance gives under 1 in a million
_MAX_OUT_OF_ORDER = 0.1  # the share of drawn rows that may be out of order


def audit_order(ids: Sequence[str], seed: int) -> np.ndarray:
    """Return the rows' positions in the order in which audits take them."""
    # Audits in progress rely on this hash: it must never change.
    keys = (blake2b(f"{seed}/{name}".encode(), digest_size=8) for name in ids)
    places = np.frombuffer(b"".join(key.digest() for key in keys), dtype=">u8")
    return np.argsort(places, kind="stable")


def group_turns(groups: np.ndarray, names: Sequence[str], seed: int) -> np.ndarray:
    """Return the rank at which each row's group is audited: 0 for reserved groups."""
    n_reserved = min(math.ceil(_RESERVED_SHARE * len(names)), _MAX_RESERVED)
    places = np.argsort(audit_order(names, seed))
    return np.maximum(places - n_reserved + 1, 0)[groups]


def reserved_prefix(order: np.ndarray) -> np.ndarray:
    """Return the start of an order that is set aside for audits."""
    return order[: min(int(_RESERVED_SHARE * len(order)), _MAX_RESERVED)]


def is_by_groups(now: Snapshot) -> bool:
    """Tell whether audits take groups. One begun without ``--group`` does not."""
    return (
        now.group_turns is not None and drawn_in_order(now, _grouped(now)) is not None
    )


def _grouped(now: Snapshot) -> np.ndarray:
    assert now.group_turns is not None
    order = now.readable_order
    return order[np.argsort(now.group_turns[order], kind="stable")]


def drawing_order(now: Snapshot) -> np.ndarray:
    """Return the readable rows in the order in which an audit asks for them."""
    return _grouped(now) if is_by_groups(now) else now.readable_order


def reserved(now: Snapshot) -> np.ndarray:
    """Return the rows that active picks leave for last, in the order of drawing."""
    if not is_by_groups(now):
        return reserved_prefix(now.readable_order)
    order = _grouped(now)
    audited = np.isin(
        now.holdout_units, now.holdout_units[now.answers.reason == "audit"]
    )
    return order[(audited | (now.group_turns == 0))[order]]


def drawn_in_order(now: Snapshot, order: np.ndarray) -> np.ndarray | None:
    """Mark the drawn rows, unless they came from another order than this one.

    A few that lie far behind the others, as when added by hand, are left out.
    """
    drawn = (now.answers.reason != "") & now.encoding.readable
    order = order[(drawn | now.unanswered)[order]]
    if not len(places := np.flatnonzero(drawn[order])):
        return drawn
    n_before = np.arange(1, len(places))
    is_jump = np.diff(places) > _JUMP * (places[:-1] + 1) / n_before
    is_jump &= n_before >= (1 - _MAX_OUT_OF_ORDER) * len(places)
    n_kept = 1 + int(np.logical_and.accumulate(~is_jump).sum())
    drawn[order[places[n_kept:]]], end = False, places[n_kept - 1] + 1
    has_few_holes = end - n_kept <= 2
    if (
        has_few_holes
        or stats.hypergeom.pmf(n_kept, len(order), end, n_kept) < SIGNIFICANCE
    ):
        return drawn
    return None
