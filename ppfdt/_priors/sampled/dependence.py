"""The temperatures that keep a mixture of sampled rows from counting the same evidence twice.

Reports show little of how columns depend on each other, so the mixture is close to naive Bayes.
If m equally informative columns have evidence of correlation r, that overstates the log odds by
1 + r (m - 1), and they are divided by as much.
"""

from typing import NamedTuple, Self

import numpy as np

from ppfdt._priors.sampled import tuning
from ppfdt._priors.sampled.reports import Joint


class Dependence(NamedTuple):
    """How much the columns could repeat each other, and how well the reports would show it."""

    columns: float  # m: the effective number of informative columns
    pairs: float  # the number of noiseless pairs of such columns that the reports are worth

    @classmethod
    def of(cls, channel: np.ndarray, shares: np.ndarray, priors: np.ndarray, joint: Joint) -> Self:
        """`shares` is [column][bin][class], and `priors` is [class]."""
        in_originals = chi_squared_distances(shares, priors)
        in_reports = chi_squared_distances(channel @ shares, priors)
        total = priors @ in_originals.sum(axis=0)
        columns = priors @ np.sqrt(in_originals).sum(axis=0) ** 2 / total
        n_columns = len(shares)
        sent = joint.places.shape[1]
        rows_per_pair = joint.counts.sum() * sent * (sent - 1) / max(n_columns * (n_columns - 1), 1)
        surviving = priors @ in_reports.sum(axis=0) / total  # the evidence that the noise leaves
        return cls(float(columns), float(rows_per_pair * surviving**2 * columns))

    def temperatures(
        self, log_odds: float, correlation: float, has_components: bool
    ) -> tuple[np.ndarray, float]:
        """Give a `SampledMixture`'s cooling and caution.

        `log_odds` are that any column has an effect, and `correlation` is the fitted one.
        """
        # How well the reports show the dependence, and how much of it the components leave.
        shown = self.pairs / (tuning.HALF_SHOWN + self.pairs) if has_components else 0.0
        unmodelled = 1 - tuning.MAX_SHOWN * shown
        doubt = tuning.DOUBT / (np.logaddexp(log_odds, 0) + 1e-3)
        cooling = 1 + unmodelled * np.array([doubt, tuning.CORRELATION * (self.columns - 1)])
        # Caution covers the worst case, r = 1, as far as the reports have not ruled it out.
        if_copies = (1 + unmodelled * (self.columns - 1)) / cooling[1]
        ruled_out = shown * (1 - correlation)
        return cooling, float(max(if_copies ** (1 - ruled_out), 1))


def chi_squared_distances(table: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Give [column][class]: the distance of table[column][:][class] from the pool's shares."""
    pool = (table @ priors)[..., None] + 1e-9
    return ((table - pool) ** 2 / pool).sum(axis=1) + 1e-18


def fitted_correlation(shares: np.ndarray, weights: np.ndarray, priors: np.ndarray) -> float:
    """Give the mean correlation between two columns' evidence within a class, from 0 to 1.

    `shares` is [column][bin][class][component], and `weights` is [class][component].
    """
    by_class = np.einsum("jbyk,yk->jby", shares, weights) + 1e-9
    scores = np.log(by_class / (by_class @ priors)[..., None])  # a bin's evidence for each class
    scores -= (scores * by_class).sum(axis=1, keepdims=True)
    deviations = np.sqrt((scores**2 * by_class).sum(axis=1))  # [column][class]
    # Columns are independent within a component, so they covary only through these means.
    means = np.einsum("jby,jbyk->jyk", scores, shares)
    covariance = ((means.sum(axis=0) ** 2 - (means**2).sum(axis=0)) * weights).sum(axis=1)
    if_copies = deviations.sum(axis=0) ** 2 - (deviations**2).sum(axis=0)
    return float(np.clip(priors @ covariance / (priors @ if_copies + 1e-18), 0, 1))
