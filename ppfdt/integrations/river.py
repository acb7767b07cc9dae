"""The tree and the forest as classifiers for river, which learns from one dict at a time."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

try:
    from river import base
except ImportError as error:
    raise ImportError(f'{error}. Install the extra: pip install "ppfdt[river]"') from error

from ppfdt._input.checks import check_flag
from ppfdt._input.selection import checked_weights
from ppfdt._input.tables import as_frame
from ppfdt._learning.settings import check_row_noise, refuse_idle_threshold
from ppfdt._scoring.batches import ScoringJob
from ppfdt._scoring.decision import check_threshold, class_thresholds, decide
from ppfdt.integrations._dict_keys import sort_key
from ppfdt.integrations._dict_stream import DictStream
from ppfdt.noise import Noise

__all__ = ["PPFDTClassifier", "PPFDTForestClassifier"]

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
        self._initialise(locals(), PPFDTClassifier)

    def _initialise(self, values: Mapping[str, Any], kind: type) -> None:
        """Store the parameters of a class's signature as attributes, where river looks for them."""
        given = {name: values[name] for name in inspect.signature(kind).parameters}
        noise = given["noise"]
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
        copy = super().clone(new_params, include_attributes)  # with the old parameters' stream
        fresh = super().clone(new_params)._stream
        if copy._stream.learner is None:
            copy._stream = fresh
        elif new_params:
            for name in set(new_params) - _CHANGEABLE:
                if getattr(copy, name) != getattr(self, name):
                    raise ValueError(f"{name} cannot change in a clone that keeps what was learnt.")
            copy._stream.retune(fresh.given)
        return copy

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
        if self.decision_threshold is not None:
            by_class = self._stream.predict_proba(x, noisy)
            if by_class:
                probabilities = np.array([list(by_class.values())])
                return self._apply_thresholds(list(by_class), probabilities)[0]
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

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn the next rows, exactly as `learn_one` would in turn.

        Parameters
        ----------
        X : pandas, Polars or Arrow table
        y : series or array-like of shape (n_samples,)
            Matched to the rows by position.
        w : float, series or array-like of shape (n_samples,), default=1
            The rows' weights, likewise.
        """
        frame = _require_frame(X)
        series = nw.from_native(y, series_only=True, pass_through=True)
        labels = series.to_list() if isinstance(series, nw.Series) else _label_list(y)
        if len(frame) != len(labels):
            raise ValueError(f"X has {len(frame)} rows and y has {len(labels)}.")
        weights = checked_weights(w, len(frame), "w")
        self._stream.locked(self._stream.learn_frame, frame, labels, weights)

    def predict_many(self, X: Any, perturbed: bool | None = None) -> Any:
        """Give each row's most probable class.

        Parameters
        ----------
        X : pandas, Polars or Arrow table
        perturbed : bool, default=None
            As in `predict_one`.

        Returns
        -------
        series
            Of the same library as `X`, and with its index.
        """
        frame = _require_frame(X)
        if self.decision_threshold is None:
            labels, codes = self._score_frame(ScoringJob.predict, frame, perturbed)
            predictions = [labels[code] for code in codes.tolist()] if labels else []
        else:
            labels, probabilities = self._score_frame(ScoringJob.predict_proba, frame, perturbed)
            predictions = self._apply_thresholds(labels, probabilities) if labels else []
        predictions = predictions or [None] * len(frame)
        if frame.implementation.is_pandas():
            return nw.get_native_namespace(frame).Series(predictions, X.index)
        return nw.new_series("", predictions, backend=frame.implementation).to_native()

    def predict_proba_many(self, X: Any, perturbed: bool | None = None) -> Any:
        """Give each row's probability of each class seen so far.

        Parameters
        ----------
        X : pandas, Polars or Arrow table
        perturbed : bool, default=None
            As in `predict_one`.

        Returns
        -------
        table
            Like `X`, with a column per class. Only pandas has names that are not text.
        """
        frame = _require_frame(X)
        labels, probabilities = self._score_frame(ScoringJob.predict_proba, frame, perturbed)
        if frame.implementation.is_pandas():
            pandas = nw.get_native_namespace(frame)
            return pandas.DataFrame(
                probabilities, X.index, pandas.Index(labels, tupleize_cols=False)
            )
        columns = dict(zip(map(str, labels), probabilities.T, strict=True))
        return nw.from_dict(columns, backend=frame.implementation).to_native()

    def _score_frame(
        self, method: Any, frame: nw.DataFrame[Any], perturbed: bool | None
    ) -> tuple[list[Any], np.ndarray]:
        """Give the classes and a method's answers, while no other thread can add a class."""
        stream = self._stream
        noisy = self._noisy(perturbed)

        def score() -> tuple[list[Any], np.ndarray]:
            if not stream.labels:
                return [], np.empty((len(frame), 0))
            return list(stream.labels), stream.score_frame(method, frame, noisy)

        return stream.locked(score)

    def _apply_thresholds(self, labels: list[Any], probabilities: np.ndarray) -> list[Any]:
        """Give each row's class. The second of two is so in sorted order, whichever came first."""
        order = sorted(range(len(labels)), key=lambda k: sort_key(labels[k]))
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


class PPFDTForestClassifier(PPFDTClassifier):
    """`ppfdt.PPFDTForestClassifier` with river's interface.

    Parameters
    ----------
    noise : Noise, default=None
    n_estimators, max_features
        As in `ppfdt.PPFDTForestClassifier`.
    method, threshold, splitter, leaf_prediction, criterion, delta, tau, grace_period
        As in `PPFDTClassifier`.
    max_depth, max_memory_mb, categorical_features, class_weight, adapt_to_drift
        As in `PPFDTClassifier`.
    decision_threshold, perturbed, seed
        As in `PPFDTClassifier`.
    """

    def __init__(
        self,
        noise: Noise | None = None,
        n_estimators: int = 10,
        *,
        max_features: float = 0.7,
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
        self._initialise(locals(), PPFDTForestClassifier)


def _require_frame(X: Any) -> nw.DataFrame[Any]:
    # Here the names of pandas' columns may be of any mix of types, as the keys of dicts may.
    frame = nw.from_native(X) if nw.dependencies.is_pandas_dataframe(X) else as_frame(X)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"X must be a pandas, Polars or Arrow table, not a {type(X).__name__}.")
    return frame


def _label_list(y: Any) -> list[Any]:
    """Give the labels of a list, or of an array of NumPy's or Arrow's, as Python's own values."""
    return y.tolist() if hasattr(y, "tolist") else list(y)
