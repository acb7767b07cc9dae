"""A model on disk: the file that people ship, and beside it the private state of its training.

The state is a whole model too. It names the shipped file that it goes with, by that one's checksum.
A save takes three steps, and after each of them a shipped file has its state:

1. Write the state as ``NAME.state.CHECKSUM``. The old pair is untouched.
2. Replace ``NAME``. From here on the new pair counts, and a reader finds it by that checksum.
3. Rename the state to ``NAME.state``.
"""

import io
import os
import re
from pathlib import Path
from typing import TypeAlias

from ppfdt._model_file.model import Contents, Saved, contents_of, rebuild
from ppfdt._output.atomic import atomic_write, rename_over, sync_folder
from ppfdt._output.container import DIGEST_BYTES, MODEL_FILE
from ppfdt._scoring.pool import Scorer

PathLike: TypeAlias = str | os.PathLike[str]

_NAME_DIGITS = 16  # of the checksum, in the name of a state that is on its way


def state_path(path: PathLike) -> Path:
    """Name the state of a model file. That of a symbolic link lies beside the file itself."""
    return Path(f"{os.path.realpath(path) if os.path.islink(path) else os.fsdecode(path)}.state")


def checksum_of(path: PathLike) -> str | None:
    """Give the checksum that a model file ends with, or None if there is no file."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - DIGEST_BYTES, 0))
        return file.read().hex()


def write_files(path: PathLike, saved: Saved, scoring_only: bool, overwrite: bool = True) -> str:
    """Write the shipped file and, if the model can learn, its state. Give the first's checksum."""
    model, current = saved
    for member in model.members:
        member.count_every_row()
    has_state = not (scoring_only or model.scoring_only)

    def copy_both(scorer: Scorer) -> tuple[Contents, Contents | None]:
        shipped = contents_of(model, scorer, current, scoring_only=True)
        full = contents_of(model, scorer, current, scoring_only=False) if has_state else None
        return shipped, full

    shipped, full = model.read(copy_both)  # under one lock, so that they are of the same rows
    content = MODEL_FILE.to_bytes(*shipped)
    checksum = content[-DIGEST_BYTES:].hex()
    state = state_path(path)
    pending = _pending_path(path, checksum)
    is_same_model = checksum_of(path) == checksum
    try:
        with atomic_write(path, overwrite=overwrite) as file:
            file.write(content)
            if full:
                header, arrays = full
                with atomic_write(pending, private=True) as state_file:
                    MODEL_FILE.write(state_file, header | {"goes_with": checksum}, arrays)
    except BaseException:
        if checksum_of(path) != checksum and os.path.exists(pending):
            pending.unlink()
        raise
    if full:
        try:
            rename_over(pending, state)
        except PermissionError:  # the save is whole, since `load` looks for the pending name first
            return checksum
    elif is_same_model and not scoring_only:
        return checksum  # it was loaded by someone who cannot read the state, which still fits
    else:
        state.unlink(missing_ok=True)
    _remove_leftovers(state)
    sync_folder(state.parent)
    return checksum


def write_state(path: PathLike, saved: Saved) -> None:
    """Write all of a model as one private file, as for a checkpoint."""
    model, current = saved
    header, arrays = model.read(
        lambda scorer: contents_of(model, scorer, current, scoring_only=False)
    )
    with atomic_write(path, private=True) as file:
        MODEL_FILE.write(file, header, arrays)


def read_file(path: PathLike) -> Saved:
    """Read one file, whatever lies beside it."""
    with open(os.fspath(path), "rb") as file, MODEL_FILE.blamed(repr(os.fsdecode(path))):
        return rebuild(*MODEL_FILE.read(file))


def read_files(path: PathLike) -> tuple[Saved, str | None]:
    """Read a model with its state. Without that it only scores, and the text says why."""
    while True:
        if not os.path.isfile(path):  # a pipe has nothing beside it
            return read_file(path), None
        content = Path(os.fsdecode(path)).read_bytes()
        with MODEL_FILE.blamed(repr(os.fsdecode(path))):
            version, header, arrays = MODEL_FILE.read(io.BytesIO(content))
            if header["scoring_only"] is not True:
                return rebuild(version, header, arrays), None
            checksum = content[-DIGEST_BYTES:].hex()
            state_or_problem = _read_state(path, checksum)
            if isinstance(state_or_problem, Saved):
                return state_or_problem, None
            if checksum_of(path) == checksum:  # otherwise a save came between the two reads
                return rebuild(version, header, arrays), state_or_problem


def _read_state(path: PathLike, checksum: str) -> Saved | str:
    """Give the state that goes with a shipped file, or else say what is wrong with it."""
    problem = ""
    # In this order, since a save renames the first to the second.
    for candidate in (_pending_path(path, checksum), state_path(path)):
        name = repr(str(candidate))
        try:
            with candidate.open("rb") as file, MODEL_FILE.blamed(name):
                version, header, arrays = MODEL_FILE.read(file)
                if header.get("goes_with") == checksum:
                    return rebuild(version, header, arrays)
            problem = f"{name} belongs to another model."
        except FileNotFoundError:
            problem = f"{name} is missing."
        except OSError as error:
            problem = f"{name} cannot be read: {error.strerror}."
        except ValueError as error:
            problem = str(error)
    return problem


def _pending_path(path: PathLike, checksum: str) -> Path:
    return Path(f"{state_path(path)}.{checksum[:_NAME_DIGITS]}")


def _remove_leftovers(state: Path) -> None:
    """Remove the states of saves that were killed. They may hold rows."""
    pattern = re.compile(rf"{re.escape(state.name)}\.[0-9a-f]{{{_NAME_DIGITS}}}")
    for path in state.parent.glob("*.state.*"):
        if pattern.fullmatch(path.name):
            path.unlink(missing_ok=True)
