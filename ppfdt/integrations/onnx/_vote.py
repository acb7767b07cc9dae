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
from ppfdt._scoring.pool import GATE_FLOOR, GATE_REACH, TINY, Mixing, Pool
from ppfdt._scoring.predictor import Blend
from ppfdt.integrations.onnx._graph import DOUBLE, FLOAT, INT64, Graph
from ppfdt.integrations.onnx._inputs import Chunk, encoded_positions

FARTHEST = np.float32(1e4)  # spreads from the centre, as in `projection.pyx`


def blended(g: Graph, priors: FrozenPriors, blend: Blend, rows: Chunk, trees: str) -> str:
    """Average the answers of the members: 0 is the trees, 1 the Gaussians and 2 the histograms."""
    layout = priors.layout
    if_complete, if_missing = blend.weights[0]  # [member], by whether a row has missing values
    if isinstance(priors.histogram, SampledMixture) and if_complete[2] == if_missing[2] == 1:
        return tempered(g, priors.histogram, blend, rows)
    if not priors.gaussian:
        return trees
    is_needed = np.pad(priors.gaussian.used[: layout.values], (0, len(layout.keep)))
    n_missing = g("ReduceSum", g("Cast", g("And", rows.missing, is_needed), to=DOUBLE), [1])
    has_missing = g("Greater", n_missing, 0.0)
    answers = {0: trees}
    if if_complete[1]:
        logs = gaussian_densities(g, priors.gaussian, rows)
        answers[1] = posterior(g, priors.gaussian, logs, blend)
    if priors.histogram and if_complete[2] + if_missing[2]:
        mixture = priors.histogram
        logs = histogram_densities(g, mixture.grid, mixture.log_shares, mixture.log_weights, rows)
        answers[2] = posterior(g, mixture, logs, blend)
    parts = []
    for member, answer in answers.items():
        weight = g("Where", has_missing, if_missing[member], if_complete[member])
        parts.append(g("Mul", answer, weight))
    if blend.doubt:
        trusted = g("Mul", g("Sum", *parts), 1 - blend.doubt)
        parts = [g("Add", trusted, blend.doubt * blend.base_rate)]
    if blend.sharpness[0] == 1:
        return g("Sum", *parts)
    powered = g("Pow", g("Sum", *parts), blend.sharpness[0])
    return g("Div", powered, g("ReduceSum", powered, [1]))


def pooled(g: Graph, pool: Pool, schema: Schema, matrix: str, answers: list[str]) -> str:
    """Do as `Pool.probabilities`, given the answers of the experts that it asks."""
    mixing = pool.mixing
    ratios = mixing.ratios  # [expert][class]
    n_classes = ratios.shape[1]
    gate = gate_weights(g, mixing, schema, matrix)
    weights = g("Mul", gate, mixing.weights)  # [row][expert]
    parts = []
    for (index, expert), answer in zip(pool.asked(), answers, strict=True):
        expert_codes = np.zeros(n_classes, np.int64)  # of each of the pool's classes
        expert_codes[expert.classes] = np.arange(len(expert.classes))
        has_met = np.zeros(n_classes)
        has_met[expert.classes] = ratios[index, expert.classes] > 0
        recoded = g("Mul", g("Gather", g("Add", answer, 1e-30), expert_codes, axis=1), has_met)
        parts.append(g("Mul", recoded, g("Gather", weights, [index], axis=1)))
    mean = g("Sum", *parts)

    def times(rows: str, matrix: np.ndarray) -> str:
        return g("Add", g("MatMul", rows, matrix), TINY)

    shares = g("Div", mean, times(weights, ratios))
    for _ in range(mixing.steps):  # Hunter's iteration
        shares = g("Div", mean, times(g("Div", weights, times(shares, ratios.T)), ratios))
    shares = g("Mul", shares, g("MatMul", g("Mul", gate, mixing.sizes), ratios))
    return g("Div", shares, g("ReduceSum", shares, [1]))


def gate_weights(g: Graph, mixing: Mixing, schema: Schema, matrix: str) -> str:
    """Give [row][expert], as `Mixing.gate` does."""
    columns, centres, scales = mixing.inputs
    logits = g.constant(mixing.intercepts[None])
    if len(columns):
        is_number = scales > 0
        values = g("Gather", matrix, encoded_positions(schema)[columns], axis=1)
        z = g("Div", g("Sub", values, centres), np.where(is_number, scales, 1))
        numbers = g.clip(g("Where", g("IsNaN", z), 0.0, z), -GATE_REACH, GATE_REACH)
        inputs = g("Where", is_number, numbers, g("Cast", g("Equal", z, 0.0), to=DOUBLE))
        logits = g("Add", g("MatMul", inputs, mixing.slopes.T), logits)
    return g("Add", g("Softmax", logits, axis=1), GATE_FLOOR)


def tempered(g: Graph, mixture: SampledMixture, blend: Blend, rows: Chunk) -> str:
    """Give the class posterior, with each class's log likelihood divided by a temperature."""
    log_shares, log_weights, temperature = mixture.vote
    logs = histogram_densities(g, mixture.grid, log_shares, log_weights.ravel(), rows)
    shape = g("Concat", rows.count, list(log_weights.shape), axis=0)
    logs = g("Reshape", logs, shape, allowzero=1)
    cooled = g("Div", g("ReduceLogSumExp", logs, [2], keepdims=0), temperature)
    return g("Softmax", g("Add", cooled, blend.log_priors), axis=1)


def weakened(g: Graph, probabilities: str, blend: Blend, temperature: float) -> str:
    """Do as `weaken`: divide the evidence by a temperature, but keep the best class ahead."""
    logs = g("Log", g("Max", probabilities, LEAST_PROBABILITY))
    weak = g("Add", g("Div", g("Sub", logs, blend.log_priors), temperature), blend.log_priors)
    behind = g("Sub", g("ReduceMax", logs, [1]), logs)
    highest = g("ReduceMax", g("Add", weak, g("Mul", behind, KEPT_LEAD)), [1])
    is_best = g("Equal", g("ArgMax", probabilities, axis=1), np.arange(len(blend.log_priors)))
    return g("Softmax", g("Where", is_best, highest, weak), axis=1)


def label_corrected(g: Graph, flips: LabelCorrection, probabilities: str) -> str:
    """Do as `LabelCorrection.undo`: from probabilities of reported labels to true ones."""
    linear = g("Add", g("Mul", probabilities, flips.gain), flips.offsets)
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
    is_real = components < starts[1:, None]  # [class][its component], padded to the longest
    by_class = g("Gather", shares, components * is_real, axis=1)
    return g.sum(g("Mul", by_class, is_real.astype(float)), 2)


def standardised(g: Graph, layout: Layout, rows: Chunk) -> tuple[str, str]:
    """Give the numeric values in float32, as the core rounds them, and which are missing."""
    numeric = layout.numeric
    values = g("Slice", rows.values, [0], [layout.values], [1])
    missing = g("Slice", rows.missing, [0], [layout.values], [1])
    z = g("Mul", g("Sub", values, layout.centre[numeric]), 1 / layout.spread[numeric])
    return g.clip(g("Cast", g("Where", missing, 0.0, z), to=FLOAT), -FARTHEST, FARTHEST), missing


def histogram_densities(
    g: Graph, grid: Grid, log_shares: np.ndarray, log_weights: np.ndarray, rows: Chunk
) -> str:
    """Give [row][component]: its log weight, plus the log share of the row's bin in each column."""
    layout = grid.layout
    width = grid.bin_count  # the last bin is for missing values
    bins = []
    if layout.values:
        z, missing = standardised(g, layout, rows)
        above = g("Greater", g("Unsqueeze", z, [2]), grid.edges[:, 1:-1])
        bins.append(g("Where", missing, width - 1, g.sum(g("Cast", above, to=INT64), 2)))
    if len(layout.keep):
        listed = g("Less", rows.codes, np.diff(layout.offsets).astype(np.int64) - 1)
        bins.append(g("Where", listed, g("Min", rows.codes, width - 2), width - 1))
    indices = g("Add", g("Concat", *bins, axis=1), width * np.arange(grid.columns))
    logs = log_shares[..., : len(log_weights)].reshape(-1, len(log_weights))
    log_likelihoods = g.sum(g("Cast", g("Gather", logs, indices), to=DOUBLE), 1)
    return g("Add", log_likelihoods, log_weights.astype(np.float64))


def gaussian_densities(g: Graph, mixture: GaussianMixture, rows: Chunk) -> str:
    """Give [row][component]: the log of its weight times its density at the original row."""
    layout = mixture.layout
    originals = mixture.originals
    terms = [g.constant(originals.log_scales[None])]
    if layout.values:
        terms.append(g("Mul", distances(g, mixture, rows), -0.5))
    if len(layout.keep):
        codes = g("Min", rows.codes, np.diff(layout.offsets).astype(np.int64) - 1)
        indices = g("Add", codes, layout.offsets[:-1].astype(np.int64))
        terms.append(g.sum(g("Gather", originals.log_categories.T, indices), 1))
    return g("Sum", *terms)


def distances(g: Graph, mixture: GaussianMixture, rows: Chunk) -> str:
    """Give each row's squared Mahalanobis distance from each component, summed over the blocks."""
    layout = mixture.layout
    originals = mixture.originals
    n = layout.values
    z = g("Mul", g("Cast", standardised(g, layout, rows)[0], to=DOUBLE), mixture.used[:n] * 1.0)
    squares = []
    for block, start in enumerate(range(0, n, layout.size)):
        size = min(layout.size, n - start)
        triangles = originals.triangles[:, block, :size, :size].reshape(-1, size)
        whitened = g("MatMul", g("Slice", z, [start], [start + size], [1]), triangles.T)
        centred = g("Sub", whitened, originals.shifts[:, block, :size].ravel())
        shape = g("Concat", rows.count, [len(mixture.owner), size], axis=0)
        squares.append(g.sum(g("Reshape", g("Mul", centred, centred), shape, allowzero=1), 2))
    return g("Sum", *squares)
