"""A finished model: trees, frozen priors, and the weights that blend their answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppfdt._priors.frozen import FrozenPriors
from ppfdt._scoring.caution import weaken
from ppfdt._scoring.importance import importances
from ppfdt._scoring.label_correction import LabelCorrection
from ppfdt._scoring.voter import SoftVoter
from ppfdt._tree.predictor import TreePredictor
from ppfdt.noise._channel import Bounds

DOUBTFUL = 1.5  # a model whose evidence is weakened by more than this factor says so

# The members of a blend.
TREES = 0
GAUSSIANS = 1
HISTOGRAMS = 2


class DriftEvent(NamedTuple):
    """One replaced subtree. Positions count rows from the start of the stream."""

    position: int  # where the change was detected
    onset: int  # where it is thought to have begun
    depth: int  # of the subtree's root: 0 is the whole tree
    leaves: int  # that were dropped


class StreamStats(NamedTuple):
    """What is known of the stream that a model has learnt."""

    rows: int  # learnt so far
    centre: np.ndarray  # [feature], of its first rows
    spread: np.ndarray  # [feature], likewise
    events: list[DriftEvent]
    mean_weight: float = 1.0  # of a row, in the units of `sample_weight`
    strata: np.ndarray | None = None  # [stratum][feature], of its first rows, as from `strata_of`


class Blend(NamedTuple):
    """The weights of a soft vote among three members: the trees, and the two mixtures.

    probabilities = (1 - doubt) * sum(weights * the members' probabilities) + doubt * base_rate
    """

    weights: np.ndarray  # [original, noisy][complete, with missing values][member]
    class_priors: np.ndarray  # [class], in proportion to its share of the stream
    class_factors: np.ndarray  # [class]: multiply the mixtures' answers, as class weights do
    doubt: np.ndarray = np.zeros(1)  # [1]: the base rate's weight in the vote
    # [original, noisy]: a power for the result. Only a model from a file of format 2 has one.
    sharpness: np.ndarray = np.ones(2)

    @property
    def base_rate(self) -> np.ndarray:
        """[class]: the answer for a row of which nothing is known."""
        shares = self.class_priors * self.class_factors
        return shares / shares.sum()

    @property
    def log_priors(self) -> np.ndarray:
        return np.log(np.maximum(self.class_priors * self.class_factors, 1e-300))


TREES_ALONE = Blend(np.tile([1.0, 0, 0], (2, 2, 1)), np.ones(0), np.ones(0))


@dataclass(slots=True)
class Predictor:
    """A model that scores encoded rows, and cannot learn. Infinity raises OverflowError.

    In each method, `X` is [row][feature], and `noisy` says whether those are noisy or original.
    """

    trees: list[TreePredictor]
    bounds: Bounds  # that original rows are clipped to
    stream_stats: StreamStats
    priors: FrozenPriors | None = None
    blend: Blend = TREES_ALONE
    # Set if the members have learnt private labels as they were reported.
    label_correction: LabelCorrection | None = None

    @property
    def mixture_votes(self) -> bool:
        """Whether a mixture has a part in the answers for original rows."""
        return bool(self.priors and self.blend.weights[0, :, GAUSSIANS:].any())

    @property
    def caution(self) -> float:
        """The temperature that `weaken` takes for original rows."""
        return self.priors.caution if self.priors else 1.0

    @property
    def is_doubtful(self) -> bool:
        """Whether a lack of evidence pulls the answers a good way to the base rate."""
        trust = 1 - self.blend.doubt[0]
        if self.label_correction:
            trust *= self.label_correction.trust
        if self.priors:
            trust *= self.priors.trust
        return bool(trust < 1 / DOUBTFUL)

    def voter(self, noisy: bool) -> SoftVoter:
        return SoftVoter(self.trees, self.bounds, noisy, self.priors, self.blend)

    def probabilities(
        self, X: np.ndarray, noisy: bool, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Give [row][class], in `out` if that is given."""
        if out is None:
            out = np.empty((len(X), self.trees[0].classes))
        self.voter(noisy).probabilities(self._as_sent(X) if noisy else X, out)
        if not noisy and self.caution != 1:
            weaken(out, self.blend.log_priors, self.caution)
        if self.label_correction:
            out[:] = self.label_correction.undo(out)
        return out

    def classes(self, X: np.ndarray, noisy: bool, out: np.ndarray) -> None:
        """Write each row's most probable class code to out[row]."""
        if self.label_correction:
            out[:] = self.probabilities(X, noisy).argmax(axis=1)
        else:
            self.voter(noisy).classes(self._as_sent(X) if noisy else X, out)

    def leaves(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        """Give [row][tree]: the leaf that the row, or else its expected original, reaches."""
        if noisy and self.priors:
            X = self.expected_originals(X)
            noisy = False
        out = np.empty((len(X), len(self.trees)), np.int32)
        SoftVoter(self.trees, self.bounds, noisy).leaves(X, out)
        return out

    def expected_originals(self, X: np.ndarray) -> np.ndarray:
        """Give E[original row | noisy row], which uses no label."""
        assert self.priors
        X = self._as_sent(X)
        sample = self.priors.layout.project(X)
        log_priors = np.log(self.blend.class_priors)
        posteriors = {
            index: mixture.on_reports.posteriors(sample, log_priors)
            for index, mixture in self.priors.mixtures.items()
            if self.priors.shares[index]
        }
        return self.priors.expected(X, sample, posteriors)

    def n_leaves(self) -> int:
        return sum((tree.n_nodes + 1) // 2 for tree in self.trees)

    def importances(self) -> np.ndarray:
        return importances(self.trees)

    def memory_bytes(self) -> int:
        trees = sum(array.nbytes for tree in self.trees for array in tree.arrays())
        return trees + (self.priors.memory_bytes() if self.priors else 0)

    def _as_sent(self, noisy_rows: np.ndarray) -> np.ndarray:
        """Give noisy rows with NaN wherever a sampled row is not known to have sent a value."""
        return (
            self.priors.layout.channel.resolve_blanks(noisy_rows)[0] if self.priors else noisy_rows
        )


def tree_probabilities(
    trees: list[TreePredictor], X: np.ndarray, bounds: Bounds = None, noisy: bool = False
) -> np.ndarray:
    """Give [row][class]: the mean of the trees' probabilities, with no mixture."""
    out = np.empty((len(X), trees[0].classes))
    SoftVoter(trees, bounds, noisy).probabilities(X, out)
    return out
