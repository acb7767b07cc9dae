"""Turn a model file back into an estimator."""

import os

from ppfdt._classifier import PPFDTClassifier
from ppfdt._forest import PPFDTForestClassifier
from ppfdt._model_file import read_files


def load(path: str | os.PathLike[str]) -> PPFDTClassifier | PPFDTForestClassifier:
    """Read a model that `save` wrote, in this release or an earlier one.

    The file holds no code, and every index and size in it is checked.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    PPFDTClassifier or PPFDTForestClassifier
        With ``path + ".state"`` beside the file, it goes on learning where it stopped. Without
        that it only scores.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, not a model or from a newer release.
    """
    (learner, parameters), state_problem = read_files(path)
    model = (PPFDTForestClassifier if "n_estimators" in parameters else PPFDTClassifier)(
        **parameters
    )
    model._learner = learner
    model._state_problem = state_problem
    return model
