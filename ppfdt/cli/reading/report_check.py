"""Checks that rows fit the noise which they are said to carry.

The library makes the same checks of a whole batch. These name each row, so that a pipe can set it
aside and go on.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from ppfdt._input.schema import Schema
from ppfdt._learning.gate import impossible_rows, support_of
from ppfdt._owners.committee import RECOGNISED_ROWS, Model, has_sampled_noise, noise_that_sent
from ppfdt.cli.formats.reader import file_index
from ppfdt.cli.reading.cells import model_input
from ppfdt.cli.reading.kinds import Kind
from ppfdt.cli.reading.values import Check, Fault
from ppfdt.noise import Noise
from ppfdt.noise._channel import Channel


class ReportCheck:
    """A `Check` for the rows that their file's noise cannot have produced."""

    def __init__(self, noises: Sequence[Noise | None], features: Mapping[str, Kind]) -> None:
        """`noises` has an entry for each input. The features are a batch's first columns."""
        self._noises = noises
        self._features = features
        self._rules: dict[int, tuple[list[int], Schema, Channel]] = {}

    def __call__(self, batch: pa.RecordBatch) -> Iterator[Fault]:
        file = file_index(batch)
        noise = self._noises[file]
        if noise is None:
            return
        if file not in self._rules:
            self._rules[file] = self._rules_of(noise)
        columns, schema, channel = self._rules[file]
        if columns and support_of(channel):
            rows = schema.extend(batch.select(columns))[1]
            for row, reason in impossible_rows(rows, channel, schema):
                yield Fault(row, "The noise cannot have sent the report", f": {reason}.")

    def _rules_of(self, noise: Noise) -> tuple[list[int], Schema, Channel]:
        """Give the columns that have bounds or public categories, and how to check them."""
        names = list(self._features)
        is_text = [kind in (Kind.TEXT, Kind.BOOLEAN) for kind in self._features.values()]
        channel = noise._channel(names, is_text)
        is_bounded = np.isfinite(channel.low) | np.isfinite(channel.high)
        columns = sorted({*np.flatnonzero(is_bounded).tolist(), *channel.responses})
        channel = channel.of_columns(columns)
        lists = {j: categories for j, (categories, _) in channel.responses.items()}
        schema = Schema(tuple(names[j] for j in columns), len(columns)).with_public(lists)
        return columns, schema, channel


def scoring_check(
    model: Model, noise: Noise | None, features: Mapping[str, Kind], n_files: int
) -> Check:
    """Check rows against the noise that they are said to carry, or else that they carry none."""
    if noise is not None:
        return ReportCheck([noise] * n_files, features)

    recent: dict[int, np.ndarray] = {}  # by file, since a pipe's rows may come one at a time

    def faults(batch: pa.RecordBatch) -> Iterator[Fault]:
        if not has_sampled_noise(model):
            return
        file = file_index(batch)
        first_rows = batch[:RECOGNISED_ROWS].select(range(len(features)))
        rows = model.scoring_schema.encode(model_input(first_rows, model.schema))
        recent[file] = np.concatenate([recent.get(file, rows[:0]), rows])[-RECOGNISED_ROWS:]
        if noise_that_sent(model, recent[file]):
            why = ", and not an original. To score noisy rows, pass --perturbed or --noise-file."
            for row in range(len(batch)):
                yield Fault(row, "There is a sampled report", why)

    return faults
