"""The paper's algorithm, as slowly and literally as it is written. It shares no code with ppfdt."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

EQUAL = 1e-10  # gains this close differ only by rounding

CDFS = {
    "gaussian": lambda r, width: stats.norm.cdf(r, scale=width),
    "uniform": lambda r, width: stats.uniform.cdf(r, -width, 2 * width),
    "laplace": lambda r, width: stats.laplace.cdf(r, scale=width),
}


def impurity(counts, criterion):
    """Equations 1 and 6, or the Gini index."""
    shares = [count / sum(counts) for count in counts if count]
    if criterion == "gini":
        return 1 - sum(share**2 for share in shares)
    return -sum(share * math.log2(share) for share in shares)


def gain(left, right, criterion="entropy"):
    """Equations 2 and 3, from the class counts on each side."""
    if not sum(left) or not sum(right):
        return 0.0
    whole = [a + b for a, b in zip(left, right, strict=True)]
    after = sum(sum(side) / sum(whole) * impurity(side, criterion) for side in (left, right))
    return impurity(whole, criterion) - after


def first_best(gains):
    """Give the index of the first gain that equals the largest, but for rounding."""
    return next(index for index, value in enumerate(gains) if value > max(gains) - EQUAL)


@dataclass
class Node:
    """A leaf with all its rows or, once it has children, a split."""

    counts: list
    rows: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    feature: int = -1
    cut: float = math.nan
    missing_left: bool = False
    children: tuple = ()


class PaperTree:
    """The paper's tree, for noise of one law with a width for each column."""

    def __init__(self, law, widths, classes, *, threshold, criterion, delta, tau, grace_period):
        self.cdf = CDFS[law]
        self.widths = widths
        self.classes = classes
        self.threshold = threshold
        self.criterion = criterion
        self.delta = delta
        self.tau = tau
        self.grace_period = grace_period
        self.root = Node([0] * classes)

    def goes_left(self, w, feature, t):
        """Equation 7 for each noisy value and candidate. With no offset, t itself goes left."""
        if self.widths[feature] == 0:
            return w <= t
        probability = 1 - self.cdf(w - t, self.widths[feature])
        return (probability > self.threshold) | ((self.threshold == 0.5) & (w == t))

    def leaves(self, X, noisy):
        """Give each row's leaf."""
        leaves = [None] * len(X)
        pending = [(self.root, np.arange(len(X)))]
        while pending:
            node, rows = pending.pop()
            if not node.children:
                for row in rows:
                    leaves[row] = node
            elif len(rows):
                x = X[rows, node.feature].astype(float)
                left = self.goes_left(x, node.feature, node.cut) if noisy else x <= node.cut
                left = np.where(np.isnan(x), node.missing_left, left)
                pending += zip(node.children, (rows[left], rows[~left]), strict=True)
        return leaves

    def predict(self, X, noisy):
        return [int(np.argmax(leaf.counts)) for leaf in self.leaves(X, noisy)]

    def fit(self, W, y):
        leaves = self.leaves(W, True)
        for index, label in enumerate(y):
            leaf = leaves[index]
            leaf.rows.append(W[index].astype(float))
            leaf.labels.append(label)
            leaf.counts[label] += 1
            if len(leaf.rows) % self.grace_period == 0 and len(set(leaf.labels)) > 1:
                self.check(leaf)
                if leaf.children:
                    leaves = self.leaves(W, True)
        return self

    def best_cut(self, leaf, feature):
        """Equation 5 with each observed value as t, and missing values right, then left.

        Returns the gain, the cut, both sides' class counts, and whether missing values go left.
        """
        w = np.array(leaf.rows)[:, feature]
        missing = np.isnan(w)
        is_class = np.eye(self.classes, dtype=int)[leaf.labels]
        cuts = np.unique(w[~missing])
        candidates = [(0.0, math.nan, None, False)]
        left = self.goes_left(w[None, :], feature, cuts[:, None])
        for side in (False, True) if missing.any() else (None,):
            left[:, missing] = bool(side)
            on_left = (left @ is_class).tolist()  # [cut][class]
            on_right = (~left @ is_class).tolist()
            for cut, left_counts, right_counts in zip(cuts, on_left, on_right, strict=True):
                missing_left = sum(left_counts) >= sum(right_counts) if side is None else side
                sides = left_counts, right_counts
                candidates.append((gain(*sides, self.criterion), cut, sides, missing_left))
        return candidates[first_best([candidate[0] for candidate in candidates])]

    def check(self, leaf):
        """Equation 4. Not splitting is a candidate with no gain."""
        candidates = [self.best_cut(leaf, j) for j in range(len(self.widths))]
        gains = [candidate[0] for candidate in candidates]
        second, best = sorted([0.0, *gains])[-2:]
        span = 1 if self.criterion == "gini" else math.log2(self.classes)
        epsilon = math.sqrt(span**2 * math.log(1 / self.delta) / (2 * len(leaf.rows)))
        if best > EQUAL and (best - second > epsilon or epsilon < self.tau):
            leaf.feature = first_best(gains)
            _, leaf.cut, sides, leaf.missing_left = candidates[leaf.feature]
            leaf.children = tuple(Node(side) for side in sides)

    def outline(self):
        """Each split's (feature, cut) and each leaf's class counts, by its path from the root."""
        by_path = {}
        pending = [("", self.root)]
        while pending:
            path, node = pending.pop()
            by_path[path] = (node.feature, node.cut) if node.children else node.counts
            pending += zip((path + "L", path + "R"), node.children, strict=False)
        return by_path
