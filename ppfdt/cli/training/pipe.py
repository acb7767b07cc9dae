"""``ppfdt train --follow``: learn from a pipe, and save the model as it goes."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppfdt._input.categories import Codes, composed, spelling
from ppfdt._kernels.signals import HeldSignals
from ppfdt.cli import _terminal
from ppfdt.cli.reading.cells import true_rows
from ppfdt.cli.reading.classes import as_classes, warn_of_unlabelled
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.pipe import Pipe
from ppfdt.cli.reading.values import Fault
from ppfdt.cli.training.run import Run, Superseded


class StreamLabels:
    """The labels of a pipe, which cannot be surveyed first.

    So the first one decides whether the classes are whole numbers or text.
    """

    def __init__(self, name: str, known: list[Any], *, fixed: bool, text: bool) -> None:
        self.name = name
        self.known = known
        self.fixed = fixed
        self._codes = Codes(known)
        self._are_integers: bool | None = None  # until the first label
        if known:
            self._are_integers = not isinstance(known[0], str)
        elif text:
            self._are_integers = False

    def faults(self, batch: pa.RecordBatch) -> Iterator[Fault]:
        """Find the labels that cannot be classes."""
        column = batch[self.name]
        for code, text in enumerate(column.dictionary.to_pylist()):
            try:
                self._class(text)
            except ValueError as error:
                for row in true_rows(pc.equal(column.indices, code)):
                    yield Fault(row, f"Column {self.name!r} holds a new class", str(error))

    def split(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray]:
        """Give the other columns and the classes of the rows that have a label."""
        batch = batch.filter(batch[self.name].is_valid())
        coded = batch[self.name].dictionary_decode().dictionary_encode()
        classes = np.array([*map(self._class, coded.dictionary.to_pylist())])
        return batch.drop_columns([self.name]), classes[coded.indices.to_numpy()]

    def _class(self, text: str) -> Any:
        """Give a label's class. A ValueError holds the end of the message for a `Fault`."""
        code = self._codes.find(text)
        if code is not None:
            return self.known[code]
        if self.fixed:
            raise ValueError(f", but the classes are fixed as {_terminal.listing(self.known)}.")
        if self._are_integers is None:
            self._are_integers = as_classes([text]) != [text]
        if not self._are_integers:
            return composed(text)
        (number,) = as_classes([spelling(text)])
        if isinstance(number, str):
            raise ValueError(
                ", but the classes began as whole numbers. For classes that are text, name the "
                "label in --categorical from the start."
            )
        return number


def train_on_pipe(run: Run, pipe: Pipe, seconds: float, due: float) -> None:
    """Learn until the input ends. Whatever ends it, the rows learnt so far are saved.

    The first save is `due` at that time, and later ones every so many `seconds`.
    """
    features = run.features(pipe)
    known = run.known_classes or []
    is_text = run.label in (pipe.options.categorical or ())
    labels = StreamLabels(run.label, known, fixed=run.declared_classes is not None, text=is_text)
    pipe.categories[run.label] = known
    model = run.start(known)
    request = run.request(features, Kind.TEXT, labels.faults)
    saved_rows = run.n_resumed_rows
    n_unlabelled = 0

    def save_if_new() -> None:
        nonlocal saved_rows, n_unlabelled
        rows = model.n_samples_seen_ if model.__sklearn_is_fitted__() else 0
        if rows > saved_rows:  # before any message, since the terminal may be gone
            with HeldSignals():
                run.save(model)
                saved_rows = rows
            _terminal.say(f"Saved {rows:,} rows, up to line {pipe.last_line:,}.")
        warn_of_unlabelled(n_unlabelled, labels.name)
        n_unlabelled = 0

    try:
        for block in pipe.blocks():
            for batch in pipe.batches(block, request):
                X, y = labels.split(batch)
                n_unlabelled += len(batch) - len(y)
                for rows in run.weights.without_zeros([(X, y)]):
                    run.learn(model, *rows)
            if time.monotonic() >= due:
                try:
                    save_if_new()
                except OSError as error:  # stopping would lose the rows since the last save
                    _terminal.warn(f"The model is not saved, and will be tried again: {error}")
                due = time.monotonic() + seconds
    except Superseded:
        raise
    except BaseException:
        save_if_new()
        raise
    save_if_new()
    if saved_rows > run.n_resumed_rows:
        run.report(model, saved_rows - run.n_resumed_rows)
    elif not pipe.signal and not (run.resumed and pipe.last_line):
        raise ValueError(f"The input has no row to learn, with a value in {run.label!r}.")
