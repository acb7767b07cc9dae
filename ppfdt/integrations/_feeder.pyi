from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

_Result = TypeVar("_Result")

class Feeder:
    skips_unknown_keys: bool
    support: Any
    is_sampled: bool
    refusal: str | None
    queued: int
    queue: np.ndarray
    queue_labels: np.ndarray
    queue_weights: np.ndarray
    def set_columns(
        self,
        keys: tuple[Any, ...],
        codes: tuple[dict[Any, int] | None, ...],
        classes: tuple[Any, ...],
    ) -> None: ...
    def use_codes(self, codes: tuple[dict[Any, int] | None, ...]) -> None: ...
    def use_row_learner(self, row_learner: Any, predictor: Any) -> None: ...
    def drop_row_learner(self) -> int: ...
    def locked(self, action: Callable[..., _Result], *arguments: Any) -> _Result: ...
    def learn(self, x: Any, y: Any, weight: float) -> None: ...
    def predict(self, x: Any, noisy: bool) -> Any: ...
    def predict_proba(self, x: Any, noisy: bool) -> dict[Any, float]: ...
    def push(self, x: Any, y: Any, weight: float) -> None: ...
