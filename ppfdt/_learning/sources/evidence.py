"""`Evidence`: the running log posterior of each candidate blend, from the rows held out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._learning import tuning
from ppfdt._learning.calibration import PULLS, best_pull
from ppfdt._priors.window import Priors
from ppfdt._scoring.predictor import GAUSSIANS, HISTOGRAMS, TREES

# The axes of a blend's weights. First, the rows to be scored:
ORIGINAL = 0
NOISY = 1
# Second, whether a row has all its values:
COMPLETE = 0
INCOMPLETE = 1
# Third, the members: TREES, GAUSSIANS and HISTOGRAMS, as in a `Blend`.

# [candidate][member]: all weights in twentieths that add up to 1. Model files rely on their order.
CANDIDATES = np.array([(a, b, 20 - a - b) for a in range(21) for b in range(21 - a)]) / 20


def log_likelihoods(label_probabilities: np.ndarray) -> np.ndarray:
    """Give each candidate's log likelihood, from the probability of each label as [member][row]."""
    floored = label_probabilities.astype(np.float32) + np.float32(1e-5)
    blended = CANDIDATES.astype(np.float32) @ floored
    return np.log(blended, out=blended).sum(axis=1).astype(np.float64)


def faded(old: np.ndarray, n_rows: int, new: np.ndarray) -> np.ndarray:
    """Add the scores of so many new rows to old ones that decay, and shift the best to 0."""
    total = old * np.exp(-n_rows / tuning.MEMORY_ROWS) + new
    return total - total.max(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Evidence:
    """A score for each candidate blend and each pull: a log prior plus fading log likelihoods."""

    weights: np.ndarray  # scores, as [original, noisy][complete, incomplete][candidate]
    pulls: np.ndarray  # scores, as [pull]
    has_histogram: bool
    may_vote: bool  # mixtures may answer for original rows. Majority leaves ask for the tree alone

    @classmethod
    def around(cls, weights: np.ndarray, has_histogram: bool, may_vote: bool) -> Self:
        """Give a prior near `weights`, which are [original, noisy][complete, incomplete][member].

        It is a Dirichlet log density of the candidates, shifted so that a weight of 0 is possible.
        """
        log_prior = tuning.FIRST_ROWS * weights @ np.log(CANDIDATES + 0.05).T
        return cls(log_prior, np.zeros(len(PULLS)), has_histogram, may_vote)

    @classmethod
    def initial(cls, priors: Priors, has_missing: bool, may_vote: bool) -> Self:
        """Give the prior with which a stream starts."""
        weights = np.array(tuning.FIRST_WEIGHTS)  # [original, noisy][member]
        # As the noise vanishes, a noisy row is answered as its original is.
        weights[NOISY] += priors.layout.signal_share**4 * (weights[ORIGINAL] - weights[NOISY])
        # A stream without missing values gets a flat prior for incomplete rows. Any other would
        # keep the mixtures in the blend for good, since no evidence would come.
        has_prior = [[1], [has_missing]]  # [complete, incomplete][1]
        return cls.around(weights[:, None] * has_prior, bool(priors.histogram), may_vote)

    def __add__(self, other: Self) -> Self:
        """Pool the evidence of two streams."""
        return replace(self, weights=self.weights + other.weights, pulls=self.pulls + other.pulls)

    def without_pulls(self) -> Self:
        return replace(self, pulls=np.zeros(len(PULLS)))

    @lazy
    def best_weights(self) -> np.ndarray:
        """The best candidates allowed, as [original, noisy][complete, incomplete][member]."""
        is_asked = CANDIDATES > 0
        scores = self.weights.copy()
        scores[:, INCOMPLETE] += tuning.MISSING_BORROWING * scores[:, COMPLETE]
        scores[ORIGINAL] -= tuning.MEMBER_PENALTY * is_asked[:, GAUSSIANS:].sum(axis=1)
        scores[NOISY] -= tuning.MEMBER_PENALTY * is_asked.sum(axis=1)
        scores[ORIGINAL, INCOMPLETE, is_asked[:, GAUSSIANS]] = -np.inf  # they never vote on those
        if not self.has_histogram:
            scores[:, :, is_asked[:, HISTOGRAMS]] = -np.inf
        if not self.may_vote:
            scores[ORIGINAL, :, CANDIDATES[:, TREES] < 1] = -np.inf
        best = CANDIDATES[scores.argmax(axis=2)]

        # Trees that have met no missing value only guess at one, whereas histograms sum it out.
        mixtures_vote = best[ORIGINAL, COMPLETE, TREES] < 1
        has_met_missing = self.weights[ORIGINAL, INCOMPLETE].any()
        if self.has_histogram and mixtures_vote and not has_met_missing:
            best[ORIGINAL, INCOMPLETE] = tuning.UNSEEN_MISSING_WEIGHTS
        return best

    @lazy
    def best_doubt(self) -> np.ndarray:
        """The best pull to the base rate, as `Blend.doubt` holds it."""
        return np.array([best_pull(self.pulls) if self.may_vote else 0.0])
