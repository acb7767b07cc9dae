import numpy as np

def count_rows(
    codes: np.ndarray,
    labels: np.ndarray,
    bins: np.ndarray,
    pairs: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
) -> None: ...
def bin_numbers(
    values: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    n_bins: int,
    columns: np.ndarray,
    codes: np.ndarray,
) -> None: ...
