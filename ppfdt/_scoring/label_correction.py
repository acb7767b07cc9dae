"""The correction for private labels: from probabilities of noisy labels to those of classes.

A private label is kept with the probability `keep`, and is otherwise uniform. So a class with
the probability q is reported with the probability keep * q + (1 - keep) / classes.
"""

from typing import NamedTuple, Self

import numpy as np

# Inverting that magnifies a model's errors. These are in units of one label's deviation.
MODEL_ERROR = 0.06  # that is left in a probability on a long stream
MODEL_FREEDOM = 1200  # rows, on which a model's error would be as large as its signal


def softly_positive(values: np.ndarray, softness: float) -> np.ndarray:
    """Give (v + sqrt(v^2 + 4 softness^2)) / 2, in a form that never rounds to 0."""
    larger = (np.abs(values) + np.hypot(values, 2 * softness)) / 2
    return np.where(values > 0, larger, softness**2 / np.maximum(larger, 1e-300))


def label_deviation(classes: int, keep: float) -> float:
    """The deviation that the label noise gives to one row's estimate of a probability."""
    by_noise = (1 - keep) / classes
    return float(np.sqrt(by_noise * (1 - by_noise)) / keep)


def class_shares(reported: np.ndarray, keep: float) -> np.ndarray:
    """Estimate the true classes' shares from reported[class], the counts of the noisy labels."""
    reported = reported + 0.1
    shares = (reported / reported.sum() - (1 - keep) / len(reported)) / keep
    error = label_deviation(len(reported), keep) / np.sqrt(reported.sum())
    # James and Stein's pull to equal shares, as far as the noise explains their differences.
    surplus = shares - 1 / len(shares)
    pull = min(max(len(shares) - 3, 0) * error**2 / (surplus @ surplus + 1e-300), 1)
    shares = softly_positive(shares - pull * surplus, error) + 1e-8
    return shares / shares.sum()


class LabelCorrection(NamedTuple):
    """A map from the probabilities p of the noisy labels to those of the true classes.

    Those are in proportion to softly_positive(gain * p + offsets, softness) * factors.
    """

    gain: float  # trust / keep
    trust: float  # from 0, which answers with the base rate, to 1, which inverts the noise in full
    softness: float  # the scale on which an estimate below 0 is made positive
    offsets: np.ndarray  # [class]
    factors: np.ndarray  # [class]: the class weights

    @classmethod
    def estimate(
        cls, reported: np.ndarray, keep: float, weights: tuple[float, ...] | str | None
    ) -> Self:
        """Fit to the counts of the noisy labels. The fewer they are, the lower the trust."""
        classes = len(reported)
        shares = class_shares(reported, keep)
        deviation = label_deviation(classes, keep)
        trust = 1 / (1 + MODEL_FREEDOM * deviation**2 / reported.sum())
        offsets = (1 - trust) * shares - trust * (1 - keep) / classes / keep
        factors = 1 / shares if weights == "balanced" else np.array(weights or [1.0] * classes)
        softness = MODEL_ERROR * trust * deviation / (classes - 1)
        return cls(trust / keep, trust, max(softness, 1e-6), offsets, factors)

    def undo(self, probabilities: np.ndarray) -> np.ndarray:
        """Correct probabilities[row][class]."""
        out = (
            softly_positive(self.gain * probabilities + self.offsets, self.softness) * self.factors
        )
        return out / out.sum(axis=1, keepdims=True)
