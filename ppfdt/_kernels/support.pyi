import numpy as np

class Support:
    def __init__(
        self,
        columns: np.ndarray,
        least: np.ndarray,
        most: np.ndarray,
        origin: np.ndarray,
        per_step: np.ndarray,
        required: np.ndarray,
        blank: np.ndarray,
        sent: int,
        tolerance: float,
    ) -> None: ...
    def verdicts(self, rows: np.ndarray) -> np.ndarray: ...
