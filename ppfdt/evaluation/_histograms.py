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

FEWEST_ROWS = 16  # from which noisy counts are more precise than an answer from each row

# Report files refer to these.
PARTS = {"scores": 2, "outcomes": 1}  # of the budget
# A cautious model gives many rows about one half.
FURTHER_EDGES = (0.075, 0.125, 0.175, 0.225, 0.25, 0.35, 0.45, 0.499, 0.501, 0.55, 0.65, 0.75, 0.85)


@dataclass(frozen=True)
class ScoreHistograms:
    questions: Questions  # for their settings

    @property
    def edges(self) -> tuple[float, ...]:
        return tuple(sorted({*self.questions.thresholds, *FURTHER_EDGES}))

    def no_counts(self) -> Counts:
        counts = {}
        if self.questions.positive is not None:
            counts["scores"] = [np.zeros(2 * len(self.edges) + 3, np.int64)]
        if self.questions.n_classes > 2:
            counts["outcomes"] = [np.zeros(2 * self.questions.n_classes + 1, np.int64)]
        return counts

    def scale(self, topic: str) -> int:
        share = Fraction(PARTS[topic], sum(PARTS[each] for each in self.no_counts()))
        return math.ceil(2 * SCALE_UNIT / (share * Fraction(self.questions.epsilon)))

    def count(self, codes: np.ndarray, probabilities: np.ndarray, counts: Counts) -> None:
        """Add rows to exact counts. A code that is no class has no label."""
        labelled = (codes >= 0) & (codes < self.questions.n_classes)
        for topic, [total] in counts.items():
            if topic == "scores":
                cells = replace(self.questions, thresholds=self.edges).cells(
                    "scores", codes, probabilities
                )
            else:
                cells = 2 * codes + self.questions.cells("hits", codes, probabilities)
            total += np.bincount(np.where(labelled, cells, len(total) - 1), minlength=len(total))

    def blurred(self, stream: Keystream, counts: Counts) -> Counts:
        return {
            topic: [total + discrete_laplace(stream, len(total), self.scale(topic))]
            for topic, [total] in counts.items()
        }

    def shares(
        self, counts: dict[str, np.ndarray], n_rows: int, n_reports: int
    ) -> dict[str, Shares]:
        """Give what `Questions.shares` would, from a sum of reports, and the finer "ranks"."""
        found = {}
        for topic, total in counts.items():
            ratio = math.exp(-SCALE_UNIT / self.scale(topic))
            found[topic] = Shares.of_counts(total, n_rows, n_reports * 2 * ratio / (1 - ratio) ** 2)
        if "scores" in found:
            thresholds = self.questions.thresholds
            bins = np.searchsorted(thresholds, [*self.edges, 1])
            cells = np.concatenate([bins, bins + len(thresholds) + 1, [2 * len(thresholds) + 2]])
            found["ranks"] = found["scores"]
            found["scores"] = found["ranks"].summed(cells == np.arange(cells[-1] + 1)[:, None])
        if "outcomes" in found:
            cells = np.arange(len(counts["outcomes"]))
            hits = np.append(cells[:-1] % 2, 2)
            marks = [np.arange(own.max() + 1)[:, None] == own for own in (hits, cells // 2)]
            found["classes"] = found.pop("outcomes").summed(np.vstack(marks))
        return found
