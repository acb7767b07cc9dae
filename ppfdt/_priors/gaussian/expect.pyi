import numpy as np

from ppfdt._priors.gaussian.density import Density

class Sums:
    def __init__(self, density: Density, *totals: np.ndarray) -> None: ...
    def expect(
        self, label: int, rows: np.ndarray, categories: np.ndarray, chosen: np.ndarray, key: int
    ) -> float: ...
