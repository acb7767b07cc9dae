"""The columns of some inputs: their names, their types, and what the options make of them."""

import difflib
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from typing import Any

import pyarrow as pa

from .._input.categories import spelling
from . import _terminal
from ._cells import is_number
from ._kinds import Kind
from ._options import ReadOptions
from ._sources import Source
from ._times import is_time

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__")


class Columns(ABC):
    """What files and a pipe have in common. `files` pairs each source with its positions."""

    def __init__(self, sources: list[Source], options: ReadOptions, named: Set[str]) -> None:
        self.sources, self.options = sources, options
        self.categories: dict[str, Collection[Any]] = {}  # those of the model or the noise
        # Whether what cannot be read in a lone row is a gap. A client that sent nothing would tell.
        self.spares_lone_row = False
        listed = {key: getattr(options, key) or () for key in ("drop", "categorical", "numeric")}
        named = {*named, *(name for names in listed.values() for name in names)}
        self.files = [(source, _positions(source, named)) for source in sources]
        every = list(dict.fromkeys(name for _, at in self.files for name in at))
        for option, names in listed.items():
            _require(names, every, f"--{option}: The input")
        self.names = [name for name in every if name not in listed["drop"]]
        self._index = {
            name
            for source, at in self.files
            for name, j in at.items()
            if (j in source.index or _INDEX_NAME.fullmatch(name)) and name not in named
        }

    def require(self, names: Iterable[str]) -> None:
        """Raise an error that names a column which some file lacks."""
        names = list(names)
        for source, at in self.files:
            _require(names, list(at), source.title)
        for name in set(names) - set(self.names):
            raise ValueError(f"Column {name!r} is needed, but --drop leaves it out.")

    def require_order(self, owner: str) -> None:
        """Refuse to match columns by position where they have none."""
        if any(source.format == "json" for source in self.sources):
            raise ValueError(
                f"{owner} knows columns by position, and JSON keys have none. Use CSV."
            )

    def features(self, *others: str | None, width: int | None = None) -> list[str]:
        """Give the columns that are not dropped, row names or among `others`, which must exist.

        Row names are kept if they make up the `width` of a model or noise that has no names.
        """
        self.require(name for name in others if name is not None)
        features = [name for name in self.names if name not in others]
        if self._index and len(features) != width:
            features = [name for name in features if name not in self._index]
            _terminal.say(
                f"Left out, as row names: {_terminal.listing(sorted(self._index))}. To use such a "
                "column, name it in --numeric or --categorical."
            )
        if not features:
            raise ValueError("The input has no column that could be a feature.")
        return features

    def types(self, name: str) -> set[pa.DataType]:
        """Give the types in which the files store a column. One of gaps alone has no say."""
        return {source.types[at[name]] for source, at in self.files} - {pa.null()} or {pa.null()}

    @abstractmethod
    def resolve(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """Settle AUTO and LENIENT, as far as that can be done before the rows are streamed."""

    def _declared_kind(self, name: str, asked: Kind) -> Kind | None:
        types = self.types(name)
        if name in (self.options.categorical or ()):
            return Kind.TEXT
        if name in (self.options.numeric or ()) or any(map(is_number, types)) or pa.null() in types:
            return Kind.NUMBER
        if any(map(is_time, types)) and asked is Kind.AUTO:
            return Kind.NUMBER
        if pa.bool_() in types:
            return Kind.BOOLEAN
        if (others := types - {pa.string()}) and asked is Kind.AUTO:
            raise ValueError(
                f"Column {name!r} has the type {others.pop()}, which cannot be a feature. Leave it "
                "out with --drop, or read it as categories with --categorical."
            )
        return Kind.TEXT if others or self.is_categorical(name) else None

    def is_categorical(self, name: str) -> bool:
        """Say whether a file declares a column to hold categories."""
        return any(at[name] in source.categorical for source, at in self.files)


def _positions(source: Source, named: Set[str]) -> dict[str, int]:
    """Give each column's position, under the spelling of its name that is asked for."""
    for name, count in Counter(source.names).items():
        if name is not None and count > 1:
            raise ValueError(
                f"{source.title}: {count} columns are named {name!r}. Rename one, or pass "
                "--no-header if the first row is data."
            )
    asked = {_bare_name(name): name for name in sorted(named - set(source.names))}
    return {
        name if name in named or not asked else asked.pop(_bare_name(name), name): j
        for j, name in enumerate(source.names)
        if name is not None
    }


def _bare_name(name: str) -> str:
    blank = re.fullmatch(r"Unnamed: (\d+)|", name)  # as pandas and Polars name a blank
    return f"column{int(blank[1] or 0) + 1}" if blank else spelling(name.strip('"'))


def _require(names: Iterable[str], available: list[str], owner: str) -> None:
    known = set(available)
    if absent := [name for name in names if name not in known]:
        folded = {name.casefold(): name for name in available}
        close = difflib.get_close_matches(absent[0].casefold(), folded, n=1, cutoff=0.8)
        raise ValueError(
            f"{owner} has no column {_terminal.listing(absent)}. "
            + (f"Did you mean {folded[close[0]]!r}? " if close else "")
            + f"Its columns are {_terminal.listing(available)}."
        )
