"""A tree as indented rules."""

from typing import Any

from ppfdt.explain._rules import TextLimits
from ppfdt.explain._view import TreeView
from ppfdt.noise import Noise

DEEPEST_INDENT = 30  # or the text of a very deep tree would grow with the square of its depth


def to_text(
    model: Any, *, max_depth: int | None = 10, tree: int = 0, perturbed: bool | Noise | None = None
) -> str:
    """Give a tree's rules, one line to a node.

    A cut is shortened where the model can tell that a column's values are whole, have a few
    decimals or are dates: ``395.99997`` becomes ``395``, which splits whole numbers alike. Any
    other cut, such as one on a noisy column, is written exactly. Dates are in UTC.

    Lines that begin with ``#`` say what else has a part in a prediction.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier
    max_depth : int or None, default=10
        A subtree below this depth takes one line. None shows every node.
    tree : int, default=0
        Which of a forest's trees.
    perturbed : bool or Noise, default=None
        Whether to show the rules for noisy rows. None takes the model's `perturbed`.

    Returns
    -------
    str

    Examples
    --------
    >>> from ppfdt import PPFDTClassifier
    >>> model = PPFDTClassifier.paper().fit([[1.0], [2.0], [2.0], [2.0]] * 50, list("abbb") * 50)
    >>> print(to_text(model))
    x[0] <= 1: leaf 1, by majority; 100% class 'a'; 25.0% of rows
    x[0] > 1 or missing: leaf 2, by majority; 100% class 'b'; 75.0% of rows
    """
    view = TreeView.of(model, tree, perturbed)
    limits = TextLimits()
    lines = [f"# {note}" for note in view.legend()]
    for branch in view.branches(max_depth, limits):
        indent = "|   " * min(branch.depth - 1, DEEPEST_INDENT)
        if branch.depth - 1 > DEEPEST_INDENT:
            indent += f"[depth {branch.depth}] "
        if branch.is_end:
            lines.append(f"{indent}{branch.rule}: {'; '.join(view.describe(branch, limits))}")
        elif branch.depth:
            lines.append(indent + branch.rule)
    return "\n".join(lines)
