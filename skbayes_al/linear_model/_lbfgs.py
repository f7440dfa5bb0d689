"""L-BFGS with a preconditioner, which scipy's does not take."""

from collections import deque
from collections.abc import Callable

import numpy as np

_MEMORY = 10


def maximize(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    x: np.ndarray,
    precondition: Callable[[np.ndarray], np.ndarray],
    tolerance: float,
    max_steps: int,
) -> tuple[np.ndarray, float, float]:
    """Maximise a concave function that returns its value and gradient.

    ``precondition`` multiplies by a guess at minus the inverse Hessian. Return the
    point, its value, and its squared distance from the top as measured by the
    Hessian, which is below ``tolerance`` unless the steps ran out.
    """
    value, gradient = function(x)
    guess = precondition(gradient)
    history: deque[tuple[np.ndarray, np.ndarray, np.ndarray, float]]
    history = deque(maxlen=_MEMORY)
    for n_steps in range(max_steps + 1):
        direction = _direction(gradient, guess, history)
        slope = float(np.vdot(gradient, direction))
        distance = max(slope, float(np.vdot(gradient, guess)))
        if distance <= tolerance or n_steps == max_steps:
            break
        size = 1.0
        for _ in range(40):
            new_value, new_gradient = function(x + size * direction)
            gain = new_value - value
            if gain >= 1e-4 * size * slope:
                break
            size *= max(0.1, size * slope / (2 * (size * slope - gain)))
        else:
            break
        step, change = size * direction, gradient - new_gradient
        new_guess = precondition(new_gradient)
        if (product := float(np.vdot(step, change))) > 0:
            history.append((step, change, guess - new_guess, product))
        x, value, gradient, guess = x + step, new_value, new_gradient, new_guess
    return x, value, distance


def _preconditioner_scale(history: deque) -> float:
    """Rescale the preconditioner to the curvature that the last step met."""
    if not history:
        return 1.0
    _, change, preconditioned, product = history[-1]
    return product / float(np.vdot(change, preconditioned))


def _direction(gradient: np.ndarray, guess: np.ndarray, history: deque) -> np.ndarray:
    """Run the two-loop recursion, on vectors that are already preconditioned."""
    gradient, direction = gradient.copy(), guess.copy()
    shares = []
    for step, change, preconditioned, product in reversed(history):
        shares.append(np.vdot(step, gradient) / product)
        gradient -= shares[-1] * change
        direction -= shares[-1] * preconditioned
    direction *= _preconditioner_scale(history)
    for step, change, _, product in history:
        direction += (shares.pop() - np.vdot(change, direction) / product) * step
    return direction
