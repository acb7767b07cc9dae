"""Named fields: one description each, from which they are written, read and checked."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._output.container import Arrays, require

MOST_ROWS = 2**53  # so that a count is exact in float64, and no sum of counts overflows


class Range(NamedTuple):
    low: float
    high: float
    gaps: bool = False  # whether NaN is allowed


FLAG = Range(0, 1)
COUNT = Range(0, MOST_ROWS)
FINITE = Range(-float(np.finfo(float).max), float(np.finfo(float).max))
NOT_NAN = Range(-math.inf, math.inf)


class Field(NamedTuple):
    name: str
    dtype: str
    view: Callable[[Any], np.ndarray]  # of the live array, to read from and to write into
    within: Range | str  # a name stands for a range that depends on the model


def snapshot(fields: Iterable[Field], source: Any, rows: int | None = None) -> Arrays:
    return {field.name: field.view(source)[:rows].astype(field.dtype) for field in fields}


def finished(prefix: str, arrays: Arrays) -> Arrays:
    """Name arrays that will not change, leave out the empty, and give every NaN the same bits."""
    for array in arrays.values():
        if array.dtype.kind == "f" and (missing := np.isnan(array)).any():
            array[missing] = np.nan
    return {f"{prefix}.{name}": array for name, array in arrays.items() if array.size}


class Section:
    """Hands out the arrays under one prefix, each once, if it is what the caller expects."""

    def __init__(self, arrays: Arrays, prefix: str, **ranges: Range) -> None:
        self.arrays, self.prefix, self.ranges = arrays, prefix, ranges

    def require(self, valid: Any, problem: str) -> None:
        require(np.all(valid), f"in {self.prefix}, {problem}")

    def take(
        self, name: str, dtype: str, shape: tuple[int, ...], within: Range | str
    ) -> np.ndarray:
        if not math.prod(shape):
            return np.zeros(shape, dtype)
        self.require(f"{self.prefix}.{name}" in self.arrays, f"{name} is missing")
        array = self.arrays.pop(f"{self.prefix}.{name}")
        self.require(
            (array.dtype.name, array.shape) == (dtype, shape),
            f"{name} should be {dtype} of shape {shape}",
        )
        array = array.astype(dtype)  # aligned, writable and in the machine's byte order
        low, high, gaps = self.ranges[within] if isinstance(within, str) else within
        if array.dtype.kind == "f":
            missing = np.isnan(array)
            self.require(gaps or not missing.any(), f"{name} holds NaN")
            array[missing] = np.nan  # a signalling NaN would raise warnings later
        least, most = np.fmin.reduce(array, None).item(), np.fmax.reduce(array, None).item()
        self.require(not (least < low or most > high), f"{name} is outside {low:g} to {high:g}")
        return array

    def take_all(self, fields: Iterable[Field], blank: Any, rows: int | None = None) -> Arrays:
        """Take fields in the shapes that they have in `blank`, but with so many rows."""
        taken = {}
        for field in fields:
            length, *rest = field.view(blank).shape
            shape = (length if rows is None else rows, *rest)
            taken[field.name] = self.take(field.name, field.dtype, shape, field.within)
        return taken


def fill(fields: Iterable[Field], target: Any, arrays: Arrays) -> None:
    for field in fields:
        field.view(target)[: len(arrays[field.name])] = arrays[field.name]


def whole(record: Any, name: str, least: int, most: int) -> int:
    """Read a whole number from an object of the header."""
    value = record[name]
    valid = type(value) is int and least <= value <= most
    require(valid, f"{name} should be a whole number from {least:,} to {most:,}")
    return int(value)


def weight(record: Any, name: str) -> float:
    """Read a sample weight from an object of the header."""
    value = record[name]
    require(type(value) is float and 1e-102 <= value <= 1e102, f"{name} is invalid")
    return float(value)


def category_totals(schema: Schema) -> np.ndarray:
    """Give each feature's number of categories, 0 for a numeric one."""
    totals = np.zeros(schema.n_features, np.int64)
    totals[list(schema.categories)] = [len(values) for values in schema.categories.values()]
    return totals


def are_codes(values: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Mark the values that are missing, or are the code of one of so many categories."""
    return np.isnan(values) | ((values >= 0) & (values < totals) & (values == np.floor(values)))
