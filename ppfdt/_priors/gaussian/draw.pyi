import numpy as np

from ppfdt._priors.gaussian.density import Density

class Frame:
    def __init__(
        self,
        numeric: np.ndarray,
        centre: np.ndarray,
        spread: np.ndarray,
        noisy: np.ndarray,
        reach: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        categorical: np.ndarray,
        offsets: np.ndarray,
        keep: np.ndarray,
    ) -> None: ...

class Posterior:
    def __init__(
        self,
        frame: Frame,
        density: Density,
        colourers: np.ndarray,
        pull: np.ndarray,
        jitter: np.ndarray,
        categories: np.ndarray,
    ) -> None: ...

def project(
    frame: Frame,
    X: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray] | None,
    values: np.ndarray,
    categories: np.ndarray,
) -> bool: ...
def draw(
    posterior: Posterior,
    X: np.ndarray,
    values: np.ndarray,
    categories: np.ndarray,
    labels: np.ndarray,
    seed: int,
    position: int,
    wanted: np.ndarray | None = None,
) -> np.ndarray: ...
def means(
    posterior: Posterior,
    X: np.ndarray,
    values: np.ndarray,
    categories: np.ndarray,
    class_shares: np.ndarray,
) -> np.ndarray: ...
def poisson(seed: int, position: int, n: int, mean: float) -> np.ndarray: ...
