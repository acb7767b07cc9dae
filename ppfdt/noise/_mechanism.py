"""The mechanism: it turns original rows and labels into noisy ones.

It makes none of the checks of `_gate`, through which every release must go.
"""

import hmac
import os
from abc import abstractmethod
from typing import Any, ClassVar, TypeAlias

import numpy as np

from . import _discrete, _keyed, _labels, _sequential
from ._channel import Channel
from ._keystream import KEY_BYTES, Keystream, key_from_seed
from ._owner_table import OwnerTable, match_list
from ._precision import refuse_lost_noise
from ._randomiser import Randomiser
from ._repeatable import KeyedRows, Secret
from ._spec import NoiseSpec

# Where a call's random bits come from: a secret key with the rows' ids, a seed, or the system.
Randomness: TypeAlias = KeyedRows | bytes | None

NOT_FOR_ROWS = (
    "CountDPNoise blurs a table's counts, and no row carries it. The owner calls "
    "counts = noise.perturb_counts(X, y), and the analyst calls fit(counts)."
)


def choose_randomness(key: Secret | None, ids: Any, random_state: Any) -> Randomness:
    """Check the arguments of `Noise.perturb` that say where its random bits come from."""
    if key is None and ids is None:
        return None if random_state is None else key_from_seed(random_state)
    if key is None or ids is None:
        raise ValueError(
            "key and ids must be given together: repeatable noise needs a secret, and an id for "
            "each row that stays the same in every export."
        )
    if random_state is not None:
        raise ValueError("Give key or random_state, not both. The key settles all the noise.")
    keyed = KeyedRows(key, ids)
    keyed.refuse_repeated_ids()
    return keyed


class NoiseMechanism(NoiseSpec):
    """A noise that can randomise rows and labels.

    Categories and labels always get randomised response. A subclass says what happens to numbers,
    in its `_randomiser`. `_sequential` or `_keyed` then applies that to a table.
    """

    _is_for_counts: ClassVar[bool] = False  # and not for rows

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the settings. A seed is mixed with it, so two noises never share bits."""

    @abstractmethod
    def _randomiser(self, batch: OwnerTable, channel: Channel) -> Randomiser:
        """Give what randomises the batch's number columns."""

    @abstractmethod
    def _check_values(self, batch: OwnerTable, channel: Channel) -> None:
        """Refuse values that this noise cannot protect."""

    @abstractmethod
    def _magnitudes(self, batch: OwnerTable, channel: Channel) -> np.ndarray:
        """Give, per number column, the largest absolute value that noise is added to."""

    def _resolution(self, channel: Channel) -> np.ndarray:
        """Give, per column, the distance that rounding a report to float64 must not blur."""
        return channel.deviation

    def _bind(self, n_covered: int) -> None:
        """Fix the number of covered columns, if the noise depends on it."""

    def _require_rows(self) -> None:
        """Raise an error if this noise is for counts, and so cannot be that of rows."""
        if self._is_for_counts:
            raise TypeError(NOT_FOR_ROWS)

    def _checked_channel(self, batch: OwnerTable) -> Channel:
        """Give the batch's channel, or raise if the mechanism cannot run on the batch."""
        channel = self._channel(batch.names, batch.categorical)
        self._check_values(batch, channel)
        refuse_lost_noise(
            batch,
            deviation=channel.deviation[batch.numeric],
            resolution=self._resolution(channel)[batch.numeric],
            magnitude=self._magnitudes(batch, channel),
        )
        return channel

    def _noisy_rows(self, batch: OwnerTable, channel: Channel, randomness: Randomness) -> Any:
        """Give the noisy table. It overwrites `batch.values`."""
        if isinstance(randomness, KeyedRows):
            randomness.check_length(batch.n_rows)
            tags = _keyed.column_tags(self, batch)
            self._bind(len(batch.covered))
            randomiser = self._randomiser(batch, channel)
            responses = _keyed.randomise(self, batch, channel, randomiser, randomness, tags)
        else:
            self._bind(len(batch.covered))
            randomiser = self._randomiser(batch, channel)
            if randomness:  # mixed with the rows, so that other rows get other noise
                stream = Keystream(batch.keyed_digest(randomness, self.fingerprint))
            else:
                stream = Keystream(os.urandom(KEY_BYTES))
            responses = _sequential.randomise(batch, channel, randomiser, stream)
        is_changed = (channel.variance > 0) | np.isfinite(channel.low) | np.isfinite(channel.high)
        return batch.to_output(is_changed[batch.numeric], responses)

    def _noisy_labels(self, codes: np.ndarray, randomness: Randomness) -> np.ndarray:
        """Give the code of each reported class. In `codes`, -1 is a missing or unlisted label."""
        response = self._label_response()
        assert response
        classes, keep = response
        if isinstance(randomness, KeyedRows):
            randomness.check_length(len(codes))
            return randomness.respond(None, codes, classes, keep)
        if randomness:
            # The word "labels" sets this key apart from that of any table.
            message = f"labels {self.fingerprint}".encode() + codes.astype("<i8").tobytes()
            key = hmac.digest(randomness, message, "sha512")[: len(randomness)]
        else:
            key = os.urandom(KEY_BYTES)
        return _discrete.respond(Keystream(key), codes, len(classes), keep)

    def _simulate(self, X: Any, seed: bytes, *, categorical_features: Any = None) -> Any:
        """Perturb rows without the gate, for a trial whose output is never released."""
        batch = OwnerTable(X, categorical_features, self)
        return self._noisy_rows(batch, self._checked_channel(batch), seed)

    def _simulate_labels(self, y: Any, seed: bytes) -> Any:
        """Perturb labels without the gate, for a trial whose output is never released."""
        assert self._classes
        codes = match_list(_labels.as_column(y), self._classes).codes
        return _labels.like(y, self._classes, self._noisy_labels(codes, seed))
