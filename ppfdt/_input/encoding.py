"""Turn rows into the matrix that the core reads, as a `Schema` describes them.

The matrix is [row][feature] floats: a number, a category's code, or NaN for a missing value. With
`grow`, as in learning, new categories get the next codes, and a new schema that has them is given
too. Without it they count as missing. Callers use these functions through `Schema`'s methods.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ppfdt._input import tables
from ppfdt._input.amounts import NO_SECONDS
from ppfdt._input.categories import spelling
from ppfdt._input.kinds import are_numerals, as_category, check_kinds
from ppfdt._input.names import find_columns
from ppfdt._input.rare import Counts, assign_codes
from ppfdt._input.records import Records, are_records, check_keys
from ppfdt._input.tables import Column, Table
from ppfdt._input.times import LAST_SECOND, TIMES

if TYPE_CHECKING:
    from ppfdt._input.schema import Categories, Schema

UNLISTED = -1  # the code, in rows to be learnt, of a value that a public list lacks

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_PLAIN_ARRAYS = (np.ndarray, np.memmap)
_PLAIN_NUMBERS = frozenset({float, int, type(None), np.float64, np.float32, np.int64})
_PLAIN_VALUES = _PLAIN_NUMBERS | {str, bool, np.str_}
_EXAMPLES = 32  # of a column's categories, which show their kind


def is_encoded(schema: Schema, X: Any) -> bool:
    """Tell whether X can be the matrix as it stands."""
    return (
        type(X) in _PLAIN_ARRAYS
        and not (schema.categories or schema.dates or schema.notation.codes)
        and X.shape[1:] == (schema.n_features,)
        and X.dtype in _FLOATS
        and X.flags.aligned
    )


def match_columns(
    schema: Schema, X: Any, *, learning: bool = False, checks_keys: bool = True
) -> tuple[Table, Sequence[int]]:
    """Give X as a table, and each feature's position: by name if both have names, else in order."""
    if schema.digit_dates and isinstance(X, np.ndarray) and X.dtype.kind == "M":
        X = X.astype("datetime64[us]").astype(object)  # as seconds, they could pass for digits
    table = Records.of(X) if are_records(X) else tables.as_table(X)
    if isinstance(table, Records):
        keys = schema.keys or range(schema.n_features)
        if checks_keys:
            check_keys(table, keys, learning)
        return table.with_columns(keys), range(schema.n_features)
    names = tables.column_names(table)
    strict = bool(schema.names and tables.text_names(table))
    positions = find_columns(schema.keys, names, "the model was trained on", strict=strict)
    if positions:
        return table, positions
    if table.shape[1] != schema.n_features:
        raise ValueError(
            f"X has {table.shape[1]} features, but ppfdt is expecting "
            f"{schema.n_features} features as input."
        )
    return table, range(schema.n_features)


def encode_table(
    schema: Schema, table: Table, positions: Sequence[int], *, grow: bool
) -> tuple[Schema, np.ndarray]:
    """Encode what `match_columns` gave."""
    if is_encoded(schema, table):  # an array that came wrapped, such as a list of floats
        return schema, np.asarray(table)
    if not (schema.categories or schema.empty or schema.digit_dates):
        with suppress(ValueError):  # text is read, or refused, column by column
            matrix = tables.numeric_matrix(table, positions)
            _finish_numbers(schema, matrix)
            return schema, matrix
    matrix = np.empty((len(table), schema.n_features), order="F")
    columns = dict(enumerate(tables.get_columns(table, positions)))
    return encode_columns(schema, matrix, columns, grow=grow), matrix


def encode_dict(
    schema: Schema, row: dict[Any, Any], *, grow: bool
) -> tuple[Schema, np.ndarray] | None:
    """Encode one dict quickly. Give None if its keys or its dates need the way of a table."""
    if schema.digit_dates:
        return None
    if not row.keys() <= schema.key_set and (grow or not row.keys() >= schema.key_set):
        return None
    values: list[Any] = list(map(row.get, schema.keys or range(schema.n_features)))
    unusual: dict[int, Column] = {}  # the values that must go the long way, each as a column
    for j, codes in schema.codes.items():
        value = values[j]
        values[j] = codes.exact.get(value) if type(value) in _PLAIN_VALUES else None
        if values[j] is None and value is not None:
            # Among text categories, more text cannot be of the wrong kind.
            if type(value) is str and codes.first_like and not grow and j not in schema.public:
                values[j] = codes.find(value)
            else:
                unusual[j] = Records.cell(value)
    if not _PLAIN_NUMBERS.issuperset(map(type, values)):
        for j, value in enumerate(values):
            if isinstance(value, TIMES) or (type(value) is str and j not in schema.empty):
                values[j] = schema.number(j, value)
            elif type(value) not in _PLAIN_NUMBERS:
                unusual[j] = Records.cell(value)
                values[j] = None
    try:
        matrix = np.array([values], np.float64)
    except OverflowError:
        return None
    if unusual:
        return encode_columns(schema, matrix, unusual, grow=grow), matrix
    _finish_numbers(schema, matrix)
    return schema, matrix


def encode_columns(
    schema: Schema, matrix: np.ndarray, columns: Mapping[int, Column], *, grow: bool
) -> Schema:
    """Write some features, by position, into a matrix. Give the schema that `grow` leads to."""
    newly_categorical = [
        j
        for j in schema.empty.intersection(columns) - schema.dates.keys()
        if tables.holds_categories(columns[j], schema.column_label(j))
    ]
    if grow and newly_categorical:
        categories = schema.categories | dict.fromkeys(newly_categorical, ())
        empty = schema.empty.difference(newly_categorical)
        schema = replace(schema, categories=dict(sorted(categories.items())), empty=empty)

    new_categories: Categories = {}
    new_counts: dict[int, Counts] = {}
    for j, column in columns.items():
        if j not in schema.categories:
            matrix[:, j] = np.nan if j in newly_categorical else _numbers(schema, j, column)
            continue
        indices, values = factorize_categories(schema, j, column, for_lookup=not grow)
        codes = schema.codes[j]
        if grow and j not in schema.public:
            old_counts = schema.rare.get(j, {})
            new_categories[j], counts, matrix[:, j] = assign_codes(
                codes, old_counts, indices, values
            )
            if counts is not old_counts:
                new_counts[j] = counts
            continue
        # [distinct value]: its code. The last entry is for index -1, a missing value.
        lookup = np.array([*map(codes.find, values), None], float)
        if grow:  # a public list cannot grow, and the gate refuses such a report
            lookup[:-1][np.isnan(lookup[:-1])] = UNLISTED
        lookup[np.isnan(lookup)] = codes.exact.get(None, np.nan)  # a public list may have None
        lookup.take(indices, out=matrix[:, j], mode="wrap")
    _finish_numbers(schema, matrix)
    return schema.with_new_categories(new_categories, new_counts)


def _numbers(schema: Schema, j: int, column: Column) -> np.ndarray:
    if j not in schema.digit_dates:
        with suppress(ValueError):  # it holds text or booleans
            return tables.numeric_column(column, schema.column_label(j))
    indices, values = tables.factorize(column)
    if j in schema.digit_dates and isinstance(column, np.ndarray):
        # `factorize` gives NumPy's finest dates as integers, so the cells themselves are read.
        cells = zip(indices, np.asarray(column), strict=True)
        return np.array([schema.number(j, cell) if k >= 0 else np.nan for k, cell in cells])
    return np.array([*(schema.number(j, value) for value in values), np.nan])[indices]


def _finish_numbers(schema: Schema, matrix: np.ndarray) -> None:
    """Blank the numbers that stand for missing values, and refuse those that no date can be."""
    if schema.notation.codes:
        matrix[schema.notation.are_codes(matrix) & np.logical_not(schema.categorical)] = np.nan
    for j in schema.dates:
        if (np.abs(matrix[:, j]) > LAST_SECOND).any():
            raise ValueError(f"The values of {schema.column_label(j)} {NO_SECONDS}")


def factorize_categories(
    schema: Schema, j: int, column: Column, for_lookup: bool = False
) -> tuple[np.ndarray, list[Any]]:
    """Factorize feature `j`, whose values must be of the kind that it held before.

    If they are only `for_lookup`, their order does not matter, which can save the work.
    """
    label = schema.column_label(j)
    codes = schema.codes[j]
    try:
        if for_lookup:
            stored = tables.stored_dictionary(column)
            indices, values = stored or tables.factorize_for_lookup(column, codes.exact)
        else:
            indices, values = tables.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"The values of {label} cannot be categories: {error}.") from None
    values = [as_category(value, label) for value in values]
    unseen = [value for value in values if value not in codes.exact]
    if not unseen:
        return indices, values

    # Only a public list may mix kinds, so otherwise a few stand for all.
    examples = islice(codes.exact, None if j in schema.public else _EXAMPLES)
    known = [value for value in examples if value is not None]
    is_text = any(isinstance(value, str) for value in known)
    if is_text and not isinstance(unseen[0], str) and are_numerals(schema.categories[j]):
        # A file's '1' was learnt, and a table now gives 1.
        code_of = {value: code for value in values if (code := codes.find(value)) is not None}
        return indices, [
            schema.categories[j][code_of[value]] if value in code_of else spelling(value)
            for value in values
        ]
    check_kinds(known or values[:1], unseen, label)
    return indices, values
