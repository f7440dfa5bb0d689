"""Finding the dropout that makes draws costly, which prescreening can skip."""

from torch import Tensor

from .._running import find_all
from ._calls import Sites
from ._masks import Drop
from ._tape import CONVOLUTIONS, Noisy, TapeEntry


def rough_sites(
    sites: Sites, steps: list[TapeEntry], output: Noisy | Tensor
) -> Sites | None:
    """Switch off the calls that a convolution follows, so that it runs only once.

    Return None if there is no such call, or if a branch of the net would be left with
    no dropout, which would hide its uncertainty.
    """
    convolved: set[Noisy] = set()
    bare = set(find_all(Noisy, output))  # no dropout between these and the output
    costly = set()
    for step in reversed(steps):
        is_convolved = not convolved.isdisjoint(step.outputs)
        is_bare = not bare.isdisjoint(step.outputs)
        if is_convolved or step.op in CONVOLUTIONS:
            convolved.update(step.inputs)
        if not isinstance(step.op, Drop):
            bare.update(step.inputs if is_bare else ())
        elif is_convolved:
            if is_bare:
                return None
            costly.add(step.op.site)
    if not costly:
        return None
    return {key: None if s and s[0] in costly else s for key, s in sites.items()}
