import numpy as np

from ppfdt._priors.layout import Sample

class Evaluator:
    classes: int
    def posteriors(self, sample: Sample, log_priors: np.ndarray) -> np.ndarray: ...
    def add_noise(
        self, sample: Sample, class_shares: np.ndarray, weight: float, noise: np.ndarray
    ) -> None: ...
