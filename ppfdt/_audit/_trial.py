"""A simulated release: the same rows before and after the noise, as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input import tables
from ..noise import LocalDPNoise, Noise
from ..noise._keystream import KEY_BYTES
from ..noise._owner_table import OwnerTable


@dataclass(frozen=True)
class AuditedRows:
    """The protected columns of some rows, before or after the noise."""

    numbers: np.ndarray  # [row][noisy column], with NaN for a value that is missing or not sent
    responses: np.ndarray  # [row][response column]: positions in the public lists, or -1


class Trial:
    """A sample of an owner's rows, which can be released under a noise any number of times.

    Attributes
    ----------
    batch : OwnerTable
        The sampled rows, clipped to the noise's bounds.
    noisy_columns, response_columns, unprotected_columns : sequences of positions
        The number columns that get noise, the columns that get randomised response, and the rest.
    channel, number_channel : Channel
        That of all the columns, and that of `noisy_columns` alone.
    deviation : ndarray of shape (n_noisy_columns,)
        The noise's standard deviation.
    original : AuditedRows
    inputs : ndarray of shape (n_rows, n_noisy_columns)
        What the noise is added to. It is ``original.numbers``, except that `LocalDPNoise` puts the
        middle of the bounds in place of a missing value.
    """

    def __init__(self, table: OwnerTable, rows: np.ndarray, noise: Noise) -> None:
        self._noise = noise
        self.batch = OwnerTable(take_rows(table.table, rows), table.categorical)
        self.channel = noise._channel(table.names, table.categorical)
        self.noisy_columns = np.flatnonzero(self.channel.variance > 0)
        self.response_columns = sorted(self.channel.responses)
        protected = {*self.noisy_columns, *self.response_columns}
        self.unprotected_columns = [j for j in range(table.n_columns) if j not in protected]
        self.number_channel = self.channel.of_numbers(self.noisy_columns)
        self.deviation = self.number_channel.deviation

        low = self.channel.low[self.batch.numeric]
        high = self.channel.high[self.batch.numeric]
        np.clip(self.batch.values, low, high, out=self.batch.values)
        self.original = self._protected_part(self.batch)
        self.inputs = self.original.numbers
        if isinstance(noise, LocalDPNoise):
            self.inputs = np.where(np.isnan(self.inputs), (low + high) / 2, self.inputs)

    def release(self, rng: np.random.Generator, rows: np.ndarray | None = None) -> AuditedRows:
        """Perturb the sample, or some rows of it, with the owner's own mechanism."""
        if rows is None:
            rows = np.arange(self.batch.n_rows)
        noisy = self._noise._simulate(
            take_rows(self.batch.table, rows),
            rng.bytes(KEY_BYTES),
            categorical_features=self.batch.categorical,
        )
        released = self._protected_part(OwnerTable(noisy, self.batch.categorical))
        if self.channel.sampling and self.channel.none_codes:
            released.responses[:] = self._responses_as_sent(released)
        return released

    def _responses_as_sent(self, released: AuditedRows) -> np.ndarray:
        """Give the responses, with None's code only where it is known to have been sent."""
        reports = np.full((len(released.numbers), self.batch.n_columns), np.nan)
        reports[:, self.noisy_columns] = released.numbers
        responses = np.where(released.responses < 0, np.nan, released.responses)
        reports[:, self.response_columns] = responses
        sent, _ = self.channel.resolve_blanks(reports)
        return np.nan_to_num(sent[:, self.response_columns], nan=-1)

    def _protected_part(self, batch: OwnerTable) -> AuditedRows:
        numbers = batch.values[:, np.searchsorted(batch.numeric, self.noisy_columns)]
        responses = np.empty((batch.n_rows, len(self.response_columns)), dtype=np.intp)
        for k, j in enumerate(self.response_columns):
            categories, _ = self.channel.responses[j]
            responses[:, k] = batch.matched(j, categories).codes
        return AuditedRows(numbers, responses)

    def unprotected_column(self, j: int) -> np.ndarray:
        """Give a column that leaves without noise: its values, or its categories' codes."""
        if self.batch.categorical[j]:
            return tables.factorize(self.batch.column(j))[0]
        return self.batch.values[:, np.searchsorted(self.batch.numeric, j)]

    def unprotected_numbers(self) -> list[np.ndarray]:
        """Give each number column that leaves without noise."""
        positions = [j for j in self.unprotected_columns if not self.batch.categorical[j]]
        return [self.unprotected_column(j) for j in positions]


def take_rows(table: tables.Table, rows: np.ndarray | slice) -> Any:
    """Give some rows, as the kind of table that the user passed."""
    if isinstance(table, np.ndarray):
        return table[rows]
    return tables.with_takeable_rows(table)[rows].to_native()


def centred(values: np.ndarray) -> np.ndarray:
    """Subtract each column's mean, and put 0 for missing values."""
    present = ~np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum(present.sum(axis=0), 1)
    return np.where(present, values - means, 0.0)


def standardised(values: np.ndarray) -> np.ndarray:
    """As `centred`, and scale each column that varies to unit variance."""
    deviations = centred(values)
    spread = deviations.std(axis=0)
    return deviations / np.where(spread > 0, spread, 1.0)
