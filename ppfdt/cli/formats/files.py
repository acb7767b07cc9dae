"""Open a file's bytes or text any number of times, through the compression that its name gives."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from ppfdt._output.atomic import naming
from ppfdt.cli._options import ReadOptions
from ppfdt.cli.formats.text import LONGEST_LINE

_OTHER_CONTAINERS = (".7z", ".rar", ".tar", ".tgz", ".xls", ".xlsx", ".ods")


def _only_member(archive: zipfile.ZipFile) -> str:
    """Name the one file of an archive. macOS adds hidden ones of its own."""
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not Path(name).name.startswith(".")]
    if len(names) != 1:
        raise ValueError(f"The zip archive holds {len(names)} files, and not one. Unpack it.")
    return names[0]


def _unzipped(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    try:
        return archive.open(_only_member(archive))
    except RuntimeError as error:  # it is encrypted, or compressed in a way that Python lacks
        raise ValueError(f"The zip archive cannot be read: {error}. Unpack it.") from None


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".lz4": partial(pa.input_stream, compression="lz4"),
    ".zip": _unzipped,
}


class File:
    """A `Feed` from a path, or from "-". What can be read only once is first copied to disk."""

    def __init__(self, name: str, options: ReadOptions, resources: ExitStack) -> None:
        self.title = "standard input" if name == "-" else name
        self._encoding = encoding_of(options)
        self._resources = resources
        self._path_or_descriptor: str | int = name
        path = Path(name.lower())
        self._decompress = _DECOMPRESSORS.get(path.suffix)
        self.ending = Path(path.stem).suffix if self._decompress else path.suffix
        if self.ending in _OTHER_CONTAINERS:
            raise ValueError(f"A {self.ending} file cannot be read. Unpack it, or save it as CSV.")
        if name == "-" and sys.stdin.isatty():
            raise ValueError("It is a terminal. Pipe a table in, or name a file.")
        if name == "-" or not os.path.isfile(name):
            with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
                self._keep_copy(stream)
        if path.suffix == ".zip":
            with self.stored() as file:
                self.ending = Path(_only_member(zipfile.ZipFile(file)).lower()).suffix
        if path.suffix in (".gz", ".zip"):  # damage would look like bad data until the checksum
            with self.binary() as content:
                while content.read(2**20):
                    pass

    def _keep_copy(self, stream: IO[bytes]) -> None:
        """Read from a copy from now on. It has no name, so even SIGKILL leaves nothing behind."""
        with naming(tempfile.gettempdir()):
            copy = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
            copy.flush()
        self._path_or_descriptor = copy.fileno()

    def stored(self) -> IO[bytes]:
        """Open the bytes as they lie on disk. A copy can have only one reader at a time."""
        is_path = isinstance(self._path_or_descriptor, str)
        file = open(self._path_or_descriptor, "rb", closefd=is_path)  # noqa: SIM115
        file.seek(0)
        return file

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes."""
        with self.stored() as file, (self._decompress or nullcontext)(file) as content:
            yield content

    def seekable(self) -> Any:
        """Open the content for Arrow to read in any order."""
        if self._decompress:
            with self.binary() as content:
                self._keep_copy(content)
            self._decompress = None
        if isinstance(self._path_or_descriptor, str):
            return pa.OSFile(os.fsencode(self._path_or_descriptor))
        return self.stored()

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        with self.binary() as content:
            yield io.TextIOWrapper(content, self._encoding, newline="")

    def head(self, n_lines: int, patience: float) -> list[str]:
        with self._text() as text:
            return list(islice(iter(partial(text.readline, LONGEST_LINE), ""), n_lines))

    def chunks(self, size: int) -> Generator[tuple[str, bool], None, None]:
        with self._text() as text:
            while chunk := text.read(size):
                yield chunk, False
        yield "", True


def encoding_of(options: ReadOptions) -> str:
    """Name the codec, which passes over a byte order mark."""
    name = codecs.lookup(options.encoding or "utf-8").name
    return "utf-8-sig" if name == "utf-8" else name


@contextmanager
def explaining_read_errors(title: str, options: ReadOptions) -> Iterator[None]:
    """Put the file's name, and any remedy, in the message of a failure to read it."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{title}: It is not {options.encoding or 'UTF-8'} text. Name its encoding with "
            "--encoding, such as cp1252 or utf-16 for a file from Windows. A Parquet or compressed "
            f"file's name must end in .parquet or one of {' '.join(_DECOMPRESSORS)}."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = f"The compressed data is damaged or cut short ({error})."
        raise ValueError(f"{title}: {cause}") from None
    except (pa.ArrowException, OSError) as error:
        cause = getattr(error, "strerror", None) or f"It cannot be read: {error}"
        raise ValueError(
            f"{getattr(error, 'filename', None) or title}: {cause.strip().rstrip('.')}."
        ) from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"{title}: {error}") from None
