"""Why each leaf has not split: what holds it back now, or else the verdict of its last check."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppfdt._core import Grower
from ppfdt._learning.engine import Engine
from ppfdt._learning.settings import Settings
from ppfdt._scoring.importance import reach_of
from ppfdt._tree.growth import VERDICTS


@dataclass(frozen=True)
class Stall:
    """The leaves that wait for one reason."""

    reason: str
    leaves: int
    share: float  # of the rows, which reach them
    detail: str  # with the figures of the busiest of them


class WaitingLeaf(NamedTuple):
    """A leaf that has not split."""

    share: float  # of the rows that reach it, divided by the number of trees
    grower: Grower
    node: int


def find_stalls(engine: Engine) -> list[Stall]:
    """Group the leaves of all the trees by reason, the busiest group first."""
    groups: dict[str, list[WaitingLeaf]] = {}
    for grower in engine.growers:
        shares = reach_of(grower.tree) / len(engine.growers)
        for node, reason in reasons_by_leaf(grower).items():
            groups.setdefault(reason, []).append(WaitingLeaf(float(shares[node]), grower, node))
    stalls = []
    for reason, leaves in groups.items():
        busiest = max(leaves, key=lambda leaf: leaf.share)
        detail = describe(reason, busiest.grower, busiest.node, engine.settings)
        stalls.append(Stall(reason, len(leaves), sum(leaf.share for leaf in leaves), detail))
    return sorted(stalls, key=lambda stall: -stall.share)


def reasons_by_leaf(grower: Grower) -> dict[int, str]:
    """Give the first obstacle that each leaf has, or else the verdict of its last check."""
    tree = grower.tree.arrays()
    leaves = np.flatnonzero(tree.nodes["left"] == np.arange(len(tree.nodes)))
    growth = grower.node_arrays()["growth"][leaves]
    history = tree.history[leaves]
    is_tree_full = len(tree.nodes) + 2 > grower.max_nodes
    obstacles = {
        "max_depth": history["depth"] == grower.settings.max_depth,
        "memory": is_tree_full | (growth["slot"] < 0),
        "grace_period": growth["rows"] < grower.settings.grace_period,
        "pure": growth["only_label"] >= 0,
    }
    verdicts = np.take(VERDICTS, history["verdict"])
    reasons = np.select(list(obstacles.values()), list(obstacles), verdicts)
    return dict(zip(leaves.tolist(), reasons.tolist(), strict=True))


def describe(reason: str, grower: Grower, leaf: int, settings: Settings) -> str:
    """Put a reason into words, with one leaf's figures."""
    growth = grower.node_arrays()["growth"][leaf]
    gain = grower.tree.arrays().history["gain"][leaf]
    unit = "draws" if settings.restored else "rows"  # a row may be drawn several times
    counted = f"{growth['rows']:,} {unit}"
    checked = f"{growth['last_check']:,} {unit}"
    too_close = (
        f"The two best gains, {gain:.3g} and {growth['runner_up']:.3g}, differ by less than the "
        f"Hoeffding bound, {grower.rule.bound(growth['last_check']):.3g} after {checked}."
    )
    tie_rows = f"{grower.rule.tie_rows(grower.tree.clock):,.0f}"
    tie_ahead = f" With tau={settings.tau:g} that is a tie at {tie_rows}." if settings.tau else ""
    details = {
        "max_depth": f"It is at max_depth={settings.max_depth}.",
        "memory": f"max_memory_mb={settings.max_memory_mb} leaves no room to count or to split.",
        "pure": f"All the {counted} that it has counted are of one class.",
        "grace_period": (
            f"It has counted {counted}, and is checked at {growth['next_check']:,} "
            f"(grace_period={settings.grace_period})."
        ),
        "no_gain": f"No split had any gain after {checked}.",
        "close_gains": too_close + tie_ahead,
        "tie": f"{too_close} That is a tie, which this late in the stream waits for {tie_rows}.",
        "weak_gain": f"Chance could give its best gain, {gain:.3g}.",
        "held_out": (
            "A deeper tree did no better on rows held out from the start of the stream. It is "
            f"checked again at {growth['next_check']:,} rows."
        ),
    }
    return details.get(reason, "")
