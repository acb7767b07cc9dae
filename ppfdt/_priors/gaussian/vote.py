"""The density of the original rows, in the form that scoring and export read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ppfdt._priors.gaussian.model import Mixture
from ppfdt._priors.gaussian.moments import diagonal, outer


@dataclass(frozen=True)
class Vote:
    """Per component, log density = log_scale - |triangles @ values - shifts|^2 / 2 + categories.

    It is all float64, so that an export can match it however far out a row lies.
    """

    values: int
    categoricals: int
    used: np.ndarray  # [value]: False for padding, and for a column that has always been missing
    owner: np.ndarray  # [component]
    triangles: np.ndarray  # [component][block][value][value], lower
    shifts: np.ndarray  # [component][block][value]
    log_scales: np.ndarray  # [component]
    log_categories: np.ndarray  # [component][category]

    @classmethod
    def of(cls, mixture: Mixture, present: np.ndarray) -> Self:
        layout = mixture.layout
        used = layout.real * present.reshape(layout.real.shape)
        covariances = mixture.original_covariances() * outer(used) + diagonal(1 - used)
        factor = np.linalg.cholesky(covariances)
        triangles = np.ascontiguousarray(np.tril(np.linalg.inv(factor)))
        means = mixture.means.reshape(-1, *used.shape) * used
        return cls(
            layout.values,
            len(layout.keep),
            used.ravel() > 0,
            mixture.moments.owner,
            triangles,
            np.ascontiguousarray(np.einsum("cbij,cbj->cbi", triangles, means)),
            mixture.log_weights - np.log(np.einsum("cbii->cbi", factor)).sum(axis=(1, 2)),
            np.log(mixture.true_categories),
        )
