"""A vision model's preprocessing, and pooling its output to one vector an image."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._source import Source

#: Maps uint8 images of one shape, (H, W, 3), to the model's input, (N, 3, H, W).
Prepare = Callable[[list[np.ndarray]], Tensor]
_CLASS_TOKENS = ("cls", "class_embedding", "class_token")


def pixel_function(source: Source, processor: Any, device: str) -> Prepare:
    """Scale pixels as the model's processor does, which is None if it cannot load.

    Most processors only normalise each channel, which is faster on the device.
    """

    def processed(images: list[np.ndarray]) -> Tensor:
        options = {"do_resize": False, "do_center_crop": False, "return_tensors": "pt"}
        # With torchvision, a processor warns of read-only arrays, such as PIL's.
        images = [np.array(image) for image in images]
        found = processor(images, input_data_format="channels_last", **options)
        return found["pixel_values"].to(device, torch.float32)

    probe = [np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)]
    expected: Tensor | None
    try:
        expected = processed(probe)
    except Exception:  # it may be missing, or need a size or other inputs
        expected = None
    if expected is None or expected.shape != (1, 3, 32, 32):
        if source.has_own_pixel_steps():
            raise ValueError(
                f"The model {source.name} needs pixels from its own image processor, "
                "which cannot be used here. Choose another model."
            )
        return _normalizing(source, device)
    if not source.has_own_pixel_steps():
        plain = _normalizing(source, device)
        if torch.allclose(plain(probe), expected, rtol=1e-4, atol=1e-4):
            return plain
    return processed


def _normalizing(source: Source, device: str) -> Prepare:
    settings = source.pixel_settings()
    factor = settings.get("rescale_factor", 1 / 255)
    factor = factor if settings.get("do_rescale", True) else 1.0
    if not settings.get("do_normalize", True):
        scale, shift = torch.tensor(factor), torch.tensor(0.0)
    elif settings.get("image_mean") and settings.get("image_std"):
        mean, std = (torch.tensor(settings[k]) for k in ("image_mean", "image_std"))
        scale, shift = factor / std, -mean / std
    else:
        raise ValueError(
            f"The model {source.name} has no preprocessor_config.json that gives "
            "image_mean and image_std. Save its image processor to the same folder."
        )
    scale, shift = scale.to(device), shift.to(device)

    def prepare(images: list[np.ndarray]) -> Tensor:
        pixels = torch.from_numpy(np.stack(images)).to(device) * scale + shift
        return pixels.permute(0, 3, 1, 2)

    return prepare


def feature_function(source: Source, network: Any) -> Callable[[Tensor], Tensor]:
    """Map pixels to the pooled output, else the class token, else the mean."""
    takes = inspect.signature(network.forward).parameters
    if others := [
        p.name
        for p in takes.values()
        if p.default is p.empty and p.kind is not p.VAR_KEYWORD
        if p.name != "pixel_values"
    ]:
        raise ValueError(
            f"The model {source.name} needs {' and '.join(others)} as well as pixels, "
            "which ImageEmbedder cannot give. Choose a model for square images, "
            "such as a SigLIP 2 that is not NaFlex."
        )
    options = {name: True for name in ["interpolate_pos_encoding"] if name in takes}
    # A classifier's checkpoint has no weights for ViT's dense pooler.
    dense_pooler = hasattr(getattr(network, "pooler", None), "dense")
    names = [name.rpartition(".")[2] for name, _ in network.named_parameters()]
    class_token = any(name.startswith(_CLASS_TOKENS) for name in names)
    if hasattr(network.config, "mask_ratio"):  # MAE hides patches at random
        network.config.mask_ratio = 0.0

    def features(pixels: Tensor) -> Tensor:
        output = network(pixel_values=pixels, **options)
        pooled = getattr(output, "pooler_output", None)
        if pooled is not None and not dense_pooler:
            return pooled.flatten(1)  # N, D
        hidden = output.last_hidden_state.float()
        if hidden.ndim == 4:
            return hidden.mean(dim=(2, 3))
        return hidden[:, 0] if class_token else hidden.mean(dim=1)

    return features


def wrong_size(source: Source, side: int, error: Exception) -> ValueError:
    """Explain a model's failure on images of this side."""
    own = source.vision_settings().get("image_size")
    advice = "Choose another image_size, or another model."
    if isinstance(own, int) and own != side:
        advice = f"Its own size is {own}: pass image_size={own}."
    return ValueError(
        f"The model {source.name} cannot take images of {side} by {side} pixels. "
        f"{advice} It raised: {error}"
    )
