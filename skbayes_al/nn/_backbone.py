"""A module's frozen parts, and keeping them as they are while the rest trains."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from ._running import frozen

# Set on a layer, so that it follows copies and pickles.
_HELD = "_skbayes_al_held_in_eval"


def frozen_parts(module: nn.Module, name: str = "") -> dict[str, nn.Module]:
    """Return, by name, the largest layers that have parameters, none trainable."""
    if not any(w.requires_grad for w in module.parameters()):
        return {} if next(module.parameters(), None) is None else {name: module}
    parts: dict[str, nn.Module] = {}
    for key, child in module.named_children():
        parts |= frozen_parts(child, f"{name}.{key}".lstrip("."))
    return parts


def hold_modes(module: nn.Module) -> bool:
    """Mark the frozen layers that are in eval mode, and return whether any are.

    A trainable layer's mode says nothing: ``from_pretrained`` returns all in eval.
    """
    release_modes(module)
    parts = frozen_parts(module)
    if not parts or "" in parts:
        return False
    layers = [layer for part in parts.values() for layer in part.modules()]
    # In a flat module, a backbone's dropout is beside its frozen layers, not in one.
    layers += [
        layer
        for parent in module.modules()
        for layer in parent.children()
        if parent.training and next(layer.parameters(), None) is None
    ]
    # cuDNN has an RNN's gradients in training mode only.
    idle = [x for x in layers if isinstance(x, nn.RNNBase) and not x.dropout]
    held = [layer for layer in layers if not layer.training and layer not in idle]
    for layer in held:
        setattr(layer, _HELD, True)
    return bool(held)


def release_modes(module: nn.Module) -> None:
    """Undo `hold_modes`."""
    for layer in module.modules():
        vars(layer).pop(_HELD, None)


def start_training(module: nn.Module) -> None:
    """Use training mode, except in layers marked by `hold_modes` and frozen norms."""
    module.train()
    if not (parts := frozen_parts(module)):
        return
    for part in parts.values():
        for layer in part.modules():
            if _HELD in vars(layer) or getattr(layer, "track_running_stats", False):
                layer.training = False
    for layer in module.modules():
        held = layer.training and _HELD in vars(layer)
        if held and next(layer.parameters(), None) is None:
            layer.training = False


@contextmanager
def trial_training(module: nn.Module) -> Iterator[None]:
    """Use `start_training` without gradients, then restore modes and buffers."""
    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    with frozen(module):
        start_training(module)
        try:
            yield
        finally:
            for name, buffer in buffers.items():
                if not (now := module.get_buffer(name)).equal(buffer):
                    now.copy_(buffer)
