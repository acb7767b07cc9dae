"""A private report on many rows: count them exactly, and add discrete Laplace noise to each count.

A row is in one cell of each topic, the last of which is for rows with no usable label:

- "scores": as for `Questions`, but with further edges between the bins, for the sake of the AUC;
- "outcomes", for more than two classes: each class predicted wrongly, and then rightly.

Changing a row moves two cells of a topic by 1. So noise of the scale 2 / e spends e.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from ppfdt.evaluation._questions import Counts, Questions
from ppfdt.evaluation._shares import Shares
from ppfdt.noise._discrete_gaussian import SCALE_UNIT, discrete_laplace
from ppfdt.noise._keystream import Keystream

MIN_ROWS = 16  # from which noisy counts are more precise than an answer from each row

# Report files refer to these.
BUDGET_PARTS = {"scores": 2, "outcomes": 1}  # of the budget
# A cautious model gives many rows about one half.
FURTHER_EDGES = (0.075, 0.125, 0.175, 0.225, 0.25, 0.35, 0.45, 0.499, 0.501, 0.55, 0.65, 0.75, 0.85)


@dataclass(frozen=True)
class ScoreHistograms:
    """The mechanism of a report on many rows: a histogram for each topic, with Laplace noise."""

    questions: Questions  # for their epsilon, classes and thresholds

    @property
    def edges(self) -> tuple[float, ...]:
        """The scores at which the bins meet."""
        return tuple(sorted({*self.questions.thresholds, *FURTHER_EDGES}))

    def no_counts(self) -> Counts:
        """Give counts of zero. Each topic has one histogram, where `Questions` has several."""
        counts = {}
        if self.questions.positive is not None:
            counts["scores"] = [np.zeros(2 * len(self.edges) + 3, np.int64)]
        if self.questions.n_classes > 2:
            counts["outcomes"] = [np.zeros(2 * self.questions.n_classes + 1, np.int64)]
        return counts

    def scale(self, topic: str) -> int:
        """Give the scale of a topic's noise, as a multiple of 1 / SCALE_UNIT."""
        all_parts = sum(BUDGET_PARTS[name] for name in self.no_counts())
        epsilon = Fraction(BUDGET_PARTS[topic], all_parts) * Fraction(self.questions.epsilon)
        return math.ceil(2 * SCALE_UNIT / epsilon)

    def count(self, codes: np.ndarray, probabilities: np.ndarray, counts: Counts) -> None:
        """Add rows to exact counts. A code that is no class has no label."""
        is_labelled = (codes >= 0) & (codes < self.questions.n_classes)
        for topic, [histogram] in counts.items():
            if topic == "scores":
                finer = replace(self.questions, thresholds=self.edges)
                cells = finer.cells("scores", codes, probabilities)
            else:
                cells = 2 * codes + self.questions.cells("hits", codes, probabilities)
            cells = np.where(is_labelled, cells, len(histogram) - 1)
            histogram += np.bincount(cells, minlength=len(histogram))

    def with_noise(self, stream: Keystream, counts: Counts) -> Counts:
        return {
            topic: [histogram + discrete_laplace(stream, len(histogram), self.scale(topic))]
            for topic, [histogram] in counts.items()
        }

    def shares(
        self, counts: dict[str, np.ndarray], n_rows: int, n_reports: int
    ) -> dict[str, Shares]:
        """Give what `Questions.shares` would, from a sum of reports, and the finer "ranks"."""
        estimates = {}
        for topic, histogram in counts.items():
            decay = math.exp(-SCALE_UNIT / self.scale(topic))  # P(noise = k) is as decay^|k|
            noise_variance = n_reports * 2 * decay / (1 - decay) ** 2
            estimates[topic] = Shares.from_noisy_counts(histogram, n_rows, noise_variance)
        shares = {}
        if "scores" in estimates:
            shares["ranks"] = estimates["scores"]
            shares["scores"] = estimates["scores"].summed(membership(self._coarse_cells()))
        if "outcomes" in estimates:
            outcomes = np.arange(len(counts["outcomes"]))
            hits = np.append(outcomes[:-1] % 2, [2])  # wrong, right or no label
            labels = outcomes // 2
            hits_then_labels = np.vstack([membership(hits), membership(labels)])
            shares["classes"] = estimates["outcomes"].summed(hits_then_labels)
        return shares

    def _coarse_cells(self) -> np.ndarray:
        """Give the cell that each cell of "scores" falls in, once the further edges are dropped."""
        n_bins = len(self.questions.thresholds) + 1
        bins = np.searchsorted(self.questions.thresholds, [*self.edges, 1])
        return np.concatenate([bins, n_bins + bins, [2 * n_bins]])


def membership(groups: np.ndarray) -> np.ndarray:
    """Turn each cell's group into marks, as [group][cell]."""
    return np.arange(groups.max() + 1)[:, None] == groups
