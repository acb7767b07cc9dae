"""Calibration: how far a model's probabilities are shrunk towards the base rate.

A model of few rows is too sure of itself. A "pull" is the base rate's weight in the shrunk answer,
from 0 to 1. Each candidate is scored by its log likelihood on rows held out, and the one that is
chosen becomes `Blend.doubt`.
"""

import numpy as np

from ppfdt._learning import tuning

PULLS = np.array([0, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])  # the candidates, which model files refer to


def pull_scores(label_probabilities: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Give each pull's log likelihood, from the probability of each label as [pull][row]."""
    logs = np.log(label_probabilities + tuning.LEAST_PROBABILITY, dtype=np.float64)
    return logs.sum(axis=1) if weights is None else logs @ weights


def best_pull(scores: np.ndarray) -> float:
    """Give the best pull if the strongest one clearly beats the model as it is, and otherwise 0."""
    is_beaten = scores[-1] - scores[0] > tuning.CLEAR_LEAD
    return float(PULLS[scores.argmax()]) if is_beaten else 0.0
