"""Multiplicative normalising flows."""

from ..nn import MultiplicativeNoise, Noise, NoiseSite, Prior
from ._prior import LengthScale
from ._variational import VariationalPosterior


class MNF(VariationalPosterior):
    """Multiplicative normalising flows: Gaussian weights with randomly scaled means.

    Each layer draws a vector z from a flow of two affine couplings. It scales the
    means of the weights from each input of a dense layer, or in each filter of a
    convolution, and so correlates them. The KL term is bounded with an auxiliary
    distribution r(z | W) that has its own flow. The paper learns r's base distribution
    from a random projection of W. Here the base is the Gaussian conditional of z given
    W, so the bound is exact while the flows are the identity.

    The module's own weights become the means. Its dropout is switched off, in
    training as in the draws: the weights' noise replaces it.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The Gaussian prior's length scale: see `MeanField`.
    kl_weight : "auto" or float, default="auto"
        The weight of the KL term: see `MeanField`.

    Attributes
    ----------
    kl_weight_ : float
        The weight in use.
    deterministic_ : list of str
        Layers whose weights all draws share: see `MeanField`.

    References
    ----------
    Louizos and Welling (2017), "Multiplicative normalizing flows for variational
    Bayesian neural networks".

    Examples
    --------
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = BNNClassifier(posterior=MNF(), max_epochs=5)
    >>> model.fit(X, y).predict_proba_samples(X, n_samples=20).shape
    (20, 4, 2)
    """

    name = "mnf"

    def __init__(
        self, *, length_scale: LengthScale = "auto", kl_weight: float | str = "auto"
    ) -> None:
        self.length_scale = length_scale
        self.kl_weight = kl_weight

    def _make_noise(self, layer: NoiseSite, prior: Prior, bias_prior: Prior) -> Noise:
        return MultiplicativeNoise(layer, prior, bias_prior)
