"""Access to files on Linux and macOS, by owner, group and mode."""

import os
import shlex
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

assert sys.platform != "win32"  # a type checker for Windows stops here

PRIVATE_MODE = 0o600


def open_private(path: str | Path, flags: int) -> int:
    """Open a file as `os.open` does, and leave it to its owner alone."""
    # A later chmod alone would not shut out someone who had opened the new file already.
    descriptor = os.open(path, flags, PRIVATE_MODE)
    is_new = flags & os.O_EXCL
    if not is_new and stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.fchmod(descriptor, PRIVATE_MODE)
    return descriptor


def copy_access(source: Path, file: IO[bytes], private: bool) -> None:
    """Let the same people use an open file as could use `source`, or only its owner."""
    old = source.stat()
    mode = PRIVATE_MODE if private else old.st_mode & 0o777
    try:
        os.fchown(file.fileno(), -1, old.st_gid)
    except OSError:  # the group's rights must not pass to another group
        mode &= ~0o070
    os.fchmod(file.fileno(), mode)
    with suppress(OSError):  # only root can give a file away
        os.fchown(file.fileno(), old.st_uid, -1)


def is_shared(file: IO[bytes]) -> bool:
    """Tell whether an open file gives any right to its group or to others."""
    return bool(os.fstat(file.fileno()).st_mode & 0o077)


def restricting_command(path: Path) -> str:
    return f"chmod 600 {shlex.quote(str(path))}"
