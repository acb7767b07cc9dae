"""Which values of a column get a code, so that any number of them fits in bounded memory."""

from typing import Any
from zlib import crc32

import numpy as np

from ppfdt._input.categories import Codes, composed

MAX_CATEGORIES = 20_000  # codes in a column
AT_FIRST_SIGHT = 10_000  # of them. A later value counts as missing until it proves frequent
SIGHTINGS = 3  # prove that at first. Twice as many are needed whenever the room left halves
MOST_COUNTED = 2**14  # values without a code. Beyond that every count is halved

Counts = dict[int, int]  # by a hash of the value


def earns_code(counts: Counts, value: Any, n_codes: int) -> bool:
    """Count one sighting of a value that has no code, and tell whether it now gets one."""
    if not AT_FIRST_SIGHT <= n_codes < MAX_CATEGORIES:
        return n_codes < AT_FIRST_SIGHT
    key = crc32(str(composed(value)).encode("utf-8", "surrogatepass"))
    count = counts.pop(key, 0) + 1
    if count * (MAX_CATEGORIES - n_codes) >= SIGHTINGS * (MAX_CATEGORIES - AT_FIRST_SIGHT):
        return True
    while len(counts) >= MOST_COUNTED:
        halved = {other: own // 2 for other, own in counts.items() if own > 1}
        counts.clear()
        counts.update(halved)
    counts[key] = count
    return False


def assign_codes(
    codes: Codes, counts: Counts, indices: np.ndarray, values: list[Any]
) -> tuple[tuple[Any, ...], Counts, np.ndarray]:
    """Encode a factorised column as if row by row. Give its new categories and counts too."""
    found, known = list(map(codes.same, values)), codes.size
    new: dict[Any, tuple[int, Any]] = {}  # by the composed value: its code, and itself
    for index, value in enumerate(values):  # they are in order of first appearance
        if found[index] is None:
            if known + len(new) < AT_FIRST_SIGHT:
                new.setdefault(composed(value), (known + len(new), value))
            found[index] = new.get(composed(value), (None,))[0]
    column = np.array([*found, None], float)[indices]  # the last is for index -1, a gap
    if None in found and known < MAX_CATEGORIES:
        counts, rows = dict(counts), np.flatnonzero(np.isnan(column) & (indices >= 0))
        for row, index in zip(rows.tolist(), indices[rows].tolist(), strict=True):
            key = composed(value := values[index])
            if key in new or earns_code(counts, key, known + len(new)):
                column[row] = new.setdefault(key, (known + len(new), value))[0]
    return tuple(value for _, value in new.values()), counts, column
