"""The random bits of repeatable noise, which are the same whenever a cell is released unchanged.

A cell is one row's value in one column. Its t-th word of random bits is the first 64 bits of

    AES(column key, (a xor encoded value, b + t)),  with (a, b) = AES(column key, row id),

where the column key is HMAC-SHA256(secret, the column's name and its noise's parameters).

This derivation is a format, which docs/noise.md sets out. So is the order in which the samplers
draw. A change to either would give every owner's unchanged rows a second report.
"""

import hmac
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from .._input.categories import spelling
from . import _discrete
from ._ids import first_repeat, id_blocks
from ._keystream import KEY_BYTES, Keystream

_FORMAT = "ppfdt repeatable noise 1"
_ALL_ROWS = slice(None)
_BLOCK_CELLS = 1 << 13  # the temporaries of this many cells stay in cache
# Up to this many times a resolution, rounding to float32 moves a value by at most 1/256 of it.
_FLOAT32_LIMIT = 2.0**16


class Secret(bytes):
    """A key that a debugger or an error reporter does not show, and that cannot be pickled."""

    def __repr__(self) -> str:
        return "<secret key>"

    __str__ = __repr__

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("A secret key cannot be pickled.")


def as_secret(key: Any) -> Secret | None:
    """Check a key, if there is one. No message quotes it."""
    if key is None:
        return None
    wanted = f"key must be {KEY_BYTES} secret bytes, as from secrets.token_bytes({KEY_BYTES})"
    if not isinstance(key, bytes | bytearray | memoryview):
        raise TypeError(f"{wanted}, but its type is {type(key).__name__}.")
    key = Secret(key)  # under the same name, so that a traceback cannot show the bytes
    if len(key) != KEY_BYTES:
        raise ValueError(f"{wanted}, but it has {len(key)}.")
    return key


class CellStreams(Keystream):
    """A separate stream of random bits for each cell. A draw advances only the selected cells.

    So a rejection or a tie in one cell cannot shift the bits of another.
    """

    def __init__(self, cipher: CipherContext, counters: np.ndarray, cells: Any = ...) -> None:
        self._cipher = cipher
        self._counters = counters  # [cell][2] of uint64, shared with every stream from `at`
        self._cells = cells  # the indices of the selected cells, or ... for all

    def words(self, count: int, bits: int) -> np.ndarray:
        """Give the next word of each cell."""
        blocks = _encrypt(self._cipher, self._counters[self._cells])
        assert len(blocks) == count, "a sampler must say with `at` which cells draw"
        self._counters[self._cells, 1] += 1
        return blocks[:, 0].astype(f"u{bits // 8}")

    def at(self, positions: np.ndarray) -> Self:
        cells = positions if self._cells is ... else self._cells[positions]
        return type(self)(self._cipher, self._counters, cells)

    def sample_pairs(
        self, sample: Callable[[Keystream, int], np.ndarray], count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return sample(self, count), sample(self, count)


class KeyedRows:
    """The secret key and the rows' ids in one call, from which each cell's bits are derived.

    It is never stored.
    """

    def __init__(self, secret: Secret, ids: Any) -> None:
        self._secret = secret
        self._ids = id_blocks(ids)  # [row][2] of uint64

    def check_length(self, n_rows: int) -> None:
        """Require an id for each row."""
        if len(self._ids) != n_rows:
            raise ValueError(f"There are {len(self._ids):,} ids for {n_rows:,} rows.")

    def refuse_repeated_ids(self) -> None:
        """Refuse two rows with one id.

        Different values under it would each spend the budget, and equal ones would show as equal.
        """
        rows = first_repeat(self._ids)
        if rows:
            raise ValueError(
                f"Rows {rows[0]:,} and {rows[1]:,} have the same id, so one person would be "
                "released twice. Keep one row for each id."
            )

    def ranks(self) -> np.ndarray:
        """Give each id a secret number from 0 to 1. Sorting by those orders every export alike."""

        def uniform(streams: Keystream, zeros: np.ndarray) -> np.ndarray:
            return streams.open_unit(zeros.shape)

        return self.draw(uniform, [None, "order"], np.zeros(len(self._ids)))

    def draw(
        self,
        sampler: Callable[[Keystream, np.ndarray], np.ndarray],
        context: Sequence[Any],
        inputs: np.ndarray,
        rows: np.ndarray | slice = _ALL_ROWS,
    ) -> np.ndarray:
        """Give ``sampler(streams, inputs)`` for one column. `inputs` are those of `rows`.

        `context` must hold the column and every parameter of the sampler. The same bits under two
        scales of noise would give the value away.
        """
        message = json.dumps([_FORMAT, *context], separators=(",", ":")).encode()
        aes = algorithms.AES256(hmac.digest(self._secret, message, "sha256"))
        cipher = Cipher(aes, modes.ECB()).encryptor()  # the bare block function, for a CBC-MAC
        ids = self._ids[rows]
        outputs = []
        for start in range(0, max(1, len(ids)), _BLOCK_CELLS):
            block = slice(start, start + _BLOCK_CELLS)
            counters = _encrypt(cipher, ids[block]).copy()
            counters[:, 0] ^= (inputs[block] + 0.0).view(np.uint64)  # -0.0 becomes 0.0
            outputs.append(sampler(CellStreams(cipher, counters), inputs[block]))
        return np.concatenate(outputs)

    def respond(
        self,
        column: str | None,
        codes: np.ndarray,
        categories: tuple,
        keep: float,
        rows: np.ndarray | slice = _ALL_ROWS,
    ) -> np.ndarray:
        """Give the randomised responses of a column, or of the label if `column` is None."""
        spelt = [None if value is None else spelling(value) for value in categories]
        sampler = partial(_discrete.respond, n_categories=len(categories), keep=keep)
        return self.draw(sampler, [column, "response", keep, spelt], codes, rows)


def canonical_values(values: np.ndarray, resolution: float, low: float, high: float) -> np.ndarray:
    """Clip values, and drop the digits that a change of dtype or a text file can alter.

    A value is rounded to float32 if that moves it by far less than `resolution`. Noise must be
    added to the result: if two values that share their noise kept their difference, it would show.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = values.astype(np.float32).astype(np.float64)
        may_round = np.maximum(np.abs(rounded), 2.0**-126) <= resolution * _FLOAT32_LIMIT
        clipped = np.where(may_round, rounded, values).clip(low, high)
    clipped[np.isnan(clipped)] = np.nan  # whatever its sign and payload
    return clipped


def _encrypt(cipher: CipherContext, blocks: np.ndarray) -> np.ndarray:
    return np.frombuffer(cipher.update(blocks.tobytes()), "<u8").reshape(-1, 2)
