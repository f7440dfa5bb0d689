"""Choosing a device, and seeding it."""

import os
import pickle
import random
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch

_FULL = re.compile(
    "out of memory|OutOfMemory|STATUS_ALLOC_FAILED|ALLOCATION_FAILED"  # cuBLAS, cuDNN
    "|Invalid buffer size|Insufficient Memory"  # MPS
)
_BROKEN = re.compile(
    "no kernel image|invalid device function|STATUS_NOT_INITIALIZED|ARCH_MISMATCH"
    "|CUDA driver|busy or unavailable"
)
_ONE_THREAD = ("mps",)
# The global generators are shared by all threads, so seeded fits take turns. The same
# lock serves `one_thread_on`, as two could be taken in either order.
_GENERATORS = threading.RLock()


def _renew_lock() -> None:
    """A forked child lacks the thread that may hold the lock, and would wait for it."""
    global _GENERATORS
    _GENERATORS = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_renew_lock)


def resolve_device(device: Any) -> str:
    """Name the device to use: "auto" takes CUDA, then MPS, then the CPU."""
    if isinstance(device, str) and device == "auto":
        if torch.cuda.is_available() and _works("cuda"):
            return "cuda"
        return "mps" if torch.backends.mps.is_available() and _works("mps") else "cpu"
    try:
        parsed = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'; got {device!r}."
        ) from error
    if parsed.type == "cpu":
        return "cpu"
    counts: dict[str, Callable[[], int]] = {
        "cuda": torch.cuda.device_count,
        "mps": torch.backends.mps.is_available,
    }
    if parsed.type not in counts or (parsed.index or 0) >= counts[parsed.type]():
        raise ValueError(
            f"device={device!r} is not available on this machine. Use device='auto'."
        )
    return "mps" if parsed.type == "mps" else str(parsed)  # there is only one


def one_thread_on(device: Any) -> AbstractContextManager:
    """Return a lock if the device is not thread-safe, as MPS is not."""
    kind = str(device).partition(":")[0]
    if kind == "auto" and torch.backends.mps.is_available():
        kind = "mps"
    return _GENERATORS if kind in _ONE_THREAD else nullcontext()


def count_devices(device: str) -> int:
    """Count the GPUs that a resolved name can stand for, or give 1."""
    return torch.cuda.device_count() if device == "cuda" else 1


def _works(device: str) -> bool:
    """Try a device. Torch calls it available even if it can run none of its kernels."""
    try:
        with one_thread_on(device):
            torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        warnings.warn(
            f"The device {device!r} is present but cannot compute ({cause}), so "
            "device='auto' skips it. Choose the device 'cpu' to silence this.",
            stacklevel=3,
        )
        return False
    return True


def is_out_of_memory(error: Exception) -> bool:
    """Return whether a device ran out of memory. Only CUDA has an exception type."""
    return isinstance(error, torch.OutOfMemoryError) or bool(_FULL.search(str(error)))


def is_device_fault(error: Exception) -> bool:
    """Return whether an error comes from the device, not the module or the data."""
    return is_out_of_memory(error) or bool(_BROKEN.search(str(error)))


@cache
def reuse_large_blocks() -> None:
    """Stop glibc from unmapping each batch's activations and faulting them in again.

    It keeps freed blocks up to the size of the largest that it has seen, within a
    limit of 32 MiB. This block is never touched, and is harmless elsewhere.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def _cudnn_flags() -> tuple[bool, bool]:
    return torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark


def _set_cudnn_flags(flags: tuple[bool, bool] = (True, False)) -> None:
    """By default, allow only deterministic convolutions."""
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = flags


def _sources(device: str) -> list[tuple[Callable, Callable, Callable]]:
    """List how to read, restore and seed each global source of randomness."""
    generators = [torch.default_generator]
    parsed = torch.device(device)
    if parsed.type == "cuda":
        torch.cuda.init()
        index = torch.cuda.current_device() if parsed.index is None else parsed.index
        generators.append(torch.cuda.default_generators[index])
    sources: list[tuple[Callable, Callable, Callable]] = [
        (random.getstate, random.setstate, random.seed),
        (np.random.get_state, np.random.set_state, lambda s: np.random.seed(s % 2**32)),  # noqa: NPY002
        *((g.get_state, g.set_state, g.manual_seed) for g in generators),
    ]
    if parsed.type == "cuda":
        sources.append((_cudnn_flags, _set_cudnn_flags, lambda _: _set_cudnn_flags()))
    if parsed.type == "mps":
        mps = torch.mps
        sources.append((mps.get_rng_state, mps.set_rng_state, mps.manual_seed))
    return sources


def random_states(device: str) -> list[bytes]:
    """Return a value that changes whenever a global generator is drawn from."""
    states = (get_state() for get_state, _, _ in _sources(device))
    return [pickle.dumps(s.numpy() if torch.is_tensor(s) else s) for s in states]


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seed the global generators, then put them back as they were.

    Modules, augmentations and skorch's splits can use no other generator.
    """
    sources = _sources(device)
    with _GENERATORS:
        states = [get_state() for get_state, _, _ in sources]
        try:
            for _, _, set_seed in sources:
                set_seed(seed)
            yield
        finally:
            for (_, set_state, _), state in zip(sources, states, strict=True):
                set_state(state)
