"""Deep ensembles."""

from typing import Self

import torch
from torch import Tensor, nn

from .._validation import check_integer
from ..nn._running import frozen
from ..nn._survey import Survey
from ._base import Sampler, Training, untreated_layers
from ._likelihood import Likelihood
from ._noise import squared_errors, unknown_noise
from ._prior import LengthScale
from ._stored import State, snapshot
from ._weight_decay import WeightDecayPosterior


class Ensemble(WeightDecayPosterior):
    """A deep ensemble: each draw is a net trained from its own random start.

    Members train as `MAP` does. Given a module instance, the first starts from its
    weights, and the others draw their trainable layers anew with
    ``reset_parameters``. To fine-tune pretrained layers in every member, pass a class
    or a function that loads them. ``module_``, ``history``, ``embed`` and
    ``predict_proba_point`` are the last member's.

    A net's errors on its own training rows understate the noise. So where a regressor
    learns its noise, each member leaves out its own share of the rows, at most a
    fifth, and the noise is scaled to the errors on those.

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
    """

    name = "ensemble"
    _can_adopt = _can_continue = False

    def __init__(
        self, *, length_scale: LengthScale = "auto", n_members: int = 5
    ) -> None:
        self.length_scale = length_scale
        self.n_members = n_members

    @property
    def _n_functions(self) -> int:
        return len(self._others) + 1

    def _prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
        check_integer(self.n_members, "n_members")
        # All members but the last, which is the estimator's module. They are kept
        # whole, since a class may also draw at random what it does not train.
        self._others: list[nn.Module] = []
        return super()._prepare(module, survey, likelihood)

    def _functions(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        members = [[*self._others, module][draw] for draw in draws]
        return lambda x: torch.stack([self._point(m, x.clone()) for m in members])

    def _fit(self, training: Training) -> Self:
        members: list[nn.Module] = []
        errors = []
        first = snapshot(training.module)
        for rows in self._left_out(training):
            if members:
                training.restart()
                _vary(training.module, first, members[0])
            training.leave_out(rows)
            training.optimize()
            training.module.eval().zero_grad()
            varied = _share_frozen(training.module, members)
            members.append(training.module)
            if len(rows):
                errors.append(squared_errors(self, training, training.batches_of(rows)))
        self._others = members[:-1]
        self.deterministic_ = untreated_layers(training.module, varied)
        if errors:
            # A member's error exceeds the mean's by the members' spread, which the
            # draws then add once more. The floor guards against a poor estimate.
            error = torch.cat(errors).mean()
            noise = error - 2 * self._spread(training)
            training.likelihood.set_noise(noise.clamp_min(error / 2))
        return self

    def _spread(self, training: Training) -> Tensor:
        """Return the members' mean variance, in the units of their squared errors."""
        likelihood, spreads = training.likelihood, []
        with frozen(training.module):
            members = self._functions(training.module, 0, range(self.n_members))
            for x, _ in training.batches(augment=False):
                outputs = members(x)
                mean = likelihood.moments(outputs)[..., 0].mean(0)
                spreads.append(likelihood.squared_errors(outputs, mean).mean(0))
        return torch.cat(spreads).mean()

    def _left_out(self, training: Training) -> list[Tensor]:
        n_rows = training.n_rows if unknown_noise(training) else 0
        shares = torch.randperm(n_rows).tensor_split(max(self.n_members, 5))
        return list(shares[: self.n_members])


def _share_frozen(module: nn.Module, others: list[nn.Module]) -> list[Tensor]:
    """Keep one copy of the frozen weights that are alike, and list the rest."""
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
    """Draw a module's trainable layers anew if it starts just as the first did."""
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
