"""A tree in Graphviz's DOT language."""

from collections.abc import Iterable
from typing import Any

from ppfdt.explain._colours import fill_colour
from ppfdt.explain._rules import TextLimits
from ppfdt.explain._view import TreeView
from ppfdt.noise import Noise

# Graphviz reads backslash escapes and HTML entities, even within quotes.
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
LIMITS = TextLimits(characters=80, categories=32)  # keeps a label within what dot will read


def to_graphviz(
    model: Any, *, max_depth: int | None = 10, tree: int = 0, perturbed: bool | Noise | None = None
) -> str:
    """Give a tree as DOT source, for Graphviz's ``dot``. Cuts are written as in `to_text`.

    Parameters
    ----------
    model, max_depth, tree, perturbed
        As in `to_text`.

    Returns
    -------
    str
    """
    view = TreeView.of(model, tree, perturbed)
    lines = [
        "digraph tree {",
        f"  graph [rankdir=LR, fontname=Helvetica, label={quoted(view.legend())}];",
        '  node [shape=box, style="rounded,filled", fontname=Helvetica];',
        "  edge [fontname=Helvetica];",
    ]
    for branch in view.branches(max_depth, LIMITS):
        label = quoted(view.describe(branch, LIMITS))
        colour = fill_colour(view.table, branch.node)
        lines.append(f'  {branch.node} [label={label}, fillcolor="{colour}"];')
        if branch.parent is not None:
            lines.append(f"  {branch.parent} -> {branch.node} [label={quoted([branch.rule])}];")
    return "\n".join([*lines, "}", ""])


def quoted(lines: Iterable[str]) -> str:
    """Join lines into one DOT string, in which they stay plain text."""
    return '"' + "\\n".join(line.translate(ESCAPES) for line in lines) + '"'
