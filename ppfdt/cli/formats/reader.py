"""The interface of every format's reader: named columns, whose rows come in Arrow batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

_FILE = b"file"


@dataclass(slots=True)
class Line:
    """A row of text as it came, with its end. A quoted cell may make it several lines."""

    number: int
    text: str
    fault: str | None = None  # why it is bad. This goes to a log, so it never quotes the line
    content: Any = None  # what a format has made of the text

    @property
    def is_ended(self) -> bool:
        return self.text.endswith(("\n", "\r"))


@dataclass
class Rows:
    """A batch of rows as a reader gives them, before their cells are interpreted."""

    cells: dict[int, pa.Array]  # by the column's position in the file
    lines: Callable[[], list[Line]] = list  # of text: gives each row's line, on demand
    bad: list[Line] = field(default_factory=list)  # of text: the lines that gave no row

    def __len__(self) -> int:
        return len(next(iter(self.cells.values()), ()))

    def slice(self, start: int, n_rows: int) -> dict[int, pa.Array]:
        """Give the cells of some of the rows."""
        return {j: cells.slice(start, n_rows) for j, cells in self.cells.items()}


class Reader(ABC):
    """A reader of one input. Text columns have the type string, and may come as dictionaries."""

    title: str
    names: Sequence[str | None]  # None for a column with neither a name nor values
    types: Sequence[pa.DataType]
    format: str
    is_typed = False  # the format has types and nulls, so its text is taken as it stands
    index: Set[int] = frozenset()  # the columns that only name the rows
    categorical: Set[int] = frozenset()  # the text that is declared to be categories
    amounts: Set[int] = frozenset()  # the text that is declared to be numbers
    separator: str | None = None
    decimal_mark = "."  # with which the reader is to spell numbers that are not text already
    n_rows: int | None = None
    fingerprint: str | None = None  # of the noise that `perturb` has marked it with

    @abstractmethod
    def read(self, positions: list[int], n_rows: int) -> Generator[Rows, None, None]:
        """Read the columns at `positions` from the start, about `n_rows` rows at a time."""


def tag_with_file(batch: pa.RecordBatch, index: int) -> pa.RecordBatch:
    """Note in a batch's metadata which of the inputs it is from."""
    return batch.replace_schema_metadata({_FILE: str(index)})


def file_index(batch: pa.RecordBatch) -> int:
    """Give the index that `tag_with_file` has noted."""
    return int(batch.schema.metadata[_FILE])
