"""What the rows held out say of each candidate blend, as sums of log likelihoods that fade."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._learning import tuning
from ppfdt._learning.calibration import PULLS, best_pull
from ppfdt._priors.window import Priors

# The candidates, which model files refer to: three weights in twentieths.
TRIPLES = np.array([(a, b, 20 - a - b) for a in range(21) for b in range(21 - a)]) / 20


def log_likelihoods(chances: np.ndarray) -> np.ndarray:
    """Score each triple, given [member][row], each member's chance of each row's label."""
    blended = TRIPLES.astype(np.float32) @ (chances.astype(np.float32) + np.float32(1e-5))
    return np.log(blended, out=blended).sum(axis=1).astype(np.float64)


def faded(old: np.ndarray, rows: int, new: np.ndarray) -> np.ndarray:
    total = old * np.exp(-rows / tuning.MEMORY_ROWS) + new
    return total - total.max(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Evidence:
    weights: np.ndarray  # [original, noisy][complete, with gaps][triple] of the members
    pulls: np.ndarray  # [pull] of the blend to the base rate
    has_histogram: bool
    may_vote: bool  # on original rows. Majority leaves ask for the tree alone

    @classmethod
    def around(cls, weights: np.ndarray, has_histogram: bool, may_vote: bool) -> Self:
        """Believe in these weights: a Dirichlet density, shifted so that 0 stays possible."""
        beliefs = tuning.FIRST_ROWS * weights @ np.log(TRIPLES + 0.05).T
        return cls(beliefs, np.zeros(len(PULLS)), has_histogram, may_vote)

    @classmethod
    def believed(cls, priors: Priors, has_gaps: bool, may_vote: bool) -> Self:
        """Give the first beliefs about a stream."""
        weights = np.array(tuning.FIRST_WEIGHTS)
        # As the noise vanishes, a report is answered as its original is.
        weights[1] += priors.layout.signal_share**4 * (weights[0] - weights[1])
        # Without gaps there is no first belief about them, so that the vote can end.
        return cls.around(weights[:, None] * [[1], [has_gaps]], bool(priors.histogram), may_vote)

    def __add__(self, other: Self) -> Self:
        """Pool the evidence of two streams."""
        return replace(self, weights=self.weights + other.weights, pulls=self.pulls + other.pulls)

    def without_pulls(self) -> Self:
        return replace(self, pulls=np.zeros(len(PULLS)))

    @lazy
    def best_weights(self) -> np.ndarray:
        scores = self.weights.copy()
        scores[:, 1] += tuning.GAP_BORROWING * scores[:, 0]
        scores[0] -= tuning.MEMBER_PENALTY * (TRIPLES[:, 1:] > 0).sum(axis=1)
        scores[1] -= tuning.MEMBER_PENALTY * (TRIPLES > 0).sum(axis=1)
        scores[0, 1, TRIPLES[:, 1] > 0] = -np.inf  # the Gaussians do not vote on rows with gaps
        scores[:, :, (TRIPLES[:, 2] > 0) & (not self.has_histogram)] = -np.inf
        scores[0, :, (TRIPLES[:, 0] < 1) & (not self.may_vote)] = -np.inf
        best = TRIPLES[scores.argmax(axis=2)]
        # Trees that have seen no gap only guess at one, and the histograms sum over its values.
        if self.has_histogram and best[0, 0, 0] < 1 and not self.weights[0, 1].any():
            best[0, 1] = tuning.UNSEEN_GAP_WEIGHTS
        return best

    @lazy
    def best_doubt(self) -> np.ndarray:
        return np.array([best_pull(self.pulls) * self.may_vote])
