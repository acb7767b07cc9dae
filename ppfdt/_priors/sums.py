"""The priors' sufficient statistics, in a form that adds up across streams."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.gaussian.estimate import Estimate
from ppfdt._priors.gaussian.moments import Moments
from ppfdt._priors.gaussian.sums import pooled_moments
from ppfdt._priors.histogram.sums import HistogramSums
from ppfdt._priors.layout import Layout, usable_spread
from ppfdt._priors.window import Priors, shares_for
from ppfdt.noise._channel import Channel


def pooled_units(
    centres: np.ndarray, spreads: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the centre and the spread of groups taken together, by the law of total variance.

    The three arguments are [group][feature].
    """
    share = rows / rows.sum(axis=0)
    centre = (share * centres).sum(axis=0)
    # By hypot, since the squares of large values would overflow.
    return centre, np.hypot.reduce(np.sqrt(share) * np.hypot(spreads, centres - centre), axis=0)


@dataclass(frozen=True)
class PriorSums:
    """The Gaussian moments and the histograms' counts of a `Priors`, without its window of rows.

    It holds no compiled object, so it can be pickled.
    """

    channel: Channel
    categorical: np.ndarray  # [feature]
    centre: np.ndarray  # [feature]: with the next two, the layout's units
    spread: np.ndarray
    block: int
    used: np.ndarray  # [value]: whether it has ever been present
    class_rows: np.ndarray  # [class]
    moments: Moments
    histograms: HistogramSums | None
    most_histograms: int  # components per class

    @classmethod
    def of(cls, priors: Priors, categorical: np.ndarray) -> Self:
        layout = priors.layout
        histogram = priors.histogram
        return cls(
            channel=layout.channel,
            categorical=categorical,
            centre=layout.centre,
            spread=layout.spread,
            block=layout.size,
            used=priors.gaussian.used,
            class_rows=priors.class_rows,
            moments=priors.gaussian.moments,
            histograms=HistogramSums.of(histogram) if histogram else None,
            most_histograms=histogram.max_components if histogram else 0,
        )

    @property
    def layout(self) -> Layout:
        return Layout(self.channel, self.categorical, self.centre, self.spread, self.block)

    def recoded(self, codes: Mapping[int, np.ndarray]) -> Self:
        """Renumber categories. `codes` maps some features to the new code of each old one."""
        layout = self.layout
        moments = self.moments
        histograms = self.histograms
        for index, feature in enumerate(layout.columns.tolist()):
            if feature not in codes:
                continue
            start, stop = layout.offsets[index : index + 2]
            last = stop - start - 1  # this slot takes missing values, and all the later codes
            targets = np.where(codes[feature] < last, codes[feature], -1)[:last]
            categories = moments.categories.copy()
            move_rows(categories.T[start:stop], targets)
            moments = replace(moments, categories=categories)
            if histograms:
                counts = histograms.counts.copy()
                shares = histograms.shares.copy()
                move_rows(counts[layout.values + index], targets)
                move_rows(shares[layout.values + index], targets)
                histograms = histograms._replace(counts=counts, shares=shares)
        return replace(self, moments=moments, histograms=histograms)

    def plus(self, other: Self) -> Self:
        """Add another stream's statistics, whose categories have the same codes."""
        centre, spread = self._common_units(other)
        class_rows = self.class_rows + other.class_rows
        used = self.used | other.used
        total = replace(self, centre=centre, spread=spread, used=used, class_rows=class_rows)
        layout = total.layout
        classes = len(class_rows)
        first = self._in_units_of(layout)
        second = other._in_units_of(layout)

        # Priors skip rows once they know enough. So within a class, each stream is weighted by its
        # share of all the rows, and the total stays that of the rows which were counted.
        stream_shares = np.array([self.class_rows, other.class_rows]) / np.maximum(class_rows, 1)

        def balancing_factors(*counted: np.ndarray) -> np.ndarray:
            """Give [stream][class], from the rows that each stream has counted in each class."""
            return stream_shares * sum(counted) / np.maximum(counted, 1e-9)

        factors = balancing_factors(
            first.moments.class_rows(classes), second.moments.class_rows(classes)
        )
        moments = pooled_moments(
            layout, first.moments.weighted(factors[0]), second.moments.weighted(factors[1])
        )
        total = replace(total, moments=moments)
        if not (first.histograms and second.histograms):
            return total
        factors = balancing_factors(
            first.histograms.class_rows(classes), second.histograms.class_rows(classes)
        )
        histograms = first.histograms.weighted(factors[0]).pooled(
            second.histograms.weighted(factors[1]), layout, self.most_histograms
        )
        return replace(total, histograms=histograms)

    def freeze(self) -> FrozenPriors:
        """Run both mixtures' M steps."""
        layout = self.layout
        classes = len(self.class_rows)
        gaussian = Estimate(layout, self.moments, classes).freeze(self.used)
        histogram = self.histograms.freeze(layout, classes) if self.histograms else None
        return FrozenPriors(gaussian, histogram, shares_for(bool(histogram)))

    def _common_units(self, other: Self) -> tuple[np.ndarray, np.ndarray]:
        """Give the centre and the spread of both streams together."""
        numeric = ~self.categorical
        rows = np.empty((2, len(numeric)))  # [stream][feature]
        for stream, weights in zip((self, other), rows, strict=True):
            weights[:] = stream.class_rows.sum()
            # A column that was always missing has no units.
            weights[numeric] *= np.where(stream.used[: numeric.sum()], 1, 1e-30)
        centres = np.array([self.centre, other.centre])
        spreads = np.array([self.spread, other.spread])
        centre, spread = pooled_units(centres, spreads, rows)
        return centre, usable_spread(centre, spread)

    def _in_units_of(self, layout: Layout) -> Self:
        """Give a copy whose `moments` and `histograms` are in the layout's standardised units."""
        used = self.used[: layout.values]
        numeric = layout.numeric
        scale = np.where(used, (self.spread / layout.spread)[numeric], 1)
        shift = np.where(used, ((self.centre - layout.centre) / layout.spread)[numeric], 0)
        histograms = self.histograms.rescaled(scale, shift) if self.histograms else None
        return replace(self, moments=self.moments.rescaled(scale, shift), histograms=histograms)


def move_rows(table: np.ndarray, targets: np.ndarray) -> None:
    """Move row k of the table to row targets[k], in place, and add up the rows that meet."""
    old = table[: len(targets)].copy()
    table[: len(targets)] = 0
    np.add.at(table, targets, old)
