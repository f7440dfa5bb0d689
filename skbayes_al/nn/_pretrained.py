"""Detecting which of a module's weights are pretrained."""

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ._running import BATCH_NORMS

_NORMS = (*BATCH_NORMS, nn.GroupNorm, nn.LayerNorm)
_MIN_WEIGHTS = 10**6  # a smaller net is cheap to retrain
_MIN_POSITIVE = 0.75  # of a trained layer's gains, which start at 1


def is_transformers_model(module: nn.Module) -> bool:
    """Return whether this is a transformers model, without importing transformers."""
    return hasattr(type(module), "main_input_name")


def pretrained_weights(module: nn.Module) -> set[Tensor]:
    """Return the weights of a pretrained body, frozen or not, without its head's.

    A model of transformers records its checkpoint. In any other, a normalisation
    layer whose biases differ shows that it and the layers before were trained.
    """
    found: set[Tensor] = set()
    for model in filter(is_transformers_model, module.modules()):
        body = getattr(model, "base_model", model)
        if getattr(model, "name_or_path", "") or any(
            map(_looks_trained, body.modules())
        ):
            found.update(body.parameters())
    layers = list(module.modules())
    end = max((i + 1 for i, x in enumerate(layers) if _looks_trained(x)), default=0)
    before = {w for layer in layers[:end] for w in layer.parameters(recurse=False)}
    if not any(x.bias.requires_grad for x in layers if _looks_trained(x)):
        before = {w for w in before if not w.requires_grad}  # a head may come first
    if sum(w.numel() for w in before - found if not is_lazy(w)) > _MIN_WEIGHTS:
        found |= before
    return found


def _looks_trained(layer: nn.Module) -> bool:
    if not isinstance(layer, _NORMS) or layer.bias is None or is_lazy(layer.bias):
        return False
    # An initialiser may set all shifts alike, or draw shifts and gains around zero.
    varies = (layer.bias != layer.bias.flatten()[0]).any()
    return bool(varies and (layer.weight > 0).float().mean() > _MIN_POSITIVE)
