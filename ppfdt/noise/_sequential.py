"""Randomise a table from one stream of random bits, which is fresh or seeded.

The order of the draws is fixed, so that a seed gives the same noisy rows in every release:

1. For each block of rows: under sampling, the columns that each row sends; then the numbers.
2. For each column with public categories, from left to right: its randomised responses.
"""

import numpy as np

from .._input.tables import Coded
from . import _discrete
from ._channel import Channel, Sampling
from ._keystream import Keystream
from ._owner_table import OwnerTable, public_array
from ._randomiser import Randomiser
from ._sampled_categories import sampled_responses

_BLOCK_REPORTS = 1 << 14  # the temporaries of this many reports stay in cache
_MIN_BLOCK_ROWS = 256  # picking takes a NumPy call for each column that a row sends
_ALL_COLUMNS = slice(None)


def randomise(
    batch: OwnerTable, channel: Channel, randomiser: Randomiser, stream: Keystream
) -> dict[int, Coded]:
    """Replace `batch.values` by their reports, and give the randomised responses by column."""
    if channel.sampling:
        return _randomise_sampled(batch, channel, channel.sampling, randomiser, stream)
    for block in batch.blocks():
        block[:] = randomiser.report(stream, block, _ALL_COLUMNS)
    responses = {}
    for j, (categories, keep) in sorted(channel.responses.items()):
        true_codes = batch.matched(j, categories).codes
        codes = _discrete.respond(stream, true_codes, len(categories), keep)
        responses[j] = public_array(categories), codes
    return responses


def _randomise_sampled(
    batch: OwnerTable,
    channel: Channel,
    sampling: Sampling,
    randomiser: Randomiser,
    stream: Keystream,
) -> dict[int, Coded]:
    """Do as `randomise` for the columns that each row sends, and leave the others missing."""
    n_covered = len(batch.covered)
    is_sent = np.empty((batch.n_rows, n_covered), dtype=bool)  # [row][covered column]
    covered_index = {j: k for k, j in enumerate(batch.covered)}
    number_indices = [covered_index[j] for j in batch.numeric.tolist()]

    block_rows = max(_MIN_BLOCK_ROWS, _BLOCK_REPORTS // sampling.reported)
    for start in range(0, batch.n_rows, block_rows):
        block = batch.values[start : start + block_rows]
        picks = _discrete.pick_columns(stream, len(block), n_covered, sampling.reported)
        is_sent[start : start + block_rows] = picks
        number_picks = picks[:, number_indices] if channel.responses else picks
        _report_sent_numbers(block, number_picks, randomiser, stream)

    responses = {}
    for j, (categories, keep) in sorted(channel.responses.items()):
        rows = np.flatnonzero(is_sent[:, covered_index[j]])
        true_codes = batch.matched(j, categories).codes[rows]
        codes = _discrete.respond(stream, true_codes, len(categories), keep)
        responses[j] = sampled_responses(categories, codes, rows, batch.n_rows)
    return responses


def _report_sent_numbers(
    block: np.ndarray, is_sent: np.ndarray, randomiser: Randomiser, stream: Keystream
) -> None:
    """Replace the values that are sent by their reports, and all the others by NaN."""
    if 2 * np.count_nonzero(is_sent) > is_sent.size:  # it is quicker to discard the spare reports
        block[:] = randomiser.report(stream, block, _ALL_COLUMNS)
        block.flat[np.flatnonzero(~is_sent)] = np.nan
        return
    flat_indices = np.flatnonzero(is_sent)
    rows = flat_indices // max(1, block.shape[1])
    columns = flat_indices - rows * block.shape[1]
    reports = randomiser.report(stream, block[rows, columns], columns)
    block[:] = np.nan
    block[rows, columns] = reports
