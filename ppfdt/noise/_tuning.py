"""The public rules by which `SampledDPNoise` spends its budget.

They bear on accuracy alone. A noise file stores what they gave, so a release may change them.
"""

import math


def reported_columns(epsilon: float, width: int) -> int:
    """Give the fewest columns that get less than 3 each. Beyond that, one more tells more."""
    return min(math.floor(epsilon / 3) + 1, width)


def bin_count(column_epsilon: float) -> int:
    """Give the number of bins between a column's bounds."""
    return 16


def wave_reach(column_epsilon: float, bins: int) -> int:
    """Give the square wave's half-width in bins (Li, Wang, Lopuhaä-Zwakenberg, Li, Škorić, 2020).

    As a share of the range it is (e - 1 + exp(-e)) / (2 (exp(e) - 1 - e)), which falls from 1/2.
    """
    e = min(column_epsilon, 50.0)  # the share is below 1e-20 by then, and exp cannot overflow
    return math.floor(bins * (e + math.expm1(-e)) / (2 * (math.expm1(e) - e)))
