"""The classes of a model, and how labels become their codes."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Set
from contextlib import suppress
from functools import lru_cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ppfdt._input import tables
from ppfdt._input.tables import Column

MAX_CLASSES = 10_000

_MAX_CHARACTERS = 2**26  # in an array of text classes, where each is as wide as the longest
_TABLE_SIZE = 2**16  # integer labels that span less than this are looked up, not searched for
_SAMPLE_ROWS = 4096
_BLOCK_ROWS = 2**15  # temporaries of this many rows stay in cache
_FIRST_ROWS = 64
_INTEGERS = frozenset(map(np.dtype, "?bhiqBHIQ"))
_NUMBER_DTYPES = {np.dtype(code).name for code in "?bhiqBHIQefd"}
_FAMILIES = {bool: "boolean", int: "number", float: "number", str: "text", bytes: "bytes"}


class Undeclared(ValueError):
    """The error that a label is not among the classes."""


class Labels:
    """The sorted classes. A label's code is its position among them.

    They are open if nobody has declared them, so that a stream may add more.
    """

    __slots__ = ("_classes", "_integer_range", "is_open")

    def __init__(self, classes: np.ndarray, is_open: bool = False) -> None:
        classes.setflags(write=False)
        self._classes = classes
        self.is_open = is_open
        # The ends of a run of small consecutive integers, whose codes are found by subtraction.
        self._integer_range: tuple[int, int] | None = None
        if classes.dtype in _INTEGERS:
            low = int(classes[0])
            high = int(classes[-1])
            if high - low == len(classes) - 1 and abs(low) < 2**30:
                self._integer_range = low, high

    def __reduce__(self) -> tuple[Any, ...]:
        return Labels.from_state, (self.to_state(), self.is_open)

    @property
    def classes(self) -> np.ndarray:
        """The classes in code order, read-only."""
        return self._classes

    @classmethod
    def infer(cls, y: Any) -> Labels:
        """Find the classes that occur in y."""
        if type(y) is np.ndarray and y.dtype in _INTEGERS and y.ndim == 1 and len(y):
            # Usually the first few rows already hold every value from the least to the greatest.
            low = y.item(y.argmin())
            high = y.item(y.argmax())
            if len(set(y[:_FIRST_ROWS].tolist())) > high - low:
                return _consecutive(low, high, y.dtype)
        return cls(_find_classes(y, "y"))

    @classmethod
    def declare(cls, classes: Any) -> Labels:
        """Take the classes from a collection, in any order."""
        return cls(_find_classes(list(classes) if isinstance(classes, Set) else classes, "classes"))

    def extend(self, y: Any, n_rows: int) -> tuple[Labels, np.ndarray]:
        """Encode y. Open classes take in its new ones, which may move the codes of the old."""
        try:
            return self, self.encode(y, n_rows)
        except Undeclared:
            if not self.is_open:
                raise
        labels = Labels(self._with_classes(_find_classes(y, "y")), True)
        return labels, labels.encode(y, n_rows)

    def declaring(self, classes: Any) -> Labels:
        """Check a list of every class against these. Open ones take it, and are closed."""
        known = self._classes.tolist()
        listed = classes.tolist() if type(classes) is np.ndarray else classes
        if type(listed) is not list or listed != known:
            declared = Labels.declare(classes).classes
            if self.is_open and set(known) <= set(declared.tolist()):
                return Labels(self._with_classes(declared))
            if self.is_open:
                raise ValueError(f"classes={classes!r} lacks some that have been learnt: {known}.")
            if declared.tolist() != known:
                raise ValueError(
                    f"classes={classes!r} is not the same as on the first call: {known}."
                )
        return Labels(self._classes) if self.is_open else self

    def codes_of(self, subset: Labels) -> np.ndarray:
        """Give the code here of each class of a subset."""
        code_of = {value: code for code, value in enumerate(self._classes.tolist())}
        return np.array([code_of[value] for value in subset.classes.tolist()], np.int32)

    def _with_classes(self, others: np.ndarray) -> np.ndarray:
        """Add classes, in the present type if that can hold them."""
        known = self._classes.tolist()
        dtype = self._classes.dtype
        new = sorted(set(others.tolist()) - set(known))
        if new and _FAMILIES[type(new[0])] != _FAMILIES[type(known[0])]:
            raise ValueError(
                f"Unknown label type: mixed. The classes so far are like {known[0]!r}, but y now "
                f"holds {new[0]!r}."
            )
        values = sorted(known + new)
        _check_count(len(values), "y")
        if dtype.kind not in "US":
            with suppress(OverflowError), np.errstate(over="ignore"):
                typed = np.array(values, dtype)
                if typed.tolist() == values:
                    return typed
        return _pack(values)

    def encode(self, y: Any, n_rows: int) -> np.ndarray:
        """Give the code of each label, as contiguous int32."""
        column = _as_column(y, "y")
        if len(column) != n_rows:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"X has {n_rows} rows and y has {len(column)}."
            )
        if n_rows == 0:
            return np.empty(0, np.int32)
        if type(column) is not np.ndarray or column.dtype.kind == "O":
            return self._encode_values(column)
        if self._integer_range and column.dtype in _INTEGERS:
            low, high = self._integer_range
            if low <= column.item(column.argmin()) and column.item(column.argmax()) <= high:
                codes = column.astype(np.int32)
                return np.subtract(codes, low, out=codes) if low else codes
        codes = _locate(self._classes, column)
        # The general path settles what is left: other types than the classes', and errors.
        return codes if codes[codes.argmin()] >= 0 else self._encode_values(column)

    def _encode_values(self, column: Column) -> np.ndarray:
        indices, values = _factorize(column, "y")
        classes = self._classes.tolist()
        code_of = {value: code for code, value in enumerate(classes)}
        for index, value in enumerate(values):
            if value not in code_of:
                listing = ", ".join(map(repr, classes[:10]))
                if len(classes) > 10:
                    listing += ", ..."
                raise Undeclared(
                    f"The label {value!r} in row {_first_row(indices, index)} of y is not among "
                    f"the declared classes [{listing}]."
                )
        return np.array([code_of[value] for value in values], np.int32)[indices]

    def to_state(self) -> dict[str, Any]:
        """Describe the classes with JSON's types only. Bytes are spelt in Latin-1."""
        dtype = self._classes.dtype
        values = self._classes.tolist()
        name = {"U": "str", "S": "bytes"}.get(dtype.kind, dtype.name)
        if isinstance(values[0], bytes):
            name = "bytes" if dtype.kind == "S" else "object-bytes"
            values = [value.decode("latin-1") for value in values]
        return {"dtype": name, "classes": values}

    @classmethod
    def from_state(cls, state: Any, is_open: bool = False) -> Labels:
        """Rebuild the labels from `to_state`'s result. Anything else raises ValueError."""
        try:
            name = state["dtype"]
            values = list(state["classes"])
            if name in ("bytes", "object-bytes"):
                values = [str.encode(value, "latin-1") for value in values]
            classes = _find_classes(np.fromiter(values, object, len(values)), "classes")
            if name in ("str", "bytes"):
                classes = _pack(classes.tolist())
            elif name in _NUMBER_DTYPES:
                with np.errstate(over="raise"):
                    classes = classes.astype(name)
            labels = cls(classes, is_open)
            if labels.to_state() != state:
                raise ValueError("they are out of order, repeated or not of the stated type")
        except (TypeError, KeyError, ValueError, ArithmeticError) as error:
            raise ValueError(f"The description of the classes is invalid: {error}") from None
        return labels


@lru_cache(maxsize=32)
def _consecutive(low: int, high: int, dtype: np.dtype) -> Labels:
    return Labels(np.array(range(low, high + 1), dtype))


def _as_column(y: Any, name: str) -> Column:
    """Give labels as a 1-D array, or as a series if NumPy would change them."""
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype in _INTEGERS:
        return y
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(y, arrow.Array):
        y = arrow.chunked_array([y])
    frame = tables.as_frame(y)
    if frame is not None:
        _check_column_vector(frame.shape, name)
        y = tables.get_columns(frame)[0]
    y = nw.from_native(y, series_only=True, pass_through=True)
    if isinstance(y, nw.Series):
        plain = y.dtype.is_integer() or y.dtype.is_float() or y.dtype == nw.Boolean
        if not plain or y.dtype in (nw.Int128, nw.UInt128) or y.null_count():
            return y
        y = y.to_numpy()

    array = y if np.ma.is_masked(y) else np.asarray(y)
    if array.dtype.kind == "T" or (isinstance(y, list | tuple) and array.dtype.kind in "USf"):
        array = np.asarray(y, dtype=object)  # NumPy would turn [1, "a"] to text, and round 2**63
    if array.ndim != 1:
        _check_column_vector(array.shape, name)
        array = array[:, 0]
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if array.dtype.kind not in "biufUSO" or array.dtype.name == "float128":
        raise ValueError(f"Unknown label type: {name} has the type {array.dtype}.")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _check_column_vector(shape: tuple[int, ...], name: str) -> None:
    if shape[1:] != (1,):
        raise ValueError(f"{name} should be a 1d array, got an array of shape {shape} instead.")
    from sklearn.exceptions import DataConversionWarning  # slow to import, and seldom needed

    warnings.warn(
        "A column-vector y was passed when a 1d array was expected. Flatten it with ravel().",
        DataConversionWarning,
        stacklevel=2,
    )


def _find_classes(y: Any, name: str) -> np.ndarray:
    """Give the sorted distinct labels. `name` is the parameter's, for messages."""
    column = _as_column(y, name)
    if len(column) == 0:
        raise ValueError(f"{name} is empty, so there is no class to learn.")
    if type(column) is np.ndarray and column.dtype.kind != "O":
        classes = _distinct(column)
        if classes.dtype.kind in "US":
            classes = _pack(classes.tolist()) if len(classes) <= MAX_CLASSES else classes
        elif not (np.isfinite(classes) & (classes == np.floor(classes))).all():
            _factorize(column, name)  # raises, naming the row
    else:
        values = sorted(_factorize(column, name)[1])
        # As np.unique does, keep objects as objects, and a series' text too.
        from_array = isinstance(column, np.ndarray) and not isinstance(y, list | tuple)
        is_series_text = isinstance(column, nw.Series) and isinstance(values[0], str | bytes)
        classes = np.array(values, object) if from_array or is_series_text else _pack(values)
    _check_count(len(classes), name)
    return classes


def _check_count(count: int, name: str) -> None:
    if count > MAX_CLASSES:
        raise ValueError(
            f"{name} has more than {MAX_CLASSES:,} classes. Is it an identifier or a measurement?"
        )


def _pack(values: list[Any]) -> np.ndarray:
    """Put values in an array of their natural type, or of objects if that would change one."""
    if isinstance(values[0], str | bytes) and len(values) * max(map(len, values)) > _MAX_CHARACTERS:
        return np.array(values, object)
    array = np.array(values)
    return array if array.tolist() == values else np.array(values, object)


def _distinct(y: np.ndarray) -> np.ndarray:
    """Do as np.unique, but sort only unfamiliar rows, and stop once there are too many classes."""
    classes = np.unique(y[:: len(y) // _SAMPLE_ROWS + 1])
    if len(y) < _SAMPLE_ROWS:
        return classes
    for start in range(0, len(y), _BLOCK_ROWS):
        block = y[start : start + _BLOCK_ROWS]
        unfamiliar = _locate(classes, block) < 0
        if unfamiliar.any():
            classes = np.union1d(classes, block[unfamiliar])
        if len(classes) > MAX_CLASSES:
            break
    return classes


def _locate(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Give each label's position in `classes`, or -1 where it is absent or of another type."""
    codes = np.full(len(y), -1, np.int32)
    kinds = {classes.dtype.kind, y.dtype.kind}
    if kinds <= set("biu") and np.can_cast(y.dtype, np.int64):
        low = int(classes[0])
        high = int(classes[-1])
        if high - low < _TABLE_SIZE and max(-low, high) < 2**62:
            # Both ends of the table hold -1, and every label out of range is clipped to one.
            table = np.full(high - low + 3, -1, np.int32)
            table[classes.astype(np.int64) - (low - 1)] = np.arange(len(classes))
            for start in range(0, len(y), _BLOCK_ROWS):
                rows = slice(start, start + _BLOCK_ROWS)
                offsets = np.subtract(y[rows], low - 1, dtype=np.int64)
                table.take(offsets, mode="clip", out=codes[rows])
            return codes
    if len(kinds) == 1:
        for start in range(0, len(y), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            nearest = classes[:-1].searchsorted(y[rows])
            codes[rows] = np.where(classes.take(nearest) == y[rows], nearest, -1)
    return codes


def _factorize(column: Column, name: str) -> tuple[np.ndarray, list[Any]]:
    """Factorize labels, refusing any that cannot be a class."""
    try:
        indices, values = tables.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"Unknown label type in {name}: {error}.") from None
    if indices.min() < 0:
        raise ValueError(
            f"The label in row {_first_row(indices, -1)} of {name} is missing (None or NaN)."
        )
    for index, value in enumerate(values):
        if isinstance(value, str):
            value = str.__str__(value)  # a subclass, such as a StrEnum
        elif isinstance(value, int) and not isinstance(value, bool):
            value = int(value)
        values[index] = value
        if type(value) not in _FAMILIES:
            problem = f"Unknown label type: {type(value).__name__}"
        elif isinstance(value, float) and not (math.isfinite(value) and value.is_integer()):
            problem = "Unknown label type: continuous. Classes must be discrete"
        elif _FAMILIES[type(value)] != _FAMILIES[type(values[0])]:
            problem = f"Unknown label type: mixed. The first label is {values[0]!r}"
        else:
            continue
        raise ValueError(f"{problem}; row {_first_row(indices, index)} of {name} is {value!r}.")
    return indices, values


def _first_row(indices: np.ndarray, index: int) -> int:
    return int(np.argmax(indices == index))
