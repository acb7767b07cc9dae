"""What a row is asked in a private report on a few rows. None of it depends on their values.

A *topic* puts each row in one *cell*, the last of which is for rows with no usable label:

- "scores": the bin of the score, for the negatives and then for the positives;
- "hits": predicted wrongly, or rightly;
- "labels": the class.

A *question* joins a topic's cells into a few answers. Randomised response is precise only among a
few answers, so each row gets one question, drawn at random, and not the whole topic.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from ppfdt._input.checks import is_number, require
from ppfdt._scoring.decision import find_positive
from ppfdt.evaluation._shares import Shares
from ppfdt.noise._discrete import keep_probability, respond
from ppfdt.noise._keystream import Keystream

# Closer together towards 0, where all the scores of a rare class lie.
THRESHOLDS = (
    0.001, 0.003, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99,
)  # fmt: skip
MOST_THRESHOLDS = 100
MOST_CLASSES = 1000  # the analyst holds a covariance for each pair

Counts = dict[str, list[np.ndarray]]  # [topic][question][answer]


def check_thresholds(thresholds: Any) -> tuple[float, ...]:
    """Sort the edges of the bins. One half is always among them, since accuracy needs it."""
    values = np.ravel(np.array(thresholds, object)).tolist()
    valid = values and all(is_number(value) and 0 < value < 1 for value in values)
    require(valid, "thresholds", "numbers strictly between 0 and 1", thresholds)
    edges = tuple(sorted({0.5, *map(float, values)}))
    if len(edges) > MOST_THRESHOLDS:
        raise ValueError(f"At most {MOST_THRESHOLDS} thresholds are allowed, counting 0.5.")
    return edges


@dataclass(frozen=True)
class Questions:
    """The questions of one report, and the mechanism that answers them."""

    epsilon: float
    n_classes: int
    positive: int | None
    thresholds: tuple[float, ...]  # none without a positive class
    groups: int  # the thresholds are dealt out to this many questions

    @classmethod
    def choose(cls, epsilon: float, classes: list[Any], positive: Any, thresholds: Any) -> Self:
        """Check the owner's settings, and give the questions that suit its epsilon."""
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise ValueError(
                f"A report needs a model of 2 to {MOST_CLASSES:,} classes, not {len(classes):,}."
            )
        if (code := find_positive(classes, positive)) is None:
            if thresholds is not None:
                raise ValueError("With more than two classes, thresholds need a positive class.")
            return cls(epsilon, len(classes), None, (), 0)
        edges = THRESHOLDS if thresholds is None else check_thresholds(thresholds)
        # A larger epsilon can carry more answers. This rule is near the least variance of AUC and
        # recall. A report stores its result, so a release may change it.
        each = 2 ** min(max(epsilon - 1, 1), 10)
        return cls(epsilon, len(classes), code, edges, math.ceil((len(edges) - 1) / each) or 1)

    @cached_property
    def topics(self) -> dict[str, list[np.ndarray]]:
        """Each topic's questions, as the answer for each cell."""
        topics = {}
        if self.positive is not None:
            half = self.thresholds.index(0.5)
            others = [index for index in range(len(self.thresholds)) if index != half]
            topics["scores"] = [
                self._cut_at(sorted([half, *others[group :: self.groups]]))
                for group in range(self.groups)
            ]
        if self.n_classes > 2:  # of two classes, the scores tell all this
            topics |= {"hits": [np.arange(3)], "labels": [np.arange(self.n_classes + 1)]}
        return topics

    def _cut_at(self, cuts: list[int]) -> np.ndarray:
        stretch, count = np.searchsorted(cuts, np.arange(len(self.thresholds) + 1)), len(cuts) + 1
        return np.concatenate([stretch, count + stretch, [2 * count]])

    def keep(self, question: np.ndarray) -> float:
        """Give the chance that an answer is kept, and not drawn uniformly."""
        return keep_probability(Fraction(self.epsilon), n_answers(question))

    def channel(self, topic: str) -> np.ndarray:
        """Give P(question and answer | cell), for a row that is asked about this topic."""
        tables = []
        for question in self.topics[topic]:
            keep, count = self.keep(question), n_answers(question)
            tables.append(keep * (np.arange(count)[:, None] == question) + (1 - keep) / count)
        return np.vstack(tables) / len(tables)

    def no_counts(self) -> Counts:
        return {
            topic: [np.zeros(n_answers(question), np.int64) for question in questions]
            for topic, questions in self.topics.items()
        }

    def ask(
        self, stream: Keystream, codes: np.ndarray, probabilities: np.ndarray, counts: Counts
    ) -> None:
        """Add one randomised answer per row to `counts`. A code that is no class has no label."""
        labelled = (codes >= 0) & (codes < self.n_classes)
        asked_topic = stream.below(len(codes), len(self.topics))
        for index, (topic, questions) in enumerate(self.topics.items()):
            cells = np.where(labelled, self.cells(topic, codes, probabilities), -1)
            cells = cells[asked_topic == index]
            asked = stream.below(len(cells), len(questions))
            for number, (question, total) in enumerate(zip(questions, counts[topic], strict=True)):
                truths = question[cells[asked == number]]
                answers = respond(stream, truths, len(total), self.keep(question))
                total += np.bincount(answers, minlength=len(total))

    def shares(self, counts: dict[str, np.ndarray]) -> dict[str, Shares]:
        """Estimate the shares of "scores", and of "classes": the cells of hits, then of labels."""
        found = {topic: Shares.behind(own, self.channel(topic)) for topic, own in counts.items()}
        if "hits" in found:  # different rows were asked
            found["classes"] = found.pop("hits").beside(found.pop("labels"))
        return found

    def cells(self, topic: str, codes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        if topic == "labels":
            return codes
        predicted = probabilities.argmax(axis=1)
        if topic == "hits":
            return (codes == predicted).astype(int)
        bins = np.searchsorted(self.thresholds, probabilities[:, self.positive])
        if self.n_classes == 2:  # a tie falls on the side that `predict` takes
            half, called = self.thresholds.index(0.5), predicted == self.positive
            bins = np.where(called, np.maximum(bins, half + 1), np.minimum(bins, half))
        return bins + (len(self.thresholds) + 1) * (codes == self.positive)


def n_answers(question: np.ndarray) -> int:
    return int(question[-1]) + 1
