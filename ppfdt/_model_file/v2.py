"""Bring the parameters and arrays of format 2 to the present format, in place."""

from typing import Any

import numpy as np

from ppfdt._learning.calibration import PULLS
from ppfdt._output.container import Arrays

SHIFT_RATE = 0.06  # which was fixed
DOUBT_SCORE = 5  # log likelihood per unit of pull, so that a doubt lasts until new rows end it


def upgrade_parameters(parameters: dict[str, Any]) -> None:
    """In format 2 a whole `max_features` was a share, where it is now a count."""
    if type(parameters.get("max_features")) is int:
        parameters["max_features"] = float(parameters["max_features"])


def upgrade(stored: Arrays, classes: int) -> None:
    """Drop the arrays that format 3 has no use for, and give those that it added a start.

    The blend's evidence no longer scores the priors' shares or a power of the answer, and now
    scores each pull towards the base rate. A grower no longer tracks its linear models' advantage
    over the majority, and now keeps the state of its learning rates.
    """
    if "evidence.rivals" in stored:
        for name in ("shares", "sharpness", "rivals"):
            del stored[f"evidence.{name}"]
        doubt = stored["predictor.doubt"].astype(np.float64)
        stored["evidence.pulls"] = -DOUBT_SCORE * np.abs(PULLS - doubt) * (doubt > 0)
    for name in [name for name in stored if name.endswith(".advantage")]:
        grower = name.removesuffix(".advantage")
        del stored[name]
        stored[f"{grower}.pending"] = stored[f"{grower}.pending"].astype(np.float32)
        stored[f"{grower}.own_gradients"] = stored[f"{grower}.squared_gradients"]
        stored[f"{grower}.shift_rate"] = np.full(1, SHIFT_RATE, np.float32)
        stored[f"{grower}.recent_errors"] = np.zeros(classes, np.float32)
