"""Which values of a column get a code, so that any number of them fits in bounded memory.

The first `AT_FIRST_SIGHT` distinct values get one at once. A later value counts as missing until it
has occurred often enough, and none gets one beyond `MAX_CATEGORIES`.
"""

from typing import Any
from zlib import crc32

import numpy as np

from ppfdt._input.categories import Codes, composed

MAX_CATEGORIES = 20_000  # codes in a column
AT_FIRST_SIGHT = 10_000
OCCURRENCES = 3  # that earn a later code at first. Twice as many whenever the room left halves
MAX_COUNTED = 2**14  # values without a code. Beyond that every count is halved

Counts = dict[int, int]  # by a hash of the value


def earns_code(counts: Counts, value: Any, n_codes: int) -> bool:
    """Count one occurrence of a value that has no code, and tell whether it now gets one."""
    if not AT_FIRST_SIGHT <= n_codes < MAX_CATEGORIES:
        return n_codes < AT_FIRST_SIGHT
    key = crc32(str(composed(value)).encode("utf-8", "surrogatepass"))
    count = counts.pop(key, 0) + 1
    if count * (MAX_CATEGORIES - n_codes) >= OCCURRENCES * (MAX_CATEGORIES - AT_FIRST_SIGHT):
        return True
    while len(counts) >= MAX_COUNTED:
        halved = {other: n // 2 for other, n in counts.items() if n > 1}
        counts.clear()
        counts.update(halved)
    counts[key] = count
    return False


def assign_codes(
    codes: Codes, counts: Counts, indices: np.ndarray, values: list[Any]
) -> tuple[tuple[Any, ...], Counts, np.ndarray]:
    """Encode a factorized column, with the result that its rows would give one at a time.

    Give the new categories, the counts (a copy, if they may have changed), and each row's code.
    """
    value_codes = list(map(codes.same, values))
    new_codes: dict[Any, int] = {}  # by the composed value
    new_values: list[Any] = []

    def add(key: Any, value: Any) -> None:
        new_codes[key] = codes.size + len(new_values)
        new_values.append(value)

    for index, value in enumerate(values):  # they are in order of first appearance
        if value_codes[index] is None:
            key = composed(value)
            if key not in new_codes and codes.size + len(new_values) < AT_FIRST_SIGHT:
                add(key, value)
            value_codes[index] = new_codes.get(key)
    column = np.array([*value_codes, None], float)[indices]  # index -1 is a missing value

    if None in value_codes and codes.size < MAX_CATEGORIES:
        counts = dict(counts)
        rows = np.flatnonzero(np.isnan(column) & (indices >= 0))
        for row, index in zip(rows.tolist(), indices[rows].tolist(), strict=True):
            key = composed(values[index])
            if key not in new_codes and earns_code(counts, key, codes.size + len(new_values)):
                add(key, values[index])
            if key in new_codes:
                column[row] = new_codes[key]
    return tuple(new_values), counts, column
