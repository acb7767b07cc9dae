"""Test whether a row's position tells anything of its label, its weight or its values.

A stream learner settles on what it sees first, so it needs rows in a random order. The rows are cut
into consecutive blocks, and a test of independence asks whether the blocks differ.
"""

import math
import zlib
from typing import Any

import numpy as np
import scipy  # which loads a part on first use, so that scoring starts sooner

from ppfdt._input import tables
from ppfdt._input.blocks import blocks
from ppfdt._input.checks import require
from ppfdt._input.selection import RowSelection

MAX_BLOCKS = 128
RUN_ROWS = 32  # at the start of each block, whose values are looked at
MAX_COLUMNS = 256  # that are looked at, evenly spaced
LEVELS = 64  # of a label or a weight, a power of 2. Further ones share these
FALSE_ALARM = 1e-6  # the chance that rows in a random order fail a test

_BINS = 8  # of a column's values: see `_binned`


def check_shuffle(shuffle: Any) -> None:
    valid = shuffle == "auto" if isinstance(shuffle, str) else isinstance(shuffle, bool | np.bool_)
    require(valid, "shuffle", "'auto', True or False", shuffle)


def is_ordered(table: Any, codes: np.ndarray, selection: RowSelection) -> bool:
    """Test the chosen rows of a table that is all at hand."""
    test = OrderTest()
    test.add(table, codes, selection)
    return test.finds_order()


class OrderTest:
    """The test, on rows that come in batches. How they are cut into batches changes nothing.

    Memory is bounded: when there would be more than `MAX_BLOCKS` blocks, neighbours are joined.
    """

    def __init__(self) -> None:
        self._n_rows = 0
        self._block_rows = RUN_ROWS
        # [labels, then weights][block][level]
        self._counts = np.zeros((2, MAX_BLOCKS, LEVELS), np.int64)
        self._positions: list[np.ndarray] = []  # of the rows whose values are kept
        self._values: list[np.ndarray] = []

    def add(self, table: Any, codes: np.ndarray, selection: RowSelection) -> None:
        """Take the chosen rows of a row-indexable table, whose classes have these codes."""
        rows, weights = selection
        if rows is not None:
            codes = codes[rows]
            weights = None if weights is None else weights[rows]
        first = self._n_rows
        self._n_rows += len(codes)
        while self._n_rows > MAX_BLOCKS * self._block_rows:
            self._join_blocks()
        levels = [codes] if weights is None else [codes, np.frexp(weights)[1]]  # a weight's octave
        starts = np.arange(first - first % self._block_rows, self._n_rows, self._block_rows)
        for start in starts.tolist():
            part = slice(max(start - first, 0), start + self._block_rows - first)
            for counts, level in zip(self._counts, levels, strict=False):
                wrapped = level[part] & (LEVELS - 1)
                counts[start // self._block_rows] += np.bincount(wrapped, minlength=LEVELS)
        positions = (starts[:, None] + np.arange(RUN_ROWS)).ravel()
        positions = positions[(first <= positions) & (positions < self._n_rows)]
        if len(positions):
            kept = positions - first if rows is None else rows[positions - first]
            self._positions.append(positions)
            self._values += [_as_numbers(piece) for _, piece in blocks(table, kept)]

    def finds_order(self) -> bool:
        """Tell whether the blocks differ in their labels, their weights or any column."""
        if not self._values:
            return False
        if _blocks_differ(self._counts):
            return True
        values = np.concatenate(self._values)
        block = np.concatenate(self._positions) // self._block_rows
        offsets = _BINS * block
        counts = [
            np.bincount(offsets + bins, minlength=_BINS * MAX_BLOCKS) for bins in _binned(values).T
        ]
        return _blocks_differ(np.reshape(counts, (-1, MAX_BLOCKS, _BINS)))

    def _join_blocks(self) -> None:
        """Double the length of a block."""
        self._block_rows *= 2
        joined = self._counts[:, ::2] + self._counts[:, 1::2]
        self._counts = np.concatenate([joined, 0 * joined], axis=1)
        if self._values:
            positions = np.concatenate(self._positions)
            is_kept = positions % self._block_rows < RUN_ROWS
            self._positions = [positions[is_kept]]
            self._values = [np.concatenate(self._values)[is_kept]]


def _as_numbers(table: tables.Table) -> np.ndarray:
    """Give some of the columns as numbers. A category becomes a hash, the same in every batch."""
    step = math.ceil(table.shape[1] / MAX_COLUMNS)
    chosen = list(range(0, table.shape[1], step))
    numbers = np.empty((len(table), len(chosen)), order="F")
    for k, column in enumerate(tables.get_columns(table, chosen)):
        try:
            numbers[:, k] = tables.numeric_column(column, "")
        except (TypeError, ValueError):
            numbers[:, k] = _hashes(column)
    return numbers


def _hashes(column: tables.Column) -> np.ndarray:
    try:
        indices, categories = tables.factorize(column)
    except (TypeError, NotImplementedError):  # learning will refuse it, and name the column
        return np.zeros(len(column))
    hashes = [zlib.crc32(ascii(category).encode()) for category in categories]
    return np.array([*hashes, np.nan])[indices]


def _binned(values: np.ndarray) -> np.ndarray:
    """Give bins 0 to 6, which lie below, at and above three quantiles, and 7 where missing."""
    is_missing = np.isnan(values)
    ascending = np.sort(values, axis=0)  # missing values come last
    n_present = len(values) - is_missing.sum(axis=0)
    bins = 7 * is_missing.astype(np.int8)
    for share in (0.1, 0.5, 0.9):
        quantile = ascending[(share * n_present).astype(int), np.arange(values.shape[1])]
        bins += values >= quantile
        bins += values > quantile
    return bins


def _blocks_differ(counts: np.ndarray) -> bool:
    """Make chi-squared tests of independence on counts[table][block][level].

    Blocks are joined at three lengths: long ones show a trend, and short ones show runs.
    """
    counts = counts[:, :, counts.any(axis=(0, 1))]
    for joined in (32, 8, 1):
        observed = counts.reshape(len(counts), -1, joined, counts.shape[2]).sum(axis=2)
        by_block = observed.sum(axis=2, keepdims=True)
        by_level = observed.sum(axis=1, keepdims=True)
        totals = np.maximum(by_block.sum(axis=1, keepdims=True), 1)
        expected = by_block * by_level / totals + 1e-99
        pearson = ((observed - expected) ** 2 / expected).sum(axis=(1, 2))
        g_statistic = 2 * (observed * np.log(observed / expected + 1e-99)).sum(axis=(1, 2))
        n_blocks = (by_block > 0).sum(axis=(1, 2))
        n_levels = (by_level > 0).sum(axis=(1, 2))
        degrees_of_freedom = np.maximum((n_blocks - 1) * (n_levels - 1), 1)
        # Pearson's overstates where a level is rare, and the G statistic where cells are thin.
        p_values = scipy.special.chdtrc(
            degrees_of_freedom, np.minimum(pearson, g_statistic).clip(0)
        )
        if p_values.min() < FALSE_ALARM / len(counts):
            return True
    return False
