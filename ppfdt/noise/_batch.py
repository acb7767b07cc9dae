"""The rows of one call: read from any kind of table, and given back as the same kind."""

import hmac
import re
from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._input import tables
from .._input.categories import Codes
from .._input.names import column_label, listed_columns
from .._input.records import are_records, like_records

_BLOCK_VALUES = 1 << 15

# Digits with any of the separators, signs and units that make a reader take numbers for text.
_NUMBER = re.compile(r"[-+$€£ ]*[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?[%$€£ ]*")
_INSPECTED_ROWS = 2000


def public_codes(column: tables.Column, categories: tuple) -> tuple[np.ndarray, int]:
    """Give each row's place in `categories`, and how many rows hold an unlisted value.

    Gaps and unlisted values take the place of None, or -1 where None is not listed.
    """
    rows, distinct = tables.factorize(column)
    listed = Codes(categories)
    found, gap = list(map(listed.find, distinct)), listed.exact.get(None, -1)
    places = np.array([gap if place is None else place for place in found] + [gap])
    unlisted = np.array([place is None for place in found] + [False])
    return places[rows], int(unlisted[rows].sum())


def public_array(categories: tuple) -> np.ndarray:
    """Give an array whose type comes from the public list alone, and never from the rows."""
    mixed = any(value is None or isinstance(value, str) for value in categories)
    return np.array(categories, dtype=object if mixed else None)


def public_array_with_gap(categories: tuple) -> np.ndarray:
    """Give `public_array` with a gap at the end, masked unless the categories are text."""
    if isinstance(categories[0], str):
        return public_array((*categories, None))
    return np.ma.array([*categories, categories[0]], mask=[False] * len(categories) + [True])


class Batch:
    """A table, with a float64 copy of its number columns that the noise changes in place."""

    def __init__(self, X: Any, categorical_features: Any = None, noise: Any = None) -> None:
        self.table, self._records = tables.as_table(X), X if are_records(X) else None
        self.names = tables.column_names(self.table)
        self.n_rows, self.width = self.table.shape
        self.declared = listed_columns(categorical_features, self.names, self.width)
        if noise is not None:  # a position past the last column is refused later, by the noise
            self.declared |= {j for j in noise._response_columns(self.names) if j < self.width}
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
                "would leave without noise. Convert them to numbers, or list the column in "
                "categorical_features."
            )

    def refuse_text_reports(self, responses: dict[int, tuple[tuple, float]]) -> None:
        """Refuse text categories for an array of numbers, which could hold none of them."""
        if isinstance(self.table, np.ndarray) and self.table.dtype.kind in "biuf":
            for j, (categories, _) in responses.items():
                if any(isinstance(value, str) for value in categories):
                    raise ValueError(f"The categories of column {j} are text, but X holds numbers.")

    def single_precision(self) -> np.ndarray:
        """Mark the number columns that came as float32."""
        if isinstance(self.table, np.ndarray):
            return np.full(len(self.numeric), self.table.dtype == np.float32)
        columns = tables.get_columns(self.table, self.numeric.tolist())
        return np.array([column.dtype == nw.Float32 for column in columns], dtype=bool)

    def codes(self, j: int, categories: tuple) -> tuple[np.ndarray, int]:
        """Give `public_codes` for the table's column `j`."""
        return public_codes(self.column(j), categories)

    def keyed_digest(self, key: bytes, context: str) -> bytes:
        """Give a key that changes with `key`, with `context` and with any value in the table."""
        digest = hmac.new(key, f"{context} {self.table.shape}".encode(), "sha512")
        for block in self.blocks():
            digest.update(block.tobytes())
        for j in np.flatnonzero(self.categorical).tolist():
            rows, distinct = tables.factorize(self.column(j))
            digest.update(ascii(distinct).encode() + rows.astype("<i8").tobytes())
        return digest.digest()[: len(key)]

    def result(
        self, changed: np.ndarray, single: np.ndarray, reports: dict[int, tables.Coded]
    ) -> Any:
        """Build a table like the one given, from `values` and the reported categories.

        `changed` and `single` mark the number columns to replace, and those to give as float32.
        """
        if not isinstance(self.table, np.ndarray):
            numbers = {
                int(self.numeric[k]): self.values[:, k].astype("f4" if single[k] else "f8")
                for k in np.flatnonzero(changed)
            }
            noisy = tables.replace_columns(self.table, {**numbers, **reports})
            # Metadata describes the original columns, and would be written out with the table.
            if self.table.implementation.is_pandas():
                noisy.attrs = {}
            is_arrow = self.table.implementation.is_pyarrow()
            return noisy.replace_schema_metadata() if is_arrow else noisy
        array = self.values
        if any(self.categorical):
            if self.table.dtype.kind in "biuf":
                array = tables.numeric_matrix(self.table)
            else:  # a plain array, since a mask would show what was missing
                array = np.ma.getdata(self.table).astype(object)
                array[np.ma.getmaskarray(self.table)] = None
            array[:, self.numeric] = self.values
            for j, (categories, rows) in reports.items():
                if np.ma.is_masked(categories):
                    categories = np.array(categories.tolist(), dtype=array.dtype)
                array[:, j] = categories[rows]
        if self._records is not None:
            return like_records(self._records, array)
        return array.astype(np.float32) if self.table.dtype == "f4" and single.all() else array
