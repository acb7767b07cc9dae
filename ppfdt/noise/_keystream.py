"""Cryptographic random bits: the AES-256 counter-mode stream of the `cryptography` package."""

import hashlib
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

KEY_BYTES = 32


class Keystream:
    """A stream of random bits, with the uniform draws that the samplers build on.

    It serves one call to `perturb`, and is never stored, so no copy can replay it. A draw gives one
    value for each of `count` positions. `_repeatable.CellStreams` has a stream for each position.
    """

    def __init__(self, key: bytes) -> None:
        # A key serves one stream only, so the counter can start at zero.
        self._cipher = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()

    def words(self, count: int, bits: int) -> np.ndarray:
        """Give `count` uniform unsigned integers of 16, 32 or 64 bits."""
        size = bits // 8
        return np.frombuffer(self._cipher.update(bytes(count * size)), dtype=f"<u{size}")

    def at(self, positions: np.ndarray) -> Self:
        """Give the stream for further draws at only some positions. Here one serves them all."""
        return self

    def sample_pairs(
        self, sample: Callable[["Keystream", int], np.ndarray], count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give two independent draws at each of `count` positions."""
        draws = sample(self, 2 * count)
        return draws[:count], draws[count:]

    def open_unit(self, shape: tuple[int, ...]) -> np.ndarray:
        """Give floats strictly between 0 and 1, uniform on a grid symmetric about one half."""
        steps = (self.words(int(np.prod(shape)), 64) >> 12).view(np.int64)
        return ((steps + 0.5) * 2.0**-52).reshape(shape)

    def below(self, count: int, limit: int) -> np.ndarray:
        """Give exactly uniform integers from 0 to `limit` - 1, by rejection."""
        usable = 2**32 - 2**32 % limit
        drawn = self.words(count, 32).astype(np.int64)
        rejected = np.flatnonzero(drawn >= usable)
        while rejected.size:
            drawn[rejected] = self.at(rejected).words(rejected.size, 32)
            rejected = rejected[drawn[rejected] >= usable]
        return drawn % limit

    def below_small(self, count: int, limit: int) -> np.ndarray:
        """Do as `below`, from 16-bit words if `limit` is so small that few are rejected."""
        if limit > 2**10:
            return self.below(count, limit)
        words_per_result = np.uint32(2**16 // limit)
        drawn = self.words(count, 16) // words_per_result
        rejected = np.flatnonzero(drawn >= limit)
        while rejected.size:
            drawn[rejected] = self.at(rejected).words(rejected.size, 16) // words_per_result
            rejected = rejected[drawn[rejected] >= limit]
        return drawn.view(np.int32)


def key_from_seed(random_state: Any) -> bytes:
    """Turn a seed or a NumPy generator into a key. It is only as secret as the seed."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return random_state.bytes(KEY_BYTES)
    if isinstance(random_state, Integral) and not isinstance(random_state, bool):
        return hashlib.sha256(b"ppfdt noise seed %d" % int(random_state)).digest()
    raise TypeError(
        f"random_state must be None, an integer or a NumPy generator, got {random_state!r}."
    )
