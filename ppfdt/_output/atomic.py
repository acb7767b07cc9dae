"""Write a file completely or not at all, so that it survives a crash or a power cut."""

from __future__ import annotations

import errno
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ppfdt._output.access import copy_access, open_private

# Windows replaces no file that is open, and its virus scanner opens each new one for a moment.
BUSY_SECONDS = 5 if sys.platform == "win32" else 0


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], *, overwrite: bool = True, private: bool = False
) -> Iterator[IO[bytes]]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds.

    A replaced file keeps its owner, group and permissions, and a symbolic link keeps pointing at
    the result. A `private` file is for its owner alone, from its first byte. With
    ``overwrite=False`` an existing target raises FileExistsError, even one that appears while the
    block runs.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise _error(errno.EISDIR, path)
    if target.exists() and not overwrite:
        raise _error(errno.EEXIST, path)
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))

    temporary = target.with_name(f".ppfdt-{secrets.token_hex(8)}.tmp")
    opener = open_private if private or target.exists() else None
    with naming(path, instead_of=temporary):
        try:
            with open(temporary, "xb", opener=opener) as file:
                yield file
                file.flush()
                if target.exists():
                    copy_access(target, file, private)
                sync(file.fileno())
            if overwrite:
                rename_over(temporary, target)
            else:
                _publish_new(temporary, target)
        finally:
            with suppress(OSError):  # it has been renamed, or was never made
                temporary.unlink()
        sync_folder(target.parent)


def rename_over(source: Path, target: Path) -> None:
    """Replace a file by another, once no other program holds either."""
    due = time.monotonic() + BUSY_SECONDS
    while time.monotonic() < due:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.02)
    os.replace(source, target)


def sync(descriptor: int) -> None:
    """Put an open file on the disk."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where that goes no further than the drive's cache
        import fcntl

        with suppress(OSError):  # not every file system can do more
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on the disk. Until then a power cut can lose a new file."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # a drop box may not be read, and Windows opens no folder
        return
    try:
        sync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


@contextmanager
def naming(path: str | os.PathLike[str], *, instead_of: Path | None = None) -> Iterator[None]:
    """Add `path` to an OSError that names no file, as for a full disk, or names `instead_of`."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename) in ("None", str(instead_of)):
            error.filename = os.fspath(path)
            error.filename2 = None
        raise


def _publish_new(temporary: Path, target: Path) -> None:
    """Give a file the name `target`, or raise FileExistsError if that is taken."""
    try:
        os.link(temporary, target)  # unlike a rename, fails if the name is taken
    except OSError:  # the name is taken, or the file system has no hard links
        if target.exists():
            raise _error(errno.EEXIST, target) from None
        rename_over(temporary, target)


def _error(code: int, path: str | os.PathLike[str]) -> OSError:
    return OSError(code, os.strerror(code), os.fspath(path))
