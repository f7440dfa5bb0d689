"""The Laplace approximation, on the last layer."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from ..nn import Inputs, Survey, agree, frozen, point_pass
from ._base import DENSE, Sampler, untreated_layers
from ._curvature import (
    MAX_DENSE_WEIGHTS,
    Block,
    LastLayerModel,
    Layout,
    covariance_root,
)
from ._last_layers import Head, last_layers
from ._noise_calibration import unknown_noise
from ._prior import LengthScale, WeightDecayPosterior, length_scales
from ._training import Batch, Likelihood, Training, merged

_CHUNK_VALUES = 2**22
_AUGMENTED_ROWS = 1000  # a smaller set is augmented again and again, up to this


class Laplace(WeightDecayPosterior):
    """A Gaussian over the last layer's weights, from the likelihood's curvature.

    The net trains as `MAP` does, or is adopted with ``max_epochs=0``. With dropout off,
    its last dense or convolutional layer is then a linear model on the other layers'
    features, and the prior's precision maximises that model's evidence (marginal
    likelihood). Where the output has several heads, each is a last layer. A frozen,
    tied or grouped layer is skipped for the one before it. Draws run the other
    layers only once.

    Draws are centred on the trained weights. Only a regressor that has been trained
    here, with a constant noise, first moves its last layer to the exact mode. An
    adopted regressor's noise comes from its errors on the rows given to ``fit``, so it
    is too small if the net has overfitted them.

    The covariance is full for up to 512 weights, and a Kronecker product beyond that.
    Fitting keeps every row's input to the layer in memory. ``criterion``, labels for
    pixels or tokens, ``partial_fit`` and ``warm_start`` are not supported.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The prior's length scale l, which sets the weight decay: see `MCDropout`. If it
        gives the last layer a positive number, that layer's weights and biases are
        N(0, 1 / l^2). Otherwise the evidence chooses their precision.

    Attributes
    ----------
    prior_precision_ : float
        The precision of the prior on the last layer's weights and biases.
    deterministic_ : list of str
        Layers that all draws share: all but the last.

    References
    ----------
    MacKay (1992), "A practical Bayesian framework for backpropagation networks".

    Daxberger et al. (2021), "Laplace Redux: effortless Bayesian deep learning".

    Antorán et al. (2022), "Adapting the linearised Laplace model evidence for modern
    deep learning".

    Examples
    --------
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = BNNClassifier(posterior=Laplace(length_scale=2), max_epochs=5)
    >>> model.fit(X, y).posterior_.prior_precision_
    4.0
    """

    name = "laplace"
    # The curvature needs every row, and partial_fit has only the new ones.
    can_continue = False
    _refuses = ("criterion", DENSE)  # its curvature is that of one label's likelihood

    def __init__(self, *, length_scale: LengthScale = "auto") -> None:
        self.length_scale = length_scale

    def _adapt(self, module: nn.Module, survey: Survey, likelihood: Likelihood) -> None:
        self._layers = last_layers(module, survey.input)
        if not self._layers:
            raise ValueError(
                "posterior='laplace' needs a dense or convolutional layer that leads "
                "to the module's output, is trainable, shares its weights with no "
                "other, and has the rows on its first axis. This module has none. Add "
                "or unfreeze one, or use 'ensemble'."
            )
        layout = Layout(module, self._layers)
        self._check_replay(module, layout, survey.input)
        self.deterministic_ = untreated_layers(module, layout.parameters)
        self._given_precision = self._read_precision(module, layout)
        self._blocks: list[Block] = []
        widest = max(MAX_DENSE_WEIGHTS, *(x.values_per_row for x in self._layers))
        per_row = max(survey.values_per_row, survey.output[0].numel() * widest)
        self._chunk_rows = _CHUNK_VALUES // per_row
        super()._adapt(module, survey, likelihood)

    def train(self, training: Training) -> None:
        super().train(training)
        module, likelihood = training.module, training.likelihood
        layout, adopted = Layout(module, self._layers), training.n_epochs == 0
        # An adopted regressor's bias holds the targets' offset, which is arbitrary.
        origin = layout.join(only_biases=True) * (adopted and likelihood.is_quadratic)
        with frozen(module):
            batches = merged(_batches(training), self._chunk_rows)
            model = LastLayerModel(
                module, layout, likelihood, batches, training.n_rows, origin
            )
            precision = self._given_precision
            if precision is None or likelihood.is_quadratic:
                with_noise = likelihood.learns_noise and not unknown_noise(training)
                mode, precision = model.find_mode(precision, with_noise)
                # A classifier's posterior is skewed toward larger weights than the
                # mode's, so draws around the mode would be far too uncertain.
                if likelihood.is_quadratic and not adopted:
                    layout.load(layout.split(mode))
            blocks = model.curvature(layout.join())
        self.prior_precision_ = precision
        # These follow the estimator to its device, and MPS has no float64.
        self._blocks = [Block(*(part.float() for part in block)) for block in blocks]

    def draw(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        if not self._blocks:  # a scoring callback is predicting during training
            return lambda x: torch.stack([point_pass(module, x)] * len(draws))
        layout = Layout(module, self._layers)
        blocks = [Block(*(part.cpu() for part in block)) for block in self._blocks]
        root, mean = covariance_root(blocks, self.prior_precision_), layout.join()
        weights = []
        for draw in draws:
            generator = np.random.default_rng([seed, draw])
            noise = generator.standard_normal(layout.size, dtype=np.float32)
            weights.append(layout.split(mean + root(torch.from_numpy(noise))))

        def sample(x: Inputs) -> Tensor:
            head = Head(module, layout.names, x)
            return torch.stack([head(values) for values in weights])

        return sample

    def _read_precision(self, module: nn.Module, layout: Layout) -> float | None:
        scales = length_scales(self.length_scale, module, lambda weight: 0.0)
        given = {scales[name] for name in layout.names if name in scales}
        if len(given) > 1:
            raise ValueError(
                f"posterior='laplace' has one prior for {', '.join(layout.names)}, but "
                f"length_scale gives them {sorted(given)}. Give them one value."
            )
        return given.pop() ** 2 if given else None

    def _check_replay(self, module: nn.Module, layout: Layout, x: Inputs) -> None:
        """Raise unless replaying the head equals a whole pass, under other weights."""
        with frozen(module):
            head = Head(module, layout.names, x.clone())
            before = [w.clone() for w in layout.parameters]
            for w in layout.parameters:
                w.add_(torch.arange(w.numel()).cos().view(w.shape).to(w), alpha=0.05)
            whole = point_pass(module, x.clone())
            repeats = agree(point_pass(module, x.clone()), whole)
            replays = agree(head(layout.parameters), whole)
            layout.load(before)
        if repeats and not replays:  # the survey has warned of a random module
            raise ValueError(
                "posterior='laplace' cannot trace what the module does after "
                f"{layout.names[0]}. Use only tensor operations there, with no "
                ".item() or numpy, or use another posterior."
            )


def _batches(training: Training) -> Iterator[Batch]:
    if not training._augments:
        yield from training._batches_of(torch.arange(training._n_new_rows))
        return
    for _ in range(-(-_AUGMENTED_ROWS // training._n_new_rows)):
        yield from training.batches()
