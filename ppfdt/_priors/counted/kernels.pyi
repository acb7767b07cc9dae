import numpy as np

def compare_pairs(
    shares: np.ndarray,
    sizes: np.ndarray,
    offsets: np.ndarray,
    pairs: np.ndarray,
    observed: np.ndarray,
    precisions: np.ndarray,
    expected: np.ndarray,
) -> tuple[float, np.ndarray]: ...
