"""The full M step: from the moments of noisy rows to a regularised mixture of their originals.

For a component whose reports have the covariance S, under noise of covariance N, a whitener V is
chosen so that V' S V = I and V' N V = diag(noise). In the coordinates t = (row - mean) V the
directions are independent, and the noise e in each has the posterior

    e | t ~ N(gain * t, gain * signal)      with gain = noise / (noise + signal)

where signal = max(1 - noise, 0), plus a ridge. A column without noise needs no special case.
"""

import numpy as np

from ppfdt._kernels.cholesky import whiteners
from ppfdt._kernels.threads import lazy
from ppfdt._priors.gaussian import mixture
from ppfdt._priors.gaussian.mixture import aligned_float32
from ppfdt._priors.gaussian.moments import Moments, diagonal, outer
from ppfdt._priors.gaussian.shrink import shrunk_covariances, shrunk_means
from ppfdt._priors.gaussian.tuning import CATEGORY_PULL, DRAW_RIDGE, VOTE_RIDGE
from ppfdt._priors.layout import Layout, first_components

MAX_CLIPPINGS = 16  # rounds, in each of which more categories may turn out to be absent


class ComponentBasis:
    """Gaussians of noisy rows, each in the basis that diagonalises its covariance and the noise's.

    `means` is [component][width], `covariances` is [component][block][value][value], `log_weights`
    is [component], and `true_categories` is the originals' shares, as [component][slot].
    """

    def __init__(
        self,
        layout: Layout,
        means: np.ndarray,
        covariances: np.ndarray,
        log_weights: np.ndarray,
        true_categories: np.ndarray,
    ) -> None:
        self.layout = layout
        self.means = means
        self.log_weights = log_weights
        self.true_categories = true_categories

        inverse_factor = whiteners(covariances)
        whitened_noise = (inverse_factor * layout.noise[:, None, :]) @ inverse_factor.mT
        noise_share, rotation = np.linalg.eigh(whitened_noise)
        self._noise = np.maximum(noise_share, 0)  # [component][block][direction]
        self._whitener = inverse_factor.mT @ rotation  # V: [component][block][value][direction]
        self._colourer = self._whitener.mT @ covariances  # V^-1
        self._log_scale = log_weights + log_determinants(inverse_factor)

        keep, chance = response_chances(layout)
        self._reported_categories = keep * true_categories + chance + 1e-30

    def _signal(self, ridge: float) -> np.ndarray:
        """Give the originals' variance in each direction. Only `Estimate` has use for a ridge."""
        return np.maximum(1 - self._noise, 0)

    @lazy
    def reports(self) -> mixture.ReportGaussians:
        # Reports cannot vary less than their noise, whatever the sample says.
        variance = np.maximum(self._noise, 1)  # [component][block][direction]
        value_variance = ((self._colourer**2) * variance[..., None]).sum(axis=2)
        noise_share = np.minimum(self.layout.noise / value_variance, 1)
        tail_shapes = np.rint(noise_share * (mixture.TAIL_SHAPES - 1)).astype(np.int32)
        tail_steps = 1 / (np.sqrt(value_variance) * mixture.TAIL_STEP)
        return mixture.ReportGaussians(
            means=self.means,
            whiteners=aligned_float32(self._whitener / np.sqrt(variance)[..., None, :]),
            log_scales=aligned_float32(self._log_scale - np.log(variance).sum(axis=(1, 2)) / 2),
            log_categories=aligned_float32(np.log(self._reported_categories)),
            tail_shapes=tail_shapes.reshape(self.means.shape),
            tail_steps=aligned_float32(tail_steps).reshape(self.means.shape),
        )

    def denoiser(self) -> mixture.Denoiser:
        signal = self._signal(DRAW_RIDGE)
        gain = self._noise / (self._noise + signal)
        pull = gain * np.sqrt(np.maximum(self._noise, 1))  # undoes the scaling in `reports`
        return mixture.Denoiser(
            colourers=aligned_float32(self._colourer),
            pull=aligned_float32(pull).reshape(self.means.shape),
            jitter=aligned_float32(np.sqrt(gain * signal)).reshape(self.means.shape),
            categories=aligned_float32(self.true_categories),
        )


class Estimate(ComponentBasis):
    """The components that some `Moments` give, after shrinkage and with a ridge."""

    def __init__(self, layout: Layout, moments: Moments, classes: int) -> None:
        self.moments = moments
        self.classes = classes
        self.starts = first_components(moments.owner, classes)
        count = moments.count + 0.1
        super().__init__(
            layout,
            means=aligned_float32(shrunk_means(layout, moments).reshape(-1, layout.width)),
            covariances=shrunk_covariances(layout, moments),
            log_weights=np.log(count / np.bincount(moments.owner, count)[moments.owner]),
            true_categories=true_category_shares(layout, moments),
        )

    def _signal(self, ridge: float) -> np.ndarray:
        """Keep min(1, ridge * sqrt(values / rows)) of the noise, against sampling error."""
        values = self.layout.real.sum(axis=1)[:, None]  # in each block
        count = np.maximum(self.moments.count, 1)
        mean_class_rows = count.sum() / np.count_nonzero(np.diff(self.starts))
        # Under strong noise the ridge is most of the variance, and would favour the components
        # with more rows for that alone. So there they all get the same.
        pooling = max(1 - 2 * self.layout.signal_share, 0)
        rows = count ** (1 - pooling) * mean_class_rows**pooling
        relative_error = np.sqrt(values / rows[:, None, None])
        return super()._signal(ridge) + np.minimum(1, ridge * relative_error) * self._noise

    def _originals(self, used: np.ndarray) -> mixture.OriginalGaussians:
        """`used` is 1 or 0, as [block][value]. An unused value is N(0, 1) in every component."""
        signal = self._signal(VOTE_RIDGE)[..., None] + 1e-9
        covariances = self._colourer.mT @ (signal * self._colourer)
        triangles = whiteners(covariances * outer(used) + diagonal(1 - used))
        means = self.means.reshape(-1, *used.shape) * used
        return mixture.OriginalGaussians(
            triangles=triangles,
            shifts=np.ascontiguousarray(np.einsum("cbij,cbj->cbi", triangles, means)),
            log_scales=self.log_weights + log_determinants(triangles),
            log_categories=np.log(self.true_categories),
        )

    def freeze(self, used: np.ndarray) -> mixture.GaussianMixture:
        """Finish the mixture. Values that are not `used` play no part in scoring originals."""
        originals = self._originals(used.reshape(self.layout.real.shape).astype(np.float64))
        parts = self.reports, self.denoiser(), originals
        return mixture.GaussianMixture(self.layout, self.classes, self.moments.owner, used, parts)


def log_determinants(triangles: np.ndarray) -> np.ndarray:
    """Give each component's log determinant, from triangles[component][block][value][value]."""
    return np.log(np.einsum("cbii->cbi", triangles)).sum(axis=(1, 2))


def response_chances(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Give `keep` and `chance` for each slot: reported share = keep * true share + chance."""
    if not len(layout.keep):
        return np.ones(1), np.zeros(1)
    slots = np.diff(layout.offsets)
    keep = np.repeat(layout.keep, slots)
    chance = (1 - keep) / np.repeat(slots - 1, slots)
    chance[layout.offsets[1:] - 1] = 0  # the last slot, for missing values, is never drawn
    return keep, chance


def true_category_shares(layout: Layout, moments: Moments) -> np.ndarray:
    """Shrink the reported shares to the pooled ones, and undo randomised response in them."""
    if not len(layout.keep):
        return np.ones((len(moments.count), 1))
    count = moments.count[:, None]
    keep, chance = response_chances(layout)
    pooled = (count * moments.categories).sum(axis=0) / max(count.sum(), 1e-9)
    # Random responses have the variance chance / rows, and a component's share is believed to
    # differ from the pool's by about its own size. Their ratio is the pool's worth in rows.
    lower_bound = moments.categories - 2 * np.sqrt(chance / np.maximum(count, 1e-9))
    size = np.maximum(np.maximum(pooled, lower_bound) - chance, 1e-9)
    pseudo_count = CATEGORY_PULL / np.maximum(keep, 1e-6) ** 2 + chance / size**2
    reported = (count * moments.categories + pseudo_count * pooled) / (count + pseudo_count)
    return most_likely_shares(reported, keep, chance, layout.offsets)


def most_likely_shares(
    reported: np.ndarray, keep: np.ndarray, chance: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Undo randomised response in [component][slot]. Columns begin at the `offsets`.

    The most likely shares are max(reported / scale - chance, 0) / keep, for the scale at which a
    column's add up to 1. Merely clipping at 0 would give every absent category a part.
    """

    def column_totals(shares: np.ndarray) -> np.ndarray:
        return np.add.reduceat(shares, offsets[:-1], axis=1).repeat(np.diff(offsets), axis=1)

    kept = reported - chance
    for _ in range(MAX_CLIPPINGS):
        is_present = kept > 0
        scale = column_totals(reported * is_present) / (keep + column_totals(chance * is_present))
        kept = reported / np.maximum(scale, 1) - chance
        if np.array_equal(kept > 0, is_present):
            break
    kept = np.maximum(kept, 1e-5 * keep + 1e-30)
    return kept / column_totals(kept)
