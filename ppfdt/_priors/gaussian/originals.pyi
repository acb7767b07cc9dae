import numpy as np

from ppfdt._priors.gaussian.vote import Vote

def average_in(
    vote: Vote, values: np.ndarray, categories: np.ndarray, log_priors: np.ndarray, out: np.ndarray
) -> None: ...
