import numpy as np

class Tiles:
    def __init__(
        self,
        array: np.ndarray,
        bounds: tuple[np.ndarray, np.ndarray] | None = None,
        most_rows: int = ...,
    ) -> None: ...
    @property
    def count(self) -> int: ...
    @property
    def width(self) -> int: ...

def has_infinity(array: np.ndarray) -> bool: ...
