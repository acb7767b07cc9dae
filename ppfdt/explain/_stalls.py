"""Why each leaf has not split. It reads what the core recorded at the leaf's last check."""

import math
from dataclasses import dataclass

import numpy as np

from ppfdt._core import Tree
from ppfdt._stream.settings import Settings
from ppfdt.explain._view import Shape

# The first that applies is a leaf's reason.
REASONS = ("max_depth", "memory", "pure", "grace_period", "no_gain", "close_gains", "weak_gain")


@dataclass(frozen=True)
class Stall:
    """The leaves that wait for one reason."""

    reason: str
    leaves: int
    share: float  # of the rows, which reach them
    detail: str  # with the figures of the busiest of them


def stalls(trees: list[Tree], shapes: list[Shape]) -> list[Stall]:
    """Group the leaves of all the trees by reason, the busiest group first."""
    settings = trees[0].settings
    growth = np.concatenate([shape.growth[shape.is_leaf] for shape in shapes])
    reach = np.concatenate([shape.reach[shape.is_leaf] for shape in shapes]) / len(shapes)
    is_full = [tree.n_nodes + 2 > tree.max_nodes for tree in trees]
    reasons = classify(growth, np.repeat(is_full, [s.leaves[0] for s in shapes]), settings)
    found = []
    for code in np.unique(reasons).tolist():
        own = np.flatnonzero(reasons == code)
        detail = describe(REASONS[code], growth[own[reach[own].argmax()]], settings)
        found.append(Stall(REASONS[code], len(own), float(reach[own].sum()), detail))
    return sorted(found, key=lambda stall: -stall.share)


def bound_at_one_row(settings: Settings) -> float:
    """The Hoeffding bound, which falls with the square root of the rows counted."""
    gain_range = 1 if settings.criterion == "gini" else math.log2(settings.classes)
    return gain_range * math.sqrt(-math.log(settings.delta) / 2)


def classify(growth: np.ndarray, tree_is_full: np.ndarray, settings: Settings) -> np.ndarray:
    """Give each leaf's place in REASONS."""
    bound = bound_at_one_row(settings) / np.sqrt(np.maximum(growth["checked"], 1))
    is_young = growth["seen"] < settings.grace_period
    applies = {
        "max_depth": growth["depth"] == settings.max_depth,
        "memory": tree_is_full | (growth["slot"] < 0),
        "pure": ~is_young & (growth["first_label"] >= 0),
        "grace_period": is_young | (growth["checked"] == 0),
        "no_gain": growth["gain"] <= 0,
        "close_gains": (growth["gain"] - growth["runner_up"] <= bound) & (bound >= settings.tau),
        "weak_gain": np.ones(len(growth), bool),
    }
    return np.argmax([applies[reason] for reason in REASONS], axis=0)


def describe(reason: str, leaf: np.void, settings: Settings) -> str:
    seen, gain = int(leaf["seen"]), float(leaf["gain"])
    rows = "draws" if settings.restored else "rows"  # a row may be drawn several times
    at_one_row, tau = bound_at_one_row(settings), settings.tau
    if reason == "close_gains":
        tie = (
            f" It falls below tau={tau:g} at {at_one_row / tau * at_one_row / tau:,.0f}."
            if tau
            else ""
        )
        return (
            f"The two best gains, {gain:.3g} and {leaf['runner_up']:.3g}, differ by less than the "
            f"Hoeffding bound, {at_one_row / math.sqrt(leaf['checked']):.3g} after "
            f"{leaf['checked']:,} {rows}.{tie}"
        )
    small_tie = ", or it is a tie in a leaf that few rows reach" * settings.linear
    return {
        "max_depth": f"It is at max_depth={settings.max_depth}.",
        "memory": f"max_memory_mb={settings.max_memory_mb} leaves no room to count or to split.",
        "pure": f"All the {seen:,} {rows} that it has counted are of one class.",
        "grace_period": (
            f"It has counted {seen:,} {rows}, and is checked at {leaf['due']:,} "
            f"(grace_period={settings.grace_period})."
        ),
        "no_gain": f"No split had any gain after {leaf['checked']:,} {rows}.",
        "weak_gain": f"Chance could give its best gain, {gain:.3g}{small_tie}.",
    }[reason]
