"""Computing in bfloat16, and detecting where that is faster."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch


@cache
def has_bfloat16_units(device: str) -> bool:
    """Return whether a device multiplies bfloat16 matrices in hardware.

    Without such units torch converts as it goes, which is slower than float32.
    """
    if device.startswith("cuda"):
        # From Ampere on. An AMD card numbers its generations in another way.
        return (
            not torch.version.hip and torch.cuda.get_device_capability(device)[0] >= 8
        )
    # The system may withhold Intel's AMX from a process, so this asks for it.
    return device == "cpu" and getattr(torch.cpu, "_init_amx", bool)()


def resolve_precision(precision: str, device: str) -> str:
    """Turn "auto" into "bfloat16" where a device is faster with it, else "float32"."""
    if precision != "auto":
        return precision
    return "bfloat16" if has_bfloat16_units(device) else "float32"


def computing_in(precision: str, device: str) -> AbstractContextManager:
    """Run products and convolutions in a resolved precision. Weights stay as stored."""
    if precision == "float32":
        return nullcontext()
    if device == "cpu" and not _onednn_has_bfloat16():
        return _without_onednn()
    return torch.autocast(torch.device(device).type, torch.bfloat16)


@cache
def _onednn_has_bfloat16() -> bool:
    available = torch.backends.mkldnn.is_available()
    return available and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def _without_onednn() -> Iterator[None]:
    """Keep torch from handing oneDNN an LSTM that it would fail on."""
    with (
        torch.backends.mkldnn.flags(False, None, None, None),
        torch.autocast("cpu", torch.bfloat16),
    ):
        yield


def is_autocast(device: torch.device) -> bool:
    """Return whether this thread is computing in bfloat16 on a device."""
    known = device.type in ("cpu", "cuda", "mps")
    return known and torch.is_autocast_enabled(device.type)


def without_autocast(device: torch.device) -> AbstractContextManager:
    """Turn autocast off within the context."""
    if is_autocast(device):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
