import numpy as np

from ppfdt._priors.layout import Sample
from ppfdt._priors.projection import Projection

class Locator:
    def __init__(self, projection: Projection, edges: np.ndarray, missing: int) -> None: ...
    def __call__(self, sample: Sample) -> np.ndarray: ...
