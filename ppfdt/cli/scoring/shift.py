"""Notice columns that are unlike those a model learnt: another unit, or another spelling."""

import numpy as np
import pyarrow as pa

from ppfdt._input.categories import resemblance
from ppfdt._learning.settings import channel_for
from ppfdt._owners.committee import Model, experts_of
from ppfdt._priors.layout import centre_and_spread
from ppfdt.cli import _terminal
from ppfdt.cli.reading.sample import RowSample
from ppfdt.noise import Noise

_SAMPLE_ROWS = 2048
_SAMPLE_VALUES = 2**20
_MIN_VALUES = 20
_FAR = 6.0  # spreads from the centre. By Chebyshev, at most 3% of like values are so far
_FAR_SHARE = 0.25  # of a column's values, which must be that far for a warning
_SMALLER = 8.0  # times, so that years for months are caught
_MAX_WARNINGS = 10


class ShiftCheck:
    """A sample of the rows that are scored, to compare with the model's first rows."""

    def __init__(self, learner: Model, noise: Noise | None) -> None:
        """`noise` is that of the rows that are scored."""
        self._schema = learner.scoring_schema
        stats = learner.read(lambda predictor: predictor.stream_stats)
        self._centre = stats.centre  # [feature], of the training rows with their noise
        self._spread = stats.spread
        first, expert, _ = learner.read(lambda scorer: experts_of(learner, scorer)[0])
        columns = np.argsort(expert.recoding.columns).tolist()
        self._training_channel = first.settings.channel.of_columns(columns)
        self._channel = channel_for(noise, self._schema)
        self._has_training_noise = noise is not None and noise == first.given["noise"]
        self._sample = RowSample(max(64, min(_SAMPLE_ROWS, _SAMPLE_VALUES // len(self._centre))))

    @property
    def n_rows(self) -> int:
        """The number of rows that have been added."""
        return self._sample.n_seen

    def add(self, batch: pa.RecordBatch) -> None:
        """Look at the next rows, which start with the model's features."""
        self._sample.add(batch.select(range(self._schema.n_features)))

    def warn(self) -> None:
        """Report each strange column."""
        if not self.n_rows:
            return
        table, _ = self._sample.rows()
        messages = []
        for j, column in enumerate(table.columns):
            if j in self._schema.empty:
                continue
            if j in self._schema.categories:
                problem = self._strange_categories(j, column)
            else:
                values = column.to_numpy().astype(float)
                problem = self._strange_numbers(j, values[~np.isnan(values)], len(table))
            if problem:
                messages.append(f"Column {table.column_names[j]!r} {problem}")
        for message in messages[:_MAX_WARNINGS]:
            _terminal.warn(message)
        if len(messages) > _MAX_WARNINGS:
            _terminal.warn(f"More columns are unlike training: {len(messages) - _MAX_WARNINGS}.")

    def _strange_categories(self, j: int, column: pa.ChunkedArray) -> str | None:
        values = [value for value in column.to_pylist() if value is not None and value == value]
        unseen = [value for value in values if self._schema.codes[j].find(value) is None]
        known = self._schema.codes[j].exact
        alike = {resemblance(category): category for category in known if category and unseen}
        if 2 * len(unseen) <= len(values):
            for value in unseen:
                twin = alike.get(resemblance(value))
                if twin:
                    return f"holds {value!r}, which counts as missing. The model knows {twin!r}."
            return None
        return (
            f"mostly holds categories that the model has not seen, such as {unseen[0]!r}. They "
            "count as missing."
        )

    def _strange_numbers(self, j: int, values: np.ndarray, n_rows: int) -> str | None:
        """Describe a column that is empty, often far from the centre, or much too small."""
        centre = float(self._centre[j])
        spread = float(self._spread[j])
        if not spread:
            return None
        if not len(values):
            n_reported = self._channel.sampling and self._channel.sampling.reported
            expected = n_rows * n_reported / len(self._centre) if n_reported else n_rows
            return "is empty, but had values in training." if expected >= _MIN_VALUES else None
        reach = spread if self._has_training_noise else np.hypot(spread, self._channel.deviation[j])
        # Halves cannot overflow.
        is_far = np.mean(np.abs(values / 2 - centre / 2) > _FAR * reach / 2) >= _FAR_SHARE
        (centre_here,), (spread_here,) = centre_and_spread(values[:, None])
        # Zeros are the same in every unit, so a column of mostly zeros proves nothing.
        has_evidence = np.count_nonzero(values) >= max(_MIN_VALUES, len(values) / 2)
        size = np.hypot(centre_here, spread_here)
        if not is_far and not (has_evidence and _SMALLER * size < self._least_size(j)):
            return None
        return (
            f"lies far outside what was learnt: about {centre_here:.4g} +/- {spread_here:.3g} "
            f"here, and {centre:.4g} +/- {spread:.3g} in training. Check its unit."
        )

    def _least_size(self, j: int) -> float:
        """Give the least root mean square that like values should have."""
        if self._training_channel.sampling:  # reports fill the bounds, however small the values
            return 0.0
        centre = self._centre[j]
        spread = self._spread[j]
        if not self._has_training_noise:  # take it off, with a margin for the estimates' error
            deviation = self._training_channel.deviation[j]
            spread = spread * np.sqrt(max(0.0, 1 - 1.5 * (deviation / spread) ** 2))
            centre = max(0.0, abs(centre) - deviation / 2)
        return float(np.hypot(centre, spread))
