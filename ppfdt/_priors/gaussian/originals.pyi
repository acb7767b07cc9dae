from typing import Any

from ppfdt._priors.evaluator import Evaluator

class OriginalDensity(Evaluator):
    def __init__(self, *arrays: Any) -> None: ...
