"""How far a Gaussian blurred by Laplace or uniform noise is from being Gaussian.

A component's log density is corrected by this, column by column. That is exact when the
originals are uncorrelated within the component, and exact for each single column always.
"""

from functools import cache

import numpy as np

from ppfdt._density import DISTANCE_STEP

SHARES = 64  # levels of the noise's share of a column's variance
DISTANCES = 256  # levels of the distance from the mean


@cache
def log_ratios(law: str) -> np.ndarray:
    """Tabulate log(true density / Gaussian density) at unit variance, by share and distance."""
    from scipy.special import log_ndtr, ndtr  # slow to import, and most scoring never needs it

    share = np.clip(np.linspace(0, 1, SHARES), 1e-4, 0.99)[:, None]
    distance, signal = (np.arange(DISTANCES) + 0.5) * DISTANCE_STEP, np.sqrt(1 - share)
    gaussian = -(distance**2 + np.log(2 * np.pi)) / 2
    if law == "laplace":
        scale = np.sqrt(share / 2)
        sides = [
            s * distance / scale + log_ndtr(-s * distance / signal - signal / scale)
            for s in (-1, 1)
        ]
        true = np.logaddexp(*sides) + (signal / scale) ** 2 / 2 - np.log(2 * scale)
    else:
        half = np.sqrt(3 * share)
        inside = (ndtr((half - distance) / signal) - ndtr((-half - distance) / signal)) / (2 * half)
        # A little of the Gaussian, so that a hard edge cannot rule a row out.
        true = np.log(0.98 * inside + 0.02 * np.exp(gaussian))
    return (true - gaussian).astype(np.float32)
