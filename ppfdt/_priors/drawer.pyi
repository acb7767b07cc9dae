from typing import Any

import numpy as np

from ppfdt._priors.evaluator import Evaluator
from ppfdt._priors.projection import Projection

class Drawer:
    def __init__(
        self,
        projection: Projection,
        gaussian: Evaluator | None,
        histogram: Evaluator | None,
        shares: tuple[float, ...],
    ) -> None: ...
    def draw(
        self, X: Any, labels: Any, weights: np.ndarray | None, seed: int, position: int, out: Any
    ) -> None: ...
