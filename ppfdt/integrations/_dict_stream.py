"""A learner fed with dicts, whose classes and columns need no declaring.

`Feeder`, in Cython, queues the familiar rows. Any other row comes to `DictStream.admit`. A learner
has a fixed shape, so for a new key or class a wider one is made, which takes over what the old one
has learnt. A key that first has a value after the warm-up is late: it waits until it has had enough
values to show its kind and its scale.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from ppfdt import _model_file
from ppfdt._input import tables
from ppfdt._input.checks import draw_seed, refuse_infinity
from ppfdt._input.encoding import encode_columns
from ppfdt._input.labels import MAX_CLASSES, Labels
from ppfdt._input.names import plain_names
from ppfdt._input.schema import Schema
from ppfdt._input.selection import RowSelection
from ppfdt._kernels.signals import HeldSignals
from ppfdt._learning import gate
from ppfdt._learning.intake import with_amounts
from ppfdt._learning.late import MIN_VALUES, Units, Waiting, units_of
from ppfdt._learning.learner import Learner
from ppfdt._learning.settings import check_parameters
from ppfdt._learning.tuning import BRIEF_WARM_UP
from ppfdt._output.display import warn_caller
from ppfdt._scoring.batches import ScoringJob
from ppfdt._scoring.predictor import Predictor
from ppfdt.integrations._dict_keys import (
    DictColumns,
    Keys,
    first_columns,
    in_order,
    listed_keys,
    sort_key,
    with_keys,
)
from ppfdt.integrations._feeder import Feeder
from ppfdt.noise import SampledDPNoise

FRAME_ROWS = 2048  # encoded at once, unless one of them brings something new
MAX_KEYS = 2_000  # beyond which no late one joins, since rows are stored densely
MAX_WAITING = 10_000  # late keys. Beyond that, those that have had few values start again


class DictStream(Feeder):
    """The state of a river classifier. Its learner knows a class by its position in `labels`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        kind = "forest" if "n_estimators" in given else "tree"
        self.given = _model_file.completed(dict(given), _model_file.FIXED[kind])
        check_parameters(self.given)
        self.keys: Keys = ()  # by column: sorted, and then the late ones
        self.labels: tuple[Any, ...] = ()
        self.learner: Learner | None = None
        self.late = Waiting()  # keys that first had a value too late to join at once
        self._declared: set[Any] = set()  # columns of a category type, in the frame being learnt

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.given,), self.locked(self._state)

    def _state(self) -> tuple[Any, ...] | None:
        if self.learner is None:
            return None
        self.drain()
        saved = _model_file.to_bytes(self.learner)
        return saved, self.keys, self.labels, self.skips_unknown_keys, copy.deepcopy(self.late)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        saved, keys, labels, is_full, *late = state
        if late:  # the earliest pickles have none, and skipped every late key
            self.skips_unknown_keys = is_full
            self.late = late[0]
        learner = _model_file.from_bytes(saved).members[0]
        if isinstance(keys, DictColumns):
            untyped = keys.untyped
            keys = keys.keys
            schema = with_keys(learner.schema, keys, keys, None)
            empty = [j for j, key in enumerate(keys) if key in untyped]
            learner.use_schema(schema.with_empty(empty if keys else [0]))
            learner.given = {**learner.given, **self._learner_parameters(keys, labels)}
        self._adopt(learner, keys, labels)

    def retune(self, given: Mapping[str, Any]) -> None:
        """Go on under other rules for growth, with what has been learnt."""
        assert self.learner
        self.given = dict(given)
        learner = self._widened(self.learner.schema, self.keys, self.labels, {})
        self._adopt(learner, self.keys, self.labels)

    def admit(self, x: Any, y: Any, weight: float) -> np.ndarray | None:
        """Make room for what is new in a row, unless it is refused.

        Gives the encoded row for the queue, or None if it has been learnt here.
        """
        _check_row(x)
        labels = self._with_label(y)
        new = self._new_values(x)
        learner, keys = self._with_room(x, new, labels)
        late = {key: value for key, value in new.items() if key not in keys}
        for key, value in late.items():
            self._check_late(key, value)
        named = _under_schema_names(x, keys, learner.schema)
        inferred = named
        if self._declared:  # their text must not be taken for numbers or dates
            inferred = named | dict.fromkeys(self._declared & named.keys())
        if learner.is_warming_up and self._may_retype(learner.schema, inferred):
            self.drain()
            learner = with_amounts(learner, inferred)
        schema, row = learner.schema.extend(named)
        refuse_infinity(row, schema)
        impossible = next(gate.impossible_rows(row, learner.settings.channel, schema), None)
        if impossible:
            _, reason = impossible
            raise ValueError(f"x cannot be a report: {reason}. Give it as perturb left it.")

        if learner is self.learner and not late and not _fills_empty(learner.schema, row):
            if schema is not learner.schema:
                learner.use_schema(schema)
                self.use_codes(_code_tables(schema))
            return row
        self.drain()
        before = learner.schema
        self._learn(learner, schema, row, np.array([labels.index(y)], np.int32), np.array([weight]))
        if learner is not self.learner or learner.schema is not before:
            self._adopt(learner, keys, labels)
        if late:
            self._collect_late(late)
        return None

    def _with_label(self, y: Any) -> tuple[Any, ...]:
        """Check a label, and give the classes with it. They are sorted only during the warm-up."""
        if tables.is_missing(y):
            raise ValueError("The label is missing (None or NaN).")
        if isinstance(y, float | np.floating) and not float(y).is_integer():
            raise ValueError(
                f"Unknown label type: continuous. Classes must be discrete, not {y!r}."
            )
        noise = self.given["noise"]
        weights = self.given["class_weight"]
        if noise and noise.classes:
            if y not in {*noise.classes}:
                listed = list(noise.classes)
                raise ValueError(f"The label {y!r} is not among the noise's classes {listed!r}.")
            return self.labels or noise.classes
        labels = self.labels or in_order(weights if isinstance(weights, Mapping) else ())
        if y in {*labels}:
            return labels
        if len(labels) >= MAX_CLASSES:
            raise ValueError(
                f"y has more than {MAX_CLASSES:,} classes. Is it an identifier or a measurement?"
            )
        self.drain()
        is_early = self.learner is None or self.learner.is_warming_up
        return in_order([*labels, y]) if is_early else (*labels, y)

    def _new_values(self, x: Mapping[Any, Any]) -> dict[Any, Any]:
        """Give the items of a row whose keys are not features, and that have a value."""
        unknown = () if self.skips_unknown_keys else x.keys() - set(self.keys)
        return {key: x[key] for key in unknown if not tables.is_missing(x[key])}

    def _with_room(
        self, x: Mapping[Any, Any], new: Mapping[Any, Any], labels: tuple[Any, ...]
    ) -> tuple[Learner, Keys]:
        """Give the learner and its keys, or a copy that has the new classes and the early keys."""
        noise = self.given["noise"]
        learner = self.learner
        if learner is None:
            is_sampled = isinstance(noise, SampledDPNoise)  # whose rows have few values
            keys, schema = first_columns(self.given, tuple(x if is_sampled else new))
            return self._widened(schema, keys, labels, {}), keys
        keys = self.keys
        if new:
            self.drain()
            # A plain tree's warm-up is long, and rebuilding it for every key would be slow.
            is_settled = learner.settings.replayed and learner.n_seen >= BRIEF_WARM_UP
            if learner.is_warming_up and not is_settled:
                keys = in_order([*keys, *new])
        if keys is self.keys and labels is self.labels:
            return learner, keys
        schema = with_keys(learner.schema, self.keys, keys, noise)
        return self._widened(schema, keys, labels, {}), keys

    def _may_retype(self, schema: Schema, row: dict[Any, Any]) -> bool:
        """Tell whether a row has a new value in a column that may yet prove to hold amounts."""
        values = list(row.values())
        for j in schema.undecided:
            if j in schema.empty:
                is_new = values[j] is not None
            else:
                is_new = isinstance(values[j], str) and values[j] not in schema.categories[j]
            if is_new:
                return True
        return False

    def _check_late(self, key: Any, value: Any) -> None:
        """Check the value of a key that waits against its first, as if it were a feature."""
        first = (self.late.values.get(key) or [value])[0]
        is_plain = type(value) in (str, int, bool) or (type(value) is float and abs(value) < np.inf)
        if type(value) is not type(first) or not is_plain:
            schema = Schema.infer([{key: first}])
            refuse_infinity(schema.encode([{key: value}]), schema)

    def _collect_late(self, new: dict[Any, Any]) -> None:
        """Note the values of late keys, and let those join that have had enough."""
        assert self.learner
        position = self.learner.n_seen
        late = self.late
        if len(late.values) >= MAX_WAITING:
            by_frequency = sorted(late.values, key=lambda key: -len(late.values[key]))
            late.values = {key: late.values[key] for key in by_frequency[: MAX_WAITING // 2]}
        for key in sorted(new, key=sort_key):
            late.enter(key, position)
            late.collect(key, [new[key]])
        if position < late.due or all(len(late.values[key]) < MIN_VALUES for key in new):
            return
        ready = late.ready()
        joining = [key for key in ready if key not in self.keys]
        room = max(MAX_KEYS - len(self.keys), 0)
        problem = f"late keys join only up to {MAX_KEYS:,} features."
        try:
            self._add_late_columns({key: ready[key] for key in joining[:room]})
        except ValueError as error:  # the noise or the memory cap has no place for them
            problem = str(error)
            room = 0
        self.late = late.without(ready, position)
        if joining[room:]:
            self.skips_unknown_keys = True
            warn_caller(f"The key {joining[room]!r} is ignored, as is any later one: {problem}")

    def _add_late_columns(self, ready: dict[Any, list[Any]]) -> None:
        """Add columns whose kinds and scales come from their values so far."""
        assert self.learner
        if not ready:
            return
        if self.learner.settings.channel.sampling:
            raise ValueError("the noise fixes the features.")
        keys = (*self.keys, *in_order(ready))
        schema = with_keys(self.learner.schema, self.keys, keys, self.given["noise"])
        categories = dict(schema.categories)
        dates = dict(schema.dates)
        units = {}  # by new column: its centre and its spread
        for j, key in enumerate(keys[len(self.keys) :], len(self.keys)):
            rows = [{key: value} for value in ready[key]]
            column_schema = Schema.infer(rows)
            if column_schema.categories:
                categories[j] = ()
                units[j] = (0.0, 1.0)
            else:
                units[j] = units_of(column_schema.encode(rows)[:, 0].tolist())
            if column_schema.dates:
                dates[j] = column_schema.dates[0]
        schema = replace(schema, categories=categories, dates=dates, empty=schema.empty - {*units})
        self._adopt(self._widened(schema, keys, self.labels, units), keys, self.labels)

    def encoded(self, x: Any) -> np.ndarray:
        """Give a row that is to be scored."""
        assert self.learner
        _check_row(x)
        schema = self.learner.schema
        row = schema.encode(_under_schema_names(x, self.keys, schema))
        refuse_infinity(row, schema)
        return row

    def is_sampled_report(self, rows: np.ndarray) -> bool:
        assert self.learner
        return gate.are_sampled_reports(rows, self.learner.settings.channel)

    def drain(self) -> None:
        """Learn the queued rows. After an interrupt, those that are not learnt stay queued."""
        if not self.queued:
            self.drop_row_learner()
            return
        learner = self.learner
        assert learner
        n_before = learner.n_seen
        n_queued = self.queued
        arrays = self.queue, self.queue_labels, self.queue_weights
        try:
            with HeldSignals():
                n_in_tree = self.drop_row_learner()
                if n_in_tree:
                    learner.note_learnt_rows(self.queue[:n_in_tree], self.queue_labels[:n_in_tree])
            n_done = learner.n_seen - n_before
            if n_done < n_queued:
                self._learn(learner, learner.schema, *(array[n_done:n_queued] for array in arrays))
        finally:
            n_done = learner.n_seen - n_before
            self.queued = n_queued - n_done
            if self.queued:
                for array in arrays:
                    array[: self.queued] = array[n_done:n_queued]

    def _learn(
        self, learner: Learner, schema: Schema, rows: np.ndarray, codes: np.ndarray, w: np.ndarray
    ) -> None:
        weights = RowSelection.from_weights(w, len(rows)).weights if (w != 1).any() else None
        before = learner.n_held
        learner.learn_encoded(schema, rows, codes, 1, weights=weights)
        # The held rows are checked together whenever their number passes a power of 2. A queued
        # row is accepted already, so what they show can stop only later ones.
        if learner.n_held.bit_length() > before.bit_length() and learner is self.learner:
            held = learner.held[: learner.n_held]
            named = Labels(np.array(self.labels, object))
            try:
                gate.run_statistical_tests([held.rows], held.labels, held.channel, schema, named)
            except ValueError as error:
                self.refusal = str(error)

    def current_predictor(self) -> Predictor:
        """Learn the queue, and give the predictor. Later rows may go straight to the tree."""
        assert self.learner
        self.drain()
        predictor = self.learner.read(lambda current: current)
        self.use_row_learner(self.learner.row_learner(), predictor)
        return predictor

    def learn_frame(self, X: tables.Frame, y: list[Any], w: np.ndarray) -> None:
        """Learn a table's rows as `push` would one by one, but in blocks where that is the same."""
        for start in range(0, len(X), FRAME_ROWS):
            part = slice(start, start + FRAME_ROWS)
            if not self._learn_if_familiar(X[part], y[part], w[part]):
                self._push_rows(X[part], y, w, start)

    def _push_rows(self, block: tables.Frame, y: list[Any], w: np.ndarray, start: int) -> None:
        """Learn a block one row at a time. It begins at row `start` of `y` and `w`."""
        pairs = zip(plain_names(block.columns), tables.get_columns(block), strict=True)
        self._declared = {name for name, column in pairs if tables.is_declared_categorical(column)}
        try:
            for i, row in enumerate(block.iter_rows(), start):
                try:
                    self.push(dict(zip(block.columns, row, strict=True)), y[i], w[i])
                except (ValueError, TypeError) as error:
                    error.add_note(f"This is row {i} of X. The rows before it have been learnt.")
                    raise
        finally:
            self._declared = set()

    def _learn_if_familiar(self, X: tables.Frame, y: list[Any], w: np.ndarray) -> bool:
        """Learn rows all at once if none adds a key or a class or is at fault. Otherwise none."""
        self.drain()
        learner = self.learner
        if learner is None or self.refusal:
            return False
        unknown = [j for j, key in enumerate(X.columns) if key not in self.keys]
        code_of = {label: code for code, label in enumerate(self.labels)}
        try:
            others = () if self.skips_unknown_keys else tables.get_columns(X, unknown)
            if not all(map(tables.is_all_missing, others)):
                return False
            codes = np.array([code_of[label] for label in y], np.int32)
            schema, rows = self._encoded_frame(X, grow=True)
        except (KeyError, ValueError, TypeError):
            return False
        if not w.all():  # the rows of weight 0 must leave no category behind
            if schema is not learner.schema:
                return False
            is_kept = w > 0
            rows = rows[is_kept]
            codes = codes[is_kept]
            w = w[is_kept]
        if np.isinf(rows).any() or _fills_empty(learner.schema, rows):
            return False
        if learner.is_warming_up and learner.schema.undecided - schema.undecided:
            return False
        if self.support and (self.support.verdicts(rows) != gate.POSSIBLE).any():
            return False
        self._learn(learner, schema, rows, codes, w)
        self.use_codes(_code_tables(learner.schema))
        return True

    def score_frame(
        self, method: Callable[[ScoringJob, Predictor], np.ndarray], X: tables.Frame, noisy: bool
    ) -> np.ndarray:
        learner = self.learner
        assert learner
        self.drain()
        rows = self._encoded_frame(X, grow=False)[1]
        refuse_infinity(rows, learner.schema)
        noisy = noisy or (self.is_sampled and self.is_sampled_report(rows))
        job = ScoringJob(rows, noisy, 1, Schema(None, rows.shape[1]), learner.labels.classes)
        return learner.read(lambda predictor: method(job, predictor))

    def _encoded_frame(self, X: tables.Frame, grow: bool) -> tuple[Schema, np.ndarray]:
        """Encode a table, in which a feature that has no column is missing."""
        assert self.learner
        schema = self.learner.schema
        position_of = {key: position for position, key in enumerate(X.columns)}
        present = {j: position_of[key] for j, key in enumerate(self.keys) if key in position_of}
        columns = dict(zip(present, tables.get_columns(X, [*present.values()]), strict=True))
        rows = np.repeat(schema.encode({}), len(X), axis=0)
        return encode_columns(schema, rows, columns, grow=grow), rows

    def _learner_parameters(self, keys: Keys, labels: tuple[Any, ...]) -> dict[str, Any]:
        """Give the parameters that name keys or classes, in terms of columns and codes."""
        listed = listed_keys(self.given)
        weights = self.given["class_weight"]
        noise = self.given["noise"]
        given: dict[str, Any] = {"categorical_features": [key in listed for key in keys] or None}
        if isinstance(weights, Mapping):
            given["class_weight"] = {k: weights.get(label, 1) for k, label in enumerate(labels)}
        if noise and noise.classes:  # `labels` are those, in order
            given["noise"] = noise._with_class_codes()
        return given

    def _widened(
        self, schema: Schema, keys: Keys, labels: tuple[Any, ...], units: Units
    ) -> Learner:
        """Give a new learner for these columns and classes, with what has been learnt."""
        self.drain()
        old = self.learner
        given = self.given | self._learner_parameters(keys, labels)
        seed = old.settings.seed if old else draw_seed(given["random_state"])
        blank = Learner.create(given, schema, Labels(np.arange(len(labels))), seed)
        if old is None:
            return blank
        position_of = {key: j for j, key in enumerate(keys)}
        codes = np.array([labels.index(label) for label in self.labels], np.int32)
        return old.widen(blank, [position_of[key] for key in self.keys], codes, units)

    def _adopt(self, learner: Learner, keys: Keys, labels: tuple[Any, ...]) -> None:
        """Go on with this learner. The queue must be empty."""
        self.set_columns(keys or (object(),), _code_tables(learner.schema), labels)
        self.learner = learner
        self.keys = keys
        self.labels = labels
        self.support = gate.support_of(learner.settings.channel)
        self.is_sampled = bool(learner.settings.channel.sampling)


def _check_row(x: Any) -> None:
    if not isinstance(x, Mapping):
        raise TypeError(f"x must be a dict of features, not a {type(x).__name__}.")


def _under_schema_names(x: Mapping[Any, Any], keys: Keys, schema: Schema) -> dict[Any, Any]:
    """Give a row's features under the schema's names."""
    return dict(zip_longest(schema.keys or (), map(x.get, keys)))


def _fills_empty(schema: Schema, rows: np.ndarray) -> bool:
    """Tell whether some rows have a value in a column that has had none."""
    return bool(schema.empty) and not np.isnan(rows[:, list(schema.empty)]).all()


def _code_tables(schema: Schema) -> tuple[dict[Any, int] | None, ...]:
    """Give each column's codes for the `Feeder`, or None if it holds plain numbers.

    An empty table makes every value unfamiliar, so that the schema reads it.
    """
    special = {j: dict[Any, int]() for j in (*schema.empty, *schema.dates)}
    known = special | {j: codes.exact for j, codes in schema.codes.items()}
    return tuple(map(known.get, range(schema.n_features)))
