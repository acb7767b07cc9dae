"""Make the arrays that back the compiled structures."""

import math
from typing import Any

import numpy as np

WIDEST = 16  # floats in the widest register


def resized(array: Any, length: int) -> np.ndarray:
    """Copy an array into a new one of the given length, zero past the old end."""
    array = np.asarray(array)
    copy = np.zeros((length, *array.shape[1:]), array.dtype)
    copy[: len(array)] = array[:length]
    return copy


def row_bytes(arrays: dict[str, np.ndarray]) -> int:
    """Count the bytes that one more index along the first axis adds to all the arrays."""
    return sum(array.itemsize * int(np.prod(array.shape[1:])) for array in arrays.values())


def for_vectors(array: np.ndarray) -> np.ndarray:
    """Copy as float32, with the last axis padded to whole registers, and one more at the end."""
    shape = (*array.shape[:-1], -(-array.shape[-1] // WIDEST) * WIDEST)
    memory = np.zeros(math.prod(shape) + 2 * WIDEST, np.float32)
    start = -memory.ctypes.data // 4 % WIDEST
    copy = memory[start : start + math.prod(shape)].reshape(shape)
    copy[..., : array.shape[-1]] = array
    return copy
