"""The frequentist net."""

from torch import nn

from ._base import Sampler
from ._prior import LengthScale
from ._weight_decay import WeightDecayPosterior


class MAP(WeightDecayPosterior):
    """A single net: it trains as `MCDropout` does, and predicts with dropout off.

    All its draws are equal. The module need not have dropout.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The prior's length scale, which sets the weight decay: see `MCDropout`.
    """

    name = "map"

    def __init__(self, *, length_scale: LengthScale = "auto") -> None:
        self.length_scale = length_scale

    @property
    def _n_functions(self) -> int:
        return 1

    def _functions(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        return lambda x: self._point(module, x)[None]
