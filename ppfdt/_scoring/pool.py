"""Average the answers of predictors that were learnt apart, from different populations.

Expert m is taken to have met a row x of class k in proportion to g_m(x) r_mk, beside the others.
The gate g says which experts know a row. A expert's answer should be q r_m / (q . r_m) for one q,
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
GATE_FLOOR = 1e-9  # so that some expert always has a say
TINY = 1e-100  # for a class that no expert has met


class Expert(NamedTuple):
    """One predictor, with the way from the pool's columns and classes to its own."""

    predictor: Predictor
    recoding: Recoding
    classes: np.ndarray  # [its class]: the pool's code


class GateFeatures(NamedTuple):
    """What the gate sees: standardised numbers, and whether a category is a certain one."""

    columns: np.ndarray  # [input]
    centres: np.ndarray  # [input]; for a category, its code
    scales: np.ndarray  # [input]; 0 for a category

    def of(self, X: np.ndarray) -> np.ndarray:
        values, is_number = X[:, self.columns].astype(np.float64), self.scales > 0
        with np.errstate(over="ignore"):
            z = (values - self.centres) / np.where(is_number, self.scales, 1)
        return np.where(is_number, np.nan_to_num(z.clip(-GATE_REACH, GATE_REACH)), z == 0)


class Mixing(NamedTuple):
    """How the experts' answers are combined. Arrays are by expert first."""

    weights: np.ndarray  # add up to 1. A expert with none is not asked
    sizes: np.ndarray  # the shares of all the rows
    ratios: np.ndarray  # r, as [expert][class]: 0 for a class that it has not met
    slopes: np.ndarray  # [expert][input]: g = softmax(slopes @ inputs + intercepts)
    intercepts: np.ndarray
    inputs: GateFeatures
    steps: int  # of the iteration

    def gate(self, X: np.ndarray) -> np.ndarray:
        chunks = np.array_split(X, 1 + len(X) * len(self.inputs.columns) // CHUNK_INPUTS)
        logs = np.vstack([self.inputs.of(own) @ self.slopes.T for own in chunks]) + self.intercepts
        gate = np.exp(logs - logs.max(axis=1, keepdims=True))
        return gate / gate.sum(axis=1, keepdims=True) + GATE_FLOOR


@dataclass
class Pool:
    """Answers as a `Predictor` does."""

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
        """The columns are as the heaviest expert found them."""
        records = [self.experts[m].predictor.stream_stats for m in self.ranking]
        back = np.argsort(self.experts[self.ranking[0]].recoding.columns)
        events = sorted(event for record in records for event in record.events)
        rows = sum(record.rows for record in records)
        return StreamStats(rows, records[0].centre[back], records[0].spread[back], events)

    @property
    def mixture_votes(self) -> bool:
        return any(expert.predictor.mixture_votes for _, expert in self.asked())

    @property
    def is_doubtful(self) -> bool:
        doubts = [expert.predictor.is_doubtful for expert in self.experts]
        return bool(self.mixing.weights @ doubts > 0.5)

    def asked(self) -> list[tuple[int, Expert]]:
        return [(m, self.experts[m]) for m in self.ranking if self.mixing.weights[m]]

    def probabilities(
        self, X: np.ndarray, noisy: bool, out: np.ndarray | None = None
    ) -> np.ndarray:
        if len(self.experts) == 1:
            only = self.experts[0]
            return only.predictor.probabilities(only.recoding.apply(X), noisy, out)
        mixing, ratios = self.mixing, self.mixing.ratios
        gate, mean = mixing.gate(X), np.zeros((len(X), ratios.shape[1]))
        says = gate * mixing.weights
        for m, expert in self.asked():
            own = expert.predictor.probabilities(expert.recoding.apply(X), noisy) + 1e-30
            mean[:, expert.classes] += own * (ratios[m, expert.classes] > 0) * says[:, m, None]
        shares = mean / (says @ ratios + TINY)
        for _ in range(mixing.steps):
            shares = mean / ((says / (shares @ ratios.T + TINY)) @ ratios + TINY)
        shares *= (gate * mixing.sizes) @ ratios
        return np.divide(shares, shares.sum(axis=1, keepdims=True), out=out)

    def classes(self, X: np.ndarray, noisy: bool, out: np.ndarray) -> None:
        if len(self.experts) == 1:
            self.experts[0].predictor.classes(self.experts[0].recoding.apply(X), noisy, out)
        else:
            out[:] = self.probabilities(X, noisy).argmax(axis=1)

    def leaves(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        experts = (self.experts[m] for m in self.ranking)
        return np.hstack([own.predictor.leaves(own.recoding.apply(X), noisy) for own in experts])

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
