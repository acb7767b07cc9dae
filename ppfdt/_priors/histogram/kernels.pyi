from typing import Any

import numpy as np

from ppfdt._priors.evaluator import Evaluator

class Likelihood(Evaluator):
    def __init__(self, *tables: Any) -> None: ...
    def count(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray: ...
    def responsibilities(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray: ...

class MeanNoise(Likelihood): ...
class Sampler(Likelihood): ...

def log_table(chances: np.ndarray) -> np.ndarray: ...
def deconvolve(
    channel: np.ndarray,
    counts: np.ndarray,
    shares: np.ndarray,
    starts: np.ndarray,
    numbers: int,
    steps: int,
    pool_smoothing: np.ndarray,
    smoothing: float,
    pull: float,
    faint: float,
    unexplained: float,
) -> np.ndarray: ...
