"""A tree drawn with matplotlib, from left to right."""

import textwrap
from itertools import islice
from typing import Any

from ppfdt._output.display import LITERAL, new_figure
from ppfdt.explain._colours import fill
from ppfdt.explain._rules import Room
from ppfdt.explain._view import Branch, View
from ppfdt.noise import Noise

MOST_BOXES, MOST_LEVELS = 255, 20
ROOM = Room(characters=22, categories=4, all_digits=False)
LINE_CHARACTERS = 34
FONT_POINTS = 8
COLUMN_INCHES, LINE_INCHES = 2.5, 0.14


def plot_tree(
    model: Any,
    *,
    max_depth: int | None = 3,
    tree: int = 0,
    perturbed: bool | Noise | None = None,
    ax: Any = None,
) -> Any:
    """Draw a tree. It needs the ``plot`` extra, and no Graphviz.

    Long names, lists and cuts are cut short and end in an ellipsis. Nothing is rounded up.

    Parameters
    ----------
    model, tree, perturbed
        As in `to_text`.
    max_depth : int or None, default=3
        A subtree below this depth takes one box. A picture holds 255 boxes and 20 levels.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a figure of the size that the tree needs.

    Returns
    -------
    matplotlib.figure.Figure
    """
    view = View.of(model, tree, perturbed)
    branches = list(islice(view.branches(max_depth, ROOM), MOST_BOXES + 1))
    levels = 1 + max(branch.depth for branch in branches)
    if len(branches) > MOST_BOXES or levels > MOST_LEVELS:
        raise ValueError(
            f"A picture holds at most {MOST_BOXES} boxes and {MOST_LEVELS} levels. Lower "
            "max_depth (7 always fits), or use to_graphviz or to_text."
        )
    labels = {branch.node: label(view, branch) for branch in branches}
    heights, total = place(branches, labels)
    if ax is None:
        width = max(COLUMN_INCHES * levels, 5.5 * bool(view.legend()))
        ax = new_figure(width, LINE_INCHES * (total + len(view.legend())) + 0.3).subplots()

    for branch in branches:
        x, y = branch.depth, heights[branch.node]
        if branch.parent is not None:
            start = heights[branch.parent]
            elbow = [x - 1, x - 0.5, x - 0.5, x], [start, start, y, y]
            ax.plot(*elbow, color="0.55", linewidth=0.9)
        box = {"boxstyle": "round,pad=0.35", "fc": fill(view.shape, branch.node), "ec": "0.4"}
        style = {"ha": "center", "va": "center", "color": "black", "fontsize": FONT_POINTS}
        ax.text(x, y, "\n".join(labels[branch.node]), bbox=box, **style, **LITERAL)
    ax.set(xlim=(-0.5, levels - 0.5), ylim=(total, 0))
    ax.set_axis_off()
    ax.set_title("\n".join(view.legend()), loc="left", fontsize=FONT_POINTS, **LITERAL)
    return ax.figure


def label(view: View, branch: Branch) -> list[str]:
    *answer, leading_class, traffic = view.describe(branch, ROOM)
    parts = [branch.rule, f"{leading_class}; {traffic}", *answer]
    return [
        line
        for part in parts
        for line in textwrap.wrap(part, LINE_CHARACTERS, break_on_hyphens=False)
    ]


def place(branches: list[Branch], labels: dict[int, list[str]]) -> tuple[dict[int, float], float]:
    """Give each node's height and the total, in lines of text. Ends are stacked evenly."""
    pitch = max(map(len, labels.values())) + 1.2
    ends = [branch.node for branch in branches if branch.is_end]
    heights = {node: (place + 0.5) * pitch for place, node in enumerate(ends)}
    for branch in reversed(branches):  # so a node is complete before it is added to its parent
        if branch.parent is not None:
            heights[branch.parent] = heights.get(branch.parent, 0) + heights[branch.node] / 2
    return heights, pitch * len(ends)
