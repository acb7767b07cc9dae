"""A finished Gaussian mixture: arrays, and the kernels that read them."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ppfdt._kernels.arrays import aligned_zeros
from ppfdt._kernels.threads import lazy
from ppfdt._priors.gaussian.draw import Posterior
from ppfdt._priors.gaussian.originals import OriginalDensity
from ppfdt._priors.layout import Layout, first_components
from ppfdt.noise._laws import Law, log_normal

# The grid of `tail_table`, which model files refer to.
TAIL_SHAPES = 64  # levels of the noise's share of a column's variance, from 0 to 1
TAIL_DISTANCES, TAIL_STEP = 256, 1 / 32  # levels of the distance from the mean, in deviations


@cache
def tail_table(law: Law) -> np.ndarray:
    """Tabulate log(density of a Gaussian plus this noise / Gaussian density), at unit variance.

    A component's log density is corrected by this, column by column. That is exact for each
    single column, and for all together if the originals are uncorrelated within the component.
    """
    if not law.excess_kurtosis:
        return np.zeros((0, 0), np.float32)
    share = np.clip(np.linspace(0, 1, TAIL_SHAPES), 1e-4, 0.99)[:, None]
    distance = (np.arange(TAIL_DISTANCES) + 0.5) * TAIL_STEP
    return (law.log_blurred_normal(distance, share) - log_normal(distance)).astype(np.float32)


class ReportGaussians(NamedTuple):
    """Each component's density of noisy rows: (row - mean) @ whitener has unit covariance.

    lanes.pxd and density.pxd explain the other arrays.
    """

    means: np.ndarray
    whiteners: np.ndarray
    log_scales: np.ndarray
    log_categories: np.ndarray
    tail_shapes: np.ndarray
    tail_steps: np.ndarray


class Denoiser(NamedTuple):
    """Each component's posterior of the noise in a row.

    Given the whitened row t, that is (pull * t + jitter * standard normals) @ colourer.
    """

    colourers: np.ndarray
    pull: np.ndarray
    jitter: np.ndarray
    categories: np.ndarray


class OriginalGaussians(NamedTuple):
    """Per component, log density = log_scale - |triangles @ values - shifts|^2 / 2 + categories.

    It is all float64, so that an export can match it however far out a row lies.
    """

    triangles: np.ndarray  # [component][block][value][value], lower
    shifts: np.ndarray  # [component][block][value]
    log_scales: np.ndarray  # [component]
    log_categories: np.ndarray  # [component][category]


class GaussianMixture:
    """A `FrozenPrior`: for each class, a mixture of Gaussians times independent categories."""

    def __init__(
        self,
        layout: Layout,
        classes: int,
        owner: np.ndarray,
        used: np.ndarray,
        parts: tuple[ReportGaussians, Denoiser, OriginalGaussians],
    ) -> None:
        self.layout = layout
        self.owner = owner  # [component]: its class, ascending
        self.used = used  # [value]: False for padding, and for a column that was always missing
        self.reports, self.denoiser, self.originals = self.parts = parts
        self.starts = first_components(owner, classes)
        self.absent = np.flatnonzero(np.diff(self.starts) == 0).tolist()  # classes

    @lazy
    def on_reports(self) -> Posterior:
        reports, denoiser = self.reports, self.denoiser
        whiteners = reports.whiteners.astype(np.float64)
        pull = denoiser.pull.reshape(whiteners.shape[:3])[..., None]
        jitter = denoiser.jitter.reshape(pull.shape)
        # The kernel reads a row of this matrix for each real value, so the padding's go last.
        order = np.argsort(-jitter, axis=2, kind="stable")
        scatters = np.take_along_axis(jitter * denoiser.colourers, order, axis=2)
        # A triangle gives the same distances as a whitener, for half the work.
        triangles = np.flip(np.linalg.qr(np.flip(reports.whiteners.mT, 3), mode="r"), (2, 3))
        return Posterior(
            single(whiteners @ (pull * denoiser.colourers)),
            single(scatters),
            denoiser.categories,
            self.layout.projection,
            self.starts,
            reports.means,
            triangles,
            reports.whiteners @ reports.whiteners.mT,
            reports.log_scales,
            reports.log_categories,
            tail_table(self.layout.law),
            reports.tail_shapes,
            reports.tail_steps,
        )

    @lazy
    def on_originals(self) -> OriginalDensity:
        arrays = self.reports.means, self.used, self.originals
        return OriginalDensity(self.layout.projection, self.starts, *arrays)

    def memory_bytes(self) -> int:
        return sum(array.nbytes for part in self.parts for array in part)


def single(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape, np.float32)
    copy[...] = array
    return copy
