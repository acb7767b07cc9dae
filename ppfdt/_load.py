"""Turn a model file back into an estimator."""

import os

from ppfdt._classifier import PPFDTClassifier
from ppfdt._forest import PPFDTForestClassifier
from ppfdt._model_file import Saved, read_files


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
    saved, state_problem = read_files(path)
    model = estimator_of(saved)
    model._state_problem = state_problem
    return model


def estimator_of(saved: Saved) -> PPFDTClassifier | PPFDTForestClassifier:
    """Wrap the contents of a model file in a fitted tree or forest."""
    is_forest = "n_estimators" in saved.parameters
    estimator_class = PPFDTForestClassifier if is_forest else PPFDTClassifier
    model = estimator_class(**saved.parameters)
    model._learner = saved.learner
    return model
