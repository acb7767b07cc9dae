"""Rows given as dicts. A key that a row lacks is a missing value."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import numpy as np

from ppfdt._input.names import places, plain_names
from ppfdt._output.display import warn_caller

_EXAMINED_KEYS = 16  # of the unknown ones in a call


def are_records(X: Any) -> bool:
    """Say whether X is a dict or a list of them. Some sparse matrices are dicts too."""
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], Mapping)
    return isinstance(X, Mapping) and not hasattr(X, "toarray")


def as_labels(X: Any, y: Any) -> Any:
    """Let the label of one dict stand alone."""
    return [y] if np.isscalar(y) and are_records(X) else y


class Records(np.ndarray):
    """An array of objects whose columns have names, and kinds that follow from their values."""

    names: tuple[str | int, ...]

    def __array_finalize__(self, source: Any) -> None:
        self.names = getattr(source, "names", ())

    @classmethod
    def of(cls, X: Any) -> Self:
        """Take the keys in order of first appearance."""
        rows = [X] if isinstance(X, Mapping) else X
        if isinstance(X, Mapping) and X and all(map(_is_column, X.values())):
            raise TypeError("A dict is one row, but X holds columns. Make a data frame of them.")
        for index, row in enumerate(rows):
            if type(row) is not dict and not isinstance(row, Mapping):
                raise TypeError(f"X is a list of dicts, but row {index} is a {type(row).__name__}.")
        keys = list(dict.fromkeys(chain.from_iterable(rows)))
        cells = chain.from_iterable(map(row.get, keys) for row in rows)
        table = np.fromiter(cells, object, len(rows) * len(keys)).reshape(len(rows), -1).view(cls)
        table.names = plain_names(keys)
        if len(places(table.names)) < len(keys):
            raise ValueError("Two keys of X have the same name, such as 1 and '1'.")
        return table

    @classmethod
    def cell(cls, value: Any) -> Self:
        """Give a column of one value."""
        return np.fromiter([value], object, 1).view(cls)

    def is_all_text(self) -> bool:
        """Tell whether the first row has only text, as a reader of CSV gives it."""
        return all(value is None or isinstance(value, str) for value in self[:1].ravel().tolist())

    def with_columns(self, names: Sequence[str | int]) -> Self:
        """Give these columns, with None throughout those that no row has."""
        position_of = places(self.names)
        table = np.full((len(self), len(names)), None).view(type(self))
        for j, name in enumerate(names):
            if str(name) in position_of:
                table[:, j] = self[:, position_of[str(name)]]
        table.names = tuple(names)
        return table


def _is_column(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def like_records(X: Any, table: np.ndarray) -> Any:
    """Give the rows of a table made from X as X was given. Every row has every key."""
    is_row = isinstance(X, Mapping)
    keys = list(X if is_row else dict.fromkeys(chain.from_iterable(X)))
    rows = [dict(zip(keys, row, strict=True)) for row in table.tolist()]
    return rows[0] if is_row else rows


def check_keys(table: Records, features: Sequence[str | int], learning: bool) -> None:
    """Warn of a key that may be a misspelt feature, which would pass for a missing value."""
    known = places(features)
    unknown = [(j, key) for j, key in enumerate(table.names) if str(key) not in known]
    if not unknown:
        return
    _, first_unknown = unknown[0]
    if len(unknown) == len(table.names):
        more = ", ..." if len(features) > 10 else ""
        raise ValueError(
            f"No key of X is a feature. It has {first_unknown!r}, and the model has "
            f"{', '.join(map(repr, features[:10]))}{more}."
        )
    position_of = places(table.names)
    for j, key in unknown[:_EXAMINED_KEYS]:
        near = _nearest(str(key), tuple(known))
        if not near:
            continue
        rows_with_key = (row for row in np.asarray(table) if row[j] is not None)
        if near not in position_of or any(row[position_of[near]] is None for row in rows_with_key):
            warn_caller(f"The key {key!r} is ignored, and {near!r} is missing. Is it misspelt?")
            return
    if learning:
        warn_caller(
            f"The key {first_unknown!r} is ignored, since the first batch lacked it. To have it "
            "learnt, give it there, with None if it has no value yet."
        )


@lru_cache(maxsize=256)
def _nearest(key: str, features: tuple[str, ...]) -> str | None:
    folded = {name.casefold(): name for name in features}
    return next((folded[name] for name in get_close_matches(key.casefold(), folded, 1)), None)
