"""The Gaussian mixture as it learns: its running moments, and the mixture in force."""

import copy
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np

from ppfdt._priors.base import ClassRows, heaviest
from ppfdt._priors.gaussian.estimate import Estimate
from ppfdt._priors.gaussian.expect import Expectation
from ppfdt._priors.gaussian.fit import fit_classes
from ppfdt._priors.gaussian.mixture import GaussianMixture
from ppfdt._priors.gaussian.moments import Moments
from ppfdt._priors.gaussian.tuning import ROWS_PER_VALUE
from ppfdt._priors.layout import Layout, Sample
from ppfdt._priors.tuning import FOLLOWING


class GaussianPrior:
    """A `Prior`. Its arrays are replaced and never changed, so copies may share them."""

    frozen: GaussianMixture

    def __init__(self, layout: Layout, classes: int, components: int, forgetful: bool) -> None:
        self.layout, self.classes, self.components = layout, classes, components
        self.forgetful, self.moments = forgetful, Moments.vague(layout, np.zeros(0))
        self.used = layout.real.ravel() > 0  # [value]: whether it has ever been present

    def fit(self, window: Sample, rows: ClassRows, forget_others: bool) -> None:
        others = self.moments[~np.isin(self.moments.owner, list(rows))]
        if forget_others:
            others = replace(others, count=others.count / max(others.count.sum(), 1))
        self.moments = fit_classes(self.layout, others, self.classes, window, rows, self.components)
        self.refresh()

    def wanted(self, class_rows: np.ndarray) -> np.ndarray:
        known, enough = self.moments.per_class(self.classes), self._enough_rows()
        # A category that is kept with the chance p is worth p^2 rows.
        enough /= max(self.layout.keep.min(initial=1), 1e-3) ** 2
        return (enough > 0) & (self.forgetful | (known**2 < FOLLOWING * enough * class_rows))

    def absorb(
        self, window: Sample, rows: ClassRows, class_rows: np.ndarray, decay: float, key: int
    ) -> None:
        """One step of online EM."""
        moments, wanted, enough = self.moments, self.wanted(class_rows), self._enough_rows()
        known, parts = moments.per_class(self.classes), np.diff(self.frozen.starts)
        if not (rows := {k: own for k, own in rows.items() if wanted[k]}):
            return
        if self.forgetful:
            rows = {k: own[-int(enough[k] // 4) :] for k, own in rows.items()}
        new = replace(moments.copy(), count=np.zeros(len(moments.count)))
        expectation = Expectation(self.frozen.on_reports, window, new)
        for label, chosen in rows.items():
            expectation.run(label, chosen, key)
        added = new.per_class(self.classes)
        # Rows were shared among components by an older mixture, so they fade slowly.
        kept = 1 - decay * (parts > 1) * added / np.maximum(known + added, 1)
        if self.forgetful:
            kept = np.minimum(kept, np.maximum(2 * enough, added) / np.maximum(known, 1))
        self.moments = replace(moments, count=moments.count * kept[moments.owner]) + new

    def discount(self, factor: float) -> None:
        self.moments = replace(self.moments, count=self.moments.count * factor)

    def refresh(self) -> None:
        self.frozen = Estimate(self.layout, self.moments, self.classes).freeze(self.used)

    def made_up_reports(
        self, class_rows: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[Sample, np.ndarray]:
        """Make up noisy rows with the running moments, and their labels."""
        moments, layout = self.moments, self.layout
        sizes = moments.count + 1e-9
        shares = sizes / np.bincount(moments.owner, sizes)[moments.owner]
        shares *= class_rows[moments.owner] + 1e-9
        components = random.choice(len(shares), count, p=shares / shares.sum())
        sample = layout.blank(count)
        for component in np.unique(components).tolist():
            rows = np.flatnonzero(components == component)
            variances, axes = np.linalg.eigh(moments.covariance[component])  # for each block
            steps = random.normal(size=(len(rows), *variances.shape)) * np.sqrt(variances.clip(0))
            values = moments.mean[component] + np.einsum("bij,rbj->rbi", axes, steps)
            sample.values[rows] = np.where(self.used, values.reshape(len(rows), -1), np.nan)
            for k, (start, stop) in enumerate(pairwise(layout.offsets)):
                below = moments.categories[component, start : stop - 1].cumsum()
                sample.categories[rows, k] = start + below.searchsorted(random.random(len(rows)))
        return sample, moments.owner[components]

    def widen(self, codes: np.ndarray, classes: int, components: int) -> Self:
        twin = copy.copy(self)
        if classes > self.classes:
            twin.classes, twin.components = classes, components
            kept = self.moments[heaviest(self.moments.owner, self.moments.count, components)]
            twin.moments = replace(kept, owner=codes[kept.owner])
            twin.refresh()
        return twin

    def memory_bytes(self) -> int:
        return len(self.moments.count) * self.layout.component_bytes()

    def _enough_rows(self) -> np.ndarray:
        """Give the rows that estimate each class well."""
        per_component = ROWS_PER_VALUE * (self.layout.values + 8) / self.layout.signal_share**2
        return per_component * np.diff(self.frozen.starts)
