"""What the rows held out say of each candidate blend, as sums of log likelihoods that fade."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._kernels.threads import lazy
from ppfdt._stream import tuning

# The candidates, which model files refer to: three weights in twentieths, and powers.
TRIPLES = np.array([(a, b, 20 - a - b) for a in range(21) for b in range(21 - a)]) / 20
POWERS = 1.15 ** np.arange(-4, 5)


def log_likelihoods(chances: np.ndarray) -> np.ndarray:
    """Score each triple, given [member][row], each member's chance of each row's label."""
    blended = TRIPLES.astype(np.float32) @ chances.astype(np.float32) + np.float32(1e-5)
    return np.log(blended, out=blended).sum(axis=1, dtype=np.float64)


def belief_in(triple: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """A Dirichlet density's logarithm, shifted so that a weight of 0 stays possible."""
    return tuning.FIRST_ROWS * np.log(TRIPLES + 0.05) @ np.asarray(triple).T


def faded(old: np.ndarray, rows: int, new: np.ndarray) -> np.ndarray:
    total = old * np.exp(-rows / tuning.MEMORY_ROWS) + new
    return total - total.max(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Evidence:
    shares: np.ndarray  # [triple] of the priors
    weights: np.ndarray  # [original, noisy][complete, with gaps][triple] of the members
    sharpness: np.ndarray  # [original, noisy][power]
    rivals: np.ndarray  # [the blend on reports, the base rate]
    has_histogram: bool
    may_vote: bool  # on original rows. Majority leaves ask for the tree alone
    piloted: float = 0  # the rows that the priors had when the shares were last learnt

    @classmethod
    def first(cls, shares: tuple[float, ...], weights: np.ndarray, *options: bool) -> Self:
        beliefs = belief_in(weights.reshape(-1, 3)).T.reshape(2, 2, -1)
        return cls(belief_in(shares), beliefs, np.zeros((2, len(POWERS))), np.zeros(2), *options)

    def __add__(self, other: Self) -> Self:
        """Pool the evidence of two streams."""
        names = "shares", "weights", "sharpness", "rivals"
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})

    @property
    def best_shares(self) -> tuple[float, ...]:
        allowed = self.has_histogram | (TRIPLES[:, 1] == 0)
        return tuple(TRIPLES[np.where(allowed, self.shares, -np.inf).argmax()].tolist())

    @lazy
    def best_weights(self) -> np.ndarray:
        scores = self.weights.copy()
        scores[:, 1] += tuning.GAP_BORROWING * scores[:, 0]
        scores[0] -= tuning.PRICE * (TRIPLES[:, 1:] > 0).sum(axis=1)
        scores[1] -= tuning.PRICE * (TRIPLES > 0).sum(axis=1)
        scores[0, 1, TRIPLES[:, 1] > 0] = -np.inf  # the Gaussians do not vote on rows with gaps
        scores[:, :, (TRIPLES[:, 2] > 0) & (not self.has_histogram)] = -np.inf
        scores[0, :, (TRIPLES[:, 0] < 1) & (not self.may_vote)] = -np.inf
        best = TRIPLES[scores.argmax(axis=2)]
        # Trees that have seen no gap only guess at one, and the histograms sum over its values.
        if self.has_histogram and best[0, 0, 0] < 1 and not self.weights[0, 1].any():
            best[0, 1] = tuning.UNSEEN_GAP_WEIGHTS
        return best

    @lazy
    def best_sharpness(self) -> np.ndarray:
        scores = self.sharpness - tuning.SHARPNESS_PULL * np.log(POWERS) ** 2
        scores -= tuning.PRICE * (POWERS != 1)
        return np.where([self.may_vote, True], POWERS[scores.argmax(axis=1)], 1)

    @property
    def best_doubt(self) -> np.ndarray:
        is_beaten = self.rivals[1] - self.rivals[0] > tuning.BEATEN_BY
        return np.array([tuning.DOUBT * (is_beaten and self.may_vote)])
