"""A fitted Gaussian mixture: the arrays that model files store, and their compiled evaluators."""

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
TAIL_DISTANCES = 256  # levels of the distance from the mean
TAIL_STEP = 1 / 32  # standard deviations, from one of those to the next


@cache
def tail_table(law: Law) -> np.ndarray:
    """Tabulate log(density of a Gaussian plus this noise / Gaussian density), at unit variance.

    A component's log density is corrected by this, column by column. That is exact for each
    single column, and for all together if the originals are uncorrelated within the component.
    The table is [shape][distance], and is empty for Gaussian noise.
    """
    if not law.excess_kurtosis:
        return np.zeros((0, 0), np.float32)
    share = np.clip(np.linspace(0, 1, TAIL_SHAPES), 1e-4, 0.99)[:, None]
    distance = (np.arange(TAIL_DISTANCES) + 0.5) * TAIL_STEP
    return (law.log_blurred_normal(distance, share) - log_normal(distance)).astype(np.float32)


class ReportGaussians(NamedTuple):
    """Each component's density of noisy rows.

    With the whitened row t = (row - mean) @ whitener, its logarithm is
    log_scale - |t|^2 / 2, plus the row's `log_categories` and its entries of `tail_table`.
    """

    means: np.ndarray  # [component][width]
    whiteners: np.ndarray  # [component][block][value][direction]
    log_scales: np.ndarray  # [component]: log weight + log |det whitener|
    log_categories: np.ndarray  # [component][slot]: log shares among the reports
    tail_shapes: np.ndarray  # [component][width]: the row of `tail_table`
    tail_steps: np.ndarray  # [component][width]: turns |value - mean| into its column


class Denoiser(NamedTuple):
    """Each component's posterior of the noise in a row.

    Given the whitened row t, that is (pull * t + jitter * standard normals) @ colourer.
    """

    colourers: np.ndarray  # [component][block][direction][value]
    pull: np.ndarray  # [component][width]: the posterior mean per unit of t, in each direction
    jitter: np.ndarray  # [component][width]: the posterior deviation
    categories: np.ndarray  # [component][slot]: shares among the originals


class OriginalGaussians(NamedTuple):
    """Each component's density of original rows.

    Its logarithm is log_scale - |triangle @ values - shift|^2 / 2, plus the row's `log_categories`.
    It is all float64, so that an export can match it however far out a row lies.
    """

    triangles: np.ndarray  # [component][block][value][value], lower
    shifts: np.ndarray  # [component][block][value]
    log_scales: np.ndarray  # [component]
    log_categories: np.ndarray  # [component][slot]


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
        self.parts = parts
        self.reports, self.denoiser, self.originals = parts
        self.starts = first_components(owner, classes)
        self.absent = np.flatnonzero(np.diff(self.starts) == 0).tolist()  # classes of no component

    @lazy
    def on_reports(self) -> Posterior:
        reports = self.reports
        denoiser = self.denoiser
        whiteners = reports.whiteners.astype(np.float64)
        pull = denoiser.pull.reshape(whiteners.shape[:3])[..., None]
        jitter = denoiser.jitter.reshape(pull.shape)
        gains = whiteners @ (pull * denoiser.colourers)
        # The kernel reads a row of this matrix for each real value, so the padding's go last.
        order = np.argsort(-jitter, axis=2, kind="stable")
        scatters = np.take_along_axis(jitter * denoiser.colourers, order, axis=2)
        # The lower triangle of a QL factorisation gives the same distances, for half the work.
        triangles = np.flip(np.linalg.qr(np.flip(reports.whiteners.mT, 3), mode="r"), (2, 3))
        precisions = reports.whiteners @ reports.whiteners.mT
        return Posterior(
            aligned_float32(gains),
            aligned_float32(scatters),
            denoiser.categories,
            self.layout.projection,
            self.starts,
            reports.means,
            triangles,
            precisions,
            reports.log_scales,
            reports.log_categories,
            tail_table(self.layout.law),
            reports.tail_shapes,
            reports.tail_steps,
        )

    @lazy
    def on_originals(self) -> OriginalDensity:
        return OriginalDensity(
            self.layout.projection, self.starts, self.reports.means, self.used, self.originals
        )

    def memory_bytes(self) -> int:
        return sum(array.nbytes for part in self.parts for array in part)


def aligned_float32(array: np.ndarray) -> np.ndarray:
    """Give a float32 copy that the vector kernels can read."""
    copy = aligned_zeros(array.shape, np.float32)
    copy[...] = array
    return copy
