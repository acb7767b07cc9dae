from numpy import ndarray

from ppfdt._tree.predictor import TreePredictor
from ppfdt.noise._channel import Bounds

def find_indices(
    tree: TreePredictor, X: ndarray, bounds: Bounds, noisy: bool, leaves: bool, out: ndarray
) -> None: ...
def add_probabilities(
    tree: TreePredictor, X: ndarray, bounds: Bounds, noisy: bool, out: ndarray
) -> None: ...
