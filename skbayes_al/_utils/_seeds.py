"""Seeds, without touching the global generators."""

import copy
from numbers import Integral
from typing import TypeAlias

import numpy as np

RandomStateLike: TypeAlias = int | np.random.RandomState | np.random.Generator | None


def as_seed(random_state: RandomStateLike, *, advance: bool = True) -> int:
    """Turn a ``random_state`` argument into a non-negative integer.

    ``None`` takes fresh entropy. A generator is drawn from, or with
    ``advance=False`` a copy of it is.
    """
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        generator = random_state if advance else copy.deepcopy(random_state)
        return int.from_bytes(generator.bytes(7), "little")
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    raise ValueError(
        "random_state must be None, a non-negative integer or a numpy generator; "
        f"got {random_state!r}."
    )


def child_seed(seed: int, *keys: int) -> int:
    """Derive an independent 63-bit seed for one purpose, named by ``keys``."""
    state = np.random.SeedSequence(seed, spawn_key=keys).generate_state(1, np.uint64)
    return int(state[0]) >> 1
