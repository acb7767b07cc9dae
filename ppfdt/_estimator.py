"""The interface that the tree and the forest share."""

import copy
import operator
import os
import threading
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from ppfdt import _model_file
from ppfdt._input.blocks import blocks, by_rows
from ppfdt._input.checks import check_flag, draw_seed, thread_count
from ppfdt._input.labels import Labels
from ppfdt._input.order import check_shuffle, is_ordered
from ppfdt._input.records import as_labels
from ppfdt._input.schema import Schema
from ppfdt._input.selection import EVERY_ROW, RowSelection
from ppfdt._input.tables import is_sparse
from ppfdt._learning import releases
from ppfdt._learning.intake import first_schema
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import (
    check_parameters,
    check_row_noise,
    class_weights,
    first_labels,
    refuse_idle_threshold,
)
from ppfdt._output.display import TOO_FEW, warn_caller
from ppfdt._owners.committee import (
    RECOGNISED_ROWS,
    Committee,
    Model,
    has_learnt_counts,
    has_sampled_noise,
    noise_that_sent,
    refuse_other_list,
)
from ppfdt._scoring.batches import ScoringJob
from ppfdt._scoring.decision import class_thresholds
from ppfdt._scoring.predictor import DriftEvent
from ppfdt.noise import Noise

SHUFFLING = 0x73687566  # sets the order apart from what NumPy makes of the same seed

_starting = threading.Lock()  # so that two first calls of partial_fit share one learner


def _forget_lock() -> None:
    global _starting
    _starting = threading.Lock()


os.register_at_fork(after_in_child=_forget_lock)


def _selection(X: Any, sample_weight: Any) -> RowSelection:
    if sample_weight is None:
        return EVERY_ROW
    return RowSelection.weighing(sample_weight, by_rows(X).shape[0])


def _refuse_beside_counts(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"Counts hold their own classes, rows and noise. Leave out {name}.")


def _warn_of_lost_names(model: Model, X: Any) -> None:
    """Columns without names are matched by position. The words are scikit-learn's, for filters."""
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
    """Give the sampled noise that has sent some encoded rows, or False if they may be originals."""
    noise = noise_that_sent(model, rows)
    if noise is not None and perturbed is not None:
        raise ValueError(
            "These rows are the reports of a sampled noise, and not originals. To score them, pass "
            "perturbed=True."
        )
    return noise or False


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
        if named := releases.as_releases(X, y):
            _refuse_beside_counts(y=y, sample_weight=sample_weight)
            self._begin_counts(named, is_whole=True)
            return self
        selection = _selection(X, sample_weight)
        learner = self._begin(X, as_labels(X, y), None, selection, None, is_whole=True)
        learner.members[0].forget_rows(thread_count(self.n_jobs))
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
        if type(X) is not np.ndarray and (named := releases.as_releases(X, y)):
            _refuse_beside_counts(y=y, classes=classes, noise=noise, sample_weight=sample_weight)
            self._add_counts(named)
            return self
        if noise is not None:
            check_row_noise(noise)
            noise = None if noise is self.noise or noise == self.noise else noise
        if type(X) is not np.ndarray:
            y = as_labels(X, y)
        selection = _selection(X, sample_weight)
        if self._learner is None:
            with _starting:
                if self._learner is None:
                    classes = self._early_classes if classes is None else classes
                    if selection.is_empty:
                        self._early_classes = classes
                    else:
                        self._begin(X, y, classes, selection, noise, is_whole=False)
                    return self
        learner = self._learner
        self._check_unchanged(learner)
        _warn_of_lost_names(learner, X)
        if noise:
            refuse_other_list(learner, noise)
        if classes is None and noise and learner.labels.is_open:
            classes = noise.classes
        if isinstance(learner, Learner) and noise and not has_learnt_counts(learner):
            with _starting:
                if isinstance(self._learner, Learner):
                    self._learner = Committee.around(learner.given, self._learner)
                learner = self._learner
        if isinstance(learner, Learner):
            learner.learn(X, y, thread_count(self.n_jobs), classes, selection)
        else:
            noise = noise or learner.given["noise"]
            learner.learn(X, y, thread_count(self.n_jobs), classes, selection, noise)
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
        return self._fitted().score(method, X, *self._scoring_of(X, perturbed))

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
        return self._fitted().score(ScoringJob.predict_proba, X, *self._scoring_of(X, perturbed))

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
        predicted, y = self.predict(X, perturbed=perturbed), as_labels(X, y)
        if predicted.dtype == object:  # scikit-learn reads objects only if they are text
            predicted, y = np.array(predicted.tolist()), np.array(np.asarray(y).tolist())
        if predicted.dtype.kind == "S":  # nor does it read bytes
            predicted, y = (np.char.decode(np.asarray(a, "S"), "latin-1") for a in (predicted, y))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def apply(self, X: Any, *, perturbed: bool | Noise | None = None) -> np.ndarray:
        """Give the number of the leaf that each row reaches.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        perturbed : bool or Noise, default=None
            As in `predict`. Under restoration a noisy row goes where its expected original does.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_trees) from a forest
            A tree that has learnt unlike noises has one tree for each. This is the heaviest's.
        """
        learner = self._fitted()
        leaves = learner.score(ScoringJob.apply, X, *self._scoring_of(X, perturbed))
        return leaves if "n_estimators" in learner.given else leaves[:, 0]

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
        if (names := self._fitted().schema.names) is None:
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

    def _begin(
        self,
        X: Any,
        y: Any,
        classes: Any,
        selection: RowSelection,
        noise: Noise | None,
        is_whole: bool,
    ) -> Model:
        """Start a new learner on the first batch. If that is refused, the old model stays."""
        given = self._parameters()
        check_parameters(given)
        check_shuffle(self.shuffle)
        check_row_noise(given["noise"])
        refuse_idle_threshold(given, noise or given["noise"])
        threads, seed = self._scoring(None)[1], draw_seed(given["random_state"])
        X = by_rows(X)
        count = X.shape[0]
        if count and selection.is_empty:
            raise ValueError("Every weight is zero. A model needs a row with weight.")
        schema = self._first_schema(X, selection, noise)
        if classes is None:
            start = 0 if selection.order is None or not count else int(selection.order[0])
            labels = first_labels(y, count, noise or given["noise"], None if is_whole else start)
        else:
            labels = Labels.declare(classes)
        class_thresholds(self.decision_threshold, labels.classes, labels.is_open and not is_whole)
        if is_whole:  # every class is at hand, so a weight for another one is a mistake
            class_weights(given["class_weight"], Labels(labels.classes))
            if self._shuffles(X, y, labels, selection):
                # Without a seed or a request to shuffle, a tree without noise stays repeatable.
                is_fixed = self.shuffle == "auto" and self.random_state is None
                random = np.random.default_rng([0 if is_fixed else seed, SHUFFLING])
                selection = selection.shuffled(count, random)
                schema = self._first_schema(X, selection, noise)
        fixed = {name: value for name, value in given.items() if name not in _model_file.FREE}
        copies = {name: copy.copy(value) for name, value in fixed.items()}
        own = copies | ({"noise": copy.copy(noise)} if noise else {})
        learner, is_refused = Learner.create(own, schema, labels, seed), False
        try:
            learner.learn(X, y, threads, None, selection)
        except (ValueError, TypeError):
            is_refused = True
            raise
        finally:
            if learner.n_seen and not is_refused:  # after an interrupt too
                model: Model = Committee.around(copies, learner) if noise else learner
                self._learner, self._accepted = model, tuple(fixed.values())
        if not learner.n_seen:
            raise ValueError("The first batch must hold at least one row.")
        return model

    def _begin_counts(self, named: Iterator[releases.Named], is_whole: bool) -> None:
        """Start a new learner on some counts. If they are refused, the old model stays."""
        given = self._parameters()
        check_parameters(given)
        releases.refuse_parameters(given)
        refuse_idle_threshold(given, None)
        threads = self._scoring(None)[1]
        if (first := next(named, None)) is None:
            raise ValueError("X holds no counts.")
        noise = first[1].noise
        labels = Labels.declare(list(noise.classes or ()))
        class_thresholds(self.decision_threshold, labels.classes)
        fixed = {name: value for name, value in given.items() if name not in _model_file.FREE}
        own = {name: copy.copy(value) for name, value in (fixed | {"noise": noise}).items()}
        seed = 0 if self.random_state is None else draw_seed(self.random_state)
        schema = releases.schema_of(first[1], self.categorical_features)
        learner = Learner.create(own, schema, labels, seed)
        releases.refuse_other_noise(self.noise, learner)
        learner.learn_counts(chain([first], named))
        if is_whole and learner.read(lambda predictor: predictor.is_doubtful, threads):
            warn_caller(TOO_FEW)
        self._learner, self._accepted = learner, tuple(fixed.values())

    def _add_counts(self, named: Iterator[releases.Named]) -> None:
        with _starting:
            if self._learner is None:
                self._begin_counts(named, is_whole=False)
                return
        learner = self._learner
        self._check_unchanged(learner)
        if not has_learnt_counts(learner):
            raise ValueError(f"This model has learnt rows, and takes no counts. {releases.APART}")
        assert isinstance(learner, Learner)
        releases.refuse_other_noise(self.noise, learner)
        learner.learn_counts(named)

    def _first_schema(self, table: Any, selection: RowSelection, noise: Noise | None) -> Schema:
        if selection.order is not None or is_sparse(table):
            table = next(blocks(table, selection.order))[1]
        return first_schema(table, noise or self.noise, self.categorical_features)

    def _shuffles(self, table: Any, y: Any, labels: Labels, selection: RowSelection) -> bool:
        """Tell whether `fit` is to shuffle the chosen rows."""
        if self.shuffle != "auto":
            return bool(self.shuffle)
        if self.adapt_to_drift:
            return False
        return is_ordered(table, labels.encode(y, table.shape[0]), selection)

    def _parameter_names(self) -> list[str]:
        return sorted((*_model_file.FIXED[self._kind], *_model_file.FREE))

    def _parameters(self) -> dict[str, Any]:
        """As `get_params`, but whatever a subclass has added to its signature or left out."""
        return {name: getattr(self, name) for name in self._parameter_names()}

    def _require_state(self) -> None:
        if self._fitted().scoring_only:
            problem = f" {self._state_problem}" if self._state_problem else ""
            raise ValueError(
                "This model was merged, saved for scoring only, or loaded without its state, so it "
                f"cannot learn more.{problem} Put the state back, or train a new model."
            )

    def _check_unchanged(self, learner: Model) -> None:
        self._require_state()
        values = tuple(map(self.__dict__.__getitem__, learner.given))
        if not (self._accepted and all(map(operator.is_, values, self._accepted))):
            accepted = self._accepted or tuple(learner.given.values())
            free = ("random_state", "noise") if has_learnt_counts(learner) else ("random_state",)
            for name, now, before in zip(learner.given, values, accepted, strict=True):
                if name not in free and not np.array_equal(now, before):
                    raise ValueError(
                        f"{name} was {before!r} when this stream began and cannot change in the "
                        "middle of it. Set it back, or call fit to start again."
                        + " A batch's own noise goes to partial_fit."
                        * (name == "noise")
                    )
            self._accepted = values

    def _fitted(self) -> Model:
        if self._learner is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )
        return self._learner

    def _scoring(self, perturbed: bool | Noise | None) -> tuple[bool | Noise, int]:
        if isinstance(perturbed, Noise):
            perturbed._require_rows()
            return perturbed, thread_count(self.n_jobs)
        noisy = check_flag("perturbed", self.perturbed if perturbed is None else perturbed)
        return noisy, thread_count(self.n_jobs)

    def _scoring_of(self, X: Any, perturbed: bool | Noise | None) -> tuple[bool | Noise, int]:
        """As `_scoring`, but sampled reports are never taken for originals."""
        noisy, threads = self._scoring(perturbed)
        model = self._fitted()
        _warn_of_lost_names(model, X)
        if noisy is False and has_sampled_noise(model):
            get = model.scoring_schema.chunks(X, RECOGNISED_ROWS)[1]
            noisy = noise_of_reports(model, get(0, RECOGNISED_ROWS), perturbed)
        return noisy, threads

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
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.dict = True
        return tags
