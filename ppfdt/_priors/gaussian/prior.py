"""The Gaussian mixture as it learns from a stream, by online EM."""

import copy
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from ppfdt._priors.base import ClassRows, heaviest_components, retention
from ppfdt._priors.gaussian.estimate import Estimate
from ppfdt._priors.gaussian.expect import Expectation
from ppfdt._priors.gaussian.fit import fit_classes
from ppfdt._priors.gaussian.mixture import GaussianMixture
from ppfdt._priors.gaussian.moments import Moments
from ppfdt._priors.gaussian.tuning import ROWS_PER_VALUE
from ppfdt._priors.layout import Layout, Sample
from ppfdt._priors.tuning import SUBSAMPLING


class GaussianPrior:
    """A `Prior`: the running moments of the reports, and the mixture last made from them.

    Its arrays are replaced and never changed, so copies may share them.
    """

    frozen: GaussianMixture

    def __init__(self, layout: Layout, classes: int, components: int, forgetful: bool) -> None:
        self.layout = layout
        self.classes = classes
        self.max_components = components  # per class
        self.forgetful = forgetful
        self.moments = Moments.vague(layout, np.zeros(0))
        self.used = layout.real.ravel() > 0  # [value]: whether it has ever been present

    def fit(self, window: Sample, rows: ClassRows, forget_others: bool) -> None:
        others = self.moments[~np.isin(self.moments.owner, list(rows))]
        if forget_others:
            others = replace(others, count=others.count / max(others.count.sum(), 1))
        self.moments = fit_classes(
            self.layout, others, self.classes, window, rows, self.max_components
        )
        self.refresh()

    def needs_rows(self, class_rows: np.ndarray) -> np.ndarray:
        known = self.moments.class_rows(self.classes)
        # A category that is kept with the chance p is worth p^2 rows.
        enough = self._enough_rows() / max(self.layout.keep.min(initial=1), 1e-3) ** 2
        is_short = known**2 < SUBSAMPLING * enough * class_rows
        return (enough > 0) & (self.forgetful | is_short)

    def absorb(
        self, window: Sample, rows: ClassRows, class_rows: np.ndarray, decay: float, key: int
    ) -> None:
        is_needed = self.needs_rows(class_rows)
        rows = {k: indices for k, indices in rows.items() if is_needed[k]}
        if not rows:
            return
        enough = self._enough_rows()
        if self.forgetful:  # the latest rows suffice
            rows = {k: indices[-int(enough[k] // 4) :] for k, indices in rows.items()}
        new = replace(self.moments.copy(), count=np.zeros(len(self.moments.count)))
        expectation = Expectation(self.frozen.on_reports, window, new)
        for label, indices in rows.items():
            expectation.run(label, indices, key)

        known = self.moments.class_rows(self.classes)
        added = new.class_rows(self.classes)
        kept = retention(known, added, np.diff(self.frozen.starts), decay)
        if self.forgetful:
            most_kept = np.maximum(2 * enough, added)
            kept = np.minimum(kept, most_kept / np.maximum(known, 1))
        self.moments = self.moments.weighted(kept) + new

    def discount(self, factor: float) -> None:
        self.moments = replace(self.moments, count=self.moments.count * factor)

    def refresh(self) -> None:
        self.frozen = Estimate(self.layout, self.moments, self.classes).freeze(self.used)

    def synthetic_reports(
        self, class_rows: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[Sample, np.ndarray]:
        """Draw noisy rows and their labels from the Gaussians of the running moments."""
        moments = self.moments
        sizes = moments.count + 1e-9
        shares = sizes / np.bincount(moments.owner, sizes)[moments.owner]
        shares *= class_rows[moments.owner] + 1e-9
        components = random.choice(len(shares), count, p=shares / shares.sum())
        sample = self.layout.blank(count)
        for component in np.unique(components).tolist():
            rows = np.flatnonzero(components == component)
            variances, axes = np.linalg.eigh(moments.covariance[component])  # for each block
            normals = random.normal(size=(len(rows), *variances.shape))
            along_axes = normals * np.sqrt(variances.clip(0))
            values = moments.mean[component] + np.einsum("bij,rbj->rbi", axes, along_axes)
            sample.values[rows] = np.where(self.used, values.reshape(len(rows), -1), np.nan)
            for column, (start, stop) in enumerate(pairwise(self.layout.offsets)):
                cumulative = moments.categories[component, start : stop - 1].cumsum()
                codes = cumulative.searchsorted(random.random(len(rows)))
                sample.categories[rows, column] = start + codes
        return sample, moments.owner[components]

    def widen(self, codes: np.ndarray, classes: int, components: int) -> Self:
        wider = copy.copy(self)
        if classes > self.classes:
            wider.classes = classes
            wider.max_components = components
            moments = self.moments
            kept = moments[heaviest_components(moments.owner, moments.count, components)]
            wider.moments = replace(kept, owner=codes[kept.owner])
            wider.refresh()
        return wider

    def memory_bytes(self) -> int:
        return len(self.moments.count) * self.layout.component_bytes()

    def _enough_rows(self) -> np.ndarray:
        """Give the rows that estimate each class well."""
        per_component = ROWS_PER_VALUE * (self.layout.values + 8) / self.layout.signal_share**2
        return per_component * np.diff(self.frozen.starts)
