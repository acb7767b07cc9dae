from numpy import ndarray

from ppfdt._core import Grower

def learn(
    grower: Grower, X: ndarray, labels: ndarray, weights: ndarray | None, noisy: ndarray | None
) -> int: ...
