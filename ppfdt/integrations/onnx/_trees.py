"""Walk the trees and ask their leaves, as `_scoring/leaves.pyx` does.

The walk is a loop of gathers. ONNX's own tree operators are of no use here: onnxruntime loads
them by recursion, which a deep tree overflows, and the older ones give only float32.
"""

from collections.abc import Sequence

import numpy as np

from ppfdt._tree.predictor import TreeArrays, TreePredictor
from ppfdt._tree.weights import indicator_part, square_part
from ppfdt.integrations.onnx._graph import DOUBLE, INT64, Graph
from ppfdt.integrations.onnx._inputs import LARGEST, MISSING, Chunk


def frequencies(tree: TreeArrays, is_only_tree: bool) -> np.ndarray:
    """Give each node's weighted class frequencies, smoothed so that none is zero."""
    weights = tree.class_weights
    counts = tree.counts * weights
    smoothing = weights[weights > 0].min()
    totals = counts.cumsum(axis=1)[:, -1:]  # summed in the core's order, so that ties stay ties
    shares = (counts + smoothing / len(weights)) * (1 / (totals + smoothing))
    if is_only_tree:  # one tree picks its class before the smoothing, which may round a lead away
        best = np.arange(len(counts)), counts.argmax(axis=1)
        shares[best] = np.nextafter(shares[best], 2)
    return shares


class Forest:
    """One or more trees, with their nodes numbered as one list."""

    def __init__(self, g: Graph, predictors: Sequence[TreePredictor], rows: Chunk) -> None:
        trees = [predictor.arrays() for predictor in predictors]
        self.g = g
        self.trees = trees
        self.rows = rows
        self.most_effects = predictors[0].max_effect_rows
        sizes = [len(tree.nodes) for tree in trees]
        self.roots = np.cumsum([0, *sizes[:-1]])
        self.joined = TreeArrays(*map(np.concatenate, zip(*trees, strict=True)))
        self.nodes = self.joined.nodes
        self.left = self.nodes["left"] + np.repeat(self.roots, sizes)
        self.is_leaf = self.left == np.arange(len(self.left))

    def probabilities(self) -> str:
        """Give the mean of the trees' answers, as [row][class]."""
        g = self.g
        rows = self.rows
        classes = len(self.trees[0].bias)
        # Each feature twice: with its missing values below every cut, and with them above.
        twice = [g("Where", rows.missing, end, rows.values) for end in (-np.inf, np.inf)]
        values = g("Concat", *twice, axis=1)
        depth = int(self.joined.history["depth"].max())

        def add_tree(tree: str, total: str) -> tuple[bool, str]:
            node = g("Expand", g("Gather", self.roots, tree), rows.count)
            if depth:
                node = g.fold(depth, node, INT64, lambda _, node: self._step(node, values))
            leaf = g("Gather", np.cumsum(self.is_leaf) - 1, node)  # its number among the leaves
            return True, g("Add", total, self._answer(tree, leaf))

        zeros = g("Expand", np.zeros((1, 1)), g("Concat", rows.count, [classes], axis=0))
        return g("Div", g.fold(len(self.trees), zeros, DOUBLE, add_tree), float(len(self.trees)))

    def _step(self, node: str, values: str) -> tuple[str, str]:
        """Take each row one level down, and tell whether any moved. A leaf leads to itself."""
        g = self.g
        nodes = self.nodes
        order = self.rows.order
        by_category = nodes["categorical"] != 0
        columns = np.argsort(order)[nodes["feature"]] + len(order) * (nodes["missing_right"] > 0)
        cuts = np.where(self.is_leaf | by_category, np.inf, nodes["cuts"][:, 0].clip(max=LARGEST))
        column = g("Unsqueeze", g("Gather", columns, node), [1])
        value = g("Squeeze", g("GatherElements", values, column, axis=1), [1])
        right = g("Greater", value, g("Gather", cuts, node))
        if by_category.any():
            right = g("Or", right, self._is_no_member(node, value, by_category))
        child = g("Add", g("Gather", self.left, node), g("Cast", right, to=INT64))
        any_moved = g("Greater", g.sum(g("Sub", child, node), 0), 0)
        return any_moved, child

    def _is_no_member(self, node: str, value: str, by_category: np.ndarray) -> str:
        """Mark the rows that a split by category sends right.

        Each node has a run of flags: one per code up to its last member, and one for the rest.
        """
        g = self.g
        members = self.joined.members.astype(np.int64)
        members[~by_category] = -1
        last_flag = members.max(axis=1) + 1
        lengths = last_flag + 1
        starts = np.cumsum(lengths) - lengths
        flags = np.repeat(by_category, lengths)
        flags[(starts[:, None] + members)[members >= 0]] = False
        code = g("Cast", g.clip(value, 0.0, g("Gather", last_flag.astype(float), node)), to=INT64)
        return g("Gather", flags, g("Add", g("Gather", starts, node), code))

    def _answer(self, tree: str, leaf: str) -> str:
        """Give [row][class] from each row's leaf: its class frequencies, or its linear model's."""
        g = self.g
        is_only_tree = len(self.trees) == 1
        table = np.concatenate([frequencies(arrays, is_only_tree) for arrays in self.trees])
        by_counts = g("Gather", table[self.is_leaf], leaf)
        uses_model = self.nodes["uses_model"][self.is_leaf] > 0
        if not uses_model.any():
            return by_counts
        by_model = g("Softmax", self._logits(tree, leaf), axis=1)
        return g("Where", g("Gather", uses_model[:, None], leaf), by_model, by_counts)

    def _logits(self, tree: str, leaf: str) -> str:
        """Give the logits of the leaves' linear models, which `_tree/predictor.pxd` lays out."""
        g = self.g
        rows = self.rows
        scalings = self.joined.scalings[self.is_leaf][:, :, rows.order]
        weights = self.joined.weights[self.is_leaf]  # [leaf][class][input]
        limits = self.trees[0].limits.astype(np.float64)[rows.order]
        biases = np.array([arrays.bias for arrays in self.trees], np.float64)

        def gathered(table: np.ndarray, index: str) -> str:
            return g("Cast", g("Gather", table, index), to=DOUBLE)

        def weighted_sum(table: np.ndarray, inputs: str) -> str:
            of_leaf = gathered(table[:, :, rows.order], leaf)  # [row][class][feature]
            return g.sum(g("Mul", of_leaf, g("Unsqueeze", inputs, [1])), 2)

        centred = g("Sub", rows.values, g("Gather", scalings[:, 0], leaf))
        z = g("Mul", centred, g("Gather", scalings[:, 1], leaf))
        z = g("Where", rows.missing, 0.0, g.clip(z, -limits, limits))
        intercepts = weights[:, :, len(rows.order)]
        terms = [weighted_sum(weights, z), gathered(intercepts, leaf), g("Gather", biases, tree)]
        square_weights = square_part(weights, self.trees[0])
        if square_weights.size:
            squares = g("Mul", g("Sub", g("Mul", z, z), 1.0), (limits > 0) / 2)  # (z^2 - 1) / 2
            terms.append(weighted_sum(square_weights, squares))
        if len(self.joined.effects):
            terms.append(self._effects(tree))
        if len(rows.coded):
            table = indicator_part(weights, self.trees[0]).mT
            _, per_leaf, classes = table.shape
            per_column = per_leaf // len(rows.coded)
            leaf_start = g("Unsqueeze", g("Mul", leaf, per_leaf), [1])
            column_starts = g("Add", leaf_start, np.arange(0, per_leaf, per_column))
            indicators = g("Add", column_starts, g("Min", rows.codes, per_column - 1))
            terms.append(g.sum(gathered(table.reshape(-1, classes), indicators), 1))
        return g("Sum", *terms)

    def _effects(self, tree: str) -> str:
        """Add up the effects of the categories that have no indicator, which all leaves share."""
        g = self.g
        effects = self.joined.effects  # [slot][categorical feature][class], tree after tree
        n_slots, n_coded, classes = effects.shape
        sizes = np.array([len(arrays.effects) for arrays in self.trees])
        first_rare_code = self.joined.members.shape[1] - 1
        rare_codes = g("Sub", self.rows.codes, first_rare_code)
        slots = g("Mod", rare_codes, self.most_effects)
        is_rare = g("And", g("GreaterOrEqual", rare_codes, 0), g("Less", self.rows.codes, MISSING))
        has_effect = g("And", is_rare, g("Less", slots, g("Gather", sizes, tree)))
        slots = g("Add", slots, g("Gather", np.cumsum(sizes) - sizes, tree))
        slots = g("Where", has_effect, slots, n_slots)  # an added slot of zeros
        indices = g("Add", g("Mul", slots, n_coded), np.arange(n_coded))
        table = np.pad(effects, [(0, 1), (0, 0), (0, 0)]).reshape(-1, classes)
        return g.sum(g("Cast", g("Gather", table, indices), to=DOUBLE), 1)
