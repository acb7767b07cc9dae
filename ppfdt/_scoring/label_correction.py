"""Turn chances of the reported labels into chances of the true classes.

A private label is kept with the chance `keep`, and is otherwise uniform. So a class with the
chance q is reported with the chance keep * q + (1 - keep) / classes.
"""

from typing import NamedTuple, Self

import numpy as np

# Inverting that magnifies a model's errors. These are in units of one label's deviation.
MODEL_ERROR = 0.06  # that is left in a chance on a long stream
MODEL_FREEDOM = 1200  # rows, on which a model's error would be as large as its signal


def softly_positive(values: np.ndarray, softness: float) -> np.ndarray:
    """Give (v + sqrt(v^2 + 4 softness^2)) / 2, in a form that never rounds to 0."""
    larger = (np.abs(values) + np.hypot(values, 2 * softness)) / 2
    return np.where(values > 0, larger, softness**2 / np.maximum(larger, 1e-300))


def flip_deviation(classes: int, keep: float) -> float:
    """The deviation that flipping gives to one row's estimate of a chance."""
    flipped = (1 - keep) / classes
    return float(np.sqrt(flipped * (1 - flipped)) / keep)


def class_shares(reported: np.ndarray, keep: float) -> np.ndarray:
    """Estimate the true classes' shares from counts of the labels."""
    reported = reported + 0.1
    shares = (reported / reported.sum() - (1 - keep) / len(reported)) / keep
    error = flip_deviation(len(reported), keep) / np.sqrt(reported.sum())
    # James and Stein's pull to equal shares, as far as the flips explain their differences
    surplus = shares - 1 / len(shares)
    pull = min(max(len(shares) - 3, 0) * error**2 / (surplus @ surplus + 1e-300), 1)
    shares = softly_positive(shares - pull * surplus, error) + 1e-8
    return shares / shares.sum()


class LabelCorrection(NamedTuple):
    """A class's chance is in proportion to softly_positive(gain * reported + offset) * factor."""

    gain: float
    trust: float  # the share of the way from the base rate that the gain goes
    softness: float
    offsets: np.ndarray  # [class]
    factors: np.ndarray  # [class]: the class weights

    @classmethod
    def estimate(
        cls, reported: np.ndarray, keep: float, weights: tuple[float, ...] | str | None
    ) -> Self:
        """On a short stream, the chances are pulled to the classes' shares."""
        classes, shares = len(reported), class_shares(reported, keep)
        deviation = flip_deviation(classes, keep)
        trust = 1 / (1 + MODEL_FREEDOM * deviation**2 / reported.sum())
        offsets = (1 - trust) * shares - trust * (1 - keep) / classes / keep
        factors = 1 / shares if weights == "balanced" else np.array(weights or [1.0] * classes)
        softness = MODEL_ERROR * trust * deviation / (classes - 1)
        return cls(trust / keep, trust, max(softness, 1e-6), offsets, factors)

    def undo(self, chances: np.ndarray) -> np.ndarray:
        out = softly_positive(self.gain * chances + self.offsets, self.softness) * self.factors
        return out / out.sum(axis=1, keepdims=True)
