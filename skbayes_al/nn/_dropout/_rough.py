"""Finding the dropout that makes draws costly, which a rough ranking can do without."""

import torch
from torch import nn

from .._keywords import Inputs
from ._calls import Sites
from ._masks import Drop, Masks
from ._tape import Noisy, record

_CONVOLUTIONS = {
    getattr(torch, f"{name}{n_axes}d")
    for name in ("conv", "conv_transpose")
    for n_axes in (1, 2, 3)
}


def rough_sites(module: nn.Module, sites: Sites, x: Inputs) -> Sites | None:
    """Switch off the calls that a convolution follows; None if that is none or all.

    The convolutions then run once, and not once a draw. Call it inside `frozen`.
    """
    steps, _ = record(module, Masks(sites, 0, range(1)), x)
    convolved: set[Noisy] = set()
    costly, cheap = set(), set()
    for step in reversed(steps):
        feeds = not convolved.isdisjoint(step.outputs)
        if feeds or step.op in _CONVOLUTIONS:
            convolved.update(step.inputs)
        if isinstance(step.op, Drop):
            (costly if feeds else cheap).add(step.op.site)
    if not (costly and cheap):
        return None
    return {
        k: None if site and site[0] in costly else site for k, site in sites.items()
    }
