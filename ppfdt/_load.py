"""Turn a model file back into an estimator."""

import os

from ppfdt._classifier import PPFDTClassifier
from ppfdt._forest import PPFDTForestClassifier
from ppfdt._model_file import read_file


def load(path: str | os.PathLike[str]) -> PPFDTClassifier | PPFDTForestClassifier:
    """Read a model that `save` wrote, in this release or an earlier one.

    The file holds no code, and every index and size in it is checked.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    PPFDTClassifier or PPFDTForestClassifier
        It goes on learning where it stopped, unless it was saved for scoring only.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, not a model or from a newer release.
    """
    learner, parameters = read_file(path)
    model = (PPFDTForestClassifier if "n_estimators" in parameters else PPFDTClassifier)(
        **parameters
    )
    model._learner = learner
    return model
