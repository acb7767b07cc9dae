"""The saved form of a model, in files and in pickles. docs/model-files.md describes it."""

from ppfdt._model_file.model import Saved, from_bytes, read_file, to_bytes, write_file
from ppfdt._model_file.parameters import FIXED, FREE, completed

__all__ = [
    "FIXED",
    "FREE",
    "Saved",
    "completed",
    "from_bytes",
    "read_file",
    "to_bytes",
    "write_file",
]
