"""The one calibrator: how far a model's answers are pulled to the base rate.

A model of few rows is too sure of itself. Rows held out score each pull by their log likelihood.
"""

import numpy as np

from ppfdt._learning import tuning

PULLS = np.array([0, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])  # the candidates, which model files refer to


def pull_scores(chances: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Score each pull from [pull][row], the chance that it leaves to each row's label."""
    logs = np.log(chances + tuning.LEAST_CHANCE, dtype=np.float64)
    return logs.sum(axis=1) if weights is None else logs @ weights


def best_pull(scores: np.ndarray) -> float:
    """Give no pull unless the base rate itself is clearly better than the model."""
    is_beaten = scores[-1] - scores[0] > tuning.CLEAR_LEAD
    return float(PULLS[scores.argmax()]) if is_beaten else 0.0
