"""Score a chunk of rows with a model's trees and its mixture, and decide how to combine them."""

import numpy as np

from ppfdt._core import Tree
from ppfdt._priors.gaussian import originals as _vote
from ppfdt._priors.gaussian.layout import Sample
from ppfdt._priors.gaussian.stream import Restoration
from ppfdt._scoring import leaves as _predict
from ppfdt._stream.settings import Settings
from ppfdt._tree import learn as _learn

SHORT_STREAM = 2**18  # rows, up to which the mixture always votes on original rows
LEAST_GAIN = 0.005  # in accuracy on rows held out, for it to keep voting after that
FADE = 0.9  # of the evidence, each time that more is added
LEAST_TRUST = 0.05  # in the trees on noisy rows, below which they are not asked


class Scorer:
    """Reads a model and never changes it, except in `judge`. Infinity raises OverflowError."""

    def __init__(
        self, settings: Settings, trees: list[Tree], restoration: Restoration | None
    ) -> None:
        self.settings, self.trees, self.restoration = settings, trees, restoration
        self.bounds = settings.bounds()
        self.evidence = np.zeros(3)  # rows held out; those that the vote put right; put wrong

    def mixture_votes(self) -> bool:
        """Tell whether original rows get the mean of the trees' and the mixture's opinions."""
        restoration = self.restoration
        if not restoration or not self.settings.linear or not restoration.covers_every_class():
            return False
        rows, right, wrong = self.evidence
        proven = right - wrong > LEAST_GAIN * rows + 2 * np.sqrt(right + wrong)
        # Strong noise makes a long stream worth as much as a short one.
        worth = restoration.seen.sum() * min(2 * restoration.layout.signal_share, 1) ** 2
        return bool(proven or worth < SHORT_STREAM)

    def log_priors(self) -> np.ndarray:
        """The mixture's class priors, with the class weights and the tilt in them."""
        assert self.restoration
        return np.log(np.maximum(self.restoration.priors() * self._class_factors(), 1e-300))

    def probabilities(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        if noisy and self.restoration:
            return self._noisy_probabilities(X, self.restoration)
        out = self._tree_probabilities(X, noisy)
        if self.mixture_votes():
            self._add_vote(X, out)
        return out

    def classes(self, X: np.ndarray, noisy: bool, out: np.ndarray) -> None:
        if len(self.trees) > 1 or (self.restoration and (noisy or self.mixture_votes())):
            out[:] = self.probabilities(X, noisy).argmax(axis=1)
        else:
            self._find(self.trees[0], X, noisy, False, out)

    def leaves(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        """Give each row's leaf in each tree."""
        if noisy and self.restoration:
            X, noisy = self.restoration.expected_originals(X, self.restoration.project(X))[1], False
        out = np.empty((len(self.trees), len(X)), np.int32)
        for tree, own in zip(self.trees, out, strict=True):
            self._find(tree, X, noisy, True, own)
        return out.T

    def judge(self, sample: Sample, y: np.ndarray) -> None:
        """Test the predictors on rows that none has learnt, restored without their labels."""
        restoration = self.restoration
        if not restoration or not self.settings.linear or not len(y):
            return
        rows = restoration.expected_originals(restoration.layout.unproject(sample), sample)[1]
        rows[np.isinf(rows)] = np.nan
        opinion = self._tree_probabilities(rows, False)
        before = opinion.argmax(axis=1) == y
        self._add_vote(rows, opinion)
        after = opinion.argmax(axis=1) == y
        found = [len(y), (after & ~before).sum(), (before & ~after).sum()]
        self.evidence = FADE * self.evidence + found
        for tree in self.trees:
            _learn.judge(tree, rows, y)

    def _class_factors(self) -> np.ndarray:
        tilt = sum(tree.stream_arrays()["tilt"].astype(float) for tree in self.trees)
        return self.trees[0].weights() * np.exp(np.clip(tilt / len(self.trees), -30, 30))

    def _find(self, tree: Tree, X: np.ndarray, noisy: bool, leaves: bool, out: np.ndarray) -> None:
        if not _predict.find_indices(tree, X, None if noisy else self.bounds, noisy, leaves, out):
            raise OverflowError("a row holds infinity")

    def _tree_probabilities(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        out = np.zeros((len(X), self.settings.classes))
        for tree in self.trees:
            if not _predict.add_probabilities(tree, X, None if noisy else self.bounds, noisy, out):
                raise OverflowError("a row holds infinity")
        if len(self.trees) > 1:
            out /= len(self.trees)
        return out

    def _add_vote(self, X: np.ndarray, out: np.ndarray) -> None:
        assert self.restoration
        sample = self.restoration.layout.project(X, self.bounds)
        vote = self.restoration.vote()
        _vote.average_in(vote, sample.values, sample.categories, self.log_priors(), out)

    def _noisy_probabilities(self, X: np.ndarray, restoration: Restoration) -> np.ndarray:
        """Ask the mixture and, as the noise weakens, the trees about the expected original."""
        sample = restoration.project(X)
        trust = restoration.layout.signal_share**4 / 2 if restoration.covers_every_class() else 1
        trust *= trust >= LEAST_TRUST
        gaps = np.isnan(sample.values).any()
        if not trust and not gaps:
            return self._weighted(restoration.mixture.probabilities(sample, restoration.priors()))
        shares, originals = restoration.expected_originals(X, sample)
        shares, trees = self._weighted(shares), self._tree_probabilities(originals, False)
        if gaps:  # only the trees know what it means for a value to be missing
            missing = np.isnan(sample.values[:, restoration.present]).any(axis=1, keepdims=True)
            return shares + np.where(missing, max(trust, 0.5), trust) * (trees - shares)
        return shares + trust * (trees - shares)

    def _weighted(self, shares: np.ndarray) -> np.ndarray:
        if self.settings.class_weight is not None or self.settings.adapt_to_drift:
            shares *= self._class_factors()
            shares /= shares.sum(axis=1, keepdims=True)
        return shares
