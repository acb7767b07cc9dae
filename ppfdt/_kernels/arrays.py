"""Aligned and padded NumPy arrays, which back the compiled structures."""

import math
from typing import Any

import numpy as np

WIDEST = 16  # floats in the widest register
LINE_BYTES = 64  # of a cache line


def aligned_zeros(shape: tuple[int, ...], dtype: Any, spare_bytes: int = 0) -> np.ndarray:
    """Give zeros that begin a cache line, since a vector that spans two takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + spare_bytes + LINE_BYTES, np.uint8)
    offset = -memory.ctypes.data % LINE_BYTES
    return np.ndarray(shape, dtype, memory, offset)


def resized(array: Any, length: int) -> np.ndarray:
    """Copy an array into a new one of the given length, zero past the old end."""
    array = np.asarray(array)
    copy = aligned_zeros((length, *array.shape[1:]), array.dtype)
    copy[: len(array)] = array[:length]
    return copy


def row_bytes(arrays: dict[str, np.ndarray]) -> int:
    """Count the bytes that one more index along the first axis adds to all the arrays."""
    return sum(array.itemsize * int(np.prod(array.shape[1:])) for array in arrays.values())


def for_vectors(array: np.ndarray) -> np.ndarray:
    """Copy as float32, with the last axis padded to whole registers, and one more at the end."""
    padded_length = math.ceil(array.shape[-1] / WIDEST) * WIDEST
    copy = aligned_zeros((*array.shape[:-1], padded_length), np.float32, spare_bytes=4 * WIDEST)
    copy[..., : array.shape[-1]] = array
    return copy
