"""What a model knows about its columns, and how a table becomes the matrix that the core reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from ppfdt._input import tables
from ppfdt._input.blocks import by_rows
from ppfdt._input.categories import Codes, Unnamed, named, resemblance, spelling
from ppfdt._input.kinds import KINDS, as_category, check_kinds, spell_numbers
from ppfdt._input.names import Names, column_label, find_columns, listed_columns
from ppfdt._input.rare import MAX_CATEGORIES, Counts, assign_codes
from ppfdt._input.records import Records, are_records, check_keys
from ppfdt._input.tables import Column, Table
from ppfdt._input.times import TIMES, seconds
from ppfdt._kernels.threads import lazy
from ppfdt._output.display import warn_caller

MAX_FEATURES = 100_000
UNLISTED = -1  # the code, in rows to be learnt, of a value that a public list lacks

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_PLAIN_ARRAYS = (np.ndarray, np.memmap)
_PLAIN_NUMBERS = frozenset({float, int, type(None), np.float64, np.float32, np.int64})
_PLAIN_VALUES = _PLAIN_NUMBERS | {str, bool, np.str_}
_EXAMPLES = 32

Categories = dict[int, tuple[Any, ...]]


@dataclass(frozen=True)
class Schema:
    """The names and kinds of the feature columns, and the code of each category.

    `categories` has an entry for every categorical column, with its values in code order.
    Those of the `public` columns come from a fixed list and never grow. A pandas frame's names
    that are not text go in `other_names`, since scikit-learn does not count them as names.
    An `empty` column has had no value, and stands as a number column until it has one.
    """

    infers_kinds: ClassVar[bool] = True  # from each column's first value

    names: tuple[str, ...] | None
    n_features: int
    categories: Categories = field(default_factory=dict)
    public: frozenset[int] = frozenset()
    other_names: Names = None
    empty: frozenset[int] = frozenset()
    rare: dict[int, Counts] = field(default_factory=dict)  # of values that have no code

    @property
    def keys(self) -> Names:
        """The names by which a table's columns are found, of whatever type."""
        return self.names or self.other_names

    @lazy
    def categorical(self) -> tuple[bool, ...]:
        """One flag per column."""
        return tuple(j in self.categories for j in range(self.n_features))

    @lazy
    def private(self) -> tuple[int, ...]:
        """The categorical columns whose categories come from the rows."""
        return tuple(j for j in self.categories if j not in self.public)

    @classmethod
    def infer(
        cls,
        X: Any,
        categorical_features: Any = None,
        public_categories: Callable[[Names], Mapping[int, Any]] | None = None,
    ) -> Schema:
        """Describe X, with the categories that get a code at first sight."""
        table = tables.as_table(X)
        names, width = tables.column_names(table), table.shape[1]
        if width > MAX_FEATURES:
            raise ValueError(f"X has {width:,} features, and the limit is {MAX_FEATURES:,}.")
        public = public_categories(names) if public_categories else {}
        if not all(0 <= j < width for j in public):
            raise ValueError(f"Public categories are given for a column beyond the {width} of X.")
        listed = listed_columns(categorical_features, names, width) | set(public)
        flags = tables.categorical_columns(table, listed)
        text, empty = tables.text_names(table), dict.fromkeys(np.flatnonzero(flags).tolist(), ())
        schema = cls(text, width, {**empty}, frozenset(), None if text else names).with_public(
            public
        )
        grown, own = {}, [j for j in schema.categories if j not in public]
        for j, column in zip(own, tables.get_columns(table, own), strict=True):
            values = schema._factorize(j, column)[1]
            grown[j] = assign_codes(Codes(()), {}, np.zeros(0, int), values)[0]
        return schema._with_categories(grown, {})

    def with_empty(self, columns: Iterable[int]) -> Schema:
        """Say which columns have had no value. They lose any type that a table gave them."""
        if (empty := frozenset(columns)) == self.empty and empty.isdisjoint(self.categories):
            return self
        categories = {j: own for j, own in self.categories.items() if j not in empty}
        rare = {j: own for j, own in self.rare.items() if j not in empty}
        return replace(self, categories=categories, empty=empty, rare=rare)

    def with_public(self, public: Mapping[int, Any]) -> Schema:
        """Give these columns fixed lists of categories."""
        lists = {j: _category_list(public[j], self.column_label(j), public=True) for j in public}
        categories = dict(sorted((self.categories | lists).items()))
        return replace(self, categories=categories, public=frozenset(public))

    def positions_in(self, X: Any) -> Sequence[int]:
        """Find each feature among the columns of X."""
        return self._match(X)[1]

    def column_label(self, j: int) -> str:
        """Name column `j` in a message: ``column 'age'`` or ``column 3``."""
        return column_label(self.keys, j)

    def encode(self, X: Any) -> np.ndarray:
        """Give X as an aligned float32 or float64 matrix. An unseen category counts as missing."""
        if self._is_ready(X):
            return X
        if type(X) is dict and (row := self._familiar_row(X, False)) is not None:
            return row
        return self._encode(*self._match(X), grow=False)[1]

    def extend(self, X: Any) -> tuple[Schema, np.ndarray]:
        """Encode X, giving new categories the next codes. An empty column may turn to text."""
        if self._is_ready(X):
            return self, X
        if type(X) is dict and (row := self._familiar_row(X, True)) is not None:
            return self, row
        return self._encode(*self._match(X, learning=True), grow=True)

    def chunks(self, X: Any, rows: int) -> tuple[int, Callable[[int, int], np.ndarray]]:
        """Give the number of rows and ``get(start, stop)``, which encodes only those rows.

        `get` may be called from several threads. An X of at most `rows` rows is encoded at once.
        """
        if type(X) is dict:
            X = self.encode(X)
        elif not self._is_ready(X):
            row = tables.only_row(X, self.names)
            if row and (encoded := self._familiar_row(row, False)) is not None:
                return 1, lambda start, stop: encoded
            if tables.is_sparse(X):
                sparse = by_rows(X)
                self.encode(sparse[:1])
                return sparse.shape[0], lambda start, stop: self.encode(
                    sparse[start:stop].toarray()
                )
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

    def _familiar_row(self, row: dict[Any, Any], learning: bool) -> np.ndarray | None:
        """Encode one dict quickly, unless something in it needs the general rules."""
        keys = self.keys or range(self.n_features)
        if not row.keys() <= self._key_set and (learning or not row.keys() >= self._key_set):
            return None
        values: list[Any] = list(map(row.get, keys))
        for j, codes in self._codes.items():
            if type(value := values[j]) not in _PLAIN_VALUES:
                return None
            values[j] = code = codes.exact.get(value)
            if code is None and value is not None:
                if learning or not (type(value) is str and codes.first_like) or j in self.public:
                    return None
                values[j] = codes.find(value)
        if not _PLAIN_NUMBERS.issuperset(map(type, values)):
            for j, value in enumerate(values):
                if type(value) not in _PLAIN_NUMBERS:
                    if not isinstance(value, TIMES):
                        return None
                    values[j] = seconds(value)
        try:
            return np.array([values], np.float64)
        except OverflowError:
            return None

    @lazy
    def _key_set(self) -> frozenset[Any]:
        return frozenset(self.keys or range(self.n_features))

    def _match(self, X: Any, learning: bool = False) -> tuple[Table, Sequence[int]]:
        """Find the position of each feature in X: by name if both have names, else in order."""
        table = tables.as_table(X) if not are_records(X) else Records.of(X)
        if isinstance(table, Records):
            keys = self.keys or range(self.n_features)
            check_keys(table, keys, learning)
            return table.with_columns(keys), range(self.n_features)
        names, strict = tables.column_names(table), bool(self.names and tables.text_names(table))
        if found := find_columns(self.keys, names, "the model was trained on", strict=strict):
            return table, found
        if table.shape[1] != self.n_features:
            raise ValueError(
                f"X has {table.shape[1]} features, but ppfdt is expecting "
                f"{self.n_features} features as input."
            )
        return table, range(self.n_features)

    def _encode(
        self, table: Table, positions: Sequence[int], *, grow: bool
    ) -> tuple[Schema, np.ndarray]:
        texts = [j for j in self.empty if tables.holds_categories(table, positions[j])]
        if grow and texts:
            categories = dict(sorted((self.categories | dict.fromkeys(texts, ())).items()))
            typed = replace(self, categories=categories, empty=self.empty - {*texts})
            return typed._encode(table, positions, grow=True)
        if not self.categories and not texts:
            if self._is_ready(table):  # an array that came wrapped, such as a list of floats
                return self, np.asarray(table)
            return self, tables.numeric_matrix(table, positions)
        matrix = np.empty((len(table), self.n_features), order="F")
        grown: Categories = {}
        rare: dict[int, Counts] = {}
        for j, column in enumerate(tables.get_columns(table, positions)):
            if j not in self.categories:
                label = self.column_label(j)
                matrix[:, j] = np.nan if j in texts else tables.numeric_column(column, label)
                continue
            indices, values = self._factorize(j, column, only_finds=not grow)
            codes = self._codes[j]
            if grow and j not in self.public:
                before = self.rare.get(j, {})
                grown[j], counts, matrix[:, j] = assign_codes(codes, before, indices, values)
                rare |= {} if counts is before else {j: counts}
                continue
            # The last entry is for index -1, a gap.
            found = np.array([*map(codes.find, values), None], float)
            if grow:  # a public list cannot grow, and the gate refuses such a report
                found[:-1][np.isnan(found[:-1])] = UNLISTED
            found[np.isnan(found)] = codes.exact.get(None, np.nan)
            found.take(indices, out=matrix[:, j], mode="wrap")
        return self._with_categories(grown, rare), matrix

    def _with_categories(self, new: Categories, rare: dict[int, Counts]) -> Schema:
        """Append categories. The look-up tables are carried over, as they are slow to make."""
        if not (new := {j: own for j, own in new.items() if own}) and not rare:
            return self
        categories = self.categories | {j: self.categories[j] + own for j, own in new.items()}
        schema = replace(self, categories=categories, rare=self.rare | rare)
        codes = self._codes | {j: self._codes[j].plus(own) for j, own in new.items()}
        vars(schema)["_codes"] = codes
        for j, own in new.items():
            texts = (value for value in own if isinstance(value, str))
            pairs = ((codes[j].first_like[resemblance(value)], value) for value in texts)
            if twins := next((pair for pair in pairs if pair[0] != pair[1]), None):
                warn_caller(
                    f"In {self.column_label(j)}, {twins[0]!r} and {twins[1]!r} are taken as two "
                    "categories. If they are one, spell them alike."
                )
        return schema

    @lazy
    def _codes(self) -> dict[int, Codes]:
        return {j: Codes(values) for j, values in self.categories.items()}

    def _factorize(
        self, j: int, column: Column, only_finds: bool = False
    ) -> tuple[np.ndarray, list[Any]]:
        """Factorize a column whose values must be of the kind that it held before."""
        label = self.column_label(j)
        try:
            if only_finds:
                indices, found = tables.factorize_for_lookup(column, self._codes[j].exact)
            else:
                indices, found = tables.factorize(column)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(f"The values of {label} cannot be categories: {error}.") from None
        values, codes = [as_category(value, label) for value in found], self._codes[j]
        if unseen := [value for value in values if value not in codes.exact]:
            # Only a public list may mix kinds, so otherwise a few stand for all.
            some = islice(codes.exact, None if j in self.public else _EXAMPLES)
            known = [value for value in some if value is not None]
            is_text = any(isinstance(value, str) for value in known)
            if is_text and not isinstance(unseen[0], str) and spell_numbers(self.categories[j]):
                listed = {
                    value: code for value in values if (code := codes.find(value)) is not None
                }
                return indices, [
                    self.categories[j][listed[value]] if value in listed else spelling(value)
                    for value in values
                ]
            check_kinds(known or values[:1], unseen, label)
        return indices, values

    def to_state(self) -> dict[str, Any]:
        """Describe the schema with JSON's types only."""
        return {
            "names": None if self.names is None else list(self.names),
            "n_features": self.n_features,
            "categories": [
                {"column": j, "public": j in self.public, **_write_categories(values)}
                for j, values in sorted(self.categories.items())
            ],
            **({"other_names": list(self.other_names)} if self.other_names else {}),
            **({"empty": sorted(self.empty)} if self.empty else {}),
        }

    @classmethod
    def from_state(cls, state: Any) -> Schema:
        """Rebuild a schema from `to_state`'s result. Anything else raises ValueError."""
        extra = [key for key in ("other_names", "empty") if type(state) is dict and key in state]
        _require(_has_keys(state, "names", "n_features", "categories", *extra), "fields")
        width = state["n_features"]
        _require(type(width) is int and 1 <= width <= MAX_FEATURES, "number of features")
        names = _read_names(state["names"], width, str)
        others = _read_names(state.get("other_names"), width, str, int)
        _require(type(state["categories"]) is list, "categories")
        categories: Categories = {}
        for entry in state["categories"]:
            optional = ["unnamed"] if type(entry) is dict and "unnamed" in entry else []
            _require(_has_keys(entry, "column", "values", "public", *optional), "categories")
            j, values, public = entry["column"], entry["values"], entry["public"]
            _require(type(j) is int and 0 <= j < width and j not in categories, "column numbers")
            _require(type(public) is bool and type(values) is list, "categories")
            _require(all(value is None or type(value) in KINDS for value in values), "categories")
            if optional:
                _require(not public, "categories")
                values = [Unnamed(entry["unnamed"]) if each is None else each for each in values]
            categories[j] = _category_list(values, column_label(names, j), public=public)
        fixed = frozenset(entry["column"] for entry in state["categories"] if entry["public"])
        empty = state.get("empty", [])
        _require(type(empty) is list and all(type(j) is int for j in empty), "empty columns")
        _require(all(0 <= j < width and j not in categories for j in empty), "empty columns")
        return cls(names, width, categories, fixed, others, frozenset(empty))


def _write_categories(values: tuple[Any, ...]) -> dict[str, Any]:
    """A name that is withheld is written as null, beside the kind of value that it was."""
    unnamed = next((value for value in values if type(value) is Unnamed), None)
    if unnamed is None:
        return {"values": list(values)}
    listed = [None if type(value) is Unnamed else value for value in values]
    return {"values": listed, "unnamed": unnamed.value}


def _read_names(names: Any, width: int, *types: type) -> Any:
    if names is None:
        return None
    _require(type(names) is list and all(type(name) in types for name in names), "names")
    _require(len(set(names)) == len(names) == width, "names")
    return tuple(names)


def _category_list(values: Iterable[Any], label: str, *, public: bool) -> tuple[Any, ...]:
    result = tuple(
        value if value is None or type(value) is Unnamed else as_category(value, label)
        for value in values
    )
    if len(result) > MAX_CATEGORIES:
        raise ValueError(f"The list for {label} has more than {MAX_CATEGORIES:,} categories.")
    if len(Codes(result).exact) < len(named(result)):
        raise ValueError(f"The categories of {label} list a value twice.")
    if None in result and not public:
        raise ValueError(f"The categories of {label} list a missing value.")
    return result


def _has_keys(state: Any, *keys: str) -> bool:
    return type(state) is dict and state.keys() == set(keys)


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"The description of the columns has invalid {part}.")
