"""Grow the arrays that back the compiled structures."""

from typing import Any

import numpy as np


def resized(array: Any, length: int) -> np.ndarray:
    """Copy an array into a new one of the given length, zero past the old end."""
    array = np.asarray(array)
    copy = np.zeros((length, *array.shape[1:]), array.dtype)
    copy[: len(array)] = array[:length]
    return copy


def row_bytes(arrays: dict[str, np.ndarray]) -> int:
    """Count the bytes that one more index along the first axis adds to all the arrays."""
    return sum(array.itemsize * int(np.prod(array.shape[1:])) for array in arrays.values())
