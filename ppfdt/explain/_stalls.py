"""Why each leaf has not split: what holds it back now, or else the verdict of its last check."""

from dataclasses import dataclass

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


def stalls(engine: Engine) -> list[Stall]:
    """Group the leaves of all the trees by reason, the busiest group first."""
    groups: dict[str, list[tuple[float, Grower, int]]] = {}
    for grower in engine.growers:
        reach = reach_of(grower.tree) / len(engine.growers)
        for leaf, reason in reasons(grower):
            groups.setdefault(reason, []).append((float(reach[leaf]), grower, leaf))
    found = []
    for reason, leaves in groups.items():
        _, grower, leaf = max(leaves, key=lambda entry: entry[0])
        detail = describe(reason, grower, leaf, engine.settings)
        found.append(Stall(reason, len(leaves), sum(entry[0] for entry in leaves), detail))
    return sorted(found, key=lambda stall: -stall.share)


def reasons(grower: Grower) -> list[tuple[int, str]]:
    tree, settings = grower.tree.arrays(), grower.settings
    leaves = np.flatnonzero(tree.nodes["left"] == np.arange(len(tree.nodes)))
    growth, history = grower.node_arrays()["growth"][leaves], tree.history[leaves]
    blocked = {
        "max_depth": history["depth"] == settings.max_depth,
        "memory": (len(tree.nodes) + 2 > grower.max_nodes) | (growth["slot"] < 0),
        "grace_period": growth["rows"] < settings.grace_period,
        "pure": growth["only_label"] >= 0,
    }
    names = np.select(list(blocked.values()), list(blocked), np.take(VERDICTS, history["verdict"]))
    return list(zip(leaves.tolist(), names.tolist(), strict=True))


def describe(reason: str, grower: Grower, leaf: int, settings: Settings) -> str:
    growth, gain = grower.node_arrays()["growth"][leaf], grower.tree.arrays().history["gain"][leaf]
    rows = "draws" if settings.restored else "rows"  # a row may be drawn several times
    counted, checked = f"{growth['rows']:,} {rows}", f"{growth['last_check']:,} {rows}"
    close = (
        f"The two best gains, {gain:.3g} and {growth['runner_up']:.3g}, differ by less than the "
        f"Hoeffding bound, {grower.rule.bound(growth['last_check']):.3g} after {checked}."
    )
    tie_rows = f"{grower.rule.tie_rows(grower.tree.clock):,.0f}"
    return {
        "max_depth": f"It is at max_depth={settings.max_depth}.",
        "memory": f"max_memory_mb={settings.max_memory_mb} leaves no room to count or to split.",
        "pure": f"All the {counted} that it has counted are of one class.",
        "grace_period": (
            f"It has counted {counted}, and is checked at {growth['next_check']:,} "
            f"(grace_period={settings.grace_period})."
        ),
        "no_gain": f"No split had any gain after {checked}.",
        "close_gains": close
        + f" With tau={settings.tau:g} that is a tie at {tie_rows}." * (settings.tau > 0),
        "tie": f"{close} That is a tie, which this late in the stream waits for {tie_rows}.",
        "weak_gain": f"Chance could give its best gain, {gain:.3g}.",
        "held_out": (
            "A deeper tree did no better on rows held out from the start of the stream. It is "
            f"checked again at {growth['next_check']:,} rows."
        ),
    }.get(reason, "")
