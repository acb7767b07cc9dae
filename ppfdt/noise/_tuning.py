"""The public rules by which `SampledDPNoise` spends its budget.

They bear on accuracy alone. A noise file stores what they gave, so a release may change them.
"""

import math

BINS = 16  # between a number column's bounds


def reported_columns(epsilon: float, n_columns: int) -> int:
    """Give the fewest columns to send such that each gets an epsilon below 3.

    Once a column has 3, sending one more column tells more than raising its budget does.
    """
    return min(math.floor(epsilon / 3) + 1, n_columns)


def wave_reach(column_epsilon: float, bins: int) -> int:
    """Give the square wave's half-width in bins (Li, Wang, Lopuhaä-Zwakenberg, Li, Škorić, 2020).

    With e for the column's epsilon, its share of the range is
    (e - 1 + exp(-e)) / (2 (exp(e) - 1 - e)), which falls from 1/2.
    """
    e = min(column_epsilon, 50.0)  # the share is below 1e-20 by then, and exp cannot overflow
    return math.floor(bins * (e + math.expm1(-e)) / (2 * (math.expm1(e) - e)))
