import numpy as np

LEAST_PROBABILITY: float
KEPT_LEAD: float

def weaken(probabilities: np.ndarray, log_priors: np.ndarray, temperature: float) -> None: ...
