"""`NoisyCounts`, which the owner of a table sends, and its file, as docs/counts.md describes it."""

import io
import json
import os
import re
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np

from .._input.names import Names
from .._output.atomic import atomic_write
from .._output.container import COUNTS_FILE, Arrays, Header, require
from .._output.display import counted
from . import _description
from ._base import Noise
from ._channel import Channel
from ._count_plan import MAX_COLUMNS, MAX_PAIRS, CountPlan, bins_of_columns, refuse_large
from ._discrete_gaussian import LARGEST_SCALE, SCALE_UNIT, largest_rho, rho_of

if TYPE_CHECKING:
    from ._count_dp import CountDPNoise

MAX_COUNT = 2**48  # in a cell, so that sums over many owners stay exact


class NoisyCounts:
    """A table's counts, with noise in every cell. `CountDPNoise.perturb_counts` makes them.

    They hold no row, and not the number of rows. Pass them to a classifier's ``fit`` or
    ``partial_fit``, alone or in a list.
    """

    _noise: "CountDPNoise"
    _names: Names
    _plan: CountPlan
    _scales: np.ndarray  # [table]: the sigma of its noise, times SCALE_UNIT
    _cells: np.ndarray  # the noisy counts, laid out as the plan says
    _id: str  # random, so that a copy is recognised

    def __init__(self) -> None:
        raise TypeError("NoisyCounts come from perturb_counts(...) or NoisyCounts.load(...).")

    @classmethod
    def _of(
        cls,
        noise: "CountDPNoise",
        names: Names,
        plan: CountPlan,
        scales: np.ndarray,
        cells: np.ndarray,
        release_id: str,
    ) -> Self:
        self = cls.__new__(cls)
        self._noise = noise
        self._names = names
        self._plan = plan
        self._scales = scales
        self._cells = cells
        self._cells.flags.writeable = False
        self._id = release_id
        return self

    @property
    def noise(self) -> "CountDPNoise":
        """The `CountDPNoise` that made them, with its classes, bounds and categories."""
        return self._noise

    @property
    def tables(self) -> dict[tuple[str | int, ...], np.ndarray]:
        """The integers ``[class, bin]`` for each column, and ``[class, bin, bin]`` for pairs.

        A key is a tuple of one or two columns, by name or else by position. The classes are in the
        order of ``noise.classes``. A number has 16 equal bins between its bounds, and a category
        has its position in the list. Missing values are in the bin of a listed None, or else in a
        last one.
        """
        keys = self._names or range(len(self._plan.bins))
        named = (tuple(keys[j] for j in columns) for columns in self._plan.columns)
        return dict(zip(named, self._plan.split(self._cells), strict=True))

    @property
    def _variances(self) -> np.ndarray:
        """The variance of a cell's noise, in each table."""
        return (self._scales / SCALE_UNIT) ** 2

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file to send, completely or not at all.

        Parameters
        ----------
        path : str or path-like
        """
        with atomic_write(path) as file:
            file.write(self._to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote, in this release or an earlier one.

        Parameters
        ----------
        path : str or path-like

        Returns
        -------
        NoisyCounts

        Raises
        ------
        ValueError
            If the file is truncated, corrupt, not of counts or from a newer release.
        """
        with open(os.fspath(path), "rb") as file:
            return cls._read(file, repr(os.fsdecode(path)))

    def _to_bytes(self) -> bytes:
        header = {"noise": json.loads(self._noise.to_json()), "columns": self._names}
        arrays = {"pairs": self._plan.pairs, "scales": self._scales, "cells": self._cells}
        not_empty = {name: array for name, array in arrays.items() if array.size}
        return COUNTS_FILE.to_bytes(header | {"id": self._id}, not_empty)

    @classmethod
    def _read(cls, file: IO[bytes], name: str) -> Self:
        with COUNTS_FILE.blamed(name):
            _, header, arrays = COUNTS_FILE.read(file)
            return cls._of(*_check_file(header, arrays))

    def __getstate__(self) -> bytes:
        return self._to_bytes()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(vars(self._read(io.BytesIO(state), "The pickle")))

    def __repr__(self) -> str:
        return (
            f"<NoisyCounts of {counted(len(self._plan.bins), 'column')} and "
            f"{counted(len(self._plan.pairs), 'pair')}, at epsilon {self._noise.epsilon:g} and "
            f"delta {self._noise.delta:g}>"
        )


def channel_of(noise: Any, names: Names) -> Channel:
    """Give the channel of the columns that were counted, which has their bounds and categories."""
    n_columns = len(names) if names else noise.n_features
    return noise._channel(names, [False] * n_columns)


def read_plan(channel: Channel, n_classes: int, pairs: np.ndarray) -> CountPlan:
    """Check the pairs of columns that a file lists, and give their plan."""
    bins = bins_of_columns(channel)
    refuse_large(bins.tolist(), n_classes)
    is_list = pairs.dtype == np.int32 and pairs.shape[1:] == (2,) and len(pairs) <= MAX_PAIRS
    require(is_list, f"pairs should be int32, with two columns and at most {MAX_PAIRS:,} rows")
    first, second = pairs.T
    are_columns = (first >= 0) & (first < second) & (second < len(bins))
    is_sorted = np.diff(first.astype(np.int64) * len(bins) + second) > 0
    require(are_columns.all() and is_sorted.all(), "its pairs are not different ones, in order")
    return CountPlan(n_classes, bins, pairs.astype(np.int32))


def _check_file(header: Header, arrays: Arrays) -> tuple[Any, ...]:
    """Check the contents of a counts file, and give the arguments of `NoisyCounts._of`."""
    _description.check_keys(header, ("noise", "columns", "id"))
    noise: Any = Noise.from_json(json.dumps(header["noise"]))
    require(noise._is_for_counts, "its noise is not a CountDPNoise")
    require(0 < (noise.n_features or 0) <= MAX_COLUMNS, "its noise lacks the number of columns")
    names = None if header["columns"] is None else _description.read_columns(header["columns"])
    require(len(set(map(type, names or ()))) <= 1, "its columns mix names with numbers")
    require(re.fullmatch("[0-9a-f]{32}", header["id"]), "id should be 32 hexadecimal digits")

    pairs = arrays.pop("pairs", np.zeros((0, 2), np.int32))
    plan = read_plan(channel_of(noise, names), len(noise.classes), pairs)
    require(arrays.keys() == {"scales", "cells"}, "its arrays should be pairs, scales and cells")
    for name, size in (("scales", len(plan.sizes)), ("cells", plan.starts[-1])):
        fits = arrays[name].dtype == np.int64 and arrays[name].shape == (size,)
        require(fits, f"{name} should be {size:,} of int64")
    scales = arrays["scales"].astype(np.int64)
    cells = arrays["cells"].astype(np.int64)
    require(scales.min() > 0 and scales.max() <= LARGEST_SCALE, "a scale is out of range")
    require(cells.min() >= -MAX_COUNT and cells.max() <= MAX_COUNT, "a count is out of range")
    is_enough = rho_of(scales) <= 1.01 * largest_rho(noise.epsilon, noise.delta)
    require(is_enough, "its scales are too small for its epsilon")
    return noise, names, plan, scales, cells, header["id"]
