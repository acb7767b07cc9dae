"""The M step: from the moments of noisy rows to densities, and to posteriors of the originals."""

from functools import cached_property

import numpy as np

from ppfdt._priors.gaussian import density as _density
from ppfdt._priors.gaussian import draw as _draw
from ppfdt._priors.gaussian.layout import Layout, Sample
from ppfdt._priors.gaussian.moments import Moments, diagonal, outer
from ppfdt._priors.gaussian.shrink import shrunk_covariances, shrunk_means
from ppfdt._priors.gaussian.tails import SHARES, log_ratios

# The ridge is the noise, times the relative error of a sample covariance, times these.
DRAW_RIDGE, VOTE_RIDGE = 2, 1.5


class Mixture:
    """Per class, a Gaussian mixture for the noisy rows, and the one that it implies for originals.

    Each component is held in the basis that makes its covariance the identity and the noise's
    covariance diagonal. A column without noise needs no special case there.
    """

    def __init__(self, layout: Layout, moments: Moments, classes: int) -> None:
        self.layout, self.moments, self.classes = layout, moments, classes
        self.starts = np.searchsorted(moments.owner, np.arange(classes + 1)).astype(np.int32)
        self.means = single(shrunk_means(layout, moments).reshape(-1, layout.width))
        factor = np.linalg.cholesky(shrunk_covariances(layout, moments))
        inverse = np.linalg.inv(factor)
        share, basis = np.linalg.eigh((inverse * layout.noise[:, None, :]) @ inverse.mT)
        self._noise = np.maximum(share, 0)  # the noise's share of each direction's variance
        self._whitener, self._colourer = inverse.mT @ basis, basis.mT @ factor.mT
        count = moments.count + 0.1
        self.log_weights = np.log(count / np.bincount(moments.owner, count)[moments.owner])
        self._log_scale = self.log_weights - np.log(np.einsum("cbii->cbi", factor)).sum(axis=(1, 2))
        self.true_categories, self._reports = self._category_shares()

    def _signal(self, ridge: float) -> np.ndarray:
        """The originals' variance in each direction: floored, with a ridge against chance."""
        values = self.layout.real.sum(axis=1)[:, None]
        # Under strong noise the ridge is most of the variance, and would favour the components
        # with more rows for that alone. So there they all get the same.
        count, level = np.maximum(self.moments.count, 1), max(1 - 2 * self.layout.signal_share, 0)
        per_class = count.sum() / np.count_nonzero(np.diff(self.starts))
        rows = count ** (1 - level) * per_class**level
        doubt = np.sqrt(values / rows[:, None, None])
        return np.maximum(1 - self._noise, 0) + np.minimum(1, ridge * doubt) * self._noise

    def _category_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Each category's share among the originals, and among the reports."""
        layout, moments = self.layout, self.moments
        if not len(layout.keep):
            return np.ones((len(moments.count), 1)), np.ones((len(moments.count), 1))
        sizes = np.diff(layout.offsets)
        keep = np.repeat(layout.keep, sizes)
        chance = (1 - keep) / np.repeat(sizes - 1, sizes)
        chance[layout.offsets[1:] - 1] = 0  # the last place, for missing values, is never drawn
        count = moments.count[:, None]
        pooled = (count * moments.categories).sum(axis=0) / max(count.sum(), 1e-9)
        prior = 8 / np.maximum(keep, 1e-6) ** 2
        true = (count * moments.categories + prior * pooled) / (count + prior)
        true = np.maximum(true - chance, 1e-5 * keep + 1e-30)
        true /= np.repeat(np.add.reduceat(true, layout.offsets[:-1], axis=1), sizes, axis=1)
        return true, keep * true + chance + 1e-30

    def _make_density(self, variance: np.ndarray, categories: np.ndarray) -> _density.Density:
        return _density.Density(
            self.starts,
            self.means,
            single(self._whitener / np.sqrt(variance)[..., None, :]),
            single(self._log_scale - np.log(variance).sum(axis=(1, 2)) / 2),
            single(np.log(categories)),
            len(self.layout.keep),
        )

    @cached_property
    def noisy(self) -> _density.Density:
        layout = self.layout
        density = self._make_density(np.maximum(self._noise, 1), self._reports)
        if layout.law.excess_kurtosis:
            variance = ((self._colourer**2) * np.maximum(self._noise, 1)[..., None]).sum(axis=2)
            shapes = np.rint(np.minimum(layout.noise / variance, 1) * (SHARES - 1))
            flat = self.means.shape
            density.correct(
                log_ratios(layout.law),
                shapes.astype(np.int32).reshape(flat),
                np.sqrt(variance).reshape(flat),
            )
        return density

    def original_covariances(self) -> np.ndarray:
        signal = self._signal(VOTE_RIDGE)[..., None] + 1e-9
        return self._colourer.mT @ (signal * self._colourer)

    @cached_property
    def posterior(self) -> _draw.Posterior:
        noise, signal = self._noise, self._signal(DRAW_RIDGE)
        gain, flat = noise / (noise + signal), (len(noise), self.layout.width)
        return _draw.Posterior(
            self.layout.frame,
            self.noisy,
            single(self._colourer),
            single(gain * np.sqrt(np.maximum(noise, 1))).reshape(flat),
            single(np.sqrt(gain * signal)).reshape(flat),
            single(self.true_categories),
        )

    def expect(
        self, sample: Sample, rows: dict[int, np.ndarray], key: int
    ) -> tuple[Moments, np.ndarray]:
        """The E step on each given class's rows: their moments, and each class's log likelihood."""
        old = self.moments
        count, sums = np.zeros(len(old.count)), np.zeros(self.means.shape)
        squares, categories = np.zeros(old.covariance.shape), np.zeros(old.categories.shape)
        likelihood = np.zeros(self.classes)
        for label, chosen in rows.items():
            likelihood[label] = _density.expect(
                self.noisy, label, sample.values, sample.categories, chosen, key,
                count, sums, squares, categories,
            )  # fmt: skip
        per_row = 1 / np.where(count > 0, count, 1)
        shift = (sums * per_row[:, None]).reshape(old.mean.shape)
        squares = (np.tril(squares) + np.tril(squares, -1).mT) * per_row[:, None, None, None]
        covariance = squares - outer(shift)
        # The sums were rounded to float32, which must not leave a negative eigenvalue.
        covariance += diagonal(np.einsum("cbii->cbi", squares) * 1e-5)
        mean = self.means.reshape(shift.shape) + shift
        return Moments(
            old.owner, count, mean, covariance, categories * per_row[:, None]
        ), likelihood

    def probabilities(self, sample: Sample, priors: np.ndarray) -> np.ndarray:
        """Give each noisy row's class posterior."""
        return _density.class_posteriors(
            self.noisy, sample.values, sample.categories, np.log(priors)
        )


def single(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)
