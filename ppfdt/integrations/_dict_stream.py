"""A learner fed with dicts, whose classes and columns need no declaring."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppfdt import _model_file
from ppfdt._input.checks import draw_seed
from ppfdt._input.choice import EVERY_ROW, Choice
from ppfdt._input.kinds import as_category
from ppfdt._input.labels import MAX_CLASSES, Labels
from ppfdt._input.schema import MAX_FEATURES
from ppfdt._kernels.signals import HeldSignals
from ppfdt._learning import gate
from ppfdt._learning.late import FEWEST_VALUES, Units, Waiting, units_of
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import check_parameters, column_noise
from ppfdt._learning.tuning import BRIEF_WARM_UP
from ppfdt._output.display import warn_caller
from ppfdt._scoring.batches import Job
from ppfdt._scoring.predictor import Predictor
from ppfdt.integrations._dict_columns import (
    DictColumns,
    describe,
    is_category,
    is_missing,
    number,
    rank,
)
from ppfdt.integrations._feeder import Feeder

FRAME_ROWS = 2048  # encoded at once, unless one of them brings something new
MOST_KEYS = 2_000  # beyond which no late one joins, since rows are stored densely
MOST_WAITING = 10_000  # late keys. Beyond that, those that have had few values start again


class DictStream(Feeder):
    """Builds a learner afresh for each early key or class, and widens it for later ones."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = _model_file.completed(dict(given), _model_file.FIXED["tree"])
        check_parameters(self.given)
        self.seed = 0
        self.columns = DictColumns()
        self.labels: tuple[Any, ...] = ()  # by code
        self.learner: Learner | None = None
        self.late = Waiting()  # keys that first had a value too late to join at once

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.given,), self.alone(self._state)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        saved, columns, labels, is_full, *late = state
        if late:  # a released pickle has none, and skipped every late key
            self.skips_unknown_keys, self.late = is_full, late[0]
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
        columns, late = copy.deepcopy((self.columns, self.late))
        return saved, columns, self.labels, self.skips_unknown_keys, late

    def retune(self, given: Mapping[str, Any]) -> None:
        """Go on under other rules for growth, with what has been learnt."""
        assert self.learner
        self.drain()
        self.given = dict(given)
        self._adopt(self._widened(self.columns, self.labels, {}), self.columns, self.labels)

    def admit(self, x: Any, y: Any) -> dict[Any, Any]:
        """Make room for what is new in a row, unless it is refused. Gives it in plain types."""
        check_row(x)
        check_label(y)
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
        new = columns.unknown(x)
        if self.skips_unknown_keys:
            new = {key: value for key, value in new.items() if key in columns.untyped}
        if y not in {*labels}:
            labels = (*labels, y)
        if new or labels is not self.labels:
            self.drain()
        warming_up = self.learner is None or self.learner.n_held == self.learner.n_seen
        if new and warming_up and not self._is_settled():
            columns, new = columns.with_keys(new, is_late=False), {}
        known, categories = columns.plain(x)
        if noise:
            self._refuse_impossible(columns, columns.encoded(known, categories))
        new = {key: self._late_value(key, value) for key, value in new.items()}
        if columns is not self.columns or labels is not self.labels:
            if warming_up:
                labels = tuple(sorted(labels, key=rank))
            self._adopt(self._widened(columns, labels, {}), columns, labels)
        if new and self._wait(new):
            known, categories = self.columns.plain(x)
        return known | self.columns.add(categories)

    def _refuse_impossible(self, columns: DictColumns, row: np.ndarray) -> None:
        if self.learner and columns is self.columns:
            schema, channel = self.learner.schema, self.learner.settings.channel
        else:
            schema = columns.schema()
            channel = column_noise(self.given["noise"], schema)
        for _, reason in gate.impossible_rows(row, channel, schema):
            raise ValueError(f"x cannot be a report: {reason}. Give it as perturb left it.")

    def is_sampled_report(self, rows: np.ndarray) -> bool:
        assert self.learner
        return gate.are_sampled_reports(rows, self.learner.settings.channel)

    def _is_settled(self) -> bool:
        """A plain tree's warm-up is long, and rebuilding it for every key would be slow."""
        learner = self.learner
        return bool(learner and learner.settings.replayed and learner.n_seen >= BRIEF_WARM_UP)

    def _late_value(self, key: Any, value: Any) -> Any:
        """Check the value of a key that waits against its first, as if it were a feature."""
        first = (self.late.values.get(key) or [value])[0]
        if not is_category(first):
            return number(value, key)
        DictColumns((key,), {key: {as_category(first, describe(key)): 0}}).plain({key: value})
        return first

    def _wait(self, new: dict[Any, Any]) -> bool:
        """Note the values of late keys, and tell whether some keys have now joined."""
        assert self.learner
        position, late = self.learner.n_seen, self.late
        if len(late.values) >= MOST_WAITING:
            often = sorted(late.values, key=lambda key: -len(late.values[key]))
            late.values = {key: late.values[key] for key in often[: MOST_WAITING // 2]}
        for key in sorted(new, key=rank):
            late.enter(key, position)
            late.collect(key, [new[key]])
        if position < late.due or all(len(late.values[key]) < FEWEST_VALUES for key in new):
            return False
        ready, named = late.ready(), self.columns.untyped
        others = [key for key in ready if key not in named]
        room = 0 if self.skips_unknown_keys else max(MOST_KEYS - len(self.columns.keys), 0)
        problem = f"late keys join only up to {MOST_KEYS:,} features."
        try:
            self._join({key: ready[key] for key in (*(named & ready.keys()), *others[:room])})
        except ValueError as error:  # the noise or the memory cap has no place for them
            problem, room = str(error), 0
        self.late = late.without(ready, position)
        if others[room:] and not self.skips_unknown_keys:
            self.skips_unknown_keys = True
            warn_caller(f"The {describe(others[room])} is ignored, as is any later one: {problem}")
        return True

    def _join(self, ready: dict[Any, list[Any]]) -> None:
        assert self.learner
        if not ready:
            return
        if self.learner.settings.channel.sampling:
            raise ValueError("the noise fixes the features.")
        columns = self.columns.with_keys({key: own[0] for key, own in ready.items()}, is_late=True)
        units = {
            j: (0.0, 1.0) if key in columns.codes else units_of(ready[key])
            for j, key in enumerate(columns.keys)
            if key in ready
        }
        self._adopt(self._widened(columns, self.labels, units), columns, self.labels)

    def plain(self, x: Any) -> dict[Any, Any]:
        check_row(x)
        return self.columns.plain(x)[0]

    def drain(self) -> None:
        if not self.queued:
            self.end_loan()
            return
        assert self.learner
        before, queued = self.learner.n_seen, self.queued
        queues = self.queue, self.queue_labels, self.queue_weights
        try:
            with HeldSignals():
                if lent := self.end_loan():
                    self.learner.take_back(self.queue[:lent], self.queue_labels[:lent])
            if (done := self.learner.n_seen - before) < queued:
                self._learn(*(own[done:queued] for own in queues))
        finally:
            self.queued = left = queued - (self.learner.n_seen - before)
            for own in queues if left else ():  # after an interrupt
                own[:left] = own[queued - left : queued]

    def _learn(self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
        assert self.learner
        choice = Choice.weighing(weights, len(rows)) if (weights != 1).any() else EVERY_ROW
        learner, before = self.learner, self.learner.n_held
        learner.learn(rows, codes, 1, None, choice)
        # A queued row is accepted already, so what the rows show together can stop only later ones.
        if learner.n_held.bit_length() > before.bit_length():
            held, named = learner.held[: learner.n_held], Labels(np.array(self.labels, object))
            try:
                gate.refuse_unlike_table(
                    [held.rows], held.labels, held.channel, learner.schema, named
                )
            except ValueError as error:
                self.refusal = str(error)

    def current_predictor(self) -> Predictor:
        assert self.learner
        self.drain()
        predictor = self.learner.read(lambda current: current)
        self.borrow(self.learner.lend(), predictor)
        return predictor

    def learn_frame(self, X: pd.DataFrame, y: list[Any], w: np.ndarray) -> None:
        for start in range(0, len(X), FRAME_ROWS):
            rows, labels = X.iloc[start : start + FRAME_ROWS], y[start : start + FRAME_ROWS]
            if self._learn_if_familiar(rows, labels, w[start : start + FRAME_ROWS]):
                continue
            keys, values = list(rows.columns), rows.to_numpy(object).tolist()
            for at, (row, label) in enumerate(zip(values, labels, strict=True), start):
                try:
                    self.push(dict(zip(keys, row, strict=True)), label, w[at])
                except (ValueError, TypeError) as error:
                    error.add_note(f"This is row {at} of X. The rows before it have been learnt.")
                    raise

    def frame_probabilities(self, X: pd.DataFrame, noisy: bool) -> pd.DataFrame:
        if self.learner is None:
            return pd.DataFrame(index=X.index)
        self.drain()
        shares = self._score(Job.predict_proba, X, noisy)
        return pd.DataFrame(shares, X.index, pd.Index(self.labels, tupleize_cols=False))

    def frame_classes(self, X: pd.DataFrame, noisy: bool) -> pd.Series:
        if self.learner is None:
            return pd.Series([None] * len(X), X.index, object)
        self.drain()
        codes = self._score(Job.predict, X, noisy)
        return pd.Series(self.labels).take(codes).set_axis(X.index)

    def _score(self, method: Any, X: pd.DataFrame, noisy: bool) -> np.ndarray:
        assert self.learner
        rows = self.columns.matrix(X)[0]
        noisy = noisy or (self.is_sampled and self.is_sampled_report(rows))
        return self.learner.score(method, rows, noisy, 1)

    def _learn_if_familiar(self, X: pd.DataFrame, y: list[Any], w: np.ndarray) -> bool:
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
        if self.support and (self.support.verdicts(rows) != gate.POSSIBLE).any():
            return False
        self.drain()
        if self.refusal:
            return False
        self._learn(rows, codes, w)
        return True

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

    def _widened(self, columns: DictColumns, labels: tuple[Any, ...], units: Units) -> Learner:
        blank = self._blank(columns, labels)
        if self.learner is None:
            return blank
        place = {key: j for j, key in enumerate(columns.keys)}
        code = {label: k for k, label in enumerate(labels)}
        codes = np.array([code[label] for label in self.labels], np.int32)
        return self.learner.widen(blank, [place[key] for key in self.columns.keys], codes, units)

    def _adopt(self, learner: Learner, columns: DictColumns, labels: tuple[Any, ...]) -> None:
        self.describe(columns.padded_keys(), columns.code_tables(), labels)
        self.learner, self.columns, self.labels = learner, columns, labels
        self.support = gate.support_of(learner.settings.channel)
        self.is_sampled = bool(learner.settings.channel.sampling)


def check_row(x: Any) -> None:
    if not isinstance(x, Mapping):
        raise TypeError(f"x must be a dict of features, not a {type(x).__name__}.")


def check_label(y: Any) -> None:
    if is_missing(y):
        raise ValueError("The label is missing (None or NaN).")
    if isinstance(y, float | np.floating) and not float(y).is_integer():
        raise ValueError(f"Unknown label type: continuous. Classes must be discrete, not {y!r}.")
