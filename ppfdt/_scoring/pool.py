"""A mixture of experts: predictors that were learnt apart, from different populations, as one.

Expert m is taken to have met a row x of class k in proportion to g_m(x) r_mk, beside the others.
The gate g says which experts know a row. An expert's answer should be q r_m / (q . r_m) for one q,
and Hunter's (2004) iteration finds the q that fits the answers best. If the populations are alike,
g and r are constant, and q is the weighted mean of the answers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppfdt._input.union import Recoding
from ppfdt._scoring.predictor import Predictor, StreamStats
from ppfdt._tree.predictor import TreePredictor

CHUNK_INPUTS = 2**17  # so that they stay in the cache

# Model files refer to these.
GATE_REACH = 3.0  # scales from the centre, to which the gate's inputs are clipped
GATE_FLOOR = 1e-9  # so that some expert always has a weight
TINY = 1e-100  # for a class that no expert has met


class Expert(NamedTuple):
    """One predictor, with the way from the pool's columns and classes to its own."""

    predictor: Predictor
    recoding: Recoding  # from the pool's encoded rows to the predictor's
    classes: np.ndarray  # [its class]: the pool's code


class GateFeatures(NamedTuple):
    """The gate's inputs: standardised numbers, and indicators of single categories."""

    columns: np.ndarray  # [input]: the column that it is made from
    centres: np.ndarray  # [input]; for a category, its code
    scales: np.ndarray  # [input]; 0 for a category

    def of(self, X: np.ndarray) -> np.ndarray:
        """Give the inputs of encoded rows, as [row][input]. A missing value gives 0."""
        values = X[:, self.columns].astype(np.float64)
        is_number = self.scales > 0
        with np.errstate(over="ignore"):
            z = (values - self.centres) / np.where(is_number, self.scales, 1)
        return np.where(is_number, np.nan_to_num(z.clip(-GATE_REACH, GATE_REACH)), z == 0)


class Mixing(NamedTuple):
    """The parameters by which the experts' answers are combined."""

    weights: np.ndarray  # [expert]: add up to 1. An expert with none is not asked
    sizes: np.ndarray  # [expert]: its share of all the rows
    ratios: np.ndarray  # r, as [expert][class]: 0 for a class that it has not met
    slopes: np.ndarray  # [expert][input]: g = softmax(slopes @ inputs + intercepts)
    intercepts: np.ndarray  # [expert]
    inputs: GateFeatures
    steps: int  # of Hunter's iteration

    def gate(self, X: np.ndarray) -> np.ndarray:
        """Give g, as [row][expert]."""
        chunks = np.array_split(X, 1 + len(X) * len(self.inputs.columns) // CHUNK_INPUTS)
        logits = np.vstack([self.inputs.of(chunk) @ self.slopes.T for chunk in chunks])
        logits += self.intercepts
        gate = np.exp(logits - logits.max(axis=1, keepdims=True))
        return gate / gate.sum(axis=1, keepdims=True) + GATE_FLOOR


@dataclass
class Pool:
    """Several experts, with the methods of one `Predictor`."""

    experts: list[Expert]
    mixing: Mixing

    @property
    def ranking(self) -> list[int]:
        """The experts, from the heaviest. Trees are numbered in this order."""
        return np.argsort(-self.mixing.weights, kind="stable").tolist()

    @property
    def trees(self) -> list[TreePredictor]:
        return [tree for m in self.ranking for tree in self.experts[m].predictor.trees]

    @property
    def stream_stats(self) -> StreamStats:
        """The rows and drift events of all the experts, with the heaviest one's columns."""
        stats = [self.experts[m].predictor.stream_stats for m in self.ranking]
        pool_order = np.argsort(self.experts[self.ranking[0]].recoding.columns)
        events = sorted(event for stream in stats for event in stream.events)
        rows = sum(stream.rows for stream in stats)
        return StreamStats(rows, stats[0].centre[pool_order], stats[0].spread[pool_order], events)

    @property
    def mixture_votes(self) -> bool:
        return any(expert.predictor.mixture_votes for _, expert in self.asked())

    @property
    def is_doubtful(self) -> bool:
        """Whether experts with more than half of the weight are doubtful."""
        doubts = [expert.predictor.is_doubtful for expert in self.experts]
        return bool(self.mixing.weights @ doubts > 0.5)

    def asked(self) -> list[tuple[int, Expert]]:
        """List the experts that have a weight, with their indices, from the heaviest."""
        return [(m, self.experts[m]) for m in self.ranking if self.mixing.weights[m]]

    def probabilities(
        self, X: np.ndarray, noisy: bool, out: np.ndarray | None = None
    ) -> np.ndarray:
        if len(self.experts) == 1:
            only = self.experts[0]
            return only.predictor.probabilities(only.recoding.apply(X), noisy, out)
        mixing = self.mixing
        ratios = mixing.ratios
        gate = mixing.gate(X)
        row_weights = gate * mixing.weights  # [row][expert]
        votes = np.zeros((len(X), ratios.shape[1]))  # [row][class]: the answers' weighted sum
        for m, expert in self.asked():
            answer = expert.predictor.probabilities(expert.recoding.apply(X), noisy) + 1e-30
            has_met = ratios[m, expert.classes] > 0
            votes[:, expert.classes] += answer * has_met * row_weights[:, m, None]
        shares = votes / (row_weights @ ratios + TINY)  # q
        for _ in range(mixing.steps):
            normalisers = shares @ ratios.T + TINY  # [row][expert]: q . r_m
            shares = votes / ((row_weights / normalisers) @ ratios + TINY)
        shares *= (gate * mixing.sizes) @ ratios  # for a row from all the populations together
        return np.divide(shares, shares.sum(axis=1, keepdims=True), out=out)

    def classes(self, X: np.ndarray, noisy: bool, out: np.ndarray) -> None:
        if len(self.experts) == 1:
            self.experts[0].predictor.classes(self.experts[0].recoding.apply(X), noisy, out)
        else:
            out[:] = self.probabilities(X, noisy).argmax(axis=1)

    def leaves(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        experts = (self.experts[m] for m in self.ranking)
        return np.hstack(
            [expert.predictor.leaves(expert.recoding.apply(X), noisy) for expert in experts]
        )

    def n_leaves(self) -> int:
        return sum(expert.predictor.n_leaves() for expert in self.experts)

    def importances(self) -> np.ndarray:
        total = np.zeros(len(self.experts[0].recoding.columns))
        for m, expert in self.asked():
            total[expert.recoding.columns] += (
                self.mixing.weights[m] * expert.predictor.importances()
            )
        return total / total.sum() if total.any() else total


Scorer = Predictor | Pool
