"""How far a Gaussian blurred by noise of another law is from being Gaussian.

A component's log density is corrected by this, column by column. That is exact when the
originals are uncorrelated within the component, and exact for each single column always.
"""

from functools import cache

import numpy as np

from ppfdt._priors.gaussian.density import DISTANCE_STEP
from ppfdt.noise._laws import Law, log_normal

SHARES = 64  # levels of the noise's share of a column's variance
DISTANCES = 256  # levels of the distance from the mean


@cache
def log_ratios(law: Law) -> np.ndarray:
    """Tabulate log(true density / Gaussian density) at unit variance, by share and distance."""
    share = np.clip(np.linspace(0, 1, SHARES), 1e-4, 0.99)[:, None]
    distance = (np.arange(DISTANCES) + 0.5) * DISTANCE_STEP
    return (law.log_blurred_normal(distance, share) - log_normal(distance)).astype(np.float32)
