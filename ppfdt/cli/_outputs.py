"""Check where a command is to write, and write models and small files."""

import os
import secrets
from collections.abc import Collection, Iterable
from pathlib import Path

from ppfdt._model_file import Saved, state_path, write_files
from ppfdt._output.atomic import atomic_write
from ppfdt._output.container import MODEL_FILE
from ppfdt.cli import _terminal


def ending_among(path: str | Path, endings: Collection[str]) -> str:
    """Give the ending that says what to write to a path."""
    for ending in endings:
        if str(path).lower().endswith(ending):
            return ending
    raise ValueError(f"The name of the output must end in one of {', '.join(endings)}: {path}")


def check_destination(
    path: Path, inputs: Iterable[str] = (), *, overwrite: bool, risk: str = ""
) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written.

    `risk` is a sentence about the harm of replacing the file.
    """
    inputs = list(inputs)
    if str(path) == "-":
        raise ValueError("This output must be a file, not standard output.")
    if not path.parent.is_dir():
        raise ValueError(f"{path} cannot be written: there is no folder {path.parent}.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file.")
    if path.exists() and any(os.path.exists(name) and path.samefile(name) for name in inputs):
        raise ValueError(f"{path} is also an input. Write to another file.")
    for folder in filter(os.path.isdir, inputs):
        if path.resolve().is_relative_to(Path(folder).resolve()):
            raise ValueError(f"{path} would become part of the input {folder}. Write elsewhere.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Pass --force to replace it. {risk}".rstrip())


def check_state(model: Path, inputs: Iterable[str], *, overwrite: bool) -> None:
    """Check the path of a model's state. `write_model` sets aside a state that is left over."""
    state = state_path(model)
    is_foreign = state.is_file() and not MODEL_FILE.holds(state)
    check_destination(state, inputs, overwrite=overwrite or not is_foreign)


def write_model(path: Path, saved: Saved, *, scoring_only: bool, overwrite: bool) -> str:
    """Write a model and its state, and give the model's checksum."""
    if not overwrite and state_path(path).is_file() and not path.exists():
        set_aside(state_path(path))
    return write_files(path, saved, scoring_only, overwrite)


def write_file(path: Path, content: bytes, *, overwrite: bool) -> None:
    """Write a small output, and say so."""
    with atomic_write(path, overwrite=overwrite) as file:
        file.write(content)
    _terminal.say(f"Wrote {path}.")


def set_aside(path: Path) -> None:
    """Rename a state or noise file whose main file is gone. That may only have been moved."""
    other = unused_path(path)
    path.rename(other)
    _terminal.say(f"{path} was left from another file, and is now {other}. Remove it if unwanted.")


def unused_path(path: Path) -> Path:
    """Give a path beside this one, with a random suffix to its stem."""
    return path.with_stem(f"{path.stem}-{secrets.token_hex(4)}")
