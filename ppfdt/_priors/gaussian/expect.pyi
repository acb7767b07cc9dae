import numpy as np

from ppfdt._priors.gaussian.density import Density
from ppfdt._priors.gaussian.moments import Moments
from ppfdt._priors.layout import Sample

class Expectation:
    def __init__(self, density: Density, sample: Sample, moments: Moments) -> None: ...
    def run(self, label: int, rows: np.ndarray, key: int) -> float: ...
