"""A tree as indented rules."""

from typing import Any

from ppfdt.explain._rules import Room
from ppfdt.explain._view import View
from ppfdt.noise import Noise

DEEPEST_INDENT = 30  # or the text of a very deep tree would grow with the square of its depth


def to_text(
    model: Any, *, max_depth: int | None = 10, tree: int = 0, perturbed: bool | Noise | None = None
) -> str:
    """Give a tree's rules, one line to a node. Each cut is printed exactly.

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
    x[0] <= 1.0: leaf 1, by majority; 100% class 'a'; 25.0% of rows
    x[0] > 1.0 or missing: leaf 2, by majority; 100% class 'b'; 75.0% of rows
    """
    view, room = View.of(model, tree, perturbed), Room()
    lines = [f"# {note}" for note in view.legend()]
    for branch in view.branches(max_depth, room):
        indent = "|   " * min(branch.depth - 1, DEEPEST_INDENT)
        if branch.depth - 1 > DEEPEST_INDENT:
            indent += f"[depth {branch.depth}] "
        if branch.is_end:
            lines.append(f"{indent}{branch.rule}: {'; '.join(view.describe(branch, room))}")
        elif branch.depth:
            lines.append(indent + branch.rule)
    return "\n".join(lines)
