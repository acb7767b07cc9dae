"""Add noise to a table's batches, through the `Gate` that checks what leaves an owner."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ppfdt.cli import _terminal
from ppfdt.cli.formats.spelling import as_text, is_number
from ppfdt.cli.reading.kinds import Kind, categorical_names
from ppfdt.cli.reading.order import by_rank
from ppfdt.cli.releasing.ledger import ids_of
from ppfdt.noise._gate import Gate
from ppfdt.noise._keystream import KEY_BYTES, Keystream, key_from_seed
from ppfdt.noise._mechanism import Randomness
from ppfdt.noise._repeatable import KeyedRows, Secret


@dataclass
class Release:
    """One run of `perturb`. Under a key, each batch ends with the ids, which do not leave."""

    gate: Gate
    features: dict[str, Kind]  # those that are STORED get no noise, and are copied
    private_label: str | None
    suspects: list[str]  # kept columns, if there is no --label: one may hold the true labels
    key: Secret | None
    seed: int | None

    def __post_init__(self) -> None:
        self._generator = None if self.seed is None else np.random.default_rng(self.seed)

    def in_order(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Give the noisy rows as they came."""
        return (noisy for _, noisy in self._noisy(batches))

    def shuffled(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Give the noisy rows in a secret order, since a row's place may tell of its label."""
        pairs = self._noisy(batches)
        return by_rank((self._ranks(keyed, len(noisy)), noisy) for keyed, noisy in pairs)

    def _ranks(self, keyed: KeyedRows | None, n_rows: int) -> np.ndarray:
        """Give each row a random sort key between 0 and 1."""
        if keyed:  # so that an export repeats whole
            return keyed.ranks()
        return Keystream(self._next_seed() or os.urandom(KEY_BYTES)).open_unit((n_rows,))

    def _next_seed(self) -> bytes | None:
        return None if self._generator is None else key_from_seed(self._generator)

    def _noisy(
        self, batches: Iterable[pa.RecordBatch]
    ) -> Iterator[tuple[KeyedRows | None, pa.RecordBatch]]:
        categorical = categorical_names(self.features)
        for batch in batches:
            keyed = None if self.key is None else KeyedRows(self.key, ids_of(batch))
            if keyed:
                batch = batch.remove_column(batch.num_columns - 1)
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name in self.suspects:
                self.gate.refuse_true_labels(name, _plain_column(columns[name]))
            given = pa.table({name: _plain_column(columns[name]) for name in self.features})
            randomness: Randomness = keyed or self._next_seed()
            noisy = self.gate.rows(given, randomness, categorical)
            for name, kind in self.features.items():
                if kind is not Kind.STORED:
                    columns[name] = noisy[name].combine_chunks()
            label = self.private_label
            if label:
                columns[label] = self.gate.labels(columns[label], keyed or self._next_seed())
            yield keyed, pa.record_batch(columns)
        self.gate.finish()


def warn_of_seed() -> None:
    _terminal.warn("Anyone who guesses --seed can remove the noise. Do not release this.")


def _plain_column(column: pa.Array) -> pa.Array:
    """Give a column in a type that the noise takes. One that gets no noise may have any."""
    is_plain = is_number(column.type) or column.type in (pa.bool_(), pa.null())
    return column if is_plain else as_text([column])[0]
