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
        for at, row in enumerate(rows):
            if type(row) is not dict and not isinstance(row, Mapping):
                raise TypeError(f"X is a list of dicts, but row {at} is a {type(row).__name__}.")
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
        return all(value is None or isinstance(value, str) for value in self[:1].ravel().tolist())

    def with_columns(self, names: Sequence[str | int]) -> Self:
        """Give these columns, with gaps for those that no row has."""
        place, table = places(self.names), np.full((len(self), len(names)), None).view(type(self))
        for j, name in enumerate(names):
            if str(name) in place:
                table[:, j] = self[:, place[str(name)]]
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
    """A misspelt key would pass for a missing value, so say when one may be."""
    known = places(features)
    if not (unknown := [(j, key) for j, key in enumerate(table.names) if str(key) not in known]):
        return
    if len(unknown) == len(table.names):
        raise ValueError(
            f"No key of X is a feature. It has {unknown[0][1]!r}, and the model has "
            f"{', '.join(map(repr, features[:10]))}{', ...' * (len(features) > 10)}."
        )
    place = places(table.names)
    for j, key in unknown[:_EXAMINED_KEYS]:
        if near := _nearest(str(key), tuple(known)):
            holders = (row for row in np.asarray(table) if row[j] is not None)
            if near not in place or any(row[place[near]] is None for row in holders):
                warn_caller(f"The key {key!r} is ignored, and {near!r} is missing. Is it misspelt?")
                return
    if learning:
        warn_caller(
            f"The key {unknown[0][1]!r} is ignored, since the first batch lacked it. To have it "
            "learnt, give it there, with None if it has no value yet."
        )


@lru_cache(maxsize=256)
def _nearest(key: str, features: tuple[str, ...]) -> str | None:
    folded = {name.casefold(): name for name in features}
    return next((folded[name] for name in get_close_matches(key.casefold(), folded, 1)), None)
