"""What an estimator asks of a posterior, and what it offers in return."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Protocol, Self, TypeAlias

from sklearn.base import BaseEstimator, clone
from torch import Tensor, nn

from .._validation import check_choice
from ..nn._dropout import NoiseOff
from ..nn._running import main_output
from ..nn._survey import Survey
from ._likelihood import Likelihood

#: Maps N prepared rows to the module's outputs under each draw, (S, N, ...).
Sampler: TypeAlias = Callable[[Tensor], Tensor]


class Training(Protocol):
    """One call of ``fit``, as a posterior sees it."""

    @property
    def module(self) -> nn.Module:
        """The module that `Posterior._prepare` returned."""

    @property
    def likelihood(self) -> Likelihood:
        """Maps outputs and targets to the mean negative log-likelihood."""

    @property
    def n_rows(self) -> int:
        """N, the rows that the prior is weighed against."""

    @property
    def n_new_rows(self) -> int:
        """The rows of this call. Only ``partial_fit`` makes N larger."""

    @property
    def n_epochs(self) -> int:
        """The epochs that `optimize` takes; 0 when a module is adopted."""

    @property
    def continues(self) -> bool:
        """Whether this call goes on from an earlier fit."""

    @property
    def augments(self) -> bool:
        """Whether `batches` are augmented."""

    def batches(self, augment: bool = True) -> Iterable[tuple[Tensor, Tensor]]:
        """Yield one epoch of prepared inputs and their targets."""

    def batches_of(self, rows: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
        """Yield these of the new rows in order, never augmented."""

    def leave_out(self, rows: Tensor) -> None:
        """Train without these of the new rows until `restart`."""

    def optimize(self) -> None:
        """Run skorch's loop on the likelihood plus `Posterior._penalty`."""

    def restart(self) -> None:
        """Renew the module, the likelihood, the optimiser and the history."""


class Posterior(BaseEstimator):
    """Base class of the approximations.

    At ``fit`` an estimator clones its posterior and calls `_prepare`, then `_fit`.
    Each kind of method overrides only its own part:

    - learned rates and weight distributions: `_prepare` and `_penalty`;
    - a fit after training, such as Laplace's: `_fit`;
    - chains and ensembles: `_fit`, and `_n_functions`.

    All give `_functions`. Those that choose which weights vary list the other layers
    in ``deterministic_``. Tensors kept on the posterior follow the estimator from
    device to device and into pickles.
    """

    #: The value of ``posterior=`` that selects this class.
    name: ClassVar[str]
    #: Whether training can go on: ``partial_fit`` and ``warm_start``.
    _can_continue: ClassVar[bool] = True
    #: Whether ``max_epochs=0`` can take a trained module as it is.
    _can_adopt: ClassVar[bool] = False

    #: The least number of steps that ``max_epochs="auto"`` takes.
    _min_steps: ClassVar[int] = 300

    _by_name: ClassVar[dict[str, type["Posterior"]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" in vars(cls):
            Posterior._by_name[cls.name] = cls

    @property
    def _n_functions(self) -> int | None:
        """M, if the posterior stores functions. Draw s is then number s mod M."""
        return None

    def _built_in_settings(self, is_regression: bool) -> dict[str, Any]:
        """Return the defaults for ``module__*`` when the module is a built-in one."""
        return {"dropout": 0.1} if is_regression else {}

    def _prepare(
        self, module: nn.Module, survey: Survey, likelihood: Likelihood
    ) -> nn.Module:
        """Check the settings and return the module to train, converted if need be."""
        return module

    def _penalty(self, module: nn.Module, n_rows: int) -> Tensor | float:
        """Return KL(q, prior) / N, which is added to the mean negative likelihood."""
        return 0.0

    def _fit(self, training: Training) -> Self:
        """Fit the approximation."""
        training.optimize()
        return self

    def _functions(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        """Return the functions numbered ``draws``, each fixed by that and the seed.

        It is called, and used, in evaluation mode with gradients off.
        """
        raise NotImplementedError

    def _point(self, module: nn.Module, x: Tensor) -> Tensor:
        """Return the outputs of one pass with the noise off."""
        with NoiseOff(module):
            return main_output(module(x))


def diverged(symptom: str, remedy: str = "Lower lr") -> ValueError:
    """Return the error for a fit that has blown up."""
    return ValueError(f"Training diverged: {symptom}. {remedy}, or scale the features.")


def untreated_layers(module: nn.Module, treated: Iterable[Tensor]) -> list[str]:
    """Name the layers that have parameters of their own, none of them ``treated``."""
    known = set(map(id, treated))
    return [
        name or type(layer).__name__
        for name, layer in module.named_modules()
        if (own := set(map(id, layer.parameters(recurse=False)))) and not own & known
    ]


def posterior_class(posterior: Any) -> type[Posterior]:
    """Return the class that a name or an object stands for."""
    if isinstance(posterior, Posterior):
        return type(posterior)
    return Posterior._by_name[check_choice(posterior, "posterior", Posterior._by_name)]


def make_posterior(posterior: Any, settings: dict[str, Any]) -> Posterior:
    """Return an unfitted copy of a name or an object, with ``settings`` applied."""
    kind = posterior_class(posterior)
    fresh = kind() if isinstance(posterior, str) else clone(posterior)
    known = fresh.get_params()
    for key in settings.keys() - known.keys():
        raise ValueError(
            f"posterior__{key} is not a setting of {kind.__name__}, which has "
            f"{', '.join(known)}."
        )
    return fresh.set_params(**settings)
