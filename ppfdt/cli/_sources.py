"""Open one input of any format as columns that can be read any number of times."""

import codecs
import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa

from .._output.atomic import naming
from ._options import ReadOptions

_FILE = b"file"


@dataclass(frozen=True)
class Source:
    """A file's columns. Text has the type string, and may come as dictionaries."""

    title: str
    names: Sequence[str | None]  # None for a column with neither a name nor values
    types: Sequence[pa.DataType]
    read: Callable[[list[int], int], Generator[pa.RecordBatch, None, None]]  # positions, rows
    index: Set[int] = frozenset()  # the columns that only name the rows
    categorical: Set[int] = frozenset()  # the text that is declared to be categories
    maybe_grouped: Set[int] = frozenset()  # the columns in which 1.234 may well mean 1234
    format: str = "text"
    n_rows: int | None = None
    fingerprint: str | None = None  # of the noise that `perturb` has marked it with


class File:
    """A path, or "-". What can be read only once is copied to a file that has no name."""

    def __init__(self, name: str, options: ReadOptions, resources: ExitStack) -> None:
        self.title = "standard input" if name == "-" else name
        self.options, self.resources, self._path = options, resources, Path(name)
        self._zipped = name.lower().endswith(".gz")
        if name == "-" and sys.stdin.isatty():
            raise ValueError("It is a terminal. Pipe a table in, or name a file.")
        if name == "-" or not self._path.is_file():
            opened = nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb")  # noqa: SIM115
            with opened as stream, naming(tempfile.gettempdir()):
                copy, self._path = self.scratch()
                shutil.copyfileobj(stream, copy)
                copy.flush()
        if self._zipped:  # the checksum is at the end, and damage would first look like bad data
            with self.binary() as file, gzip.open(file) as content:
                while content.read(2**20):
                    pass

    def scratch(self) -> tuple[IO[bytes], Path]:
        """Make a file that is gone when the process is, even after SIGKILL, and a way to it."""
        file = self.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        return file, Path(f"/dev/fd/{file.fileno()}")

    def binary(self) -> IO[bytes]:
        """Open the bytes at their start."""
        file = self._path.open("rb")
        file.seek(0)  # on macOS, /dev/fd shares its position
        return file

    def native(self) -> pa.NativeFile:
        """As `binary`, for Arrow to read without the GIL."""
        file = pa.OSFile(os.fsencode(self._path))
        file.seek(0)
        return file

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """Open the text, past any byte order mark and with its line ends as they are."""
        with (
            self.binary() as file,
            io.TextIOWrapper(
                gzip.GzipFile(fileobj=file) if self._zipped else file, self._encoding, newline=""
            ) as text,
        ):
            yield text

    @property
    def _encoding(self) -> str:
        name = codecs.lookup(self.options.encoding or "utf-8").name
        return "utf-8-sig" if name == "utf-8" else name


@contextmanager
def blamed(title: str, options: ReadOptions) -> Iterator[None]:
    """Put the file's name, and any remedy, in the message of a failure to read it."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{title}: It is not {options.encoding or 'UTF-8'} text. Name its encoding with "
            "--encoding, such as cp1252 or utf-16 for a file from Windows. A gzip or Parquet "
            "file's name must end in .gz or .parquet, and a workbook must be saved as CSV."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{title}: The gzip data is damaged or cut short ({error}).") from None
    except (pa.ArrowException, OSError) as error:
        cause = getattr(error, "strerror", None) or f"It cannot be read: {error}"
        raise ValueError(
            f"{getattr(error, 'filename', None) or title}: {cause.strip().rstrip('.')}."
        ) from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"{title}: {error}") from None


def from_file(batch: pa.RecordBatch, index: int) -> pa.RecordBatch:
    """Mark rows for `file_of`."""
    return batch.replace_schema_metadata({_FILE: str(index)})


def file_of(batch: pa.RecordBatch) -> int:
    """Give the place, among the inputs, of the file that some rows of a stream are from."""
    return int(batch.schema.metadata[_FILE])
