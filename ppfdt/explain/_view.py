"""One tree of a model, copied out of the core, and the words for its nodes."""

from collections.abc import Iterator
from dataclasses import dataclass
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
from ppfdt.explain._rules import Room, categorical_rules, leading_digits, numeric_rules
from ppfdt.noise import Noise


def learner_of(model: Any) -> Model:
    if not isinstance(model, StreamClassifier):
        raise TypeError(
            "model must be a PPFDTClassifier or a PPFDTForestClassifier, not a "
            f"{type(model).__name__}."
        )
    return model._fitted()


class Shape:
    """A tree's structure, and what each node holds when its leaves are taken together."""

    def __init__(self, tree: TreePredictor) -> None:
        arrays = tree.arrays()
        self.nodes, self.history = arrays.nodes.copy(), arrays.history.copy()
        self.members, self.scales = arrays.members.copy(), arrays.scalings[:, 1].copy()
        self.left, counts = self.nodes["left"], arrays.counts
        self.is_leaf = self.left == np.arange(len(counts))
        self.is_linear = self.is_leaf & (self.nodes["uses_model"] > 0)
        self.reach = reach_of(tree)

        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        self.leaves = self.is_leaf.astype(np.int64)
        for node in np.flatnonzero(~self.is_leaf)[::-1].tolist():  # children follow their parent
            sides = slice(self.left[node], self.left[node] + 2)
            self.leaves[node] = self.leaves[sides].sum()
            shares[node] = self.reach[sides] @ shares[sides] / (self.reach[node] or 1)
        self.shares = shares
        weighted = np.where(self.is_leaf[:, None], counts, shares) * arrays.class_weights
        self.top = weighted.argmax(axis=1)


@dataclass(frozen=True)
class Branch:
    """A node that is shown, and the rule that leads to it from its parent."""

    node: int
    parent: int | None
    depth: int
    rule: str
    is_end: bool  # a leaf, or a subtree that the depth limit hides


class View:
    """One tree, as it treats original rows or noisy ones."""

    def __init__(self, model: Model, scorer: Scorer, tree: int, noisy: bool) -> None:
        last, experts = len(scorer.trees) - 1, experts_of(model, scorer)
        require(is_whole(tree, 0, last), "tree", f"from 0 to {last}" if last else "0", tree)
        learner, self.expert, share = [own for own in experts for _ in own[1].predictor.trees][tree]
        self.tree, predictor = scorer.trees[tree], self.expert.predictor
        self.shape = Shape(self.tree)
        self.schema, self.classes = learner.scoring_schema, learner.labels.classes.tolist()
        self.settings = learner.settings
        self.restores = noisy and bool(predictor.priors)  # such a row is routed as an original
        self.noisy_cuts = noisy and not predictor.priors
        self.mixture_votes = bool(predictor.blend.weights[int(noisy), :, 1:].any())
        self.notes = self._notes(noisy)
        if last:
            place = f"This is tree {tree} of {last + 1}, whose answers are averaged."
            if len(experts) > 1:
                share /= len(predictor.trees)
                place += (
                    f" It is from {counted(learner.n_seen, 'row')}, and weighs {percent(share)}."
                )
            self.notes.insert(0, place)

    @classmethod
    def of(cls, model: Any, tree: int, perturbed: bool | Noise | None) -> Self:
        learner, noisy = learner_of(model), model._scoring(perturbed)[0]
        return read_as(learner, noisy, lambda scorer: cls(learner, scorer, tree, bool(noisy)))

    def _notes(self, noisy: bool) -> list[str]:
        """Say what else, beside this tree's leaves, has a part in a prediction."""
        settings, notes = self.settings, []
        if self.restores:
            notes.append("The rules apply to a noisy row's expected original, not to its values.")
        if not source_for(settings).feeds_trees and self.mixture_votes:
            notes.append("The answer is a mixture's, which this tree imitates.")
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
        """Give the notes, and say how to read the class that is shown at a node."""
        lines, linear = [], int(self.shape.is_linear.sum())
        if linear:
            share = f"{linear:,} of {counted(self.shape.leaves[0], 'leaf', 'leaves')}"
            lines.append(f"A linear model answers at {share}, not always with the class shown.")
        if self.settings.class_weight is not None:
            lines.append("Class weights choose the class shown. Its share is unweighted.")
        return lines + self.notes

    def bounds(self, j: int) -> tuple[float, float]:
        """What a value is clipped to before it is routed."""
        if self.noisy_cuts:
            return -np.inf, np.inf
        return float(self.settings.channel.low[j]), float(self.settings.channel.high[j])

    def cut(self, node: int) -> float:
        return float(self.shape.nodes["cuts"][node, int(self.noisy_cuts)])

    def rules(self, node: int, room: Room) -> tuple[str, str]:
        """Give the rules that lead to a split's left child and to its right one."""
        split = self.shape.nodes[node]
        j, cut = int(split["feature"]), self.cut(node)
        name = room.feature(self.schema, j)
        if split["categorical"]:
            members = set(self.shape.members[node].tolist())
            return categorical_rules(name, self.schema.categories[j], members, room)
        exact = room.all_digits or not np.isfinite(cut)
        written = repr(cut) if exact else leading_digits(cut, 1 / self.shape.scales[node, j])
        return numeric_rules(name, cut, written, self.bounds(j), bool(split["missing_right"]))

    def branches(self, max_depth: int | None, room: Room) -> Iterator[Branch]:
        """Go through the nodes down to a depth, each before its left and then its right side."""
        valid = max_depth is None or is_whole(max_depth, 0)
        require(valid, "max_depth", "None or a whole number of at least 0", max_depth)
        waiting: list[tuple[int, int | None, int, str]] = [(0, None, 0, "all rows")]
        while waiting:
            node, parent, depth, rule = waiting.pop()
            is_end = bool(self.shape.is_leaf[node]) or depth == max_depth
            yield Branch(node, parent, depth, rule, is_end)
            if not is_end:
                left, rules = int(self.shape.left[node]), self.rules(node, room)
                waiting += [(left + side, node, depth + 1, rules[side]) for side in (1, 0)]

    def describe(self, branch: Branch, room: Room) -> list[str]:
        """Say how an end answers, then which class leads at the node, and how busy it is."""
        shape, node = self.shape, branch.node
        top = shape.top[node]
        facts = [
            f"{shape.shares[node, top]:.0%} class {room.value(self.classes[top])}",
            f"{percent(shape.reach[node])} of rows",
        ]
        if shape.is_leaf[node]:
            return [f"leaf {node}, by {answer_kind(shape, node)}", *facts]
        hidden = [f"… {counted(shape.leaves[node], 'leaf', 'leaves')}"]
        return hidden * branch.is_end + facts


def answer_kind(shape: Shape, leaf: int) -> str:
    return "linear model" if shape.is_linear[leaf] else "majority"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def threshold_notes(classes: list[Any], thresholds: list[float | None]) -> list[str]:
    return [
        f"{label!r} is predicted when its probability is above {threshold:.12g}."
        for label, threshold in zip(classes, thresholds, strict=False)
        if threshold is not None
    ]
