"""What an estimator asks of a posterior."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeAlias

from sklearn.base import BaseEstimator, clone
from torch import Tensor, nn

from .._utils import check_choice
from ..nn import Inputs, Survey
from ._noise_calibration import optimize_and_estimate_noise
from ._training import Likelihood, Training

#: Maps N prepared rows to the module's outputs under each draw, (S, N, ...).
Sampler: TypeAlias = Callable[[Inputs], Tensor]
DENSE = "a label for each pixel or token"


class Posterior(BaseEstimator):
    """Base class of the approximations to a net's posterior.

    To add one, subclass it and pass an instance as ``posterior=``. As in scikit-learn,
    ``__init__`` only stores settings. At ``fit`` the estimator clones the instance as
    ``posterior_``, and calls `prepare`, then `train`. To predict, it calls `draw`,
    the only method that a subclass must have.

    Tensors and modules that are kept in attributes follow the estimator from device to
    device and into pickles.

    Attributes
    ----------
    n_functions : int or None
        M, if the posterior stores M functions, as an ensemble does. `draw` is then
        asked only for numbers below M, and draw s is function s mod M.
    can_continue : bool
        Whether `train` can go on from an earlier fit, given only new rows. Set it in
        the class to allow ``partial_fit`` and ``warm_start``.

    Examples
    --------
    >>> import copy, torch
    >>> from skbayes_al import BNNClassifier
    >>> class Snapshots(Posterior):
    ...     n_functions = 3
    ...
    ...     def train(self, training):
    ...         self.nets_ = []
    ...         for _ in range(3):
    ...             training.optimize()
    ...             self.nets_.append(copy.deepcopy(training.module).eval())
    ...
    ...     def draw(self, module, seed, draws):
    ...         return lambda x: torch.stack([self.nets_[s](x) for s in draws])
    >>> model = BNNClassifier(posterior=Snapshots(), max_epochs=2)
    >>> model.fit([[0], [1]], [0, 1]).predict_proba_samples([[0.5]], 6).shape
    (6, 1, 2)
    """

    #: The value of ``posterior=`` that selects this class.
    name: ClassVar[str]
    can_continue: ClassVar[bool] = False
    #: Whether ``max_epochs=0`` can take a trained module as it is.
    _can_adopt: ClassVar[bool] = False
    #: Which of "criterion", "sample_weight", "several targets" and `DENSE` it refuses.
    _refuses: ClassVar[tuple[str, ...]] = ()
    #: Whether the draws come from the module's own dropout.
    _needs_dropout: ClassVar[bool] = False
    #: The least number of steps that ``max_epochs="auto"`` takes.
    _min_steps: ClassVar[int] = 300
    #: Defaults for ``module__*`` when the module is a built-in one.
    _module_defaults: ClassVar[dict[str, Any]] = {}

    _by_name: ClassVar[dict[str, type["Posterior"]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        holder = Posterior._by_name.get(vars(cls).get("name", ""))
        built_in = holder is not None and holder.__module__.startswith(
            f"{__package__}."
        )
        if "name" in vars(cls) and not built_in:
            Posterior._by_name[cls.name] = cls

    @property
    def n_functions(self) -> int | None:
        return None

    def prepare(self, module: nn.Module) -> None:
        """Change a new module in place, before its optimiser is built.

        Parameters that are added here are trained with the others.
        """

    def penalty(self, module: nn.Module, n_rows: float) -> Tensor | float:
        """Return the term that is added to each batch's mean loss; by default 0.

        It is the negative log prior, or the KL divergence from the prior, divided by
        ``n_rows``.
        """
        return 0.0

    def train(self, training: Training) -> None:
        """Fit the approximation. By default, run `Training.optimize`.

        The default also estimates a regressor's noise on held-out rows, so a method
        that works on a trained net should start by calling it.
        """
        if training.likelihood.is_quadratic:
            optimize_and_estimate_noise(training, remember=self.can_continue)
        else:
            training.optimize()

    def draw(self, module: nn.Module, seed: int, draws: range) -> Sampler:
        """Return a function from a batch to the module's outputs under some draws.

        It and that function are called in evaluation mode, with gradients off, and
        must not change the module.

        Parameters
        ----------
        module : torch module
            The trained module.
        seed : int
        draws : range
            The draws' numbers. Draw s must depend only on s and ``seed``, and be one
            function for all rows: use ``numpy.random.default_rng([seed, s])``.

        Returns
        -------
        callable
            Maps N rows to a tensor of shape ``(len(draws), N, n_outputs)``. The rows
            are a tensor or, for a module that takes keywords, a dict of tensors.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a draw method.")

    def _adapt(self, module: nn.Module, survey: Survey, likelihood: Likelihood) -> None:
        """Check the settings against what the module does. It precedes `prepare`."""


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
