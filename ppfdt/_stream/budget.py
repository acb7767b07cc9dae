"""Share out the memory cap among held rows, the mixture and the trees."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ppfdt._core import Grower
from ppfdt._input.rare import MAX_CATEGORIES
from ppfdt._priors.gaussian.tuning import FULL_COVARIANCE, MOST_COMPONENTS
from ppfdt._priors.histogram.grid import BINS, CELLS
from ppfdt._priors.histogram.mixture import table_bytes
from ppfdt._priors.histogram.tuning import MOST_COMPONENTS as MOST_HISTOGRAMS
from ppfdt._priors.layout import Layout, block_size
from ppfdt._priors.sampled.grid import bins_for
from ppfdt._priors.sampled.tally import MOST_MARKS, report_bytes
from ppfdt._priors.sampled.tuning import JOINT_PLACES
from ppfdt._priors.tuning import WINDOW_ROWS
from ppfdt._stream.settings import Settings
from ppfdt._stream.tuning import BRIEF_WARM_UP, FEWEST_ROWS, LEVEL_VALUES

MB = 2**20
UNLIMITED = 2**60


class CapTooSmall(ValueError):
    settings: Settings  # that do not fit


@dataclass(frozen=True)
class Budget:
    """The most of each thing that a model may hold."""

    warm_up: int  # rows held back at the start
    window: int  # recent rows that the priors may be fitted to; under sampling, distinct reports
    block: int  # the side of a covariance block
    components: int  # per class, in the Gaussian mixture
    histograms: int  # the same in the histogram mixture, which 0 leaves out
    nodes: int  # per tree, as are the next two
    slots: int  # leaves with counters
    pool_bytes: int  # that nodes, slots and the values of search trees share
    places: int = 0  # for the effects of each categorical column's rarer categories


def held_row_bytes(settings: Settings) -> int:
    return 8 * len(settings.categorical) + 12  # with its label and its weight


def most_held(settings: Settings) -> int:
    if settings.replayed and not settings.adapt_to_drift:
        return min(max(LEVEL_VALUES // len(settings.categorical), BRIEF_WARM_UP), WINDOW_ROWS)
    return WINDOW_ROWS if settings.restored else BRIEF_WARM_UP


def for_draws(settings: Settings, cap: int) -> tuple[Budget, int]:
    """Rows and Gaussians get up to a quarter each, and histograms an eighth. Give their bytes."""
    block, components, histograms, mixture, row = 8, 0, 0, 0, held_row_bytes(settings)
    if settings.restored:
        units = np.maximum(settings.channel.deviation, 1)  # any will do, to learn the sizes
        for largest in (FULL_COVARIANCE, 32, 16, 8):
            block = block_size(settings.categorical, largest)
            layout = Layout(settings.channel, settings.categorical, units, units, block)
            if components := cap // 4 // (settings.classes * layout.component_bytes()):
                break
        components = min(max(components, 1), MOST_COMPONENTS)
        histograms, tables = histograms_within(settings, cap // 8, 0, BINS)
        mixture = settings.classes * (components * layout.component_bytes() + 16) + tables
        row += layout.row_bytes()
    rows = min(max(cap // 4 // row, FEWEST_ROWS), most_held(settings))
    warm_up = min(rows, BRIEF_WARM_UP) if settings.adapt_to_drift else rows
    budget = Budget(warm_up, rows * settings.restored, block, components, histograms, 0, 0, 0)
    return budget, rows * row + mixture


def for_sampling(settings: Settings, cap: int, reported: int) -> tuple[Budget, int]:
    """Reports get up to a quarter, and the mixture as much. Give their bytes."""
    row, report = held_row_bytes(settings), report_bytes(reported)
    warm_up = min(max(cap // 8 // row, FEWEST_ROWS), BRIEF_WARM_UP)
    reports = max(min(cap // 4 // report, JOINT_PLACES // reported), warm_up)
    bins = bins_for(settings.channel)
    histograms, tables = histograms_within(settings, cap // 4, 1, bins)
    marginals = 8 * settings.classes * len(settings.categorical) * max(bins, CELLS)
    counts = reports * report + marginals * (2 + MOST_MARKS * settings.adapt_to_drift)
    return Budget(warm_up, reports, 8, 0, histograms, 0, 0, 0), warm_up * row + counts + tables


def histograms_within(settings: Settings, room: int, fewest: int, bins: int) -> tuple[int, int]:
    """Give the most components that each class can have, and their bytes."""
    for count in range(MOST_HISTOGRAMS, 0, -1):
        size = table_bytes(len(settings.categorical), count * settings.classes, bins)
        if size <= room or count == fewest:
            return count, size
    return 0, 0


def share_out(settings: Settings, cap: int, tree_units: tuple[int, ...]) -> Budget | None:
    """The trees get what the rows and the priors leave."""
    if sampling := settings.channel.sampling:
        budget, taken = for_sampling(settings, cap, sampling.reported)
    else:
        budget, taken = for_draws(settings, cap)
    room = (cap - taken) // len(settings.tree_ids) - tree_units[3]
    place = 4 * int(settings.categorical.sum()) * (settings.classes + 1) * settings.linear
    places = place and min(max(room, 0) // 8 // place, MAX_CATEGORIES)
    return with_trees(replace(budget, places=places), room - places * place, tree_units)


def with_trees(budget: Budget, room: int, tree_units: tuple[int, ...]) -> Budget | None:
    """Divide each tree's room between nodes and counters."""
    node, slot, row_values, _ = tree_units
    if room < 3 * node + slot + FEWEST_ROWS * row_values:
        return None
    if row_values:  # search trees, nodes and slots draw on one pool, so that none is short early
        nodes = min(room // node, 2**31 - 2)
        slots = min(room // slot, nodes)
    else:
        nodes = min(max(3, min(room // 3, room - slot) // node), 2**31 - 2)
        slots = min((room - nodes * node) // slot, nodes)
    return replace(budget, nodes=nodes, slots=slots, pool_bytes=room)


def spare_bytes(budget: Budget, growers: list[Grower]) -> int:
    """The room that each tree can give up without losing a split."""
    node, slot, row_values, _ = growers[0].unit_bytes()
    nodes = max(3, *(grower.tree.n_nodes for grower in growers)) * node
    least = max(3 * nodes, nodes + slot)
    if row_values:
        least = max(grower.memory_bytes() for grower in growers) + FEWEST_ROWS * row_values
    return max(tree_room(budget, growers[0]) - least, 0)


def tree_room(budget: Budget, grower: Grower) -> int:
    node, slot, _, _ = grower.unit_bytes()
    return min(budget.pool_bytes, budget.nodes * node + budget.slots * slot)


def least_cap(settings: Settings, megabytes: float) -> float:
    """Give this cap, or else about the least above it that would do."""
    units = Grower(settings).unit_bytes()
    while not share_out(settings, int(min(megabytes * MB, UNLIMITED)), units):
        hundredths = round(megabytes * 100)
        megabytes = (hundredths + 1 + hundredths // 50) / 100
    return megabytes


def plan(settings: Settings) -> Budget:
    """Budget a model, or refuse a cap that is too small and say what would do."""
    megabytes, units = settings.max_memory_mb, Grower(settings).unit_bytes()
    cap = UNLIMITED if megabytes is None else int(min(megabytes * MB, UNLIMITED))
    if budget := share_out(settings, cap, units):
        return budget
    needed = least_cap(settings, max(math.ceil(cap / MB * 100), 1) / 100)
    error = CapTooSmall(
        f"max_memory_mb={megabytes:g} is too small for {len(settings.categorical):,} features and "
        f"{settings.classes:,} classes with these settings: it needs at least {needed} MB."
    )
    error.settings = settings
    raise error
