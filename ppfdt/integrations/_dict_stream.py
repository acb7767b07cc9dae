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
from ppfdt._scoring import batches
from ppfdt._scoring.predictor import Scorer
from ppfdt._stream.copying import copy_engine
from ppfdt._stream.learner import Learner, checkpoint
from ppfdt._stream.settings import check_parameters
from ppfdt.integrations._dict_columns import DictColumns, describe, is_missing, rank
from ppfdt.integrations._feeder import Feeder

FRAME_ROWS = 2048  # encoded at once, unless one of them brings something new


class DictStream(Feeder):
    """Builds a learner afresh for each new key or class of the warm-up, and widens it after."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        check_parameters(given)
        self.given = dict(given)
        self.seed = 0
        self.columns = DictColumns()
        self.labels: tuple[Any, ...] = ()  # by code
        self.learner: Learner | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.given,), self.alone(self._state)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        saved, columns, labels, self.skips_unknown_keys = state
        learner = _model_file.from_bytes(saved)
        learner.schema, self.seed = columns.schema(), learner.settings.seed
        self._adopt(learner, columns, labels)

    def _state(self) -> tuple[Any, ...] | None:
        if self.learner is None:
            return None
        self.drain()
        self.learner.schema = self.columns.schema()  # with the latest categories
        saved = _model_file.to_bytes(self.learner)
        return saved, copy.deepcopy(self.columns), self.labels, self.skips_unknown_keys

    def retune(self, given: Mapping[str, Any]) -> None:
        """Go on under other rules for growth, with what has been learnt."""
        assert self.learner
        self.drain()
        self.given, labels = dict(given), self.labels
        if self.learner.n_held:
            learner = self._restarted(self.columns, labels)
        else:
            assert self.learner.engine
            learner = self._blank(self.columns, labels)
            learner.engine = copy_engine(self.learner.engine, learner.settings, learner.budget)
        self._adopt(learner, self.columns, labels)

    def admit(self, x: Any, y: Any) -> dict[Any, Any]:
        """Make room for what is new in a row, unless it is refused. Gives it in plain types."""
        check_row(x)
        check_label(y)
        self.drain()
        columns, labels = self.columns, self.labels
        if self.learner is None:
            self.seed = draw_seed(self.given["random_state"])
            columns = DictColumns.declare(self.given["noise"], self.given["categorical_features"])
            weights = self.given["class_weight"]
            labels = tuple(weights) if isinstance(weights, Mapping) else ()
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
                learner = self._restarted(columns, labels)
            else:
                learner = self._widened(labels)
            self._adopt(learner, columns, labels)
        columns.add(categories)
        return known | categories

    def plain(self, x: Any) -> dict[Any, Any]:
        check_row(x)
        return self.columns.plain(x)[0]

    def drain(self) -> None:
        if self.learner and self.learner.n_held:
            self.connect(None)  # the provisional engine may be about to go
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

    def current_scorer(self) -> Scorer:
        assert self.learner
        self.drain()
        learner, settings = self.learner, self.learner.settings
        held, engine = learner.n_held, learner.engine
        if held or engine is None:
            engine = learner.read(lambda provisional: provisional)
        if not settings.restored and not settings.adapt_to_drift:
            later = range(held + 1, learner.budget.warm_up if held else 0)
            rebuilt = next((n for n in later if checkpoint(n) > held), learner.budget.warm_up)
            self.connect(engine, rebuilt - held - 1 if held else -1)
        return engine.scorer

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
        shares = batches.predict_proba(self.learner, self.columns.matrix(X)[0], noisy, 1)
        return pd.DataFrame(shares, X.index, pd.Index(self.labels, tupleize_cols=False))

    def frame_classes(self, X: pd.DataFrame, noisy: bool) -> pd.Series:
        if self.learner is None:
            return pd.Series([None] * len(X), X.index, object)
        self.drain()
        codes = batches.predict(self.learner, self.columns.matrix(X)[0], noisy, 1)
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
        return Learner.create(given, schema, Labels(np.arange(len(labels))), self.seed)

    def _restarted(self, columns: DictColumns, labels: tuple[Any, ...]) -> Learner:
        """Make a learner that has been given the rows held so far, in the new columns."""
        learner, old = self._blank(columns, labels), self.learner
        if old:
            rows = np.full((old.n_held, learner.schema.n_features), np.nan)
            place = {key: j for j, key in enumerate(columns.keys)}
            places = [place[key] for key in self.columns.keys]
            rows[:, places] = old.held[: old.n_held, : len(places)]
            code_of = {label: code for code, label in enumerate(labels)}
            codes = np.array([code_of[label] for label in self.labels])
            learner.learn(rows, codes[old.held_labels[: old.n_held]], 1)
        return learner

    def _widened(self, labels: tuple[Any, ...]) -> Learner:
        assert self.learner
        assert self.learner.engine
        if labels is self.labels:
            return self.learner
        learner = self._blank(self.columns, labels)
        learner.engine = copy_engine(self.learner.engine, learner.settings, learner.budget)
        return learner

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
