"""Monte Carlo dropout."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import nn

from .._utils import check_choice
from ..nn import (
    FastSampler,
    Inputs,
    Masks,
    PlainSampler,
    Sites,
    Survey,
    frozen,
    is_device_fault,
    rough_sites,
)
from ._base import Sampler
from ._prior import LengthScale, WeightDecayPosterior
from ._training import Likelihood

_ROUGH = ContextVar("rough", default=False)


def _not_sampled(layers: list[str]) -> str:
    return (
        f"The dropout inside {', '.join(map(repr, layers))} runs only in training "
        "mode, so it is not sampled."
    )


class MCDropout(WeightDecayPosterior):
    """Monte Carlo dropout: each draw is the net under one set of masks.

    The module must have dropout, as layers or as functions. A draw uses the same masks
    for all rows, and between the layers of an LSTM or a GRU, for all time steps.
    BatchNorm keeps its trained statistics. ``partial_fit`` and ``warm_start`` work.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The prior's length scale l: each weight is N(0, 1 / l^2). A weight matrix
        adds ``l^2 |W|^2 / (2 N keep)`` to the mean loss, where N counts the training
        rows and ``keep`` is one minus the rate of the dropout before it. None or 0
        switches weight decay off. A dict such as ``{"dense.*": 2.0}`` penalises only
        the parameters whose names match; the last match wins. "auto" is 0.1 in a
        classifier, unless ``calibration`` sets it from the data. In a regressor it is
        5, and N counts as at least 250. In a fit that trains pretrained layers it is
        0, as the decay would pull them to zero.
    sampler : {"auto", "fast", "plain"}, default="auto"
        Both samplers give the same draws, up to rounding. "plain" takes a whole pass
        for each. "fast" does shared work once, and raises if the module cannot be
        split. "auto" is "fast" where it can be.

    Attributes
    ----------
    sampler_ : {"fast", "plain"}
        The sampler in use.
    unsampled_ : list of str
        Layers whose dropout acts in training but not in the draws, such as
        that on attention weights.

    References
    ----------
    Gal and Ghahramani (2016), "Dropout as a Bayesian approximation".

    Examples
    --------
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = BNNClassifier(posterior=MCDropout(length_scale=0.5), max_epochs=5)
    >>> model.fit(X, y).predict_proba_samples(X, n_samples=20).shape
    (20, 4, 2)
    """

    name = "dropout"
    _needs_dropout = True
    #: The dropout that `_roughly` keeps, if that is cheaper than all of it.
    _rough_sites: Sites | None = None

    def __init__(
        self, *, length_scale: LengthScale = "auto", sampler: str = "auto"
    ) -> None:
        self.length_scale = length_scale
        self.sampler = sampler

    def _adapt(self, module: nn.Module, survey: Survey, likelihood: Likelihood) -> None:
        check_choice(self.sampler, "sampler", ("auto", "fast", "plain"))
        self._sites, self.unsampled_ = survey.sites, survey.unsampled
        if not any(self._sites.values()):
            raise ValueError(
                "posterior='dropout' needs an nn.Dropout layer or a functional "
                "dropout, and none ran in the module's forward pass. "
                + (f"{_not_sampled(self.unsampled_)} " if self.unsampled_ else "")
                + "Add one, or use another posterior: 'laplace' and 'ensemble' need "
                "no dropout."
            )
        # Every transformer drops attention weights, so that gets no warning.
        if survey.guarded:
            warnings.warn(
                f"{_not_sampled(survey.guarded)} Call an nn.Dropout in both modes.",
                stacklevel=2,
            )
        self.sampler_, self._rough_sites = self._choose_sampler(module, survey.input)
        super()._adapt(module, survey, likelihood)

    def draw(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        sites = self._rough_sites if _ROUGH.get() else None
        masks = Masks(sites or self._sites, seed, draws)
        if self.sampler_ == "plain":
            return PlainSampler(module, masks)
        return FastSampler(module, masks, fall_back=self.sampler == "auto")

    @contextmanager
    def _roughly(self) -> Iterator[None]:
        """Let this thread's draws leave out the dropout before convolutions."""
        token = _ROUGH.set(True)
        try:
            yield
        finally:
            _ROUGH.reset(token)

    def _choose_sampler(self, module: nn.Module, x: Inputs) -> tuple[str, Sites | None]:
        """Name the sampler, and find the dropout that its rough draws keep."""
        if self.sampler == "plain":
            return "plain", None
        trial = FastSampler(module, Masks(self._sites, 0, range(2)), fall_back=False)
        try:
            with frozen(module):
                tape = trial.try_out(x)
        except RuntimeError as error:
            if is_device_fault(error):
                raise
            if self.sampler == "fast":
                raise ValueError(
                    f"sampler='fast' cannot split this module, because {error}. Use "
                    "sampler='auto'."
                ) from error
            return "plain", None
        return "fast", rough_sites(self._sites, *tape)
