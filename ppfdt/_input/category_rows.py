"""Count the rows of each category, since one that few people have may identify them.

The tree learns such a category like any other. But until it has `MIN_ROWS` rows it is scored
as unseen, so a model that is handed to others does not need its name.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ppfdt._input.categories import Unnamed, is_text
from ppfdt._input.schema import Schema
from ppfdt._kernels.arrays import resized

MIN_ROWS = 5

# By column, a byte for each code: its rows so far, up to MIN_ROWS. Public lists are not counted.
CategoryRows: TypeAlias = dict[int, bytes]


def all_common(schema: Schema) -> CategoryRows:
    """Give counts under which every name of a schema stays."""
    return {j: bytes([MIN_ROWS]) * len(schema.categories[j]) for j in schema.private}


def counts_of(category_rows: CategoryRows, schema: Schema, j: int) -> np.ndarray:
    """Give the count of each code of a column. Codes that no learnt row has had yet get 0."""
    counts = np.frombuffer(category_rows.get(j, b""), np.uint8)
    size = len(schema.categories[j])
    return resized(counts[:size], size).astype(np.int64)


def uncommon_columns(category_rows: CategoryRows, schema: Schema) -> list[int]:
    """List the columns in which some category has too few rows."""
    return [
        j
        for j in schema.private
        if category_rows.get(j, b"").count(MIN_ROWS) < len(schema.categories[j])
    ]


def with_rows(category_rows: CategoryRows, schema: Schema, rows: np.ndarray) -> CategoryRows:
    """Count some more encoded rows."""
    for j in uncommon_columns(category_rows, schema):
        codes = rows[:, j]
        counts = counts_of(category_rows, schema, j)
        counts += np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(counts))
        category_rows = category_rows | {j: _packed(counts)}
    return category_rows


def with_stream(
    category_rows: CategoryRows,
    schema: Schema,
    other: CategoryRows,
    codes: Mapping[int, np.ndarray],
) -> CategoryRows:
    """Add another stream's counts. `codes` are its categories' codes here, where they differ."""
    total = {}
    for j in schema.private:
        counts = counts_of(category_rows, schema, j)
        added = np.frombuffer(other.get(j, b""), np.uint8)
        new_codes = codes[j][: len(added)] if j in codes else np.arange(len(added))
        has_code = new_codes >= 0
        np.add.at(counts, new_codes[has_code], added[has_code])
        total[j] = _packed(counts)
    return total


def without_rare_names(category_rows: CategoryRows, schema: Schema) -> Schema:
    """Give the schema that scores, and that may be handed to others."""
    categories = {}
    for j in uncommon_columns(category_rows, schema):
        values = np.array(schema.categories[j], object)
        unnamed = Unnamed.TEXT if is_text(values[0]) else Unnamed.NUMBER
        values[counts_of(category_rows, schema, j) < MIN_ROWS] = unnamed
        categories[j] = tuple(values)
    if not categories and not schema.rare:
        return schema
    return replace(schema, categories=schema.categories | categories, rare={})


def without_rare_codes(category_rows: CategoryRows, schema: Schema, rows: np.ndarray) -> np.ndarray:
    """Turn rows that `schema` has encoded into those that `without_rare_names` would."""
    columns = uncommon_columns(category_rows, schema)
    if not columns:
        return rows
    rows = rows.copy()
    for j in columns:
        rare_codes = np.flatnonzero(counts_of(category_rows, schema, j) < MIN_ROWS)
        rows[np.isin(rows[:, j], rare_codes), j] = np.nan
    return rows


def _packed(counts: np.ndarray) -> bytes:
    return np.minimum(counts, MIN_ROWS).astype(np.uint8).tobytes()
