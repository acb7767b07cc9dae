"""Average the answers of predictors that were learnt apart, from different populations.

Voice m is taken to have met a row x of class k in proportion to g_m(x) r_mk, beside the others.
The gate g says which voices know a row. A voice's answer should be q r_m / (q . r_m) for one q,
and Hunter's (2004) iteration finds the q that fits the answers best. If the populations are alike,
g and r are constant, and q is the weighted mean of the answers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppfdt._input.union import Recoding
from ppfdt._scoring.predictor import Predictor, Record
from ppfdt._tree.predictor import TreePredictor

CHUNK_INPUTS = 2**17  # so that they stay in the cache

# Model files refer to these.
GATE_REACH = 3.0  # scales from the centre, to which the gate's inputs are clipped
GATE_FLOOR = 1e-9  # so that some voice always has a say
TINY = 1e-100  # for a class that no voice has met


class Voice(NamedTuple):
    """One predictor, with the way from the pool's columns and classes to its own."""

    predictor: Predictor
    recoding: Recoding
    classes: np.ndarray  # [its class]: the pool's code


class Inputs(NamedTuple):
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
    """How the voices' answers are combined. Arrays are by voice first."""

    weights: np.ndarray  # add up to 1. A voice with none is not asked
    sizes: np.ndarray  # the shares of all the rows
    ratios: np.ndarray  # r, as [voice][class]: 0 for a class that it has not met
    slopes: np.ndarray  # [voice][input]: g = softmax(slopes @ inputs + intercepts)
    intercepts: np.ndarray
    inputs: Inputs
    steps: int  # of the iteration

    def gate(self, X: np.ndarray) -> np.ndarray:
        chunks = np.array_split(X, 1 + len(X) * len(self.inputs.columns) // CHUNK_INPUTS)
        logs = np.vstack([self.inputs.of(own) @ self.slopes.T for own in chunks]) + self.intercepts
        gate = np.exp(logs - logs.max(axis=1, keepdims=True))
        return gate / gate.sum(axis=1, keepdims=True) + GATE_FLOOR


@dataclass
class Pool:
    """Answers as a `Predictor` does."""

    voices: list[Voice]
    mixing: Mixing

    @property
    def ranking(self) -> list[int]:
        """The voices, from the heaviest. Trees are numbered in this order."""
        return np.argsort(-self.mixing.weights, kind="stable").tolist()

    @property
    def trees(self) -> list[TreePredictor]:
        return [tree for m in self.ranking for tree in self.voices[m].predictor.trees]

    @property
    def record(self) -> Record:
        """The columns are as the heaviest voice found them."""
        records = [self.voices[m].predictor.record for m in self.ranking]
        back = np.argsort(self.voices[self.ranking[0]].recoding.columns)
        events = sorted(event for record in records for event in record.events)
        rows = sum(record.rows for record in records)
        return Record(rows, records[0].centre[back], records[0].spread[back], events)

    @property
    def mixture_votes(self) -> bool:
        return any(voice.predictor.mixture_votes for _, voice in self.asked())

    @property
    def is_doubtful(self) -> bool:
        doubts = [voice.predictor.is_doubtful for voice in self.voices]
        return bool(self.mixing.weights @ doubts > 0.5)

    def asked(self) -> list[tuple[int, Voice]]:
        return [(m, self.voices[m]) for m in self.ranking if self.mixing.weights[m]]

    def probabilities(
        self, X: np.ndarray, noisy: bool, out: np.ndarray | None = None
    ) -> np.ndarray:
        if len(self.voices) == 1:
            only = self.voices[0]
            return only.predictor.probabilities(only.recoding.apply(X), noisy, out)
        mixing, ratios = self.mixing, self.mixing.ratios
        gate, mean = mixing.gate(X), np.zeros((len(X), ratios.shape[1]))
        says = gate * mixing.weights
        for m, voice in self.asked():
            own = voice.predictor.probabilities(voice.recoding.apply(X), noisy) + 1e-30
            mean[:, voice.classes] += own * (ratios[m, voice.classes] > 0) * says[:, m, None]
        shares = mean / (says @ ratios + TINY)
        for _ in range(mixing.steps):
            shares = mean / ((says / (shares @ ratios.T + TINY)) @ ratios + TINY)
        shares *= (gate * mixing.sizes) @ ratios
        return np.divide(shares, shares.sum(axis=1, keepdims=True), out=out)

    def classes(self, X: np.ndarray, noisy: bool, out: np.ndarray) -> None:
        if len(self.voices) == 1:
            self.voices[0].predictor.classes(self.voices[0].recoding.apply(X), noisy, out)
        else:
            out[:] = self.probabilities(X, noisy).argmax(axis=1)

    def leaves(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        voices = (self.voices[m] for m in self.ranking)
        return np.hstack([own.predictor.leaves(own.recoding.apply(X), noisy) for own in voices])

    def n_leaves(self) -> int:
        return sum(voice.predictor.n_leaves() for voice in self.voices)

    def importances(self) -> np.ndarray:
        total = np.zeros(len(self.voices[0].recoding.columns))
        for m, voice in self.asked():
            total[voice.recoding.columns] += self.mixing.weights[m] * voice.predictor.importances()
        return total / total.sum() if total.any() else total


Scorer = Predictor | Pool
