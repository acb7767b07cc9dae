import numpy as np

from ppfdt._core import Tree

MODEL_HEAD_START: int

def class_bias(tree: Tree, k: int) -> float: ...
def find_indices(
    tree: Tree,
    X: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray] | None,
    noisy: bool,
    leaves: bool,
    out: np.ndarray,
) -> bool: ...
def add_probabilities(
    tree: Tree,
    X: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray] | None,
    noisy: bool,
    out: np.ndarray,
) -> bool: ...
