"""One stage of an annealed fit, in which the data's part of the loss has a weight of at most 1."""

from collections.abc import Callable

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

# loss(parameters, weight) gives the value and the gradient.
Loss = Callable[[np.ndarray, float], tuple[float, np.ndarray]]


def minimise_stage(
    loss: Loss,
    start: np.ndarray,
    curvatures: np.ndarray,
    weight: float,
    steps: int,
    memory: int = 10,
) -> np.ndarray:
    """Take some steps of L-BFGS, which remembers the last `memory` of them.

    The parameters are standard normal in the belief. `curvatures` is the data's, for each of them.
    """
    scale = (1 + weight * curvatures) ** -0.5  # so that all parameters curve about equally

    def scaled_loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(scaled * scale, weight)
        return value, gradient * scale

    result = scipy.optimize.minimize(
        scaled_loss,
        start / scale,
        method="L-BFGS-B",
        jac=True,
        options={"maxiter": steps, "maxfun": 2 * steps, "maxcor": memory, "ftol": 0, "gtol": 0.02},
    )
    return result.x * scale
