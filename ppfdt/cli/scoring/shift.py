"""Notice columns that are unlike those a model learnt: another unit, or another spelling."""

import numpy as np
import pyarrow as pa

from ppfdt._input.categories import resemblance
from ppfdt._learning.settings import column_noise
from ppfdt._owners.committee import Model, experts_of
from ppfdt._priors.layout import centre_and_spread
from ppfdt.cli import _terminal
from ppfdt.cli.reading.sample import RowSample
from ppfdt.noise import Noise

_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 2**20
_FEWEST_VALUES = 20
_FAR, _FAR_SHARE = 6.0, 0.25  # by Chebyshev, at most 3% of like values are so many spreads away
_SMALLER = 8.0  # times, so that years for months are caught
_MOST_WARNINGS = 10


class ShiftCheck:
    """Samples the rows that are scored, and compares them with the model's first rows."""

    def __init__(self, learner: Model, perturbed: bool | Noise) -> None:
        self._schema = learner.scoring_schema
        record = learner.read(lambda predictor: predictor.stream_stats)
        self._centre, self._spread = record.centre, record.spread
        first, expert, _ = learner.read(lambda scorer: experts_of(learner, scorer)[0])
        self._learnt = first.settings.channel.of_columns(
            np.argsort(expert.recoding.columns).tolist()
        )
        noise = learner.given["noise"] if perturbed is True else perturbed or None
        self._channel = column_noise(noise, self._schema)
        self._perturbed = noise is not None and noise == first.given["noise"]  # as in training
        self._sample = RowSample(max(64, min(_SAMPLE_ROWS, _SAMPLE_VALUES // len(self._centre))))

    def add(self, features: pa.RecordBatch) -> None:
        """Look at the next rows, whose columns are in the model's order."""
        self._sample.add(features)

    def warn(self) -> None:
        """Report each strange column."""
        if not self._sample.n_seen or not len(table := self._sample.rows()[0]):
            return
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
        for message in messages[:_MOST_WARNINGS]:
            _terminal.warn(message)
        if len(messages) > _MOST_WARNINGS:
            _terminal.warn(f"More columns are unlike training: {len(messages) - _MOST_WARNINGS}.")

    def _strange_categories(self, j: int, column: pa.ChunkedArray) -> str | None:
        values = [value for value in column.to_pylist() if value is not None and value == value]
        unseen = [value for value in values if self._schema.codes[j].find(value) is None]
        known = self._schema.codes[j].exact
        alike = {resemblance(each): each for each in known if each and unseen}
        if 2 * len(unseen) <= len(values):
            for value in unseen:
                if twin := alike.get(resemblance(value)):
                    return f"holds {value!r}, which counts as missing. The model knows {twin!r}."
            return None
        return (
            f"mostly holds categories that the model has not seen, such as {unseen[0]!r}. They "
            "count as missing."
        )

    def _strange_numbers(self, j: int, values: np.ndarray, n_rows: int) -> str | None:
        centre, spread = float(self._centre[j]), float(self._spread[j])
        if not spread:
            return None
        if not len(values):
            sent = self._channel.sampling and self._channel.sampling.reported
            expected = n_rows * sent / len(self._centre) if sent else n_rows
            return "is empty, but had values in training." if expected >= _FEWEST_VALUES else None
        reach = spread if self._perturbed else np.hypot(spread, self._channel.deviation[j])
        far = np.mean(np.abs(values / 2 - centre / 2) > _FAR * reach / 2) >= _FAR_SHARE
        (middle,), (width,) = centre_and_spread(values[:, None])
        # Zeros are the same in every unit, so a column of mostly zeros proves nothing.
        telling = np.count_nonzero(values) >= max(_FEWEST_VALUES, len(values) / 2)
        if not far and not (telling and _SMALLER * np.hypot(middle, width) < self._size(j)):
            return None
        return (
            f"lies far outside what was learnt: about {middle:.4g} +/- {width:.3g} here, and "
            f"{centre:.4g} +/- {spread:.3g} in training. Check its unit."
        )

    def _size(self, j: int) -> float:
        """Give the least root mean square that like values should have."""
        centre, spread, noise = self._centre[j], self._spread[j], self._learnt.deviation[j]
        if self._learnt.sampling:  # reports spread over the bounds, however small the values are
            return 0.0
        if not self._perturbed:  # less the noise, with a margin for what it does to the estimates
            spread = spread * np.sqrt(max(0.0, 1 - 1.5 * (noise / spread) ** 2))
            centre = max(0.0, abs(centre) - noise / 2)
        return float(np.hypot(centre, spread))
