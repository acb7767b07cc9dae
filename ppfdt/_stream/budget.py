"""Share out the memory cap among held rows, the mixture and the trees."""

import math
from dataclasses import dataclass

import numpy as np

from ppfdt._core import Grower
from ppfdt._priors.gaussian.tuning import FULL_COVARIANCE, MOST_COMPONENTS
from ppfdt._priors.histogram.mixture import table_bytes
from ppfdt._priors.histogram.tuning import MOST_COMPONENTS as MOST_HISTOGRAMS
from ppfdt._priors.layout import Layout, block_size
from ppfdt._priors.tuning import WINDOW_ROWS
from ppfdt._stream.settings import Settings
from ppfdt._stream.tuning import BRIEF_WARM_UP, FEWEST_ROWS

MB = 2**20
UNLIMITED = 2**60


@dataclass(frozen=True)
class Budget:
    """The most of each thing that a model may hold."""

    warm_up: int  # rows held back at the start
    window: int  # recent rows that the mixture may be fitted to
    block: int  # the side of a covariance block
    components: int  # per class, in the Gaussian mixture
    histograms: int  # the same in the histogram mixture, which 0 leaves out
    nodes: int  # per tree, as are the next two
    slots: int  # leaves with counters
    pool_bytes: int  # that nodes, slots and the values of search trees share


def held_row_bytes(settings: Settings) -> int:
    return 8 * len(settings.categorical) + 4


def share_out(settings: Settings, cap: int, tree_units: tuple[int, ...]) -> Budget | None:
    """Rows and Gaussians get up to a quarter each, histograms an eighth, and trees the rest."""
    block, components, histograms, mixture, row = 8, 0, 0, 0, held_row_bytes(settings)
    if settings.restored:
        units = np.maximum(settings.channel.deviation, 1)  # any will do, to learn the sizes
        for largest in (FULL_COVARIANCE, 32, 16, 8):
            block = block_size(settings.categorical, largest)
            layout = Layout(settings.channel, settings.categorical, units, units, block)
            if components := cap // 4 // (settings.classes * layout.component_bytes()):
                break
        components = min(max(components, 1), MOST_COMPONENTS)
        mixture = settings.classes * (components * layout.component_bytes() + 16)
        row += layout.row_bytes()
        for count in range(MOST_HISTOGRAMS, 0, -1):
            if (size := table_bytes(len(units), count * settings.classes)) <= cap // 8:
                histograms, mixture = count, mixture + size
                break
    most_rows = WINDOW_ROWS if settings.restored else BRIEF_WARM_UP
    rows = min(max(cap // 4 // row, FEWEST_ROWS), most_rows)
    warm_up = min(rows, BRIEF_WARM_UP) if settings.adapt_to_drift else rows

    node, slot, row_values, fixed = tree_units
    room = (cap - rows * row - mixture) // len(settings.tree_ids) - fixed
    if room < 3 * node + slot + FEWEST_ROWS * row_values:
        return None
    if row_values:  # search trees, nodes and slots draw on one pool, so that none is short early
        nodes = min(room // node, 2**31 - 2)
        slots = min(room // slot, nodes)
    else:
        nodes = min(max(3, min(room // 3, room - slot) // node), 2**31 - 2)
        slots = min((room - nodes * node) // slot, nodes)
    return Budget(
        warm_up, rows * settings.restored, block, components, histograms, nodes, slots, room
    )


def plan(settings: Settings) -> Budget:
    """Budget a model, or refuse a cap that is too small and say what would do."""
    megabytes, units = settings.max_memory_mb, Grower(settings).unit_bytes()
    cap = UNLIMITED if megabytes is None else int(min(megabytes * MB, UNLIMITED))
    if budget := share_out(settings, cap, units):
        return budget
    needed = max(math.ceil(cap / MB * 100), 1)
    while not share_out(settings, int(needed / 100 * MB), units):
        needed += 1 + needed // 50
    raise ValueError(
        f"max_memory_mb={megabytes:g} is too small for {len(settings.categorical):,} features and "
        f"{settings.classes:,} classes with these settings: it needs at least {needed / 100} MB."
    )
