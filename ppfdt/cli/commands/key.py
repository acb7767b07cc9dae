"""``ppfdt key``, and reading the secret of repeatable noise. No message quotes what is in it."""

import os
import re
import secrets
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from ppfdt._output.access import is_shared, restricting_command
from ppfdt._output.atomic import atomic_write
from ppfdt.cli import _terminal
from ppfdt.cli._outputs import check_destination
from ppfdt.noise._keystream import KEY_BYTES
from ppfdt.noise._repeatable import Secret

_HEX = re.compile(rb"\s*[0-9a-fA-F]{%d}\s*" % (2 * KEY_BYTES))
_TEXT = re.compile(rb"[ -~\s]*")
_LARGEST_FILE = 256


def key(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A new file.")],
) -> None:
    """Make the secret that gives the same people the same noise in every export.

    Make it once, before the first export. No other command makes one, and none replaces one.
    """
    check_destination(output, overwrite=True)
    if os.path.lexists(output):
        raise ValueError(f"{output} exists, and exports may depend on it. Choose another name.")
    with atomic_write(output, overwrite=False, private=True) as file:
        file.write(secrets.token_bytes(KEY_BYTES))
    _terminal.say(
        f"Wrote a new key to {output}. Keep it secret, back it up with the noise file, and pass it "
        "to every export of these people as --key-file."
    )


def check_key_path(path: Path, output: str, inputs: Iterable[str | Path]) -> None:
    """Refuse, before any file is read, a path that holds no key, or would lose it or show it."""
    if str(path) == "-":
        raise ValueError("--key-file must be a file, not standard input.")
    if _HEX.fullmatch(os.fsencode(path)) and not path.exists():
        raise ValueError("--key-file takes the name of a file, and not the key itself.")
    if not path.exists():
        raise ValueError(
            f"There is no key file {path}. Check its path or, if these people were never "
            f"exported, run: ppfdt key -o {_terminal.quoted(str(path))}"
        )
    if os.path.exists(output) and path.samefile(output):
        raise ValueError(f"{output} is the key file. Write to another file.")
    if any(os.path.exists(name) and path.samefile(name) for name in inputs):
        raise ValueError(f"{path} is the key file, so it cannot be an input too.")


def load_key(path: Path) -> Secret:
    """Read a key, and refuse a file that other users can reach."""
    with path.open("rb") as file:
        content = Secret(file.read(_LARGEST_FILE))
        is_exposed = stat.S_ISREG(os.fstat(file.fileno()).st_mode) and is_shared(file)
    if _HEX.fullmatch(content):
        content = Secret.fromhex(content.decode())
    if len(content) != KEY_BYTES:
        raise ValueError(
            f"{path} is not a key file, which holds {KEY_BYTES} bytes or {2 * KEY_BYTES} "
            "hexadecimal digits. If it is damaged, restore it: a new key makes a second release."
        )
    if is_exposed:
        raise ValueError(
            "Other users have access to the key file, and the key can undo the noise. Run: "
            f"{restricting_command(path)}"
        )
    if _TEXT.fullmatch(content):  # to refuse it would force a second release of earlier exports
        _terminal.warn(
            f"{path} holds text, not random bytes. Whoever guesses it can undo the noise."
        )
    return content
