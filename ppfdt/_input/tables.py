"""One interface to arrays, lists of dicts, and pandas, Polars and Arrow tables.

`frames` wraps them and hands out columns, `column_kinds` tells what a column's type means,
`numeric` reads numbers, and `distinct` factorizes categories. Other modules import from here.
"""

from ppfdt._input.column_kinds import (
    categorical_columns,
    holds_categories,
    holds_dates,
    is_declared_categorical,
    plain_number_columns,
)
from ppfdt._input.distinct import (
    factorize,
    factorize_for_lookup,
    is_all_missing,
    is_missing,
    stored_dictionary,
)
from ppfdt._input.frames import (
    Coded,
    Column,
    Frame,
    Table,
    as_frame,
    as_table,
    column_names,
    get_columns,
    is_sparse,
    replace_columns,
    single_row_as_dict,
    take_columns,
    text_names,
    with_takeable_rows,
)
from ppfdt._input.numeric import numeric_column, numeric_matrix

__all__ = [
    "Coded",
    "Column",
    "Frame",
    "Table",
    "as_frame",
    "as_table",
    "categorical_columns",
    "column_names",
    "factorize",
    "factorize_for_lookup",
    "get_columns",
    "holds_categories",
    "holds_dates",
    "is_all_missing",
    "is_declared_categorical",
    "is_missing",
    "is_sparse",
    "numeric_column",
    "numeric_matrix",
    "plain_number_columns",
    "replace_columns",
    "single_row_as_dict",
    "stored_dictionary",
    "take_columns",
    "text_names",
    "with_takeable_rows",
]
