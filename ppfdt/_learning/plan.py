"""Share out the memory cap between a model's source and its trees."""

import math
from dataclasses import replace

from ppfdt._core import Grower
from ppfdt._input.rare import MAX_CATEGORIES
from ppfdt._learning.budget import MB, Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources import source_for
from ppfdt._learning.tuning import FEWEST_ROWS

UNLIMITED = 2**60


class CapTooSmall(ValueError):
    settings: Settings  # that do not fit


def share_out(settings: Settings, cap: int, tree_units: tuple[int, ...]) -> Budget | None:
    """The trees get what the rows and the priors leave."""
    budget, taken = source_for(settings).budget_within(settings, cap)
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
