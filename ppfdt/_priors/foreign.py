"""Adapt fitted priors to score reports that came through another channel than the training rows.

The model of the originals, p(x | class), stays. Only p(report | x) is replaced.
"""

from dataclasses import replace

import numpy as np

from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.gaussian.estimate import ComponentBasis, log_determinants
from ppfdt._priors.gaussian.mixture import GaussianMixture
from ppfdt._priors.gaussian.moments import diagonal
from ppfdt._priors.histogram.grid import BINS, CELLS, UNREACHED_CUT, Grid
from ppfdt._priors.layout import Layout
from ppfdt._priors.sampled.grid import SampledGrid
from ppfdt.noise._channel import Channel
from ppfdt.noise._laws import GAUSSIAN
from ppfdt.noise._sampled import bins_of


def priors_through(priors: FrozenPriors, channel: Channel) -> FrozenPriors:
    """Give priors that can score this channel's reports. They cannot draw categories, or learn."""
    layout = layout_through(priors.layout, channel)
    if priors.gaussian:
        priors = replace(priors, gaussian=gaussians_through(priors.gaussian, layout))
    if priors.histogram:
        grid = grid_through(priors.histogram.grid, layout, channel)
        priors = replace(priors, histogram=priors.histogram.on_grid(grid))
    return priors


def layout_through(old: Layout, channel: Channel) -> Layout:
    """Give a layout with the old units and category slots, and the new channel's noise."""
    categorical = np.isin(np.arange(len(old.centre)), old.columns)
    variance = np.where(categorical, 0, channel.variance)
    responses = {}
    for j, slots in zip(old.columns.tolist(), np.diff(old.offsets).tolist(), strict=True):
        listed, keep = channel.responses.get(j, ((None,), 1.0))
        n_codes = slots - 1
        none_code = old.channel.none_codes.get(j)
        codes = tuple(None if code == none_code else code for code in range(n_codes))
        # The new list may have another length. Only the ratio of a kept report's chance to a
        # random one's matters, so choose the keep rate that preserves it for the old length.
        odds = keep * len(listed)
        responses[j] = codes, odds / (odds + (1 - keep) * n_codes)
    for j, (listed, keep) in channel.responses.items():
        if not categorical[j]:  # the mean square of the move that a random response makes
            variance[j] = 2 * (1 - keep) * numbers_among(listed).var()
    adapted = replace(channel, variance=variance, responses=responses)
    return Layout(adapted, categorical, old.centre, old.spread, old.size)


def numbers_among(categories: tuple) -> np.ndarray:
    """Give the categories that are numbers, sorted. There must be one."""
    numbers = [value for value in categories if isinstance(value, int | float)]
    if not numbers:
        raise ValueError(
            f"The noise has the categories {list(categories[:10])} for a column that the model "
            "learnt as numbers."
        )
    return np.sort(np.array(numbers, float))


def gaussians_through(old: GaussianMixture, layout: Layout) -> GaussianMixture:
    """Add the layout's noise to the covariances of the originals."""
    originals = old.originals
    factors = np.linalg.inv(originals.triangles)  # Cholesky's, of those covariances
    covariances = factors @ factors.mT + diagonal(layout.noise + 1e-5)
    log_weights = originals.log_scales + log_determinants(factors)
    categories = np.exp(originals.log_categories)
    basis = ComponentBasis(layout, old.reports.means, covariances, log_weights, categories)
    parts = basis.reports, basis.denoiser(), originals
    return GaussianMixture(layout, len(old.starts) - 1, old.owner, old.used, parts)


def grid_through(old: Grid, layout: Layout, channel: Channel) -> Grid:
    """Give a grid with the old bins, and cells that suit the new channel."""
    cuts = np.full((layout.values, CELLS - 2), UNREACHED_CUT, np.float32)
    table = old.with_cells(layout, cuts, np.zeros(1)).categorical_channel()  # [column][cell][bin]
    for j, column in enumerate(layout.numeric.tolist()):
        centre = layout.centre[column]
        spread = layout.spread[column]
        edges = centre + spread * np.float64(old.edges[j])
        points = centre + spread * old.points(j)
        column_cuts, chances = cells_of_column(channel, column, edges, points)
        cuts[j, : len(column_cuts)] = (column_cuts - centre) / spread
        table[j, : len(chances), : BINS - 1] = chances
    table[:, -1, -1] = 1  # a missing value stays missing
    if channel.sampling:  # unless its column is sent: then it is reported uniformly
        table[:, :-1, -1] = table[:, :-1, :-1].any(axis=2)
        table[:, :-1, -1] /= table[:, :-1, -1].sum(axis=1, keepdims=True)
    if channel.sampling or isinstance(old, SampledGrid):  # a missing report is no evidence
        table[:, -1] = 1
    return old.with_cells(layout, cuts, np.where(table > 1e-9, table, 0))


def cells_of_column(
    channel: Channel, column: int, edges: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give a numeric column's cuts between cells, and P(cell | bin) as [cell][bin].

    The chance is averaged over points[bin][point]. All is in the table's own units.
    """
    low = channel.low[column]
    high = channel.high[column]
    deviation = channel.deviation[column]
    sampling = channel.sampling
    if column in channel.responses:  # randomised response: a cell for each listed number
        listed, keep = channel.responses[column]
        values = numbers_among(listed)
        cuts = (values[:-1] + np.diff(values) / 2)[: CELLS - 2]
        if_kept = np.eye(len(cuts) + 1)[:, cuts.searchsorted(points)].mean(axis=2)
        if_random = np.bincount(cuts.searchsorted(values))[:, None] / len(listed)
        return cuts, keep * if_kept + (1 - keep) * if_random
    if sampling:  # the noise's own cells
        cuts = low + (np.arange(1, sampling.cells) - sampling.reach) * (high - low) / sampling.bins
        return cuts, sampling.table()[:, bins_of(points, low, high, sampling.bins)].mean(axis=2)
    if not deviation:  # no noise: a cell is a bin
        return edges[1:-1], np.eye(BINS - 1)
    # Additive noise: the bins' quantiles, pushed outwards by the noise's.
    levels = (np.arange(CELLS - 2) + 0.5) / (CELLS - 2)
    distinct_edges = np.unique(edges.clip(low, high))
    cuts = np.quantile(distinct_edges, levels) + deviation * GAUSSIAN.unit_quantile(levels)
    return cuts, channel.law.cell_probabilities(cuts, points.clip(low, high), deviation)
