import numpy as np

DISTANCE_STEP: float

class Density:
    def __init__(
        self,
        starts: np.ndarray,
        means: np.ndarray,
        whiteners: np.ndarray,
        log_scales: np.ndarray,
        log_categories: np.ndarray,
        categoricals: int,
    ) -> None: ...
    @property
    def classes(self) -> int: ...
    @property
    def blocks(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def categoricals(self) -> int: ...
    def correct(self, tails: np.ndarray, shapes: np.ndarray, deviations: np.ndarray) -> None: ...

class Workspace:
    def __init__(self, density: Density) -> None: ...

def expect(
    density: Density,
    label: int,
    rows: np.ndarray,
    categories: np.ndarray,
    chosen: np.ndarray,
    key: int,
    weights: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    category_counts: np.ndarray,
) -> float: ...
def class_posteriors(
    density: Density, rows: np.ndarray, categories: np.ndarray, log_priors: np.ndarray
) -> np.ndarray: ...
