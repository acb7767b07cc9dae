"""Turn a file of format 1 into the current format. Its rules are frozen: never tune them.

Format 1 stored what a model had learnt, and left the last steps to the reader. They are done here
as the release that wrote it did them, with no help from the learning code.
"""

from ppfdt._model_file.v1.upgrade import upgrade

__all__ = ["upgrade"]
