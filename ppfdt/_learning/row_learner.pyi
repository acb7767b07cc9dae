from typing import Any

from ppfdt._core import Grower

class RowLearner:
    def __init__(self, grower: Grower, allowance: int, *draws: Any) -> None: ...
