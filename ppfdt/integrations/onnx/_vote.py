"""Blend the mixture's class posterior with the trees' probabilities, as `originals.pyx` does."""

import numpy as np

from ppfdt._priors.gaussian.mixture import Mixture
from ppfdt._scoring.predictor import Blend
from ppfdt.integrations.onnx._graph import DOUBLE, FLOAT, Graph
from ppfdt.integrations.onnx._inputs import Chunk

FARTHEST = np.float32(1e4)  # spreads from the centre, as in `draw.pyx`


def average_in(g: Graph, mixture: Mixture, blend: Blend, rows: Chunk, trees: str) -> str:
    """A row with a gap in a column that the mixture models keeps the trees' answer."""
    layout, vote = mixture.layout, mixture.originals
    terms = [g.constant((blend.log_priors[mixture.owner] + vote.log_scales)[None])]
    if layout.values:
        terms.append(g("Mul", distances(g, mixture, rows), -0.5))
    if len(layout.keep):
        codes = g("Min", rows.codes, np.diff(layout.offsets).astype(np.int64) - 1)
        places = g("Add", codes, layout.offsets[:-1].astype(np.int64))
        terms.append(g.total(g("Gather", vote.log_categories.T, places), 1))
    shares = g("Softmax", g("Sum", *terms), axis=1)

    starts = mixture.starts.astype(np.int64)
    components = starts[:-1, None] + np.arange(np.diff(starts).max())
    is_own = components < starts[1:, None]
    by_class = g("Mul", g("Gather", shares, components * is_own, axis=1), is_own * 1.0)
    mean = g("Add", g("Mul", trees, 1 - blend.vote), g("Mul", g.total(by_class, 2), blend.vote))

    needed = np.pad(mixture.used[: layout.values], (0, len(layout.keep)))
    gaps = g("ReduceSum", g("Cast", g("And", rows.missing, needed), to=DOUBLE), [1])
    return g("Where", g("Greater", gaps, 0.0), trees, mean)


def distances(g: Graph, mixture: Mixture, rows: Chunk) -> str:
    """Give each row's squared distance from each component."""
    layout, vote = mixture.layout, mixture.originals
    numeric, n = layout.numeric, layout.values
    values, missing = (g("Slice", each, [0], [n], [1]) for each in (rows.values, rows.missing))
    z = g("Mul", g("Sub", values, layout.centre[numeric]), 1 / layout.spread[numeric])
    z = g("Where", g("Or", missing, ~mixture.used[:n]), 0.0, z)
    # The core rounds to float32 here, and far from the centre that shows in the result.
    z = g("Cast", g.clip(g("Cast", z, to=FLOAT), -FARTHEST, FARTHEST), to=DOUBLE)

    squares = []
    for block, start in enumerate(range(0, n, layout.size)):
        size = min(layout.size, n - start)
        triangles = vote.triangles[:, block, :size, :size].reshape(-1, size)
        whitened = g("MatMul", g("Slice", z, [start], [start + size], [1]), triangles.T)
        centred = g("Sub", whitened, vote.shifts[:, block, :size].ravel())
        shape = g("Concat", rows.count, [len(mixture.owner), size], axis=0)
        squares.append(g.total(g("Reshape", g("Mul", centred, centred), shape, allowzero=1), 2))
    return g("Sum", *squares)
