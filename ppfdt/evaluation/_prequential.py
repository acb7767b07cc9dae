"""Test-then-train evaluation."""

from functools import partial
from typing import Any, Self

import numpy as np

from ppfdt._estimator import StreamClassifier
from ppfdt._input.blocks import as_row_indexable
from ppfdt._input.category_rows import without_rare_codes
from ppfdt._input.checks import is_whole, refuse_infinity, require
from ppfdt._input.labels import Labels
from ppfdt._input.records import as_labels
from ppfdt._input.schema import Schema
from ppfdt._learning.gate import refuse_impossible
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import channel_for, check_row_noise, first_labels, infer_schema
from ppfdt._output.display import Printed
from ppfdt._owners.committee import Committee
from ppfdt._scoring.decision import class_thresholds, classes_of
from ppfdt._scoring.predictor import DriftEvent, Predictor
from ppfdt.evaluation import _curve

CHUNK_ROWS = 8192  # scored at once, so that a long step needs no more memory than a short one


def check_model(model: Any) -> None:
    if not isinstance(model, StreamClassifier):
        raise TypeError(f"model must be one of ppfdt's classifiers, not a {type(model).__name__}.")


def encode_batch(
    known: Schema, X: Any, original: Any, skipped: int = 0
) -> tuple[Schema, np.ndarray, np.ndarray]:
    """Give the grown schema, the rows to learn and those to test, less the first `skipped`."""
    schema, rows = known.extend(as_row_indexable(X)[skipped:] if skipped else X)
    tested = rows if original is None else schema.encode(original)[skipped:]
    if len(tested) != len(rows):
        raise ValueError(f"original has {len(tested):,} rows, but X has {len(rows):,}.")
    refuse_infinity(rows, schema)
    refuse_infinity(tested, schema)
    return schema, rows, tested


class Prequential(Printed):
    """A test-then-train run over a stream of batches, in constant memory. Print it for a table.

    The model predicts `step` rows, then learns them, and so on. A new model cannot predict its
    first step, so those rows count for neither the model nor the baselines.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier
        It is trained in place. A fitted one carries on with its stream.
    classes : array-like, default=None
        Every class that the stream may hold. Without it, a class is added when it first appears.
    step : int, default=100
        The most rows that are predicted before the model learns them. A step also ends with
        its batch. Smaller is slower, and more accurate on a stream that changes.

    Examples
    --------
    >>> from ppfdt import GaussianNoise, PPFDTClassifier
    >>> from ppfdt.datasets import make_waveform
    >>> noise = GaussianNoise(1.0)
    >>> run = Prequential(PPFDTClassifier(noise), classes=[0, 1, 2], step=1000)
    >>> for seed in range(3):
    ...     X, y = make_waveform(1000, random_state=seed)
    ...     run = run.update(noise.perturb(X), y, original=X)
    >>> run.n_tested, run.accuracy > 0.75
    (2000, True)
    """

    def __init__(self, model: Any, *, classes: Any = None, step: int = 100) -> None:
        check_model(model)
        require(is_whole(step, 1, 2**62), "step", "a whole number of at least 1", step)
        self._model = model
        self._step = int(step)
        self._first = 0  # the model's position in its stream when this run began
        if isinstance(model._learner, Committee):
            raise ValueError("A run needs a model of one noise. This one has learnt several.")
        self._labels = None if classes is None else Labels.declare(classes)
        learner = model._learner
        if learner:
            model._check_unchanged(learner)
            self._labels = learner.labels if classes is None else learner.labels.declaring(classes)
            self._first = learner.n_seen
        self._curve = _curve.Curve()
        self._events: list[DriftEvent] = []
        # For the baselines: the rows of each class in this run, and the last row's class code.
        self._counts = np.zeros(len(self._labels.classes) if self._labels else 0, np.int64)
        self._last_label = -1
        self._has_originals: bool | None = None

    def update(self, X: Any, y: Any, *, original: Any = None) -> Self:
        """Test on the next batch and learn it, step by step.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
            The rows with their noise.
        y : array-like of shape (n_samples,)
        original : like X, default=None
            The same rows without noise, to be tested on in place of `X`. They are never learnt.
            Give it with every batch or with none.

        Returns
        -------
        self
        """
        if self._has_originals not in (None, original is not None):
            raise ValueError("Give original with every batch or with none.")
        model = self._model
        n_rows = as_row_indexable(X).shape[0]
        y = as_labels(X, y)
        if not n_rows:
            (self._labels or Labels.declare([0])).encode(y, 0)  # it must be empty too
            return self
        labels, codes = self._known_labels(y, n_rows).extend(y, n_rows)
        n_untested = 0
        if model._learner is None:
            n_untested = self._learn_first_step(X, original, labels, codes)
        learner = model._learner
        codes = codes[n_untested:]
        schema, rows, tested = encode_batch(learner.schema, X, original, n_untested)
        learner.check(schema, labels, rows, codes)
        if labels is not learner.labels:
            learner.blank(schema, labels)  # raises if the parameters do not suit the new classes
        self._recode_baselines(labels)
        self._has_originals = original is not None
        self._test_then_train(learner, schema, labels, rows, tested, codes)
        self._events = [event for event in model.drift_events_ if event.position > self._first]
        return self

    def _known_labels(self, y: Any, n_rows: int) -> Labels:
        """Give the classes before this batch. The model may have learnt since the last one."""
        model = self._model
        learner = model._learner
        if not learner:
            check_row_noise(model.noise)
            return self._labels or first_labels(y, n_rows, model.noise, None)
        model._check_unchanged(learner)
        if self._labels and not self._labels.is_open:
            return learner.labels.declaring(self._labels.classes)
        return learner.labels

    def _learn_first_step(self, X: Any, original: Any, labels: Labels, codes: np.ndarray) -> int:
        """Start a new model, which cannot yet be tested. Give the number of rows learnt."""
        model = self._model
        # The whole batch is checked before any of it is learnt.
        schema = infer_schema(X, model.noise, model.categorical_features)
        schema, rows, _ = encode_batch(schema, X, original)
        refuse_impossible(rows, channel_for(model.noise, schema), schema)
        codes = codes[: self._step]
        declared = None if labels.is_open else labels.classes
        model.partial_fit(as_row_indexable(X)[: len(codes)], labels.classes[codes], declared)
        self._recode_baselines(labels)
        self._update_baselines(codes)
        return len(codes)

    def _recode_baselines(self, labels: Labels) -> None:
        """Move the baselines to the codes of these classes, which may be more."""
        old = self._labels
        if labels is old:
            return
        counts = np.zeros(len(labels.classes), np.int64)
        if old and self._last_label >= 0:
            if not set(old.classes.tolist()) <= set(labels.classes.tolist()):
                raise ValueError("The model has been refitted with other classes during this run.")
            new_codes = labels.codes_of(old)
            counts[new_codes] = self._counts
            self._last_label = int(new_codes[self._last_label])
        self._labels = labels
        self._counts = counts

    def _test_then_train(
        self,
        learner: Learner,
        schema: Schema,
        labels: Labels,
        rows: np.ndarray,
        tested: np.ndarray,
        codes: np.ndarray,
    ) -> None:
        """Predict `tested` and learn `rows`, a step at a time, and add the result to the curve."""
        noisy, threads = self._model._noise_and_threads(not self._has_originals)
        position = self.n_rows
        guesses = np.empty((len(_curve.SERIES), len(codes)), np.int32)
        by_model, by_last_label, by_majority = guesses
        by_last_label[:] = np.append([self._last_label], codes)[:-1]

        def predict(step: slice, predictor: Predictor) -> None:
            known = learner.labels
            thresholds = class_thresholds(
                self._model.decision_threshold, known.classes, known.is_open
            )
            for start in range(step.start, step.stop, CHUNK_ROWS):
                chunk = slice(start, min(start + CHUNK_ROWS, step.stop))
                scored = without_rare_codes(learner.category_rows, schema, tested[chunk])
                by_model[chunk] = classes_of(predictor, scored, noisy, thresholds)

        done = 0
        try:
            while done < len(codes):
                rest_of_step = self._step - (position + done) % self._step
                step = slice(done, min(done + rest_of_step, len(codes)))
                learner.read(partial(predict, step), threads)
                if len(learner.labels.classes) < len(labels.classes):
                    by_model[step] = labels.codes_of(learner.labels)[by_model[step]]
                by_majority[step] = self._counts.argmax()
                learner.learn_encoded(schema, rows[step], codes[step], threads, labels)
                self._update_baselines(codes[step])
                done = step.stop
        finally:  # an interrupt keeps the steps that were finished
            self._curve.add(position, guesses[:, :done] == codes[:done])

    def _update_baselines(self, codes: np.ndarray) -> None:
        self._counts += np.bincount(codes, minlength=len(self._counts))
        self._last_label = int(codes[-1])

    @property
    def n_rows(self) -> int:
        """The rows learnt in this run."""
        return int(self._counts.sum())

    @property
    def n_tested(self) -> int:
        """The rows that were predicted before they were learnt."""
        return int(self._curve.sums[:, 0].sum())

    @property
    def accuracy(self) -> float | None:
        """The share of the tested rows that the model got right, or None if there is none."""
        return self._curve.overall("accuracy")

    @property
    def last_label_accuracy(self) -> float | None:
        """The accuracy of repeating the label of the row just before, whatever the step."""
        return self._curve.overall("last_label_accuracy")

    @property
    def majority_accuracy(self) -> float | None:
        """The accuracy of the commonest class in this run's earlier steps."""
        return self._curve.overall("majority_accuracy")

    @property
    def curve(self) -> list[dict[str, Any]]:
        """Up to 128 stretches, each with its end's `position`, its `rows` and the 3 accuracies."""
        return self._curve.points(self._first, self._first + self.n_rows)

    @property
    def drift_events(self) -> list[DriftEvent]:
        """Those of the model's `drift_events_` that fell in this run."""
        return list(self._events)

    def to_dict(self) -> dict[str, Any]:
        """Give the attributes, `step` and `tested_on` as dicts and lists that JSON can hold.

        If the noise has a `label_epsilon`, `randomised_labels` is there too: every accuracy is
        then against the labels as reported.

        Returns
        -------
        dict
        """
        noise = self._model.noise
        noisy = not self._has_originals and noise is not None
        run = {
            "n_rows": self.n_rows,
            "n_tested": self.n_tested,
            "step": self._step,
            "tested_on": "noisy" if noisy else "original",
            **{name: self._curve.overall(name) for name in _curve.SERIES},
            "curve": self.curve,
            "drift_events": [event._asdict() for event in self._events],
        }
        if noise is not None and noise.classes:
            run["randomised_labels"] = True
        return run

    def plot(self) -> Any:
        """Draw the learning curve, the baselines and the drift events. It needs ``plot``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return _curve.plot(self.to_dict())

    def __str__(self) -> str:
        last = self._first + self.n_rows
        stretches = self._curve.points(self._first, last, _curve.MAX_TABLE_ROWS)
        return _curve.describe(self.to_dict(), stretches)


def prequential(
    model: Any, X: Any, y: Any, *, original: Any = None, classes: Any = None, step: int = 100
) -> Prequential:
    """Go through rows in their order, and test the model on each before it learns it.

    Parameters
    ----------
    model, step
        As in `Prequential`.
    X, y, original
        As in `Prequential.update`.
    classes : array-like, default=None
        As in `Prequential`.

    Returns
    -------
    Prequential
        Its `update` takes further batches.
    """
    return Prequential(model, classes=classes, step=step).update(X, y, original=original)
