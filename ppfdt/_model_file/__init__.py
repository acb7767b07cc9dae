"""The saved form of a model, in files and in pickles. docs/model-files.md describes it."""

from ppfdt._model_file.files import (
    checksum_of,
    read_file,
    read_files,
    state_path,
    write_files,
    write_state,
)
from ppfdt._model_file.model import Saved, from_bytes, scoring_copy, to_bytes
from ppfdt._model_file.parameters import FIXED, FREE, completed

__all__ = [
    "FIXED",
    "FREE",
    "Saved",
    "checksum_of",
    "completed",
    "from_bytes",
    "read_file",
    "read_files",
    "scoring_copy",
    "state_path",
    "to_bytes",
    "write_files",
    "write_state",
]
