"""Deep ensembles."""

import torch
from torch import Tensor, nn

from .._utils import check_integer
from ..nn import State, Survey, frozen, point_pass, snapshot
from ._base import Sampler, untreated_layers
from ._noise_calibration import held_out_errors, random_shares, unknown_noise
from ._prior import LengthScale, WeightDecayPosterior
from ._training import Likelihood, Training, row_mean, weighted


class Ensemble(WeightDecayPosterior):
    """A deep ensemble: each draw is a net trained from its own random start.

    Members train as `MAP` does. Given a module instance, the first starts from its
    weights, and the others reinitialise their trainable layers with
    ``reset_parameters``. But they all fine-tune the layers that are recognised as
    pretrained, under a new head each. To keep any others, pass a class or a function
    that loads them. ``module_``, ``history``, ``embed`` and ``predict_proba_point``
    are the last member's.

    Training errors understate the noise. So where a regressor learns its noise, each
    member holds out a different share of the rows, at most a fifth, and the noise is
    estimated on those.

    ``partial_fit``, ``warm_start`` and ``max_epochs=0`` are not supported.

    Parameters
    ----------
    length_scale : "auto", float, dict or None, default="auto"
        The prior's length scale, which sets the weight decay: see `MCDropout`.
    n_members : int, default=5
        The number of nets. Draw s is member s mod ``n_members``.

    Attributes
    ----------
    deterministic_ : list of str
        Layers that all members share, because they are frozen.

    References
    ----------
    Lakshminarayanan, Pritzel and Blundell (2017), "Simple and scalable predictive
    uncertainty estimation using deep ensembles".

    Examples
    --------
    >>> from skbayes_al import BNNClassifier
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> model = BNNClassifier(posterior=Ensemble(n_members=3), max_epochs=5)
    >>> draws = model.fit(X, y).predict_proba_samples(X, n_samples=4)
    >>> bool((draws[3] == draws[0]).all())
    True
    """

    name = "ensemble"
    _can_adopt = can_continue = False

    def __init__(
        self, *, length_scale: LengthScale = "auto", n_members: int = 5
    ) -> None:
        self.length_scale = length_scale
        self.n_members = n_members

    @property
    def n_functions(self) -> int:
        return len(self._others) + 1

    def _adapt(self, module: nn.Module, survey: Survey, likelihood: Likelihood) -> None:
        check_integer(self.n_members, "n_members")
        # All members but the last, which is the estimator's module. They are kept
        # whole, since a class may also draw at random what it does not train.
        self._others: list[nn.Module] = []
        super()._adapt(module, survey, likelihood)

    def draw(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        members = [[*self._others, module][draw] for draw in draws]
        return lambda x: torch.stack([point_pass(m, x.clone()) for m in members])

    def train(self, training: Training) -> None:
        members: list[nn.Module] = []
        errors, left_out = [], self._left_out(training)
        first = snapshot(training.module)
        for rows in left_out:
            if members:
                training.restart()
                _vary(training.module, first, members[0])
            training._leave_out(rows)
            training.optimize()
            training.module.eval().zero_grad()
            varied = _share_frozen(training.module, members)
            members.append(training.module)
            if len(rows):
                errors.append(held_out_errors(training, rows))
        self._others = members[:-1]
        self.deterministic_ = untreated_layers(training.module, varied)
        if errors:
            # A member's error exceeds the mean's by the members' spread, which the
            # draws then add once more. The floor guards against a poor estimate.
            error = row_mean(
                torch.cat(errors), training._weights_of(torch.cat(left_out))
            )
            noise = error - 2 * self._spread(training)
            training.likelihood.set_noise(noise.clamp_min(error / 2))

    def _spread(self, training: Training) -> Tensor:
        """Return the members' mean variance, in the units of their squared errors."""
        likelihood, spreads = training.likelihood, []
        with frozen(training.module):
            members = self.draw(training.module, 0, range(self.n_members))
            for batch in training.batches(augment=False):
                outputs = members(batch[0])
                mean = likelihood.moments(outputs)[..., 0].mean(0)
                spread = likelihood.squared_errors(outputs, mean).mean(0)
                spreads.append(weighted(spread, batch.weight))
        return torch.cat(spreads).mean(0)

    def _left_out(self, training: Training) -> list[Tensor]:
        if not unknown_noise(training):
            return [torch.arange(0)] * self.n_members
        return random_shares(training, max(self.n_members, 5))[: self.n_members]


def _share_frozen(module: nn.Module, others: list[nn.Module]) -> list[Tensor]:
    """Share the frozen weights that are equal in all members, and list the rest."""
    varied: list[Tensor] = []
    theirs = [dict(other.named_parameters(remove_duplicate=False)) for other in others]
    for name, w in module.named_parameters(remove_duplicate=False):
        if w.requires_grad or not all(name in t and t[name].equal(w) for t in theirs):
            varied.append(w)
            continue
        layer, _, attribute = name.rpartition(".")
        for other in others:
            setattr(other.get_submodule(layer), attribute, w)
    return varied


def _vary(module: nn.Module, first: State, trained: nn.Module) -> None:
    """Reinitialise the trainable layers if they equal the first member's start."""
    weights = [(name, w) for name, w in module.named_parameters() if w.requires_grad]
    if not all(torch.equal(w, first[name]) for name, w in weights):
        return
    for layer in module.modules():
        own = list(layer.parameters(recurse=False))
        if own and all(w.requires_grad for w in own):
            # Attention layers keep this method private.
            for method in ("reset_parameters", "_reset_parameters"):
                getattr(layer, method, lambda: None)()
    for name, w in weights:
        if not trained.get_parameter(name).requires_grad:  # a callback will freeze it
            w.detach().copy_(first[name])
    if all(torch.equal(w, first[name]) for name, w in weights):
        raise ValueError(
            "posterior='ensemble' needs members that start from different weights, "
            "but no trainable layer of this module has reset_parameters. Pass the "
            "module's class, and draw its weights at random in __init__."
        )
