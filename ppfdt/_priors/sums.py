"""The statistics of the priors, without their rows, in a form that adds up across streams."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.gaussian import sums
from ppfdt._priors.gaussian.estimate import Estimate
from ppfdt._priors.gaussian.moments import Moments
from ppfdt._priors.histogram.sums import HistogramSums
from ppfdt._priors.layout import Layout, usable_spread
from ppfdt._priors.window import Priors, shares_for
from ppfdt.noise._channel import Channel


def pooled_units(
    centres: np.ndarray, spreads: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the centre and the spread of groups taken together. All three are [group][feature]."""
    share = rows / rows.sum(axis=0)
    centre = (share * centres).sum(axis=0)
    # By hypot, since the squares of large values would overflow.
    return centre, np.hypot.reduce(np.sqrt(share) * np.hypot(spreads, centres - centre), axis=0)


@dataclass(frozen=True)
class PriorSums:
    """Its size does not depend on the rows. It holds no compiled object, so it can be pickled."""

    channel: Channel
    categorical: np.ndarray  # [feature]
    centre: np.ndarray  # [feature]: with the next two, the layout's units
    spread: np.ndarray
    block: int
    used: np.ndarray  # [value]: whether it has ever been present
    class_rows: np.ndarray  # [class]
    moments: Moments
    histograms: HistogramSums | None
    most_histograms: int  # per class

    @classmethod
    def of(cls, priors: Priors, categorical: np.ndarray) -> Self:
        layout, gaussian, histogram = priors.layout, priors.gaussian, priors.histogram
        units = layout.channel, categorical, layout.centre, layout.spread, layout.size
        histograms = (HistogramSums.of(histogram), histogram.components) if histogram else (None, 0)
        return cls(*units, gaussian.used, priors.class_rows, gaussian.moments, *histograms)

    @property
    def layout(self) -> Layout:
        return Layout(self.channel, self.categorical, self.centre, self.spread, self.block)

    def recoded(self, codes: Mapping[int, np.ndarray]) -> Self:
        """Renumber categories. For some columns, `codes` has the new code of each old one."""
        layout, moments, histograms = self.layout, self.moments, self.histograms
        for index, j in enumerate(layout.columns.tolist()):
            if j in codes:
                start, stop = layout.offsets[index : index + 2]
                last = stop - start - 1  # this place takes gaps, and all the later codes
                places = np.where(codes[j] < last, codes[j], -1)[:last]
                categories = moments.categories.copy()
                send(categories.T[start:stop], places)
                moments = replace(moments, categories=categories)
                if histograms:
                    counts, shares = histograms.counts.copy(), histograms.shares.copy()
                    send(counts[layout.values + index], places)
                    send(shares[layout.values + index], places)
                    histograms = histograms._replace(counts=counts, shares=shares)
        return replace(self, moments=moments, histograms=histograms)

    def plus(self, other: Self) -> Self:
        """Add another stream's, whose categories have the same codes."""
        parts, numeric = (self, other), ~self.categorical
        rows = np.array([np.full(len(numeric), own.class_rows.sum()) for own in parts])
        for own, weights in zip(parts, rows, strict=True):  # an empty column has no units
            weights[numeric] *= np.where(own.used[: numeric.sum()], 1, 1e-30)
        units = np.array([[own.centre, own.spread] for own in parts])
        centre, spread = pooled_units(units[:, 0], units[:, 1], rows)
        spread = usable_spread(centre, spread)
        total = replace(self, centre=centre, spread=spread, used=self.used | other.used)
        layout, class_rows = total.layout, self.class_rows + other.class_rows
        first, second = self._in_units_of(layout), other._in_units_of(layout)

        # Priors skip rows once they know enough. So within a class, each stream is brought to
        # the weight of all its rows, and the total stays that of the rows which were counted.
        shares = np.array([self.class_rows, other.class_rows]) / np.maximum(class_rows, 1)

        def factors(*counted: np.ndarray) -> np.ndarray:
            return shares * sum(counted) / np.maximum(counted, 1e-9)

        both = first.moments, second.moments
        weights = factors(*(own.per_class(len(class_rows)) for own in both))
        a, b = (replace(m, count=m.count * w[m.owner]) for m, w in zip(both, weights, strict=True))
        total = replace(total, class_rows=class_rows, moments=sums.pooled(layout, a, b))
        if not (first.histograms and second.histograms):
            return total
        tables = first.histograms, second.histograms
        weights = factors(*(np.bincount(own.owner, own.sizes, len(class_rows)) for own in tables))
        c, d = (
            h._replace(counts=h.counts * w[h.owner]) for h, w in zip(tables, weights, strict=True)
        )
        return replace(total, histograms=c.pooled(d, layout, self.most_histograms))

    def freeze(self) -> FrozenPriors:
        layout, classes = self.layout, len(self.class_rows)
        gaussian = Estimate(layout, self.moments, classes).freeze(self.used)
        histogram = self.histograms.freeze(layout, classes) if self.histograms else None
        return FrozenPriors(gaussian, histogram, shares_for(bool(histogram)))

    def _in_units_of(self, layout: Layout) -> Self:
        used, numeric = self.used[: layout.values], layout.numeric
        scale = np.where(used, (self.spread / layout.spread)[numeric], 1)
        shift = np.where(used, ((self.centre - layout.centre) / layout.spread)[numeric], 0)
        histograms = self.histograms.rescaled(scale, shift) if self.histograms else None
        return replace(self, moments=self.moments.rescaled(scale, shift), histograms=histograms)


def send(table: np.ndarray, places: np.ndarray) -> None:
    """Move a table's first rows to these places, and add up those that meet."""
    old = table[: len(places)].copy()
    table[: len(places)] = 0
    np.add.at(table, places, old)
