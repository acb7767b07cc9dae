"""Write a file completely or not at all."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds.

    A replaced file keeps its permissions, and a symbolic link keeps pointing at the result.
    With ``overwrite=False`` an existing target raises FileExistsError, even one that appears
    while the block runs.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise _error(errno.EISDIR, path)
    if target.exists() and not overwrite:
        raise _error(errno.EEXIST, path)
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))

    temporary = target.with_name(f".ppfdt-{secrets.token_hex(8)}.tmp")
    with naming(path, instead_of=temporary), _new_file(temporary):
        if target.exists():  # before any content is written, in case the file is private
            temporary.chmod(target.stat().st_mode & 0o777 | 0o600)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        if overwrite:
            os.replace(temporary, target)
        else:
            _publish_new(temporary, target)


@contextmanager
def naming(path: str | os.PathLike[str], *, instead_of: Path | None = None) -> Iterator[None]:
    """Put a path in an error of the system that has none, as when a disk is full."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename) in ("None", str(instead_of)):
            error.filename, error.filename2 = os.fspath(path), None
        raise


@contextmanager
def _new_file(path: Path) -> Iterator[None]:
    path.touch(exist_ok=False)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _publish_new(temporary: Path, target: Path) -> None:
    try:
        os.link(temporary, target)  # unlike a rename, fails if the name is taken
    except OSError:  # the name is taken, or the file system has no hard links
        if target.exists():
            raise _error(errno.EEXIST, target) from None
        os.replace(temporary, target)


def _error(code: int, path: str | os.PathLike[str]) -> OSError:
    return OSError(code, os.strerror(code), os.fspath(path))
