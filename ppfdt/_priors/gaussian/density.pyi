from typing import Any

from ppfdt._priors.evaluator import Evaluator

class Density(Evaluator):
    def __init__(self, *arrays: Any) -> None: ...
