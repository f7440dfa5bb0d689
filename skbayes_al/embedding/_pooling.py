"""From one vector a token to one a text, as sentence-transformers defines it."""

import torch
from torch import Tensor

from ._source import Source, pooling_file

# In the order in which the results are joined.
_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


def pooling_modes(source: Source) -> list[str]:
    """Read the model's choice, given by name or by flags. The default is the mean."""
    file = pooling_file(source.folder)
    if file is None:
        return ["mean"]
    settings = source.settings(file)
    modes = settings.get("pooling_mode") or [
        mode for mode, flag in _FLAGS.items() if settings.get(flag)
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or set(modes) - set(_FLAGS):
        raise ValueError(
            f"{source.folder / file} must choose among the pooling modes "
            f"{list(_FLAGS)}; found {modes}. Save or download the model again."
        )
    return modes


def pool_tokens(hidden: Tensor, mask: Tensor, modes: list[str]) -> Tensor:
    """Pool ``hidden`` (N, tokens, D), whose padding is on the right."""
    return torch.cat([_pool(hidden, mask[..., None], mode) for mode in modes], dim=1)


def _pool(hidden: Tensor, mask: Tensor, mode: str) -> Tensor:
    if mode == "cls":
        return hidden[:, 0]
    if mode == "lasttoken":
        return hidden[torch.arange(len(hidden)), mask.sum(dim=(1, 2)) - 1]
    if mode == "max":
        return hidden.masked_fill(mask == 0, -torch.inf).amax(dim=1)
    weights = (mask * mask.cumsum(dim=1) if mode == "weightedmean" else mask).float()
    total = weights.sum(dim=1).clamp(min=1)
    total = total.sqrt() if mode == "mean_sqrt_len_tokens" else total
    return (hidden * weights).sum(dim=1) / total
