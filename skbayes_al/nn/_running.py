"""Running a user's module without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate


@contextmanager
def frozen(module: nn.Module) -> Iterator[None]:
    """Use evaluation mode without gradients, then restore each layer's own mode."""
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        module.eval()
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training


def main_output(result: Any) -> Tensor:
    """Take the logits from what a module returned: as in skorch, a tuple's first."""
    output = result[0] if isinstance(result, tuple | list) and result else result
    if not isinstance(output, Tensor):
        raise TypeError(
            f"The module returned a {type(result).__name__}. It must return a "
            "tensor, or a tuple that starts with one."
        )
    return output


def find_all(kind: type, nested: Any) -> list[Any]:
    """List the instances of ``kind`` in nested tuples, lists and dicts."""
    leaves: list[Any] = []
    map_aggregate(nested, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, kind)]


def agree(first: Tensor, second: Tensor) -> bool:
    """Tell whether two outputs differ by no more than rounding explains."""
    if first.shape != second.shape:
        return False
    # CUDA convolutions keep only ten bits of each input by default.
    tolerance = 1e-4 if first.device.type == "cpu" else 5e-3
    tolerance = max(tolerance, 8 * torch.finfo(first.dtype).eps)
    size = float(second.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(first, second, 0, tolerance * size + 1e-6, equal_nan=True)


def is_out_of_memory(error: Exception) -> bool:
    """Tell whether a device ran out of memory. MPS has no error class for that."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
