"""Checks of a caller's table against the fitted model that is to learn it or score it."""

from typing import Any

import numpy as np

from ppfdt._input.tables import is_sparse
from ppfdt._output.display import warn_caller
from ppfdt._owners.committee import Model, noise_that_sent
from ppfdt.noise import Noise


def warn_of_lost_names(model: Model, X: Any) -> None:
    """Warn if X has no column names, though the model has.

    The message starts as scikit-learn's does, so that the same warning filters catch both.
    """
    if not model.members[0].schema.names:
        return
    is_array = isinstance(X, np.ndarray) and X.dtype.names is None
    is_nested = isinstance(X, list) and X and isinstance(X[0], list | tuple | np.ndarray)
    if is_array or is_nested or is_sparse(X):
        warn_caller(
            "X does not have valid feature names, but the model was fitted with feature names. "
            "Its columns are taken in the order of feature_names_in_."
        )


def noise_of_reports(model: Model, rows: np.ndarray, perturbed: object) -> bool | Noise:
    """Give the sampled noise that has sent some encoded rows, or False if they may be originals.

    `perturbed` is the caller's argument. Reports are refused if it says that they are originals.
    """
    noise = noise_that_sent(model, rows)
    if noise is not None and perturbed is not None:
        raise ValueError(
            "These rows are the reports of a sampled noise, and not originals. To score them, pass "
            "perturbed=True."
        )
    return noise or False
