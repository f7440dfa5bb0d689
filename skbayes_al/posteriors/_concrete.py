"""Concrete Dropout."""

from torch import Tensor, nn

from ..nn import ConcreteNoise, Noise, NoiseSite, noisy_layers
from ._prior import LengthScale, dropout_prior
from ._training import Likelihood, Training
from ._variational import NoisyPosterior, take_precision, weight_decay


class ConcreteDropout(NoisyPosterior):
    """Concrete Dropout: dropout whose rates are learned, one for each layer.

    The inputs of each dense layer, and the input channels of each convolution, get a
    mask from the Concrete distribution, a differentiable relaxation of the Bernoulli.
    Its temperature is 0.1 for dense layers and 2/3 for convolutions. The first layer is
    masked too. The module needs no dropout, and its own is switched off: these masks
    replace it.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The prior's length scale l, in the forms that `MCDropout` takes. A layer with
        K inputs and the rate p adds ``(l^2 |W|^2 / (2 (1 - p)) - K H(p)) / N`` to the
        mean loss, where H is the entropy and N counts the training rows. "auto" is
        as in `MCDropout`, and a regressor's minimum N applies to the first term.

    Attributes
    ----------
    rates_ : dict of str to float
        By layer name, the learned probability of dropping one of its inputs.
    deterministic_ : list of str
        Layers with weights that get no mask: frozen ones, all that are not
        ``nn.Linear`` or ``nn.Conv1d`` to ``nn.Conv3d``, and those whose weight is
        computed or is also read in another way, as attention reads ``out_proj``.

    References
    ----------
    Gal, Hron and Kendall (2017), "Concrete Dropout".

    Examples
    --------
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = BNNClassifier(posterior=ConcreteDropout(), max_epochs=5)
    >>> len(model.fit(X, y).posterior_.rates_)  # one for each dense layer
    3
    """

    name = "concrete"

    def __init__(self, *, length_scale: LengthScale = "auto") -> None:
        self.length_scale = length_scale

    def _make_noises(
        self, module: nn.Module, layers: list[NoiseSite], likelihood: Likelihood
    ) -> list[Noise]:
        left, self._min_rows = dropout_prior(self.length_scale, module, likelihood)
        self._precisions = left
        return [
            ConcreteNoise(layer, take_precision(left, module, layer.weight) or 0.0)
            for layer in layers
        ]

    def penalty(self, module: nn.Module, n_rows: float) -> Tensor | float:
        layers = noisy_layers(module, ConcreteNoise)
        cost = weight_decay(module, self._precisions)
        cost += sum(noise.prior_cost(layer.weight) for layer, noise in layers)
        entropy = sum(noise.entropy() for _, noise in layers)
        return cost / max(n_rows, self._min_rows) - entropy / n_rows

    def train(self, training: Training) -> None:
        super().train(training)
        layers = noisy_layers(training.module, ConcreteNoise)
        self.rates_ = {name: noise.rate for _, noise in layers for name in noise.names}
