"""The tree as a classifier for river, which learns from one dict at a time."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

try:
    import pandas as pd
    from river import base
except ImportError as error:
    raise ImportError(f"{error}. Install the extra: pip install 'ppfdt[river]'") from error

from ppfdt._input.checks import check_flag
from ppfdt._input.choice import checked_weights
from ppfdt._learning.settings import check_row_noise, refuse_idle_threshold
from ppfdt._scoring.decision import check_threshold, class_thresholds, decide
from ppfdt.integrations._dict_columns import rank
from ppfdt.integrations._dict_stream import DictStream
from ppfdt.noise import Noise

__all__ = ["PPFDTClassifier"]

_CHANGEABLE = {"delta", "tau", "grace_period", "max_depth", "decision_threshold", "perturbed"}


class PPFDTClassifier(base.MiniBatchClassifier):
    """`ppfdt.PPFDTClassifier` with river's interface.

    A class, a key or a category may first appear at any time. Text and booleans are categories,
    and dates and durations count in seconds. An absent key, None and NaN are missing values.

    Parameters
    ----------
    noise : Noise, default=None
        The noise that was added to the training rows. If it gives its columns by position, the
        keys must be 0, 1, 2 and so on. If it has `classes`, they are the model's from the start.
    method, threshold, splitter, leaf_prediction, criterion, delta, tau, grace_period
        As in `ppfdt.PPFDTClassifier`.
    max_depth, max_memory_mb, class_weight, adapt_to_drift, decision_threshold, perturbed
        As in `ppfdt.PPFDTClassifier`.
    categorical_features : list of keys, default=None
        Features whose numbers stand for categories.
    seed : int, default=None
        River's name for `random_state`.

    Examples
    --------
    >>> model = PPFDTClassifier()
    >>> for age in range(100):
    ...     model.learn_one({"age": age, "town": "Leeds"}, "adult" if age >= 18 else "child")
    >>> model.predict_one({"age": 70, "town": "York"})
    'adult'
    """

    decision_threshold: Any = None  # for a pickle from before that parameter

    def __init__(
        self,
        noise: Noise | None = None,
        *,
        method: str = "restore",
        threshold: str | float = "auto",
        splitter: str = "histogram",
        leaf_prediction: str = "adaptive",
        criterion: str = "entropy",
        delta: float = 1e-3,
        tau: float = 0.1,
        grace_period: int = 200,
        max_depth: int | None = None,
        max_memory_mb: float | None = 1024,
        categorical_features: Any = None,
        class_weight: Any = None,
        adapt_to_drift: bool = False,
        decision_threshold: Any = None,
        perturbed: bool = False,
        seed: int | None = None,
    ) -> None:
        # River reads the parameters from this signature and from attributes of the same names.
        values = dict(locals())  # under a debugger, it holds more than the arguments
        given = {name: values[name] for name in _PARAMETERS}
        vars(self).update(given)
        self.perturbed = check_flag("perturbed", given.pop("perturbed"))
        given["random_state"] = given.pop("seed")
        check_threshold(given.pop("decision_threshold"))
        check_row_noise(noise)
        self._stream = DictStream(given)
        refuse_idle_threshold(given, noise)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Give a copy, with some parameters changed.

        Parameters
        ----------
        new_params : dict, default=None
        include_attributes : bool, default=False
            Keep what has been learnt. The new parameters then apply to the rows that follow, and
            only `delta`, `tau`, `grace_period`, `max_depth`, `decision_threshold` and `perturbed`
            may change.

        Returns
        -------
        PPFDTClassifier
        """
        twin = super().clone(new_params, include_attributes)  # with the old parameters' stream
        fresh = super().clone(new_params)._stream
        if twin._stream.learner is None:
            twin._stream = fresh
        elif new_params:
            for name in set(new_params) - _CHANGEABLE:
                if getattr(twin, name) != getattr(self, name):
                    raise ValueError(f"{name} cannot change in a clone that keeps what was learnt.")
            twin._stream.retune(fresh.given)
        return twin

    def learn_one(self, x: Mapping[Any, Any], y: Any, *, w: float = 1.0) -> None:
        """Learn the next row of the stream. A row that is refused changes nothing.

        Parameters
        ----------
        x : dict
            The features, with their noise.
        y : hashable
        w : float, default=1
            River's name for the row's `sample_weight`.
        """
        if type(w) not in (float, int) or not 0 <= w < 1e308:
            w = checked_weights(w, 1, "w")[0]
        self._stream.learn(x, y, w)

    def predict_one(
        self, x: Mapping[Any, Any], perturbed: bool | None = None, **kwargs: Any
    ) -> Any:
        """Give a row's most probable class, or None before any row has been learnt.

        Parameters
        ----------
        x : dict
        perturbed : bool, default=None
            Whether the row carries the noise. None takes the classifier's `perturbed`.
        **kwargs
            Ignored, as by river's own trees.

        Returns
        -------
        hashable or None
        """
        noisy = self.perturbed if perturbed is None else self._noisy(perturbed)  # saves a call
        if self.decision_threshold is not None and (shares := self._stream.predict_proba(x, noisy)):
            return self._decided(list(shares), np.array([list(shares.values())]))[0]
        return self._stream.predict(x, noisy)

    def predict_proba_one(
        self, x: Mapping[Any, Any], perturbed: bool | None = None, **kwargs: Any
    ) -> dict[Any, float]:
        """Give a row's probability of each class seen so far.

        Parameters
        ----------
        x : dict
        perturbed : bool, default=None
            As in `predict_one`.
        **kwargs
            Ignored.

        Returns
        -------
        dict
        """
        return self._stream.predict_proba(x, self._noisy(perturbed))

    def learn_many(self, X: pd.DataFrame, y: pd.Series, w: Any = 1.0) -> None:
        """Learn the next rows, exactly as `learn_one` would in turn.

        Parameters
        ----------
        X : pandas.DataFrame
        y : pandas.Series
            Matched to the rows by position.
        w : float or pandas.Series, default=1
            The rows' weights, likewise.
        """
        labels = pd.Series(y).tolist()
        if len(_checked(X)) != len(labels):
            raise ValueError(f"X has {len(X)} rows and y has {len(labels)}.")
        self._stream.alone(self._stream.learn_frame, X, labels, checked_weights(w, len(X), "w"))

    def predict_many(self, X: pd.DataFrame, perturbed: bool | None = None) -> pd.Series:
        """Give each row's most probable class.

        Parameters
        ----------
        X : pandas.DataFrame
        perturbed : bool, default=None
            As in `predict_one`.

        Returns
        -------
        pandas.Series
            With the index of `X`.
        """
        if self.decision_threshold is not None and self._stream.labels:
            shares = self.predict_proba_many(X, perturbed)
            return pd.Series(self._decided(list(shares), shares.to_numpy()), X.index)
        return self._stream.alone(self._stream.frame_classes, _checked(X), self._noisy(perturbed))

    def predict_proba_many(self, X: pd.DataFrame, perturbed: bool | None = None) -> pd.DataFrame:
        """Give each row's probability of each class seen so far.

        Parameters
        ----------
        X : pandas.DataFrame
        perturbed : bool, default=None
            As in `predict_one`.

        Returns
        -------
        pandas.DataFrame
            With the index of `X`, and a column per class.
        """
        stream = self._stream
        return stream.alone(stream.frame_probabilities, _checked(X), self._noisy(perturbed))

    def _decided(self, labels: list[Any], probabilities: np.ndarray) -> list[Any]:
        """The second of two classes is the second in sorted order, whichever came first."""
        order = sorted(range(len(labels)), key=lambda k: rank(labels[k]))
        labels = [labels[k] for k in order]
        thresholds = class_thresholds(self.decision_threshold, labels, may_grow=True)
        return [labels[k] for k in decide(probabilities[:, order], thresholds)]

    def _noisy(self, perturbed: bool | None) -> bool:
        return self.perturbed if perturbed is None else check_flag("perturbed", perturbed)

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"decision_threshold", "perturbed"}


_PARAMETERS = tuple(inspect.signature(PPFDTClassifier).parameters)


def _checked(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        raise TypeError(f"X must be a pandas DataFrame, not a {type(X).__name__}.")
    if not X.columns.is_unique:
        twice = X.columns[X.columns.duplicated()][0]
        raise ValueError(f"Column names must be unique, but {twice!r} is repeated.")
    return X
