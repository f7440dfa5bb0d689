"""The frequentist net."""

from torch import nn

from ..nn import point_pass
from ._base import Sampler
from ._prior import LengthScale, WeightDecayPosterior


class MAP(WeightDecayPosterior):
    """The maximum a posteriori estimate: a single net, with no uncertainty in weights.

    It trains as `MCDropout` does, and predicts with dropout off, so all its draws are
    equal. The module need not have dropout.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The prior's length scale, which sets the weight decay: see `MCDropout`.

    Examples
    --------
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = BNNClassifier(posterior=MAP(length_scale=0.5), max_epochs=5)
    >>> first, second = model.fit(X, y).predict_proba_samples(X, n_samples=2)
    >>> bool((first == second).all())
    True
    """

    name = "map"

    def __init__(self, *, length_scale: LengthScale = "auto") -> None:
        self.length_scale = length_scale

    @property
    def n_functions(self) -> int:
        return 1

    def draw(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        return lambda x: point_pass(module, x)[None]
