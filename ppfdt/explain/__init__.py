"""Read a model: its rules as text or a picture, the path behind one prediction, and its state."""

from ppfdt.explain._graphviz import to_graphviz
from ppfdt.explain._path import DecisionPath, decision_path
from ppfdt.explain._picture import plot_tree
from ppfdt.explain._summary import Summary, summary
from ppfdt.explain._text import to_text

__all__ = [
    "DecisionPath",
    "Summary",
    "decision_path",
    "plot_tree",
    "summary",
    "to_graphviz",
    "to_text",
]
