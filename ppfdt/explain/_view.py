"""One tree of a fitted model, copied out of the core, with the text of its rules and nodes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from ppfdt._estimator import StreamClassifier
from ppfdt._input.checks import is_whole, require
from ppfdt._learning.sources import source_for
from ppfdt._output.display import counted
from ppfdt._owners.committee import Model, experts_of, read_as
from ppfdt._scoring.importance import reach_of
from ppfdt._scoring.pool import Scorer
from ppfdt._tree.predictor import TreePredictor
from ppfdt.explain._cuts import ColumnFormat
from ppfdt.explain._resolution import DATE_STEPS, NUMBER_STEPS, NodeValues, find_resolution
from ppfdt.explain._rules import TextLimits, categorical_rules, clipped_name, numeric_rules
from ppfdt.noise import Noise


def learner_of(model: Any) -> Model:
    """Give what a fitted estimator has learnt, and refuse anything else."""
    if not isinstance(model, StreamClassifier):
        raise TypeError(
            "model must be a PPFDTClassifier or a PPFDTForestClassifier, not a "
            f"{type(model).__name__}."
        )
    return model._fitted()


class NodeTable:
    """A copy of a tree's nodes, with totals over the leaves below each. Arrays are [node] first.

    Attributes
    ----------
    nodes, history, members
        As in `TreeArrays`.
    centres, spreads : [node][feature]
        By which a node standardises its rows.
    left
        The left child. The right one is `left + 1`, and a leaf is its own child.
    is_leaf, is_linear
        The second marks the leaves that answer by their linear model.
    reach
        The share of the stream's rows that reaches the node.
    n_leaves
    class_shares : [node][class]
    top_class
        The code of the commonest class, after class weights.
    """

    def __init__(self, tree: TreePredictor) -> None:
        arrays = tree.arrays()
        counts = arrays.counts
        self.nodes = arrays.nodes.copy()
        self.history = arrays.history.copy()
        self.members = arrays.members.copy()
        self.centres = arrays.scalings[:, 0].copy()
        self.spreads = 1 / arrays.scalings[:, 1]
        self.left = self.nodes["left"]
        self.is_leaf = self.left == np.arange(len(counts))
        self.is_linear = self.is_leaf & (self.nodes["uses_model"] > 0)
        self.reach = reach_of(tree)

        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        self.n_leaves = self.is_leaf.astype(np.int64)
        for node in np.flatnonzero(~self.is_leaf)[::-1].tolist():  # children follow their parent
            children = slice(self.left[node], self.left[node] + 2)
            self.n_leaves[node] = self.n_leaves[children].sum()
            shares[node] = self.reach[children] @ shares[children] / (self.reach[node] or 1)
        self.class_shares = shares
        weighted = np.where(self.is_leaf[:, None], counts, shares) * arrays.class_weights
        self.top_class = weighted.argmax(axis=1)

    def answer_kind(self, leaf: int) -> str:
        return "linear model" if self.is_linear[leaf] else "majority"


@dataclass(frozen=True)
class Branch:
    """A node that is shown, and the rule that leads to it from its parent."""

    node: int
    parent: int | None
    depth: int
    rule: str
    is_end: bool  # a leaf, or a subtree that the depth limit hides


class TreeView:
    """One tree of a model, as it treats original rows or noisy ones."""

    def __init__(self, model: Model, scorer: Scorer, tree: int, noisy: bool) -> None:
        n_trees = len(scorer.trees)
        allowed = f"from 0 to {n_trees - 1}" if n_trees > 1 else "0"
        require(is_whole(tree, 0, n_trees - 1), "tree", allowed, tree)
        experts = experts_of(model, scorer)
        by_tree = [
            (learner, expert, weight)
            for learner, expert, weight in experts
            for _ in expert.predictor.trees
        ]
        learner, self.expert, weight = by_tree[tree]
        predictor = self.expert.predictor
        self.tree = scorer.trees[tree]
        self.table = NodeTable(self.tree)
        self.schema = learner.scoring_schema
        self.classes = learner.labels.classes.tolist()
        self.settings = learner.settings
        self.restores = noisy and bool(predictor.priors)  # such a row is routed as an original
        self.noisy_cuts = noisy and not predictor.priors
        self.cuts = self.table.nodes["cuts"][:, int(self.noisy_cuts)]
        self.mixture_votes = bool(predictor.blend.weights[int(noisy), :, 1:].any())

        is_cut = ~self.table.is_leaf & (self.table.nodes["categorical"] == 0)
        self.cut_nodes = np.flatnonzero(is_cut).tolist()
        self.formats = {
            column: ColumnFormat(self._resolution(column), self.schema.dates.get(column))
            for column in set(self.table.nodes["feature"][is_cut].tolist())
        }

        self.notes = self._notes(noisy)
        if n_trees > 1:
            note = f"This is tree {tree} of {n_trees}, whose answers are averaged."
            if len(experts) > 1:
                share = percent(weight / len(predictor.trees))
                note += f" It is from {counted(learner.n_seen, 'row')}, and weighs {share}."
            self.notes.insert(0, note)

    @classmethod
    def of(cls, model: Any, tree: int, perturbed: bool | Noise | None) -> Self:
        """View a tree of a fitted estimator."""
        learner = learner_of(model)
        noisy, _ = model._noise_and_threads(perturbed)
        return read_as(learner, noisy, lambda scorer: cls(learner, scorer, tree, bool(noisy)))

    def _resolution(self, column: int) -> Fraction | None:
        """Give the step of a column's values, if the model has seen them without noise."""
        if self.settings.channel.variance[column] or not source_for(self.settings).feeds_trees:
            return None
        table = self.table
        cuts = np.where(table.nodes["feature"] == column, self.cuts, np.nan)
        nodes = NodeValues(table.centres[:, column], table.spreads[:, column], cuts)
        steps = DATE_STEPS if column in self.schema.dates else NUMBER_STEPS
        return find_resolution(self.expert.predictor.stream_stats, column, nodes, steps)

    def _notes(self, noisy: bool) -> list[str]:
        """Say what else, beside this tree's leaves, has a part in a prediction."""
        settings = self.settings
        notes = []
        if self.restores:
            notes.append("The rules apply to a noisy row's expected original, not to its values.")
        if not source_for(settings).feeds_trees and self.mixture_votes:
            notes.append("Predictions come from a mixture, which this tree only imitates.")
        elif self.mixture_votes:
            notes.append("A mixture votes beside the leaf, and can overrule it.")
        if settings.undoes_flips:
            notes.append(
                "A leaf's shares are of the labels as reported. The answer allows for that."
            )
        if noisy and settings.offsets.any():
            notes.append("The cuts are those for noisy rows, shifted by the threshold rule.")
        return notes

    def legend(self) -> list[str]:
        """Say how to read the cuts and the class that is shown at a node, and add the notes."""
        lines = []
        n_linear = int(self.table.is_linear.sum())
        if n_linear:
            leaves = f"{n_linear:,} of {counted(self.table.n_leaves[0], 'leaf', 'leaves')}"
            lines.append(f"A linear model answers at {leaves}, not always with the class shown.")
        if self.settings.class_weight is not None:
            lines.append("Class weights choose the class shown. Its share is unweighted.")
        if any(self.short_cut(node) != self.cuts[node] for node in self.cut_nodes):
            lines.append("Cuts are shortened, for values with no more decimals than those learnt.")
        return lines + self.notes

    def bounds(self, column: int) -> tuple[float, float]:
        """Give the range that a value is clipped to before it is routed."""
        if self.noisy_cuts:
            return -math.inf, math.inf
        channel = self.settings.channel
        return float(channel.low[column]), float(channel.high[column])

    def short_cut(self, node: int) -> float:
        """Give the number that is printed for a node's cut."""
        column = int(self.table.nodes["feature"][node])
        cut = float(self.cuts[node])
        low, high = self.bounds(column)
        short = self.formats[column].shorten(cut)
        # A cut of the exact splitter is one of the values, so it is as short as they are.
        is_a_value = self.settings.splitter == "bst"
        # The bounds are values too, once rows are clipped, but need not be multiples of the step.
        passes_a_bound = any((bound > cut) != (bound > short) for bound in (low, high))
        return cut if is_a_value or passes_a_bound else short

    def rules(self, node: int, limits: TextLimits, exact: bool = False) -> tuple[str, str]:
        """Give the rules that lead to a split's left and right child. `exact` keeps the cut."""
        split = self.table.nodes[node]
        column = int(split["feature"])
        name = limits.feature(self.schema, column)
        if split["categorical"]:
            left_codes = set(self.table.members[node].tolist())
            return categorical_rules(name, self.schema.categories[column], left_codes, limits)

        cut = float(self.cuts[node]) if exact else self.short_cut(node)
        missing_right = bool(split["missing_right"])
        if cut == math.inf and missing_right:
            return f"{name} is present", f"{name} is missing"
        column_format = self.formats[column]
        if limits.all_digits:
            cut_text = column_format.text(cut)
        else:
            cut_text = column_format.brief_text(cut, self.table.spreads[node, column])
        name = clipped_name(name, cut, self.bounds(column), column_format.text)
        return numeric_rules(name, cut_text, missing_right)

    def branches(self, max_depth: int | None, limits: TextLimits) -> Iterator[Branch]:
        """Go through the nodes down to a depth, each before its left and then its right side."""
        valid = max_depth is None or is_whole(max_depth, 0)
        require(valid, "max_depth", "None or a whole number of at least 0", max_depth)
        stack: list[tuple[int, int | None, int, str]] = [(0, None, 0, "all rows")]
        while stack:
            node, parent, depth, rule = stack.pop()
            is_end = bool(self.table.is_leaf[node]) or depth == max_depth
            yield Branch(node, parent, depth, rule, is_end)
            if not is_end:
                left = int(self.table.left[node])
                left_rule, right_rule = self.rules(node, limits)
                stack.append((left + 1, node, depth + 1, right_rule))
                stack.append((left, node, depth + 1, left_rule))

    def describe(self, branch: Branch, limits: TextLimits) -> list[str]:
        """Say what an end is, then which class leads at the node, and how many rows reach it."""
        table = self.table
        node = branch.node
        top = table.top_class[node]
        facts = [
            f"{table.class_shares[node, top]:.0%} class {limits.value(self.classes[top])}",
            f"{percent(table.reach[node])} of rows",
        ]
        if table.is_leaf[node]:
            return [f"leaf {node}, by {table.answer_kind(node)}", *facts]
        if branch.is_end:
            return [f"… {counted(table.n_leaves[node], 'leaf', 'leaves')}", *facts]
        return facts


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def threshold_notes(classes: list[Any], thresholds: list[float | None]) -> list[str]:
    """Give a sentence for each class that has a decision threshold."""
    return [
        f"{label!r} is predicted when its probability is above {threshold:.12g}."
        for label, threshold in zip(classes, thresholds, strict=False)
        if threshold is not None
    ]
