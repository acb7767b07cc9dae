"""What every format's reader gives: named columns, whose rows come in Arrow batches."""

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
    fault: str | None = None  # it goes to a log, so it never quotes the line
    content: Any = None  # what a format has made of the text

    @property
    def is_ended(self) -> bool:
        return self.text.endswith(("\n", "\r"))


@dataclass
class Rows:
    """Some columns' cells, by their positions. Text also has its lines, and those that are bad."""

    cells: dict[int, pa.Array]
    lines: Callable[[], list[Line]] = list  # one for each row
    bad: list[Line] = field(default_factory=list)

    def __len__(self) -> int:
        return len(next(iter(self.cells.values()), ()))


class Reader(ABC):
    """One input. Text has the type string, and may come as dictionaries."""

    title: str
    names: Sequence[str | None]  # None for a column with neither a name nor values
    types: Sequence[pa.DataType]
    format: str
    is_typed = False  # its text is declared to be text, and its gaps are no spellings
    index: Set[int] = frozenset()  # the columns that only name the rows
    categorical: Set[int] = frozenset()  # the text that is declared to be categories
    amounts: Set[int] = frozenset()  # the text that is declared to be numbers
    separator: str | None = None
    decimal_mark = "."  # with which the reader is to spell numbers that are not text already
    n_rows: int | None = None
    fingerprint: str | None = None  # of the noise that `perturb` has marked it with

    @abstractmethod
    def read(self, positions: list[int], n_rows: int) -> Generator[Rows, None, None]:
        """Go through some columns from the start, about so many rows at a time."""


def from_file(batch: pa.RecordBatch, index: int) -> pa.RecordBatch:
    """Mark rows for `file_of`."""
    return batch.replace_schema_metadata({_FILE: str(index)})


def file_of(batch: pa.RecordBatch) -> int:
    """Give the place, among the inputs, of the file that some rows of a stream are from."""
    return int(batch.schema.metadata[_FILE])
