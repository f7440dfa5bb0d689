"""Finding out whether any weights let a module reach standardised targets."""

import warnings
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..nn._copying import deep_copy
from ..nn._dropout import NoiseOff
from ..nn._running import frozen, main_output
from ..posteriors._prior import fan_in

_N_TRIALS = 32
_REACH = 2.0  # in the targets' deviations, or in log variance


def warn_if_confined(module: nn.Module, x: Tensor) -> None:
    """Warn of a module that ends in a ReLU, a softplus, a clamp or the like."""
    seen = []
    for output in _outputs_under_wild_weights(module, x):
        seen.append(output)
        outputs = torch.cat(seen)
        low, high = outputs.amin(0).tolist(), float(outputs[:, 0].max())
        if max(low) < -_REACH and high > _REACH:
            return
    if len(seen) < _N_TRIALS / 2:  # too few to tell
        return
    if low[0] < -_REACH and high > _REACH:
        fault = f"second output never falls below {low[1]:.2g}, but is a log variance"
    else:
        limit = f"falls below {low[0]:.2g}" if high > _REACH else f"passes {high:.2g}"
        fault = f"output never {limit}, but targets are standardised around 0"
    warnings.warn(
        f"Whatever its weights, the module's {fault}. Remove its last activation.",
        stacklevel=2,
    )


def _outputs_under_wild_weights(module: nn.Module, x: Tensor) -> Iterator[Tensor]:
    module, generator = deep_copy(module), torch.Generator().manual_seed(0)
    weights = [w.detach() for w in module.parameters() if w.requires_grad]
    for trial in range(_N_TRIALS if weights else 0):
        # They start small enough for a deep net not to overflow.
        for w in weights:
            size = 1.2**trial * (3 / fan_in(w) ** 0.5 if w.ndim > 1 else 10)
            w.copy_(size * torch.randn(w.shape, generator=generator))
        try:
            with frozen(module), NoiseOff(module):
                output = main_output(module(x.clone()))
        except Exception:  # such weights may break what the module takes for granted
            continue
        if not output.isnan().any():
            yield output.reshape(len(x), -1)
