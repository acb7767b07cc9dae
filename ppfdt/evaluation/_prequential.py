"""Test-then-train evaluation."""

from typing import Any, Self

import numpy as np

from ppfdt import _tables
from ppfdt._audit._trial import take_rows
from ppfdt._checks import refuse_infinity
from ppfdt._engine import DriftEvent
from ppfdt._estimator import StreamClassifier
from ppfdt._labels import Labels
from ppfdt._settings import is_whole, require
from ppfdt.evaluation import _curve


def check_model(model: Any) -> None:
    if not isinstance(model, StreamClassifier):
        raise TypeError(f"model must be one of ppfdt's classifiers, not a {type(model).__name__}.")


class Prequential:
    """A test-then-train run over a stream of batches, in constant memory. Print it for a table.

    The model predicts `step` rows, then learns them, and so on. A new model cannot predict its
    first step, so those rows count for neither the model nor the baselines.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier
        It is trained in place. A fitted one carries on with its stream.
    classes : array-like, default=None
        Every class that the stream may hold. A new model needs it.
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
        self._model, self._step, self._first = model, int(step), 0
        if learner := model._learner:
            model._check_unchanged(learner, classes)
            self._labels, self._first = learner.labels, learner.n_seen
        elif classes is None:
            raise ValueError("classes must be passed, since the model is not fitted yet.")
        else:
            self._labels = Labels.declare(classes)
        self._curve, self._events = _curve.Curve(), list[DriftEvent]()
        self._counts = np.zeros(len(self._labels.classes), np.int64)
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
        rows = _tables.as_table(X)
        tested = rows if original is None else _tables.as_table(original)
        if len(tested) != len(rows):
            raise ValueError(f"original has {len(tested):,} rows, but X has {len(rows):,}.")
        if self._has_originals not in (None, original is not None):
            raise ValueError("Give original with every batch or with none.")
        codes = self._labels.encode(y, len(rows))
        if len(rows):
            self._run(rows, tested, codes, noisy=original is None)
        return self

    def _run(self, rows: Any, tested: Any, codes: np.ndarray, noisy: bool) -> None:
        model, classes, done = self._model, self._labels.classes, 0
        labels = classes[codes]
        if model._learner is None:
            done = min(self._step, len(codes))
            model.partial_fit(take_rows(rows, slice(done)), labels[:done], classes)
            self._remember(codes[:done])
        schema = model._learner.schema
        matrices = [schema.encode(table) for table in ([rows] if noisy else [rows, tested])]
        for matrix in matrices:
            refuse_infinity(matrix, schema)
        if not schema.categories:
            rows, tested = matrices[0], matrices[-1]
        self._has_originals = not noisy

        start, position = done, self.n_rows
        right = np.empty((len(_curve.SERIES), len(codes)), bool)
        right[1] = codes == np.append(self._last_label, codes[:-1])
        try:
            while done < len(codes):
                part = slice(done, done + self._step - (position + done - start) % self._step)
                right[0, part] = (
                    model.predict(take_rows(tested, part), perturbed=noisy) == labels[part]
                )
                right[2, part] = codes[part] == self._counts.argmax()
                model.partial_fit(take_rows(rows, part), labels[part])
                self._remember(codes[part])
                done = min(part.stop, len(codes))
        finally:
            self._curve.add(position, right[:, start:done])
        self._events = [event for event in model.drift_events_ if event.position > self._first]

    def _remember(self, codes: np.ndarray) -> None:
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

        Returns
        -------
        dict
        """
        noisy = not self._has_originals and self._model.noise is not None
        return {
            "n_rows": self.n_rows,
            "n_tested": self.n_tested,
            "step": self._step,
            "tested_on": "noisy" if noisy else "original",
            **{name: self._curve.overall(name) for name in _curve.SERIES},
            "curve": self.curve,
            "drift_events": [event._asdict() for event in self._events],
        }

    def plot(self) -> Any:
        """Draw the learning curve, the baselines and the drift events. It needs ``plot``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return _curve.figure(self.to_dict())

    def __str__(self) -> str:
        last = self._first + self.n_rows
        stretches = self._curve.points(self._first, last, _curve.MOST_TABLE_ROWS)
        return _curve.text(self.to_dict(), stretches)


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
        For a new model, None takes those of `y`.

    Returns
    -------
    Prequential
        Its `update` takes further batches.
    """
    check_model(model)
    if classes is None and model._learner is None:
        classes = Labels.infer(y).classes
    return Prequential(model, classes=classes, step=step).update(X, y, original=original)
