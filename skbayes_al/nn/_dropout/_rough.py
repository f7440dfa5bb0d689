"""Finding the dropout that makes draws costly, which a rough ranking can do without."""

from torch import nn

from .._keywords import Inputs
from ._calls import Sites
from ._masks import Drop, Masks
from ._tape import CONVOLUTIONS, Noisy, record


def rough_sites(module: nn.Module, sites: Sites, x: Inputs) -> Sites | None:
    """Switch off the calls that a convolution follows; None if that is none or all.

    The convolutions then run once, and not once a draw. Call it inside `frozen`.
    """
    steps, _ = record(module, Masks(sites, 0, range(1)), x)
    convolved: set[Noisy] = set()
    costly: set[int] = set()
    cheap: set[int] = set()
    for step in reversed(steps):
        feeds = not convolved.isdisjoint(step.outputs)
        if feeds or step.op in CONVOLUTIONS:
            convolved.update(step.inputs)
        if isinstance(step.op, Drop):
            (costly if feeds else cheap).add(step.op.site)
    if not (costly and cheap):
        return None
    return {
        k: None if site and site[0] in costly else site for k, site in sites.items()
    }
