"""A tree drawn with matplotlib, from left to right."""

import textwrap
from itertools import islice
from typing import Any

from ppfdt._output.display import LITERAL, new_figure
from ppfdt.explain._colours import fill_colour
from ppfdt.explain._rules import TextLimits
from ppfdt.explain._view import Branch, TreeView
from ppfdt.noise import Noise

MAX_BOXES = 255
MAX_LEVELS = 20
LIMITS = TextLimits(characters=22, categories=4, all_digits=False)
LINE_CHARACTERS = 34
FONT_POINTS = 8
COLUMN_INCHES = 2.5
LINE_INCHES = 0.14
LEGEND_INCHES = 5.5  # of its longest line


def plot_tree(
    model: Any,
    *,
    max_depth: int | None = 3,
    tree: int = 0,
    perturbed: bool | Noise | None = None,
    ax: Any = None,
) -> Any:
    """Draw a tree. It needs the ``plot`` extra, and no Graphviz.

    Cuts are written as in `to_text`. Long names, lists and cuts lose their ends, which an ellipsis
    marks.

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
    view = TreeView.of(model, tree, perturbed)
    branches = list(islice(view.branches(max_depth, LIMITS), MAX_BOXES + 1))
    levels = 1 + max(branch.depth for branch in branches)
    if len(branches) > MAX_BOXES or levels > MAX_LEVELS:
        raise ValueError(
            f"A picture holds at most {MAX_BOXES} boxes and {MAX_LEVELS} levels. Lower "
            "max_depth (7 always fits), or use to_graphviz or to_text."
        )
    labels = {branch.node: box_lines(view, branch) for branch in branches}
    heights, total_height = vertical_layout(branches, labels)
    legend = view.legend()
    if ax is None:
        width = max(COLUMN_INCHES * levels, LEGEND_INCHES if legend else 0)
        height = LINE_INCHES * (total_height + len(legend)) + 0.3
        ax = new_figure(width, height).subplots()

    style = {"ha": "center", "va": "center", "color": "black", "fontsize": FONT_POINTS}
    for branch in branches:
        x = branch.depth
        y = heights[branch.node]
        if branch.parent is not None:
            parent_y = heights[branch.parent]
            elbow_xs = [x - 1, x - 0.5, x - 0.5, x]
            ax.plot(elbow_xs, [parent_y, parent_y, y, y], color="0.55", linewidth=0.9)
        colour = fill_colour(view.table, branch.node)
        box = {"boxstyle": "round,pad=0.35", "fc": colour, "ec": "0.4"}
        ax.text(x, y, "\n".join(labels[branch.node]), bbox=box, **style, **LITERAL)
    ax.set(xlim=(-0.5, levels - 0.5), ylim=(total_height, 0))
    ax.set_axis_off()
    ax.set_title("\n".join(legend), loc="left", fontsize=FONT_POINTS, **LITERAL)
    return ax.figure


def box_lines(view: TreeView, branch: Branch) -> list[str]:
    """Give the text in a node's box, wrapped to its width."""
    *kind_of_end, leading_class, share_of_rows = view.describe(branch, LIMITS)
    lines = []
    for paragraph in (branch.rule, f"{leading_class}; {share_of_rows}", *kind_of_end):
        lines += textwrap.wrap(paragraph, LINE_CHARACTERS, break_on_hyphens=False)
    return lines


def vertical_layout(
    branches: list[Branch], labels: dict[int, list[str]]
) -> tuple[dict[int, float], float]:
    """Give each node's height and the picture's, in lines of text.

    The ends are stacked evenly, and a parent lies halfway between its children.
    """
    pitch = max(map(len, labels.values())) + 1.2
    ends = [branch.node for branch in branches if branch.is_end]
    heights = {node: (position + 0.5) * pitch for position, node in enumerate(ends)}
    for branch in reversed(branches):  # so a node is complete before it is added to its parent
        if branch.parent is not None:
            heights[branch.parent] = heights.get(branch.parent, 0) + heights[branch.node] / 2
    return heights, pitch * len(ends)
