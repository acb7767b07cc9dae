"""Average the answers of predictors that were learnt apart."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppfdt._input.union import Recoding
from ppfdt._kernels.threads import lazy
from ppfdt._scoring.predictor import Predictor, Record
from ppfdt._tree.predictor import TreePredictor

FAINTEST = 0.02  # of the largest say on a class. A voice with less on every class is not asked
MOST_STEPS = 16


class Voice(NamedTuple):
    """One predictor, and its place among the others."""

    predictor: Predictor
    recoding: Recoding
    classes: np.ndarray  # [its class]: the pool's code
    weight: float
    base_rate: np.ndarray  # [the pool's class]: 0 for one that it has not met


@dataclass
class Pool:
    """Answers as a `Predictor` does. The voices are in descending order of weight.

    Each voice has learnt its own owner's class shares, r times the pooled ones. If the truth is q,
    it should answer q r / (q . r). The pool gives the q for which those are nearest to the voices'
    answers, by Hunter's (2004) iteration. With equal shares that is their weighted mean.
    """

    voices: list[Voice]

    @lazy
    def ratios(self) -> np.ndarray:
        """Give r, as [voice][class]."""
        rates = np.array([voice.base_rate for voice in self.voices])
        rows = np.array([voice.predictor.record.rows for voice in self.voices], float)
        return rates / np.maximum(rows @ rates / rows.sum(), 1e-300)

    @lazy
    def weights(self) -> np.ndarray:
        weights = np.array([voice.weight for voice in self.voices])
        says = weights[:, None] * self.ratios
        weights *= (says > FAINTEST * says.max(axis=0)).any(axis=1)
        return weights / weights.sum()

    @lazy
    def asked_ratios(self) -> tuple[np.ndarray, np.ndarray]:
        """Give r for the voices that are asked, and that times their weights."""
        ratios = self.ratios[self.weights > 0]
        return ratios, self.weights[self.weights > 0, None] * ratios + 1e-150

    @lazy
    def steps(self) -> int:
        """The further the shares differ, the more steps the iteration needs."""
        ratios = self.asked_ratios[0][:, self.ratios.any(axis=0)]
        return min(1 + math.ceil(4 * np.abs(np.log(ratios + 1e-9)).max()), MOST_STEPS)

    @property
    def trees(self) -> list[TreePredictor]:
        return [tree for voice in self.voices for tree in voice.predictor.trees]

    @property
    def record(self) -> Record:
        """The columns are as the first voice found them."""
        records = [voice.predictor.record for voice in self.voices]
        back = np.argsort(self.voices[0].recoding.columns)
        events = sorted(event for record in records for event in record.events)
        rows = sum(record.rows for record in records)
        return Record(rows, records[0].centre[back], records[0].spread[back], events)

    @property
    def mixture_votes(self) -> bool:
        return any(voice.predictor.mixture_votes for voice, _ in self.asked())

    @property
    def is_doubtful(self) -> bool:
        return sum(weight for voice, weight in self.asked() if voice.predictor.is_doubtful) > 0.5

    def asked(self) -> list[tuple[Voice, float]]:
        pairs = zip(self.voices, self.weights.tolist(), strict=True)
        return [(voice, weight) for voice, weight in pairs if weight]

    def probabilities(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        if len(self.voices) == 1:
            return self.voices[0].predictor.probabilities(self.voices[0].recoding.apply(X), noisy)
        mean = np.zeros((len(X), self.ratios.shape[1]))
        for voice, weight in self.asked():
            own = voice.predictor.probabilities(voice.recoding.apply(X), noisy)
            mean[:, voice.classes] += (own + 1e-30) * (
                weight * (voice.base_rate[voice.classes] > 0)
            )
        ratios, says = self.asked_ratios
        shares = mean / says.sum(axis=0)
        for _ in range(self.steps):
            shares = mean / ((1 / (shares @ ratios.T)) @ says)
        return shares / shares.sum(axis=1, keepdims=True)

    def classes(self, X: np.ndarray, noisy: bool, out: np.ndarray) -> None:
        if len(self.voices) == 1:
            self.voices[0].predictor.classes(self.voices[0].recoding.apply(X), noisy, out)
        else:
            out[:] = self.probabilities(X, noisy).argmax(axis=1)

    def leaves(self, X: np.ndarray, noisy: bool) -> np.ndarray:
        return np.hstack([v.predictor.leaves(v.recoding.apply(X), noisy) for v in self.voices])

    def n_leaves(self) -> int:
        return sum(voice.predictor.n_leaves() for voice in self.voices)

    def importances(self) -> np.ndarray:
        total = np.zeros(len(self.voices[0].recoding.columns))
        for voice, weight in self.asked():
            total[voice.recoding.columns] += weight * voice.predictor.importances()
        return total / total.sum() if total.any() else total


Scorer = Predictor | Pool
