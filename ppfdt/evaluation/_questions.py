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
MAX_THRESHOLDS = 100
MAX_CLASSES = 1000  # the analyst holds a covariance for each pair

Counts = dict[str, list[np.ndarray]]  # [topic][question][answer]


def check_thresholds(thresholds: Any) -> tuple[float, ...]:
    """Sort the edges of the bins. One half is always among them, since accuracy needs it."""
    values = np.ravel(np.array(thresholds, object)).tolist()
    valid = values and all(is_number(value) and 0 < value < 1 for value in values)
    require(valid, "thresholds", "numbers strictly between 0 and 1", thresholds)
    edges = tuple(sorted({0.5, *map(float, values)}))
    if len(edges) > MAX_THRESHOLDS:
        raise ValueError(f"At most {MAX_THRESHOLDS} thresholds are allowed, counting 0.5.")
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
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(
                f"A report needs a model of 2 to {MAX_CLASSES:,} classes, not {len(classes):,}."
            )
        code = find_positive(classes, positive)
        if code is None:
            if thresholds is not None:
                raise ValueError("With more than two classes, thresholds need a positive class.")
            return cls(epsilon, len(classes), None, (), 0)
        edges = THRESHOLDS if thresholds is None else check_thresholds(thresholds)
        # A larger epsilon can carry more answers. This rule is near the least variance of AUC and
        # recall. A report stores its result, so a release may change it.
        thresholds_per_question = 2 ** min(max(epsilon - 1, 1), 10)  # beside 0.5, which each has
        groups = max(math.ceil((len(edges) - 1) / thresholds_per_question), 1)
        return cls(epsilon, len(classes), code, edges, groups)

    @cached_property
    def topics(self) -> dict[str, list[np.ndarray]]:
        """Each topic's questions, as the answer for each cell."""
        topics = {}
        if self.positive is not None:
            half = self.thresholds.index(0.5)
            others = [index for index in range(len(self.thresholds)) if index != half]
            topics["scores"] = [
                self._score_question(sorted([half, *others[group :: self.groups]]))
                for group in range(self.groups)
            ]
        if self.n_classes > 2:  # of two classes, the scores tell all this
            topics |= {"hits": [np.arange(3)], "labels": [np.arange(self.n_classes + 1)]}
        return topics

    def _score_question(self, cuts: list[int]) -> np.ndarray:
        """Ask for a row's side, and where its score lies among the thresholds at these indices."""
        intervals = np.searchsorted(cuts, np.arange(len(self.thresholds) + 1))  # [bin]
        n_intervals = len(cuts) + 1
        return np.concatenate([intervals, n_intervals + intervals, [2 * n_intervals]])

    def keep(self, question: np.ndarray) -> float:
        """Give the chance that an answer is kept, and not drawn uniformly."""
        return keep_probability(Fraction(self.epsilon), n_answers(question))

    def channel(self, topic: str) -> np.ndarray:
        """Give P(question and answer | cell), for a row that is asked about this topic."""
        tables = []
        for question in self.topics[topic]:
            keep = self.keep(question)
            is_true_answer = np.arange(n_answers(question))[:, None] == question  # [answer][cell]
            tables.append(keep * is_true_answer + (1 - keep) / n_answers(question))
        return np.vstack(tables) / len(tables)

    def no_counts(self) -> Counts:
        """Give a count of zero for each answer to each question."""
        return {
            topic: [np.zeros(n_answers(question), np.int64) for question in questions]
            for topic, questions in self.topics.items()
        }

    def ask(
        self, stream: Keystream, codes: np.ndarray, probabilities: np.ndarray, counts: Counts
    ) -> None:
        """Add one randomised answer per row to `counts`. A code that is no class has no label."""
        is_labelled = (codes >= 0) & (codes < self.n_classes)
        topic_of_row = stream.below(len(codes), len(self.topics))
        for topic_index, (topic, questions) in enumerate(self.topics.items()):
            cells = np.where(is_labelled, self.cells(topic, codes, probabilities), -1)
            cells = cells[topic_of_row == topic_index]
            question_of_row = stream.below(len(cells), len(questions))
            for index, question in enumerate(questions):
                true_answers = question[cells[question_of_row == index]]
                answers = respond(stream, true_answers, n_answers(question), self.keep(question))
                counts[topic][index] += np.bincount(answers, minlength=n_answers(question))

    def shares(self, counts: dict[str, np.ndarray]) -> dict[str, Shares]:
        """Estimate the shares of "scores", and of "classes": the cells of hits, then of labels."""
        shares = {
            topic: Shares.from_answers(answers, self.channel(topic))
            for topic, answers in counts.items()
        }
        if "hits" in shares:  # different rows were asked about the two, so they are independent
            shares["classes"] = shares.pop("hits").concatenated(shares.pop("labels"))
        return shares

    def cells(self, topic: str, codes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Give each row's cell in a topic, taking it to have a label."""
        if topic == "labels":
            return codes
        predicted = probabilities.argmax(axis=1)
        if topic == "hits":
            return (codes == predicted).astype(int)
        bins = np.searchsorted(self.thresholds, probabilities[:, self.positive])
        if self.n_classes == 2:  # a tie falls on the side that `predict` takes
            half = self.thresholds.index(0.5)
            is_positive = predicted == self.positive
            bins = np.where(is_positive, np.maximum(bins, half + 1), np.minimum(bins, half))
        return bins + (len(self.thresholds) + 1) * (codes == self.positive)


def n_answers(question: np.ndarray) -> int:
    return int(question[-1]) + 1
