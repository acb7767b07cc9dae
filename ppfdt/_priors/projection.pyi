from numpy import ndarray

from ppfdt.noise._channel import Bounds

class Projection:
    def __init__(self, *columns: ndarray) -> None: ...

def project(projection: Projection, X: ndarray, bounds: Bounds, *out: ndarray) -> None: ...
