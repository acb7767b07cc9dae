"""Store the fitted histogram mixture, with its grid. `owner` is each component's class."""

import numpy as np

from ppfdt._model_file.fields import Range, Section, in_section
from ppfdt._output.container import Arrays
from ppfdt._priors.histogram.grid import BINS, CELLS, Grid
from ppfdt._priors.histogram.mixture import HistogramMixture
from ppfdt._priors.layout import Layout

EDGE = Range(-1e30, 1e30)


def write_mixture(mixture: HistogramMixture) -> Arrays:
    arrays = {
        "cuts": mixture.grid.cuts,
        "edges": mixture.grid.edges,
        "owner": mixture.owner,
        "weights": mixture.weights,
        "shares": mixture.shares,
    }
    return in_section("histograms", arrays)


def read_mixture(layout: Layout, classes: int, components: int, stored: Arrays) -> HistogramMixture:
    section = Section(stored, "histograms")
    cuts = section.take("cuts", "float32", (layout.values, CELLS - 2), EDGE)
    edges = section.take("edges", "float32", (layout.values, BINS), EDGE)
    owner = section.take("owner", "int32", (components,), Range(0, classes - 1))
    for ascending in (cuts, edges, owner):
        section.require(np.diff(ascending) >= 0, "edges or components are out of order")
    weights = section.take("weights", "float32", (components,), Range(1e-30, 1.001))
    shape = len(layout.centre), BINS, components
    shares = section.take("shares", "float32", shape, Range(0, 1.001))
    return HistogramMixture(Grid(layout, cuts, edges), classes, owner, weights, shares)
