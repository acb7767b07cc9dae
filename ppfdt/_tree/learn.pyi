import numpy as np

from ppfdt._core import Tree

def learn(
    tree: Tree,
    X: np.ndarray,
    labels: np.ndarray,
    repeats: np.ndarray | None = None,
    noisy: np.ndarray | None = None,
) -> int: ...
def alarm(tree: Tree) -> tuple[int, int] | None: ...
def rehearse(tree: Tree, rows: np.ndarray, labels: np.ndarray) -> None: ...
def judge(tree: Tree, rows: np.ndarray, labels: np.ndarray) -> None: ...
