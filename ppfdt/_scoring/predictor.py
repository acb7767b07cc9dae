"""A finished model: trees, frozen priors, and the weights that blend their answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppfdt._priors.frozen import FrozenPriors
from ppfdt._priors.layout import Sample
from ppfdt._priors.sampled.mixture import SampledMixture
from ppfdt._scoring.flips import Flips
from ppfdt._scoring.importance import importances
from ppfdt._scoring.leaves import add_probabilities, find_indices
from ppfdt._tree.predictor import TreePredictor
from ppfdt.noise._channel import Bounds

DOUBTFUL = 1.5  # times weaker than the evidence seems, from which a model says so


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
    """How the members' answers are averaged. They are the trees, and then the two mixtures."""

    weights: np.ndarray  # [original, noisy][complete, with gaps][member]
    sharpness: np.ndarray  # [original, noisy]: the power that the average is raised to
    class_priors: np.ndarray  # [class], in proportion to its share of the stream
    class_factors: np.ndarray  # [class]: multiply the mixtures' answers, as class weights do
    doubt: np.ndarray = np.zeros(1)  # the base rate's weight beside the average, before the power

    @property
    def base_rate(self) -> np.ndarray:
        shares = self.class_priors * self.class_factors
        return shares / shares.sum()

    @property
    def log_priors(self) -> np.ndarray:
        return np.log(np.maximum(self.class_priors * self.class_factors, 1e-300))


TREES_ALONE = Blend(np.tile([1.0, 0, 0], (2, 2, 1)), np.ones(2), np.ones(0), np.ones(0))


@dataclass(slots=True)
class Predictor:
    """Scores encoded rows, and holds no rule of learning. Infinity raises OverflowError."""

    trees: list[TreePredictor]
    bounds: Bounds  # that original rows are clipped to
    record: Record
    priors: FrozenPriors | None = None
    blend: Blend = TREES_ALONE
    flips: Flips | None = None  # if the members have learnt private labels as they were reported

    @property
    def mixture_votes(self) -> bool:
        """Whether a mixture has a part in the answers for original rows."""
        return bool(self.priors and self.blend.weights[0, :, 1:].any())

    @property
    def is_doubtful(self) -> bool:
        """Whether a lack of evidence pulls the answers a good way to the base rate."""
        mixture = self.priors.histogram if self.priors else None
        if isinstance(mixture, SampledMixture):
            return bool(mixture.cooling[0] > DOUBTFUL)
        trust = (1 - self.blend.doubt[0]) * (self.flips.trust if self.flips else 1)
        return bool(trust < 1 / DOUBTFUL)

    def probabilities(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        if self.priors and (noisy or self.mixture_votes):
            out = self._blended(X, noisy, self.priors)
        else:
            out = self.tree_probabilities(X, noisy)
        if self.blend.doubt:
            out += self.blend.doubt * (self.blend.base_rate - out)
        if self.priors and (power := self.blend.sharpness[int(noisy)]) != 1:
            out **= power
            out /= out.sum(axis=1, keepdims=True)
        return self.flips.undo(out) if self.flips else out

    def classes(self, X: np.ndarray, noisy: bool, out: np.ndarray) -> None:
        if self.flips or self.blend.doubt:
            out[:] = self.probabilities(X, noisy).argmax(axis=1)
        elif self.priors and (noisy or self.mixture_votes):
            out[:] = self._blended(X, noisy, self.priors).argmax(axis=1)
        elif len(self.trees) > 1:
            out[:] = self.tree_probabilities(X, noisy).argmax(axis=1)
        else:
            find_indices(self.trees[0], X, self.bounds, noisy, False, out)

    def leaves(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        """Give each row's leaf in each tree."""
        if noisy and self.priors:
            X, noisy = self.expected_originals(X), False
        out = np.empty((len(self.trees), len(X)), np.int32)
        for tree, own in zip(self.trees, out, strict=True):
            find_indices(tree, X, self.bounds, noisy, True, own)
        return out.T

    def expected_originals(self, X: np.ndarray) -> np.ndarray:
        """Give E[original | report], which uses no label."""
        assert self.priors
        sample, log_priors = self.priors.layout.project(X), np.log(self.blend.class_priors)
        shares = {k: own.on_reports(sample, log_priors) for k, own in self.priors.mixtures.items()}
        return self.priors.expected(X, sample, shares)

    def tree_probabilities(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        out = np.zeros((len(X), self.trees[0].classes))
        for tree in self.trees:
            add_probabilities(tree, X, self.bounds, noisy, out)
        if len(self.trees) > 1:
            out /= len(self.trees)
        return out

    def answers(
        self, X: np.ndarray, sample: Sample, noisy: bool, asked: Sequence[bool]
    ) -> dict[int, np.ndarray]:
        """Give the probabilities of the members that are asked."""
        priors, blend, found = self.priors, self.blend, {}
        assert priors
        if not noisy:
            if asked[0]:
                found[0] = self.tree_probabilities(X, False)
            for index, mixture in priors.mixtures.items():
                if asked[index + 1]:
                    found[index + 1] = mixture.on_originals(sample, blend.log_priors)
            return found
        shares, log_priors = {}, np.log(blend.class_priors)
        for index, mixture in priors.mixtures.items():
            if asked[index + 1] or (asked[0] and priors.shares[index]):
                shares[index] = mixture.on_reports(sample, log_priors)
        if asked[0]:  # the trees know only originals
            found[0] = self.tree_probabilities(priors.expected(X, sample, shares), False)
        for member in (index + 1 for index in shares if asked[index + 1]):
            found[member] = own = shares[member - 1]
            if (blend.class_factors != 1).any():
                own *= blend.class_factors
                own /= own.sum(axis=1, keepdims=True)
        return found

    def n_leaves(self) -> int:
        return sum((tree.n_nodes + 1) // 2 for tree in self.trees)

    def importances(self) -> np.ndarray:
        return importances(self.trees)

    def memory_bytes(self) -> int:
        trees = sum(array.nbytes for tree in self.trees for array in tree.arrays())
        return trees + (self.priors.memory_bytes() if self.priors else 0)

    def _blended(self, X: np.ndarray, noisy: bool, priors: FrozenPriors) -> np.ndarray:
        sample = priors.layout.project(X, None if noisy else self.bounds)
        gaps, (complete, with_gaps) = priors.has_gaps(sample), self.blend.weights[int(noisy)]
        if not gaps.any():
            return self._average(X, sample, noisy, complete)
        out = np.empty((len(X), self.trees[0].classes))
        for rows, weights in ((~gaps, complete), (gaps, with_gaps)):
            if rows.any():
                out[rows] = self._average(X[rows], sample[rows], noisy, weights)
        return out

    def _average(self, X: np.ndarray, sample: Sample, noisy: bool, weights: Any) -> np.ndarray:
        answers = self.answers(X, sample, noisy, (weights > 0).tolist())
        out, *others = (np.multiply(own, weights[k], out=own) for k, own in answers.items())
        for own in others:
            out += own
        return out
