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


def info(counts, criterion):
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
    after = sum(sum(side) / sum(whole) * info(side, criterion) for side in (left, right))
    return info(whole, criterion) - after


def first_best(gains):
    return next(at for at, value in enumerate(gains) if value > max(gains) - EQUAL)


@dataclass
class Node:
    counts: list
    rows: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    feature: int = -1
    cut: float = math.nan
    missing_left: bool = False
    children: tuple = ()


class PaperTree:
    def __init__(self, law, widths, classes, *, threshold, criterion, delta, tau, grace_period):
        self.cdf, self.widths, self.classes = CDFS[law], widths, classes
        self.threshold, self.criterion = threshold, criterion
        self.delta, self.tau, self.grace_period = delta, tau, grace_period
        self.root = Node([0] * classes)

    def goes_left(self, w, feature, t):
        """Equation 7 for each noisy value and candidate. With no offset, t itself goes left."""
        if self.widths[feature] == 0:
            return w <= t
        probability = 1 - self.cdf(w - t, self.widths[feature])
        return (probability > self.threshold) | ((self.threshold == 0.5) & (w == t))

    def leaves(self, X, noisy):
        found, pending = [None] * len(X), [(self.root, np.arange(len(X)))]
        while pending:
            node, rows = pending.pop()
            if not node.children:
                for row in rows:
                    found[row] = node
            elif len(rows):
                x = X[rows, node.feature].astype(float)
                left = self.goes_left(x, node.feature, node.cut) if noisy else x <= node.cut
                left = np.where(np.isnan(x), node.missing_left, left)
                pending += zip(node.children, (rows[left], rows[~left]), strict=True)
        return found

    def predict(self, X, noisy):
        return [int(np.argmax(leaf.counts)) for leaf in self.leaves(X, noisy)]

    def fit(self, W, y):
        leaves = self.leaves(W, True)
        for at, label in enumerate(y):
            leaf = leaves[at]
            leaf.rows.append(W[at].astype(float))
            leaf.labels.append(label)
            leaf.counts[label] += 1
            if len(leaf.rows) % self.grace_period == 0 and len(set(leaf.labels)) > 1:
                self.check(leaf)
                if leaf.children:
                    leaves = self.leaves(W, True)
        return self

    def best_cut(self, leaf, feature):
        """Equation 5 with each observed value as t, and missing values right, then left."""
        w = np.array(leaf.rows)[:, feature]
        missing, is_class = np.isnan(w), np.eye(self.classes, dtype=int)[leaf.labels]
        cuts, found = np.unique(w[~missing]), [(0.0, math.nan, None, False)]
        left = self.goes_left(w[None, :], feature, cuts[:, None])
        for side in (False, True) if missing.any() else (None,):
            left[:, missing] = bool(side)
            for cut, a, b in zip(
                cuts, (left @ is_class).tolist(), (~left @ is_class).tolist(), strict=True
            ):
                missing_left = sum(a) >= sum(b) if side is None else side
                found.append((gain(a, b, self.criterion), cut, (a, b), missing_left))
        return found[first_best([candidate[0] for candidate in found])]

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
        found, pending = {}, [("", self.root)]
        while pending:
            path, node = pending.pop()
            found[path] = (node.feature, node.cut) if node.children else node.counts
            pending += zip((path + "L", path + "R"), node.children, strict=False)
        return found
