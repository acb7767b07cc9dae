"""Score rows with a model's trees and its mixture, and weigh the two on rows held out."""

import numpy as np

from ppfdt import _learn, _predict
from ppfdt._core import Tree
from ppfdt._mixture.layout import Sample
from ppfdt._mixture.stream import Restoration
from ppfdt._settings import Settings

T = dict(blend=0.5, nblend=1.0)


class Scorer:
    def __init__(self, settings: Settings, trees: list[Tree], restoration: Restoration | None) -> None:
        self.settings, self.trees, self.restoration = settings, trees, restoration
        self.bounds = settings.bounds()
        self.log = []

    def judge(self, sample, y):
        r = self.restoration
        if not len(y): return
        shares, means = r.expected_originals(r.layout.unproject(sample), sample)
        tree = self._tree_probabilities(means, False)
        mix = r.mixture.probabilities(r.project(means), r.priors(), False)
        self.log.append((y, shares, tree, mix))
        if self.settings.linear:
            for t in self.trees:
                _learn.judge(t, means, y)

    def _tree_probabilities(self, X, noisy):
        out = np.zeros((len(X), self.settings.classes))
        for tree in self.trees:
            if not _predict.add_probabilities(tree, X, None if noisy else self.bounds, noisy, out):
                raise OverflowError("a row holds infinity")
        return out / len(self.trees)
