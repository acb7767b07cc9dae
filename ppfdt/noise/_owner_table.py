"""The owner's rows in one call: read from any kind of table, and given back as the same kind."""

import hmac
import re
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._input import tables
from .._input.categories import Codes
from .._input.names import column_label, listed_columns
from .._input.records import Records
from ._spec import NoiseSpec

_BLOCK_VALUES = 1 << 15

# Digits with any of the separators, signs and units that make a reader take numbers for text.
_NUMBER = re.compile(r"[-+$€£ ]*[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?[%$€£ ]*")
_INSPECTED_ROWS = 2000


class Matched(NamedTuple):
    """A column's values, looked up in a public list."""

    codes: np.ndarray  # [row]. A missing or unlisted value has the code of None, or else -1
    unlisted: dict[Any, int]  # the number of rows with each value that the list lacks
    present_rows: int  # the number of rows whose value is not missing

    @property
    def unlisted_rows(self) -> int:
        return sum(self.unlisted.values())


def match_list(column: tables.Column, categories: tuple) -> Matched:
    """Find each row's position in `categories`."""
    lookup = Codes(categories)
    value_indices, distinct = tables.factorize_for_lookup(column, lookup.exact)
    positions = [lookup.find(value) for value in distinct]  # None for an unlisted value
    missing_code = lookup.exact.get(None, -1)
    code_of_value = [missing_code if position is None else position for position in positions]
    code_of_value.append(missing_code)  # for the index -1, which a missing value has
    counts = np.bincount(value_indices + 1, minlength=len(distinct) + 1)[1:].tolist()
    unlisted = {distinct[k]: counts[k] for k, position in enumerate(positions) if position is None}
    return Matched(np.array(code_of_value)[value_indices], unlisted, sum(counts))


def public_array(categories: tuple) -> np.ndarray:
    """Give a public list as an array, whose dtype comes from the list and never from the rows."""
    needs_objects = any(value is None or isinstance(value, str) for value in categories)
    return np.array(categories, dtype=object if needs_objects else None)


class OwnerTable:
    """A table of original rows, with a float64 copy of its numbers for the noise to overwrite.

    In this package `j` is a position among all the columns, and `k` one among the number columns.

    Attributes
    ----------
    categorical : sequence of bool, one per column
        Whether a column is not read as numbers. No cleared column is.
    numeric : ndarray of shape (n_number_columns,)
        The positions of the other columns.
    values : ndarray of shape (n_rows, n_number_columns)
        Their values, with NaN for a missing one.
    cleared, covered : collections of positions
        The columns that the noise has in `clear`, and the rest.
    """

    def __init__(
        self, X: Any, categorical_features: Any = None, noise: NoiseSpec | None = None
    ) -> None:
        self.table = tables.as_table(X)
        self.names = tables.column_names(self.table)
        self.n_rows, self.n_columns = self.table.shape

        # The columns that are categorical whatever they hold.
        self._declared = listed_columns(categorical_features, self.names, self.n_columns)
        self.cleared: set[int] = set()
        if noise is not None:  # a position past the last column is refused later, by the noise
            self._declared |= {j for j in noise._response_columns(self.names) if j < self.n_columns}
            self.cleared = noise._cleared_columns(self.names, self.n_columns)
        self._declared |= self.cleared
        self.covered = [j for j in range(self.n_columns) if j not in self.cleared]

        self.categorical = tables.categorical_columns(self.table, self._declared)
        self.numeric = np.flatnonzero(np.logical_not(self.categorical))
        selection = self.numeric.tolist() if any(self.categorical) else None
        self.values = tables.numeric_matrix(self.table, selection)
        self._matched: dict[int, Matched] = {}

    def describe_column(self, j: int) -> str:
        """Name the table's column `j` in a message."""
        return column_label(self.names, int(j))

    def column(self, j: int) -> tables.Column:
        """Give the table's column `j` as it came."""
        return tables.get_columns(self.table, [j])[0]

    def blocks(self) -> Iterator[np.ndarray]:
        """Give views of `values` that are small enough to stay in cache."""
        block_rows = max(1, _BLOCK_VALUES // max(1, len(self.numeric)))
        for start in range(0, self.n_rows, block_rows):
            yield self.values[start : start + block_rows]

    def refuse_infinity(self) -> None:
        """Raise an error that names the first infinite value, if there is one."""
        if any(np.isinf(block).any() for block in self.blocks()):
            row, k = np.argwhere(np.isinf(self.values))[0]
            raise ValueError(
                f"X holds infinity in row {row}, {self.describe_column(self.numeric[k])}. "
                "Use NaN for a missing value."
            )

    def refuse_numbers_as_text(self, j: int) -> None:
        """Refuse a text column that mostly holds numbers, unless it is declared categorical."""
        column = self.column(j)
        if j in self._declared:
            return
        if isinstance(column, np.ndarray):  # of `Records`, since it is not declared
            distinct = tables.factorize(column)[1][:_INSPECTED_ROWS]
        elif column.dtype in (nw.Categorical, nw.Enum, nw.Boolean):
            return
        else:
            if column.implementation.is_pyarrow():  # it cannot filter the text views of Polars
                column = column.cast(nw.String)
            distinct = tables.factorize(column.drop_nulls().head(_INSPECTED_ROWS))[1]
        n_numbers = sum(bool(_NUMBER.fullmatch(str(value).strip())) for value in distinct)
        if 2 * n_numbers > len(distinct):
            raise ValueError(
                f"The values of {self.describe_column(j)} look like numbers but are held as "
                "text, so they would get no additive noise. Convert them to numbers, or list the "
                "column in categorical_features."
            )

    def matched(self, j: int, categories: tuple) -> Matched:
        """Give `match_list` for the table's column `j`. It is cached by `j` alone."""
        if j not in self._matched:
            self._matched[j] = match_list(self.column(j), categories)
        return self._matched[j]

    def keyed_digest(self, key: bytes, context: str) -> bytes:
        """Give a key that changes with `key`, with `context` and with any value in the table."""
        digest = hmac.new(key, f"{context} {self.table.shape}".encode(), "sha512")
        for block in self.blocks():
            digest.update(block.tobytes())
        for j in sorted(set(np.flatnonzero(self.categorical).tolist()) - self.cleared):
            codes, distinct = tables.factorize(self.column(j))
            digest.update(ascii(distinct).encode() + codes.astype("<i8").tobytes())
        return digest.digest()[: len(key)]

    def to_output(self, is_changed: np.ndarray, responses: dict[int, tables.Coded]) -> Any:
        """Build a table like the one given, from `values` and the randomised responses.

        `is_changed` marks the number columns to replace. They are float64 whatever they came as.
        """
        if isinstance(self.table, np.ndarray):
            return self._to_array(responses) if any(self.categorical) else self.values
        numbers = {int(self.numeric[k]): self.values[:, k] for k in np.flatnonzero(is_changed)}
        noisy = tables.replace_columns(self.table, {**numbers, **responses})
        # Metadata describes the original columns, and would be written out with the table.
        if self.table.implementation.is_pandas():
            noisy.attrs = {}
        if self.table.implementation.is_pyarrow():
            noisy = noisy.replace_schema_metadata()
        return noisy

    def _to_array(self, responses: dict[int, tables.Coded]) -> np.ndarray:
        """Give the noisy rows as an array: of floats, unless a categorical column needs objects.

        The input's own dtype is no guide, since one None turns a list of numbers into objects.
        """
        # Each categorical column as (values, index), where values[index] has one entry per row.
        columns = {j: (categories.tolist(), codes) for j, (categories, codes) in responses.items()}
        for j in set(np.flatnonzero(self.categorical).tolist()) - set(responses):
            columns[j] = self.column(j).tolist(), slice(None)  # type: ignore[union-attr,assignment]
        types = {type(value) for values, _ in columns.values() for value in values}
        holds_numbers = all(issubclass(value_type, Real | None) for value_type in types)
        dtype = np.float64 if holds_numbers and not isinstance(self.table, Records) else object
        array = np.empty((self.n_rows, self.n_columns), dtype)
        array[:, self.numeric] = self.values
        for j, (values, index) in columns.items():
            array[:, j] = np.fromiter(values, object, len(values)).astype(dtype)[index]
        return array
