"""Repeatable noise: each cell has its own bits, from a secret, its column's noise, id and value.

The derivation is a format, which docs/noise.md sets out. So is the order in which the samplers
draw. A change to either would give every owner's unchanged rows a second report.
"""

import hmac
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from .._input.categories import composed, spelling
from . import _discrete
from ._ids import first_repeat, id_blocks
from ._keystream import KEY_BYTES, Keystream

_FORMAT = "ppfdt repeatable noise 1"
_BLOCK_CELLS = 1 << 13  # the temporaries of this many cells stay in cache
# Within this many times the noise's detail, rounding to float32 moves a value by 1/256 of it.
_SINGLE_REACH = 2.0**16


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
    if len(key := Secret(key)) != KEY_BYTES:
        raise ValueError(f"{wanted}, but it has {len(key)}.")
    return key


class CellStreams(Keystream):
    """A stream for each of some cells. A draw advances only the cells that take part in it.

    So a rejection or a tie in one cell cannot shift the bits of another.
    """

    def __init__(self, cipher: CipherContext, counters: np.ndarray, cells: Any = ...) -> None:
        self._cipher, self._counters, self._cells = cipher, counters, cells

    def words(self, count: int, bits: int) -> np.ndarray:
        """Give the next word of each cell."""
        blocks = _encrypt(self._cipher, self._counters[self._cells])
        assert len(blocks) == count, "a sampler must say with `at` which cells draw"
        self._counters[self._cells, 1] += 1
        return blocks[:, 0].astype(f"u{bits // 8}")

    def at(self, places: np.ndarray) -> Self:
        cells = places if self._cells is ... else self._cells[places]
        return type(self)(self._cipher, self._counters, cells)

    def twice(
        self, sample: Callable[[Keystream, int], np.ndarray], count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return sample(self, count), sample(self, count)


class KeyedRows:
    """The secret and the ids of one call. It is never stored."""

    def __init__(self, secret: Secret, ids: Any) -> None:
        self._secret, self._ids = secret, id_blocks(ids)

    def check(self, n_rows: int) -> None:
        """Require an id for each row."""
        if len(self._ids) != n_rows:
            raise ValueError(f"There are {len(self._ids):,} ids for {n_rows:,} rows.")

    def first_repeat(self) -> tuple[int, int] | None:
        return first_repeat(self._ids)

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
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give ``sampler(streams, inputs)`` for one column, in all the rows or in some.

        `context` must hold the column and every parameter of the sampler. The same bits under two
        widths of noise would give the value away.
        """
        message = json.dumps([_FORMAT, *context], separators=(",", ":")).encode()
        aes = algorithms.AES256(hmac.digest(self._secret, message, "sha256"))
        cipher = Cipher(aes, modes.ECB()).encryptor()  # the bare block function, for a CBC-MAC
        ids, reports = self._ids if rows is None else self._ids[rows], []
        for start in range(0, max(1, len(ids)), _BLOCK_CELLS):
            block = slice(start, start + _BLOCK_CELLS)
            counters = _encrypt(cipher, ids[block]).copy()
            counters[:, 0] ^= (inputs[block] + 0.0).view(np.uint64)  # -0.0 becomes 0.0
            reports.append(sampler(CellStreams(cipher, counters), inputs[block]))
        return np.concatenate(reports)

    def respond(
        self,
        column: str | None,
        codes: np.ndarray,
        response: tuple[tuple, float],
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give the randomised responses of a column, or with None of the label."""
        categories, keep = response
        spelt = [None if value is None else spelling(value) for value in categories]
        sampler = partial(_discrete.respond, n_categories=len(categories), keep=keep)
        return self.draw(sampler, [column, "response", keep, spelt], codes, rows)


def column_identities(names: Sequence[str | int]) -> list[str]:
    """Spell the names by which columns are keyed. Two must not share their bits."""
    identities = [composed(str(name)) for name in names]
    if len(set(identities)) < len(identities):
        twin = next(name for name in identities if identities.count(name) > 1)
        raise ValueError(f"Two columns are named {twin!r}, in different spellings. Rename one.")
    return identities


def settled(values: np.ndarray, detail: float, low: float, high: float) -> np.ndarray:
    """Clip values, and drop the digits that a type or a text file can change.

    The noise goes on the result. On the value given, equal noise would show a small change exactly.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        single = values.astype(np.float32).astype(np.float64)
        is_fine = np.maximum(np.abs(single), 2.0**-126) <= detail * _SINGLE_REACH
        clipped = np.where(is_fine, single, values).clip(low, high)
    clipped[np.isnan(clipped)] = np.nan  # whatever its sign and payload
    return clipped


def _encrypt(cipher: CipherContext, blocks: np.ndarray) -> np.ndarray:
    return np.frombuffer(cipher.update(blocks.tobytes()), "<u8").reshape(-1, 2)
