"""The steps that every noise takes to randomise rows and labels."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._input.names import Names, find_columns
from .._input.tables import Coded
from . import _discrete, _labels
from ._batch import OwnerTable, public_array
from ._channel import Channel
from ._keystream import KEY_BYTES, Keystream
from ._precision import refuse_lost_noise
from ._repeatable import KeyedRows, column_identities

if TYPE_CHECKING:
    from ._base import Noise

# Where a call's bits come from: each cell's own, a seed that goes with the rows, or the system.
Randomness: TypeAlias = KeyedRows | bytes | None


def admit(noise: Noise, batch: OwnerTable) -> Channel:
    """Match the noise to a batch, or say why the mechanism cannot run on it."""
    channel = noise._channel(batch.names, batch.categorical)
    noise._accept(batch, channel)
    refuse_lost_noise(
        batch,
        deviation=channel.deviation[batch.numeric],
        detail=noise._finest_detail(channel)[batch.numeric],
        size=noise._magnitudes(batch, channel),
    )
    return channel


def noisy_rows(noise: Noise, batch: OwnerTable, channel: Channel, randomness: Randomness) -> Any:
    """Run the mechanism. A seed repeats the noise only for an equal table."""
    if isinstance(randomness, KeyedRows):
        randomness.check(batch.n_rows)
        columns = _keyed_columns(noise, batch)
        noise._bind(len(batch.covered))
        reports = noise._repeat(batch, channel, randomness, columns)
    else:
        noise._bind(len(batch.covered))
        seed = randomness and batch.keyed_digest(randomness, noise.fingerprint)
        reports = noise._randomise(batch, channel, Keystream(seed or os.urandom(KEY_BYTES)))
    changed = (channel.variance > 0) | np.isfinite(channel.low) | np.isfinite(channel.high)
    return batch.result(changed[batch.numeric], reports)


def noisy_labels(noise: Noise, codes: np.ndarray, randomness: Randomness) -> np.ndarray:
    """Give the reported class of each code, where -1 stands for a gap."""
    response = noise._label_response()
    assert response
    if isinstance(randomness, KeyedRows):
        randomness.check(len(codes))
        return randomness.respond(None, codes, response)
    classes, keep = response
    seed = randomness and _labels.digest(randomness, noise.fingerprint, codes)
    return _discrete.respond(Keystream(seed or os.urandom(KEY_BYTES)), codes, len(classes), keep)


def respond(batch: OwnerTable, channel: Channel, stream: Keystream) -> dict[int, Coded]:
    """Give every row's randomised response, for each column with public categories."""
    reports = {}
    for j, (categories, keep) in sorted(channel.responses.items()):
        true = batch.matched(j, categories).codes
        codes = _discrete.respond(stream, true, len(categories), keep)
        reports[j] = public_array(categories), codes
    return reports


def repeat_responses(
    batch: OwnerTable, channel: Channel, keyed: KeyedRows, columns: list[str]
) -> dict[int, Coded]:
    """Do as `respond`, repeatably."""
    reports = {}
    for j, response in channel.responses.items():
        codes = keyed.respond(columns[j], batch.matched(j, response[0]).codes, response)
        reports[j] = public_array(response[0]), codes
    return reports


def _keyed_columns(noise: Noise, batch: OwnerTable) -> list[str]:
    """Give what keys each column: its name, or its position if the noise goes by that."""
    names: Names = batch.names
    if noise._order is None:
        names = None if noise._lists_columns() else names
    elif not find_columns(noise._order, names, "the noise was made for"):
        names = noise._order if len(noise._order) == batch.width else names
    return column_identities(names or range(batch.width))
