"""Bring the arrays of format 2 to the present format."""

import numpy as np

from ppfdt._learning.calibration import PULLS
from ppfdt._output.container import Arrays

SHIFT_RATE = 0.06  # which was fixed
DOUBT_SCORE = 5  # log likelihood per unit of pull, so that a doubt lasts until new rows end it


def upgrade(stored: Arrays, classes: int) -> None:
    """Each grower loses the tally by which its leaves chose how to answer, and gains rates.

    The evidence loses the scores of shares and of powers, and gains those of pulls.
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
