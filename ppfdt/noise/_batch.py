"""The rows of one call: read from any kind of table, and given back as the same kind."""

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

_BLOCK_VALUES = 1 << 15

# Digits with any of the separators, signs and units that make a reader take numbers for text.
_NUMBER = re.compile(r"[-+$€£ ]*[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?[%$€£ ]*")
_INSPECTED_ROWS = 2000


class Matched(NamedTuple):
    """A column's values, looked up in a public list."""

    codes: np.ndarray  # [row]. Gaps and unlisted values take the place of None, or else -1
    unlisted: dict[Any, int]  # the rows of each value that the list lacks
    present_rows: int

    @property
    def unlisted_rows(self) -> int:
        return sum(self.unlisted.values())


def match_list(column: tables.Column, categories: tuple) -> Matched:
    """Find each row's place in `categories`."""
    listed = Codes(categories)
    rows, distinct = tables.factorize_for_lookup(column, listed.exact)
    found = list(map(listed.find, distinct))
    gap = listed.exact.get(None, -1)
    places = np.array([gap if place is None else place for place in found] + [gap])
    counts = np.bincount(rows + 1, minlength=len(distinct) + 1)[1:].tolist()
    unlisted = {distinct[k]: counts[k] for k, place in enumerate(found) if place is None}
    return Matched(places[rows], unlisted, sum(counts))


def public_array(categories: tuple) -> np.ndarray:
    """Give an array whose type comes from the public list alone, and never from the rows."""
    mixed = any(value is None or isinstance(value, str) for value in categories)
    return np.array(categories, dtype=object if mixed else None)


def public_array_with_gap(categories: tuple) -> np.ndarray:
    """Give `public_array` with a gap at the end, masked unless the categories are text."""
    if isinstance(categories[0], str):
        return public_array((*categories, None))
    return np.ma.array([*categories, categories[0]], mask=[False] * len(categories) + [True])


class OwnerTable:
    """A table, with a float64 copy of its number columns that the noise changes in place."""

    def __init__(self, X: Any, categorical_features: Any = None, noise: Any = None) -> None:
        self.table = tables.as_table(X)
        self.names = tables.column_names(self.table)
        self.n_rows, self.width = self.table.shape
        self.declared = listed_columns(categorical_features, self.names, self.width)
        self.cleared: set[int] = set()
        if noise is not None:  # a position past the last column is refused later, by the noise
            self.declared |= {j for j in noise._response_columns(self.names) if j < self.width}
            self.cleared = noise._cleared_columns(self.names, self.width)
        self.declared |= self.cleared  # whatever they hold, they are not read as numbers
        self.covered = [j for j in range(self.width) if j not in self.cleared]
        self._matched: dict[int, Matched] = {}
        self.categorical = tables.categorical_columns(self.table, self.declared)
        self.numeric = np.flatnonzero(np.logical_not(self.categorical))
        some = self.numeric.tolist() if any(self.categorical) else None
        self.values = tables.numeric_matrix(self.table, some)

    def label(self, j: int) -> str:
        """Name the table's column `j` in a message."""
        return column_label(self.names, int(j))

    def column(self, j: int) -> tables.Column:
        """Give the table's column `j` as it came."""
        return tables.get_columns(self.table, [j])[0]

    def blocks(self) -> Iterator[np.ndarray]:
        """Give views of `values` that are small enough to stay in cache."""
        rows = max(1, _BLOCK_VALUES // max(1, len(self.numeric)))
        for start in range(0, self.n_rows, rows):
            yield self.values[start : start + rows]

    def refuse_infinity(self) -> None:
        """Raise an error that names the first infinite value, if there is one."""
        if any(np.isinf(block).any() for block in self.blocks()):
            row, k = np.argwhere(np.isinf(self.values))[0]
            raise ValueError(
                f"X holds infinity in row {row}, {self.label(self.numeric[k])}. "
                "Use NaN for a missing value."
            )

    def refuse_numbers_as_text(self, j: int) -> None:
        """Refuse a text column that mostly holds numbers, unless it is declared categorical."""
        column = self.column(j)
        if j in self.declared:
            return
        if isinstance(column, np.ndarray):  # of `Records`, since it is not declared
            distinct = tables.factorize(column)[1][:_INSPECTED_ROWS]
        elif column.dtype in (nw.Categorical, nw.Enum, nw.Boolean):
            return
        else:
            if column.implementation.is_pyarrow():  # it cannot filter the text views of Polars
                column = column.cast(nw.String)
            distinct = tables.factorize(column.drop_nulls().head(_INSPECTED_ROWS))[1]
        numbers = sum(bool(_NUMBER.fullmatch(str(value).strip())) for value in distinct)
        if 2 * numbers > len(distinct):
            raise ValueError(
                f"The values of {self.label(j)} look like numbers but are held as text, so they "
                "would get no additive noise. Convert them to numbers, or list the column in "
                "categorical_features."
            )

    def matched(self, j: int, categories: tuple) -> Matched:
        """Give `match_list` for the table's column `j`, whose list is always the same."""
        if j not in self._matched:
            self._matched[j] = match_list(self.column(j), categories)
        return self._matched[j]

    def keyed_digest(self, key: bytes, context: str) -> bytes:
        """Give a key that changes with `key`, with `context` and with any value in the table."""
        digest = hmac.new(key, f"{context} {self.table.shape}".encode(), "sha512")
        for block in self.blocks():
            digest.update(block.tobytes())
        for j in sorted(set(np.flatnonzero(self.categorical).tolist()) - self.cleared):
            rows, distinct = tables.factorize(self.column(j))
            digest.update(ascii(distinct).encode() + rows.astype("<i8").tobytes())
        return digest.digest()[: len(key)]

    def result(self, changed: np.ndarray, reports: dict[int, tables.Coded]) -> Any:
        """Build a table like the one given, from `values` and the reported categories.

        `changed` marks the number columns to replace. They are float64 whatever they came as.
        """
        if isinstance(self.table, np.ndarray):
            return self._array(reports) if any(self.categorical) else self.values
        numbers = {int(self.numeric[k]): self.values[:, k] for k in np.flatnonzero(changed)}
        noisy = tables.replace_columns(self.table, {**numbers, **reports})
        # Metadata describes the original columns, and would be written out with the table.
        if self.table.implementation.is_pandas():
            noisy.attrs = {}
        is_arrow = self.table.implementation.is_pyarrow()
        return noisy.replace_schema_metadata() if is_arrow else noisy

    def _array(self, reports: dict[int, tables.Coded]) -> np.ndarray:
        """Give objects only where the noise lists text, or such a column leaves as it is.

        The input's own type is no guide, since one None turns a list of numbers into objects.
        """
        columns = {j: (categories.tolist(), rows) for j, (categories, rows) in reports.items()}
        for j in set(np.flatnonzero(self.categorical).tolist()) - set(reports):
            columns[j] = self.column(j).tolist(), slice(None)  # type: ignore[union-attr,assignment]
        kinds = {type(value) for values, _ in columns.values() for value in values}
        holds_numbers = all(issubclass(kind, Real | None) for kind in kinds)
        dtype = np.float64 if holds_numbers and not isinstance(self.table, Records) else object
        array = np.empty((self.n_rows, self.width), dtype)
        array[:, self.numeric] = self.values
        for j, (values, rows) in columns.items():
            array[:, j] = np.fromiter(values, object, len(values)).astype(dtype)[rows]
        return array
