"""The way from a caller's table to its scores, which a learner and a committee share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ppfdt._input.labels import Labels
from ppfdt._input.schema import Schema
from ppfdt._scoring.batches import ScoringJob
from ppfdt._scoring.pool import Pool
from ppfdt._scoring.predictor import Predictor
from ppfdt.noise import Noise

Result = TypeVar("Result")
AnyScorer = TypeVar("AnyScorer", Predictor, Pool)


class ScoringMixin(ABC, Generic[AnyScorer]):
    """Gives `score` to a model whose finished form is a `Predictor` or a `Pool` of them."""

    labels: Labels

    @property
    @abstractmethod
    def scoring_schema(self) -> Schema:
        """The columns as they are scored and shown."""

    @abstractmethod
    def read(self, action: Callable[[AnyScorer], Result], threads: int = 1) -> Result:
        """Call `action` on the finished form of the model, under the read lock."""

    @abstractmethod
    def for_noise(self, scorer: AnyScorer, noisy: bool | Noise, /) -> AnyScorer:
        """Adapt what `read` gave to rows with this noise. True is the model's, and False none."""

    def score(
        self,
        method: Callable[[ScoringJob, AnyScorer], Result],
        X: Any,
        noisy: bool | Noise,
        threads: int,
    ) -> Result:
        """Apply a method of `ScoringJob`, such as `predict`, to rows that carry this noise."""

        def run(scorer: AnyScorer) -> Result:
            job = ScoringJob(X, bool(noisy), threads, self.scoring_schema, self.labels.classes)
            return method(job, self.for_noise(scorer, noisy))

        return self.read(run, threads)
