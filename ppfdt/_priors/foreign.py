"""The same beliefs about the originals, for reports that came through another channel."""

from dataclasses import replace

import numpy as np

from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.gaussian.estimate import Components
from ppfdt._priors.gaussian.mixture import GaussianMixture
from ppfdt._priors.gaussian.moments import diagonal
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid
from ppfdt._priors.layout import Layout
from ppfdt._priors.sampled.grid import SampledGrid
from ppfdt.noise._channel import Channel
from ppfdt.noise._laws import GAUSSIAN
from ppfdt.noise._sampled import bins_of


def priors_through(priors: FrozenPriors, channel: Channel) -> FrozenPriors:
    """The result can score reports. It cannot draw categories, or learn."""
    layout, histogram = layout_through(priors.layout, channel), priors.histogram
    return replace(
        priors,
        gaussian=priors.gaussian and gaussians_through(priors.gaussian, layout),
        histogram=histogram and histogram.on_grid(grid_through(histogram.grid, layout, channel)),
    )


def layout_through(old: Layout, channel: Channel) -> Layout:
    """Keep the units and the places of the categories."""
    categorical = np.isin(np.arange(len(old.centre)), old.columns)
    variance, responses = np.where(categorical, 0, channel.variance), {}
    for j, places in zip(old.columns.tolist(), np.diff(old.offsets).tolist(), strict=True):
        # Only a report's odds matter, so they are kept for a list of another length.
        listed, keep = channel.responses.get(j, ((None,), 1.0))
        odds = keep * len(listed)
        codes = (None if k == old.channel.none_codes.get(j) else k for k in range(places - 1))
        responses[j] = tuple(codes), odds / (odds + (1 - keep) * (places - 1))
    for j, (listed, keep) in channel.responses.items():
        if not categorical[j]:  # the mean square of the move that a random response makes
            variance[j] = 2 * (1 - keep) * numbers_among(listed).var()
    own = replace(channel, variance=variance, responses=responses)
    return Layout(own, categorical, old.centre, old.spread, old.size)


def numbers_among(categories: tuple) -> np.ndarray:
    if not (numbers := [value for value in categories if isinstance(value, int | float)]):
        raise ValueError(
            f"The noise has the categories {list(categories[:10])} for a column that the model "
            "learnt as numbers."
        )
    return np.sort(np.array(numbers, float))


def gaussians_through(old: GaussianMixture, layout: Layout) -> GaussianMixture:
    originals = old.originals
    factors = np.linalg.inv(originals.triangles)
    covariances = factors @ factors.mT + diagonal(layout.noise + 1e-5)
    log_weights = originals.log_scales + np.log(np.einsum("cbii->cbi", factors)).sum(axis=(1, 2))
    known = old.reports.means, covariances, log_weights, np.exp(originals.log_categories)
    new = Components(layout, *known)
    parts = new.reports, new.denoiser(), originals
    return GaussianMixture(layout, len(old.starts) - 1, old.owner, old.used, parts)


def grid_through(old: Grid, layout: Layout, channel: Channel) -> Grid:
    """Keep the bins, and lay cells that suit the channel."""
    cuts = np.full((layout.values, CELLS - 2), 2e4, np.float32)
    table = old.with_cells(layout, cuts, np.zeros(1)).responses()
    for j, column in enumerate(layout.numeric.tolist()):
        centre, spread = layout.centre[column], layout.spread[column]
        edges, points = (centre + spread * own for own in (np.float64(old.edges[j]), old.points(j)))
        own, chances = cells_of_column(channel, column, edges, points)
        cuts[j, : len(own)], table[j, : len(chances), : BINS - 1] = (own - centre) / spread, chances
    table[:, -1, -1] = 1
    if channel.sampling:  # a missing value that is picked is reported uniformly
        table[:, :-1, -1] = table[:, :-1, :-1].any(axis=2)
        table[:, :-1, -1] /= table[:, :-1, -1].sum(axis=1, keepdims=True)
    if channel.sampling or isinstance(old, SampledGrid):  # then a gap says nothing
        table[:, -1] = 1
    return old.with_cells(layout, cuts, np.where(table > 1e-9, table, 0))


def cells_of_column(
    channel: Channel, column: int, edges: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give a number column's cuts and P(cell | bin), from some `points` in each bin."""
    low, high, deviation = channel.low[column], channel.high[column], channel.deviation[column]
    if column in channel.responses:
        listed, keep = channel.responses[column]
        values = numbers_among(listed)
        cuts = (values[:-1] + np.diff(values) / 2)[: CELLS - 2]
        kept = np.eye(len(cuts) + 1)[:, cuts.searchsorted(points)].mean(axis=2)
        drawn = np.bincount(cuts.searchsorted(values))[:, None] / len(listed)
        return cuts, keep * kept + (1 - keep) * drawn
    if sampling := channel.sampling:
        cuts = low + (np.arange(1, sampling.cells) - sampling.reach) * (high - low) / sampling.bins
        return cuts, sampling.table()[:, bins_of(points, low, high, sampling.bins)].mean(axis=2)
    if not deviation:
        return edges[1:-1], np.eye(BINS - 1)
    levels, distinct = (np.arange(CELLS - 2) + 0.5) / (CELLS - 2), np.unique(edges.clip(low, high))
    cuts = np.quantile(distinct, levels) + deviation * GAUSSIAN.unit_quantile(levels)
    return cuts, channel.law.cell_chances(cuts, points.clip(low, high), deviation)
