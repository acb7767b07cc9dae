import numpy as np

def mean_below(
    cdf: np.ndarray, reach: float, cuts: np.ndarray, points: np.ndarray
) -> np.ndarray: ...
