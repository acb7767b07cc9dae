"""The file that holds the secret of repeatable noise. No message quotes what is in it."""

import os
import re
import secrets
import shlex
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .._output.atomic import atomic_write
from ..noise._keystream import KEY_BYTES
from ..noise._repeatable import Secret
from . import _terminal

_HEX = re.compile(rb"\s*[0-9a-fA-F]{%d}\s*" % (2 * KEY_BYTES))
_TEXT = re.compile(rb"[ -~\s]*")
_LARGEST_FILE = 256


def check_key_path(path: Path, output: str, inputs: Iterable[str | Path]) -> None:
    """Refuse, before any file is read, a path that would lose the key or show it."""
    if str(path) == "-":
        raise ValueError("--key-file must be a file, not standard input.")
    if _HEX.fullmatch(os.fsencode(path)) and not path.exists():
        raise ValueError("--key-file takes the name of a file, and not the key itself.")
    if _is_same(path, output):
        raise ValueError(f"{output} is the key file. Write to another file.")
    if any(_is_same(path, name) for name in inputs):
        raise ValueError(f"{path} is the key file, so it cannot be an input too.")
    if path.is_symlink() and not path.exists():
        raise ValueError(f"The key file {path} is a link to a file that is not there.")
    if not path.parent.is_dir():
        raise ValueError(f"The key file {path} cannot be made: there is no folder {path.parent}.")


def load_key(path: Path) -> Secret:
    """Read the key, after making it if there is none."""
    if not path.exists():
        with suppress(FileExistsError):  # another run was quicker, and both must use its key
            _make(path)
    with path.open("rb") as file:
        content, mode = Secret(file.read(_LARGEST_FILE)), os.fstat(file.fileno()).st_mode
    if _HEX.fullmatch(content):
        content = Secret.fromhex(content.decode())
    if len(content) != KEY_BYTES:
        raise ValueError(
            f"{path} is not a key file, which holds {KEY_BYTES} bytes or {2 * KEY_BYTES} "
            "hexadecimal digits. If it is damaged, restore it: a new key makes a second release."
        )
    if _TEXT.fullmatch(content):
        _terminal.warn(
            f"{path} holds text, not random bytes. Whoever guesses it can undo the noise."
        )
    if stat.S_ISREG(mode) and mode & 0o077:
        _terminal.warn(
            "Other users have access to the key file, and the key can undo the noise. Run: "
            f"chmod 600 {shlex.quote(str(path))}"
        )
    return content


def _make(path: Path) -> None:
    with atomic_write(path, overwrite=False) as temporary:
        temporary.unlink()  # after a mere chmod, whoever had opened it could still read it
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_bytes(KEY_BYTES))
    _terminal.warn(
        f"Made a new key in {path.absolute()}. Keep it secret, back it up, and use it for every "
        "export of these rows. If they were exported before, this is a second release: delete the "
        "new key and the output, and name the earlier key file."
    )


def _is_same(path: Path, other: str | Path) -> bool:
    if path.exists() and os.path.exists(other):
        return path.samefile(other)
    # A disk may ignore case, and then only files that exist can be told apart.
    return os.path.realpath(path).casefold() == os.path.realpath(other).casefold()
