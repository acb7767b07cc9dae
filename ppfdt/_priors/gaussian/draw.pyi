from numpy import ndarray

from ppfdt._priors.gaussian.density import Density
from ppfdt._priors.projection import Projection

class Posterior:
    def __init__(self, projection: Projection, density: Density, *arrays: ndarray) -> None: ...

def draw(posterior: Posterior, X: ndarray, *sample_labels_key_and_out: object) -> None: ...
def expected(posterior: Posterior, X: ndarray, *sample_and_shares: ndarray) -> ndarray: ...
