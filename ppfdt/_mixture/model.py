"""The M step: from the moments of noisy rows to densities, and to posteriors of the originals."""

from functools import cached_property

import numpy as np

from ppfdt import _density, _draw
from ppfdt._mixture.layout import Layout, Sample
from ppfdt._mixture.moments import Moments, outer
from ppfdt._mixture.tails import SHARES, log_ratios

T = dict(
    after=1,
    tails=1,
    el=0,
    mel=0,
    kappa=0.25,
    ridge=0.75,
    free=0.0,
    nfree=0.0,
    shrink=1.0,
    cridge=0.75,
)


def diagonal(values: np.ndarray) -> np.ndarray:
    return values[..., None] * np.eye(values.shape[-1])


def shrunk_covariances(layout: Layout, moments: Moments) -> np.ndarray:
    """Pull each covariance to the pooled one, by the share of their gap that chance explains.

    The pooled one is pulled to its diagonal likewise (Ledoit and Wolf, 2004).
    """
    count = np.maximum(moments.count, 1e-3)
    total, values = count.sum(), layout.real.sum(axis=1)
    own = moments.covariance + diagonal(layout.floor)
    pooled = np.einsum("c,cbij->bij", count / total, own)
    variances = np.maximum(np.einsum("bii->bi", pooled), layout.noise)
    off_diagonal = pooled * (1 - np.eye(layout.size))
    seen = (off_diagonal**2 / outer(variances)).sum(axis=(1, 2))
    pull = np.clip(values * (values - 1) / total / (seen + 1e-12), 1e-4, 1)
    pooled = diagonal(variances) + (1 - pull[:, None, None]) * off_diagonal

    if T["el"] and len(count) > 1:
        n = count[:, None, None, None]
        gap = own - pooled
        both = (own + pooled) / 2
        var = outer(np.einsum("cbii->cbi", both)) + both**2
        spread = np.maximum((n * gap**2 / var).sum(axis=0) - T["el"] * (len(count) - 1), 0) / total
        keep = n * spread / (n * spread + 1)
        new = pooled + keep * gap
        w = np.linalg.inv(np.linalg.cholesky(0.99 * own + 0.01 * pooled))
        low = np.linalg.eigvalsh(w @ new @ w.mT)[..., 0]
        t = np.minimum(1, 0.5 / np.maximum(1 - low, 1e-9))[..., None, None]
        own2 = own + t * (new - own)
    whitener = np.linalg.inv(np.linalg.cholesky(pooled))
    relative = whitener @ own @ whitener.mT - diagonal(1 - layout.real)
    seen = ((relative - diagonal(layout.real)) ** 2).sum(axis=(2, 3))
    chance = np.einsum("cbii->cb", relative) ** 2 + (relative**2).sum(axis=(2, 3))
    chance *= (1 / count - 1 / total)[:, None] * T["shrink"]
    prior = 1 + values * T["kappa"]
    pull = np.clip(chance / (seen + 1e-12), prior / (count[:, None] + prior), 1)
    if T["el"] and len(count) > 1:
        own = own2
        pull = np.maximum(pull * T["after"], prior / (count[:, None] + prior))
    return own + pull[..., None, None] * (pooled - own)


class Mixture:
    """Per class, a Gaussian mixture for the noisy rows, and the one that it implies for originals.

    Each component is held in the basis that makes its covariance the identity and the noise's
    covariance diagonal. A column without noise needs no special case there.
    """

    def __init__(self, layout: Layout, moments: Moments, classes: int) -> None:
        self.layout, self.moments, self.classes = layout, moments, classes
        self.starts = np.searchsorted(moments.owner, np.arange(classes + 1)).astype(np.int32)
        self.means = moments.mean.reshape(-1, layout.width).astype(np.float32)
        if T["mel"]:
            n = np.maximum(moments.count, 1e-3)[:, None]
            mean = self.means.astype(float)
            grand = (n * mean).sum(axis=0) / n.sum()
            var = np.maximum(
                np.einsum("cbii->cbi", moments.covariance), layout.noise + layout.floor
            ).reshape(mean.shape)
            spread = (
                np.maximum((n * (mean - grand) ** 2 / var).sum(axis=0) - T["mel"] * (len(n) - 1), 0)
                / n.sum()
            )
            self.means = single(grand + n * spread / (n * spread + 1) * (mean - grand))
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
        doubt = np.sqrt(values / np.maximum(self.moments.count, 1)[:, None, None])
        return np.maximum(1 - self._noise, 0) + np.minimum(0.5, ridge * doubt) * self._noise

    def _category_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Each category's share among the originals, and among the reports."""
        layout, moments = self.layout, self.moments
        if not len(layout.keep):
            return np.ones((2, len(moments.count), 1))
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
        if layout.law != "gaussian" and T["tails"]:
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
        signal = self._signal(T["cridge"])[..., None] + 1e-9
        return self._colourer.mT @ (signal * self._colourer)

    @cached_property
    def posterior(self) -> _draw.Posterior:
        noise, signal = self._noise, self._signal(T["ridge"])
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
