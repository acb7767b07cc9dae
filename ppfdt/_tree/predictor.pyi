from typing import NamedTuple

import numpy as np

class TreeArrays(NamedTuple):
    nodes: np.ndarray
    history: np.ndarray
    members: np.ndarray
    counts: np.ndarray
    scalings: np.ndarray
    weights: np.ndarray
    limits: np.ndarray
    class_weights: np.ndarray
    bias: np.ndarray
    effects: np.ndarray

class TreePredictor:
    features: int
    classes: int
    linear: bool
    quadratic: bool
    n_effect_rows: int
    max_effect_rows: int
    n_nodes: int
    clock: int
    def __init__(
        self, categorical: np.ndarray, classes: int, linear: bool, quadratic: bool = False
    ) -> None: ...
    def bind_effects(self, effects: np.ndarray, n_effect_rows: int) -> None: ...
    def node_arrays(self) -> dict[str, np.ndarray]: ...
    def bind(self, arrays: dict[str, np.ndarray]) -> None: ...
    def arrays(self) -> TreeArrays: ...
