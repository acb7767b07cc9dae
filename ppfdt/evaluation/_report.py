"""The owner's side of judging: a private report on a model, and its file."""

import hashlib
import json
import os
import re
from typing import Any, Self

import numpy as np

from ppfdt import _model_file
from ppfdt._input.checks import is_whole, require
from ppfdt._input.labels import Labels
from ppfdt._output.display import counted, warn_caller
from ppfdt._owners.committee import Model
from ppfdt.evaluation._histograms import MIN_ROWS, ScoreHistograms
from ppfdt.evaluation._questions import MAX_CLASSES, Counts, Questions, check_thresholds
from ppfdt.noise._keystream import KEY_BYTES, Keystream, key_from_seed
from ppfdt.noise._labels import as_column
from ppfdt.noise._owner_table import match_list
from ppfdt.noise._settings import EPSILON_RANGE, number

FORMAT = "ppfdt-report"
VERSION = 2  # the latest. 1 holds randomised answers, and 2 noisy histograms
MAX_ROWS = 2**48  # so that sums of counts stay exact


class Report:
    """Noisy counts of how one model does, which `report` makes and `judge` reads.

    It holds no rows, and shows their number. Changing any one row changes the chance of a report by
    a factor of at most exp(epsilon).
    """

    _id: str  # random, so that a copy is recognised
    _model: str  # as from `model_digest`
    _labels: Labels
    _questions: Questions
    _counts: Counts
    _rows: int | None = None  # None if the counts are of answers, which add up to it

    def __init__(self) -> None:
        raise TypeError("A Report comes from report(...) or Report.from_json(...).")

    @classmethod
    def _blank(
        cls, id: str, model: str, labels: Labels, questions: Questions, rows: int | None
    ) -> Self:
        """Give a report whose counts are zero: of answers if `rows` is None, or else of cells."""
        self = cls.__new__(cls)
        self._id = id
        self._model = model
        self._labels = labels
        self._questions = questions
        self._rows = rows
        self._counts = self._mechanism.no_counts()
        return self

    @property
    def _mechanism(self) -> Questions | ScoreHistograms:
        return self._questions if self._rows is None else ScoreHistograms(self._questions)

    @property
    def epsilon(self) -> float:
        """What the report spent of each row's privacy."""
        return self._questions.epsilon

    @property
    def n_rows(self) -> int:
        """The number of rows, with or without a label."""
        if self._rows is not None:
            return self._rows
        return sum(int(np.concatenate(questions).sum()) for questions in self._counts.values())

    def __repr__(self) -> str:
        rows = counted(self.n_rows, "row")
        return f"<Report on model {self._model[:12]}: {rows} at epsilon {self.epsilon:g}>"

    def to_json(self) -> str:
        """Give the report as the text of a file to send.

        Returns
        -------
        str
        """
        counts = {}
        for topic, arrays in self._counts.items():
            counts[topic] = [array.tolist() for array in arrays]
        fields = {
            "format": FORMAT,
            "version": 1 if self._rows is None else 2,
            "id": self._id,
            "model": self._model,
            "classes": self._labels.to_state(),
            "epsilon": self.epsilon,
            "rows": self.n_rows,
            "positive": self._questions.positive,
            "thresholds": self._questions.thresholds,
            "groups": self._questions.groups,
            "counts": counts,
        }
        if self._rows is not None:
            del fields["groups"]
        # A line per field, for an owner to read before it is sent.
        lines = (f'  "{name}": {json.dumps(value)}' for name, value in fields.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote, in this release or an earlier one.

        Parameters
        ----------
        text : str or bytes

        Returns
        -------
        Report

        Raises
        ------
        ValueError
            If the text is damaged, not a report or from a newer release.
        """
        try:
            fields = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"This is not a report: it is not JSON ({error}).") from None
        if type(fields) is not dict or fields.get("format") != FORMAT:
            raise ValueError(f'This is not a report: its "format" is not "{FORMAT}".')
        version = fields.get("version")
        if is_whole(version, VERSION + 1):
            raise ValueError(f"The report has format version {version}. It needs a newer ppfdt.")
        try:
            return cls._read(fields)
        except KeyError as error:
            raise ValueError(f"The report is invalid: it lacks {error}.") from None
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"The report is invalid: {error}") from None

    @classmethod
    def _read(cls, fields: dict[str, Any]) -> Self:
        require(is_whole(fields["version"], 1), "version", "1 or 2", fields["version"])
        for name, digits in (("id", 32), ("model", 64)):
            match = re.fullmatch(f"[0-9a-f]{{{digits}}}", str(fields[name]))
            require(match, name, f"{digits} hexadecimal digits", fields[name])
        labels = Labels.from_state(fields["classes"])
        require(is_whole(fields["rows"], 1, MAX_ROWS), "rows", "at least 1", fields["rows"])
        has_answers = fields["version"] == 1
        questions = read_questions(fields, len(labels.classes), has_answers)
        rows = None if has_answers else fields["rows"]
        least = 0 if has_answers else -MAX_ROWS  # noise can make a count negative
        self = cls._blank(str(fields["id"]), str(fields["model"]), labels, questions, rows)
        for topic, totals in self._counts.items():
            listed = fields["counts"][topic]
            if list(map(len, listed)) != list(map(len, totals)):
                raise ValueError(f"the counts of {topic!r} do not fit its questions.")
            for total, given in zip(totals, listed, strict=True):
                valid = all(is_whole(count, least, MAX_ROWS) for count in given)
                require(valid, "counts", f"whole numbers of at least {least:,}", given)
                total[:] = given
        require(fields["rows"] == self.n_rows, "rows", "the sum of the counts", fields["rows"])
        return self


def read_questions(fields: dict[str, Any], n_classes: int, has_answers: bool) -> Questions:
    """Check the settings in a report's fields, and give the questions that they describe."""
    require(2 <= n_classes <= MAX_CLASSES, "classes", f"2 to {MAX_CLASSES} in number", n_classes)
    epsilon = number(fields["epsilon"], "epsilon", *EPSILON_RANGE)
    positive = fields["positive"]
    listed = fields["thresholds"]
    groups = fields["groups"] if has_answers else 1
    if positive is None and n_classes > 2:
        return Questions(epsilon, n_classes, None, (), 0)
    require(is_whole(positive, 0, n_classes - 1), "positive", "the position of a class", positive)
    edges = check_thresholds(listed)
    require(list(edges) == listed, "thresholds", "in order, with 0.5 among them", listed)
    require(is_whole(groups, 1, len(edges)), "groups", "from 1 to the thresholds' number", groups)
    return Questions(epsilon, n_classes, positive, edges, groups)


def model_digest(learner: Model) -> str:
    """Name a model by its scoring-only form, which saving and loading leave as it is."""
    # The number of the format is held at 2, so that a report goes on matching its model.
    content = _model_file.to_bytes(learner, scoring_only=True, version=2)
    return hashlib.sha256(content).hexdigest()


def learner_of(model: Any) -> Model:
    from ppfdt.evaluation._prequential import check_model  # it imports scikit-learn

    check_model(model)
    return model._fitted()


class Reporter:
    """Makes a report batch by batch. It holds the random stream, which the report must not."""

    def __init__(
        self, learner: Model, epsilon: float, positive: Any, thresholds: Any, random_state: Any
    ) -> None:
        epsilon = number(epsilon, "epsilon", *EPSILON_RANGE)
        classes = learner.labels.classes.tolist()
        self._questions = Questions.choose(epsilon, classes, positive, thresholds)
        self._histograms = ScoreHistograms(self._questions)
        key = os.urandom(KEY_BYTES) if random_state is None else key_from_seed(random_state)
        self._stream = Keystream(key)
        # From the stream, so that two reports with one seed, whose noise is the same, are caught.
        self._id = self._stream.words(2, 64).tobytes().hex()
        self._digest = model_digest(learner)
        self._labels = learner.labels
        self._exact = self._histograms.no_counts()
        self._first_rows: list[tuple[np.ndarray, np.ndarray]] = []  # while they are few
        self._n_rows = 0
        self._unlabelled = 0

    def add(self, codes: np.ndarray, probabilities: np.ndarray) -> None:
        """Count some rows by their class codes. A code that is no class has no label."""
        self._n_rows += len(codes)
        self._unlabelled += int(np.sum((codes < 0) | (codes >= self._questions.n_classes)))
        self._histograms.count(codes, probabilities, self._exact)
        if self._n_rows < MIN_ROWS:
            self._first_rows.append((codes.copy(), probabilities.copy()))

    def finish(self) -> Report:
        """Add the noise. The number of rows is public, so it may choose the mechanism."""
        if not self._n_rows:
            raise ValueError("There are no rows to report on.")
        if self._unlabelled:  # not an error: a report that failed to arrive would tell of them
            warn_caller(
                f"The label is missing, or not among the model's classes, in {self._unlabelled:,} "
                f"of {counted(self._n_rows, 'row')}. Those count as 'no label', under the same "
                "epsilon, and in no other figure."
            )
        has_histograms = self._n_rows >= MIN_ROWS
        n_rows = self._n_rows if has_histograms else None
        result = Report._blank(self._id, self._digest, self._labels, self._questions, n_rows)
        if has_histograms:
            result._counts = self._histograms.with_noise(self._stream, self._exact)
        else:
            for codes, probabilities in self._first_rows:
                self._questions.ask(self._stream, codes, probabilities, result._counts)
        return result


def report(
    model: Any,
    X: Any,
    y: Any,
    *,
    epsilon: float,
    positive: Any = None,
    thresholds: Any = None,
    random_state: Any = None,
) -> Report:
    """Score an owner's original rows, and give a private report for the analyst to `judge`.

    The rows are counted by their labels and their scores, and each count gets noise. Fewer than 16
    rows each answer one question by randomised response instead. The number of rows is in the
    clear. Every report spends `epsilon` again, on top of any other release of these rows.

    Parameters
    ----------
    model : PPFDTClassifier or PPFDTForestClassifier
        The analyst's model. The scoring-only form will do.
    X : array-like of shape (n_samples, n_features), or a pandas, Polars or Arrow table
        Original rows that the model has not learnt.
    y : array-like of shape (n_samples,)
        Their true labels. That one is missing, or unknown to the model, is as private as the rest.
    epsilon : float
        The differential privacy of the report, for any change to one row's features and label.
    positive : class, default=None
        The class to set against the rest. Of two classes, the default is the second. With more,
        the default is to report on accuracy alone.
    thresholds : sequence of float, default=None
        The probabilities at which to measure precision and recall. 0.5 is added. They are sent in
        the clear, so they must not come from these rows. The default is 17 from 0.001 to 0.99.
    random_state : int or numpy.random.Generator, default=None
        For simulation only: whoever guesses it can undo the noise. None takes a key from the
        operating system.

    Returns
    -------
    Report

    Examples
    --------
    >>> from ppfdt import PPFDTClassifier
    >>> from ppfdt.datasets import make_agrawal
    >>> X, y = make_agrawal(3000, random_state=0)
    >>> model = PPFDTClassifier().fit(X[:1000], y[:1000])
    >>> text = report(model, X[1000:], y[1000:], epsilon=2).to_json()
    >>> Report.from_json(text).n_rows
    2000
    """
    learner = learner_of(model)
    reporter = Reporter(learner, epsilon, positive, thresholds, random_state)
    codes = match_list(as_column(y), tuple(learner.labels.classes.tolist())).codes
    probabilities = model.predict_proba(X, perturbed=False)
    if len(codes) != len(probabilities):
        raise ValueError(f"X has {len(probabilities):,} rows and y has {len(codes):,}.")
    reporter.add(codes, probabilities)
    return reporter.finish()
