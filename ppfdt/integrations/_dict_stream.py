"""A learner fed with dicts, whose classes and first columns need no declaring."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppfdt import _model_file
from ppfdt._input.checks import draw_seed
from ppfdt._input.labels import MAX_CLASSES, Labels
from ppfdt._input.schema import MAX_FEATURES
from ppfdt._scoring.batches import Job
from ppfdt._scoring.predictor import Predictor
from ppfdt._stream.learner import Learner
from ppfdt._stream.settings import check_parameters
from ppfdt.integrations._dict_columns import DictColumns, describe, is_missing, rank
from ppfdt.integrations._feeder import Feeder

FRAME_ROWS = 2048  # encoded at once, unless one of them brings something new


class DictStream(Feeder):
    """Builds a learner afresh for each new key or class of the warm-up, and widens it after."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = _model_file.completed(dict(given), _model_file.FIXED["tree"])
        check_parameters(self.given)
        self.seed = 0
        self.columns = DictColumns()
        self.labels: tuple[Any, ...] = ()  # by code
        self.learner: Learner | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.given,), self.alone(self._state)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        saved, columns, labels, self.skips_unknown_keys = state
        learner = _model_file.from_bytes(saved).members[0]
        learner.use_schema(columns.schema())
        self.seed = learner.settings.seed
        self._adopt(learner, columns, labels)

    def _state(self) -> tuple[Any, ...] | None:
        if self.learner is None:
            return None
        self.drain()
        self.learner.use_schema(self.columns.schema())  # with the latest categories
        saved = _model_file.to_bytes(self.learner)
        return saved, copy.deepcopy(self.columns), self.labels, self.skips_unknown_keys

    def retune(self, given: Mapping[str, Any]) -> None:
        """Go on under other rules for growth, with what has been learnt."""
        assert self.learner
        self.drain()
        self.given = dict(given)
        self._adopt(self._widened(self.columns, self.labels), self.columns, self.labels)

    def admit(self, x: Any, y: Any) -> dict[Any, Any]:
        """Make room for what is new in a row, unless it is refused. Gives it in plain types."""
        check_row(x)
        check_label(y)
        self.drain()
        columns, labels = self.columns, self.labels
        noise = self.given["noise"]
        public = noise.classes if noise else None
        if public and y not in {*public}:
            raise ValueError(f"The label {y!r} is not among the noise's classes {list(public)!r}.")
        if self.learner is None:
            self.seed = draw_seed(self.given["random_state"])
            columns = DictColumns.declare(noise, self.given["categorical_features"], x)
            weights = self.given["class_weight"]
            labels = public or (tuple(weights) if isinstance(weights, Mapping) else ())
        warming_up = self.learner is None or self.learner.n_held == self.learner.n_seen
        columns = columns.with_row(x, take_keys=warming_up)
        known, categories = columns.plain(x)
        columns.check_room(categories)
        if y not in {*labels}:
            labels = (*labels, y)
        if not warming_up and not self.skips_unknown_keys:
            self._warn_of_late_keys(x)
        if columns is not self.columns or labels is not self.labels:
            if warming_up:
                labels = tuple(sorted(labels, key=rank))
            same = self.learner if labels is self.labels and not warming_up else None
            self._adopt(same or self._widened(columns, labels), columns, labels)
        columns.add(categories)
        return known | categories

    def plain(self, x: Any) -> dict[Any, Any]:
        check_row(x)
        return self.columns.plain(x)[0]

    def drain(self) -> None:
        if self.learner and self.grower:
            self.learner.take_back(self.grower)
            self.disconnect()
        if not self.queued:
            return
        assert self.learner
        before, queued = self.learner.n_seen, self.queued
        try:
            self.learner.learn(self.queue[:queued], self.queue_labels[:queued], 1)
        finally:
            self.queued = left = queued - (self.learner.n_seen - before)
            if left:  # after an interrupt
                self.queue[:left] = self.queue[queued - left : queued]
                self.queue_labels[:left] = self.queue_labels[queued - left : queued]

    def current_predictor(self) -> Predictor:
        assert self.learner
        self.drain()
        predictor = self.learner.read(lambda current: current)
        if loan := self.learner.lend_grower():
            self.connect(loan[0], predictor, loan[1], self.learner.n_held > 0)
        return predictor

    def learn_frame(self, X: pd.DataFrame, y: list[Any]) -> None:
        for start in range(0, len(X), FRAME_ROWS):
            rows, labels = X.iloc[start : start + FRAME_ROWS], y[start : start + FRAME_ROWS]
            if self._learn_if_familiar(rows, labels):
                continue
            keys, values = list(rows.columns), rows.to_numpy(object).tolist()
            for at, (row, label) in enumerate(zip(values, labels, strict=True), start):
                try:
                    self.push(dict(zip(keys, row, strict=True)), label)
                except (ValueError, TypeError) as error:
                    error.add_note(f"This is row {at} of X. The rows before it have been learnt.")
                    raise

    def frame_probabilities(self, X: pd.DataFrame, noisy: bool) -> pd.DataFrame:
        if self.learner is None:
            return pd.DataFrame(index=X.index)
        self.drain()
        shares = self.learner.score(Job.predict_proba, self.columns.matrix(X)[0], noisy, 1)
        return pd.DataFrame(shares, X.index, pd.Index(self.labels, tupleize_cols=False))

    def frame_classes(self, X: pd.DataFrame, noisy: bool) -> pd.Series:
        if self.learner is None:
            return pd.Series([None] * len(X), X.index, object)
        self.drain()
        codes = self.learner.score(Job.predict, self.columns.matrix(X)[0], noisy, 1)
        return pd.Series(self.labels).take(codes).set_axis(X.index)

    def _learn_if_familiar(self, X: pd.DataFrame, y: list[Any]) -> bool:
        """Learn rows all at once if none adds anything or is at fault. Otherwise learn none."""
        if self.learner is None:
            return False
        if self.skips_unknown_keys:
            X = X.loc[:, X.columns.isin(self.columns.keys)]
        code_of = {label: code for code, label in enumerate(self.labels)}
        try:
            codes = np.array([code_of[label] for label in y], np.int32)
            rows, lossy = self.columns.matrix(X)
        except (KeyError, ValueError, TypeError):
            return False
        if lossy or np.isinf(rows).any():
            return False
        self.drain()
        self.learner.learn(rows, codes, 1)
        return True

    def _warn_of_late_keys(self, x: Mapping[Any, Any]) -> None:
        assert self.learner
        known = set(self.columns.keys)
        if late := [key for key, value in x.items() if key not in known and not is_missing(value)]:
            warnings.warn(
                f"The {describe(late[0])} is ignored, as is any other that was not in the first "
                f"{self.learner.budget.warm_up:,} rows. To keep one, give it a value in them.",
                UserWarning,
                stacklevel=4,
            )
            self.skips_unknown_keys = True

    def _blank(self, columns: DictColumns, labels: tuple[Any, ...]) -> Learner:
        """Make a learner whose labels are the codes of these."""
        if len(labels) > MAX_CLASSES:
            raise ValueError(
                f"y has more than {MAX_CLASSES:,} classes. Is it an identifier or a measurement?"
            )
        if len(columns.keys) > MAX_FEATURES:
            raise ValueError(f"The rows have more than {MAX_FEATURES:,} keys, which is the limit.")
        schema, weights = columns.schema(), self.given["class_weight"]
        if isinstance(weights, Mapping):
            weights = {code: weights.get(label, 1) for code, label in enumerate(labels)}
        given = self.given | {
            "class_weight": weights,
            "categorical_features": list(schema.categories),
        }
        if (noise := self.given["noise"]) and noise.classes:  # `labels` are those, in order
            given["noise"] = noise._with_class_codes()
        return Learner.create(given, schema, Labels(np.arange(len(labels))), self.seed)

    def _widened(self, columns: DictColumns, labels: tuple[Any, ...]) -> Learner:
        blank = self._blank(columns, labels)
        if self.learner is None:
            return blank
        place = {key: j for j, key in enumerate(columns.keys)}
        code = {label: k for k, label in enumerate(labels)}
        codes = np.array([code[label] for label in self.labels])
        return self.learner.widen(blank, [place[key] for key in self.columns.keys], codes)

    def _adopt(self, learner: Learner, columns: DictColumns, labels: tuple[Any, ...]) -> None:
        self.describe(columns.padded_keys(), columns.code_tables(), labels)
        self.learner, self.columns, self.labels = learner, columns, labels


def check_row(x: Any) -> None:
    if not isinstance(x, Mapping):
        raise TypeError(f"x must be a dict of features, not a {type(x).__name__}.")


def check_label(y: Any) -> None:
    if is_missing(y):
        raise ValueError("The label is missing (None or NaN).")
    if isinstance(y, float | np.floating) and not float(y).is_integer():
        raise ValueError(f"Unknown label type: continuous. Classes must be discrete, not {y!r}.")
