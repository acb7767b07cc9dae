"""What a model knows about its columns, and how a table becomes the matrix that the core reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from ppfdt._input import tables
from ppfdt._input.amounts import (
    NO_SECONDS,
    as_number,
    content_of,
    from_digits,
    may_be_amounts,
)
from ppfdt._input.blocks import by_rows
from ppfdt._input.categories import Codes, Unnamed, named, resemblance, spelling
from ppfdt._input.cell_counts import Content
from ppfdt._input.dates import ISO, is_all_digits
from ppfdt._input.kinds import as_category, check_kinds, spell_numbers
from ppfdt._input.names import Names, column_label, find_columns, listed_columns
from ppfdt._input.notation import PLAIN, Notation
from ppfdt._input.rare import MAX_CATEGORIES, Counts, assign_codes
from ppfdt._input.records import Records, are_records, check_keys
from ppfdt._input.tables import Column, Table
from ppfdt._input.times import LAST_SECOND, TIMES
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
    The last three fields say how the columns were read, so that later rows are read alike.
    """

    names: tuple[str, ...] | None
    n_features: int
    categories: Categories = field(default_factory=dict)
    public: frozenset[int] = frozenset()
    other_names: Names = None
    empty: frozenset[int] = frozenset()
    rare: dict[int, Counts] = field(default_factory=dict)  # of values that have no code
    dates: dict[int, str] = field(default_factory=dict)  # number columns of dates: their format
    notation: Notation = PLAIN
    weight_column: str | None = None  # of the files that the command line has learnt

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
        schema = schema.with_amounts(table, set(range(width)) - listed)
        grown, own = {}, schema.private
        for j, column in zip(own, tables.get_columns(table, own), strict=True):
            values = schema._factorize(j, column)[1]
            grown[j] = assign_codes(Codes(()), {}, np.zeros(0, int), values)[0]
        return schema._with_categories(grown, {})

    @lazy
    def undecided(self) -> frozenset[int]:
        """The columns that may yet prove to hold dates, or numbers that are written as text."""
        texts = (j for j in self.private if may_be_amounts(self.categories[j], self.notation))
        return self.empty.union(texts)

    def with_amounts(self, X: Any, inferred: Set[int]) -> Schema:
        """Note which of the `inferred` columns hold dates, and which text proves to be numbers."""
        table, positions = self._match(X, learning=None)
        if type(table) is np.ndarray:
            return self
        is_plain = tables.are_plain(table)
        chosen = [j for j in sorted(inferred) if not is_plain[positions[j]]]
        categories, dates = dict(self.categories), dict(self.dates)
        columns = tables.get_columns(table, [positions[j] for j in chosen])
        for j, column in zip(chosen, columns, strict=True):
            if j not in categories and tables.holds_dates(column):
                dates[j] = ISO
            elif j in self.undecided:
                known, label = self.categories.get(j, ()), self.column_label(j)
                is_all_text = isinstance(table, Records) and table.is_all_text()
                content, form = content_of(known, column, self.notation, is_all_text, label)
                if content is not Content.CATEGORIES:
                    categories.pop(j, None)
                if content is Content.DATES:
                    dates[j] = form
        if len(categories) == len(self.categories) and dates == self.dates:
            return self
        return replace(self, categories=categories, dates=dates)

    def moved(self, names: Sequence[str | int], places: Sequence[int]) -> Schema:
        """Put the columns at these `places` among some `names`. The others are empty."""
        place = dict(enumerate(places))
        text = tuple(map(str, names)) if all(type(name) is str for name in names) else None
        empty = set(range(len(names))) - {place[j] for j in place if j not in self.empty}
        return replace(
            self,
            names=text,
            other_names=None if text else tuple(names),
            n_features=len(names),
            categories=dict(sorted((place[j], own) for j, own in self.categories.items())),
            public=frozenset(place[j] for j in self.public),
            empty=frozenset(empty),
            rare={place[j]: own for j, own in self.rare.items()},
            dates={place[j]: own for j, own in self.dates.items()},
        )

    def with_empty(self, columns: Iterable[int]) -> Schema:
        """Say which columns have had no value. They lose any type that a table gave them."""
        if (empty := frozenset(columns)) == self.empty and empty.isdisjoint(self.categories):
            return self
        categories = {j: own for j, own in self.categories.items() if j not in empty}
        rare = {j: own for j, own in self.rare.items() if j not in empty}
        return replace(self, categories=categories, empty=empty, rare=rare)

    def with_public(self, public: Mapping[int, Any]) -> Schema:
        """Give these columns fixed lists of categories."""
        lists = {j: category_list(public[j], self.column_label(j), public=True) for j in public}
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
        if type(X) is dict and (encoded := self._encode_row(X, grow=False)):
            return encoded[1]
        return self._encode(*self._match(X), grow=False)[1]

    def extend(self, X: Any) -> tuple[Schema, np.ndarray]:
        """Encode X, giving new categories the next codes. An empty column may turn to text."""
        if self._is_ready(X):
            return self, X
        if type(X) is dict and (encoded := self._encode_row(X, grow=True)):
            return encoded
        return self._encode(*self._match(X, learning=True), grow=True)

    def chunks(self, X: Any, rows: int) -> tuple[int, Callable[[int, int], np.ndarray]]:
        """Give the number of rows and ``get(start, stop)``, which encodes only those rows.

        `get` may be called from several threads. An X of at most `rows` rows is encoded at once.
        """
        if type(X) is dict:
            X = self.encode(X)
        elif not self._is_ready(X):
            row = tables.only_row(X, self.names)
            if row and (encoded := self._encode_row(row, grow=False)):
                return 1, lambda start, stop: encoded[1]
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
            and not (self.categories or self.dates or self.notation.codes)
            and X.shape[1:] == (self.n_features,)
            and X.dtype in _FLOATS
            and X.flags.aligned
        )

    def _encode_row(self, row: dict[Any, Any], *, grow: bool) -> tuple[Schema, np.ndarray] | None:
        """Encode one dict quickly, unless its keys are odd. Only odd values take the long way."""
        keys = self.keys or range(self.n_features)
        if not row.keys() <= self._key_set and (grow or not row.keys() >= self._key_set):
            return None
        values: list[Any] = list(map(row.get, keys))
        odd: dict[int, Column] = {}
        for j, codes in self.codes.items():
            value = values[j]
            values[j] = codes.exact.get(value) if type(value) in _PLAIN_VALUES else None
            if values[j] is None and value is not None:
                if type(value) is str and codes.first_like and not grow and j not in self.public:
                    values[j] = codes.find(value)
                else:
                    odd[j] = Records.cell(value)
        if not _PLAIN_NUMBERS.issuperset(map(type, values)):
            for j, value in enumerate(values):
                if isinstance(value, TIMES) or (type(value) is str and j not in self.empty):
                    values[j] = self.number(j, value)
                elif type(value) not in _PLAIN_NUMBERS:
                    odd[j], values[j] = Records.cell(value), None
        try:
            matrix = np.array([values], np.float64)
        except OverflowError:
            return None
        return self.fill(matrix, odd, grow=grow) if odd else self._checked(matrix), matrix

    @lazy
    def _key_set(self) -> frozenset[Any]:
        return frozenset(self.keys or range(self.n_features))

    def _match(self, X: Any, learning: bool | None = False) -> tuple[Table, Sequence[int]]:
        """Find the position of each feature in X: by name if both have names, else in order.

        With None for `learning`, odd keys are left for a later call to remark on.
        """
        table = tables.as_table(X) if not are_records(X) else Records.of(X)
        if isinstance(table, Records):
            keys = self.keys or range(self.n_features)
            if learning is not None:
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
        if self._is_ready(table):  # an array that came wrapped, such as a list of floats
            return self, np.asarray(table)
        if not self.categories and not self.empty:
            with suppress(ValueError):  # text is read, or refused, column by column
                matrix = tables.numeric_matrix(table, positions)
                return self._checked(matrix), matrix
        matrix = np.empty((len(table), self.n_features), order="F")
        columns = dict(enumerate(tables.get_columns(table, positions)))
        return self.fill(matrix, columns, grow=grow), matrix

    def fill(self, matrix: np.ndarray, columns: Mapping[int, Column], *, grow: bool) -> Schema:
        """Encode some of the features into a matrix. Give the schema that `grow` leads to."""
        texts = [
            j
            for j in self.empty.intersection(columns) - self.dates.keys()
            if tables.holds_categories(columns[j], self.column_label(j))
        ]
        if grow and texts:
            categories = dict(sorted((self.categories | dict.fromkeys(texts, ())).items()))
            typed = replace(self, categories=categories, empty=self.empty - {*texts})
            return typed.fill(matrix, columns, grow=True)
        grown: Categories = {}
        rare: dict[int, Counts] = {}
        for j, column in columns.items():
            if j not in self.categories:
                matrix[:, j] = np.nan if j in texts else self._numbers(j, column)
                continue
            indices, values = self._factorize(j, column, only_finds=not grow)
            codes = self.codes[j]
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
        return self._checked(matrix)._with_categories(grown, rare)

    def _numbers(self, j: int, column: Column) -> np.ndarray:
        try:
            return tables.numeric_column(column, self.column_label(j))
        except ValueError:  # it holds text or booleans
            indices, values = tables.factorize(column)
        return np.array([*(self.number(j, value) for value in values), np.nan])[indices]

    def number(self, j: int, value: Any) -> float:
        """Read one value of a number column."""
        return as_number(value, self.notation, self.dates.get(j), self.column_label(j))

    def _checked(self, matrix: np.ndarray) -> Schema:
        """Blank the numbers that mean a gap, and read or refuse those in columns of dates."""
        if self.notation.codes:
            matrix[self.notation.are_codes(matrix) & np.logical_not(self.categorical)] = np.nan
        for j, form in self.dates.items():
            if is_all_digits(form):
                matrix[:, j] = from_digits(matrix[:, j], form)
            if (np.abs(matrix[:, j]) > LAST_SECOND).any():
                raise ValueError(f"The values of {self.column_label(j)} {NO_SECONDS}")
        return self

    def _with_categories(self, new: Categories, rare: dict[int, Counts]) -> Schema:
        """Append categories. The look-up tables are carried over, as they are slow to make."""
        if not (new := {j: own for j, own in new.items() if own}) and not rare:
            return self
        categories = self.categories | {j: self.categories[j] + own for j, own in new.items()}
        schema = replace(self, categories=categories, rare=self.rare | rare)
        codes = self.codes | {j: self.codes[j].plus(own) for j, own in new.items()}
        vars(schema)["codes"] = codes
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
    def codes(self) -> dict[int, Codes]:
        """The look-up table of each categorical column."""
        return {j: Codes(values) for j, values in self.categories.items()}

    def _factorize(
        self, j: int, column: Column, only_finds: bool = False
    ) -> tuple[np.ndarray, list[Any]]:
        """Factorize a column whose values must be of the kind that it held before."""
        label = self.column_label(j)
        try:
            if only_finds:
                listed = tables.listed_text(column)
                indices, found = listed or tables.factorize_for_lookup(column, self.codes[j].exact)
            else:
                indices, found = tables.factorize(column)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(f"The values of {label} cannot be categories: {error}.") from None
        values, codes = [as_category(value, label) for value in found], self.codes[j]
        if unseen := [value for value in values if value not in codes.exact]:
            # Only a public list may mix kinds, so otherwise a few stand for all.
            some = islice(codes.exact, None if j in self.public else _EXAMPLES)
            known = [value for value in some if value is not None]
            is_text = any(isinstance(value, str) for value in known)
            if is_text and not isinstance(unseen[0], str) and spell_numbers(self.categories[j]):
                places = {
                    value: code for value in values if (code := codes.find(value)) is not None
                }
                return indices, [
                    self.categories[j][places[value]] if value in places else spelling(value)
                    for value in values
                ]
            check_kinds(known or values[:1], unseen, label)
        return indices, values


def category_list(values: Iterable[Any], label: str, *, public: bool) -> tuple[Any, ...]:
    """Check a column's categories, and give them in plain types."""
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
