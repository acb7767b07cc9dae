"""A finished model: trees, a frozen prior, and the weights that blend their answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppfdt._priors.base import FrozenPrior, Sample
from ppfdt._scoring.leaves import add_probabilities, find_indices
from ppfdt._tree.predictor import TreePredictor
from ppfdt.noise._channel import Bounds


class DriftEvent(NamedTuple):
    """One replaced subtree. Positions count rows from the start of the stream."""

    position: int  # where the change was detected
    onset: int  # where it is thought to have begun
    depth: int  # of the subtree's root: 0 is the whole tree
    leaves: int  # that were dropped


class Record(NamedTuple):
    """What is known of the stream that a model has learnt."""

    rows: int
    centre: np.ndarray  # [feature], of its first rows
    spread: np.ndarray
    events: list[DriftEvent]


class Blend(NamedTuple):
    """How the answers of a prior and of the trees are averaged."""

    vote: float  # the prior's weight, on original rows without gaps
    trees_on_noisy: float  # the trees' weight, on noisy rows without gaps
    trees_on_gaps: float  # and on those with gaps
    class_priors: np.ndarray  # [class], in proportion to its share of the stream
    class_factors: np.ndarray  # [class]: multiply the prior's answers, as class weights do

    @property
    def log_priors(self) -> np.ndarray:
        return np.log(np.maximum(self.class_priors * self.class_factors, 1e-300))


@dataclass(slots=True)
class Predictor:
    """Scores encoded rows, and holds no rule of learning. Infinity raises OverflowError."""

    trees: list[TreePredictor]
    bounds: Bounds  # that original rows are clipped to
    record: Record
    prior: FrozenPrior | None = None
    blend: Blend = Blend(0, 1, 1, np.ones(0), np.ones(0))  # noqa: RUF009

    def probabilities(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        if noisy and self.prior:
            return self._noisy_probabilities(X, self.prior)
        out = self.tree_probabilities(X, noisy)
        if self.prior and self.blend.vote:
            self.prior.vote(X, self.bounds, self.blend.log_priors, self.blend.vote, out)
        return out

    def classes(self, X: np.ndarray, noisy: bool, out: np.ndarray) -> None:
        if len(self.trees) > 1 or (self.prior and (noisy or self.blend.vote)):
            out[:] = self.probabilities(X, noisy).argmax(axis=1)
        else:
            find_indices(self.trees[0], X, self.bounds, noisy, False, out)

    def leaves(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        """Give each row's leaf in each tree."""
        if noisy and self.prior:
            X, noisy = self.expected_originals(X, self.prior.project(X)), False
        out = np.empty((len(self.trees), len(X)), np.int32)
        for tree, own in zip(self.trees, out, strict=True):
            find_indices(tree, X, self.bounds, noisy, True, own)
        return out.T

    def expected_originals(self, X: np.ndarray, sample: Sample) -> np.ndarray:
        """Give E[original | report], which uses no label."""
        assert self.prior
        shares = self.prior.class_posteriors(sample, self.blend.class_priors)
        return self.prior.expected(X, sample, shares)

    def tree_probabilities(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        out = np.zeros((len(X), self.trees[0].classes))
        for tree in self.trees:
            add_probabilities(tree, X, self.bounds, noisy, out)
        if len(self.trees) > 1:
            out /= len(self.trees)
        return out

    def n_leaves(self) -> int:
        return sum((tree.n_nodes + 1) // 2 for tree in self.trees)

    def memory_bytes(self) -> int:
        trees = sum(array.nbytes for tree in self.trees for array in tree.arrays())
        return trees + (self.prior.memory_bytes() if self.prior else 0)

    def _noisy_probabilities(self, X: np.ndarray, prior: FrozenPrior) -> np.ndarray:
        """Ask the prior about the report, and the trees about the expected original."""
        blend, sample = self.blend, prior.project(X)
        shares, gaps = prior.class_posteriors(sample, blend.class_priors), prior.has_gaps(sample)
        trees = None
        if blend.trees_on_noisy or gaps.any():
            trees = self.tree_probabilities(prior.expected(X, sample, shares), False)
        if (blend.class_factors != 1).any():
            shares *= blend.class_factors
            shares /= shares.sum(axis=1, keepdims=True)
        if trees is None:
            return shares
        weight = np.where(gaps[:, None], blend.trees_on_gaps, blend.trees_on_noisy)
        return shares + weight * (trees - shares)
