"""The full M step: from moments of noisy rows to a mixture, with every guard against chance."""

import numpy as np

from ppfdt._kernels.cholesky import whiteners
from ppfdt._kernels.threads import lazy
from ppfdt._priors.gaussian import mixture
from ppfdt._priors.gaussian.mixture import single
from ppfdt._priors.gaussian.moments import Moments, diagonal, outer
from ppfdt._priors.gaussian.shrink import shrunk_covariances, shrunk_means
from ppfdt._priors.gaussian.tuning import CATEGORY_PULL, DRAW_RIDGE, VOTE_RIDGE
from ppfdt._priors.layout import Layout, first_components

MOST_CLIPPINGS = 16  # rounds, in each of which more categories may turn out to be absent


class Components:
    """Gaussians of noisy rows, and what they imply for the originals.

    Each is held in the basis that makes its covariance the identity and the noise's covariance
    diagonal. A column without noise needs no special case there.
    """

    def __init__(
        self,
        layout: Layout,
        means: np.ndarray,
        covariances: np.ndarray,
        log_weights: np.ndarray,
        true_categories: np.ndarray,
    ) -> None:
        self.layout, self.means, self.log_weights = layout, means, log_weights
        inverse = whiteners(covariances)
        share, basis = np.linalg.eigh((inverse * layout.noise[:, None, :]) @ inverse.mT)
        self._noise = np.maximum(share, 0)  # the noise's share of each direction's variance
        self._whitener = inverse.mT @ basis
        self._colourer = self._whitener.mT @ covariances  # its inverse
        self._log_scale = log_weights + log_determinants(inverse)
        self.true_categories, (keep, chance) = true_categories, responses(layout)
        self._reports = keep * true_categories + chance + 1e-30

    def _signal(self, ridge: float) -> np.ndarray:
        """The originals' variance in each direction."""
        return np.maximum(1 - self._noise, 0)

    @lazy
    def reports(self) -> mixture.ReportGaussians:
        variance = np.maximum(self._noise, 1)  # of the reports, in each direction
        columns = ((self._colourer**2) * variance[..., None]).sum(axis=2)
        shapes = np.rint(np.minimum(self.layout.noise / columns, 1) * (mixture.TAIL_SHAPES - 1))
        return mixture.ReportGaussians(
            self.means,
            single(self._whitener / np.sqrt(variance)[..., None, :]),
            single(self._log_scale - np.log(variance).sum(axis=(1, 2)) / 2),
            single(np.log(self._reports)),
            shapes.astype(np.int32).reshape(self.means.shape),
            single(1 / (np.sqrt(columns) * mixture.TAIL_STEP)).reshape(self.means.shape),
        )

    def denoiser(self) -> mixture.Denoiser:
        noise, signal = self._noise, self._signal(DRAW_RIDGE)
        gain = noise / (noise + signal)
        return mixture.Denoiser(
            single(self._colourer),
            single(gain * np.sqrt(np.maximum(noise, 1))).reshape(self.means.shape),
            single(np.sqrt(gain * signal)).reshape(self.means.shape),
            single(self.true_categories),
        )


class Estimate(Components):
    """The M step: a mixture for each class's noisy rows."""

    def __init__(self, layout: Layout, moments: Moments, classes: int) -> None:
        self.moments, self.classes = moments, classes
        self.starts, count = first_components(moments.owner, classes), moments.count + 0.1
        super().__init__(
            layout,
            single(shrunk_means(layout, moments).reshape(-1, layout.width)),
            shrunk_covariances(layout, moments),
            np.log(count / np.bincount(moments.owner, count)[moments.owner]),
            true_category_shares(layout, moments),
        )

    def _signal(self, ridge: float) -> np.ndarray:
        """Add a ridge against chance."""
        values = self.layout.real.sum(axis=1)[:, None]
        # Under strong noise the ridge is most of the variance, and would favour the components
        # with more rows for that alone. So there they all get the same.
        count, level = np.maximum(self.moments.count, 1), max(1 - 2 * self.layout.signal_share, 0)
        per_class = count.sum() / np.count_nonzero(np.diff(self.starts))
        rows = count ** (1 - level) * per_class**level
        doubt = np.sqrt(values / rows[:, None, None])
        return super()._signal(ridge) + np.minimum(1, ridge * doubt) * self._noise

    def _originals(self, used: np.ndarray) -> mixture.OriginalGaussians:
        signal = self._signal(VOTE_RIDGE)[..., None] + 1e-9
        covariances = self._colourer.mT @ (signal * self._colourer)
        triangles = whiteners(covariances * outer(used) + diagonal(1 - used))
        means = self.means.reshape(-1, *used.shape) * used
        return mixture.OriginalGaussians(
            triangles,
            np.ascontiguousarray(np.einsum("cbij,cbj->cbi", triangles, means)),
            self.log_weights + log_determinants(triangles),
            np.log(self.true_categories),
        )

    def freeze(self, used: np.ndarray) -> mixture.GaussianMixture:
        """Finish the mixture. Values that are not `used` are left out of its vote."""
        originals = self._originals(used.reshape(self.layout.real.shape) * 1.0)
        parts = self.reports, self.denoiser(), originals
        return mixture.GaussianMixture(self.layout, self.classes, self.moments.owner, used, parts)


def log_determinants(triangles: np.ndarray) -> np.ndarray:
    """Give one for each component, from [component][block][value][value]."""
    return np.log(np.einsum("cbii->cbi", triangles)).sum(axis=(1, 2))


def responses(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Give, for each category, the chance that it is kept and that it is drawn uniformly."""
    if not len(layout.keep):
        return np.ones(1), np.zeros(1)
    sizes = np.diff(layout.offsets)
    keep = np.repeat(layout.keep, sizes)
    chance = (1 - keep) / np.repeat(sizes - 1, sizes)
    chance[layout.offsets[1:] - 1] = 0  # the last place, for missing values, is never drawn
    return keep, chance


def true_category_shares(layout: Layout, moments: Moments) -> np.ndarray:
    if not len(layout.keep):
        return np.ones((len(moments.count), 1))
    count, (keep, chance) = moments.count[:, None], responses(layout)
    pooled = (count * moments.categories).sum(axis=0) / max(count.sum(), 1e-9)
    # Random responses have the variance chance / rows, and a component's share is believed to
    # differ from the pool's by about its own size. Their ratio is the pool's worth in rows.
    surely = moments.categories - 2 * np.sqrt(chance / np.maximum(count, 1e-9))
    size = np.maximum(np.maximum(pooled, surely) - chance, 1e-9)
    prior = CATEGORY_PULL / np.maximum(keep, 1e-6) ** 2 + chance / size**2
    true = (count * moments.categories + prior * pooled) / (count + prior)
    return most_likely_shares(true, keep, chance, layout.offsets)


def most_likely_shares(
    reported: np.ndarray, keep: np.ndarray, chance: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Undo randomised response in [component][category]. Columns begin at the `offsets`.

    The most likely shares are max(reported / scale - chance, 0) / keep, for the scale at which a
    column's add up to 1. Merely clipping at 0 would give every absent category a part.
    """

    def totals(shares: np.ndarray) -> np.ndarray:
        return np.add.reduceat(shares, offsets[:-1], axis=1).repeat(np.diff(offsets), axis=1)

    kept = reported - chance
    for _ in range(MOST_CLIPPINGS):
        is_present = kept > 0
        scale = totals(reported * is_present) / (keep + totals(chance * is_present))
        kept = reported / np.maximum(scale, 1) - chance
        if np.array_equal(kept > 0, is_present):
            break
    kept = np.maximum(kept, 1e-5 * keep + 1e-30)
    return kept / totals(kept)
