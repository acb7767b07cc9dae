"""A simulated release: the same rows before and after the noise, as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input import tables
from ..noise import LocalDPNoise, Noise
from ..noise._batch import OwnerTable
from ..noise._keystream import KEY_BYTES


@dataclass(frozen=True)
class AuditedRows:
    """The parts of some rows that an attack treats differently."""

    numbers: np.ndarray  # (n, noisy columns), NaN for gaps and for what was not sent
    responses: np.ndarray  # (n, response columns), places in the public lists or -1


class Trial:
    """A sample of an owner's rows, and the means to release it any number of times."""

    def __init__(self, whole: OwnerTable, chosen: np.ndarray, noise: Noise) -> None:
        self._noise = noise
        self.batch = OwnerTable(take_rows(whole.table, chosen), whole.categorical)
        self.channel = noise._channel(whole.names, whole.categorical)
        self.noisy = np.flatnonzero(self.channel.variance > 0)
        self.responding = sorted(self.channel.responses)
        self.bare = sorted(set(range(whole.width)) - set(self.noisy) - set(self.responding))
        self.numbers = self.channel.of_numbers(self.noisy)
        self.deviation = self.numbers.deviation

        low, high = self.channel.low[self.batch.numeric], self.channel.high[self.batch.numeric]
        np.clip(self.batch.values, low, high, out=self.batch.values)
        self.original = self._read(self.batch)
        # What the noise is added to. It differs from the original only where gaps are hidden.
        self.centre = self.original.numbers
        if isinstance(noise, LocalDPNoise):
            self.centre = np.where(np.isnan(self.centre), (low + high) / 2, self.centre)

    def release(self, rng: np.random.Generator, rows: np.ndarray | None = None) -> AuditedRows:
        """Perturb the sample, or some rows of it, with the owner's own mechanism."""
        table = take_rows(self.batch.table, np.arange(self.batch.n_rows) if rows is None else rows)
        noisy = self._noise._simulate(
            table, rng.bytes(KEY_BYTES), categorical_features=self.batch.categorical
        )
        released = self._read(OwnerTable(noisy, self.batch.categorical))
        if self.channel.sampling and self.channel.none_codes:
            rows = np.full((len(released.numbers), self.batch.width), np.nan)
            rows[:, self.noisy] = released.numbers
            rows[:, self.responding] = np.where(released.responses < 0, np.nan, released.responses)
            sent = self.channel.as_sent(rows)[0][:, self.responding]
            released.responses[:] = np.nan_to_num(sent, nan=-1)
        return released

    def _read(self, batch: OwnerTable) -> AuditedRows:
        responses = np.empty((batch.n_rows, len(self.responding)), dtype=np.intp)
        for k, j in enumerate(self.responding):
            responses[:, k] = batch.matched(j, self.channel.responses[j][0]).codes
        return AuditedRows(batch.values[:, np.searchsorted(batch.numeric, self.noisy)], responses)

    def bare_column(self, j: int) -> np.ndarray:
        """Give a column that leaves without noise: its values, or its categories' codes."""
        if self.batch.categorical[j]:
            return tables.factorize(self.batch.column(j))[0]
        return self.batch.values[:, np.searchsorted(self.batch.numeric, j)]


def take_rows(table: tables.Table, rows: np.ndarray | slice) -> Any:
    """Give some rows, as the kind of table that the user passed."""
    if isinstance(table, np.ndarray):
        return table[rows]
    return tables.pickable(table)[rows].to_native()


def centred(values: np.ndarray) -> np.ndarray:
    """Subtract each column's mean, and put 0 in the gaps."""
    present = ~np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum(present.sum(axis=0), 1)
    return np.where(present, values - means, 0.0)


def standardised(values: np.ndarray) -> np.ndarray:
    """As `centred`, and scale each column that varies to unit variance."""
    deviations = centred(values)
    spread = deviations.std(axis=0)
    return deviations / np.where(spread > 0, spread, 1.0)
