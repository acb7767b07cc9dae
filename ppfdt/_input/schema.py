"""What a model knows about its columns. `encoding` uses that to turn rows into a matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppfdt._input import encoding, tables
from ppfdt._input.amounts import (
    as_number,
    content_of,
    may_be_amounts,
)
from ppfdt._input.blocks import as_row_indexable
from ppfdt._input.categories import Codes, Unnamed, named, resemblance
from ppfdt._input.cell_counts import Content
from ppfdt._input.dates import ISO, is_all_digits
from ppfdt._input.kinds import as_category
from ppfdt._input.names import Names, column_label, listed_columns
from ppfdt._input.notation import PLAIN, Notation
from ppfdt._input.rare import MAX_CATEGORIES, Counts, assign_codes
from ppfdt._input.records import Records
from ppfdt._kernels.threads import lazy
from ppfdt._output.display import warn_caller

MAX_FEATURES = 100_000

Categories = dict[int, tuple[Any, ...]]  # by column: its values in code order


@dataclass(frozen=True)
class Schema:
    """The names and kinds of the feature columns, and the code of each category.

    `categories` has an entry for every categorical column, and any other holds numbers. Those of
    the `public` columns come from a fixed list and never grow. A pandas frame's names that are not
    text go in `other_names`, since scikit-learn does not count them as names. An `empty` column has
    had no value, and stands as a number column until it has one. The last three fields say how the
    columns were read, so that later rows are read alike.
    """

    names: tuple[str, ...] | None
    n_features: int
    categories: Categories = field(default_factory=dict)
    public: frozenset[int] = frozenset()
    other_names: Names = None
    empty: frozenset[int] = frozenset()
    rare: dict[int, Counts] = field(default_factory=dict)  # by column, of values with no code yet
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

    @lazy
    def codes(self) -> dict[int, Codes]:
        """The look-up table of each categorical column."""
        return {j: Codes(values) for j, values in self.categories.items()}

    @lazy
    def digit_dates(self) -> frozenset[int]:
        """The columns of dates such as 20240131, in which even a number must be read."""
        return frozenset(j for j, form in self.dates.items() if is_all_digits(form))

    @lazy
    def key_set(self) -> frozenset[Any]:
        """The keys of a dict that has every feature."""
        return frozenset(self.keys or range(self.n_features))

    @lazy
    def undecided(self) -> frozenset[int]:
        """The columns that may yet prove to hold dates, or numbers that are written as text."""
        texts = (j for j in self.private if may_be_amounts(self.categories[j], self.notation))
        return self.empty.union(texts)

    def column_label(self, j: int) -> str:
        """Name column `j` in a message: ``column 'age'`` or ``column 3``."""
        return column_label(self.keys, j)

    @classmethod
    def infer(
        cls,
        X: Any,
        categorical_features: Any = None,
        public_categories: Callable[[Names], Mapping[int, Any]] | None = None,
    ) -> Schema:
        """Describe X, with the categories that get a code at first sight."""
        table = tables.as_table(X)
        names = tables.column_names(table)
        width = table.shape[1]
        if width > MAX_FEATURES:
            raise ValueError(f"X has {width:,} features, and the limit is {MAX_FEATURES:,}.")
        public = public_categories(names) if public_categories else {}
        if not all(0 <= j < width for j in public):
            raise ValueError(f"Public categories are given for a column beyond the {width} of X.")
        listed = listed_columns(categorical_features, names, width) | set(public)
        is_categorical = tables.categorical_columns(table, listed)
        categories: Categories = {j: () for j in range(width) if is_categorical[j]}
        text_names = tables.text_names(table)
        schema = cls(text_names, width, categories, other_names=None if text_names else names)
        schema = schema.with_public(public).with_amounts(table, set(range(width)) - listed)

        first_categories = {}
        for j, column in zip(
            schema.private, tables.get_columns(table, schema.private), strict=True
        ):
            _, values = encoding.factorize_categories(schema, j, column)
            # With no rows, nothing is counted: the rows will be when they are encoded.
            first_categories[j], _, _ = assign_codes(Codes(()), {}, np.zeros(0, int), values)
        return schema.with_new_categories(first_categories, {})

    def with_amounts(self, X: Any, inferred: Set[int]) -> Schema:
        """Note which of the `inferred` columns hold dates, and which text proves to be numbers."""
        table, positions = encoding.match_columns(self, X, checks_keys=False)
        if type(table) is np.ndarray:
            return self
        is_plain = tables.plain_number_columns(table)
        chosen = [j for j in sorted(inferred) if not is_plain[positions[j]]]
        categories = dict(self.categories)
        dates = dict(self.dates)
        columns = tables.get_columns(table, [positions[j] for j in chosen])
        for j, column in zip(chosen, columns, strict=True):
            if j not in categories and tables.holds_dates(column):
                dates[j] = ISO
            elif j in self.undecided:
                known = self.categories.get(j, ())
                label = self.column_label(j)
                is_all_text = isinstance(table, Records) and table.is_all_text()
                content, form = content_of(known, column, self.notation, is_all_text, label)
                if content is not Content.CATEGORIES:
                    categories.pop(j, None)
                if content is Content.DATES:
                    dates[j] = form
        if len(categories) == len(self.categories) and dates == self.dates:
            return self
        return replace(self, categories=categories, dates=dates)

    def moved(self, names: Sequence[str | int], positions: Sequence[int]) -> Schema:
        """Give a wider schema, with column j at `positions[j]`. The new columns are empty."""
        are_text = all(type(name) is str for name in names)
        text_names = tuple(map(str, names)) if are_text else None
        filled = {position for j, position in enumerate(positions) if j not in self.empty}
        categories = {positions[j]: values for j, values in self.categories.items()}
        return replace(
            self,
            names=text_names,
            other_names=None if text_names else tuple(names),
            n_features=len(names),
            categories=dict(sorted(categories.items())),
            public=frozenset(positions[j] for j in self.public),
            empty=frozenset(set(range(len(names))) - filled),
            rare={positions[j]: counts for j, counts in self.rare.items()},
            dates={positions[j]: form for j, form in self.dates.items()},
        )

    def with_empty(self, columns: Iterable[int]) -> Schema:
        """Say which columns have had no value. They lose any type that a table gave them."""
        empty = frozenset(columns)
        if empty == self.empty and empty.isdisjoint(self.categories):
            return self
        categories = {j: values for j, values in self.categories.items() if j not in empty}
        rare = {j: counts for j, counts in self.rare.items() if j not in empty}
        return replace(self, categories=categories, empty=empty, rare=rare)

    def with_public(self, public: Mapping[int, Any]) -> Schema:
        """Give these columns fixed lists of categories."""
        lists = {j: category_list(public[j], self.column_label(j), public=True) for j in public}
        categories = dict(sorted((self.categories | lists).items()))
        return replace(self, categories=categories, public=frozenset(public))

    def with_new_categories(self, new: Categories, rare: dict[int, Counts]) -> Schema:
        """Append categories, and replace some columns' counts of `rare` values."""
        new = {j: values for j, values in new.items() if values}
        if not new and not rare:
            return self
        longer = {j: self.categories[j] + values for j, values in new.items()}
        schema = replace(self, categories=self.categories | longer, rare=self.rare | rare)
        # The look-up tables are extended, as they are slow to make anew.
        codes = self.codes | {j: self.codes[j].plus(values) for j, values in new.items()}
        vars(schema)["codes"] = codes
        for j, values in new.items():
            _warn_of_lookalike(codes[j], values, self.column_label(j))
        return schema

    def positions_in(self, X: Any) -> Sequence[int]:
        """Find each feature among the columns of X."""
        return encoding.match_columns(self, X)[1]

    def number(self, j: int, value: Any) -> float:
        """Read one value of a number column."""
        return as_number(value, self.notation, self.dates.get(j), self.column_label(j))

    def encode(self, X: Any) -> np.ndarray:
        """Give X as an aligned float32 or float64 matrix. An unseen category counts as missing."""
        if encoding.is_encoded(self, X):
            return X
        if type(X) is dict and (encoded := encoding.encode_dict(self, X, grow=False)):
            return encoded[1]
        table, positions = encoding.match_columns(self, X)
        return encoding.encode_table(self, table, positions, grow=False)[1]

    def extend(self, X: Any) -> tuple[Schema, np.ndarray]:
        """Encode X, giving new categories the next codes. Give the schema that has them, too."""
        if encoding.is_encoded(self, X):
            return self, X
        if type(X) is dict and (encoded := encoding.encode_dict(self, X, grow=True)):
            return encoded
        table, positions = encoding.match_columns(self, X, learning=True)
        return encoding.encode_table(self, table, positions, grow=True)

    def chunks(self, X: Any, rows: int) -> tuple[int, Callable[[int, int], np.ndarray]]:
        """Give the number of rows and ``get(start, stop)``, which encodes only those rows.

        `get` may be called from several threads. An X of at most `rows` rows is encoded at once.
        """
        if type(X) is dict:
            X = self.encode(X)
        elif not encoding.is_encoded(self, X):
            return self._table_chunks(X, rows)
        return len(X), lambda start, stop: X[start:stop]

    def _table_chunks(self, X: Any, rows: int) -> tuple[int, Callable[[int, int], np.ndarray]]:
        # Encoding the first row makes a wrong column fail here, before any work is shared out.
        if tables.is_sparse(X):
            sparse = as_row_indexable(X)
            self.encode(sparse[:1])
            return sparse.shape[0], lambda start, stop: self.encode(sparse[start:stop].toarray())
        row = tables.single_row_as_dict(X, self.names)
        encoded = encoding.encode_dict(self, row, grow=False) if row else None
        if encoded is None:
            table, positions = encoding.match_columns(self, X)

            def get(start: int, stop: int) -> np.ndarray:
                return encoding.encode_table(self, table[start:stop], positions, grow=False)[1]

            if len(table) > rows:
                get(0, 1)
                return len(table), get
            encoded = encoding.encode_table(self, table, positions, grow=False)
        _, matrix = encoded
        return len(matrix), lambda start, stop: matrix[start:stop]


def _warn_of_lookalike(codes: Codes, new: Iterable[Any], label: str) -> None:
    """Name the first new category that differs from an earlier one only in case or spacing."""
    for value in new:
        first = codes.first_like[resemblance(value)] if isinstance(value, str) else value
        if first != value:
            warn_caller(
                f"In {label}, {first!r} and {value!r} are taken as two categories. If they are "
                "one, spell them alike."
            )
            return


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
