from collections.abc import Sequence
from typing import Any

import numpy as np

from ppfdt._priors.frozen import FrozenPriors
from ppfdt._tree.predictor import TreePredictor
from ppfdt.noise._channel import Bounds

class SoftVoter:
    def __init__(
        self,
        trees: Sequence[TreePredictor],
        bounds: Bounds,
        noisy: bool,
        priors: FrozenPriors | None = None,
        blend: Any = None,
    ) -> None: ...
    def watch(self, X: np.ndarray) -> None: ...
    def classes(self, X: np.ndarray, out: np.ndarray) -> None: ...
    def probabilities(self, X: np.ndarray, out: np.ndarray) -> None: ...
    def leaves(self, X: np.ndarray, out: np.ndarray) -> None: ...
