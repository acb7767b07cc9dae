"""The scikit-learn interface that the tree and the forest share.

An estimator holds its parameters and `_learner`, which does the work. That is a `Model`: a
`Learner`, or a `Committee` of them once batches have come with different noises. A batch's path:

    partial_fit -> Learner.learn (the lock) -> intake.learn (encode and check)
                -> Stream.learn_rows (the warm-up) -> Engine.learn (the source and the trees)
    predict     -> Learner.score -> Engine.freeze -> ScoringJob.predict, on the Predictor
"""

import copy
import operator
import os
import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from ppfdt import _model_file
from ppfdt._input.blocks import as_row_indexable
from ppfdt._input.checks import check_flag, draw_seed, thread_count
from ppfdt._input.labels import Labels
from ppfdt._input.records import as_labels
from ppfdt._input.selection import EVERY_ROW, RowSelection
from ppfdt._kernels.threads import after_fork
from ppfdt._learning import releases
from ppfdt._learning.first_batch import check_parameters_for_rows, read_first_batch
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import check_row_noise
from ppfdt._output.display import WEAK_COUNTS_NOTE, warn_caller
from ppfdt._owners.committee import (
    RECOGNISED_ROWS,
    Committee,
    Model,
    has_learnt_counts,
    has_sampled_noise,
    refuse_other_class_list,
)
from ppfdt._owners.table_checks import noise_of_reports, warn_of_lost_names
from ppfdt._scoring.batches import ScoringJob
from ppfdt._scoring.decision import class_thresholds
from ppfdt._scoring.predictor import DriftEvent
from ppfdt.noise import Noise

_start_lock = threading.Lock()  # so that two first calls of partial_fit share one learner


def _reset_start_lock() -> None:
    """Replace the lock in a forked child, where no thread is left to release it."""
    global _start_lock
    _start_lock = threading.Lock()


after_fork(_reset_start_lock)


def _selection(X: Any, sample_weight: Any) -> RowSelection:
    if sample_weight is None:
        return EVERY_ROW
    return RowSelection.from_weights(sample_weight, as_row_indexable(X).shape[0])


def _refuse_beside_counts(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"Counts hold their own classes, rows and noise. Leave out {name}.")


def _comparable(predicted: np.ndarray, y: Any) -> tuple[np.ndarray, Any]:
    """Convert labels for `accuracy_score`, which reads no bytes, and objects only as text."""
    if predicted.dtype == object:
        predicted = np.array(predicted.tolist())
        y = np.array(np.asarray(y).tolist())
    if predicted.dtype.kind == "S":
        predicted = np.char.decode(predicted, "latin-1")
        y = np.char.decode(np.asarray(y, "S"), "latin-1")
    return predicted, y


def _copied(parameters: dict[str, Any]) -> dict[str, Any]:
    """Copy each value, so that a caller who changes a list in place cannot reach the learner's."""
    return {name: copy.copy(value) for name, value in parameters.items()}


class StreamClassifier(ClassifierMixin, BaseEstimator):
    """The methods and fitted attributes of `PPFDTClassifier` and `PPFDTForestClassifier`."""

    noise: Noise | None
    perturbed: bool
    shuffle: bool | str
    decision_threshold: Any
    adapt_to_drift: bool
    categorical_features: Any
    random_state: Any
    n_jobs: int | None

    _kind = "tree"  # or "forest"
    _learner: Model | None = None
    _early_classes: Any = None  # declared with a batch that had no weight, before any other
    _accepted: tuple[Any, ...] = ()  # parameter values known to equal those of the learner
    _state_problem: str | None = None  # why `load` found no state to go on learning from

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn a new model from noisy rows, in one pass, shuffled first as `shuffle` says.

        The model keeps none of the rows. A later `partial_fit` goes on from its statistics.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
            The rows with their noise. NaN means missing. Here and in every other method, X may
            also be a SciPy sparse matrix, a list of dicts, or one dict for one row. Here and in
            `partial_fit`, it may be one `NoisyCounts` or a list of them, with no other argument.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts beside the others. Only their ratios matter, so a weight is
            not evidence of more rows. A row of weight 0 is left out.

        Returns
        -------
        self
        """
        named_counts = releases.as_releases(X, y)
        if named_counts:
            _refuse_beside_counts(y=y, sample_weight=sample_weight)
            self._start_on_counts(named_counts, from_fit=True)
            return self
        selection = _selection(X, sample_weight)
        model = self._start_on_rows(X, as_labels(X, y), None, selection, None, from_fit=True)
        model.members[0].erase_rows(thread_count(self.n_jobs))
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        *,
        noise: Noise | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn the next rows of the stream. How it is cut into batches changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
            Or the `NoisyCounts` of further rows, for a model that has learnt nothing but counts.
        y : array-like of shape (n_samples,)
        classes : array-like, default=None
            Every class that the stream may hold. Any other label is then an error. Without it, a
            class is added when it first appears.
        noise : Noise, default=None
            This batch's noise, where it is not the estimator's. ``GaussianNoise(0)`` is no noise.
            Like noises are learnt together and unlike ones apart, and the answers are averaged.
        sample_weight : array-like of shape (n_samples,), default=None
            As in `fit`, on one scale for the whole stream. None is 1 for each row.

        Returns
        -------
        self
        """
        is_array = type(X) is np.ndarray  # which skips some checks, so that small batches are cheap
        named_counts = None if is_array else releases.as_releases(X, y)
        if named_counts:
            _refuse_beside_counts(y=y, classes=classes, noise=noise, sample_weight=sample_weight)
            self._add_counts(named_counts)
            return self

        batch_noise = None  # unless it differs from the estimator's
        if noise is not None:
            check_row_noise(noise)
            if noise is not self.noise and noise != self.noise:
                batch_noise = noise
        if not is_array:
            y = as_labels(X, y)
        selection = _selection(X, sample_weight)
        if self._learner is None:
            with _start_lock:
                if self._learner is None:  # unless another thread came first
                    classes = self._early_classes if classes is None else classes
                    if selection.is_empty:
                        self._early_classes = classes
                    else:
                        self._start_on_rows(X, y, classes, selection, batch_noise, from_fit=False)
                    return self
        self._add_rows(self._learner, X, y, classes, selection, batch_noise)
        return self

    def predict(self, X: Any, *, perturbed: bool | Noise | None = None) -> np.ndarray:
        """Give each row's most probable class, or the one that `decision_threshold` picks.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        perturbed : bool or Noise, default=None
            The noise that the rows carry. True is the estimator's, and False is none. None takes
            the estimator's `perturbed`, unless the rows are plainly a sampled noise's reports.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        method = partial(ScoringJob.predict, decision_threshold=self.decision_threshold)
        return self._score_rows(method, X, perturbed)

    def predict_proba(self, X: Any, *, perturbed: bool | Noise | None = None) -> np.ndarray:
        """Give each row's probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        perturbed : bool or Noise, default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._score_rows(ScoringJob.predict_proba, X, perturbed)

    def predict_log_proba(self, X: Any, *, perturbed: bool | Noise | None = None) -> np.ndarray:
        """Give the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        perturbed : bool or Noise, default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        probabilities = self.predict_proba(X, perturbed=perturbed)
        with np.errstate(divide="ignore"):
            return np.log(probabilities, out=probabilities)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, perturbed: bool | Noise | None = None
    ) -> float:
        """Give the share of rows whose class is predicted correctly.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        perturbed : bool or Noise, default=None
            As in `predict`.

        Returns
        -------
        float
        """
        predicted, y = _comparable(self.predict(X, perturbed=perturbed), as_labels(X, y))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def apply(self, X: Any, *, perturbed: bool | Noise | None = None) -> np.ndarray:
        """Give the index of the leaf that each row reaches.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        perturbed : bool or Noise, default=None
            As in `predict`. Under restoration a noisy row goes where its expected original does.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_trees) from a forest
            A `PPFDTClassifier` that has learnt unlike noises has a tree for each, and gives the
            leaves of the one with the most weight.
        """
        leaves = self._score_rows(ScoringJob.apply, X, perturbed)
        is_forest = "n_estimators" in self._fitted().given
        return leaves if is_forest else leaves[:, 0]

    def save(self, path: str | os.PathLike[str], *, scoring_only: bool = False) -> None:
        """Write the model, completely or not at all. `ppfdt.load` reads it.

        The file at `path` holds no training rows, and is the one to hand to others. What only
        training needs goes beside it in ``path + ".state"``, which its owner alone can read.

        Parameters
        ----------
        path : str or path-like
        scoring_only : bool, default=False
            Write no state, and remove that of an earlier save to this path.
        """
        _model_file.write_files(path, self._saved(), check_flag("scoring_only", scoring_only))

    def _saved(self) -> _model_file.Saved:
        """Give what a model file holds, after checking `decision_threshold` against the classes."""
        model = self._fitted()
        class_thresholds(self.decision_threshold, model.labels.classes, model.labels.is_open)
        return _model_file.Saved(model, self._parameters())

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        return self._fitted().labels.classes

    @property
    def n_features_in_(self) -> int:
        """The number of feature columns."""
        return self._fitted().schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the feature columns. A model learnt from an array has no such attribute."""
        names = self._fitted().schema.names
        if names is None:
            raise AttributeError("feature_names_in_ needs a model that was learnt from a table.")
        return np.array(names, object)

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows learnt so far. From counts it is an estimate."""
        return self._fitted().n_seen

    @property
    def n_leaves_(self) -> int:
        """The number of leaves, in all the trees."""
        return self._fitted().read(lambda predictor: predictor.n_leaves())

    @property
    def memory_bytes_(self) -> int:
        """The bytes in use in the trees, the counters, the priors and the rows held."""
        return self._fitted().memory_bytes()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits, weighted by rows. Zeros before any."""
        return self._fitted().read(lambda predictor: predictor.importances())

    @property
    def drift_events_(self) -> list[DriftEvent]:
        """The latest 1,000 changes found, as named tuples (position, onset, depth, leaves)."""
        return self._fitted().read(lambda predictor: list(predictor.stream_stats.events))

    def _start_on_rows(
        self,
        X: Any,
        y: Any,
        classes: Any,
        selection: RowSelection,
        batch_noise: Noise | None,
        from_fit: bool,
    ) -> Model:
        """Start a new learner on the first batch. If that is refused, the old model stays.

        `batch_noise` is None unless the batch's noise differs from the estimator's.
        """
        parameters = self._parameters()
        noise = batch_noise or self.noise
        check_parameters_for_rows(parameters, noise)
        _, threads = self._noise_and_threads(None)
        first = read_first_batch(parameters, X, y, classes, selection, noise, from_fit)

        fixed = self._fixed_parameters()
        given = _copied(fixed)
        learner_given = given
        if batch_noise:  # the learner gets the batch's noise, and a committee keeps the estimator's
            learner_given = given | {"noise": copy.copy(batch_noise)}
        learner = Learner.create(learner_given, first.schema, first.labels, first.seed)
        is_refused = False
        try:
            learner.learn(first.table, y, threads, selection=first.selection)
        except (ValueError, TypeError):
            is_refused = True
            raise
        finally:
            if learner.n_seen and not is_refused:  # after an interrupt too
                model: Model = Committee.around(given, learner) if batch_noise else learner
                self._accepted = tuple(fixed.values())
                self._learner = model
        if not learner.n_seen:
            raise ValueError("The first batch must hold at least one row.")
        return model

    def _add_rows(
        self,
        model: Model,
        X: Any,
        y: Any,
        classes: Any,
        selection: RowSelection,
        batch_noise: Noise | None,
    ) -> None:
        """Give a later batch to the model, which becomes a committee at its first other noise."""
        self._check_unchanged(model)
        warn_of_lost_names(model, X)
        if batch_noise:
            refuse_other_class_list(model, batch_noise)
            if classes is None and model.labels.is_open:
                classes = batch_noise.classes
            if isinstance(model, Learner) and not has_learnt_counts(model):
                model = self._as_committee()
        threads = thread_count(self.n_jobs)
        if isinstance(model, Learner):
            model.learn(X, y, threads, classes, selection)
        else:
            model.learn(X, y, threads, classes, selection, batch_noise or model.given["noise"])

    def _as_committee(self) -> Model:
        with _start_lock:
            if isinstance(self._learner, Learner):  # unless another thread came first
                self._learner = Committee.around(self._learner.given, self._learner)
            return self._fitted()

    def _start_on_counts(
        self, named_counts: Iterator[releases.NamedRelease], from_fit: bool
    ) -> None:
        """Start a new learner on some releases. If they are refused, the old model stays."""
        releases.check_parameters_for_counts(self._parameters())
        _, threads = self._noise_and_threads(None)
        first = next(named_counts, None)
        if first is None:
            raise ValueError("X holds no counts.")
        _, counts = first
        labels = Labels.declare(list(counts.noise.classes or ()))
        class_thresholds(self.decision_threshold, labels.classes)
        fixed = self._fixed_parameters()
        seed = 0 if self.random_state is None else draw_seed(self.random_state)
        schema = releases.schema_of(counts, self.categorical_features)
        learner = Learner.create(_copied(fixed | {"noise": counts.noise}), schema, labels, seed)
        releases.refuse_other_noise(self.noise, learner)
        learner.learn_counts(chain([first], named_counts))
        if from_fit and learner.read(lambda predictor: predictor.is_doubtful, threads):
            warn_caller(WEAK_COUNTS_NOTE)
        self._accepted = tuple(fixed.values())
        self._learner = learner

    def _add_counts(self, named_counts: Iterator[releases.NamedRelease]) -> None:
        """Add releases to the model, or start one on them."""
        with _start_lock:
            if self._learner is None:
                self._start_on_counts(named_counts, from_fit=False)
                return
        learner = self._learner
        self._check_unchanged(learner)
        if not has_learnt_counts(learner):
            raise ValueError(
                f"This model has learnt rows, and takes no counts. {releases.TRAIN_APART}"
            )
        assert isinstance(learner, Learner)
        releases.refuse_other_noise(self.noise, learner)
        learner.learn_counts(named_counts)

    def _parameter_names(self) -> list[str]:
        return sorted((*_model_file.FIXED[self._kind], *_model_file.FREE))

    def _parameters(self) -> dict[str, Any]:
        """Give ppfdt's own parameters. Unlike `get_params`, this ignores a subclass's signature."""
        return {name: getattr(self, name) for name in self._parameter_names()}

    def _fixed_parameters(self) -> dict[str, Any]:
        """Give the parameters that cannot change in the middle of a stream."""
        parameters = self._parameters()
        return {name: value for name, value in parameters.items() if name not in _model_file.FREE}

    def _require_state(self) -> None:
        if self._fitted().scoring_only:
            problem = f" {self._state_problem}" if self._state_problem else ""
            raise ValueError(
                "This model was merged, saved for scoring only, or loaded without its state, so it "
                f"cannot learn more.{problem} Put the state back, or train a new model."
            )

    def _check_unchanged(self, model: Model) -> None:
        """Refuse to go on learning without a state, or with parameters that have changed."""
        self._require_state()
        # This runs for every batch, so the usual case is settled by identity alone.
        values = tuple(map(self.__dict__.__getitem__, model.given))
        if self._accepted and all(map(operator.is_, values, self._accepted)):
            return
        accepted = self._accepted or tuple(model.given.values())
        may_differ = ("random_state", "noise") if has_learnt_counts(model) else ("random_state",)
        for name, now, before in zip(model.given, values, accepted, strict=True):
            if name not in may_differ and not np.array_equal(now, before):
                hint = " A batch's own noise goes to partial_fit." if name == "noise" else ""
                raise ValueError(
                    f"{name} was {before!r} when this stream began and cannot change in the "
                    f"middle of it. Set it back, or call fit to start again.{hint}"
                )
        self._accepted = values

    def _fitted(self) -> Model:
        if self._learner is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )
        return self._learner

    def _noise_and_threads(self, perturbed: bool | Noise | None) -> tuple[bool | Noise, int]:
        """Check and give the noise that rows to be scored carry, and the number of threads.

        The noise is True for the model's own, and False for original rows.
        """
        if isinstance(perturbed, Noise):
            perturbed._require_rows()
            return perturbed, thread_count(self.n_jobs)
        noisy = check_flag("perturbed", self.perturbed if perturbed is None else perturbed)
        return noisy, thread_count(self.n_jobs)

    def _score_rows(
        self, method: Callable[[ScoringJob, Any], Any], X: Any, perturbed: bool | Noise | None
    ) -> np.ndarray:
        """Apply a method of `ScoringJob` to X. Sampled reports are never taken for originals."""
        model = self._fitted()
        noisy, threads = self._noise_and_threads(perturbed)
        warn_of_lost_names(model, X)
        if noisy is False and has_sampled_noise(model):
            _, encode_rows = model.scoring_schema.chunks(X, RECOGNISED_ROWS)
            noisy = noise_of_reports(model, encode_rows(0, RECOGNISED_ROWS), perturbed)
        return model.score(method, X, noisy, threads)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state.pop("_accepted", None)
        state.pop("_state_problem", None)
        if state.get("_learner"):
            state["_learner"] = _model_file.to_bytes(state["_learner"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("_learner") is not None:
            state = state | {"_learner": _model_file.from_bytes(state["_learner"])}
        self.__dict__.update(_model_file.completed(state, self._parameter_names()))

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.dict = True
        return tags
