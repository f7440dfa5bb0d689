"""Monte Carlo dropout."""

import warnings

from torch import Tensor, nn

from .._validation import check_choice
from ..nn._dropout import FastSampler, Masks, PlainSampler
from ..nn._running import frozen
from ..nn._survey import Survey
from ._base import Sampler
from ._likelihood import Likelihood
from ._prior import LengthScale
from ._weight_decay import WeightDecayPosterior


class MCDropout(WeightDecayPosterior):
    """Monte Carlo dropout: each draw is the net under one set of masks.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The prior's length scale l: each weight is N(0, 1 / l^2). A weight matrix
        adds ``l^2 |W|^2 / (2 N keep)`` to the mean loss, where N counts the training
        rows and ``keep`` is one minus the rate of the dropout before it. None or 0
        switches weight decay off. A dict such as ``{"dense.*": 2.0}`` penalises only
        the parameters whose names match; the last match wins. "auto" is 0.1 in a
        classifier. In a regressor it is 5, and N counts as at least 250.
    sampler : {"auto", "fast", "plain"}, default="auto"
        Both samplers give the same draws, up to rounding. "plain" takes a whole pass
        for each. "fast" does shared work once, and raises if the module cannot be
        split. "auto" is "fast" where it can be.

    Attributes
    ----------
    sampler_ : {"fast", "plain"}
        The sampler in use.
    unsampled_ : list of str
        Layers whose dropout acts in training but not in the draws, such as an
        LSTM's own.

    References
    ----------
    Gal and Ghahramani (2016), "Dropout as a Bayesian approximation".
    """

    name = "dropout"

    def __init__(
        self, *, length_scale: LengthScale = "auto", sampler: str = "auto"
    ) -> None:
        self.length_scale = length_scale
        self.sampler = sampler

    def _prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
        check_choice(self.sampler, "sampler", ("auto", "fast", "plain"))
        self._sites, self.unsampled_ = survey.sites, survey.unsampled
        unsampled = (
            f"The dropout inside {', '.join(map(repr, self.unsampled_))} runs only in "
            "training mode, so it is not sampled."
        )
        if not any(self._sites.values()):
            raise ValueError(
                "posterior='dropout' needs an nn.Dropout layer or a functional "
                "dropout, and none ran in the module's forward pass. "
                + (f"{unsampled} " if self.unsampled_ else "")
                + "Add one, or use another posterior: 'laplace' and 'ensemble' need "
                "no dropout."
            )
        if self.unsampled_:
            warnings.warn(f"{unsampled} All other dropout is.", stacklevel=2)
        self.sampler_ = self._choose_sampler(module, survey.input)
        return super()._prepare(module, survey, likelihood)

    def _functions(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        masks = Masks(self._sites, seed, draws)
        if self.sampler_ == "plain":
            return PlainSampler(module, masks)
        return FastSampler(module, masks, fall_back=self.sampler == "auto")

    def _choose_sampler(self, module: nn.Module, x: Tensor) -> str:
        if self.sampler == "plain":
            return "plain"
        try:
            with frozen(module):
                FastSampler(module, Masks(self._sites, 0, range(2)), fall_back=False)(x)
        except RuntimeError as error:
            if self.sampler == "fast":
                raise ValueError(
                    f"sampler='fast' cannot split this module, because {error}. Use "
                    "sampler='auto'."
                ) from error
            return "plain"
        return "fast"
