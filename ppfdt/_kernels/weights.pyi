import numpy as np

def add_weights(
    sums: np.ndarray, weights: np.ndarray, unit: float, most_ordinary: float
) -> int: ...
