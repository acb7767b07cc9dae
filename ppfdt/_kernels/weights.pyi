import numpy as np

def add_weights(
    sums: np.ndarray,
    class_sums: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    unit: float,
    most_ordinary: float,
) -> int: ...
