"""Blend the mixtures' class posteriors with the trees' probabilities, as `Predictor` does."""

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.gaussian.mixture import GaussianMixture
from ppfdt._priors.histogram.grid import Grid
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.layout import Layout
from ppfdt._priors.sampled.mixture import SampledMixture
from ppfdt._scoring.caution import KEPT_LEAD, LEAST_PROBABILITY
from ppfdt._scoring.label_correction import LabelCorrection
from ppfdt._scoring.pool import GATE_FLOOR, GATE_REACH, TINY, Pool
from ppfdt._scoring.predictor import Blend
from ppfdt.integrations.onnx._graph import DOUBLE, FLOAT, INT64, Graph
from ppfdt.integrations.onnx._inputs import Chunk, places_of

FARTHEST = np.float32(1e4)  # spreads from the centre, as in `projection.pyx`


def blended(g: Graph, priors: FrozenPriors, blend: Blend, rows: Chunk, trees: str) -> str:
    layout, (complete, with_gaps) = priors.layout, blend.weights[0]
    if isinstance(priors.histogram, SampledMixture) and complete[2] == with_gaps[2] == 1:
        return tempered(g, priors.histogram, blend, rows)
    if not priors.gaussian:
        return trees
    needed = np.pad(priors.gaussian.used[: layout.values], (0, len(layout.keep)))
    gaps = g("ReduceSum", g("Cast", g("And", rows.missing, needed), to=DOUBLE), [1])
    gaps = g("Greater", gaps, 0.0)
    answers = {0: trees}
    if complete[1]:
        logs = gaussian_densities(g, priors.gaussian, rows)
        answers[1] = posterior(g, priors.gaussian, logs, blend)
    if priors.histogram and complete[2] + with_gaps[2]:
        mixture = priors.histogram
        logs = histogram_densities(g, mixture.grid, mixture.log_shares, mixture.log_weights, rows)
        answers[2] = posterior(g, mixture, logs, blend)
    parts = [g("Mul", a, g("Where", gaps, with_gaps[k], complete[k])) for k, a in answers.items()]
    if blend.doubt:
        trusted = g("Mul", g("Sum", *parts), 1 - blend.doubt)
        parts = [g("Add", trusted, blend.doubt * blend.base_rate)]
    if blend.sharpness[0] == 1:
        return g("Sum", *parts)
    powered = g("Pow", g("Sum", *parts), blend.sharpness[0])
    return g("Div", powered, g("ReduceSum", powered, [1]))


def pooled(g: Graph, pool: Pool, schema: Schema, matrix: str, answers: list[str]) -> str:
    """Do as `Pool.probabilities`, given the answers of the experts that it asks."""
    mixing, ratios, (columns, centres, scales) = pool.mixing, pool.mixing.ratios, pool.mixing.inputs
    logs = g.constant(mixing.intercepts[None])
    if len(columns):
        values, is_number = g("Gather", matrix, places_of(schema)[columns], axis=1), scales > 0
        z = g("Div", g("Sub", values, centres), np.where(is_number, scales, 1))
        numbers = g.clip(g("Where", g("IsNaN", z), 0.0, z), -GATE_REACH, GATE_REACH)
        inputs = g("Where", is_number, numbers, g("Cast", g("Equal", z, 0.0), to=DOUBLE))
        logs = g("Add", g("MatMul", inputs, mixing.slopes.T), logs)
    gate = g("Add", g("Softmax", logs, axis=1), GATE_FLOOR)
    says, parts = g("Mul", gate, mixing.weights), []
    for (m, expert), own in zip(pool.asked(), answers, strict=True):
        places, has_met = np.zeros(ratios.shape[1], np.int64), np.zeros(ratios.shape[1])
        places[expert.classes] = np.arange(len(expert.classes))
        has_met[expert.classes] = ratios[m, expert.classes] > 0
        known = g("Mul", g("Gather", g("Add", own, 1e-30), places, axis=1), has_met)
        parts.append(g("Mul", known, g("Gather", says, [m], axis=1)))
    mean = g("Sum", *parts)

    def times(rows: str, matrix: np.ndarray) -> str:
        return g("Add", g("MatMul", rows, matrix), TINY)

    shares = g("Div", mean, times(says, ratios))
    for _ in range(mixing.steps):
        shares = g("Div", mean, times(g("Div", says, times(shares, ratios.T)), ratios))
    shares = g("Mul", shares, g("MatMul", g("Mul", gate, mixing.sizes), ratios))
    return g("Div", shares, g("ReduceSum", shares, [1]))


def tempered(g: Graph, mixture: SampledMixture, blend: Blend, rows: Chunk) -> str:
    log_shares, log_weights, temperature = mixture.vote
    logs = histogram_densities(g, mixture.grid, log_shares, log_weights.ravel(), rows)
    shape = g("Concat", rows.count, list(log_weights.shape), axis=0)
    logs = g("Reshape", logs, shape, allowzero=1)
    cooled = g("Div", g("ReduceLogSumExp", logs, [2], keepdims=0), temperature)
    return g("Softmax", g("Add", cooled, blend.log_priors), axis=1)


def cautious(g: Graph, chances: str, blend: Blend, temperature: float) -> str:
    """Do as `weaken`."""
    logs = g("Log", g("Max", chances, LEAST_PROBABILITY))
    weak = g("Add", g("Div", g("Sub", logs, blend.log_priors), temperature), blend.log_priors)
    behind = g("Sub", g("ReduceMax", logs, [1]), logs)
    highest = g("ReduceMax", g("Add", weak, g("Mul", behind, KEPT_LEAD)), [1])
    is_best = g("Equal", g("ArgMax", chances, axis=1), np.arange(len(blend.log_priors)))
    return g("Softmax", g("Where", is_best, highest, weak), axis=1)


def unflipped(g: Graph, flips: LabelCorrection, chances: str) -> str:
    linear = g("Add", g("Mul", chances, flips.gain), flips.offsets)
    root = g("Sqrt", g("Add", g("Mul", linear, linear), 4 * flips.softness**2))
    shares = g("Mul", g("Add", linear, root), flips.factors)
    return g("Div", shares, g("ReduceSum", shares, [1]))


def posterior(
    g: Graph, mixture: GaussianMixture | HistogramMixture, logs: str, blend: Blend
) -> str:
    """Give each class's probability, from each component's log density within its class."""
    shares = g("Softmax", g("Add", logs, blend.log_priors[mixture.owner]), axis=1)
    starts = mixture.starts.astype(np.int64)
    components = starts[:-1, None] + np.arange(np.diff(starts).max())
    is_own = components < starts[1:, None]
    return g.total(g("Mul", g("Gather", shares, components * is_own, axis=1), is_own * 1.0), 2)


def standardised(g: Graph, layout: Layout, rows: Chunk) -> tuple[str, str]:
    """Give the numeric values in float32, as the core rounds them, and which are missing."""
    numeric, n = layout.numeric, layout.values
    values, missing = (g("Slice", each, [0], [n], [1]) for each in (rows.values, rows.missing))
    z = g("Mul", g("Sub", values, layout.centre[numeric]), 1 / layout.spread[numeric])
    return g.clip(g("Cast", g("Where", missing, 0.0, z), to=FLOAT), -FARTHEST, FARTHEST), missing


def histogram_densities(
    g: Graph, grid: Grid, log_shares: np.ndarray, log_weights: np.ndarray, rows: Chunk
) -> str:
    layout, bins, width = grid.layout, [], grid.bin_count
    if layout.values:
        z, missing = standardised(g, layout, rows)
        above = g("Greater", g("Unsqueeze", z, [2]), grid.edges[:, 1:-1])
        bins.append(g("Where", missing, width - 1, g.total(g("Cast", above, to=INT64), 2)))
    if len(layout.keep):
        listed = g("Less", rows.codes, np.diff(layout.offsets).astype(np.int64) - 1)
        bins.append(g("Where", listed, g("Min", rows.codes, width - 2), width - 1))
    places = g("Add", g("Concat", *bins, axis=1), width * np.arange(grid.columns))
    logs = log_shares[..., : len(log_weights)].reshape(-1, len(log_weights))
    found = g.total(g("Cast", g("Gather", logs, places), to=DOUBLE), 1)
    return g("Add", found, log_weights.astype(np.float64))


def gaussian_densities(g: Graph, mixture: GaussianMixture, rows: Chunk) -> str:
    layout, vote = mixture.layout, mixture.originals
    terms = [g.constant(vote.log_scales[None])]
    if layout.values:
        terms.append(g("Mul", distances(g, mixture, rows), -0.5))
    if len(layout.keep):
        codes = g("Min", rows.codes, np.diff(layout.offsets).astype(np.int64) - 1)
        places = g("Add", codes, layout.offsets[:-1].astype(np.int64))
        terms.append(g.total(g("Gather", vote.log_categories.T, places), 1))
    return g("Sum", *terms)


def distances(g: Graph, mixture: GaussianMixture, rows: Chunk) -> str:
    """Give each row's squared distance from each component."""
    layout, vote, n = mixture.layout, mixture.originals, mixture.layout.values
    z = g("Mul", g("Cast", standardised(g, layout, rows)[0], to=DOUBLE), mixture.used[:n] * 1.0)
    squares = []
    for block, start in enumerate(range(0, n, layout.size)):
        size = min(layout.size, n - start)
        triangles = vote.triangles[:, block, :size, :size].reshape(-1, size)
        whitened = g("MatMul", g("Slice", z, [start], [start + size], [1]), triangles.T)
        centred = g("Sub", whitened, vote.shifts[:, block, :size].ravel())
        shape = g("Concat", rows.count, [len(mixture.owner), size], axis=0)
        squares.append(g.total(g("Reshape", g("Mul", centred, centred), shape, allowzero=1), 2))
    return g("Sum", *squares)
