"""What a model knows about its columns, and how a table becomes the matrix that the core reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from ppfdt._input import tables
from ppfdt._input.tables import Column, Table

MAX_FEATURES = 100_000
MAX_CATEGORIES = 10_000

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_PLAIN_ARRAYS = (np.ndarray, np.memmap)
_KINDS = {str: "text", bool: "booleans", int: "numbers", float: "numbers"}

Categories = dict[int, tuple[Any, ...]]


@dataclass(frozen=True)
class Schema:
    """The names and kinds of the feature columns, and the code of each category.

    `categories` has an entry for every categorical column, with its values in code order.
    Those of the `public` columns come from a fixed list and never grow.
    """

    names: tuple[str, ...] | None
    n_features: int
    categories: Categories = field(default_factory=dict)
    public: frozenset[int] = frozenset()

    @cached_property
    def categorical(self) -> tuple[bool, ...]:
        """One flag per column."""
        return tuple(j in self.categories for j in range(self.n_features))

    @classmethod
    def infer(
        cls,
        X: Any,
        categorical_features: Any = None,
        public_categories: Callable[[tuple[str, ...] | None], Mapping[int, Any]] | None = None,
    ) -> Schema:
        """Describe X, with the categories that it holds."""
        table = tables.as_table(X)
        names, width = tables.column_names(table), table.shape[1]
        if width > MAX_FEATURES:
            raise ValueError(f"X has {width:,} features, and the limit is {MAX_FEATURES:,}.")
        public = public_categories(names) if public_categories else {}
        if not all(0 <= j < width for j in public):
            raise ValueError(f"Public categories are given for a column beyond the {width} of X.")
        listed = tables.listed_columns(categorical_features, names, width) | set(public)
        flags = tables.categorical_columns(table, listed)
        categories: Categories = {
            j: _category_list(public.get(j, ()), tables.column_label(names, j), public=True)
            for j in range(width)
            if flags[j]
        }
        schema = cls(names, width, categories, frozenset(public))
        for j, column in zip(categories, tables.get_columns(table, list(categories)), strict=True):
            categories[j] += schema._unseen(j, schema._factorize(j, column)[1])
        return cls(names, width, categories, schema.public)

    def column_label(self, j: int) -> str:
        """Name column `j` in a message: ``column 'age'`` or ``column 3``."""
        return tables.column_label(self.names, j)

    def encode(self, X: Any) -> np.ndarray:
        """Give X as an aligned float32 or float64 matrix. An unseen category counts as missing."""
        if self._is_ready(X):
            return X
        return self._encode(*self._match(X), grow=False)[1]

    def extend(self, X: Any) -> tuple[Schema, np.ndarray]:
        """Encode X, giving new categories the next codes in order of first appearance."""
        if self._is_ready(X):
            return self, X
        return self._encode(*self._match(X), grow=True)

    def chunks(self, X: Any, rows: int) -> tuple[int, Callable[[int, int], np.ndarray]]:
        """Give the number of rows and ``get(start, stop)``, which encodes only those rows.

        `get` may be called from several threads. An X of at most `rows` rows is encoded at once.
        """
        if not self._is_ready(X):
            table, positions = self._match(X)

            def get(start: int, stop: int) -> np.ndarray:
                return self._encode(table[start:stop], positions, grow=False)[1]

            if len(table) > rows:
                get(0, 1)  # a column of the wrong kind fails here, before any work is shared out
                return len(table), get
            X = self._encode(table, positions, grow=False)[1]
        return len(X), lambda start, stop: X[start:stop]

    def _is_ready(self, X: Any) -> bool:
        return (
            type(X) in _PLAIN_ARRAYS
            and not self.categories
            and X.shape[1:] == (self.n_features,)
            and X.dtype in _FLOATS
            and X.flags.aligned
        )

    def _match(self, X: Any) -> tuple[Table, Sequence[int]]:
        """Find the position of each feature in X: by name if both have names, else in order."""
        table = tables.as_table(X)
        names = tables.column_names(table)
        if names is None or self.names is None:
            if table.shape[1] != self.n_features:
                raise ValueError(
                    f"X has {table.shape[1]} features, but ppfdt is expecting "
                    f"{self.n_features} features as input."
                )
            return table, range(self.n_features)
        position_of = {name: j for j, name in enumerate(names)}
        missing = [repr(name) for name in self.names if name not in position_of]
        if missing:
            more = f" and {len(missing) - 10} more" if len(missing) > 10 else ""
            raise ValueError(
                f"X lacks columns that the model was trained on: {', '.join(missing[:10])}{more}."
            )
        return table, [position_of[name] for name in self.names]

    def _encode(
        self, table: Table, positions: Sequence[int], *, grow: bool
    ) -> tuple[Schema, np.ndarray]:
        if not self.categories:
            if self._is_ready(table):  # an array that came wrapped, such as a list of floats
                return self, np.asarray(table)
            return self, tables.numeric_matrix(table, positions)
        matrix = np.empty((len(table), self.n_features), order="F")
        grown: Categories = {}
        for j, column in enumerate(tables.get_columns(table, positions)):
            if j not in self.categories:
                matrix[:, j] = tables.numeric_column(column, self.column_label(j))
                continue
            indices, values = self._factorize(j, column)
            code_of = self._codes[j]
            if grow and (unseen := self._unseen(j, values)):
                grown[j] = self.categories[j] + unseen
                code_of = _number(grown[j])
            missing = code_of.get(None, np.nan)
            # The last entry is for index -1, a gap.
            codes = np.array([*(code_of.get(value, missing) for value in values), missing], float)
            matrix[:, j] = codes[indices]
        return replace(self, categories=self.categories | grown) if grown else self, matrix

    @cached_property
    def _codes(self) -> dict[int, dict[Any, int]]:
        return {j: _number(values) for j, values in self.categories.items()}

    def _factorize(self, j: int, column: Column) -> tuple[np.ndarray, list[Any]]:
        """Factorize a column whose values must be of the kind that it held before."""
        label = self.column_label(j)
        try:
            indices, found = tables.factorize(column)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(f"The values of {label} cannot be categories: {error}.") from None
        values = [_category(value, label) for value in found]
        if unseen := [value for value in values if value not in self._codes[j]]:
            known = [value for value in self.categories[j] if value is not None]
            _check_kinds(known or values[:1], unseen, label)
        return indices, values

    def _unseen(self, j: int, values: list[Any]) -> tuple[Any, ...]:
        if j in self.public:
            return ()
        unseen = tuple(dict.fromkeys(value for value in values if value not in self._codes[j]))
        _check_count(len(self.categories[j]) + len(unseen), self.column_label(j))
        return unseen

    def to_state(self) -> dict[str, Any]:
        """Describe the schema with JSON's types only."""
        return {
            "names": None if self.names is None else list(self.names),
            "n_features": self.n_features,
            "categories": [
                {"column": j, "values": list(values), "public": j in self.public}
                for j, values in sorted(self.categories.items())
            ],
        }

    @classmethod
    def from_state(cls, state: Any) -> Schema:
        """Rebuild a schema from `to_state`'s result. Anything else raises ValueError."""
        _require(_has_keys(state, "names", "n_features", "categories"), "fields")
        names, width = state["names"], state["n_features"]
        _require(type(width) is int and 1 <= width <= MAX_FEATURES, "number of features")
        if names is not None:
            _require(type(names) is list and all(type(name) is str for name in names), "names")
            _require(len(set(names)) == len(names) == width, "names")
            names = tuple(names)
        _require(type(state["categories"]) is list, "categories")
        categories: Categories = {}
        for entry in state["categories"]:
            _require(_has_keys(entry, "column", "values", "public"), "categories")
            j, values, public = entry["column"], entry["values"], entry["public"]
            _require(type(j) is int and 0 <= j < width and j not in categories, "column numbers")
            _require(type(public) is bool and type(values) is list, "categories")
            _require(all(value is None or type(value) in _KINDS for value in values), "categories")
            categories[j] = _category_list(values, tables.column_label(names, j), public=public)
        fixed = frozenset(entry["column"] for entry in state["categories"] if entry["public"])
        return cls(names, width, categories, fixed)


def _number(values: tuple[Any, ...]) -> dict[Any, int]:
    return {value: code for code, value in enumerate(values)}


def _category(value: Any, label: str) -> str | bool | int | float:
    """Give the one spelling of a category that every table library agrees on."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (str, bool, int):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if not isinstance(value, int | float | Decimal):
        raise TypeError(
            f"Categories must be text, booleans or numbers, but {label} holds a value of type "
            f"{type(value).__name__}."
        )
    if not math.isfinite(value):
        raise ValueError(f"{value} cannot be a category of {label}.")
    return int(value) if value == int(value) else float(value)


def _category_list(values: Iterable[Any], label: str, *, public: bool) -> tuple[Any, ...]:
    result = tuple(None if value is None else _category(value, label) for value in values)
    _check_count(len(result), label)
    if len(set(result)) < len(result):
        raise ValueError(f"The categories of {label} list a value twice.")
    if None in result and not public:
        raise ValueError(f"The categories of {label} list a missing value.")
    return result


def _check_count(count: int, label: str) -> None:
    if count > MAX_CATEGORIES:
        raise ValueError(
            f"There are more than {MAX_CATEGORIES:,} categories in {label}. If it is an "
            "identifier, drop it; if it holds measurements, convert it to numbers."
        )


def _check_kinds(known: list[Any], unseen: list[Any], label: str) -> None:
    """Refuse '1' where 1 was learnt, and the like: every row would pass for missing."""
    kinds = {_KINDS[type(value)] for value in known}
    for value in unseen:
        kind = _KINDS[type(value)]
        if kind not in kinds and not (value in (0, 1) and kinds != {"text"}):
            raise ValueError(
                f"The categories of {label} are {' and '.join(sorted(kinds))}, such as "
                f"{known[0]!r}, but it now holds {kind}, such as {value!r}."
            )


def _has_keys(state: Any, *keys: str) -> bool:
    return type(state) is dict and state.keys() == set(keys)


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"The description of the columns has invalid {part}.")
