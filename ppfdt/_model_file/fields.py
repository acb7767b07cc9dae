"""Tools to write a model's arrays, and to read them back from a file that is not trusted.

Each module in this package stores one part of a model, in the same way. Its `write` gives a
`record`, which goes in the file's JSON header, and arrays named "section.name". Its `read` takes
them back from `stored`, and checks each array's type, shape and range before the core sees it.
Reading removes an array from `stored`, so any that is left at the end is unknown.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ppfdt._input.schema import Schema
from ppfdt._output.container import Arrays, require

MAX_ROWS = 2**53  # so that a count is exact in float64, and no sum of counts overflows


class Range(NamedTuple):
    """The values that an array may hold. Both ends are included."""

    low: float
    high: float
    allows_nan: bool = False


FLAG = Range(0, 1)
COUNT = Range(0, MAX_ROWS)
FINITE = Range(-float(np.finfo(float).max), float(np.finfo(float).max))
FINITE_OR_NAN = FINITE._replace(allows_nan=True)
NOT_NAN = Range(-math.inf, math.inf)


class Field(NamedTuple):
    """One stored array: its name and type in the file, where it lives in memory, and its range."""

    name: str
    dtype: str
    view: Callable[[Any], np.ndarray]  # of the live array, to read from and to write into
    within: Range | str  # a name stands for a range that depends on the model


def snapshot(fields: Iterable[Field], source: Any, rows: int | None = None) -> Arrays:
    """Copy the fields out of a live object, or so many rows of each."""
    return {field.name: field.view(source)[:rows].astype(field.dtype) for field in fields}


def in_section(prefix: str, arrays: Arrays) -> Arrays:
    """Name arrays "prefix.name" for the file, and leave out the empty ones.

    Every NaN gets the same bits, in place, so that equal models give equal files.
    """
    for array in arrays.values():
        if array.dtype.kind == "f":
            is_nan = np.isnan(array)
            if is_nan.any():  # otherwise it is not written to, and may be read-only
                array[is_nan] = np.nan
    return {f"{prefix}.{name}": array for name, array in arrays.items() if array.size}


class Section:
    """A checking reader of the arrays named "prefix.name". `ranges` are those that fields name."""

    def __init__(self, arrays: Arrays, prefix: str, **ranges: Range) -> None:
        self.arrays = arrays
        self.prefix = prefix
        self.ranges = ranges

    def require(self, valid: Any, problem: str) -> None:
        require(np.all(valid), f"in {self.prefix}, {problem}")

    def take(
        self, name: str, dtype: str, shape: tuple[int, ...], within: Range | str
    ) -> np.ndarray:
        """Remove an array, check it and give a copy. An empty one is not stored."""
        if not math.prod(shape):
            return np.zeros(shape, dtype)
        self.require(f"{self.prefix}.{name}" in self.arrays, f"{name} is missing")
        array = self.arrays.pop(f"{self.prefix}.{name}")
        self.require(
            (array.dtype.name, array.shape) == (dtype, shape),
            f"{name} should be {dtype} of shape {shape}",
        )
        array = array.astype(dtype)  # aligned, writable and in the machine's byte order
        low, high, allows_nan = self.ranges[within] if isinstance(within, str) else within
        if array.dtype.kind == "f":
            is_nan = np.isnan(array)
            self.require(allows_nan or not is_nan.any(), f"{name} holds NaN")
            array[is_nan] = np.nan  # a signalling NaN would raise warnings later
        least = np.fmin.reduce(array, None).item()
        most = np.fmax.reduce(array, None).item()
        self.require(not (least < low or most > high), f"{name} is outside {low:g} to {high:g}")
        return array

    def take_number(self, name: str, within: Range) -> float:
        """Take a float64 that is stored as an array of one."""
        return self.take(name, "float64", (1,), within).item()

    def take_all(self, fields: Iterable[Field], blank: Any, rows: int | None = None) -> Arrays:
        """Take fields in the shapes that they have in `blank`, but with so many rows."""
        taken = {}
        for field in fields:
            length, *rest = field.view(blank).shape
            shape = (length if rows is None else rows, *rest)
            taken[field.name] = self.take(field.name, field.dtype, shape, field.within)
        return taken


def fill(fields: Iterable[Field], target: Any, arrays: Arrays) -> None:
    """Copy arrays into the first rows of a live object's fields. This undoes `snapshot`."""
    for field in fields:
        field.view(target)[: len(arrays[field.name])] = arrays[field.name]


def read_integer(record: Any, name: str, least: int, most: int) -> int:
    """Read a whole number from an object of the header."""
    value = record[name]
    valid = type(value) is int and least <= value <= most
    require(valid, f"{name} should be a whole number from {least:,} to {most:,}")
    return int(value)


def read_weight(record: Any, name: str) -> float:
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
