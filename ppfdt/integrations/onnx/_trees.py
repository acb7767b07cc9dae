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


def frequencies(tree: TreeArrays, alone: bool) -> np.ndarray:
    """Give each node's weighted class frequencies, smoothed so that none is zero."""
    weights = tree.class_weights
    counts, smoothing = tree.counts * weights, weights[weights > 0].min()
    totals = counts.cumsum(axis=1)[:, -1:]  # summed in the core's order, so that ties stay ties
    shares = (counts + smoothing / len(weights)) * (1 / (totals + smoothing))
    if alone:  # one tree picks its class before the smoothing, which may round a lead away
        best = np.arange(len(counts)), counts.argmax(axis=1)
        shares[best] = np.nextafter(shares[best], 2)
    return shares


class Forest:
    """One or more trees, with their nodes numbered as one list."""

    def __init__(self, g: Graph, predictors: Sequence[TreePredictor], rows: Chunk) -> None:
        trees = [each.arrays() for each in predictors]
        self.g, self.trees, self.rows, self.most_places = g, trees, rows, predictors[0].most_places
        sizes = [len(tree.nodes) for tree in trees]
        self.roots = np.cumsum([0, *sizes[:-1]])
        self.joined = TreeArrays(*map(np.concatenate, zip(*trees, strict=True)))
        self.nodes = self.joined.nodes
        self.left = self.nodes["left"] + np.repeat(self.roots, sizes)
        self.is_leaf = self.left == np.arange(len(self.left))

    def probabilities(self) -> str:
        g, rows, classes = self.g, self.rows, len(self.trees[0].bias)
        # Each feature twice: with its missing values below every cut, and with them above.
        twice = [g("Where", rows.missing, end, rows.values) for end in (-np.inf, np.inf)]
        values = g("Concat", *twice, axis=1)
        depth = int(self.joined.history["depth"].max())

        def add_tree(tree: str, total: str) -> tuple[bool, str]:
            at = g("Expand", g("Gather", self.roots, tree), rows.count)
            if depth:
                at = g.fold(depth, at, INT64, lambda _, at: self._step(at, values))
            leaf = g("Gather", np.cumsum(self.is_leaf) - 1, at)
            return True, g("Add", total, self._answer(tree, leaf))

        zeros = g("Expand", np.zeros((1, 1)), g("Concat", rows.count, [classes], axis=0))
        return g("Div", g.fold(len(self.trees), zeros, DOUBLE, add_tree), float(len(self.trees)))

    def _step(self, at: str, values: str) -> tuple[str, str]:
        """Take each row one level down, and tell whether any moved. A leaf leads to itself."""
        g, nodes, order = self.g, self.nodes, self.rows.order
        by_category = nodes["categorical"] != 0
        columns = np.argsort(order)[nodes["feature"]] + len(order) * (nodes["missing_right"] > 0)
        cuts = np.where(self.is_leaf | by_category, np.inf, nodes["cuts"][:, 0].clip(max=LARGEST))
        column = g("Unsqueeze", g("Gather", columns, at), [1])
        value = g("Squeeze", g("GatherElements", values, column, axis=1), [1])
        right = g("Greater", value, g("Gather", cuts, at))
        if by_category.any():
            right = g("Or", right, self._is_no_member(at, value, by_category))
        below = g("Add", g("Gather", self.left, at), g("Cast", right, to=INT64))
        return g("Greater", g.total(g("Sub", below, at), 0), 0), below

    def _is_no_member(self, at: str, value: str, by_category: np.ndarray) -> str:
        """Each node has a run of flags: one per code up to its last member, one for the rest."""
        g, members = self.g, self.joined.members.astype(np.int64)
        members[~by_category] = -1
        last = members.max(axis=1) + 1
        starts = np.cumsum(last + 1) - (last + 1)
        flags = np.repeat(by_category, last + 1)
        flags[(starts[:, None] + members)[members >= 0]] = False
        code = g("Cast", g.clip(value, 0.0, g("Gather", last * 1.0, at)), to=INT64)
        return g("Gather", flags, g("Add", g("Gather", starts, at), code))

    def _answer(self, tree: str, leaf: str) -> str:
        g, trees = self.g, self.trees
        table = np.concatenate([frequencies(each, len(trees) == 1) for each in trees])
        counted = g("Gather", table[self.is_leaf], leaf)
        uses_model = self.nodes["uses_model"][self.is_leaf] > 0
        if not uses_model.any():
            return counted
        modelled = g("Softmax", self._logits(tree, leaf), axis=1)
        return g("Where", g("Gather", uses_model[:, None], leaf), modelled, counted)

    def _logits(self, tree: str, leaf: str) -> str:
        g, trees, rows = self.g, self.trees, self.rows
        scalings = self.joined.scalings[self.is_leaf][:, :, rows.order]
        weights = self.joined.weights[self.is_leaf]
        limits, classes = trees[0].limits.astype(np.float64), weights.shape[1]

        def gathered(table: np.ndarray, index: str) -> str:
            return g("Cast", g("Gather", table, index), to=DOUBLE)

        centred = g("Sub", rows.values, g("Gather", scalings[:, 0], leaf))
        z = g("Mul", centred, g("Gather", scalings[:, 1], leaf))
        z = g("Where", rows.missing, 0.0, g.clip(z, -limits[rows.order], limits[rows.order]))
        products = g("Mul", gathered(weights[:, :, rows.order], leaf), g("Unsqueeze", z, [1]))
        terms = [
            g.total(products, 2),
            gathered(weights[:, :, len(rows.order)], leaf),
            g("Gather", np.array([each.bias for each in trees], np.float64), tree),
        ]
        if (curves := square_part(weights, trees[0])).size:
            squares = g("Mul", g("Sub", g("Mul", z, z), 1.0), (limits[rows.order] > 0) / 2)
            own = gathered(curves[:, :, rows.order], leaf)
            terms.append(g.total(g("Mul", own, g("Unsqueeze", squares, [1])), 2))
        if len(self.joined.effects):
            terms.append(self._effects(tree))
        if len(rows.coded):
            table = indicator_part(weights, trees[0]).mT
            per_leaf, per_column = table.shape[1], table.shape[1] // len(rows.coded)
            starts = np.arange(0, per_leaf, per_column)
            first = g("Add", g("Unsqueeze", g("Mul", leaf, per_leaf), [1]), starts)
            places = g("Add", first, g("Min", rows.codes, per_column - 1))
            terms.append(g.total(gathered(table.reshape(-1, classes), places), 1))
        return g("Sum", *terms)

    def _effects(self, tree: str) -> str:
        """Add up the rarer categories' effects. The table's last row is zeros, for all the rest."""
        g, effects, first = self.g, self.joined.effects, self.joined.members.shape[1] - 1
        sizes, width = np.array([len(each.effects) for each in self.trees]), effects.shape[1]
        codes = g("Sub", self.rows.codes, first)
        places = g("Mod", codes, self.most_places)
        is_rare = g("And", g("GreaterOrEqual", codes, 0), g("Less", self.rows.codes, MISSING))
        is_known = g("And", is_rare, g("Less", places, g("Gather", sizes, tree)))
        places = g("Add", places, g("Gather", np.cumsum(sizes) - sizes, tree))
        places = g(
            "Add", g("Mul", g("Where", is_known, places, len(effects)), width), np.arange(width)
        )
        table = np.pad(effects, [(0, 1), (0, 0), (0, 0)]).reshape(-1, effects.shape[2])
        return g.total(g("Cast", g("Gather", table, places), to=DOUBLE), 1)
