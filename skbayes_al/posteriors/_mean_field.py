"""Bayes by Backprop."""

from dataclasses import replace

from torch import nn

from .._utils import check_choice
from ..nn import GaussianNoise, Noise, NoiseSite, Prior
from ._prior import LengthScale
from ._training import Likelihood
from ._variational import VariationalPosterior


class MeanField(VariationalPosterior):
    """Mean-field variational inference, or Bayes by Backprop.

    Each weight and bias is an independent Gaussian. The module's own weights become the
    means. Its dropout is switched off, in training as in the draws: the weights' noise
    replaces it.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The Gaussian prior's length scale l: each weight is N(0, 1 / l^2). "auto" is
        the square root of the layer's fan-in. None, 0 and a dict are read as
        in `MCDropout`. Where that gives no l, as for biases, the prior is centred on
        the mean itself, and so limits only the variance: to 1 for a bias, and to
        that of "auto" for a weight.
    prior : {"gaussian", "log_uniform"}, default="gaussian"
        The weights' prior. "log_uniform" has no scale, and favours sparse weights.
    kl_weight : "auto" or float, default="auto"
        The mean loss gains ``kl_weight * KL / N``, where N counts the training rows.
        1 gives the evidence lower bound, whose optimum is close to a constant
        function when weights far outnumber rows. So for P Gaussian weights "auto" is
        ``c * sqrt(N / P)``, at most 1, with c = 0.1 in a classifier and 0.5 in a
        regressor.

    Attributes
    ----------
    kl_weight_ : float
        The weight in use.
    deterministic_ : list of str
        Layers whose weights all draws share: frozen ones, all that are not
        ``nn.Linear`` or ``nn.Conv1d`` to ``nn.Conv3d``, and those whose weight is
        computed or is also read in another way, as attention reads ``out_proj``.

    References
    ----------
    Blundell, Cornebise, Kavukcuoglu and Wierstra (2015), "Weight uncertainty in
    neural networks".

    Molchanov, Ashukha and Vetrov (2017), "Variational dropout sparsifies deep neural
    networks".

    Examples
    --------
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = BNNClassifier(posterior=MeanField(kl_weight=1), max_epochs=5)
    >>> model.fit(X, y).posterior_.kl_weight_
    1.0
    """

    name = "mean_field"

    def __init__(
        self,
        *,
        length_scale: LengthScale = "auto",
        prior: str = "gaussian",
        kl_weight: float | str = "auto",
    ) -> None:
        self.length_scale = length_scale
        self.prior = prior
        self.kl_weight = kl_weight

    def _make_noises(
        self, module: nn.Module, layers: list[NoiseSite], likelihood: Likelihood
    ) -> list[Noise]:
        check_choice(self.prior, "prior", ("gaussian", "log_uniform"))
        if self.prior == "log_uniform" and self.length_scale != "auto":
            raise ValueError(
                "A log-uniform prior has no scale, so length_scale must stay 'auto'; "
                f"got {self.length_scale!r}. Use prior='gaussian' to set one."
            )
        return super()._make_noises(module, layers, likelihood)

    def _make_noise(self, layer: NoiseSite, prior: Prior, bias_prior: Prior) -> Noise:
        prior = replace(prior, log_uniform=self.prior == "log_uniform")
        return GaussianNoise(layer, prior, bias_prior)
