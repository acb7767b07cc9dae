"""The memory plan: share `max_memory_mb` out between a model's source and its trees.

A tree's room goes to nodes and to slots. A slot holds the split counters of one leaf, so a leaf
without one still predicts but cannot split.
"""

import math
from dataclasses import replace
from typing import NamedTuple, Self

from ppfdt._core import Grower
from ppfdt._input.rare import MAX_CATEGORIES
from ppfdt._learning.budget import MB, Budget
from ppfdt._learning.settings import Settings
from ppfdt._learning.sources import source_for
from ppfdt._learning.tuning import MIN_ROWS

UNLIMITED = 2**60  # bytes
MIN_NODES = 3  # a root and its two children
MAX_NODES = 2**31 - 2  # since their indices are int32


class CapTooSmall(ValueError):
    """No model with these settings fits under `max_memory_mb`."""

    settings: Settings


class UnitBytes(NamedTuple):
    """The sizes of a tree's parts."""

    node: int
    slot: int
    row_values: int  # that one row may add to a slot. Only the "bst" splitter has any
    fixed: int  # whatever the size of the tree

    @classmethod
    def of(cls, grower: Grower) -> Self:
        return cls(*grower.unit_bytes())


def plan(settings: Settings) -> Budget:
    """Budget a model, or refuse a cap that is too small and say what would do."""
    megabytes = settings.max_memory_mb
    cap = UNLIMITED if megabytes is None else _in_bytes(megabytes)
    budget = share_out(settings, cap, UnitBytes.of(Grower(settings)))
    if budget:
        return budget
    hundredths = max(math.ceil(cap / MB * 100), 1)
    needed = least_cap(settings, hundredths / 100)
    error = CapTooSmall(
        f"max_memory_mb={megabytes:g} is too small for {len(settings.categorical):,} features and "
        f"{settings.classes:,} classes with these settings: it needs at least {needed} MB."
    )
    error.settings = settings
    raise error


def share_out(settings: Settings, cap: int, unit_bytes: UnitBytes) -> Budget | None:
    """Let the source take its part of `cap` bytes, and the trees the rest. None if too few."""
    budget, source_bytes = source_for(settings).budget_within(settings, cap)
    room = (cap - source_bytes) // len(settings.tree_ids) - unit_bytes.fixed
    n_categorical = int(settings.categorical.sum())
    if settings.linear and n_categorical:  # up to an eighth goes to the effects of rare categories
        effect_row_bytes = 4 * n_categorical * (settings.classes + 1)
        n_effect_rows = min(max(room, 0) // 8 // effect_row_bytes, MAX_CATEGORIES)
        budget = replace(budget, places=n_effect_rows)
        room -= n_effect_rows * effect_row_bytes
    return with_trees(budget, room, unit_bytes)


def with_trees(budget: Budget, room: int, unit_bytes: UnitBytes) -> Budget | None:
    """Divide each tree's `room` bytes between nodes and slots. None if it could not split once."""
    node, slot, row_values, _ = unit_bytes
    if room < MIN_NODES * node + slot + MIN_ROWS * row_values:
        return None
    if row_values:  # search trees, nodes and slots draw on one pool, so that none is short early
        nodes = min(room // node, MAX_NODES)
        slots = min(room // slot, nodes)
    else:  # nodes get a third, and slots the rest
        node_room = min(room // 3, room - slot)
        nodes = min(max(MIN_NODES, node_room // node), MAX_NODES)
        slots = min((room - nodes * node) // slot, nodes)
    return replace(budget, nodes=nodes, slots=slots, pool_bytes=room)


def tree_room(budget: Budget, grower: Grower) -> int:
    """Give the bytes that each tree can use under a budget."""
    node, slot, _, _ = UnitBytes.of(grower)
    return min(budget.pool_bytes, budget.nodes * node + budget.slots * slot)


def spare_bytes(budget: Budget, growers: list[Grower]) -> int:
    """Give the room that each tree can give up without losing a split."""
    node, slot, row_values, _ = UnitBytes.of(growers[0])
    if row_values:
        least_room = max(grower.memory_bytes() for grower in growers) + MIN_ROWS * row_values
    else:  # the room in which `with_trees` would allow the nodes of the largest tree
        node_room = max(MIN_NODES, *(grower.tree.n_nodes for grower in growers)) * node
        least_room = max(3 * node_room, node_room + slot)
    return max(tree_room(budget, growers[0]) - least_room, 0)


def least_cap(settings: Settings, megabytes: float) -> float:
    """Give this cap if it is enough, or else the least that is, to within 2%."""
    unit_bytes = UnitBytes.of(Grower(settings))
    while not share_out(settings, _in_bytes(megabytes), unit_bytes):
        hundredths = round(megabytes * 100)
        megabytes = (hundredths + 1 + hundredths // 50) / 100
    return megabytes


def _in_bytes(megabytes: float) -> int:
    return int(min(megabytes * MB, UNLIMITED))
