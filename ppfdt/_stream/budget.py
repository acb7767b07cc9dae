"""Share out the memory cap among held rows, the mixture and the trees."""

import math
from dataclasses import dataclass

from ppfdt._core import Tree
from ppfdt._priors.gaussian.layout import FULL_COVARIANCE, block_shape, category_counts
from ppfdt._stream.settings import Settings

MB = 2**20
UNLIMITED = 2**60
WINDOW_ROWS = 16384  # that a mixture is fitted to
BRIEF_WARM_UP = 1024  # rows held back where no mixture needs them, or where change is expected
FEWEST_ROWS = 64
MOST_COMPONENTS = 16  # per class


@dataclass(frozen=True)
class Budget:
    """The most of each thing that a model may hold."""

    warm_up: int  # rows held back at the start
    window: int  # recent rows that the mixture may be fitted to
    block: int  # the side of a covariance block
    components: int  # per class
    nodes: int  # per tree, as are the next two
    slots: int  # leaves with counters
    pool_bytes: int  # that search trees share with the nodes and slots


def held_row_bytes(settings: Settings) -> int:
    return 8 * len(settings.categorical) + 4


def window_row_bytes(settings: Settings, block: int) -> int:
    categorical = int(settings.categorical.sum())
    blocks, size = block_shape(len(settings.categorical) - categorical, block)
    return 4 * (blocks * size + max(1, categorical) + 1)


def component_bytes(settings: Settings, block: int) -> int:
    """Five float64 matrices (two of moments, a basis, its inverse, the vote) and two float32."""
    blocks, size = block_shape(int((~settings.categorical).sum()), block)
    categories = max(1, sum(category_counts(settings.noise, settings.categorical)))
    return blocks * size * (48 * size + 56) + 48 * categories + 40


def share_out(settings: Settings, cap: int, tree_units: tuple[int, ...]) -> Budget | None:
    """Give a quarter at most to rows, a quarter to the mixture, and the rest to the trees."""
    block, components, row = FULL_COVARIANCE, 0, held_row_bytes(settings)
    if settings.restored:
        for block in (FULL_COVARIANCE, 32, 16, 8):
            components = cap // 4 // (settings.classes * component_bytes(settings, block))
            if components:
                break
        components = min(max(components, 1), MOST_COMPONENTS)
        row += window_row_bytes(settings, block)
    most_rows = WINDOW_ROWS if settings.restored else BRIEF_WARM_UP
    rows = min(max(cap // 4 // row, FEWEST_ROWS), most_rows)
    warm_up = min(rows, BRIEF_WARM_UP) if settings.adapt_to_drift else rows
    cap -= rows * row + components * settings.classes * component_bytes(settings, block)
    cap -= 16 * settings.classes * settings.restored

    node, slot, entry, fixed = tree_units
    room = cap // settings.trees - fixed
    counters = slot + entry * FEWEST_ROWS * len(settings.categorical)
    if room < 3 * node + counters:
        return None
    if entry:  # search trees, nodes and slots draw on one pool, so that none is short early
        nodes, pool = min(room // node, 2**31 - 2), room
        slots = min(room // slot, nodes)
    else:
        nodes, pool = min(max(3, min(room // 3, room - slot) // node), 2**31 - 2), 0
        slots = min((room - nodes * node) // slot, nodes)
    return Budget(warm_up, rows * settings.restored, block, components, nodes, slots, pool)


def plan(settings: Settings) -> Budget:
    """Budget a model, or refuse a cap that is too small and say what would do."""
    megabytes, units = settings.max_memory_mb, Tree(settings).unit_bytes()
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
